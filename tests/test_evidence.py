"""Nothing passes without evidence: incomplete selections, shards, devices and speeds."""

import pytest
from layer import make_fault_environment
from samples import GPU, MiB, make_device, make_result, make_result_file, make_timed_result
from support import invoke_clperf

import clperf as api
from clperf.gate import Driver
from clperf.model.errors import Exit
from clperf.model.results import Settings
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy

COPY, FILL, READ = (f"buffer.{name}:size=4KiB" for name in ("copy", "fill", "read"))
IMAGE_COPY = "image.copy:format=rgba.unorm_int8,src=2d,dst=2d,src_memory=alloc_host"
# Wide enough for a machine that is running other tests.
LENIENT = parse_policy('tolerance = "900%"\nmax_doubt = "99999%"\n')
SHORT = {"policy": LENIENT, "rounds": 2, "budget": 0}


def make_shard(case_id, index, count):
    settings = Settings(profile="default", seed=1, timeout=30, shard=(index, count), plan="p")
    return make_result_file([make_result(case_id)], settings=settings, started=1.8e9 + index)


def list_ids(file, mode):
    return [result.id for result in file.results if result.mode == mode]


def test_another_profile_is_checked_in_full():
    selectors = IMAGE_COPY, COPY
    baseline = api.check(*selectors)
    env = make_fault_environment("copy_image_shifted")
    verdict = api.signoff(baseline=baseline, profile="quick", env=env)
    assert verdict.exit_code == Exit.FAILED
    expected = api.list_cases(*selectors, profile="quick", check=True)
    assert list_ids(verdict.results, "check") == expected != list_ids(baseline, "check")


def test_speeds_that_the_baseline_lacks_are_reported_as_not_compared():
    baseline = api.baseline(COPY, rounds=2)
    verdict = api.signoff(baseline=baseline, cases=[COPY, FILL], **SHORT)
    assert list_ids(verdict.results, "check") == [COPY, FILL]
    assert verdict.exit_code == Exit.INCONCLUSIVE and "not compared in 1 case" in verdict.summary


def test_a_selector_is_checked_in_full_where_the_baseline_has_only_a_part():
    selector, stored_case = "buffer.copy:event=no", f"{COPY},event=no"
    env = make_fault_environment("copy_buffer_odd_tail")
    verdict = api.signoff(selector, baseline=api.check(stored_case), env=env)
    assert verdict.exit_code == Exit.FAILED
    assert stored_case not in {finding.result.id for finding in verdict.findings}
    assert set(list_ids(verdict.results, "check")) == set(api.list_cases(selector, check=True))


def test_a_vanished_device_is_inconclusive_with_device_all():
    baseline = api.check(COPY, device="all", env={"POCL_DEVICES": "cpu cpu"})
    verdict = api.signoff(baseline=baseline, device="all")
    assert verdict.exit_code == Exit.INCONCLUSIVE and "has no new results" in verdict.summary
    assert api.compare(baseline, verdict.results, device="all").exit_code == Exit.INCONCLUSIVE
    assert api.compare(baseline, verdict.results, device=0).passed


def test_a_vanished_host_is_inconclusive_unless_one_host_is_gated():
    local = api.check(COPY)
    fleet = api.merge(local, make_result_file([make_result(COPY)]))
    assert api.compare(fleet, local).exit_code == Exit.INCONCLUSIVE
    assert api.signoff(baseline=fleet).passed


def test_one_shard_passes_only_where_it_is_the_gated_shard(tmp_path):
    make_result_file([make_result(COPY), make_result(FILL)]).save(tmp_path / "whole.json")
    make_shard(COPY, 1, 2).save(tmp_path / "shard.json")
    for options, exit_code in ([], 4), (["--shard", "1/2"], 0), (["--shard", "2/2"], 2):
        process = invoke_clperf("compare", "whole.json", "shard.json", *options, cwd=tmp_path)
        assert process.returncode == exit_code, process
    assert invoke_clperf("compare", "shard.json", "whole.json", cwd=tmp_path).returncode == 4
    assert "INCONCLUSIVE" in invoke_clperf("report", "shard.json", cwd=tmp_path).stdout
    assert "PASS" in invoke_clperf("report", "shard.json", "--shard", "1/2", cwd=tmp_path).stdout


