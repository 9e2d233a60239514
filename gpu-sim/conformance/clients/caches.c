// Fences, the HDP and the instruction cache.
#include "client.h"

static uint16_t release_unless_wrong(void) { return wrong ? FENCES(SYSTEM, AGENT) : FULL_FENCES; }

static uint16_t acquire_unless_wrong(void) { return wrong ? FENCES(AGENT, SYSTEM) : FULL_FENCES; }

SCENARIO(release_to_cpu) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t* out = new_words(gpus, CACHED_HOST);
  run_kernel(&queue, "store_two", out, NULL, release_unless_wrong());
  CHECK_EQ(*(volatile uint32_t*)out, 2);
}

SCENARIO(release_to_user_pages) {
  start();
  struct queue queue = aql_queue(gpus);
  struct buffer user = allocate(gpus, PAGE, FLAG(USERPTR) | USABLE);
  run_kernel(&queue, "store_two", user.at, NULL, release_unless_wrong());
  CHECK_EQ(try_unmap(user, gpus), 0);
}

SCENARIO(release_to_sdma) {
  start();
  struct queue queue = aql_queue(gpus), sdma = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  uint32_t *vram = new_words(gpus, VRAM), *host = new_words(gpus, HOST);
  run_kernel(&queue, "store_two", vram + 5, NULL, release_unless_wrong());
  sdma_copy_and_wait(&sdma, host, vram, PAGE);
  CHECK_EQ(host[5], 2);
}

SCENARIO(release_to_peer) {
  start();
  struct queue writer = aql_queue(&gpus[0]), reader = aql_queue(&gpus[1]);
  struct buffer vram = allocate(gpus, PAGE, VRAM);
  CHECK_EQ(try_map(vram, &gpus[1]), 0);
  run_kernel(&writer, "store_two", vram.at, NULL, release_unless_wrong());
  run_kernel(&reader, "copy_word", new_words(&gpus[1], HOST), vram.at, FULL_FENCES);
}

SCENARIO(release_from_sdma) {
  start();
  struct queue sdma = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  uint32_t *to = new_words(gpus, CACHED_HOST), *from = new_words(gpus, HOST), *done = from + 1;
  *from = 9;
  sdma_submit(&sdma, (uint32_t[]){1, 3, 0, HALVES(from), HALVES(to)}, 7);
  if (!wrong) sdma_submit(&sdma, (uint32_t[]){17 | 1 << 8, 0, 1u << 31, 0, 0}, 5);
  sdma_submit(&sdma, (uint32_t[]){5, HALVES(done), 1}, 4);
  CHECK(becomes(done, 1));
  CHECK_EQ(*(volatile uint32_t*)to, 9);
}

SCENARIO(acquire_from_cpu) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t *in = new_words(gpus, CACHED_HOST), *out = new_words(gpus, HOST);
  run_kernel(&queue, "copy_word", out, in, FULL_FENCES);
  *in = 3;
  run_kernel(&queue, "copy_word", out, in, acquire_unless_wrong());
}

SCENARIO(acquire_from_sdma) {
  start();
  struct queue queue = aql_queue(gpus), sdma = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  uint32_t *vram = new_words(gpus, VRAM), *host = new_words(gpus, HOST);
  run_kernel(&queue, "copy_word", host, vram, FULL_FENCES);
  sdma_copy_and_wait(&sdma, vram, host, 4);
  run_kernel(&queue, "copy_word", host, vram, acquire_unless_wrong());
}

// Agent-scope fences are enough while nobody else uses the very same bytes.
SCENARIO(neighbours_need_no_fence) {
  start();
  struct queue queue = aql_queue(gpus), sdma = create_queue(gpus, KFD_IOC_QUEUE_TYPE_SDMA);
  uint32_t *cached = new_words(gpus, CACHED_HOST), *host = new_words(gpus, HOST);
  run_kernel(&queue, "copy_word", &cached[0], &cached[1], FENCES(AGENT, AGENT));
  CHECK_EQ(*(volatile uint32_t*)&cached[2], 0);
  cached[2] = 5;
  sdma_copy_and_wait(&sdma, &cached[3], &cached[2], 4);
  run_kernel(&queue, "copy_word", &cached[1], &cached[3], FENCES(AGENT, AGENT));
  run_kernel(&queue, "copy_word", host, &cached[1], FENCES(AGENT, AGENT));
  CHECK_EQ(*host, 5);
}

SCENARIO(signal_in_cached_memory) {
  start();
  struct queue queue = aql_queue(gpus);
  amd_signal_t* signal = new_signal(gpus, wrong ? CACHED_HOST : HOST);
  hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
  packet.completion_signal.handle = ADDRESS(signal);
  submit(&queue, &packet);
  CHECK(becomes(&signal->value, 0));
}

// On 6.1 only a GEM buffer can be imported, and it is cached. On 6.12 an export keeps its type.
SCENARIO(signal_in_an_import) {
  start();
  struct export_dmabuf args = {.handle = allocate(gpus, PAGE, HOST).handle};
  if (KFD(EXPORT_DMABUF, &args)) args.fd = gem_export(gpus->render, gem_create(gpus->render, PAGE, 8));
  struct buffer import;
  CHECK_EQ(try_import(gpus, args.fd, &import), 0);
  CHECK_EQ(try_map(import, gpus), 0);
  struct queue queue = aql_queue(gpus);
  hsa_barrier_and_packet_t packet = barrier(import.at, FULL_FENCES);
  run(&queue, &packet);
}

SCENARIO(hdp_flush) {
  struct buffer mmio;
  start();
  CHECK_EQ(try_allocate(gpus, reserve(PAGE), PAGE, FLAG(MMIO_REMAP) | FLAG(WRITABLE), &mmio), 0);
  struct queue queue = aql_queue(gpus);
  uint32_t *vram = new_words(gpus, VISIBLE_VRAM), *out = new_words(gpus, HOST);
  for (uint32_t round = 0; round < 2; round++) {
    vram[7] = round;
    if (!wrong || !round) *(volatile uint32_t*)mmio.at = 1;
    run_kernel(&queue, "copy_word", out, &vram[7], FENCES(AGENT, SYSTEM));
    CHECK_EQ(*out, round);
  }
}

static char* entry_of(const char* name) {
  char* descriptor = (char*)kernel(gpus, name, NULL, NULL, 0).kernel_object;
  return descriptor + ((int64_t*)descriptor)[2];
}

SCENARIO(code_at_a_reused_address) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t *out = new_words(gpus, HOST), *commands = new_words(gpus, HOST);
  run_kernel(&queue, "store_one", out, NULL, FULL_FENCES);
  memcpy(entry_of("store_one"), entry_of("store_two"), 256);
  uint32_t length = gpus->gfx9 ? 7 : 8;
  memcpy(
      commands,
      (uint32_t[]){0xc0005800 | (length - 2) << 16, gpus->gfx9 ? 0x28840000 : 0, ~0u, 0xff, 0, 0, 0, 0x4381},
      32);
  if (!wrong) run(&queue, (uint32_t[16]){1 << 16, 0xc0023f00, HALVES(commands), length | 1 << 23, 10});
  run_kernel(&queue, "store_one", out, NULL, FULL_FENCES);
  CHECK_EQ(*out, wrong ? 1 : 2);
}
