// Queue creation, doorbells, packets, and the order in which they run.
#include "client.h"

static void create_or_be_refused(struct queue* queue) {
  CHECK_EQ(try_create_queue(queue), wrong ? EINVAL : 0);
}

SCENARIO(ring_in_larger_mapping) {
  start();
  struct queue queue = prepare_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  queue.args.ring_base_address = ADDRESS(allocate(gpus, wrong ? 2 * PAGE : PAGE, HOST).at);
  create_or_be_refused(&queue);
}

SCENARIO(pointers_in_larger_mapping) {
  start();
  struct queue queue = prepare_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  queue.args.write_pointer_address = ADDRESS(allocate(gpus, wrong ? 2 * PAGE : PAGE, HOST).at);
  create_or_be_refused(&queue);
}

SCENARIO(control_stack_size) {
  start();
  struct queue queue = prepare_queue(gpus, KFD_IOC_QUEUE_TYPE_COMPUTE_AQL);
  queue.args.ctl_stack_size += wrong * PAGE;
  create_or_be_refused(&queue);
}

SCENARIO(save_area_size) {
  start();
  struct queue queue = prepare_queue(gpus, KFD_IOC_QUEUE_TYPE_COMPUTE_AQL);
  queue.args.ctx_save_restore_size += wrong * PAGE;
  create_or_be_refused(&queue);
}

SCENARIO(busy_buffers) {
  start();
  struct queue queue = aql_queue(gpus);
  CHECK_EQ(try_free(queue.ring), EBUSY);
  CHECK_EQ(try_unmap(queue.ring, gpus), EBUSY);
  CHECK_EQ(KFD(DESTROY_QUEUE, &(struct kfd_ioctl_destroy_queue_args){.queue_id = queue.args.queue_id}), 0);
  CHECK_EQ(try_unmap(queue.ring, gpus), 0);
  CHECK_EQ(try_free(queue.ring), 0);
}

SCENARIO(doorbell_and_header) {
  start();
  struct queue queue = aql_queue(gpus);
  const volatile uint64_t* read_index = &queue.fields->read_dispatch_id;
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES), invalid = {.header = HSA_PACKET_TYPE_INVALID};
  put(&queue, &packet);
  put(&queue, &packet);
  CHECK(stays(read_index, 0));
  *queue.doorbell = 0;
  CHECK(becomes(read_index, 1) && stays(read_index, 1));
  put(&queue, &invalid);
  submit(&queue, &packet);
  CHECK(becomes(read_index, 2) && stays(read_index, 2));
  ((volatile hsa_barrier_and_packet_t*)queue.ring.at)[2].header = packet.header;
  CHECK(becomes(read_index, 4));

  struct kfd_ioctl_update_queue_args update = {ADDRESS(queue.ring.at), queue.args.queue_id, PAGE, 0, 7};
  CHECK_EQ(KFD(UPDATE_QUEUE, &update), 0);
  usleep(20000);
  submit(&queue, &packet);
  CHECK(stays(read_index, 4));
  update.queue_percentage = 100;
  CHECK_EQ(KFD(UPDATE_QUEUE, &update), 0);
  CHECK(becomes(read_index, 5));
}

SCENARIO(stale_write_pointer) {
  start();
  struct queue queue = aql_queue(gpus);
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  put(&queue, &packet);
  queue.fields->write_dispatch_id -= wrong;
  *queue.doorbell = 0;
  CHECK(becomes(&queue.fields->read_dispatch_id, 1));
}

SCENARIO(ring_overrun) {
  start();
  struct queue queue = aql_queue(gpus);
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  for (int i = 1; i < RING_SLOTS + wrong; i++) put(&queue, &packet);
  run(&queue, &packet);
}

