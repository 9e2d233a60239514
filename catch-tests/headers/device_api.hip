// Intrinsics, vectors, atomics, warps, groups and launches.
#include <hip/hip_complex.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>
#include <hip/hip_fp16.h>
#include <hip/hip_math_constants.h>
#include <hip/hip_runtime.h>

#include "device_api.h"

namespace cg = cooperative_groups;

__global__ void check_integers(Report* report, int one) {
  unsigned top = 0x80000000u * one;
  EXPECT(__popc(0xf0f0 * one) == 8 && __popcll(~0ull * one) == 64);
  EXPECT(__clz(one) == 31 && __clz(one - 1) == 32 && __clzll(one) == 63);
  EXPECT(__ffs(8 * one) == 4 && __ffs(one - 1) == 0 && __ffsll(1ll * one << 40) == 41);
  EXPECT(__fns(0xaa * one, 1, 3) == 5 && __fns(0xaa * one, 6, -2) == 3 && __fns(0xaa * one, 3, 0) == 3);
  EXPECT(__fns(0xaa * one, 2, 0) == ~0u && __fns(0xaa * one, 2, -2) == ~0u &&
         __fns64(1ull * one << 63, 0, 1) == 63);
  EXPECT(__brev(one) == top && __brevll(one) == 1ull << 63);
  EXPECT(__mulhi(-one, 5) == -1 && __umulhi(top, 6) == 3);
  EXPECT(__mul64hi(-one, 5) == -1 && __umul64hi(1ull * one << 63, 6) == 3);
  EXPECT(__mul24(0x1ffffff * one, 3) == -3 && __umul24(0x1000002 * one, 3) == 6);
  EXPECT(__hadd(INT_MAX * one, INT_MAX) == INT_MAX && __rhadd(one, 2) == 2 &&
         __uhadd(top, top + 3) == top + 1);
  EXPECT(__sad(-3 * one, 4, 10) == 17 && __usad(one, 5, 1) == 5);
  EXPECT(__byte_perm(0x33221100 * one, 0x77665544, 0x1704) == 0x11770044);
  EXPECT(__dp4a(0x01ff0203 * one, 0x02030405, 100) == 122 && __dp4a(0xff00u * one, 0x0200u, 1u) == 511);
  EXPECT(__funnelshift_l(top, 1, 33) == 3 && __funnelshift_lc(7, one, 33) == 7);
  EXPECT(__funnelshift_r(2, one, 33) == top + 1 && __funnelshift_rc(one, 7, 33) == 7);
  EXPECT(min(-one, 1u) == 1 && max(-one, 1u) == ~0u && min(-1ll * one, 1ll) == -1 &&
         max(2.5f * one, 1.0) == 2.5);
  report->threads_done = 1;
}

__global__ void check_conversions_and_math(Report* report, int one) {
  float tie = 2.5f * one;
  EXPECT(__float2int_rn(tie) == 2 && __float2int_ru(tie) == 3 && __float2int_rd(-tie) == -3 &&
         __float2int_rz(-tie) == -2);
  EXPECT(__float2int_rn(1e20f * one) == INT_MAX && __float2int_rn(-1e20f * one) == INT_MIN);
  EXPECT(__float2uint_rz(-tie) == 0 && __float2int_rn(NAN * one) == 0 &&
         __double2ull_rn(1e30 * one) == ~0ull);
  EXPECT(__double2int_rz(NAN * one) == INT_MIN && __float2ull_rn(NAN * one) == 1ull << 63);
  EXPECT(__int2float_rz(16777217 * one) == 16777216 && __int2float_ru(16777217 * one) == 16777218);
  EXPECT(__double2float_rd(0.1 * one) < 0.1 && __double2float_ru(0.1 * one) > 0.1);
  EXPECT(__float_as_uint(tie) == 0x40200000 && __int_as_float(0x3f800000 * one) == 1);
  EXPECT(__double2hiint(tie) == 0x40040000 && __hiloint2double(0x40040000 * one, 0) == 2.5);
  EXPECT(fabsf(sinf(tie) - 0.59847214f) < 1e-6f && fabs(pow(2.0, 0.5 * one) - 1.4142135623730951) < 1e-15);
  EXPECT(fabsf(__expf(one) - 2.7182818f) < 1e-5f && fabsf(rsqrtf(4 * one) - 0.5f) < 1e-6f &&
         std::sqrt(9.0 * one) == 3);
  EXPECT(ldexpf(tie, 2) == 10 && isnan(logf(-tie)) && fabs(erf(1.0 * one) - 0.8427007929497149) < 1e-15);
  hipDoubleComplex z = make_hipDoubleComplex(3 * one, 4), huge = make_hipDoubleComplex(0, 1e300 * one);
  EXPECT(hipCabs(z) == 5 && hipCmul(z, hipConj(z)) == make_hipDoubleComplex(25, 0));
  EXPECT(hipCdiv(hipCmul(z, huge), huge) == z && cosf(HIP_PI_F * one) == -1);
  report->threads_done = 1;
}

