"""Boxes of bytes, and the six image types."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from clperf._ext import mips
from clperf._ext.geometry import Box as Box
from clperf._ext.geometry import has_common_byte as has_common_byte
from clperf._ext.geometry import make_linear_box as make_linear_box
from clperf._ext.geometry import make_packed_box as make_packed_box
from clperf._ext.geometry import make_pitched_box as make_pitched_box

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Triple = tuple[int, int, int]
type Memory = bytes | bytearray | memoryview | NDArray[np.uint8]
ZERO: Triple = (0, 0, 0)


def has_rect_overlap(a: Box, b: Box) -> bool:
    """Whether two boxes of one size and pitches overlap, by the spec's rule for rect copies."""

    def fits_in_gap(length: int, pitch: int) -> bool:
        return length <= (a.offset - b.offset) % pitch <= pitch - length

    slice_size = (a.rows - 1) * a.row_pitch + a.width
    return not (
        a.end <= b.offset
        or b.end <= a.offset
        or fits_in_gap(a.width, a.row_pitch)
        or fits_in_gap(slice_size, a.slice_pitch)
    )


class ImageType(NamedTuple):
    name: str
    code: int  # cl_mem_object_type
    rank: int  # How many extents it has; the mip level goes in the next origin slot.
    spatial: int  # How many of them shrink with the level. One more counts layers.

    @property
    def layered(self) -> bool:
        return self.rank > self.spatial

    @property
    def has_slice_pitch(self) -> bool:
        return self.layered or self.rank == 3

    @property
    def rows_are_slices(self) -> bool:
        """The layers of a 1D array are our rows, but OpenCL puts a slice pitch between them."""
        return self.rank == 2 and self.spatial == 1


IMAGE_TYPES = {
    image_type.name: image_type
    for image_type in (
        ImageType("1d", 0x10F4, 1, 1),
        ImageType("1dbuffer", 0x10F6, 1, 1),
        ImageType("1darray", 0x10F5, 2, 1),
        ImageType("2d", 0x10F1, 2, 2),
        ImageType("2darray", 0x10F3, 3, 2),
        ImageType("3d", 0x10F2, 3, 3),
    )
}


class Shape(NamedTuple):
    image_type: ImageType
    extent: Triple  # In origin order, and 1 where the type has none.

    def __str__(self) -> str:
        return f"{self.image_type.name}.{'x'.join(map(str, self.extent[: self.image_type.rank]))}"

    def get_level_extent(self, level: int) -> Triple:
        return (
            mips.compute_level_extent(self.extent, self.image_type.spatial, level)
            if level
            else self.extent
        )

    @property
    def max_levels(self) -> int:
        return (
            1
            if self.image_type.name == "1dbuffer"
            else max(self.extent[: self.image_type.spatial]).bit_length()
        )

    @property
    def described(self) -> tuple[int, int, int, int]:
        """Width, height, depth and array size as OpenCL reports them: 0 where there is none."""
        width, height, depth = (*self.extent[: self.image_type.spatial], 0, 0)[:3]
        return (
            width,
            height,
            depth,
            self.extent[self.image_type.spatial] if self.image_type.layered else 0,
        )


def split_box(box: Box, limit: int) -> Iterator[tuple[Triple, Triple]]:
    """The origins and sizes of parts that tile a box in order, each of at most `limit` bytes."""
    if box.volume <= limit:
        yield ZERO, box.size
        return
    width = min(box.width, limit)
    rows = min(box.rows, limit // box.width) or 1
    slices = min(box.slices, limit // (box.width * box.rows)) or 1
    for z in range(0, box.slices, slices):
        for y in range(0, box.rows, rows):
            for x in range(0, box.width, width):
                size = (
                    min(width, box.width - x),
                    min(rows, box.rows - y),
                    min(slices, box.slices - z),
                )
                yield (x, y, z), size


class Chunk(Struct, frozen=True):
    """Part of an object, as the host sees it."""

    box: Box  # In the object's storage.
    memory: Memory
    memory_box: Box
    level: int | None = None  # None: plain bytes of the storage, gaps and guards included.
