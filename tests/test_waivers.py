"""Drafting waivers, what they match, and when they are obsolete."""

import datetime

import pytest
from layer import make_fault_environment
from msgspec.structs import replace
from samples import HOSTILE, make_device, make_result, make_result_file, make_timed_result
from simulated_defects import (
    NVIDIA_DEFECTS,
    NVIDIA_SUITES,
    fail_where,
    make_refusal,
    simulate_check,
)
from support import DEVICE, ROOT, invoke_clperf, run_clperf

from clperf import list_cases
from clperf.model.errors import UsageError
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.results import load
from clperf.suites.selectors import filter_cases
from clperf.verdict.drafts import draft_waivers
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy, Scope, load_policy, parse_policy

TODAY = datetime.date(2027, 1, 1)
COPY = "buffer.copy:size=333"
CORRUPTED = Failure(FailureCode.CORRUPTED)
REFUSAL = make_refusal("clEnqueueCopyBuffer")


def make_policy(extra="", finding="error"):
    return parse_policy(
        "[[waiver]]\nselect = 'buffer.copy'\nreason = 'bug 7'\nexpires = 2030-01-01\n"
        f"finding = '{finding}'\n{extra}"
    )


def evaluate_with_policy(results, policy, baseline=None):
    file = make_result_file(results) if isinstance(results, list) else results
    return evaluate_results(file, baseline, policy, today=TODAY)


def draft_policy(file, baseline=None, policy=None):
    return parse_policy(draft_waivers(evaluate_results(file, baseline, policy), None, TODAY).text)


def test_drafts_are_short_and_hold_under_another_seed():
    file = simulate_check(NVIDIA_DEFECTS, *NVIDIA_SUITES)
    text = draft_waivers(evaluate_results(file), None, TODAY).text
    assert len(text.splitlines()) < 25 and max(map(len, text.splitlines())) <= 120
    other = simulate_check(NVIDIA_DEFECTS, *NVIDIA_SUITES, seed=2)
    verdict = evaluate_with_policy(other, parse_policy(text))
    assert (verdict.passed, verdict.warnings, verdict.obsolete_waivers) == (True, (), ())


@pytest.mark.parametrize(
    ("selector", "known_faults", "new_fault"),
    [
        ("buffer.rect:same=yes", [], "copy_rect_same_object"),
        # PoCL itself crashes in a fill of system SVM.
        ("buffer.fill:pattern=4,memory=device", ["fill_buffer_no_event"], "fill_buffer_overrun"),
        (
            "buffer.copy:size=1+63+4KiB,same=yes,dst_offset=set",
            ["copy_buffer_same_object"],
            "copy_buffer_damages_source",
        ),
        ("buffer.copy:event=no", ["copy_buffer_flip"], "copy_buffer_odd_tail"),
    ],
)
def test_a_draft_hides_no_other_fault_in_the_waived_cases(
    tmp_path, selector, known_faults, new_fault
):
    def run_check(seed, *faults, cases=()):
        output = tmp_path / "results.json"
        arguments = ("--profile", "quick", "--seed", seed, "--device", DEVICE, "-o", output)
        invoke_clperf(
            "check", *(cases or [selector]), *arguments, env=make_fault_environment(*faults)
        )
        return load(output)

    policy = draft_policy(run_check(1, *known_faults))
    [waiver] = policy.waivers
    assert evaluate_with_policy(run_check(2, *known_faults), policy).passed
    waived_cases = filter_cases(
        list_cases(selector, profile="quick", check=True, seed=2), waiver.select
    )[0]
    verdict = evaluate_with_policy(run_check(2, new_fault, cases=waived_cases), policy)
    assert any(finding.blocks for finding in verdict.findings)


