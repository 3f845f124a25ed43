"""The statements that compare actual bytes with expected ones, within the oracle's tolerances."""

import numpy as np

from clperf._ext.pattern import Content
from clperf.model.formats import Format
from clperf.model.geometry import Box, make_linear_box
from clperf.oracle.conversions import LooseBounds, make_loose_bounds
from clperf.oracle.state import ExpectedState, render_box
from clperf.oracle.verifier import get_pixel_boxes
from clperf.reproducer.contents import MAX_EMBEDDED_SIZE, Contents
from clperf.reproducer.excerpts import check_excerpt
from clperf.reproducer.rows import RowLocator, Rows, make_array_rows, make_row_loops
from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import (
    Comment,
    If,
    Loop,
    Statements,
    call_helper,
    format_call,
    format_sum,
)

_KIND_LETTERS = {"half": "f", "float": "f", "snorm": "n", "sint": "s"}


def _is_equal(first: Content, second: Content, box: Box) -> bool:
    """False if the box is too large to compare."""
    if box.volume > MAX_EMBEDDED_SIZE:
        return False
    return np.array_equal(render_box(first, box), render_box(second, box))


def _needs_tolerance(format: Format, content: Content, box: Box) -> bool:
    """Whether the pixels have padding bits, or a NaN, a denormal or SNORM's -1."""
    kind, _, _, bits = format.channels[0]
    if format.mask.strip(b"\xff"):
        return True
    if kind not in ("snorm", "half", "float"):
        return False
    if box.volume > MAX_EMBEDDED_SIZE:
        return True
    values, sign = render_box(content, box).view(f"u{bits // 8}"), 1 << bits - 1
    if kind == "snorm":
        return bool(np.isin(values, (sign, sign + 1)).any())
    sizes, normal = values & sign - 1, 0x400 if kind == "half" else 0x800000
    return bool(((sizes > sign - normal) | (sizes > 0) & (sizes < normal)).any())


class Comparer:
    def __init__(self, contents: Contents, scope: Scope) -> None:
        self._scope = scope
        self._contents, self._literals = contents, contents.literals

    def compare_box(
        self, state: ExpectedState, label: str, box: Box, level: int, locate: RowLocator
    ) -> Statements:
        """`label` names the expected array too. Allowed pixels are first copied into that."""
        if self._scope.excerpt:
            yield from check_excerpt(state, self._scope, box, locate, self._literals)
            return
        name, format = state.allocation.name, state.allocation.format
        expected = self._get_rows(state, state.after, f"{label}_expected", box)
        for frame in get_pixel_boxes(state, level) if format else ():
            frame = box if frame.offset <= box.offset and box.end <= frame.end else frame
            if format and box.offset <= frame.offset and frame.end <= box.end:
                yield from self._accept_pixels(state, format, frame, locate)
        offsets = make_array_rows("", box, state.allocation.start)
        yield from make_row_loops(
            box,
            (locate(box), offsets),
            lambda *row: call_helper("check_bytes", f'"{name}"', row[0], expected[0], *row[1:]),
        )

    def _get_rows(self, state: ExpectedState, content: Content, name: str, box: Box) -> Rows:
        pointer = self._contents.get_pointer(content, name)
        return make_array_rows(pointer, box, state.allocation.start)

    def _define_format(self, format: Format) -> str:
        name = format.name.replace(".", "_")
        fields = [number for channel in format.channels for number in (channel.shift, channel.bits)]
        kind = _KIND_LETTERS.get(format.channels[0].kind, "u")
        self._literals.formats[name] = format.size, kind, *fields
        return name

    def _accept_pixels(
        self, state: ExpectedState, format: Format, frame: Box, locate: RowLocator
    ) -> Statements:
        name, upper = state.allocation.name, state.upper or state.after
        bounds = make_loose_bounds(state)
        if bounds and state.writes[-1].box.offset in range(frame.offset, frame.end):
            yield from self._accept_other_conversion(state, format, bounds, locate)
        is_exact = upper is state.after or _is_equal(upper, state.after, frame)
        if is_exact and not _needs_tolerance(format, state.after, frame):
            return
        low = self._get_rows(state, state.after, f"{name}_expected", frame)
        high = low if is_exact else self._get_rows(state, upper, f"{name}_bound", frame)
        pixel = self._define_format(format)
        yield from make_row_loops(
            frame,
            (locate(frame), low, high),
            lambda actual, low, high, size: call_helper(
                "accept_pixels", pixel, actual, low, low, high, "NULL", size
            ),
        )

    def _accept_other_conversion(
        self, state: ExpectedState, format: Format, bounds: LooseBounds, locate: RowLocator
    ) -> Statements:
        name, box = state.allocation.name, state.writes[-1].box
        assert state.upper
        strict = state.after, state.upper
        sample = make_linear_box(format.size, box.offset) if bounds.fill_pixel_count else box
        if all(_is_equal(*pair, sample) for pair in zip(strict, bounds.contents, strict=True)):
            return
        pixel = self._define_format(format)
        expected = self._get_rows(state, state.after, f"{name}_expected", box)
        poison = self._get_rows(state, state.before, f"{name}_data", box)
        yield Comment("The specification is unclear on this conversion, so wider bounds pass too.")
        if not bounds.fill_pixel_count:
            low = self._get_rows(state, bounds.contents[0], f"{name}_low", box)
            high = self._get_rows(state, bounds.contents[1], f"{name}_high", box)
            yield from make_row_loops(
                box,
                (locate(box), expected, low, high, poison),
                lambda *row: call_helper("accept_pixels", pixel, *row),
            )
            return
        # A fill converts one colour, so its first pixel determines the others.
        first, bound = locate(box).format_address(), expected
        if not _is_equal(*strict, sample):
            bound = self._get_rows(state, state.upper, f"{name}_bound", box)
        limits = [
            self._literals.define_array(f"fill_{suffix}", render_box(content, sample).tobytes())
            for suffix, content in zip(("low", "high"), bounds.contents, strict=True)
        ]
        strict_limits = expected.format_address(), bound.format_address()
        conditions = (
            f"!{format_call('is_within_bounds', pixel, first, *strict_limits)}",
            format_call("is_within_bounds", pixel, first, *limits),
            format_call("memcmp", first, poison.format_address(), format.size),
        )

        def copy_first_pixel(*row: str | int) -> Loop:
            addresses = (format_sum(str(start), 0, f"x * {format.size}") for start in row[:-1])
            copies = (call_helper("memcpy", address, first, format.size) for address in addresses)
            return Loop("x", int(row[-1]) // format.size, tuple(copies))

        arrays = list(dict.fromkeys((expected, bound)))
        yield If(" && ".join(conditions), make_row_loops(box, arrays, copy_first_pixel))
