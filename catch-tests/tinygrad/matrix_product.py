"""Multiplies matrices on the GPU through tinygrad's own KFD driver, and checks each element."""

import sys

from tinygrad import Device, Tensor, dtypes  # type: ignore[import-not-found]

SIZE = 64


def main() -> int:
    left = [[(row * 5 + k * 3) % 11 - 5 for k in range(SIZE)] for row in range(SIZE)]
    right = [[(k * 7 + column * column) % 13 - 6 for column in range(SIZE)] for k in range(SIZE)]
    expected = [
        [sum(a * right[k][column] for k, a in enumerate(row)) for column in range(SIZE)] for row in left
    ]
    failed = 0
    # For halves, tinygrad uses the matrix cores.
    for dtype in (dtypes.float32, dtypes.float16):
        product = Tensor(left, dtype=dtype).matmul(Tensor(right, dtype=dtype), dtype=dtypes.float32)
        is_right = product.tolist() == expected
        print(f"{dtype.name} on {Device['AMD'].arch}: {'right' if is_right else 'FAILED'}")
        failed += not is_right
    print(f"{2 - failed} passed, {failed} failed")
    return failed


if __name__ == "__main__":
    sys.exit(main())
