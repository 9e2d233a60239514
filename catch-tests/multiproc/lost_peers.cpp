// Handles that are no good, and peers that die, stop or misbehave.
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/sharing.h"

namespace {

// The runtime's socket files go into a directory that only this case uses.
std::string use_own_ipc_directory() {
  char name[] = "ipc-XXXXXX";
  REQUIRE(mkdtemp(name) != nullptr);
  std::unique_ptr<char, decltype(&free)> path(realpath(name, nullptr), free);
  setenv("COXA_IPC_DIR", path.get(), 1);
  return path.get();
}

int connect_to(const std::string& path) {
  sockaddr_un address = {AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  REQUIRE(connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  return connection;
}

void stop(pid_t pid) {
  REQUIRE(kill(pid, SIGSTOP) == 0);
  REQUIRE(waitpid(pid, nullptr, WUNTRACED) == pid);
}

void export_both() {
  mailbox.export_counting(0, 1000, 5);
  mailbox.export_event(0);
}

}  // namespace

TEST_CASE("a junk handle gives hipErrorInvalidValue and a message", "[coxa]") {
  Captured messages;
  hipEvent_t event;
  HIP_FAILS(mailbox.try_open(0), hipErrorInvalidValue);
  REQUIRE_THAT(messages.text(), Mentions("handle"));
  for (unsigned seed = 0; seed < 50; seed++) {
    memcpy(&mailbox.memory[0], noise(64, seed).data(), 64);
    memcpy(&mailbox.events[0], noise(64, seed).data(), 64);
    HIP_FAILS(mailbox.try_open(0), hipErrorInvalidValue);
    HIP_FAILS(hipIpcOpenEventHandle(&event, mailbox.events[0]), hipErrorInvalidValue);
  }
  require_gpu_works();
}

TEST_CASE("a handle of one kind does not open as the other", "[coxa]") {
  export_then_import(export_both, [] {
    hipEvent_t event;
    memcpy(&mailbox.memory[1], &mailbox.events[0], 64);
    memcpy(&mailbox.events[1], &mailbox.memory[0], 64);
    HIP_FAILS(mailbox.try_open(1), hipErrorInvalidValue);
    HIP_FAILS(hipIpcOpenEventHandle(&event, mailbox.events[1]), hipErrorInvalidValue);
  });
}

TEST_CASE("a handle with any one byte changed is refused", "[coxa]") {
  export_then_import(export_both, [] {
    for (int byte = 0; byte < 64; byte++) {
      CAPTURE(byte);
      mailbox.memory[1] = mailbox.memory[0];
      mailbox.memory[1].reserved[byte] ^= 1;
      REQUIRE(mailbox.try_open(1) != hipSuccess);
    }
    HIP_OK(mailbox.try_open(0));
  });
}

TEST_CASE("the handle of freed memory is refused, even once the address is in use again", "[coxa]") {
  export_then_import(
      [] {
        HIP_OK(hipFree(mailbox.export_counting(0, 1000)));
        mailbox.export_counting(1, 1000);
      },
      [] {
        Captured messages;
        REQUIRE(mailbox.try_open(0) != hipSuccess);
        REQUIRE_THAT(messages.text(), Mentions("freed"));
        HIP_OK(mailbox.try_open(1));
      });
}

TEST_CASE("an open mapping outlives its exporter, whose other handles are then refused", "[coxa]") {
  for (bool is_killed : {false, true}) {
    Steps& steps = new_shared<Steps>();
    Exporter exporter([] { export_both(), mailbox.export_counting(1, MiB); });
    Child importer([&] {
      int* values = mailbox.open(0);
      steps.reach(1);
      steps.await(2);
      HIP_OK(launch(add, threads(1000), values, 1000, 1));
      REQUIRE_SAME(read_ints(values, 1000), counting(1000, 6));

      Captured messages;
      hipEvent_t event;
      HIP_FAILS(mailbox.try_open(1), hipErrorInvalidHandle);
      REQUIRE(hipIpcOpenEventHandle(&event, mailbox.events[0]) != hipSuccess);
      REQUIRE_THAT(messages.text(), Mentions("exited"));
      HIP_OK(hipIpcCloseMemHandle(values));
    });
    steps.await(1);
    is_killed ? exporter.process().kill() : exporter.finish();
    steps.reach(2);
    importer.finish();
  }
}

TEST_CASE("a stopped exporter gives a prompt error, and serves again once it goes on",
          "[coxa][gfx908][linux 6.12]") {
  Exporter exporter(export_both);
  pid_t pid = exporter.process().pid();
  Child importer([] {
    require_gpu_works();
    mailbox.reach(1);
    mailbox.await(2);
    Captured messages;
    Stopwatch watch;
    REQUIRE(mailbox.try_open(0) != hipSuccess);
    REQUIRE(watch.seconds() < kPromptSeconds);
    REQUIRE_THAT(messages.text(), Mentions("stopped"));
    mailbox.reach(3);
    mailbox.await(4);
    REQUIRE(read_int(mailbox.open(0)) == 5);
  });
  mailbox.await(1);
  stop(pid);
  mailbox.reach(2);
  mailbox.await(3);
  kill(pid, SIGCONT);
  mailbox.reach(4);
  importer.finish();
  exporter.finish();
}

TEST_CASE("an open survives a long suspension of its job, though the importer resumes first",
          "[coxa][gfx908][linux 6.12]") {
  Exporter exporter(export_both);
  stop(exporter.process().pid());
  Child importer([] {
    setenv("COXA_WAIT_TIMEOUT", "3", 1);
    require_gpu_works();
    mailbox.reach(1);
    REQUIRE(read_int(mailbox.open(0)) == 5);
  });
  mailbox.await(1);
  sleep_ms(400);
  stop(importer.pid());
  // This is longer than an exporter may be stopped while its importer runs.
  sleep_ms(4200);
  kill(importer.pid(), SIGCONT);
  sleep_ms(600);
  kill(exporter.process().pid(), SIGCONT);
  importer.finish();
  exporter.finish();
}

TEST_CASE("an open that waits for one exporter holds up no other open or close", "[coxa]") {
  Exporter slow([] { mailbox.export_counting(0, 10, 1), mailbox.export_counting(1, 10, 2); });
  Exporter quick([] { mailbox.export_counting(2, 10, 3); });
  Child importer([] {
    int* earlier = mailbox.open(0);
    mailbox.reach(1);
    mailbox.await(2);
    hipError_t status = hipErrorNotReady;
    std::thread waiter([&] { status = mailbox.try_open(1); });
    sleep_ms(50);
    HIP_OK(hipIpcCloseMemHandle(earlier));
    HIP_OK(mailbox.try_open(2));
    mailbox.reach(3);
    waiter.join();
    HIP_OK(status);
  });
  mailbox.await(1);
  stop(slow.process().pid());
  mailbox.reach(2);
  mailbox.await(3);
  kill(slow.process().pid(), SIGCONT);
  importer.finish();
  slow.finish();
  quick.finish();
}

TEST_CASE("an exporter that is out of descriptors says so", "[coxa]") {
  export_then_import(
      [] {
        export_both();
        rlimit limit = {200, 200};
        REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        while (dup(1) >= 0) continue;
      },
      [] {
        Captured messages;
        REQUIRE(mailbox.try_open(0) != hipSuccess);
        REQUIRE_THAT(messages.text(), Mentions("ulimit -n"));
      });
}

TEST_CASE("memory of exporters that have ended stays open without a descriptor for each",
          "[coxa][gfx908][linux 6.12]") {
  constexpr int kExporters = 20;
  Child importer([] {
    require_gpu_works();
    long descriptors = open_descriptors();
    for (int slot = 0; slot < kExporters; slot++) {
      mailbox.await(2 * slot + 1);
      mailbox.open(slot);
      mailbox.reach(2 * slot + 2);
    }
    REQUIRE(open_descriptors() < descriptors + kExporters / 2);
  });
  for (int slot = 0; slot < kExporters; slot++) {
    Exporter exporter([&] { mailbox.export_counting(slot, 10); });
    mailbox.reach(2 * slot + 1);
    mailbox.await(2 * slot + 2);
    exporter.finish();
  }
  importer.finish();
}

TEST_CASE("a peer killed with a record pending makes its waiters fail", "[coxa]") {
  for (bool waits_in_stream : {false, true}) {
    CAPTURE(waits_in_stream);
    Steps& steps = new_shared<Steps>();
    Exporter exporter(export_pending_event);
    Child importer([&] {
      Captured messages;
      Stream stream;
      hipEvent_t event = mailbox.open_event(0);
      if (waits_in_stream) HIP_OK(hipStreamWaitEvent(stream, event, 0));
      steps.reach(1);
      REQUIRE((waits_in_stream ? hipStreamSynchronize(stream) : hipEventSynchronize(event)) != hipSuccess);
      steps.reach(2);
      hipError_t status = hipEventQuery(event);
      REQUIRE((status != hipSuccess && status != hipErrorNotReady));
      REQUIRE_THAT(messages.text(), Mentions("process"));
    });
    steps.await(1);
    sleep_ms(50);
    exporter.process().kill();
    Stopwatch watch;
    steps.await(2);
    REQUIRE(watch.seconds() < kPromptSeconds);
    importer.finish();
  }
}

TEST_CASE("an importer killed with a record pending makes the exporter's wait fail", "[coxa]") {
  Child exporter([] {
    hipEvent_t event = mailbox.export_event(0);
    mailbox.reach(1);
    mailbox.await(3);
    REQUIRE(hipEventSynchronize(event) != hipSuccess);
    // A new record makes the event whole again.
    HIP_OK(hipEventRecord(event, nullptr));
    HIP_OK(hipEventSynchronize(event));
  });
  mailbox.await(1);
  Exporter recorder([] {
    hipEvent_t event = mailbox.open_event(0);
    mailbox.hold(nullptr);
    HIP_OK(hipEventRecord(event, nullptr));
  });
  recorder.process().kill();
  mailbox.reach(3);
  exporter.finish();
}

TEST_CASE("a record that completed stays complete when its process is killed", "[coxa]") {
  Exporter exporter([] {
    hipEvent_t event = mailbox.export_event(0);
    HIP_OK(hipEventRecord(event, nullptr));
    HIP_OK(hipEventSynchronize(event));
  });
  Child importer([] {
    hipEvent_t event = mailbox.open_event(0);
    mailbox.reach(1);
    mailbox.await(2);
    HIP_OK(hipEventSynchronize(event));
  });
  mailbox.await(1);
  exporter.process().kill();
  mailbox.reach(2);
  importer.finish();
}

TEST_CASE("a normal exit leaves no file, and what kills leave does not pile up", "[coxa]") {
  std::string directory = use_own_ipc_directory();
  require_sharing_works([] {}, [] {});
  REQUIRE(directory_entries(directory).empty());
  for (int round = 0; round < 6; round++) {
    Exporter exporter(export_both);
    REQUIRE_FALSE(directory_entries(directory).empty());
    exporter.process().kill();
  }
  REQUIRE(directory_entries(directory).size() <= 2);
}

TEST_CASE("an exporter that changes its directory still removes its socket file", "[coxa]") {
  REQUIRE(mkdir("relative", 0700) == 0);
  setenv("COXA_IPC_DIR", " relative ", 1);
  in_child([] {
    export_both();
    REQUIRE(directory_entries("relative").size() == 1);
    REQUIRE(chdir("/") == 0);
  });
  REQUIRE(directory_entries("relative").empty());
}

TEST_CASE("opening a killed exporter's handle removes its socket file, and disturbs no other", "[coxa]") {
  std::string directory = use_own_ipc_directory();
  Exporter exporter(export_both);
  sockaddr_un address = {AF_UNIX, {}};
  (directory + "/coxa-ipc-another").copy(address.sun_path, sizeof address.sun_path - 1);
  int bystander = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
  REQUIRE(bind(bystander, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  REQUIRE(listen(bystander, 1) == 0);
  exporter.process().kill();
  in_child([] { HIP_FAILS(mailbox.try_open(0), hipErrorInvalidHandle); });
  REQUIRE(directory_entries(directory) == std::vector<std::string>{"coxa-ipc-another"});
  REQUIRE(accept(bystander, nullptr, nullptr) == -1);
}

TEST_CASE("clients that stall or send junk do not harm an exporter", "[coxa]") {
  std::string directory = use_own_ipc_directory();
  Exporter exporter(export_both);
  std::vector<std::string> sockets = directory_entries(directory);
  REQUIRE(sockets.size() == 1);
  for (unsigned client = 0; client < 100; client++) {
    int connection = connect_to(directory + "/" + sockets[0]);
    // A request has 24 bytes.
    const size_t sizes[] = {0, 1, 7, 23, 24, 25, 1000, 60000};
    if (size_t size = sizes[client % 8])
      send(connection, noise(size, client).data(), size, MSG_NOSIGNAL | MSG_DONTWAIT);
    // The others stay connected, and say no more.
    if (client % 3 == 0) close(connection);
  }
  in_child([] {
    REQUIRE(read_int(mailbox.open(0)) == 5);
    HIP_OK(hipEventQuery(mailbox.open_event(0)));
  });
  exporter.finish();
}
