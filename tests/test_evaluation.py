"""What passes, what fails, and what must never pass."""

import datetime

import pytest
from msgspec.structs import replace
from samples import GPU, make_device, make_result, make_result_file
from simulate import make_result_from_times

from clperf import compare
from clperf.model.errors import Exit, UsageError
from clperf.model.results import Settings
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy

COPY, FILL, HOST = "buffer.copy:size=1MiB", "buffer.fill:size=1MiB", "host.copy:size=1MiB"


def make_times(factor=1.0, noise=0.002, count=5):
    return [1e-3 * factor * (1 + noise * (index % 5 - 2)) for index in range(count)]


def make_speed_file(factor=1.0, **changes):
    return make_result_file([make_result_from_times(COPY, make_times(factor))], **changes)


def make_settings(**changes):
    return Settings(**{"profile": "default", "seed": 1, "timeout": 30} | changes)


def on_host(file, **changes):
    runs = (replace(run, host=replace(run.host, **changes)) for run in file.runs)
    return replace(file, runs=tuple(runs))


def list_finding_kinds(verdict):
    return [(finding.kind, finding.result.id) for finding in verdict.findings]


@pytest.mark.parametrize("status", ["wrong", "error", "crash", "timeout"])
def test_a_failure_fails_even_where_the_baseline_failed_too(status):
    file = make_result_file([make_result(COPY, status), make_result(FILL)])
    for verdict in (evaluate_results(file), evaluate_results(file, file)):
        assert verdict.exit_code == Exit.FAILED
        assert list_finding_kinds(verdict) == [("failure", COPY)]


@pytest.mark.parametrize("results", [[], [make_result(COPY, "unsupported")]])
def test_no_cases_is_never_a_pass(results):
    file = make_result_file(results)
    assert (
        evaluate_results(file).exit_code
        == evaluate_results(file, file).exit_code
        == Exit.CANNOT_RUN
    )


def test_an_interrupted_run_neither_passes_nor_loses_coverage():
    whole = make_result_file([make_result(COPY), make_result(FILL)])
    cut = make_result_file([make_result(COPY)], interrupted=True, planned=2)
    assert evaluate_results(cut).exit_code == Exit.INCONCLUSIVE
    assert (
        evaluate_results(cut, whole).exit_code
        == evaluate_results(whole, cut).exit_code
        == Exit.INCONCLUSIVE
    )
    assert (
        evaluate_results(make_result_file([make_result(COPY, "wrong")], interrupted=True)).exit_code
        == Exit.FAILED
    )


@pytest.mark.parametrize(
    ("factor", "change", "code"),
    [
        (1, "same", 0),
        (1.03, "within_tolerance", 0),
        (0.97, "within_tolerance", 0),
        (1.051, "inconclusive", 4),
        (1.1, "slower", 1),
        (0.8, "faster", 0),
    ],
)
def test_each_timed_case_gets_a_change_and_an_interval(factor, change, code):
    verdict = evaluate_results(make_speed_file(factor), make_speed_file())
    [comparison] = verdict.comparisons
    assert (comparison.change, verdict.exit_code) == (change, code)
    assert comparison.low < comparison.ratio == pytest.approx(1 / factor)
    assert comparison.ratio < comparison.high


@pytest.mark.parametrize("factor", [1, 3])
def test_one_round_is_inconclusive(factor):
    single = make_result_file([make_result_from_times(COPY, make_times(factor, count=1))])
    for verdict in (
        evaluate_results(single, make_speed_file()),
        evaluate_results(make_speed_file(), single),
    ):
        assert verdict.exit_code == Exit.INCONCLUSIVE
        assert verdict.comparisons[0].low is None


@pytest.mark.parametrize(
    ("noise", "policy", "code"),
    [
        (0.025, 'max_doubt = "10%"', 0),
        (0.025, "", 4),
        (0.1, 'max_doubt = "10%"', 4),
        (0.1, 'max_doubt = "50%"', 0),
    ],
)
def test_max_doubt_bounds_what_an_inconclusive_case_may_hide(noise, policy, code):
    file = make_result_file([make_result_from_times(COPY, make_times(noise=noise))])
    verdict = evaluate_results(file, file, parse_policy(policy))
    assert (verdict.comparisons[0].change, verdict.exit_code) == ("inconclusive", code)


