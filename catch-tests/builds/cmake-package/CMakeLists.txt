# cmake -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_PREFIX_PATH=PREFIX -DGPU_TARGETS=gfx1030
cmake_minimum_required(VERSION 3.21)
project(by_package C CXX)
find_package(hip 6 REQUIRED)

set_source_files_properties(../../../samples/vector_add.hip PROPERTIES LANGUAGE CXX)
add_executable(vector_add ../../../samples/vector_add.hip)
target_link_libraries(vector_add hip::device)

add_executable(host_only ../host_only.c)
target_link_libraries(host_only hip::host)
