"""What is new, known and fixed against a baseline, and what `--new-failures-only` lets pass."""

import functools

import pytest
from layer import make_fault_environment
from msgspec.structs import replace
from samples import make_device, make_result, make_result_file
from simulated_defects import STATUSES
from support import DEVICE, invoke_clperf

import clperf
from clperf.gate.reruns import repeat_passed_sequences
from clperf.model.attempts import join_attempts
from clperf.model.errors import Exit
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.hardware import normalize_device_name
from clperf.verdict.policy import parse_policy

COPY, FILL = "buffer.copy:size=64", "buffer.fill:size=64"
ZEROS, STALE = Failure(FailureCode.ZEROS), Failure(FailureCode.STALE)
FLAKY = replace(ZEROS, qualifier="intermittent")


def make_file(outcome, **changes):
    """COPY has `outcome`, which is a status, a failure, or None to leave the case out."""
    if isinstance(outcome, Failure):
        changes, outcome = {"failure": outcome, **changes}, "wrong"
    return make_result_file(
        [make_result(FILL), *([make_result(COPY, outcome, **changes)] if outcome else [])]
    )


def list_transitions(verdict):
    return [case.transition for case in verdict.transitions]


@pytest.mark.parametrize(
    ("before", "after", "transitions", "code"),
    [
        ("pass", "pass", [], 0),
        ("pass", ZEROS, ["new_failure"], 1),
        ("unsupported", ZEROS, ["new_failure"], 1),
        (None, ZEROS, ["new_failure"], 1),
        (STALE, ZEROS, ["new_failure"], 1),
        ("error", ZEROS, ["new_failure"], 1),
        (FLAKY, ZEROS, ["new_failure"], 1),
        (ZEROS, FLAKY, ["known_failure"], 0),
        (ZEROS, ZEROS, ["known_failure"], 0),
        (ZEROS, "pass", ["fixed"], 0),
        (FLAKY, "pass", [], 0),
        ("unsupported", "pass", ["gained_coverage"], 0),
        ("pass", "unsupported", ["lost_coverage"], 1),
        ("pass", None, ["lost_coverage"], 1),
    ],
)
def test_only_the_baselines_own_failure_is_accepted(before, after, transitions, code):
    verdict = clperf.compare(make_file(before), make_file(after), new_failures_only=True)
    assert (list_transitions(verdict), verdict.exit_code) == (transitions, code)


def test_a_known_failure_fails_by_default_and_the_summary_says_how_to_accept_it():
    file = make_file(ZEROS)
    verdict = clperf.compare(file, file)
    assert verdict.exit_code == Exit.FAILED
    assert "No failure is new" in verdict.summary and "--new-failures-only" in verdict.summary
    assert clperf.compare(file, file, policy=parse_policy("new_failures_only = true")).passed


@pytest.mark.parametrize(
    "failure", [replace(ZEROS, qualifier="at_startup"), Failure(FailureCode.INTERNAL_ERROR)]
)
def test_a_case_that_ran_on_neither_driver_is_not_accepted(failure):
    file = make_file(failure)
    assert clperf.compare(file, file, new_failures_only=True).exit_code == Exit.FAILED


def test_the_failures_of_other_hardware_are_not_accepted():
    file = make_file(ZEROS)
    [device] = file.devices.values()
    other = make_result_file(file.results, [replace(device, compute_units=1)])
    assert clperf.compare(other, file, new_failures_only=True).exit_code == Exit.FAILED


@pytest.mark.parametrize(("notes", "code"), [(("nan_payload",), 0), ((), 1)])
def test_a_forbidden_note_is_known_where_the_baseline_has_it(notes, code):
    policy = parse_policy("fail_on_notes = ['nan_payload']\nnew_failures_only = true")
    base, new = make_file("pass", notes=notes), make_file("pass", notes=("nan_payload",))
    assert clperf.compare(base, new, policy=policy).exit_code == code


def test_a_failure_that_a_later_release_makes_a_note_is_not_called_fixed():
    new = make_file("pass", notes=("fill_conversion",), workload=2)
    assert list_transitions(clperf.compare(make_file(ZEROS), new)) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pthread-haswell-AMD EPYC", "cpu-haswell-AMD EPYC"),
        ("basic-haswell-AMD EPYC", "cpu-minimal-haswell-AMD EPYC"),
        ("llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe (LLVM 21.1.2, 256 bits)"),
        ("RX (navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-9)", "RX (navi21, LLVM 19.1, DRM 3.61, 6.12)"),
    ],
)
def test_a_driver_release_does_not_change_the_hardware_name(old, new):
    assert normalize_device_name(old) == normalize_device_name(new)


@pytest.mark.parametrize(
    ("device_type", "uuid", "code"), [("cpu", None, 0), ("gpu", "a", 0), ("gpu", None, 4)]
)
def test_a_renamed_device_is_gated_where_it_is_the_same_hardware(device_type, uuid, code):
    base, new = (
        make_result_file(
            [make_result(COPY, device=name)], [make_device(name, type=device_type, uuid=uuid)]
        )
        for name in ("Old name", "New name")
    )
    assert clperf.compare(base, new).exit_code == code


