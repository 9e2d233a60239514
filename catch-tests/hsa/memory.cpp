// Pools, locks, pointer information, fills and copies.
#include "hsa_test.h"

TEST_CASE_METHOD(Hsa, "copies of odd sizes and offsets touch exactly their bytes") {
  constexpr size_t kCount = 300000;
  auto *from = reinterpret_cast<char*>(host_ints(kCount)), *back = reinterpret_cast<char*>(host_ints(kCount));
  auto *first = reinterpret_cast<char*>(device_ints(kCount)),
       *second = reinterpret_cast<char*>(device_ints(kCount));
  for (size_t bytes : {1, 63, 4099, 1000001}) {
    const auto data = noise(bytes, bytes);
    memcpy(from + 1, data.data(), bytes);
    memset(back, 0, bytes + 8);
    copy(first + 3, gpu, from + 1, cpu, bytes);
    copy(second + 2, gpu, first + 3, gpu, bytes);
    copy(back + 5, cpu, second + 2, gpu, bytes);
    REQUIRE(memcmp(back + 5, data.data(), bytes) == 0);
    REQUIRE((back[4] == 0 && back[bytes + 5] == 0));
  }
}

TEST_CASE_METHOD(Hsa, "a copy waits for its signals") {
  int *device = device_counting(100), *host = host_ints(100);
  Signal first, second, done(2);
  const hsa_signal_t awaited[] = {first, second};
  HSA_OK(hsa_amd_memory_async_copy(host, cpu, device, gpu, 100 * sizeof(int), 2, awaited, done));
  hsa_signal_store_screlease(second, 0);
  sleep_ms(50);
  REQUIRE((host[99] == 0 && done.value() == 2));
  hsa_signal_store_screlease(first, 0);
  wait_until([&] { return done.value() == 1; });
  REQUIRE(host[99] == 99);
}

TEST_CASE_METHOD(Hsa, "a copy that waits holds up no other copy", "[coxa]") {
  int *device = device_counting(100), *host = host_ints(100);
  Signal gate, done;
  const hsa_signal_t awaited = gate;
  HSA_OK(hsa_amd_memory_async_copy(host, cpu, device, gpu, 100 * sizeof(int), 1, &awaited, done));
  REQUIRE(read(device, 100) == counting(100));
  hsa_signal_store_screlease(gate, 0);
  await_zero(done);
}

TEST_CASE_METHOD(HsaWithKernels, "a copy, a kernel and a copy are chained by signals alone") {
  int *host = host_ints(kGroupSize), *device = device_ints(kGroupSize);
  host[7] = 2;
  Signal start, sent, added, received;
  const hsa_signal_t awaited[] = {start, added};
  hsa_barrier_and_packet_t barrier{};
  barrier.header = header_of(HSA_PACKET_TYPE_BARRIER_AND);
  barrier.dep_signal[0] = sent;
  const auto add = dispatch("add_addend", device, kGroupSize, added);
  hsa_queue_t* queue = new_queue();
  HSA_OK(hsa_amd_memory_async_copy(device, gpu, host, cpu, kGroupSize * sizeof(int), 1, &awaited[0], sent));
  submit(queue, &barrier);
  submit(queue, &add);
  HSA_OK(
      hsa_amd_memory_async_copy(host, cpu, device, gpu, kGroupSize * sizeof(int), 1, &awaited[1], received));
  hsa_signal_store_screlease(start, 0);
  await_zero(received);
  REQUIRE((host[7] == 42 && host[8] == 40));
}

TEST_CASE_METHOD(Hsa, "blocking copies and fills take ordinary host memory") {
  constexpr size_t kCount = 50000;
  int* device = device_ints(kCount);
  std::vector<int> expected = counting(kCount), back(kCount);
  HSA_OK(hsa_memory_copy(device, expected.data(), kCount * sizeof(int)));
  HSA_OK(hsa_amd_memory_fill(device + 10, 77, 1000));
  std::fill_n(expected.begin() + 10, 1000, 77);
  HSA_OK(hsa_memory_copy(back.data(), device, kCount * sizeof(int)));
  REQUIRE_SAME(back, expected);
}

