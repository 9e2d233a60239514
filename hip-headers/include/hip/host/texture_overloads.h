// Textures in C++: the format of a type, references, and the overloads that bind them.
#pragma once

#include "../hip_vector_types.h"
#include "images.h"
#include "texture_references.h"

extern "C++" {

// A type that is no number or vector of numbers has no format.
template <typename T, unsigned N = 1>
struct __coxa_channels {
  static hipChannelFormatDesc format() {
    if (!std::is_arithmetic<T>::value) return {0, 0, 0, 0, hipChannelFormatKindNone};
    int bits = 8 * sizeof(T);
    hipChannelFormatKind integer =
        std::is_signed<T>::value ? hipChannelFormatKindSigned : hipChannelFormatKindUnsigned;
    return {bits, N > 1 ? bits : 0, N > 2 ? bits : 0, N > 3 ? bits : 0,
            std::is_floating_point<T>::value ? hipChannelFormatKindFloat : integer};
  }
};
template <typename T, unsigned N>
struct __coxa_channels<HIP_vector_type<T, N>, 1> : __coxa_channels<T, N> {};

template <typename T>
inline hipChannelFormatDesc hipCreateChannelDesc() {
  return __coxa_channels<T>::format();
}

inline hipChannelFormatDesc hipCreateChannelDescHalf() { return {16, 0, 0, 0, hipChannelFormatKindFloat}; }
inline hipChannelFormatDesc hipCreateChannelDescHalf1() { return hipCreateChannelDescHalf(); }
inline hipChannelFormatDesc hipCreateChannelDescHalf2() { return {16, 16, 0, 0, hipChannelFormatKindFloat}; }
inline hipChannelFormatDesc hipCreateChannelDescHalf4() {
  return {16, 16, 16, 16, hipChannelFormatKindFloat};
}

// The attribute makes clang give each global of this type a twin on the device, and register both.
#ifdef __HIP__
#define __COXA_TEXTURE_TYPE __attribute__((device_builtin_texture_type))
#else
#define __COXA_TEXTURE_TYPE
#endif

// As friends, these are found only by a call on a texture, so each C function still has one address.
struct __coxa_texture_calls {
  friend hipError_t hipBindTexture(size_t* offset, const textureReference& reference, const void* address,
                                   const hipChannelFormatDesc& format, size_t bytes = 0xffffffff) {
    return hipBindTexture(offset, &reference, address, &format, bytes);
  }

  friend hipError_t hipBindTexture(size_t* offset, const textureReference& reference, const void* address,
                                   size_t bytes = 0xffffffff) {
    return hipBindTexture(offset, &reference, address, &reference.channelDesc, bytes);
  }

  friend hipError_t hipBindTexture2D(size_t* offset, const textureReference& reference, const void* address,
                                     const hipChannelFormatDesc& format, size_t width, size_t height,
                                     size_t pitch) {
    return hipBindTexture2D(offset, &reference, address, &format, width, height, pitch);
  }

  friend hipError_t hipBindTexture2D(size_t* offset, const textureReference& reference, const void* address,
                                     size_t width, size_t height, size_t pitch) {
    return hipBindTexture2D(offset, &reference, address, &reference.channelDesc, width, height, pitch);
  }

  friend hipError_t hipBindTextureToArray(const textureReference& reference, hipArray_const_t array,
                                          const hipChannelFormatDesc& format) {
    return hipBindTextureToArray(&reference, array, &format);
  }

  friend hipError_t hipBindTextureToArray(const textureReference& reference, hipArray_const_t array) {
    hipChannelFormatDesc format;
    hipError_t error = hipGetChannelDesc(&format, array);
    return error ? error : hipBindTextureToArray(&reference, array, &format);
  }

  friend hipError_t hipBindTextureToMipmappedArray(const textureReference& reference,
                                                   hipMipmappedArray_const_t mipmap,
                                                   const hipChannelFormatDesc& format) {
    return hipBindTextureToMipmappedArray(&reference, mipmap, &format);
  }

  friend hipError_t hipBindTextureToMipmappedArray(const textureReference& reference,
                                                   hipMipmappedArray_const_t mipmap) {
    hipArray_t level;
    hipChannelFormatDesc format;
    hipError_t error = hipGetMipmappedArrayLevel(&level, mipmap, 0);
    if (!error) error = hipGetChannelDesc(&format, level);
    return error ? error : hipBindTextureToMipmappedArray(&reference, mipmap, &format);
  }

  friend hipError_t hipUnbindTexture(const textureReference& reference) {
    return hipUnbindTexture(&reference);
  }
};

template <typename T, int Type = hipTextureType1D, hipTextureReadMode Mode = hipReadModeElementType>
struct __COXA_TEXTURE_TYPE texture : textureReference, __coxa_texture_calls {
  texture(int is_normalized = 0, hipTextureFilterMode filter = hipFilterModePoint,
          hipTextureAddressMode address_mode = hipAddressModeClamp,
          hipChannelFormatDesc channels = hipCreateChannelDesc<T>())
      : textureReference() {
    normalized = is_normalized;
    readMode = Mode;
    filterMode = filter;
    addressMode[0] = addressMode[1] = addressMode[2] = address_mode;
    channelDesc = channels;
  }
};

}  // extern "C++"
