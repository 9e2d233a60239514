// The texture and surface functions in which Coxa's headers follow CUDA, and AMD's do not.
#include <hip/hip_runtime.h>

#include "device_api.h"

// The plane has texels of (x + 10 y, 100 + x + 10 y), and the cube's faces are 2 × 2.
__global__ void check_gathers_and_cubes(Report* report, hipTextureObject_t plane, hipTextureObject_t cube) {
  EXPECT(tex2Dgather<int4>(plane, 1.25f, 1.25f) == make_int4(10, 11, 1, 0));
  EXPECT(tex2Dgather<uchar4>(plane, 1.75f, 1.25f, 1) == make_uchar4(111, 112, 102, 101));
  uchar2 texel;
  tex2D(&texel, plane, 2.5f, 1.5f);
  EXPECT(texel == make_uchar2(12, 112) && tex2DLod<unsigned char>(plane, 2.5f, 0.5f, 3) == 2);

  // The faces are +x, -x, +y, -y, +z and -z.
  EXPECT(texCubemap<float>(cube, 2, 1, 1) == 4 && texCubemap<float>(cube, -2, -1, 1) == 1108);
  EXPECT(texCubemap<float>(cube, 1, 2, -1) == 2008 && texCubemap<float>(cube, -1, -2, -1) == 3104);
  EXPECT(texCubemapLod<float>(cube, 1, -1, 2, 0) == 4108 && texCubemap<float>(cube, 1, 1, -2) == 5004);
  EXPECT(texCubemapGrad<float>(cube, 2, 1, 1, make_float4(0, 1, 0, 0), make_float4(0, 0, 1, 0)) == 4);
  report->threads_done = 1;
}

// Both have three layers, and rows of four floats. The planes have two rows.
__global__ void check_layered_surfaces(Report* report, hipSurfaceObject_t lines, hipSurfaceObject_t planes) {
  EXPECT(surf1DLayeredread<float>(lines, 4, 2) == 2008 && surf2DLayeredread<float>(planes, 8, 1, 1) == 1112);
  EXPECT(surf2DLayeredread<float>(planes, 16, 0, 0) == 0 && surf1DLayeredread<float>(lines, 0, 3) == 0);
  EXPECT(surf2DLayeredread<float>(planes, 16, -1, 7, hipBoundaryModeClamp) == 2016);
  EXPECT(surf1DLayeredread<float>(lines, -4, 7, hipBoundaryModeClamp) == 2004);
  surf1DLayeredwrite(-1.0f, lines, 12, 1);
  surf2DLayeredwrite(-2.0f, planes, 400, 400, 1, hipBoundaryModeClamp);
  report->threads_done = 1;
}

texture<uchar2, hipTextureType2D, hipReadModeNormalizedFloat> as_floats;

hipError_t bind_as_floats(hipArray_t array) { return hipBindTextureToArray(as_floats, array); }

__global__ void check_reference(Report* report) {
  float2 texel = tex2D(as_floats, 2.5f, 1.5f);
  EXPECT(rintf(texel.x * 255) == 12 && rintf(texel.y * 255) == 112);
  EXPECT(rintf(tex2Dgather(as_floats, 1.25f, 1.25f).y * 255) == 11);
  report->threads_done = 1;
}