def test_a_single_case_is_listed_only_if_every_seed_has_it():
    first, second = (list_cases("buffer.copy", check=True, seed=seed) for seed in (1, 2))
    fixed_id = next(case for case in first if case in second and "," not in case)
    random_id = next(case for case in first if case not in second)
    for case_id in (fixed_id, random_id):
        file = simulate_check([fail_where(f"^{case_id}$", CORRUPTED)], "buffer.copy")
        [waiver] = draft_policy(file).waivers
        assert (waiver.select == (case_id,)) == (case_id == fixed_id)


def test_a_regression_is_waived_by_id():
    base, new = (
        make_result_file(
            [
                make_timed_result(f"buffer.copy:size={size}MiB", size << 20, rate, processes=12)
                for size, rate in ((64, 1e9), (256, last_rate))
            ]
        )
        for last_rate in (1e9, 2e8)
    )
    policy = draft_policy(new, base)
    assert [waiver.select for waiver in policy.waivers] == [("buffer.copy:size=256MiB",)]
    assert evaluate_with_policy(new, policy, base).passed
    assert evaluate_with_policy(base, policy, base).obsolete_waivers


def test_lost_coverage_is_waived_with_its_cause():
    base = make_result_file([make_result(COPY), make_result("buffer.fill:size=4")])

    def make_file(cause):
        lost = make_result(COPY, "unsupported", cause=cause, reason=f"{cause}: 7 bytes")
        return make_result_file([lost, base.results[1]])

    policy = draft_policy(make_file("too large"), base)
    assert evaluate_with_policy(make_file("too large"), policy, base).passed
    assert not evaluate_with_policy(make_file("no such format"), policy, base).passed


def test_accepted_and_fixed_failures_get_no_waiver():
    file = make_result_file([make_result(COPY, "wrong")])
    assert not draft_policy(file, file, Policy(new_failures_only=True)).waivers
    assert not draft_policy(make_result_file([make_result(COPY)]), file).waivers


def test_outside_text_stays_text():
    def make_file(*failures):
        text_fields = {"device": HOSTILE, "cause": HOSTILE + "\x7f"}
        results = [
            make_result(f"buffer.copy:size={n}", status, **text_fields) for n, status in failures
        ]
        return make_result_file(results, [make_device(HOSTILE)])

    known = make_file((1, "error"), (2, "error"), (3, "crash"))
    text = draft_waivers(evaluate_results(known), None, TODAY).text
    policy = parse_policy(text)
    assert text.replace("\n", "").isprintable()
    assert len(policy.waivers) == 2
    assert evaluate_with_policy(known, policy).passed
    for other in (make_file((1, "wrong")), make_file((4, "error"))):
        assert not evaluate_with_policy(other, policy).passed


def test_a_suite_of_another_release_gets_a_warning_and_no_waiver():
    file = make_result_file(
        [make_result("future.copy:size=1", "wrong"), make_result(COPY, "wrong")]
    )
    text, [warning] = draft_waivers(evaluate_results(file), None, TODAY)
    assert len(parse_policy(text).waivers) == 1
    assert "future.copy:size=1" in warning


def test_the_waive_command_drafts_what_a_policy_lacks(tmp_path):
    results = ROOT / "tests" / "data" / "format1.json"
    drafted = run_clperf("waive", results, "--reason", "bug 7")
    (tmp_path / "p.toml").write_text(drafted.stdout)
    assert evaluate_results(load(results), policy=load_policy(tmp_path / "p.toml")).passed
    assert run_clperf("waive", results, "--policy", tmp_path / "p.toml").stdout == ""


