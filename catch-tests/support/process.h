// Child processes, and watching this one: its output, its descriptors, its clock.
//
// A case that starts children must not call HIP itself first: a child cannot use a runtime that its parent
// started. Children use REQUIRE and HIP_OK as usual; a failure ends the child, and then fails Child::finish.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <string>

#include "support/hip_test.h"

class Child {
 public:
  // The child runs `body`, then exits as a program does, through its exit handlers.
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  ~Child() { kill(); }

  pid_t pid() const { return pid_; }
  bool is_running() const;
  // Waits for the child to end, and returns its status as waitpid gives it.
  int wait();
  // Requires that the child ends well. If it skipped the case, so does the parent.
  void finish();
  void kill();

 private:
  pid_t pid_;
};

inline void in_child(const std::function<void()>& body) { Child(body).finish(); }
// Runs the two at once, and requires that both end well.
void in_two_children(const std::function<void()>& first, const std::function<void()>& second);

// A T, zeroed at first, that children share with their parent. It lasts as long as the process.
template <typename T>
T& new_shared() {
  void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) T();
}

// Polls until the condition holds. It fails the case after half a minute, or once some child has failed.
void wait_until(const std::function<bool()>& condition);

// Numbered points at which processes wait for each other. It belongs in shared memory.
class Steps {
 public:
  void reach(int step) { reached_ = step; }
  void await(int step) const {
    wait_until([&] { return reached_ >= step; });
  }

 private:
  std::atomic<int> reached_;
};

// Collects what the process writes to a descriptor, such as the runtime's messages, and passes it on at the
// end.
class Captured {
 public:
  explicit Captured(int descriptor = 2);
  ~Captured();
  std::string text() const;
  long lines() const;

 private:
  int descriptor_, original_, file_;
};

// Matches text that has any of these words, in any letter case.
class Mentions : public Catch::MatcherBase<std::string> {
 public:
  template <typename... Words>
  explicit Mentions(Words... words) : words_{words...} {}
  bool match(const std::string& text) const override;
  std::string describe() const override;

 private:
  std::vector<std::string> words_;
};

// A bound that only a hang can break, however loaded the machine.
constexpr double kPromptSeconds = 10;

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void sleep_ms(int milliseconds);
std::vector<std::string> directory_entries(const std::string& path);
inline long open_descriptors() { return directory_entries("/proc/self/fd").size(); }
inline long running_threads() { return directory_entries("/proc/self/task").size(); }
size_t resident_bytes();
// The processor time that the calling thread has used.
double thread_cpu_seconds();
// How many of 20 looks, over 200 ms, find the main thread asleep.
int looks_at_sleeping_main_thread();
// How often the calling thread has gone to sleep.
long thread_sleeps();
// The same for all threads whose names start with `prefix`. The simulator's do not count.
long sleeps_of_threads(const std::string& prefix);
