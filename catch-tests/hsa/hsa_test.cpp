#include "hsa_test.h"

#include <thread>

constexpr size_t kPacketBytes = 64;

std::vector<hsa_agent_t> agents_of(hsa_device_type_t type) {
  std::vector<hsa_agent_t> all, found;
  HSA_OK(hsa_iterate_agents(collect, &all));
  for (hsa_agent_t agent : all) {
    if (info<hsa_device_type_t>(agent, HSA_AGENT_INFO_DEVICE) == type) found.push_back(agent);
  }
  return found;
}

std::string name_of(hsa_agent_t agent) {
  return info<std::array<char, 64>>(agent, HSA_AGENT_INFO_NAME).data();
}

hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, hsa_amd_memory_pool_global_flag_t flag) {
  std::vector<hsa_amd_memory_pool_t> pools;
  HSA_OK(hsa_amd_agent_iterate_memory_pools(agent, collect, &pools));
  for (hsa_amd_memory_pool_t pool : pools) {
    if (info<hsa_amd_segment_t>(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT) != HSA_AMD_SEGMENT_GLOBAL) continue;
    if (info<uint32_t>(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS) & flag) return pool;
  }
  FAIL("no pool has the flag " << flag);
  return {};
}

hsa_amd_pointer_info_t pointer_info(const void* address) {
  hsa_amd_pointer_info_t found{};
  found.size = sizeof found;
  HSA_OK(hsa_amd_pointer_info(const_cast<void*>(address), &found, nullptr, nullptr, nullptr));
  return found;
}

Signal::Signal(hsa_signal_value_t value, uint64_t attributes) {
  HSA_OK(hsa_amd_signal_create(value, 0, nullptr, attributes, &signal_));
}

void await_zero(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED))
    continue;
}

Hsa::Hsa() {
  HSA_OK(hsa_init());
  cpu = agents_of(HSA_DEVICE_TYPE_CPU).at(0);
  gpus = agents_of(HSA_DEVICE_TYPE_GPU);
  gpu = gpus.at(0);
}

int* Hsa::device_ints(size_t count, size_t gpu_index) const {
  void* memory;
  auto pool = pool_of(gpus.at(gpu_index), HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
  HSA_OK(hsa_amd_memory_pool_allocate(pool, count * sizeof(int), 0, &memory));
  return static_cast<int*>(memory);
}

int* Hsa::host_ints(size_t count) const {
  void* memory;
  auto pool = pool_of(cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
  HSA_OK(hsa_amd_memory_pool_allocate(pool, count * sizeof(int), 0, &memory));
  HSA_OK(hsa_amd_agents_allow_access(gpus.size(), gpus.data(), nullptr, memory));
  return static_cast<int*>(memset(memory, 0, count * sizeof(int)));
}

void Hsa::copy(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent, size_t bytes) const {
  Signal done;
  HSA_OK(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, 0, nullptr, done));
  await_zero(done);
}

std::vector<int> Hsa::read(const int* device, size_t count, size_t gpu_index) const {
  int* host = host_ints(count);
  copy(host, cpu, device, gpus.at(gpu_index), count * sizeof(int));
  std::vector<int> values(host, host + count);
  HSA_OK(hsa_amd_memory_pool_free(host));
  return values;
}

int* Hsa::device_counting(size_t count, int first) const {
  int *host = host_ints(count), *device = device_ints(count);
  for (size_t at = 0; at < count; at++) host[at] = first + at;
  copy(device, gpu, host, cpu, count * sizeof(int));
  HSA_OK(hsa_amd_memory_pool_free(host));
  return device;
}

void Hsa::skip_unless_gpus_are_peers() const {
  if (gpus.size() < 2) skip("two GPUs");
  hsa_amd_memory_pool_access_t access;
  HSA_OK(hsa_amd_agent_memory_pool_get_info(gpus[1],
                                            pool_of(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED),
                                            HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access));
  if (access == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED) skip("GPUs that are peers");
}

HsaWithKernels::HsaWithKernels() : code(fixture_bytes("hsa-" + name_of(gpu) + ".elf")) {
  hsa_code_object_reader_t reader;
  HSA_OK(hsa_code_object_reader_create_from_memory(code.data(), code.size(), &reader));
  HSA_OK(
      hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, "", &executable));
  HSA_OK(hsa_executable_load_agent_code_object(executable, gpu, reader, "", nullptr));
  HSA_OK(hsa_executable_freeze(executable, ""));
  HSA_OK(hsa_code_object_reader_destroy(reader));
}

hsa_executable_symbol_t HsaWithKernels::symbol(const std::string& name) const {
  hsa_executable_symbol_t found;
  HSA_OK(hsa_executable_get_symbol_by_name(executable, name.c_str(), &gpu, &found));
  return found;
}

hsa_queue_t* HsaWithKernels::new_queue(QueueCallback callback, void* data) const {
  hsa_queue_t* queue;
  HSA_OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, callback, data, UINT32_MAX, UINT32_MAX, &queue));
  return queue;
}

hsa_kernel_dispatch_packet_t HsaWithKernels::dispatch(const std::string& kernel, void* argument,
                                                      uint32_t threads, hsa_signal_t completion) const {
  hsa_executable_symbol_t found = symbol(kernel + ".kd");
  hsa_kernel_dispatch_packet_t packet{};
  packet.header = header_of(HSA_PACKET_TYPE_KERNEL_DISPATCH);
  packet.setup = 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS;
  packet.workgroup_size_x = kGroupSize;
  packet.grid_size_x = threads;
  packet.workgroup_size_y = packet.workgroup_size_z = packet.grid_size_y = packet.grid_size_z = 1;
  packet.private_segment_size = info<uint32_t>(found, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE);
  packet.kernel_object = info<uint64_t>(found, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
  packet.kernarg_address = memcpy(host_ints(128), &argument, sizeof argument);
  packet.completion_signal = completion;
  return packet;
}

void HsaWithKernels::run(hsa_queue_t* queue, const std::string& kernel, void* argument,
                         uint32_t threads) const {
  Signal done;
  auto packet = dispatch(kernel, argument, threads, done);
  submit(queue, &packet);
  await_zero(done);
}

uint16_t header_of(hsa_packet_type_t type) {
  return type << HSA_PACKET_HEADER_TYPE | 1 << HSA_PACKET_HEADER_BARRIER |
         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

void submit(hsa_queue_t* queue, const void* packet) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) std::this_thread::yield();
  auto* slot = static_cast<uint32_t*>(queue->base_address) + index % queue->size * kPacketBytes / 4;
  auto* words = static_cast<const uint32_t*>(packet);
  memcpy(slot + 1, words + 1, kPacketBytes - 4);
  __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}
