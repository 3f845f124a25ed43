"""The memory of a program: root allocations, views of them, and locations within either."""

from functools import cached_property
from typing import ClassVar, Literal, Self, final, get_args

from msgspec import Struct

from clperf._ext import mips
from clperf.model.formats import Format
from clperf.model.geometry import (
    ZERO,
    Box,
    Shape,
    Triple,
    make_linear_box,
    make_packed_box,
    make_pitched_box,
)

# Verified bytes on each side of host memory: whole pages, and whole pixels of any size.
GUARD = 3 * 4096
# The row pitch of a 2D image made from a buffer, in pixels. It suits every known device.
BUFFER_PITCH_ALIGNMENT = 256

KernelAccess = Literal["read_write", "read_only", "write_only"]
HostAccess = Literal["read_write", "read_only", "write_only", "none"]
SvmAllocator = Literal["svm", "svm_fine", "svm_system"]
UsmAllocator = Literal["usm_device", "usm_host", "usm_shared"]
Allocator = (
    Literal["device", "use_host", "copy_host", "alloc_host", "buffer", "gl"]
    | SvmAllocator
    | UsmAllocator
)
HostAllocator = Literal["pageable", "pinned", "readonly", "file", "static"]
MapMode = Literal["read", "write", "invalidate", "read_write"]
# The pitch between the layers of a 1D array in its host memory. The first is the specification's.
LayerLayout = Literal["slice_pitch", "row_pitch", "row_pitch_at_creation"]
# These get their contents when they are created, and so are created for each sample.
INITIALIZED_AT_CREATION = ("use_host", "copy_host", "readonly")
SVM_ALLOCATORS, USM_ALLOCATORS = get_args(SvmAllocator), get_args(UsmAllocator)
POINTER_ALLOCATORS = (*SVM_ALLOCATORS, *USM_ALLOCATORS)
# The host reads and writes these without a map.
HOST_ACCESSIBLE = ("svm_fine", "svm_system", "usm_host", "usm_shared")
STATIC_CAPACITY = 2 << 20  # Of static storage, which one Host of a program can have.


class _Root(Struct, frozen=True, cache_hash=True):
    """An allocation. Like a view, it has a `root`, a `start` in that, and an `image` or None."""

    @property
    def root(self) -> Self:
        return self


@final
class Host(_Root, frozen=True):
    name: str
    size: int
    allocator: HostAllocator = "pageable"
    align: int = 0  # Bytes past a page boundary, or past the start of pinned memory.
    format: Format | None = None
    start: ClassVar[int] = GUARD
    image: ClassVar[None] = None

    @property
    def storage(self) -> int:
        """All the bytes that are verified: the object, its gaps and its guards."""
        return self.size + 2 * GUARD

    def get_box(self, level: int = 0) -> Box:
        return make_linear_box(self.size, GUARD)


class _DeviceAllocation(_Root, frozen=True, kw_only=True):
    allocator: Allocator = "device"
    kernel_access: KernelAccess = "read_write"
    host_access: HostAccess = "read_write"
    upload: Literal["write", "map"] = "write"
    upload_queue: int = 0
    align: int = 0  # Bytes past a page boundary, of the host memory that it is made from.

    @property
    def start(self) -> int:
        return GUARD if self.allocator == "use_host" else 0


@final
class Buffer(_DeviceAllocation, frozen=True):
    name: str
    size: int
    format: Format | None = None
    image: ClassVar[None] = None

    @property
    def storage(self) -> int:
        return self.size + 2 * self.start

    def get_box(self, level: int = 0) -> Box:
        return make_linear_box(self.size, self.start)


@final
class Image(_DeviceAllocation, frozen=True, dict=True):
    name: str
    format: Format
    shape: Shape
    levels: int = 1
    pad: tuple[int, int] | None = None  # Of its backing: pixels after a row, rows after a slice.
    layer_layout: LayerLayout = "slice_pitch"

    @property
    def image(self) -> Self:
        return self

    @property
    def rows_are_slices(self) -> bool:
        """Whether its rows are a slice pitch apart, in its host memory and in a map."""
        return self.shape.image_type.rows_are_slices and self.layer_layout != "row_pitch"

    @cached_property
    def pitches(self) -> tuple[int, int]:
        """The row and slice pitch that it is created with."""
        pad = self.pad
        if self.allocator == "buffer" and self.shape.image_type.rank == 2:
            requested = pad[0] if pad else 0
            pad = (requested + -(self.shape.extent[0] + requested) % BUFFER_PITCH_ALIGNMENT, 0)
        return compute_pitches(self, self.shape.extent, pad)

    @cached_property
    def size(self) -> int:
        if self.pad or self.allocator == "buffer":
            box = self._get_pitched_box(self.shape.image_type.rows_are_slices)
            return box.slice_pitch * box.slices
        return self._get_level_offset(self.levels)

    @property
    def storage(self) -> int:
        return self.size + 2 * self.start

    def get_box(self, level: int = 0) -> Box:
        return self._compute_box(level) if level else self._base_box

    @cached_property
    def _base_box(self) -> Box:
        return self._compute_box(0)

    def _compute_box(self, level: int) -> Box:
        if self.pad or self.allocator == "buffer":
            return self._get_pitched_box(self.rows_are_slices)
        width, rows, slices = self.shape.get_level_extent(level)
        size = (width * self.format.size, rows, slices)
        return make_packed_box(size, self._get_level_offset(level) if level else self.start)

    def _get_pitched_box(self, rows_are_slices: bool) -> Box:
        width, rows, slices = self.shape.extent
        size = (width * self.format.size, rows, slices)
        return make_pitched_box(size, *self.pitches, rows_are_slices, self.start)

    def _get_level_offset(self, level: int) -> int:
        shape = self.shape
        return mips.compute_level_offset(
            shape.extent, shape.image_type.spatial, level, self.format.size
        )


