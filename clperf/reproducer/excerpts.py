"""The statements that check only the first wrong channel or bytes, against literal values."""

from itertools import groupby, pairwise

import numpy as np

from clperf._ext.pattern import Content
from clperf.model.formats import Channel, Format
from clperf.model.geometry import Box, make_linear_box
from clperf.model.objects import Image
from clperf.model.results import Mismatch
from clperf.oracle.conversions import make_loose_bounds
from clperf.oracle.state import ExpectedState, get_codec, render_box
from clperf.reproducer.contents import Literals
from clperf.reproducer.rows import RowLocator
from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import (
    Assign,
    FailIf,
    Statements,
    call_helper,
    format_byte,
    format_call,
)

_MAX_RUN_SIZE = 16


def describe_position(mismatch: Mismatch) -> str:
    if mismatch.unit == "byte":
        return f"byte {mismatch.first[0]} of {mismatch.object}"
    level = f", level {mismatch.level}" * bool(mismatch.level)
    return f"pixel {mismatch.first} of {mismatch.object}{level}"


def get_element_box(box: Box, position: tuple[int, int, int], size: int) -> Box:
    x, y, z = position
    return make_linear_box(size, box.get_sub_box((x * size, y, z), (1, 1, 1)).offset)


def locate_mismatch(state: ExpectedState, mismatch: Mismatch) -> Box:
    """Its first pixel or byte, in the allocation's storage."""
    allocation = state.allocation
    if mismatch.unit == "byte" or not allocation.format:
        return make_linear_box(1, allocation.start + mismatch.first[0])
    frame = allocation.get_box(mismatch.level)
    if state.writes and not isinstance(allocation, Image):
        frame = state.writes[0].box
    return get_element_box(frame, mismatch.first, allocation.format.size)


def remove_poison(content: Content) -> Content:
    while content.recipe[0] == "patched" and content.recipe[5]:
        content = content.recipe[1]
    return content


def _extract_channel(pixel: bytes, channel: Channel) -> int:
    return (int.from_bytes(pixel, "little") >> channel.shift) % (1 << channel.bits)


def list_allowed_ranges(format: Format, channel: Channel, low: bytes, high: bytes) -> list[range]:
    """The values of a channel that the oracle accepts, for a pixel with these bounds."""
    sign = 1 << channel.bits - 1
    infinity = sign - (0x400 if channel.kind == "half" else 0x800000)
    limits = [_extract_channel(pixel, channel) for pixel in (low, high)]
    limits += [0, sign, sign + 1, infinity, sign + infinity, 2 * sign]
    # The verdict can change only at one of these.
    starts = sorted({v for limit in limits for v in (limit, limit + 1) if 0 <= v <= 2 * sign})

    def is_allowed(interval: tuple[int, int]) -> bool:
        pixel = (interval[0] << channel.shift).to_bytes(format.size, "little")
        accepted = np.frombuffer(low, np.uint8).copy()
        get_codec(format).apply_tolerance(pixel, accepted, high)
        return _extract_channel(accepted.tobytes(), channel) == interval[0]

    groups = (list(group) for allowed, group in groupby(pairwise(starts), is_allowed) if allowed)
    return [range(group[0][0], group[-1][1]) for group in groups]


def _format_range(actual: str, values: range) -> tuple[str, str]:
    """The condition that `actual` is outside `values`, and their description."""
    first, last = f"{values[0]:#x}", f"{values[-1]:#x}"
    if first == last:
        return f"{actual} != {first}", first
    condition = f"({actual} < {first} || {actual} > {last})" if values[0] else f"{actual} > {last}"
    return condition, f"{first} to {last}"


def _check_channel(
    state: ExpectedState, format: Format, mismatch: Mismatch, locate: RowLocator
) -> Statements:
    box, loose_bounds = locate_mismatch(state, mismatch), make_loose_bounds(state)
    bounds = [(state.after, state.upper or state.after)]
    bounds += [loose_bounds.contents] if loose_bounds else []
    pixels = [[render_box(content, box).tobytes() for content in pair] for pair in bounds]
    actual = bytes.fromhex(mismatch.actual)
    for index, channel in enumerate(format.channels):
        ranges = [
            values for pair in pixels for values in list_allowed_ranges(format, channel, *pair)
        ]
        if any(_extract_channel(actual, channel) in values for values in ranges):
            continue
        start, shift = divmod(channel.shift, 8)
        size = (shift + channel.bits + 7) // 8
        address = locate(make_linear_box(size, box.offset + start)).format_address()
        value = format_call("load_integer", address, size) if size > 1 else format_byte(address)
        if channel.bits != 8 * size:
            value = f"{value} >> {shift} & {(1 << channel.bits) - 1:#x}"
        if channel.bits != 8:
            yield Assign("size_t", "channel", value)
        value, conversion = (value, "%x") if channel.bits == 8 else ("channel", "%zx")
        checks = dict.fromkeys(_format_range(value, values) for values in ranges)
        conditions, texts = zip(*checks, strict=True)
        message = f"{describe_position(mismatch)}, channel {index}: expected {' or '.join(texts)}"
        condition = " && ".join(conditions)
        condition = condition.strip("()") if len(conditions) == 1 else condition
        yield FailIf(condition, f"{message}, actual 0x{conversion}", (value,))
        return


def check_excerpt(
    state: ExpectedState, scope: Scope, box: Box, locate: RowLocator, literals: Literals
) -> Statements:
    """`locate` addresses `box`, which need not contain the mismatch."""
    mismatch = scope.excerpt
    assert mismatch
    format, offset = state.allocation.format, locate_mismatch(state, mismatch).offset
    if not box.contains_offset(offset):
        return
    if format and mismatch.unit == "pixel":
        yield from _check_channel(state, format, mismatch, locate)
        return
    # With a format, the bytes that follow may be pixels, which have tolerances.
    max_size = 1 if format or scope.is_trace else _MAX_RUN_SIZE
    size = min(max_size, mismatch.high[0] + 1 - mismatch.first[0], box.end - offset)
    run = make_linear_box(size, offset)
    data = render_box(state.after, run).tobytes()
    if size == 1:
        actual = format_byte(locate(run).format_address())
        message = f"{describe_position(mismatch)}: expected {data[0]:#04x}, actual 0x%02x"
        yield FailIf(f"{actual} != {data[0]:#04x}", message, (actual,))
        return
    expected = literals.define_array("expected", data)
    label = f'"{mismatch.object} from offset {mismatch.first[0]}"'
    yield call_helper("check_bytes", label, locate(run).format_address(), expected, 0, size)
