// A small, correct KFD client, written against the system's headers, for scenarios to deviate from.
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libdrm/amdgpu_drm.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <linux/kfd_ioctl.h>

// Defines a scenario that `client NAME` runs. With `client NAME wrong` it makes its mistake.
#define SCENARIO(name)                                                                     \
  static void name(void);                                                                  \
  __attribute__((constructor)) static void add_##name(void) { add_scenario(#name, name); } \
  static void name(void)
#define CHECK(condition) CHECK_EQ(!!(condition), 1)
#define CHECK_EQ(actual, expected) \
  check_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
// These give the errno, or 0.
#define KFD(request, ...) call(kfd, AMDKFD_IOC_##request, __VA_ARGS__)
#define DRM(fd, request, ...) call(fd, DRM_IOCTL_##request, __VA_ARGS__)
#define ADDRESS(pointer) ((uint64_t)(uintptr_t)(pointer))

#define FLAG(name) ((uint32_t)KFD_IOC_ALLOC_MEM_FLAGS_##name)
#define USABLE (FLAG(WRITABLE) | FLAG(EXECUTABLE))
#define HOST (FLAG(GTT) | FLAG(COHERENT) | FLAG(UNCACHED) | USABLE)
#define CACHED_HOST (FLAG(GTT) | USABLE)
#define VRAM (FLAG(VRAM) | USABLE)
#define VISIBLE_VRAM (VRAM | FLAG(PUBLIC))

// The bits of an AQL header beside its type.
#define FENCES(acquire, release) (1 << 8 | HSA_FENCE_SCOPE_##acquire << 9 | HSA_FENCE_SCOPE_##release << 11)
#define FULL_FENCES FENCES(SYSTEM, SYSTEM)
enum { PAGE = 4096, RING_SLOTS = PAGE / 64 };

// Newer than Debian 12's headers.
struct export_dmabuf {
  uint64_t handle;
  uint32_t flags, fd;
};
#undef AMDKFD_IOC_EXPORT_DMABUF
#undef AMDKFD_IOC_RUNTIME_ENABLE
#define AMDKFD_IOC_EXPORT_DMABUF _IOWR('K', 0x24, struct export_dmabuf)
#define AMDKFD_IOC_RUNTIME_ENABLE _IOWR('K', 0x25, uint64_t[2])

struct gpu {
  int node, render;
  uint32_t id;
  bool gfx9;
  uint64_t* doorbells;
  char* code;
};

struct buffer {
  void* at;
  uint64_t handle, size;
};

struct queue {
  struct gpu* gpu;
  struct kfd_ioctl_create_queue_args args;
  struct buffer ring;
  amd_queue_t* fields;
  volatile uint64_t* doorbell;
};

extern bool wrong, linux_6_12;
extern int kfd, gpu_count;
extern struct gpu gpus[16];
extern struct buffer event_page;
extern uint32_t memory_event, reset_event;

void add_scenario(const char* name, void (*body)(void));
void check_equal(int64_t actual, int64_t expected, const char* text, const char* file, int line);
int call(int fd, unsigned long request, void* argument);
int64_t now_ms(void);
// Runs `body` in a forked child, and returns its wait status.
int in_child(void (*body)(void));
int64_t counter(const char* name);

// Start-up: `start` does all of it.
void open_kfd(void);
uint64_t property(const struct gpu* gpu, const char* name);
int open_render(const struct gpu* gpu);
int acquire_vm(const struct gpu* gpu, int render);
int set_memory_policy(const struct gpu* gpu);
void start(void);

// Memory: `allocate` makes a buffer and maps it on its GPU and, if it can, on the CPU.
void* reserve(uint64_t size);
int try_allocate(const struct gpu* gpu, void* at, uint64_t size, uint32_t flags, struct buffer* buffer);
int try_map(struct buffer buffer, const struct gpu* gpu);
int try_unmap(struct buffer buffer, const struct gpu* gpu);
int try_free(struct buffer buffer);
struct buffer allocate(const struct gpu* gpu, uint64_t size, uint32_t flags);
uint32_t* new_words(const struct gpu* gpu, uint32_t flags);
uint32_t gem_create(int render, uint64_t size, uint64_t flags);
int gem_export(int render, uint32_t handle);
int try_import(const struct gpu* gpu, int dma_buf, struct buffer* buffer);
uint64_t drm_info(int render, uint32_t query);

// Events. `wait_event` returns the wait's result.
uint32_t create_event(uint32_t type, bool auto_reset);
uint32_t wait_event(struct kfd_event_data* data, uint32_t timeout_ms);
bool event_is_set(uint32_t event, uint32_t timeout_ms);
// Waits for a page fault, and checks its page.
struct kfd_memory_exception_failure await_fault(const void* address);

// Queues.
struct queue prepare_queue(struct gpu* gpu, uint32_t type);
int try_create_queue(struct queue* queue);
struct queue create_queue(struct gpu* gpu, uint32_t type);
struct queue aql_queue(struct gpu* gpu);
amd_signal_t* new_signal(const struct gpu* gpu, uint32_t flags);
// Whether a word takes a value within 20 seconds, and whether it keeps one for 60 ms.
bool becomes(const volatile void* word, uint32_t value);
bool stays(const volatile void* word, uint32_t value);

// AQL. `put` writes a packet and advances the write index; `submit` also rings.
void put(struct queue* queue, const void* packet);
void submit(struct queue* queue, const void* packet);
hsa_kernel_dispatch_packet_t kernel(struct gpu* gpu, const char* name, void* out, void* in, uint16_t bits);
hsa_barrier_and_packet_t barrier(const amd_signal_t* dependency, uint16_t bits);
// Submits a packet with a new completion signal, and returns the signal's value.
volatile int64_t* launch(struct queue* queue, void* packet);
void run(struct queue* queue, void* packet);
void run_kernel(struct queue* queue, const char* name, void* out, void* in, uint16_t bits);

// SDMA.
void sdma_submit(struct queue* queue, const uint32_t* words, unsigned count);
void sdma_copy_and_wait(struct queue* queue, void* to, const void* from, uint32_t bytes);
#define HALVES(pointer) (uint32_t)ADDRESS(pointer), (uint32_t)(ADDRESS(pointer) >> 32)
