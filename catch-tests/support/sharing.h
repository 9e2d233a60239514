// An exporter and an importer, each in a fresh process, with a page in common.
#pragma once

#include "support/gpu.h"
#include "support/process.h"

struct Mailbox : Steps {
  hipIpcMemHandle_t memory[2000];
  hipIpcEventHandle_t events[300];
  // What the two sides tell each other beside handles.
  std::atomic<size_t> number;
  std::atomic<bool> is_gate_open;

  int* export_counting(int slot, size_t count, int first = 0) {
    int* values = new_counting(count, first);
    HIP_OK(hipIpcGetMemHandle(&memory[slot], values));
    return values;
  }

  hipError_t try_open(int slot) const {
    void* address;
    return hipIpcOpenMemHandle(&address, memory[slot], hipIpcMemLazyEnablePeerAccess);
  }

  int* open(int slot) const {
    void* address;
    HIP_OK(hipIpcOpenMemHandle(&address, memory[slot], hipIpcMemLazyEnablePeerAccess));
    return static_cast<int*>(address);
  }

  hipEvent_t export_event(int slot) {
    hipEvent_t event;
    HIP_OK(hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming));
    HIP_OK(hipIpcGetEventHandle(&events[slot], event));
    return event;
  }

  hipEvent_t open_event(int slot) const {
    hipEvent_t event;
    HIP_OK(hipIpcOpenEventHandle(&event, events[slot]));
    return event;
  }

  // Holds up a stream until any process sets is_gate_open.
  void hold(hipStream_t stream) {
    auto wait = [](hipStream_t, hipError_t, void* is_open) {
      while (!*static_cast<std::atomic<bool>*>(is_open)) sleep_ms(1);
    };
    HIP_OK(hipStreamAddCallback(stream, wait, &is_gate_open, 0));
  }
};

inline Mailbox& mailbox = new_shared<Mailbox>();

// Exports event 0, with a record that stays pending until the mailbox's gate is open.
inline void export_pending_event() {
  hipEvent_t event = mailbox.export_event(0);
  mailbox.hold(nullptr);
  HIP_OK(hipEventRecord(event, nullptr));
}

// A process that exports something and then stays, so that its handles can be opened.
// It has steps of its own, and leaves the mailbox's to the case.
class Exporter {
 public:
  explicit Exporter(const std::function<void()>& exports)
      : child_([&] {
          exports();
          steps_.reach(1);
          steps_.await(2);
        }) {
    steps_.await(1);
  }

  Child& process() { return child_; }
  void finish() {
    steps_.reach(2);
    child_.finish();
  }

 private:
  Steps& steps_ = new_shared<Steps>();
  Child child_;
};

// Runs `exports`, then `imports` in another process while the first still lives.
inline void export_then_import(const std::function<void()>& exports, const std::function<void()>& imports) {
  Exporter exporter(exports);
  in_child(imports);
  exporter.finish();
}

// Shares memory and an event in both directions, between processes that each prepare themselves first.
void require_sharing_works(const std::function<void()>& prepare_exporter,
                           const std::function<void()>& prepare_importer);
