// What HIP calls cost the host. It uses only HIP's C ABI, so it runs on any runtime.
//
//     host_costs calls|early-calls|doorbells|growth|threads|ipc|pipelining
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>

#include "measure_hip.h"

__global__ void empty() {}

// It reads its geometry, as real kernels do, so a launch must write the hidden arguments too.
__global__ void store(int* values, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = index;
}

namespace {

constexpr size_t KiB = 1 << 10, MiB = 1 << 20;

hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  return stream;
}

hipEvent_t new_event(unsigned flags) {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, flags));
  return event;
}

hipEvent_t new_ipc_event(hipIpcEventHandle_t* handle) {
  hipEvent_t event = new_event(hipEventDisableTiming | hipEventInterprocess);
  CHECK(hipIpcGetEventHandle(handle, event));
  return event;
}

void* on_device(size_t bytes) {
  void* memory;
  CHECK(hipMalloc(&memory, bytes));
  return memory;
}

void* pinned(size_t bytes) {
  void* memory;
  CHECK(hipHostMalloc(&memory, bytes));
  return memory;
}

void launch(hipStream_t stream) { empty<<<1, 1, 0, stream>>>(); }
void launch_with_arguments(hipStream_t stream) { store<<<1, 64, 0, stream>>>(nullptr, 0); }

void malloc_and_free(size_t bytes) { CHECK(hipFree(on_device(bytes))); }

void upload(void* to, const void* from, hipStream_t stream) {
  CHECK(hipMemcpyAsync(to, from, 4 * KiB, hipMemcpyHostToDevice, stream));
}

hipGraphExec_t new_chain(int nodes, hipStream_t stream, void (*add_node)(hipStream_t) = launch) {
  hipGraph_t graph;
  hipGraphExec_t exec;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int node = 0; node < nodes; node++) add_node(stream);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  return exec;
}

void measure_graph(const std::string& name, int nodes, hipStream_t stream,
                   void (*add_node)(hipStream_t) = launch) {
  hipGraphExec_t exec = new_chain(nodes, stream, add_node);
  measure(name, std::max(500 / nodes, 1), [&] { CHECK(hipGraphLaunch(exec, stream)); }, nodes);
}

// The simulator polls doorbells, so it sees them all only while it is awake. Each launch keeps it so.
void doorbells() {
  hipStream_t stream = new_stream();
  hipGraphExec_t exec = new_chain(500, stream);
  Figures figures("chain of 500 kernels");
  for (int batch = 0; batch < kBatches; batch++) {
    double before = counter("doorbells");
    for (int time = 0; time < 10; time++) {
      CHECK(hipGraphLaunch(exec, stream));
      CHECK(hipStreamSynchronize(stream));
    }
    figures.add("doorbells", (counter("doorbells") - before) / 10);
  }
}

void plainest_calls(hipStream_t stream) {
  static char pageable[4 * KiB];
  hipEvent_t timed = new_event(hipEventDefault);
  void *device = on_device(4 * MiB), *host = pinned(4 * KiB);
  measure("launch", 500, [&] { launch(stream); });
  measure("launch, null stream", 500, [&] { launch(nullptr); });
  measure("launch and synchronise", 100, [&] {
    launch(stream);
    CHECK(hipStreamSynchronize(stream));
  });
  measure("event record", 200, [&] { CHECK(hipEventRecord(timed, stream)); });
  measure("malloc and free, 4 KiB", 200, [] { malloc_and_free(4 * KiB); });
  measure("malloc and free, 64 MiB", 20, [] { malloc_and_free(64 * MiB); });
  measure("stream create and destroy", 20, [] { CHECK(hipStreamDestroy(new_stream())); });
  measure("copy 4 KiB, pinned", 200, [&] { upload(device, host, stream); });
  measure("copy 4 KiB, pageable", 100, [&] { upload(device, pageable, stream); });
  measure_graph("graph node", 100, stream);
}

void early_calls() {
  timing = kEarly;
  plainest_calls(new_stream());
}

