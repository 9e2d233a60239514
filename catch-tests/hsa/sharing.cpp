// Memory and signals between processes. AMD's runtime needs ioctls for these that mainline Linux lacks.
#include "hsa_test.h"

constexpr size_t kCount = 1000, kBytes = kCount * sizeof(int);

struct Mailbox {
  Steps steps;
  hsa_amd_ipc_memory_t memory;
  hsa_amd_ipc_signal_t signal;
};

static int* attach(const hsa_amd_ipc_memory_t& handle) {
  void* address;
  HSA_OK(hsa_amd_ipc_memory_attach(&handle, kBytes, 0, nullptr, &address));
  return static_cast<int*>(address);
}

TEST_CASE("another process attaches to memory from HSA, hipMalloc or an exportable pool, and writes to it",
          "[coxa]") {
  const int source = GENERATE(0, 1, 2);
  Mailbox& box = new_shared<Mailbox>();
  in_two_children(
      [&] {
        Hsa hsa;
        int* device = source == 0 ? hsa.device_counting(kCount) : new_counting(kCount);
        if (source == 2) {
          hipMemPoolProps exportable = {
              hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor, {hipMemLocationTypeDevice, 0}};
          hipMemPool_t pool;
          HIP_OK(hipMemPoolCreate(&pool, &exportable));
          HIP_OK(hipMallocFromPoolAsync(reinterpret_cast<void**>(&device), kBytes, pool, nullptr));
          HIP_OK(hipMemcpy(device, counting(kCount).data(), kBytes, hipMemcpyHostToDevice));
        }
        HSA_OK(hsa_amd_ipc_memory_create(device, kBytes, &box.memory));
        box.steps.reach(1);
        box.steps.await(2);
        REQUIRE(hsa.read(device, kCount) == std::vector<int>(kCount, 9));
      },
      [&] {
        Hsa hsa;
        box.steps.await(1);
        int* device = attach(box.memory);
        REQUIRE(pointer_info(device).type == HSA_EXT_POINTER_TYPE_IPC);
        REQUIRE(hsa.read(device, kCount) == counting(kCount));
        HSA_OK(hsa_amd_memory_fill(device, 9, kCount));
        HSA_OK(hsa_amd_ipc_memory_detach(device));
        REQUIRE(hsa_amd_ipc_memory_detach(device) != HSA_STATUS_SUCCESS);
        box.steps.reach(2);
      });
}

TEST_CASE("memory at a reused address has a new handle, and the old one is dead", "[coxa][no-check]") {
  Hsa hsa;
  hsa_amd_ipc_memory_t old_handle, again, new_handle;
  int* first = new_counting(kCount);
  HSA_OK(hsa_amd_ipc_memory_create(first, kBytes, &old_handle));
  HSA_OK(hsa_amd_ipc_memory_create(first, kBytes, &again));
  REQUIRE(memcmp(&old_handle, &again, sizeof again) == 0);
  HIP_OK(hipFree(first));
  int* second = new_counting(kCount, 5);
  REQUIRE(second == first);
  HSA_OK(hsa_amd_ipc_memory_create(second, kBytes, &new_handle));
  REQUIRE(memcmp(&old_handle, &new_handle, sizeof again) != 0);
  void* address;
  REQUIRE(hsa_amd_ipc_memory_attach(&old_handle, kBytes, 0, nullptr, &address) != HSA_STATUS_SUCCESS);
  REQUIRE(hsa.read(attach(new_handle), kCount) == counting(kCount, 5));
}

TEST_CASE("attached memory outlives its exporter, whose handle then names the cause", "[coxa]") {
  Mailbox& box = new_shared<Mailbox>();
  Child exporter([&] {
    Hsa hsa;
    HSA_OK(hsa_amd_ipc_memory_create(hsa.device_counting(kCount), kBytes, &box.memory));
    box.steps.reach(1);
    box.steps.await(2);
  });
  Hsa hsa;
  box.steps.await(1);
  int* device = attach(box.memory);
  const std::string pid = std::to_string(exporter.pid());
  exporter.kill();
  REQUIRE(hsa.read(device, kCount) == counting(kCount));
  HSA_OK(hsa_amd_ipc_memory_detach(device));
  Captured messages;
  void* address;
  REQUIRE(hsa_amd_ipc_memory_attach(&box.memory, kBytes, 0, nullptr, &address) != HSA_STATUS_SUCCESS);
  REQUIRE_THAT(messages.text(), Catch::Contains(pid));
}

TEST_CASE_METHOD(Hsa, "a handle with any bit changed attaches to nothing", "[coxa]") {
  hsa_amd_ipc_memory_t handle;
  HSA_OK(hsa_amd_ipc_memory_create(device_counting(kCount), kBytes, &handle));
  Captured quiet;
  for (size_t bit = 0; bit < 8 * sizeof handle; bit++) {
    hsa_amd_ipc_memory_t damaged = handle;
    damaged.handle[bit / 32] ^= 1u << bit % 32;
    void* address;
    CAPTURE(bit);
    REQUIRE(hsa_amd_ipc_memory_attach(&damaged, kBytes, 0, nullptr, &address) != HSA_STATUS_SUCCESS);
  }
  hsa_signal_t signal;
  REQUIRE(hsa_amd_ipc_signal_attach(&handle, &signal) != HSA_STATUS_SUCCESS);
  REQUIRE(read(attach(handle), kCount) == counting(kCount));
}

TEST_CASE("a shared signal is changed by another process's host, kernels and copies", "[coxa]") {
  Mailbox& box = new_shared<Mailbox>();
  in_two_children(
      [&] {
        Hsa hsa;
        Signal signal(100, HSA_AMD_SIGNAL_IPC);
        HSA_OK(hsa_amd_ipc_signal_create(signal, &box.signal));
        box.steps.reach(1);
        box.steps.await(2);
        hsa_signal_store_screlease(signal, 3);
        await_zero(signal);
      },
      [&] {
        HsaWithKernels hsa;
        box.steps.await(1);
        hsa_signal_t signal;
        HSA_OK(hsa_amd_ipc_signal_attach(&box.signal, &signal));
        REQUIRE(hsa_signal_load_scacquire(signal) == 100);
        box.steps.reach(2);
        REQUIRE(hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 100, UINT64_MAX,
                                          HSA_WAIT_STATE_BLOCKED) == 3);
        hsa_signal_subtract_screlease(signal, 1);
        const auto packet = hsa.dispatch("nothing", nullptr, 1, signal);
        submit(hsa.new_queue(), &packet);
        REQUIRE(hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 2, UINT64_MAX,
                                          HSA_WAIT_STATE_BLOCKED) == 1);
        HSA_OK(hsa_amd_memory_async_copy(hsa.host_ints(1), hsa.cpu, hsa.device_ints(1), hsa.gpu, 4, 0,
                                         nullptr, signal));
        await_zero(signal);
        HSA_OK(hsa_signal_destroy(signal));
      });
}
