"""Which OpenCL call each transfer, fill, map and migration is, for cases and for their harness."""

import struct
from typing import Any, Literal

from msgspec import Struct

from clperf.lowering.constants import MAP_FLAGS, MIGRATE_CONTENT_UNDEFINED, MIGRATE_HOST
from clperf.lowering.steps import DeviceAllocation, HandleArray, Variable
from clperf.model.control import Migrate
from clperf.model.geometry import ZERO, Box, Triple, make_linear_box
from clperf.model.objects import (
    SVM_ALLOCATORS,
    USM_ALLOCATORS,
    Allocation,
    Host,
    Image,
    ImageBuffer,
    Location,
    MapMode,
)

# A function, and its arguments between the queue and the wait list.
Enqueue = tuple[str, tuple[Any, ...]]
Area = tuple[int | None, Box]  # A level and a box in it, or None and a range of plain bytes.
LinearKind = Literal["svm", "usm", "buffer"]
_POINTER_KINDS: dict[str, LinearKind] = {
    **dict.fromkeys(SVM_ALLOCATORS, "svm"),
    **dict.fromkeys(USM_ALLOCATORS, "usm"),
}
pack_sizes = struct.Struct("3N").pack
_pack_origin = struct.Struct("4N").pack


class Operand(Struct, frozen=True):
    """One end of a call."""

    kind: Literal["host", "image"] | LinearKind
    handle: int | Variable  # An address, for host memory, SVM and USM.
    origin: Triple = ZERO
    pitches: tuple[int, int] = (0, 0)
    image: Image | None = None
    level: int = 0

    @property
    def address(self) -> int | Variable:
        return self.handle + self.origin[0]

    @property
    def image_origin(self) -> bytes:
        assert self.image
        origin = [*self.origin, 0]
        origin[self.image.shape.image_type.rank] = self.level
        return _pack_origin(*origin)


def get_linear_kind(allocation: Allocation) -> LinearKind:
    return _POINTER_KINDS.get(allocation.allocator, "buffer")


def make_operand(location: Location) -> Operand:
    target, origin, pitches = location.object, location.origin, location.pitches
    if type(target) is Host:
        return Operand("host", Variable(target.name, target.start), origin, pitches)
    if type(target) is Image:
        return Operand("image", Variable(target.name), origin, pitches, target, location.level)
    return Operand(get_linear_kind(target.root), Variable(target.name), origin, pitches)


def is_stored_as_image(allocation: Allocation) -> bool:
    """An image made from a buffer is loaded and read through that, which also shows the gaps."""
    return type(allocation) is Image and allocation.allocator != "buffer"


def list_areas(allocation: DeviceAllocation) -> list[Area]:
    """All that the driver holds of an allocation."""
    if type(allocation) is Image and is_stored_as_image(allocation):
        return [(level, allocation.get_box(level)) for level in range(allocation.levels)]
    return [(None, make_linear_box(allocation.size, allocation.start))]


def get_storage_name(allocation: DeviceAllocation) -> str:
    """The variable through which it is loaded and read back."""
    if type(allocation) is Image and not is_stored_as_image(allocation):
        return ImageBuffer(allocation).name
    return allocation.name


