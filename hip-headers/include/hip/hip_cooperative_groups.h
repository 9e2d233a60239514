// Cooperative groups: the grids of several GPUs, a grid, a block, tiles of a warp, and the active lanes.
#pragma once

#include "hip_runtime.h"

#ifdef __HIP__
extern "C" __device__ int __ockl_grid_is_valid();
extern "C" __device__ void __ockl_grid_sync();
extern "C" __device__ int __ockl_multi_grid_is_valid();
extern "C" __device__ void __ockl_multi_grid_sync();
extern "C" __device__ unsigned __ockl_multi_grid_num_grids();
extern "C" __device__ unsigned __ockl_multi_grid_grid_rank();
extern "C" __device__ unsigned __ockl_multi_grid_size();
extern "C" __device__ unsigned __ockl_multi_grid_thread_rank();

// `lanes` without the first `count` of them.
__COXA_DEVICE __coxa_lanes __coxa_skip_lanes(__coxa_lanes lanes, unsigned count) {
  for (; count > 0; count--) lanes &= lanes - 1;
  return lanes;
}

// The run of `size` adjacent lanes that this one is in.
__COXA_DEVICE __coxa_lanes __coxa_adjacent_lanes(unsigned size) {
  return ~0ull >> (64 - size) << (__lane_id() & -size);
}

namespace cooperative_groups {

class coalesced_group;

// Any group. Each kind below can be passed as one of these.
class thread_group {
 public:
  __COXA_DEVICE unsigned thread_rank() const { return rank_; }
  __COXA_DEVICE unsigned size() const { return size_; }
  __COXA_DEVICE unsigned num_threads() const { return size_; }
  __COXA_DEVICE bool is_valid() const {
    if (scope_ == Scope::grids) return __ockl_multi_grid_is_valid();
    return scope_ != Scope::grid || __ockl_grid_is_valid();
  }
  __COXA_DEVICE void sync() const {
    if (scope_ == Scope::grids) {
      __ockl_multi_grid_sync();
    } else if (scope_ == Scope::grid) {
      __ockl_grid_sync();
    } else if (scope_ == Scope::block) {
      __syncthreads();
    } else {
      __syncwarp();
    }
  }

 protected:
  enum class Scope { grids, grid, block, warp };
  __COXA_DEVICE thread_group(Scope scope, unsigned rank, unsigned size, __coxa_lanes lanes = ~0ull)
      : lanes_(lanes), scope_(scope), rank_(rank), size_(size) {}

  static __COXA_DEVICE unsigned volume(dim3 extent) { return extent.x * extent.y * extent.z; }
  static __COXA_DEVICE unsigned flatten(dim3 at, dim3 extent) {
    return (at.z * extent.y + at.y) * extent.x + at.x;
  }

  // The group's lanes of this thread's warp.
  __coxa_lanes lanes_;

 private:
  friend __COXA_DEVICE coalesced_group tiled_partition(const thread_group& parent, unsigned size);

