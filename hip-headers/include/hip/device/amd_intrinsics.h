// Intrinsics that HIP has on AMD's GPUs alone.
#pragma once

#include "builtins.h"

// Programs count on these names, which AMD's headers define for their own use.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef unsigned long long ullong;

// Offsets and widths are taken modulo the word's size. So are the shifts, which gives a field that runs past
// the word the value that it has with AMD's headers.
#define __COXA_BIT_FIELDS(T, size)                                                        \
  __COXA_DEVICE T __bitextract_u##size(T word, unsigned offset, unsigned width) {         \
    return width % size ? word << -(offset + width) % size >> -width % size : 0;          \
  }                                                                                       \
  __COXA_DEVICE T __bitinsert_u##size(T word, T field, unsigned offset, unsigned width) { \
    T mask = ((T(1) << width % size) - 1) << offset % size;                               \
    return (word & ~mask) | (field << offset % size & mask);                              \
  }

__COXA_BIT_FIELDS(unsigned, 32)
__COXA_BIT_FIELDS(uint64_t, 64)

// The position of the lowest set bit, or all ones.
__COXA_DEVICE unsigned __lastbit_u32_u64(uint64_t x) { return x ? __builtin_ctzll(x) : ~0u; }

// `sum`, plus the bits of `lanes` that stand for lanes before this one. _hi's bits are lanes 32 to 63.
__COXA_DEVICE unsigned __mbcnt_lo(unsigned lanes, unsigned sum) {
  return __builtin_amdgcn_mbcnt_lo(lanes, sum);
}
__COXA_DEVICE unsigned __mbcnt_hi(unsigned lanes, unsigned sum) {
  return __builtin_amdgcn_mbcnt_hi(lanes, sum);
}

__COXA_DEVICE long long __clock() { return clock64(); }
__COXA_DEVICE long long __clock64() { return clock64(); }
__COXA_DEVICE void __named_sync() { __builtin_amdgcn_s_barrier(); }

// Exchanges between lanes. `address` is four times the other lane's number.
#define __COXA_LANE_EXCHANGES(T, suffix)                                                                 \
  __COXA_DEVICE T __hip_ds_bpermute##suffix(int address, T value) {                                      \
    return __builtin_bit_cast(T, __builtin_amdgcn_ds_bpermute(address, __builtin_bit_cast(int, value))); \
  }                                                                                                      \
  __COXA_DEVICE T __hip_ds_permute##suffix(int address, T value) {                                       \
    return __builtin_bit_cast(T, __builtin_amdgcn_ds_permute(address, __builtin_bit_cast(int, value)));  \
  }                                                                                                      \
  template <int pattern>                                                                                 \
  __COXA_DEVICE T __hip_ds_swizzle##suffix##_N(T value) {                                                \
    return __builtin_bit_cast(T, __builtin_amdgcn_ds_swizzle(__builtin_bit_cast(int, value), pattern));  \
  }

__COXA_LANE_EXCHANGES(unsigned, )
__COXA_LANE_EXCHANGES(float, f)

template <int control, int rows, int banks, bool zero_out_of_bounds>
__COXA_DEVICE int __hip_move_dpp_N(int value) {
  return __builtin_amdgcn_mov_dpp(value, control, rows, banks, zero_out_of_bounds);
}

#define __hip_ds_swizzle(value, pattern) __hip_ds_swizzle_N<(pattern)>(value)
#define __hip_ds_swizzlef(value, pattern) __hip_ds_swizzlef_N<(pattern)>(value)
#define __hip_move_dpp(value, control, rows, banks, zero_out_of_bounds) \
  __hip_move_dpp_N<(control), (rows), (banks), (zero_out_of_bounds)>(value)

// A field of a hardware register, as s_getreg names it.
#define __COXA_HARDWARE_FIELD(id, offset, width) \
  __builtin_amdgcn_s_getreg((width - 1) << 11 | offset << 6 | id)

// A number for the compute unit that the wave is on now. The numbers have gaps.
__COXA_DEVICE unsigned __smid() {
#if defined(__GFX9__)
  // HW_ID's SE_ID and CU_ID. SE_ID has a third bit from gfx908 on, and gfx94x has XCC_ID beside.
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__)
  unsigned engine = __COXA_HARDWARE_FIELD(20, 0, 4) << 2 | __COXA_HARDWARE_FIELD(4, 13, 2);
#elif defined(__gfx908__) || defined(__gfx90a__)
  unsigned engine = __COXA_HARDWARE_FIELD(4, 13, 3);
#else
  unsigned engine = __COXA_HARDWARE_FIELD(4, 13, 2);
#endif
  return engine << 4 | __COXA_HARDWARE_FIELD(4, 8, 4);
#else
  // HW_ID1's SE_ID, SA_ID and WGP_ID.
  return __COXA_HARDWARE_FIELD(23, 18, 3) << 5 | __COXA_HARDWARE_FIELD(23, 16, 1) << 4 |
         __COXA_HARDWARE_FIELD(23, 10, 4);
#endif
}

// Dot products, plus `sum`. The device library uses the GPU's instruction where it has one.
#define __COXA_DOT(name, Given, Packed, Sum)                                                  \
  extern "C" __device__ __attribute__((const)) Sum name(Packed, Packed, Sum, bool);           \
  __COXA_DEVICE Sum amd_mixed_dot(Given a, Given b, Sum sum, bool saturate) {                 \
    return name(__builtin_bit_cast(Packed, a), __builtin_bit_cast(Packed, b), sum, saturate); \
  }

template <typename T, unsigned N>
using __coxa_packed = T __attribute__((ext_vector_type(N)));
#define __COXA_PACKED(T, N) __coxa_packed<T, N>

__COXA_DOT(__ockl_sdot2, short2, __COXA_PACKED(short, 2), int)
__COXA_DOT(__ockl_udot2, ushort2, __COXA_PACKED(unsigned short, 2), unsigned)
__COXA_DOT(__ockl_sdot4, char4, __COXA_PACKED(char, 4), int)
__COXA_DOT(__ockl_udot4, uchar4, __COXA_PACKED(unsigned char, 4), unsigned)
// These words hold eight numbers of four bits.
__COXA_DOT(__ockl_sdot8, int, int, int)
__COXA_DOT(__ockl_udot8, unsigned, unsigned, unsigned)
