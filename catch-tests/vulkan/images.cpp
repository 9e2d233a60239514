// Importing Vulkan's images. RADV lays them out and copies them with shaders of its own, so these cases
// also pin the simulator's texture unit and Coxa's layouts.
#include "support/images.h"

#include "interop.h"
#include "unit/graphs.h"

// AMD's libraries lack the call, so a program that is linked with them cannot have it.
#ifdef __COXA_DEVICE

using Floats = std::vector<float>;

namespace {

// RADV copies images on a graphics queue by drawing, which the simulator cannot do.
const VulkanGpu& compute() {
  static VulkanGpu gpu(0, VulkanGpu::kComputeQueues);
  return gpu;
}

struct SharedImage : VulkanImage {
  SharedImage(VkImageTiling tiling, uint32_t width, uint32_t height, uint32_t levels = 1, uint32_t layers = 1,
              VkFormat format = VK_FORMAT_R32_SFLOAT)
      : VulkanImage(compute().new_image(format, tiling, width, height, levels, layers)) {
    hipExternalMemoryHandleDesc handle = compute().exported(*this);
    HIP_OK(hipImportExternalMemory(&imported, &handle));
    description = {
        0, kOneFloat, {width, height, layers > 1 ? layers : 0}, layers > 1 ? hipArrayLayered : 0u, levels};
  }

  hipMipmappedArray_t map() const {
    hipMipmappedArray_t mipmap;
    HIP_OK(hipExternalMemoryGetMappedMipmappedArray(&mipmap, imported, &description));
    return mipmap;
  }

  template <typename T>
  void write_in_vulkan(unsigned level, const std::vector<T>& values) const {
    VulkanBuffer staging = compute().new_buffer(values.size() * sizeof(T), true);
    memcpy(staging.on_host, values.data(), values.size() * sizeof(T));
    compute().submit(compute().record([&](VkCommandBuffer commands) { upload(commands, staging, level); }));
    compute().wait_until_idle();
  }

  template <typename T = float>
  std::vector<T> read_in_vulkan(unsigned level, size_t count) const {
    VulkanBuffer staging = compute().new_buffer(count * sizeof(T), true);
    compute().submit(compute().record([&](VkCommandBuffer commands) { download(commands, staging, level); }));
    compute().wait_until_idle();
    const T* values = reinterpret_cast<T*>(staging.on_host);
    return {values, values + count};
  }

  hipExternalMemory_t imported;
  hipExternalMemoryMipmappedArrayDesc description;
};

constexpr VkImageTiling kTilings[] = {VK_IMAGE_TILING_LINEAR, VK_IMAGE_TILING_OPTIMAL};

}  // namespace

TEST_CASE("every level and layer of a Vulkan image is sampled and copied, both ways", VULKAN) {
  constexpr unsigned kLevels = 7;
  for (VkImageTiling tiling : kTilings) {
    for (unsigned layers : {1, 3}) {
      SharedImage image(tiling, 67, 11, kLevels, layers);
      hipMipmappedArray_t mipmap = image.map();
      HIP_OK(hipDestroyExternalMemory(image.imported));
      Geometry geometry = layers > 1 ? Geometry::planes : Geometry::plane;
      auto ramp_at = [&](unsigned level, unsigned mark) {
        return ramp_of(extent_of(level_of(mipmap, level)), level + mark);
      };
      for (unsigned level = 0; level < kLevels; level++) image.write_in_vulkan(level, ramp_at(level, 0));

      auto texture = texture_of(resource_of(mipmap), mipmapping());
      for (unsigned level = 0; level < kLevels; level++) {
        CAPTURE(tiling, layers, level);
        hipArray_t array = level_of(mipmap, level);
        REQUIRE_SAME(sample_at_levels(texture, geometry, middles(extent_of(array), geometry, level)),
                     ramp_at(level, 0));
        REQUIRE_SAME(read_floats(array), ramp_at(level, 0));
        Floats others = ramp_at(level, 20);
        hipMemcpy3DParms copy = copy_into(array, others.data());
        HIP_OK(hipMemcpy3D(&copy));
      }
      for (unsigned level = 0; level < kLevels; level++)
        REQUIRE_SAME(image.read_in_vulkan(level, ramp_at(level, 20).size()), ramp_at(level, 20));
      HIP_OK(hipFreeMipmappedArray(mipmap));
    }
  }
}

