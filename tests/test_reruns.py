"""Which sequences a baseline and a sign-off run again, with a scripted driver."""

import functools
import itertools

import pytest
from layer import make_fault_environment
from samples import make_result, make_result_file
from service_support import Exporter
from simulated_defects import STATUSES
from support import DEVICE, invoke_clperf

import clperf
from clperf.gate import reruns
from clperf.model.attempts import join_attempts
from clperf.model.failure_codes import Failure, FailureCode
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy, parse_policy

CASES = [f"sequence.buffer:seed={seed},actions=f" for seed in range(20)]
SEQUENCE = "sequence.buffer:seed=1,actions=fff"
CRASH = Failure(FailureCode.SIGNAL, "clFinish", "Segmentation fault")
HANG, ZEROS = Failure(FailureCode.HANG, "clFinish"), Failure(FailureCode.ZEROS)
REFUSAL = Failure(FailureCode.API_ERROR, "clEnqueueCopyBuffer", "CL_INVALID_VALUE")
RACE_WAIVER = """
[[waiver]]
select = "sequence"
code = "signal"
qualifier = "intermittent"
reason = "a race"
expires = 2999-01-01
"""


@pytest.fixture
def check_driver(monkeypatch):
    """Checks CASES on a driver that repeats, for each seed, a list of failures or None."""

    def run_check(outcomes):
        cycles = {case: itertools.cycle(outcomes.get(n, [None])) for n, case in enumerate(CASES)}

        def run_case(case):
            failure = next(cycles[case])
            status = STATUSES.get(failure.code, "wrong") if failure else "pass"
            return make_result(case, status, failure=failure)

        def execute_cases(mode, selectors, attempt_count, options):
            attempts = (map(run_case, [case] * attempt_count) for case in options["cases"])
            return [make_result_file([functools.reduce(join_attempts, runs) for runs in attempts])]

        monkeypatch.setattr(reruns, "execute_cases", execute_cases)
        return execute_cases("check", (), 1, {"cases": CASES})[0]

    return run_check


@pytest.fixture
def record_baseline(check_driver):
    return lambda outcomes: reruns.repeat_passed_sequences(check_driver(outcomes), {})


def run_signoff(file, baseline):
    policy = Policy(new_failures_only=True)
    failures = reruns.list_new_failures(evaluate_results(file, baseline, policy))
    return evaluate_results(reruns.count_failure_rates(file, failures, {}), baseline, policy)


@pytest.mark.parametrize(
    ("outcomes", "attempt_counts"),
    [
        ({0: [HANG]}, (5, 5)),
        (dict.fromkeys(range(5), (CRASH,)), (0, 5)),
        (dict.fromkeys(range(5), (ZEROS,)), (5, 5)),
        (dict.fromkeys(range(5), (REFUSAL,)), (5, 5)),
        ({0: [None, CRASH]}, (5, 5)),
        ({0: [HANG] + [None] * 7}, (9, 9)),
        ({0: [HANG] + [None] * 99}, (13, 13)),
    ],
)
def test_a_baseline_repeats_possible_races_until_no_symptom_is_seen_only_once(
    record_baseline, outcomes, attempt_counts
):
    results = record_baseline(outcomes).results
    assert (results[0].attempt_count, results[-1].attempt_count) == attempt_counts


@pytest.mark.parametrize(
    ("before", "after", "is_passed"),
    [
        ({0: [HANG, None]}, {1: [HANG, None]}, True),
        ({0: [HANG, None]}, {1: [HANG]}, False),
        ({0: [HANG]}, {0: [HANG], 1: [HANG, None]}, False),
        ({0: [CRASH, None]}, {1: [HANG, None]}, False),
        ({0: [None] * 4 + [CRASH]}, {0: [CRASH] * 7 + [None]}, True),
        ({0: [None] * 4 + [CRASH]}, {0: [CRASH]}, False),
    ],
)
def test_a_rerun_tells_a_known_race_from_a_new_fault(
    check_driver, record_baseline, before, after, is_passed
):
    baseline = record_baseline(before)
    assert run_signoff(check_driver(after), baseline).passed == is_passed


