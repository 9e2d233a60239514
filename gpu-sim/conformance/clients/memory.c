// Page tables, the CPU's mappings, peers and user pages.
#include "client.h"

#include <signal.h>

// Checks that a kernel faults at `address`, and never completes.
static struct kfd_memory_exception_failure kernel_faults(struct gpu* gpu, hsa_kernel_dispatch_packet_t packet,
                                                         const void* address) {
  struct queue queue = aql_queue(gpu);
  volatile int64_t* done = launch(&queue, &packet);
  struct kfd_memory_exception_failure failure = await_fault(address);
  CHECK(stays(done, 1));
  return failure;
}

SCENARIO(plain_host_pointer) {
  static uint32_t word;
  start();
  CHECK(kernel_faults(gpus, kernel(gpus, "store_one", &word, NULL, FULL_FENCES), &word).NotPresent);
  CHECK_EQ(word, 0);
}

SCENARIO(arguments_on_another_gpu) {
  start();
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", NULL, NULL, FULL_FENCES);
  packet.kernarg_address = new_words(&gpus[1], HOST);
  CHECK(kernel_faults(gpus, packet, packet.kernarg_address).NotPresent);
}

SCENARIO(signal_on_another_gpu) {
  start();
  struct queue queue = aql_queue(gpus);
  hsa_barrier_and_packet_t packet = barrier(new_signal(&gpus[1], HOST), FULL_FENCES);
  submit(&queue, &packet);
  CHECK(await_fault((void*)packet.dep_signal[0].handle).NotPresent);
}

SCENARIO(event_page_on_another_gpu) {
  start();
  struct queue queue = aql_queue(&gpus[1]);
  amd_signal_t* signal = new_signal(&gpus[1], HOST);
  signal->event_mailbox_ptr = ADDRESS(event_page.at) + 8;
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  packet.completion_signal.handle = ADDRESS(signal);
  submit(&queue, &packet);
  CHECK(await_fault(event_page.at).NotPresent);
}

SCENARIO(read_only_page) {
  start();
  uint32_t* out = new_words(gpus, HOST & ~FLAG(WRITABLE));
  CHECK(kernel_faults(gpus, kernel(gpus, "store_one", out, NULL, FULL_FENCES), out).ReadOnly);
}

SCENARIO(code_in_data_page) {
  start();
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", NULL, NULL, FULL_FENCES);
  char* copy = memcpy(allocate(gpus, 16 * PAGE, HOST & ~FLAG(EXECUTABLE)).at, gpus->code, 16 * PAGE);
  packet.kernel_object += copy - gpus->code;
  const char* entry = (char*)packet.kernel_object + ((int64_t*)packet.kernel_object)[2];
  CHECK(!kernel_faults(gpus, packet, entry).NoExecute);
}

SCENARIO(bad_addresses) {
  start();
  struct buffer first = allocate(gpus, 2 * PAGE, VRAM), other;
  void* addresses[] = {(char*)first.at + PAGE, (char*)first.at - PAGE, (char*)reserve(3 * PAGE) + 64, NULL,
                       (void*)PAGE};
  // Only Linux 6.1 keeps the second page for itself.
  for (int i = 0; i < (linux_6_12 ? 4 : 5); i++) {
    CHECK_EQ(try_allocate(gpus, addresses[i], 2 * PAGE, VRAM, &other), 0);
    CHECK_EQ(try_map(other, gpus), EINVAL);
    CHECK_EQ(try_unmap(other, gpus), EINVAL);
  }
}

SCENARIO(bad_mmaps) {
  start();
  struct kfd_ioctl_alloc_memory_of_gpu_args args = {ADDRESS(reserve(PAGE)), PAGE, .gpu_id = gpus->id,
                                                    .flags = HOST};
  CHECK_EQ(KFD(ALLOC_MEMORY_OF_GPU, &args), 0);
  int wrong_fds[] = {kfd, open_render(gpus), gpus[1].render};
  for (int i = 0; i < 3; i++)
    CHECK_EQ(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, wrong_fds[i], args.mmap_offset), MAP_FAILED);
  CHECK_EQ(mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, gpus->render, args.mmap_offset), MAP_FAILED);
  CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, gpus->render, args.mmap_offset) != MAP_FAILED);
  CHECK_EQ(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, kfd, aql_queue(gpus).args.doorbell_offset), MAP_FAILED);
  int hidden = gem_export(gpus->render, gem_create(gpus->render, PAGE, AMDGPU_GEM_CREATE_NO_CPU_ACCESS));
  CHECK_EQ(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, hidden, 0), MAP_FAILED);
  CHECK_EQ(errno, EPERM);
}