  Scope scope_;
  unsigned rank_, size_;
};

class thread_block : public thread_group {
 public:
  __COXA_DEVICE thread_block() : thread_group(Scope::block, thread_rank(), size()) {}
  static __COXA_DEVICE unsigned thread_rank() { return flatten(threadIdx, blockDim); }
  static __COXA_DEVICE unsigned size() { return volume(blockDim); }
  static __COXA_DEVICE unsigned num_threads() { return size(); }
  static __COXA_DEVICE dim3 group_index() { return blockIdx; }
  static __COXA_DEVICE dim3 thread_index() { return threadIdx; }
  static __COXA_DEVICE dim3 group_dim() { return blockDim; }
  static __COXA_DEVICE dim3 dim_threads() { return blockDim; }
  static __COXA_DEVICE void sync() { __syncthreads(); }
};

// It can synchronise only in a kernel started by hipLaunchCooperativeKernel.
class grid_group : public thread_group {
 public:
  __COXA_DEVICE grid_group()
      : thread_group(Scope::grid, block_rank() * volume(blockDim) + flatten(threadIdx, blockDim),
                     num_blocks() * volume(blockDim)) {}
  static __COXA_DEVICE bool is_valid() { return __ockl_grid_is_valid(); }
  static __COXA_DEVICE unsigned block_rank() { return flatten(blockIdx, gridDim); }
  static __COXA_DEVICE unsigned num_blocks() { return volume(gridDim); }
  static __COXA_DEVICE dim3 group_dim() { return gridDim; }
  static __COXA_DEVICE dim3 dim_blocks() { return gridDim; }
  static __COXA_DEVICE dim3 block_index() { return blockIdx; }
};

// The grids that one hipLaunchCooperativeKernelMultiDevice starts. In any other kernel it is not valid, and
// empty.
class multi_grid_group : public thread_group {
 public:
  __COXA_DEVICE multi_grid_group()
      : thread_group(Scope::grids, is_valid() ? __ockl_multi_grid_thread_rank() : 0,
                     is_valid() ? __ockl_multi_grid_size() : 0) {}
  static __COXA_DEVICE bool is_valid() { return __ockl_multi_grid_is_valid(); }
  static __COXA_DEVICE unsigned num_grids() { return __ockl_multi_grid_num_grids(); }
  static __COXA_DEVICE unsigned grid_rank() { return __ockl_multi_grid_grid_rank(); }
};

// Some lanes of one warp, ranked in lane order.
class coalesced_group : public thread_group {
 public:
  __COXA_DEVICE explicit coalesced_group(__coxa_lanes lanes, unsigned tile = 0, unsigned tiles = 1)
      : thread_group(Scope::warp, __popcll(lanes & __lanemask_lt()), __popcll(lanes), lanes),
        tile_(tile),
        tiles_(tiles) {}

  __COXA_DEVICE unsigned meta_group_rank() const { return tile_; }
  __COXA_DEVICE unsigned meta_group_size() const { return tiles_; }
  __COXA_DEVICE void sync() const { __syncwarp(); }

  __COXA_DEVICE int any(int predicate) const { return __any_sync(lanes_, predicate); }
  __COXA_DEVICE int all(int predicate) const { return __all_sync(lanes_, predicate); }
  // Bit n of the result stands for rank n.
  __COXA_DEVICE __coxa_lanes ballot(int predicate) const { return by_rank(__ballot(predicate)); }
  template <typename T>
  __COXA_DEVICE __coxa_lanes match_any(T value) const {
    return by_rank(__match_any(value));
  }
  template <typename T>
  __COXA_DEVICE __coxa_lanes match_all(T value, int& all_match) const {
    return by_rank(__match_all_sync(lanes_, value, &all_match));
  }

  template <typename T>
  __COXA_DEVICE T shfl(T value, unsigned rank) const {
    return __coxa_from_lane(value, __builtin_ctzll(__coxa_skip_lanes(lanes_, rank % size())));
  }
  template <typename T>
  __COXA_DEVICE T shfl_up(T value, unsigned distance) const {
    return shfl(value, thread_rank() >= distance ? thread_rank() - distance : thread_rank());
  }
  template <typename T>
  __COXA_DEVICE T shfl_down(T value, unsigned distance) const {
    return shfl(value, distance < size() - thread_rank() ? thread_rank() + distance : thread_rank());
  }

  template <typename T, typename Combine>
  friend __COXA_DEVICE T reduce(const coalesced_group& group, T value, Combine combine);

  friend __COXA_DEVICE coalesced_group labeled_partition(const coalesced_group& group, int label);

 private:
  __COXA_DEVICE __coxa_lanes by_rank(__coxa_lanes chosen) const {
    __coxa_lanes ranks = 0, left = lanes_;
    for (unsigned rank = 0; left != 0; rank++, left &= left - 1)
      ranks |= (chosen >> __builtin_ctzll(left) & 1) << rank;
    return ranks;
  }

