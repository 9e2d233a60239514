// Interprocess events under the limits of a batch job: on the size of files, and on mappings.
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "support/sharing.h"

namespace {

constexpr unsigned kShared = hipEventInterprocess | hipEventDisableTiming;

void limit_file_size(rlim_t bytes) {
  rlimit limit = {bytes, bytes};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

long mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

}  // namespace

TEST_CASE("events are shared under a limit on the size of files", "[coxa]") {
  require_sharing_works([] { limit_file_size(1024 * GiB); }, [] { limit_file_size(100 * MiB); });
}

TEST_CASE("a small limit on the size of files bounds the events that exist at once", "[coxa][gfx908]") {
  require_gpu_works();
  // The log of this case is a file too.
  limit_file_size(MiB);
  std::vector<hipEvent_t> events(255);
  for (int round = 0; round < 3; round++) {
    for (hipEvent_t& event : events) HIP_OK(hipEventCreateWithFlags(&event, kShared));
    Captured messages;
    hipEvent_t extra;
    HIP_FAILS(hipEventCreateWithFlags(&extra, kShared), hipErrorOutOfMemory);
    if (round == 0) REQUIRE_THAT(messages.text(), Mentions("ulimit -f"));
    for (hipEvent_t event : events) HIP_OK(hipEventDestroy(event));
  }
}

TEST_CASE("a destroyed event that a peer has open is not mixed up with later ones", "[coxa][gfx908]") {
  in_two_children(
      [] {
        hipEvent_t first = mailbox.export_event(0);
        mailbox.reach(1);
        mailbox.await(2);
        HIP_OK(hipEventDestroy(first));
        mailbox.hold(nullptr);
        for (int slot = 1; slot < 10; slot++) HIP_OK(hipEventRecord(mailbox.export_event(slot), nullptr));
        mailbox.reach(3);
        HIP_OK(hipDeviceSynchronize());
      },
      [] {
        mailbox.await(1);
        hipEvent_t first = mailbox.open_event(0);
        mailbox.reach(2);
        mailbox.await(3);
        hipError_t status = hipEventQuery(first);
        mailbox.is_gate_open = true;
        HIP_OK(status);
      });
}

TEST_CASE("interprocess events share their mappings", "[coxa][gfx908]") {
  require_gpu_works();
  long before = mappings();
  for (int i = 0; i < 5000; i++) {
    hipEvent_t event;
    HIP_OK(hipEventCreateWithFlags(&event, kShared));
  }
  REQUIRE(mappings() < before + 50);
}