@pytest.mark.parametrize(
    ("extra", "changes", "is_waived"),
    [
        ("", {}, True),
        ("function = ['clFinish', 'clEnqueueCopyBuffer']\nerror = 'CL_INVALID_VALUE'", {}, True),
        ("", {"code": FailureCode.QUERY_ERROR}, False),
        ("function = 'clEnqueueCopy'", {}, False),
        ("error = 'CL_OUT_OF_RESOURCES'", {}, False),
        ("subject = 'src'", {}, False),
        ("cause = 'CL_OUT'", {}, False),
        ("", {"qualifier": "intermittent"}, True),
        ("", {"qualifier": "in_warmup"}, False),
        ("qualifier = 'in_warmup'", {"qualifier": "in_warmup"}, True),
        ("qualifier = 'in_warmup'", {}, False),
        ("qualifier = 'intermittent'", {"qualifier": "intermittent"}, True),
        ("qualifier = 'intermittent'", {}, False),
    ],
)
def test_a_waiver_matches_every_field_that_it_gives(extra, changes, is_waived):
    result = make_result(COPY, "error", failure=replace(REFUSAL, **changes))
    policy = make_policy(f"code = 'api_error'\n{extra}")
    assert evaluate_with_policy([result], policy).passed == is_waived


def test_the_draft_for_an_intermittent_failure_does_not_cover_a_permanent_one():
    def make_file(qualifier):
        failure = replace(CORRUPTED, qualifier=qualifier)
        return make_result_file([make_result(COPY, "wrong", failure=failure)])

    policy = draft_policy(make_file("intermittent"))
    assert evaluate_with_policy(make_file("intermittent"), policy).passed
    assert not evaluate_with_policy(make_file(None), policy).passed


@pytest.mark.parametrize(
    ("extra", "finding", "message"),
    [
        ("code = 'api_eror'", "error", "did you mean 'api_error'"),
        ("code = []", "error", "code is empty"),
        ("code = 'api_error'\nerror = ''", "error", "error is empty"),
        ("code = 7", "error", r"Expected `array`.*\$.code"),
        ("function = 'clFinish'", "error", "function requires code"),
        ("code = 'signal'\nqualifier = 'intermitent'", "crash", "did you mean 'intermittent'"),
        ("code = 'stale'", "regression", "code applies to failures"),
    ],
)
def test_a_bad_failure_key_is_an_error(extra, finding, message):
    with pytest.raises(UsageError, match=f"waiver 1: .*{message}"):
        make_policy(extra, finding)


@pytest.mark.parametrize(
    ("part", "name", "is_match"),
    [
        ("pthread", "cpu-skylake-Xeon", True),
        ("PThread-Skylake", "cpu-skylake-Xeon", True),
        ("cpu-skylake-Xeon", "pthread-skylake-Xeon", True),
        ("cpu-", "pthread-skylake-Xeon", True),
        ("basic", "cpu-minimal-skylake-Xeon", True),
        ("llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe (LLVM 19.1.7, 256 bits)", True),
        ("pthread-skylake", "cpu-haswell-EPYC", False),
        ("pthread", "Intel(R) Xeon(R) CPU @ 2.00GHz", False),
        ("pthread", "cpu-minimal-skylake-Xeon", False),
        ("basic", "cpu-skylake-Xeon", False),
        ("LLVM 15.0.6", "NVIDIA H200", False),
    ],
)
def test_a_device_matches_under_its_other_name(part, name, is_match):
    assert Scope(select=("buffer",), device=part).matches_device(make_device(name)) == is_match


def test_the_entries_of_defects_inherit_and_override_the_tables_keys():
    head = "[[waiver]]\nreason = 'bug 7'\nexpires = 2030-01-01\nselect = 'buffer'\ndefects = "
    policy = parse_policy(head + "[{code = 'wrong_bytes'}, {code = 'api_error', reason = 'bug 8'}]")
    results = [
        make_result(f"buffer.copy:size={size}", status, failure=failure)
        for size, status, failure in [
            (1, "wrong", CORRUPTED),
            (2, "error", REFUSAL),
            (3, "wrong", Failure(FailureCode.EARLY_COMPLETION)),
        ]
    ]
    waivers = [finding.waiver for finding in evaluate_with_policy(results, policy).findings]
    assert waivers == ["bug 7 (until 2030-01-01)", "bug 8 (until 2030-01-01)", None]
    for defects, message in [
        ("[{code = 'stale'}, {}]", "waiver 2: give finding or code"),
        ("['stale']", "waiver 1: not a table"),
        ("'stale'", "waiver 1: write defects as an array"),
        ("[{code = 'stale', defects = [{}, {cod = 'zeros'}]}]", "waiver 2: unknown key 'cod'"),
    ]:
        with pytest.raises(UsageError, match=message):
            parse_policy(head + defects)


