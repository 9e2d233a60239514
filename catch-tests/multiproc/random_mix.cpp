// Seeded random work in which features meet, with every byte checked against a model.
//
// Two processes have three threads each. A thread moves its blocks among its streams, by events and by
// waits on the host. It takes them from pools, runs graphs over them, fills its queues, trades them with a
// peer process, and has that peer killed while work is in flight.
#include <deque>
#include <random>
#include <thread>

#include "mortal_peer.h"

#if HIP_VERSION_MAJOR >= 6
namespace {

constexpr int kProcesses = 2, kThreads = 3;
using Request = PeerSlot::Request;

// Keeps a kernel running until it is opened. It opens by itself in the end, because past the limit of
// queues another thread's work may be behind it.
class TimedGate {
 public:
  TimedGate(hipStream_t stream, int* word, double seconds) : word_(word) {
    *word_ = 0;
    EXPECT_OK(launch(spin_until_set, one_thread(stream), word_));
    timer_ = std::thread([this, seconds] {
      for (Stopwatch watch; !is_open() && watch.seconds() < seconds;) usleep(500);
      open();
    });
  }
  ~TimedGate() { open(), timer_.join(); }
  bool is_open() const { return __atomic_load_n(word_, __ATOMIC_ACQUIRE); }
  void open() { __atomic_store_n(word_, 1, __ATOMIC_RELEASE); }

 private:
  int* word_;
  std::thread timer_;
};

class Mixer {
 public:
  Mixer(unsigned seed, int device, PeerSlot& peer) : random_(seed), device_(device), peer_(peer) {
    EXPECT_OK(hipSetDevice(device));
    for (hipStream_t& stream : streams_) create(stream);
    EXPECT_OK(hipEventCreate(&event_));
    EXPECT_OK(hipEventCreateWithFlags(&shared_event_, hipEventInterprocess | hipEventDisableTiming));
    EXPECT_OK(hipIpcGetEventHandle(&peer_.client_event, shared_event_));
    EXPECT_OK(hipHostMalloc(&gate_word_, sizeof(int), hipHostMallocCoherent));
    EXPECT_OK(hipHostMalloc(&staging_, kMostInts * sizeof(int)));
    for (Block& block : blocks_) allocate(block);
    meet_peer();
  }

  void step() {
    Block &block = blocks_[below(kBlocks)], &other = blocks_[below(kBlocks)];
    if (below(150) == 0) return fill_queue(block);
    if (below(60) == 0) return lose_peer(block);
    switch (below(12)) {
      case 0: return check(block), release(block), allocate(block);
      case 1: return upload(block);
      case 2: return copy_between(block, other);
      case 3:
      case 4: return add_to(block);
      case 5:
      case 6: return hand_over(block, below(kStreams));
      case 7: return run_graph(block, other);
      case 8: return trade_with_peer(block);
      case 9: return write_on_host(block);
      case 10: return EXPECT_OK(delay(stream_of(block), below(3)));
      default: return check(block);
    }
  }

  // However short the run, these happen once.
  void step_through_rare_events() { fill_queue(blocks_[0]), lose_peer(blocks_[1]); }

  void finish() {
    for (Block& block : blocks_) check(block), release(block);
    for (hipStream_t stream : streams_) {
      EXPECT_OK(hipStreamSynchronize(stream));
      EXPECT_OK(hipStreamDestroy(stream));
    }
    EXPECT_OK(hipIpcCloseMemHandle(peer_block_));
    peer_.ask(Request::kill);
    for (hipEvent_t event : {event_, shared_event_, peer_event_}) EXPECT_OK(hipEventDestroy(event));
    EXPECT_OK(hipHostFree(gate_word_));
    EXPECT_OK(hipHostFree(staging_));
  }

 private:
  static constexpr int kBlocks = 6, kStreams = 3;
  // Enough for a copy engine to be used. Kernels touch fewer, to stay quick.
  static constexpr size_t kMostInts = 64 * 1024, kMostByKernel = 500;

