// Prints what the syncobj ioctls answer, to set requests and to seeded random ones. scripts/compare-syncobjs
// runs it on a real kernel, and syncobj_answers.txt holds what Linux 6.12 said.
#include "client.h"

#include <linux/dma-buf.h>
#include <poll.h>
#include <sys/eventfd.h>

enum {
  ALL = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL,
  FOR_SUBMIT = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT,
  AVAILABLE = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE,
  SYNC_FILE = 1,
  PATIENT_MS = 8000,
  STEPS = 80,
  ROUNDS = 50,
};

// With no amdgpu, virtio-gpu has the syncobjs and vgem makes the fences.
static int render, vgem = -1;

static uint32_t create(uint32_t flags) {
  struct drm_syncobj_create args = {.flags = flags};
  CHECK_EQ(DRM(render, SYNCOBJ_CREATE, &args), 0);
  return args.handle;
}

static int destroy(uint32_t handle) {
  return DRM(render, SYNCOBJ_DESTROY, &(struct drm_syncobj_destroy){handle});
}

static int signal_binary(uint32_t handle) {
  return DRM(render, SYNCOBJ_SIGNAL, &(struct drm_syncobj_array){ADDRESS(&handle), 1});
}

static int reset(uint32_t handle) {
  return DRM(render, SYNCOBJ_RESET, &(struct drm_syncobj_array){ADDRESS(&handle), 1});
}

static int signal_point(uint32_t handle, uint64_t point) {
  return DRM(render, SYNCOBJ_TIMELINE_SIGNAL,
             &(struct drm_syncobj_timeline_array){ADDRESS(&handle), ADDRESS(&point), 1});
}

static int64_t deadline(int ms) { return ms ? (now_ms() + ms) * 1000000 : 0; }

static int wait_binary(uint32_t handle, uint32_t flags, int ms) {
  return DRM(render, SYNCOBJ_WAIT, &(struct drm_syncobj_wait){ADDRESS(&handle), deadline(ms), 1, flags});
}

static int wait_point(uint32_t handle, uint64_t point, uint32_t flags, int ms) {
  struct drm_syncobj_timeline_wait args = {ADDRESS(&handle), ADDRESS(&point), deadline(ms), 1, flags};
  return DRM(render, SYNCOBJ_TIMELINE_WAIT, &args);
}

// The index of the first that is ready, or minus the errno.
static int wait_for_two(const uint32_t* handles, const uint64_t* points, uint32_t flags) {
  struct drm_syncobj_timeline_wait args = {ADDRESS(handles), ADDRESS(points), 0, 2, flags};
  int error = DRM(render, SYNCOBJ_TIMELINE_WAIT, &args);
  return error ? -error : flags & ALL ? 0 : (int)args.first_signaled;
}

static int64_t query(uint32_t handle, uint32_t flags) {
  uint64_t point;
  int error = DRM(render, SYNCOBJ_QUERY,
                  &(struct drm_syncobj_timeline_array){ADDRESS(&handle), ADDRESS(&point), 1, flags});
  return error ? -error : (int64_t)point;
}

static int transfer(uint32_t from, uint64_t from_point, uint32_t to, uint64_t to_point) {
  return DRM(render, SYNCOBJ_TRANSFER, &(struct drm_syncobj_transfer){from, to, from_point, to_point});
}

// The descriptor, or minus the errno.
static int export(uint32_t handle, uint32_t flags) {
  struct drm_syncobj_handle args = {handle, flags};
  int error = DRM(render, SYNCOBJ_HANDLE_TO_FD, &args);
  return error ? -error : args.fd;
}

static int import(int fd, uint32_t flags, uint32_t* handle) {
  struct drm_syncobj_handle args = {flags ? *handle : 0, flags, fd};
  int error = DRM(render, SYNCOBJ_FD_TO_HANDLE, &args);
  *handle = args.handle;
  return error;
}

static int is_readable(int fd, int ms) { return poll(&(struct pollfd){fd, POLLIN}, 1, ms); }

// A fence that stays pending until it is released. Fences are released in the order in which they were made.
struct fence {
  uint32_t syncobj, vgem_fence;
  volatile uint32_t* gate;
};

