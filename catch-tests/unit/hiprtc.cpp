// Compiling at run time, which Coxa forwards to AMD's libhiprtc.
#include <dlfcn.h>
#include <hip/hip_version.h>

#include "support/gpu.h"
#include "support/process.h"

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
