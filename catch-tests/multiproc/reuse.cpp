// When the bytes of a freed block that another process has opened serve another allocation.
#include <signal.h>
#include <sys/wait.h>

#include <set>

#include "support/sharing.h"

namespace {

constexpr int kBlocks = 2000;
constexpr size_t kBlockSize = 64 * KiB;

void* new_block(size_t bytes = kBlockSize) {
  void* block;
  HIP_OK(hipMalloc(&block, bytes));
  return block;
}

// Whether any of the next allocations of its size has the address of a freed block.
bool is_reused(void* freed, int allocations = 100) {
  std::set<void*> blocks;
  for (int i = 0; i < allocations; i++) blocks.insert(new_block());
  for (void* block : blocks) HIP_OK(hipFree(block));
  return blocks.count(freed) != 0;
}

// Exports kBlocks blocks, with unshared ones in between that keep their slabs alive. Once the mailbox's
// step 2 is reached it frees them, and after step 4 all of their memory must come back.
void export_free_and_expect_back() {
  std::vector<void*> blocks;
  for (int slot = 0; slot < kBlocks; slot++) {
    if (slot % 20 == 0) new_block();
    blocks.push_back(new_block());
    HIP_OK(hipIpcGetMemHandle(&mailbox.memory[slot], blocks.back()));
  }
  mailbox.reach(1);
  mailbox.await(2);
  size_t before = free_memory();
  for (void* block : blocks) HIP_OK(hipFree(block));
  REQUIRE(free_memory() < before + 16 * MiB);
  mailbox.reach(3);
  mailbox.await(4);
  wait_until([&] { return free_memory() + 8 * MiB >= before + kBlocks * kBlockSize; });
  wait_until([&] { return is_reused(blocks[kBlocks / 2], kBlocks + 100); });
}

std::vector<int*> open_all() {
  mailbox.await(1);
  std::vector<int*> blocks;
  for (int slot = 0; slot < kBlocks; slot++) blocks.push_back(mailbox.open(slot));
  mailbox.reach(2);
  mailbox.await(3);
  return blocks;
}

}  // namespace

TEST_CASE("a freed block is reused only after the last importer has closed it", "[coxa]") {
  Child exporter([] {
    new_block();
    int* block = mailbox.export_counting(0, kBlockSize / sizeof(int), 7);
    mailbox.reach(1);
    mailbox.await(3);
    HIP_OK(hipFree(block));
    REQUIRE_FALSE(is_reused(block));
    mailbox.reach(4);
    mailbox.await(5);
    free_memory();
    REQUIRE_FALSE(is_reused(block));
    mailbox.reach(6);
    wait_until([&] { return is_reused(block); });
    mailbox.reach(7);
  });
  auto import = [](int open_at, int close_at) {
    mailbox.await(open_at);
    int* block = mailbox.open(0);
    mailbox.reach(open_at + 1);
    mailbox.await(close_at);
    REQUIRE(read_int(block) == 7);
    HIP_OK(hipIpcCloseMemHandle(block));
    if (close_at == 4) mailbox.reach(5);
    mailbox.await(7);
  };
  in_two_children([&] { import(1, 4); }, [&] { import(2, 6); });
  exporter.finish();
}

TEST_CASE("a close counts only when the importer's queued work is done", "[coxa]") {
  in_two_children(
      [] {
        new_block();
        int* block = mailbox.export_counting(0, kBlockSize / sizeof(int));
        mailbox.reach(1);
        mailbox.await(2);
        HIP_OK(hipFree(block));
        free_memory();
        REQUIRE_FALSE(is_reused(block));
        mailbox.is_gate_open = true;
        wait_until([&] { return is_reused(block); });
        mailbox.reach(3);
      },
      [] {
        mailbox.await(1);
        Stream stream;
        int* block = mailbox.open(0);
        mailbox.hold(stream);
        HIP_OK(launch(add, threads(10, stream), block, 10, 1));
        HIP_OK(hipIpcCloseMemHandle(block));
        mailbox.reach(2);
        mailbox.await(3);
      });
}

TEST_CASE("freed blocks come back when their importer is killed", "[coxa][gfx908]") {
  Child exporter(export_free_and_expect_back);
  Child importer([] {
    open_all();
    mailbox.await(5);
  });
  mailbox.await(3);
  importer.kill();
  mailbox.reach(4);
  exporter.finish();
}

TEST_CASE("freed blocks come back though they were closed while their exporter was stopped",
          "[coxa][gfx908]") {
  Steps& steps = new_shared<Steps>();
  Child exporter(export_free_and_expect_back);
  Child importer([&] {
    std::vector<int*> blocks = open_all();
    steps.await(1);
    // One stays open, so that the importer does not hang up.
    for (int slot = 1; slot < kBlocks; slot++) HIP_OK(hipIpcCloseMemHandle(blocks[slot]));
    steps.reach(2);
    steps.await(3);
  });
  mailbox.await(3);
  kill(exporter.pid(), SIGSTOP);
  REQUIRE(waitpid(exporter.pid(), nullptr, WUNTRACED) == exporter.pid());
  steps.reach(1);
  steps.await(2);
  kill(exporter.pid(), SIGCONT);
  mailbox.reach(4);
  exporter.finish();
  steps.reach(3);
  importer.finish();
}

TEST_CASE("small blocks that are never closed cost no more than their own memory", "[coxa][gfx908]") {
  constexpr int kRounds = 200;
  in_two_children(
      [] {
        size_t before = free_memory();
        for (int round = 0; round < kRounds; round++) {
          void* block = new_block();
          HIP_OK(hipIpcGetMemHandle(&mailbox.memory[0], block));
          mailbox.reach(2 * round + 1);
          mailbox.await(2 * round + 2);
          HIP_OK(hipFree(block));
        }
        REQUIRE(free_memory() + kRounds * kBlockSize + 16 * MiB >= before);
        mailbox.reach(2 * kRounds + 1);
      },
      [] {
        for (int round = 0; round < kRounds; round++) {
          mailbox.await(2 * round + 1);
          mailbox.open(0);
          mailbox.reach(2 * round + 2);
        }
        mailbox.await(2 * kRounds + 1);
      });
}

TEST_CASE("a block that shares a large buffer opens alone, and is withheld while it is open",
          "[coxa][gfx908]") {
  constexpr size_t kMedium = 600 * KiB;
  in_two_children(
      [] {
        for (int i = 0; i < 500; i++) new_block(kMedium);
        int* block = mailbox.export_counting(0, kMedium / sizeof(int), 7);
        for (int i = 0; i < 10; i++) new_block(kMedium);
        mailbox.reach(1);
        mailbox.await(2);
        HIP_OK(hipFree(block));
        for (int i = 0; i < 20; i++) REQUIRE(new_block(kMedium) != block);
        mailbox.reach(3);
        mailbox.await(4);
        free_memory();
        bool is_back = false;
        for (int i = 0; i < 20; i++) is_back |= new_block(kMedium) == block;
        REQUIRE(is_back);
      },
      [] {
        mailbox.await(1);
        int* block = mailbox.open(0);
        mailbox.reach(2);
        mailbox.await(3);
        REQUIRE_SAME(read_ints(block, kMedium / sizeof(int)), counting(kMedium / sizeof(int), 7));
        HIP_OK(hipIpcCloseMemHandle(block));
        HIP_OK(hipDeviceSynchronize());
        mailbox.reach(4);
      });
}
