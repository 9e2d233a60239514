// Access and copies between GPUs.
#include "support/gpu.h"

TEST_CASE("the GPUs of the two-GPU presets are peers", "[gfx908][gfx90a][preset]") {
  for (auto [device, peer] : {std::pair{0, 1}, {1, 0}}) {
    int can_access = 0, supported = 0;
    HIP_OK(hipDeviceCanAccessPeer(&can_access, device, peer));
    HIP_OK(hipDeviceGetP2PAttribute(&supported, hipDevP2PAttrAccessSupported, device, peer));
    REQUIRE(can_access == 1);
    REQUIRE(supported == 1);
  }
}

TEST_CASE("a kernel reaches a peer's memory, allocated before or after access was enabled") {
  skip_unless_peers();
  HIP_OK(hipSetDevice(1));
  DeviceArray<int> small_before(counting(1000)), large_before(counting(MiB));
  HIP_OK(hipSetDevice(0));
  HIP_OK(hipDeviceEnablePeerAccess(1, 0));
  HIP_OK(hipSetDevice(1));
  DeviceArray<int> small_after(counting(1000)), large_after(counting(MiB));

  for (const auto* remote : {&small_before, &large_before, &small_after, &large_after}) {
    HIP_OK(hipSetDevice(0));
    HIP_OK(launch(add, threads(1000), remote->get(), 1000, 3));
    HIP_OK(hipDeviceSynchronize());
    HIP_OK(hipSetDevice(1));
    HIP_OK(launch(add, threads(1000), remote->get(), 1000, 4));
    REQUIRE_SAME(read_ints(remote->get(), 1000), counting(1000, 7));
  }
}

TEST_CASE("copies between GPUs work with and without peer access") {
  skip_unless_two_gpus();
  int can_access;
  HIP_OK(hipDeviceCanAccessPeer(&can_access, 0, 1));
  for (int enabled = 0; enabled <= can_access; enabled++) {
    for (size_t count : {size_t(33), 3 * MiB + 1}) {
      CAPTURE(enabled, count);
      HIP_OK(hipSetDevice(1));
      DeviceArray<int> remote(count);
      HIP_OK(hipSetDevice(0));
      DeviceArray<int> source(counting(count, enabled)), back(count);
      Stream stream;
      HIP_OK(hipMemcpyPeer(remote.get(), 1, source.get(), 0, source.bytes()));
      REQUIRE_SAME(remote.read(), counting(count, enabled));

      HIP_OK(launch(fill, one_thread(stream), source.get(), 1, -5));
      HIP_OK(hipMemcpyPeerAsync(remote.get(), 1, source.get(), 0, source.bytes(), stream));
      HIP_OK(hipMemcpyAsync(back.get(), remote.get(), back.bytes(), hipMemcpyDeviceToDevice, stream));
      HIP_OK(hipStreamSynchronize(stream));
      REQUIRE_SAME(back.read(), source.read());
    }
    if (enabled < can_access) HIP_OK(hipDeviceEnablePeerAccess(1, 0));
  }
}

TEST_CASE("memory on another GPU can be filled, read and freed") {
  skip_unless_two_gpus();
  HIP_OK(hipSetDevice(1));
  int* remote = new_counting(100);
  HIP_OK(hipSetDevice(0));
  HIP_OK(hipMemset(remote, 0, sizeof(int) * 2));
  REQUIRE(read_ints(remote, 4) == std::vector{0, 0, 2, 3});
  HIP_OK(hipFree(remote));
}

TEST_CASE("a blocking copy of another GPU's memory follows that GPU's blocking streams") {
  skip_unless_two_gpus();
  HIP_OK(hipSetDevice(1));
  DeviceArray<int> remote(200);
  Stream stream(hipStreamDefault);
  Pinned pinned(100);
  auto fill_slowly = [&](int first) {
    HIP_OK(hipSetDevice(1));
    HIP_OK(delay(stream, 30));
    HIP_OK(launch(fill, threads(100, stream), remote.get(), 100, first));
    HIP_OK(hipSetDevice(0));
  };
  fill_slowly(1);
  REQUIRE_SAME(read_ints(remote.get(), 100), counting(100, 1));
  fill_slowly(2);
  HIP_OK(hipMemcpy(pinned.get(), remote.get(), 400, hipMemcpyDeviceToHost));
  REQUIRE_SAME(pinned.read(), counting(100, 2));
  fill_slowly(3);
  HIP_OK(hipMemcpy(remote.get() + 100, remote.get(), 400, hipMemcpyDeviceToDevice));
  REQUIRE_SAME(read_ints(remote.get() + 100, 100), counting(100, 3));
  fill_slowly(4);
  HIP_OK(hipMemcpy(remote.get(), pinned.get(), 400, hipMemcpyHostToDevice));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(read_ints(remote.get(), 100), counting(100, 2));
}

TEST_CASE("peer access is enabled and disabled once, in one direction") {
  skip_unless_peers();
  HIP_FAILS(hipDeviceDisablePeerAccess(1), hipErrorPeerAccessNotEnabled);
  HIP_FAILS(hipDeviceEnablePeerAccess(1, 1), hipErrorInvalidValue);
  HIP_OK(hipDeviceEnablePeerAccess(1, 0));
  HIP_FAILS(hipDeviceEnablePeerAccess(1, 0), hipErrorPeerAccessAlreadyEnabled);
  HIP_OK(hipSetDevice(1));
  HIP_FAILS(hipDeviceDisablePeerAccess(0), hipErrorPeerAccessNotEnabled);
  HIP_OK(hipSetDevice(0));
  HIP_OK(hipDeviceDisablePeerAccess(1));
  HIP_OK(hipDeviceEnablePeerAccess(1, 0));
}

TEST_CASE("peer calls refuse a device that is oneself or does not exist") {
  int can_access = 1;
  DeviceArray<int> block(4);
  HIP_OK(hipDeviceCanAccessPeer(&can_access, 0, 0));
  REQUIRE(can_access == 0);
  HIP_FAILS(hipDeviceCanAccessPeer(&can_access, 0, device_count()), hipErrorInvalidDevice);
  HIP_FAILS(hipDeviceCanAccessPeer(nullptr, 0, 0), hipErrorInvalidValue);
  HIP_FAILS(hipDeviceEnablePeerAccess(0, 0), hipErrorInvalidDevice);
  HIP_FAILS(hipDeviceEnablePeerAccess(-1, 0), hipErrorInvalidDevice);
  HIP_FAILS(hipMemcpyPeer(block.get(), 0, block.get() + 1, device_count(), 4), hipErrorInvalidDevice);
}

TEST_CASE("hipMemcpyPeer is ordered with both devices, and does not wait", "[coxa]") {
  skip_unless_peers();
  DeviceArray<int> near(100);
  HIP_OK(hipSetDevice(1));
  DeviceArray<int> far(100);
  KernelGate gate(nullptr);
  HIP_OK(launch(fill, threads(100), far.get(), 100, 5));
  HIP_OK(hipSetDevice(0));
  HIP_OK(hipMemcpyPeer(near.get(), 0, far.get(), 1, near.bytes()));
  HIP_FAILS(hipStreamQuery(nullptr), hipErrorNotReady);
  HIP_OK(hipSetDevice(1));
  HIP_OK(launch(fill, threads(100), far.get(), 100, 0));
  gate.open();
  HIP_OK(hipSetDevice(0));
  REQUIRE_SAME(near.read(), counting(100, 5));
}
