"""Compares an allocation's actual bytes with the expected ones."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from clperf._ext import boxes
from clperf._ext.pattern import Content, make_repeated
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import MismatchError
from clperf.model.formats import Format
from clperf.model.geometry import Box, Chunk, make_linear_box, make_packed_box, split_box
from clperf.model.objects import Image
from clperf.model.results import Note
from clperf.oracle.conversions import make_loose_bounds
from clperf.oracle.mismatch import MismatchAccumulator
from clperf.oracle.state import ExpectedState, get_codec, render_box

# A mismatch is examined in parts of this size: whole pixels of any format, and little memory.
SLAB_SIZE = 3 << 20
Accumulators = dict[tuple[int | None, Box], MismatchAccumulator]  # By level and frame.


class _Differences:
    """Those of one allocation from its expected bytes, and from the other reading of them."""

    def __init__(self, state: ExpectedState) -> None:
        self.strict: Accumulators = {}
        self.loose: Accumulators = {}
        self.loose_bounds = make_loose_bounds(state)


class Verifier:
    """Counts the bytes that are right, and raises MismatchError for an allocation with others."""

    def __init__(self, get_earlier: Callable[[str], Iterable[Content]] = lambda _: ()) -> None:
        self.verified = 0
        self.notes: set[Note] = set()
        self._get_earlier = get_earlier  # What previous samples left in an allocation.

    def verify_chunks(self, state: ExpectedState, chunks: Iterable[Chunk], size: int) -> None:
        """`size` is how many bytes the chunks must add up to."""
        compared = undefined = 0
        differences = None
        for chunk in chunks:
            compared += chunk.box.volume
            if not state.after.matches(chunk.box, chunk.memory, chunk.memory_box):
                differences = differences or _Differences(state)
                self._compare_chunk(state, chunk, differences)
                if state.undefined:
                    undefined += int(np.count_nonzero(render_box(state.undefined, chunk.box)))
        if differences and differences.strict:
            self.notes.add(self._require_other_reading(state, differences))
        if compared != size:
            failure = Failure(FailureCode.INCOMPLETE_COMPARISON)
            raise MismatchError(failure, f"{compared} of {size} bytes")
        self.verified += compared - undefined

    def _require_other_reading(self, state: ExpectedState, differences: _Differences) -> Note:
        bounds = differences.loose_bounds
        if bounds and not differences.loose and bounds.is_consistent:
            return bounds.note
        first, *others = (differences.loose or differences.strict).values()
        error = first.make_error(self._get_earlier(state.allocation.name), bool(others))
        if bounds and not differences.loose:
            raise error.add_detail("the pixels of one fill differ from each other")
        raise error

    def _compare_chunk(self, state: ExpectedState, chunk: Chunk, differences: _Differences) -> None:
        """Pixels have tolerances; the gaps and guards around them, and buffers, have none."""
        allocation, exact = state.allocation, state.after
        for frame in get_pixel_boxes(state, chunk.level or 0):
            if chunk.level is not None:
                self._compare_pixels(state, exact, chunk, frame, allocation.format, differences)
                return
            if frame.offset < chunk.box.offset or frame.end > chunk.box.end:
                continue  # A mapped range of plain bytes. A readback gives the storage whole.
            in_memory = frame.shift_by(chunk.memory_box.offset - chunk.box.offset)
            pixels = Chunk(frame, chunk.memory, in_memory, 0)
            self._compare_pixels(state, state.after, pixels, frame, allocation.format, differences)
            exact = exact.apply_patch(
                frame, make_repeated(len(chunk.memory), chunk.memory), in_memory
            )
        frame = make_linear_box(allocation.size, allocation.start)
        self._compare_pixels(state, exact, chunk, frame, None, differences)

    def _compare_pixels(
        self,
        state: ExpectedState,
        content: Content,
        chunk: Chunk,
        frame: Box,
        format: Format | None,
        differences: _Differences,
    ) -> None:
        """Without a format, each byte is a pixel."""
        for origin, size in split_box(chunk.box, SLAB_SIZE):
            box, memory_box = (
                chunk.box.get_sub_box(origin, size),
                chunk.memory_box.get_sub_box(origin, size),
            )
            if content.matches(box, chunk.memory, memory_box):
                continue
            packed, actual = make_packed_box(size), np.empty(box.volume, np.uint8)
            expected = render_box(content, box)
            boxes.copy(actual, packed, chunk.memory, memory_box)
            if state.undefined:
                np.copyto(actual, expected, where=render_box(state.undefined, box).astype(bool))
            if format:
                self._apply_tolerance(state, box, format, actual, expected)
            mask, key = format.mask if format else b"\xff", (chunk.level, frame)
            bounds = differences.loose_bounds
            for accumulators in (differences.strict, differences.loose)[: 2 if bounds else 1]:
                if format and bounds and accumulators is differences.loose:
                    bounds.apply_tolerance(box, actual, expected)
                if not (difference := boxes.compare(actual, packed, expected, packed, mask)):
                    break
                if key not in accumulators:
                    accumulators[key] = MismatchAccumulator(state, chunk.level or 0, frame, format)
                accumulators[key].add_difference(box, actual, expected, *difference)

    def _apply_tolerance(
        self,
        state: ExpectedState,
        box: Box,
        format: Format,
        actual: NDArray[np.uint8],
        expected: NDArray[np.uint8],
    ) -> None:
        codec = get_codec(format)
        if state.upper:
            # Where they write, kernels and fills may make the allowed deviations without a note.
            written = render_box(state.before, box) != expected
            if not written.all():
                unwritten = np.where(written, expected, actual)
                self.notes |= codec.apply_tolerance(unwritten, expected, expected)
            codec.apply_tolerance(actual, expected, render_box(state.upper, box))
        else:
            self.notes |= codec.apply_tolerance(actual, expected, expected)


def get_pixel_boxes(state: ExpectedState, level: int = 0) -> list[Box]:
    """Where the allocation holds pixels: all of an image, and what was written to other memory."""
    allocation = state.allocation
    if isinstance(allocation, Image):
        return [allocation.get_box(level)]
    return list(dict.fromkeys(write.box for write in state.writes)) if allocation.format else []
