// Sharing device memory.
#include <sys/resource.h>

#include <set>

#include "support/sharing.h"
#include "support/simulator.h"

static std::string bytes_of(const hipIpcMemHandle_t& handle) { return {handle.reserved, sizeof handle}; }

TEST_CASE("two processes share memory and an event", "[coxa]") {
  require_sharing_works([] {}, [] {});
}

TEST_CASE("memory of any size opens whole, at the start of its allocation", "[coxa]") {
  const size_t counts[] = {1, 77, 1024, 100001, MiB / 2, 5 * MiB + 3};
  export_then_import(
      [&] {
        for (int slot = 0; slot < 6; slot++) {
          int* values = new_counting(counts[slot], slot);
          HIP_OK(hipIpcGetMemHandle(&mailbox.memory[slot], values + counts[slot] / 2));
        }
      },
      [&] {
        for (int slot = 0; slot < 6; slot++) {
          int* values = mailbox.open(slot);
          REQUIRE_SAME(read_ints(values, counts[slot]), counting(counts[slot], slot));
          void* start;
          size_t bytes;
          HIP_OK(hipMemGetAddressRange(&start, &bytes, values + counts[slot] - 1));
          REQUIRE(start == values);
          REQUIRE(bytes == counts[slot] * sizeof(int));
          HIP_OK(hipIpcCloseMemHandle(values));
        }
      });
}

TEST_CASE("a handle is stable for its allocation, and never reused", "[coxa]") {
  std::set<std::string> seen;
  for (int round = 0; round < 20; round++) {
    int* values = mailbox.export_counting(0, round % 2 ? 100 : MiB);
    HIP_OK(hipIpcGetMemHandle(&mailbox.memory[1], values));
    REQUIRE(bytes_of(mailbox.memory[0]) == bytes_of(mailbox.memory[1]));
    REQUIRE(seen.insert(bytes_of(mailbox.memory[0])).second);
    HIP_OK(hipFree(values));
  }
}

TEST_CASE("one handle tells nothing of the next", "[coxa]") {
  mailbox.export_counting(0, 100);
  mailbox.export_counting(1, 100);
  int differing = 0;
  for (int byte = 0; byte < 64; byte++)
    differing += mailbox.memory[0].reserved[byte] != mailbox.memory[1].reserved[byte];
  REQUIRE(differing >= 12);
}

TEST_CASE("opens are counted", "[coxa]") {
  export_then_import([] { mailbox.export_counting(0, 100, 5); },
                     [] {
                       int* values = mailbox.open(0);
                       REQUIRE(mailbox.open(0) == values);
                       HIP_OK(hipIpcCloseMemHandle(values));
                       REQUIRE(read_int(values) == 5);
                       HIP_OK(hipIpcCloseMemHandle(values));
                       HIP_FAILS(hipIpcCloseMemHandle(values), hipErrorInvalidValue);
                       REQUIRE(read_int(mailbox.open(0)) == 5);
                     });
}

TEST_CASE("closing one small block leaves its neighbour open", "[coxa]") {
  export_then_import([] { mailbox.export_counting(0, 10, 1), mailbox.export_counting(1, 10, 2); },
                     [] {
                       int *first = mailbox.open(0), *second = mailbox.open(1);
                       HIP_OK(hipIpcCloseMemHandle(first));
                       HIP_OK(launch(add, threads(10), second, 10, 1));
                       REQUIRE_SAME(read_ints(second, 10), counting(10, 3));
                     });
}

TEST_CASE("memory on one GPU opens on its peer", "[coxa]") {
  in_child(skip_unless_peers);
  require_sharing_works([] { HIP_OK(hipSetDevice(0)); }, [] { HIP_OK(hipSetDevice(1)); });
}

TEST_CASE("memory opens on another GPU only if that is a peer, also once its buffer is imported", "[coxa]") {
  in_child(skip_unless_two_gpus);
  export_then_import(
      [] {
        for (int slot : {0, 1}) mailbox.export_counting(slot, 100);
      },
      [] {
        int is_peer;
        HIP_OK(hipDeviceCanAccessPeer(&is_peer, 1, 0));
        mailbox.open(0);
        HIP_OK(hipSetDevice(1));
        REQUIRE(mailbox.try_open(1) == (is_peer ? hipSuccess : hipErrorPeerAccessUnsupported));
      });
}

TEST_CASE("peer access reaches memory that was opened before or after it was enabled", "[coxa]") {
  in_child(skip_unless_peers);
  export_then_import(
      [] {
        mailbox.export_counting(0, MiB, 5);
        mailbox.export_counting(1, MiB, 5);
      },
      [] {
        int* before = mailbox.open(0);
        HIP_OK(hipSetDevice(1));
        HIP_OK(hipDeviceEnablePeerAccess(0, 0));
        HIP_OK(hipSetDevice(0));
        int* after = mailbox.open(1);
        HIP_OK(hipSetDevice(1));
        for (int* values : {before, after}) HIP_OK(launch(add, threads(100), values, 100, 1));
        HIP_OK(hipDeviceSynchronize());
        for (int* values : {before, after}) REQUIRE_SAME(read_ints(values, 100), counting(100, 6));
      });
}

