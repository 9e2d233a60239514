// Sharing by file descriptor: virtual memory, and pools.
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR >= 6
#include <sys/socket.h>
#include <unistd.h>

#include <array>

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

hipMemPool_t new_shareable_pool(int device = 0) {
  hipMemPool_t pool;
  hipMemPoolProps properties = {
      hipMemAllocationTypePinned, kByDescriptor, {hipMemLocationTypeDevice, device}};
  HIP_OK(hipMemPoolCreate(&pool, &properties));
  return pool;
}

int descriptor_of(hipMemPool_t pool) {
  int descriptor;
  HIP_OK(hipMemPoolExportToShareableHandle(&descriptor, pool, kByDescriptor, 0));
  return descriptor;
}

hipMemPool_t import_pool(void* descriptor) {
  hipMemPool_t pool;
  HIP_OK(hipMemPoolImportFromShareableHandle(&pool, descriptor, kByDescriptor, 0));
  return pool;
}

hipMemPool_t import_own(hipMemPool_t pool) {
  return import_pool(reinterpret_cast<void*>(intptr_t(descriptor_of(pool))));
}

// Allocates ints that count up from `first`, and exports them.
int* export_counting(hipMemPoolPtrExportData& data, hipMemPool_t pool, int count, int first) {
  int* block;
  HIP_OK(hipMallocFromPoolAsync(&block, count * sizeof(int), pool, nullptr));
  HIP_OK(launch(fill, threads(count), block, count, first));
  HIP_OK(hipDeviceSynchronize());
  HIP_OK(hipMemPoolExportPointer(&data, block));
  return block;
}

int* import_pointer(hipMemPool_t pool, hipMemPoolPtrExportData& data) {
  void* block;
  HIP_OK(hipMemPoolImportPointer(&block, pool, &data));
  return static_cast<int*>(block);
}

hipMemAccessFlags access_of(hipMemPool_t pool, int device) {
  hipMemAccessFlags flags;
  hipMemLocation location = {hipMemLocationTypeDevice, device};
  HIP_OK(hipMemPoolGetAccess(&flags, pool, &location));
  return flags;
}

void give_access(hipMemPool_t pool, int device) {
  hipMemAccessDesc description = {{hipMemLocationTypeDevice, device}, hipMemAccessFlagsProtReadWrite};
  HIP_OK(hipMemPoolSetAccess(pool, &description, 1));
}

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
        hipMemPool_t pool = new_shareable_pool();
        chute.send(descriptor_of(pool));
        export_counting(pointer, pool, 500, 8);
      },
      [&] {
        hipMemPool_t pool = import_pool(chute.receive());
        int* block = import_pointer(pool, pointer);
        REQUIRE_SAME(read_ints(block, 500), counting(500, 8));
        HIP_OK(hipFreeAsync(block, nullptr));
        HIP_OK(hipMemPoolDestroy(pool));
      });
}

TEST_CASE("a pool's pointer opens only through that pool", "[coxa]") {
  Chute chute;
  auto& pointers = new_shared<std::array<hipMemPoolPtrExportData, 3>>();
  auto export_pool = [&](int index) {
    hipMemPool_t pool = new_shareable_pool();
    chute.send(descriptor_of(pool));
    export_counting(pointers[index], pool, 10, index);
  };
  // The first pools of two processes have the same handle.
  Exporter first([&] { export_pool(0), export_pool(1), mailbox.export_counting(0, 10); });
  Exporter second([&] { export_pool(2); });
  in_child([&] {
    void* block;
    hipMemPool_t pools[3];
    for (int index = 0; index < 3; index++) {
      pools[index] = import_pool(chute.receive());
      REQUIRE(read_int(import_pointer(pools[index], pointers[index])) == index);
    }
    for (int index = 0; index < 3; index++) {
      for (int other : {(index + 1) % 3, (index + 2) % 3})
        HIP_FAILS(hipMemPoolImportPointer(&block, pools[index], &pointers[other]), hipErrorInvalidValue);
    }
    memcpy(&mailbox.memory[1], &pointers[0], 64);
    HIP_FAILS(mailbox.try_open(1), hipErrorInvalidValue);
    memcpy(&pointers[0], &mailbox.memory[0], 64);
    HIP_FAILS(hipMemPoolImportPointer(&block, pools[0], &pointers[0]), hipErrorInvalidValue);
  });
  first.finish();
  second.finish();
}

TEST_CASE("a worker on each GPU imports the pools of both, and asks for access where it lacks it", "[coxa]") {
  in_child(skip_unless_peers);
  Chute chutes[2];
  auto& pointers = new_shared<std::array<hipMemPoolPtrExportData, 2>>();
  Exporter exporter([&] {
    for (int device : {0, 1}) {
      HIP_OK(hipSetDevice(device));
      hipMemPool_t pool = new_shareable_pool(device);
      export_counting(pointers[device], pool, 1000, 100 * device);
      for (Chute& chute : chutes) chute.send(descriptor_of(pool));
    }
  });
  for (int own : {0, 1}) {
    in_child([&] {
      HIP_OK(hipSetDevice(own));
      Stream stream;
      for (int device : {0, 1}) {
        hipMemPool_t pool = import_pool(chutes[own].receive());
        REQUIRE(access_of(pool, device) == hipMemAccessFlagsProtReadWrite);
        REQUIRE(access_of(pool, 1 - device) == hipMemAccessFlagsProtNone);
        if (device != own) give_access(pool, own);
        int* block = import_pointer(pool, pointers[device]);
        REQUIRE(attributes_of(block).device == device);
        HIP_OK(launch(add, threads(1000, stream), block, 1000, 1));
        HIP_OK(hipStreamSynchronize(stream));
        REQUIRE_SAME(read_ints(block, 1000), counting(1000, 100 * device + own + 1));
        HIP_OK(hipFreeAsync(block, stream));
      }
      HIP_OK(hipStreamSynchronize(stream));
    });
  }
  exporter.finish();
}

