// Copies and fills, flat and pitched, between every kind of memory.
#include "support/gpu.h"
#include "support/process.h"

namespace {

using Bytes = std::vector<unsigned char>;
enum Kind { pageable, pinned, registered, device };
constexpr Kind kKinds[] = {pageable, pinned, registered, device};

class Buffer {
 public:
  Buffer(Kind kind, const Bytes& contents) : kind_(kind), own_(contents), data_(own_.data()) {
    if (kind == registered) HIP_OK(hipHostRegister(data_, own_.size(), 0));
    if (kind == pinned) HIP_OK(hipHostMalloc(&data_, own_.size()));
    if (kind == pinned) memcpy(data_, contents.data(), contents.size());
    if (kind == device) HIP_OK(hipMalloc(&data_, own_.size()));
    if (kind == device) HIP_OK(hipMemcpy(data_, contents.data(), contents.size(), hipMemcpyHostToDevice));
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (kind_ == registered) (void)hipHostUnregister(data_);
    if (kind_ == pinned) (void)hipHostFree(data_);
    if (kind_ == device) (void)hipFree(data_);
  }

  unsigned char* get() const { return data_; }
  Bytes read() const {
    if (kind_ != device) return {data_, data_ + own_.size()};
    Bytes contents(own_.size());
    HIP_OK(hipMemcpy(contents.data(), data_, contents.size(), hipMemcpyDeviceToHost));
    return contents;
  }

 private:
  Kind kind_;
  Bytes own_;
  unsigned char* data_;
};

hipMemcpyKind direction(Kind to, Kind from) {
  if (from == device) return to == device ? hipMemcpyDeviceToDevice : hipMemcpyDeviceToHost;
  return to == device ? hipMemcpyHostToDevice : hipMemcpyHostToHost;
}

// Copies between odd offsets, and checks the bytes around the copy too.
void require_copy(Kind to_kind, Kind from_kind, size_t bytes, size_t to_offset, size_t from_offset,
                  hipStream_t stream) {
  CAPTURE(to_kind, from_kind, bytes, to_offset, from_offset, stream);
  Bytes source = noise(bytes + 64, bytes), expected = noise(bytes + 64, bytes + 1);
  Buffer from(from_kind, source), to(to_kind, expected);
  if (stream) {
    HIP_OK(hipMemcpyAsync(to.get() + to_offset, from.get() + from_offset, bytes, hipMemcpyDefault, stream));
    HIP_OK(hipStreamSynchronize(stream));
  } else {
    HIP_OK(hipMemcpy(to.get() + to_offset, from.get() + from_offset, bytes, direction(to_kind, from_kind)));
  }
  memcpy(&expected[to_offset], &source[from_offset], bytes);
  REQUIRE_SAME(to.read(), expected);
}

}  // namespace

TEST_CASE("small copies are exact between all kinds of memory, at any alignment") {
  Stream stream;
  for (Kind to : kKinds) {
    for (Kind from : kKinds) {
      require_copy(to, from, 1, 7, 0, nullptr);
      require_copy(to, from, 4096, 0, 0, nullptr);
      require_copy(to, from, 1001, 3, 18, stream);
      require_copy(to, from, 70004, 4, 36, stream);
    }
  }
}

TEST_CASE("copies larger than any staging buffer are exact") {
  Stream stream;
  require_copy(device, pageable, 19 * MiB + 5, 1, 2, nullptr);
  require_copy(pageable, device, 19 * MiB + 5, 3, 0, stream);
  require_copy(device, pinned, 9 * MiB, 0, 0, stream);
  require_copy(pinned, device, 9 * MiB + 3, 0, 1, nullptr);
  require_copy(device, device, 5 * MiB + 1, 16, 32, stream);
}

TEST_CASE("the driver-style copies work") {
  Stream stream;
  DeviceArray<int> first(500), second(500);
  std::vector<int> source = counting(500), result(500);
  HIP_OK(hipMemcpyHtoD(first.get(), source.data(), 2000));
  HIP_OK(hipMemcpyDtoD(second.get(), first.get(), 2000));
  HIP_OK(hipMemcpyDtoH(result.data(), second.get(), 2000));
  REQUIRE_SAME(result, source);

  source = counting(500, 8);
  HIP_OK(hipMemcpyHtoDAsync(first.get(), source.data(), 2000, stream));
  HIP_OK(hipMemcpyDtoDAsync(second.get(), first.get(), 2000, stream));
  HIP_OK(hipMemcpyWithStream(result.data(), second.get(), 2000, hipMemcpyDeviceToHost, stream));
  REQUIRE_SAME(result, source);
}

