"""Creates and releases the memory of a program's allocations."""

import ctypes
import mmap
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clperf._ext.executor import get_address, get_static_storage
from clperf._ext.pattern import Content
from clperf.device.bindings import FUNCTIONS, CommandQueue, make_memory_view, run_calls
from clperf.lowering import calls
from clperf.lowering.calls import Operand
from clperf.lowering.constants import ALLOCATOR_FLAGS
from clperf.lowering.lifetimes import get_backing_name, lower_creation, lower_release
from clperf.lowering.steps import CONTEXT, DEVICE, DeviceAllocation
from clperf.model.geometry import make_linear_box
from clperf.model.objects import INITIALIZED_AT_CREATION, Allocation, Host

PAGE_SIZE = 4096
HostMemory = NDArray[np.uint8]


def allocate_pageable(size: int, align: int = 0) -> HostMemory:
    return _align_memory(np.empty(size + align + PAGE_SIZE, np.uint8), size, align)


def _align_memory(memory: HostMemory, size: int, align: int) -> HostMemory:
    return memory[-get_address(memory) % PAGE_SIZE + align :][:size]


def _map_file(memory: HostMemory, align: int, access: int) -> HostMemory:
    with tempfile.TemporaryFile() as file:
        file.seek(align)
        file.write(memory.data)
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), np.uint8)[align:]


class Resource:
    """A live allocation. The harness loads and reads it through `storage_handle`."""

    def __init__(self, queue: CommandQueue, allocation: Allocation) -> None:
        self.allocation, self._queue = allocation, queue
        self.host: HostMemory | None = None  # Its own, or what it is made from.
        self.handle = self.storage_handle = 0
        self._releases: list[Callable[[], object]] = []

    def create_memory(
        self, content: Content | None = None, reused: HostMemory | None = None
    ) -> None:
        """`content` is for an allocation that is initialized at creation, and `reused` is the host
        memory of a released one just like it. After a failure, it must still be released."""
        self.create_host_memory(content, reused)
        if not isinstance(self.allocation, Host):
            self._create_objects(self.allocation)

    def create_host_memory(self, content: Content | None, reused: HostMemory | None = None) -> None:
        allocation = self.allocation
        if allocation.allocator == "static":
            storage = np.frombuffer(get_static_storage(), np.uint8)
            self.host = _align_memory(storage, allocation.storage, allocation.align)
        elif allocation.allocator == "file":
            zeros = np.zeros(allocation.storage, np.uint8)
            self.host = _map_file(zeros, allocation.align, mmap.ACCESS_WRITE)
        elif allocation.allocator == "pinned":
            self.host = self._allocate_pinned(allocation.storage + allocation.align)[
                allocation.align :
            ]
        elif isinstance(allocation, Host) or allocation.allocator in INITIALIZED_AT_CREATION:
            self.host = (
                allocate_pageable(allocation.storage, allocation.align)
                if reused is None
                else reused
            )
        if self.host is not None and allocation.allocator in INITIALIZED_AT_CREATION:
            assert content
            whole = make_linear_box(allocation.storage)
            content.write(whole, self.host, whole)
            if allocation.allocator == "readonly":
                self.host = _map_file(self.host, allocation.align, mmap.ACCESS_READ)
        if self.host is not None:
            self.handle = get_address(self.host)

    def _allocate_pinned(self, size: int) -> HostMemory:
        """A mapped ALLOC_HOST_PTR buffer, aligned as the driver gives it: moving it within its page
        can change a CPU driver's rate fourfold."""
        queue = self._queue
        buffer = FUNCTIONS["clCreateBuffer"](
            queue.context, ALLOCATOR_FLAGS["alloc_host"], size, None
        )
        self._releases.append(partial(FUNCTIONS["clReleaseMemObject"], buffer))
        operand = Operand("buffer", buffer)
        pointer = queue.enqueue_command(
            calls.lower_map(operand, (size, 1, 1), "read_write", True, (0, 0))
        )
        self._releases.append(partial(queue.enqueue_command, calls.lower_unmap(operand, pointer)))
        return np.frombuffer(make_memory_view(pointer, size), np.uint8)

    def _create_objects(self, allocation: DeviceAllocation) -> None:
        address = self.handle
        variables: dict[str, Any] = {CONTEXT: self._queue.context, DEVICE: self._queue.device}
        variables[get_backing_name(allocation)] = address
        for creation in lower_creation(allocation):
            run_calls([creation], variables)
            self._releases.append(partial(run_calls, [lower_release(creation)], variables))
            self.handle = variables[creation.result or ""].value
            self.storage_handle = self.storage_handle or self.handle
        if allocation.allocator == "copy_host":
            ctypes.memset(
                address, 0, allocation.size
            )  # The driver must have taken its copy by now.

    def close(self) -> None:
        """Its commands must have finished. Objects go before the host memory that they may use."""
        while self._releases:
            self._releases.pop()()
        self.host = None
