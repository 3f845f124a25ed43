"""`clperf fuzz`, on the embedded driver with and without planted faults."""

import csv
import math
import re
import signal
import subprocess
from types import SimpleNamespace

import pytest
from layer import make_fault_environment
from samples import make_result
from support import CLPERF, DEVICE, invoke_clperf, run_clperf

import clperf
from clperf.model.failure_codes import Failure, FailureCode
from clperf.reduce.costs import GPU_RESTART_SECONDS, CostModel
from clperf.reduce.sampling import SAMPLE_SIZE, ResultSample
from clperf.reduce.steering import Steering, parse_constraints, remove_callers
from clperf.reduce.triage import RESTART_CREDIT_SECONDS, Triage
from clperf.suites.features import get_features, get_variant, list_actions

# PoCL has defects of its own with these features, and kernels take long to build.
EXCLUDED = "lifetimes=no,command_buffers=no,markers=no,kernels=no"
BUFFERS = f"sequence.buffer:{EXCLUDED}"
COSTS = CostModel(is_cpu=False, worker_count=16)
CRASH = Failure(FailureCode.SIGNAL, "clEnqueueCopyBuffer", "Aborted")


def make_steering(*selectors, seed=1, shard=(1, 1)):
    return Steering(parse_constraints(selectors), seed, shard, COSTS)


def test_a_healthy_driver_passes_and_the_file_replays(tmp_path):
    path = tmp_path / "fuzz.json"
    process = invoke_clperf("fuzz", BUFFERS, "--duration", "0.3s", "--device", DEVICE, "-o", path)
    assert process.returncode == 0, process.stdout
    file = clperf.load(path)
    [run], count = file.runs, sum(result.case_count for result in file.results)
    assert f"--seed {run.settings.seed}" in process.stderr
    assert f"PASS: {count:,} case" in process.stdout and run.planned == count
    cases = [result.id for result in file.results[:3]]
    assert clperf.check(cases=cases, device=DEVICE, seed=run.settings.seed).passed


def fuzz_until_found(selector, fault, defect_count=1):
    """Ctrl-C ends the run, so that it takes no longer than this machine needs."""
    notices = []

    def record_progress(done, total, text):
        if len(notices) >= defect_count:
            raise KeyboardInterrupt
        notices.extend([text] if text.startswith("found") else [])

    with pytest.raises(clperf.Interrupted) as stop:
        env = make_fault_environment(fault)
        clperf.fuzz(
            selector, duration="2m", seed=1, device=DEVICE, env=env, progress=record_progress
        )
    return stop.value.results


def test_a_defect_is_reported_once_shrunk_and_can_be_waived(tmp_path):
    file = fuzz_until_found(f"{BUFFERS},migration=yes", "migration_damages_parent")
    [shrunk] = [result for result in file.results if result.shrunk_from]
    assert {"sub_buffers", "migration"} <= get_features(shrunk.id)
    assert len(list_actions(shrunk.id)) <= 2 and "size=512" in shrunk.id
    file.save(path := tmp_path / "fuzz.json")
    report = invoke_clperf(
        "report", path, "--csv", tmp_path / "r.csv", "--markdown", tmp_path / "r.md"
    )
    assert report.returncode == 0 and not file.passed
    assert re.findall(r"clperf shrink (\S+)", (tmp_path / "r.md").read_text()) == [shrunk.id]
    with (tmp_path / "r.csv").open() as rows:
        assert sum(int(row["case_count"]) for row in csv.DictReader(rows)) == file.runs[0].planned
    assert run_clperf("waive", path).stdout.count("[[waiver]]") == 1


def test_a_crash_is_shrunk_too():
    file = fuzz_until_found(BUFFERS, "copy_buffer_crash")
    [shrunk] = [result for result in file.results if result.shrunk_from]
    assert (shrunk.status, shrunk.failure.function) == ("crash", "clEnqueueCopyBuffer")
    assert len(list_actions(shrunk.id)) == 1


