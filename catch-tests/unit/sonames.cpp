// The same name means different things under each soname. These cases open each library by name and spell the
// layouts out, so all three are tested whichever compiler built the suite.
#include <dlfcn.h>

#include <filesystem>
#include <thread>

#include "support/gpu.h"
#include "support/process.h"
#include "support/virtual_memory.h"

namespace {

namespace fs = std::filesystem;

fs::path library_directory() {
  Dl_info linked;
  REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "hipInit"), &linked));
  return fs::path(linked.dli_fname).parent_path();
}

class Library {
 public:
  explicit Library(int major) : major(major) {
    handle_ = dlopen((library_directory() / ("libamdhip64.so." + std::to_string(major))).c_str(), RTLD_NOW);
    REQUIRE(handle_ != nullptr);
  }

  template <typename... Arguments>
  hipError_t call(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle_, name);
    REQUIRE(function != nullptr);
    return reinterpret_cast<hipError_t (*)(Arguments...)>(function)(arguments...);
  }

  unsigned host_type() const { return major == 5 ? 0 : 1; }
  unsigned device_type() const { return major == 5 ? 1 : 2; }

  const int major;

 private:
  void* handle_;
};

void for_each_soname(const std::function<void(const Library&)>& body) {
  for (int major : {5, 6, 7}) {
    CAPTURE(major);
    body(Library(major));
  }
}

void require_properties(const Library& library, const char* function, size_t size, size_t target_at,
                        size_t threads_at) {
  CAPTURE(function);
  alignas(8) char bytes[2000];
  memset(bytes, '#', sizeof bytes);
  HIP_OK(library.call(function, bytes, 0));
  int max_threads;
  memcpy(&max_threads, bytes + threads_at, sizeof max_threads);
  REQUIRE(max_threads == 1024);
  REQUIRE(std::string(bytes + target_at, 3) == "gfx");
  REQUIRE(bytes[size - 5] != '#');
  REQUIRE(std::string(bytes + size, 100) == std::string(100, '#'));
}

// HIP 5's fields have 32 bits, and later ones 64.
template <typename Size>
struct Copy3D {
  struct Side {
    Size x, y, z, level;
    unsigned type;
    const void *host, *device, *array;
    Size pitch, height;
  } from, to;
  Size width, height, depth;
};
static_assert(sizeof(Copy3D<uint32_t>) == 128 && sizeof(Copy3D<uint64_t>) == 184);

template <typename Size>
void require_copy_3d(const Library& library) {
  void* device;
  char text[] = "abcdefghijklmnop", result[5] = {};
  HIP_OK(library.call("hipMalloc", &device, size_t(16)));
  HIP_OK(library.call("hipMemcpyHtoD", device, text, size_t(16)));
  Copy3D<Size> copy = {{1, 1, 0, 0, library.device_type(), nullptr, device, nullptr, 4, 2},
                       {0, 0, 0, 0, library.host_type(), result, nullptr, nullptr, 2, 1},
                       2,
                       1,
                       2};
  HIP_OK(library.call("hipDrvMemcpy3D", &copy));
  REQUIRE(std::string(result) == "fgno");
}

}  // namespace

TEST_CASE("each soname reports its own version", "[coxa]") {
  for_each_soname([](const Library& library) {
    int version;
    HIP_OK(library.call("hipRuntimeGetVersion", &version));
    REQUIRE(version / 10000000 == library.major);
  });
}

TEST_CASE("each soname fills device properties in its own layouts", "[coxa]") {
  for_each_soname([](const Library& library) {
    require_properties(library, "hipGetDeviceProperties", 792, 396, 280);
    if (library.major == 5) return;
    require_properties(library, "hipGetDevicePropertiesR0000", 792, 396, 280);
    require_properties(library, "hipGetDevicePropertiesR0600", 1472, 1160, 320);
  });
}

TEST_CASE("each soname numbers the kinds of memory in its own way", "[coxa]") {
  for_each_soname([](const Library& library) {
    void *device, *host;
    alignas(8) unsigned attributes[8];
    HIP_OK(library.call("hipMalloc", &device, size_t(16)));
    HIP_OK(library.call("hipHostMalloc", &host, size_t(16), 0u));
    HIP_OK(library.call("hipPointerGetAttributes", attributes, device));
    REQUIRE(attributes[0] == library.device_type());
    HIP_OK(library.call("hipPointerGetAttributes", attributes, host));
    REQUIRE(attributes[0] == library.host_type());
  });
}

TEST_CASE("each soname reads HIP_MEMCPY3D in its own layout", "[coxa]") {
  for_each_soname([](const Library& library) {
    library.major == 5 ? require_copy_3d<uint32_t>(library) : require_copy_3d<uint64_t>(library);
  });
}

