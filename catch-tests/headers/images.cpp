#include "support/images.h"

#include "device_api.h"
#include "support/gpu.h"

template <typename Kernel, typename... Objects>
static void require_all_hold(Kernel kernel, Objects... objects) {
  DeviceArray<Report> report(std::vector<Report>(1));
  HIP_OK(launch(kernel, one_thread(), report.get(), objects...));
  auto [wrong_line_of_kernel, threads_done] = report.read()[0];
  REQUIRE(wrong_line_of_kernel == 0);
  REQUIRE(threads_done == 1);
}

TEST_CASE("gathers, cube maps and the types that references give", FULL_IMAGES "[coxa]") {
  const uchar2 texels[] = {{0, 100}, {1, 101}, {2, 102}, {10, 110}, {11, 111}, {12, 112}};
  hipArray_t plane = new_array(hipCreateChannelDesc<uchar2>(), {3, 2, 0}, hipArrayTextureGather, texels);
  hipArray_t cube = new_ramp({2, 2, 6}, hipArrayCubemap);
  require_all_hold(check_gathers_and_cubes, texture_of(resource_of(plane)), texture_of(resource_of(cube)));
  HIP_OK(bind_as_floats(plane));
  require_all_hold(check_reference);
}

TEST_CASE("layered surfaces, and what lies outside them", IMAGES) {
  constexpr unsigned kFlags = hipArrayLayered | hipArraySurfaceLoadStore;
  hipArray_t lines = new_ramp({4, 0, 3}, kFlags), planes = new_ramp({4, 2, 3}, kFlags);
  require_all_hold(check_layered_surfaces, surface_of(lines), surface_of(planes));
  REQUIRE(read_floats(lines)[7] == -1);
  REQUIRE(read_floats(planes)[15] == -2);
}
