// Linux 6.8 and later can export or import another buffer than the one that they are asked for. The
// simulator's stress mode makes that happen to one allocation or import in four.
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR >= 6
#include <sys/resource.h>
#include <unistd.h>

#include "support/sharing.h"
#include "support/simulator.h"
#include "support/virtual_memory.h"

#define LOSES_HANDLES "[coxa][gfx908][linux 6.12][sim --stress 3 --iommu]"

namespace {

constexpr int kRounds = 24;
constexpr int kTagInts = 4;

// A block with a buffer of its own, which begins by counting up from `first`.
int* new_tagged_block(int first) {
  int* block;
  HIP_OK(hipMalloc(&block, 4 * MiB));
  HIP_OK(hipMemcpy(block, counting(kTagInts, first).data(), kTagInts * sizeof(int), hipMemcpyHostToDevice));
  return block;
}

void require_handles_were_lost() { REQUIRE(simulator_count("lost_handles") > 0); }

}  // namespace

TEST_CASE("an IPC handle opens its own block while the kernel loses handles", LOSES_HANDLES) {
  export_then_import(
      [] {
        for (int slot = 0; slot < kRounds; slot++)
          HIP_OK(hipIpcGetMemHandle(&mailbox.memory[slot], new_tagged_block(100 * slot)));
      },
      [] {
        for (int slot = 0; slot < kRounds; slot++) {
          int* block = mailbox.open(slot);
          REQUIRE_SAME(read_ints(block, kTagInts), counting(kTagInts, 100 * slot));
          HIP_OK(hipIpcCloseMemHandle(block));
        }
        require_handles_were_lost();
      });
}

TEST_CASE("two mappings of virtual memory agree while the kernel loses handles", LOSES_HANDLES) {
  for (int round = 0; round < kRounds; round++) {
    int* writable = reserve_chunks(1);
    int* read_only = reserve_chunks(1);
    hipMemGenericAllocationHandle_t chunk = new_chunk();
    map_chunk(writable, chunk);
    map_chunk(read_only, chunk, hipMemAccessFlagsProtRead);
    HIP_OK(launch(fill, threads(kTagInts), writable, kTagInts, round));
    REQUIRE_SAME(read_ints(read_only, kTagInts), counting(kTagInts, round));
  }
  require_handles_were_lost();
}

TEST_CASE("a second GPU behind an IOMMU maps the runtime's own buffers while the kernel loses handles",
          LOSES_HANDLES) {
  skip_unless_two_gpus();
  // Each process makes its event page, signals and staging buffers on the first GPU.
  for (int round = 0; round < kRounds; round++) {
    in_child([] {
      HIP_OK(hipSetDevice(1));
      const std::vector<int> values = counting(64 * KiB);
      REQUIRE_SAME(DeviceArray<int>(values).read(), values);
    });
  }
  require_handles_were_lost();
}

TEST_CASE("blocks that were allocated with no descriptor to spare can be shared", LOSES_HANDLES) {
  export_then_import(
      [] {
        require_gpu_works();
        const rlimit limit = {200, 200};
        REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        std::vector<int> taken;
        for (int descriptor; (descriptor = dup(1)) >= 0;) taken.push_back(descriptor);
        std::vector<int*> blocks;
        for (int slot = 0; slot < kRounds; slot++) blocks.push_back(new_tagged_block(100 * slot));
        for (int descriptor : taken) close(descriptor);
        for (int slot = 0; slot < kRounds; slot++)
          HIP_OK(hipIpcGetMemHandle(&mailbox.memory[slot], blocks[slot]));
      },
      [] {
        for (int slot = 0; slot < kRounds; slot++)
          REQUIRE_SAME(read_ints(mailbox.open(slot), kTagInts), counting(kTagInts, 100 * slot));
        require_handles_were_lost();
      });
}
#endif