def make_area_operand(
    allocation: DeviceAllocation, handle: int | Variable, level: int | None, box: Box
) -> tuple[Operand, Triple]:
    """The operand and region of `box`, which lies within one of `list_areas`."""
    if level is None or type(allocation) is not Image:
        origin = box.offset - allocation.start, 0, 0
        return Operand(get_linear_kind(allocation), handle, origin), box.size
    (x, y, z), pixel = allocation.get_box(level).get_position(box.offset), allocation.format.size
    operand = Operand("image", handle, (x // pixel, y, z), (0, 0), allocation, level)
    return operand, (box.width // pixel, box.rows, box.slices)


def lower_transfer(src: Operand, dst: Operand, region: Triple, blocking: bool = False) -> Enqueue:
    size = region[0]
    match src.kind, dst.kind:
        case "image", "image":
            origins = src.image_origin, dst.image_origin
            return "clEnqueueCopyImage", (src.handle, dst.handle, *origins, pack_sizes(*region))
        case "host", "image":
            geometry = dst.image_origin, pack_sizes(*region), *src.pitches
            return "clEnqueueWriteImage", (dst.handle, blocking, *geometry, src.address)
        case "image", "host":
            geometry = src.image_origin, pack_sizes(*region), *dst.pitches
            return "clEnqueueReadImage", (src.handle, blocking, *geometry, dst.address)
        case "image", "buffer":
            rest = src.image_origin, pack_sizes(*region), dst.origin[0]
            return "clEnqueueCopyImageToBuffer", (src.handle, dst.handle, *rest)
        case "buffer", "image":
            arguments = src.handle, dst.handle, src.origin[0], dst.image_origin, pack_sizes(*region)
            return "clEnqueueCopyBufferToImage", arguments
        case "host", "buffer":
            return "clEnqueueWriteBuffer", (dst.handle, blocking, dst.origin[0], size, src.address)
        case "buffer", "host":
            return "clEnqueueReadBuffer", (src.handle, blocking, src.origin[0], size, dst.address)
        case "buffer", "buffer":
            offsets = src.origin[0], dst.origin[0]
            return "clEnqueueCopyBuffer", (src.handle, dst.handle, *offsets, size)
        case kinds:
            function = "clEnqueueMemcpyINTEL" if "usm" in kinds else "clEnqueueSVMMemcpy"
            return function, (blocking, dst.address, src.address, size)


def lower_rect_transfer(src: Operand, dst: Operand, region: Triple, blocking: bool) -> Enqueue:
    # The buffer comes first in a read and in a write.
    first, second = (dst, src) if src.kind == "host" else (src, dst)
    origins = pack_sizes(*first.origin), pack_sizes(*second.origin)
    geometry = *origins, pack_sizes(*region), *first.pitches, *second.pitches
    if second.kind != "host":
        return "clEnqueueCopyBufferRect", (src.handle, dst.handle, *geometry)
    function = "clEnqueueWriteBufferRect" if src.kind == "host" else "clEnqueueReadBufferRect"
    return function, (first.handle, blocking, *geometry, second.handle)


def lower_fill(dst: Operand, region: Triple, value: bytes | Variable, period: int) -> Enqueue:
    if dst.kind == "image":
        return "clEnqueueFillImage", (dst.handle, value, dst.image_origin, pack_sizes(*region))
    if dst.kind != "buffer":
        function = "clEnqueueMemFillINTEL" if dst.kind == "usm" else "clEnqueueSVMMemFill"
        return function, (dst.address, value, period, region[0])
    return "clEnqueueFillBuffer", (dst.handle, value, period, dst.origin[0], region[0])


def lower_map(
    operand: Operand, region: Triple, mode: MapMode, blocking: bool, pitch_outputs: tuple[Any, Any]
) -> Enqueue:
    flags = MAP_FLAGS[mode]
    if operand.kind == "image":
        geometry = operand.image_origin, pack_sizes(*region), *pitch_outputs
        return "clEnqueueMapImage", (operand.handle, blocking, flags, *geometry)
    if operand.kind == "svm":
        return "clEnqueueSVMMap", (blocking, flags, operand.address, region[0])
    return "clEnqueueMapBuffer", (operand.handle, blocking, flags, operand.origin[0], region[0])


def lower_unmap(operand: Operand, pointer: int | Variable) -> Enqueue:
    if operand.kind == "svm":
        return "clEnqueueSVMUnmap", (operand.address,)
    return "clEnqueueUnmapMemObject", (operand.handle, pointer)


def lower_migration(migrate: Migrate) -> Enqueue:
    flags = MIGRATE_HOST * migrate.to_host | MIGRATE_CONTENT_UNDEFINED * migrate.discards
    first, names = migrate.objects[0], tuple(target.name for target in migrate.objects)
    match get_linear_kind(first.root):
        case "usm":
            return "clEnqueueMigrateMemINTEL", (Variable(first.name), first.size, flags)
        case "svm":
            return "clEnqueueSVMMigrateMem", (len(names), HandleArray(names), None, flags)
        case "buffer":
            return "clEnqueueMigrateMemObjects", (len(names), HandleArray(names), flags)


def get_map_function(operand: Operand) -> str:
    return lower_map(operand, (1, 1, 1), "read", True, (0, 0))[0]
