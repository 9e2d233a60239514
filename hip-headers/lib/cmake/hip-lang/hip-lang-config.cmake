# CMake loads this for enable_language(HIP), from the directory that CMAKE_HIP_COMPILER_ROCM_ROOT names.
if(TARGET hip-lang::device)
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/../hip/hip-config.cmake")

add_library(hip-lang::device INTERFACE IMPORTED)
set_target_properties(hip-lang::device PROPERTIES INTERFACE_LINK_LIBRARIES hip::host)
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
