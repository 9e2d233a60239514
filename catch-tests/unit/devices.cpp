// Counting, describing, choosing and configuring devices.
#include <set>
#include <thread>

#include "support/gpu.h"
#include "support/process.h"

static int attribute(hipDeviceAttribute_t which, int device = 0) {
  int value = -12345;
  HIP_OK(hipDeviceGetAttribute(&value, which, device));
  return value;
}

static void require_card(const char* target, int count, int warp_size, int multiprocessors,
                         size_t gibibytes) {
  REQUIRE(device_count() == count);
  for (int device = 0; device < count; device++) {
    hipDeviceProp_t gpu = properties(device);
    REQUIRE_THAT(gpu.gcnArchName, Catch::StartsWith(target));
    REQUIRE(gpu.warpSize == warp_size);
    REQUIRE(gpu.multiProcessorCount == multiprocessors);
    REQUIRE(gpu.totalGlobalMem <= gibibytes * GiB);
    REQUIRE(gpu.totalGlobalMem >= gibibytes * GiB - 256 * MiB);
  }
}

// HIP counts an RDNA GPU's workgroup processors, of two compute units each.
TEST_CASE("an RX 6800 XT is described as the real card", "[gfx1030][preset]") {
  require_card("gfx1030", 1, 32, 36, 16);
}

TEST_CASE("two MI100s are described as the real cards", "[gfx908][preset]") {
  require_card("gfx908:sramecc+:xnack-", 2, 64, 120, 32);
}

TEST_CASE("an MI250X is described as two GPUs", "[gfx90a][preset]") {
  require_card("gfx90a:sramecc+:xnack-", 2, 64, 110, 64);
}

TEST_CASE("a Radeon VII is described as the real card", "[gfx906][preset]") {
  require_card("gfx906:sramecc+:xnack-", 1, 64, 60, 16);
}

TEST_CASE("an MI300X is described as one GPU", "[gfx942][preset]") {
  require_card("gfx942:sramecc+:xnack-", 1, 64, 304, 192);
}

TEST_CASE("an RX 7900 XTX is described as the real card", "[gfx1100][preset]") {
  require_card("gfx1100", 1, 32, 48, 24);
}

TEST_CASE("an RX 9070 XT is described as the real card", "[gfx1201][preset]") {
  require_card("gfx1201", 1, 32, 32, 16);
}

TEST_CASE("properties give the launch limits") {
  hipDeviceProp_t gpu = properties();
  REQUIRE(strlen(gpu.name) > 0);
  REQUIRE(gpu.maxThreadsPerBlock == 1024);
  REQUIRE(gpu.maxThreadsDim[2] == 1024);
  REQUIRE(gpu.maxGridSize[0] == INT32_MAX);
  REQUIRE(gpu.sharedMemPerBlock == 64 * KiB);
  REQUIRE(gpu.clockRate > 100000);
  REQUIRE(gpu.canMapHostMemory == 1);
  REQUIRE(gpu.concurrentKernels == 1);
  REQUIRE(gpu.integrated == 0);
  REQUIRE(gpu.arch.hasDoubles == 1);
  REQUIRE(gpu_name().rfind("gfx" + std::to_string(gpu.major * 10 + gpu.minor), 0) == 0);
}

TEST_CASE("attributes and the driver-style queries agree with the properties") {
  for (int device = 0; device < device_count(); device++) {
    hipDeviceProp_t gpu = properties(device);
    std::pair<hipDeviceAttribute_t, long> twins[] = {
        {hipDeviceAttributeWarpSize, gpu.warpSize},
        {hipDeviceAttributeMultiprocessorCount, gpu.multiProcessorCount},
        {hipDeviceAttributeMaxThreadsPerBlock, gpu.maxThreadsPerBlock},
        {hipDeviceAttributeMaxThreadsPerMultiProcessor, gpu.maxThreadsPerMultiProcessor},
        {hipDeviceAttributeMaxBlockDimY, gpu.maxThreadsDim[1]},
        {hipDeviceAttributeMaxGridDimZ, gpu.maxGridSize[2]},
        {hipDeviceAttributeMaxSharedMemoryPerBlock, gpu.sharedMemPerBlock},
        {hipDeviceAttributeMaxSharedMemoryPerMultiprocessor, gpu.maxSharedMemoryPerMultiProcessor},
        {hipDeviceAttributeMaxRegistersPerBlock, gpu.regsPerBlock},
        {hipDeviceAttributeClockRate, gpu.clockRate},
        {hipDeviceAttributeMemoryClockRate, gpu.memoryClockRate},
        {hipDeviceAttributeMemoryBusWidth, gpu.memoryBusWidth},
        {hipDeviceAttributeL2CacheSize, gpu.l2CacheSize},
        {hipDeviceAttributeComputeCapabilityMajor, gpu.major},
        {hipDeviceAttributeComputeCapabilityMinor, gpu.minor},
        {hipDeviceAttributePciBusId, gpu.pciBusID},
        {hipDeviceAttributePciDeviceId, gpu.pciDeviceID},
        {hipDeviceAttributeManagedMemory, gpu.managedMemory},
        {hipDeviceAttributeCooperativeLaunch, gpu.cooperativeLaunch},
        {hipDeviceAttributeAsicRevision, gpu.asicRevision},
    };
    for (auto [which, expected] : twins) {
      CAPTURE(device, which);
      REQUIRE(attribute(which, device) == expected);
    }

    hipDevice_t handle;
    char name[256];
    size_t total;
    int major, minor;
    HIP_OK(hipDeviceGet(&handle, device));
    HIP_OK(hipDeviceGetName(name, sizeof name, handle));
    HIP_OK(hipDeviceTotalMem(&total, handle));
    HIP_OK(hipDeviceComputeCapability(&major, &minor, handle));
    REQUIRE(std::string(name) == gpu.name);
    REQUIRE(total == gpu.totalGlobalMem);
    REQUIRE(std::pair(major, minor) == std::pair(gpu.major, gpu.minor));
  }
}