TEST_CASE("resetting a device closes what was opened on it, wherever the memory lies", "[coxa]") {
  in_child(skip_unless_peers);
  export_then_import([] { mailbox.export_counting(0, 100, 5); },
                     [] {
                       HIP_OK(hipSetDevice(1));
                       int* values = mailbox.open(0);
                       HIP_OK(hipSetDevice(0));
                       REQUIRE(mailbox.open(0) == values);
                       HIP_OK(hipDeviceReset());
                       HIP_OK(hipSetDevice(1));
                       HIP_OK(launch(add, threads(100), values, 100, 1));
                       REQUIRE(read_int(values) == 6);
                       HIP_OK(hipDeviceReset());
                       HIP_FAILS(hipIpcCloseMemHandle(values), hipErrorInvalidValue);
                     });
}

TEST_CASE("processes that number the GPUs differently share memory", "[coxa]") {
  in_child(skip_unless_two_gpus);
  require_sharing_works([] { HIP_OK(hipSetDevice(1)); }, [] { setenv("HIP_VISIBLE_DEVICES", "1", 1); });
  require_sharing_works([] { setenv("ROCR_VISIBLE_DEVICES", "1,0", 1); }, [] { HIP_OK(hipSetDevice(1)); });
}

TEST_CASE("processes that each see only their own GPU share memory", "[coxa]") {
  in_child(skip_unless_peers);
  require_sharing_works([] { setenv("HIP_VISIBLE_DEVICES", "0", 1); },
                        [] { setenv("HIP_VISIBLE_DEVICES", "1", 1); });
}

// The second flag is hipDeviceMallocUncached, which HIP 5.2's header lacks.
constexpr unsigned kCoherentKinds[] = {hipDeviceMallocFinegrained, 3};

static hipError_t export_coherent(int slot) {
  void* block;
  HIP_OK(hipExtMallocWithFlags(&block, 4000, kCoherentKinds[slot]));
  HIP_OK(hipMemcpy(block, counting(1000, slot).data(), 4000, hipMemcpyHostToDevice));
  return hipIpcGetMemHandle(&mailbox.memory[slot], block);
}

TEST_CASE("fine-grained and uncached memory is shared", "[coxa][linux 6.12]") {
  export_then_import(
      [] {
        for (int slot : {0, 1}) HIP_OK(export_coherent(slot));
      },
      [] {
        for (int slot : {0, 1}) {
          int* values = mailbox.open(slot);
          HIP_OK(launch(add, threads(1000), values, 1000, 1));
          REQUIRE_SAME(read_ints(values, 1000), counting(1000, slot + 1));
        }
      });
}

TEST_CASE("where fine-grained memory cannot be shared, the message names the release that can",
          "[coxa][linux 6.1]") {
  for (int slot : {0, 1}) {
    Captured messages;
    HIP_FAILS(export_coherent(slot), hipErrorNotSupported);
    if (slot == 0) REQUIRE_THAT(messages.text(), Catch::Matches("[^]*Linux 6\\.[2-9][^]*"));
  }
}

TEST_CASE("closing is safe with work still queued", "[coxa]") {
  in_two_children(
      [] {
        int* values = mailbox.export_counting(0, MiB);
        mailbox.reach(1);
        mailbox.await(2);
        REQUIRE_SAME(read_ints(values, 1000), counting(1000, 1));
      },
      [] {
        mailbox.await(1);
        Stream stream;
        int* values = mailbox.open(0);
        HIP_OK(delay(stream, 100));
        HIP_OK(launch(add, threads(1000, stream), values, 1000, 1));
        HIP_OK(hipIpcCloseMemHandle(values));
        HIP_OK(hipStreamSynchronize(stream));
        mailbox.reach(2);
      });
}

TEST_CASE("memory returns when its last user lets go", "[coxa]") {
  in_two_children(
      [] {
        void* block;
        require_gpu_works();
        mailbox.await(1);
        mailbox.number = free_memory_baseline();
        HIP_OK(hipMalloc(&block, 2 * GiB));
        HIP_OK(hipMemsetD32(block, 42, 1));
        HIP_OK(hipDeviceSynchronize());
        HIP_OK(hipIpcGetMemHandle(&mailbox.memory[0], block));
        mailbox.reach(2);
        mailbox.await(3);
        HIP_OK(hipFree(block));
        mailbox.reach(4);
        mailbox.await(5);
      },
      [] {
        require_gpu_works();
        mailbox.reach(1);
        mailbox.await(2);
        int* values = mailbox.open(0);
        mailbox.reach(3);
        mailbox.await(4);
        REQUIRE(free_memory() + 2 * GiB <= mailbox.number);
        REQUIRE(read_int(values) == 42);
        HIP_OK(hipIpcCloseMemHandle(values));
        require_free_memory_reaches(mailbox.number - 128 * MiB);
        mailbox.reach(5);
      });
}

