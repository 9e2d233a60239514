// Environment variables that have no other subject. The runtime reads them at its first call.
#include "support/gpu.h"
#include "support/process.h"

TEST_CASE("a setting that makes no sense is named, and the program runs", "[coxa]") {
  setenv("COXA_STALL_NOTICE", "soon", 1);
  Captured messages;
  require_gpu_works();
  REQUIRE_THAT(messages.text(), Mentions("COXA_STALL_NOTICE") && Mentions("soon"));
}

TEST_CASE("COXA_LOG and AMD_LOG_LEVEL turn logging on", "[coxa]") {
  auto lines_with = [](const char* name, const char* value) {
    Captured messages;
    in_child([&] {
      setenv(name, value, 1);
      require_gpu_works();
    });
    return messages.lines();
  };
  REQUIRE(lines_with("AMD_LOG_LEVEL", "0") == 0);
  REQUIRE(lines_with("AMD_LOG_LEVEL", "4") > 0);
  REQUIRE(lines_with("COXA_LOG", " Info ") > 0);
  REQUIRE(lines_with("COXA_LOG", "trace") > lines_with("COXA_LOG", "info"));
}

TEST_CASE("HIP_HIDDEN_FREE_MEM hides that many MiB") {
  size_t& unhidden = new_shared<size_t>();
  in_child([&] { unhidden = free_memory(); });
  in_child([&] {
    setenv("HIP_HIDDEN_FREE_MEM", "1024", 1);
    REQUIRE(unhidden - free_memory() == Approx(GiB).margin(16 * MiB));
  });
}

TEST_CASE(
    "with HIP_HOST_COHERENT, the host and a running kernel see each other's writes to any pinned memory",
    "[coxa]") {
  setenv("HIP_HOST_COHERENT", "1", 1);
  Pinned values(100, hipHostMallocPortable), words(2, hipHostMallocPortable);
  unsigned mode;
  HIP_OK(hipMemRangeGetAttribute(&mode, sizeof mode, hipMemRangeAttributeCoherencyMode, values.get(),
                                 sizeof(int)));
  REQUIRE(mode == hipMemRangeCoherencyModeFineGrain);
  HIP_OK(launch(fill_then_set, one_thread(), values.get(), 100, words.get()));
  HIP_OK(launch(spin_until_set, one_thread(), words.get() + 1));
  wait_until([&] { return words[0] != 0; });
  std::vector<int> seen = values.read();
  words[1] = 1;
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(seen, counting(100));
}
