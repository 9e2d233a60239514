// What textures and surfaces share: the device library's image functions, and the types of texels.
#pragma once

#include <type_traits>

#include "../hip_vector_types.h"
#include "../host/image_types.h"

typedef float __coxa_float2 __attribute__((ext_vector_type(2)));
typedef float __coxa_float4 __attribute__((ext_vector_type(4)));
typedef int __coxa_int2 __attribute__((ext_vector_type(2)));
typedef int __coxa_int4 __attribute__((ext_vector_type(4)));

// An object's handle is the address of its descriptors.
typedef const __attribute__((address_space(4))) unsigned* __coxa_descriptor;

// A GPU with no texture unit cannot have an object to pass, so there these only have to compile. That lets
// one program be built for all GPUs.
#if defined(__HIP_NO_IMAGE_SUPPORT) && __HIP_NO_IMAGE_SUPPORT
#define __COXA_IMAGE_FUNCTION(Result, name, ...) \
  __COXA_DEVICE Result __ockl_image_##name(__coxa_descriptor, __VA_ARGS__) { __builtin_trap(); }
#else
#define __COXA_IMAGE_FUNCTION(Result, name, ...) \
  extern "C" __device__ Result __ockl_image_##name(__coxa_descriptor, __VA_ARGS__);
#endif

// Takes the parentheses off a macro's argument.
#define __COXA_LIST(...) __VA_ARGS__

// The texture unit gives and takes four words, which hold integers if the format has integers.
template <typename T>
struct __coxa_texel {
  using Normalized = float;
  static __COXA_DEVICE T from_word(float word) {
    return std::is_integral<T>::value ? T(__builtin_bit_cast(int, word)) : T(word);
  }
  static __COXA_DEVICE float to_word(T value) {
    return std::is_integral<T>::value ? __builtin_bit_cast(float, int(value)) : float(value);
  }
  static __COXA_DEVICE T from_words(__coxa_float4 words) { return from_word(words.x); }
  static __COXA_DEVICE __coxa_float4 to_words(T value) { return {to_word(value), 0, 0, 0}; }
};

template <typename T, unsigned N>
struct __coxa_texel<HIP_vector_type<T, N>> {
  using Normalized = HIP_vector_type<float, N>;
  static __COXA_DEVICE HIP_vector_type<T, N> from_words(__coxa_float4 words) {
    HIP_vector_type<T, N> value;
    for (unsigned i = 0; i < N; i++) value[i] = __coxa_texel<T>::from_word(words[i]);
    return value;
  }
  static __COXA_DEVICE __coxa_float4 to_words(HIP_vector_type<T, N> value) {
    __coxa_float4 words = 0;
    for (unsigned i = 0; i < N; i++) words[i] = __coxa_texel<T>::to_word(value[i]);
    return words;
  }
};
