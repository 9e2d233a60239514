// Importing Vulkan's memory.
#include <fcntl.h>
#include <libdrm/amdgpu_drm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "interop.h"
#include "support/driver_upsets.h"

static bool is_open(int descriptor) { return fcntl(descriptor, F_GETFD) != -1; }

// How much the first GPU's driver has ever moved between VRAM and the host.
static uint64_t bytes_moved() {
  uint64_t bytes = 0;
  drm_amdgpu_info request = {};
  request.return_pointer = reinterpret_cast<uintptr_t>(&bytes);
  request.return_size = sizeof bytes;
  request.query = AMDGPU_INFO_NUM_BYTES_MOVED;
  int render_node = open("/dev/dri/renderD128", O_RDWR);
  REQUIRE(ioctl(render_node, DRM_IOCTL_AMDGPU_INFO, &request) == 0);
  close(render_node);
  return bytes;
}

// Linux 6.1 spares the buffers that KFD has mapped for the process which asks for the eviction.
static void upset_from_outside(Upset upset) {
  in_child([=] { upset_driver(upset); });
}

TEST_CASE("kernels and Vulkan see each other's writes, in device and in host memory", VULKAN) {
  for (bool is_on_host : {false, true}) {
    CAPTURE(is_on_host);
    SharedBuffer buffer(64 * KiB, is_on_host);
    int* values = buffer.map(0, 64 * KiB);
    vulkan().submit(buffer.fill_commands(40));
    vulkan().wait_until_idle();
    REQUIRE(read_int(values + 16383) == 40);
    HIP_OK(launch(add, threads(256), values, 256, 2));
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(buffer.read_in_vulkan(255) == 42);
    HIP_OK(hipFree(values));
    HIP_OK(hipDestroyExternalMemory(buffer.imported));
  }
}

TEST_CASE("a buffer maps at any offset, more than once", VULKAN) {
  SharedBuffer buffer(MiB);
  int *page = buffer.map(64 * KiB, 4 * KiB), *odd = buffer.map(64 * KiB + 1, 7);
  HIP_OK(launch(fill, threads(256), page, 256, 500));
  HIP_OK(hipMemset(odd, 0, 1));
  HIP_OK(hipFree(odd));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(buffer.read_in_vulkan(16 * KiB) == 500 % 256);
  REQUIRE(read_int(page + 1) == 501);
  HIP_OK(hipFree(page));
  HIP_FAILS(hipFree(page), hipErrorInvalidValue);
}

TEST_CASE("a mapping outlives the Vulkan allocation and the import, and then frees the memory", VULKAN) {
  require_gpu_works();
  // Free memory is the less of two figures, and the one that counts Vulkan's starts a few MiB above KFD's.
  vulkan().new_buffer(64 * MiB, false);
  SharedBuffer buffer(256 * MiB);
  int* values = buffer.map(0, MiB);
  HIP_OK(launch(fill, threads(100), values, 100, 9));
  vkDestroyBuffer(vulkan().device, buffer.buffer, nullptr);
  vkFreeMemory(vulkan().device, buffer.memory, nullptr);
  HIP_OK(hipDestroyExternalMemory(buffer.imported));
  REQUIRE_SAME(read_ints(values, 100), counting(100, 9));
  size_t before = free_memory();
  HIP_OK(hipFree(values));
  require_free_memory_reaches(before + 256 * MiB);
}

TEST_CASE("kernels and Vulkan go on sharing a buffer that the driver moves", VULKAN "[guest]") {
  skip_unless_in_guest();
  constexpr size_t kBytes = 16 * MiB, kLast = kBytes / sizeof(int) - 1;
  for (bool is_on_host : {false, true}) {
    SharedBuffer buffer(kBytes, is_on_host);
    int* last = buffer.map(0, kBytes) + kLast;
    vulkan().submit(vulkan().record([&](VkCommandBuffer commands) {
      vkCmdFillBuffer(commands, buffer.buffer, kLast * sizeof(int), sizeof(int), 0);
    }));
    vulkan().wait_until_idle();
    if (!is_on_host) {
      uint64_t before = bytes_moved();
      upset_from_outside(Upset::evict_vram);
      REQUIRE(bytes_moved() >= before + kBytes);
    }
    int expected = 0;
    for (Upset upset : {Upset::evict_vram, Upset::evict_gtt, Upset::evict_vram}) {
      CAPTURE(is_on_host, expected);
      // Each side is in turn the first to want the buffer back.
      upset_from_outside(upset);
      REQUIRE(buffer.read_in_vulkan(kLast) == expected);
      upset_from_outside(upset);
      HIP_OK(launch(add, one_thread(), last, 1, 1));
      HIP_OK(hipDeviceSynchronize());
      REQUIRE(buffer.read_in_vulkan(kLast) == ++expected);
    }
  }
}

