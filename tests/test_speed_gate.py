"""The default tolerance, stutter, and what an inconclusive verdict advises."""

import numpy as np
import pytest
from layer import make_fault_environment
from samples import make_device, make_result_file
from simulate import make_result_from_times
from support import DEVICE

import clperf
from clperf.model.errors import Exit
from clperf.verdict.policy import parse_policy

COPY, HOST = "buffer.copy:size=1MiB", "host.copy:size=1MiB"
PINNED_WRITE = "buffer.write:size=256MiB,host=pinned"
STRICT = parse_policy('tolerance = "5%"')


def make_times(seconds, noise=0.002, count=10):
    return (seconds * (1 + noise * (np.arange(count) % 5 - 2))).tolist()


def make_file(times, control_noise=None, device_type="gpu", started=1.8e9, **changes):
    results = [make_result_from_times(COPY, times, **changes)]
    if control_noise:
        results.append(make_result_from_times(HOST, make_times(1e-2, control_noise)))
    return make_result_file(results, [make_device(type=device_type)], started=started)


@pytest.mark.parametrize(
    ("added", "policy", "code"), [(1.5e-6, None, 0), (2.5e-6, None, 1), (1.5e-6, STRICT, 1)]
)
def test_under_2_microseconds_is_gated_only_by_a_written_tolerance(added, policy, code):
    base, new = make_file(make_times(1e-5)), make_file(make_times(1e-5 + added))
    assert clperf.compare(base, new, policy=policy).exit_code == code


@pytest.mark.parametrize(
    ("factor", "control_noise", "device_type", "policy", "code"),
    [
        (1.04, 0.05, "gpu", None, 0),
        (1.5, 0.05, "gpu", None, 1),
        (1.04, 0.05, "gpu", STRICT, 4),
        (1.04, 0.05, "cpu", None, 4),
        (1.04, 0.002, "gpu", None, 4),
        (1.04, None, "gpu", None, 4),
    ],
)
def test_the_default_tolerance_widens_only_for_a_gpu_on_a_noisy_host(
    factor, control_noise, device_type, policy, code
):
    base, new = (
        make_file(make_times(1e-2 * scale, 0.03), control_noise, device_type)
        for scale in (1, factor)
    )
    verdict = clperf.compare(base, new, policy=policy)
    assert verdict.exit_code == code
    assert ("a slowdown of 5% is not ruled out in 1 case" in verdict.summary) == (code == 0)


def test_a_noisy_new_driver_does_not_widen_its_own_tolerance():
    base, new = (make_file(make_times(1e-2, noise), 0.05) for noise in (0.002, 0.1))
    assert clperf.compare(base, new).exit_code == Exit.INCONCLUSIVE


@pytest.mark.parametrize("started", [1.8e9 + 1, 1.9e9], ids=["interleaved", "stored"])
def test_stutter_is_a_regression_though_the_median_is_the_same(started):
    times = make_times(1e-3)
    wall = tuple((seconds,) * 4 + (10 * seconds,) for seconds in times)
    verdict = clperf.compare(make_file(times), make_file(times, started=started, wall=wall))
    [comparison] = verdict.comparisons
    assert (comparison.change, comparison.statistic, verdict.exit_code) == ("slower", "mean", 1)
    assert comparison.ratio == pytest.approx(1 / 2.8)


def test_one_stall_of_the_host_is_no_stutter():
    times = make_times(1e-3)
    wall = ((times[0],) * 4 + (0.5,), *((seconds,) * 5 for seconds in times[1:]))
    assert clperf.compare(make_file(times), make_file(times, wall=wall)).passed


def test_a_stuttering_driver_fails():
    verdict = clperf.signoff(
        "buffer.copy:size=4MiB",
        baseline=clperf.Driver(env=make_fault_environment()),
        device=DEVICE,
        env=make_fault_environment("stutter_copy=5"),
        budget=120,
    )
    assert [finding.kind for finding in verdict.findings] == ["regression"]


def test_an_interval_wholly_above_1_is_not_the_same():
    verdict = clperf.compare(
        make_file(make_times(1.5e-3, 0.1, 5)), make_file(make_times(1e-3, 0.1))
    )
    [comparison] = verdict.comparisons
    assert (comparison.low > 1, comparison.change) == (True, "faster")


