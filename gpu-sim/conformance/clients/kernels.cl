// The kernels of the test clients. Each takes the same two arguments.
#define KERNEL(name) kernel void name(global unsigned* out, global unsigned* in)
#define RELAXED __ATOMIC_RELAXED

KERNEL(copy_word) { *out = *in; }

KERNEL(store_one) { *out = 1; }

KERNEL(store_two) { *out = 2; }

KERNEL(count) { __atomic_fetch_add(out, 1, RELAXED); }

// Says that it has started, and waits for the word `in` to become non-zero.
KERNEL(await_word) {
  __atomic_store_n(out, 1, RELAXED);
  while (!__atomic_load_n(in, RELAXED)) __builtin_amdgcn_s_sleep(1);
}

// Finishes only if `*in` workgroups run at the same time.
KERNEL(meet) {
  __atomic_fetch_add(out, 1, RELAXED);
  while (__atomic_load_n(out, RELAXED) < *in) {
  }
}

KERNEL(use_scratch) {
  volatile unsigned words[64];
  words[*in] = 7;
  out[0] = words[*in];
  out[1] = words[*in + 1];
}

KERNEL(read_lds) {
  local volatile unsigned words[64];
  *out = words[*in];
}

KERNEL(trap_then_store) {
  __asm__ volatile("s_trap 2" ::: "memory");
  *out = 1;
}

KERNEL(illegal) { __asm__ volatile(".long 0xffffffff"); }