TEST_CASE("under HIP 7, a success does not clear the last error", "[coxa]") {
  in_child([] {
    Library library(7);
    HIP_FAILS(library.call("hipSetDevice", -1), hipErrorInvalidDevice);
    HIP_OK(library.call("hipSetDevice", 0));
    HIP_FAILS(library.call("hipGetLastError"), hipErrorInvalidDevice);
    HIP_OK(library.call("hipGetLastError"));
  });
}

TEST_CASE("a memory handle from one soname opens under the others", "[coxa]") {
  struct Shared {
    hipIpcMemHandle_t handle;
    Steps steps;
  };
  Shared& shared = new_shared<Shared>();
  Child exporter([&] {
    Library library(6);
    void* device;
    HIP_OK(library.call("hipMalloc", &device, size_t(16)));
    HIP_OK(library.call("hipMemcpyHtoD", device, "shared", size_t(7)));
    HIP_OK(library.call("hipIpcGetMemHandle", &shared.handle, device));
    shared.steps.reach(1);
    shared.steps.await(2);
  });
  shared.steps.await(1);
  for_each_soname([&](const Library& library) {
    void* device;
    char text[7];
    HIP_OK(library.call("hipIpcOpenMemHandle", &device, shared.handle, hipIpcMemLazyEnablePeerAccess));
    HIP_OK(library.call("hipMemcpyDtoH", text, device, sizeof text));
    REQUIRE(std::string(text) == "shared");
  });
  shared.steps.reach(2);
  exporter.finish();
}

TEST_CASE("HIP 7 copies a batch of boxes, and names the first that fails", "[coxa]") {
  struct Operand {
    unsigned type;
    const void* pointer;
    size_t row_length, layer_height, location;
  };
  struct Box {
    Operand from, to;
    size_t width, height, depth;
    unsigned order, flags;
  };
  in_child([] {
    Library library(7);
    void* device;
    char corner[5] = {};
    size_t failed;
    HIP_OK(library.call("hipMalloc", &device, size_t(9)));
    Box boxes[] = {{{1, "abcdefghi"}, {1, device}, 3, 3, 1, 1}, {{1, device, 3}, {1, corner}, 2, 2, 1, 1}};
    HIP_OK(library.call("hipMemcpy3DBatchAsync", size_t(2), boxes, &failed, 0ull, hipStream_t()));
    HIP_OK(library.call("hipDeviceSynchronize"));
    REQUIRE(std::string(corner) == "abde");
    boxes[1].from.row_length = 30;
    HIP_FAILS(library.call("hipMemcpy3DBatchAsync", size_t(2), boxes, &failed, 0ull, hipStream_t()),
              hipErrorInvalidValue);
    REQUIRE(failed == 1);
  });
}

TEST_CASE("HIP 7 keeps and copies a stream's synchronization policy", "[coxa]") {
  in_child([] {
    constexpr int kPolicy = 3;
    Library library(7);
    hipStream_t first, second;
    int value[16] = {4}, copied[16] = {};
    HIP_OK(library.call("hipStreamCreate", &first));
    HIP_OK(library.call("hipStreamCreate", &second));
    HIP_OK(library.call("hipStreamSetAttribute", first, kPolicy, value));
    HIP_OK(library.call("hipStreamCopyAttributes", second, first));
    HIP_OK(library.call("hipStreamGetAttribute", second, kPolicy, copied));
    REQUIRE(copied[0] == 4);
    value[0] = 5;
    HIP_FAILS(library.call("hipStreamSetAttribute", first, kPolicy, value), hipErrorInvalidValue);
  });
}

TEST_CASE("a stream's synchronization policy overrides its device's flags", "[coxa]") {
  constexpr int kPolicy = 3, kSpin = 2, kBlockingSync = 4;
  Stream stream;
  auto looks_asleep = [&](unsigned device_flags, int policy) {
    int value[16] = {policy};
    HIP_OK(hipSetDeviceFlags(device_flags));
    HIP_OK(Library(7).call("hipStreamSetAttribute", hipStream_t(stream), kPolicy, value));
    HostGate gate(stream);
    int asleep = 0;
    std::thread opener([&] {
      sleep_ms(100);
      asleep = looks_at_sleeping_main_thread();
      gate.open();
    });
    hipError_t status = hipStreamSynchronize(stream);
    opener.join();
    HIP_OK(status);
    return asleep;
  };
  REQUIRE(looks_asleep(hipDeviceScheduleSpin, kBlockingSync) >= 15);
  REQUIRE(looks_asleep(hipDeviceScheduleBlockingSync, kSpin) <= 5);
}

