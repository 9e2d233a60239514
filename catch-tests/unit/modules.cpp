// Code loaded at run time: module files of every format, and shared libraries that hold kernels.
#include <dlfcn.h>

#include <cstring>
#include <fstream>
#include <random>

#include "support/gpu.h"
#include "support/process.h"

namespace {

hipModule_t load(const std::string& fixture) {
  hipModule_t module;
  HIP_OK(hipModuleLoad(&module, fixture_path(fixture).c_str()));
  return module;
}

hipFunction_t function_of(hipModule_t module, const char* name) {
  hipFunction_t function;
  HIP_OK(hipModuleGetFunction(&function, module, name));
  return function;
}

void require_adds(hipModule_t module, int addend) {
  DeviceArray<int> values(counting(1500));
  int* address = values.get();
  unsigned count = 1500;
  void* arguments[] = {&address, &count};
  HIP_OK(hipModuleLaunchKernel(function_of(module, "add_addend"), 15, 1, 1, 100, 1, 1, 0, nullptr, arguments,
                               nullptr));
  REQUIRE_SAME(values.read(), counting(1500, addend));
}

void require_file_runs(const std::string& fixture) {
  CAPTURE(fixture);
  hipModule_t module = load(fixture);
  require_adds(module, 40);
  HIP_OK(hipModuleUnload(module));
}

// Loads bytes through a file, since only then does the runtime know where they end.
hipError_t load_and_look_up(const std::string& bytes) {
  std::ofstream("module.co", std::ios::binary) << bytes;
  hipModule_t module;
  hipFunction_t function;
  hipError_t status = hipModuleLoad(&module, "module.co");
  if (status != hipSuccess) return status;
  status = hipModuleGetFunction(&function, module, "add_addend");
  HIP_OK(hipModuleUnload(module));
  return status;
}

struct Plugin {
  explicit Plugin(const std::string& fixture) : library(dlopen(fixture_path(fixture).c_str(), RTLD_NOW)) {
    REQUIRE(library != nullptr);
    add_addend = reinterpret_cast<decltype(add_addend)>(dlsym(library, "add_addend"));
  }
  ~Plugin() { dlclose(library); }

  void* library;
  void (*add_addend)(int*, unsigned);
};

void require_plugin_runs(const std::string& fixture) {
  Plugin plugin(fixture);
  DeviceArray<int> values(counting(256));
  HIP_OK(launch(plugin.add_addend, threads(256), values.get(), 256));
  REQUIRE_SAME(values.read(), counting(256, 40));
}

}  // namespace

TEST_CASE("a module of code object version 4 runs") { require_file_runs("module-v4.co"); }

TEST_CASE("two GPUs in use both run the code of one compressed bundle", "[not-amd-5]") {
  skip_unless_two_gpus();
  Plugin plugin("plugin-compressed.so");
  int* values[2];
  for (int device : {0, 1}) {
    HIP_OK(hipSetDevice(device));
    values[device] = new_counting(256);
  }
  for (int device : {0, 1}) {
    HIP_OK(hipSetDevice(device));
    HIP_OK(launch(plugin.add_addend, threads(256), values[device], 256));
    REQUIRE_SAME(read_ints(values[device], 256), counting(256, 40));
  }
}

TEST_CASE("a module of code object version 3 runs", "[gfx908][gfx1030]") {
  require_file_runs("module-v3.co");
}

TEST_CASE("a module that was linked for another address runs", "[not-amd-5]") {
  require_file_runs("module-moved.co");
}

// Triton, XLA and Tensile each spell the target in their own way, and assemblers leave out what they like.
TEST_CASE("a module runs whatever its metadata lacks that a launch does not need", "[not-amd-5]") {
  std::string image = fixture_bytes("module-" + gpu_name() + ".elf");
  for (std::string text : {"amdgcn-amd-amdhsa", "amdhsa.target", ".vgpr_count", ".sgpr_count",
                           ".kernarg_segment_align", ".group_segment_fixed_size", ".wavefront_size"}) {
    CAPTURE(text);
    REQUIRE(image.find(text) != std::string::npos);
    for (size_t at; (at = image.find(text)) != std::string::npos;) image[at + 1] = '_';
    hipModule_t module;
    HIP_OK(hipModuleLoadData(&module, image.data()));
    require_adds(module, 40);
    HIP_OK(hipModuleUnload(module));
  }
}

