// The runtime's own kernels. Each work-item moves 16 bytes of one row, at any alignment: KFD turns
// on unaligned access. The argument structures match those in src/launch/programs.rs.

typedef uint4 __attribute__((aligned(1))) bytes16;
typedef ulong __attribute__((aligned(1))) bytes8;
typedef uint __attribute__((aligned(1))) bytes4;

typedef struct {
  global uchar* address;
  ulong pitch;
  ulong slice;
} Region;

// The bytes in a row, and the workgroup's width and height.
typedef struct {
  ulong width;
  uint group_x;
  uint group_y;
} Shape;

static ulong column(Shape shape) {
  return ((ulong)__builtin_amdgcn_workgroup_id_x() * shape.group_x + __builtin_amdgcn_workitem_id_x()) * 16;
}

static global uchar* place(Region region, Shape shape) {
  ulong y = (ulong)__builtin_amdgcn_workgroup_id_y() * shape.group_y + __builtin_amdgcn_workitem_id_y();
  return region.address + __builtin_amdgcn_workgroup_id_z() * region.slice + y * region.pitch + column(shape);
}

// A launch for a single row has workgroups of 256, or only one workgroup.
static ulong column_in_row(void) {
  return (ulong)__builtin_amdgcn_workgroup_id_x() * 256 * 16 + __builtin_amdgcn_workitem_id_x() * 16;
}

// Copies 16 bytes, or the `left` bytes that end a row.
__attribute__((always_inline)) static void copy_piece(global uchar* to, global const uchar* from,
                                                      ulong left) {
  if (left >= 16) {
    *(global bytes16*)to = *(global const bytes16*)from;
    return;
  }
  // Whole words stay single accesses, so that a polled flag is never seen half written.
  uint at = 0;
  if (left & 8) *(global bytes8*)to = *(global const bytes8*)from, at = 8;
  if (left & 4) *(global bytes4*)(to + at) = *(global const bytes4*)(from + at), at += 4;
#pragma nounroll
  for (; at < left; at++) to[at] = from[at];
}

__attribute__((always_inline)) static void fill_piece(global uchar* to, ulong pattern, ulong left) {
  if (left >= 16) {
    *(global bytes16*)to = as_uint4((ulong2)(pattern, pattern));
    return;
  }
  uint at = 0;
  if (left & 8) *(global bytes8*)to = pattern, at = 8;
  if (left & 4) *(global bytes4*)(to + at) = (uint)pattern, at += 4;
#pragma nounroll
  for (; at < left; at++) to[at] = (uchar)(pattern >> at % 8 * 8);
}

kernel void coxa_copy(Shape shape, Region destination, Region source) {
  copy_piece(place(destination, shape), place(source, shape), shape.width - column(shape));
}

kernel void coxa_fill(Shape shape, Region destination, ulong pattern) {
  fill_piece(place(destination, shape), pattern, shape.width - column(shape));
}

// Most copies and fills are of one row, which takes fewer arguments and no multiplication.
kernel void coxa_copy_row(ulong width, global uchar* to, global const uchar* from) {
  copy_piece(to + column_in_row(), from + column_in_row(), width - column_in_row());
}

kernel void coxa_fill_row(ulong width, global uchar* to, ulong pattern) {
  fill_piece(to + column_in_row(), pattern, width - column_in_row());
}

#if !defined(__gfx942__) && !defined(__GFX11__) && !defined(__GFX12__)
// Arms the barrier that a cooperative grid meets at.
kernel void coxa_arm_grid_barrier(uint workgroups) { __builtin_amdgcn_ds_gws_init(workgroups - 1, 0); }
#endif