TEST_CASE("an optimal image's texels of each size are copied bit for bit", VULKAN) {
  const std::pair<VkFormat, hipChannelFormatDesc> formats[] = {
      {VK_FORMAT_R8_UNORM, channels(hipChannelFormatKindUnsigned, 8, 1)},
      {VK_FORMAT_R16_SFLOAT, channels(hipChannelFormatKindFloat, 16, 1)},
      {VK_FORMAT_B8G8R8A8_SRGB, channels(hipChannelFormatKindUnsigned, 8, 4)},
      {VK_FORMAT_R16G16B16A16_UINT, channels(hipChannelFormatKindUnsigned, 16, 4)},
      {VK_FORMAT_R32G32B32A32_UINT, channels(hipChannelFormatKindFloat, 32, 4)}};
  for (const auto& [in_vulkan, in_hip] : formats) {
    SharedImage image(VK_IMAGE_TILING_OPTIMAL, 19, 18, 1, 1, in_vulkan);
    image.description.formatDesc = in_hip;
    DeviceArray<unsigned char> bytes(noise(19 * 18 * (in_hip.x + in_hip.y + in_hip.z + in_hip.w) / 8, 5));
    hipArray_t array = level_of(image.map(), 0);
    hipMemcpy3DParms copy = copy_into(array, bytes.get());
    HIP_OK(hipMemcpy3D(&copy));
    std::vector<unsigned char> back(bytes.size());
    copy = copy_out_of(array, back.data());
    HIP_OK(hipMemcpy3D(&copy));
    REQUIRE_SAME(back, bytes.read());
    REQUIRE_SAME(image.read_in_vulkan<unsigned char>(0, bytes.size()), back);
  }
}

TEST_CASE("a graph copies boxes between optimal images, arrays and the host", VULKAN) {
  SharedImage first(VK_IMAGE_TILING_OPTIMAL, 40, 30), second(VK_IMAGE_TILING_OPTIMAL, 4, 2);
  hipArray_t from = level_of(first.map(), 0), to = level_of(second.map(), 0), own = new_ramp({4, 2, 0});
  Floats corner(2), out(8);
  Stream stream;
  hipGraphExec_t exec = instantiate(capture(stream, [&] {
    HIP_OK(hipMemcpy2DToArrayAsync(from, 39 * 4, 28, corner.data(), 4, 4, 2, hipMemcpyHostToDevice, stream));
    hipMemcpy3DParms copy = {from, {36, 28, 0}, {}, to, {}, {}, {4, 2, 1}, hipMemcpyDeviceToDevice};
    HIP_OK(hipMemcpy3DAsync(&copy, stream));
    copy = {to, {2, 0, 0}, {}, own, {}, {}, {2, 2, 1}, hipMemcpyDeviceToDevice};
    HIP_OK(hipMemcpy3DAsync(&copy, stream));
    HIP_OK(hipMemcpy2DFromArrayAsync(out.data(), 16, to, 0, 0, 16, 2, hipMemcpyDeviceToHost, stream));
  }));
  first.write_in_vulkan(0, ramp_of({40, 30, 0}));
  for (float value : {-1, -2}) {
    corner.assign(2, value);
    run(exec);
    Floats expected = {2948, 2952, 2956, value, 3048, 3052, 3056, value};
    REQUIRE(out == expected);
    REQUIRE(second.read_in_vulkan(0, 8) == expected);
    REQUIRE(read_floats(own) == Floats{2956, value, 12, 16, 3056, value, 112, 116});
  }
  HIP_FAILS(hipMemcpy2DFromArray(out.data(), 16, to, 2, 0, 4, 1, hipMemcpyDeviceToHost),
            hipErrorInvalidValue);
}

TEST_CASE("an image is not mapped by a wrong description, or without its layout", VULKAN) {
  hipMipmappedArray_t mipmap;
  for (VkImageTiling tiling : kTilings) {
    SharedImage image(tiling, 64, 32, 2);
    const hipExternalMemoryMipmappedArrayDesc wrong[] = {
        {0, kOneFloat, {64, 33, 0}, 0, 2},
        {0, kOneFloat, {64, 32, 0}, 0, 1},
        {0, kOneFloat, {64, 32, 1}, 0, 2},
        {0, kOneFloat, {64, 32, 2}, hipArrayLayered, 2},
        {256, kOneFloat, {64, 32, 0}, 0, 2},
        {0, channels(hipChannelFormatKindFloat, 32, 2), {64, 32, 0}, 0, 2}};
    for (const auto& description : wrong)
      HIP_FAILS(hipExternalMemoryGetMappedMipmappedArray(&mipmap, image.imported, &description),
                hipErrorInvalidValue);
    HIP_OK(hipFreeMipmappedArray(image.map()));
  }
  SharedBuffer plain(MiB);
  hipExternalMemoryMipmappedArrayDesc description = {0, kOneFloat, {64, 32, 0}, 0, 1};
  HIP_FAILS(hipExternalMemoryGetMappedMipmappedArray(&mipmap, plain.imported, &description),
            hipErrorNotSupported);
  SharedImage compressed(VK_IMAGE_TILING_OPTIMAL, 64, 32, 1, 1, VK_FORMAT_BC1_RGB_UNORM_BLOCK);
  HIP_FAILS(hipExternalMemoryGetMappedMipmappedArray(&mipmap, compressed.imported, &description),
            hipErrorNotSupported);
}

#endif
