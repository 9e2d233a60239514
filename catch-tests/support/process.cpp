#include "support/process.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

namespace {

// Set before main, so that every process of a case shares it.
std::atomic<bool>& some_child_failed = *new (
    mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) std::atomic<bool>(false);

}  // namespace

Child::Child(const std::function<void()>& body) {
  std::cout.flush();
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ != 0) {
    REQUIRE(pid_ > 0);
    return;
  }
  try {
    body();
  } catch (...) {
    // Catch2 has already printed the failure.
    some_child_failed = true;
    std::cout.flush();
    _exit(1);
  }
  std::exit(0);
}

bool Child::is_running() const {
  siginfo_t info = {};
  return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

int Child::wait() {
  int status = 0;
  REQUIRE(waitpid(std::exchange(pid_, 0), &status, 0) > 0);
  return status;
}

void Child::finish() {
  int status = wait();
  if (WIFEXITED(status) && WEXITSTATUS(status) == kSkipStatus) std::exit(kSkipStatus);
  if (WIFSIGNALED(status)) FAIL("a child died of " << strsignal(WTERMSIG(status)));
  REQUIRE(WEXITSTATUS(status) == 0);
}

void Child::kill() {
  if (pid_ <= 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void in_two_children(const std::function<void()>& first, const std::function<void()>& second) {
  Child one(first), other(second);
  one.finish();
  other.finish();
}

void wait_until(const std::function<bool()>& condition) {
  for (Stopwatch watch; !condition(); usleep(300)) {
    if (some_child_failed) throw Catch::TestFailureException();
    if (watch.seconds() > 30) FAIL("what the case waited for never happened");
  }
}

Captured::Captured(int descriptor)
    : descriptor_(descriptor), original_(dup(descriptor)), file_(memfd_create("captured", 0)) {
  std::fflush(nullptr);
  dup2(file_, descriptor_);
}

Captured::~Captured() {
  std::string all = text();
  dup2(original_, descriptor_);
  close(original_);
  close(file_);
  dprintf(descriptor_, "%s", all.c_str());
}

std::string Captured::text() const {
  std::fflush(nullptr);
  std::string all(lseek(file_, 0, SEEK_CUR), '\0');
  all.resize(std::max<ssize_t>(pread(file_, all.data(), all.size(), 0), 0));
  return all;
}

long Captured::lines() const {
  std::string all = text();
  return std::count(all.begin(), all.end(), '\n');
}

bool Mentions::match(const std::string& text) const {
  return std::any_of(words_.begin(), words_.end(),
                     [&](const std::string& word) { return strcasestr(text.c_str(), word.c_str()); });
}

std::string Mentions::describe() const { return "mentions one of " + Catch::Detail::stringify(words_); }

void sleep_ms(int milliseconds) {
  timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  while (nanosleep(&left, &left) != 0) continue;
}

std::vector<std::string> directory_entries(const std::string& path) {
  DIR* directory = opendir(path.c_str());
  REQUIRE(directory != nullptr);
  std::vector<std::string> names;
  while (dirent* entry = readdir(directory)) {
    if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..")) names.push_back(entry->d_name);
  }
  closedir(directory);
  return names;
}

size_t resident_bytes() {
  size_t total_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  REQUIRE(resident_pages > 0);
  return resident_pages * getpagesize();
}

double thread_cpu_seconds() {
  timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec + used.tv_nsec / 1e9;
}

int looks_at_sleeping_main_thread() {
  int asleep = 0;
  for (int look = 0; look < 20; look++, sleep_ms(10)) {
    std::string pid, name, state;
    std::ifstream("/proc/self/task/" + std::to_string(getpid()) + "/stat") >> pid >> name >> state;
    asleep += state == "S";
  }
  return asleep;
}

long thread_sleeps() {
  rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

long sleeps_of_threads(const std::string& prefix) {
  long total = 0;
  for (const std::string& thread : directory_entries("/proc/self/task")) {
    std::ifstream status("/proc/self/task/" + thread + "/status");
    std::string word, name;
    status >> word >> name;
    long sleeps = 0;
    while (status >> word && word != "voluntary_ctxt_switches:") continue;
    status >> sleeps;
    if (name.rfind(prefix, 0) == 0 && name.rfind("coxa-sim", 0) != 0) total += sleeps;
  }
  return total;
}