Allocation = Host | Buffer | Image


def compute_pitches(image: Image, region: Triple, pad: tuple[int, int] | None) -> tuple[int, int]:
    """The pitches to pass to OpenCL for a region with this padding; 0 asks for the default."""
    if pad is None:
        return 0, 0
    kind = image.shape.image_type
    row_pitch = (region[0] + pad[0]) * image.format.size
    rows = 1 if kind.rows_are_slices else region[1]
    return row_pitch, row_pitch * (rows + pad[1]) if kind.has_slice_pitch else 0


@final
class SubBuffer(Struct, frozen=True):
    """It is created after its parent is loaded, so that it has to inherit the parent's bytes."""

    name: str
    root: Buffer
    offset: int
    size: int
    image: ClassVar[None] = None

    @property
    def start(self) -> int:
        return self.root.start + self.offset


@final
class ImageBuffer(Struct, frozen=True):
    """The buffer that an image is made from. The two are one allocation, laid out as the image."""

    root: Image
    image: ClassVar[None] = None

    @property
    def start(self) -> int:
        return self.root.start

    @property
    def name(self) -> str:
        return f"{self.root.name}_buffer"

    @property
    def offset(self) -> int:
        return 0

    @property
    def size(self) -> int:
        return self.root.size


@final
class MappedRegion(Struct, frozen=True, cache_hash=True, dict=True):
    """A region that the host can access between its Map and Unmap operations."""

    name: str
    location: "Location"
    region: Triple
    mode: MapMode
    strict_pitches: bool = False  # Verify even the returned pitches that the region does not use.

    @property
    def root(self) -> Allocation:
        return self.location.object.root

    @property
    def image(self) -> Image | None:
        return self.location.object.image

    @cached_property
    def box(self) -> Box:
        return self.location.get_box(self.region, self.image)


View = SubBuffer | ImageBuffer | MappedRegion
MemoryObject = Buffer | Image | SubBuffer | ImageBuffer


class Location(Struct, frozen=True):
    """One end of an operation, in the terms that OpenCL is given."""

    object: Allocation | View
    origin: Triple = ZERO  # Pixels in an image, else bytes.
    level: int = 0
    pitches: tuple[int, int] = (0, 0)
    layers_by_row_pitch: bool = False  # Of a 1D array, in host memory: the other reading.

    @property
    def root(self) -> Allocation:
        return self.object.root

    @property
    def root_level(self) -> int:
        return self.object.location.level if type(self.object) is MappedRegion else self.level

    @property
    def image(self) -> Image | None:
        """The image in whose pixels its regions are given."""
        return self.object.image

    @property
    def object_box(self) -> Box:
        """All the bytes of the root's storage that its object can reach."""
        target = self.object
        if type(target) is MappedRegion:
            return target.box
        return make_linear_box(target.size, target.start)

    def get_box(self, region: Triple, image: Image | None) -> Box:
        """Its bytes within the root's storage. `region` is in `image`'s pixels, if given."""
        target, pixel_size = self.object, image.format.size if image else 1
        size = (region[0] * pixel_size, region[1], region[2]) if image else region
        if type(target) is Image:
            whole = target.get_box(self.level)
        elif type(target) is MappedRegion:
            whole = target.box
        else:
            rows_are_slices = image is not None and image.shape.image_type.rows_are_slices
            rows_are_slices &= not self.layers_by_row_pitch
            row_pitch, slice_pitch = self.pitches
            whole = make_pitched_box(size, row_pitch, slice_pitch, rows_are_slices, target.start)
            return whole.get_sub_box(self.origin, size)
        x, y, z = self.origin
        return whole.get_sub_box((x * pixel_size, y, z), size)


def make_buffer_location(buffer: Buffer, origin: Triple, sub_offset: int | None) -> Location:
    """In the buffer, or in a sub-buffer from `sub_offset` to its end."""
    if sub_offset is None:
        return Location(buffer, origin)
    size = buffer.size - sub_offset
    return Location(SubBuffer(f"{buffer.name}_sub", buffer, sub_offset, size), origin)