// Programs bring templates of these names, and the standard library's.
namespace own {
template <typename A, typename B>
int min(A, B) {
  return -1;
}
using ::max;
using ::min;
using std::max;
static bool templates_win() { return min(1.5f, 2.0) == -1 && max(1.5, 2.5) == 2.5; }
}  // namespace own

int first_wrong_min_or_max_on_host() {
  HOLDS(min(1.5f, 2.5f) == 1.5f && max(0, 0.25) == 0.25 && min(NAN, 2.5f) == 2.5f);
  HOLDS(min(-1, 2) == -1 && max(1ul << 40, 2ul) == 1ul << 40 && own::templates_win());
  return 0;
}

__global__ void check_vectors(Report* report, int one) {
  static_assert(sizeof(float3) == 12 && alignof(float3) == 4 && alignof(float4) == 16 && alignof(char2) == 2);
  __shared__ float4 shared;
  shared = make_float4(one, 2, 3, 4);
  float4 sum = 2.0f * shared + shared / 2 - float4(1);
  EXPECT(sum == make_float4(1.5, 4, 6.5, 9) && sum != shared && (-sum).w == -9 && sum[2] == 6.5f);
  int2 bits = (make_int2(6 * one, 5) << 1) & 10;
  bits += 1;
  EXPECT(bits.x == 9 && bits.y == 11);
  float2 converted = {one, 0.5 * one};
  EXPECT(converted++ == make_float2(1, 0.5) && converted.y == 1.5f && (--bits).x == 8);
  EXPECT(__HIP_ARCH_HAS_WARP_SHUFFLE__ && !__HIP_ARCH_HAS_DYNAMIC_PARALLEL__);
  uint3 place = threadIdx;
  dim3 size = blockDim;
  EXPECT(place.z == 0 && size.x == 1 && hipGridDim_y == 1);
  char text[4];
  memset(text, 'a', 4);
  std::memcpy(text + one, "bc", 2);
  EXPECT(text[0] == 'a' && text[2] == 'c' && text[3] == 'a');
  long long start = wall_clock64();
  __nanosleep(100);
  EXPECT(wall_clock64() >= start && clock64() > 0);
  report->threads_done = 1;
}

// For 32 threads.
__global__ void check_amd_intrinsics(Report* report, int one) {
  EXPECT(__bitextract_u32(0xabcd1234 * one, 12, 8) == 0xd1 && __bitextract_u32(~0u * one, 28, 4) == 0xf);
  EXPECT(__bitextract_u32(~0u * one, 3, 32) == 0 && __bitextract_u64(0xab00000000 * one, 36, 8) == 0xa);
  EXPECT(__bitinsert_u32(~0u * one, 0x105, 36, 8) == 0xfffff05f &&
         __bitinsert_u64(one, 7, 62, 1) == (1ull << 62) + 1);
  EXPECT(__lastbit_u32_u64(0x300000000 * one) == 32 && __lastbit_u32_u64(one - 1) == ~0u);
  EXPECT(amd_mixed_dot(make_char4(one, -2, 3, 4), make_char4(5, 6, 7, 8), 100, false) == 146);
  EXPECT(amd_mixed_dot(make_ushort2(65535, 65535 * one), make_ushort2(65535, 65535), 0u, true) == ~0u);
  EXPECT(amd_mixed_dot(0x0000f002 * one, 0x00003004, 1, false) == 6);
  EXPECT(amd_mixed_dot(half2(one, 2), half2(3, 4), 0.5f, false) == 11.5f);
  unsigned lane = threadIdx.x;
  EXPECT(__mbcnt_lo(0x55555555 * one, 7) == 7 + (lane + 1) / 2);
  EXPECT(__hip_ds_bpermutef(4 * (lane ^ 1), lane) == (lane ^ 1));
  EXPECT(__hip_ds_permute(4 * ((lane + 1) % 32), lane) == (lane + 31) % 32);
  // Both patterns reverse each four lanes.
  EXPECT(__hip_ds_swizzle(lane, 0x801b) == (lane ^ 3));
  EXPECT(__hip_move_dpp(lane, 0x1b, 15, 15, false) == int(lane ^ 3));
  EXPECT(__smid() < 1024 && __clock64() > 0);
  volatile __half_raw bits{0x3c00};
  EXPECT(half(bits) == half(one) && __bitextract_u32(~0u * one, 28, 8) == 0xf0);
  __half2_raw raw = half2(one, -2);
  EXPECT(raw.data.x == 1 && raw.data.y == -2 && uchar2{~one}.y == 0xfe);
  atomicAdd(&report->threads_done, 1);
}

