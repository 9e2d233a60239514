// Compiling and linking at run time, which Coxa leaves to AMD's hiprtc.
#include <dlfcn.h>
#include <hip/hip_version.h>
#include <hip/hiprtc.h>

#include <fstream>

#include "support/gpu.h"
#include "support/lookup.h"
#include "support/process.h"

// The suite must also load on those of AMD's libraries that lack these calls.
#define BY_NAME(name) find_call<decltype(name)>(#name)
#define HIPRTC(name, ...) REQUIRE(BY_NAME(name)(__VA_ARGS__) == HIPRTC_SUCCESS)

namespace {

void load_libhiprtc() {
  const char* prefix = getenv("COXA_TEST_ROCM6");
  if (!prefix || !dlopen((std::string(prefix) + "/lib/libhiprtc.so.6").c_str(), RTLD_LAZY))
    skip("AMD's libhiprtc, from scripts/install-amd-runtime");
}

hiprtcProgram compile(const char* source, std::vector<const char*> options = {}) {
  hiprtcProgram program;
  HIPRTC(hiprtcCreateProgram, &program, source, "source", 0, nullptr, nullptr);
  HIPRTC(hiprtcCompileProgram, program, options.size(), options.data());
  return program;
}

void require_answer(const void* image) {
  hipModule_t module;
  hipFunction_t function;
  int* value = new_counting(1);
  void* arguments[] = {&value};
  HIP_OK(hipModuleLoadData(&module, image));
  HIP_OK(hipModuleGetFunction(&function, module, "answer"));
  HIP_OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  REQUIRE(read_int(value) == 42);
}

// With no option, hiprtc asks the runtime for the current GPU.
void require_compiles() {
  hiprtcProgram program = compile("extern \"C\" __global__ void answer(int* to) { *to = 42; }");
  size_t size;
  HIPRTC(hiprtcGetCodeSize, program, &size);
  std::string code(size, '\0');
  HIPRTC(hiprtcGetCode, program, code.data());
  HIPRTC(hiprtcDestroyProgram, &program);
  require_answer(code.data());
}

}  // namespace

TEST_CASE("hiprtc calls go to an installed libhiprtc", "[coxa][gfx908]") {
  load_libhiprtc();
  require_compiles();
}

TEST_CASE("with no libhiprtc, they go to the one inside Debian 12's runtime", "[coxa][gfx908]") {
  if (dlopen("libhiprtc.so", RTLD_LAZY)) skip("a machine without libhiprtc");
  require_compiles();
  Captured messages;
  REQUIRE(find_call<hiprtcResult(void*)>("hiprtcLinkDestroy")(nullptr) != HIPRTC_SUCCESS);
  REQUIRE_THAT(messages.text(), Mentions("too old"));
}

#if HIP_VERSION >= 60400000
namespace {

std::string bitcode_of(const char* source) {
  hiprtcProgram program = compile(source, {"-fgpu-rdc"});
  size_t size;
  HIPRTC(hiprtcGetBitcodeSize, program, &size);
  std::string bitcode(size, '\0');
  HIPRTC(hiprtcGetBitcode, program, bitcode.data());
  return bitcode;
}

}  // namespace

TEST_CASE("bitcode from memory and from a file is linked into one module", "[coxa][gfx908]") {
  load_libhiprtc();
  std::string kernel =
      bitcode_of("__device__ int part(); extern \"C\" __global__ void answer(int* to) { *to = 2 * part(); }");
  std::ofstream("half.bc", std::ios::binary) << bitcode_of("__device__ int part() { return 21; }");
  const auto bitcode = hipJitInputLLVMBitcode;
  for (bool is_whole : {true, false}) {
    hipLinkState_t link;
    void* image;
    size_t size;
    HIP_OK(BY_NAME(hipLinkCreate)(0, nullptr, nullptr, &link));
    HIP_OK(
        BY_NAME(hipLinkAddData)(link, bitcode, kernel.data(), kernel.size(), "kernel", 0, nullptr, nullptr));
    if (is_whole) {
      HIP_OK(BY_NAME(hipLinkAddFile)(link, bitcode, "half.bc", 0, nullptr, nullptr));
      HIP_OK(BY_NAME(hipLinkComplete)(link, &image, &size));
      require_answer(image);
    } else {
      HIP_FAILS(BY_NAME(hipLinkAddFile)(link, bitcode, "missing.bc", 0, nullptr, nullptr),
                hipErrorFileNotFound);
      HIP_FAILS(BY_NAME(hipLinkAddFile)(link, hipJitInputPtx, "half.bc", 0, nullptr, nullptr),
                hipErrorInvalidValue);
      HIP_FAILS(BY_NAME(hipLinkAddData)(link, bitcode, nullptr, 0, "", 0, nullptr, nullptr),
                hipErrorInvalidImage);
      HIP_FAILS(BY_NAME(hipLinkComplete)(link, &image, &size), hipErrorInvalidConfiguration);
    }
    HIP_OK(BY_NAME(hipLinkDestroy)(link));
    HIP_FAILS(BY_NAME(hipLinkDestroy)(link), hipErrorInvalidValue);
  }
}
#endif
