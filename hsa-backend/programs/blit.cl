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

kernel void coxa_copy(Shape shape, Region destination, Region source) {
  global uchar* to = place(destination, shape);
  global const uchar* from = place(source, shape);
  ulong left = shape.width - column(shape);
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

kernel void coxa_fill(Shape shape, Region destination, ulong pattern) {
  global uchar* to = place(destination, shape);
  ulong left = shape.width - column(shape);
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

#if !defined(__gfx942__) && !defined(__GFX11__) && !defined(__GFX12__)
// Arms the barrier that a cooperative grid meets at.
kernel void coxa_arm_grid_barrier(uint workgroups) { __builtin_amdgcn_ds_gws_init(workgroups - 1, 0); }
#endif
