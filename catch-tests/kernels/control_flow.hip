// Divergence, private memory and calls.
#include "same_as_host.h"

BOTH uint64_t divergent_loops(uint64_t a, uint64_t b) {
  uint64_t hash = 0;
  for (uint32_t n = a % 200 + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) {
    if (n % 7 == b % 7) continue;
    if (n == b % 500) return ~hash;
    for (uint32_t inner = 0; inner < n % 4; inner++) {
      if ((b >> inner & 3) == 0) break;
      hash += n << inner;
    }
    switch (n % 6) {
      case 0: hash ^= a; break;
      case 1: hash *= 3; [[fallthrough]];
      case 4: hash -= b; break;
      default: hash++;
    }
  }
  return hash;
}

KERNEL_CASE(loops_that_diverge, "") {
  require_same_as_host<divergent_loops>(HERE);
  require_same_as_host<divergent_loops, true>(HERE);
}

// A short array stays in registers, and a long one goes to scratch.
template <typename T, int size>
BOTH uint64_t private_array(uint64_t a, uint64_t b) {
  T values[size];
  for (int i = 0; i < size; i++) values[i] = a * (i + 1);
  uint64_t hash = b;
  for (int step = 0; step < 8; step++) {
    values[hash % size] += step;
    hash = mix(hash, values[(hash >> 20) % size]);
  }
  return hash;
}

KERNEL_CASE(private_arrays, "") {
  require_same_as_host<private_array<uint32_t, 4>>(HERE);
  require_same_as_host<private_array<uint32_t, 16>>(HERE);
  require_same_as_host<private_array<uint32_t, 16>, true>(HERE);
  require_same_as_host<private_array<int8_t, 101>>(HERE);
  require_same_as_host<private_array<uint16_t, 75>>(HERE);
}

KERNEL_CASE(private_arrays_that_make_scratch_grow, "") {
  require_same_as_host<private_array<uint64_t, 50>>(HERE);
  require_same_as_host<private_array<uint64_t, 700>>(HERE);
  require_same_as_host<private_array<uint64_t, 50>>(HERE);
}

struct [[gnu::packed]] Unaligned {
  uint8_t tag;
  uint64_t wide;
  uint16_t narrow;
  uint32_t words[5];
};

[[gnu::noinline]] BOTH Unaligned transform(Unaligned value, uint32_t* counter) {
  value.words[value.tag % 5] = value.wide >> 9;
  value.narrow += (*counter)++;
  value.wide = ~value.wide;
  return value;
}

BOTH uint64_t calls_by_value(uint64_t a, uint64_t b) {
  uint32_t counter = b;
  const Unaligned result =
      transform(transform({uint8_t(b), a, uint16_t(a), {1, 2, 3, 4, 5}}, &counter), &counter);
  return mix(mix(result.wide, result.narrow), mix(result.words[a % 5], counter));
}

KERNEL_CASE(calls_with_packed_structs_and_pointers_to_the_stack, "") {
  require_same_as_host<calls_by_value>(HERE);
}

[[gnu::noinline]] BOTH uint32_t fibonacci(uint32_t n, uint32_t first) {
  return n < 2 ? first + n : fibonacci(n - 1, first) + 2 * fibonacci(n - 2, first);
}

BOTH uint64_t recursive(uint64_t a, uint64_t b) { return fibonacci(a % 8, b); }

KERNEL_CASE(recursion, "") { require_same_as_host<recursive>(HERE); }

BOTH uint64_t add(uint64_t a, uint64_t b) { return a + b; }
BOTH uint64_t rotate(uint64_t a, uint64_t b) { return __builtin_rotateleft64(a, b); }

BOTH uint64_t through_pointers(uint64_t a, uint64_t b) {
  uint64_t (*const volatile functions[])(uint64_t, uint64_t) = {add, rotate, mix};
  return functions[b % 3](functions[a % 3](a, b), b);
}

KERNEL_CASE(indirect_calls_that_differ_by_lane, "") { require_same_as_host<through_pointers>(HERE); }

struct Shape {
  BOTH virtual uint64_t area(uint64_t side) const { return side * side; }
};

struct Rectangle : Shape {
  uint64_t other_side;
  BOTH explicit Rectangle(uint64_t side) : other_side(side) {}
  BOTH uint64_t area(uint64_t side) const override { return side * other_side; }
};

BOTH uint64_t through_virtuals(uint64_t a, uint64_t b) {
  const Shape square;
  const Rectangle rectangle(b);
  const Shape* volatile shape = a % 3 ? &rectangle : &square;
  return shape->area(a);
}

KERNEL_CASE(virtual_calls, "") { require_same_as_host<through_virtuals>(HERE); }

[[gnu::noinline]] __device__ void scale(int* value, int factor) { *value *= factor; }

__global__ void any_address_space(int* results) {
  __shared__ int shared[96];
  const int item = threadIdx.x;
  int own = item;
  shared[item] = results[item] = item;
  int* const pointers[] = {&own, &shared[item], &results[item]};
  scale(pointers[item % 3], 10);
  results[item] = 100 * results[item] + 10 * shared[item] + own;
}

KERNEL_CASE(one_pointer_to_private_shared_or_global_memory, "") {
  Buffer<int> results(96);
  any_address_space<<<1, 96>>>(results.get());
  require_each(results, HERE, [](int i) { return i * std::vector{120, 201, 1011}[i % 3]; });
}
