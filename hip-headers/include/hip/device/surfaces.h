// Reading and writing surfaces in a kernel. x counts bytes, and a texel is read in its array's own format.
#pragma once

#include "texels.h"

#define __COXA_ACCESSORS(shape, Coordinates)                      \
  __COXA_IMAGE_FUNCTION(__coxa_float4, load_##shape, Coordinates) \
  __COXA_IMAGE_FUNCTION(void, store_##shape, Coordinates, __coxa_float4)

__COXA_ACCESSORS(1D, int)
__COXA_ACCESSORS(1Da, __coxa_int2)
__COXA_ACCESSORS(2D, __coxa_int2)
__COXA_ACCESSORS(2Da, __coxa_int4)
__COXA_ACCESSORS(3D, __coxa_int4)

// The size of a texel is 1 shifted by this. The runtime keeps an hsa_ext_image_channel_type_t and an
// hsa_ext_image_channel_order_t after the hardware's descriptor.
__COXA_DEVICE int __coxa_texel_shift(__coxa_descriptor image) {
  constexpr unsigned of_8_bits = 1 << 0 | 1 << 2 | 1 << 8 | 1 << 11, of_32_bits = 1 << 10 | 1 << 13 | 1 << 15;
  constexpr unsigned red = 1, red_and_green = 3;
  unsigned type = 1 << image[8], order = image[9];
  return (type & of_8_bits    ? 0
          : type & of_32_bits ? 2
                              : 1) +
         (order == red             ? 0
          : order == red_and_green ? 1
                                   : 2);
}

// The width, the height, and the depth or the layers of the surface's level.
__COXA_DEVICE __coxa_int4 __coxa_surface_size(__coxa_descriptor image, bool has_layers) {
#ifdef __GFX12__
  unsigned level = image[1] >> 25 & 31;
#else
  unsigned level = image[3] >> 12 & 15;
#endif
  int height = ((image[2] >> 14 & 0x3fff) + 1) >> level,
      depth = ((image[4] & 0x1fff) + 1) >> (has_layers ? 0 : level);
  return {int(image[10]), height ? height : 1, depth ? depth : 1, 1};
}

// The texel that an access goes to. By itself, hardware reads zeros outside the surface and drops writes
// there. `Axes` has a bit for each coordinate that is given.
template <unsigned Axes, bool HasLayers>
__COXA_DEVICE __coxa_int4 __coxa_texel_at(__coxa_descriptor image, int x, int y, int z, int boundary) {
  __coxa_int4 at = {x >> __coxa_texel_shift(image), y, z, 0};
  if (boundary == hipBoundaryModeZero) return at;
  __coxa_int4 size = __coxa_surface_size(image, HasLayers);
  for (int axis = 0; axis < 3; axis++) {
    if (!(Axes >> axis & 1) || (at[axis] >= 0 && at[axis] < size[axis])) continue;
    if (boundary == hipBoundaryModeTrap) __builtin_trap();
    at[axis] = at[axis] < 0 ? 0 : size[axis] - 1;
  }
  return at;
}

// `pick` names the coordinates that the device library takes for this shape.
#define __COXA_SURFACE(name, shape, pick, axes, has_layers, parameters, arguments)              \
  template <typename T>                                                                         \
  __COXA_DEVICE T name##read(hipSurfaceObject_t surface, __COXA_LIST parameters,                \
                             int boundary = hipBoundaryModeZero) {                              \
    __coxa_descriptor image = (__coxa_descriptor)surface;                                       \
    __coxa_int4 at = __coxa_texel_at<axes, has_layers>(image, __COXA_LIST arguments, boundary); \
    return __coxa_texel<T>::from_words(__ockl_image_load_##shape(image, at.pick));              \
  }                                                                                             \
  template <typename T>                                                                         \
  __COXA_DEVICE void name##read(T* texel, hipSurfaceObject_t surface, __COXA_LIST parameters,   \
                                int boundary = hipBoundaryModeZero) {                           \
    __coxa_descriptor image = (__coxa_descriptor)surface;                                       \
    __coxa_int4 at = __coxa_texel_at<axes, has_layers>(image, __COXA_LIST arguments, boundary); \
    *texel = __coxa_texel<T>::from_words(__ockl_image_load_##shape(image, at.pick));            \
  }                                                                                             \
  template <typename T>                                                                         \
  __COXA_DEVICE void name##write(T texel, hipSurfaceObject_t surface, __COXA_LIST parameters,   \
                                 int boundary = hipBoundaryModeZero) {                          \
    __coxa_descriptor image = (__coxa_descriptor)surface;                                       \
    __coxa_int4 at = __coxa_texel_at<axes, has_layers>(image, __COXA_LIST arguments, boundary); \
    __ockl_image_store_##shape(image, at.pick, __coxa_texel<T>::to_words(texel));               \
  }

__COXA_SURFACE(surf1D, 1D, x, 1, false, (int x), (x, 0, 0))
__COXA_SURFACE(surf2D, 2D, xy, 3, false, (int x, int y), (x, y, 0))
__COXA_SURFACE(surf3D, 3D, xyzw, 7, false, (int x, int y, int z), (x, y, z))
__COXA_SURFACE(surf1DLayered, 1Da, xz, 5, true, (int x, int layer), (x, 0, layer))
__COXA_SURFACE(surf2DLayered, 2Da, xyzw, 7, true, (int x, int y, int layer), (x, y, layer))
__COXA_SURFACE(surfCubemap, 2Da, xyzw, 7, true, (int x, int y, int face), (x, y, face))
__COXA_SURFACE(surfCubemapLayered, 2Da, xyzw, 7, true, (int x, int y, int face, int layer),
               (x, y, face + 6 * layer))
