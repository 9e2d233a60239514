// Several processes on one machine: what they share, what runs out, and what a kill leaves.
#include "client.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

static const uint64_t GIB = 1 << 30;

SCENARIO(queue_limit) {
  start();
  struct queue queue = prepare_queue(gpus, KFD_IOC_QUEUE_TYPE_COMPUTE_AQL);
  for (int i = 0; i < 127; i++) CHECK_EQ(try_create_queue(&queue), 0);
  CHECK_EQ(try_create_queue(&queue), ENOSPC);
  aql_queue(&gpus[1]);
}

// Runs `body` in a child that then stops, and returns its id.
static pid_t stopped_after(void (*body)(void)) {
  int status;
  pid_t child = fork();
  if (!child) body(), raise(SIGSTOP), exit(1);
  CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  return child;
}

static void end(pid_t child) { CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child); }

static void hoard(void) {
  start();
  for (int i = 0; i < 16; i++) create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  allocate(gpus, 20 * GIB, VRAM);
  gem_create(gpus->render, GIB, 0);
}

SCENARIO(held_by_another_process) {
  struct buffer buffer;
  start();
  uint64_t idle = drm_info(gpus->render, AMDGPU_INFO_VRAM_USAGE);
  pid_t hoarder = stopped_after(hoard);
  struct queue sdma = prepare_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  CHECK_EQ(try_create_queue(&sdma), ENOMEM);
  CHECK_EQ(try_allocate(gpus, reserve(20 * GIB), 20 * GIB, VRAM, &buffer), ENOMEM);
  CHECK_EQ(drm_info(gpus->render, AMDGPU_INFO_VRAM_USAGE), idle + 21 * GIB);
  struct kfd_ioctl_get_available_memory_args available = {.gpu_id = gpus->id};
  CHECK_EQ(KFD(AVAILABLE_MEMORY, &available), 0);
  CHECK_EQ(available.available / GIB, 11);

  // GEM falls back to GTT in silence, and the lack shows only at MAP.
  int render = open_render(gpus);
  CHECK_EQ(try_import(gpus, gem_export(render, gem_create(render, 16 * GIB, 0)), &buffer), 0);
  CHECK(drm_info(render, AMDGPU_INFO_GTT_USAGE) >= 16 * GIB);
  CHECK_EQ(try_map(buffer, gpus), ENOMEM);
  end(hoarder);
  CHECK_EQ(drm_info(gpus->render, AMDGPU_INFO_VRAM_USAGE), idle);
  CHECK_EQ(try_map(buffer, gpus), 0);
  CHECK_EQ(try_create_queue(&sdma), 0);
}

SCENARIO(few_descriptors) {
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256});
  start();
  int render = open_render(gpus), dma_buf = 0;
  uint32_t handle = 0;
  for (int i = 0; i < 2000; i++) {
    struct buffer buffer;
    dma_buf = gem_export(render, handle = gem_create(render, 2 << 20, AMDGPU_GEM_CREATE_VRAM_CLEARED));
    CHECK(!try_import(gpus, dma_buf, &buffer) && !try_map(buffer, gpus));
    close(dma_buf);
  }
  CHECK(counter("live_buffers") > 2000);
  struct rusage usage;
  CHECK(!getrusage(RUSAGE_SELF, &usage) && usage.ru_maxrss < 100 << 10);
  while (dup(0) >= 0) continue;
  CHECK_EQ(DRM(render, PRIME_HANDLE_TO_FD, &(struct drm_prime_handle){.handle = handle}), EMFILE);
  close(dma_buf);
  gem_export(render, handle);
}

SCENARIO(imports) {
  struct buffer buffer;
  start();
  int render = open_render(gpus), dma_buf = gem_export(render, gem_create(render, 3 * PAGE, 0));
  CHECK_EQ(lseek(dma_buf, 0, SEEK_END), 3 * PAGE);
  CHECK_EQ(try_import(&gpus[1], dma_buf, &buffer), linux_6_12 ? 0 : EINVAL);
  CHECK_EQ(try_import(gpus, memfd_create("plain", 0), &buffer), EINVAL);
  CHECK_EQ(try_import(gpus, 199, &buffer), EBADF);
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", dma_buf);
  CHECK(open(path, O_RDWR) < 0 && errno == ENXIO);
  struct drm_prime_handle local = {.handle = gem_create(render, PAGE, AMDGPU_GEM_CREATE_VM_ALWAYS_VALID)};
  CHECK_EQ(DRM(render, PRIME_HANDLE_TO_FD, &local), EPERM);
}