TEST_CASE("a module with no metadata has its variables, and no functions", "[coxa]") {
  std::string image = fixture_bytes("module-" + gpu_name() + ".elf");
  image[image.find("AMDGPU")] = '_';
  hipModule_t module;
  HIP_OK(hipModuleLoadData(&module, image.data()));
  void* address;
  HIP_OK(hipModuleGetGlobal(&address, nullptr, module, "module_addend"));
  REQUIRE(read_int(address) == 40);
  hipFunction_t function;
  HIP_FAILS(hipModuleGetFunction(&function, module, "add_addend"), hipErrorNotFound);
}

TEST_CASE("modules of versions 5 and 6, compressed or bare, run", "[not-amd-5]") {
  require_file_runs("module-v5.co");
  require_file_runs("module-v6.co");
  require_file_runs("module-compressed.co");
  require_file_runs("module-" + gpu_name() + ".elf");
}

TEST_CASE("a module for a generic target runs", "[not-amd-5][gfx906][gfx1030][gfx1100][gfx1201]") {
  require_file_runs("module-generic.co");
}

TEST_CASE("a kernel with preloaded arguments runs", "[not-amd-5][gfx90a][gfx942]") {
  require_file_runs("module-preloaded.co");
}

TEST_CASE("the code whose xnack setting matches the GPU's is chosen", "[not-amd-5]") {
  require_file_runs("module-xnack.co");
}

TEST_CASE("code that needs another xnack setting is refused", "[coxa]") {
  hipModule_t module;
  HIP_FAILS(hipModuleLoad(&module, fixture_path("module-xnack-on.co").c_str()), hipErrorNoBinaryForGpu);
}

TEST_CASE("an image in memory may be discarded once it is loaded", "[not-amd-5]") {
  for (std::string fixture :
       {std::string("module-v4.co"), std::string("module-compressed.co"), "module-" + gpu_name() + ".elf"}) {
    std::string image = fixture_bytes(fixture);
    hipModule_t module;
    HIP_OK(hipModuleLoadData(&module, image.data()));
    std::fill(image.begin(), image.end(), '\xff');
    require_adds(module, 40);
    HIP_OK(hipModuleUnload(module));
  }
}

TEST_CASE("each load of a module has its own globals") {
  hipModule_t changed = load("module-v4.co"), unchanged = load("module-v4.co");
  void* address;
  size_t bytes;
  HIP_OK(hipModuleGetGlobal(&address, &bytes, changed, "module_addend"));
  REQUIRE(bytes == sizeof(int));
  REQUIRE(read_int(address) == 40);
  HIP_OK(hipMemsetD32(address, 7, 1));
  require_adds(changed, 7);
  require_adds(unchanged, 40);
}

TEST_CASE("a module's kernel takes packed arguments and dynamic LDS") {
  DeviceArray<int> values(counting(100));
  int* packed = values.get();
  size_t bytes = sizeof packed;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   HIP_LAUNCH_PARAM_END};
  hipFunction_t reverse = function_of(load("module-v4.co"), "reverse_block");
  HIP_OK(hipModuleLaunchKernel(reverse, 1, 1, 1, 100, 1, 1, 400, nullptr, nullptr, extra));
  std::vector<int> expected = counting(100);
  std::reverse(expected.begin(), expected.end());
  REQUIRE_SAME(values.read(), expected);
}

// The two builds differ in one instruction. Without an instruction cache flush, the old one would run again.
TEST_CASE("code loaded where other code was runs as itself", "[not-amd-5]") {
  DeviceArray<int> mark(1);
  int* address = mark.get();
  void* arguments[] = {&address};
  for (int round = 0; round < 6; round++) {
    hipModule_t module = load(round % 2 ? "module-mark-2.co" : "module-v5.co");
    HIP_OK(hipModuleLaunchKernel(function_of(module, "write_mark"), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments,
                                 nullptr));
    REQUIRE(mark.read()[0] == 1 + round % 2);
    HIP_OK(hipModuleUnload(module));
  }
}