def test_passed_follows_the_verdict():
    shards = [make_shard(case, index, 3) for index, case in enumerate((COPY, FILL, READ), 1)]
    assert [api.merge(*shards[:count]).passed for count in (1, 2, 3)] == [False, False, True]
    assert shards[0].passed
    assert not make_result_file([make_result(COPY)], planned=2).passed


def test_a_baseline_of_one_shard_is_run_whole_and_stays_that_shard():
    cases = [f"buffer.copy:size={size}" for size in range(1, 9)]
    baseline = api.check(cases=cases, shard=(2, 2))
    verdict = api.signoff(baseline=baseline, shard=(2, 2))
    assert verdict.passed and list_ids(verdict.results, "check") == cases[1::2]
    assert not api.merge(verdict.results).passed
    assert api.signoff(baseline=baseline).exit_code == Exit.INCONCLUSIVE


def test_an_unsupported_case_fails_its_floor():
    policy = parse_policy("[[rule]]\nselect = 'buffer.copy'\nfloor = '1kB/s'")
    results = [make_timed_result(FILL, MiB, 1e9), make_result(COPY, "unsupported", mode="run")]
    [finding] = evaluate_results(make_result_file(results), policy=policy).findings
    assert (finding.kind, finding.result.id) == ("below_floor", COPY)
    assert evaluate_results(
        make_result_file([make_result(FILL), make_result(COPY, "unsupported")]), policy=policy
    ).passed


@pytest.mark.parametrize("timed_cases", [[], [FILL]])
def test_a_baseline_with_times_needs_new_times(timed_cases):
    baseline = make_result_file([make_result(COPY), make_timed_result(COPY, MiB, 1e9)])
    settings = Settings(profile="quick", seed=1, timeout=30)
    results = [make_result(COPY), *(make_timed_result(case, MiB, 1e9) for case in timed_cases)]
    verdict = api.compare(baseline, make_result_file(results, settings=settings))
    assert verdict.exit_code == Exit.INCONCLUSIVE
    assert f"of the baseline's 1 speeds was measured on {GPU}" in verdict.summary


def test_a_case_that_the_baseline_could_not_time_does_not_block_a_pass():
    steady = make_timed_result(COPY, MiB, 1e9, processes=9)
    baseline = make_result_file(
        [steady, make_result(FILL, "unsupported", mode="run")], [make_device()]
    )
    assert api.compare(
        baseline, make_result_file([steady, make_timed_result(FILL, MiB, 1e9)])
    ).passed


def test_two_unlike_devices_are_not_reported_as_gated_as_asked():
    env = {"POCL_DEVICES": "cpu basic"}
    verdict = api.signoff(COPY, baseline=Driver(1, env), device=0, env=env, **SHORT)
    [warning] = [warning for warning in verdict.warnings if "other hardware" in warning]
    assert "as asked" not in warning


def test_a_floor_needs_a_measurement_to_pass_a_comparison():
    policy = parse_policy("[[rule]]\nselect = 'buffer.copy'\nfloor = '1kB/s'")
    for case, exit_code in (COPY, Exit.INCONCLUSIVE), (FILL, Exit.PASSED):
        file = make_result_file([make_result(case)])
        assert api.compare(file, file, policy=policy).exit_code == exit_code


def test_host_loops_alone_do_not_pass_a_driver():
    host_loop = make_result("host.copy:size=4KiB")
    assert evaluate_results(make_result_file([host_loop])).passed
    file = make_result_file([host_loop, make_result(COPY, "unsupported")])
    assert evaluate_results(file).exit_code == Exit.CANNOT_RUN


def test_all_devices_of_one_platform_do_not_need_the_other_platform():
    devices = [make_device(), make_device("CPU", platform="Other OpenCL")]
    file = make_result_file([make_result(COPY), make_result(COPY, device="CPU")], devices)
    assert api.compare(file, file, device="Other OpenCL::all").passed
