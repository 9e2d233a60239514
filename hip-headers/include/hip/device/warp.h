// Votes and shuffles within a warp. A warp has up to 64 lanes, so masks have 64 bits.
// Lanes run in lockstep: the _sync forms have nothing to wait for, and their mask only selects lanes.
#pragma once

#include "builtins.h"

typedef unsigned long long __coxa_lanes;

__COXA_DEVICE unsigned __lane_id() {
  return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}

__COXA_DEVICE __coxa_lanes __lanemask_eq() { return 1ull << __lane_id(); }
__COXA_DEVICE __coxa_lanes __lanemask_lt() { return __lanemask_eq() - 1; }
__COXA_DEVICE __coxa_lanes __lanemask_gt() { return ~1ull << __lane_id() & ~0ull >> (64 - warpSize); }

__COXA_DEVICE __coxa_lanes __ballot(int predicate) { return __builtin_amdgcn_ballot_w64(predicate != 0); }
__COXA_DEVICE __coxa_lanes __ballot64(int predicate) { return __ballot(predicate); }
__COXA_DEVICE __coxa_lanes __activemask() { return __ballot(1); }
__COXA_DEVICE int __any(int predicate) { return __ballot(predicate) != 0; }
__COXA_DEVICE int __all(int predicate) { return __ballot(!predicate) == 0; }

// CUDA code names all lanes with 32 ones, which would leave out half of a 64-lane warp.
struct __coxa_mask {
  __coxa_lanes lanes;
  template <typename T>
  __COXA_DEVICE __coxa_mask(T mask) : lanes(sizeof(T) == 4 && (unsigned)mask == ~0u ? ~0ull : mask) {}
};

__COXA_DEVICE __coxa_lanes __ballot_sync(__coxa_mask mask, int predicate) {
  return __ballot(predicate) & mask.lanes;
}
__COXA_DEVICE int __any_sync(__coxa_mask mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
__COXA_DEVICE int __all_sync(__coxa_mask mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

__COXA_DEVICE void __syncwarp(__coxa_mask = ~0ull) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Another lane's copy of any trivially copyable value, fetched a word at a time.
template <typename T>
__COXA_DEVICE T __coxa_from_lane(T value, unsigned lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
  __builtin_memcpy((void*)&value, words, sizeof(T));
  return value;
}

// `width`, a power of two, splits the warp into groups that shuffle apart.
template <typename T>
__COXA_DEVICE T __shfl(T value, int source, int width = warpSize) {
  return __coxa_from_lane(value, (__lane_id() & -width) | (source & (width - 1)));
}

template <typename T>
__COXA_DEVICE T __shfl_up(T value, unsigned distance, int width = warpSize) {
  unsigned lane = __lane_id();
  return __coxa_from_lane(value, (lane & (width - 1)) >= distance ? lane - distance : lane);
}

template <typename T>
__COXA_DEVICE T __shfl_down(T value, unsigned distance, int width = warpSize) {
  unsigned lane = __lane_id();
  return __coxa_from_lane(value, distance < width - (lane & (width - 1)) ? lane + distance : lane);
}

// A lane may read from an earlier group, but not from a later one.
template <typename T>
__COXA_DEVICE T __shfl_xor(T value, int bits, int width = warpSize) {
  unsigned lane = __lane_id(), other = lane ^ bits;
  return __coxa_from_lane(value, other <= (lane | (width - 1)) ? other : lane);
}

#define __COXA_SHUFFLE_SYNC(name)                                                      \
  template <typename T>                                                                \
  __COXA_DEVICE T name##_sync(__coxa_mask, T value, int which, int width = warpSize) { \
    return name(value, which, width);                                                  \
  }

__COXA_SHUFFLE_SYNC(__shfl)
__COXA_SHUFFLE_SYNC(__shfl_up)
__COXA_SHUFFLE_SYNC(__shfl_down)
__COXA_SHUFFLE_SYNC(__shfl_xor)

// One value combined from those of the lanes in `lanes`, all of which get it.
template <typename T, typename Combine>
__COXA_DEVICE T __coxa_reduce(__coxa_lanes lanes, T value, Combine combine) {
  T total = __coxa_from_lane(value, __builtin_ctzll(lanes));
  while ((lanes &= lanes - 1) != 0) total = combine(total, __coxa_from_lane(value, __builtin_ctzll(lanes)));
  return total;
}

#define __COXA_REDUCE_SYNC(name, combined)                                                       \
  template <typename T>                                                                          \
  __COXA_DEVICE T name(__coxa_mask mask, T value) {                                              \
    return __coxa_reduce(__ballot_sync(mask, 1), value, [](T a, T b) -> T { return combined; }); \
  }

__COXA_REDUCE_SYNC(__reduce_add_sync, a + b)
__COXA_REDUCE_SYNC(__reduce_min_sync, b < a ? b : a)
__COXA_REDUCE_SYNC(__reduce_max_sync, a < b ? b : a)
__COXA_REDUCE_SYNC(__reduce_and_sync, (a & b))
__COXA_REDUCE_SYNC(__reduce_or_sync, a | b)
__COXA_REDUCE_SYNC(__reduce_xor_sync, a ^ b)

// The active lanes that hold the same bits as this one. Each round settles one distinct value.
template <typename T>
__COXA_DEVICE __coxa_lanes __match_any(T value) {
  static_assert(sizeof(T) <= 8, "values of up to 64 bits can be matched");
  __coxa_lanes bits = 0, matches = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  for (__coxa_lanes left = __activemask(); left != 0;) {
    bool is_same = bits == __coxa_from_lane(bits, __builtin_ctzll(left));
    __coxa_lanes same = __ballot(is_same);
    if (is_same) matches = same;
    left &= ~same;
  }
  return matches;
}

template <typename T>
__COXA_DEVICE __coxa_lanes __match_any_sync(__coxa_mask mask, T value) {
  return __match_any(value) & mask.lanes;
}

template <typename T>
__COXA_DEVICE __coxa_lanes __match_all_sync(__coxa_mask mask, T value, int* all_match) {
  __coxa_lanes lanes = __ballot_sync(mask, 1);
  *all_match = __match_any_sync(mask, value) == lanes;
  return *all_match ? lanes : 0;
}

template <typename T>
__COXA_DEVICE __coxa_lanes __match_all(T value, int* all_match) {
  return __match_all_sync(~0ull, value, all_match);
}