void calls() {
  hipStream_t stream = new_stream();
  plainest_calls(stream);
  std::vector<char> on_heap(4 * KiB);
  void* mapped = mmap(nullptr, 4 * KiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* device = on_device(4 * MiB);
  measure("launch, with arguments", 500, [&] { launch_with_arguments(stream); });
  measure("launch, new grid each time", 500,
          [&, blocks = 0]() mutable { store<<<++blocks % 64 + 1, 64, 0, stream>>>(nullptr, 0); });
  measure("copy 4 KiB, from the heap", 100, [&] { upload(device, on_heap.data(), stream); });
  measure("copy 4 KiB, from a mapping", 100, [&] { upload(device, mapped, stream); });
  measure_graph("graph node, with arguments", 100, stream, launch_with_arguments);
}

void growth() {
  hipStream_t stream = new_stream();
  void* host = pinned(4 * KiB);
  std::vector<void*> live;
  for (size_t count : {1'000, 100'000}) {
    while (live.size() < count) live.push_back(on_device(4 * KiB));
    std::string at = " at " + std::to_string(count) + " allocations";
    size_t turn = 0;
    measure("malloc and free" + at, 200, [] { malloc_and_free(4 * KiB); });
    measure("copy" + at, 200, [&] { upload(live[turn++ % 500 * (count / 500)], host, stream); });
  }
  std::vector<hipStream_t> streams = {stream};
  for (size_t count : {10, 1'000}) {
    while (streams.size() < count) {
      streams.push_back(new_stream());
      launch(streams.back());
    }
    std::string at = " at " + std::to_string(count) + " streams";
    measure("launch" + at, 500, [&] { launch(stream); });
    measure("launch, null stream" + at, 500, [&] { launch(nullptr); });
    measure("device synchronise" + at, 200, [] { CHECK(hipDeviceSynchronize()); });
  }
  for (int nodes : {100, 10'000})
    measure_graph("graph node at " + std::to_string(nodes) + " nodes", nodes, stream);
}

// By each thread's own CPU time, so that the number of cores does not matter.
void threads() {
  constexpr int kLaunches = 1000, kThreads = 4;
  // Both rows fill four queues, so that they differ only in whether the threads take turns.
  for (int at_once : {1, kThreads}) {
    Figures figures("launch at " + std::to_string(at_once) + " threads");
    std::mutex turn;
    std::vector<hipStream_t> streams(kThreads);
    std::generate(streams.begin(), streams.end(), new_stream);
    for (int batch = 0; batch < 4 * kBatches; batch++) {
      std::vector<double> spent(kThreads);
      std::vector<std::thread> workers;
      std::atomic<int> ready = 0;
      for (int index = 0; index < kThreads; index++) {
        workers.emplace_back([&, index] {
          launch(streams[index]);
          for (ready++; ready < kThreads;) std::this_thread::yield();
          auto own_turn = at_once == 1 ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
          double start = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
          for (int done = 0; done < kLaunches; done++) launch(streams[index]);
          spent[index] = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - start;
        });
      }
      for (std::thread& worker : workers) worker.join();
      CHECK(hipDeviceSynchronize());
      for (double time : spent) figures.add("ns", time / kLaunches);
    }
  }
}

// What two processes share: the exporter's handles, and how many turns each has taken.
struct Table {
  hipIpcMemHandle_t memory;
  hipIpcEventHandle_t events[2];
  std::atomic<long> turns[2];
  std::atomic<bool> is_over;
};

void ipc() {
  auto& table = *static_cast<Table*>(
      mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int self = fork() == 0, other = 1 - self;
  auto await_other = [&](long turn) {
    while (table.turns[other] < turn && !table.is_over) std::this_thread::yield();
    return !table.is_over;
  };
  hipStream_t stream = new_stream();
  hipEvent_t own = new_ipc_event(&table.events[self]), others;
  if (self == 1) CHECK(hipIpcGetMemHandle(&table.memory, on_device(4 * MiB)));
  await_other(++table.turns[self]);
  CHECK(hipIpcOpenEventHandle(&others, table.events[other]));
  auto serve = [&] {
    launch(stream);
    CHECK(hipEventRecord(own, stream));
    return ++table.turns[self];
  };
  if (self == 1) {
    for (; await_other(table.turns[self] + 1); serve()) CHECK(hipEventSynchronize(others));
    return;
  }
  hipIpcEventHandle_t unused;
  hipEvent_t shared = new_ipc_event(&unused);
  measure("launch and IPC event record", 30, [&] {
    launch(stream);
    CHECK(hipEventRecord(shared, stream));
  });
  measure("malloc, IPC export and free, 4 MiB", 20, [] {
    hipIpcMemHandle_t handle;
    void* memory = on_device(4 * MiB);
    CHECK(hipIpcGetMemHandle(&handle, memory));
    CHECK(hipFree(memory));
  });
  measure("IPC open and close", 20, [&] {
    void* memory;
    CHECK(hipIpcOpenMemHandle(&memory, table.memory, hipIpcMemLazyEnablePeerAccess));
    CHECK(hipIpcCloseMemHandle(memory));
  });
  measure("IPC event round trip", 10, [&] {
    await_other(serve());
    CHECK(hipEventSynchronize(others));
  });
  table.is_over = true;
  wait(nullptr);
}

// A pageable copy is both of the others. It overlaps them if it takes less than their sum.
void pipelining() {
  constexpr size_t kBytes = 64 * MiB;
  std::vector<char> pageable(kBytes, 1);
  void *device = on_device(kBytes), *host = pinned(kBytes);
  measure("64 MiB, pageable to pinned", 1, [&] { std::memcpy(host, pageable.data(), kBytes); });
  measure("64 MiB, pinned to device", 1,
          [&] { CHECK(hipMemcpy(device, host, kBytes, hipMemcpyHostToDevice)); });
  measure("64 MiB, pageable to device", 1,
          [&] { CHECK(hipMemcpy(device, pageable.data(), kBytes, hipMemcpyHostToDevice)); });
}

}  // namespace

int main(int argc, char** argv) {
  std::map<std::string, void (*)()> groups = {{"calls", calls},          {"early-calls", early_calls},
                                              {"doorbells", doorbells},  {"growth", growth},
                                              {"threads", threads},      {"ipc", ipc},
                                              {"pipelining", pipelining}};
  if (argc != 2 || !groups.count(argv[1])) {
    std::fprintf(stderr, "usage: host_costs calls|early-calls|doorbells|growth|threads|ipc|pipelining\n");
    return 2;
  }
  groups[argv[1]]();
}
