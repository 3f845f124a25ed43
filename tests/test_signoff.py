"""Sign-off from end to end, on the embedded driver with planted faults."""

import signal
import subprocess

import pytest
from layer import make_fault_environment
from msgspec.structs import replace
from support import CLPERF, DEVICE, ROOT, invoke_clperf

import clperf as api
from clperf.gate import Driver
from clperf.gate.plans import plan_from_baseline
from clperf.model.errors import CannotRun, Exit, UsageError
from clperf.model.results import load
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy

COPY, FILL = "buffer.copy:size=1MiB", "buffer.fill:size=64KiB"
# Wide enough for a machine that is running other tests, and far below the planted slowdown.
LENIENT = 'tolerance = "900%"\nmax_doubt = "99999%"\n'
QUICK = ("--rounds", 3, "--budget", 0)


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("signoff")
    (path / "policy.toml").write_text(LENIENT)
    options = ("--device", DEVICE, "--rounds", 5, "--seed", 7)
    process = invoke_clperf("baseline", COPY, FILL, *options, "-o", path / "base.json")
    assert process.returncode == 0, process.stderr
    return path


def run_signoff(work_directory, *args, env=None):
    return invoke_clperf("signoff", "--baseline", "base.json", *args, cwd=work_directory, env=env)


def test_an_unchanged_driver_passes_and_compare_agrees(work_directory):
    outputs = ("-o", "new.json", "--report", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    process = run_signoff(work_directory, "--policy", "policy.toml", *QUICK, *outputs)
    assert process.returncode == 0, process.stdout + process.stderr
    base, new = load(work_directory / "base.json"), load(work_directory / "new.json")
    assert [(r.mode, r.id) for r in new.results] == [(r.mode, r.id) for r in base.results]
    assert {run.settings.seed for run in new.runs} == {7}
    assert all((work_directory / name).stat().st_size for name in ("r.html", "r.xml", "r.md"))
    again = invoke_clperf(
        "compare", "base.json", "new.json", "--policy", "policy.toml", cwd=work_directory
    )
    assert (again.returncode, again.stdout) == (0, process.stdout)


def test_a_slowdown_is_measured_again_and_fails(work_directory):
    env = make_fault_environment("slow_copy=3000")
    verdict = api.signoff(COPY, baseline=work_directory / "base.json", env=env, rounds=2, budget=8)
    assert [(finding.kind, finding.result.id) for finding in verdict.findings] == [
        ("regression", COPY)
    ]
    assert len(verdict.comparisons[0].new.wall) > 2


def test_wrong_data_fails_and_selectors_narrow_without_losing_coverage(work_directory):
    env = make_fault_environment("copy_buffer_flip")
    wrong = run_signoff(work_directory, COPY, *QUICK, env=env)
    assert (wrong.returncode, "wrong data" in wrong.stdout) == (1, True)
    (work_directory / "cases.txt").write_bytes(f"\ufeff# one\r\n\r\n{FILL}\r\n".encode())
    other = run_signoff(
        work_directory, "--cases", "cases.txt", "--policy", "policy.toml", *QUICK, env=env
    )
    assert other.returncode == 0


def test_two_drivers_are_interleaved():
    verdict = api.signoff(
        COPY,
        baseline=Driver(),
        device=DEVICE,
        env=make_fault_environment("slow_copy=3000"),
        rounds=8,
        budget=0,
    )
    assert [finding.kind for finding in verdict.findings] == ["regression"]
    assert "layers" in [difference.what for difference in verdict.differences]
    old, new = verdict.baseline.runs[-1], verdict.results.runs[-1]
    assert old.settings.rounds == new.settings.rounds == 8
    assert old.started < new.started < old.started + old.seconds


def test_an_old_driver_that_crashes_in_a_later_stage_does_not_erase_a_slowdown(tmp_path):
    faults, starts = tmp_path / "faults", []
    faults.touch()

    def inject_crash_after_first_stage(process, total, _):
        starts.append((process, total))
        if starts.count((7, 8)) == 2:  # Both workers of its last round have read their faults.
            faults.write_text("copy_buffer_crash")

    verdict = api.signoff(
        cases=[COPY, FILL],
        baseline=Driver(env=make_fault_environment(file=faults)),
        device=DEVICE,
        env=make_fault_environment("slow_copy=3000"),
        rounds=4,
        budget=5,
        progress=inject_crash_after_first_stage,
    )
    assert faults.read_text() and verdict.results.runs[-1].settings.rounds > 4
    [copy] = [comparison for comparison in verdict.comparisons if comparison.new.id == COPY]
    assert (len(copy.base.wall), len(copy.new.wall), verdict.passed) == (4, 4, False)


def test_two_names_for_one_driver_are_not_signed_off():
    env = {"OCL_ICD_FILENAMES": api.devices()[0].library}
    baseline = Driver(env={"OCL_ICD_FILENAMES": env["OCL_ICD_FILENAMES"] + ":"})
    with pytest.raises(UsageError, match="but both loaded"):
        api.signoff(COPY, baseline=baseline, env=env)


def test_shards_of_a_signoff_merge_into_a_whole(work_directory):
    base, policy = work_directory / "base.json", parse_policy(LENIENT)
    options = {"baseline": base, "policy": policy, "rounds": 3, "budget": 0}
    shards = [api.signoff(**options, shard=(index, 2)) for index in (1, 2)]
    assert [shard.exit_code for shard in shards] == [Exit.PASSED] * 2
    merged = api.merge(*(shard.results for shard in shards))
    assert len(merged.results) == 4
    assert api.compare(base, merged, policy=policy).passed


def test_ctrl_c_writes_a_file_that_never_passes(work_directory):
    command = [*CLPERF, "signoff", "--baseline", "base.json", "--rounds", "500", "-o", "cut.json"]
    with subprocess.Popen(
        command, cwd=work_directory, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stderr.readline()  # The first case has begun.
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    cut = load(work_directory / "cut.json")
    assert not api.compare(
        work_directory / "base.json", cut, policy=work_directory / "policy.toml"
    ).passed
    with pytest.raises(UsageError, match="interrupted"):
        api.signoff(baseline=cut)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, CannotRun("the device is gone")])
