// Sixteen threads make seeded random calls, valid and not, and check every result against a model.
#include <mutex>
#include <random>
#include <thread>

#include "support/driver_upsets.h"
#include "support/expect.h"
#include "support/gpu.h"
#include "support/process.h"

namespace {

constexpr int kThreads = 16;

// One thread's blocks, with what each must hold. All work on them goes through one stream at a time.
class Caller {
 public:
  Caller(unsigned seed, int device) : random_(seed) {
    EXPECT_OK(hipSetDevice(device));
    EXPECT_OK(hipStreamCreate(&stream_));
    EXPECT_OK(hipEventCreate(&event_));
    for (Block& block : blocks_) allocate(block);
  }

  void step() {
    Block &block = blocks_[below(kBlocks)], &other = blocks_[below(kBlocks)];
    switch (below(12)) {
      case 0: return release(block), allocate(block);
      case 1: return upload(block);
      case 2: return set_bytes(block);
      case 3: return copy_between(block, other);
      case 4:
      case 5: return add_to(block);
      case 6: return change_stream();
      case 7: return call_host();
      case 8: return query();
      case 9: return misuse(block);
      default: return check(block);
    }
  }

  void finish() {
    for (Block& block : blocks_) check(block), release(block);
    EXPECT(calls_made_ == calls_queued_);
    EXPECT_OK(hipEventDestroy(event_));
    EXPECT_OK(hipStreamDestroy(stream_));
  }

 private:
  static constexpr int kBlocks = 6;
  struct Block {
    int* data;
    bool is_pinned;
    std::vector<int> model;
    size_t bytes() const { return model.size() * sizeof(int); }
  };

  size_t below(size_t limit) { return random_() % limit; }

  void allocate(Block& block) {
    block.model.resize(1 + below(1 << below(15)));
    block.is_pinned = below(4) == 0;
    // Spare room makes some blocks large without making them slow to check.
    size_t bytes = block.bytes() + (below(8) == 0 ? below(16 * MiB) : 0);
    EXPECT_OK(block.is_pinned ? hipHostMalloc(&block.data, block.bytes()) : hipMalloc(&block.data, bytes));
    upload(block);
  }

  void release(Block& block) { EXPECT_OK(block.is_pinned ? hipHostFree(block.data) : hipFree(block.data)); }

  void upload(Block& block) {
    block.model = counting(block.model.size(), below(1000000));
    EXPECT_OK(hipMemcpyWithStream(block.data, block.model.data(), block.bytes(), hipMemcpyDefault, stream_));
  }

  void set_bytes(Block& block) {
    size_t start = below(block.bytes()), bytes = below(block.bytes() - start + 1), value = below(64);
    EXPECT_OK(hipMemsetAsync(reinterpret_cast<char*>(block.data) + start, value, bytes, stream_));
    memset(reinterpret_cast<char*>(block.model.data()) + start, value, bytes);
  }

  void copy_between(Block& to, const Block& from) {
    if (&to == &from) return;
    size_t bytes = below(std::min(to.bytes(), from.bytes()) / sizeof(int) + 1) * sizeof(int);
    EXPECT_OK(hipMemcpyAsync(to.data, from.data, bytes, hipMemcpyDefault, stream_));
    memcpy(to.model.data(), from.model.data(), bytes);
  }

  void add_to(Block& block) {
    int count = std::min<size_t>(block.model.size(), 1 + below(1000)), amount = below(100);
    EXPECT_OK(launch(add, threads(count, stream_), block.data, count, amount));
    for (int i = 0; i < count; i++) block.model[i] += amount;
  }

  // The old stream may still have work, which the new one must wait for.
  void change_stream() {
    hipStream_t next;
    EXPECT_OK(hipStreamCreateWithPriority(&next, below(2), int(below(3)) - 1));
    EXPECT_OK(hipEventRecord(event_, stream_));
    EXPECT_OK(hipStreamWaitEvent(next, event_, 0));
    EXPECT_OK(hipStreamDestroy(stream_));
    stream_ = next;
  }