@pytest.mark.parametrize(
    ("factor", "advice"), [(1, "raise --budget"), (1.05, "give these cases a tolerance of 13%")]
)
def test_an_inconclusive_verdict_names_its_bound_and_one_remedy(factor, advice):
    base = make_file([1e-3] * 10)
    verdict = clperf.compare(base, make_file(make_times(1e-3 * factor, 0.05), started=1.8e9 + 1))
    assert verdict.exit_code == Exit.INCONCLUSIVE
    assert "is ruled out" in verdict.summary and verdict.summary.endswith(f"{advice}.")


@pytest.mark.parametrize(
    ("added", "noise", "policy", "code", "is_settled"),
    [
        (1.5e-6, 0.05, None, 0, True),
        (1.5e-6, 0.1, None, 0, False),
        (1.5e-6, 0.4, None, 4, False),
        (2.2e-6, 0.1, None, 4, False),
        (0, 0.1, STRICT, 4, False),
    ],
)
def test_a_change_that_measures_under_2_microseconds_must_only_rule_out_4(
    added, noise, policy, code, is_settled
):
    base, new = (make_file(make_times(seconds, noise)) for seconds in (1e-5, 1e-5 + added))
    verdict = clperf.compare(base, new, policy=policy)
    comparison = verdict.comparisons[0]
    assert (comparison.change, verdict.exit_code) == ("inconclusive", code)
    assert comparison.settled == is_settled


@pytest.mark.parametrize(("control_factor", "code"), [(1, Exit.FAILED), (1.5, Exit.INCONCLUSIVE)])
def test_long_controls_excuse_a_short_case_if_there_is_no_short_one(control_factor, code):
    def make_scaled_file(factor, control_factor):
        times = {"buffer.copy:size=4KiB": 1e-5 * factor, HOST: 1e-2 * control_factor}
        return make_result_file([make_result_from_times(c, make_times(times[c])) for c in times])

    verdict = clperf.compare(make_scaled_file(1, 1), make_scaled_file(1.5, control_factor))
    assert verdict.exit_code == code


def test_the_2_microseconds_apply_on_each_clock():
    base, new = (make_file(make_times(wall), event=make_times(3e-6)) for wall in (10e-6, 16e-6))
    assert clperf.compare(base, new).exit_code == Exit.FAILED


@pytest.mark.parametrize(("device_type", "code"), [("cpu", 4), ("gpu", 1)])
def test_a_steady_case_follows_a_noisy_machine_only_on_a_cpu(device_type, code):
    base, new = (make_file(make_times(seconds), 0.04, device_type) for seconds in (1e-2, 1.13e-2))
    assert clperf.compare(base, new).exit_code == code


@pytest.mark.parametrize(
    ("factor", "statistic", "code"), [(1, "median", Exit.PASSED), (1.1, "minimum", Exit.FAILED)]
)
def test_a_pinned_transfers_fastest_samples_show_a_slowdown_on_a_busy_host(factor, statistic, code):
    delays = [1, 1.1, 1.02, 1.2, 1.01, 1.15, 1, 1.05, 1.22, 1.03, 1.12, 1.08]

    def make_busy_file(scale):
        minima = make_times(5e-3 * scale, count=len(delays))
        wall = tuple((low, low * d, low * d) for low, d in zip(minima, delays, strict=True))
        write = make_result_from_times(PINNED_WRITE, minima, wall=wall)
        return make_result_file([write, make_result_from_times(HOST, delays)])

    verdict = clperf.compare(make_busy_file(1), make_busy_file(factor))
    assert (verdict.comparisons[0].statistic, verdict.exit_code) == (statistic, code)


def test_a_minimum_of_fewer_samples_is_not_slower():
    times = make_times(5e-3)
    base, new = (
        make_result_file([make_result_from_times(PINNED_WRITE, times, wall=wall)])
        for wall in (
            tuple((seconds,) * 5 + (0.8 * seconds,) for seconds in times),
            tuple((seconds,) for seconds in times),
        )
    )
    assert clperf.compare(base, new).passed