SCENARIO(vram_outside_the_bar) {
  struct buffer buffer;
  start();
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, VISIBLE_VRAM, &buffer), EINVAL);
  int dma_buf = gem_export(gpus->render,
                           gem_create(gpus->render, PAGE, wrong ? 0 : AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED));
  *(volatile uint32_t*)mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, dma_buf, 0) = 1;
}

SCENARIO(peer_vram) {
  start();
  bool linked = property(gpus, "hive_id") || property(gpus, "p2p_links_count");
  uint32_t both[] = {gpus[0].id, gpus[1].id};
  struct buffer vram, gtt = allocate(gpus, PAGE, HOST);
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, VRAM, &vram), 0);
  struct kfd_ioctl_map_memory_to_gpu_args args = {vram.handle, ADDRESS(both), 2, 0};
  CHECK_EQ(KFD(MAP_MEMORY_TO_GPU, &args), linked ? 0 : EINVAL);
  CHECK_EQ(try_map(gtt, &gpus[1]), 0);
  printf("mapped on %u\n", args.n_success);
}

static void expect_no_fault(int number) { exit(number); }

SCENARIO(userptr_taken_away) {
  start();
  signal(SIGSEGV, expect_no_fault);
  struct buffer user = allocate(gpus, PAGE, FLAG(USERPTR) | FLAG(COHERENT) | USABLE), other;
  struct queue queue = aql_queue(gpus);
  run_kernel(&queue, "store_one", user.at, NULL, FULL_FENCES);
  CHECK_EQ(*(uint32_t*)user.at, 1);
  hsa_kernel_dispatch_packet_t packet = kernel(gpus, "store_one", user.at, NULL, FULL_FENCES);
  mmap(user.at, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  CHECK(kernel_faults(gpus, packet, user.at).NotPresent);
  CHECK_EQ(try_allocate(gpus, user.at, PAGE, FLAG(USERPTR), &other), EFAULT);
}

SCENARIO(userptr_of_read_only_pages) {
  struct buffer user;
  start();
  void* page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_EQ(try_allocate(gpus, page, PAGE, FLAG(USERPTR), &user), EPERM);
  CHECK_EQ(mprotect(page, PAGE, PROT_READ | PROT_WRITE), 0);
  CHECK_EQ(try_allocate(gpus, page, PAGE, FLAG(USERPTR), &user), 0);
}

SCENARIO(userptr_taken_from_sdma) {
  start();
  struct queue queue = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  char *from = allocate(gpus, 2 * PAGE, FLAG(USERPTR) | USABLE).at, *to = allocate(gpus, 2 * PAGE, VRAM).at;
  munmap(from + PAGE, PAGE);
  sdma_submit(&queue, (uint32_t[]){1, 2 * PAGE - 1, 0, HALVES(from), HALVES(to)}, 7);
  CHECK(await_fault(from + PAGE).NotPresent);
}

static volatile void* inherited;

static void touch_inherited(void) { (void)*(volatile char*)inherited; }

SCENARIO(mappings_in_a_child) {
  start();
  inherited = new_words(gpus, HOST);
  CHECK_EQ(in_child(touch_inherited), 0);
  madvise((void*)inherited, PAGE, MADV_DONTFORK);
  CHECK_EQ(WTERMSIG(in_child(touch_inherited)), SIGSEGV);
  inherited = aql_queue(gpus).doorbell;
  CHECK_EQ(WTERMSIG(in_child(touch_inherited)), SIGSEGV);
}

SCENARIO(own_crash_handler) {
  start();
  signal(SIGSEGV, expect_no_fault);
  *(volatile char*)reserve(PAGE) = 0;
}

SCENARIO(shared_virtual_memory) {
  start();
  uint32_t* words = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint64_t request[] = {ADDRESS(words), 2 * PAGE, 1ull << 32 | KFD_IOCTL_SVM_OP_SET_ATTR,
                        (uint64_t)gpus->id << 32 | KFD_IOCTL_SVM_ATTR_ACCESS};
  CHECK_EQ(KFD(SVM, request), 0);
  struct queue queue = aql_queue(gpus);
  hsa_kernel_dispatch_packet_t stray = kernel(gpus, "store_one", words + PAGE / 4, NULL, FULL_FENCES);
  mmap(words + PAGE / 4, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  run_kernel(&queue, "store_two", words, NULL, FULL_FENCES);
  CHECK_EQ(*words, 2);
  kernel_faults(gpus, stray, words + PAGE / 4);
}

SCENARIO(atomic_on_host_memory) {
  start();
  struct queue queue = aql_queue(gpus);
  run_kernel(&queue, "count", new_words(gpus, wrong ? HOST : VRAM), NULL, FULL_FENCES);
}
