"""hip-python compiles a kernel with hiprtc, launches it, and checks what it computed."""

import array
import ctypes
import sys
from typing import Any

from hip import hip, hiprtc  # type: ignore[import-not-found]

SOURCE = b"""
extern "C" __global__ void scale(int* values, int factor) {
  values[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}
"""
BLOCKS, THREADS, FACTOR = 5, 128, 7


def check(returned: tuple[Any, ...]) -> Any:  # noqa: ANN401
    status, *results = returned
    if status != 0:
        sys.exit(f"FAILED: {status!r}")
    return results[0] if results else None


target = check(hip.hipGetDeviceProperties(0)).gcnArchName
program = check(hiprtc.hiprtcCreateProgram(SOURCE, b"scale", 0, [], []))
check(hiprtc.hiprtcCompileProgram(program, 1, [f"--offload-arch={target}".encode()]))
code = bytearray(check(hiprtc.hiprtcGetCodeSize(program)))
check(hiprtc.hiprtcGetCode(program, code))
kernel = check(hip.hipModuleGetFunction(check(hip.hipModuleLoadData(code)), b"scale"))

values = array.array("i", range(BLOCKS * THREADS))
size = len(values) * values.itemsize
device = check(hip.hipMalloc(size))
check(hip.hipMemcpy(device, values, size, hip.hipMemcpyKind.hipMemcpyHostToDevice))
check(
    hip.hipModuleLaunchKernel(
        kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, None, (device, ctypes.c_int(FACTOR))
    )
)
check(hip.hipMemcpy(values, device, size, hip.hipMemcpyKind.hipMemcpyDeviceToHost))
wrong = sum(value != index * FACTOR for index, value in enumerate(values))
print(f"{wrong} of {len(values)} elements are wrong")
sys.exit(wrong != 0)