SCENARIO(sdma_packet_at_ring_end) {
  static const uint32_t padding[PAGE / 4];
  start();
  struct queue queue = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  unsigned words = PAGE / 4 - (wrong ? 3 : 7);
  sdma_submit(&queue, padding, words);
  CHECK(becomes(&queue.fields->read_dispatch_id, 4 * words));
  sdma_copy_and_wait(&queue, new_words(gpus, HOST), new_words(gpus, HOST), 4);
}

SCENARIO(sdma_count) {
  start();
  struct queue queue = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  sdma_copy_and_wait(&queue, allocate(gpus, 8 << 20, VRAM).at, allocate(gpus, 8 << 20, VRAM).at,
                     (4 << 20) + wrong);
}

SCENARIO(sdma_packets) {
  start();
  struct queue queue = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  uint32_t *words = new_words(gpus, HOST), event = create_event(KFD_IOC_EVENT_SIGNAL, true);
  uint32_t *gate = words + 100, *sum = words + 102, *time = words + 104, *box = words + 200;
  *sum = 40;
  sdma_submit(&queue, (uint32_t[]){8 | 3 << 28 | 1u << 31, HALVES(gate), 5, 0xf, 0xfff0004}, 6);
  sdma_submit(&queue, (uint32_t[]){11 | 2u << 30, HALVES(words), 0x01020304, 8 * 4 - 4}, 5);
  sdma_submit(&queue, (uint32_t[]){11, HALVES((char*)words + 33), 0xab, 2 - 1}, 5);
  // Two rows of two words, from a pitch of four words to one of ten.
  sdma_submit(&queue,
              (uint32_t[]){1 | 4 << 8 | 2 << 29, HALVES(words), 3, 3 << 13, 0, HALVES(box), 0, 9 << 13, 0,
                           1 | 1 << 16, 0},
              13);
  sdma_submit(&queue, (uint32_t[]){10 | 47 << 25, HALVES(sum), 2, 0, 0, 0, 0, 13 | 2 << 8, HALVES(time)}, 11);
  sdma_submit(&queue, (uint32_t[]){5, HALVES((uint64_t*)event_page.at + event), event, 6, event}, 6);
  CHECK(stays(words, 0));
  *gate = 0x75;
  CHECK(event_is_set(event, 20000));
  CHECK(words[7] == 0x01020304 && words[8] == 0x00abab00 && *sum == 42 && (time[0] || time[1]));
  CHECK(box[1] == 0x01020304 && box[2] == 0 && box[10] == 0x01020304 && box[11] == 0x00abab00);
}

SCENARIO(work_runs_late) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* words = new_words(gpus, HOST);
  amd_signal_t* gate = new_signal(gpus, HOST);
  hsa_barrier_and_packet_t wait = barrier(gate, FULL_FENCES);
  hsa_kernel_dispatch_packet_t store = kernel(gpus, "store_one", &words[0], NULL, FULL_FENCES);
  submit(&queue, &wait);
  volatile int64_t* stored = launch(&queue, &store);
  *(uint32_t**)store.kernarg_address = &words[1];
  __atomic_store_n(&gate->value, 0, __ATOMIC_RELEASE);
  CHECK(becomes(stored, 0) && words[0] == 0 && words[1] == 1);

  hsa_kernel_dispatch_packet_t first = kernel(gpus, "await_word", &words[2], &words[3], FULL_FENCES);
  hsa_kernel_dispatch_packet_t overlapping = kernel(gpus, "store_one", &words[4], NULL, 0);
  hsa_kernel_dispatch_packet_t fenced = kernel(gpus, "store_one", &words[5], NULL, FULL_FENCES);
  volatile int64_t* first_done = launch(&queue, &first);
  submit(&queue, &overlapping);
  submit(&queue, &fenced);
  CHECK(becomes(&words[4], 1) && becomes(&queue.fields->read_dispatch_id, 4));
  CHECK(stays(first_done, 1) && words[5] == 0);
  words[3] = 1;
  CHECK(becomes(&words[5], 1));
}