  enum class Kind { device, pooled, cached_on_host };
  struct Block {
    int* data;
    Kind kind;
    // The stream that all its pending work is ordered before.
    size_t stream;
    std::vector<int> model;
    size_t bytes() const { return model.size() * sizeof(int); }
  };

  size_t below(size_t limit) { return random_() % limit; }
  hipStream_t stream_of(const Block& block) const { return streams_[block.stream]; }
  static int by_kernel(const Block& block) { return std::min(block.model.size(), kMostByKernel); }
  static void create(hipStream_t& stream) {
    EXPECT_OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  }

  static int* allocate_in(hipStream_t stream, size_t bytes) {
    void* data;
    EXPECT_OK(hipMallocAsync(&data, bytes, stream));
    return static_cast<int*>(data);
  }

  void allocate(Block& block) {
    block.model.resize(below(2) ? 1 + below(kMostInts) : 1 + below(1000));
    block.kind = below(2) ? Kind::pooled : below(3) ? Kind::device : Kind::cached_on_host;
    block.stream = below(kStreams);
    // Spare room makes some blocks large without making them slow to check.
    size_t bytes = block.bytes() + (below(4) == 0 ? below(8 * MiB) : 0);
    if (block.kind == Kind::pooled) block.data = allocate_in(stream_of(block), bytes);
    if (block.kind == Kind::device) EXPECT_OK(hipMalloc(&block.data, bytes));
    if (block.kind == Kind::cached_on_host)
      EXPECT_OK(hipHostMalloc(&block.data, block.bytes(), hipHostMallocNonCoherent));
    upload(block);
  }

  void release(Block& block) {
    // Work that is still queued at the free would spoil the memory's next user if it were reused too soon.
    add_to(block);
    if (block.kind == Kind::pooled) EXPECT_OK(hipFreeAsync(block.data, stream_of(block)));
    if (block.kind == Kind::device) EXPECT_OK(hipFree(block.data));
    if (block.kind == Kind::cached_on_host) EXPECT_OK(hipHostFree(block.data));
  }

  // Waits on the host for a stream's work so far, in one of the ways that programs do.
  void wait_on_host(hipStream_t stream) {
    auto poll = [](const std::function<hipError_t()>& query) {
      hipError_t status;
      poll_until([&] { return (status = query()) != hipErrorNotReady; }, "the work never finished");
      EXPECT_OK(status);
    };
    switch (below(4)) {
      case 0: return EXPECT_OK(hipStreamSynchronize(stream));
      case 1: return poll([&] { return hipStreamQuery(stream); });
      case 2: return EXPECT_OK(hipEventRecord(event_, stream)), EXPECT_OK(hipEventSynchronize(event_));
      default: return EXPECT_OK(hipEventRecord(event_, stream)), poll([&] { return hipEventQuery(event_); });
    }
  }

  void hand_over(Block& block, size_t stream) {
    if (stream == block.stream) return;
    if (below(2)) {
      wait_on_host(stream_of(block));
    } else {
      EXPECT_OK(hipEventRecord(event_, stream_of(block)));
      EXPECT_OK(hipStreamWaitEvent(streams_[stream], event_, 0));
    }
    block.stream = stream;
  }

  void upload(Block& block) {
    block.model = counting(block.model.size(), below(1000000));
    bool is_pinned = below(2);
    if (is_pinned) memcpy(staging_, block.model.data(), block.bytes());
    int* source = is_pinned ? staging_ : block.model.data();
    EXPECT_OK(hipMemcpyAsync(block.data, source, block.bytes(), hipMemcpyDefault, stream_of(block)));
    if (is_pinned) wait_on_host(stream_of(block));
  }

  void write_on_host(Block& block) {
    if (block.kind != Kind::cached_on_host) return;
    wait_on_host(stream_of(block));
    block.data[0] = block.model[0] = below(1000000);
    block.stream = below(kStreams);
  }

