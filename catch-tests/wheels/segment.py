"""The calls of PyTorch's ExpandableSegment, in c10/cuda/CUDACachingAllocator.cpp."""

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from framework import IS_HIP_7, at, hip, made_by

PINNED, ON_DEVICE, DESCRIPTOR, READ_WRITE = 1, 1, 1, 3
SYS_PIDFD_GETFD = 438
NO_FLAGS = c_uint64(0)


class Segment:
    """Addresses for more than the GPU's memory, with pages of one size behind some of them."""

    def __init__(self, page_bytes: int) -> None:
        free, total = c_size_t(), c_size_t()
        hip.hipMemGetInfo(byref(free), byref(total))
        self.page_bytes = page_bytes
        self.size = c_size_t(-(-total.value * 9 // 8 // page_bytes) * page_bytes)
        self.base = made_by(hip.hipMemAddressReserve, self.size, c_size_t(0), None, NO_FLAGS)
        self.handles: dict[int, c_void_p] = {}

    def page(self, index: int) -> c_void_p:
        return at(self.base, index * self.page_bytes)

    def grow(self, pages: range) -> None:
        properties = (c_int * 8)(PINNED, DESCRIPTOR, ON_DEVICE, 0)
        for index in pages:
            self.handles[index] = made_by(hip.hipMemCreate, c_size_t(self.page_bytes), properties, NO_FLAGS)
        self.map(pages)

    def map(self, pages: range) -> None:
        for index in pages:
            hip.hipMemMap(
                self.page(index), c_size_t(self.page_bytes), c_size_t(0), self.handles[index], NO_FLAGS
            )
        self.allow(0, pages)

    def allow(self, device: int, pages: range) -> None:
        access = (c_int * 3)(ON_DEVICE, device, READ_WRITE)
        hip.hipMemSetAccess(
            self.page(pages.start), c_size_t(len(pages) * self.page_bytes), access, c_size_t(1)
        )

    def shrink(self, pages: range) -> None:
        hip.hipDeviceSynchronize()
        for index in pages:
            hip.hipMemUnmap(self.page(index), c_size_t(self.page_bytes))
            hip.hipMemRelease(self.handles.pop(index))

    def export(self, index: int) -> int:
        descriptor = c_int()
        hip.hipMemExportToShareableHandle(byref(descriptor), self.handles[index], DESCRIPTOR, NO_FLAGS)
        return descriptor.value

    def take_from(self, process: int, descriptors: list[int]) -> None:
        """The importer is told only the numbers, and takes the descriptors out of the exporter."""
        exporter = os.pidfd_open(process)
        for index, theirs in enumerate(descriptors):
            ours = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, exporter, theirs, 0)
            assert ours >= 0, "pidfd_getfd failed"
            # HIP 6 took the descriptor's address.
            shared = c_void_p(ours) if IS_HIP_7 else byref(c_int(ours))
            self.handles[index] = made_by(hip.hipMemImportFromShareableHandle, shared, DESCRIPTOR)
            os.close(ours)
        os.close(exporter)
        self.map(range(len(descriptors)))

    def destroy(self) -> None:
        for index in sorted(self.handles):
            self.shrink(range(index, index + 1))
        hip.hipMemAddressFree(self.base, self.size)
