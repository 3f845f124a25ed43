"""Accumulates the wrong bytes of one allocation, or one level of it, into a bug report."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from clperf._ext.pattern import Content
from clperf.model.failures import MismatchError
from clperf.model.formats import Format
from clperf.model.geometry import Box, Triple, make_linear_box
from clperf.model.results import Mismatch
from clperf.oracle.diagnosis import diagnose_mismatch
from clperf.oracle.state import ExpectedState, render_box

PICTURE_SIZE = (64, 32)
EVIDENCE_SIZE = 32  # Bytes of the first wrong run that the diagnosis looks at.
MAX_DRAWN_PIXELS = 100_000  # With more wrong pixels in a part, its bounding box is drawn.


def _to_triple(values: NDArray[np.int64]) -> Triple:
    return int(values[0]), int(values[1]), int(values[2])


class MismatchAccumulator:
    """Coordinates count from the corner of `frame`, in pixels if there is a format."""

    def __init__(self, state: ExpectedState, level: int, frame: Box, format: Format | None) -> None:
        self._state, self._level, self._frame, self._format = state, level, frame, format
        self._mask = np.frombuffer(format.mask if format else b"\xff", np.uint8)
        self._pixel = len(self._mask)
        self._extent = np.array(frame.size) // (self._pixel, 1, 1)
        self._cells = np.minimum(self._extent[:2], PICTURE_SIZE)
        self._picture = np.full(self._cells[::-1], ".")
        self._count = self._offset = 0
        self._evidence = b""
        self._corners: list[NDArray[np.int64]] = []
        for write in state.writes:
            if write.level == level:
                corners = map(self._get_position, (write.box.offset, write.box.end - 1))
                self._draw_box(next(corners), next(corners), "o")

    def _get_position(self, offset: int) -> NDArray[np.int64]:
        if self._format is None:  # Guard bytes lie outside the frame.
            return np.array((offset - self._frame.offset, 0, 0))
        x, y, z = self._frame.get_position(offset)
        return np.array((x // self._pixel, y, z))

    def _get_cell(self, axis: int, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        cells = self._cells[axis]
        scaled: NDArray[np.int64] = positions * cells // self._extent[axis]
        return scaled.clip(0, cells - 1)

    def _draw_box(self, low: NDArray[np.int64], high: NDArray[np.int64], mark: str) -> None:
        (left, right), (top, bottom) = (
            self._get_cell(n, np.array((low[n], high[n]))) for n in (0, 1)
        )
        self._picture[top : bottom + 1, left : right + 1] = mark

    def add_difference(
        self,
        box: Box,
        actual: NDArray[np.uint8],
        expected: NDArray[np.uint8],
        count: int,
        first: Triple,
        low: Triple,
        high: Triple,
    ) -> None:
        """Takes the result of `boxes.compare` for `box`, whose bytes are given without gaps."""
        shape = (box.slices, box.rows, -1, self._pixel)
        actual, expected, corner = (
            actual.reshape(shape),
            expected.reshape(shape),
            self._get_position(box.offset),
        )
        if not self._count:
            x, y, z = first
            self._offset = box.get_sub_box((x * self._pixel, y, z), (1, 1, 1)).offset
            run = np.s_[z, y, x : x + max(EVIDENCE_SIZE // self._pixel, 1)]
            matching = np.flatnonzero(~((actual[run] ^ expected[run]) & self._mask).any(axis=1))
            self._evidence = actual[run][: matching[0] if len(matching) else None].tobytes()
        self._count += count
        self._corners += [corner + low, corner + high]
        if count > MAX_DRAWN_PIXELS:
            self._draw_box(corner + low, corner + high, "#")
        else:
            _, ys, xs, _ = np.unravel_index(
                np.flatnonzero((actual ^ expected) & self._mask), actual.shape
            )
            self._picture[self._get_cell(1, ys + corner[1]), self._get_cell(0, xs + corner[0])] = (
                "#"
            )

    def make_error(self, earlier: Iterable[Content], has_other_parts: bool) -> MismatchError:
        state, pixel = self._state, make_linear_box(self._pixel, self._offset)
        bounds = [
            render_box(content, pixel).tobytes().hex(" ")
            for content in (state.after, state.upper)
            if content
        ]
        failure, detail = diagnose_mismatch(
            state, self._offset, self._evidence, self._pixel, earlier
        )
        mismatch = Mismatch(
            object=state.allocation.name,
            unit="pixel" if self._format else "byte",
            level=self._level,
            first=_to_triple(self._get_position(self._offset)),
            expected=" to ".join(dict.fromkeys(bounds)),
            actual=self._evidence[: self._pixel].hex(" "),
            count=self._count,
            low=_to_triple(np.min(self._corners, axis=0)),
            high=_to_triple(np.max(self._corners, axis=0)),
            extent=_to_triple(self._extent),
            diagnosis=f"{failure.cause}, {detail}" if detail else failure.cause,
            picture=tuple("".join(row) for row in self._picture),
        )
        first, count = mismatch.first, mismatch.count
        position = f"{first}, level {self._level}" if self._format else f"offset {first[0]}"
        parts = [
            detail,
            f"{count} wrong {mismatch.unit}{'s' * (count > 1)} in {mismatch.object}",
            f"the first, at {position}, is {mismatch.actual} and should be {mismatch.expected}",
            "other levels or gaps are wrong too" if has_other_parts else "",
        ]
        return MismatchError(failure, "; ".join(filter(None, parts)), mismatch)
