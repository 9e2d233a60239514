# cmake -DCMAKE_HIP_COMPILER=clang++-19 -DCMAKE_HIP_COMPILER_ROCM_ROOT=PREFIX \
#       -DCMAKE_HIP_FLAGS="$(pkg-config --variable=device_flags hip)" -DCMAKE_HIP_ARCHITECTURES=gfx1030
cmake_minimum_required(VERSION 3.21)
project(by_language HIP)

add_executable(vector_add ../../../samples/vector_add.hip)
