// Fork, exit and signals.
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/gpu.h"
#include "support/process.h"

TEST_CASE("counting devices does not spoil a later fork", "[coxa]") {
  REQUIRE(device_count() > 0);
  in_child(require_gpu_works);
  require_gpu_works();
}

TEST_CASE("after real use, a child's calls are refused and the parent is unharmed", "[coxa]") {
  Stream stream;
  Event event;
  Pinned pinned(1);
  DeviceArray<int> values(counting(100));
  KernelGate gate(stream);
  HIP_OK(launch(add, threads(100, stream), values.get(), 100, 1));
  in_child([&] {
    Captured messages;
    void* block;
    HIP_FAILS(hipMalloc(&block, 16), hipErrorNotInitialized);
    HIP_FAILS(launch(add, threads(100, stream), values.get(), 100, 1), hipErrorNotInitialized);
    HIP_FAILS(hipEventRecord(event, stream), hipErrorNotInitialized);
    HIP_FAILS(hipStreamSynchronize(stream), hipErrorNotInitialized);
    HIP_FAILS(hipFree(values.get()), hipErrorNotInitialized);
    REQUIRE_THAT(messages.text(), Mentions("fork"));
  });
  // A page that the fork had made copy-on-write would now part from the GPU's.
  pinned[0] = 4;
  gate.open();
  HIP_OK(launch(append_digit, one_thread(stream), pinned.get(), 2));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(pinned[0] == 42);
  REQUIRE_SAME(values.read(), counting(100, 1));
}

TEST_CASE("a fork while other threads are in the runtime leaves no lock held in the child", "[coxa]") {
  require_gpu_works();
  std::atomic<bool> is_done = false;
  std::thread busy([&] {
    for (void* block; !is_done && hipMalloc(&block, KiB) == hipSuccess;)
      (void)launch(nothing, one_thread()), (void)hipFree(block);
  });
  int unhappy = 0;
  for (int round = 0; round < 20; round++) {
    unhappy += 0 != Child([] {
                      void* block;
                      Captured quiet;
                      HIP_FAILS(hipMalloc(&block, 16), hipErrorNotInitialized);
                    }).wait();
  }
  is_done = true;
  busy.join();
  REQUIRE(unhappy == 0);
}

TEST_CASE("a program can run another while it uses the GPU") {
  DeviceArray<int> values(counting(100));
  REQUIRE(system("true") == 0);
  REQUIRE_SAME(values.read(), counting(100));
  require_gpu_works();
}

TEST_CASE("a process exits with a kernel running, a stream held and a thread waiting", "[coxa]") {
  in_child([] {
    auto *spinning = new Stream, *held = new Stream;
    new KernelGate(*spinning);
    new HostGate(*held);
    HIP_OK(launch(nothing, one_thread(*held)));
    std::thread([] { (void)hipDeviceSynchronize(); }).detach();
    sleep_ms(50);
  });
  in_child(require_gpu_works);
}

namespace {

// Made before main, so it is destroyed after whatever the runtime set up at its first call.
struct LateUser {
  int* block = nullptr;
  hipStream_t stream;
  ~LateUser() {
    if (!block) return;
    int value = 0;
    bool is_right = !hipMemcpyAsync(&value, block + 3, sizeof value, hipMemcpyDeviceToHost, stream) &&
                    !hipStreamSynchronize(stream) && !hipStreamDestroy(stream) && !hipFree(block) &&
                    value == 3;
    _exit(is_right ? 42 : 1);
  }
} late_user;

}  // namespace

TEST_CASE("HIP calls work in static destructors", "[coxa]") {
  Child user([] {
    HIP_OK(hipStreamCreate(&late_user.stream));
    late_user.block = new_counting(10);
  });
  REQUIRE(user.wait() == W_EXITCODE(42, 0));
}

TEST_CASE("a thread's exit leaves the work on its per-thread stream to finish") {
  Pinned number(1);
  std::thread([&] {
    (void)delay(hipStreamPerThread, 50);
    (void)launch(append_digit, one_thread(hipStreamPerThread), number.get(), 3);
  }).join();
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(number[0] == 3);
}

TEST_CASE("signals do not end a wait early, or break any call") {
  static std::atomic<int> delivered = 0;
  struct sigaction action = {};
  action.sa_handler = [](int) { delivered++; };
  sigaction(SIGALRM, &action, nullptr);
  itimerval every_millisecond = {{0, 1000}, {0, 1000}};
  setitimer(ITIMER_REAL, &every_millisecond, nullptr);

  Pinned number(1);
  KernelGate gate(nullptr);
  HIP_OK(launch(append_digit, one_thread(), number.get(), 9));
  std::thread opener([&] { sleep_ms(200), gate.open(); });
  hipError_t status = hipDeviceSynchronize();
  int seen = number[0];
  opener.join();
  HIP_OK(status);
  REQUIRE(seen == 9);
  for (int round = 0; round < 10; round++) require_gpu_works();
  REQUIRE(delivered > 10);
}

TEST_CASE("the runtime's threads take no signal that the program has blocked", "[coxa]") {
  Stream stream;
  HostGate{stream}.open();
  require_gpu_works();
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  kill(getpid(), SIGUSR1);
  sleep_ms(50);
  REQUIRE(sigwaitinfo(&wanted, nullptr) == SIGUSR1);
}

TEST_CASE("Ctrl-C ends a process that waits for a kernel") {
  Steps& steps = new_shared<Steps>();
  Child waiter([&] {
    signal(SIGINT, SIG_DFL);
    KernelGate gate(nullptr);
    steps.reach(1);
    (void)hipDeviceSynchronize();
  });
  steps.await(1);
  sleep_ms(50);
  kill(waiter.pid(), SIGINT);
  REQUIRE(waiter.wait() == W_EXITCODE(0, SIGINT));
  in_child(require_gpu_works);
}
