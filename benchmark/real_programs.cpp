// The host's costs in other people's libraries.
//
//   real_programs rccl | rocblas | cupy | llama MODEL | module
//
// Each library is opened by name, since only a tree of Debian sid has them. This program links the HIP that
// is being measured, and so they all bind to that one.
#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include "measure_hip.h"

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s\n", what);
  std::exit(1);
}

void open_library(const char* name) {
  if (!dlopen(name, RTLD_LAZY | RTLD_GLOBAL)) require(false, dlerror());
}

template <typename Result = int, typename... Arguments>
Result call(const char* name, Arguments... arguments) {
  void* function = dlsym(RTLD_DEFAULT, name);
  require(function, name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

// For what a process does once. The libraries use several threads for it, so this is the CPU time of all.
template <class Body>
void measure_once(const char* name, Body body) {
  double ioctls = counter("ioctls"), simulated = counter("ioctl_ns");
  double start = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  body();
  drain();
  Figures figures(name);
  figures.add("ns", nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - start);
  figures.add("simulator_ns", counter("ioctl_ns") - simulated);
  figures.add("ioctls", counter("ioctls") - ioctls);
}

void start_rccl() {
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_DEBUG_FILE", "/dev/null", 0);
  open_library("librccl.so.1");
  void* communicators[2];
  auto start = [&] { require(call("ncclCommInitAll", +communicators, 2, nullptr) == 0, "ncclCommInitAll"); };
  measure_once("RCCL's start on two GPUs", start);
  for (void* communicator : communicators)
    require(call("ncclCommDestroy", communicator) == 0, "ncclCommDestroy");
  // Its code is loaded by now, so this shows what RCCL takes by itself.
  measure_once("RCCL's second start", start);
}

void call_rocblas_once() {
  open_library("librocblas.so.5");
  measure_once("first rocBLAS call", [] {
    const int as_is = 111, size = 256;
    const float one = 1;
    void* handle;
    float* matrices;
    CHECK(hipMalloc(&matrices, 2 * size * size * sizeof(float)));
    require(call("rocblas_create_handle", &handle) == 0, "rocblas_create_handle");
    int status = call("rocblas_sgemm", handle, as_is, as_is, size, size, size, &one, matrices, size, matrices,
                      size, &one, matrices + size * size, size);
    require(status == 0, "rocblas_sgemm");
  });
}

void run_python(const char* source) { require(call("PyRun_SimpleString", source) == 0, source); }

void loop_in_cupy() {
  open_library("libpython3.13.so.1.0");
  // The tree has no locales, and CuPy reads files in UTF-8.
  *static_cast<int*>(dlsym(RTLD_DEFAULT, "Py_UTF8Mode")) = 1;
  call<void>("Py_Initialize");
  run_python(
      "import cupy\n"
      "a = cupy.ones(1024)\n"
      "def loop():\n"
      "    for _ in range(50): (a * 2 + a).sum()\n");
  measure("CuPy operation", 1, [] { run_python("loop()"); }, 50 * 3);
}

// llama.cpp's structures of parameters go back to it as they came, so room for them is enough.
struct Opaque {
  uint64_t words[64];
};

void generate_with_llama(const char* model_file) {
  // With two GPUs it would put half of the layers on each.
  setenv("HIP_VISIBLE_DEVICES", "0", 0);
  open_library("libllama.so.0");
  void (*no_log)(int, const char*, void*) = [](int, const char*, void*) {};
  call<void>("llama_log_set", no_log, nullptr);
  call<void>("ggml_backend_load_all");
  require(call<void*>("ggml_backend_dev_by_name", "ROCm0"), "llama.cpp finds no GPU");
  void* model =
      call<void*>("llama_model_load_from_file", model_file, call<Opaque>("llama_model_default_params"));
  require(model, model_file);
  void* context = call<void*>("llama_init_from_model", model, call<Opaque>("llama_context_default_params"));
  int token = 100, position = 0;
  measure("llama.cpp token", 1, [&] {
    // Its kernels change at each multiple of 256 tokens.
    if (++position % 200 == 0)
      call<void>("llama_memory_clear", call<void*>("llama_get_memory", context), false);
    require(call("llama_decode", context, call<Opaque>("llama_batch_get_one", &token, 1)) == 0,
            "llama_decode");
    call<void>("llama_synchronize", context);
  });
}

// Files and the simulator's VRAM are not anonymous, so they are left out.
double anonymous_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  double kibibytes = 0;
  while (status >> word && word != "RssAnon:") continue;
  status >> kibibytes;
  return kibibytes * 1024;
}

// The most memory that loading takes, and what stays taken, for each byte of the code object.
void load_large_module(const char* file) {
  double size = std::ifstream(file, std::ios::ate).tellg();
  void* warm_up;
  CHECK(hipMalloc(&warm_up, 4));
  CHECK(hipMemset(warm_up, 0, 4));
  drain();
  double before = anonymous_bytes(), most = before;
  std::atomic<bool> is_loaded = false;
  std::thread sampler([&] {
    while (!is_loaded) most = std::max(most, anonymous_bytes());
  });
  hipModule_t module;
  hipFunction_t function;
  CHECK(hipModuleLoad(&module, file));
  CHECK(hipModuleGetFunction(&function, module, "look_up"));
  is_loaded = true;
  sampler.join();
  Figures figures("module of 64 MiB");
  figures.add("peak_per_byte", (most - before) / size);
  figures.add("kept_per_byte", (anonymous_bytes() - before) / size);
}

}  // namespace

int main(int count, char** words) {
  std::string chosen = count > 1 ? words[1] : "";
  if (chosen == "rccl") {
    start_rccl();
  } else if (chosen == "rocblas") {
    call_rocblas_once();
  } else if (chosen == "cupy") {
    loop_in_cupy();
  } else if (chosen == "llama" && count == 3) {
    generate_with_llama(words[2]);
  } else if (chosen == "module") {
    std::string program = words[0];
    load_large_module((program.substr(0, program.rfind('/')) + "/large_module.elf").c_str());
  } else {
    require(false, "no such program");
  }
  // The libraries' own teardown is not measured, and may wait for kernels that never ran.
  std::_Exit(0);
}
