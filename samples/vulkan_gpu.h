// The Vulkan half of interop: a device, buffers, images and semaphores that can be exported, and simple
// submissions.
#pragma once

#include <hip/hip_runtime_api.h>
#include <vulkan/vulkan.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#define VK_CHECK(call)                                \
  if (VkResult result = (call); result != VK_SUCCESS) \
  throw std::runtime_error(#call " gave " + std::to_string(result))

enum class SemaphoreKind { binary, timeline };

// The value matters only for a timeline semaphore.
struct SemaphorePoint {
  VkSemaphore semaphore = VK_NULL_HANDLE;
  uint64_t value = 0;
};

struct VulkanBuffer {
  VkBuffer buffer;
  VkDeviceMemory memory;
  VkDeviceSize allocated;
  int* on_host;  // null for device-local memory
};

// It stays in the general layout. Between its transfers it belongs to HIP, which Vulkan calls external.
struct VulkanImage {
  // Each of these two copies one level, with all its layers.
  void upload(VkCommandBuffer commands, const VulkanBuffer& from, uint32_t level = 0) const {
    VkBufferImageCopy region = region_of(level);
    pass(commands, level, VK_IMAGE_LAYOUT_UNDEFINED, VK_QUEUE_FAMILY_IGNORED, VK_QUEUE_FAMILY_IGNORED);
    vkCmdCopyBufferToImage(commands, from.buffer, image, VK_IMAGE_LAYOUT_GENERAL, 1, &region);
    pass(commands, level, VK_IMAGE_LAYOUT_GENERAL, family, VK_QUEUE_FAMILY_EXTERNAL);
  }

  void download(VkCommandBuffer commands, const VulkanBuffer& to, uint32_t level = 0) const {
    VkBufferImageCopy region = region_of(level);
    pass(commands, level, VK_IMAGE_LAYOUT_GENERAL, VK_QUEUE_FAMILY_EXTERNAL, family);
    vkCmdCopyImageToBuffer(commands, image, VK_IMAGE_LAYOUT_GENERAL, to.buffer, 1, &region);
    pass(commands, level, VK_IMAGE_LAYOUT_GENERAL, family, VK_QUEUE_FAMILY_EXTERNAL);
  }

  VkBufferImageCopy region_of(uint32_t level) const {
    VkExtent3D size = {std::max(width >> level, 1u), std::max(height >> level, 1u), 1};
    return {0, 0, 0, {VK_IMAGE_ASPECT_COLOR_BIT, level, 0, layers}, {}, size};
  }

  // Passes a level from one owner to another.
  void pass(VkCommandBuffer commands, uint32_t level, VkImageLayout was, uint32_t from, uint32_t to) const {
    constexpr VkAccessFlags kTransfers = VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                    nullptr,
                                    kTransfers,
                                    kTransfers,
                                    was,
                                    VK_IMAGE_LAYOUT_GENERAL,
                                    from,
                                    to,
                                    image,
                                    {VK_IMAGE_ASPECT_COLOR_BIT, level, 1, 0, layers}};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0,
                         nullptr, 0, nullptr, 1, &barrier);
  }

  uint32_t width, height, layers, family;
  VkImage image;
  VkDeviceMemory memory;
  VkDeviceSize allocated;
};

// What it makes lasts until the process ends.
class VulkanGpu {
 public:
  // The queue families of an AMD GPU. The first can do everything.
  static constexpr uint32_t kGraphicsQueues = 0, kComputeQueues = 1;