@pytest.fixture(scope="module")
def faulty_baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("transitions") / "base.json"
    env = make_fault_environment("copy_buffer_flip")
    clperf.check("buffer.copy:size=4KiB,tail=8", FILL, device=DEVICE, env=env).save(path)
    return path


@pytest.mark.parametrize(
    ("faults", "code", "text"),
    [
        (["copy_buffer_flip"], 0, "1 known failure was accepted"),
        (["copy_buffer_crash"], 1, "New since the baseline: 1 case crashed"),
        (["copy_buffer_flip", "copy_buffer_overrun"], 1, "New since the baseline: 1 case gave"),
        ([], 0, "1 case was fixed"),
    ],
)
def test_signoff_tells_a_known_fault_from_another_in_the_same_case(
    faulty_baseline, faults, code, text
):
    process = invoke_clperf(
        *("signoff", "--baseline", faulty_baseline, "--new-failures-only"),
        env=make_fault_environment(*faults),
    )
    assert (process.returncode, text in process.stdout.splitlines()[-1]) == (code, True)


def test_the_same_diagnosis_with_far_more_wrong_bytes_is_new(faulty_baseline):
    base = clperf.load(faulty_baseline)
    results = (
        replace(result, mismatch=result.mismatch and replace(result.mismatch, count=2048))
        for result in base.results
    )
    verdict = clperf.compare(base, replace(base, results=tuple(results)), new_failures_only=True)
    assert (list_transitions(verdict), verdict.passed) == (["new_failure"], False)


@pytest.mark.parametrize(("attempt_count", "transitions"), [(20, []), (50, ["fixed"])])
def test_an_intermittent_failure_is_fixed_only_after_enough_runs(attempt_count, transitions):
    base = make_file(ZEROS, attempt_count=100, failure_count=10)
    verdict = clperf.compare(base, make_file("pass", attempt_count=attempt_count))
    assert list_transitions(verdict) == transitions


def make_sequence_file(failures):
    """`failures` is by seed."""
    cases = {seed: f"sequence.buffer:seed={seed},actions=f" for seed in range(12)}
    return make_result_file(
        [
            make_result(case, STATUSES.get(failures[seed].code, "wrong"), failure=failures[seed])
            if seed in failures
            else make_result(case)
            for seed, case in cases.items()
        ]
    )


ABORT = Failure(FailureCode.SIGNAL, "clEnqueueMapBuffer", "Aborted")
RACE = replace(ABORT, qualifier="intermittent")


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ({0: RACE}, {1: RACE, 2: replace(RACE, function="clReleaseEvent")}, 0),
        ({}, {1: RACE}, 1),
        ({0: ABORT}, {0: ABORT, 1: RACE}, 1),
        ({0: RACE}, {1: ABORT}, 1),
        ({0: RACE}, {0: ABORT}, 1),
        ({0: RACE}, {1: replace(RACE, error="Segmentation fault")}, 0),
        ({0: RACE}, {1: FLAKY}, 1),
        ({0: RACE}, dict.fromkeys(range(1, 8), RACE), 1),
    ],
)
def test_a_known_race_may_fail_other_sequences(before, after, code):
    files = map(make_sequence_file, (before, after))
    assert clperf.compare(*files, new_failures_only=True).exit_code == code


def repeat_sequences(file, failure_count):
    """As a baseline has them: 5 runs each, of which a failed case failed `failure_count`."""
    results = (
        replace(result, attempt_count=5, failure_count=failure_count * result.failed)
        for result in file.results
    )
    return replace(file, results=tuple(results))


@pytest.mark.parametrize(
    ("failure_count", "after", "code"),
    [
        (1, dict.fromkeys(range(1, 4), RACE), 0),
        (1, dict.fromkeys(range(1, 5), RACE), 1),  # The limit is for one run, not for 5.
        (1, {0: ABORT}, 1),
        (4, {0: ABORT}, 0),
        (4, {1: ABORT}, 1),
    ],
)
def test_a_race_is_known_at_about_its_rate_in_the_baseline(failure_count, after, code):
    base = repeat_sequences(make_sequence_file({0: ABORT}), failure_count)
    assert clperf.compare(base, make_sequence_file(after), new_failures_only=True).exit_code == code


SEGFAULT = replace(ABORT, error="Segmentation fault")
CORRUPTED = Failure(FailureCode.CORRUPTED)
REFUSAL = Failure(FailureCode.API_ERROR, "clFinish", "CL_INVALID_VALUE")


