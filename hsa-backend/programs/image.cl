// Copies between memory and a swizzled image, whose order only the texture unit knows. Each work-item
// moves one texel. The arguments match `Programs::copy_texels` in src/launch/programs.rs.
#ifndef __gfx942__

typedef uint4 __attribute__((aligned(1))) bytes16;
typedef uint2 __attribute__((aligned(1))) bytes8;
typedef uint __attribute__((aligned(1))) bytes4;
typedef ushort __attribute__((aligned(1))) bytes2;

// Clang has no builtins for these. The last two arguments ask for no status and no cache policy.
float4 load_texel(uint dmask, uint x, uint y, uint layer, uint8 image, uint,
                  uint) __asm("llvm.amdgcn.image.load.2darray.v4f32.i32");
void store_texel(float4 texel, uint dmask, uint x, uint y, uint layer, uint8 image, uint,
                 uint) __asm("llvm.amdgcn.image.store.2darray.v4f32.i32");

// The side of a workgroup.
enum { SIDE = 16 };

kernel void coxa_copy_texels(uint8 image, global uchar* memory, ulong pitch, ulong slice, uint left, uint top,
                             uint first_layer, uint texel_bytes, uint into_image) {
  uint x = __builtin_amdgcn_workgroup_id_x() * SIDE + __builtin_amdgcn_workitem_id_x();
  uint y = __builtin_amdgcn_workgroup_id_y() * SIDE + __builtin_amdgcn_workitem_id_y();
  uint z = __builtin_amdgcn_workgroup_id_z();
  global uchar* place = memory + z * slice + y * pitch + x * texel_bytes;
  uint4 texel = 0;
  if (into_image) {
    if (texel_bytes == 1) texel.x = *place;
    if (texel_bytes == 2) texel.x = *(global bytes2*)place;
    if (texel_bytes == 4) texel.x = *(global bytes4*)place;
    if (texel_bytes == 8) texel.xy = *(global bytes8*)place;
    if (texel_bytes == 16) texel = *(global bytes16*)place;
    store_texel(as_float4(texel), 15, left + x, top + y, first_layer + z, image, 0, 0);
  } else {
    texel = as_uint4(load_texel(15, left + x, top + y, first_layer + z, image, 0, 0));
    if (texel_bytes == 1) *place = texel.x;
    if (texel_bytes == 2) *(global bytes2*)place = texel.x;
    if (texel_bytes == 4) *(global bytes4*)place = texel.x;
    if (texel_bytes == 8) *(global bytes8*)place = texel.xy;
    if (texel_bytes == 16) *(global bytes16*)place = texel;
  }
}

#endif
