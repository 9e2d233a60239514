// Sharing across the walls between processes: users, ptrace rights and containers.
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "support/sharing.h"

namespace {

constexpr uid_t kOneUser = 65534, kOtherUser = 65533;

void become(uid_t user) {
  REQUIRE(setgroups(0, nullptr) == 0);
  REQUIRE(setgid(user) == 0);
  REQUIRE(setuid(user) == 0);
  // As if the user had started the program.
  REQUIRE(prctl(PR_SET_DUMPABLE, 1) == 0);
}

bool unshare_namespaces() {
  return unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS) == 0;
}

// Returns in a new process that has PID 1 in its own PID, network, IPC and mount namespaces.
void enter_container() {
  uid_t user = getuid();
  gid_t group = getgid();
  REQUIRE(unshare_namespaces());
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user << ' ' << user << " 1";
  std::ofstream("/proc/self/gid_map") << group << ' ' << group << " 1";
  pid_t inside = fork();
  if (inside == 0) {
    REQUIRE(getpid() == 1);
    return;
  }
  int status = 1;
  waitpid(inside, &status, 0);
  _exit(status != 0);
}

void skip_unless_containers_work() {
  in_child([] {
    if (!unshare_namespaces()) skip("the right to make user namespaces");
  });
}

}  // namespace

TEST_CASE("sharing needs no right to trace the other process", "[coxa]") {
  auto untraceable = [] {
    if (geteuid() == 0) become(kOneUser);
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
  };
  require_sharing_works(untraceable, untraceable);
}

TEST_CASE("another user cannot open a handle, unless the exporter allows it", "[coxa]") {
  if (geteuid() != 0) skip("root, to act as two users");
  export_then_import([] { become(kOneUser), mailbox.export_counting(0, 100), mailbox.export_event(0); },
                     [] {
                       become(kOtherUser);
                       Captured messages;
                       hipEvent_t event;
                       REQUIRE(mailbox.try_open(0) != hipSuccess);
                       REQUIRE(hipIpcOpenEventHandle(&event, mailbox.events[0]) != hipSuccess);
                       REQUIRE_THAT(messages.text(), Mentions("COXA_IPC_ANY_USER"));
                     });
  require_sharing_works([] { become(kOneUser), setenv("COXA_IPC_ANY_USER", "1", 1); },
                        [] { become(kOtherUser); });
}

TEST_CASE("another user who listens under a dead exporter's name is told no secret", "[coxa]") {
  if (geteuid() != 0) skip("root, to act as two users");
  REQUIRE(mkdir("sockets", 0700) == 0);
  setenv("COXA_IPC_DIR", "sockets", 1);
  Exporter([] { mailbox.export_counting(0, 100); }).process().kill();
  std::string name = directory_entries("sockets").at(0);
  in_two_children(
      [&] {
        become(kOtherUser);
        sockaddr_un address = {AF_UNIX, {}};
        socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, 100);
        int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
        REQUIRE(bind(listener, reinterpret_cast<sockaddr*>(&address), length) == 0);
        REQUIRE(listen(listener, 1) == 0);
        mailbox.reach(1);
        char request;
        REQUIRE(read(accept(listener, nullptr, nullptr), &request, 1) == 0);
      },
      [] {
        mailbox.await(1);
        HIP_FAILS(mailbox.try_open(0), hipErrorInvalidHandle);
      });
}

TEST_CASE("containers that share one directory share memory and events", "[coxa]") {
  skip_unless_containers_work();
  std::unique_ptr<char, decltype(&free)> directory(realpath(".", nullptr), free);
  setenv("COXA_IPC_DIR", directory.get(), 1);
  require_sharing_works(enter_container, enter_container);
}

TEST_CASE("containers that share no directory are told what they lack", "[coxa]") {
  skip_unless_containers_work();
  REQUIRE(mkdir("private", 0700) == 0);
  export_then_import([] { setenv("COXA_IPC_DIR", "private", 1), mailbox.export_counting(0, 100); },
                     [] {
                       enter_container();
                       Captured messages;
                       HIP_FAILS(mailbox.try_open(0), hipErrorInvalidHandle);
                       REQUIRE_THAT(messages.text(), Mentions("COXA_IPC_DIR"));
                     });
}

// Machines are told apart by the kernel's boot id.
TEST_CASE("a handle from another host is refused, with a message that says so", "[coxa]") {
  skip_unless_containers_work();
  std::ofstream("boot_id") << "00000000-1111-2222-3333-444444444444\n";
  export_then_import(
      [] { mailbox.export_counting(0, 100); },
      [] {
        enter_container();
        REQUIRE(mount("boot_id", "/proc/sys/kernel/random/boot_id", nullptr, MS_BIND, nullptr) == 0);
        Captured messages;
        REQUIRE(mailbox.try_open(0) != hipSuccess);
        REQUIRE_THAT(messages.text(), Mentions("another host"));
      });
}
