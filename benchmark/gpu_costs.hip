// What a workload costs the GPU, by the simulator's counters. It uses only HIP's C ABI, so it runs on any
// runtime. Each figure is for a whole batch, with the wait at its end.
//
//     gpu_costs launches|graph|scratch|copies|pipeline|ipc [spin]
//
// With `spin`, a thread that waits never sleeps. Otherwise each runtime waits in its default way.
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>

#include "measure_hip.h"

__global__ void store(int* values, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = index;
}

// The index is not known to the compiler, so the array lies in scratch memory.
template <int Bytes>
__global__ void use_scratch(int* values, int index) {
  volatile int own[Bytes / sizeof(int)];
  own[index] = index;
  if (own[index] != index) *values = 1;
}

namespace {

constexpr size_t KiB = 1 << 10, MiB = 1 << 20;
constexpr int kGroupSize = 64;

constexpr const char* kCounters[] = {"packets",         "sdma_packets",        "acquires",
                                     "releases",        "system_acquires",     "system_releases",
                                     "interrupts",      "host_argument_bytes", "host_signal_bytes",
                                     "host_code_bytes", "scratch_waves",       "wave_instructions",
                                     "wave_accesses"};

// Counts batches of `calls` calls. The first is left out, since it loads code and makes queues.
template <class Call>
void count(const std::string& name, int calls, Call call) {
  auto batch = [&] {
    for (int i = 0; i < calls; i++) call();
    drain();
    // A signal's interrupt follows the change of its value, and so may follow the end of the wait.
    usleep(2000);
  };
  batch();
  Figures figures(name);
  for (int done = 0; done < kCountedBatches; done++) {
    std::map<const char*, double> before;
    for (const char* figure : kCounters) before[figure] = counter(figure);
    batch();
    for (const char* figure : kCounters) figures.add(figure, counter(figure) - before[figure]);
  }
  figures.add("queues", counter("queues_created"));
}

bool spins = false;

// This is each workload's first call.
hipStream_t new_stream() {
  if (spins) CHECK(hipSetDeviceFlags(hipDeviceScheduleSpin));
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  return stream;
}

hipEvent_t new_event(unsigned flags = 0) {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming | flags));
  return event;
}

char* on_device(size_t bytes) {
  char* memory;
  CHECK(hipMalloc(&memory, bytes));
  return memory;
}

char* pinned(size_t bytes) {
  char* memory;
  CHECK(hipHostMalloc(&memory, bytes));
  return memory;
}

void launch(hipStream_t stream, char* values) {
  store<<<1, kGroupSize, 0, stream>>>(reinterpret_cast<int*>(values), kGroupSize);
}

void launches() {
  hipStream_t stream = new_stream();
  char* values = on_device(KiB);
  count("100 launches", 100, [&] { launch(stream, values); });
  count("20 launches, each awaited", 20, [&] {
    launch(stream, values);
    CHECK(hipStreamSynchronize(stream));
  });
}

void graph() {
  hipStream_t stream = new_stream();
  char* values = on_device(KiB);
  hipGraph_t chain;
  hipGraphExec_t executable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < 20; i++) launch(stream, values);
  CHECK(hipStreamEndCapture(stream, &chain));
  CHECK(hipGraphInstantiate(&executable, chain, nullptr, nullptr, 0));
  count("5 graphs of 20 kernels", 5, [&] { CHECK(hipGraphLaunch(executable, stream)); });
}

// The grid fills the GPU, so that no runtime has a reason to give scratch to fewer waves than it can.
void scratch() {
  hipStream_t stream = new_stream();
  auto* values = reinterpret_cast<int*>(on_device(KiB));
  hipDeviceProp_t device;
  CHECK(hipGetDeviceProperties(&device, 0));
  int groups = device.multiProcessorCount * device.maxThreadsPerMultiProcessor / kGroupSize;
  count("256 B of scratch", 1, [&] { use_scratch<256><<<groups, kGroupSize, 0, stream>>>(values, 0); });
  count("16 KiB of scratch", 1, [&] { use_scratch<16 * KiB><<<groups, kGroupSize, 0, stream>>>(values, 0); });
}

