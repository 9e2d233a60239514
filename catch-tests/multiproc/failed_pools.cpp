// Pools in a process whose streams fail, because a peer that they wait for has died.
#include <hip/hip_version.h>

#include "support/pools.h"
#include "support/sharing.h"

#if HIP_VERSION_MAJOR >= 6
namespace {

// Runs `body` with a stream that waits for a peer, and a function that kills that peer.
void with_doomed_stream(const std::function<void(hipStream_t, const std::function<void()>&)>& body) {
  Exporter exporter(export_pending_event);
  Child importer([&] {
    Captured messages;
    Stream doomed;
    HIP_OK(hipStreamWaitEvent(doomed, mailbox.open_event(0), 0));
    body(doomed, [] {
      mailbox.reach(1);
      mailbox.await(2);
    });
  });
  mailbox.await(1);
  exporter.process().kill();
  mailbox.reach(2);
  importer.finish();
}

}  // namespace

TEST_CASE("a stream that a full pool made wait for another does not fail with it", "[coxa]") {
  with_doomed_stream([](hipStream_t doomed, const auto& kill_peer) {
    hipMemPool_t pool = pool_of_at_most(16 * MiB);
    Stream other;
    Pinned seen(1);
    HIP_OK(hipFreeAsync(allocate(pool, 12 * MiB, doomed), doomed));
    int* block = allocate(pool, 12 * MiB, other);
    HIP_OK(launch(fill, one_thread(other), block, 1, 7));
    HIP_OK(launch(copy, one_thread(other), seen.get(), block, 1));
    kill_peer();
    HIP_OK(hipStreamSynchronize(other));
    REQUIRE(seen[0] == 7);
    REQUIRE(hipStreamSynchronize(doomed) != hipSuccess);
  });
}

TEST_CASE("a free in a stream that has failed gives its memory back", "[coxa]") {
  with_doomed_stream([](hipStream_t doomed, const auto& kill_peer) {
    hipMemPool_t pool = new_pool(0);
    int* block = allocate(pool, 12 * MiB, doomed);
    Event behind;
    HIP_OK(hipEventRecord(behind, doomed));
    kill_peer();
    REQUIRE(hipEventSynchronize(behind) != hipSuccess);
    HIP_OK(hipFreeAsync(block, doomed));
    REQUIRE(hipStreamSynchronize(doomed) != hipSuccess);
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(attribute(pool, hipMemPoolAttrUsedMemCurrent) == 0);
    REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
  });
}

TEST_CASE("an allocation has its memory even if its stream fails before relocating it", "[coxa]") {
  with_doomed_stream([](hipStream_t doomed, const auto& kill_peer) {
    hipMemPool_t pool = new_pool(0);
    int* below = allocate(pool, MiB, doomed);
    int* hole = allocate(pool, 100 * MiB, doomed);
    int* above = allocate(pool, 2 * MiB, doomed);
    HIP_OK(hipFreeAsync(hole, doomed));
    int* block = allocate(pool, 120 * MiB, doomed);
    REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) < 200 * MiB);
    kill_peer();
    REQUIRE(hipStreamSynchronize(doomed) != hipSuccess);
    int* last = block + 120 * MiB / sizeof(int) - 1;
    HIP_OK(launch(fill, one_thread(), last, 1, 7));
    REQUIRE(read_int(last) == 7);
    for (int* live : {below, above, block}) HIP_OK(hipFreeAsync(live, nullptr));
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
  });
}
#endif