TEST_CASE("a block freed while it is open elsewhere is not handed out again", "[coxa]") {
  in_two_children(
      [] {
        int* large = mailbox.export_counting(0, MiB, 7);
        mailbox.reach(1);
        mailbox.await(2);
        HIP_OK(hipFree(large));
        for (int i = 0; i < 4; i++) new_counting(MiB, -1000);
        mailbox.reach(3);
        mailbox.await(4);
      },
      [] {
        mailbox.await(1);
        int* values = mailbox.open(0);
        mailbox.reach(2);
        mailbox.await(3);
        REQUIRE_SAME(read_ints(values, 100), counting(100, 7));
        mailbox.reach(4);
      });
}

TEST_CASE("thousands of handles need no descriptors", "[coxa]") {
  rlimit limit = {128, 128};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  export_then_import(
      [] {
        for (int slot = 0; slot < 2000; slot++) {
          int* block;
          HIP_OK(hipMalloc(&block, slot % 10 ? KiB : 4 * MiB));
          HIP_OK(hipMemcpy(block, &slot, sizeof slot, hipMemcpyHostToDevice));
          HIP_OK(hipIpcGetMemHandle(&mailbox.memory[slot], block));
        }
        for (int slot = 0; slot < 300; slot++) mailbox.export_event(slot);
      },
      [] {
        int wrong = 0;
        for (int slot = 0; slot < 2000; slot++) wrong += read_int(mailbox.open(slot)) != slot;
        REQUIRE(wrong == 0);
        for (int slot = 0; slot < 300; slot++) HIP_OK(hipEventQuery(mailbox.open_event(slot)));
      });
}

TEST_CASE("only a live block of one's own device memory can be exported", "[coxa]") {
  export_then_import([] { mailbox.export_counting(0, 100); },
                     [] {
                       void *managed, *pooled;
                       int on_stack, *imported = mailbox.open(0), *own = new_counting(MiB),
                                     *freed = new_counting(100);
                       Pinned pinned(100);
                       HIP_OK(hipMallocManaged(&managed, 4096));
                       HIP_OK(hipMallocAsync(&pooled, 4096, nullptr));
                       HIP_OK(hipFree(freed));
                       void* refused[] = {nullptr, &on_stack, pinned.get(), managed, pooled, imported, freed};
                       for (void*& address : refused) {
                         CAPTURE(&address - refused);
                         HIP_FAILS(hipIpcGetMemHandle(&mailbox.memory[1], address), hipErrorInvalidValue);
                       }
                       HIP_FAILS(hipIpcGetMemHandle(nullptr, own), hipErrorInvalidValue);
                       HIP_FAILS(hipIpcCloseMemHandle(own), hipErrorInvalidValue);
                       HIP_FAILS(hipIpcCloseMemHandle(nullptr), hipErrorInvalidValue);
                       HIP_FAILS(hipIpcOpenMemHandle(nullptr, mailbox.memory[0], 1), hipErrorInvalidValue);
                       HIP_FAILS(hipIpcOpenMemHandle(&managed, mailbox.memory[0], 123), hipErrorInvalidValue);
                     });
}

TEST_CASE("a process cannot open its own handles", "[coxa]") {
  hipEvent_t event;
  mailbox.export_counting(0, 100);
  mailbox.export_event(0);
  HIP_FAILS(mailbox.try_open(0), hipErrorInvalidContext);
  HIP_FAILS(hipIpcOpenEventHandle(&event, mailbox.events[0]), hipErrorInvalidContext);
}

TEST_CASE("hipMemGetInfo counts other processes' memory, until they die", "[coxa]") {
  Exporter holder([] {
    mailbox.number = free_memory_baseline();
    void* block;
    HIP_OK(hipMalloc(&block, 3 * GiB));
  });
  in_child([] { REQUIRE(free_memory() + 3 * GiB <= mailbox.number); });
  holder.process().kill();
  in_child([] { require_free_memory_reaches(mailbox.number); });
}

TEST_CASE("AMD's runtime cannot export memory on a mainline kernel", "[amd][linux 6.1][simulated]") {
  DeviceArray<int> values(counting(1000));
  REQUIRE(hipIpcGetMemHandle(&mailbox.memory[0], values.get()) != hipSuccess);
}

TEST_CASE("opened memory is the exporter's own buffer, imported through the driver", "[coxa][simulated]") {
  export_then_import([] { mailbox.export_counting(0, MiB); },
                     [] {
                       REQUIRE(simulator_count("cross_process_imports") == 0);
                       mailbox.open(0);
                       REQUIRE(simulator_count("cross_process_imports") == 1);
                     });
}