TEST_CASE("module calls refuse bad arguments") {
  hipModule_t module = load("module-v4.co"), other;
  hipFunction_t function;
  void* address;
  size_t bytes;
  HIP_FAILS(hipModuleLoad(&other, "no-such-file.co"), hipErrorFileNotFound);
  HIP_FAILS(hipModuleLoad(&other, nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipModuleLoadData(&other, nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipModuleGetFunction(&function, module, "no_such_kernel"), hipErrorNotFound);
  HIP_FAILS(hipModuleGetFunction(&function, module, "module_addend"), hipErrorNotFound);
  HIP_FAILS(hipModuleGetGlobal(&address, &bytes, module, "no_such_variable"), hipErrorNotFound);
  require_adds(module, 40);
}

TEST_CASE("an unloaded module and its functions are refused", "[coxa]") {
  hipModule_t module = load("module-v4.co");
  hipFunction_t function = function_of(module, "write_mark"), other;
  void *address = nullptr, *arguments[] = {&address};
  HIP_OK(hipModuleUnload(module));
  HIP_FAILS(hipModuleUnload(module), hipErrorNotFound);
  REQUIRE(hipModuleGetFunction(&other, module, "write_mark") != hipSuccess);
  HIP_FAILS(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr),
            hipErrorInvalidHandle);
  require_gpu_works();
}

TEST_CASE("a truncated code object gives hipErrorInvalidImage", "[coxa]") {
  hipModule_t module;
  HIP_FAILS(
      hipModuleLoadData(&module, "This text is long enough for any header, and is no code object at all."),
      hipErrorInvalidImage);
  for (std::string fixture :
       {std::string("module-v5.co"), std::string("module-compressed.co"), "module-" + gpu_name() + ".elf"}) {
    std::string image = fixture_bytes(fixture);
    for (size_t kept : {size_t(0), size_t(3), size_t(20), size_t(40), size_t(100), image.size() / 5}) {
      CAPTURE(fixture, kept);
      HIP_FAILS(load_and_look_up(image.substr(0, kept)), hipErrorInvalidImage);
    }
  }
  require_gpu_works();
}

TEST_CASE("a code object with damaged bytes loads or is refused, and does no harm", "[coxa]") {
  std::mt19937 random(2);
  int refused = 0;
  for (std::string fixture : {std::string("module-compressed.co"), "module-" + gpu_name() + ".elf"}) {
    const std::string image = fixture_bytes(fixture);
    for (int round = 0; round < 150; round++) {
      std::string damaged = image;
      for (int flips = 0; flips < 4; flips++) damaged[random() % (round % 2 ? 600 : image.size())] = random();
      hipError_t status = load_and_look_up(damaged);
      CAPTURE(fixture, round, status);
      REQUIRE((status == hipSuccess || status == hipErrorInvalidImage || status == hipErrorNotFound ||
               status == hipErrorNoBinaryForGpu));
      refused += status != hipSuccess;
    }
  }
  REQUIRE(refused > 100);
  require_gpu_works();
}

TEST_CASE("kernels in a shared library run, and it can be closed and opened again") {
  for (int round = 0; round < 3; round++) require_plugin_runs("plugin.so");
  require_gpu_works();
}

TEST_CASE("kernels in a compressed fat binary run", "[not-amd-5]") {
  require_plugin_runs("plugin-compressed.so");
}

TEST_CASE("code for another GPU gives hipErrorNoBinaryForGpu and one line of advice", "[coxa]") {
  Plugin plugin("plugin-gfx900.so");
  require_gpu_works();
  Captured messages;
  for (int tries = 0; tries < 3; tries++)
    HIP_FAILS(launch(plugin.add_addend, one_thread(), nullptr, 0), hipErrorNoBinaryForGpu);
  REQUIRE(messages.lines() == 1);
  REQUIRE_THAT(messages.text(), Mentions("gfx900") && Mentions("--offload-arch=" + gpu_name()));

  hipModule_t module;
  HIP_FAILS(hipModuleLoad(&module, fixture_path("module-gfx900.co").c_str()), hipErrorNoBinaryForGpu);
  require_gpu_works();
}

TEST_CASE("closing a library waits for its running kernels, and forgets them", "[coxa]") {
  Stream stream;
  DeviceArray<int> values(counting(256));
  void (*closed)(int*, unsigned);
  {
    Plugin plugin("plugin.so");
    closed = plugin.add_addend;
    HIP_OK(delay(stream, 100));
    HIP_OK(launch(plugin.add_addend, threads(256, stream), values.get(), 256));
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(values.read(), counting(256, 40));
  HIP_FAILS(launch(closed, one_thread(), values.get(), 0), hipErrorInvalidDeviceFunction);
}

TEST_CASE("buffered printf prints each launch's output, in order", "[coxa]") {
  hipModule_t module;
  hipFunction_t function;
  Pinned format(4);
  std::strcpy(reinterpret_cast<char*>(format.get()), "just %d\n");
  HIP_OK(hipModuleLoad(&module, fixture_path("module-printf.co").c_str()));
  HIP_OK(hipModuleGetFunction(&function, module, "print_buffered"));
  std::string printed;
  {
    Captured output(1);
    for (int number : {3, -4}) {
      void *text = format.get(), *arguments[] = {&number, &text};
      HIP_OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    }
    HIP_OK(hipDeviceSynchronize());
    printed = output.text();
  }
  REQUIRE(printed == "3, 1.5 and a long enough text\njust 3\n-4, -2.0 and a long enough text\njust -4\n");
  HIP_OK(hipModuleUnload(module));
}
