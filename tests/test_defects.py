"""Grouping findings by defect, on the planner's real IDs with simulated drivers."""

import pytest
from msgspec.structs import replace
from samples import HOSTILE, make_device, make_result, make_result_file, make_timed_result
from simulated_defects import NVIDIA_DEFECTS, NVIDIA_SUITES, fail_where, simulate_check

from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.verdict import Finding
from clperf.suites.selectors import Matcher
from clperf.verdict.defects import list_defects
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy

CORRUPTED, NEVER_WRITTEN = Failure(FailureCode.CORRUPTED), Failure(FailureCode.NEVER_WRITTEN)
SEGFAULT = Failure(FailureCode.SIGNAL, error="Segmentation fault")


def list_selectors(file, baseline=None, policy=None):
    defects = evaluate_results(file, baseline, policy).defects
    for defect in defects:
        matcher = Matcher(defect.selectors)
        assert all(matcher(finding.result.id) for finding in defect.findings)
    return [defect.selectors for defect in defects]


def test_each_of_a_drivers_bugs_is_one_defect():
    file = simulate_check(NVIDIA_DEFECTS, *NVIDIA_SUITES)
    verdict = evaluate_results(file)
    assert sum(len(defect.findings) for defect in verdict.defects) == len(verdict.findings)
    assert sorted(list_selectors(file)) == [
        (
            "image.copy:dst=3d,dst_memory=use_host,dst_pad=set",
            "image.copy:src=3d,src_memory=use_host,src_pad=set",
            "image:image=3d,memory=use_host,pad=set",
        ),
        ("image.copy:src=2darray,same=yes",),
        ("image.from_buffer:image=1darray", "image.to_buffer:image=1darray"),
        ("image.info:image=1dbuffer,query=row_pitch",),
        ("image.info:query=row_pitch,memory=copy_host",),
    ]


@pytest.mark.parametrize(
    ("suite", "rules", "expected"),
    [
        (
            "image.to_buffer",
            [fail_where("image=1dbuffer", SEGFAULT), fail_where("sub=", SEGFAULT)],
            [("image.to_buffer:image=1dbuffer",), ("image.to_buffer:sub=set",)],
        ),
        (
            "buffer.fill",
            [fail_where("pattern=128", CORRUPTED), fail_where("event=no", NEVER_WRITTEN)],
            [("buffer.fill:pattern=128",), ("buffer.fill:event=no",)],
        ),
        (
            "buffer.copy",
            [
                fail_where(r"size=\d*[13579]\b", CORRUPTED),
                fail_where(r"size=\d*2\b", NEVER_WRITTEN),
            ],
            [("buffer.copy",), ("buffer.copy",)],
        ),
    ],
)
def test_two_bugs_in_one_command_are_two_defects(suite, rules, expected):
    assert list_selectors(simulate_check(rules, suite)) == expected


def test_a_bug_in_either_operand_is_one_defect():
    refusal = Failure(FailureCode.API_ERROR, "clEnqueueCopyImage", "CL_INVALID_MEM_OBJECT")
    file = simulate_check([fail_where("=1dbuffer", refusal)], "image.copy")
    assert list_selectors(file) == [("image.copy:dst=1dbuffer", "image.copy:src=1dbuffer")]


def test_a_rare_failure_is_explained_by_its_options_before_its_format():
    passes = [
        result
        for result in simulate_check([], "image.fill").results
        if not ("pad=" in result.id and "upload=map" in result.id)
    ]
    case_id = (
        "image.fill:format=rg.signed_int32,image=1darray.2x62,at=0x1x0,region=1x33x1,"
        "memory=use_host,pad=9x1,upload=map"
    )
    [[selector]] = list_selectors(make_result_file([*passes, make_result(case_id, "wrong")]))
    assert "upload=map" in selector and "format" not in selector


def test_a_selector_keeps_what_the_run_selected():
    file = simulate_check([fail_where("", CORRUPTED)], "image.read:image=3d,format=half_float")
    assert list_selectors(file) == [("image.read:format=half_float,image=3d",)]


