// Arrays, and copies to, from and between them.
#include "graphs.h"
#include "support/images.h"

using Floats = std::vector<float>;

TEST_CASE("a box is copied between two arrays, at a place in each", IMAGES) {
  hipArray_t from = new_ramp({70, 5, 4}), to = new_ramp({6, 4, 3});
  hipMemcpy3DParms copy = {from, {65, 2, 1}, {}, to, {1, 1, 1}, {}, {4, 3, 2}, hipMemcpyDeviceToDevice};
  HIP_OK(hipMemcpy3D(&copy));
  Floats expected = ramp_of({6, 4, 3});
  for (int i = 0; i < 24; i++) {
    int x = i % 4, y = i / 4 % 3, z = i / 12;
    expected[((z + 1) * 4 + y + 1) * 6 + x + 1] = ramp(x + 65, y + 2, z + 1);
  }
  REQUIRE(read_floats(to) == expected);
}

TEST_CASE("an array's handle has a memory type, until it is freed", IMAGES) {
  hipArray_t array = new_ramp({5, 3, 0});
  hipMemoryType type;
  HIP_OK(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, array));
  REQUIRE(type == hipMemoryTypeArray);
  HIP_OK(hipFreeArray(array));
  HIP_FAILS(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, array), hipErrorInvalidValue);
}

TEST_CASE("copies of two dimensions count bytes, and stop at the array's edge", IMAGES) {
  hipArray_t array = new_ramp({5, 3, 0});
  Floats corner(4), negative = {-1, -2};
  HIP_OK(hipMemcpy2DToArray(array, 12, 1, negative.data(), 8, 8, 1, hipMemcpyHostToDevice));
  HIP_OK(hipMemcpy2DFromArray(corner.data(), 8, array, 12, 1, 8, 2, hipMemcpyDeviceToHost));
  REQUIRE(corner == Floats{-1, -2, 216, 220});
  HIP_FAILS(hipMemcpy2DFromArray(corner.data(), 8, array, 16, 1, 8, 2, hipMemcpyDeviceToHost),
            hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy2DFromArray(corner.data(), 8, array, 12, 2, 8, 2, hipMemcpyDeviceToHost),
            hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy2DFromArray(corner.data(), 4, array, 0, 0, 8, 2, hipMemcpyDeviceToHost),
            hipErrorInvalidPitchValue);
}

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

TEST_CASE("a copy of bytes runs on from row to row", IMAGES "[coxa]") {
  hipArray_t array = new_ramp({3, 4, 0});
  Floats values = {1, 2, 3, 4, 5, 6, 7, 8}, back(3);
  HIP_OK(hipMemcpyToArray(array, 8, 0, values.data(), 32, hipMemcpyHostToDevice));
  REQUIRE(read_floats(array) == Floats{4, 8, 1, 2, 3, 4, 5, 6, 7, 8, 308, 312});
  HIP_OK(hipMemcpyFromArray(back.data(), array, 4, 2, 12, hipMemcpyDeviceToHost));
  REQUIRE(back == Floats{6, 7, 8});
  // One that is too long writes nothing.
  HIP_FAILS(hipMemcpyToArray(array, 4, 2, values.data(), 32, hipMemcpyHostToDevice), hipErrorInvalidValue);
  REQUIRE(read_floats(array)[7] == 6);
}

TEST_CASE("the driver's copies take arrays", IMAGES "[coxa]") {
  hipArray_t line = new_ramp({4, 0, 0}), plane = new_ramp({4, 2, 0});
  Floats two = {-1, -2};
  HIP_OK(hipMemcpyHtoA(line, 4, two.data(), 8));
  HIP_FAILS(hipMemcpyAtoH(two.data(), line, 12, 8), hipErrorInvalidValue);
  hip_Memcpy2D copy = {};
  copy.srcMemoryType = copy.dstMemoryType = hipMemoryTypeArray;
  copy.srcArray = line, copy.srcXInBytes = 8;
  copy.dstArray = plane, copy.dstXInBytes = 4, copy.dstY = 1;
  copy.WidthInBytes = 8, copy.Height = 1;
  HIP_OK(hipMemcpyParam2D(&copy));
  REQUIRE(read_floats(plane) == Floats{4, 8, 12, 16, 104, -2, 16, 116});
  copy.WidthInBytes = 6;
  HIP_FAILS(hipMemcpyParam2D(&copy), hipErrorInvalidValue);
}