def test_a_stop_while_timing_keeps_the_checks(work_directory, stop):
    def on_progress(process, total, what):
        if total > 2:
            raise stop

    try:
        results = api.signoff(baseline=work_directory / "base.json", progress=on_progress).results
    except api.Interrupted as interrupted:
        results = interrupted.results
    assert [result.id for result in results.results if result.mode == "check"] == [COPY, FILL]
    assert evaluate_results(results).exit_code == Exit.INCONCLUSIVE


def filter_mode(file, mode, **settings):
    runs = (replace(run, settings=replace(run.settings, **settings)) for run in file.runs)
    results = (result for result in file.results if result.mode == mode)
    return replace(file, runs=tuple(runs), results=tuple(results))


def test_a_baseline_from_check_times_nothing(work_directory):
    verdict = api.signoff(baseline=filter_mode(load(work_directory / "base.json"), "check"))
    assert verdict.passed
    assert "no speeds were compared" in verdict.summary


def test_a_baseline_from_run_gets_the_checks_of_its_selectors(work_directory):
    file = filter_mode(load(work_directory / "base.json"), "run", selectors=("buffer.rect",))
    assert plan_from_baseline(file, "", (), {})[1]["check"]["cases"] == [COPY, FILL]
    planned = (replace(file.results[0], id=case_id) for case_id in api.list_cases("buffer.rect"))
    _, plans = plan_from_baseline(replace(file, results=tuple(planned)), "", (), {})
    assert plans["check"]["cases"] == api.list_cases("buffer.rect", seed=7, check=True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["image"], "'image' matches no case of base.json"),
        (["-o", "./base.json"], "would overwrite an input"),
        (["--base-device", "0"], "give either --baseline"),
        (["--env", "NAME"], "NAME=VALUE"),
        (["--env", "OCL_ICD_FILENAMES=./typo.so"], "./typo.so: cannot open shared object file"),
        (["--rounds", "0"], "rounds must be"),
        (["--baseline", "policy.toml"], "policy.toml: cut short, or not JSON"),
    ],
)
def test_bad_usage_gets_one_line(work_directory, args, message):
    process = run_signoff(work_directory, *args)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert message in process.stderr


def test_a_baseline_with_an_unknown_case_is_refused(work_directory):
    file = load(work_directory / "base.json")
    odd = replace(file, results=(replace(file.results[0], id="buffer.teleport:size=1"),))
    with pytest.raises(UsageError, match="the baseline: has a case that cannot be run"):
        api.signoff(baseline=odd)


def test_the_example_policy_passes_the_embedded_driver():
    policy = api.load_policy(ROOT / "examples" / "policy.toml")
    # A thin slice of each waiver's cases: the whole check takes too long for a test.
    chosen = (api.list_cases(*waiver.select, check=True) for waiver in policy.waivers)
    cases = [case for ids in chosen for case in ids[:: len(ids) // 100 + 1]]
    results = api.check(cases=cases, device=DEVICE)
    assert evaluate_results(
        results, policy=policy, today=min(w.expires for w in policy.waivers)
    ).passed


def test_cases_that_have_no_time_are_only_checked():
    selectors = "sequence.buffer:seed=1,actions=f", "leak.object:object=user_event"
    base = api.baseline(*selectors, device=DEVICE)
    assert [result.mode for result in base.results] == ["check", "check"]
    for source in (base, Driver()):
        assert api.signoff(*selectors, baseline=source, device=DEVICE).passed
