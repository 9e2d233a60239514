// Sharing by file descriptor: virtual memory, and pools.
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR >= 6
#include <sys/socket.h>

#include "support/sharing.h"
#include "support/virtual_memory.h"

namespace {

// Carries descriptors from one child to another.
class Chute {
 public:
  Chute() { REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends_) == 0); }

  void send(int descriptor) {
    cmsghdr* header = CMSG_FIRSTHDR(&message_);
    *header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    REQUIRE(sendmsg(ends_[0], &message_, 0) == 0);
  }

  // As HIP takes a descriptor: in a pointer's place.
  void* receive() {
    int descriptor;
    REQUIRE(recvmsg(ends_[1], &message_, 0) == 0);
    memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message_)), sizeof descriptor);
    return reinterpret_cast<void*>(intptr_t(descriptor));
  }

 private:
  int ends_[2];
  alignas(cmsghdr) char control_[CMSG_SPACE(sizeof(int))] = {};
  msghdr message_ = {nullptr, 0, nullptr, 0, &control_, sizeof control_, 0};
};

constexpr hipMemAllocationHandleType kByDescriptor = hipMemHandleTypePosixFileDescriptor;

}  // namespace

TEST_CASE("virtual memory passes to another process as a descriptor, and outlives its maker", "[coxa]") {
  Chute chute;
  in_child([&] {
    int descriptor, *range = reserve_chunks(1);
    hipMemGenericAllocationHandle_t chunk = new_chunk(kByDescriptor);
    map_chunk(range, chunk);
    HIP_OK(launch(fill, threads(500), range, 500, 6));
    HIP_OK(hipDeviceSynchronize());
    HIP_OK(hipMemExportToShareableHandle(&descriptor, chunk, kByDescriptor, 0));
    chute.send(descriptor);
  });
  in_child([&] {
    int* range = reserve_chunks(1);
    hipMemGenericAllocationHandle_t chunk;
    HIP_OK(hipMemImportFromShareableHandle(&chunk, chute.receive(), kByDescriptor));
    map_chunk(range, chunk);
    HIP_OK(launch(add, threads(500), range, 500, 1));
    REQUIRE_SAME(read_ints(range, 500), counting(500, 7));
  });
}

TEST_CASE("another process imports a pool, and pointers into it", "[coxa]") {
  Chute chute;
  auto& pointer = new_shared<hipMemPoolPtrExportData>();
  export_then_import(
      [&] {
        hipMemPool_t pool;
        hipMemPoolProps properties = {
            hipMemAllocationTypePinned, kByDescriptor, {hipMemLocationTypeDevice, 0}};
        int descriptor, *block;
        HIP_OK(hipMemPoolCreate(&pool, &properties));
        HIP_OK(hipMemPoolExportToShareableHandle(&descriptor, pool, kByDescriptor, 0));
        chute.send(descriptor);
        HIP_OK(hipMallocFromPoolAsync(&block, 2000, pool, nullptr));
        HIP_OK(launch(fill, threads(500), block, 500, 8));
        HIP_OK(hipDeviceSynchronize());
        HIP_OK(hipMemPoolExportPointer(&pointer, block));
      },
      [&] {
        hipMemPool_t pool;
        void* block;
        HIP_OK(hipMemPoolImportFromShareableHandle(&pool, chute.receive(), kByDescriptor, 0));
        HIP_OK(hipMemPoolImportPointer(&block, pool, &pointer));
        REQUIRE_SAME(read_ints(block, 500), counting(500, 8));
        HIP_OK(hipFreeAsync(block, nullptr));
        HIP_OK(hipMemPoolDestroy(pool));
      });
}
#endif