def test_max_doubt_never_accepts_a_case_measured_beyond_the_tolerance():
    base, new = (
        make_result_file([make_result_from_times(COPY, make_times(factor, noise=0.05))])
        for factor in (1, 1.06)
    )
    assert (
        evaluate_results(new, base, parse_policy('max_doubt = "500%"')).exit_code
        == Exit.INCONCLUSIVE
    )


@pytest.mark.parametrize(
    ("wall", "event", "clock"),
    [(make_times(1.5), make_times(), "wall"), (make_times(), make_times(1.5), "event")],
)
def test_an_event_timed_case_is_slower_if_either_clock_says_so(wall, event, clock):
    base = make_result_file([make_result_from_times(COPY, make_times(), make_times())])
    [comparison] = evaluate_results(
        make_result_file([make_result_from_times(COPY, wall, event)]), base
    ).comparisons
    assert (comparison.change, comparison.clock) == ("slower", clock)


def test_a_noisy_stall_outside_the_event_is_no_pass():
    base = make_result_file(
        [make_result_from_times(COPY, make_times(count=3), make_times(count=3))]
    )
    new = make_result_file([make_result_from_times(COPY, [2e-3, 2e-3, 5e-3], make_times(count=3))])
    verdict = evaluate_results(new, base)
    assert (verdict.exit_code, verdict.comparisons[0].clock) == (Exit.INCONCLUSIVE, "wall")


def test_a_thin_baseline_catches_a_gross_slowdown_and_is_named_when_inconclusive():
    def compare_with_three_rounds(factor):
        names = [f"buffer.copy:size={size}MiB" for size in range(1, 61)]
        base = make_result_file(
            [make_result_from_times(name, [0.95e-3, 1e-3, 1.05e-3]) for name in names]
        )
        return evaluate_results(
            make_result_file(
                [make_result_from_times(name, make_times(factor, 0.035, 20)) for name in names]
            ),
            base,
        )

    assert compare_with_three_rounds(2).exit_code == Exit.FAILED
    inconclusive = compare_with_three_rounds(1.25)
    assert "60 cases looked slower" in inconclusive.summary
    assert "too few rounds (3)" in inconclusive.warnings[0]


def test_a_file_that_lacks_planned_results_is_no_pass():
    cut = make_result_file([make_result(COPY)], planned=2)
    for verdict in (
        evaluate_results(cut),
        evaluate_results(cut, make_result_file([make_result(COPY)])),
    ):
        assert verdict.exit_code == Exit.INCONCLUSIVE
        assert "lacks 1 of its 2 cases" in verdict.summary


def test_event_time_is_not_compared_with_wall_time():
    base = make_result_file([make_result_from_times(COPY, make_times(), make_times(0.1))])
    new = make_result_file(
        [replace(make_result_from_times(COPY, make_times(), make_times(9)), clock="wall")]
    )
    [comparison] = evaluate_results(new, base).comparisons
    assert (comparison.change, comparison.clock) == ("same", "wall")


def make_machine_file(copy, host, kind="cpu", noise=0.002, **changes):
    results = [
        make_result_from_times(COPY, make_times(copy)),
        make_result_from_times(HOST, make_times(host, noise)),
    ]
    return make_result_file(results, [make_device(type=kind)], **changes)


@pytest.mark.parametrize(
    ("copy", "host", "code"), [(1, 1.3, 0), (1.3, 1.3, 4), (1.6, 1.3, 1), (1, 0.7, 4)]
)
def test_the_controls_can_make_it_inconclusive_but_never_pass_or_fail_a_driver(copy, host, code):
    verdict = evaluate_results(make_machine_file(copy, host), make_machine_file(1, 1))
    assert verdict.exit_code == code
    assert HOST not in [finding.result.id for finding in verdict.findings]


def test_noisy_controls_do_not_explain_a_steady_transfer_of_a_gpu():
    base, new = make_machine_file(1, 1, "gpu", 0.05), make_machine_file(1.1, 1.12, "gpu", 0.05)
    assert list_finding_kinds(evaluate_results(new, base)) == [("regression", COPY)]