TEST_CASE_METHOD(HsaWithKernels, "locked host memory has an address for kernels") {
  std::vector<int> values = counting(3 * kGroupSize);
  void* on_gpu;
  HSA_OK(hsa_amd_memory_lock(&values[kGroupSize], kGroupSize * sizeof(int), nullptr, 0, &on_gpu));
  const auto found = pointer_info(on_gpu);
  REQUIRE(found.type == HSA_EXT_POINTER_TYPE_LOCKED);
  REQUIRE((found.hostBaseAddress == &values[kGroupSize] && found.agentBaseAddress == on_gpu));
  run(new_queue(), "add_addend", on_gpu, kGroupSize);
  HSA_OK(hsa_amd_memory_unlock(&values[kGroupSize]));
  REQUIRE((values[kGroupSize - 1] == kGroupSize - 1 && values[kGroupSize] == kGroupSize + 40));
}

TEST_CASE_METHOD(Hsa, "locks that overlap are undone one by one") {
  std::vector<int> values = counting(8192);
  void *whole, *part;
  HSA_OK(hsa_amd_memory_lock(&values[0], 8192 * sizeof(int), &gpu, 1, &whole));
  HSA_OK(hsa_amd_memory_lock(&values[100], 2000 * sizeof(int), &gpu, 1, &part));
  HSA_OK(hsa_amd_memory_unlock(&values[0]));
  int* device = device_ints(2000);
  copy(device, gpu, part, cpu, 2000 * sizeof(int));
  HSA_OK(hsa_amd_memory_unlock(&values[100]));
  REQUIRE_SAME(read(device, 2000), counting(2000, 100));
}

TEST_CASE_METHOD(Hsa, "pointer information gives the allocation around any of its bytes") {
  int *device = device_ints(MiB), on_stack = 0;
  HSA_OK(hsa_amd_pointer_info_set_userdata(device, &on_stack));
  const auto found = pointer_info(device + MiB - 1);
  REQUIRE((found.type == HSA_EXT_POINTER_TYPE_HSA && found.agentOwner.handle == gpu.handle));
  REQUIRE((found.agentBaseAddress == device && found.sizeInBytes == 4 * MiB && found.userData == &on_stack));
  REQUIRE(pointer_info(host_ints(1)).agentOwner.handle == cpu.handle);
  REQUIRE(pointer_info(&on_stack).type == HSA_EXT_POINTER_TYPE_UNKNOWN);
  HSA_OK(hsa_amd_memory_pool_free(device));
  REQUIRE(pointer_info(device).type == HSA_EXT_POINTER_TYPE_UNKNOWN);
}

TEST_CASE_METHOD(Hsa, "a GPU that is given access copies its peer's memory") {
  skip_unless_gpus_are_peers();
  int *from = device_counting(1000), *to = device_ints(1000, 1);
  HSA_OK(hsa_amd_agents_allow_access(gpus.size(), gpus.data(), nullptr, from));
  HSA_OK(hsa_amd_agents_allow_access(gpus.size(), gpus.data(), nullptr, to));
  copy(to, gpus[1], from, gpu, 1000 * sizeof(int));
  REQUIRE_SAME(read(to, 1000, 1), counting(1000));
}

TEST_CASE_METHOD(Hsa, "bad sizes and addresses are refused, and nothing is lost", "[coxa]") {
  const auto pool = pool_of(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
  void* memory;
  int *device = device_counting(1000), *host = host_ints(2000);
  Signal done;
  HSA_FAILS(hsa_amd_memory_pool_allocate(pool, 0, 0, &memory), INVALID_ARGUMENT);
  HSA_FAILS(hsa_amd_memory_pool_allocate(pool, SIZE_MAX, 0, &memory), INVALID_ALLOCATION);
  REQUIRE(hsa_amd_memory_pool_free(device + 1) != HSA_STATUS_SUCCESS);
  REQUIRE(hsa_amd_memory_async_copy(host, cpu, device + 1, gpu, MiB, 0, nullptr, done) != HSA_STATUS_SUCCESS);
  REQUIRE(hsa_amd_memory_fill(device, 1, MiB) != HSA_STATUS_SUCCESS);
  REQUIRE(hsa_amd_memory_lock(reinterpret_cast<void*>(0x7000), 64, nullptr, 0, &memory) !=
          HSA_STATUS_SUCCESS);
  REQUIRE(done.value() == 1);
  REQUIRE_SAME(read(device, 1000), counting(1000));
  HSA_OK(hsa_amd_memory_pool_free(device));
  REQUIRE(hsa_amd_memory_pool_free(device) != HSA_STATUS_SUCCESS);
}
