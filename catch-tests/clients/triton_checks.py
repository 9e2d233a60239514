"""Triton's kernels against NumPy. Triton's own driver takes its device and stream from PyTorch."""

# mypy: disable-error-code="import-not-found, misc"
import ctypes

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from checks import Array, assert_close, random, run
from triton.backends.amd import driver

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
TRITON_NAMES = {
    "float8_e5m2": "float8e5",
    "float8_e4m3fn": "float8e4nv",
    "float8_e4m3fnuz": "float8e4b8",
    "float8_e5m2fnuz": "float8e5b16",
}
hip = ctypes.CDLL(driver._get_path_to_hip_runtime_dylib())


class DriverWithoutTorch(driver.HIPDriver):
    def __init__(self) -> None:
        self.utils = driver.HIPUtils()
        self.launcher_cls = driver.HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda _device: 0


triton.runtime.driver.set_active(DriverWithoutTorch())


class Tensor:
    """A copy of an array on the GPU."""

    def __init__(self, array: Array) -> None:
        self.array = np.array(array, order="C")
        self.dtype = getattr(tl, TRITON_NAMES.get(array.dtype.name, array.dtype.name))
        self.address, self.size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        assert hip.hipMalloc(ctypes.byref(self.address), self.size) == 0
        assert hip.hipMemcpy(self.address, self.array.ctypes, self.size, HOST_TO_DEVICE) == 0

    def data_ptr(self) -> int | None:
        return self.address.value

    def read(self) -> Array:
        assert hip.hipMemcpy(self.array.ctypes, self.address, self.size, DEVICE_TO_HOST) == 0
        return self.array


@triton.jit
def product_kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.constexpr, tile: tl.constexpr) -> None:
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), c.dtype.element_ty)
    for start in range(0, size, tile):
        inner = start + tl.arange(0, tile)
        left, right = tl.load(a + rows * size + inner[None, :]), tl.load(b + inner[:, None] * size + columns)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=c.dtype.element_ty)
    tl.store(c + rows * size + columns, total)


def require_product(inputs: Array, result: Array) -> None:
    """Small integers are exact in every type, so the product must be too."""
    size, tile = 64, 32
    a, b = random.integers(-3, 4, (2, size, size))
    c = Tensor(np.zeros((size, size), result))
    product_kernel[size // tile, size // tile](
        Tensor(a.astype(inputs)), Tensor(b.astype(inputs)), c, size, tile
    )
    np.testing.assert_array_equal(c.read(), a @ b, err_msg=str(inputs))


def half_product() -> None:
    require_product(np.float16, np.float32)


def other_products() -> None:
    require_product(ml_dtypes.bfloat16, np.float32)
    require_product(np.float32, np.float32)
    require_product(np.float64, np.float64)
    require_product(np.int8, np.int32)


def byte_float_products() -> None:
    # The MI300 has formats of its own.
    if triton.runtime.driver.active.get_current_target().arch == "gfx942":
        formats = [ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
    else:
        formats = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    for inputs in formats:
        require_product(inputs, np.float32)


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    width: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Causal attention, with the softmax made as the keys go by."""
    rows, features = tl.program_id(0) * tile + tl.arange(0, tile), tl.arange(0, width)[None, :]
    queries = tl.load(q + rows[:, None] * width + features)
    largest, weight = tl.full((tile,), -float("inf"), tl.float32), tl.zeros((tile,), tl.float32)
    total = tl.zeros((tile, width), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * tile, tile):
        keys = start + tl.arange(0, tile)
        scores = tl.dot(queries, tl.trans(tl.load(k + keys[:, None] * width + features))) * width**-0.5
        scores = tl.where(rows[:, None] >= keys[None, :], scores, -float("inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        shares, decay = tl.exp(scores - new_largest[:, None]), tl.exp(largest - new_largest)
        values = tl.load(v + keys[:, None] * width + features)
        total = tl.dot(shares.to(tl.float16), values, total * decay[:, None])
        largest, weight = new_largest, weight * decay + tl.sum(shares, 1)
    tl.store(out + rows[:, None] * width + features, total / weight[:, None])


def attention() -> None:
    length, width, tile = 96, 32, 32
    q, k, v = random.normal(size=(3, length, width)).astype(np.float16)
    out = Tensor(np.zeros((length, width), np.float32))
    attention_kernel[(length // tile,)](Tensor(q), Tensor(k), Tensor(v), out, length, width, tile)
    shares = np.tril(np.exp(q.astype(float) @ k.astype(float).T * width**-0.5))
    assert_close(out.read(), shares / shares.sum(1, keepdims=True) @ v, 3e-3)


@triton.jit
def larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b)


@triton.jit
def scan_kernel(
    values: tl.tensor, sums: tl.tensor, maxima: tl.tensor, in_order: tl.tensor, size: tl.constexpr
) -> None:
    places = tl.program_id(0) * size + tl.arange(0, size)
    row = tl.load(values + places)
    tl.store(sums + places, tl.cumsum(row, 0))
    tl.store(maxima + places, tl.associative_scan(row, 0, larger, reverse=True))
    tl.store(in_order + places, tl.sort(row))


def scans() -> None:
    values = random.integers(-1000, 1000, (3, 512), np.int32)
    sums, maxima, in_order = (Tensor(np.zeros_like(values)) for _ in range(3))
    scan_kernel[(len(values),)](Tensor(values), sums, maxima, in_order, values.shape[1])
    np.testing.assert_array_equal(sums.read(), values.cumsum(1))
    np.testing.assert_array_equal(maxima.read(), np.maximum.accumulate(values[:, ::-1], 1)[:, ::-1])
    np.testing.assert_array_equal(in_order.read(), np.sort(values))


@triton.jit
def atomic_kernel(
    bins: tl.tensor, values: tl.tensor, sums: tl.tensor, maxima: tl.tensor, size: tl.constexpr
) -> None:
    places = tl.program_id(0) * size + tl.arange(0, size)
    chosen, value = tl.load(bins + places), tl.load(values + places)
    tl.atomic_add(sums + chosen, value)
    tl.atomic_max(maxima + chosen, value.to(tl.int32))


@triton.jit
def locked_kernel(lock: tl.tensor, count: tl.tensor) -> None:
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(count, tl.load(count, volatile=True) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def atomics() -> None:
    bins, values = random.integers(0, 16, (2, 1024), np.int32)
    for kind in np.int32, np.int64, np.float16, np.float32, np.float64:
        sums, maxima = Tensor(np.zeros(16, kind)), Tensor(np.zeros(16, np.int32))
        atomic_kernel[(4,)](Tensor(bins), Tensor(values.astype(kind)), sums, maxima, 256)
        np.testing.assert_array_equal(sums.read(), np.bincount(bins, values))
        np.testing.assert_array_equal(maxima.read(), [values[bins == bin].max() for bin in range(16)])
    count = Tensor(np.zeros(1, np.int32))
    locked_kernel[(20,)](Tensor(np.zeros(1, np.int32)), count, num_warps=1)
    assert count.read()[0] == 20


if __name__ == "__main__":
    run([half_product, other_products, byte_float_products, attention, scans, atomics])
