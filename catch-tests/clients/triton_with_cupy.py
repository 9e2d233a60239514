"""Triton opens libamdhip64.so and CuPy links libamdhip64.so.7. Each must see the other's memory."""

# mypy: disable-error-code="import-not-found"
import numpy as np
import triton.language as tl
import triton_checks
from checks import Array, assert_close, random, run


class Borrowed:
    """A CuPy array, as Triton takes it."""

    def __init__(self, array: Array) -> None:
        self.dtype = getattr(tl, array.dtype.name)
        self.data_ptr = lambda: array.data.ptr


def triton_on_cupys_arrays() -> None:
    # Triton has started the runtime by now.
    import cupy as cp

    a, b = random.integers(-3, 4, (2, 32, 32)).astype(np.float32)
    arrays = [cp.asarray(a) + 1, cp.asarray(b), cp.zeros_like(cp.asarray(a))]
    triton_checks.product_kernel[1, 1](*map(Borrowed, arrays), 32, 32)
    assert_close(arrays[2].sum(0).get(), ((a + 1) @ b).sum(0), 0)


run([triton_checks.half_product, triton_on_cupys_arrays])
