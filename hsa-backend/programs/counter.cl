// A counter in host memory that processes share. One queue advances it, and other processes' queues wait
// for it. Each kernel has one work-item. The arguments match src/launch/programs.rs.

// These go past the GPU's caches, and stay in the program's order.
static ulong load(global volatile ulong* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
static void store(global volatile ulong* word, ulong value) {
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

// Waits until the earlier accesses have reached memory. A fence would do that too, but on CDNA 2 and 3 it
// also writes back and invalidates the L2, which holds none of these words.
static void finish_accesses(void) {
#if defined(__gfx90a__) || defined(__gfx942__)
  __asm__ volatile("s_waitcnt vmcnt(0) lgkmcnt(0)" ::: "memory");
#else
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
#endif
}

// SharedCount::EVERY_COUNT, and the words of a counter, from src/signal/gate.rs.
#define EVERY_COUNT (ULONG_MAX - 1)
enum { COMPLETED = 0, FAILED = 1 };
// The states of src/signal/gate.rs.
enum { PASSED = 0, CLOSED = 1, OPEN = 2, DOOMED = 3, STUCK = 4 };
// The words of an amd_signal_t.
enum { VALUE = 1, EVENT_MAILBOX_PTR = 2, EVENT_ID = 3, END_TS = 5 };
// s_sendmsg's MSG_INTERRUPT.
enum { MSG_INTERRUPT = 1 };

// Each load crosses PCIe, and the host seldom changes a gate. So this many looks at the counter come
// between two at the gate.
enum { POLLS_PER_GATE_LOOK = 8 };
// In units of 64 clocks, which makes about a microsecond.
enum { POLL_PAUSE = 32 };

// Whether the counter reaches `count` within a few looks, with no failure.
static bool is_reached_soon(global ulong* counter, ulong count) {
#pragma nounroll
  for (int poll = 0; poll < POLLS_PER_GATE_LOOK; poll++) {
    if (load(counter + COMPLETED) >= count) return load(counter + FAILED) < count;
    __builtin_amdgcn_s_sleep(POLL_PAUSE);
  }
  return false;
}

// Holds its queue until the counter has reached `count` with no failure, or the host opens the gate.
kernel void coxa_await_count(global ulong* counter, ulong count, global ulong* gate) {
  for (;;) {
    ulong state = load(gate + VALUE);
    if (state == OPEN) break;
    if (state == CLOSED && is_reached_soon(counter, count)) break;
    if (state == DOOMED) store(gate + VALUE, STUCK);
    __builtin_amdgcn_s_sleep(POLL_PAUSE);
  }
  store(gate + VALUE, PASSED);
}

// Advances the counter and completes a signal. It interrupts only if a sleeper has asked for that.
kernel void coxa_publish_count(global ulong* counter, global ulong* wanted, ulong count, global ulong* signal,
                               ulong name) {
  store(counter + COMPLETED, count);
  store(signal + VALUE, 0);
  // A sleeper stores its wish and then looks at the counter, so one of the two sees the other's store.
  finish_accesses();
  ulong wish = load(wanted);
  global ulong* mailbox = NULL;
  uint event = 0;
  if (wish == name || wish == EVERY_COUNT) {
    mailbox = (global ulong*)load(signal + EVENT_MAILBOX_PTR);
    event = load(signal + EVENT_ID);
  }
  finish_accesses();
  // This tells the host that the signal and the shared words are no longer in use.
  store(signal + END_TS, 1);
  if (mailbox) {
    finish_accesses();
    store(mailbox, event);
    finish_accesses();
    __builtin_amdgcn_s_sendmsg(MSG_INTERRUPT, __builtin_amdgcn_readfirstlane(event));
  }
}