TEST_CASE("a kernel sees the warp size that the properties give") {
  DeviceArray<int> size(1);
  HIP_OK(launch(record_warp_size, {1, 128}, size.get()));
  REQUIRE(size.read()[0] == properties().warpSize);
}

TEST_CASE("each device has its own UUID and PCI address") {
  std::set<std::string> seen;
  for (int device = 0; device < device_count(); device++) {
    hipUUID uuid;
    char address[32], expected[32];
    HIP_OK(hipDeviceGetUuid(&uuid, device));
    HIP_OK(hipDeviceGetPCIBusId(address, sizeof address, device));
    hipDeviceProp_t gpu = properties(device);
    std::snprintf(expected, sizeof expected, "%04x:%02x:%02x.0", gpu.pciDomainID, gpu.pciBusID,
                  gpu.pciDeviceID);
    REQUIRE(std::string(address) == expected);
    REQUIRE(seen.insert(address).second);
    REQUIRE(seen.emplace(uuid.bytes, sizeof uuid.bytes).second);

    int found = -1;
    HIP_OK(hipDeviceGetByPCIBusId(&found, address));
    REQUIRE(found == device);
  }
}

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

TEST_CASE("a name is cut to fit its buffer", "[not-amd-5]") {
  char name[8] = "#######";
  HIP_OK(hipDeviceGetName(name, 4, 0));
  REQUIRE(std::string(name) == std::string(properties().name, 3));
  REQUIRE(name[4] == '#');
}

