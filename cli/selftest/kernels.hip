// The kernels of `coxa doctor --selftest`. They use no header and no device library, and all take the same
// arguments. `build` compiles them twice, with different values of MARK.

#define KERNEL(name)                                                                                \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 32))) void name(unsigned* words, \
                                                                                   unsigned value)
#define DEVICE static __attribute__((device))

using Word64 = unsigned long;
constexpr unsigned kGroupSize = 32;

DEVICE unsigned lane() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE unsigned item() { return __builtin_amdgcn_workgroup_id_x() * kGroupSize + lane(); }

KERNEL(add) { words[item()] += value; }
KERNEL(add_mark) { words[item()] += MARK; }
KERNEL(add_atomically) { __atomic_fetch_add(words, value, __ATOMIC_SEQ_CST); }
KERNEL(trap) { __builtin_trap(); }

// Sets word 0, waits until word 1 is set, and copies that to word 2.
KERNEL(shake_hands) {
  __atomic_store_n(&words[0], 1, __ATOMIC_RELEASE);
  while (!__atomic_load_n(&words[1], __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(8);
  words[2] = words[1];
}

// Out of line, so that it reaches private memory and LDS by flat addresses, through their apertures.
DEVICE __attribute__((noinline)) unsigned load(const volatile unsigned* word) { return *word; }

// These three add the number of their lane, and `value`, by way of the memory that they test.
template <unsigned kWords>
DEVICE void add_through_scratch(unsigned* words, unsigned value) {
  volatile unsigned own[kWords];
  for (unsigned i = 0; i < kGroupSize; i++) own[kWords - 1 - i] = i + value;
  words[item()] += load(&own[kWords - 1 - lane()]);
}
KERNEL(small_scratch) { add_through_scratch<kGroupSize>(words, value); }
KERNEL(large_scratch) { add_through_scratch<1024>(words, value); }

KERNEL(lds) {
  __attribute__((shared)) unsigned group[kGroupSize];
  group[kGroupSize - 1 - lane()] = kGroupSize - 1 - lane() + value;
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  words[item()] += load(&group[lane()]);
}

// Each of `value` workgroups counts itself in word 0, waits for the others, and stores the count that it
// sees.
KERNEL(meet) {
  if (lane() == 0) __atomic_fetch_add(words, 1, __ATOMIC_SEQ_CST);
#if defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) || defined(__GFX10__)
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  __builtin_amdgcn_ds_gws_barrier(value - 1, 0);
#else
  while (__atomic_load_n(words, __ATOMIC_ACQUIRE) != value) __builtin_amdgcn_s_sleep(8);
#endif
  words[1 + __builtin_amdgcn_workgroup_id_x()] = __atomic_load_n(words, __ATOMIC_ACQUIRE);
}

// The layouts that hsa-backend/src/hostcall serves.
struct Signal {
  Word64 kind, value;
  Word64* mailbox;
  unsigned event;
};
struct Header {
  Word64 next, active_lanes;
  unsigned service, ready;
};
struct Hostcall {
  Header* headers;
  Word64 (*payloads)[64][8];
  Signal* doorbell;
  Word64 free_stack, ready_stack, index_mask;
};

// Asks the host for memory, as malloc does, and passes `value` through it. One lane of one wave calls.
KERNEL(call_host) {
  constexpr unsigned kBufferArgument = 10, kMemoryService = 3, kInterrupt = 1;
  if (item() != 0) return;
  Hostcall* host = ((Hostcall* const*)__builtin_amdgcn_implicitarg_ptr())[kBufferArgument];
  Word64 entry = __atomic_load_n(&host->free_stack, __ATOMIC_ACQUIRE);
  Header* header = &host->headers[entry & host->index_mask];
  volatile Word64* payload = host->payloads[entry & host->index_mask][0];
  __atomic_exchange_n(&host->free_stack, header->next, __ATOMIC_SEQ_CST);
  *header = {0, 1, kMemoryService, 1};
  payload[0] = 0, payload[1] = 4096;
  __atomic_exchange_n(&host->ready_stack, entry, __ATOMIC_SEQ_CST);
  __atomic_store_n(host->doorbell->mailbox, host->doorbell->event, __ATOMIC_SEQ_CST);
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  __builtin_amdgcn_s_sendmsg(kInterrupt, __builtin_amdgcn_readfirstlane(host->doorbell->event));
  while (__atomic_load_n(&header->ready, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(8);
  volatile unsigned* memory = (unsigned*)payload[0];
  *memory = value;
  words[0] = *memory;
}
