"""The decision procedure's error rates, on seeded simulations of two kinds of machine."""

from collections import Counter
from statistics import fmean, median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_result_file
from scipy import stats
from simulate import make_noisy_vm, make_quiet_gpu, make_result_from_times

from clperf.gate.stages import add_rounds, run_sequential_test
from clperf.model.errors import Exit
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy
from clperf.verdict.unpaired import summarize_samples

CASE = "buffer.copy:size=1MiB"
STEADY = [1.0, 1.002, 0.998, 1.001, 0.999]


def count_exit_codes(machine, count, slowdowns=None, policy=None):
    random = np.random.default_rng(1)
    return Counter(
        machine.simulate_signoff(random, slowdowns, policy).exit_code for _ in range(count)
    )


def test_an_unchanged_driver_on_a_noisy_machine_fails_at_most_once_in_100():
    assert count_exit_codes(make_noisy_vm(), 300)[Exit.FAILED] <= 3


def test_30_percent_is_caught_on_a_noisy_machine():
    machine = make_noisy_vm()
    copies = {name: 1.3 for name in machine.cases if name.startswith("buffer.copy")}
    outcomes = count_exit_codes(machine, 200, copies)
    assert outcomes[Exit.FAILED] >= 190
    assert not outcomes[Exit.PASSED]


def test_3_percent_in_one_case_is_caught_on_a_quiet_gpu_at_a_tolerance_of_2():
    outcomes = count_exit_codes(
        make_quiet_gpu(), 200, {CASE: 1.03}, parse_policy('tolerance = "2%"')
    )
    assert outcomes[Exit.FAILED] >= 190
    assert not outcomes[Exit.PASSED]


def test_an_unchanged_driver_passes_9_times_in_10_on_a_quiet_gpu():
    outcomes = count_exit_codes(make_quiet_gpu(), 100)
    assert outcomes[Exit.PASSED] >= 90
    assert not outcomes[Exit.FAILED]


def test_a_slowdown_of_the_tolerance_passes_at_most_once_in_20():
    machine, random = make_quiet_gpu(), np.random.default_rng(1)
    slowed = {name: 1.05 for name in machine.cases if name.startswith("buffer")}
    changes = Counter(
        comparison.change
        for _ in range(40)
        for comparison in machine.simulate_signoff(
            random, slowed, parse_policy('tolerance = "5%"')
        ).comparisons
        if comparison.gated
    )
    assert changes["same"] + changes["within_tolerance"] <= changes.total() / 20


groups = st.lists(st.lists(st.floats(1e-9, 1e3), min_size=1, max_size=6), min_size=2, max_size=4)


@given(st.lists(groups, min_size=1, max_size=5), st.sampled_from([median, fmean]))
def test_ragged_samples_are_summarised_as_a_plain_loop_would(cases, statistic):
    summary = summarize_samples(cases, np.full(len(cases), statistic is fmean))
    logs = [np.log([statistic(group) for group in case]) for case in cases]
    assert summary.mean == pytest.approx([case_logs.mean() for case_logs in logs], abs=1e-9)
    assert summary.variance == pytest.approx(
        [case_logs.var(ddof=1) for case_logs in logs], abs=1e-9
    )


def test_without_drift_the_interval_is_welchs():
    base, new = [1.0, 1.02, 0.99, 1.01], [1.1, 1.3, 0.9, 1.2]
    files = (make_result_file([make_result_from_times(CASE, times)]) for times in (new, base))
    [comparison] = evaluate_results(*files, parse_policy('drift = "0%"')).comparisons
    low, high = -np.log([comparison.high, comparison.low])
    welch = stats.ttest_ind(np.log(new), np.log(base), equal_var=False).confidence_interval()
    assert low <= welch.low < welch.high <= high
    assert high - low == pytest.approx(welch.high - welch.low, rel=0.03)


def classify_change(base, new):
    files = (make_result_file([make_result_from_times(CASE, times)]) for times in (new, base))
    return evaluate_results(*files).comparisons[0].change


