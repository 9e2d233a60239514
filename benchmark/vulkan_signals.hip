// The wake-ups that it costs the runtime to signal a Vulkan semaphore after a kernel of 5 ms.
#include "../samples/vulkan_gpu.h"
#include "wake_ups.h"

constexpr int kFrames = 40, kKernelMicroseconds = 5000;

int main() {
  VulkanGpu vulkan;
  VkSemaphore in_vulkan = vulkan.new_semaphore(SemaphoreKind::timeline);
  hipExternalSemaphoreHandleDesc description = vulkan.exported(in_vulkan, SemaphoreKind::timeline);
  hipExternalSemaphore_t in_hip;
  hipStream_t stream;
  int* last_released;
  CHECK(hipImportExternalSemaphore(&in_hip, &description));
  CHECK(hipStreamCreate(&stream));
  CHECK(hipHostMalloc(&last_released, sizeof *last_released, hipHostMallocCoherent));
  *last_released = 0;
  auto run_frame = [&](int frame) {
    const uint64_t value = frame;
    hipExternalSemaphoreSignalParams point = {};
    point.params.fence.value = value;
    spin_until<<<1, 1, 0, stream>>>(last_released, frame);
    CHECK(hipSignalExternalSemaphoresAsync(&in_hip, &point, 1, stream));
    usleep(kKernelMicroseconds);
    __atomic_store_n(last_released, frame, __ATOMIC_RELEASE);
    VkSemaphoreWaitInfo wait = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &in_vulkan, &value};
    VK_CHECK(vkWaitSemaphores(vulkan.device, &wait, UINT64_MAX));
  };
  // The first frame starts the runtime's thread.
  run_frame(1);
  const long before = sleeps_of("coxa-");
  for (int frame = 2; frame < 2 + kFrames; frame++) run_frame(frame);
  Figures("Vulkan semaphore's signal").add("wake-ups", double(sleeps_of("coxa-") - before) / kFrames);
}