TEST_CASE("copies and kernels in a stream take turns, whichever engine copies") {
  Stream stream;
  for (int count : {64, 300000}) {
    Pinned host(count);
    DeviceArray<int> values(count);
    for (int round = 0; round < 3; round++) {
      HIP_OK(hipMemcpyAsync(values.get(), host.get(), values.bytes(), hipMemcpyHostToDevice, stream));
      HIP_OK(launch(add, threads(64, stream), values.get() + count - 64, 64, 1));
      HIP_OK(hipMemcpyAsync(host.get(), values.get(), values.bytes(), hipMemcpyDeviceToHost, stream));
    }
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(host[count - 1] == 3);
    REQUIRE(host[count - 64] == 3);
  }
}

TEST_CASE("a pinned copy does not block the caller, and happens when the stream reaches it") {
  Stream stream;
  Pinned source(1000);
  DeviceArray<int> values(1000);
  KernelGate gate(stream);
  HIP_OK(hipMemcpyAsync(values.get(), source.get(), values.bytes(), hipMemcpyHostToDevice, stream));
  for (int i = 0; i < 1000; i++) source[i] = i;
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(values.read(), counting(1000));
}

TEST_CASE("a pageable source may be reused as soon as an asynchronous copy returns") {
  Stream stream;
  const int chunks = 50, chunk = 3000;
  DeviceArray<int> values(chunks * chunk);
  for (int i = 0; i < chunks; i++) {
    std::vector<int> source = counting(chunk, i * chunk);
    HIP_OK(hipMemcpyAsync(values.get() + i * chunk, source.data(), chunk * sizeof(int), hipMemcpyHostToDevice,
                          stream));
    memset(source.data(), 0xff, chunk * sizeof(int));
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(values.read(), counting(chunks * chunk));
}

TEST_CASE("fills are exact at any size and alignment", "[not-amd-5]") {
  Stream stream;
  for (Kind kind : {device, pinned}) {
    for (auto [offset, bytes] :
         {std::pair<size_t, size_t>{0, 1}, {1, 2}, {3, 1021}, {16, 4096}, {5, MiB + 2}}) {
      CAPTURE(kind, offset, bytes);
      Bytes expected = noise(bytes + 32, 1);
      Buffer buffer(kind, expected);
      HIP_OK(hipMemsetAsync(buffer.get() + offset, 0x1a5, bytes, stream));
      HIP_OK(hipStreamSynchronize(stream));
      memset(&expected[offset], 0xa5, bytes);
      REQUIRE_SAME(buffer.read(), expected);
    }
  }
}

TEST_CASE("fills of 8, 16 and 32 bits count elements") {
  Bytes expected = noise(4000, 2);
  Buffer buffer(device, expected);
  HIP_OK(hipMemsetD8(buffer.get() + 1, 0x11, 99));
  HIP_OK(hipMemsetD16(buffer.get() + 202, 0x2233, 301));
  HIP_OK(hipMemsetD32(buffer.get() + 1004, 0x44556677, 501));
  memset(&expected[1], 0x11, 99);
  for (int i = 0; i < 301; i++) memcpy(&expected[202 + 2 * i], "\x33\x22", 2);
  for (int i = 0; i < 501; i++) memcpy(&expected[1004 + 4 * i], "\x77\x66\x55\x44", 4);
  REQUIRE_SAME(buffer.read(), expected);
}

TEST_CASE("pitched copies move rows and leave the gaps, between all kinds of memory") {
  Stream stream;
  const size_t width = 77, height = 9, to_pitch = 100, from_pitch = 131;
  for (Kind to_kind : kKinds) {
    for (Kind from_kind : kKinds) {
      CAPTURE(to_kind, from_kind);
      Bytes source = noise(from_pitch * height, 3), expected = noise(to_pitch * height, 4);
      Buffer from(from_kind, source), to(to_kind, expected);
      HIP_OK(hipMemcpy2DAsync(to.get() + 2, to_pitch, from.get() + 5, from_pitch, width, height,
                              direction(to_kind, from_kind), stream));
      HIP_OK(hipStreamSynchronize(stream));
      for (size_t row = 0; row < height; row++)
        memcpy(&expected[2 + row * to_pitch], &source[5 + row * from_pitch], width);
      REQUIRE_SAME(to.read(), expected);
    }
  }
}

TEST_CASE("a pitched allocation can be filled in part") {
  void* image;
  size_t pitch;
  HIP_OK(hipMallocPitch(&image, &pitch, 300, 10));
  REQUIRE(pitch >= 300);
  REQUIRE(pitch % 64 == 0);
  HIP_OK(hipMemset(image, 1, pitch * 10));
  HIP_OK(hipMemset2D(static_cast<char*>(image) + pitch + 3, pitch, 2, 101, 5));
  Bytes result(300 * 10), expected(300 * 10, 1);
  HIP_OK(hipMemcpy2D(result.data(), 300, image, pitch, 300, 10, hipMemcpyDeviceToHost));
  for (int row = 1; row <= 5; row++) memset(&expected[row * 300 + 3], 2, 101);
  REQUIRE_SAME(result, expected);
  HIP_OK(hipFree(image));
}

TEST_CASE("a 3D copy moves a box") {
  hipPitchedPtr volume;
  HIP_OK(hipMalloc3D(&volume, make_hipExtent(40, 6, 5)));
  HIP_OK(hipMemset3D(volume, 9, make_hipExtent(40, 6, 5)));
  Bytes source = noise(20 * 4 * 3, 5), result(40 * 6 * 5), expected(40 * 6 * 5, 9);

  hipMemcpy3DParms in = {}, out = {};
  in.srcPtr = make_hipPitchedPtr(source.data(), 20, 20, 4);
  in.srcPos = make_hipPos(1, 1, 1);
  in.dstPtr = volume;
  in.dstPos = make_hipPos(7, 2, 3);
  in.extent = make_hipExtent(17, 3, 2);
  in.kind = hipMemcpyHostToDevice;
  HIP_OK(hipMemcpy3D(&in));
  out.srcPtr = volume;
  out.dstPtr = make_hipPitchedPtr(result.data(), 40, 40, 6);
  out.extent = make_hipExtent(40, 6, 5);
  out.kind = hipMemcpyDeviceToHost;
  HIP_OK(hipMemcpy3D(&out));

  for (int z = 0; z < 2; z++) {
    for (int y = 0; y < 3; y++)
      memcpy(&expected[((z + 3) * 6 + y + 2) * 40 + 7], &source[((z + 1) * 4 + y + 1) * 20 + 1], 17);
  }
  REQUIRE_SAME(result, expected);
  HIP_OK(hipFree(volume.ptr));
}

// Both the layout of this struct and the values of hipMemoryType depend on the soname.
TEST_CASE("a driver-style 3D copy moves a box", "[not-amd-5]") {
  Bytes source = noise(32 * 4 * 3, 6), expected(16 * 2 * 2);
  Buffer from(device, source), to(pinned, expected);
  HIP_MEMCPY3D box = {};
  box.srcMemoryType = hipMemoryTypeDevice;
  box.srcDevice = from.get();
  box.srcXInBytes = 8, box.srcY = 2, box.srcZ = 1, box.srcPitch = 32, box.srcHeight = 4;
  box.dstMemoryType = hipMemoryTypeHost;
  box.dstHost = to.get();
  box.dstPitch = 16, box.dstHeight = 2;
  box.WidthInBytes = 16, box.Height = 2, box.Depth = 2;
  HIP_OK(hipDrvMemcpy3D(&box));
  for (int row = 0; row < 4; row++)
    memcpy(&expected[row * 16], &source[((row / 2 + 1) * 4 + row % 2 + 2) * 32 + 8], 16);
  REQUIRE_SAME(to.read(), expected);
}

TEST_CASE("copies and fills refuse bad arguments, and change nothing", "[not-amd-5]") {
  DeviceArray<int> block(counting(100));
  char* start = reinterpret_cast<char*>(block.get());
  std::vector<char> host(1000);
  HIP_FAILS(hipMemcpy(nullptr, host.data(), 4, hipMemcpyHostToDevice), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(start, nullptr, 4, hipMemcpyHostToDevice), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(start, host.data(), 401, hipMemcpyHostToDevice), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(host.data(), start + 200, 201, hipMemcpyDeviceToHost), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(start + 8, host.data(), SIZE_MAX, hipMemcpyHostToDevice), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(start, host.data(), 4, hipMemcpyKind(7)), hipErrorInvalidMemcpyDirection);
  HIP_FAILS(hipMemset(nullptr, 0, 4), hipErrorInvalidValue);
  HIP_FAILS(hipMemset(start + 1, 0, 400), hipErrorInvalidValue);
  HIP_FAILS(hipMemset(host.data(), 0, 4), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy2D(start, 10, host.data(), 20, 20, 2, hipMemcpyHostToDevice), hipErrorInvalidPitchValue);
  HIP_FAILS(hipMemcpy2D(start, 100, host.data(), 100, 100, 5, hipMemcpyHostToDevice), hipErrorInvalidValue);
  HIP_FAILS(hipMemset2D(start, 100, 0, 100, 5), hipErrorInvalidValue);
  HIP_OK(hipMemcpy(start, host.data(), 0, hipMemcpyHostToDevice));
  HIP_OK(hipMemset(start, 0, 0));
  REQUIRE_SAME(block.read(), counting(100));
}

TEST_CASE("a copy to or from freed device memory is refused", "[coxa]") {
  for (size_t count : {size_t(100), 8 * MiB}) {
    int value = 0, *freed = new_counting(count);
    HIP_OK(hipFree(freed));
    HIP_FAILS(hipMemcpy(freed, &value, 4, hipMemcpyHostToDevice), hipErrorInvalidValue);
    HIP_FAILS(hipMemcpy(&value, freed, 4, hipMemcpyDeviceToHost), hipErrorInvalidValue);
    HIP_FAILS(hipMemset(freed, 0, 4), hipErrorInvalidValue);
  }
  require_gpu_works();
}
