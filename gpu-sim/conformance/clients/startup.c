// Versions, the order of start-up, and the topology.
#include "client.h"

static void use_parents_kfd(void) {
  CHECK_EQ(KFD(GET_VERSION, &(struct kfd_ioctl_get_version_args){0}), EBADF);
}

static void start_afresh(void) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* out = new_words(gpus, HOST);
  run_kernel(&queue, "store_two", out, NULL, FULL_FENCES);
  CHECK_EQ(*out, 2);
}

SCENARIO(newer_and_foreign_ioctls) {
  start();
  struct buffer buffer = allocate(gpus, PAGE, VRAM);
  CHECK_EQ(KFD(EXPORT_DMABUF, &(struct export_dmabuf){.handle = buffer.handle}), linux_6_12 ? 0 : ENOTTY);
  CHECK_EQ(KFD(RUNTIME_ENABLE, (uint64_t[]){0, 1}), linux_6_12 ? 0 : ENOTTY);
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, VRAM | 1 << 24, &buffer), 0);
  struct queue by_engine = prepare_queue(gpus, 4);
  CHECK_EQ(try_create_queue(&by_engine) == 0, linux_6_12);
  CHECK_EQ(call(kfd, _IOWR('K', 0x81, uint64_t[4]), (uint64_t[4]){0}), ENOTTY);
  CHECK_EQ(KFD(SVM, &(struct kfd_ioctl_svm_args){.start_addr = PAGE, .size = PAGE}), EPERM);
  CHECK_EQ(KFD(SET_XNACK_MODE, &(int){-1}), EPERM);
  CHECK_EQ(KFD(GET_VERSION, (void*)8), EFAULT);
  const uint64_t coherent = 1 << 13;
  union drm_amdgpu_gem_create create = {.in = {PAGE, PAGE, AMDGPU_GEM_DOMAIN_VRAM, coherent}};
  CHECK_EQ(DRM(gpus->render, AMDGPU_GEM_CREATE, &create), EINVAL);
  CHECK_EQ(in_child(use_parents_kfd), 0);
  CHECK_EQ(in_child(start_afresh), 0);
}

SCENARIO(memory_policy) {
  open_kfd();
  CHECK_EQ(acquire_vm(gpus, gpus->render), 0);
  if (!wrong) CHECK_EQ(set_memory_policy(gpus), 0);
  aql_queue(gpus);
}

SCENARIO(start_up_order) {
  struct buffer buffer;
  open_kfd();
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, HOST, &buffer), ENODEV);
  CHECK_EQ(acquire_vm(gpus, gpus[1].render), EINVAL);
  start();
  CHECK_EQ(acquire_vm(gpus, gpus->render), 0);
  CHECK_EQ(acquire_vm(gpus, open_render(gpus)), EBUSY);
  buffer = allocate(gpus, 8 * PAGE, HOST);
  CHECK_EQ(KFD(CREATE_EVENT, &(struct kfd_ioctl_create_event_args){.event_page_offset = buffer.handle}),
           EINVAL);
  CHECK_EQ(try_free(event_page), EPERM);
  aql_queue(gpus);
  if (linux_6_12) CHECK_EQ(KFD(RUNTIME_ENABLE, (uint64_t[]){0, 1}), EEXIST);
}

SCENARIO(naive_topology) {
  start();
  CHECK_EQ(gpu_count, 2);
  CHECK_EQ(open("/dev/dri/renderD128", O_RDWR), -1);
  CHECK(property(&gpus[1], "drm_render_minor") > property(gpus, "drm_render_minor") + 1);
  CHECK(gpus[0].id > 1000 && llabs((int64_t)gpus[1].id - gpus[0].id) > 1000);
  CHECK_EQ(gpus[1].node, 3);
  CHECK_EQ(fgetc(fopen("/sys/devices/virtual/kfd/kfd/topology/nodes/2/gpu_id", "r")), EOF);
  CHECK_EQ(errno, EPERM);
  CHECK_EQ(acquire_vm(&(struct gpu){.id = 1}, gpus->render), EINVAL);

  struct drm_amdgpu_info_device device;
  struct drm_amdgpu_info query = {
      .return_pointer = ADDRESS(&device), .return_size = sizeof device, .query = AMDGPU_INFO_DEV_INFO};
  CHECK_EQ(DRM(gpus->render, AMDGPU_INFO, &query), 0);
  CHECK_EQ(device.gpu_counter_freq, 25000);
  struct kfd_ioctl_get_clock_counters_args before = {.gpu_id = gpus->id}, after = before;
  struct queue queue = aql_queue(gpus);
  queue.fields->queue_properties = AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  int64_t start_ms = now_ms();
  CHECK_EQ(KFD(GET_CLOCK_COUNTERS, &before), 0);
  run(&queue, &packet);
  usleep(20000);
  CHECK_EQ(KFD(GET_CLOCK_COUNTERS, &after), 0);
  int64_t counted_ms = (after.gpu_clock_counter - before.gpu_clock_counter) / device.gpu_counter_freq;
  CHECK(19 <= counted_ms && counted_ms <= now_ms() - start_ms + 1);
  const amd_signal_t* signal = (void*)packet.completion_signal.handle;
  CHECK(before.gpu_clock_counter <= signal->start_ts && signal->end_ts <= after.gpu_clock_counter);
}
