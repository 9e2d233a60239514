// The device's math library against the host's, computed in long double. The bounds, in units in the
// last place, are those of OpenCL, which that library is written to meet.
#include <hip/hip_fp16.h>

#include <cmath>
#include <limits>
#include <sstream>

#include "same_as_host.h"

// A function of x and y, its bound, and the powers of two between which x lies. y is within 8 of 0.
#define FUNCTIONS(ROW)             \
  ROW(sin(x), 4, -10, 120)         \
  ROW(cos(x), 4, -10, 30)          \
  ROW(tan(x), 5, -10, 30)          \
  ROW(asin(x), 4, -10, 1)          \
  ROW(acos(x), 4, -10, 1)          \
  ROW(atan2(x, y), 6, -10, 10)     \
  ROW(sinh(x), 4, -10, 7)          \
  ROW(tanh(x), 5, -10, 5)          \
  ROW(asinh(x), 4, -20, 40)        \
  ROW(exp(x), 3, -10, 10)          \
  ROW(exp2(x), 3, -10, 11)         \
  ROW(expm1(x), 3, -20, 6)         \
  ROW(log(x), 3, -145, 120)        \
  ROW(log2(x), 3, -145, 120)       \
  ROW(log10(x), 3, -10, 10)        \
  ROW(log1p(x), 2, -20, 10)        \
  ROW(pow(x, y), 16, -12, 12)      \
  ROW(sqrt(x), 3, -145, 120)       \
  ROW(cbrt(x), 2, -145, 120)       \
  ROW(hypot(x, y), 4, -60, 100)    \
  ROW(fmod(x, y), 0, -10, 60)      \
  ROW(remainder(x, y), 0, -10, 60) \
  ROW(erf(x), 16, -10, 3)          \
  ROW(erfc(x), 16, -10, 3)         \
  ROW(tgamma(x), 16, -8, 1)

struct Function {
  const char* text;
  double bound;
  int lowest, highest;
};
#define DESCRIBE(call, bound, lowest, highest) {#call, bound, lowest, highest},
static const Function kFunctions[] = {FUNCTIONS(DESCRIBE)};

#define RETURN_IF_CHOSEN(call, ...) \
  if (function-- == 0) return std::call;

template <typename T>
__device__ T on_device(int function, T x, T y) {
  FUNCTIONS(RETURN_IF_CHOSEN)
  return 0;
}

static long double on_host(int function, long double x, long double y) {
  FUNCTIONS(RETURN_IF_CHOSEN)
  return 0;
}

template <typename T>
__global__ void evaluate(const T* x, const T* y, T* results) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  results[index] = on_device<T>(blockIdx.x, x[index], y[index]);
}

template <typename T>
static double units_in_last_place(T actual, long double exact) {
  const T nearest = exact;
  if (actual == nearest || (std::isnan(actual) && std::isnan(nearest))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(nearest)) return INFINITY;
  const T unit = std::nextafter(std::fabs(nearest), T(INFINITY)) - std::fabs(nearest);
  return std::fabs(actual - exact) / unit;
}

template <typename T>
static void check_math_library() {
  using Limits = std::numeric_limits<T>;
  const T specials[] = {0, 1, -1, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(), 1e38};
  const size_t samples = 256, count = std::size(kFunctions) * samples;
  std::vector<T> x(count), y(count);
  for (size_t i = 0; i < count; i++) {
    const Function& function = kFunctions[i / samples];
    const uint64_t bits = mix(mix(1, i), 2);
    const int power = function.lowest + mix(bits, 3) % (function.highest - function.lowest);
    x[i] =
        i % samples < std::size(specials) ? specials[i % samples] : std::ldexp(T(int64_t(bits)), power - 62);
    y[i] = std::ldexp(T(int64_t(mix(bits, 4))), -60);
  }
  Buffer<T> device_x(x), device_y(y), device_results(count);
  evaluate<T><<<std::size(kFunctions), samples>>>(device_x.get(), device_y.get(), device_results.get());
  const std::vector<T> results = device_results.read();
  for (size_t function = 0; function < std::size(kFunctions); function++) {
    auto error = [&](size_t i) { return units_in_last_place(results[i], on_host(function, x[i], y[i])); };
    size_t worst = function * samples;
    for (size_t i = worst; i < (function + 1) * samples; i++) worst = error(i) > error(worst) ? i : worst;
    std::ostringstream detail;
    detail << std::hexfloat << kFunctions[function].text << " is " << results[worst]
           << " for x = " << x[worst] << ", y = " << y[worst];
    check_at_most(error(worst), kFunctions[function].bound, detail.str(), HERE);
  }
}

KERNEL_CASE(float_math_functions, "") { check_math_library<float>(); }
KERNEL_CASE(double_math_functions, "") { check_math_library<double>(); }

__global__ void sines(const double* x, double* results) { results[threadIdx.x] = sin(x[threadIdx.x]); }

KERNEL_CASE(sines_of_huge_doubles, "") {
  std::vector<double> x(1000);
  for (size_t i = 0; i < x.size(); i++) x[i] = std::ldexp(1 + 1.0 / (i + 3), 23 + i);
  Buffer<double> device_x(x), device_results(x.size());
  sines<<<1, x.size()>>>(device_x.get(), device_results.get());
  const std::vector<double> results = device_results.read();
  double worst = 0;
  for (size_t i = 0; i < x.size(); i++) worst = std::max(worst, units_in_last_place(results[i], sinl(x[i])));
  check_at_most(worst, 4, "sin", HERE);
}

// The nearest half-precision value, by the definition of the format.
static double to_half(double value) {
  const double unit = std::ldexp(1.0, std::max(value == 0 ? 0 : std::ilogb(value), -14) - 10);
  const double rounded = std::nearbyint(value / unit) * unit;
  return std::fabs(rounded) > 65504 ? rounded * INFINITY : rounded;
}

constexpr int kHalfResults = 8;

__global__ void half_operators(const float* x, const float* y, float* results) {
  const __half a = __float2half(x[threadIdx.x]), b = __float2half(y[threadIdx.x]);
  const __half2 pair = __halves2half2(a, b), fused = __hfma2(pair, __lowhigh2highlow(pair), pair);
  const __half halves[kHalfResults] = {a,
                                       __hadd(a, b),
                                       __hmul(a, b),
                                       __hfma(a, a, b),
                                       __low2half(fused),
                                       __high2half(fused),
                                       __hlt(a, b) ? a : b,
                                       __high2half(__hsub2(pair, __low2half2(pair)))};
  for (int i = 0; i < kHalfResults; i++) results[threadIdx.x * kHalfResults + i] = __half2float(halves[i]);
}

KERNEL_CASE(half_operators_are_exact, "") {
  std::vector<float> x(1000), y(1000);
  for (size_t i = 0; i < x.size(); i++) {
    x[i] = std::ldexp(float(int32_t(mix(i, 1000))), int(i % 36) - 52);
    y[i] = std::ldexp(float(int32_t(mix(i, 2000))), int(i % 23) - 42);
  }
  Buffer<float> device_x(x), device_y(y), results(x.size() * kHalfResults);
  half_operators<<<1, x.size()>>>(device_x.get(), device_y.get(), results.get());
  require_each(results, HERE, [&](size_t i) {
    const double a = to_half(x[i / kHalfResults]), b = to_half(y[i / kHalfResults]);
    const double exact[kHalfResults] = {a,         a + b,     a * b,         a * a + b,
                                        a * b + a, a * b + b, a < b ? a : b, b - a};
    return to_half(exact[i % kHalfResults]);
  });
}
