"""The harness's own transfers: loading an allocation, and reading it back by another path."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import cycle

from clperf._ext.executor import Slot, get_address
from clperf._ext.pattern import Content
from clperf.device.bindings import CommandQueue, make_memory_view, wait_and_release
from clperf.device.mappings import get_mapped_box, require_host_address
from clperf.device.memory import Resource
from clperf.lowering import calls
from clperf.lowering.calls import Operand, lower_transfer
from clperf.lowering.steps import DeviceAllocation, ReadbackMethod, UploadMethod
from clperf.model.failures import ApiError
from clperf.model.geometry import Box, Chunk, Triple, make_linear_box, make_packed_box, split_box
from clperf.model.objects import Buffer, Host, MapMode

UPLOAD_PIECE_COUNT = 2
# A read over a bus runs at half its rate into lines that the cores' own caches still hold from
# the last comparison, so it rotates through more memory than those caches have.
SHARED_READBACK_PIECE_COUNT, BUS_READBACK_PIECE_COUNT = 2, 4


def _get_allocation(resource: Resource) -> DeviceAllocation:
    assert not isinstance(resource.allocation, Host)
    return resource.allocation


def _make_operand(resource: Resource, level: int | None, box: Box) -> tuple[Operand, Triple]:
    return calls.make_area_operand(_get_allocation(resource), resource.storage_handle, level, box)


class Transport:
    """Moves data in pieces through host memory, generating or verifying one while another moves."""

    def __init__(self, queue: CommandQueue, shared_memory: bool, piece_size: int) -> None:
        self._queue, self._over_bus, self._piece_size = queue, not shared_memory, piece_size
        readback_count = SHARED_READBACK_PIECE_COUNT if shared_memory else BUS_READBACK_PIECE_COUNT
        size = (UPLOAD_PIECE_COUNT + readback_count) * piece_size
        self._readback_offsets = cycle(range(UPLOAD_PIECE_COUNT * piece_size, size, piece_size))
        pieces = Host("pieces", size, "pageable" if shared_memory else "pinned")
        self._pieces = Resource(queue, pieces)
        self._pieces.create_memory()
        assert self._pieces.host is not None
        self._memory, self._address = self._pieces.host, self._pieces.handle
        self._half = self._used = 0
        self._other_half_free: Slot | None = None

    @cached_property
    def _staging_buffer(self) -> Operand:
        resource = Resource(self._queue, Buffer("staging", self._piece_size))
        resource.create_memory()
        return Operand("buffer", resource.handle)

    def _reserve_piece(self, size: int) -> int:
        """The offset of host memory that no upload in flight is using."""
        if self._used + size > self._piece_size:
            previous, self._other_half_free = self._other_half_free, None
            self._other_half_free = self._queue.enqueue_with_event(
                ("clEnqueueMarkerWithWaitList", ())
            )
            self._queue.flush_commands()
            self._half, self._used = 1 - self._half, 0
            if previous:
                wait_and_release(previous)
        offset = self._half * self._piece_size + self._used
        self._used += size + -size % 192  # Aligned for any pixel, and to a cache line.
        return offset

    def upload_box(
        self,
        resource: Resource,
        content: Content,
        level: int | None,
        box: Box,
        method: UploadMethod,
    ) -> None:
        """It is enqueued, and may not have finished."""
        if not calls.is_stored_as_image(resource.allocation):
            level, box = None, make_linear_box(box.end - box.offset, box.offset)
        if method == "map":
            with self._map_box(resource, level, box, "write") as (_, memory, memory_box):
                content.write(box, memory, memory_box)
            return
        for origin, size in split_box(box, self._piece_size):
            part = box.get_sub_box(origin, size)
            offset = self._reserve_piece(part.volume)
            content.write(part, self._memory, make_packed_box(size, offset), self._over_bus)
            src = Operand("host", self._address + offset)
            if method == "staging":
                self._queue.enqueue_command(
                    lower_transfer(src, self._staging_buffer, (part.volume, 1, 1))
                )
                src = self._staging_buffer
            self._queue.enqueue_command(lower_transfer(src, *_make_operand(resource, level, part)))

    def read_chunks(
        self, resource: Resource, method: ReadbackMethod
    ) -> tuple[Iterator[Chunk], int]:
        """Each chunk is valid until the next is requested. With them, the bytes that they total."""
        allocation = _get_allocation(resource)
        areas = calls.list_areas(allocation)
        if method != "map":
            chunks = (
                c for area in areas for c in self._read_area(resource, *area, method == "staging")
            )
        else:
            chunks = (chunk for area in areas for chunk in self._map_area(resource, *area))
            if allocation.allocator == "use_host":
                return chunks, allocation.storage
        return chunks, sum([box.volume for _, box in areas])

    @contextmanager
    def _map_box(
        self, resource: Resource, level: int | None, box: Box, mode: MapMode
    ) -> Iterator[tuple[int, memoryview, Box]]:
        (operand, region), pitches = _make_operand(resource, level, box), (Slot(), Slot())
        pointer = self._queue.enqueue_command(calls.lower_map(operand, region, mode, True, pitches))
        try:
            address = pointer or operand.address
            assert isinstance(address, int)
            memory_box = get_mapped_box(operand.image, region, (pitches[0].value, pitches[1].value))
            yield address, make_memory_view(address, memory_box.end), memory_box
        finally:
            self._queue.enqueue_command(calls.lower_unmap(operand, pointer))

    def _map_area(self, resource: Resource, level: int | None, box: Box) -> Iterator[Chunk]:
        with self._map_box(resource, level, box, "read") as (pointer, memory, memory_box):
            if resource.allocation.allocator == "use_host" and resource.host is not None:
                # The map has brought the host's memory up to date, so all of that can be verified.
                require_host_address(get_address(resource.host), box, pointer, memory_box)
                storage = make_linear_box(resource.allocation.storage)
                yield Chunk(storage, resource.host, storage)
            else:
                yield Chunk(box, memory, memory_box, level)

    def _read_area(
        self, resource: Resource, level: int | None, box: Box, staged: bool
    ) -> Iterator[Chunk]:
        in_flight: tuple[Slot, Chunk] | None = None
        for origin, size in split_box(box, self._piece_size):
            part, offset = box.get_sub_box(origin, size), next(self._readback_offsets)
            src, region = _make_operand(resource, level, part)
            if staged:
                try:
                    self._queue.enqueue_command(lower_transfer(src, self._staging_buffer, region))
                    src, region = self._staging_buffer, (part.volume, 1, 1)
                except ApiError:
                    # NVIDIA refuses this for 1D arrays, which `image.to_buffer` reports.
                    if _get_allocation(resource).host_access in ("write_only", "none"):
                        raise
            read = lower_transfer(src, Operand("host", self._address + offset), region)
            event = self._queue.enqueue_with_event(read)
            if in_flight:
                self._queue.flush_commands()
                wait_and_release(in_flight[0])
                yield in_flight[1]
            in_flight = event, Chunk(part, self._memory, make_packed_box(size, offset), level)
        assert in_flight
        wait_and_release(in_flight[0])
        yield in_flight[1]
