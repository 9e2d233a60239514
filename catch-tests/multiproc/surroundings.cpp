// What a process finds around it: settings, other programs' view of the GPUs, and AMD's compiler.
#include <dlfcn.h>
#include <hip/hip_version.h>

#include "pair.h"

namespace {

// By name, because only some sonames export it, and Coxa's headers have no hiprtc.
template <typename... Arguments>
int hiprtc(const char* name, Arguments... arguments) {
  void* library = dlopen(HIP_VERSION_MAJOR == 5 ? "libamdhip64.so.5" : "libamdhip64.so.6", RTLD_NOW);
  auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  REQUIRE(function != nullptr);
  return function(arguments...);
}

int create_program(void** program) {
  const char* source = "extern \"C\" __attribute__((global)) void answer(int* to) { *to = 42; }";
  return hiprtc("hiprtcCreateProgram", program, source, "answer", 0, nullptr, nullptr);
}

}  // namespace

TEST_CASE("lspci lists each GPU at the address that HIP gives") {
  std::string listing(64 * KiB, '\0');
  FILE* lspci = popen("lspci -D -d 1002:", "r");
  listing.resize(fread(listing.data(), 1, listing.size(), lspci));
  REQUIRE(pclose(lspci) == 0);
  for (int device = 0; device < device_count(); device++) {
    char address[20];
    HIP_OK(hipDeviceGetPCIBusId(address, sizeof address, device));
    REQUIRE_THAT(listing, Mentions(address));
  }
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

TEST_CASE("with HIP_HOST_COHERENT, the host sees a running kernel's writes to any pinned memory", "[coxa]") {
  setenv("HIP_HOST_COHERENT", "1", 1);
  Pinned values(100, hipHostMallocPortable), words(2, hipHostMallocPortable);
  HIP_OK(launch(fill_then_set, one_thread(), values.get(), 100, words.get()));
  HIP_OK(launch(spin_until_set, one_thread(), words.get() + 1));
  wait_until([&] { return words[0] != 0; });
  words[1] = 1;
  HIP_OK(hipDeviceSynchronize());
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("kernels of two processes use their heaps at once") {
  auto use_heap = [] {
    DeviceArray<int> sums(std::vector<int>(8));
    HIP_OK(launch(sum_on_heap, {2, 4}, sums.get(), 100));
    REQUIRE_SAME(sums.read(), std::vector<int>(8, 5050));
  };
  in_two_children(use_heap, use_heap);
}
#endif

TEST_CASE("hiprtc calls go to an installed libhiprtc", "[coxa][gfx908]") {
  const char* prefix = getenv("COXA_TEST_ROCM6");
  if (!prefix || !dlopen((std::string(prefix) + "/lib/libhiprtc.so.6").c_str(), RTLD_LAZY))
    skip("AMD's libhiprtc, from scripts/install-amd-runtime");
  void* program;
  size_t size;
  const char* options[] = {"--offload-arch=gfx908"};
  REQUIRE(create_program(&program) == 0);
  REQUIRE(hiprtc("hiprtcCompileProgram", program, 1, +options) == 0);
  REQUIRE(hiprtc("hiprtcGetCodeSize", program, &size) == 0);
  std::string code(size, '\0');
  REQUIRE(hiprtc("hiprtcGetCode", program, code.data()) == 0);

  hipModule_t module;
  hipFunction_t function;
  int* value = new_counting(1);
  void* arguments[] = {&value};
  HIP_OK(hipModuleLoadData(&module, code.data()));
  HIP_OK(hipModuleGetFunction(&function, module, "answer"));
  HIP_OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  REQUIRE(read_int(value) == 42);
}

TEST_CASE("without libhiprtc, its calls fail with advice", "[coxa][gfx908]") {
  if (dlopen("libhiprtc.so", RTLD_LAZY)) skip("a machine without libhiprtc");
  Captured messages;
  void* program;
  REQUIRE(create_program(&program) != 0);
  REQUIRE_THAT(messages.text(), Mentions("libhiprtc") && Mentions("install"));
}