@pytest.mark.parametrize(("copy", "host"), [(1.1, 1.2), (1.15, 1.4), (1, 1 / 1.4)])
def test_on_a_machine_that_has_changed_a_steady_transfer_neither_fails_nor_passes(copy, host):
    verdict = evaluate_results(
        make_machine_file(copy, host, "gpu", 0.05), make_machine_file(1, 1, "gpu", 0.05)
    )
    assert verdict.exit_code == Exit.INCONCLUSIVE
    assert f"{HOST} uses no driver, and runs at {1 / host:.0%}" in verdict.warnings[0]


@pytest.mark.parametrize(("copy", "code"), [(1, Exit.PASSED), (1.1, Exit.FAILED)])
def test_a_gpus_event_times_are_evaluated_however_the_host_has_changed(copy, code):
    base, new = (
        make_result_file(
            [
                make_result_from_times(COPY, make_times(1.1 * factor), make_times(factor)),
                make_result_from_times(HOST, make_times(host)),
            ]
        )
        for factor, host in ((1, 1), (copy, 1.4))
    )
    assert evaluate_results(new, base).exit_code == code


def test_a_changed_host_does_not_explain_a_stall_outside_the_event():
    base, new = (
        make_result_file(
            [
                make_result_from_times(COPY, make_times(wall), make_times(1)),
                make_result_from_times(HOST, make_times(host)),
            ]
        )
        for wall, host in ((1.02, 1), (1.02 * 1.2, 1.4))
    )
    assert evaluate_results(new, base).exit_code == Exit.INCONCLUSIVE


@pytest.mark.parametrize(("copy", "code"), [(1, Exit.INCONCLUSIVE), (1000, Exit.FAILED)])
def test_a_short_control_that_changed_speaks_only_for_short_cases(copy, code):
    def make_file(slowdown):
        steady = [
            make_result_from_times(f"host.copy:size={size}MiB", [1e-2] * 12) for size in (1, 2)
        ]
        short = make_result_from_times("host.copy:size=4KiB", [1e-6 * slowdown] * 12)
        return make_result_file(
            [make_result_from_times(COPY, [1e-5 * copy * slowdown] * 12), short, *steady]
        )

    assert evaluate_results(make_file(1.5), make_file(1)).exit_code == code


def test_devices_that_were_not_interleaved_get_the_allowance_for_drift():
    devices = [make_device(type="cpu"), make_device("other")]
    base, new = (
        make_result_file(make_machine_file(factor, factor).results, order, started=1.8e9 + factor)
        for factor, order in ((1, devices), (1.3, devices[::-1]))
    )
    assert [
        comparison.change
        for comparison in evaluate_results(new, base).comparisons
        if comparison.gated
    ] == ["inconclusive"]


def test_interleaved_drivers_get_no_allowance_for_drift():
    base = make_machine_file(1, 1)
    assert (
        evaluate_results(make_machine_file(1.3, 1.3, started=1.8e9 + 1), base).exit_code
        == Exit.FAILED
    )
    assert (
        evaluate_results(make_machine_file(1.3, 1.3, started=1.8e9 + 99), base).exit_code
        == Exit.INCONCLUSIVE
    )


def test_host_loops_are_gated_when_they_are_all_there_is():
    base, new = (
        make_result_file([make_result_from_times(HOST, make_times(factor))]) for factor in (1, 2)
    )
    assert list_finding_kinds(evaluate_results(new, base)) == [("regression", HOST)]


@pytest.mark.parametrize("rest", [[], [make_result(FILL, "unsupported")]])
def test_a_case_that_passed_and_is_now_missing_or_unsupported_fails(rest):
    base = make_result_file(
        [make_result(COPY), make_result(FILL), make_result("buffer.rect", "unsupported")]
    )
    verdict = evaluate_results(make_result_file([make_result(COPY), *rest]), base)
    assert (verdict.exit_code, list_finding_kinds(verdict)) == (
        Exit.FAILED,
        [("lost_coverage", FILL)],
    )


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        ({"selectors": ("buffer.copy",)}, 0),
        ({"selectors": ("buffer",)}, 1),
        ({"shard": (1, 2)}, 0),
        ({"profile": "quick"}, 0),
    ],
)
def test_cases_that_were_not_selected_are_not_lost(asked, code):
    base = make_result_file([make_result(COPY), make_result(FILL)])
    verdict = evaluate_results(
        make_result_file([make_result(COPY)], settings=make_settings(**asked)),
        base,
        shard=asked.get("shard"),
    )
    assert verdict.exit_code == code
    assert bool(verdict.warnings) == (code == 0)