TEST_CASE("copies of arrays are captured, and take their turn in a graph", IMAGES "[coxa]") {
  hipArray_t array = new_ramp({4, 2, 0}, hipArraySurfaceLoadStore);
  hipSurfaceObject_t surface = surface_of(array);
  Floats in(8), out(8);
  Stream stream;
  hipGraphExec_t exec = instantiate(capture(stream, [&] {
    HIP_OK(hipMemcpy2DToArrayAsync(array, 0, 0, in.data(), 16, 16, 2, hipMemcpyHostToDevice, stream));
    HIP_OK(launch(negate_surface, {1, {4, 2}, stream}, surface, Geometry::plane));
    hipMemcpy3DParms copy = copy_out_of(array, out.data());
    HIP_OK(hipMemcpy3DAsync(&copy, stream));
  }));
  REQUIRE(read_floats(array) == ramp_of({4, 2, 0}));
  for (float value : {3, 5}) {
    in.assign(8, value);
    run(exec);
    REQUIRE(out == Floats(8, -value));
  }
  HIP_OK(hipFreeArray(array));
  REQUIRE(hipGraphLaunch(exec, stream) != hipSuccess);
}

TEST_CASE("a copy node gives back its arrays, and can be pointed at others", IMAGES "[coxa]") {
  hipArray_t first = new_ramp({2, 2, 0}), second = new_ramp({4, 1, 0});
  Floats out(4);
  hipMemcpy3DParms copy = copy_out_of(first, out.data()), asked;
  hipGraph_t graph = new_graph();
  hipGraphNode_t node;
  HIP_OK(hipGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy));
  HIP_OK(hipGraphMemcpyNodeGetParams(node, &asked));
  REQUIRE((asked.srcArray == first && asked.extent.width == 2));
  hipGraphExec_t exec = instantiate(graph);
  run(exec);
  REQUIRE(out == Floats{4, 8, 104, 108});
  copy = copy_out_of(second, out.data());
  HIP_OK(hipGraphExecMemcpyNodeSetParams(exec, node, &copy));
  run(exec);
  REQUIRE(out == Floats{4, 8, 12, 16});
}

TEST_CASE("an array that cannot exist is refused, and so is one that is gone", IMAGES "[coxa]") {
  hipArray_t array;
  const std::pair<hipExtent, unsigned> shapes[] = {{{0, 0, 0}, 0},
                                                   {{4, 0, 4}, 0},
                                                   {{16385, 1, 0}, 0},
                                                   {{1, 1, 8193}, 0},
                                                   {{(1ul << 32) + 4, 0, 0}, 0},
                                                   {{4, 4, 0}, hipArrayLayered},
                                                   {{4, 0, 0}, hipArrayTextureGather},
                                                   {{4, 3, 6}, hipArrayCubemap},
                                                   {{4, 4, 0}, 0x100}};
  for (const auto& [extent, flags] : shapes)
    HIP_FAILS(hipMalloc3DArray(&array, &kOneFloat, extent, flags), hipErrorInvalidValue);
  const hipChannelFormatDesc formats[] = {channels(hipChannelFormatKindFloat, 32, 3),
                                          channels(hipChannelFormatKindFloat, 8, 1),
                                          channels(hipChannelFormatKindNone, 32, 1),
                                          {8, 16, 0, 0},
                                          {8, 0, 8, 0},
                                          {}};
  for (const hipChannelFormatDesc& format : formats)
    HIP_FAILS(hipMallocArray(&array, &format, 4, 4, 0), hipErrorInvalidValue);
  HIP_FAILS(hipMalloc3DArray(&array, &kOneFloat, {16384, 16384, 8192}, 0), hipErrorOutOfMemory);

  hipMipmappedArray_t mipmap;
  HIP_FAILS(hipMallocMipmappedArray(&mipmap, &kOneFloat, {7, 4, 0}, 4, 0), hipErrorInvalidValue);
  HIP_OK(hipMallocMipmappedArray(&mipmap, &kOneFloat, {7, 4, 0}, 3, 0));
  REQUIRE((mipmap->width == 7 && mipmap->height == 4));
  HIP_FAILS(hipGetMipmappedArrayLevel(&array, mipmap, 3), hipErrorInvalidValue);
  array = level_of(mipmap, 2);
  HIP_OK(hipFreeMipmappedArray(mipmap));
  hipChannelFormatDesc format;
  HIP_FAILS(hipGetChannelDesc(&format, array), hipErrorInvalidHandle);
  HIP_FAILS(hipFreeMipmappedArray(mipmap), hipErrorContextIsDestroyed);
  require_gpu_works();
}

TEST_CASE("freeing an array, or resetting its device, gives back its memory", IMAGES "[coxa]") {
  size_t before = free_memory_baseline();
  hipArray_t freed, left;
  HIP_OK(hipMallocArray(&freed, &kOneFloat, 8192, 8192, 0));
  HIP_OK(hipMallocArray(&left, &kOneFloat, 8192, 8192, 0));
  hipTextureObject_t texture = texture_of(resource_of(left));
  REQUIRE(free_memory() <= before - 500 * MiB);
  HIP_OK(hipFreeArray(freed));
  require_free_memory_reaches(before - 300 * MiB);
  HIP_OK(hipDeviceReset());
  require_free_memory_reaches(before - 64 * MiB);
  HIP_FAILS(hipDestroyTextureObject(texture), hipErrorInvalidValue);
  HIP_FAILS(hipFreeArray(left), hipErrorContextIsDestroyed);
}
