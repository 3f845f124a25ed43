"""What one root allocation holds before a program, during it, and after it."""

from functools import cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from clperf._ext.pattern import Content, make_repeated
from clperf._ext.pixels import Codec
from clperf.model.formats import Format
from clperf.model.geometry import Box, make_packed_box
from clperf.model.objects import Allocation
from clperf.model.operations import COLOUR_SIZE
from clperf.model.results import Note

# Poison is the expected bytes XOR this, so that every byte left unwritten is wrong by a lot.
POISON = 0xA5


class Data(Struct, frozen=True):
    """A box of bytes, as an operation reads or writes it."""

    content: Content
    box: Box
    # After a conversion, each channel may lie anywhere from `content` to `upper`.
    upper: Content | None = None
    undefined: Content | None = None  # 0xFF for each byte that may hold anything, else 0.


class Source(Struct, frozen=True):
    """Where the bytes of a write came from, for the diagnosis."""

    state: "ExpectedState"
    content: Content
    box: Box
    level: int


class Conversion(Struct, frozen=True):
    """The colours that a fill or a kernel writes."""

    codec: Codec
    colours: Data  # A fill has only one.
    note: Note  # Of the other reading of its rules.


class Write(Struct, frozen=True):
    operation_index: int
    level: int
    box: Box
    data: Data
    source: Source | None = None  # If it is a plain copy.
    converted: Source | None = None  # If a kernel read it from an image.
    family: str = ""  # Of the format that it converts to or from.
    conversion: Conversion | None = None  # If its rules have another reading.


@cache
def get_codec(format: Format) -> Codec:
    return Codec(format.size, format.channels)


def render_box(content: Content, box: Box) -> NDArray[np.uint8]:
    memory = np.empty(box.volume, np.uint8)
    content.write(box, memory, make_packed_box(box.size))
    return memory


def make_data(box: Box, low: NDArray[np.uint8], high: NDArray[np.uint8] | None = None) -> Data:
    """Fills a box of this size with the arrays, repeated if they are shorter."""
    upper = None if high is None else make_repeated(box.volume, high)
    return Data(make_repeated(box.volume, low), make_packed_box(box.size), upper)


def encode_colours(
    conversion: Conversion, format: Format, box: Box, note: Note | None = None
) -> Data:
    """The bounds of the pixels in `box`; with `note`, those of that reading."""
    colours = render_box(conversion.colours.content, conversion.colours.box)
    low, high = np.empty((2, len(colours) // COLOUR_SIZE * format.size), np.uint8)
    conversion.codec.encode(colours, low, high, note)
    return make_data(box, low, high)


def make_undefined_data(box: Box) -> Data:
    ones = make_repeated(box.volume, b"\xff")
    return Data(ones, make_packed_box(box.size), None, ones)


class ExpectedState(Struct, eq=False):
    allocation: Allocation
    key: int
    base: Content  # The allocation's own pattern.
    before: Content
    after: Content  # So far, while the oracle is still applying operations.
    upper: Content | None = None
    undefined: Content | None = None
    # The levels and boxes outside which `before` and `after` are `base`.
    changed: list[tuple[int, Box]] = []
    writes: list[Write] = []
    accessed: list[Box] = []
    backing: Content | None = None  # The host memory that it is created from, if not `before`.

    def initialize_box(self, level: int, box: Box, data: Data, flip: int = 0) -> None:
        """Before any operation is applied."""
        self.before = self.after = self.before.apply_patch(box, data.content, data.box, flip)
        self.changed.append((level, box))

    def read_box(self, box: Box) -> Data:
        return Data(self.after, box, self.upper, self.undefined)

    def apply_write(self, write: Write) -> None:
        box, data = write.box, write.data
        # Poison would change the result of an earlier read, and is useless under a write.
        if not data.undefined and not box.overlaps_any(self.accessed):
            self.before = self.before.apply_patch(box, data.content, data.box, POISON)
            self.accessed.append(box)
        elif data.undefined is not data.content:
            self.accessed.append(box)
        if self.upper or data.upper:
            upper = self.upper or self.after
            self.upper = upper.apply_patch(box, data.upper or data.content, data.box)
        if self.undefined or data.undefined:
            zeros = make_repeated(max(self.base.size, data.box.end), b"\0")
            undefined = self.undefined or make_repeated(self.base.size, b"\0")
            self.undefined = undefined.apply_patch(box, data.undefined or zeros, data.box)
        self.after = self.after.apply_patch(box, data.content, data.box)
        self.changed.append((write.level, box))
        self.writes.append(write)

    def discard_writes(self) -> None:
        """The poison stays, so that any byte that is written is wrong."""
        self.after, self.upper, self.undefined, self.writes = self.before, None, None, []

    def find_write(self, offset: int) -> Write | None:
        """The last one that covers the byte at `offset`."""
        return next(
            (write for write in reversed(self.writes) if write.box.contains_offset(offset)), None
        )

    def get_state_before(self, operation_index: int) -> "ExpectedState":
        """With what that operation finds, poison included, as its `after`."""
        state = ExpectedState(self.allocation, self.key, self.base, self.before, self.before)
        state.accessed += [write.box for write in self.writes]  # They are poisoned already.
        for write in self.writes:
            if write.operation_index < operation_index:
                state.apply_write(write)
        return state
