// The client's entry point, its start-up, and its memory and events.
#include "client.h"

#include <dlfcn.h>
#include <time.h>

#define NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"

bool wrong, linux_6_12;
int kfd, gpu_count;
struct gpu gpus[16];
struct buffer event_page;
uint32_t memory_event, reset_event;

static struct {
  const char* name;
  void (*body)(void);
} scenarios[128];
static int scenario_count;

void add_scenario(const char* name, void (*body)(void)) {
  scenarios[scenario_count].name = name;
  scenarios[scenario_count++].body = body;
}

int main(int argc, char** argv) {
  wrong = argc > 2;
  if (argc == 2 && !strcmp(argv[1], "--list")) {
    for (int i = 0; i < scenario_count; i++) puts(scenarios[i].name);
    return 0;
  }
  for (int i = 0; argc > 1 && i < scenario_count; i++) {
    if (!strcmp(argv[1], scenarios[i].name)) return scenarios[i].body(), 0;
  }
  fprintf(stderr, "usage: client SCENARIO [wrong] | --list\n");
  return 2;
}

void check_equal(int64_t actual, int64_t expected, const char* text, const char* file, int line) {
  if (actual == expected) return;
  fprintf(stderr, "%s:%d: %s is %ld, not %ld\n", file, line, text, actual, expected);
  exit(1);
}

int call(int fd, unsigned long request, void* argument) {
  while (ioctl(fd, request, argument))
    if (errno != EAGAIN) return errno;
  return 0;
}

int64_t now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int in_child(void (*body)(void)) {
  int status;
  pid_t child = fork();
  if (!child) body(), exit(0);
  CHECK_EQ(waitpid(child, &status, 0), child);
  return status;
}

int64_t counter(const char* name) {
  int64_t (*read_counter)(const char*) = dlsym(RTLD_DEFAULT, "coxa_sim_counter");
  return read_counter(name);
}

uint64_t property(const struct gpu* gpu, const char* name) {
  char path[128], key[64];
  uint64_t value;
  snprintf(path, sizeof path, NODES "/%d/properties", gpu->node);
  FILE* file = fopen(path, "r");
  do CHECK_EQ(fscanf(file, "%63s %lu", key, &value), 2);
  while (strcmp(key, name));
  fclose(file);
  return value;
}

int open_render(const struct gpu* gpu) {
  char path[64];
  snprintf(path, sizeof path, "/dev/dri/renderD%lu", property(gpu, "drm_render_minor"));
  return open(path, O_RDWR | O_CLOEXEC);
}

void open_kfd(void) {
  struct kfd_ioctl_get_version_args version;
  kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
  CHECK_EQ(KFD(GET_VERSION, &version), 0);
  linux_6_12 = version.minor_version >= 17;
  gpu_count = 0;
  for (struct gpu gpu = {0};; gpu.node++) {
    char path[128];
    snprintf(path, sizeof path, NODES "/%d/gpu_id", gpu.node);
    FILE* file = fopen(path, "r");
    if (!file) return;
    if (fscanf(file, "%u", &gpu.id) == 1 && gpu.id) {
      gpu.gfx9 = property(&gpu, "gfx_target_version") < 100000;
      gpu.render = open_render(&gpu);
      gpus[gpu_count++] = gpu;
    }
    fclose(file);
  }
}

int acquire_vm(const struct gpu* gpu, int render) {
  return KFD(ACQUIRE_VM, &(struct kfd_ioctl_acquire_vm_args){.drm_fd = render, .gpu_id = gpu->id});
}

int set_memory_policy(const struct gpu* gpu) {
  return KFD(SET_MEMORY_POLICY,
             &(struct kfd_ioctl_set_memory_policy_args){.gpu_id = gpu->id, .default_policy = 1});
}

void start(void) {
  open_kfd();
  for (int i = 0; i < gpu_count; i++) {
    CHECK_EQ(acquire_vm(&gpus[i], gpus[i].render), 0);
    CHECK_EQ(set_memory_policy(&gpus[i]), 0);
  }
  event_page = allocate(gpus, 8 * PAGE, HOST);
  struct kfd_ioctl_create_event_args first = {.event_page_offset = event_page.handle,
                                              .event_type = KFD_IOC_EVENT_MEMORY};
  CHECK_EQ(KFD(CREATE_EVENT, &first), 0);
  memory_event = first.event_id;
  reset_event = create_event(KFD_IOC_EVENT_HW_EXCEPTION, false);
}

