// Texture references, which HIP has deprecated.
#pragma once

#include "errors.h"
#include "image_types.h"

#define hipTextureType1D 0x01
#define hipTextureType2D 0x02
#define hipTextureType3D 0x03
#define hipTextureTypeCubemap 0x0c
#define hipTextureType1DLayered 0xf1
#define hipTextureType2DLayered 0xf2
#define hipTextureTypeCubemapLayered 0xfc

typedef struct textureReference {
  int normalized;
  hipTextureReadMode readMode;
  hipTextureFilterMode filterMode;
  hipTextureAddressMode addressMode[3];
  hipChannelFormatDesc channelDesc;
  int sRGB;
  unsigned maxAnisotropy;
  hipTextureFilterMode mipmapFilterMode;
  float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp;
  hipTextureObject_t textureObject;
  int numChannels;
  hipArray_Format format;
} textureReference;
typedef textureReference* hipTexRef;

__COXA_BEGIN_C

hipError_t hipGetTextureReference(const textureReference** texture, const void* symbol);
hipError_t hipModuleGetTexRef(textureReference** texture, hipModule_t module, const char* name);

hipError_t hipBindTexture(size_t* offset, const textureReference* texture, const void* address,
                          const hipChannelFormatDesc* format, size_t bytes __COXA_DEFAULT(0xffffffff));
hipError_t hipBindTexture2D(size_t* offset, const textureReference* texture, const void* address,
                            const hipChannelFormatDesc* format, size_t width, size_t height, size_t pitch);
hipError_t hipBindTextureToArray(const textureReference* texture, hipArray_const_t array,
                                 const hipChannelFormatDesc* format);
hipError_t hipBindTextureToMipmappedArray(const textureReference* texture, hipMipmappedArray_const_t mipmap,
                                          const hipChannelFormatDesc* format);
hipError_t hipGetTextureAlignmentOffset(size_t* offset, const textureReference* texture);
hipError_t hipUnbindTexture(const textureReference* texture);

hipError_t hipTexRefGetAddress(hipDeviceptr_t* address, const textureReference* texture);
hipError_t hipTexRefSetAddress(size_t* offset, textureReference* texture, hipDeviceptr_t address,
                               size_t bytes);
hipError_t hipTexRefSetAddress2D(textureReference* texture, const HIP_ARRAY_DESCRIPTOR* description,
                                 hipDeviceptr_t address, size_t pitch);
hipError_t hipTexRefGetAddressMode(hipTextureAddressMode* mode, const textureReference* texture, int axis);
hipError_t hipTexRefSetAddressMode(textureReference* texture, int axis, hipTextureAddressMode mode);
hipError_t hipTexRefGetArray(hipArray_t* array, const textureReference* texture);
hipError_t hipTexRefSetArray(textureReference* texture, hipArray_const_t array, unsigned flags);
hipError_t hipTexRefGetBorderColor(float* color, const textureReference* texture);
hipError_t hipTexRefSetBorderColor(textureReference* texture, float* color);
hipError_t hipTexRefGetFilterMode(hipTextureFilterMode* mode, const textureReference* texture);
hipError_t hipTexRefSetFilterMode(textureReference* texture, hipTextureFilterMode mode);
hipError_t hipTexRefGetFlags(unsigned* flags, const textureReference* texture);
hipError_t hipTexRefSetFlags(textureReference* texture, unsigned flags);
hipError_t hipTexRefGetFormat(hipArray_Format* format, int* channels, const textureReference* texture);
hipError_t hipTexRefSetFormat(textureReference* texture, hipArray_Format format, int channels);
hipError_t hipTexRefGetMaxAnisotropy(int* ratio, const textureReference* texture);
hipError_t hipTexRefSetMaxAnisotropy(textureReference* texture, unsigned ratio);
hipError_t hipTexRefGetMipmapFilterMode(hipTextureFilterMode* mode, const textureReference* texture);
hipError_t hipTexRefSetMipmapFilterMode(textureReference* texture, hipTextureFilterMode mode);
hipError_t hipTexRefGetMipmapLevelBias(float* bias, const textureReference* texture);
hipError_t hipTexRefSetMipmapLevelBias(textureReference* texture, float bias);
hipError_t hipTexRefGetMipmapLevelClamp(float* lowest, float* highest, const textureReference* texture);
hipError_t hipTexRefSetMipmapLevelClamp(textureReference* texture, float lowest, float highest);
hipError_t hipTexRefGetMipMappedArray(hipMipmappedArray_t* mipmap, const textureReference* texture);
hipError_t hipTexRefSetMipmappedArray(textureReference* texture, hipMipmappedArray_t mipmap, unsigned flags);

__COXA_END_C
