"""Loops over the rows of boxes, in arrays and in mapped memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clperf.model.geometry import Box
from clperf.reproducer.statements import Block, Loop, Statement, format_sum


class Rows(NamedTuple):
    """The addresses of a box's rows. A pitch that a map returned is a variable's name."""

    pointer: str
    offset: int
    row_pitch: int | str
    slice_pitch: int | str
    y: int = 0  # The first row and slice, where the pitches are variables.
    z: int = 0

    def format_address(self, has_rows: bool = False, has_slices: bool = False) -> str:
        terms = []
        for variable, start, pitch, is_looped in (
            ("y", self.y, self.row_pitch, has_rows),
            ("z", self.z, self.slice_pitch, has_slices),
        ):
            if is_looped:
                terms.append(f"{f'({start} + {variable})' if start else variable} * {pitch}")
            elif start:
                terms.append(f"{start} * {pitch}")
        return format_sum(self.pointer, self.offset, *terms)


RowLocator = Callable[[Box], Rows]  # For a box in an allocation's storage.


def make_array_rows(pointer: str, box: Box, origin: int) -> Rows:
    """`pointer` addresses the byte at the offset `origin`."""
    return Rows(pointer, box.offset - origin, box.row_pitch, box.slice_pitch)


def make_row_loops(
    box: Box, operands: Sequence[Rows], make_body: Callable[..., Statement | Block]
) -> Block:
    """`make_body` takes an address in each operand, then a size. Contiguous rows are joined."""
    width, rows, slices = box.size
    if rows > 1 and all(operand.row_pitch == width for operand in operands):
        width, rows = width * rows, 1
    if rows == 1 and all(operand.slice_pitch == width for operand in operands):
        width, slices = width * slices, 1
    body = make_body(*(operand.format_address(rows > 1, slices > 1) for operand in operands), width)
    block = body if isinstance(body, tuple) else (body,)
    for variable, count in ("y", rows), ("z", slices):
        if count > 1:
            block = (Loop(variable, count, block),)
    return block


def make_locator(
    pointer: str, origin: int | Box, pitches: tuple[int | str, ...] = ()
) -> RowLocator:
    """With an offset, the memory is laid out as the storage, and `pointer` addresses that offset.
    With a box, the memory holds that box alone, at these pitches."""

    def locate_box(box: Box) -> Rows:
        if isinstance(origin, int):
            return make_array_rows(pointer, box, origin)
        x, y, z = origin.get_position(box.offset)
        return Rows(pointer, x, pitches[0], pitches[1], y, z)

    return locate_box
