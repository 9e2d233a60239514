#include "support/gpu.h"

#include <unistd.h>

#include <fstream>
#include <iterator>

#include "support/process.h"

Stream::Stream(unsigned flags) { HIP_OK(hipStreamCreateWithFlags(&stream_, flags)); }

Event::Event(unsigned flags) { HIP_OK(hipEventCreateWithFlags(&event_, flags)); }

Pinned::Pinned(size_t count, unsigned flags) : count_(count) {
  HIP_OK(hipHostMalloc(&data_, count * sizeof(int), flags));
  memset(data_, 0, count * sizeof(int));
}

HostGate::HostGate(hipStream_t stream) {
  using Flag = decltype(is_open_);
  auto hold = [](hipStream_t, hipError_t, void* data) {
    std::unique_ptr<Flag> is_open(static_cast<Flag*>(data));
    while (!**is_open) usleep(200);
  };
  HIP_OK(hipStreamAddCallback(stream, hold, new Flag(is_open_), 0));
}

KernelGate::KernelGate(hipStream_t stream) {
  HIP_OK(hipHostMalloc(&word_, sizeof(int), hipHostMallocCoherent));
  *word_ = 0;
  HIP_OK(launch(spin_until_set, one_thread(stream), word_));
}

hipError_t delay(hipStream_t stream, int milliseconds) {
  auto sleep = [](hipStream_t, hipError_t, void* milliseconds) { sleep_ms(intptr_t(milliseconds)); };
  return hipStreamAddCallback(stream, sleep, reinterpret_cast<void*>(intptr_t(milliseconds)), 0);
}

std::vector<int> counting(size_t count, int first) {
  std::vector<int> values(count);
  for (int *value = values.data(), *end = value + count; value != end;) *value++ = first++;
  return values;
}

std::vector<unsigned char> noise(size_t count, unsigned seed) {
  std::vector<unsigned char> bytes(count + sizeof(uint64_t));
  uint64_t state = seed;
  for (unsigned char *at = bytes.data(), *end = at + count; at < end; at += sizeof state) {
    state = (state ^ state >> 29) * 6364136223846793005 + 1442695040888963407;
    memcpy(at, &state, sizeof state);
  }
  bytes.resize(count);
  return bytes;
}

int* new_counting(size_t count, int first) {
  int* values;
  HIP_OK(hipMalloc(&values, count * sizeof(int)));
  HIP_OK(hipMemcpy(values, counting(count, first).data(), count * sizeof(int), hipMemcpyHostToDevice));
  return values;
}

std::vector<int> read_ints(const void* device, size_t count) {
  std::vector<int> values(count);
  HIP_OK(hipMemcpy(values.data(), device, count * sizeof(int), hipMemcpyDeviceToHost));
  return values;
}

int read_int(const void* device) { return read_ints(device, 1)[0]; }

int device_count() {
  int count;
  HIP_OK(hipGetDeviceCount(&count));
  return count;
}

hipDeviceProp_t properties(int device) {
  hipDeviceProp_t found;
  HIP_OK(hipGetDeviceProperties(&found, device));
  return found;
}

std::string gpu_name() {
  std::string target = properties().gcnArchName;
  return target.substr(0, target.find(':'));
}

size_t free_memory() {
  size_t free, total;
  HIP_OK(hipMemGetInfo(&free, &total));
  return free;
}

size_t free_memory_baseline() {
  void* ballast;
  HIP_OK(hipMalloc(&ballast, 64 * MiB));
  return free_memory();
}

void require_free_memory_reaches(size_t bytes) {
  CAPTURE(bytes, free_memory());
  wait_until([&] { return free_memory() >= bytes; });
}

hipPointerAttribute_t attributes_of(const void* address) {
  hipPointerAttribute_t attributes;
  HIP_OK(hipPointerGetAttributes(&attributes, address));
  return attributes;
}

hipMemoryType memory_type_of(const void* address) {
#if HIP_VERSION_MAJOR >= 6
  return attributes_of(address).type;
#else
  return attributes_of(address).memoryType;
#endif
}

void skip_unless_two_gpus() {
  if (device_count() < 2) skip("two GPUs");
}

void skip_unless_peers() {
  skip_unless_two_gpus();
  int can_access;
  HIP_OK(hipDeviceCanAccessPeer(&can_access, 0, 1));
  if (!can_access) skip("two GPUs that are peers");
}

void require_gpu_works() {
  DeviceArray<int> values(counting(300));
  HIP_OK(launch(add, threads(300), values.get(), 300, 5));
  REQUIRE_SAME(values.read(), counting(300, 5));
}

std::string fixture_path(const std::string& name) {
  char self[4096] = {};
  REQUIRE(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  std::string path = self;
  return path.substr(0, path.rfind('/')) + "/../shared/" + name;
}

std::string fixture_bytes(const std::string& name) {
  std::ifstream file(fixture_path(name), std::ios::binary);
  REQUIRE(file.is_open());
  return {std::istreambuf_iterator<char>(file), {}};
}