void copies() {
  constexpr int kCalls = 4;
  constexpr size_t kRoom = MiB + 4 * KiB;
  hipStream_t stream = new_stream();
  char *device = on_device(kRoom), *other = on_device(kRoom), *host = pinned(kRoom);
  auto* pageable = static_cast<char*>(std::aligned_alloc(4 * KiB, kRoom));
  std::fill_n(pageable, kRoom, 1);
  struct Route {
    std::string name;
    char *to, *from;
  };
  const Route routes[] = {{"device to device", other, device},
                          {"pinned to device", device, host},
                          {"device to pinned", host, device},
                          {"pageable to device", device, pageable},
                          {"device to pageable", pageable, device}};
  const std::pair<std::string, size_t> sizes[] = {
      {"256 B", 256}, {"4 KiB", 4 * KiB}, {"64 KiB", 64 * KiB}, {"1 MiB", MiB}};
  for (const auto& size : sizes) {
    for (size_t alignment : {256, 4, 1}) {
      std::string shape = ", " + size.first + " aligned to " + std::to_string(alignment);
      size_t bytes = size.second;
      // The two ends are off by different amounts, so no first few bytes can align both.
      size_t to = alignment, from = 3 * alignment;
      count("4 fills" + shape, kCalls, [&] { CHECK(hipMemsetAsync(device + to, 7, bytes, stream)); });
      for (const Route& route : routes) {
        count("4 copies, " + route.name + shape, kCalls, [&] {
          CHECK(hipMemcpyAsync(route.to + to, route.from + from, bytes, hipMemcpyDefault, stream));
        });
      }
    }
  }
  std::free(pageable);
}

// One stream uploads into two buffers in turn, and the other runs a kernel on each.
void pipeline() {
  constexpr size_t kBytes = MiB;
  hipStream_t uploads = new_stream(), kernels = new_stream();
  char *host = pinned(kBytes), *buffers[] = {on_device(kBytes), on_device(kBytes)};
  hipEvent_t filled[] = {new_event(), new_event()}, used[] = {new_event(), new_event()};
  int turn = 0;
  count("20 steps of a two-stream pipeline", 20, [&] {
    turn ^= 1;
    CHECK(hipStreamWaitEvent(uploads, used[turn], 0));
    CHECK(hipMemcpyAsync(buffers[turn], host, kBytes, hipMemcpyHostToDevice, uploads));
    CHECK(hipEventRecord(filled[turn], uploads));
    CHECK(hipStreamWaitEvent(kernels, filled[turn], 0));
    launch(kernels, buffers[turn]);
    CHECK(hipEventRecord(used[turn], kernels));
  });
}

// What two processes share: their events' handles, and how many turns each has taken.
struct Table {
  hipIpcEventHandle_t events[2];
  std::atomic<long> turns[2];
  std::atomic<bool> is_over;
};

// Each process in turn waits for the other's event, runs a kernel and records its own. Both are counted.
void ipc() {
  auto& table = *static_cast<Table*>(
      mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int self = fork() == 0, other = 1 - self;
  auto await_other = [&](long turn) {
    while (table.turns[other] < turn && !table.is_over) usleep(20);
    return !table.is_over;
  };
  hipStream_t stream = new_stream();
  char* values = on_device(KiB);
  hipEvent_t own = new_event(hipEventInterprocess), others;
  CHECK(hipIpcGetEventHandle(&table.events[self], own));
  await_other(++table.turns[self]);
  CHECK(hipIpcOpenEventHandle(&others, table.events[other]));
  auto serve = [&] {
    launch(stream, values);
    CHECK(hipEventRecord(own, stream));
    return ++table.turns[self];
  };
  if (self == 1) {
    for (; await_other(table.turns[self] + 1); serve()) CHECK(hipStreamWaitEvent(stream, others, 0));
    drain();
    return;
  }
  // AMD's 7.2.4 waits for an event through the 30 records of all the batches, but fails before the 60th.
  count("5 round trips of IPC events", 5, [&] {
    await_other(serve());
    CHECK(hipStreamWaitEvent(stream, others, 0));
  });
  table.is_over = true;
  wait(nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  std::map<std::string, void (*)()> workloads = {{"launches", launches}, {"graph", graph},
                                                 {"scratch", scratch},   {"copies", copies},
                                                 {"pipeline", pipeline}, {"ipc", ipc}};
  spins = argc == 3 && std::string(argv[2]) == "spin";
  if (argc != 2 + spins || !workloads.count(argv[1])) {
    std::fprintf(stderr, "usage: gpu_costs launches|graph|scratch|copies|pipeline|ipc [spin]\n");
    return 2;
  }
  workloads[argv[1]]();
}