TEST_CASE("a range that is empty or past the end is refused", VULKAN) {
  SharedBuffer buffer(MiB);
  Captured messages;
  void* address;
  HIP_FAILS(buffer.try_map(&address, buffer.allocated - 4096, 4097), hipErrorInvalidValue);
  REQUIRE(messages.lines() == 1);
  HIP_FAILS(buffer.try_map(&address, SIZE_MAX, 2), hipErrorInvalidValue);
  HIP_FAILS(buffer.try_map(&address, 0, 0), hipErrorInvalidValue);
  HIP_FAILS(buffer.try_map(nullptr, 0, 16), hipErrorInvalidValue);
  HIP_OK(hipDestroyExternalMemory(buffer.imported));
  REQUIRE(buffer.try_map(&address, 0, 16) != hipSuccess);
  REQUIRE(hipDestroyExternalMemory(buffer.imported) != hipSuccess);
}

TEST_CASE("a successful import owns its descriptor", VULKAN) {
  VulkanBuffer buffer = vulkan().new_buffer(MiB, false);
  VkSemaphore semaphore = vulkan().new_semaphore(SemaphoreKind::timeline);
  long descriptors = 0;
  for (int round = 0; round < 100; round++) {
    hipExternalMemoryHandleDesc memory_description = vulkan().exported(buffer);
    hipExternalSemaphoreHandleDesc semaphore_description =
        vulkan().exported(semaphore, SemaphoreKind::timeline);
    hipExternalMemory_t memory;
    hipExternalSemaphore_t imported;
    HIP_OK(hipImportExternalMemory(&memory, &memory_description));
    HIP_OK(hipImportExternalSemaphore(&imported, &semaphore_description));
    HIP_OK(hipDestroyExternalMemory(memory));
    HIP_OK(hipDestroyExternalSemaphore(imported));
    if (round == 0) descriptors = open_descriptors();
  }
  REQUIRE(open_descriptors() == descriptors);
}

TEST_CASE("a failed import names the cause, and leaves the descriptor open", VULKAN) {
  const hipExternalMemoryHandleDesc memory = vulkan().exported(vulkan().new_buffer(MiB, false));
  const hipExternalSemaphoreHandleDesc semaphore =
      vulkan().exported(vulkan().new_semaphore(SemaphoreKind::binary), SemaphoreKind::binary);
  auto message_for = [](auto description, auto import, const auto& spoil) {
    Captured messages;
    void* imported;
    spoil(description);
    REQUIRE(import(&imported, &description) != hipSuccess);
    REQUIRE(is_open(description.handle.fd));
    return messages.text();
  };
  // The runtime says the same thing only once, so each pair is taken together.
  int null = open("/dev/null", O_RDWR);
  std::string about_memory, about_semaphores;
  for (int wrong : {null, semaphore.handle.fd}) {
    about_memory += message_for(memory, hipImportExternalMemory, [&](auto& it) { it.handle.fd = wrong; });
  }
  for (int wrong : {null, memory.handle.fd}) {
    about_semaphores +=
        message_for(semaphore, hipImportExternalSemaphore, [&](auto& it) { it.handle.fd = wrong; });
  }
  REQUIRE_THAT(about_memory, Mentions("dma-buf"));
  REQUIRE_THAT(about_semaphores, Mentions("syncobj"));
  REQUIRE_THAT(message_for(memory, hipImportExternalMemory, [](auto& it) { it.size = 64 * MiB; }),
               Mentions("size", "bytes"));
  REQUIRE_THAT(message_for(memory, hipImportExternalMemory,
                           [](auto& it) { it.type = hipExternalMemoryHandleTypeOpaqueWin32; }),
               Mentions("Windows"));
  REQUIRE_THAT(message_for(semaphore, hipImportExternalSemaphore,
                           [](auto& it) { it.type = hipExternalSemaphoreHandleTypeD3D12Fence; }),
               Mentions("Windows"));

  void* imported;
  HIP_FAILS(hipImportExternalMemory(nullptr, &memory), hipErrorInvalidValue);
  HIP_FAILS(hipImportExternalSemaphore(&imported, nullptr), hipErrorInvalidValue);
  HIP_OK(hipImportExternalMemory(&imported, &memory));
  HIP_OK(hipImportExternalSemaphore(&imported, &semaphore));
}
