// Dot products and the matrix cores. The layouts are those of AMD's CDNA and RDNA manuals.
#include "same_as_host.h"

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__)
#define HAS_MFMA
#endif

BOTH uint64_t dot_products(uint64_t a, uint64_t b) {
#if defined(__GFX11__) || defined(__GFX12__)
  return mix(__builtin_amdgcn_sudot4(true, a, true, b, 5, false), __builtin_amdgcn_udot8(a, b, 6, false));
#elif defined(__HIP_DEVICE_COMPILE__)
  return mix(__builtin_amdgcn_sdot4(a, b, 5, false), __builtin_amdgcn_udot8(a, b, 6, false));
#else
  int32_t bytes = 5;
  uint32_t nibbles = 6;
  for (int shift = 0; shift < 32; shift += 8) bytes += int8_t(a >> shift) * int8_t(b >> shift);
  for (int shift = 0; shift < 32; shift += 4) nibbles += (a >> shift & 15) * (b >> shift & 15);
  return mix(bytes, nibbles);
#endif
}

KERNEL_CASE(integer_dot_products, "") { require_same_as_host<dot_products>(HERE); }

// Both factors are kDepth deep, and small enough for every type to hold their products exactly.
constexpr int kDepth = 32;
BOTH int left(int row, int k) { return (row * 5 + k * 3) % 11 - 5; }
BOTH int right(int k, int column) { return (k * 7 + column * column) % 13 - 6; }

static void require_product(void (*kernel)(int*), int size, Place place) {
  Buffer<int> product(size * size);
  kernel<<<1, wave_size()>>>(product.get());
  require_each(product, place, [&](int i) {
    int sum = 0;
    for (int k = 0; k < kDepth; k++) sum += left(i / size, k) * right(k, i % size);
    return sum;
  });
}

__global__ void multiply_floats(int* product) {
#ifdef HAS_MFMA
  const int column = threadIdx.x % 32, group = threadIdx.x / 32;
  Vector<float, 16> sums = {};
  for (int k = group; k < kDepth; k += 2)
    sums = __builtin_amdgcn_mfma_f32_32x32x2f32(left(column, k), right(k, column), sums, 0, 0, 0);
  for (int i = 0; i < 16; i++) product[(i / 4 * 8 + group * 4 + i % 4) * 32 + column] = sums[i];
#endif
}

__global__ void multiply_halves(int* product) {
#ifdef HAS_MFMA
  const int column = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<float, 4> sums = {};
  for (int k = 4 * group; k < kDepth; k += 16) {
    Vector<_Float16, 4> a, b;
    for (int i = 0; i < 4; i++) a[i] = left(column, k + i), b[i] = right(k + i, column);
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0);
  }
  for (int i = 0; i < 4; i++) product[(group * 4 + i) * 16 + column] = sums[i];
#elif defined(__GFX11__)
  const int column = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<float, 8> sums = {};
  for (int k = 0; k < kDepth; k += 16) {
    Vector<_Float16, 16> a, b;
    for (int i = 0; i < 16; i++) a[i] = left(column, k + i), b[i] = right(k + i, column);
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sums);
  }
  for (int i = 0; i < 8; i++) product[(i * 2 + group) * 16 + column] = sums[i];
#elif defined(__GFX12__)
  const int column = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<float, 8> sums = {};
  for (int k = 8 * group; k < kDepth; k += 16) {
    Vector<_Float16, 8> a, b;
    for (int i = 0; i < 8; i++) a[i] = left(column, k + i), b[i] = right(k + i, column);
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums);
  }
  for (int i = 0; i < 8; i++) product[(group * 8 + i) * 16 + column] = sums[i];
#endif
}

__global__ void multiply_byte_floats(int* product) {
#if defined(__gfx942__) || defined(__GFX12__)
#ifdef __gfx942__
  constexpr int kSums = 4;
#else
  constexpr int kSums = 8;
#endif
  const int column = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<float, kSums> sums = {};
  for (int k = 8 * group; k < kDepth; k += warpSize / 2) {
    Vector<int, 2> a = {}, b = {};
    for (int i = 0; i < 2; i++) {
      const int at = k + 4 * i;
      a[i] = __builtin_amdgcn_cvt_pk_fp8_f32(left(column, at), left(column, at + 1), a[i], false);
      a[i] = __builtin_amdgcn_cvt_pk_fp8_f32(left(column, at + 2), left(column, at + 3), a[i], true);
      b[i] = __builtin_amdgcn_cvt_pk_bf8_f32(right(at, column), right(at + 1, column), b[i], false);
      b[i] = __builtin_amdgcn_cvt_pk_bf8_f32(right(at + 2, column), right(at + 3, column), b[i], true);
    }
#ifdef __gfx942__
    sums = __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(bits_as<long>(a), bits_as<long>(b), sums, 0, 0, 0);
#else
    sums = __builtin_amdgcn_wmma_f32_16x16x16_fp8_bf8_w32_gfx12(a, b, sums);
#endif
  }
  for (int i = 0; i < kSums; i++) product[(group * kSums + i) * 16 + column] = sums[i];
#endif
}

__global__ void multiply_bytes(int* product) {
#if defined(__gfx908__) || defined(__gfx90a__)
  const int column = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<int, 4> sums = {};
  for (int k = 4 * group; k < kDepth; k += 16) {
    Vector<int8_t, 4> a, b;
    for (int i = 0; i < 4; i++) a[i] = left(column, k + i), b[i] = right(k + i, column);
    sums = __builtin_amdgcn_mfma_i32_16x16x16i8(bits_as<int>(a), bits_as<int>(b), sums, 0, 0, 0);
  }
  for (int i = 0; i < 4; i++) product[(group * 4 + i) * 16 + column] = sums[i];
#endif
}

__global__ void multiply_doubles(int* product) {
#if defined(__gfx90a__) || defined(__gfx942__)
  const int column = threadIdx.x % 16, group = threadIdx.x / 16;
  Vector<double, 4> sums = {};
  for (int k = group; k < kDepth; k += 4)
    sums = __builtin_amdgcn_mfma_f64_16x16x4f64(left(column, k), right(k, column), sums, 0, 0, 0);
  for (int i = 0; i < 4; i++) product[(i * 4 + group) * 16 + column] = sums[i];
#endif
}

KERNEL_CASE(matrix_cores_on_floats, "[gfx908][gfx90a][gfx942]") {
  require_product(multiply_floats, 32, HERE);
}

KERNEL_CASE(matrix_cores_on_halves, "[gfx908][gfx90a][gfx942][gfx1100][gfx1201]") {
  require_product(multiply_halves, 16, HERE);
}

KERNEL_CASE(matrix_cores_on_byte_floats, "[gfx942][gfx1201]") {
  require_product(multiply_byte_floats, 16, HERE);
}

KERNEL_CASE(matrix_cores_on_bytes, "[gfx908][gfx90a]") { require_product(multiply_bytes, 16, HERE); }

KERNEL_CASE(matrix_cores_on_doubles, "[gfx90a][gfx942]") { require_product(multiply_doubles, 16, HERE); }
