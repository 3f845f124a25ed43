"""Mip sizes and offsets, against plain Python."""

from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clperf._ext.mips import compute_level_extent, compute_level_offset

lengths = st.integers(1, 70) | st.integers(1, 1 << 24)
extents = st.tuples(lengths, lengths, lengths)


def compute_reference_levels(extent, shrinking, count):
    for _ in range(count):
        yield extent
        extent = (*(max(length // 2, 1) for length in extent[:shrinking]), *extent[shrinking:])


@given(extents, st.integers(1, 3))
def test_each_level_halves_all_but_the_layers(extent, shrinking):
    levels = [compute_level_extent(extent, shrinking, level) for level in range(64)]
    assert levels == list(compute_reference_levels(extent, shrinking, 64))


@given(extents, st.integers(1, 3), st.integers(0, 63), st.integers(1, 16))
def test_an_offset_is_the_sum_of_the_levels_before_it(extent, shrinking, level, pixel):
    right = pixel * sum(map(prod, compute_reference_levels(extent, shrinking, level)))
    if right < 2**63:
        assert compute_level_offset(extent, shrinking, level, pixel) == right
    else:
        with pytest.raises(OverflowError):
            compute_level_offset(extent, shrinking, level, pixel)


def test_worked_examples():
    assert compute_level_offset((5, 3, 2), 2, 3, 4) == (5 * 3 + 2 * 1 + 1 * 1) * 2 * 4
    assert compute_level_offset((32768, 32768, 1), 2, 2, 16) == (16 + 4) << 30


@pytest.mark.parametrize(
    ("extent", "levels"), [((1 << 32, 1 << 32, 1), 1), ((3 << 61, 1, 1), 2), ((1 << 63, 1, 1), 1)]
)
def test_a_size_past_63_bits_raises(extent, levels):
    with pytest.raises(OverflowError):
        compute_level_offset(extent, 3, levels, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        *((extent, 2, 0) for extent in [(0, 1, 1), (1, -1, 1), (1, 1, 0), (4, 4)]),
        *(((4, 4, 4), *rest) for rest in [(0, 0), (4, 0), (2, -1), (2, 64)]),
    ],
)
def test_bad_arguments_raise(arguments):
    with pytest.raises(ValueError):
        compute_level_extent(*arguments)
    with pytest.raises(ValueError):
        compute_level_offset(*arguments, 4)


def test_a_pixel_has_a_size():
    with pytest.raises(ValueError, match="pixel size"):
        compute_level_offset((4, 4, 1), 2, 1, 0)