void* reserve(uint64_t size) {
  return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

int try_allocate(const struct gpu* gpu, void* at, uint64_t size, uint32_t flags, struct buffer* buffer) {
  struct kfd_ioctl_alloc_memory_of_gpu_args args = {
      .va_addr = ADDRESS(at), .size = size, .mmap_offset = ADDRESS(at), .gpu_id = gpu->id, .flags = flags};
  int error = KFD(ALLOC_MEMORY_OF_GPU, &args);
  *buffer = (struct buffer){at, args.handle, size};
  if (!error && flags & (FLAG(GTT) | FLAG(PUBLIC) | FLAG(MMIO_REMAP))) {
    int fd = flags & FLAG(MMIO_REMAP) ? kfd : gpu->render;
    CHECK_EQ(mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, args.mmap_offset), at);
  }
  return error;
}

int try_map(struct buffer buffer, const struct gpu* gpu) {
  return KFD(MAP_MEMORY_TO_GPU,
             &(struct kfd_ioctl_map_memory_to_gpu_args){buffer.handle, ADDRESS(&gpu->id), 1, 0});
}

int try_unmap(struct buffer buffer, const struct gpu* gpu) {
  return KFD(UNMAP_MEMORY_FROM_GPU,
             &(struct kfd_ioctl_unmap_memory_from_gpu_args){buffer.handle, ADDRESS(&gpu->id), 1, 0});
}

int try_free(struct buffer buffer) {
  return KFD(FREE_MEMORY_OF_GPU, &(struct kfd_ioctl_free_memory_of_gpu_args){buffer.handle});
}

struct buffer allocate(const struct gpu* gpu, uint64_t size, uint32_t flags) {
  struct buffer buffer;
  void* at = reserve(size);
  if (flags & FLAG(USERPTR)) mprotect(at, size, PROT_READ | PROT_WRITE);
  CHECK_EQ(try_allocate(gpu, at, size, flags, &buffer), 0);
  CHECK_EQ(try_map(buffer, gpu), 0);
  return buffer;
}

uint32_t* new_words(const struct gpu* gpu, uint32_t flags) { return allocate(gpu, PAGE, flags).at; }

uint32_t gem_create(int render, uint64_t size, uint64_t flags) {
  union drm_amdgpu_gem_create args = {.in = {size, PAGE, AMDGPU_GEM_DOMAIN_VRAM, flags}};
  CHECK_EQ(DRM(render, AMDGPU_GEM_CREATE, &args), 0);
  return args.out.handle;
}

int gem_export(int render, uint32_t handle) {
  struct drm_prime_handle args = {.handle = handle, .flags = DRM_CLOEXEC | DRM_RDWR};
  CHECK_EQ(DRM(render, PRIME_HANDLE_TO_FD, &args), 0);
  return args.fd;
}

int try_import(const struct gpu* gpu, int dma_buf, struct buffer* buffer) {
  struct kfd_ioctl_get_dmabuf_info_args info = {.dmabuf_fd = dma_buf};
  int error = KFD(GET_DMABUF_INFO, &info);
  if (error) return error;
  struct kfd_ioctl_import_dmabuf_args args = {ADDRESS(reserve(info.size)), 0, gpu->id, dma_buf};
  error = KFD(IMPORT_DMABUF, &args);
  *buffer = (struct buffer){(void*)args.va_addr, args.handle, info.size};
  return error;
}

uint64_t drm_info(int render, uint32_t query) {
  uint64_t value = 0;
  CHECK_EQ(
      DRM(render, AMDGPU_INFO,
          &(struct drm_amdgpu_info){.return_pointer = ADDRESS(&value), .return_size = 8, .query = query}),
      0);
  return value;
}

uint32_t create_event(uint32_t type, bool auto_reset) {
  struct kfd_ioctl_create_event_args args = {.event_type = type, .auto_reset = auto_reset};
  CHECK_EQ(KFD(CREATE_EVENT, &args), 0);
  return args.event_id;
}

uint32_t wait_event(struct kfd_event_data* data, uint32_t timeout_ms) {
  struct kfd_ioctl_wait_events_args args = {
      .events_ptr = ADDRESS(data), .num_events = 1, .timeout = timeout_ms};
  CHECK_EQ(KFD(WAIT_EVENTS, &args), 0);
  return args.wait_result;
}

bool event_is_set(uint32_t event, uint32_t timeout_ms) {
  return wait_event(&(struct kfd_event_data){.event_id = event}, timeout_ms) == KFD_IOC_WAIT_RESULT_COMPLETE;
}

struct kfd_memory_exception_failure await_fault(const void* address) {
  struct kfd_event_data data = {.event_id = memory_event};
  CHECK_EQ(wait_event(&data, 20000), KFD_IOC_WAIT_RESULT_COMPLETE);
  CHECK_EQ(data.memory_exception_data.va, ADDRESS(address) / PAGE * PAGE);
  return data.memory_exception_data.failure;
}
