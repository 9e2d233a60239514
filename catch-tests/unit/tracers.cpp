// The protocol by which roctracer, and through it PyTorch's profiler, hears of calls and of GPU work.
#include <dlfcn.h>
#include <hip/hip_version.h>
#include <time.h>

#include <mutex>

#include "support/gpu.h"
#include "support/lookup.h"

namespace {

// These are from roctracer's prof_protocol.h and HIP's hip_prof_str.h.
enum Domain { work_domain = 2, call_domain = 3 };
enum Operation { kernel_operation = 0, copy_operation = 1 };
enum CallId { launch_id = 107, malloc_id = 108 };

struct MallocArguments {
  void** pointer;
  void* pointee;
  size_t size;
};

struct LaunchArguments {
  const void* function;
  uint32_t grid[3], block[3];
  void **arguments, *first_argument;
  size_t shared_bytes;
  hipStream_t stream;
};

struct TraceData {
  uint64_t correlation_id;
  uint32_t phase;
  union {
    MallocArguments malloc;
    LaunchArguments launch;
    char largest[HIP_VERSION_MAJOR == 5 ? 816 : 1496];
  };
  uint64_t *phase_data_pointer, enter_timestamp, phase_data;
  void (*enter)(uint32_t, TraceData*);
  void (*exit)(uint32_t, TraceData*);
};

struct Record {
  uint32_t domain, kind, operation;
  uint64_t correlation_id, begin, end;
  int device;
  uint64_t queue;
  union {
    size_t bytes;
    const char* kernel;
  };
};

uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

struct Call {
  std::string name;
  TraceData data;
  bool has_ended;
};

struct Work {
  Record record;
  std::string kind, kernel;
};

std::mutex lock;
std::vector<Call> calls;
std::vector<Work> work;
bool wants_work = true;

void enter(uint32_t id, TraceData* data) { calls.push_back({hipApiName(id), *data, false}); }

void leave(uint32_t, TraceData* data) {
  calls.at(data->correlation_id - 1).has_ended = true;
  // Tracers ask this, which before HIP 7 would clear the program's last error.
  hipGetStreamDeviceId(nullptr);
}

int tracer(uint32_t domain, uint32_t operation, void* data) {
  if (domain == call_domain) {
    auto* call = static_cast<TraceData*>(data);
    call->correlation_id = calls.size() + 1;
    call->enter = enter;
    call->exit = leave;
    return 0;
  }
  if (domain != work_domain || operation > copy_operation || !wants_work) return -1;
  if (auto* record = static_cast<Record*>(data)) {
    static auto kind_name = reinterpret_cast<const char* (*)(uint32_t)>(dlsym(RTLD_DEFAULT, "hipGetCmdName"));
    std::lock_guard guard(lock);
    work.push_back({*record, kind_name(record->kind), operation == kernel_operation ? record->kernel : ""});
  }
  return 0;
}

void set_tracer(decltype(tracer)* callback) {
  find_call<void(decltype(callback))>("hipRegisterTracerCallback")(callback);
}

const std::string& call_behind(const Work& piece) { return calls.at(piece.record.correlation_id - 1).name; }

}  // namespace

TEST_CASE("a tracer hears of each call with its arguments, until it leaves", "[not-amd-5]") {
  DeviceArray<int> values(std::vector(128, 0));
  Stream stream;
  wants_work = false;
  set_tracer(tracer);
  void* memory;
  HIP_OK(hipMalloc(&memory, 1234));
  HIP_OK(launch(add, Shape{2, 64, stream}, values.get(), 128, 1));
  HIP_OK(hipDeviceSynchronize());
  set_tracer(nullptr);
  HIP_OK(hipFree(memory));

  REQUIRE(calls.size() == 3);
  REQUIRE(calls[0].name == hipApiName(malloc_id));
  REQUIRE(calls[0].name == "hipMalloc");
  REQUIRE(calls[0].data.malloc.pointer == &memory);
  REQUIRE(calls[0].data.malloc.size == 1234);
  const LaunchArguments& launched = calls[1].data.launch;
  REQUIRE(calls[1].name == hipApiName(launch_id));
  REQUIRE(launched.function == reinterpret_cast<const void*>(add));
  REQUIRE(launched.grid[0] == 2);
  REQUIRE(launched.block[0] == 64);
  REQUIRE(launched.stream == hipStream_t(stream));
  for (const Call& call : calls) REQUIRE(call.has_ended);
  REQUIRE(work.empty());
}

TEST_CASE("a tracer gets a record of each kernel, copy and fill, tied to its call", "[coxa]") {
  DeviceArray<int> values(256);
  std::vector<int> on_host(256);
  Stream stream;
  // A graph that was made before the tracer came must show its kernels too.
  hipGraph_t graph;
  hipGraphExec_t exec;
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  HIP_OK(launch(add, threads(256, stream), values.get(), 256, 1));
  HIP_OK(hipStreamEndCapture(stream, &graph));
  HIP_OK(hipGraphInstantiateWithFlags(&exec, graph, 0));

  set_tracer(tracer);
  uint64_t start = now();
  HIP_OK(hipMemcpyAsync(values.get(), on_host.data(), 1024, hipMemcpyDefault, stream));
  HIP_OK(hipMemsetAsync(values.get(), 0, 512, stream));
  HIP_OK(launch(add, threads(256, stream), values.get(), 256, 1));
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(hipMemcpyAsync(on_host.data(), values.get(), 8, hipMemcpyDeviceToHost, stream));
  HIP_OK(hipStreamSynchronize(stream));
  uint64_t end = now();

  std::lock_guard guard(lock);
  std::vector<std::string> heard;
  // The GPU's clock is matched with the host's only as closely as one system call allows.
  const uint64_t slack = 1'000'000'000;
  for (const Work& piece : work) {
    std::string detail = piece.kernel.empty() ? std::to_string(piece.record.bytes) : piece.kernel;
    heard.push_back(call_behind(piece) + " " + piece.kind + " " + detail);
    REQUIRE(start - slack < piece.record.begin);
    REQUIRE(piece.record.begin <= piece.record.end);
    REQUIRE(piece.record.end < end + slack);
  }
  std::string kernel = hipKernelNameRefByPtr(reinterpret_cast<const void*>(add), stream);
  REQUIRE(heard == std::vector<std::string>{
                       "hipMemcpyAsync CopyHostToDevice 1024", "hipMemsetAsync FillBuffer 512",
                       "hipLaunchKernel KernelExecution " + kernel,
                       "hipGraphLaunch KernelExecution " + kernel, "hipMemcpyAsync CopyDeviceToHost 8"});
}

TEST_CASE("a tracer's own calls leave the program's last error alone", "[coxa]") {
  set_tracer(tracer);
  REQUIRE(hipSetDevice(-1) == hipErrorInvalidDevice);
  REQUIRE(hipGetLastError() == hipErrorInvalidDevice);
  REQUIRE(hipApiName(0) == std::string("unknown"));
}
