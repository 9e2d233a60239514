// What the HSA cases share: assertions on hsa_status_t, and a runtime with its agents, pools and kernels.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <string>
#include <vector>

#include "support/gpu.h"
#include "support/process.h"

inline void require_status(hsa_status_t actual, int expected, const char* call, Catch::SourceLineInfo line) {
  Catch::AssertionHandler handler("REQUIRE", line, call, Catch::ResultDisposition::Normal);
  handler.handleExpr(Catch::Decomposer() <= int(actual) == expected);
  handler.complete();
}

#define HSA_OK(...) require_status((__VA_ARGS__), HSA_STATUS_SUCCESS, #__VA_ARGS__, CATCH_INTERNAL_LINEINFO)
#define HSA_FAILS(call, error) \
  require_status((call), HSA_STATUS_ERROR_##error, #call " == " #error, CATCH_INTERNAL_LINEINFO)

constexpr int kGroupSize = 64;

template <typename T>
T info(hsa_agent_t agent, int attribute) {
  T value{};
  HSA_OK(hsa_agent_get_info(agent, hsa_agent_info_t(attribute), &value));
  return value;
}

template <typename T>
T info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute) {
  T value{};
  HSA_OK(hsa_amd_memory_pool_get_info(pool, attribute, &value));
  return value;
}

template <typename T>
T info(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute) {
  T value{};
  HSA_OK(hsa_executable_symbol_get_info(symbol, attribute, &value));
  return value;
}

// A callback for any of HSA's iterations. Its data is a vector.
template <typename T>
hsa_status_t collect(T item, void* items) {
  static_cast<std::vector<T>*>(items)->push_back(item);
  return HSA_STATUS_SUCCESS;
}

std::vector<hsa_agent_t> agents_of(hsa_device_type_t type);
std::string name_of(hsa_agent_t agent);
// The agent's first global pool with this flag.
hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, hsa_amd_memory_pool_global_flag_t flag);
hsa_amd_pointer_info_t pointer_info(const void* address);

class Signal {
 public:
  explicit Signal(hsa_signal_value_t value = 1, uint64_t attributes = 0);
  Signal(const Signal&) = delete;
  ~Signal() { hsa_signal_destroy(signal_); }
  operator hsa_signal_t() const { return signal_; }
  hsa_signal_value_t value() const { return hsa_signal_load_scacquire(signal_); }

 private:
  hsa_signal_t signal_;
};

// Waits without a limit, but for the early returns that HSA allows. It asserts nothing, so any thread may.
void await_zero(hsa_signal_t signal);

// An initialised runtime, which a case uses as its fixture.
struct Hsa {
  Hsa();
  ~Hsa() { hsa_shut_down(); }

  int* device_ints(size_t count, size_t gpu_index = 0) const;
  // Fine-grained memory that every GPU may use, for data and for arguments. It starts as zeroes.
  int* host_ints(size_t count) const;
  void copy(void* to, hsa_agent_t to_agent, const void* from, hsa_agent_t from_agent, size_t bytes) const;
  std::vector<int> read(const int* device, size_t count, size_t gpu_index = 0) const;
  int* device_counting(size_t count, int first = 0) const;
  void skip_unless_gpus_are_peers() const;

  hsa_agent_t cpu, gpu;
  std::vector<hsa_agent_t> gpus;
};

using QueueCallback = void (*)(hsa_status_t, hsa_queue_t*, void*);

// The same, with fixtures/hsa_kernels.hip loaded on the first GPU.
struct HsaWithKernels : Hsa {
  HsaWithKernels();

  hsa_executable_symbol_t symbol(const std::string& name) const;
  hsa_queue_t* new_queue(QueueCallback callback = nullptr, void* data = nullptr) const;
  // A whole packet for a kernel that takes at most one pointer.
  hsa_kernel_dispatch_packet_t dispatch(const std::string& kernel, void* argument, uint32_t threads,
                                        hsa_signal_t completion) const;
  void run(hsa_queue_t* queue, const std::string& kernel, void* argument, uint32_t threads) const;

  std::string code;
  hsa_executable_t executable;
};

uint16_t header_of(hsa_packet_type_t type);
// Writes a packet of any kind and rings the doorbell, as one of several threads may.
void submit(hsa_queue_t* queue, const void* packet);