  void add_to(Block& block) {
    int count = by_kernel(block), amount = below(100);
    EXPECT_OK(launch(add, threads(count, stream_of(block)), block.data, count, amount));
    add_in_model(block, count, amount);
  }

  static void add_in_model(Block& block, int count, int amount) {
    for (int i = 0; i < count; i++) block.model[i] += amount;
  }

  void copy_between(Block& to, Block& from) {
    if (&to == &from) return;
    hand_over(from, to.stream);
    size_t bytes = std::min(to.bytes(), from.bytes());
    EXPECT_OK(hipMemcpyAsync(to.data, from.data, bytes, hipMemcpyDefault, stream_of(to)));
    memcpy(to.model.data(), from.model.data(), bytes);
  }

  void check(const Block& block) {
    std::vector<int> actual(block.model.size());
    EXPECT_OK(hipMemcpyAsync(actual.data(), block.data, block.bytes(), hipMemcpyDefault, stream_of(block)));
    wait_on_host(stream_of(block));
    EXPECT(actual == block.model);
  }

  template <typename... Parameters>
  static hipGraphNode_t add_kernel(hipGraph_t graph, hipGraphNode_t after, void (*kernel)(Parameters...),
                                   typename Exactly<Parameters>::Type... arguments) {
    void* addresses[] = {&arguments...};
    hipKernelNodeParams parameters = {};
    parameters.func = reinterpret_cast<void*>(kernel);
    parameters.gridDim = threads(kMostByKernel).grid;
    parameters.blockDim = threads(kMostByKernel).block;
    parameters.kernelParams = addresses;
    hipGraphNode_t node;
    EXPECT_OK(hipGraphAddKernelNode(&node, graph, &after, 1, &parameters));
    return node;
  }

  // Adds a branch that passes a block through temporaries, and returns what it adds to the block.
  int add_branch(hipGraph_t graph, const Block& block) {
    int count = by_kernel(block), total = 0;
    hipGraphNode_t last;
    EXPECT_OK(hipGraphAddEmptyNode(&last, graph, nullptr, 0));
    for (int layers = 1 + below(3); layers > 0; layers--) {
      hipMemAllocNodeParams temporary = {};
      temporary.poolProps.allocType = hipMemAllocationTypePinned;
      temporary.poolProps.location = {hipMemLocationTypeDevice, device_};
      temporary.bytesize = count * sizeof(int) + below(4 * MiB);
      hipGraphNode_t allocated;
      EXPECT_OK(hipGraphAddMemAllocNode(&allocated, graph, &last, 1, &temporary));
      int *values = static_cast<int*>(temporary.dptr), amount = below(100);
      hipGraphNode_t node = add_kernel(graph, allocated, copy, values, block.data, count);
      node = add_kernel(graph, node, add, values, count, amount);
      node = add_kernel(graph, node, copy, block.data, values, count);
      EXPECT_OK(hipGraphAddMemFreeNode(&last, graph, &node, 1, values));
      total += amount;
    }
    return total;
  }

  // The graph is destroyed while it may still be running.
  void run_graph(Block& first, Block& second) {
    if (&first == &second) return;
    hand_over(second, first.stream);
    hipGraph_t graph;
    hipGraphExec_t exec;
    EXPECT_OK(hipGraphCreate(&graph, 0));
    int first_amount = add_branch(graph, first), second_amount = add_branch(graph, second);
    EXPECT_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    for (int launches = 1 + below(2); launches > 0; launches--) {
      EXPECT_OK(hipGraphLaunch(exec, stream_of(first)));
      add_in_model(first, by_kernel(first), first_amount);
      add_in_model(second, by_kernel(second), second_amount);
    }
    EXPECT_OK(hipGraphExecDestroy(exec));
    EXPECT_OK(hipGraphDestroy(graph));
  }