// For a block of 64 threads on each GPU.
__global__ void check_grids_of_two_gpus(Report* report, int rank, int* arrived) {
  cg::multi_grid_group grids = cg::this_multi_grid();
  EXPECT(grids.is_valid() && grids.num_grids() == 2 && grids.grid_rank() == unsigned(rank));
  EXPECT(grids.size() == 64 + 128 && grids.thread_rank() == 64 * rank + threadIdx.x);
  arrived[grids.thread_rank()] = 1;
  cg::sync(grids);
  EXPECT(arrived[grids.size() - 1 - grids.thread_rank()] == 1);
  atomicAdd(&report->threads_done, 1);
}

// For 128 threads.
__global__ void check_atomics_and_barriers(Report* report, int one) {
  __shared__ struct {
    int sum, lowest, bits;
    unsigned up, down, winners, lock;
    unsigned long long wide;
    int64_t deepest;
    float real, highest;
    double debt;
  } s;
  alignas(4) __shared__ half halves[2];
  int i = threadIdx.x;
  if (i == 0) s = {}, halves[0] = halves[1] = 0;
  __syncthreads();
  atomicAdd(&s.sum, i);
  atomicSub_block(&s.sum, one);
  atomicMin(&s.lowest, -i);
  atomicOr(&s.bits, 1 << i % 8);
  atomicInc(&s.up, 9);
  atomicDec(&s.down, 9);
  atomicAdd(&s.wide, 1ull << 32);
  atomicMin(&s.deepest, -i * (1l << 32));
  atomicAdd(&s.real, 0.5f);
  atomicMax(&s.highest, i * 0.25f);
  atomicSub(&s.debt, 2.0);
  atomicAdd(&halves[i % 2], half(i % 2 + 1));
  if (atomicCAS(&s.lock, 0u, i + 1) == 0) atomicAdd(&s.winners, 1u);
  EXPECT(__syncthreads_count(i % 3 == 0) == 43);
  int all_small = __syncthreads_and(i < 128), all_tiny = __syncthreads_and(i < 127),
      any_last = __syncthreads_or(i == 127);
  EXPECT(all_small && !all_tiny && any_last);
  EXPECT(s.sum == 127 * 64 - 128 && s.lowest == -127 && s.bits == 255 && s.up == 8 && s.down == 2);
  EXPECT(s.wide == 128ull << 32 && s.real == 64 && s.highest == 31.75f && s.debt == -256 && s.winners == 1);
  EXPECT(s.deepest == -127 * (1l << 32) && halves[0] == half(64) && halves[1] == half(128));
  atomicAdd_system(&report->threads_done, 1);
}

__global__ void check_warps(Report* report, int one) {
  int lane = threadIdx.x % warpSize * one;
  unsigned long long all = ~0ull >> (64 - warpSize);
  EXPECT(__lane_id() == unsigned(lane) && __activemask() == all);
  EXPECT(__ballot(lane % 2) == (all & 0xaaaaaaaaaaaaaaaa));
  EXPECT(__ballot_sync(0xffffffff, lane > 0) == all - 1);
  EXPECT(__any(lane == 5) & !__any(lane < 0) & __all(lane >= 0) & !__all(lane > 0) & __all_sync(6, lane > 0));
  EXPECT(__shfl(lane * 1.5, 3) == 4.5);
  EXPECT(__shfl(lane, 11, 8) == lane / 8 * 8 + 3);
  EXPECT(__shfl_up(lane, 2, 16) == (lane % 16 < 2 ? lane : lane - 2));
  EXPECT(__shfl_down_sync(0xffffffff, lane, 3) == (lane + 3 < warpSize ? lane + 3 : lane));
  EXPECT(__shfl_xor(1ll * lane << 33, 5) == 1ll * (lane ^ 5) << 33);
  EXPECT(__shfl_xor(lane, 8, 8) == (lane & ~8));
  EXPECT(__shfl(half(lane), 7) == half(7));
  EXPECT(__match_any_sync(all, lane / 4) == 15ull << lane / 4 * 4);
  EXPECT(__reduce_add_sync(0xffffffff, lane) == warpSize * (warpSize - 1) / 2);
  EXPECT(__reduce_max_sync(0x70, lane) == 6 && (__lanemask_lt() | __lanemask_eq() | __lanemask_gt()) == all);
  int is_uniform;
  EXPECT(__match_all_sync(all, one, &is_uniform) == all && is_uniform);
  EXPECT(__match_all_sync(all, lane, &is_uniform) == 0 && !is_uniform);
  atomicAdd(&report->threads_done, 1);
}

