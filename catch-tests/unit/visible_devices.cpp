// The variables that hide and reorder GPUs. Each setting needs a fresh process.
#include "support/gpu.h"
#include "support/process.h"

namespace {

using Setting = std::pair<const char*, std::string>;
using Indexes = std::vector<int>;

struct Gpus {
  int count, bus[8];
  hipUUID uuid[8];
};

const Gpus& gpus_under(const std::vector<Setting>& settings) {
  Gpus& gpus = new_shared<Gpus>();
  in_child([&] {
    for (const auto& [name, value] : settings) setenv(name, value.c_str(), 1);
    hipError_t status = hipGetDeviceCount(&gpus.count);
    REQUIRE(status == (gpus.count > 0 ? hipSuccess : hipErrorNoDevice));
    for (int device = 0; device < std::min(gpus.count, 8); device++) {
      gpus.bus[device] = properties(device).pciBusID;
      HIP_OK(hipDeviceGetUuid(&gpus.uuid[device], device));
    }
    if (gpus.count > 0) require_gpu_works();
  });
  return gpus;
}

const Gpus& all_gpus() {
  static const Gpus& all = gpus_under({});
  return all;
}

// The GPUs that a process sees, by their indexes when nothing is set.
Indexes visible(const std::vector<Setting>& settings) {
  const Gpus &all = all_gpus(), &some = gpus_under(settings);
  Indexes indexes;
  for (int i = 0; i < some.count; i++)
    indexes.push_back(std::find(all.bus, all.bus + all.count, some.bus[i]) - all.bus);
  return indexes;
}

std::string uuid_of(int device) { return "GPU-" + std::string(all_gpus().uuid[device].bytes, 16); }

}  // namespace

TEST_CASE("each visibility variable selects and reorders by index") {
  if (all_gpus().count < 2) skip("two GPUs");
  for (const char* name : {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    CAPTURE(name);
    REQUIRE(visible({{name, "1"}}) == Indexes{1});
    REQUIRE(visible({{name, "1,0"}}) == Indexes{1, 0});
  }
}

TEST_CASE("a list of visible devices ends at its first bad entry") {
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", "0,99,1"}}) == Indexes{0});
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", "0,junk,1"}}) == Indexes{0});
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", "-1"}}).empty());
  REQUIRE(visible({{"ROCR_VISIBLE_DEVICES", "99"}}).empty());
}

TEST_CASE("HIP_VISIBLE_DEVICES counts within ROCR_VISIBLE_DEVICES, and wins over CUDA_VISIBLE_DEVICES") {
  if (all_gpus().count < 2) skip("two GPUs");
  REQUIRE(visible({{"ROCR_VISIBLE_DEVICES", "1,0"}, {"HIP_VISIBLE_DEVICES", "0"}}) == Indexes{1});
  REQUIRE(visible({{"ROCR_VISIBLE_DEVICES", "1"}, {"HIP_VISIBLE_DEVICES", "1"}}).empty());
  REQUIRE(visible({{"CUDA_VISIBLE_DEVICES", "0"}, {"HIP_VISIBLE_DEVICES", "1"}}) == Indexes{1});
}

TEST_CASE("an empty list of visible devices hides every GPU", "[coxa]") {
  for (const char* name : {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    CAPTURE(name);
    REQUIRE(visible({{name, ""}}).empty());
  }
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", ""}, {"CUDA_VISIBLE_DEVICES", "0"}}).empty());
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", "0"}, {"CUDA_VISIBLE_DEVICES", ""}}) == Indexes{0});
}

TEST_CASE("visible devices can be named by UUID", "[not-amd-5]") {
  int last = all_gpus().count - 1;
  REQUIRE(visible({{"ROCR_VISIBLE_DEVICES", uuid_of(last)}}) == Indexes{last});
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", uuid_of(last)}}) == Indexes{last});
  REQUIRE(visible({{"ROCR_VISIBLE_DEVICES", "GPU-0123456789abcdef"}}).empty());
}

TEST_CASE("spaces and letter case in a list of visible devices do not matter", "[coxa]") {
  if (all_gpus().count < 2) skip("two GPUs");
  std::string shouted = uuid_of(1);
  for (char& letter : shouted) letter = toupper(letter);
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", " 1, 0 "}}) == Indexes{1, 0});
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", shouted + ", 0"}}) == Indexes{1, 0});
}

TEST_CASE("a child that hides its parent's current device starts on its own first one", "[coxa]") {
  if (all_gpus().count < 2) skip("two GPUs");
  HIP_OK(hipSetDevice(1));
  REQUIRE(visible({{"HIP_VISIBLE_DEVICES", "0"}}) == Indexes{0});
}

TEST_CASE("each process sees the devices that it chose after the fork", "[coxa]") {
  int all = device_count();
  in_child([] { setenv("HIP_VISIBLE_DEVICES", "0", 1), require_gpu_works(); });
  in_child([] {
    setenv("ROCR_VISIBLE_DEVICES", "", 1);
    int count;
    HIP_FAILS(hipGetDeviceCount(&count), hipErrorNoDevice);
  });
  REQUIRE(device_count() == all);
}
