// Scratch, poison, traps, faults and resets.
#include "client.h"

static void give_scratch(struct queue* queue, uint32_t bytes_per_lane, uint32_t units_per_wave) {
  enum { WAVES = 32 };
  uint32_t size = WAVES * units_per_wave * 1024;
  uint64_t base = ADDRESS(allocate(queue->gpu, size, VRAM).at);
  uint32_t descriptor[] = {base, base >> 32 | 1u << 31, size, queue->gpu->gfx9 ? 0x00ea4fac : 0x21814fac};
  memcpy(queue->fields->scratch_resource_descriptor, descriptor, sizeof descriptor);
  queue->fields->scratch_backing_memory_location = base;
  queue->fields->scratch_wave64_lane_byte_size = bytes_per_lane;
  queue->fields->compute_tmpring_size = WAVES | units_per_wave << 12;
}

SCENARIO(scratch_on_demand) {
  start();
  struct queue queue = aql_queue(gpus);
  amd_signal_t* inactive = new_signal(gpus, HOST);
  inactive->value = 0;
  if (!wrong) queue.fields->queue_inactive_signal.handle = ADDRESS(inactive);
  uint32_t* words = new_words(gpus, HOST);
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "use_scratch", words, &words[2], FULL_FENCES);
  volatile int64_t* done = launch(&queue, &packet);
  CHECK(becomes(&inactive->value, gpus->gfx9 ? 1 : 0x400));
  give_scratch(&queue, 512, 32);
  CHECK(stays(done, 1));
  __atomic_store_n(&inactive->value, 0, __ATOMIC_RELEASE);
  CHECK(becomes(done, 0));
  CHECK(words[0] == 7 && words[1] != 0);
}

SCENARIO(scratch_wave_size) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* words = new_words(gpus, HOST);
  give_scratch(&queue, 512, wrong ? 4 : 32);
  run_kernel(&queue, "use_scratch", words, &words[2], FULL_FENCES);
}

SCENARIO(poison) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* words = new_words(gpus, HOST);
  run_kernel(&queue, "read_lds", &words[0], &words[1], FULL_FENCES);
  CHECK(words[0] != 0);
  for (int cleared = 0; cleared < 2; cleared++) {
    int dma_buf =
        gem_export(gpus->render, gem_create(gpus->render, PAGE, cleared * AMDGPU_GEM_CREATE_VRAM_CLEARED));
    CHECK_EQ(*(uint32_t*)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, dma_buf, 0) == 0, cleared || linux_6_12);
  }
}

SCENARIO(no_trap_handler) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* out = new_words(gpus, HOST);
  run_kernel(&queue, "trap_then_store", out, NULL, FULL_FENCES);
  CHECK_EQ(*out, 1);
  if (!wrong) return;
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "illegal", NULL, NULL, FULL_FENCES);
  volatile int64_t* done = launch(&queue, &packet);
  while (!counter("violations")) usleep(1000);
  CHECK(stays(done, 1) && !event_is_set(memory_event, 0) && !event_is_set(reset_event, 0));
}

static bool is_dead(struct gpu* gpu) {
  struct queue queue = aql_queue(gpu);
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  return stays(launch(&queue, &packet), 1);
}

SCENARIO(after_a_fault) {
  start();
  struct queue faulting = aql_queue(gpus), innocent = aql_queue(gpus), other_gpu = aql_queue(&gpus[1]);
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", (void*)0x123456789000, NULL, FULL_FENCES);
  submit(&faulting, &packet);
  await_fault((void*)0x123456789000);
  hsa_barrier_and_packet_t nothing = barrier(NULL, FULL_FENCES);
  CHECK(stays(launch(&innocent, &nothing), 1) && is_dead(gpus));
  run(&other_gpu, &nothing);
  CHECK_EQ(KFD(DESTROY_QUEUE, &(struct kfd_ioctl_destroy_queue_args){.queue_id = faulting.args.queue_id}), 0);
}

static void await_reset(void) {
  struct kfd_event_data data = {.event_id = reset_event};
  CHECK_EQ(wait_event(&data, 20000), KFD_IOC_WAIT_RESULT_COMPLETE);
  CHECK_EQ(data.hw_exception_data.gpu_id, linux_6_12 ? gpus->id : 0);
  CHECK(is_dead(&gpus[0]) && is_dead(&gpus[1]));
}

static void work_as_usual(void) {
  start();
  struct queue queue = aql_queue(gpus);
  run_kernel(&queue, "store_one", new_words(gpus, HOST), NULL, FULL_FENCES);
}

SCENARIO(after_a_reset) {
  int ready[2], status;
  CHECK_EQ(pipe(ready), 0);
  if (!fork()) {
    start();
    CHECK_EQ(write(ready[1], "", 1), 1);
    return await_reset();
  }
  CHECK_EQ(read(ready[0], &status, 1), 1);
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* words = new_words(gpus, HOST);
  hsa_kernel_dispatch_packet_t endless = kernel(gpus, "await_word", &words[0], &words[1], FULL_FENCES);
  volatile int64_t* done = launch(&queue, &endless);
  await_reset();
  words[1] = 1;
  CHECK(stays(done, 1));
  CHECK(wait(&status) > 0 && status == 0);
  CHECK_EQ(in_child(work_as_usual), 0);
}

SCENARIO(endless_kernel) {
  start();
  struct queue queue = aql_queue(gpus);
  struct buffer flag = allocate(gpus, PAGE, HOST);
  uint32_t* words = flag.at;
  hsa_kernel_dispatch_packet_t endless = kernel(gpus, "await_word", &words[0], &words[1], FULL_FENCES);
  volatile int64_t* done = launch(&queue, &endless);
  CHECK(becomes(words, 1) && !event_is_set(reset_event, 500) && *done == 1);
  CHECK_EQ(KFD(DESTROY_QUEUE, &(struct kfd_ioctl_destroy_queue_args){.queue_id = queue.args.queue_id}), 0);
  CHECK_EQ(try_unmap(flag, gpus), 0);
}

// Says what becomes of two dispatches, for the tests of --inject and --no-execute.
SCENARIO(two_dispatches) {
  start();
  struct queue queue = aql_queue(gpus);
  for (int i = 0; i < 2; i++) {
    uint32_t* out = new_words(gpus, HOST);
    hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", out, NULL, FULL_FENCES);
    volatile int64_t* done = launch(&queue, &packet);
    const char* outcome = NULL;
    for (; !outcome; usleep(1000)) {
      if (!*done) outcome = *out ? "ran" : "skipped";
      if (event_is_set(memory_event, 0)) outcome = "fault";
      if (event_is_set(reset_event, 0)) outcome = "reset";
      if (!outcome && counter("dispatches") > i && !event_is_set(memory_event, 1000) && *done)
        outcome = "hung";
    }
    printf("%s ", outcome);
  }
}