static __device__ int sum_over(cg::thread_group group, int* shared, int value) {
  shared[group.thread_rank()] = value;
  group.sync();
  int sum = 0;
  for (unsigned rank = 0; rank < group.size(); rank++) sum += shared[rank];
  group.sync();
  return sum;
}

// For two blocks of 16 by 4 threads.
__global__ void check_groups(Report* report, int one) {
  __shared__ int shared[64];
  cg::thread_block block = cg::this_thread_block();
  unsigned rank = block.thread_rank();
  EXPECT(rank == threadIdx.y * 16 + threadIdx.x && block.size() == 64 && block.group_index().x == blockIdx.x);
  EXPECT(cg::this_grid().thread_rank() == blockIdx.x * 64 + rank && cg::this_grid().size() == 128);
  EXPECT(sum_over(block, shared, one) == 64 && cg::thread_block::thread_rank() == rank);
  EXPECT(cg::is_valid(block) && !cg::is_valid(cg::thread_group(cg::this_grid())));

  cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
  EXPECT(tile.thread_rank() == rank % 8 && tile.meta_group_rank() == rank / 8 && tile.meta_group_size() == 8);
  EXPECT(sum_over(tile, shared + rank / 8 * 8, rank % 8) == 28);
  EXPECT(tile.shfl(rank, 2) == rank / 8 * 8 + 2);
  EXPECT(tile.shfl_xor(rank, 1) == (rank ^ 1));
  EXPECT(cg::reduce(tile, rank, cg::plus<unsigned>()) == rank / 8 * 64 + 28);
  EXPECT(tile.match_any(rank % 2) == 0x55u << rank % 2);
  EXPECT(cg::binary_partition(tile, rank % 8 < 3).size() == (rank % 8 < 3 ? 3 : 5));
  EXPECT(tile.ballot(rank % 8 < 3) == 7);
  EXPECT(tile.any(rank == 9) == (rank / 8 == 1));
  EXPECT(cg::tiled_partition(tile, 4).shfl_down(rank, 1) == (rank % 4 == 3 ? rank : rank + 1));

  if (rank % 4 == unsigned(one)) {
    cg::coalesced_group active = cg::coalesced_threads();
    EXPECT(active.size() == warpSize / 4 && active.thread_rank() == rank % warpSize / 4);
    EXPECT(active.shfl(rank % warpSize, 2) == 9);
    cg::coalesced_group part = cg::tiled_partition(active, 4);
    EXPECT(part.size() == 4 && part.thread_rank() == rank / 4 % 4 && part.meta_group_size() == warpSize / 16);
    EXPECT(part.shfl(rank, 0) == rank / 16 * 16 + 1);
    EXPECT(active.ballot(active.thread_rank() % 2) == (0xaaaau >> (16 - warpSize / 4)));
  }
  atomicAdd(&report->threads_done, 1);
}

template <typename T, int kFactor>
__global__ void __launch_bounds__(64, 1) scale(T* value, T addend) {
  HIP_DYNAMIC_SHARED(int, staged)
  staged[0] = kFactor;
  *value = *value * staged[0] + addend;
}

void launch_in_each_syntax(long* value, hipEvent_t stop) {
  scale<long, 2><<<1, 1, 4>>>(value, 1);
  hipLaunchKernelGGL(HIP_KERNEL_NAME(scale<long, 3>), 1, 1, 4, nullptr, value, 2);
  hipExtLaunchKernelGGL(scale<long, 5>, 1, 1, 4, nullptr, nullptr, stop, 0, value, char(3));
}
