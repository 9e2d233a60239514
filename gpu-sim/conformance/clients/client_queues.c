// The client's queues, packets and kernels.
#include "client.h"

#include <elf.h>

static uint64_t pages(uint64_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void add_compute_buffers(struct gpu* gpu, struct kfd_ioctl_create_queue_args* args) {
  uint64_t units = property(gpu, "simd_count") / property(gpu, "simd_per_cu");
  uint64_t engines = property(gpu, "array_count") / property(gpu, "simd_arrays_per_engine");
  uint64_t waves = gpu->gfx9 ? smaller(40 * units, 512 * engines) : 32 * units;
  args->ctl_stack_size = gpu->gfx9 ? pages(48 + 8 * waves) : smaller(pages(48 + 12 * waves), 0x7000);
  args->ctx_save_restore_size = args->ctl_stack_size + pages(units * (gpu->gfx9 ? 0x95000 : 0x55000));
  args->ctx_save_restore_address =
      ADDRESS(allocate(gpu, pages(args->ctx_save_restore_size + 32 * waves), HOST).at);
  args->eop_buffer_address = ADDRESS(new_words(gpu, VRAM));
  args->eop_buffer_size = PAGE;
}

struct queue prepare_queue(struct gpu* gpu, uint32_t type) {
  struct queue queue = {
      .gpu = gpu, .ring = allocate(gpu, PAGE, HOST), .fields = allocate(gpu, PAGE, HOST).at};
  queue.args = (struct kfd_ioctl_create_queue_args){
      .ring_base_address = ADDRESS(queue.ring.at),
      .write_pointer_address = ADDRESS(&queue.fields->write_dispatch_id),
      .read_pointer_address = ADDRESS(&queue.fields->read_dispatch_id),
      .ring_size = PAGE,
      .gpu_id = gpu->id,
      .queue_type = type,
      .queue_percentage = 100,
      .queue_priority = 7,
  };
  if (type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) {
    for (int i = 0; i < RING_SLOTS; i++)
      ((hsa_barrier_and_packet_t*)queue.ring.at)[i].header = HSA_PACKET_TYPE_INVALID;
    queue.fields->hsa_queue.type = HSA_QUEUE_TYPE_SINGLE;
    queue.fields->group_segment_aperture_base_hi = 1 << 16;
    queue.fields->private_segment_aperture_base_hi = 2 << 16;
    add_compute_buffers(gpu, &queue.args);
  }
  return queue;
}

int try_create_queue(struct queue* queue) {
  int error = KFD(CREATE_QUEUE, &queue->args);
  if (error) return error;
  uint64_t offset = queue->args.doorbell_offset, **doorbells = &queue->gpu->doorbells;
  if (!*doorbells) *doorbells = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, kfd, offset & ~8191ull);
  queue->doorbell = *doorbells + offset % 8192 / 8;
  return 0;
}

struct queue create_queue(struct gpu* gpu, uint32_t type) {
  struct queue queue = prepare_queue(gpu, type);
  CHECK_EQ(try_create_queue(&queue), 0);
  return queue;
}

struct queue aql_queue(struct gpu* gpu) { return create_queue(gpu, KFD_IOC_QUEUE_TYPE_COMPUTE_AQL); }

amd_signal_t* new_signal(const struct gpu* gpu, uint32_t flags) {
  amd_signal_t* signal = allocate(gpu, PAGE, flags).at;
  *signal = (amd_signal_t){.kind = AMD_SIGNAL_KIND_USER, .value = 1};
  return signal;
}

bool becomes(const volatile void* word, uint32_t value) {
  for (int64_t end = now_ms() + 20000; now_ms() < end; usleep(100)) {
    if (__atomic_load_n((const volatile uint32_t*)word, __ATOMIC_ACQUIRE) == value) return true;
  }
  return false;
}

bool stays(const volatile void* word, uint32_t value) {
  usleep(60000);
  return *(const volatile uint32_t*)word == value;
}

void put(struct queue* queue, const void* packet) {
  uint32_t* slot = (uint32_t*)queue->ring.at + queue->fields->write_dispatch_id++ % RING_SLOTS * 16;
  memcpy(slot + 1, (const char*)packet + 4, 60);
  uint32_t header;
  memcpy(&header, packet, 4);
  __atomic_store_n(slot, header, __ATOMIC_RELEASE);
}

