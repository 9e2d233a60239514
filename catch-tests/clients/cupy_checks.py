"""CuPy, and the math libraries under it, against NumPy."""

# mypy: disable-error-code="import-not-found"
import multiprocessing

import cupy as cp
import cupyx.scipy.sparse
import numpy as np
import scipy.sparse
from checks import assert_close, random, run
from cupy.cuda import runtime

MATRIX = random.normal(size=(32, 32)).astype(np.float32)


def elementwise() -> None:
    assert_close((cp.tanh(cp.asarray(MATRIX)) * 2 + 1).get(), np.tanh(MATRIX) * 2 + 1)


def reduction_and_sort() -> None:
    assert_close(cp.asarray(MATRIX).sum(0).get(), MATRIX.sum(0))
    assert_close(cp.sort(cp.asarray(MATRIX).ravel()).get(), np.sort(MATRIX.ravel()))


def products() -> None:
    left, right = random.integers(-3, 4, (4, 36)), random.integers(-3, 4, (36, 256))
    for kind in np.float16, np.float32, np.float64:
        assert_close((cp.asarray(left.astype(kind)) @ cp.asarray(right.astype(kind))).get(), left @ right, 0)


def fourier_transform() -> None:
    assert_close(cp.fft.fft(cp.asarray(MATRIX.astype(np.complex64))).get(), np.fft.fft(MATRIX))


def linear_system() -> None:
    system = MATRIX + 9 * np.eye(32, dtype=np.float32)
    assert_close(
        cp.linalg.solve(cp.asarray(system), cp.asarray(MATRIX)).get(), np.linalg.solve(system, MATRIX)
    )


def sparse_product() -> None:
    sparse = scipy.sparse.csr_matrix(MATRIX * (MATRIX > 1))
    assert_close((cupyx.scipy.sparse.csr_matrix(sparse) @ cp.asarray(MATRIX[0])).get(), sparse @ MATRIX[0])


def random_numbers() -> None:
    numbers = cp.random.RandomState(1, method=cp.cuda.curand.CURAND_RNG_PSEUDO_PHILOX4_32_10).rand(4096).get()
    assert_close([numbers.mean(), numbers.var()], [1 / 2, 1 / 12], 0.02)


def graph() -> None:
    values, stream = cp.asarray(MATRIX), cp.cuda.Stream(non_blocking=True)
    values += 1
    runtime.deviceSynchronize()
    with stream:
        stream.begin_capture()
        values += 1
        captured = stream.end_capture()
        captured.launch()
        captured.launch()
        assert_close(values.get(), MATRIX + 3)


def managed_memory() -> None:
    with cp.cuda.using_allocator(cp.cuda.malloc_managed):
        elementwise()


def add_one_through(handle: bytes) -> None:
    address = runtime.ipcOpenMemHandle(handle)
    memory = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(address, MATRIX.nbytes, None), 0)
    values = cp.ndarray(MATRIX.shape, np.float32, memory)
    values += 1
    runtime.deviceSynchronize()
    runtime.ipcCloseMemHandle(address)


def another_process() -> None:
    with cp.cuda.using_allocator(None):
        values = cp.asarray(MATRIX)
    runtime.deviceSynchronize()
    handle = runtime.ipcGetMemHandle(values.data.ptr)
    child = multiprocessing.get_context("spawn").Process(target=add_one_through, args=(handle,))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert_close(values.get(), MATRIX + 1)


def running_out_of_memory() -> None:
    np.testing.assert_raises(cp.cuda.memory.OutOfMemoryError, cp.empty, 1 << 40, np.int8)
    elementwise()


if __name__ == "__main__":
    mathematics = [
        elementwise,
        reduction_and_sort,
        products,
        fourier_transform,
        linear_system,
        sparse_product,
    ]
    run([*mathematics, random_numbers, graph, managed_memory, another_process, running_out_of_memory])
