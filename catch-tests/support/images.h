// Arrays with known contents, textures and surfaces of them, and kernels that read and write those.
#pragma once

#include <hip/hip_runtime_api.h>

#include <array>
#include <vector>

// The GPUs that have a texture unit, and those of them that can choose a level and filter a volume.
#define FULL_IMAGES "[images][not-amd-5][gfx906][gfx908][gfx1030][gfx1100][gfx1201]"
#define IMAGES FULL_IMAGES "[gfx90a]"

enum class Geometry { line, plane, volume, lines, planes };

// Coordinates, of which z is the layer if there are layers, and a level of detail.
struct At {
  float x = 0, y = 0, z = 0, level = 0;
};
using Texel = std::array<float, 4>;

// One thread for each place. A texel of integers arrives as their bits.
__global__ void sample_texture(hipTextureObject_t texture, Geometry shape, const At* places, float* texels);
__global__ void sample_levels(hipTextureObject_t texture, Geometry shape, const At* places, float* texels);
__global__ void sample_slopes(hipTextureObject_t texture, const At* places, float* texels);
__global__ void fetch_texture(hipTextureObject_t texture, const At* places, float* texels);
// One thread for each float of a line, a plane or a volume, in one block.
__global__ void negate_surface(hipSurfaceObject_t surface, Geometry shape);

// References to floats: one of one dimension, and one of two.
textureReference* line_reference();
textureReference* plane_reference();
__global__ void fetch_reference(const At* places, float* texels);
__global__ void sample_reference(const At* places, float* texels);

inline hipChannelFormatDesc channels(hipChannelFormatKind kind, int bits, int count) {
  return {bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? bits : 0, kind};
}
inline const hipChannelFormatDesc kOneFloat = channels(hipChannelFormatKindFloat, 32, 1);

// A value that tells its place.
inline float ramp(size_t x, size_t y, size_t z, unsigned level = 0) {
  return 4 * (x + 1) + 100 * y + 1000 * z + 10000 * level;
}
// These take an extent as arrays do, with 0 for a dimension that they lack.
std::vector<float> ramp_of(hipExtent extent, unsigned level = 0);
hipExtent extent_of(hipArray_t array);
// A copy of all of an array, from or to memory with no gaps.
hipMemcpy3DParms copy_into(hipArray_t array, const void* from);
hipMemcpy3DParms copy_out_of(hipArray_t array, void* to);
std::vector<float> read_floats(hipArray_t array);
hipArray_t new_array(hipChannelFormatDesc format, hipExtent extent, unsigned flags, const void* texels);
hipArray_t new_ramp(hipExtent extent, unsigned flags = 0);
hipArray_t level_of(hipMipmappedArray_t mipmap, unsigned level);

hipResourceDesc resource_of(hipArray_t array);
hipResourceDesc resource_of(hipMipmappedArray_t mipmap);
hipTextureDesc sampling(hipTextureAddressMode mode = hipAddressModeClamp,
                        hipTextureFilterMode filter = hipFilterModePoint, bool is_normalized = false);
// Normalised, and free to use every level.
hipTextureDesc mipmapping(hipTextureFilterMode between_levels = hipFilterModePoint);
hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc how = sampling(),
                              const hipResourceViewDesc* view = nullptr);
hipSurfaceObject_t surface_of(hipArray_t array);

// The first channel at each place, or all four.
std::vector<float> sample(hipTextureObject_t texture, Geometry shape, const std::vector<At>& places);
std::vector<Texel> sample_whole(hipTextureObject_t texture, Geometry shape, const std::vector<At>& places);
std::vector<float> sample_at_levels(hipTextureObject_t texture, Geometry shape,
                                    const std::vector<At>& places);
std::vector<float> read_with(void (*kernel)(hipTextureObject_t, const At*, float*),
                             hipTextureObject_t texture, const std::vector<At>& places);
std::vector<float> read_with(void (*kernel)(const At*, float*), const std::vector<At>& places);
// The normalised place of the middle of each texel of a level, in the order of a copy.
std::vector<At> middles(hipExtent extent, Geometry shape, unsigned level);