void submit(struct queue* queue, const void* packet) {
  put(queue, packet);
  *queue->doorbell = queue->fields->write_dispatch_id - 1;
}

// The code object for a GPU lies beside this program, and is loaded at the first use.
static uint64_t find_symbol(struct gpu* gpu, const char* name) {
  char path[4096];
  ssize_t length = readlink("/proc/self/exe", path, sizeof path - 32);
  sprintf(path + length, "-%lu.hsaco", property(gpu, "gfx_target_version"));
  int fd = open(path, O_RDONLY);
  char* file = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
  CHECK(file != MAP_FAILED);
  close(fd);
  const Elf64_Ehdr* elf = (void*)file;
  if (!gpu->code) {
    gpu->code = allocate(gpu, 16 * PAGE, HOST).at;
    const Elf64_Phdr* segment = (void*)(file + elf->e_phoff);
    for (int i = 0; i < elf->e_phnum; i++, segment++) {
      if (segment->p_type == PT_LOAD)
        memcpy(gpu->code + segment->p_vaddr, file + segment->p_offset, segment->p_filesz);
    }
  }
  const Elf64_Shdr *sections = (void*)(file + elf->e_shoff), *table = sections;
  while (table->sh_type != SHT_DYNSYM) table++;
  const Elf64_Sym* symbol = (void*)(file + table->sh_offset);
  while (strcmp(file + sections[table->sh_link].sh_offset + symbol->st_name, name)) symbol++;
  return ADDRESS(gpu->code + symbol->st_value);
}

hsa_kernel_dispatch_packet_t kernel(struct gpu* gpu, const char* name, void* out, void* in, uint16_t bits) {
  char symbol[64];
  snprintf(symbol, sizeof symbol, "%s.kd", name);
  const uint32_t* descriptor = (void*)find_symbol(gpu, symbol);
  void** arguments = allocate(gpu, PAGE, HOST).at;
  arguments[0] = out;
  arguments[1] = in;
  hsa_kernel_dispatch_packet_t packet = {.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | bits, .setup = 1};
  packet.workgroup_size_x = packet.workgroup_size_y = packet.workgroup_size_z = 1;
  packet.grid_size_x = packet.grid_size_y = packet.grid_size_z = 1;
  packet.group_segment_size = descriptor[0];
  packet.private_segment_size = descriptor[1];
  packet.kernel_object = ADDRESS(descriptor);
  packet.kernarg_address = arguments;
  return packet;
}

hsa_barrier_and_packet_t barrier(const amd_signal_t* dependency, uint16_t bits) {
  return (hsa_barrier_and_packet_t){.header = HSA_PACKET_TYPE_BARRIER_AND | bits,
                                    .dep_signal = {{ADDRESS(dependency)}}};
}

volatile int64_t* launch(struct queue* queue, void* packet) {
  amd_signal_t* signal = new_signal(queue->gpu, HOST);
  memcpy((char*)packet + 56, &signal, 8);
  submit(queue, packet);
  return &signal->value;
}

void run(struct queue* queue, void* packet) { CHECK(becomes(launch(queue, packet), 0)); }

void run_kernel(struct queue* queue, const char* name, void* out, void* in, uint16_t bits) {
  hsa_kernel_dispatch_packet_t packet = kernel(queue->gpu, name, out, in, bits);
  run(queue, &packet);
}

void sdma_submit(struct queue* queue, const uint32_t* words, unsigned count) {
  uint64_t position = queue->fields->write_dispatch_id;
  for (unsigned i = 0; i < count; i++, position += 4)
    ((uint32_t*)queue->ring.at)[position % PAGE / 4] = words[i];
  __atomic_store_n(&queue->fields->write_dispatch_id, position, __ATOMIC_RELEASE);
  *queue->doorbell = position;
}

void sdma_copy_and_wait(struct queue* queue, void* to, const void* from, uint32_t bytes) {
  uint32_t* done = new_words(queue->gpu, HOST);
  sdma_submit(queue, (uint32_t[]){1, bytes - 1, 0, HALVES(from), HALVES(to), 5, HALVES(done), 1}, 11);
  CHECK(becomes(done, 1));
}
