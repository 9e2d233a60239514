// Starting and stopping HSA, and what it says of the machine.
#include <thread>

#include "hsa_test.h"

TEST_CASE("inits are counted, and the runtime starts again after the last shut-down") {
  hsa_signal_t signal;
  HSA_FAILS(hsa_signal_create(0, 0, nullptr, &signal), NOT_INITIALIZED);
  HSA_FAILS(hsa_shut_down(), NOT_INITIALIZED);
  for (int round = 0; round < 2; round++) {
    {
      HsaWithKernels hsa;
      HSA_OK(hsa_init());
      HSA_OK(hsa_shut_down());
      int* counter = hsa.host_ints(1);
      hsa_queue_t* queue = hsa.new_queue();
      hsa.run(queue, "count_once", counter, 1);
      REQUIRE(*counter == 1);
      HSA_OK(hsa_queue_destroy(queue));
    }
    HSA_FAILS(hsa_signal_create(0, 0, nullptr, &signal), NOT_INITIALIZED);
  }
}

TEST_CASE("the last shut-down frees what the program has left", "[coxa]") {
  require_gpu_works();
  const size_t before = free_memory_baseline();
  {
    HsaWithKernels hsa;
    hsa.device_ints(64 * MiB);
    hsa.new_queue();
    REQUIRE(free_memory() <= before - 256 * MiB);
  }
  require_free_memory_reaches(before - 32 * MiB);
}

TEST_CASE("threads start and stop the runtime at once") {
  Hsa hsa;
  std::atomic<int> failures{0};
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 8; thread++) {
    threads.emplace_back([&] {
      for (int round = 0; round < 100; round++) failures += hsa_init() || hsa_shut_down();
    });
  }
  for (std::thread& thread : threads) thread.join();
  REQUIRE(failures == 0);
  REQUIRE(hsa.read(hsa.device_counting(10), 10) == counting(10));
}

TEST_CASE("with no GPU an init fails, and is not counted", "[no-gpu]") {
  HSA_FAILS(hsa_init(), OUT_OF_RESOURCES);
  HSA_FAILS(hsa_shut_down(), NOT_INITIALIZED);
}

TEST_CASE_METHOD(Hsa, "the agents are the GPUs that HIP describes") {
  REQUIRE(int(gpus.size()) == device_count());
  for (size_t index = 0; index < gpus.size(); index++) {
    const hipDeviceProp_t device = properties(index);
    const hsa_agent_t agent = gpus[index];
    REQUIRE_THAT(device.gcnArchName, Catch::StartsWith(name_of(agent)));
    REQUIRE(info<int>(agent, HSA_AGENT_INFO_WAVEFRONT_SIZE) == device.warpSize);
    REQUIRE(info<int>(agent, HSA_AMD_AGENT_INFO_BDFID) >> 8 == device.pciBusID);

    std::vector<hsa_isa_t> isas;
    HSA_OK(hsa_agent_iterate_isas(agent, collect, &isas));
    char name[128] = {};
    HSA_OK(hsa_isa_get_info_alt(isas.at(0), HSA_ISA_INFO_NAME, name));
    REQUIRE(name == std::string("amdgcn-amd-amdhsa--") + device.gcnArchName);
    hsa_isa_t by_name;
    HSA_OK(hsa_isa_from_name(name, &by_name));
    REQUIRE(by_name.handle == isas[0].handle);
  }
}

TEST_CASE_METHOD(Hsa, "the system's clock runs at its stated frequency") {
  uint64_t hertz, first, second;
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &hertz));
  Stopwatch outside;
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &first));
  sleep_ms(50);
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &second));
  const double seconds = double(second - first) / hertz;
  REQUIRE((seconds >= 0.049 && seconds <= outside.seconds() + 0.001));
}

TEST_CASE("a program that uses HIP may ask for HSA's version with no init", "[coxa]") {
  uint16_t major = 0;
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &major));
  REQUIRE(major == 1);
}

TEST_CASE("ROCR_VISIBLE_DEVICES hides a GPU from both APIs", "[gfx908]") {
  setenv("ROCR_VISIBLE_DEVICES", "1", 1);
  Hsa hsa;
  REQUIRE((hsa.gpus.size() == 1 && device_count() == 1));
  REQUIRE(info<int>(hsa.gpu, HSA_AMD_AGENT_INFO_BDFID) >> 8 == properties().pciBusID);
}

TEST_CASE("HIP_VISIBLE_DEVICES hides a GPU from HIP only", "[gfx908]") {
  setenv("HIP_VISIBLE_DEVICES", "1", 1);
  HsaWithKernels hsa;
  REQUIRE((hsa.gpus.size() == 2 && device_count() == 1));
  REQUIRE(pointer_info(new_counting(4)).agentOwner.handle == hsa.gpus[1].handle);
  int* values = hsa.device_counting(kGroupSize);
  hsa.run(hsa.new_queue(), "add_addend", values, kGroupSize);
  REQUIRE(hsa.read(values, kGroupSize) == counting(kGroupSize, 40));
  require_gpu_works();
}

TEST_CASE_METHOD(Hsa, "handles that the runtime never gave, or has taken back, are refused", "[coxa]") {
  uint64_t value;
  void* memory;
  hsa_queue_t* queue;
  for (uint64_t handle : {uint64_t(0), uint64_t(1), uint64_t(&value), UINT64_MAX, gpu.handle + 1000}) {
    HSA_FAILS(hsa_agent_get_info({handle}, HSA_AGENT_INFO_NODE, &value), INVALID_AGENT);
    HSA_FAILS(hsa_queue_create({handle}, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue),
              INVALID_AGENT);
    HSA_FAILS(hsa_isa_get_info_alt({handle}, HSA_ISA_INFO_NAME_LENGTH, &value), INVALID_ISA);
    HSA_FAILS(hsa_executable_freeze({handle}, ""), INVALID_EXECUTABLE);
    HSA_FAILS(hsa_code_object_reader_destroy({handle}), INVALID_CODE_OBJECT_READER);
    REQUIRE(hsa_amd_memory_pool_allocate({handle}, 64, 0, &memory) != HSA_STATUS_SUCCESS);
    REQUIRE(hsa_signal_destroy({handle}) != HSA_STATUS_SUCCESS);
    REQUIRE(hsa_queue_destroy(reinterpret_cast<hsa_queue_t*>(handle)) != HSA_STATUS_SUCCESS);
  }
  hsa_signal_t signal;
  HSA_OK(hsa_signal_create(0, 0, nullptr, &signal));
  HSA_OK(hsa_signal_destroy(signal));
  HSA_FAILS(hsa_signal_destroy(signal), INVALID_SIGNAL);
  HSA_FAILS(hsa_agent_get_info(gpu, hsa_agent_info_t(9999), &value), INVALID_ARGUMENT);
  HSA_FAILS(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NODE, nullptr), INVALID_ARGUMENT);
  REQUIRE(read(device_counting(10), 10) == counting(10));
}

TEST_CASE_METHOD(Hsa, "a call that is not built fails and gives its name", "[coxa]") {
  Captured messages;
  REQUIRE(hsa_amd_memory_migrate(device_ints(1), pool_of(cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED),
                                 0) != HSA_STATUS_SUCCESS);
  REQUIRE_THAT(messages.text(), Catch::Contains("hsa_amd_memory_migrate"));
}
