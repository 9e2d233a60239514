// The textbook tiled product, written against the compiler's builtins so that it needs no headers.
constexpr int kTile = 16;

extern "C" __attribute__((global)) void multiply(const float* a, const float* b, float* product, int size) {
  __attribute__((shared)) float tile_a[kTile][kTile], tile_b[kTile][kTile];
  int x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workitem_id_y();
  int row = __builtin_amdgcn_workgroup_id_y() * kTile + y;
  int column = __builtin_amdgcn_workgroup_id_x() * kTile + x;
  auto synchronize = [] {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  };
  float sum = 0;
  for (int start = 0; start < size; start += kTile) {
    tile_a[y][x] = a[row * size + start + x];
    tile_b[y][x] = b[(start + y) * size + column];
    synchronize();
    for (int k = 0; k < kTile; k++) sum += tile_a[y][k] * tile_b[k][x];
    synchronize();
  }
  product[row * size + column] = sum;
}
