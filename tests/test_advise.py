"""`advise`: the methods of a transfer, their intervals, and their ranking on a real driver."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from layer import make_fault_environment
from scipy import stats
from support import DEVICE, invoke_clperf

import clperf
from clperf.model.ids import split_id
from clperf.model.operations import Transfer
from clperf.report.ranking import compute_median_interval
from clperf.suites import SUITES
from clperf.suites.methods import list_methods, parse_transfer

NO_OPTIONS = dict.fromkeys(["size", "extent", "format", "pitch", "region", "origin"])


def make_transfer(direction, **options):
    return parse_transfer(direction, **NO_OPTIONS | {"in_flight": 1} | options)


def list_suite_names(direction, **options):
    return {
        split_id(method.case)[0] for method in list_methods(make_transfer(direction, **options))
    }


def test_a_pitched_frame_has_image_rect_and_linear_methods():
    names = list_suite_names("upload", extent="1920x1080", pitch="8KiB")
    assert names == {"image.write", "image.map", "buffer.rect", "buffer.write", "buffer.map"}


def test_a_tile_has_no_linear_method_and_plain_bytes_have_no_other():
    tile = list_suite_names("download", extent=(1920, 1080), region="256 X 256")
    assert tile == {"image.read", "image.map", "buffer.rect"}
    assert list_suite_names("copy", size="1MiB") == {"buffer.copy", "buffer.kernel"}


@st.composite
def draw_transfer(draw):
    direction = draw(st.sampled_from(["upload", "download", "copy"]))
    extent = tuple(draw(st.lists(st.integers(1, 9), min_size=1, max_size=3)))
    region = tuple(draw(st.just(length) | st.integers(1, length)) for length in extent)
    origin = tuple(draw(st.integers(0, a - b)) for a, b in zip(extent, region, strict=True))
    pitch = None if direction == "copy" else 4 * (region[0] + draw(st.integers(0, 2)))
    options = {"extent": extent, "region": region, "origin": origin, "pitch": pitch}
    return make_transfer(direction, in_flight=draw(st.integers(1, 2)), **options)


@given(draw_transfer())
def test_every_method_moves_the_transfers_bytes_at_its_pitch(transfer):
    methods = list_methods(transfer)
    assert len({method.label for method in methods}) == len(methods)
    for method in methods:
        name, row = split_id(method.case)
        program = SUITES[name].build(SUITES[name].parse_row(row))
        copies = [operation for operation in program.operations if isinstance(operation, Transfer)]
        end = copies[0].src if transfer.direction == "upload" else copies[0].dst
        box, row_count = copies[0].get_box(end), transfer.region[1] * transfer.region[2]
        assert len(copies) == transfer.in_flight
        if box.volume != transfer.size:
            assert "padding" in method.remarks[0]
        if transfer.direction == "copy":
            assert box.volume == transfer.size
        else:
            assert box.end - box.offset == transfer.pitch * (row_count - 1) + transfer.row_size


@pytest.mark.parametrize(
    ("direction", "options", "message"),
    [
        ("uplaod", {"size": 4}, "upload"),
        ("upload", {}, "either a size or an extent"),
        ("upload", {"size": 4, "pitch": 8}, "need an extent"),
        ("upload", {"extent": "64x64", "pitch": 64}, "in bytes: it must be at least a row's 256"),
        ("upload", {"extent": "64x64", "pitch": 257}, "multiple of the pixel size"),
        ("upload", {"extent": "64x64", "origin": "64x0"}, "leaves extent 64x64x1"),
        ("upload", {"extent": "0x64"}, "at least 1"),
        ("upload", {"extent": "64x64", "region": 0}, "at least 1"),
        ("upload", {"extent": (1 << 30,) * 3}, "extent .* has more than 1024TiB"),
        ("upload", {"extent": "64x64", "format": "RGBA"}, "did you mean 'rgba.unorm_int8'"),
        ("upload", {"size": 4, "in_flight": 17}, "the most is 16"),
        ("copy", {"extent": "64x64", "pitch": 256}, "no pitch"),
        ("copy", {"size": 4, "shard": (1, 2)}, "takes no shard"),
    ],
)
def test_a_bad_transfer_is_refused_by_its_cause(direction, options, message):
    with pytest.raises(clperf.UsageError, match=message):
        clperf.advise(direction, **options)


@pytest.mark.parametrize("count", [1, 2, 5, 6, 9, 20, 1000])
def test_an_interval_is_the_narrowest_with_95_percent_confidence(count):
    low, high, confidence = compute_median_interval(range(count)[::-1])
    assert high == count - 1 - low
    assert confidence == pytest.approx(1 - 2 * stats.binom.cdf(low, count, 0.5))
    assert (confidence >= 0.95) == (count >= 6)
    assert 1 - 2 * stats.binom.cdf(low + 1, count, 0.5) < 0.95


def test_a_method_that_the_driver_slows_ranks_last():
    env = make_fault_environment("delay_copy=20")
    advice = clperf.advise("copy", size=6, rounds=1, device=DEVICE, env=env)
    *others, last = advice.methods
    assert advice.passed and others[0].factor == 1
    assert (last.result.id, last.distinct) == ("buffer.copy:size=6", False)
    assert last.seconds >= 0.02 and last.bytes_per_second == 6 / last.seconds


def test_a_method_with_wrong_data_fails_and_is_not_ranked():
    tile = (
        "download --extent 64x64 --region 16x16 --origin 48x48 --pitch 128 --in-flight 2 --rounds 2"
    )
    env = make_fault_environment("read_rect_gap")
    process = invoke_clperf("advise", *tile.split(), "--device", DEVICE, env=env)
    table, _, defects = process.stdout.partition("FAILED buffer.rect")
    assert process.returncode == 1 and defects
    assert "Fastest way to download 16x16 of 64x64" in table
    assert "the application works in pinned memory" in " ".join(table.split())
    assert "image.read 2d pinned queues=2" in table and "buffer.rect" not in table
