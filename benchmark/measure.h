// Timing and counting, for the benchmark programs. They print one line for each figure: the operation's
// name, a tab, what was measured, a tab, and the value for one operation. scripts/benchmark reads them.
#pragma once

#include <dlfcn.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <vector>

// Waits until the GPU has caught up. Each program defines it.
void drain();

inline double nanoseconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

// One of the simulator's counters, or 0 on a real GPU.
inline double counter(const char* name) {
  static auto read = reinterpret_cast<long (*)(const char*)>(dlsym(RTLD_DEFAULT, "coxa_sim_counter"));
  return read ? read(name) : 0;
}

// The samples of an operation's figures. It prints their medians.
class Figures {
 public:
  explicit Figures(std::string name) : name_(std::move(name)) {}
  void add(const char* figure, double value) { samples_[figure].push_back(value); }
  ~Figures() {
    for (auto& [figure, values] : samples_) {
      std::sort(values.begin(), values.end());
      std::printf("%s\t%s\t%f\n", name_.c_str(), figure.c_str(), values[values.size() / 2]);
    }
    std::fflush(stdout);
  }

 private:
  std::string name_;
  std::map<std::string, std::vector<double>> samples_;
};

constexpr int kBatches = 15, kCountedBatches = 5;

// Which calls are timed. A warm-up lasts for some batches and for some time, whichever is longer.
struct Timing {
  int warm_up_batches;
  double warm_up_nanoseconds;
  int batches;
  const char* suffix;
};
// Long enough to go once round every ring and pool, so that the steady state is measured.
// Any call is slow for some milliseconds after a large set-up, which can outlast all the batches.
constexpr Timing kSteadyState = {24, 50e6, kBatches, ""};
// What a short program sees, page faults and new signals included.
constexpr Timing kEarly = {2, 0, 9, ", early"};
inline Timing timing = kSteadyState;

// Measures batches of `calls` calls, each of which is `units` operations. Waiting for the GPU to catch up
// after a batch is not timed, but its ioctls and packets are counted. Under callgrind it counts the
// instructions of a few batches instead.
template <class Call>
void measure(const std::string& name, int calls, Call call, int units = 1) {
  auto batch = [&] {
    for (int i = 0; i < calls; i++) call();
  };
  double warm = nanoseconds() + timing.warm_up_nanoseconds;
  for (int done = 0; done < timing.warm_up_batches || nanoseconds() < warm; done++) batch(), drain();
  double operations = double(calls) * units;
  if (RUNNING_ON_VALGRIND) {
    std::string dump = "dump " + name + ";" + std::to_string(operations);
    for (int done = 0; done < kCountedBatches; done++) {
      CALLGRIND_START_INSTRUMENTATION;
      // Unlike the client requests, these two commands cover every thread.
      VALGRIND_MONITOR_COMMAND("zero");
      batch();
      // So that the runtime's other threads do their part of the work.
      usleep(100'000);
      VALGRIND_MONITOR_COMMAND(dump.c_str());
      CALLGRIND_STOP_INSTRUMENTATION;
      drain();
    }
    return;
  }
  Figures figures(name + timing.suffix);
  const char* counters[] = {"ioctls", "packets"};
  for (int done = 0; done < timing.batches; done++) {
    std::map<const char*, double> before;
    for (const char* figure : counters) before[figure] = counter(figure);
    double simulated = counter("ioctl_ns"), start = nanoseconds();
    batch();
    double wall = nanoseconds() - start;
    simulated = counter("ioctl_ns") - simulated;
    drain();
    figures.add("ns", (wall - simulated) / operations);
    figures.add("simulator_ns", simulated / operations);
    for (const char* figure : counters) figures.add(figure, (counter(figure) - before[figure]) / operations);
  }
}