SCENARIO(evictions) {
  start();
  struct queue queue = aql_queue(gpus);
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  for (uint32_t sent = 1;; sent++) {
    int64_t before = now_ms();
    submit(&queue, &packet);
    CHECK(sent < 5000 && becomes(&queue.fields->read_dispatch_id, sent));
    if (now_ms() - before >= 90) return;
  }
}

SCENARIO(barrier_value) {
  start();
  struct queue queue = aql_queue(gpus);
  amd_signal_t* gate = new_signal(gpus, HOST);
  uint64_t packet[8] = {FULL_FENCES | 2 << 16, ADDRESS(gate), 5, 0xff, HSA_SIGNAL_CONDITION_GTE};
  volatile int64_t* done = launch(&queue, packet);
  if (property(gpus, "gfx_target_version") != 90010) {
    CHECK(event_is_set(reset_event, linux_6_12 ? 200 : 20000) != linux_6_12);
    while (!counter("violations")) usleep(1000);
    return;
  }
  gate->value = 0x104;
  CHECK(stays(done, 1));
  gate->value = 6;
  CHECK(becomes(done, 0));
}

SCENARIO(barrier_needs_zero) {
  start();
  struct queue queue = aql_queue(gpus);
  amd_signal_t* gate = new_signal(gpus, HOST);
  hsa_barrier_and_packet_t packet = barrier(gate, FULL_FENCES);
  volatile int64_t* done = launch(&queue, &packet);
  gate->value = -1;
  CHECK(stays(done, 1));
  gate->value = 1ll << 32;
  CHECK(stays(done, 1));
  gate->value = 0;
  CHECK(becomes(done, 0));
}

SCENARIO(oversized_workgroup) {
  start();
  if (linux_6_12) CHECK_EQ(KFD(RUNTIME_ENABLE, (uint64_t[]){0, 1}), 0);
  struct queue queue = aql_queue(gpus);
  uint64_t errors = 0, *save_area = (void*)queue.args.ctx_save_restore_address;
  uint32_t error_event = create_event(KFD_IOC_EVENT_SIGNAL, false);
  save_area[3] = ADDRESS(&errors);
  save_area[4] = error_event;
  amd_signal_t* inactive = new_signal(gpus, HOST);
  queue.fields->queue_inactive_signal.handle = ADDRESS(inactive);
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", new_words(gpus, HOST), NULL, FULL_FENCES);
  packet.workgroup_size_x = 1024 + wrong;
  if (!wrong) return run(&queue, &packet);
  submit(&queue, &packet);
  CHECK(event_is_set(linux_6_12 ? error_event : reset_event, 20000));
  CHECK_EQ(inactive->value, 64);
  CHECK_EQ(errors, linux_6_12 << 20);
}

SCENARIO(argument_alignment) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* out = new_words(gpus, HOST);
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", out, NULL, FULL_FENCES);
  char* arguments = packet.kernarg_address;
  packet.kernarg_address = memmove(arguments + (wrong ? 8 : 16), arguments, 16);
  run(&queue, &packet);
  CHECK_EQ(*out, 1);
}

SCENARIO(side_by_side) {
  start();
  struct queue queues[] = {aql_queue(&gpus[0]), aql_queue(&gpus[0]), aql_queue(&gpus[1])};
  struct buffer shared = allocate(gpus, PAGE, HOST);
  CHECK_EQ(try_map(shared, &gpus[1]), 0);
  uint32_t* words = shared.at;
  words[1] = 3 * 40;
  volatile int64_t* done[3];
  for (int i = 0; i < 3; i++) {
    hsa_kernel_dispatch_packet_t packet = kernel(queues[i].gpu, "meet", &words[0], &words[1], FULL_FENCES);
    packet.grid_size_x = 40;
    done[i] = launch(&queues[i], &packet);
  }
  for (int i = 0; i < 3; i++) CHECK(becomes(done[i], 0));
}
