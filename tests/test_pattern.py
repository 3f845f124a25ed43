"""The data pattern and the contents built on it, against plain NumPy."""

import gc
import lzma
import zlib

import numpy as np
import pytest
from box_support import (
    BAD_BOXES,
    LARGE_PAIRS,
    draw_box_pairs,
    draw_boxes,
    draw_sizes,
    generate_random_bytes,
    get_box_view,
    make_padded_box,
)
from hypothesis import given
from hypothesis import strategies as st

from clperf._ext.pattern import locate_word, make_pattern, make_repeated
from clperf.model.geometry import make_linear_box
from clperf.oracle.state import render_box

GIB = 1 << 30
keys = st.integers(0, 2**64 - 1)
specials = st.integers(0, 5).flatmap(
    lambda count: st.binary(min_size=8 * count, max_size=8 * count)
)
# Just before the places where a 31-bit or 32-bit count of bytes or of words would wrap.
starts = st.sampled_from([0, *(count * GIB - 101 for count in (2, 4, 8, 16, 32, 1024))])


def compute_reference_pattern(start, end, key, specials=b""):
    first, last = start // 8, end // 8 + 1
    index = np.arange(2 * first, 2 * last, dtype=np.uint64)
    salt = (index >> 32).astype(np.uint32) * 0x9E3779B1 + (key >> 32)
    counter = index.astype(np.uint32) * 0x9E3779B1 + key % 2**32
    mixed = (counter ^ counter >> 16 ^ salt) * 0x85EBCA6B
    slots = (mixed ^ mixed >> 15).view(np.uint64)
    if specials:
        cycle, rest = np.divmod(np.arange(first, last) + (key >> 48), 29)
        values = np.frombuffer(specials, np.uint64)
        slots[rest == 0] = values[cycle[rest == 0] % len(values)]
    return slots.view(np.uint8)[start % 8 :][: end - start]