@pytest.mark.parametrize(("release", "code"), [("0.1.0", 0), ("0.2.0", 1)])
def test_a_shorter_plan_is_the_users_choice_unless_clperf_changed(release, code):
    base = make_result_file(
        [make_result(COPY), make_result(FILL)], settings=make_settings(plan="all")
    )
    new = make_result_file(
        [make_result(COPY)], settings=make_settings(plan="listed"), clperf=release
    )
    assert evaluate_results(new, base).exit_code == code


def test_a_shard_that_lacks_a_planned_case_lost_it():
    new = make_result_file([make_result(COPY)], settings=make_settings(shard=(1, 2)), planned=2)
    assert (
        evaluate_results(new, make_result_file([make_result(COPY), make_result(FILL)])).exit_code
        == Exit.FAILED
    )


def test_a_baseline_with_nothing_to_compare_is_not_a_pass():
    only_checks = make_result_file([make_result(COPY)])
    assert evaluate_results(make_speed_file(), only_checks).exit_code == Exit.INCONCLUSIVE
    verdict = evaluate_results(only_checks, make_result_file([]))
    assert (verdict.exit_code, verdict.warnings) == (Exit.INCONCLUSIVE, ())


@pytest.mark.parametrize(("now", "code"), [(False, 1), (True, 0), (None, 0)])
def test_a_map_that_lost_zero_copy_fails(now, code):
    base, new = (
        make_result_file([make_result_from_times(COPY, make_times(), zero_copy=zero_copy)])
        for zero_copy in (True, now)
    )
    assert evaluate_results(new, base).exit_code == code


@pytest.mark.parametrize("factor", [1, 2])
def test_an_edited_case_is_neither_a_regression_nor_a_pass(factor):
    verdict = evaluate_results(
        make_result_file([make_result_from_times(COPY, make_times(factor), workload=2)]),
        make_speed_file(),
    )
    assert verdict.exit_code == Exit.INCONCLUSIVE
    assert "workload version" in verdict.summary


@pytest.mark.parametrize("factor", [1, 2])
def test_unlike_hardware_is_gated_only_on_request(factor):
    other = make_speed_file(factor, devices=[make_device("Other GPU", key=GPU)])
    for new in (other, on_host(make_speed_file(factor), cpu="Other CPU")):
        verdict = evaluate_results(new, make_speed_file())
        assert verdict.exit_code == Exit.INCONCLUSIVE
        assert verdict.differences[0].new.startswith("Other")
        assert verdict.comparisons[0].ratio == pytest.approx(1 / factor)
        assert evaluate_results(new, make_speed_file(), gate_unlike=True).exit_code == (factor == 2)


def test_a_new_host_name_and_driver_are_shown_and_gated():
    new = on_host(
        make_speed_file(2, devices=[make_device(driver_version="590", uuid="b")]), name="ci-7"
    )
    verdict = evaluate_results(new, make_speed_file())
    assert verdict.exit_code == Exit.FAILED
    assert [difference.what for difference in verdict.differences] == ["driver version", "host"]


def make_identical_devices_file(*order):
    keys = [GPU, f"{GPU} #2"]
    devices = [make_device(key=key, index=i, uuid=order[i]) for i, key in enumerate(keys)]
    results = [
        make_result_from_times(COPY, make_times({"a": 1, "b": 2}[d.uuid]), device=d.key)
        for d in devices
    ]
    return make_result_file(results, devices)


def test_identical_devices_are_paired_by_identity_not_by_order():
    assert (
        evaluate_results(
            make_identical_devices_file("b", "a"), make_identical_devices_file("a", "b")
        ).exit_code
        == Exit.PASSED
    )


def test_a_device_that_vanished_or_has_no_baseline_stops_a_pass():
    both = make_result_file(
        [
            make_result_from_times(COPY, make_times()),
            make_result_from_times(COPY, make_times(), device="Other GPU"),
        ]
    )
    assert (
        evaluate_results(make_speed_file(), both).exit_code
        == evaluate_results(both, make_speed_file()).exit_code
        == Exit.INCONCLUSIVE
    )