def test_a_baseline_repeats_a_rare_hang_beside_frequent_hangs_in_another_call(
    check_driver, record_baseline
):
    frequent = dict.fromkeys(range(1, 9), (HANG,))
    rare_hang = Failure(FailureCode.HANG, "clEnqueueWriteBuffer")
    baseline = record_baseline(frequent | {0: [rare_hang] + [CRASH] * 20})
    assert run_signoff(check_driver(frequent | {0: [CRASH]}), baseline).passed
    assert not run_signoff(check_driver(frequent | {0: [CRASH], 1: [CRASH]}), baseline).passed


@pytest.mark.parametrize(
    ("crashes", "is_passed", "rerun_count"), [([CRASH, None], True, 7), ([CRASH], False, 4)]
)
def test_crashes_are_rerun_until_one_is_permanent(
    check_driver, record_baseline, crashes, is_passed, rerun_count
):
    baseline = record_baseline(dict.fromkeys(range(4), (None, CRASH)))
    verdict = run_signoff(check_driver(dict.fromkeys(range(10, 17), crashes)), baseline)
    assert verdict.passed == is_passed
    assert sum(result.attempt_count > 0 for result in verdict.results.results) == rerun_count


@pytest.mark.parametrize(
    ("has_race", "passed_count", "fixed_count"), [(True, 1, 0), (False, 1, 1), (True, 10, 10)]
)
def test_a_single_failure_like_the_baselines_race_is_not_fixed_by_one_pass(
    check_driver, record_baseline, has_race, passed_count, fixed_count
):
    hangs = dict.fromkeys(range(10), (HANG,))
    baseline = record_baseline(hangs | ({10: [None, HANG]} if has_race else {}))
    verdict = run_signoff(check_driver(dict.fromkeys(range(passed_count, 10), (HANG,))), baseline)
    assert [item.transition for item in verdict.transitions].count("fixed") == fixed_count


@pytest.mark.parametrize(
    ("outcomes", "is_passed", "attempt_count"),
    [([CRASH, CRASH, None], True, 10), ([CRASH], False, 10), ([HANG, None], False, 0)],
)
def test_a_failure_that_is_waived_only_as_a_race_is_rerun(
    check_driver, outcomes, is_passed, attempt_count
):
    file, policy = check_driver({0: outcomes}), parse_policy(RACE_WAIVER)
    failures = reruns.list_waivable_races(evaluate_results(file, policy=policy), policy)
    file = reruns.count_failure_rates(file, failures, {})
    assert evaluate_results(file, policy=policy).passed == is_passed
    assert file.results[0].attempt_count == attempt_count


def test_check_reruns_a_crash_that_a_races_waiver_could_cover(tmp_path):
    policy, output = tmp_path / "policy.toml", tmp_path / "results.json"
    policy.write_text(RACE_WAIVER)
    process = invoke_clperf(
        *("check", SEQUENCE, "--device", DEVICE),
        *("--policy", policy, "-o", output),
        env=make_fault_environment("copy_buffer_crash"),
    )
    [result] = clperf.load(output).results
    assert (process.returncode, result.failure_count, result.attempt_count) == (1, 10, 10)


def test_serve_reruns_a_crash_that_a_races_waiver_could_cover(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(RACE_WAIVER)
    arguments = SEQUENCE, "buffer.fill:size=64", "--policy", policy, "--interval", "1h"
    with Exporter(tmp_path, *arguments, env=make_fault_environment("copy_buffer_crash")) as server:
        server.wait_for("clperf_cycles_total")
    [saved] = map(clperf.load, server.keep.glob("clperf-*"))
    checks = [result for result in saved.results if result.mode == "check"]
    assert [(result.id, result.failure_count) for result in checks] == [(SEQUENCE, 10)]


def test_wrong_data_is_not_rerun_for_a_races_waiver(check_driver):
    policy = parse_policy(RACE_WAIVER.replace('"signal"', '"zeros"'))
    verdict = evaluate_results(check_driver({0: [ZEROS, None]}), policy=policy)
    assert reruns.list_waivable_races(verdict, policy) == []
