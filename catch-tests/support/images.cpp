#include "images.h"

#include "gpu.h"

static hipExtent at_least_one(hipExtent extent) {
  return {extent.width, std::max<size_t>(extent.height, 1), std::max<size_t>(extent.depth, 1)};
}

std::vector<float> ramp_of(hipExtent extent, unsigned level) {
  auto [width, height, depth] = at_least_one(extent);
  std::vector<float> values;
  for (size_t i = 0; i < width * height * depth; i++)
    values.push_back(ramp(i % width, i / width % height, i / width / height, level));
  return values;
}

// HIP 5.2 has no call for this, and shows the fields.
hipExtent extent_of(hipArray_t array) {
#if HIP_VERSION_MAJOR < 6
  return {array->width, array->height, array->depth};
#else
  hipExtent extent;
  HIP_OK(hipArrayGetInfo(nullptr, &extent, nullptr, array));
  return extent;
#endif
}

hipMemcpy3DParms copy_into(hipArray_t array, const void* from) {
  hipChannelFormatDesc format;
  HIP_OK(hipGetChannelDesc(&format, array));
  hipMemcpy3DParms copy = {};
  copy.extent = at_least_one(extent_of(array));
  size_t row = copy.extent.width * (format.x + format.y + format.z + format.w) / 8;
  copy.srcPtr = {const_cast<void*>(from), row, copy.extent.width, copy.extent.height};
  copy.dstArray = array;
  copy.kind = hipMemcpyDefault;
  return copy;
}

hipMemcpy3DParms copy_out_of(hipArray_t array, void* to) {
  hipMemcpy3DParms copy = copy_into(array, to);
  std::swap(copy.srcPtr, copy.dstPtr);
  std::swap(copy.srcArray, copy.dstArray);
  return copy;
}

std::vector<float> read_floats(hipArray_t array) {
  std::vector<float> values(ramp_of(extent_of(array)).size());
  hipMemcpy3DParms copy = copy_out_of(array, values.data());
  HIP_OK(hipMemcpy3D(&copy));
  return values;
}

hipArray_t new_array(hipChannelFormatDesc format, hipExtent extent, unsigned flags, const void* texels) {
  hipArray_t array;
  HIP_OK(hipMalloc3DArray(&array, &format, extent, flags));
  hipMemcpy3DParms copy = copy_into(array, texels);
  HIP_OK(hipMemcpy3D(&copy));
  return array;
}

hipArray_t new_ramp(hipExtent extent, unsigned flags) {
  return new_array(kOneFloat, extent, flags, ramp_of(extent).data());
}

hipArray_t level_of(hipMipmappedArray_t mipmap, unsigned level) {
  hipArray_t array;
  HIP_OK(hipGetMipmappedArrayLevel(&array, mipmap, level));
  return array;
}

hipResourceDesc resource_of(hipArray_t array) {
  hipResourceDesc resource = {hipResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

hipResourceDesc resource_of(hipMipmappedArray_t mipmap) {
  hipResourceDesc resource = {hipResourceTypeMipmappedArray};
  resource.res.mipmap.mipmap = mipmap;
  return resource;
}

hipTextureDesc sampling(hipTextureAddressMode mode, hipTextureFilterMode filter, bool is_normalized) {
  hipTextureDesc how = {{mode, mode, mode}, filter};
  how.normalizedCoords = is_normalized;
  return how;
}

hipTextureDesc mipmapping(hipTextureFilterMode between_levels) {
  hipTextureDesc how = sampling(hipAddressModeClamp, hipFilterModePoint, true);
  how.mipmapFilterMode = between_levels;
  how.maxMipmapLevelClamp = 100;
  return how;
}

hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc how, const hipResourceViewDesc* view) {
  hipTextureObject_t texture;
  HIP_OK(hipCreateTextureObject(&texture, &resource, &how, view));
  return texture;
}

hipSurfaceObject_t surface_of(hipArray_t array) {
  hipResourceDesc resource = resource_of(array);
  hipSurfaceObject_t surface;
  HIP_OK(hipCreateSurfaceObject(&surface, &resource));
  return surface;
}

// `first` are the kernel's arguments before the places and the texels.
template <typename Kernel, typename... First>
static std::vector<Texel> read_texels(Kernel kernel, const std::vector<At>& places, First... first) {
  constexpr size_t kBlock = 256;
  DeviceArray<At> on_device(places);
  DeviceArray<Texel> texels(places.size());
  for (size_t start = 0; start < places.size(); start += kBlock) {
    unsigned count = std::min(kBlock, places.size() - start);
    HIP_OK(launch(kernel, {1, count}, first..., on_device.get() + start, texels.get()[start].data()));
  }
  return texels.read();
}

static std::vector<float> first_channel(const std::vector<Texel>& texels) {
  std::vector<float> values;
  for (const Texel& texel : texels) values.push_back(texel[0]);
  return values;
}

std::vector<Texel> sample_whole(hipTextureObject_t texture, Geometry shape, const std::vector<At>& places) {
  return read_texels(sample_texture, places, texture, shape);
}

std::vector<float> sample(hipTextureObject_t texture, Geometry shape, const std::vector<At>& places) {
  return first_channel(sample_whole(texture, shape, places));
}

std::vector<float> sample_at_levels(hipTextureObject_t texture, Geometry shape,
                                    const std::vector<At>& places) {
  return first_channel(read_texels(sample_levels, places, texture, shape));
}

std::vector<float> read_with(void (*kernel)(hipTextureObject_t, const At*, float*),
                             hipTextureObject_t texture, const std::vector<At>& places) {
  return first_channel(read_texels(kernel, places, texture));
}

std::vector<float> read_with(void (*kernel)(const At*, float*), const std::vector<At>& places) {
  return first_channel(read_texels(kernel, places));
}

std::vector<At> middles(hipExtent extent, Geometry shape, unsigned level) {
  auto [width, height, depth] = at_least_one(extent);
  std::vector<At> places;
  for (size_t i = 0; i < width * height * depth; i++) {
    float z = i / width / height;
    places.push_back({(i % width + 0.5f) / width, (i / width % height + 0.5f) / height,
                      shape == Geometry::volume ? (z + 0.5f) / depth : z, float(level)});
  }
  return places;
}
