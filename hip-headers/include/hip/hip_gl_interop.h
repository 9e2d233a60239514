// OpenGL interop. The calls that map a resource are in hip_runtime_api.h.
#pragma once

#include "hip_runtime_api.h"

typedef unsigned GLuint, GLenum;

typedef enum hipGLDeviceList {
  hipGLDeviceListAll = 1,
  hipGLDeviceListCurrentFrame,
  hipGLDeviceListNextFrame,
} hipGLDeviceList;

__COXA_BEGIN_C

hipError_t hipGLGetDevices(unsigned* count, int* devices, unsigned capacity, hipGLDeviceList which);
hipError_t hipGraphicsGLRegisterBuffer(hipGraphicsResource_t* resource, GLuint buffer, unsigned flags);
hipError_t hipGraphicsGLRegisterImage(hipGraphicsResource_t* resource, GLuint image, GLenum target,
                                      unsigned flags);

__COXA_END_C
