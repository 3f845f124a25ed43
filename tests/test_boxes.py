"""The reference copy and the scanline compare, against plain NumPy."""

import numpy as np
import pytest
from box_support import (
    BAD_BOXES,
    LARGE_PAIRS,
    draw_box_pairs,
    generate_random_bytes,
    get_box_view,
    make_padded_box,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st

from clperf._ext import boxes
from clperf.model.geometry import Box, make_linear_box

masks = st.sampled_from([1, 2, 3, 4, 6, 12, 16]).flatmap(
    lambda size: st.just(b"\xff" * size) | st.binary(min_size=size, max_size=size)
)


def compute_reference_comparison(actual, actual_box, expected, expected_box, mask):
    difference = get_box_view(actual, actual_box) ^ get_box_view(expected, expected_box)
    z, y, byte = np.unravel_index(np.flatnonzero(difference), difference.shape)
    matters = difference[z, y, byte] & np.frombuffer(mask, np.uint8)[byte % len(mask)] != 0
    wrong = np.unique(np.stack([z, y, byte // len(mask)], axis=1)[matters], axis=0)[:, ::-1]
    if not len(wrong):
        return None
    return len(wrong), tuple(wrong[0]), tuple(wrong.min(axis=0)), tuple(wrong.max(axis=0))


def check_copy(target_box, source_box):
    target, source = (
        generate_random_bytes(target_box.end + 70, 1),
        generate_random_bytes(source_box.end, 2),
    )
    expected = target.copy()
    get_box_view(expected, target_box)[:] = get_box_view(source, source_box)
    boxes.copy(target, target_box, source, source_box)
    assert np.array_equal(target, expected)


def make_equal_memories(a, b):
    """Memories that agree within the boxes, and not in the gaps."""
    actual, expected = generate_random_bytes(a.end, 1), generate_random_bytes(b.end, 2)
    get_box_view(actual, a)[:] = get_box_view(expected, b)
    return actual, expected


def flip_bits(memory, box, count, seed):
    random = np.random.default_rng(seed)
    indices = tuple(random.integers(extent, size=count) for extent in box.size[::-1])
    get_box_view(memory, box)[indices] ^= 1 << random.integers(8, size=count, dtype=np.uint8)


@given(draw_box_pairs())
def test_a_copy_moves_the_box_and_nothing_else(pair):
    check_copy(*pair)


@pytest.mark.parametrize("pair", LARGE_PAIRS)
def test_a_large_copy_moves_the_box_and_nothing_else(pair):
    check_copy(*pair)


def test_boxes_of_one_memory_may_interleave():
    memory = generate_random_bytes(200)
    left, right, expected = Box(0, 5, 4, 2, 10, 100), Box(5, 5, 4, 2, 10, 100), memory.copy()
    get_box_view(expected, left)[:] = get_box_view(memory, right)
    boxes.copy(memory, left, memory, right)
    assert np.array_equal(memory, expected)


@given(st.data(), masks, st.sampled_from([0, 1, 2, 9, 3000]), seeds)
def test_compare_gives_the_count_the_first_and_the_bounds(data, mask, flips, seed):
    a, b = data.draw(draw_box_pairs(len(mask)))
    actual, expected = make_equal_memories(a, b)
    flip_bits(actual, a, flips, seed)
    arguments = actual, a, expected, b, mask
    assert boxes.compare(*arguments) == compute_reference_comparison(*arguments)


@pytest.mark.parametrize(("a", "b"), LARGE_PAIRS[:3] + LARGE_PAIRS[6:8])
def test_threads_agree_on_a_comparison(a, b):
    mask = next(b"\x7f" * size for size in (7, 3, 1) if a.width % size == 0)
    actual, expected = make_equal_memories(a, b)
    arguments = actual, a, expected, b, mask
    assert boxes.compare(*arguments) is None
    actual[a.end - 1] ^= 1
    assert boxes.compare(*arguments) == compute_reference_comparison(*arguments) is not None
    for flips in (1, 5, 5000):
        flip_bits(actual, a, flips, flips)
        assert boxes.compare(*arguments) == compute_reference_comparison(*arguments)
    get_box_view(actual, a)[:] = ~get_box_view(expected, b)
    last = a.width // len(mask) - 1, a.rows - 1, a.slices - 1
    assert boxes.compare(*arguments) == (a.volume // len(mask), (0, 0, 0), (0, 0, 0), last)


def test_compare_checks_every_byte_of_a_long_row():
    box = make_linear_box(16384 + 4096 + 100)
    actual, expected = make_equal_memories(box, box)
    for x in range(box.width):
        actual[x] ^= 1 << x % 8
        assert boxes.compare(actual, box, expected, box) == (1, *[(x, 0, 0)] * 3)
        actual[x] = expected[x]


@pytest.mark.parametrize(
    "far",
    [make_padded_box((9, 2, 2), (1 << 32) - 4), make_padded_box((9, 2, 2), 1, 1 << 31, 77)],
    ids=str,
)
def test_offsets_and_pitches_pass_4_gib(far, tmp_path):
    sparse, near = (
        np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=far.end),
        make_padded_box(far.size),
    )
    data, back = generate_random_bytes(near.end), np.zeros(near.end, np.uint8)
    boxes.copy(sparse, far, data, near)
    boxes.copy(back, near, sparse, far)
    assert get_box_view(sparse, far).tobytes() == data.tobytes() == back.tobytes()
    sparse[-1] ^= 1
    assert boxes.compare(sparse, far, data, near) == (1, *[(8, 1, 1)] * 3)
    (tmp_path / "sparse").unlink()


@pytest.mark.parametrize("loop", [boxes.copy, boxes.compare])
@pytest.mark.parametrize("bad", BAD_BOXES, ids=str)
def test_a_bad_box_is_refused_at_either_end(loop, bad):
    small, large = np.zeros(100, np.uint8), np.ones(1000, np.uint8)
    good = make_padded_box(bad.size)
    for arguments in (small, bad, large, good), (large, good, small, bad):
        with pytest.raises(ValueError, match="Box"):
            loop(*arguments)
    assert not small.any() and large.all()


@given(draw_box_pairs())
def test_memory_one_byte_short_is_refused(pair):
    a, b = pair
    first, second = make_equal_memories(a, b)
    for loop in boxes.copy, boxes.compare:
        for arguments in (first[:-1], a, second, b), (first, a, second[:-1], b):
            with pytest.raises(ValueError, match="does not fit"):
                loop(*arguments)


def test_other_misuse_is_refused():
    a, b = np.zeros((2, 64), np.uint8)
    for loop in boxes.copy, boxes.compare:
        with pytest.raises(ValueError, match="differ in size"):
            loop(a, make_padded_box((4, 2, 1)), b, make_padded_box((2, 4, 1)))
        with pytest.raises(ValueError, match="contiguous"):
            loop(a[::2], make_linear_box(8), b, make_linear_box(8))
    for mask in b"", b"\xff" * 3:
        with pytest.raises(ValueError, match="whole number of pixels"):
            boxes.compare(a, make_linear_box(8), b, make_linear_box(8), mask)
    with pytest.raises(BufferError):
        boxes.copy(bytes(8), make_linear_box(8), b, make_linear_box(8))
