"""`check --repeat`, and the reruns of a sign-off's new failures."""

import pytest
from layer import make_fault_environment
from support import DEVICE, invoke_clperf

import clperf
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy

COPY, FILL = "buffer.copy:size=64", "buffer.fill:size=64"
ONE_IN_SEVEN = "copy_buffer_flip_one_in_seven"


def check_repeatedly(fault, repeat, *cases):
    env = make_fault_environment(fault)
    return clperf.check(*cases, repeat=repeat, device=DEVICE, env=env).results


def test_a_repeated_check_gives_the_rate_of_a_fault_that_one_attempt_misses():
    assert check_repeatedly(ONE_IN_SEVEN, 1, COPY)[0].status == "pass"
    copy, fill = check_repeatedly(ONE_IN_SEVEN, 100, COPY, FILL)
    assert (copy.status, copy.attempt_count, copy.is_intermittent) == ("wrong", 100, True)
    assert 10 <= copy.failure_count <= 20
    assert (fill.status, fill.attempt_count, fill.failure_count) == ("pass", 100, 0)


def test_a_crash_costs_no_later_attempt():
    [result] = check_repeatedly("copy_buffer_crash_warm", 16, COPY)
    assert (result.status, result.attempt_count, result.failure_count) == ("crash", 16, 3)


def test_the_report_shows_the_rate_and_a_bad_count_is_refused():
    env = make_fault_environment("copy_buffer_flip")
    process = invoke_clperf("check", COPY, "--repeat", 5, env=env)
    assert (process.returncode, "failed 5 of 5 runs" in process.stdout) == (1, True)
    refused = invoke_clperf("check", COPY, "--repeat", 0)
    assert (refused.returncode, "repeat must be" in refused.stderr) == (2, True)


@pytest.mark.parametrize("waived", ["crash", "wrong"])
def test_a_waived_failure_hides_no_other_of_the_same_case(waived, tmp_path):
    env = make_fault_environment("copy_buffer_flip", "copy_buffer_crash_warm")
    clperf.check(COPY, repeat=20, device=DEVICE, env=env).save(tmp_path / "file.json")
    file = clperf.load(tmp_path / "file.json")
    failures = file.results[0].failures
    assert [result.status for result in failures] == ["wrong", "crash"]
    assert sum(result.failure_count for result in failures) == 20
    waiver = f"select = 'buffer'\nfinding = '{waived}'\nreason = 'bug'\nexpires = 2099-01-01"
    assert not evaluate_results(file, policy=parse_policy(f"[[waiver]]\n{waiver}")).passed
    assert clperf.signoff(baseline=file, env=env, new_failures_only=True).passed


def test_each_device_has_its_own_rate():
    env = {"POCL_DEVICES": "basic cpu"}
    baseline = clperf.check(COPY, device="all", env=env)
    env |= make_fault_environment("copy_buffer_flip")
    results = clperf.signoff(baseline=baseline, device="all", env=env).results.results
    assert [(result.attempt_count, result.failure_count) for result in results] == [(20, 20)] * 2


@pytest.mark.parametrize(
    ("fault", "is_intermittent"), [(ONE_IN_SEVEN, True), ("copy_buffer_flip", False)]
)
def test_signoff_reruns_a_new_failure_and_still_fails(fault, is_intermittent):
    baseline = clperf.check(*(f"buffer.copy:size={size}" for size in range(1, 9)), device=DEVICE)
    env = make_fault_environment(fault)
    verdict = clperf.signoff(baseline=baseline, env=env, new_failures_only=True)
    assert not verdict.passed
    for finding in verdict.findings:
        result = finding.result
        assert (result.attempt_count, result.failure_count < 20) == (20, is_intermittent)


def test_a_failure_that_only_timing_shows_is_rerun_timed():
    verdict = clperf.signoff(
        COPY,
        baseline=clperf.Driver(),
        device=DEVICE,
        env=make_fault_environment("copy_buffer_skip_warm"),
        rounds=1,
    )
    [finding] = verdict.findings
    result = finding.result
    assert (result.mode, result.attempt_count, result.failure_count) == ("run", 5, 5)