  unsigned tile_, tiles_;
};

// The members of the group that give the same label as this one.
__COXA_DEVICE coalesced_group labeled_partition(const coalesced_group& group, int label) {
  return coalesced_group(__match_any_sync(group.lanes_, label));
}
__COXA_DEVICE coalesced_group binary_partition(const coalesced_group& group, bool side) {
  return labeled_partition(group, side);
}

// Splits a group by rank. `size` is a power of two, and at most warpSize.
__COXA_DEVICE coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
  __coxa_lanes lanes = __coxa_adjacent_lanes(size);
  // The lanes of a coalesced group need not be adjacent.
  if (parent.scope_ == thread_group::Scope::warp) {
    lanes = __coxa_skip_lanes(parent.lanes_, parent.thread_rank() & -size);
    lanes ^= __coxa_skip_lanes(lanes, size);
  }
  return coalesced_group(lanes, parent.thread_rank() / size, (parent.size() + size - 1) / size);
}

// A tile's lanes are adjacent, so it can use the warp's own shuffles.
template <unsigned Size, typename Parent = void>
class thread_block_tile : public coalesced_group {
  static_assert(Size > 0 && Size <= 64 && (Size & (Size - 1)) == 0,
                "a tile's size is a power of two up to 64");

 public:
  __COXA_DEVICE explicit thread_block_tile(const coalesced_group& lanes) : coalesced_group(lanes) {}
  template <typename Other>
  __COXA_DEVICE thread_block_tile(const thread_block_tile<Size, Other>& same) : coalesced_group(same) {}

  static constexpr __device__ unsigned size() { return Size; }
  static constexpr __device__ unsigned num_threads() { return Size; }
  __COXA_DEVICE __coxa_lanes ballot(int predicate) const {
    return __ballot(predicate) >> (__lane_id() & -Size) & ~0ull >> (64 - Size);
  }

  template <typename T>
  __COXA_DEVICE T shfl(T value, unsigned rank) const {
    return __shfl(value, rank, Size);
  }
  template <typename T>
  __COXA_DEVICE T shfl_up(T value, unsigned distance) const {
    return __shfl_up(value, distance, Size);
  }
  template <typename T>
  __COXA_DEVICE T shfl_down(T value, unsigned distance) const {
    return __shfl_down(value, distance, Size);
  }
  template <typename T>
  __COXA_DEVICE T shfl_xor(T value, unsigned bits) const {
    return __shfl_xor(value, bits, Size);
  }
};

// Splits a block or a larger tile.
template <unsigned Size, typename Parent>
__COXA_DEVICE thread_block_tile<Size> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size>(coalesced_group(__coxa_adjacent_lanes(Size), parent.thread_rank() / Size,
                                                 (parent.size() + Size - 1) / Size));
}

__COXA_DEVICE thread_block this_thread_block() { return {}; }
__COXA_DEVICE grid_group this_grid() { return {}; }
__COXA_DEVICE multi_grid_group this_multi_grid() { return {}; }
__COXA_DEVICE coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }
__COXA_DEVICE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

template <typename T, typename Combine>
__COXA_DEVICE T reduce(const coalesced_group& group, T value, Combine combine) {
  return __coxa_reduce(group.lanes_, value, combine);
}

#define __COXA_COMBINER(name, combined)                             \
  template <typename T>                                             \
  struct name {                                                     \
    __COXA_DEVICE T operator()(T a, T b) const { return combined; } \
  }

__COXA_COMBINER(plus, a + b);
__COXA_COMBINER(less, b < a ? b : a);
__COXA_COMBINER(greater, a < b ? b : a);
__COXA_COMBINER(bit_and, (a & b));
__COXA_COMBINER(bit_or, a | b);
__COXA_COMBINER(bit_xor, a ^ b);

template <typename Group>
__COXA_DEVICE void sync(const Group& group) {
  group.sync();
}
template <typename Group>
__COXA_DEVICE bool is_valid(const Group& group) {
  return group.is_valid();
}
template <typename Group>
__COXA_DEVICE unsigned thread_rank(const Group& group) {
  return group.thread_rank();
}
template <typename Group>
__COXA_DEVICE unsigned group_size(const Group& group) {
  return group.size();
}

}  // namespace cooperative_groups
#endif
