// What `printf` in a target region needs of LLVM's C library for GPUs, which Debian does not ship.
//
// libomptarget serves the other end while the kernel runs, through fine-grained host memory. This speaks LLVM
// 19's protocol for one thread at a time, with up to 56 bytes of format and of arguments, and no "%s".
#pragma once

#ifdef __AMDGCN__
#include <cstdint>
#include <cstdio>

#pragma omp begin declare target
namespace rpc {
constexpr uint16_t kPrintfToStdout = 21;

struct Header {
  uint64_t lanes;
  uint16_t opcode;
};

struct Packet {
  uint64_t size;
  char bytes[56];
};

// The host fills this in. Only the first port is used here.
struct Client {
  uint32_t ports, *inbox, *outbox;
  Header* header;
  Packet* packets;
  uint32_t locks[128];
} client;

// The packet is ours while the two mailboxes agree.
inline Packet& take_packet() {
  while (__atomic_load_n(client.inbox, __ATOMIC_ACQUIRE) != __atomic_load_n(client.outbox, __ATOMIC_RELAXED))
    __builtin_amdgcn_s_sleep(2);
  return client.packets[0];
}

inline void send(const void* bytes, uint64_t size) {
  Packet& packet = take_packet();
  packet.size = size;
  for (uint64_t at = 0; at < size; at++) packet.bytes[at] = static_cast<const char*>(bytes)[at];
  __atomic_store_n(client.outbox, !__atomic_load_n(client.outbox, __ATOMIC_RELAXED), __ATOMIC_RELEASE);
}
}  // namespace rpc

extern "C" {
[[gnu::used, gnu::visibility("protected")]] rpc::Client* __llvm_libc_rpc_client = &rpc::client;
[[gnu::used]] FILE* stdout;

[[gnu::used]] int rpc_fprintf(FILE*, const char* format, void* arguments, uint64_t size) {
  uint64_t length = 0;
  while (format[length]) length++;
  rpc::take_packet();
  *rpc::client.header = {1, rpc::kPrintfToStdout};
  rpc::send(format, length + 1);
  rpc::send(arguments, size);
  return rpc::take_packet().size;
}
}
#pragma omp end declare target
#endif
