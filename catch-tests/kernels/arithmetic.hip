// Arithmetic whose every bit the language defines.
#include <algorithm>
#include <type_traits>

#include "same_as_host.h"

#pragma clang fp contract(off)

template <typename T>
BOTH uint64_t integer_operators(uint64_t first, uint64_t second) {
  // Signed overflow is undefined, so what may wrap is done in a type that does.
  using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const T a = first, b = second, divisor = b == 0 || b == T(-1) ? 3 : b;
  const Wrapping x = a, y = b;
  const int count = second % (8 * sizeof(T));
  T sum, product;
  const bool sum_overflows = __builtin_add_overflow(a, b, &sum);
  const bool product_overflows = __builtin_mul_overflow(a, b, &product);
  const T results[] = {sum,
                       product,
                       sum_overflows,
                       product_overflows,
                       T(x - y),
                       T(x * y + 7),
                       T(a / divisor),
                       T(a % divisor),
                       T(a / 7),
                       T(a % 10),
                       T(x << count),
                       T(a >> count),
                       T(a & ~b),
                       T((a | b) ^ 0x5a),
                       std::min(a, b),
                       std::max(a, b),
                       std::clamp<T>(a, 5, 100),
                       a <= b};
  uint64_t hash = 0;
  for (T result : results) hash = mix(hash, result);
  return hash;
}

template <typename Signed>
static void require_integer_operators(Place place) {
  require_same_as_host<integer_operators<Signed>>(place);
  require_same_as_host<integer_operators<std::make_unsigned_t<Signed>>>(place);
}

KERNEL_CASE(integers_of_8_bits, "") { require_integer_operators<int8_t>(HERE); }
KERNEL_CASE(integers_of_16_bits, "") { require_integer_operators<int16_t>(HERE); }
KERNEL_CASE(integers_of_32_bits, "") { require_integer_operators<int32_t>(HERE); }
KERNEL_CASE(integers_of_64_bits, "") { require_integer_operators<int64_t>(HERE); }

BOTH uint64_t wide_operators(uint64_t a, uint64_t b) {
  const unsigned __int128 product = static_cast<unsigned __int128>(a) * b;
  const __int128 signed_product = static_cast<__int128>(int64_t(a)) * int64_t(b);
  const unsigned __int128 shifted = (product << a % 128) + (signed_product >> b % 128);
  return mix(mix(mix(shifted, shifted >> 64), product >> 64), product < shifted);
}

KERNEL_CASE(integers_of_128_bits, "") { require_same_as_host<wide_operators>(HERE); }

BOTH uint64_t bit_operations(uint64_t a, uint64_t b) {
  const uint32_t low = a;
  const uint64_t results[] = {uint64_t(__builtin_popcountll(a)),
                              uint64_t(a ? __builtin_clzll(a) : 64),
                              uint64_t(low ? __builtin_ctz(low) : 32),
                              uint64_t(__builtin_ffsll(b)),
                              __builtin_bswap64(a),
                              __builtin_bswap16(b),
                              __builtin_bitreverse32(low),
                              __builtin_rotateleft32(low, b),
                              __builtin_rotateright64(a, b),
                              (low & 0xffffff) * (uint32_t(b) & 0xffffff),
                              (low >> 7 & 0x1f) | (b << 8 & 0xff00ff00)};
  uint64_t hash = 0;
  for (uint64_t result : results) hash = mix(hash, result);
  return hash;
}

KERNEL_CASE(bit_counts_and_rotations, "") { require_same_as_host<bit_operations>(HERE); }

KERNEL_CASE(integers_on_the_scalar_unit, "") {
  require_same_as_host<integer_operators<int32_t>, true>(HERE);
  require_same_as_host<integer_operators<uint64_t>, true>(HERE);
  require_same_as_host<bit_operations, true>(HERE);
}

// Short vectors become packed and sub-dword instructions.
template <typename T>
BOTH uint64_t packed_operators(uint64_t first, uint64_t second) {
  using Packed = Vector<T, 8 / sizeof(T)>;
  const Packed a = bits_as<Packed>(first), b = bits_as<Packed>(second);
  const Packed results[] = {a + b, a * b - a, a >> (b & 7), a << 3, a < b ? a : b};
  uint64_t hash = 0;
  for (Packed result : results) hash = mix(hash, bits_as<uint64_t>(result));
  return hash;
}

KERNEL_CASE(vectors_of_small_integers, "") {
  require_same_as_host<packed_operators<uint8_t>>(HERE);
  require_same_as_host<packed_operators<uint16_t>>(HERE);
}

// NaNs differ in sign and payload from one processor to another.
BOTH uint64_t float_key(double value) { return value != value ? 1 : bits_as<uint64_t>(value); }

template <typename T>
BOTH uint64_t float_operators(uint64_t first, uint64_t second) {
  const T a = bits_as<T>(first), b = bits_as<T>(second);
  // Random exponents are far apart. This operand is near the first.
  const T near = bits_as<T>(first ^ second % (uint64_t{1} << (7 * sizeof(T) - 2)));
  const T results[] = {a + b,
                       a - near,
                       a * b,
                       a / b,
                       a / near,
                       1 / a,
                       a * b + near,
                       T(a < b),
                       T(a != b),
                       T(float(a)),
                       std::fma(a, b, near),
                       std::floor(a),
                       std::rint(b),
                       std::trunc(near),
                       std::fabs(std::round(a)),  // clang 15 loses the sign of a zero here.

                       std::copysign(a, b),
                       std::ldexp(a, int(second % 400) - 200),
                       T(std::isfinite(b))};
  uint64_t hash = 0;
  for (T result : results) hash = mix(hash, float_key(result));
  return hash;
}

KERNEL_CASE(float_operators_are_exact, "") { require_same_as_host<float_operators<float>>(HERE); }
KERNEL_CASE(double_operators_are_exact, "") { require_same_as_host<float_operators<double>>(HERE); }

template <typename T>
BOTH uint64_t conversions(uint64_t a, uint64_t b) {
  const T small = T(int32_t(a)) / 7, large = T(int64_t(b)) / 3;
  const T floats[] = {T(a), T(int64_t(a)), T(uint32_t(a)), T(int16_t(b)), T(uint8_t(b >> 8))};
  uint64_t hash = mix(mix(int32_t(small), uint32_t(std::fabs(small))), mix(int64_t(large), std::fabs(large)));
  for (T value : floats) hash = mix(hash, float_key(value));
  return hash;
}

KERNEL_CASE(conversions_between_floats_and_integers, "") {
  require_same_as_host<conversions<float>>(HERE);
  require_same_as_host<conversions<double>>(HERE);
}

BOTH uint64_t float_pairs(uint64_t first, uint64_t second) {
  const Vector<float, 2> a = bits_as<Vector<float, 2>>(first), b = bits_as<Vector<float, 2>>(second);
  const Vector<float, 2> result = (a * __builtin_shufflevector(b, b, 1, 0) + 1.0f) * -a;
  return mix(float_key(result[0]), float_key(result[1]));
}

KERNEL_CASE(vectors_of_floats, "") { require_same_as_host<float_pairs>(HERE); }
