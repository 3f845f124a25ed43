"""The statistics of two interleaved drivers."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_result_file
from scipy import stats
from simulate import make_result_from_times, simulate_interleaved_signoff

from clperf.gate.stages import run_sequential_test
from clperf.model.errors import Exit
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.paired import estimate_paired_shift
from clperf.verdict.policy import Policy

CASE = "buffer.copy:size=1MiB"
MACHINE = [1.0, 1.3, 0.8, 1.1, 0.9]
seconds = st.floats(1e-3, 1)


def estimate_median_shift(base, new):
    return estimate_paired_shift(base, new, np.zeros(len(base), dtype=bool), test_count=1)


def make_processes(times):
    return [(seconds,) for seconds in times]


@given(st.lists(st.lists(st.tuples(seconds, seconds), min_size=2, max_size=30), min_size=1))
def test_the_estimate_is_the_trimmed_mean_of_each_cases_ratios(cases):
    base, new = (
        [make_processes(pair[index] for pair in case) for case in cases] for index in (0, 1)
    )
    expected = [stats.trim_mean(np.diff(np.log(case)).ravel(), 1 / 6) for case in cases]
    assert estimate_median_shift(base, new).estimate == pytest.approx(expected, abs=1e-9)


samples = st.lists(seconds, min_size=1, max_size=6)


@given(st.lists(st.lists(st.tuples(samples, samples), min_size=2, max_size=4), min_size=1))
def test_a_round_counts_as_the_median_ratio_of_the_samples_taken_back_to_back(cases):
    def compute_ratio(old, new):
        return np.median([np.log(b / a) for a, b in zip(old, new, strict=False)])

    base, new = ([[pair[index] for pair in case] for case in cases] for index in (0, 1))
    expected = [np.mean([compute_ratio(*pair) for pair in case]) for case in cases]
    assert estimate_median_shift(base, new).estimate == pytest.approx(expected, abs=1e-9)


def test_with_few_rounds_the_interval_is_the_paired_t_tests():
    base, new = MACHINE[:4], [1.1, 1.35, 0.9, 1.1]
    actual = estimate_median_shift([make_processes(base)], [make_processes(new)])
    expected = stats.ttest_rel(np.log(new), np.log(base)).confidence_interval()
    assert actual.estimate[0] + actual.margin[0] * np.array([-1, 1]) == pytest.approx(expected)


@pytest.mark.parametrize("rounds", [5, 10, 20])
@pytest.mark.parametrize("degrees_of_freedom", [2, 100])
def test_the_interval_covers_19_in_20_whatever_the_tails(rounds, degrees_of_freedom):
    variants = np.exp(
        0.01 * np.random.default_rng(1).standard_t(degrees_of_freedom, (2, 4000, rounds, 1))
    )
    actual = estimate_median_shift(*variants.tolist())
    assert 0.94 <= np.mean(np.abs(actual.estimate) < actual.margin) <= 0.975


def evaluate_interleaved(base, new):
    return evaluate_results(
        make_result_file([make_result_from_times(CASE, new)], started=1.8e9 + 1),
        make_result_file([make_result_from_times(CASE, base)]),
    )


@pytest.mark.parametrize(("factor", "change"), [(1, "same"), (1.06, "slower"), (0.9, "faster")])
def test_what_the_machine_does_to_both_drivers_cancels(factor, change):
    assert (
        evaluate_interleaved(MACHINE, [factor * seconds for seconds in MACHINE])
        .comparisons[0]
        .change
        == change
    )


def test_drivers_with_unequal_rounds_are_not_paired():
    verdict = evaluate_interleaved(MACHINE, [*MACHINE, 9, 9, 9, 9, 9])
    assert verdict.exit_code == Exit.INCONCLUSIVE


@pytest.mark.parametrize(("repeats", "settled"), [(1, False), (2, True)])
def test_a_slower_case_stops_being_measured_only_after_ten_rounds(repeats, settled):
    [comparison] = evaluate_interleaved(
        MACHINE * repeats, [2 * seconds for seconds in MACHINE] * repeats
    ).comparisons
    assert (comparison.change, comparison.settled) == ("slower", settled)


def test_one_slow_process_keeps_a_case_being_measured():
    [comparison] = evaluate_interleaved(MACHINE * 2, [3, *MACHINE[1:], *MACHINE]).comparisons
    assert (comparison.change, comparison.settled) == ("same", False)


def test_a_likely_regression_is_measured_before_cases_that_are_only_noisy():
    noisy, stages = "buffer.write:size=1MiB", []
    base = make_result_file([make_result_from_times(name, [1] * 5) for name in (CASE, noisy)])
    slower = make_result_from_times(CASE, [1.5 * seconds for seconds in MACHINE])
    verdict = evaluate_results(
        make_result_file([slower, make_result_from_times(noisy, MACHINE)], started=1.8e9 + 1), base
    )

    def measure_stage(cases, rounds):
        stages.append((cases, rounds))
        return verdict

    run_sequential_test(measure_stage, [], clock=lambda: 0, interleaved=True)
    assert stages[1] == ([CASE], 5)


def test_a_case_that_blocks_keeps_its_priority_until_it_is_settled():
    noisy, stages = "buffer.write:size=1MiB", []
    base = make_result_file([make_result_from_times(name, [1] * 5) for name in (CASE, noisy)])
    passing = [0.97, 1, 1.03, 0.97, 1.03]  # It rules out 5% at 95%, and not at 99.5%.

    def measure_stage(cases, rounds):
        stages.append(cases)
        times = {CASE: passing, noisy: [MACHINE, passing, [1] * 5][min(len(stages) - 1, 2)]}
        results = [make_result_from_times(*item) for item in times.items()]
        return evaluate_results(make_result_file(results, started=1.8e9 + 1), base)

    run_sequential_test(measure_stage, [], clock=lambda: 0, interleaved=True)
    assert stages[1:4] == [[noisy], [noisy], [CASE]]


def count_changes(count, cases, noise, slowdown, tolerance, modes=0.0):
    random = np.random.default_rng(1)
    noises = {f"buffer.write:size={index + 1}MiB": noise for index in range(cases)}
    verdicts = [
        simulate_interleaved_signoff(random, noises, slowdown, Policy(tolerance=tolerance), modes)
        for _ in range(count)
    ]
    by_case = Counter(
        comparison.change for verdict in verdicts for comparison in verdict.comparisons
    )
    return Counter(verdict.exit_code for verdict in verdicts), by_case


@pytest.mark.parametrize("modes", [0, 0.5])
def test_an_unchanged_driver_fails_at_most_once_in_100_even_with_no_tolerance(modes):
    assert count_changes(300, 20, 0.01, 1, 0, modes)[0][Exit.FAILED] <= 3


def test_3_percent_is_caught_at_a_tolerance_of_2_and_an_unchanged_driver_passes():
    assert count_changes(200, 1, 0.005, 1.03, 0.02)[0][Exit.FAILED] >= 190
    assert count_changes(200, 1, 0.005, 1, 0.02)[0][Exit.PASSED] >= 190


def test_a_slowdown_of_the_tolerance_gets_either_verdict_at_most_once_in_20():
    by_case = count_changes(100, 20, 0.01, 1.05, 0.05)[1]
    assert (
        max(by_case["same"] + by_case["within_tolerance"], by_case["slower"])
        <= by_case.total() / 20
    )
