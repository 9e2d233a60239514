// A kernel paints frames into a Vulkan buffer, and Vulkan copies each one out, as a renderer would use it.
// Semaphores make the two take turns. It runs with each kind, checks every frame, and writes the last to
// frame.png.
//
//     vulkan_frames [FRAMES]
#include <png.h>

#include "check.h"
#include "vulkan_gpu.h"

constexpr int kSize = 64, kPixels = kSize * kSize;
constexpr size_t kFrameBytes = kPixels * sizeof(int);
// How many frames are queued before the host looks at them.
constexpr int kBatch = 10;

// Rings that spread from the centre, as RGBA.
__host__ __device__ int colour(int pixel, int frame) {
  int x = pixel % kSize - kSize / 2, y = pixel / kSize - kSize / 2;
  unsigned ring = ((x * x + y * y) / 2 - 5 * frame) & 0xff;
  return 0xff000000 | (0xff - ring) << 16 | (4 * (x + kSize / 2)) << 8 | ring;
}

__global__ void paint(int* pixels, int frame) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  pixels[pixel] = colour(pixel, frame);
}

struct SharedSemaphore {
  SharedSemaphore(const VulkanGpu& vulkan, SemaphoreKind kind) : in_vulkan(vulkan.new_semaphore(kind)) {
    hipExternalSemaphoreHandleDesc description = vulkan.exported(in_vulkan, kind);
    CHECK(hipImportExternalSemaphore(&in_hip, &description));
  }
  ~SharedSemaphore() { CHECK(hipDestroyExternalSemaphore(in_hip)); }

  VkSemaphore in_vulkan;
  hipExternalSemaphore_t in_hip;
};

// Returns how many frames were wrong.
long animate(const VulkanGpu& vulkan, SemaphoreKind kind, int frames) {
  VulkanBuffer canvas = vulkan.new_buffer(kFrameBytes, false),
               film = vulkan.new_buffer(kBatch * kFrameBytes, true);
  VkCommandBuffer copy_to_slot[kBatch];
  for (int slot = 0; slot < kBatch; slot++) {
    VkBufferCopy region = {0, slot * kFrameBytes, kFrameBytes};
    copy_to_slot[slot] = vulkan.record(
        [&](VkCommandBuffer commands) { vkCmdCopyBuffer(commands, canvas.buffer, film.buffer, 1, &region); });
  }

  hipExternalMemoryHandleDesc description = vulkan.exported(canvas);
  hipExternalMemoryBufferDesc whole = {0, kFrameBytes};
  hipExternalMemory_t memory;
  void* pixels;
  hipStream_t stream;
  CHECK(hipImportExternalMemory(&memory, &description));
  CHECK(hipExternalMemoryGetMappedBuffer(&pixels, memory, &whole));
  CHECK(hipStreamCreate(&stream));
  SharedSemaphore painted(vulkan, kind), copied(vulkan, kind);

  long wrong = 0;
  for (int first = 0; first < frames; first += kBatch) {
    int end = std::min(first + kBatch, frames);
    for (int frame = first; frame < end; frame++) {
      hipExternalSemaphoreWaitParams previous = {};
      hipExternalSemaphoreSignalParams current = {};
      previous.params.fence.value = frame;
      current.params.fence.value = frame + 1;
      if (frame > 0) CHECK(hipWaitExternalSemaphoresAsync(&copied.in_hip, &previous, 1, stream));
      paint<<<kPixels / 256, 256, 0, stream>>>(static_cast<int*>(pixels), frame);
      CHECK(hipSignalExternalSemaphoresAsync(&painted.in_hip, &current, 1, stream));
      vulkan.submit(copy_to_slot[frame - first], {painted.in_vulkan, frame + 1u},
                    {copied.in_vulkan, frame + 1u});
    }
    vulkan.wait_until_idle();
    for (int frame = first; frame < end; frame++) {
      int pixel = 0;
      while (pixel < kPixels && film.on_host[(frame - first) * kPixels + pixel] == colour(pixel, frame))
        pixel++;
      wrong += pixel < kPixels;
    }
  }

  png_image image = {nullptr, PNG_IMAGE_VERSION, kSize, kSize, PNG_FORMAT_RGBA};
  if (!png_image_write_to_file(&image, "frame.png", 0, film.on_host + (frames - 1) % kBatch * kPixels, 0,
                               nullptr)) {
    throw std::runtime_error(std::string("frame.png: ") + image.message);
  }
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipStreamDestroy(stream));
  CHECK(hipFree(pixels));
  CHECK(hipDestroyExternalMemory(memory));
  return wrong;
}

int main(int argc, char** argv) try {
  int frames = argc > 1 ? std::atoi(argv[1]) : 30;
  if (frames < 1) throw std::runtime_error("usage: vulkan_frames [FRAMES]");
  VulkanGpu vulkan;
  return report("binary semaphores", animate(vulkan, SemaphoreKind::binary, frames), frames) |
         report("timeline semaphores", animate(vulkan, SemaphoreKind::timeline, frames), frames);
} catch (const std::runtime_error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