def join_runs(runs):
    """`runs` has the failure of each run by seed, where None is a pass."""
    results = list(make_sequence_file({}).results)
    for seed, failures in runs.items():
        files = [make_sequence_file({seed: failure} if failure else {}) for failure in failures]
        results[seed] = functools.reduce(join_attempts, [file.results[seed] for file in files])
    return make_result_file(results)


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ({0: [ABORT]}, {0: [SEGFAULT, ABORT, ABORT]}, 0),
        ({0: [ABORT]}, {0: [SEGFAULT] * 3}, 1),
        ({0: [ABORT], 1: [RACE]}, {0: [SEGFAULT] * 3}, 1),
        ({0: [ZEROS] * 5, 1: [ABORT] * 5}, {0: [ZEROS, SEGFAULT, SEGFAULT], 1: [ABORT]}, 1),
        ({0: [ABORT] * 5, 1: [ZEROS], 2: [RACE]}, {0: [ZEROS, ABORT, ABORT], 1: [ZEROS]}, 0),
        ({0: [ABORT] * 5, 1: [ZEROS], 2: [RACE]}, {0: [ZEROS, ZEROS, ABORT], 1: [ZEROS]}, 1),
        ({0: [ZEROS]}, {0: [CORRUPTED, ZEROS, ZEROS]}, 0),
        ({0: [ZEROS], 1: [FLAKY]}, {0: [CORRUPTED] * 3}, 1),
        ({0: [ABORT], 1: [ZEROS]}, {0: [ZEROS, ABORT, ABORT], 1: [ZEROS]}, 0),
        ({0: [ABORT], 1: [ZEROS]}, {0: [ZEROS] * 3, 1: [ZEROS]}, 1),
        ({0: [ABORT], 1: [ZEROS]}, {0: [REFUSAL, ABORT, ABORT], 1: [ZEROS]}, 1),
        ({0: [RACE], 1: [FLAKY]}, {2: [ZEROS, ABORT, None]}, 0),
        ({0: [RACE], 1: [FLAKY]}, {2: [ZEROS, ABORT, ABORT]}, 1),  # It never passes now.
        ({0: [ABORT, None, None, None], 1: [FLAKY]}, {0: [ZEROS, ABORT, ABORT]}, 1),
        (
            {**dict.fromkeys(range(5), (ABORT,)), 9: [ZEROS]},
            dict.fromkeys(range(5), (ABORT, ZEROS, ABORT)),
            1,
        ),
    ],
)
def test_a_sequence_may_alternate_between_known_failures(before, after, code):
    files = map(join_runs, (before, after))
    assert clperf.compare(*files, new_failures_only=True).exit_code == code


@pytest.mark.parametrize(
    ("other", "case_count", "attempt_count", "code"),
    [
        ({}, 1, 0, 1),
        ({9: RACE}, 1, 0, 1),
        ({9: FLAKY}, 1, 0, 0),
        ({9: FLAKY}, 8, 0, 1),  # One race does not explain so many.
        ({9: FLAKY}, 1, 20, 1),  # Its repeats show no variation.
    ],
)
def test_other_wrong_bytes_of_a_sequence_are_known_only_beside_such_a_race(
    faulty_baseline, other, case_count, attempt_count, code
):
    [mismatch] = [r.mismatch for r in clperf.load(faulty_baseline).results if r.mismatch]

    def make_damaged_file(name):
        results = make_sequence_file(dict.fromkeys(range(case_count), ZEROS) | other).results
        counts = {"attempt_count": attempt_count, "failure_count": attempt_count}
        named_mismatch = replace(mismatch, object=name)
        damaged = [
            replace(result, mismatch=named_mismatch, **counts) for result in results[:case_count]
        ]
        return make_result_file([*damaged, *results[case_count:]])

    files = map(make_damaged_file, ("a", "b"))
    assert clperf.compare(*files, new_failures_only=True).exit_code == code


SEQUENCES = [f"sequence.buffer:seed={seed},actions=ff" for seed in range(1, 25)]


def test_repeating_passed_sequences_finds_a_race_and_a_permanent_fault_is_still_new():
    options = {"device": DEVICE, "env": make_fault_environment("copy_buffer_flip_one_in_seven")}
    base = repeat_passed_sequences(clperf.check(*SEQUENCES, **options), options)
    assert any(result.attempt_count == 5 and result.is_intermittent for result in base.results)
    env = make_fault_environment("copy_buffer_flip")
    assert not clperf.signoff(*SEQUENCES[:2], baseline=base, env=env, new_failures_only=True).passed


def test_a_baseline_repeats_only_its_sequences():
    results = clperf.baseline(COPY, SEQUENCES[0], rounds=1, device=DEVICE).results
    assert [result.attempt_count for result in results if result.mode == "check"] == [0, 5]


def test_an_interleaved_signoff_looks_for_a_new_race_in_the_old_driver():
    env = make_fault_environment("copy_buffer_skip_warm")
    verdict = clperf.signoff(
        *SEQUENCES[:3], baseline=clperf.Driver(), device=DEVICE, env=env, rounds=1, budget=0
    )
    checks = [result for result in verdict.baseline.results if result.mode == "check"]
    assert (verdict.exit_code, {result.attempt_count for result in checks}) == (Exit.FAILED, {5})