TEST_CASE("access to an imported pool covers the pointers that were imported before", "[coxa]") {
  skip_unless_peers();
  hipMemPoolPtrExportData pointer;
  hipMemPool_t pool = new_shareable_pool(), imported = import_own(pool);
  export_counting(pointer, pool, 100, 3);
  int* block = import_pointer(imported, pointer);
  give_access(imported, 1);
  HIP_OK(hipSetDevice(1));
  HIP_OK(launch(add, threads(100), block, 100, 1));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(read_ints(block, 100), counting(100, 4));
}

TEST_CASE("a process imports its own pointer, and frees it in stream order", "[coxa]") {
  hipMemPoolPtrExportData pointer;
  hipMemPool_t pool = new_shareable_pool(), imported = import_own(pool);
  int* original = export_counting(pointer, pool, 500, 8);
  int* block = import_pointer(imported, pointer);
  Stream stream;
  HostGate gate(stream);
  HIP_OK(launch(add, threads(500, stream), block, 500, 1));
  HIP_OK(hipFreeAsync(block, stream));
  HIP_OK(hipMemPoolDestroy(imported));
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  HIP_FAILS(hipFreeAsync(block, stream), hipErrorInvalidValue);
  HIP_OK(launch(add, threads(500), original, 500, 1));
  REQUIRE_SAME(read_ints(original, 500), counting(500, 10));
  HIP_OK(hipFreeAsync(original, nullptr));
}

TEST_CASE("a pointer is imported whole though an earlier one to the same bytes is still open", "[coxa]") {
  hipMemPool_t pool = new_shareable_pool(), imported = import_own(pool);
  uint64_t keep_all = UINT64_MAX;
  HIP_OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &keep_all));
  std::vector<int*> blocks;
  for (int count : {1000, 1000, 950, 3000, 100}) {
    hipMemPoolPtrExportData pointer;
    int* original = export_counting(pointer, pool, count, blocks.size());
    int* block = import_pointer(imported, pointer);
    REQUIRE_SAME(read_ints(block, count), counting(count, blocks.size()));
    blocks.push_back(block);
    HIP_OK(hipFreeAsync(original, nullptr));
  }
  for (int* block : blocks) HIP_OK(hipFreeAsync(block, nullptr));
}

TEST_CASE("what a pool gives back serves no other allocation while a pointer to it is imported",
          "[coxa][gfx908]") {
  constexpr size_t kPart = 2 * MiB;
  // With this many blocks, the pool's pieces are neighbours in one buffer.
  void* block;
  for (int i = 0; i < 2000; i++) HIP_OK(hipMalloc(&block, kPart));
  hipMemPool_t pool = new_shareable_pool(), imported = import_own(pool);
  void* parts[3];
  for (void*& part : parts) HIP_OK(hipMallocFromPoolAsync(&part, kPart, pool, nullptr));
  for (void* part : parts) HIP_OK(hipFreeAsync(part, nullptr));
  char* whole;
  hipMemPoolPtrExportData pointer;
  HIP_OK(hipMallocFromPoolAsync(&whole, 3 * kPart, pool, nullptr));
  HIP_OK(hipMemPoolExportPointer(&pointer, whole));
  int* opened = import_pointer(imported, pointer);
  HIP_OK(hipFreeAsync(whole, nullptr));
  HIP_OK(hipDeviceSynchronize());
  HIP_OK(hipMemPoolDestroy(pool));
  auto count_reused = [&] {
    int reused = 0;
    for (int i = 0; i < 40; i++) {
      HIP_OK(hipMalloc(&block, kPart));
      reused += uintptr_t(block) - uintptr_t(whole) < 3 * kPart;
    }
    return reused;
  };
  REQUIRE(count_reused() == 0);
  HIP_OK(hipFree(opened));
  wait_until([&] { return count_reused() > 0; });
}

TEST_CASE("a pool and a handle of another release are refused, with a message that says so", "[coxa]") {
  int descriptor = memfd_create("pool", 0);
  REQUIRE(write(descriptor, "COXAPOOL\1", 9) == 9);
  hipMemPool_t pool;
  Captured messages;
  HIP_FAILS(hipMemPoolImportFromShareableHandle(&pool, reinterpret_cast<void*>(intptr_t(descriptor)),
                                                kByDescriptor, 0),
            hipErrorInvalidValue);
  REQUIRE_THAT(messages.text(), Mentions("pool is of version 1"));
  memcpy(&mailbox.memory[0], "COXA\1\1", 6);
  HIP_FAILS(mailbox.try_open(0), hipErrorInvalidValue);
  REQUIRE_THAT(messages.text(), Mentions("handle is of version 1"));
}
#endif