def test_one_disturbed_process_changes_nothing():
    slower = [1.3 * seconds for seconds in STEADY]
    assert classify_change(STEADY, [*STEADY[1:], 4]) == "same"
    assert classify_change([*STEADY[1:], 4], slower) == "slower"
    assert classify_change(STEADY, [*slower[1:], 4]) == "slower"


def test_slowness_in_two_of_five_processes_is_not_called_same():
    assert classify_change(STEADY, [*STEADY[2:], 4, 4]) == "inconclusive"


def test_many_samples_in_a_process_do_not_count_as_replication():
    def make_file(*levels):
        return make_result_file(
            [
                make_result_from_times(
                    CASE, levels, wall=tuple((seconds,) * 500 for seconds in levels)
                )
            ]
        )

    assert (
        evaluate_results(make_file(1.1, 1.4), make_file(0.9, 1.1)).comparisons[0].change
        == "inconclusive"
    )


class Bench:
    """Each round takes `cost` seconds of a fake clock."""

    def __init__(self, factors, cost):
        self.factors, self.cost, self.now, self.calls, self.file = factors, cost, 0, [], None
        self.baseline = make_result_file(
            [make_result_from_times(name, STEADY * 2) for name in factors]
        )

    def measure_stage(self, names, rounds):
        self.calls.append((list(names), rounds))
        self.now += self.cost * rounds
        times = np.resize(STEADY, rounds)
        more = make_result_file(
            [make_result_from_times(name, (times * self.factors[name]).tolist()) for name in names]
        )
        self.file = add_rounds(self.file, more) if self.file else more
        return evaluate_results(self.file, self.baseline)

    def run_sequential_test(self, budget):
        return run_sequential_test(
            self.measure_stage, list(self.factors), budget=budget, clock=lambda: self.now
        )


def test_only_undecided_cases_and_the_controls_are_measured_again():
    bench = Bench({"buffer.fill:size=1": 1, CASE: 1.3, "host.copy:size=1": 1}, cost=1)
    verdict = bench.run_sequential_test(budget=60)
    again = [CASE, "host.copy:size=1"]
    assert bench.calls[1:] == [(again, 5), (again, 5), (again, 7)]
    assert [len(result.wall) for result in verdict.results.results] == [5, 22, 22]
    assert verdict.exit_code == Exit.FAILED


def test_measuring_stops_where_the_baselines_noise_leaves_a_case_undecided():
    bench = Bench({CASE: 1.05}, cost=1e-3)
    verdict = bench.run_sequential_test(budget=60)
    assert len(verdict.results.results[0].wall) == 49
    assert verdict.summary.endswith(
        "only a slowdown of over 6% is ruled out; "
        "to decide, interleave the two drivers with --base-env."
    )


@pytest.mark.parametrize(("budget", "rounds"), [(0, [5]), (35, [5, 3]), (75, [5, 5, 2])])
def test_measuring_again_keeps_to_the_budget(budget, rounds):
    bench = Bench({CASE: 1.3}, cost=10)
    bench.run_sequential_test(budget)
    assert [round_count for _, round_count in bench.calls] == rounds


def test_a_failure_in_a_later_round_is_kept_and_wrong_data_outranks_a_refusal():
    first = make_result_file([make_result_from_times(CASE, STEADY)])
    for status in ("error", "wrong"):
        first = add_rounds(
            first, make_result_file([make_result_from_times(CASE, STEADY, status=status)])
        )
        assert first.results[0].status == status


@pytest.mark.parametrize(
    ("host", "factor", "passed"),
    [("pinned", 1, True), ("pinned", 1.1, False), ("pageable", 1.1, True)],
)
def test_a_noisy_baseline_does_not_excuse_a_pinned_transfers_slower_minimum(host, factor, passed):
    delays = [1, 1.1, 1.02, 1.2, 1.01, 1.15, 1, 1.05, 1.22, 1.03, 1.12, 1.08] * 2

    def make_file(scale):
        cases = {f"buffer.write:size=256MiB,host={host}": scale, "host.copy:size=256MiB": 1}
        return make_result_file(
            [
                make_result_from_times(case, [5e-3 * case_scale * delay for delay in delays])
                for case, case_scale in cases.items()
            ]
        )

    assert evaluate_results(make_file(factor), make_file(1)).passed == passed