  // Another thread launches more than a queue holds, while this one asks whether the stream is done.
  void fill_queue(Block& block) {
    constexpr int kLaunches = 4200;
    hipStream_t stream = stream_of(block);
    wait_on_host(stream);
    TimedGate gate(stream, gate_word_, 2 * kPromptSeconds);
    if (below(2)) EXPECT_OK(delay(stream, 1));
    std::atomic<int> launched = 0;
    hipError_t status = hipSuccess;
    std::thread launcher([&] {
      (void)hipSetDevice(device_);
      for (; launched < kLaunches && status == hipSuccess; launched++)
        status = launch(mix_in, one_thread(stream), reinterpret_cast<unsigned*>(block.data), launched);
    });
    bool was_busy = true;
    for (int seen = -1; seen != launched; sleep_ms(10)) {
      seen = launched;
      was_busy &= hipStreamQuery(stream) == hipErrorNotReady;
    }
    bool a_query_blocked = gate.is_open();
    gate.open();
    launcher.join();
    EXPECT(was_busy && !a_query_blocked);
    EXPECT_OK(status);
    for (int i = 0; i < kLaunches; i++) block.model[0] = mixed(block.model[0], i);
    // The gate's kernel must have seen the word before the next gate clears it.
    wait_on_host(stream);
  }

  void meet_peer() {
    peer_.device = below(4) == 0 && can_reach_device_0() ? 0 : device_;
    peer_.ask(Request::start);
    EXPECT_OK(hipIpcOpenEventHandle(&peer_event_, peer_.peer_event));
    void* address;
    EXPECT_OK(hipIpcOpenMemHandle(&address, peer_.block, hipIpcMemLazyEnablePeerAccess));
    peer_block_ = static_cast<int*>(address);
    peer_block_stream_ = 0;
  }

  bool can_reach_device_0() const {
    int is_peer = 0;
    if (device_ != 0) EXPECT_OK(hipDeviceCanAccessPeer(&is_peer, device_, 0));
    return is_peer;
  }

  // Copies the start of a block to the peer's, has the peer change it, and copies it back.
  void trade_with_peer(Block& block) {
    size_t count = std::min<size_t>(block.model.size(), PeerSlot::kCount), bytes = count * sizeof(int);
    hand_over(block, peer_block_stream_);
    EXPECT_OK(hipMemcpyAsync(peer_block_, block.data, bytes, hipMemcpyDefault, stream_of(block)));
    EXPECT_OK(hipEventRecord(shared_event_, stream_of(block)));
    peer_.amount = below(1000);
    if (below(2)) {
      peer_.ask(Request::add);
      add_in_model(block, std::min<int>(count, PeerSlot::kAdded), peer_.amount);
    } else {
      peer_.ask(Request::upload);
      memcpy(block.model.data(), counting(count, peer_.amount).data(), bytes);
    }
    block.stream = peer_block_stream_ = below(kStreams);
    EXPECT_OK(below(2) ? hipStreamWaitEvent(stream_of(block), peer_event_, 0)
                       : hipEventSynchronize(peer_event_));
    EXPECT_OK(hipMemcpyAsync(block.data, peer_block_, bytes, hipMemcpyDefault, stream_of(block)));
  }