  // Opens the GPU that HIP knows as `hip_device`.
  explicit VulkanGpu(int hip_device = 0, uint32_t family = kGraphicsQueues) : family_(family) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO};
    application.apiVersion = VK_API_VERSION_1_2;
    VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0, &application};
    VkInstance instance;
    VK_CHECK(vkCreateInstance(&instance_info, nullptr, &instance));
    gpu_ = find_by_pci_address(instance, hip_device);

    float priority = 1;
    VkDeviceQueueCreateInfo queue = {
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family, 1, &priority};
    VkPhysicalDeviceTimelineSemaphoreFeatures timelines = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, nullptr, VK_TRUE};
    const char* extensions[] = {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                                VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME};
    VkDeviceCreateInfo device_info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &timelines, 0, 1, &queue, 0, nullptr, 2, extensions};
    VK_CHECK(vkCreateDevice(gpu_, &device_info, nullptr, &device));
    vkGetDeviceQueue(device, family, 0, &queue_);

    VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0, family};
    VK_CHECK(vkCreateCommandPool(device, &pool_info, nullptr, &pool_));
  }

  VulkanBuffer new_buffer(VkDeviceSize bytes, bool is_on_host) const {
    VulkanBuffer made = {};
    VkExternalMemoryBufferCreateInfo external = {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
                                                 nullptr, kMemoryFd};
    VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, &external, 0, bytes,
                               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VK_CHECK(vkCreateBuffer(device, &info, nullptr, &made.buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, made.buffer, &needs);
    made.allocated = needs.size;

    made.memory = allocate(needs, is_on_host, nullptr);
    VK_CHECK(vkBindBufferMemory(device, made.buffer, made.memory, 0));
    if (is_on_host) {
      VK_CHECK(vkMapMemory(device, made.memory, 0, bytes, 0, reinterpret_cast<void**>(&made.on_host)));
    }
    return made;
  }

  // The image has memory of its own, on which the driver then notes its layout.
  VulkanImage new_image(VkFormat format, VkImageTiling tiling, uint32_t width, uint32_t height,
                        uint32_t levels = 1, uint32_t layers = 1) const {
    VulkanImage made = {width, height, layers, family_};
    VkExternalMemoryImageCreateInfo external = {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO, nullptr,
                                                kMemoryFd};
    VkImageCreateInfo info = {VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                              &external,
                              0,
                              VK_IMAGE_TYPE_2D,
                              format,
                              {width, height, 1},
                              levels,
                              layers,
                              VK_SAMPLE_COUNT_1_BIT,
                              tiling,
                              VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT};
    VK_CHECK(vkCreateImage(device, &info, nullptr, &made.image));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(device, made.image, &needs);
    made.allocated = needs.size;

    VkMemoryDedicatedAllocateInfo dedicated = {VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, nullptr,
                                               made.image};
    made.memory = allocate(needs, false, &dedicated);
    VK_CHECK(vkBindImageMemory(device, made.image, made.memory, 0));
    return made;
  }

  VkSemaphore new_semaphore(SemaphoreKind kind) const {
    VkExportSemaphoreCreateInfo exportable = {VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO, nullptr,
                                              kSemaphoreFd};
    VkSemaphoreTypeCreateInfo type = {
        VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, &exportable,
        kind == SemaphoreKind::timeline ? VK_SEMAPHORE_TYPE_TIMELINE : VK_SEMAPHORE_TYPE_BINARY};
    VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    VkSemaphore semaphore;
    VK_CHECK(vkCreateSemaphore(device, &info, nullptr, &semaphore));
    return semaphore;
  }

  // Each of these two exports a new descriptor, and describes it for HIP to import.
  template <typename BufferOrImage>
  hipExternalMemoryHandleDesc exported(const BufferOrImage& object) const {
    hipExternalMemoryHandleDesc description = {hipExternalMemoryHandleTypeOpaqueFd};
    description.size = object.allocated;
    VkMemoryGetFdInfoKHR info = {VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, nullptr, object.memory, kMemoryFd};
    auto get_fd = reinterpret_cast<PFN_vkGetMemoryFdKHR>(vkGetDeviceProcAddr(device, "vkGetMemoryFdKHR"));
    VK_CHECK(get_fd(device, &info, &description.handle.fd));
    return description;
  }

  hipExternalSemaphoreHandleDesc exported(VkSemaphore semaphore, SemaphoreKind kind) const {
    hipExternalSemaphoreHandleDesc description = {hipExternalSemaphoreHandleTypeOpaqueFd};
    if (kind == SemaphoreKind::timeline)
      memcpy(&description.type, &kTimelineSemaphoreFd, sizeof description.type);
    VkSemaphoreGetFdInfoKHR info = {VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR, nullptr, semaphore,
                                    kSemaphoreFd};
    auto get_fd =
        reinterpret_cast<PFN_vkGetSemaphoreFdKHR>(vkGetDeviceProcAddr(device, "vkGetSemaphoreFdKHR"));
    VK_CHECK(get_fd(device, &info, &description.handle.fd));
    return description;
  }

  // Records commands that can be submitted any number of times, which finish before later ones start, and
  // whose writes the host can read.
  VkCommandBuffer record(const std::function<void(VkCommandBuffer)>& write) const {
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_,
                                        VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                      VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
    VK_CHECK(vkAllocateCommandBuffers(device, &info, &commands));
    VK_CHECK(vkBeginCommandBuffer(commands, &begin));
    write(commands);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                         nullptr, 0, nullptr);
    VK_CHECK(vkEndCommandBuffer(commands));
    return commands;
  }

  void submit(VkCommandBuffer commands, SemaphorePoint wait = {}, SemaphorePoint signal = {}) const {
    uint32_t waits = wait.semaphore != VK_NULL_HANDLE, signals = signal.semaphore != VK_NULL_HANDLE;
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            nullptr,
                                            waits,
                                            &wait.value,
                                            signals,
                                            &signal.value};
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         &values,
                         waits,
                         &wait.semaphore,
                         &stage,
                         1,
                         &commands,
                         signals,
                         &signal.semaphore};
    VK_CHECK(vkQueueSubmit(queue_, 1, &info, VK_NULL_HANDLE));
  }

  void wait_until_idle() const { VK_CHECK(vkQueueWaitIdle(queue_)); }

  VkDevice device;

 private:
  static constexpr auto kMemoryFd = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
  static constexpr auto kSemaphoreFd = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT;
  // hipExternalSemaphoreHandleTypeTimelineSemaphoreFd, which HIP 5's header lacks.
  static constexpr int kTimelineSemaphoreFd = 9;

  // HIP's UUID for a GPU is not Mesa's, but both know its PCI address.
  static VkPhysicalDevice find_by_pci_address(VkInstance instance, int hip_device) {
    hipDeviceProp_t wanted;
    if (hipGetDeviceProperties(&wanted, hip_device) != hipSuccess)
      throw std::runtime_error("HIP has no such GPU");
    uint32_t count = 0;
    VK_CHECK(vkEnumeratePhysicalDevices(instance, &count, nullptr));
    std::vector<VkPhysicalDevice> gpus(count);
    VK_CHECK(vkEnumeratePhysicalDevices(instance, &count, gpus.data()));
    for (VkPhysicalDevice gpu : gpus) {
      VkPhysicalDevicePCIBusInfoPropertiesEXT pci = {
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
      VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &pci};
      vkGetPhysicalDeviceProperties2(gpu, &all);
      if (all.properties.vendorID == 0x1002 && int(pci.pciDomain) == wanted.pciDomainID &&
          int(pci.pciBus) == wanted.pciBusID && int(pci.pciDevice) == wanted.pciDeviceID) {
        return gpu;
      }
    }
    throw std::runtime_error("no Vulkan driver offers HIP's GPU");
  }

  VkDeviceMemory allocate(VkMemoryRequirements needs, bool is_on_host, const void* more) const {
    VkExportMemoryAllocateInfo exportable = {VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, more, kMemoryFd};
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &exportable, needs.size,
                                 memory_type(needs.memoryTypeBits, is_on_host)};
    VkDeviceMemory memory;
    VK_CHECK(vkAllocateMemory(device, &info, nullptr, &memory));
    return memory;
  }

  uint32_t memory_type(uint32_t allowed, bool is_on_host) const {
    VkMemoryPropertyFlags wanted =
        is_on_host ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
                   : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(gpu_, &memory);
    for (uint32_t type = 0; type < memory.memoryTypeCount; type++) {
      if (allowed >> type & 1 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) return type;
    }
    throw std::runtime_error("no memory type suits the object");
  }

  uint32_t family_;
  VkPhysicalDevice gpu_;
  VkQueue queue_;
  VkCommandPool pool_;
};
