// A counter in host memory that processes share. One queue advances it, and other processes' queues wait
// for it. Each kernel has one work-item. The arguments match src/launch/programs.rs.

// These go past the GPU's caches, and stay in the program's order.
static ulong load(global volatile ulong* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
static void store(global volatile ulong* word, ulong value) {
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

// The states of src/signal/gate.rs.
enum { PASSED = 0, CLOSED = 1, OPEN = 2, DOOMED = 3, STUCK = 4 };
// The words of an amd_signal_t.
enum { VALUE = 1, EVENT_MAILBOX_PTR = 2, EVENT_ID = 3, END_TS = 5 };
// s_sendmsg's MSG_INTERRUPT.
enum { MSG_INTERRUPT = 1 };

// Holds its queue until the counter has reached `count` with no failure, or the host opens the gate.
kernel void coxa_await_count(global ulong* completed, global ulong* failed, ulong count, global ulong* gate) {
  for (;;) {
    ulong state = load(gate + VALUE);
    if (state == OPEN || (state == CLOSED && load(completed) >= count && load(failed) < count)) break;
    if (state == DOOMED) store(gate + VALUE, STUCK);
    __builtin_amdgcn_s_sleep(32);
  }
  store(gate + VALUE, PASSED);
}

// Advances the counter and completes a signal. It interrupts only if a sleeper has asked for that.
kernel void coxa_publish_count(global ulong* completed, global ulong* wanted, ulong count,
                               global ulong* signal, ulong own_name, ulong any_name) {
  global ulong* mailbox = (global ulong*)load(signal + EVENT_MAILBOX_PTR);
  uint event = load(signal + EVENT_ID);
  store(completed, count);
  store(signal + VALUE, 0);
  // A sleeper stores its wish and then looks at the counter, so one of the two sees the other's store.
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  ulong wish = load(wanted);
  // This tells the host that the shared words are no longer in use.
  __atomic_store_n(signal + END_TS, 1, __ATOMIC_RELEASE);
  if (wish == own_name || wish == any_name) {
    __atomic_store_n(mailbox, event, __ATOMIC_RELEASE);
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
    __builtin_amdgcn_s_sendmsg(MSG_INTERRUPT, __builtin_amdgcn_readfirstlane(event));
  }
}