TEST_CASE("the three sonames share pointers, streams and events in one process", "[coxa]") {
  Library five(5), six(6), seven(7);
  void* device;
  hipStream_t stream;
  hipEvent_t event;
  int value = 0;
  HIP_OK(five.call("hipMalloc", &device, sizeof value));
  HIP_OK(six.call("hipStreamCreate", &stream));
  HIP_OK(seven.call("hipEventCreate", &event));
  HIP_OK(seven.call("hipMemsetAsync", device, 7, sizeof value, stream));
  HIP_OK(five.call("hipEventRecord", event, stream));
  HIP_OK(six.call("hipEventSynchronize", event));
  HIP_OK(six.call("hipMemcpyDtoH", &value, device, sizeof value));
  REQUIRE(value == 0x07070707);
  HIP_OK(five.call("hipEventDestroy", event));
  HIP_OK(seven.call("hipStreamDestroy", stream));
  HIP_OK(seven.call("hipFree", device));
  HIP_FAILS(five.call("hipFree", device), hipErrorInvalidValue);
}

TEST_CASE("a call has the ABI of its own soname, whichever was loaded last", "[coxa]") {
  const Library libraries[] = {Library(7), Library(5), Library(6)};
  void* device;
  HIP_OK(hipMalloc(&device, 16));
  for (const Library& library : libraries) {
    CAPTURE(library.major);
    int version;
    alignas(8) unsigned attributes[8];
    HIP_OK(library.call("hipRuntimeGetVersion", &version));
    REQUIRE(version / 10000000 == library.major);
    HIP_OK(library.call("hipPointerGetAttributes", attributes, device));
    REQUIRE(attributes[0] == library.device_type());
  }
}

TEST_CASE("an alias and a per-thread call report their own names", "[coxa][gfx908]") {
  Captured messages;
  Library library(6);
  int not_pinned;
  HIP_FAILS(library.call("hipFreeHost", &not_pinned), hipErrorInvalidValue);
  HIP_FAILS(library.call("hipMemset_spt", nullptr, 0, size_t(4)), hipErrorInvalidValue);
  REQUIRE_THAT(messages.text(), Mentions("coxa: hipFreeHost: ") && Mentions("coxa: hipMemset_spt: "));
}

TEST_CASE("the debug log shows each call with its arguments", "[coxa][gfx908]") {
  setenv("COXA_LOG", "calls=debug", 1);
  Captured messages;
  Library library(6);
  HIP_OK(library.call("hipSetDevice", 0));
  HIP_OK(library.call("hipMemsetD8", nullptr, 9, size_t(0)));
  HIP_OK(library.call("hipGetLastError"));
  REQUIRE_THAT(messages.text(), Mentions("hipSetDevice(device=0)") && Mentions("hipGetLastError()") &&
                                    Mentions("hipMemsetD8(to=null, value=9, count=0)"));
}

TEST_CASE("HIP 7 gives a dma-buf of an address range, where that starts its buffer", "[coxa]") {
  Library hip(7);
  const unsigned dmabuf = 1;
  auto export_range = [&](int* descriptor, void* address, size_t size, unsigned type = 1) {
    return hip.call("hipMemGetHandleForAddressRange", descriptor, address, size, type, 0ull);
  };
  int* mapped = reserve_chunks(1);
  map_chunk(mapped, new_chunk());
  for (int* memory : {new_counting(kChunk / sizeof(int)), mapped}) {
    int descriptor;
    HIP_OK(hipMemsetD32(memory, 7, 16));
    HIP_OK(export_range(&descriptor, memory, kChunk));
    hipMemGenericAllocationHandle_t imported;
    HIP_OK(hipMemImportFromShareableHandle(&imported, reinterpret_cast<void*>(intptr_t{descriptor}),
                                           hipMemHandleTypePosixFileDescriptor));
    int* alias = reserve_chunks(1);
    map_chunk(alias, imported);
    REQUIRE(read_int(alias + 15) == 7);
    HIP_FAILS(export_range(&descriptor, memory + 1024, 4096), hipErrorNotSupported);
    HIP_FAILS(export_range(&descriptor, memory, kChunk + 1), hipErrorInvalidValue);
    HIP_FAILS(export_range(&descriptor, memory, 0), hipErrorInvalidValue);
    HIP_FAILS(export_range(&descriptor, memory, kChunk, dmabuf + 1), hipErrorInvalidValue);
    HIP_FAILS(export_range(nullptr, memory, kChunk), hipErrorInvalidValue);
  }
  int descriptor;
  HIP_FAILS(export_range(&descriptor, Pinned(1024).get(), 4096), hipErrorInvalidValue);
  HIP_FAILS(export_range(&descriptor, &descriptor, 4), hipErrorInvalidValue);
}
