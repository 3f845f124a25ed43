"""Sweeps, cliffs and rankings, on curves whose answers are known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import (
    MiB,
    make_buffer_id,
    make_gpu_sweeps,
    make_image_copy_id,
    make_result,
    make_sweep,
    make_timed_result,
)

from clperf.report import advice
from clperf.report.sweeps import build_curves, summarize_sweeps


def list_cliffs(results):
    return [
        (cliff.axis, cliff.slow.result.id) for cliff in advice.find_cliffs(build_curves(results))
    ]


def list_rankings(results):
    return {
        ranking.transfer: [
            (method.point.result.id, round(method.factor or 1, 1)) for method in ranking.methods
        ]
        for ranking in advice.rank_methods(build_curves(results))
    }


@given(peak=st.floats(1e9, 1e12), latency=st.floats(1e-6, 1e-5))
def test_a_sweep_recovers_latency_peak_and_half_peak_size(peak, latency):
    (summary,) = summarize_sweeps(
        build_curves(make_sweep("buffer.copy", peak, latency=latency)[::-1])
    )
    assert summary.latency == pytest.approx(latency, rel=0.01)
    assert summary.peak.rate == pytest.approx(peak, rel=0.01)
    assert summary.half_peak_size == pytest.approx(latency * peak, rel=0.03)


def test_a_sweep_claims_nothing_about_sizes_it_lacks():
    (large,) = summarize_sweeps(build_curves(make_sweep("buffer.copy", 1e9)[-4:]))
    assert (large.latency, large.half_peak_size) == (None, None)
    (small,) = summarize_sweeps(build_curves(make_sweep("buffer.copy", 1e12)[:6]))
    assert small.half_peak_size is None  # Its rate is still climbing, so the peak is unknown.
    assert summarize_sweeps(build_curves(make_sweep("buffer.copy", 1e9)[-3:])) == []


def test_a_path_keeps_every_axis_but_size():
    part = make_image_copy_id(4 * MiB).replace("region=1024x1024", "region=1x1024")
    results = [
        *make_gpu_sweeps(),
        *make_sweep("buffer.copy", 1e9, device="other"),
        make_timed_result(make_image_copy_id(MiB, kind="3d"), MiB, 1e9),
        make_timed_result(part, 4096, 1e9),
        make_result("buffer.fill:size=1", "wrong", mode="run", payload=1),
    ]
    assert sorted(map(len, build_curves(results).values())) == [1, 1, 14] + [16] * 7


def test_it_finds_the_best_ways_on_a_discrete_gpu():
    assert list_rankings(make_gpu_sweeps()) == {
        "from host to device": [
            ("buffer.write:size=1GiB,host=pinned", 1),
            ("buffer.write:size=1GiB,host=pageable", 6.2),
        ],
        "from device to host": [
            ("buffer.read:size=1GiB,host=pinned", 1),
            ("buffer.read:size=1GiB,host=pageable", 4.0),
        ],
        "on the device": [
            ("buffer.copy:size=1GiB", 1),
            ("buffer.kernel:size=1GiB,width=uint", 1.2),
            ("buffer.copy:size=256MiB", 1),
            (make_image_copy_id(256 * MiB), 3.5),
        ],
    }
    assert list_cliffs(make_gpu_sweeps()) == []


@pytest.mark.parametrize(
    "other",
    [
        make_timed_result(make_image_copy_id(64 * MiB), 64 * MiB, 1e9),
        make_timed_result(make_image_copy_id(256 * MiB), 256 * MiB, 1e9, clock="wall"),
        make_timed_result(make_image_copy_id(256 * MiB), 256 * MiB, 1e9, device="other"),
        make_timed_result("buffer.copy:size=256MiB,cache=cold", 256 * MiB, 1e9),
        make_timed_result("buffer.kernel:size=256MiB,offset=1", 256 * MiB, 1e9),
        make_timed_result("host.copy:size=256MiB", 256 * MiB, 1e9),
    ],
    ids=["size", "clock", "device", "cache", "alignment", "host"],
)
def test_unlike_work_is_not_ranked(other):
    assert (
        list_rankings([make_timed_result("buffer.copy:size=256MiB", 256 * MiB, 9e9), other]) == {}
    )


@pytest.mark.parametrize(
    ("verb", "transfer", "region", "size"),
    [
        ("write", "from host to device", (1920, 1080), 8294400),
        ("read", "from device to host", (64, 64), 16384),
    ],
    ids=["frame", "tile"],
)
def test_rects_and_tiles_are_ranked(verb, transfer, region, size):
    width, height = region
    image = f"image.{verb}:image=2d.1920x1080,at=0x0x0,region={width}x{height}x1,host_pad=128x0"
    rect = f"buffer.rect:op={verb},region={4 * width}x{height}x1,src_pitch=8192x0"
    results = [make_timed_result(image, size, 1e9), make_timed_result(rect, size, 3e9)]
    assert list_rankings(results) == {transfer: [(rect, 1), (image, 3)]}


def test_a_gap_within_the_noise_is_not_called_real():
    ways = {"pinned": 10e9, "pageable": 9.5e9, "svm": 5e9}
    results = [
        make_timed_result(f"buffer.write:size=1MiB,host={host}", MiB, rate, noise=0.05)
        for host, rate in ways.items()
    ]
    (ranking,) = advice.rank_methods(build_curves(results))
    assert [method.distinct for method in ranking.methods] == [False, False, True]


@pytest.mark.parametrize("bad", [[64], [16 * MiB], [16 * MiB, 64 * MiB]])
def test_a_dip_in_a_sweep_is_one_cliff(bad):
    results = make_sweep("buffer.copy", 50e9, slowdown=lambda size: 3 if size in bad else 1)
    ((axis, case),) = list_cliffs(results)
    assert axis == "size"
    assert case in [make_buffer_id("buffer.copy", size) for size in bad]


def test_leaving_a_cache_is_no_cliff_but_a_collapse_is():
    caches = make_sweep(
        "buffer.copy", 200e9, slowdown=lambda n: 4 ** ((n > 4 * MiB) + (n > 64 * MiB))
    )
    assert list_cliffs(caches) == []
    collapse = make_sweep("buffer.copy", 200e9, slowdown=lambda size: 30 if size > 64 * MiB else 1)
    assert list_cliffs(collapse) == [("size", "buffer.copy:size=256MiB")]


@pytest.mark.parametrize("noise_options", [{"noise": 0.4}, {"processes": 1}])
def test_a_dip_that_may_be_noise_is_no_cliff(noise_options):
    dip = make_sweep(
        "buffer.copy", 50e9, slowdown=lambda size: 3 if size == 16 * MiB else 1, **noise_options
    )
    assert list_cliffs(dip) == []


def test_a_slow_alignment_is_a_cliff_even_where_most_are_slow():
    rates = {"": 12e9, ",align=64": 12e9, ",align=1": 1e9, ",align=4": 2e9, ",align=16": 3e9}
    results = [
        make_timed_result(f"buffer.read:size=1MiB{axis}", MiB, rate) for axis, rate in rates.items()
    ]
    assert list_cliffs(results) == [
        ("alignment", f"buffer.read:size=1MiB,align={align}") for align in (1, 4, 16)
    ]


def test_a_slow_format_or_kind_is_a_cliff_and_a_fast_one_shames_nobody():
    formats = {
        "rgba.unorm_int8": 10e9,
        "r.float": 10e9,
        "rg.half_float": 90e9,
        "bgra.unorm_int8": 1e9,
    }
    results = [
        make_timed_result(make_image_copy_id(MiB, name), MiB, rate)
        for name, rate in formats.items()
    ]
    results.append(make_timed_result(make_image_copy_id(MiB, kind="3d"), MiB, 2e9))
    results.append(make_timed_result(make_image_copy_id(64, "argb.unorm_int8"), 64, 1e6))
    assert list_cliffs(results) == [
        ("format", make_image_copy_id(MiB, "bgra.unorm_int8")),
        ("kind", make_image_copy_id(MiB, kind="3d")),
    ]
