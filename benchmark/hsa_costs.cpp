// What HSA's calls cost the host. It links no HIP, and loads hsa_kernel.hip's code from beside itself.
//
//     hsa_costs calls|start-up
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstring>
#include <filesystem>

#include "measure.h"
#include "start_up.h"

#define CHECK(call)                                         \
  do {                                                      \
    if (hsa_status_t status = (call)) {                     \
      std::fprintf(stderr, "%s gave %#x\n", #call, status); \
      std::exit(1);                                         \
    }                                                       \
  } while (0)

namespace {

constexpr size_t kCopyBytes = 4096;

hsa_agent_t cpu, gpu;
hsa_queue_t* queue;
hsa_signal_t done;
hsa_kernel_dispatch_packet_t packet;

hsa_status_t note_agent(hsa_agent_t agent, void*) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  hsa_agent_t& first = type == HSA_DEVICE_TYPE_GPU ? gpu : cpu;
  if (!first.handle) first = agent;
  return HSA_STATUS_SUCCESS;
}

void* allocate(hsa_agent_t owner, size_t bytes) {
  hsa_amd_memory_pool_t first;
  auto take = [](hsa_amd_memory_pool_t pool, void* first) {
    *static_cast<hsa_amd_memory_pool_t*>(first) = pool;
    return HSA_STATUS_INFO_BREAK;
  };
  hsa_amd_agent_iterate_memory_pools(owner, take, &first);
  void* memory;
  CHECK(hsa_amd_memory_pool_allocate(first, bytes, 0, &memory));
  CHECK(hsa_amd_agents_allow_access(1, &gpu, nullptr, memory));
  return memory;
}

uint64_t load_kernel() {
  auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename("hsa_kernel.elf");
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  CHECK(hsa_code_object_reader_create_from_file(open(path.c_str(), O_RDONLY), &reader));
  CHECK(
      hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, "", &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, "", nullptr));
  CHECK(hsa_executable_freeze(executable, ""));
  CHECK(hsa_executable_get_symbol_by_name(executable, "nothing.kd", &gpu, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
  return kernel;
}

void start() {
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(note_agent, nullptr));
  CHECK(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  CHECK(hsa_signal_create(0, 0, nullptr, &done));
  packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER;
  packet.setup = 1;
  packet.workgroup_size_x = packet.workgroup_size_y = packet.workgroup_size_z = 1;
  packet.grid_size_x = packet.grid_size_y = packet.grid_size_z = 1;
  packet.kernel_object = load_kernel();
  packet.kernarg_address = allocate(cpu, 4096);
}

void dispatch(hsa_signal_t completion) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) continue;
  auto* slot =
      reinterpret_cast<uint32_t*>(static_cast<decltype(&packet)>(queue->base_address) + index % queue->size);
  packet.completion_signal = completion;
  std::memcpy(slot + 1, &packet.workgroup_size_x, sizeof packet - sizeof *slot);
  __atomic_store_n(slot, packet.header | packet.setup << 16, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

void await_done() {
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED))
    continue;
}

void dispatch_and_wait() {
  hsa_signal_silent_store_relaxed(done, 1);
  dispatch(done);
  await_done();
}

void calls() {
  start();
  void *host = allocate(cpu, kCopyBytes), *device = allocate(gpu, kCopyBytes);
  measure("HSA dispatch", 500, [] { dispatch({}); });
  measure("HSA dispatch and wait", 100, dispatch_and_wait);
  measure("HSA signal's life", 200, [] {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(1, 0, nullptr, &signal));
    hsa_signal_store_screlease(signal, 0);
    hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
    CHECK(hsa_signal_destroy(signal));
  });
  measure("HSA copy 4 KiB and wait", 100, [&] {
    hsa_signal_silent_store_relaxed(done, 1);
    CHECK(hsa_amd_memory_async_copy(device, gpu, host, cpu, kCopyBytes, 0, nullptr, done));
    await_done();
  });
}

}  // namespace

void drain() { dispatch_and_wait(); }

int main(int argc, char** argv) {
  if (argc == 2 && !std::strcmp(argv[1], "calls")) {
    calls();
    return 0;
  }
  return measure_start_up("HSA start-up", argv, [] {
    start();
    dispatch_and_wait();
  });
}
