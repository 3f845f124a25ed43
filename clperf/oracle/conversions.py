"""The other reading of a fill's or a kernel's conversion. It is computed only after a mismatch."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from clperf._ext.pattern import Content
from clperf.model.formats import Format
from clperf.model.geometry import Box
from clperf.oracle.state import Conversion, ExpectedState, encode_colours, get_codec, render_box


class LooseBounds:
    """What the allocation may hold under the other reading of its last write's conversion."""

    def __init__(self, state: ExpectedState, conversion: Conversion, format: Format) -> None:
        self._state, self._conversion, self._format = state, conversion, format
        self.note, self._box = conversion.note, state.writes[-1].box
        # A fill converts one colour, so it must give all its pixels one value.
        self.fill_pixel_count = self._box.volume // format.size * (self.note == "fill_conversion")
        self._accepted_count = 0
        self._fill_values: set[bytes] = set()

    @cached_property
    def contents(self) -> tuple[Content, Content]:
        """The lower and upper bounds."""
        state, box = self._state, self._box
        data = encode_colours(self._conversion, self._format, box, self.note)
        assert state.upper and data.upper
        return (
            state.after.apply_patch(box, data.content, data.box),
            state.upper.apply_patch(box, data.upper, data.box),
        )

    def apply_tolerance(
        self, box: Box, actual: NDArray[np.uint8], expected: NDArray[np.uint8]
    ) -> None:
        """Copies into `expected` each wrong pixel of `actual` that the bounds allow."""
        format, mask = self._format, np.frombuffer(self._format.mask, np.uint8)

        def find_differences(other: NDArray[np.uint8]) -> NDArray[np.bool_]:
            return np.asarray(((actual ^ other).reshape(-1, format.size) & mask).any(axis=1))

        low, high = (render_box(content, box) for content in self.contents)
        get_codec(format).apply_tolerance(actual, low, high)
        # A pixel that still holds its poison was never written, whatever its bounds.
        is_written = find_differences(render_box(self._state.before, box))
        is_accepted = find_differences(expected) & ~find_differences(low) & is_written
        pixels = actual.reshape(-1, format.size)[is_accepted]
        expected.reshape(-1, format.size)[is_accepted] = pixels
        self._accepted_count += len(pixels)
        if self.fill_pixel_count and len(pixels):
            pixels &= mask
            self._fill_values |= {pixels.min(axis=0).tobytes(), pixels.max(axis=0).tobytes()}

    @property
    def is_consistent(self) -> bool:
        """Whether the pixels that it accepted can be the result of one conversion."""
        is_uniform = self._accepted_count == self.fill_pixel_count and len(self._fill_values) == 1
        return is_uniform or not self.fill_pixel_count


def make_loose_bounds(state: ExpectedState) -> LooseBounds | None:
    conversion, format = state.writes and state.writes[-1].conversion, state.allocation.format
    return LooseBounds(state, conversion, format) if conversion and format else None