def test_an_intermittent_failure_joins_a_defect_but_does_not_widen_it():
    intermittent = replace(SEGFAULT, qualifier="intermittent")
    rules = [fail_where(r"region=\d*7x", intermittent), fail_where("image=1dbuffer", SEGFAULT)]
    first, second = evaluate_results(simulate_check(rules, "image.fill")).defects
    assert first.selectors == ("image.fill:image=1dbuffer",)
    assert any(finding.result.is_intermittent for finding in first.findings)
    assert not first.findings[0].result.is_intermittent
    assert all("1dbuffer" not in finding.result.id for finding in second.findings)


def test_a_defect_is_fixed_only_if_no_case_still_fails_in_its_way():
    rules = [fail_where("pattern=128", CORRUPTED), fail_where("event=no", SEGFAULT)]
    baseline = simulate_check(rules, "buffer.fill")
    new = simulate_check([fail_where("pattern=128.*offset", CORRUPTED)], "buffer.fill")
    known, fixed = evaluate_results(new, baseline).defects
    assert (known.transition, fixed.transition) == ("known_failure", "fixed")
    assert fixed.selectors == ("buffer.fill:event=no",)
    assert all(finding.result.status == "crash" for finding in fixed.findings)
    assert not fixed.blocks


def test_a_lost_format_is_one_defect_of_every_command():
    baseline = simulate_check([], "image.read", "image.write")
    results = [
        make_result(result.id, "unsupported") if "format=bgra." in result.id else result
        for result in baseline.results
    ]
    assert list_selectors(make_result_file(results), baseline) == [("image:format=bgra",)]


def test_forbidden_notes_are_grouped_by_note():
    results = [
        replace(result, notes=("nan_payload", "denormal_flush"))
        if ".half_float" in result.id
        else result
        for result in simulate_check([], "image.read").results
    ]
    policy = Policy(fail_on_notes=("nan_payload", "denormal_flush"))
    selectors = list_selectors(make_result_file(results), policy=policy)
    assert selectors == [("image.read:format=half_float",)] * 2


def test_the_order_of_defects_and_of_their_examples():
    sizes = (1000, 2000, 3000)
    base = [make_timed_result(f"buffer.copy:size={size}", size, 1e9) for size in sizes]
    slow = [
        make_timed_result(result.id, result.payload, rate)
        for result, rate in zip(base, (5e8, 1e8, 8e8), strict=True)
    ]
    wrong = [make_result(f"buffer.fill:size={size}", "wrong", payload=size) for size in (8, 4)]
    error, waived = (make_result("buffer.copy:size=1", status) for status in ("error", "crash"))
    findings = [
        Finding(kind="failure", result=waived, message="", waiver="bug 1"),
        *(Finding(kind="regression", result=result, message="") for result in slow),
        *(Finding(kind="failure", result=result, message="") for result in (error, *wrong)),
    ]
    file = make_result_file([*slow, *wrong, error])
    defects = list_defects(findings, (), file, make_result_file(base))
    examples = [defect.findings[0].result for defect in defects]
    assert examples == [wrong[1], error, slow[1], waived]


def test_each_device_has_its_own_defects():
    results = [make_result("buffer.copy:size=1", "wrong", device=name) for name in "AB"]
    file = make_result_file(results, [make_device("A"), make_device("B")])
    assert len(evaluate_results(file).defects) == 2


@pytest.mark.parametrize("code", [FailureCode.CORRUPTED, FailureCode.UPLOAD_OR_READBACK])
@pytest.mark.parametrize(
    "case_id",
    [
        *("", "image", "future.copy:size=1", "image.future:format=r.float", HOSTILE),
        *("buffer.copy", "buffer.copy:future=1", "image.read:format=x.y,image=4d.1,memory=future"),
        *("image.read:pad=1x1,pad=2x2,,=,level=x", f"image.read:{HOSTILE}"),
    ],
)
def test_an_id_of_another_release_has_a_defect(case_id, code):
    results = [
        make_result(case_id, "wrong", failure=Failure(code)),
        make_result(case_id + "0", "wrong", failure=Failure(code, qualifier="intermittent")),
        make_result(case_id + "1"),
    ]
    file = make_result_file(results)
    assert sum(len(defect.findings) for defect in evaluate_results(file).defects) == 2
    passing = make_result_file([make_result(result.id) for result in results])
    assert evaluate_results(passing, file).defects[0].transition == "fixed"