def test_two_devices_of_one_file_can_be_compared():
    file = make_identical_devices_file("a", "b")
    assert compare(file, file, base_device=0, device=1).exit_code == Exit.FAILED
    with pytest.raises(UsageError, match="matches no devices"):
        compare(file, file, device=2)


def test_the_last_matching_rule_sets_the_tolerance():
    rules = "[[rule]]\nselect='buffer'\ntolerance='50%'\n[[rule]]\nselect='{}'\ntolerance='2%'"
    for select, code in (("buffer.fill", 0), ("buffer.copy:size=1024KiB", 1)):
        assert (
            evaluate_results(
                make_speed_file(1.2), make_speed_file(), parse_policy(rules.format(select))
            ).exit_code
            == code
        )


@pytest.mark.parametrize(("floor", "code"), [("1GB/s", 0), ("1.1 GB/s", 1)])
def test_a_floor_needs_no_baseline(floor, code):
    policy = parse_policy(f"[[rule]]\nselect = 'buffer.copy'\nfloor = '{floor}'")
    assert evaluate_results(make_speed_file(), policy=policy).exit_code == code


@pytest.mark.parametrize("key", ["floor = '1GB/s'", "tolerance = '1%'"])
def test_a_rule_that_meets_no_case_is_reported(key):
    for name, warned in (("example\u00a0gpu", False), ("H100", True)):
        policy = parse_policy(f"[[rule]]\nselect = 'buffer'\ndevice = '{name}'\n{key}")
        warnings = evaluate_results(make_speed_file(), make_speed_file(), policy).warnings
        assert any("rule 1 (buffer) met no" in warning for warning in warnings) == warned


def test_a_policy_can_make_a_note_a_failure():
    file = make_result_file([make_result(COPY, notes=("nan_payload",))])
    for note, code in (("nan_payload", 1), ("denormal_flush", 0)):
        assert (
            evaluate_results(file, policy=parse_policy(f"fail_on_notes = ['{note}']")).exit_code
            == code
        )


def evaluate_with_waiver(results, finding="error", extra="", today="2030-01-01", baseline=None):
    text = f"select = '{COPY}'\nfinding = '{finding}'\nreason = 'bug 7'\nexpires = 2030-01-01\n"
    policy = parse_policy(f"[[waiver]]\n{text}{extra}")
    return evaluate_results(
        make_result_file(results), baseline, policy, today=datetime.date.fromisoformat(today)
    )


def test_a_waived_finding_passes_and_stays_visible_until_it_expires():
    verdict = evaluate_with_waiver([make_result(COPY, "error")])
    assert (verdict.exit_code, verdict.warnings) == (Exit.PASSED, ())
    assert verdict.findings[0].waiver == "bug 7 (until 2030-01-01)"
    late = evaluate_with_waiver([make_result(COPY, "error")], today="2030-01-02")
    assert late.exit_code == Exit.FAILED
    assert "expired on 2030-01-01" in late.warnings[0]


@pytest.mark.parametrize(
    ("result", "extra"),
    [
        (make_result(COPY, "wrong"), ""),
        (make_result(FILL, "error"), ""),
        (make_result(COPY, "error"), "cause = 'CL_OUT_OF_RESOURCES'"),
        (make_result(COPY, "error"), "device = 'other'"),
        (make_result(COPY, "error"), "driver = '570.'"),
    ],
)
def test_a_waiver_hides_nothing_else(result, extra):
    verdict = evaluate_with_waiver([result], extra=extra)
    assert verdict.exit_code == Exit.FAILED
    assert "waiver 1" in verdict.warnings[0]


@pytest.mark.parametrize("noise", [0.002, 0.2])
def test_a_waived_regression_covers_an_inconclusive_comparison_too(noise):
    results = [make_result_from_times(COPY, make_times(1.3, noise))]
    assert (
        evaluate_with_waiver(results, "regression", baseline=make_speed_file()).exit_code
        == Exit.PASSED
    )


@pytest.mark.parametrize(("case_id", "is_gated"), [(HOST, False), ("host.future:size=1", True)])
def test_only_a_known_driverless_suite_is_a_control(case_id, is_gated):
    file = make_result_file(
        [make_result_from_times(COPY, make_times()), make_result_from_times(case_id, make_times())]
    )
    assert [comparison.gated for comparison in evaluate_results(file, file).comparisons] == [
        True,
        is_gated,
    ]
