"""Boxes in plain NumPy, and strategies that draw them, for the tests of the compiled loops."""

import numpy as np
from hypothesis import strategies as st

from clperf.model.geometry import Box

# As in ext/walk.pxi. A row counts as at least a cache line towards the first.
PARALLEL_FROM, STREAM_FROM = 2 << 20, 32 << 20

seeds = st.integers(0, 2**32)
_gaps = st.just(0) | st.integers(0, 70)


def draw_sizes(pixel=1):
    widths = st.integers(1, 40) | st.integers(1, 5000 // pixel)
    return st.tuples(widths.map(lambda count: count * pixel), st.integers(1, 5), st.integers(1, 4))


def make_padded_box(size, offset=0, row_gap=0, slice_gap=0):
    width, rows, _ = size
    return Box(offset, *size, width + row_gap, (rows - 1) * (width + row_gap) + width + slice_gap)


def draw_boxes(size):
    """Any offset and pitches, down to slices that start right after the last row's last byte."""
    return st.builds(make_padded_box, st.just(size), _gaps, _gaps, _gaps)


def draw_box_pairs(pixel=1):
    return draw_sizes(pixel).flatmap(lambda size: st.tuples(draw_boxes(size), draw_boxes(size)))


def get_box_view(memory, box):
    strides = box.slice_pitch, box.row_pitch, 1
    return np.ndarray(box.size[::-1], np.uint8, memory, box.offset, strides)


def generate_random_bytes(size, seed=0):
    return np.random.PCG64(seed).random_raw(size // 8 + 1).view(np.uint8)[:size]


# On both sides of each threshold: one run, long rows, and rows of a few bytes.
LARGE_PAIRS = [
    *(
        (make_padded_box((threshold + more, 1, 1), 3), make_padded_box((threshold + more, 1, 1), 1))
        for threshold in (PARALLEL_FROM, STREAM_FROM)
        for more in (-1, 0, 77)
    ),
    (make_padded_box((1001, 700, 3), 5, 3, 9), make_padded_box((1001, 700, 3))),
    (make_padded_box((3, 9001, 4), 0, 1), make_padded_box((3, 9001, 4), 2, 2, 2)),
    (make_padded_box((4099, 2731, 3), 1, 2, 3), make_padded_box((4099, 2731, 3), 0, 7)),
]

# None of these lies properly within 100 bytes.
BAD_BOXES = [
    Box(0, 101, 1, 1, 101, 101),
    Box(1, 100, 1, 1, 100, 100),
    Box(101, 1, 1, 1, 1, 1),
    Box(-1, 4, 1, 1, 4, 4),
    Box(0, 0, 1, 1, 4, 4),
    Box(0, 4, 0, 1, 4, 4),
    Box(0, 4, 1, 0, 4, 4),
    Box(0, 4, 2, 1, 3, 8),
    Box(0, 4, 2, 1, 97, 200),
    Box(50, 4, 2, 1, -8, 8),
    Box(50, 4, 1, 2, 4, -8),
    Box(0, 4, 2, 2, 5, 8),
    Box(0, 4, 2, 2, 5, 92),
    Box(0, 4, 5, 1, 1 << 62, 0),  # The products wrap to zero in 64 bits.
    Box(0, 4, 1, 5, 4, 1 << 62),
    Box(2**63 - 1, 4, 1, 1, 4, 4),
    Box(0, 2**63 - 1, 1, 1, 2**63 - 1, 0),
    Box(1 << 64, 4, 1, 1, 4, 4),
]
