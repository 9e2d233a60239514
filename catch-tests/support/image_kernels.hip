#include <hip/hip_runtime.h>

#include "images.h"

// AMD's headers refuse these functions on a GPU that lacks their instructions.
#if defined(__gfx942__)
#define IF_IMAGES(...)
#else
#define IF_IMAGES(...) __VA_ARGS__
#endif
#if defined(__gfx942__) || defined(__gfx90a__)
#define IF_LEVELS(...)
#else
#define IF_LEVELS(...) __VA_ARGS__
#endif

#pragma clang diagnostic ignored "-Wunused"

static __device__ unsigned place() { return threadIdx.x; }
static __device__ void keep(float* texels, float4 texel) {
  reinterpret_cast<float4*>(texels)[place()] = texel;
}

__global__ void sample_texture(hipTextureObject_t texture, Geometry shape, const At* places, float* texels) {
  At at = places[place()];
  IF_IMAGES(switch (shape) {
    case Geometry::line: return keep(texels, tex1D<float4>(texture, at.x));
    case Geometry::plane: return keep(texels, tex2D<float4>(texture, at.x, at.y));
    case Geometry::volume: return keep(texels, tex3D<float4>(texture, at.x, at.y, at.z));
    case Geometry::lines: return keep(texels, tex1DLayered<float4>(texture, at.x, at.z));
    case Geometry::planes: return keep(texels, tex2DLayered<float4>(texture, at.x, at.y, at.z));
  })
}

__global__ void sample_levels(hipTextureObject_t texture, Geometry shape, const At* places, float* texels) {
  At at = places[place()];
  IF_LEVELS(switch (shape) {
    case Geometry::line: return keep(texels, tex1DLod<float4>(texture, at.x, at.level));
    case Geometry::plane: return keep(texels, tex2DLod<float4>(texture, at.x, at.y, at.level));
    case Geometry::volume: return keep(texels, tex3DLod<float4>(texture, at.x, at.y, at.z, at.level));
    case Geometry::lines: return keep(texels, tex1DLayeredLod<float4>(texture, at.x, at.z, at.level));
    case Geometry::planes: return keep(texels, tex2DLayeredLod<float4>(texture, at.x, at.y, at.z, at.level));
  })
}

// `level` is the gradient along x.
__global__ void sample_slopes(hipTextureObject_t texture, const At* places, float* texels) {
  At at = places[place()];
  IF_LEVELS(
      keep(texels, tex2DGrad<float4>(texture, at.x, at.y, make_float2(at.level, 0), make_float2(0, 0))));
}

__global__ void fetch_texture(hipTextureObject_t texture, const At* places, float* texels) {
  IF_IMAGES(keep(texels, tex1Dfetch<float4>(texture, places[place()].x)));
}

__global__ void negate_surface(hipSurfaceObject_t surface, Geometry shape) {
  int x = threadIdx.x * sizeof(float), y = threadIdx.y, z = threadIdx.z;
  float value;
  if (shape == Geometry::line) {
    IF_IMAGES(surf1Dread(&value, surface, x), surf1Dwrite(-value, surface, x));
  } else if (shape == Geometry::plane) {
    IF_IMAGES(surf2Dread(&value, surface, x, y), surf2Dwrite(-value, surface, x, y));
  } else {
    IF_IMAGES(surf3Dread(&value, surface, x, y, z), surf3Dwrite(-value, surface, x, y, z));
  }
}

texture<float, hipTextureType1D> line_texture;
texture<float, hipTextureType2D> plane_texture;

textureReference* line_reference() { return &line_texture; }
textureReference* plane_reference() { return &plane_texture; }

__global__ void fetch_reference(const At* places, float* texels) {
  IF_IMAGES(keep(texels, make_float4(tex1Dfetch(line_texture, places[place()].x), 0, 0, 0)));
}

__global__ void sample_reference(const At* places, float* texels) {
  At at = places[place()];
  IF_IMAGES(keep(texels, make_float4(tex2D(plane_texture, at.x, at.y), 0, 0, 0)));
}