  // Before the wait for the peer, a kernel is running. Behind it are work, a free and a close.
  void lose_peer(Block& block) {
    wait_on_host(stream_of(block));
    wait_on_host(streams_[peer_block_stream_]);
    peer_.ask(Request::hang);
    hipStream_t doomed;
    create(doomed);
    size_t bytes = kMostByKernel * sizeof(int) + below(MiB);
    int *freed = allocate_in(doomed, bytes), *unrelated = allocate_in(stream_of(block), sizeof(int));
    Block taken = {nullptr, Kind::pooled, below(kStreams), std::vector<int>(kMostByKernel)};
    {
      TimedGate gate(doomed, gate_word_, 1);
      EXPECT_OK(launch(fill, threads(kMostByKernel, doomed), freed, kMostByKernel, -1000));
      EXPECT_OK(launch(add, one_thread(doomed), peer_block_, 1, 1));
      EXPECT_OK(hipStreamWaitEvent(doomed, peer_event_, 0));
      EXPECT_OK(launch(add, one_thread(doomed), block.data, 1, 1));
      EXPECT_OK(hipFreeAsync(freed, doomed));
      EXPECT_OK(hipEventRecord(event_, doomed));
      EXPECT_OK(hipIpcCloseMemHandle(peer_block_));
      peer_.ask(Request::kill);
      poll_until([&] { return hipEventQuery(event_) == hipErrorLaunchFailure; }, "the death went unnoticed");
      taken.data = allocate_in(stream_of(taken), bytes);
      upload(taken);
      sleep_ms(below(5));
    }
    // This waits for the kernels before the dropped work.
    EXPECT_OK(hipFree(unrelated));
    EXPECT_FAILS(below(2) ? hipStreamQuery(doomed) : hipStreamSynchronize(doomed), hipErrorLaunchFailure);
    EXPECT_FAILS(hipStreamSynchronize(doomed), hipErrorLaunchFailure);
    check(taken), check(block), release(taken);
    EXPECT_OK(hipStreamDestroy(doomed));
    EXPECT_OK(hipEventDestroy(peer_event_));
    meet_peer();
  }

  std::mt19937 random_;
  int device_;
  PeerSlot& peer_;
  Block blocks_[kBlocks];
  hipStream_t streams_[kStreams];
  hipEvent_t event_, shared_event_, peer_event_;
  int *gate_word_, *staging_, *peer_block_;
  // The stream that last used the peer's block.
  size_t peer_block_stream_;
};

void run_round(unsigned seed, int steps, PeerSlot* peers) {
  int devices = device_count();
  std::vector<std::thread> running;
  for (int index = 0; index < kThreads; index++) {
    running.emplace_back([=] {
      try {
        Mixer mixer(seed * kThreads + index, index % devices, peers[index]);
        for (int step = 0; step < steps; step++) {
          if (step == steps / 2) mixer.step_through_rare_events();
          mixer.step();
        }
        mixer.finish();
      } catch (const std::runtime_error& error) {
        // At once, since the other threads may wait for what this one has left behind.
        std::printf("FAILED with seed %u in thread %d: %s\n", seed, index, error.what());
        std::fflush(stdout);
        _exit(1);
      }
    });
  }
  for (std::thread& thread : running) thread.join();
}

// The first rounds fill the runtime's caches; after them nothing may grow.
void run_rounds(unsigned process, int steps, double seconds, PeerSlot* peers) {
  Stopwatch watch;
  unsigned seed = process;
  do run_round(seed += kProcesses, steps, peers);
  while (watch.seconds() < seconds / 5);
  size_t resident = resident_bytes();
  long descriptors = open_descriptors();
  while (watch.seconds() < seconds) run_round(seed += kProcesses, steps, peers);
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(resident_bytes() < resident + 64 * MiB);
  REQUIRE(open_descriptors() <= descriptors + 4);
  std::printf("%u rounds of %d steps in each of %d threads\n", seed / kProcesses, steps, kThreads);
}

void run_processes(int steps, double seconds) {
  struct Shared {
    PeerSlot peers[kProcesses][kThreads];
  }& shared = new_shared<Shared>();
  PeerKeeper keepers[kProcesses][kThreads];
  std::deque<Child> mixers;
  for (int process = 0; process < kProcesses; process++)
    mixers.emplace_back([&] { run_rounds(process, steps, seconds, shared.peers[process]); });
  for (Child& mixer : mixers) {
    for (; mixer.is_running(); usleep(500)) {
      for (int process = 0; process < kProcesses; process++) {
        for (int index = 0; index < kThreads; index++)
          keepers[process][index].look_at(shared.peers[process][index]);
      }
    }
    mixer.finish();
  }
}

}  // namespace

TEST_CASE("streams, pools, graphs, full queues and dying peers mix at random", "[coxa][gfx908]") {
  run_processes(100, 0);
}

TEST_CASE("streams, pools, graphs, full queues and dying peers mix for ten minutes", "[coxa][long][gfx908]") {
  run_processes(500, 600);
}
#endif
