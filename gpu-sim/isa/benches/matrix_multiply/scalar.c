// The plain loop that the simulator is measured against.
void multiply(const float* a, const float* b, float* product, int size) {
  for (int row = 0; row < size; row++) {
    for (int column = 0; column < size; column++) {
      float sum = 0;
      for (int k = 0; k < size; k++) sum += a[row * size + k] * b[k * size + column];
      product[row * size + column] = sum;
    }
  }
}
