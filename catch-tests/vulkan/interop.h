// Vulkan objects with their imports into HIP. The Vulkan half is the sample's.
#pragma once

#include "../../samples/vulkan_gpu.h"
#include "support/gpu.h"
#include "support/process.h"

// RADV needs a GPU that can draw, and AMD's runtime imports no semaphores.
#define VULKAN "[coxa][gfx906][gfx1030][gfx1100]"

inline const VulkanGpu& vulkan() {
  static VulkanGpu gpu;
  return gpu;
}

inline VkCommandBuffer no_commands() {
  return vulkan().record([](VkCommandBuffer) {});
}

struct SharedBuffer : VulkanBuffer {
  explicit SharedBuffer(size_t bytes, bool is_on_host = false)
      : VulkanBuffer(vulkan().new_buffer(bytes, is_on_host)) {
    hipExternalMemoryHandleDesc description = vulkan().exported(*this);
    HIP_OK(hipImportExternalMemory(&imported, &description));
  }

  hipError_t try_map(void** address, size_t offset, size_t bytes) const {
    hipExternalMemoryBufferDesc range = {offset, bytes};
    return hipExternalMemoryGetMappedBuffer(address, imported, &range);
  }

  int* map(size_t offset, size_t bytes) const {
    void* address;
    HIP_OK(try_map(&address, offset, bytes));
    return static_cast<int*>(address);
  }

  VkCommandBuffer fill_commands(int value) const {
    return vulkan().record(
        [&](VkCommandBuffer commands) { vkCmdFillBuffer(commands, buffer, 0, VK_WHOLE_SIZE, value); });
  }

  VkCommandBuffer copy_commands(const VulkanBuffer& to, VkBufferCopy region) const {
    return vulkan().record(
        [&](VkCommandBuffer commands) { vkCmdCopyBuffer(commands, buffer, to.buffer, 1, &region); });
  }

  // One int, as Vulkan's queue reads it after `wait`.
  int read_in_vulkan(size_t index, SemaphorePoint wait = {}) const {
    static VulkanBuffer landing = vulkan().new_buffer(sizeof(int), true);
    vulkan().submit(copy_commands(landing, {index * sizeof(int), 0, sizeof(int)}), wait);
    vulkan().wait_until_idle();
    return *landing.on_host;
  }

  hipExternalMemory_t imported;
};

struct SharedSemaphore {
  explicit SharedSemaphore(SemaphoreKind kind) : in_vulkan(vulkan().new_semaphore(kind)) {
    hipExternalSemaphoreHandleDesc description = vulkan().exported(in_vulkan, kind);
    HIP_OK(hipImportExternalSemaphore(&in_hip, &description));
  }

  SemaphorePoint at(uint64_t value) const { return {in_vulkan, value}; }

  void wait_in(hipStream_t stream, uint64_t value = 0) const {
    hipExternalSemaphoreWaitParams point = {};
    point.params.fence.value = value;
    HIP_OK(hipWaitExternalSemaphoresAsync(&in_hip, &point, 1, stream));
  }

  void signal_in(hipStream_t stream, uint64_t value = 0) const {
    hipExternalSemaphoreSignalParams point = {};
    point.params.fence.value = value;
    HIP_OK(hipSignalExternalSemaphoresAsync(&in_hip, &point, 1, stream));
  }

  void signal_on_host(uint64_t value) const {
    VkSemaphoreSignalInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, in_vulkan, value};
    VK_CHECK(vkSignalSemaphore(vulkan().device, &info));
  }

  uint64_t value() const {
    uint64_t counter;
    VK_CHECK(vkGetSemaphoreCounterValue(vulkan().device, in_vulkan, &counter));
    return counter;
  }

  VkSemaphore in_vulkan;
  hipExternalSemaphore_t in_hip;
};
