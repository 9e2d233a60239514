// Launching, owners for streams, events and pinned memory, and ways to hold a stream up.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "support/hip_test.h"
#include "support/kernels.h"

constexpr size_t KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB;

struct Shape {
  dim3 grid = 1, block = 1;
  hipStream_t stream = nullptr;
  size_t shared_bytes = 0;
};

inline Shape threads(size_t count, hipStream_t stream = nullptr) {
  return {unsigned((count + 255) / 256), 256, stream};
}
inline Shape one_thread(hipStream_t stream = nullptr) { return {1, 1, stream}; }

template <typename T>
struct Exactly {
  using Type = T;
};

template <typename... Parameters>
hipError_t launch(void (*kernel)(Parameters...), Shape shape,
                  typename Exactly<Parameters>::Type... arguments) {
  void* addresses[] = {&arguments..., nullptr};
  return hipLaunchKernel(reinterpret_cast<const void*>(kernel), shape.grid, shape.block, addresses,
                         shape.shared_bytes, shape.stream);
}

class Stream {
 public:
  explicit Stream(unsigned flags = hipStreamNonBlocking);
  Stream(const Stream&) = delete;
  ~Stream() { (void)hipStreamDestroy(stream_); }
  operator hipStream_t() const { return stream_; }

 private:
  hipStream_t stream_;
};

class Event {
 public:
  explicit Event(unsigned flags = hipEventDefault);
  Event(const Event&) = delete;
  ~Event() { (void)hipEventDestroy(event_); }
  operator hipEvent_t() const { return event_; }

 private:
  hipEvent_t event_;
};

// Pinned ints, all 0 at first.
class Pinned {
 public:
  explicit Pinned(size_t count, unsigned flags = hipHostMallocCoherent);
  Pinned(const Pinned&) = delete;
  ~Pinned() { (void)hipHostFree(data_); }
  int* get() const { return data_; }
  volatile int& operator[](size_t index) const { return data_[index]; }
  std::vector<int> read() const { return {data_, data_ + count_}; }

 private:
  int* data_;
  size_t count_;
};

// Holds up a stream with a host function, until it is opened or destroyed.
class HostGate {
 public:
  explicit HostGate(hipStream_t stream);
  ~HostGate() { open(); }
  void open() { *is_open_ = true; }

 private:
  std::shared_ptr<std::atomic<bool>> is_open_ = std::make_shared<std::atomic<bool>>(false);
};

// Holds up a stream with a running kernel, until it is opened or destroyed.
// Making one allocates, and the word is never freed, since freeing would wait for the kernel.
class KernelGate {
 public:
  explicit KernelGate(hipStream_t stream);
  ~KernelGate() { open(); }
  void open() { __atomic_store_n(word_, 1, __ATOMIC_RELEASE); }

 private:
  int* word_;
};

// Holds up a stream for a while, so that the work behind it is still queued when the caller goes on.
hipError_t delay(hipStream_t stream, int milliseconds);

// first, first + 1, and so on.
std::vector<int> counting(size_t count, int first = 0);
// Bytes with no period that a misplaced copy could match.
std::vector<unsigned char> noise(size_t count, unsigned seed);

// The index of the first difference, or -1. Catch2 would print both vectors whole.
template <typename T>
long first_difference(const std::vector<T>& actual, const std::vector<T>& expected) {
  if (actual.size() == expected.size() && !memcmp(actual.data(), expected.data(), actual.size() * sizeof(T)))
    return -1;
  return std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end()).first - actual.begin();
}
#define REQUIRE_SAME(...) REQUIRE(first_difference(__VA_ARGS__) == -1)

// Device memory that counts up from `first`. The caller frees it.
int* new_counting(size_t count, int first = 0);
std::vector<int> read_ints(const void* device, size_t count);
int read_int(const void* device);

int device_count();
hipDeviceProp_t properties(int device = 0);
// Such as "gfx908".
std::string gpu_name();
size_t free_memory();
// The free memory, as a start from which every further allocation shows in full. Under Linux 6.1 the figure
// is the less of two, and the one that follows device memory starts a few MiB above the other.
size_t free_memory_baseline();
// Requires that so much becomes free. Linux 6.12 wipes freed memory first, in the background.
void require_free_memory_reaches(size_t bytes);
hipPointerAttribute_t attributes_of(const void* address);
hipMemoryType memory_type_of(const void* address);
void skip_unless_two_gpus();
void skip_unless_peers();

// Runs a small job from allocation to result: after a refused call, the runtime must still work.
void require_gpu_works();

// A module file or plug-in built from fixtures/module.hip.
std::string fixture_path(const std::string& name);
std::string fixture_bytes(const std::string& name);
