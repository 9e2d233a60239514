// A timeline semaphore's way from a stream to a Vulkan queue and back.
#include "../samples/vulkan_gpu.h"
#include "measure_hip.h"

__global__ void nothing() {}

int main() {
  VulkanGpu vulkan;
  VkSemaphore in_vulkan = vulkan.new_semaphore(SemaphoreKind::timeline);
  VkCommandBuffer no_commands = vulkan.record([](VkCommandBuffer) {});
  hipExternalSemaphoreHandleDesc description = vulkan.exported(in_vulkan, SemaphoreKind::timeline);
  hipExternalSemaphore_t in_hip;
  hipStream_t stream;
  CHECK(hipImportExternalSemaphore(&in_hip, &description));
  CHECK(hipStreamCreate(&stream));
  uint64_t value = 0;
  measure("Vulkan semaphore round trip", 10, [&] {
    hipExternalSemaphoreSignalParams there = {};
    hipExternalSemaphoreWaitParams back = {};
    there.params.fence.value = ++value;
    back.params.fence.value = ++value;
    nothing<<<1, 1, 0, stream>>>();
    CHECK(hipSignalExternalSemaphoresAsync(&in_hip, &there, 1, stream));
    vulkan.submit(no_commands, {in_vulkan, value - 1}, {in_vulkan, value});
    CHECK(hipWaitExternalSemaphoresAsync(&in_hip, &back, 1, stream));
    CHECK(hipStreamSynchronize(stream));
  });
}
