"""The cases by which an application can make one transfer."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from clperf.model.errors import make_unknown_name_error
from clperf.model.formats import Format
from clperf.model.geometry import ZERO, Box, Triple, make_packed_box
from clperf.model.operations import KERNEL_WIDTHS
from clperf.model.units import show_size
from clperf.suites import SUITES, axes
from clperf.suites.axes import format_dimensions
from clperf.suites.buffer_rows import HOSTS
from clperf.suites.buffers import KERNELS
from clperf.suites.image_rows import DEFAULT_FORMAT
from clperf.suites.streams import IN_FLIGHT
from clperf.suites.suite import Row, require_valid

Direction = Literal["upload", "download", "copy"]
Dimensions = str | int | tuple[int, ...]

_IMAGE_TYPES = {1: ("1d", "1dbuffer"), 2: ("2d",), 3: ("3d", "2darray")}  # By rank.
# Host and shared allocations are left out: a transfer into them may never reach the device.
_DEVICE_MEMORIES = ("device", "svm", "usm_device")
_MAP_MODES = {"upload": ("write", "invalidate"), "download": ("read",)}
_OPERATIONS = {"upload": "write", "download": "read", "copy": "copy"}
_NAMED_AXES = ("recorded", "queues", "in_flight")  # In a label, the others need only their value.
_HOST_RESIDENT = "The driver may leave this memory on the host, for kernels to read from there."
_PADDED = "The buffer has the host's pitch, and the padding is moved too."


class TransferSpec(Struct, frozen=True):
    """Without a format, it is of `region[0]` plain bytes."""

    direction: Direction
    format: Format | None
    extent: Triple
    rank: int
    origin: Triple
    region: Triple
    pitch: int  # Bytes between the region's rows in host memory.
    in_flight: int

    @property
    def pixel_size(self) -> int:
        return self.format.size if self.format else 1

    @property
    def size(self) -> int:
        return prod(self.region) * self.pixel_size

    @property
    def row_size(self) -> int:
        return self.region[0] * self.pixel_size

    @property
    def frame(self) -> Box:
        """The whole extent, packed in a buffer."""
        return make_packed_box((self.extent[0] * self.pixel_size, *self.extent[1:]))

    @property
    def byte_origin(self) -> Triple:
        return self.origin[0] * self.pixel_size, *self.origin[1:]

    @property
    def box(self) -> Box:
        """The region within `frame`."""
        return self.frame.get_sub_box(self.byte_origin, (self.row_size, *self.region[1:]))


class Method(NamedTuple):
    case: str
    label: str
    remarks: tuple[str, ...] = ()


def _parse_option(axis: axes.Axis, value: Dimensions) -> Any:
    text = format_dimensions(value) if isinstance(value, tuple | list) else str(value)
    return axis.parse_value("".join(text.lower().replace("×", "x").split()))[0]


def parse_transfer(
    direction: str,
    size: str | int | None,
    extent: Dimensions | None,
    format: str | None,
    pitch: str | int | None,
    region: Dimensions | None,
    origin: Dimensions | None,
    in_flight: int,
) -> TransferSpec:
    directions: dict[str, Direction] = {name: name for name in get_args(Direction)}
    if not (parsed_direction := directions.get(direction.strip().lower())):
        raise make_unknown_name_error("direction", direction, directions)
    count = _parse_option(IN_FLIGHT, in_flight)
    require_valid((size is None) != (extent is None), "give either a size or an extent")
    if extent is None:
        assert size is not None
        is_plain = format is pitch is region is origin is None
        require_valid(is_plain, "format, pitch, region and origin need an extent, not a size")
        length = (_parse_option(axes.SIZE, size), 1, 1)
        return TransferSpec(parsed_direction, None, length, 1, ZERO, length, length[0], count)
    pixel_format = _parse_option(axes.FORMAT, DEFAULT_FORMAT if format is None else format)
    whole = _parse_option(axes.make_triple_axis("extent", 1), extent)
    require_valid(
        prod(whole) * pixel_format.size <= axes.MAX_SIZE,
        f"extent {format_dimensions(whole)} has more than {show_size(axes.MAX_SIZE)}",
    )
    start = _parse_option(axes.make_triple_axis("origin", 0), ZERO if origin is None else origin)
    rest = tuple(max(length - first, 1) for length, first in zip(whole, start, strict=True))
    part = _parse_option(axes.make_triple_axis("region", 1), rest if region is None else region)
    require_valid(
        all(first + length <= end for first, length, end in zip(start, part, whole, strict=True)),
        f"region {format_dimensions(part)} at origin {format_dimensions(start)} "
        f"leaves extent {format_dimensions(whole)}",
    )
    row_size = row_pitch = part[0] * pixel_format.size
    if pitch is not None:
        require_valid(parsed_direction != "copy", "a copy has no host memory, and so no pitch")
        row_pitch = _parse_option(axes.make_size_axis("pitch"), pitch)
        require_valid(
            row_pitch >= row_size and row_pitch % pixel_format.size == 0,
            f"pitch {row_pitch} is in bytes: it must be at least a row's {row_size}, "
            f"and a multiple of the pixel size, {pixel_format.size}",
        )
    rank = max((index + 1 for index, length in enumerate(whole) if length > 1), default=1)
    return TransferSpec(parsed_direction, pixel_format, whole, rank, start, part, row_pitch, count)


class _Candidate(NamedTuple):
    suite: str
    variant: Row  # The axes that tell it from the suite's other methods.
    geometry: Row
    remarks: tuple[str, ...] = ()


def _iter_linear_candidates(transfer: TransferSpec) -> Iterator[_Candidate]:
    box, name = transfer.box, f"buffer.{_OPERATIONS[transfer.direction]}"
    is_padded = transfer.pitch > transfer.row_size and box.rows * box.slices > 1
    if box.end - box.offset > box.volume or (is_padded and box.width < transfer.frame.width):
        return
    size = transfer.pitch * (box.rows * box.slices - 1) + box.width
    geometry, remarks = {"size": show_size(size)}, (_PADDED,) * is_padded
    if transfer.direction == "copy":
        variants = [*({"memory": memory} for memory in _DEVICE_MEMORIES), {"recorded": "yes"}]
        yield from (_Candidate(name, variant, geometry) for variant in variants)
        for width, kernel in KERNELS.items():
            if size % KERNEL_WIDTHS[kernel] == 0:
                yield _Candidate("buffer.kernel", {"width": width}, geometry)
        return
    for memory, host in product(_DEVICE_MEMORIES, HOSTS):
        yield _Candidate(name, {"host": host, "memory": memory}, geometry, remarks)
    for mode, memory in product(_MAP_MODES[transfer.direction], ("device", "svm", "alloc_host")):
        own_remarks = (*remarks, _HOST_RESIDENT) if memory == "alloc_host" else remarks
        yield _Candidate("buffer.map", {"mode": mode, "memory": memory}, geometry, own_remarks)


def _iter_rect_candidates(transfer: TransferSpec) -> Iterator[_Candidate]:
    frame, box, operation = transfer.frame, transfer.box, _OPERATIONS[transfer.direction]
    on_device = format_dimensions(transfer.byte_origin), f"{frame.row_pitch}x{frame.slice_pitch}"
    on_host = format_dimensions(ZERO), f"{transfer.pitch}x0"
    src = on_host if operation == "write" else on_device
    dst = on_host if operation == "read" else on_device
    geometry = {"from": src[0], "src_pitch": src[1], "to": dst[0], "dst_pitch": dst[1]}
    # Some drivers refuse a rect unless whole slices from its origin would fit the buffer.
    tail = max(frame.end, box.offset + box.slices * box.slice_pitch) - box.end
    geometry |= {"op": operation, "region": format_dimensions(box.size), "tail": show_size(tail)}
    for variant in [{}] if operation == "copy" else [{"host": host} for host in HOSTS]:
        yield _Candidate("buffer.rect", variant, geometry)


def _iter_image_candidates(transfer: TransferSpec, image_type: str) -> Iterator[_Candidate]:
    shape = f"{image_type}.{format_dimensions(transfer.extent[: transfer.rank])}"
    origin = format_dimensions(transfer.origin)
    geometry = {"format": str(transfer.format), "region": format_dimensions(transfer.region)}
    if transfer.direction == "copy":
        ends = {"dst": shape, "from": origin, "to": origin}
        yield _Candidate("image.copy", {"src": shape}, geometry | ends)
        for name in "image.to_buffer", "image.from_buffer":
            yield _Candidate(name, {"image": shape}, geometry | {"at": origin})
        return
    geometry["at"] = origin
    if padding := (transfer.pitch - transfer.row_size) // transfer.pixel_size:
        geometry["host_pad"] = f"{padding}x0"
    for memory in ("device", "buffer") if image_type == "2d" else ("device",):
        image = {"image": shape, "memory": memory}
        name = f"image.{_OPERATIONS[transfer.direction]}"
        yield from (_Candidate(name, image | {"host": host}, geometry) for host in HOSTS)
        for mode in _MAP_MODES[transfer.direction]:
            yield _Candidate("image.map", image | {"mode": mode}, geometry)


def _make_method(candidate: _Candidate, stream: Row) -> Method:
    suite, variant = SUITES[candidate.suite], candidate.variant | stream
    words = [
        f"{name}={value}" if name in _NAMED_AXES else value.partition(".")[0]
        for name, value in variant.items()
        if name == "host" or value != suite.defaults.get(name)
    ]
    row = candidate.geometry | variant
    suite.build(suite.parse_row(row))  # It raises UsageError for a transfer past a limit.
    return Method(suite.format_case_id(row), " ".join([suite.name, *words]), candidate.remarks)


def list_methods(transfer: TransferSpec) -> list[Method]:
    candidates = list(_iter_linear_candidates(transfer))
    if transfer.rank > 1:
        candidates += _iter_rect_candidates(transfer)
    for image_type in _IMAGE_TYPES[transfer.rank] if transfer.format else ():
        candidates += _iter_image_candidates(transfer, image_type)
    count = str(transfer.in_flight)
    streams = [{"in_flight": count}, {"queues": count}] if transfer.in_flight > 1 else [{}]
    return [
        _make_method(candidate, stream)
        for candidate, stream in product(candidates, streams)
        if not (stream and "recorded" in candidate.variant)
    ]
