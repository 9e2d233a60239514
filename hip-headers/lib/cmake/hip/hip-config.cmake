# find_package(hip) gives two targets:
#   hip::host    the headers and the library, for any C or C++ compiler
#   hip::device  the same, and compiles C++ sources as HIP for GPU_TARGETS; CMAKE_CXX_COMPILER must be clang 19 or later
if(TARGET hip::host)
  return()
endif()

get_filename_component(HIP_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(HIP_PLATFORM amd)
set(HIP_INCLUDE_DIR "${HIP_PATH}/include")
set(hip_INCLUDE_DIRS "${HIP_INCLUDE_DIR}")
set(hip_LIBRARIES hip::host hip::device)
set(HIP_DEVICE_LIB_PATH /usr/lib/x86_64-linux-gnu/amdgcn/bitcode CACHE PATH "The ROCm device libraries")
set(AMDGPU_TARGETS "gfx908;gfx90a;gfx1030" CACHE STRING "The older name of GPU_TARGETS")
set(GPU_TARGETS "${AMDGPU_TARGETS}" CACHE STRING "The GPUs that hip::device compiles for")

add_library(hip::amdhip64 SHARED IMPORTED)
set_target_properties(hip::amdhip64 PROPERTIES
  IMPORTED_LOCATION "${HIP_PATH}/lib/libamdhip64.so.6"
  IMPORTED_SONAME libamdhip64.so.6
  INTERFACE_INCLUDE_DIRECTORIES "${HIP_INCLUDE_DIR}"
  INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__)

add_library(hip::host INTERFACE IMPORTED)
set_target_properties(hip::host PROPERTIES INTERFACE_LINK_LIBRARIES hip::amdhip64)

list(TRANSFORM GPU_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE _hip_device_options)
list(APPEND _hip_device_options -xhip "--rocm-path=${HIP_PATH}" "--rocm-device-lib-path=${HIP_DEVICE_LIB_PATH}")
list(JOIN _hip_device_options "$<SEMICOLON>" _hip_device_options)
add_library(hip::device INTERFACE IMPORTED)
set_target_properties(hip::device PROPERTIES
  INTERFACE_LINK_LIBRARIES hip::host
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${_hip_device_options}>")
