"""Determines where wrong bytes came from."""

from collections.abc import Iterable, Iterator
from itertools import product

from clperf._ext.pattern import Content, locate_word
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.geometry import Box, make_linear_box
from clperf.model.objects import Image
from clperf.model.operations import COLOUR_SIZE
from clperf.oracle.state import ExpectedState, Source, Write, render_box

MIN_TRACED_BYTES = 3  # With fewer, some neighbour would often match by chance.
Diagnosis = tuple[Failure, str]  # What like failures share, and what is particular to this one.


def _has_bytes(content: Content, offset: int, data: bytes) -> bool:
    box = make_linear_box(len(data), offset)
    inside = 0 <= offset <= content.size - len(data)
    return inside and content.matches(box, data, make_linear_box(len(data)))


def diagnose_mismatch(
    state: ExpectedState, offset: int, actual: bytes, pixel_size: int, earlier: Iterable[Content]
) -> Diagnosis:
    """`earlier` is what previous samples left in the allocation."""
    allocation, write = state.allocation, state.find_write(offset)
    if not allocation.start <= offset < allocation.start + allocation.size:
        return Failure(FailureCode.OUTSIDE_REGION), "into the guard bytes around host memory"
    if not state.writes:
        name = allocation.name.rstrip("0123456789")
        return Failure(FailureCode.UNEXPECTED_WRITE, subject=name), ""
    if write is None:
        return Failure(FailureCode.OUTSIDE_REGION), ""
    if _has_bytes(
        state.get_state_before(write.operation_index).after, offset, actual
    ) or _has_bytes(state.before, offset, actual):
        return Failure(FailureCode.NEVER_WRITTEN), ""
    if len(actual) >= MIN_TRACED_BYTES:
        if any(_has_bytes(content, offset, actual) for content in (*earlier, state.base)):
            return Failure(FailureCode.STALE), "left over from earlier contents"
        if write.source and (
            origin := _find_byte_origin(write.source, write.box, offset, actual, pixel_size)
        ):
            return origin
        if not any(actual) and not write.family:
            return Failure(FailureCode.ZEROS), ""
    if write.family:
        return Failure(FailureCode.CONVERSION, subject=write.family), _describe_read(write, offset)
    expected = render_box(state.after, make_linear_box(len(actual), offset)).tobytes()
    if (int.from_bytes(expected) ^ int.from_bytes(actual)).bit_count() == 1:
        return Failure(FailureCode.CORRUPTED), "one bit is flipped"
    if pixel_size > 1 and sorted(expected[:pixel_size]) == sorted(actual[:pixel_size]):
        return Failure(FailureCode.CHANNELS_SWAPPED), ""
    return Failure(FailureCode.CORRUPTED), ""


def _describe_read(write: Write, offset: int) -> str:
    if (source := write.converted) is None or source.state.allocation.format is None:
        return ""
    (x, y, z), size = write.box.get_position(offset), source.state.allocation.format.size
    pixel = source.box.get_sub_box((x // COLOUR_SIZE * size, y, z), (size, 1, 1))
    stored = render_box(source.content, pixel).tobytes().hex(" ")
    return f"reading {_describe_offset(source.state, 0, pixel.offset, 0)}, which holds {stored}"


def _find_byte_origin(
    source: Source, written: Box, offset: int, actual: bytes, pixel_size: int
) -> Diagnosis | None:
    box, allocation = source.box, source.state.allocation
    if box.size != written.size:
        return None
    expected_offset = box.get_sub_box(written.get_position(offset), (1, 1, 1)).offset
    strides = (pixel_size, box.row_pitch, box.slice_pitch)
    extents = (allocation.get_box(source.level) if isinstance(allocation, Image) else box).size
    deltas = [(0, -1, 1) if axis == 0 or extents[axis] > 1 else (0,) for axis in range(3)]
    for shift in sorted(product(*deltas), key=lambda shift: sum(map(abs, shift))):
        distance = sum(count * stride for count, stride in zip(shift, strides, strict=True))
        if _has_bytes(source.content, expected_offset + distance, actual):
            names = [axis + ("", "+1", "−1")[n] for axis, n in zip("xyz", shift, strict=True)]
            return Failure(
                FailureCode.SHIFTED, subject=", ".join(names[: 3 if shift[2] else 2])
            ), ""
    for candidate in _iterate_candidate_offsets(source.state.key, actual):
        if _has_bytes(source.content, candidate, actual):
            detail = _describe_offset(source.state, source.level, candidate, expected_offset)
            return Failure(FailureCode.MISPLACED), detail
    return None


def _iterate_candidate_offsets(key: int, actual: bytes) -> Iterator[int]:
    """Any four bytes invert to some offset, so it takes at least two more to confirm one."""
    if len(actual) >= 6:
        for skip in range(len(actual) - 3):
            yield locate_word(key, int.from_bytes(actual[skip : skip + 4], "little")) - skip


def _describe_offset(state: ExpectedState, level: int, offset: int, expected_offset: int) -> str:
    image = state.allocation
    if isinstance(image, Image):
        for actual_level in range(image.levels):
            if (box := image.get_box(actual_level)).contains_offset(offset):
                x, y, z = box.get_position(offset)
                suffix = f" of level {actual_level}" if actual_level != level else ""
                return f"pixel {(x // image.format.size, y, z)}{suffix}"
    direction = "before" if offset < expected_offset else "after"
    return f"{abs(offset - expected_offset)} bytes {direction} the expected offset"