def test_nested_defects_inherit_the_keys_of_every_enclosing_table():
    policy = parse_policy(
        "[[waiver]]\nreason = 'bug 7'\nexpires = 2030-01-01\ndefects = "
        "[{code = 'zeros', defects = [{select = 'buffer'}, {select = 'gl', code = 'stale'}]}]"
    )
    assert [(waiver.select, waiver.code, waiver.reason) for waiver in policy.waivers] == [
        (("buffer",), ("zeros",), "bug 7"),
        (("gl",), ("stale",), "bug 7"),
    ]


def test_a_waiver_whose_cases_all_pass_is_obsolete_and_no_warning():
    verdict = evaluate_with_policy([make_result(COPY)], make_policy())
    assert verdict.warnings == ()
    assert verdict.obsolete_waivers == (
        "waiver 1 (buffer.copy) was not needed, as the 1 case it matched passed: bug 7",
    )


@pytest.mark.parametrize(
    ("other", "policy", "warning_count"),
    [
        (make_result("buffer.copy:size=1", "wrong"), make_policy(), 1),
        (make_result("buffer.copy:size=1", notes=("nan_payload",)), make_policy("", "note"), 1),
        (make_result("buffer.copy:size=1"), make_policy("", "regression"), 0),
        (
            make_result("buffer.copy:size=1"),
            make_policy("code = 'api_error'\nqualifier = 'intermittent'"),
            0,
        ),
    ],
)
def test_a_waiver_is_not_obsolete_unless_the_results_show_the_fix(other, policy, warning_count):
    verdict = evaluate_with_policy([make_result(COPY), other], policy)
    assert (verdict.obsolete_waivers, len(verdict.warnings)) == ((), warning_count)


@pytest.mark.parametrize(
    ("selector", "substring"),
    [("image.read:format=half_float", ".half_float,"), ("image.read:pad=set", ",pad=")],
)
def test_a_generalized_value_selects_and_matches_the_same_cases(selector, substring):
    cases = list_cases("image.read", check=True)
    expected = [case for case in cases if substring in case]
    assert list_cases(selector, check=True) == filter_cases(cases, [selector])[0] == expected
    assert list_cases(selector)


def test_a_draft_of_one_intermittent_failure_covers_it_in_any_case_of_the_command():
    passes = simulate_check([], "buffer.rect").results
    first = next(result.id for result in passes if "sub=" in result.id)
    second = next(result.id for result in passes if "sub=" not in result.id)

    def make_file(case_id, failure):
        failed = make_result(case_id, "error", failure=failure)
        return make_result_file([failed if item.id == case_id else item for item in passes])

    intermittent = replace(REFUSAL, qualifier="intermittent")
    policy = draft_policy(make_file(first, intermittent))
    assert evaluate_with_policy(make_file(second, intermittent), policy).passed
    assert not evaluate_with_policy(make_file(second, REFUSAL), policy).passed


def test_a_draft_counts_the_matching_cases_that_fail_in_another_way():
    rules = [fail_where("pattern=128", CORRUPTED), fail_where("event=no", REFUSAL)]
    file = simulate_check(rules, "buffer.fill")
    match_count = sum("event=no" in result.id for result in file.results)
    refusal_count = sum(result.status == "error" for result in file.results)
    assert refusal_count < match_count
    text = draft_waivers(evaluate_results(file), None, TODAY).text
    assert f"# {refusal_count} of {match_count}\n" in text
