// Blurs a Vulkan image in place. Vulkan fills the image, two kernels filter it through a texture and a
// surface, and Vulkan copies it out. It runs with each tiling, and checks every pixel.
#include <algorithm>

#include "check.h"
#include "vulkan_gpu.h"

constexpr int kWidth = 100, kHeight = 60;

// Checks on a gradient, as RGBA. Each channel is a multiple of 16, so that no blur has to round.
uchar4 picture(int x, int y) {
  x = std::clamp(x, 0, kWidth - 1), y = std::clamp(y, 0, kHeight - 1);
  return make_uchar4((x / 5 + y / 3) % 2 * 240, x % 16 * 16, y % 16 * 16, 240);
}

// Weighs a pixel and its neighbours along one axis by 1, 2 and 1. The texture unit's filter does half of
// that: a sample between two pixels is their mean.
__global__ void blur(hipTextureObject_t from, hipSurfaceObject_t to, float2 step) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= kWidth || y >= kHeight) return;
  float4 mean = (tex2D<float4>(from, x + 0.5f - step.x, y + 0.5f - step.y) +
                 tex2D<float4>(from, x + 0.5f + step.x, y + 0.5f + step.y)) /
                2;
  float4 bytes = mean * 255 + 0.5f;
  surf2Dwrite(make_uchar4(bytes.x, bytes.y, bytes.z, bytes.w), to, x * sizeof(uchar4), y);
}

bool is_blurred(uchar4 pixel, int x, int y) {
  int4 sum = {};
  for (int dy = -1; dy <= 1; dy++) {
    for (int dx = -1; dx <= 1; dx++) {
      uchar4 near = picture(x + dx, y + dy);
      sum += make_int4(near.x, near.y, near.z, near.w) * ((2 - std::abs(dx)) * (2 - std::abs(dy)));
    }
  }
  return sum == make_int4(pixel.x, pixel.y, pixel.z, pixel.w) * 16;
}

// Both ways in which a kernel can reach an array.
struct Views {
  explicit Views(hipArray_t array) {
    hipResourceDesc resource = {hipResourceTypeArray};
    resource.res.array.array = array;
    hipTextureDesc how = {
        {hipAddressModeClamp, hipAddressModeClamp}, hipFilterModeLinear, hipReadModeNormalizedFloat};
    CHECK(hipCreateTextureObject(&texture, &resource, &how, nullptr));
    CHECK(hipCreateSurfaceObject(&surface, &resource));
  }
  ~Views() {
    CHECK(hipDestroyTextureObject(texture));
    CHECK(hipDestroySurfaceObject(surface));
  }

  hipTextureObject_t texture;
  hipSurfaceObject_t surface;
};

// Returns how many pixels were wrong.
long filter(const VulkanGpu& vulkan, VkImageTiling tiling) {
  VulkanImage image = vulkan.new_image(VK_FORMAT_R8G8B8A8_UNORM, tiling, kWidth, kHeight);
  VulkanBuffer staging = vulkan.new_buffer(kWidth * kHeight * sizeof(uchar4), true);
  uchar4* pixels = reinterpret_cast<uchar4*>(staging.on_host);
  for (int i = 0; i < kWidth * kHeight; i++) pixels[i] = picture(i % kWidth, i / kWidth);

  hipExternalMemoryHandleDesc handle = vulkan.exported(image);
  hipExternalMemoryMipmappedArrayDesc description = {
      0, hipCreateChannelDesc<uchar4>(), {kWidth, kHeight, 0}, hipArraySurfaceLoadStore, 1};
  hipExternalMemory_t memory;
  hipMipmappedArray_t levels;
  hipArray_t shared, halfway;
  CHECK(hipImportExternalMemory(&memory, &handle));
  CHECK(hipExternalMemoryGetMappedMipmappedArray(&levels, memory, &description));
  CHECK(hipGetMipmappedArrayLevel(&shared, levels, 0));
  CHECK(hipMallocArray(&halfway, &description.formatDesc, kWidth, kHeight, hipArraySurfaceLoadStore));

  // The timeline reaches 1 when the image is filled, and 2 when it is blurred.
  VkSemaphore timeline = vulkan.new_semaphore(SemaphoreKind::timeline);
  hipExternalSemaphoreHandleDesc exported = vulkan.exported(timeline, SemaphoreKind::timeline);
  hipExternalSemaphore_t turn;
  CHECK(hipImportExternalSemaphore(&turn, &exported));
  hipExternalSemaphoreWaitParams filled = {};
  hipExternalSemaphoreSignalParams blurred = {};
  filled.params.fence.value = 1;
  blurred.params.fence.value = 2;
  {
    Views in_vulkan(shared), in_hip(halfway);
    dim3 block(16, 16), grid((kWidth + 15) / 16, (kHeight + 15) / 16);
    vulkan.submit(vulkan.record([&](VkCommandBuffer commands) { image.upload(commands, staging); }), {},
                  {timeline, 1});
    CHECK(hipWaitExternalSemaphoresAsync(&turn, &filled, 1, nullptr));
    blur<<<grid, block>>>(in_vulkan.texture, in_hip.surface, make_float2(0.5f, 0));
    blur<<<grid, block>>>(in_hip.texture, in_vulkan.surface, make_float2(0, 0.5f));
    CHECK(hipSignalExternalSemaphoresAsync(&turn, &blurred, 1, nullptr));
    vulkan.submit(vulkan.record([&](VkCommandBuffer commands) { image.download(commands, staging); }),
                  {timeline, 2});
    vulkan.wait_until_idle();
    CHECK(hipDeviceSynchronize());
  }
  CHECK(hipDestroyExternalSemaphore(turn));
  CHECK(hipFreeArray(halfway));
  CHECK(hipFreeMipmappedArray(levels));
  CHECK(hipDestroyExternalMemory(memory));

  long wrong = 0;
  for (int i = 0; i < kWidth * kHeight; i++) wrong += !is_blurred(pixels[i], i % kWidth, i / kWidth);
  return wrong;
}

int main() try {
  VulkanGpu vulkan(0, VulkanGpu::kComputeQueues);
  return report("optimal tiling", filter(vulkan, VK_IMAGE_TILING_OPTIMAL), kWidth * kHeight) |
         report("linear tiling", filter(vulkan, VK_IMAGE_TILING_LINEAR), kWidth * kHeight);
} catch (const std::runtime_error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
