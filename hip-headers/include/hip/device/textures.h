// Reading textures in a kernel, through an object or a reference.
#pragma once

#include "../host/texture_overloads.h"
#include "texels.h"

// `Coordinates` ends with the layer, if there is one.
#define __COXA_SAMPLERS(shape, Coordinates, Gradient)                                                 \
  __COXA_IMAGE_FUNCTION(__coxa_float4, sample_##shape, __coxa_descriptor, Coordinates)                \
  __COXA_IMAGE_FUNCTION(__coxa_float4, sample_lod_##shape, __coxa_descriptor, Coordinates, float)     \
  __COXA_IMAGE_FUNCTION(__coxa_float4, sample_grad_##shape, __coxa_descriptor, Coordinates, Gradient, \
                        Gradient)

__COXA_SAMPLERS(1D, float, float)
__COXA_SAMPLERS(1Da, __coxa_float2, float)
__COXA_SAMPLERS(2D, __coxa_float2, __coxa_float2)
__COXA_SAMPLERS(2Da, __coxa_float4, __coxa_float2)
__COXA_SAMPLERS(3D, __coxa_float4, __coxa_float4)
__COXA_IMAGE_FUNCTION(__coxa_float4, load_1Db, int)

// These take the descriptor of the image from `image`, after which that of the sampler lies.
#define __COXA_SAMPLE(shape, ...) \
  __ockl_image_sample_##shape(image, image + HIP_SAMPLER_OBJECT_OFFSET_DWORD, __VA_ARGS__)
#ifdef __gfx90a__
// This GPU cannot choose a level, and so its textures have only one.
#define __COXA_SAMPLE_LEVEL(shape, coordinates, level) ((void)(level), __COXA_SAMPLE(shape, coordinates))
#define __COXA_SAMPLE_SLOPE(shape, coordinates, dx, dy) \
  ((void)(dx), (void)(dy), __COXA_SAMPLE(shape, coordinates))
#else
#define __COXA_SAMPLE_LEVEL(shape, coordinates, level) __COXA_SAMPLE(lod_##shape, coordinates, level)
#define __COXA_SAMPLE_SLOPE(shape, coordinates, dx, dy) __COXA_SAMPLE(grad_##shape, coordinates, dx, dy)
#endif

__COXA_DEVICE __coxa_float2 __coxa_at(float x, float y) { return {x, y}; }
__COXA_DEVICE __coxa_float4 __coxa_at(float x, float y, float z) { return {x, y, z, 0}; }
__COXA_DEVICE __coxa_float2 __coxa_at(float2 at) { return {at.x, at.y}; }
__COXA_DEVICE __coxa_float4 __coxa_at(float4 at) { return {at.x, at.y, at.z, 0}; }

// A cube map is kept as six layers. This finds a direction's place on one.
__COXA_DEVICE __coxa_float4 __coxa_on_cube(float x, float y, float z, int layer) {
  float width = __builtin_fabsf(__builtin_amdgcn_cubema(x, y, z));
  return __coxa_at(__builtin_amdgcn_cubesc(x, y, z) / width + 0.5f,
                   __builtin_amdgcn_cubetc(x, y, z) / width + 0.5f,
                   __builtin_amdgcn_cubeid(x, y, z) + 6 * layer);
}

// How far that place moves along a gradient. It takes a small step, to stay on the face.
__COXA_DEVICE __coxa_float2 __coxa_along_cube(float x, float y, float z, float4 gradient) {
  constexpr float step = 1.0f / 1024;
  __coxa_float4 here = __coxa_on_cube(x, y, z, 0);
  __coxa_float4 ahead =
      __coxa_on_cube(x + gradient.x * step, y + gradient.y * step, z + gradient.z * step, 0);
  __coxa_float4 behind =
      __coxa_on_cube(x - gradient.x * step, y - gradient.y * step, z - gradient.z * step, 0);
  return (ahead.z == here.z ? ahead - here : behind.z == here.z ? here - behind : 0).xy / step;
}

// The device library's gather first moves the point to a texel's corner unless the texture is filtered, and
// then finds other texels than CUDA does. So this names the instruction.
typedef unsigned __coxa_image_words __attribute__((ext_vector_type(8), aligned(4)));
typedef unsigned __coxa_sampler_words __attribute__((ext_vector_type(4), aligned(4)));
extern "C" __device__ __coxa_float4 __coxa_gather4(unsigned mask, float x, float y, __coxa_image_words image,
                                                   __coxa_sampler_words sampler, bool unnormalized, int,
                                                   int) __asm("llvm.amdgcn.image.gather4.lz.2d.v4f32.f32");

template <unsigned Channel>
__COXA_DEVICE __coxa_float4 __coxa_gather(__coxa_descriptor image, float x, float y) {
#if defined(__gfx90a__) || (defined(__HIP_NO_IMAGE_SUPPORT) && __HIP_NO_IMAGE_SUPPORT)
  __builtin_trap();
#else
  using ImageWords = const __attribute__((address_space(4))) __coxa_image_words*;
  using SamplerWords = const __attribute__((address_space(4))) __coxa_sampler_words*;
  return __coxa_gather4(1 << Channel, x, y, *(ImageWords)image,
                        *(SamplerWords)(image + HIP_SAMPLER_OBJECT_OFFSET_DWORD), false, 0, 0);
#endif
}

// What a reference gives: its texels as they are, or as floats.
template <typename T, hipTextureReadMode Mode>
using __coxa_read =
    typename std::conditional<Mode == hipReadModeElementType, T, typename __coxa_texel<T>::Normalized>::type;

// What a gather from a reference gives: four of one channel.
template <typename T>
struct __coxa_four {
  using Type = HIP_vector_type<T, 4>;
};
template <typename T, unsigned N>
struct __coxa_four<HIP_vector_type<T, N>> : __coxa_four<T> {};

// Each function has three forms: it returns the texel of an object, stores it through a pointer, or returns
// that of a reference.
#define __COXA_TEXTURE_FORMS(name, type, Result, parameters, arguments, words)                      \
  template <typename T>                                                                             \
  __COXA_DEVICE T name(hipTextureObject_t object, __COXA_LIST parameters) {                         \
    __coxa_descriptor image = (__coxa_descriptor)object;                                            \
    return __coxa_texel<T>::from_words(words);                                                      \
  }                                                                                                 \
  template <typename T>                                                                             \
  __COXA_DEVICE void name(T* texel, hipTextureObject_t object, __COXA_LIST parameters) {            \
    *texel = name<T>(object, __COXA_LIST arguments);                                                \
  }                                                                                                 \
  template <typename T, hipTextureReadMode Mode>                                                    \
  __COXA_DEVICE __COXA_LIST Result name(texture<T, type, Mode> reference, __COXA_LIST parameters) { \
    return name<__COXA_LIST Result>(reference.textureObject, __COXA_LIST arguments);                \
  }
#define __COXA_TEXTURE(name, type, parameters, arguments, words) \
  __COXA_TEXTURE_FORMS(name, type, (__coxa_read<T, Mode>), parameters, arguments, words)

// A shape's three functions: at the first level, at a given one, and at the one that two gradients choose.
#define __COXA_TEXTURES(name, type, shape, parameters, arguments, place, Gradient, slope)                \
  __COXA_TEXTURE(name, type, parameters, arguments, __COXA_SAMPLE(shape, place))                         \
  __COXA_TEXTURE(name##Lod, type, (__COXA_LIST parameters, float level), (__COXA_LIST arguments, level), \
                 __COXA_SAMPLE_LEVEL(shape, place, level))                                               \
  __COXA_TEXTURE(name##Grad, type, (__COXA_LIST parameters, Gradient dx, Gradient dy),                   \
                 (__COXA_LIST arguments, dx, dy), __COXA_SAMPLE_SLOPE(shape, place, slope(dx), slope(dy)))
#define __COXA_ALONG_CUBE(gradient) __coxa_along_cube(x, y, z, gradient)

__COXA_TEXTURES(tex1D, hipTextureType1D, 1D, (float x), (x), x, float, float)
__COXA_TEXTURES(tex2D, hipTextureType2D, 2D, (float x, float y), (x, y), __coxa_at(x, y), float2, __coxa_at)
__COXA_TEXTURES(tex3D, hipTextureType3D, 3D, (float x, float y, float z), (x, y, z), __coxa_at(x, y, z),
                float4, __coxa_at)
__COXA_TEXTURES(tex1DLayered, hipTextureType1DLayered, 1Da, (float x, int layer), (x, layer),
                __coxa_at(x, layer), float, float)
__COXA_TEXTURES(tex2DLayered, hipTextureType2DLayered, 2Da, (float x, float y, int layer), (x, y, layer),
                __coxa_at(x, y, layer), float2, __coxa_at)
__COXA_TEXTURES(texCubemap, hipTextureTypeCubemap, 2Da, (float x, float y, float z), (x, y, z),
                __coxa_on_cube(x, y, z, 0), float4, __COXA_ALONG_CUBE)
__COXA_TEXTURES(texCubemapLayered, hipTextureTypeCubemapLayered, 2Da, (float x, float y, float z, int layer),
                (x, y, z, layer), __coxa_on_cube(x, y, z, layer), float4, __COXA_ALONG_CUBE)
__COXA_TEXTURE(tex1Dfetch, hipTextureType1D, (int x), (x), __ockl_image_load_1Db(image, x))
__COXA_TEXTURE_FORMS(tex2Dgather, hipTextureType2D, (typename __coxa_four<__coxa_read<T, Mode>>::Type),
                     (float x, float y, int channel = 0), (x, y, channel),
                     channel == 0   ? __coxa_gather<0>(image, x, y)
                     : channel == 1 ? __coxa_gather<1>(image, x, y)
                     : channel == 2 ? __coxa_gather<2>(image, x, y)
                                    : __coxa_gather<3>(image, x, y))