  void call_host() {
    auto count = [](hipStream_t, hipError_t, void* calls) { ++*static_cast<std::atomic<int>*>(calls); };
    EXPECT_OK(hipStreamAddCallback(stream_, count, &calls_made_, 0));
    calls_queued_++;
  }

  void query() {
    hipError_t status = below(2) ? hipStreamQuery(stream_) : hipEventQuery(event_);
    EXPECT(status == hipSuccess || status == hipErrorNotReady);
  }

  void misuse(Block& block) {
    void* junk = reinterpret_cast<void*>(0x1000 + 16 * below(1000));
    switch (below(7)) {
      case 0: return EXPECT(hipFree(junk) == hipErrorInvalidValue);
      case 1: return EXPECT(hipMemsetAsync(block.data, 0, 64 * MiB, stream_) == hipErrorInvalidValue);
      case 2: return EXPECT(hipStreamSynchronize(static_cast<hipStream_t>(junk)) != hipSuccess);
      case 3: return EXPECT(hipEventRecord(static_cast<hipEvent_t>(junk), stream_) != hipSuccess);
      case 4: return EXPECT(launch(add, {1, 2000, stream_}, block.data, 1, 1) != hipSuccess);
      case 5: return EXPECT(hipMalloc(&junk, size_t(1) << 50) == hipErrorOutOfMemory);
      default: return EXPECT(hipSetDevice(100) == hipErrorInvalidDevice);
    }
  }

  void check(const Block& block) {
    std::vector<int> actual(block.model.size());
    EXPECT_OK(hipMemcpyAsync(actual.data(), block.data, block.bytes(), hipMemcpyDefault, stream_));
    EXPECT_OK(hipStreamSynchronize(stream_));
    EXPECT(actual == block.model);
  }

  std::mt19937 random_;
  Block blocks_[kBlocks];
  hipStream_t stream_;
  hipEvent_t event_;
  std::atomic<int> calls_made_ = 0;
  int calls_queued_ = 0;
};

void run_round(unsigned round, int steps) {
  int devices = device_count();
  std::string failures[kThreads];
  std::vector<std::thread> running;
  for (int index = 0; index < kThreads; index++) {
    running.emplace_back([&, index] {
      try {
        // Not freed after a failure, when callbacks may still refer to it.
        auto* caller = new Caller(round * kThreads + index, index % devices);
        for (int step = 0; step < steps; step++) caller->step();
        caller->finish();
        delete caller;
      } catch (const std::runtime_error& error) {
        failures[index] =
            std::string(error.what()) + ", with the last error " + hipGetErrorName(hipGetLastError());
      }
    });
  }
  for (std::thread& thread : running) thread.join();
  CAPTURE(round);
  for (const std::string& failure : failures) REQUIRE(failure == "");
}

// The first rounds fill the runtime's pools; after them nothing may grow.
void run_rounds(int steps, double seconds) {
  Stopwatch watch;
  unsigned round = 0;
  do run_round(round++, steps);
  while (watch.seconds() < seconds / 5);
  size_t resident = resident_bytes(), vram = free_memory();
  long descriptors = open_descriptors();
  do run_round(round++, steps);
  while (watch.seconds() < seconds);
  // The real driver makes all of a pinned buffer resident, and the heap may keep 96 MiB of empty ones.
  size_t cached = is_in_guest() ? 96 * MiB : 0;
  REQUIRE(resident_bytes() < resident + 64 * MiB + cached);
  require_free_memory_reaches(vram - 256 * MiB);
  REQUIRE(open_descriptors() <= descriptors + 4);
}

}  // namespace

TEST_CASE("sixteen threads make random calls", "[coxa]") { run_rounds(100, 0); }

TEST_CASE("sixteen threads make random calls for ten minutes", "[coxa][long][gfx908]") {
  run_rounds(1000, 600);
}
