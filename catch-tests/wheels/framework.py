"""Loads HIP as PyTorch's wheels do, from the directory in $SITE_PACKAGES, and makes its calls checked."""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

SITE_PACKAGES = Path(os.environ["SITE_PACKAGES"])
# The newer wheels leave the runtime to ROCm's own package, and open it by its path before anything else.
SDK_RUNTIME = SITE_PACKAGES / "_rocm_sdk_core/lib/libamdhip64.so.7"
IS_HIP_7 = SDK_RUNTIME.exists()
if IS_HIP_7:
    ctypes.CDLL(str(SDK_RUNTIME), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(SITE_PACKAGES / "torch/lib/libtorch_hip.so"))

MIB = 1 << 20
COUNT = 256
BYTES = c_size_t(4 * COUNT)
TO_DEVICE, TO_HOST = 1, 2
OUT_OF_MEMORY, NOT_READY = 2, 600
BLOCKING_SYNC, DISABLE_TIMING, INTERPROCESS = 1, 2, 4
NON_BLOCKING = 1


class Checked:
    """Makes a call of the extension, or of the runtime that it links, and requires success."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            status = getattr(library, name)(*arguments)
            assert status == 0, f"{name} returned {status}"

        return call


hip = Checked()


def made_by(call: Callable[..., None], *arguments: object) -> c_void_p:
    """The handle or address that a call returns through its first argument."""
    result = c_void_p()
    call(byref(result), *arguments)
    return result


def at(base: c_void_p, offset: int) -> c_void_p:
    return c_void_p((base.value or 0) + offset)


def new_stream(priority: int = 0) -> c_void_p:
    return made_by(hip.hipStreamCreateWithPriority, NON_BLOCKING, priority)


def new_event(flags: int = DISABLE_TIMING) -> c_void_p:
    return made_by(hip.hipEventCreateWithFlags, flags)


def is_done(event: c_void_p) -> bool:
    status = library.hipEventQuery(event)
    assert status in (0, NOT_READY), f"hipEventQuery returned {status}"
    library.hipGetLastError()
    return bool(status == 0)


def ints_at(address: c_void_p) -> ctypes.Array[c_int]:
    return (c_int * COUNT).from_address(address.value or 0)


def write(tensor: c_void_p, first: int, stream: c_void_p | None = None) -> None:
    hip.hipMemcpyWithStream(tensor, (c_int * COUNT)(*range(first, first + COUNT)), BYTES, TO_DEVICE, stream)


def require_counts_from(first: int, tensor: c_void_p, stream: c_void_p | None = None) -> None:
    values = (c_int * COUNT)()
    hip.hipMemcpyWithStream(values, tensor, BYTES, TO_HOST, stream)
    assert list(values) == list(range(first, first + COUNT)), f"it starts with {values[0]}, not {first}"


class Gate:
    """Holds a stream up with a running kernel."""

    def __init__(self) -> None:
        coherent = 0x40000000
        self.word = made_by(hip.hipHostMalloc, BYTES, coherent)
        ints_at(self.word)[0] = 0

    def hold(self, stream: c_void_p | None) -> None:
        hip.wait_for_word(stream, self.word)

    def open(self) -> None:
        ints_at(self.word)[0] = 1
