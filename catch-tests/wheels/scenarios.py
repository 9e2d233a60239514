"""scenarios.py NAME: makes the HIP calls of one part of PyTorch, in PyTorch's order."""

import ctypes
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char, c_int, c_size_t, c_uint64, c_void_p
from multiprocessing.connection import Connection

from framework import (
    BLOCKING_SYNC,
    BYTES,
    COUNT,
    DISABLE_TIMING,
    INTERPROCESS,
    MIB,
    OUT_OF_MEMORY,
    TO_DEVICE,
    Gate,
    at,
    hip,
    ints_at,
    is_done,
    library,
    made_by,
    new_event,
    new_stream,
    require_counts_from,
    write,
)
from segment import Segment

GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2
PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, ctypes.c_long(-1)


class IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", c_char * 64),)


def allocate(size: int) -> c_void_p:
    return made_by(hip.hipMalloc, c_size_t(size))


def exchange_capture_mode(mode: int) -> int:
    value = c_int(mode)
    hip.hipThreadExchangeStreamCaptureMode(byref(value))
    return value.value


def in_process(method: str, function: Callable[..., None], *arguments: object) -> Callable[[], None]:
    """Starts a child, and returns what waits for its success."""
    child = multiprocessing.get_context(method).Process(target=function, args=arguments)  # type: ignore[attr-defined]
    child.start()

    def join() -> None:
        child.join()
        assert child.exitcode == 0

    return join