def check_content(content, reference, box, memory_box, start=0):
    """`plain` is the content from `start` on, and `box` counts from there too."""
    memory = generate_random_bytes(memory_box.end + 70)
    expected, moved = memory.copy(), box.shift_by(start)
    get_box_view(expected, memory_box)[:] = get_box_view(reference, box)
    streamed = memory.copy()
    content.write(moved, memory, memory_box)
    content.write(moved, streamed, memory_box, uncached=True)
    assert (streamed == memory).all()
    assert np.array_equal(memory, expected)
    assert content.matches(moved, memory, memory_box)
    middle = memory_box.get_sub_box([length // 2 for length in box.size], (1, 1, 1)).offset
    for offset in memory_box.offset, middle, memory_box.end - 1:
        memory[offset] ^= 0x10
        assert not content.matches(moved, memory, memory_box)
        memory[offset] ^= 0x10


@given(draw_box_pairs(), starts, keys, specials)
def test_any_box_of_a_pattern(pair, start, key, specials):
    end = start + pair[0].end
    check_content(
        make_pattern(end, key, specials),
        compute_reference_pattern(start, end, key, specials),
        *pair,
        start,
    )


@given(draw_box_pairs(), starts, st.integers(1, 130) | st.integers(2040, 2050))
def test_any_box_of_repeated_bytes(pair, start, period):
    data, end = generate_random_bytes(period, period), start + pair[0].end
    check_content(make_repeated(end, data), data[np.arange(start, end) % period], *pair, start)


@given(st.data(), keys, st.integers(1, 3))
def test_any_box_of_a_content_patched_again_and_again(data, key, patches):
    box, memory_box = data.draw(draw_box_pairs())
    layers = [data.draw(draw_box_pairs()) for _ in range(patches)]
    size = max(region.end for region in (box, *(target for target, _ in layers)))
    content, reference = make_pattern(size, key), compute_reference_pattern(0, size, key)
    for index, (target, source) in enumerate(layers):
        flip = data.draw(st.sampled_from([0, 0xA5]))
        content = content.apply_patch(target, make_pattern(source.end, index), source, flip)
        get_box_view(reference, target)[:] = (
            get_box_view(compute_reference_pattern(0, source.end, index), source) ^ flip
        )
    check_content(content, reference, box, memory_box)
    check_content(content, reference, make_linear_box(size), make_linear_box(size))


@given(st.data(), draw_sizes(), starts, starts)
def test_a_patch_may_lie_past_4_gib(data, size, start, source_start):
    target, source = data.draw(draw_boxes(size)), data.draw(draw_boxes(size))
    end, source_end = start + target.end + 9, source_start + source.end
    content = make_pattern(end, 1).apply_patch(
        target.shift_by(start),
        make_pattern(source_end, 2),
        source.shift_by(source_start),
    )
    reference = compute_reference_pattern(start, end, 1)
    get_box_view(reference, target)[:] = get_box_view(
        compute_reference_pattern(source_start, source_end, 2), source
    )
    check_content(
        content, reference, make_linear_box(len(reference)), make_linear_box(len(reference)), start
    )


@pytest.fixture(scope="module")
def large():
    size, data = max(box.end for box, _ in LARGE_PAIRS), bytes(range(24))
    patch = make_padded_box((5000, 30, 4), 1001, 7, 6_000_000)
    content = make_pattern(size, 7 << 60, data).apply_patch(
        patch, make_repeated(patch.volume, b"abc"), make_padded_box(patch.size)
    )
    reference = compute_reference_pattern(0, size, 7 << 60, data)
    get_box_view(reference, patch).flat = list(b"abc")
    return content, reference


@pytest.mark.parametrize("pair", LARGE_PAIRS)
def test_threads_and_streaming_make_the_same_bytes(large, pair):
    check_content(*large, *pair)


def test_matches_checks_every_byte():
    content, box = make_pattern(5000, 1), make_linear_box(5000)
    memory = render_box(content, box)
    for x in range(5000):
        memory[x] ^= 1 << x % 8
        assert not content.matches(box, memory, box)
        memory[x] ^= 1 << x % 8


@given(keys, st.integers(0, 2**32 - 1) | st.integers(2**32 - 9, 2**32 - 1))
def test_a_word_tells_where_it_came_from(key, index):
    word = render_box(make_pattern(16 * GIB, key), make_linear_box(4, 4 * index)).view(np.uint32)[0]
    assert locate_word(key, int(word)) == 4 * index


@pytest.mark.parametrize("key", [0, 0x0123456789ABCDEF])
def test_the_pattern_is_incompressible_and_never_repeats(key):
    content = make_pattern(64 * GIB, key)
    data = render_box(content, make_linear_box(1 << 18))
    assert len(np.unique(data.view(np.uint32))) == len(data) // 4
    # Memory compressors work on byte planes and on differences between neighbours.
    for form in data, data.reshape(-1, 4).T, np.diff(data.view(np.uint32)):
        for compress in zlib.compress, lambda raw: lzma.compress(raw, preset=1):
            assert len(compress(form.tobytes())) > 0.99 * len(data)
    others = [
        render_box(content, make_linear_box(len(data), count * GIB)) for count in (2, 4, 16, 32)
    ]
    others += [
        render_box(make_pattern(len(data), key ^ bit), make_linear_box(len(data)))
        for bit in (1, 1 << 32)
    ]
    for other in others:
        assert not (other.view(np.uint32) == data.view(np.uint32)).any()


def test_special_values_visit_every_place_in_a_wide_pixel():
    values = [bytes([byte]) * 8 for byte in range(13)]
    slots = render_box(make_pattern(1 << 14, 5, b"".join(values)), make_linear_box(1 << 14)).view(
        np.uint64
    )
    for value in values:
        assert set(np.flatnonzero(slots == int.from_bytes(value)) % 2) == {0, 1}


def test_a_content_keeps_its_parts_alive():
    content = make_pattern(9000, 1, bytes(range(8))).apply_patch(
        make_linear_box(4000),
        make_repeated(4000, generate_random_bytes(3000)),
        make_linear_box(4000),
    )
    before = render_box(content, make_linear_box(9000))
    gc.collect()
    litter = [np.zeros(size, np.uint8) for size in (8, 3000) * 50]
    assert content.matches(make_linear_box(9000), before, make_linear_box(9000)) and litter


@pytest.mark.parametrize("bad", BAD_BOXES, ids=str)
def test_a_bad_box_is_refused_at_either_end(bad):
    good, small, large = make_padded_box(bad.size), make_pattern(100, 1), make_pattern(1000, 2)
    for content, box, other, other_box in (small, bad, large, good), (large, good, small, bad):
        memory = np.zeros(other.size, np.uint8)
        for loop, second in (
            (content.write, memory),
            (content.matches, memory),
            (content.apply_patch, other),
        ):
            with pytest.raises(ValueError, match="Box"):
                loop(box, second, other_box)
        assert not memory.any()


def test_other_misuse_is_refused():
    content = make_pattern(64, 1)
    for message, misuse in (
        ("positive", lambda: make_pattern(0, 1)),
        ("positive", lambda: make_repeated(-1, b"a")),
        ("words of 8", lambda: make_pattern(8, 1, b"abc")),
        ("nothing to repeat", lambda: make_repeated(8, b"")),
        (
            "differ in size",
            lambda: content.write(make_linear_box(8), bytearray(64), make_linear_box(9)),
        ),
        (
            "differ in size",
            lambda: content.matches(make_linear_box(8), bytes(64), make_linear_box(9)),
        ),
        (
            "differ in size",
            lambda: content.apply_patch(make_linear_box(8), content, make_linear_box(9)),
        ),
    ):
        with pytest.raises(ValueError, match=message):
            misuse()