SCENARIO(gem_close_after_map) {
  struct buffer buffer;
  start();
  int render = wrong ? gpus->render : open_render(gpus);
  uint32_t handle = gem_create(render, PAGE, 0);
  CHECK(!try_import(gpus, gem_export(render, handle), &buffer) && !try_map(buffer, gpus));
  CHECK_EQ(DRM(render, GEM_CLOSE, &(struct drm_gem_close){.handle = handle}), 0);
}

static int export_allocation(struct buffer buffer) {
  struct export_dmabuf args = {.handle = buffer.handle};
  CHECK_EQ(KFD(EXPORT_DMABUF, &args), 0);
  return args.fd;
}

SCENARIO(shared_handle_table) {
  struct buffer first, import, victim, other;
  start();
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, VRAM, &first), 0);
  CHECK_EQ(try_import(gpus, export_allocation(first), &import), 0);
  CHECK_EQ(try_free(first), 0);
  CHECK_EQ(try_allocate(gpus, reserve(2 * PAGE), 2 * PAGE, VRAM, &victim), 0);
  if (!wrong) export_allocation(victim);
  CHECK_EQ(try_free(import), 0);
  CHECK_EQ(try_allocate(gpus, reserve(3 * PAGE), 3 * PAGE, VRAM, &other), 0);
  int exported = export_allocation(victim);
  CHECK_EQ(lseek(exported, 0, SEEK_END), wrong ? other.size : victim.size);
  CHECK(!try_import(gpus, exported, &import) && !try_map(import, gpus));
}

// A second GPU that is behind an IOMMU gets a GTT buffer through the same table.
SCENARIO(shared_handle_table_and_a_peer) {
  struct buffer first, import, victim, other;
  start();
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, VRAM, &first), 0);
  CHECK_EQ(try_import(gpus, export_allocation(first), &import), 0);
  CHECK_EQ(try_free(first), 0);
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, FLAG(GTT) | USABLE, &victim), 0);
  if (!wrong) export_allocation(victim);
  CHECK_EQ(try_free(import), 0);
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, VRAM, &other), 0);
  CHECK_EQ(try_map(victim, &gpus[1]), 0);
}

static int channel[2];

// Sends or receives one descriptor.
static int pass(int fd, bool sending) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0}, byte = 0;
  struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  struct cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header =
      (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &fd, sizeof fd);
  CHECK_EQ(sending ? sendmsg(channel[0], &message, 0) : recvmsg(channel[1], &message, 0), 1);
  memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return fd;
}

static void export_a_two(void) {
  struct buffer buffer;
  start();
  int render = open_render(gpus), dma_buf = gem_export(render, gem_create(render, GIB, 0));
  CHECK(!try_import(gpus, dma_buf, &buffer) && !try_map(buffer, gpus));
  struct queue queue = aql_queue(gpus);
  run_kernel(&queue, "store_two", buffer.at, NULL, FULL_FENCES);
  pass(dma_buf, true);
}

static void export_from_a_container(void) {
  CHECK_EQ(unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWNS), 0);
  CHECK_EQ(in_child(export_a_two), 0);
}

static void import_a_two(void) {
  struct buffer buffer;
  start();
  CHECK_EQ(counter("vram_bytes"), GIB);
  int dma_buf = pass(-1, false);
  CHECK(!try_import(gpus, dma_buf, &buffer) && !try_map(buffer, gpus) && !close(dma_buf));
  struct queue queue = aql_queue(gpus);
  uint32_t* out = new_words(gpus, HOST);
  run_kernel(&queue, "copy_word", out, buffer.at, FULL_FENCES);
  CHECK(*out == 2 && counter("cross_process_imports") == 1);
  CHECK(!try_unmap(buffer, gpus) && !try_free(buffer) && counter("vram_bytes") == PAGE);
}

// The buffer lives on in a message, after its creator has been killed.
SCENARIO(outlives_its_creator) {
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);
  end(stopped_after(export_a_two));
  import_a_two();
}

SCENARIO(crosses_namespaces) {
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);
  CHECK_EQ(in_child(export_from_a_container), 0);
  import_a_two();
}

// A child that never uses the GPU must not keep its parent's allocations alive.
static void allocate_and_fork(void) {
  start();
  allocate(gpus, GIB, VRAM);
  if (!fork()) close(channel[0]), exit(read(channel[1], &(char){0}, 1));
}

SCENARIO(orphan_holds_nothing) {
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);
  CHECK_EQ(in_child(allocate_and_fork), 0);
  for (int64_t end = now_ms() + 20000; counter("vram_bytes");) CHECK(now_ms() < end);
}