TEST_CASE("device queries refuse bad arguments") {
  hipDeviceProp_t gpu;
  int value;
  char text[64];
  size_t bytes;
  for (int device : {-1, device_count(), INT32_MAX}) {
    HIP_FAILS(hipSetDevice(device), hipErrorInvalidDevice);
    HIP_FAILS(hipGetDeviceProperties(&gpu, device), hipErrorInvalidDevice);
    HIP_FAILS(hipDeviceGetAttribute(&value, hipDeviceAttributeWarpSize, device), hipErrorInvalidDevice);
    HIP_FAILS(hipDeviceGetName(text, sizeof text, device), hipErrorInvalidDevice);
    HIP_FAILS(hipDeviceGetPCIBusId(text, sizeof text, device), hipErrorInvalidDevice);
    HIP_FAILS(hipDeviceTotalMem(&bytes, device), hipErrorInvalidDevice);
  }
  HIP_FAILS(hipGetDeviceCount(nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipGetDevice(nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipGetDeviceProperties(nullptr, 0), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceGetAttribute(nullptr, hipDeviceAttributeWarpSize, 0), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceGetAttribute(&value, hipDeviceAttribute_t(7777), 0), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceGetName(text, 0, 0), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceGetByPCIBusId(&value, "ffff:ff:1f.0"), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceGetByPCIBusId(&value, "no address"), hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("the current device belongs to the thread") {
  skip_unless_two_gpus();
  HIP_OK(hipSetDevice(1));
  int here = -1, in_new_thread = -1;
  std::thread([&] { (void)hipGetDevice(&in_new_thread); }).join();
  HIP_OK(hipGetDevice(&here));
  REQUIRE(here == 1);
  REQUIRE(in_new_thread == 0);
  require_gpu_works();
}

TEST_CASE("scheduling flags are kept, and each way of waiting works", "[not-amd-5]") {
  for (unsigned flags : {hipDeviceScheduleSpin, hipDeviceScheduleYield, hipDeviceScheduleBlockingSync}) {
    unsigned kept;
    HIP_OK(hipSetDeviceFlags(flags));
    HIP_OK(hipGetDeviceFlags(&kept));
    REQUIRE((kept & hipDeviceScheduleMask) == flags);
    require_gpu_works();
  }
  HIP_FAILS(hipSetDeviceFlags(hipDeviceScheduleSpin | hipDeviceScheduleYield), hipErrorInvalidValue);
  HIP_FAILS(hipSetDeviceFlags(0x1000), hipErrorInvalidValue);
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("limits can be set and read") {
  size_t value;
  HIP_OK(hipDeviceGetLimit(&value, hipLimitStackSize));
  REQUIRE(value == 1024);
  HIP_OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
  HIP_OK(hipDeviceGetLimit(&value, hipLimitStackSize));
  REQUIRE(value == 4096);
  HIP_OK(hipDeviceSetLimit(hipLimitMallocHeapSize, 16 * MiB));
  HIP_OK(hipDeviceGetLimit(&value, hipLimitMallocHeapSize));
  REQUIRE(value == 16 * MiB);
  HIP_FAILS(hipDeviceGetLimit(nullptr, hipLimitStackSize), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceSetLimit(hipLimitStackSize, GiB), hipErrorInvalidValue);
}
#endif

TEST_CASE("a device reset frees memory and streams, and leaves the device usable", "[not-amd-5]") {
  require_gpu_works();
  size_t before = free_memory();
  void* memory;
  hipStream_t stream;
  HIP_OK(hipMalloc(&memory, GiB));
  HIP_OK(hipStreamCreate(&stream));
  HIP_OK(launch(nothing, one_thread(stream)));
  HIP_OK(hipDeviceReset());
  require_free_memory_reaches(before - 256 * MiB);
  HIP_FAILS(hipFree(memory), hipErrorInvalidValue);
  HIP_FAILS(hipStreamDestroy(stream), hipErrorContextIsDestroyed);
  require_gpu_works();
}

TEST_CASE("the runtime's version is that of its soname") {
  int runtime, driver;
  HIP_OK(hipInit(0));
  HIP_OK(hipRuntimeGetVersion(&runtime));
  HIP_OK(hipDriverGetVersion(&driver));
  REQUIRE(runtime / 10000000 == HIP_VERSION_MAJOR);
  REQUIRE(driver / 10000000 == HIP_VERSION_MAJOR);
}

TEST_CASE("the last error belongs to the thread, and hipGetLastError clears it") {
  HIP_FAILS(hipSetDevice(-1), hipErrorInvalidDevice);
  hipError_t in_new_thread = hipErrorUnknown;
  std::thread([&] { in_new_thread = hipGetLastError(); }).join();
  HIP_OK(in_new_thread);
  HIP_FAILS(hipPeekAtLastError(), hipErrorInvalidDevice);
  HIP_FAILS(hipGetLastError(), hipErrorInvalidDevice);
  HIP_OK(hipGetLastError());
}

TEST_CASE("errors have names and descriptions") {
  REQUIRE(std::string(hipGetErrorName(hipSuccess)) == "hipSuccess");
  REQUIRE(std::string(hipGetErrorName(hipErrorNoBinaryForGpu)) == "hipErrorNoBinaryForGpu");
  REQUIRE(std::string(hipGetErrorName(hipErrorMemoryAllocation)) == "hipErrorOutOfMemory");
  REQUIRE(std::string(hipGetErrorName(hipError_t(1000))) == "hipErrorUnknown");
  REQUIRE_THAT(hipGetErrorString(hipErrorOutOfMemory), Mentions("memory"));
}

TEST_CASE("without a GPU, calls give hipErrorNoDevice", "[no-gpu][not-amd-5]") {
  int count = -1, device;
  void* memory;
  hipStream_t stream;
  hipEvent_t event;
  hipDeviceProp_t gpu;
  HIP_FAILS(hipGetDeviceCount(&count), hipErrorNoDevice);
  REQUIRE(count == 0);
  HIP_FAILS(hipGetDevice(&device), hipErrorNoDevice);
  HIP_FAILS(hipSetDevice(0), hipErrorNoDevice);
  HIP_FAILS(hipGetDeviceProperties(&gpu, 0), hipErrorNoDevice);
  HIP_FAILS(hipMalloc(&memory, 16), hipErrorNoDevice);
  HIP_FAILS(hipHostMalloc(&memory, 16, 0), hipErrorNoDevice);
  HIP_FAILS(hipStreamCreate(&stream), hipErrorNoDevice);
  HIP_FAILS(hipEventCreate(&event), hipErrorNoDevice);
  HIP_FAILS(hipDeviceSynchronize(), hipErrorNoDevice);
  HIP_FAILS(launch(nothing, one_thread()), hipErrorNoDevice);
  // Even a call that would not be supported with one.
  HIP_FAILS(hipDestroyTextureObject(nullptr), hipErrorNoDevice);
}

TEST_CASE("a negative limit is unsupported, and any cache configuration is taken", "[coxa]") {
  size_t value;
  int unknown = -1;
  HIP_FAILS(hipDeviceGetLimit(&value, static_cast<hipLimit_t>(unknown)), hipErrorUnsupportedLimit);
  HIP_OK(hipDeviceSetCacheConfig(static_cast<hipFuncCache_t>(unknown)));
}
