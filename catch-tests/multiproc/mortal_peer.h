// A peer process that works on a shared block when it is asked, and that is killed and replaced on request.
//
// A process that uses HIP cannot fork one that does, so the case's own process starts and kills the peers.
#pragma once

#include <unistd.h>

#include <optional>

#include "support/expect.h"
#include "support/gpu.h"
#include "support/process.h"

// Polls, on any thread. A minute without the answer is a hang.
inline void poll_until(const std::function<bool()>& condition, const char* what) {
  for (Stopwatch watch; !condition(); usleep(200)) expect(watch.seconds() < 60, what, __LINE__);
}

// The memory that a peer shares with the thread that it serves, and with the process that starts it.
struct PeerSlot {
  // The ints in the shared block, and those of them that the peer's kernel adds to.
  static constexpr int kCount = 32 * 1024, kAdded = 300;

  enum class Request {
    none,
    // After the client's event, it adds `amount` to the block, and records its own.
    add,
    // The same, but it overwrites the block by a copy, with ints that count up from `amount`.
    upload,
    // It records its event behind a kernel that never ends.
    hang,
    // For the process that starts the peers. `start` is answered by the new peer, once it is ready.
    kill,
    start,
  };

  void send(Request wanted) { request = wanted; }
  void await_answer() const {
    poll_until([&] { return request == Request::none; }, "the peer never answered");
  }
  void ask(Request wanted) { send(wanted), await_answer(); }

  std::atomic<Request> request;
  int device, amount;
  hipIpcEventHandle_t client_event, peer_event;
  hipIpcMemHandle_t block;
};

// The life of a peer.
[[noreturn]] inline void serve(PeerSlot& slot) {
  using Request = PeerSlot::Request;
  HIP_OK(hipSetDevice(slot.device));
  Stream stream;
  Event done(hipEventInterprocess | hipEventDisableTiming);
  DeviceArray<int> block(PeerSlot::kCount);
  Pinned source(PeerSlot::kCount), never(1);
  hipEvent_t ready;
  HIP_OK(hipIpcOpenEventHandle(&ready, slot.client_event));
  HIP_OK(hipIpcGetEventHandle(&slot.peer_event, done));
  HIP_OK(hipIpcGetMemHandle(&slot.block, block.get()));
  for (slot.request = Request::none;; usleep(500)) {
    Request request = slot.request;
    if (request != Request::add && request != Request::upload && request != Request::hang) continue;
    if (request == Request::upload) {
      HIP_OK(hipStreamSynchronize(stream));
      memcpy(source.get(), counting(PeerSlot::kCount, slot.amount).data(), block.bytes());
    }
    HIP_OK(hipStreamWaitEvent(stream, ready, 0));
    if (request == Request::add)
      HIP_OK(launch(add, threads(PeerSlot::kAdded, stream), block.get(), PeerSlot::kAdded, slot.amount));
    if (request == Request::upload)
      HIP_OK(hipMemcpyAsync(block.get(), source.get(), block.bytes(), hipMemcpyHostToDevice, stream));
    if (request == Request::hang) HIP_OK(launch(spin_until_set, one_thread(stream), never.get()));
    HIP_OK(hipEventRecord(done, stream));
    slot.request = Request::none;
  }
}

// Starts and kills the peer of one slot, in a process that has not used HIP.
class PeerKeeper {
 public:
  void look_at(PeerSlot& slot) {
    if (slot.request == PeerSlot::Request::kill) {
      peer_.reset();
      slot.request = PeerSlot::Request::none;
    } else if (slot.request == PeerSlot::Request::start && !peer_) {
      peer_.emplace([&] { serve(slot); });
    }
  }

 private:
  std::optional<Child> peer_;
};