static struct fence vgem_fence(void) {
  struct fence fence = {create(0)};
  struct drm_mode_create_dumb buffer = {1, 1, 32};
  CHECK_EQ(DRM(vgem, MODE_CREATE_DUMB, &buffer), 0);
  uint32_t attach[4] = {buffer.handle, 1};
  CHECK_EQ(call(vgem, DRM_IOWR(DRM_COMMAND_BASE + 1, attach), attach), 0);
  fence.vgem_fence = attach[2];
  struct dma_buf_export_sync_file exported = {DMA_BUF_SYNC_RW};
  int dma_buf = gem_export(vgem, buffer.handle);
  CHECK_EQ(call(dma_buf, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &exported), 0);
  CHECK_EQ(import(exported.fd, SYNC_FILE, &fence.syncobj), 0);
  close(dma_buf), close(exported.fd);
  return fence;
}

// A job that polls a word of its own buffer.
static struct fence job_fence(void) {
  static union drm_amdgpu_ctx context = {.in.op = AMDGPU_CTX_OP_ALLOC_CTX};
  static uint64_t address;
  if (!address) CHECK_EQ(DRM(render, AMDGPU_CTX, &context), 0);
  address += 2 << 20;
  union drm_amdgpu_gem_create buffer = {.in = {PAGE, PAGE, AMDGPU_GEM_DOMAIN_GTT}};
  CHECK_EQ(DRM(render, AMDGPU_GEM_CREATE, &buffer), 0);
  struct drm_amdgpu_gem_va mapping = {
      .handle = buffer.out.handle,
      .operation = AMDGPU_VA_OP_MAP,
      .flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_EXECUTABLE | AMDGPU_VM_MTYPE_UC,
      .va_address = address,
      .map_size = PAGE};
  CHECK_EQ(DRM(render, AMDGPU_GEM_VA, &mapping), 0);
  union drm_amdgpu_gem_mmap place = {.in.handle = buffer.out.handle};
  CHECK_EQ(DRM(render, AMDGPU_GEM_MMAP, &place), 0);
  uint32_t* words = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, render, place.out.addr_ptr);
  const uint32_t wait_reg_mem = 0xc0053c00, memory_equals = 0x13, gate = 64;
  const uint32_t commands[] = {wait_reg_mem, memory_equals, HALVES(address + 4 * gate), 1, ~0u, 4};
  memcpy(words, commands, sizeof commands);

  struct fence fence = {create(0), .gate = words + gate};
  struct drm_amdgpu_cs_chunk_ib ib = {.va_start = address, .ib_bytes = sizeof commands};
  struct drm_amdgpu_cs_chunk chunks[] = {{AMDGPU_CHUNK_ID_IB, sizeof ib / 4, ADDRESS(&ib)},
                                         {AMDGPU_CHUNK_ID_SYNCOBJ_OUT, 1, ADDRESS(&fence.syncobj)}};
  uint64_t list[] = {ADDRESS(&chunks[0]), ADDRESS(&chunks[1])};
  union drm_amdgpu_cs job = {
      .in = {.ctx_id = context.out.alloc.ctx_id, .num_chunks = 2, .chunks = ADDRESS(list)}};
  CHECK_EQ(DRM(render, AMDGPU_CS, &job), 0);
  return fence;
}

static struct fence new_fence(void) { return vgem < 0 ? job_fence() : vgem_fence(); }

static int release(struct fence fence) {
  uint32_t args[2] = {fence.vgem_fence};
  if (vgem < 0) *fence.gate = 1;
  if (vgem >= 0) CHECK_EQ(call(vgem, DRM_IOW(DRM_COMMAND_BASE + 2, args), args), 0);
  return wait_binary(fence.syncobj, 0, PATIENT_MS) || destroy(fence.syncobj);
}

#define ASK(request) printf("%s = %ld\n", #request, (int64_t)(request))

static void ask_about_descriptors(void) {
  uint32_t binary = create(0), first, second, unknown = 777;
  ASK(wait_binary(unknown, 0, 0));
  ASK(signal_binary(unknown));
  ASK(query(unknown, 0));
  ASK(transfer(unknown, 0, binary, 0));
  ASK(export(unknown, 0));
  ASK(export(unknown, SYNC_FILE));
  ASK(wait_binary(binary, AVAILABLE, 0));
  ASK(wait_binary(binary, FOR_SUBMIT, 10));
  ASK(wait_binary(create(DRM_SYNCOBJ_CREATE_SIGNALED), 0, 0));
  int opaque = export(binary, 0);
  ASK(fcntl(opaque, F_GETFD));
  ASK(import(opaque, 0, &first) || import(opaque, 0, &second));
  ASK(first == second);
  ASK(import(opaque, SYNC_FILE, &second));
  ASK(close(opaque) || signal_binary(binary) || wait_binary(first, 0, 0));
  int sync_file = export(binary, SYNC_FILE);
  ASK(import(sync_file, 0, &second));
  ASK(import(memfd_create("other", 0), 0, &second));
  ASK(import(999, 0, &second));
  ASK(reset(first) || !is_readable(sync_file, 0));
  ASK(destroy(binary));
  ASK(destroy(binary));
  ASK(wait_binary(first, FOR_SUBMIT, 0));
}

