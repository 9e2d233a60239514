// What the real driver does to running programs: it moves their memory, and resets a GPU that has hung.
#include "support/driver_upsets.h"

#include "support/sharing.h"

namespace {

constexpr int kInts = MiB;
constexpr size_t kBytes = kInts * sizeof(int);

int* map_new_memory() {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location.type = hipMemLocationTypeDevice;
  hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t memory;
  void* address;
  HIP_OK(hipMemCreate(&memory, kBytes, &properties, 0));
  HIP_OK(hipMemAddressReserve(&address, kBytes, 0, nullptr, 0));
  HIP_OK(hipMemMap(address, kBytes, 0, memory, 0));
  HIP_OK(hipMemSetAccess(address, kBytes, &access, 1));
  return static_cast<int*>(address);
}

std::vector<int*> allocate_every_kind() {
  int *device, *pooled, *fine_grained, *managed, *pinned;
  int* registered = new int[kInts];
  HIP_OK(hipMalloc(&device, kBytes));
  HIP_OK(hipMallocAsync(reinterpret_cast<void**>(&pooled), kBytes, nullptr));
  HIP_OK(hipExtMallocWithFlags(reinterpret_cast<void**>(&fine_grained), kBytes, hipDeviceMallocFinegrained));
  HIP_OK(hipMallocManaged(&managed, kBytes));
  HIP_OK(hipHostMalloc(&pinned, kBytes, 0));
  HIP_OK(hipHostRegister(registered, kBytes, 0));
  return {device, pooled, fine_grained, managed, pinned, registered, map_new_memory()};
}

// Counts in the last page of each block, with a kernel and a copy in each round, until `is_over`.
void count_in(const std::vector<int*>& blocks, const std::function<bool()>& is_over) {
  constexpr int kCounters = 1024;
  for (int* block : blocks) HIP_OK(launch(fill, threads(kCounters), block + kInts - kCounters, kCounters, 0));
  bool is_last_round = false;
  for (int round = 1; !is_last_round; round++) {
    is_last_round = is_over();
    for (int* block : blocks) {
      int* counters = block + kInts - kCounters;
      HIP_OK(launch(add, threads(kCounters), counters, kCounters, 1));
      REQUIRE_SAME(read_ints(counters, kCounters), counting(kCounters, round));
    }
    mailbox.number++;
  }
}

void require_reset_is_reported() {
  Captured messages;
  wait_until(
      [] { return launch(nothing, one_thread()) != hipSuccess || hipDeviceSynchronize() != hipSuccess; });
  REQUIRE_THAT(messages.text(), Mentions("reset") && Mentions("restart"));
}

}  // namespace

TEST_CASE("every kind of memory keeps its contents while the driver moves it", "[coxa][guest]") {
  skip_unless_in_guest();
  auto is_over = [] { return mailbox.is_gate_open.load(); };
  Child exporter([&] {
    std::vector<int*> blocks = allocate_every_kind();
    mailbox.export_counting(0, kInts);
    mailbox.reach(1);
    count_in(blocks, is_over);
    mailbox.await(3);
  });
  Child importer([&] {
    mailbox.await(1);
    int* opened = mailbox.open(0);
    mailbox.reach(2);
    count_in({opened}, is_over);
    REQUIRE_SAME(read_ints(opened, 1000), counting(1000));
    mailbox.reach(3);
  });

  mailbox.await(2);
  bool has_left_vram = false;
  for (Upset upset : {Upset::evict_vram, Upset::evict_gtt, Upset::compact_host_memory, Upset::evict_vram}) {
    size_t rounds = mailbox.number;
    wait_until([&] { return mailbox.number > rounds + 3; });
    size_t before = vram_in_use();
    upset_driver(upset);
    has_left_vram |= vram_in_use() + kBytes <= before;
  }
  mailbox.is_gate_open = true;
  importer.finish();
  exporter.finish();
  REQUIRE(has_left_vram);
}

TEST_CASE("a scheduler that hangs ends in a reset, and a new process can use the GPU", "[coxa][guest]") {
  skip_unless_in_guest();
  in_child([] {
    require_gpu_works();
    upset_driver(Upset::hang_scheduler);
    // The driver notices when it next waits for the scheduler, as it does to evict the queues.
    upset_driver(Upset::evict_vram);
    require_reset_is_reported();
  });
  wait_until([] { return directory_entries("/sys/class/kfd/kfd/proc").empty(); });
  in_child(require_gpu_works);
}

TEST_CASE("the reset of another GPU is reported too", "[coxa][guest]") {
  skip_unless_in_guest();
  in_child([] {
    skip_unless_two_gpus();
    require_gpu_works();
    upset_driver(Upset::reset, 1);
    require_reset_is_reported();
  });
  in_child(require_gpu_works);
}
