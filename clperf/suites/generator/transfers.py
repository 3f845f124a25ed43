"""Draws the regions of single transfers. Each function's result is valid on its own."""

from math import prod
from typing import Literal

from clperf._ext.draws import Draws
from clperf.model.geometry import Triple
from clperf.model.objects import Image, Location, MemoryObject, compute_pitches
from clperf.model.operations import KERNEL_WIDTHS, Copy, Fill, KernelCopy
from clperf.suites.generator.memory import Memory
from clperf.suites.generator.settings import Settings

Direction = Literal["write", "read"]


class Transfers:
    def __init__(self, settings: Settings, memory: Memory) -> None:
        self._memory = memory
        self._max_bytes = min(settings.limit or settings.size, settings.size)

    def _draw_region(self, draws: Draws, extent: Triple, unit: int, capacity: int) -> Triple:
        """Of at least one unit, and otherwise at most `capacity` bytes."""
        return draws.draw_region(extent, min(capacity, self._max_bytes) // unit)

    def draw_location(
        self, draws: Draws, target: MemoryObject, half: int | None = None
    ) -> tuple[Location, Triple]:
        """With `half`, within that half of the object's width."""
        (width, rows, slices), unit = (
            (target.shape.extent, target.format.size)
            if type(target) is Image
            else ((target.size, 1, 1), 1)
        )
        extent = (width if half is None else width // 2), rows, slices
        region = self._draw_region(draws, extent, unit, target.size)
        x, y, z = draws.draw_origin(extent, region)
        return Location(target, (x + (half or 0) * extent[0], y, z)), region

    def make_host_location(
        self, draws: Draws, direction: Direction, region: Triple, image: Image | None
    ) -> Location:
        pitches, size, skew = (0, 0), region[0], draws.draw_below(16)
        if image:
            pad = (draws.draw_below(4), draws.draw_below(2)) if draws.draw_chance(30) else None
            # The specification is unclear on a 1D array's pitches.
            pad = None if image.shape.image_type.rows_are_slices else pad
            pitches, skew = compute_pitches(image, region, pad), 0
            padding = pad or (0, 0)
            size = (
                (region[0] + padding[0]) * (region[1] + padding[1]) * region[2] * image.format.size
            )
        if direction == "write":
            host = self._memory.get_source()
            offset = draws.draw_offset((host.size - size - skew) // 16) * 16
        else:
            host, offset = self._memory.reserve_destination(size + skew)
        return Location(host, (offset + skew, 0, 0), 0, pitches)

    def make_host_copy(
        self, draws: Draws, direction: Direction, target: MemoryObject, whole: bool = False
    ) -> Copy:
        location, region = self.draw_location(draws, target)
        if whole:
            location = Location(target)
            region = target.shape.extent if type(target) is Image else (target.size, 1, 1)
        host = self.make_host_location(draws, direction, region, target.image)
        src, dst = (host, location) if direction == "write" else (location, host)
        return Copy(src, dst, region, blocking=draws.draw_chance(12))

    def make_copy(self, draws: Draws, src: MemoryObject, dst: MemoryObject) -> Copy:
        """The two are one buffer, or they share no byte."""
        if type(src) is Image and type(dst) is Image:
            x, y, z = map(min, src.shape.extent, dst.shape.extent)
            region = self._draw_region(draws, (x, y, z), src.format.size, src.size)
            ends = [
                Location(end, draws.draw_origin(end.shape.extent, region)) for end in (src, dst)
            ]
        elif image := src.image or dst.image:
            buffer, unit = dst if image is src else src, image.format.size
            region = self._draw_region(draws, image.shape.extent, unit, buffer.size)
            offset = draws.draw_offset(buffer.size // unit - prod(region)) * unit
            ends = [
                Location(image, draws.draw_origin(image.shape.extent, region)),
                Location(buffer, (offset, 0, 0)),
            ][:: 1 if image is src else -1]
        else:
            src_size, dst_size, starts = src.size, dst.size, [0, 0]
            if src is dst:
                starts[draws.draw_below(2)] = src_size = dst_size = src_size // 2
            size = min(draws.draw_length(min(src_size, dst_size)), self._max_bytes)
            region = size, 1, 1
            ends = [
                Location(src, (starts[0] + draws.draw_offset(src_size - size), 0, 0)),
                Location(dst, (starts[1] + draws.draw_offset(dst_size - size), 0, 0)),
            ]
        return Copy(ends[0], ends[1], region)

    def make_rect_copy(
        self, draws: Draws, src: MemoryObject | None, dst: MemoryObject | None
    ) -> Copy:
        """None is host memory. Whole slices fit each buffer, as the strictest reading requires."""
        rows, slices = 1 + draws.draw_below(4), 1 + draws.draw_below(2)
        capacity = min(self._max_bytes + 64, *(end.size for end in (src, dst) if end))
        max_pitch = capacity // ((rows + 1) * (slices + 2))
        width, ends = draws.draw_length(max_pitch), []
        for position, target in enumerate((src, dst)):
            row_pitch, row_padding = (
                width + draws.draw_offset(max_pitch - width),
                draws.draw_below(2),
            )
            slice_pitch = row_pitch * (rows + row_padding)
            x, y = draws.draw_offset(row_pitch - width), draws.draw_offset(row_padding)
            pitches, size = (row_pitch, slice_pitch), slice_pitch * (slices + 1)
            if target or not position:
                memory = target or self._memory.get_source()
                z = draws.draw_offset((memory.size - size) // slice_pitch)
            else:
                memory, offset = self._memory.reserve_destination(size)
                z = -(-offset // slice_pitch)
            ends.append(Location(memory, (x, y, z), 0, pitches))
        blocking = draws.draw_chance(12) and not (src and dst)
        return Copy(ends[0], ends[1], (width, rows, slices), rect=True, blocking=blocking)

    def make_fill(self, draws: Draws, target: MemoryObject) -> Fill:
        if type(target) is Image:
            return Fill(*self.draw_location(draws, target))
        period = 1 << draws.draw_below(7)
        count = self._draw_region(draws, (target.size // period, 1, 1), period, target.size)[0]
        offset = draws.draw_offset(target.size // period - count) * period
        return Fill(Location(target, (offset, 0, 0)), (count * period, 1, 1), period)

    def make_kernel_copy(self, draws: Draws, src: MemoryObject, dst: MemoryObject) -> KernelCopy:
        kernel, capacity = draws.pick_one(list(KERNEL_WIDTHS)), min(src.size, dst.size)
        width = KERNEL_WIDTHS[kernel]
        count = self._draw_region(draws, (capacity // width, 1, 1), width, capacity)[0]
        return KernelCopy(Location(src), Location(dst), (count * width, 1, 1), kernel)