static void ask_about_waiters(void) {
  uint32_t timeline = create(0);
  int opaque = export(timeline, 0), counter = eventfd(0, 0);
  uint64_t notify[] = {timeline, 1ull << 40, counter};
  ASK(call(render, DRM_IOWR(0xcf, notify), notify));
  fflush(stdout);
  if (!fork()) usleep(50000), _exit(import(opaque, 0, &timeline) || signal_point(timeline, 3));
  ASK(wait_point(timeline, 3, FOR_SUBMIT, PATIENT_MS));
  ASK(is_readable(counter, 0));
  ASK(signal_point(timeline, 1ull << 40) || !is_readable(counter, PATIENT_MS));
  ASK(query(timeline, 0));

  struct fence fence = new_fence();
  int sync_file = export(fence.syncobj, SYNC_FILE);
  ASK(is_readable(sync_file, 10));
  ASK(release(fence) || !is_readable(sync_file, PATIENT_MS));
}

// The same on every C library.
static uint32_t below(uint32_t limit) {
  static uint64_t state;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % limit;
}

// One line: a letter for each request, and its answer.
static void ask_at_random(void) {
  uint32_t handles[] = {create(0), create(0), create(0), create(0)};
  struct fence fences[STEPS];
  int made = 0, released = 0;
  for (int step = 0; step < STEPS; step++) {
    uint32_t* pair = &handles[below(3)];
    const uint32_t side = below(2), one = pair[side], other = pair[!side];
    const uint32_t flags = (const uint32_t[]){0, FOR_SUBMIT, FOR_SUBMIT, AVAILABLE}[below(4)];
    // Points mostly rise. Now and then one is 0, or goes back.
    uint64_t points[2] = {below(query(pair[0], 1) + 2)};
    points[1] = below(query(pair[1], 1) + 2);
    const uint64_t point = points[side], next = below(8) ? (uint64_t)query(one, 1) + 1 + below(3) : point;
    const char request = "rsSSSfffFFtxwWWWqqQm"[below(20)];
    int64_t answer = 0;
    int fd;
    switch (request) {
      case 'r': answer = reset(one); break;
      case 's': answer = signal_binary(one); break;
      case 'S': answer = signal_point(one, next); break;
      case 'f': fences[made] = new_fence(), answer = transfer(fences[made++].syncobj, 0, one, next); break;
      case 'F': answer = released < made ? release(fences[released++]) : 0; break;
      case 't': answer = transfer(other, points[!side], one, side ? next : 0); break;
      case 'x':
        fd = export(other, SYNC_FILE);
        answer = fd < 0 ? fd : import(fd, SYNC_FILE, &pair[side]) || close(fd);
        break;
      case 'w': answer = wait_binary(one, flags, 0); break;
      case 'W': answer = wait_point(one, point, flags, 0); break;
      case 'q': answer = query(one, 0); break;
      case 'Q': answer = query(one, DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED); break;
      case 'm': answer = wait_for_two(pair, points, flags | side * ALL); break;
    }
    printf("%c%ld%c", request, answer, step + 1 < STEPS ? ' ' : '\n');
  }
  while (released < made) CHECK_EQ(release(fences[released++]), 0);
  for (int i = 0; i < 4; i++) destroy(handles[i]);
}

SCENARIO(syncobj_answers) {
  if (access("/dev/kfd", F_OK) == 0) {
    open_kfd();
    render = gpus->render;
  } else {
    render = open("/dev/dri/renderD128", O_RDWR), vgem = open("/dev/dri/card1", O_RDWR);
  }
  ask_about_descriptors();
  ask_about_waiters();
  for (int round = 0; round < ROUNDS; round++) ask_at_random();
}
