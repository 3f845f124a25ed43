"""The verifier on bytes that the tests damage themselves."""

import numpy as np
import pytest

from clperf.model.failures import MismatchError
from clperf.model.geometry import Chunk, make_linear_box
from clperf.model.ids import split_id
from clperf.oracle.expected import Oracle
from clperf.oracle.state import render_box
from clperf.oracle.verifier import Verifier
from clperf.suites import SUITES

COPY = "image.copy:format={},src=2d.40x30,dst=2d.50x20,from=5x6x0,to=7x8x0,region=10x9x1"


def compute_states(case, sample=0):
    name, row = split_id(case)
    return (
        Oracle(1, specials=False)
        .compute_expected(SUITES[name].build(SUITES[name].parse_row(row)), sample)
        .states
    )


def render_pixels(content, image):
    return render_box(content, image.get_box()).reshape(
        image.shape.extent[1], -1, image.format.size
    )


def verify_image(expected, actual, earlier=()):
    verifier, box = Verifier(lambda _: earlier), expected.allocation.get_box()
    verifier.verify_chunks(expected, [Chunk(box, actual.ravel(), box, 0)], box.volume)
    return verifier


@pytest.fixture
def copy():
    states = compute_states(COPY.format("rgba.unorm_int8"))
    dst = states["dst"]
    return (
        dst,
        render_pixels(states["src"].after, states["src"].allocation),
        render_pixels(dst.after, dst.allocation),
    )


def test_the_expected_copy_is_numpys_and_every_byte_is_poisoned(copy):
    dst, source, after = copy
    plain = render_pixels(dst.base, dst.allocation)
    plain[8:17, 7:17] = source[6:15, 5:15]
    assert (after == plain).all()
    assert (render_pixels(dst.before, dst.allocation) != after)[8:17, 7:17].all()
    assert verify_image(dst, after).verified == 50 * 20 * 4


def test_a_shifted_copy_is_traced_and_measured(copy):
    dst, source, actual = copy
    actual[8:17, 7:17] = source[6:15, 4:14]
    with pytest.raises(MismatchError, match=r"came from source \(x−1, y\)") as caught:
        verify_image(dst, actual)
    mismatch = caught.value.mismatch
    assert (mismatch.first, mismatch.count, mismatch.low, mismatch.high) == (
        (7, 8, 0),
        90,
        (7, 8, 0),
        (16, 16, 0),
    )
    assert mismatch.actual == source[6, 4].tobytes().hex(" ")
    assert mismatch.picture[8] == "." * 7 + "#" * 10 + "." * 33


def test_far_bytes_are_traced(copy):
    dst, source, actual = copy
    actual[9, 8:12] = source[25, 30:34]
    with pytest.raises(MismatchError, match=r"elsewhere in the source: pixel \(30, 25, 0\)"):
        verify_image(dst, actual)


def test_the_last_samples_bytes_are_stale(copy):
    earlier, _, actual = copy
    dst = compute_states(COPY.format("rgba.unorm_int8"), 1)["dst"]
    now = render_pixels(dst.after, dst.allocation)
    now[10, 7:17] = actual[10, 7:17]
    with pytest.raises(MismatchError, match="stale"):
        verify_image(dst, now, [earlier.after])


def test_comparing_too_little_is_no_pass(copy):
    with pytest.raises(MismatchError, match="compared too little"):
        Verifier().verify_chunks(copy[0], [], 4000)


@pytest.mark.parametrize(("bit", "matters"), [(0x80, False), (0x40, True)])
def test_only_padding_bits_may_differ(bit, matters):
    dst = compute_states(COPY.format("rgb.unorm_short_555"))["dst"]
    actual = render_pixels(dst.after, dst.allocation)
    actual[9, 9, 1] ^= bit
    if matters:
        with pytest.raises(MismatchError, match="one bit is flipped"):
            verify_image(dst, actual)
    else:
        assert not verify_image(dst, actual).notes


def test_gaps_in_host_memory_get_no_tolerance():
    case = "image.read:format=rgb.unorm_short_555,image=2d.8x8,at=0x0x0,region=8x8x1,host=pageable"
    dst = compute_states(case + ",host_pad=2x0")["dst"]
    whole = make_linear_box(dst.allocation.storage)
    actual = render_box(dst.after, whole)
    actual[dst.allocation.start + 17] ^= np.uint8(0x80)
    with pytest.raises(MismatchError, match="outside the region"):
        Verifier().verify_chunks(dst, [Chunk(whole, actual, whole)], whole.volume)


@pytest.mark.parametrize(("format", "step"), [("srgba", 1), ("srgba", 2), ("rgba", 1)])
def test_only_an_srgb_fill_may_store_the_neighbour_of_an_exact_colour(format, step):
    case = f"image.fill:format={format}.unorm_int8,image=2d.4x4,at=0x0x0,region=4x4x1"
    dst = compute_states(case)["dst"]
    actual = render_pixels(dst.after, dst.allocation)
    actual[..., 1] += step
    if (format, step) == ("srgba", 1):
        assert verify_image(dst, actual).notes == {"fill_conversion"}
    else:
        with pytest.raises(MismatchError, match="converted wrongly"):
            verify_image(dst, actual)