def caching_allocator() -> None:
    """Blocks are cut from segments. One that another stream has used is free once an event says so."""
    least, greatest, flags, is_active = c_int(), c_int(), c_int(), c_int()
    hip.hipDeviceGetStreamPriorityRange(byref(least), byref(greatest))
    streams = [new_stream(priority) for priority in (0, greatest.value) for _ in range(32)]
    small, large = allocate(2 * MIB), allocate(20 * MIB)
    hip.hipDevicePrimaryCtxGetState(0, byref(flags), byref(is_active))
    assert is_active.value

    gate, block, events = Gate(), at(small, 512), []
    write(block, 0)
    gate.hold(streams[0])
    for previous, stream in zip(streams, streams[1:], strict=False):
        events.append(new_event())
        hip.hipEventRecord(events[-1], previous)
        hip.hipStreamWaitEvent(stream, events[-1], 0)
        hip.add(stream, block, COUNT, 1)
    assert not any(map(is_done, events))
    gate.open()
    require_counts_from(len(events), block, streams[-1])
    assert all(map(is_done, events))

    # When memory runs out, it clears the error, frees what it has cached, and tries again.
    free, total = c_size_t(), c_size_t()
    hip.hipMemGetInfo(byref(free), byref(total))
    most = c_size_t(free.value * 3 // 4)
    cached = allocate(most.value)
    assert library.hipMalloc(byref(c_void_p()), most) == OUT_OF_MEMORY
    assert library.hipGetLastError() == OUT_OF_MEMORY
    hip.hipFree(cached)
    hip.hipFree(large)
    block = allocate(most.value)
    write(block, 0)
    hip.add(None, block, COUNT, 5)
    require_counts_from(5, block)


def expandable_segments() -> None:
    """A tensor may lie across pages, and a peer that comes later is let into all of them."""
    for page_bytes in 2 * MIB, 20 * MIB:
        segment = Segment(page_bytes)
        segment.grow(range(1))
        segment.grow(range(1, 4))
        first, second = at(segment.page(1), -512), at(segment.page(3), -512)
        write(first, 0)
        hip.add(None, first, COUNT, 1)
        segment.shrink(range(2, 3))
        segment.grow(range(2, 3))
        hip.hipMemsetAsync(second, 0, BYTES, None)
        hip.hipMemcpyAsync(second, first, BYTES, 3, None)
        hip.hipDeviceSynchronize()
        segment.allow(1, range(4))
        hip.hipSetDevice(1)
        hip.add(None, second, COUNT, 1)
        require_counts_from(2, second)
        hip.hipSetDevice(0)
        segment.destroy()


def consume_tensors(pipe: Connection) -> None:
    """The consumer opens a segment once, and each tensor's event, which it never destroys."""
    memory, tensors = pipe.recv()
    base = None
    for offset, event in tensors:
        hip.hipStreamWaitEvent(None, made_by(hip.hipIpcOpenEventHandle, IpcHandle.from_buffer_copy(event)), 0)
        base = base or made_by(hip.hipIpcOpenMemHandle, IpcHandle.from_buffer_copy(memory), 1)
        hip.add(None, at(base, offset), COUNT, 10)
    pipe.send("all are queued")
    # It closes first, and only then waits for its kernels.
    hip.hipIpcCloseMemHandle(base)
    hip.hipStreamSynchronize(None)


def shared_tensors() -> None:
    """torch.multiprocessing sends tensors whose kernels have yet to run."""
    base, memory, gate = allocate(2 * MIB), IpcHandle(), Gate()
    offsets = range(0, 40 * 4096, 4096)
    for offset in offsets:
        write(at(base, offset), 0)
    gate.hold(None)
    hip.hipIpcGetMemHandle(byref(memory), base)
    tensors = []
    for offset in offsets:
        hip.add(None, at(base, offset), COUNT, 1)
        event, handle = new_event(DISABLE_TIMING | INTERPROCESS | BLOCKING_SYNC), IpcHandle()
        hip.hipEventRecord(event, None)
        hip.hipIpcGetEventHandle(byref(handle), event)
        tensors.append((offset, bytes(handle)))
    ours, theirs = multiprocessing.Pipe()
    join = in_process("spawn", consume_tensors, theirs)
    theirs.close()
    ours.send((bytes(memory), tensors))
    ours.recv()
    gate.open()
    join()
    for offset in offsets:
        require_counts_from(11, at(base, offset))


def consume_segment(producer: int, descriptors: list[int]) -> None:
    segment = Segment(2 * MIB)
    segment.take_from(producer, descriptors)
    hip.add(None, at(segment.page(1), -512), COUNT, 10)
    segment.destroy()


def shared_segments() -> None:
    """The same with expandable segments."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)
    segment = Segment(2 * MIB)
    segment.grow(range(2))
    write(at(segment.page(1), -512), 1)
    in_process("spawn", consume_segment, os.getpid(), [segment.export(0), segment.export(1)])()
    require_counts_from(11, at(segment.page(1), -512))


def capture(stream: c_void_p, mode: int, body: Callable[[], None]) -> c_void_p:
    """CUDAGraph::capture_begin and capture_end, which destroys the graph before its first replay."""
    status, number, graph, nodes = c_int(), c_uint64(), c_void_p(), c_size_t()
    hip.hipDeviceSynchronize()
    hip.hipStreamBeginCapture(stream, mode)
    hip.hipStreamGetCaptureInfo(stream, byref(status), byref(number))
    assert status.value == 1 and number.value != 0
    body()
    hip.hipStreamEndCapture(stream, byref(graph))
    hip.hipGraphGetNodes(graph, None, byref(nodes))
    assert nodes.value > 0
    auto_free_on_launch = c_uint64(1)
    executable = made_by(hip.hipGraphInstantiateWithFlags, graph, auto_free_on_launch)
    hip.hipGraphDestroy(graph)
    return executable


def graphs() -> None:
    """The allocator grows during a capture, and the autograd thread launches into it."""
    stream, side, inputs = new_stream(), new_stream(), allocate(2 * MIB)
    outputs: list[c_void_p] = []

    def backward() -> None:
        hip.hipSetDevice(0)
        for waiter, awaited, amount in (side, stream, 10), (stream, side, 100):
            event = new_event()
            hip.hipEventRecord(event, awaited)
            hip.hipStreamWaitEvent(waiter, event, 0)
            hip.hipEventDestroy(event)
            hip.add(waiter, outputs[0], COUNT, amount)

    def step() -> None:
        mode = exchange_capture_mode(RELAXED)
        outputs.append(allocate(20 * MIB))
        exchange_capture_mode(mode)
        hip.hipMemcpyAsync(outputs[0], inputs, BYTES, 3, stream)
        hip.add(stream, outputs[0], COUNT, 1)
        ThreadPoolExecutor().submit(backward).result()

    executable = capture(stream, GLOBAL, step)
    for first in 0, 1000:
        write(inputs, first)
        hip.hipGraphLaunch(executable, None)
        require_counts_from(first + 111, outputs[0])
    hip.hipGraphExecDestroy(executable)


def is_pinned(address: c_void_p) -> bool:
    attributes, host = (c_int * 8)(), 1
    hip.hipPointerGetAttributes(attributes, address)
    return bool(attributes[0] == host)


def pinned_memory() -> None:
    """A block comes from hipHostMalloc or from a registered malloc, and is reused once its copy is done."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = c_void_p
    # Small blocks of malloc share their pages.
    registered = [c_void_p(libc.malloc(BYTES)) for _ in range(3)]
    assert not any(map(is_pinned, registered))
    for block in registered:
        hip.hipHostRegister(block, BYTES, 0)
    stream, tensor = new_stream(), allocate(2 * MIB)
    for first, block in enumerate([made_by(hip.hipHostMalloc, BYTES, 0), *registered]):
        assert is_pinned(at(block, 16))
        gate, copied = Gate(), new_event()
        ints_at(block)[:] = list(range(first, first + COUNT))
        gate.hold(stream)
        hip.hipMemcpyAsync(tensor, block, BYTES, TO_DEVICE, stream)
        hip.hipEventRecord(copied, stream)
        assert not is_done(copied)
        gate.open()
        require_counts_from(first, tensor, stream)
        assert is_done(copied)
        (hip.hipHostUnregister if first else hip.hipHostFree)(block)


def load_batch(dataset: int, pipe: Connection) -> None:
    pipe.send([value + 1 for value in ints_at(c_void_p(dataset))])


def data_loaders() -> None:
    """Each epoch forks workers while the GPU is busy. They read a pinned data set, and make no HIP call."""
    dataset, tensor = made_by(hip.hipHostMalloc, BYTES, 0), allocate(2 * MIB)

    def pin(batch: list[int]) -> c_void_p:
        hip.hipSetDevice(0)
        block = made_by(hip.hipHostMalloc, BYTES, 0)
        ints_at(block)[:] = [*batch]
        return block

    pinning_thread = ThreadPoolExecutor(1)
    for epoch in range(3):
        ints_at(dataset)[:] = list(range(epoch, epoch + COUNT))
        gate = Gate()
        gate.hold(None)
        pipes = [multiprocessing.Pipe() for _ in range(2)]
        joins = [in_process("fork", load_batch, dataset.value, theirs) for _, theirs in pipes]
        for join in joins:
            join()
        gate.open()
        for ours, _ in pipes:
            hip.hipMemcpyAsync(
                tensor, pinning_thread.submit(pin, ours.recv()).result(), BYTES, TO_DEVICE, None
            )
            hip.add(None, tensor, COUNT, 10)
            require_counts_from(epoch + 11, tensor)


def nccl_watchdog() -> None:
    """A thread polls each collective's event, while the main one is blocked and while it captures."""
    collectives, compute, tensor, gate = new_stream(), new_stream(), allocate(2 * MIB), Gate()
    watchdog, ready, ended = ThreadPoolExecutor(1), new_event(), new_event()
    write(tensor, 0)
    hip.add(compute, tensor, COUNT, 1)
    hip.hipEventRecord(ready, compute)
    hip.hipStreamWaitEvent(collectives, ready, 0)
    gate.hold(collectives)
    hip.add(collectives, tensor, COUNT, 10)
    hip.hipEventRecord(ended, collectives)
    hip.hipStreamWaitEvent(compute, ended, 0)

    def abort_after_a_timeout() -> None:
        exchange_capture_mode(THREAD_LOCAL)
        answers = [is_done(ended) for _ in range(2000)]
        gate.open()
        assert not any(answers)

    aborted = watchdog.submit(abort_after_a_timeout)
    hip.hipDeviceSynchronize()
    aborted.result()

    def clean_up() -> None:
        assert is_done(ended)
        hip.hipEventDestroy(ended)

    def step() -> None:
        hip.add(compute, tensor, COUNT, 100)
        watchdog.submit(clean_up).result()

    hip.hipGraphLaunch(capture(compute, GLOBAL, step), compute)
    require_counts_from(111, tensor, compute)


if __name__ == "__main__":
    count = c_int()
    hip.hipGetDeviceCount(byref(count))
    assert count.value == 2
    globals()[sys.argv[1]]()
    print("done")