def test_a_hang_that_outlasts_the_duration_is_reported():
    env = make_fault_environment("copy_buffer_hang")
    file = clperf.fuzz(BUFFERS, duration=0.1, timeout=1, seed=1, jobs=1, device=DEVICE, env=env)
    assert not file.passed and "timeout" in {result.status for result in file.results}


def test_ctrl_c_keeps_the_results_and_is_no_pass(tmp_path):
    command = [*CLPERF, "fuzz", BUFFERS, "--device", DEVICE, "-o", tmp_path / "fuzz.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert b"--seed" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert clperf.load(tmp_path / "fuzz.json").runs[0].interrupted


def test_only_unsupported_programs_end_the_run_early():
    process = invoke_clperf("fuzz", "sequence.peer", "--duration", "1h", "--device", DEVICE)
    assert process.returncode == 3 and "no second device" in process.stdout


@pytest.mark.parametrize(
    ("selector", "options"),
    [
        ("buffer.copy", {}),
        ("sequence:seed=3", {}),
        ("sequence:size=1GiB", {}),
        ("sequence", {"duration": "soon"}),
        ("sequence", {"duration": 0}),
        ("sequence", {"shard": (1, 2)}),
    ],
)
def test_bad_usage_is_refused(selector, options):
    with pytest.raises(clperf.UsageError):
        clperf.fuzz(selector, **options)


def test_the_seed_determines_the_programs_and_shards_divide_them():
    cases = make_steering().draw_cases(20)
    assert make_steering().draw_cases(20) == cases != make_steering(seed=2).draw_cases(20)
    assert make_steering(shard=(2, 2)).draw_cases(10) == cases[1::2]


def test_what_is_unsupported_is_no_longer_drawn():
    steering = make_steering()
    for _ in range(100):
        for case in steering.draw_cases(8):
            is_supported = "usm" not in case and "threads" not in case
            steering.record_result(make_result(case, "pass" if is_supported else "unsupported"))
    cases = steering.draw_cases(300)
    assert sum("usm" in case or "threads" in case for case in cases) <= 3
    assert len({feature for case in cases for feature in get_features(case)}) >= 15


def test_the_features_of_a_costly_defect_are_avoided_only_together():
    steering = make_steering("sequence.buffer")
    failure = Failure(FailureCode.SIGNAL, "clFinish", "Aborted")
    shrunk = make_result(
        "sequence.buffer:seed=1,actions=1,maps=yes,migration=yes", "crash", failure=failure
    )
    steering.record_known_failure(shrunk, shrunk)
    drawn = {get_features(case) & {"maps", "migration"} for case in steering.draw_cases(200)}
    assert drawn == {frozenset(), frozenset({"maps"}), frozenset({"migration"})}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    for module in ("steering", "suspects", "triage"):
        monkeypatch.setattr(f"clperf.reduce.{module}.monotonic", lambda: clock.seconds)
    return clock


def test_a_known_defect_is_avoided_in_other_variants_once_it_fails_in_two(clock):
    steering = make_steering()
    shrunk, other = (
        make_result(f"sequence.image:seed=1,actions=1,kind={kind},maps=yes", "crash", failure=CRASH)
        for kind in ("3d", "2d")
    )
    steering.record_known_failure(shrunk, shrunk)
    variants = {get_variant(case) for case in steering.draw_cases(400) if "maps" in case}
    assert get_variant(other.id) in variants and get_variant(shrunk.id) not in variants
    steering.record_known_failure(other, shrunk)
    assert not any("maps" in case for case in steering.draw_cases(100))


def test_failures_are_avoided_before_they_are_shrunk_and_tried_again_later(clock):
    def is_faulty(case):
        return "1darray" in case or {"sub_buffers", "migration"} <= get_features(case)

    steering, failure_count = make_steering(), 0
    for _ in range(1000):
        [case] = steering.draw_cases(1)
        failure_count += is_faulty(case)
        status, failure = ("crash", CRASH) if is_faulty(case) else ("pass", None)
        steering.record_result(make_result(case, status, failure=failure))
    assert failure_count <= 15  # Without steering, about 300.
    cases = steering.draw_cases(300)
    assert len({feature for case in cases for feature in get_features(case)}) == 17
    clock.seconds = 1000
    assert any(map(is_faulty, steering.draw_cases(50)))


def test_a_reduction_of_crashes_pauses_when_its_restarts_exceed_their_budget(clock):
    triage = Triage(COSTS, lambda result, shrunk: None)
    triage.add_failure(make_result("sequence.buffer:seed=5,actions=fff", "crash", failure=CRASH))
    other = Failure(FailureCode.SIGNAL, "clEnqueueFillBuffer", "Aborted")
    restart_count = 0
    while candidates := triage.take_candidates(1):
        restart_count += 1
        triage.record_candidate(make_result(candidates[0], "crash", failure=other))
    assert restart_count == math.ceil(RESTART_CREDIT_SECONDS / GPU_RESTART_SECONDS)
    clock.seconds = 10
    assert triage.take_candidates(1)


def test_programs_without_the_callers_of_a_crashing_function_pass():
    cases = [f"sequence.buffer:seed={seed},actions=ffff" for seed in range(5)]
    reduced = [remove_callers(case, {"clEnqueueCopyBuffer"}) for case in cases]
    assert all(0 < len(list_actions(case)) < 16 for case in reduced)
    env = make_fault_environment("copy_buffer_crash")
    assert clperf.check(cases=reduced, device=DEVICE, env=env).passed


def test_the_sample_is_bounded_and_its_counts_are_true():
    sample = ResultSample()
    for seed in range(1000):
        sample.add_result(make_result(f"sequence.buffer:seed={seed},actions=1", bytes_verified=3))
    results = list(sample.iter_results())
    assert len(results) == SAMPLE_SIZE
    assert sum(result.case_count for result in results) == 1000
    assert sum(result.bytes_verified for result in results) == 3000


def test_a_driver_that_stops_loading_during_a_reduction_is_reported(tmp_path):
    (faults := tmp_path / "faults").write_text("")

    def break_driver(done, total, text):
        if "shrinking" in text:
            faults.write_text("abort_on_load")

    env = make_fault_environment("copy_buffer_crash", file=faults)
    file = clperf.fuzz(BUFFERS, duration=60, seed=1, jobs=1, env=env, progress=break_driver)
    assert "at_startup" in {result.failure.qualifier for result in file.results if result.failed}
    assert file.runs[0].interrupted


def test_a_candidate_that_fails_in_another_way_is_kept():
    triage = Triage(COSTS, lambda result, shrunk: None)
    triage.add_failure(make_result("sequence.buffer:seed=5,actions=3", "crash", failure=CRASH))
    candidate = triage.take_candidates(1)[0]
    triage.record_candidate(make_result(candidate, "wrong", failure=Failure(FailureCode.ZEROS)))
    assert {result.status for result in triage.iter_failures()} == {"crash", "wrong"}


def test_an_omitted_failure_is_counted_under_one_with_no_other_features():
    sample = ResultSample()
    for seed in range(SAMPLE_SIZE + 20):
        feature = "threads" if seed < SAMPLE_SIZE else "maps"
        case = f"sequence.buffer:seed={seed},actions=3,{feature}=yes"
        sample.add_result(make_result(case, "crash", failure=CRASH))
    assert [result.case_count for result in sample.iter_results() if "maps" in result.id] == [20]


def test_two_fuzzing_runs_lose_no_coverage_and_unlike_shards_do_not_merge():
    first, second = (
        clperf.fuzz(f"sequence.{suite}:maps=no,fills=no,lifetimes=no,kernels=no", **options)
        for suite, index in (("usm", 1), ("svm", 2))
        for options in [{"duration": 0.2, "seed": 1, "shard": (index, 2), "jobs": 1}]
    )
    assert not clperf.compare(first, second).findings
    with pytest.raises(clperf.UsageError):
        clperf.merge(first, second)
