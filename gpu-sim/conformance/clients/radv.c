// Vulkan transfers on Debian's RADV, whose fences pass through another process's hands.
#include <poll.h>
#include <vulkan/vulkan.h>

#include "client.h"

#define OK(call) CHECK_EQ(call, VK_SUCCESS)
#define INFO(type, tag, ...) (&(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__})
#define FUNCTION(name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))

enum { LARGE = 256 << 10, SMALL = 64 };
static const uint64_t LONG_NS = 20000000000;
static VkPhysicalDevice physical;
static VkDevice device;

static void create_device(uint32_t family) {
  VkInstance instance;
  const VkApplicationInfo* application =
      INFO(VkApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2);
  OK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO, .pApplicationInfo = application), NULL,
                      &instance));
  CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) >= 0);
  VkPhysicalDeviceProperties properties;
  vkGetPhysicalDeviceProperties(physical, &properties);
  CHECK(strstr(properties.deviceName, "RADV NAVI21"));
  const char* extensions[] = {"VK_KHR_external_semaphore_fd", "VK_KHR_external_fence_fd"};
  const VkDeviceCreateInfo* info = INFO(
      VkDeviceCreateInfo, DEVICE_CREATE_INFO,
      .pNext = INFO(VkPhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                    .timelineSemaphore = true),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = family,
                                .queueCount = 1, .pQueuePriorities = &(float){1}),
      .enabledExtensionCount = 2, .ppEnabledExtensionNames = extensions);
  OK(vkCreateDevice(physical, info, NULL, &device));
}

// A buffer in VRAM, or in host memory if its address is wanted.
static VkBuffer create_buffer(uint32_t** address) {
  VkMemoryPropertyFlags wanted =
      address ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  VkPhysicalDeviceMemoryProperties types;
  vkGetPhysicalDeviceMemoryProperties(physical, &types);
  uint32_t type = 0;
  while (!(types.memoryTypes[type].propertyFlags & wanted)) type++;
  VkBuffer buffer;
  VkDeviceMemory memory;
  VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  OK(vkCreateBuffer(device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = LARGE, .usage = usage), NULL,
                    &buffer));
  OK(vkAllocateMemory(
      device,
      INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = LARGE, .memoryTypeIndex = type),
      NULL, &memory));
  OK(vkBindBufferMemory(device, buffer, memory, 0));
  if (address) OK(vkMapMemory(device, memory, 0, LARGE, 0, (void**)address));
  return buffer;
}

// RADV does large transfers inside VRAM with shaders, and the rest with DMA packets.
static VkCommandBuffer record_transfers(uint32_t family, uint32_t** result) {
  VkBuffer first = create_buffer(NULL), second = create_buffer(NULL), host = create_buffer(result);
  VkCommandPool pool;
  VkCommandBuffer commands;
  OK(vkCreateCommandPool(device,
                         INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family),
                         NULL, &pool));
  OK(vkAllocateCommandBuffers(device,
                              INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
                                   .commandPool = pool, .commandBufferCount = 1),
                              &commands));
  OK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
  const VkMemoryBarrier* order =
      INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
           .dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
  for (int step = 0; step < 4; step++) {
    if (step < 2) vkCmdFillBuffer(commands, first, 0, step ? SMALL : LARGE, 10 + step);
    if (step >= 2)
      vkCmdCopyBuffer(commands, step == 2 ? first : second, step == 2 ? second : host, 1,
                      &(VkBufferCopy){.size = LARGE});
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1,
                         order, 0, NULL, 0, NULL);
  }
  OK(vkEndCommandBuffer(commands));
  return commands;
}

static void signal_from_another_process(int semaphore) {
  if (fork()) return;
  open_kfd();
  struct drm_syncobj_handle import = {.fd = semaphore};
  CHECK_EQ(DRM(gpus->render, SYNCOBJ_FD_TO_HANDLE, &import), 0);
  _exit(DRM(gpus->render, SYNCOBJ_TIMELINE_SIGNAL,
            &(struct drm_syncobj_timeline_array){ADDRESS(&import.handle), ADDRESS(&(uint64_t){1}),
                                                 .count_handles = 1}));
}

static void transfer(uint32_t family, bool held_back) {
  create_device(family);
  uint32_t* result;
  VkCommandBuffer commands = record_transfers(family, &result);
  VkQueue queue;
  VkSemaphore timeline;
  VkFence fence;
  int semaphore_fd, sync_file;
  vkGetDeviceQueue(device, family, 0, &queue);
  const void* semaphore_kind =
      INFO(VkSemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO, .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE,
           .pNext = INFO(VkExportSemaphoreCreateInfo, EXPORT_SEMAPHORE_CREATE_INFO,
                         .handleTypes = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT));
  OK(vkCreateSemaphore(device, INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO, .pNext = semaphore_kind),
                       NULL, &timeline));
  OK(FUNCTION(vkGetSemaphoreFdKHR)(
      device,
      INFO(VkSemaphoreGetFdInfoKHR, SEMAPHORE_GET_FD_INFO_KHR, .semaphore = timeline,
           .handleType = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT),
      &semaphore_fd));
  const void* fence_kind = INFO(VkExportFenceCreateInfo, EXPORT_FENCE_CREATE_INFO,
                                .handleTypes = VK_EXTERNAL_FENCE_HANDLE_TYPE_SYNC_FD_BIT);
  OK(vkCreateFence(device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO, .pNext = fence_kind), NULL, &fence));

  const void* values = INFO(VkTimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO,
                            .waitSemaphoreValueCount = 1, .pWaitSemaphoreValues = &(uint64_t){1});
  OK(vkQueueSubmit(
      queue, 1,
      INFO(VkSubmitInfo, SUBMIT_INFO, .pNext = values, .waitSemaphoreCount = 1, .pWaitSemaphores = &timeline,
           .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_TRANSFER_BIT},
           .commandBufferCount = 1, .pCommandBuffers = &commands),
      fence));
  CHECK_EQ(vkWaitForFences(device, 1, &fence, true, LONG_NS / 1000), VK_TIMEOUT);
  signal_from_another_process(semaphore_fd);
  OK(FUNCTION(vkGetFenceFdKHR)(device,
                               INFO(VkFenceGetFdInfoKHR, FENCE_GET_FD_INFO_KHR, .fence = fence,
                                    .handleType = VK_EXTERNAL_FENCE_HANDLE_TYPE_SYNC_FD_BIT),
                               &sync_file));
  CHECK_EQ(poll(&(struct pollfd){.fd = sync_file, .events = POLLIN}, 1, held_back ? 200 : 20000), !held_back);
  if (held_back) _exit(0);
  for (int i = 0; i < LARGE / 4; i++) CHECK_EQ(result[i], i < SMALL / 4 ? 11 : 10);
  CHECK_EQ(counter("dispatches"), 2);
  OK(vkDeviceWaitIdle(device));
}

SCENARIO(radv_graphics_queue) { transfer(0, false); }

SCENARIO(radv_compute_queue) { transfer(1, false); }

// With a dispatch that hangs, the submission still returns and its fence stays pending.
SCENARIO(radv_pending_fence) { transfer(1, true); }
