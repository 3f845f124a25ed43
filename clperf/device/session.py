"""One context on one device, with the objects that outlive a case."""

from collections.abc import Iterable
from contextlib import closing, suppress

import pyopencl as cl

from clperf.device import queries
from clperf.device.bindings import CommandQueue, convert_pyopencl_error
from clperf.device.discovery import has_shared_memory
from clperf.device.kernels import KernelCache
from clperf.device.memory import PAGE_SIZE, Resource, allocate_pageable
from clperf.device.support import Support
from clperf.device.transport import Transport
from clperf.lowering import calls
from clperf.lowering.constants import QUEUE_OUT_OF_ORDER, QUEUE_PROFILING
from clperf.lowering.methods import select_piece_size
from clperf.model.failures import ApiError, UnsupportedError
from clperf.model.formats import Format
from clperf.model.geometry import IMAGE_TYPES, Shape
from clperf.model.objects import Allocation, Allocator, Buffer, Image
from clperf.model.program import Queue

# OpenCL does not report a GPU's last-level cache, so this is more than any has today.
EVICTION_SIZE = 256 << 20


class Session:
    def __init__(
        self, device: cl.Device, peer: cl.Device | None = None, context: cl.Context | None = None
    ) -> None:
        self.device, self._peer = device, peer
        try:
            self.context = context or cl.Context([device, peer] if peer else [device])
        except cl.Error as error:
            raise convert_pyopencl_error(error) from None
        self.context_handle: int = self.context.int_ptr
        self.shared_memory = has_shared_memory(device)
        self.embedded = device.profile == "EMBEDDED_PROFILE"
        self.support = Support(self.context, device)
        self.kernels = KernelCache(self.context_handle, device)
        self._queues: dict[tuple[int, Queue, bool], CommandQueue] = {}
        self._transports: dict[tuple[CommandQueue, int], Transport] = {}
        self._retained_allocators: set[Allocator] = set()
        self._sized_formats: dict[Format, Format] = {}
        self.main_queue = self.get_queue(0, Queue())

    def get_queue(self, index: int, queue: Queue, profiling: bool = False) -> CommandQueue:
        if (key := (index, queue, profiling)) not in self._queues:
            device = self._peer if queue.on_peer and self._peer else self.device
            properties = QUEUE_PROFILING * profiling | QUEUE_OUT_OF_ORDER * queue.out_of_order
            self._queues[key] = CommandQueue(self.context_handle, device.int_ptr, properties)
        return self._queues[key]

    def get_transport(self, allocation: Allocation, queue: CommandQueue | None = None) -> Transport:
        key = queue or self.main_queue, select_piece_size(allocation, self.shared_memory)
        if key not in self._transports:
            self._transports[key] = Transport(key[0], self.shared_memory, key[1])
        return self._transports[key]

    def retain_memory_blocks(self, allocations: Iterable[Allocation]) -> None:
        """A GPU's driver takes small objects and their mappings from blocks, and frees a block
        once it is empty. With one object that stays, small cases reuse its block."""
        for allocation in () if self.shared_memory else allocations:
            allocator: Allocator = "svm" if allocation.allocator == "svm" else "device"
            if allocator not in self._retained_allocators:
                self._retained_allocators.add(allocator)
                resource = Resource(
                    self.main_queue, Buffer("resident", PAGE_SIZE, allocator=allocator)
                )
                with suppress(ApiError):  # The case's own calls will show such a fault.
                    resource.create_memory()
                    list(self.get_transport(resource.allocation).read_chunks(resource, "map")[0])

    def finish_queues(self) -> None:
        for queue in self._queues.values():
            queue.finish_commands()

    def create_peer_session(self) -> "Session":
        others = [other for other in self.device.platform.get_devices() if other != self.device]
        if not others:
            raise UnsupportedError("the platform has no second device")
        return Session(self.device, others[0])

    def resolve_format(self, format: Format) -> Format:
        """The format with the pixel size that this driver gives it."""
        if not format.has_padding_channel:
            return format
        if format not in self._sized_formats:
            self._sized_formats[format] = format
            shape = Shape(IMAGE_TYPES["2d"], (1, 1, 1))
            access = self.support.get_widest_access(format, shape.image_type)
            probe = Image("probe", format, shape, kernel_access=access)
            with suppress(UnsupportedError), closing(Resource(self.main_queue, probe)) as resource:
                self.support.require_image(probe)
                resource.create_memory()
                size = queries.get_image_info(resource.handle, "element_size")
                channel = format.channels[0].bits // 8
                # With the padding, without it, or rounded up to four; else it is a wrong answer.
                if size in (format.size - channel, format.size + channel * (format.order == "rgx")):
                    self._sized_formats[format] = Format(format.order, format.data_type, size)
        return self._sized_formats[format]

    def evict_caches(self) -> None:
        size = min(EVICTION_SIZE, self.device.max_mem_alloc_size)
        with closing(Resource(self.main_queue, Buffer("eviction", size))) as buffer:
            buffer.create_memory()
            operand = calls.Operand("buffer", buffer.handle)
            self.main_queue.enqueue_command(calls.lower_fill(operand, (size, 1, 1), b"\1", 1))
            self.main_queue.finish_commands()
        memory = allocate_pageable(EVICTION_SIZE)
        memory += 1  # Unlike a fill, this cannot bypass the caches.
