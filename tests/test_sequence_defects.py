"""Defects, waivers and transitions of sequence.*, invalid.* and leak.*, with simulated drivers."""

import datetime

import pytest
from msgspec.structs import replace
from samples import make_result, make_result_file
from simulated_defects import fail_where, make_refusal, simulate_check

from clperf.model.failure_codes import Failure, FailureCode
from clperf.suites.selectors import filter_cases
from clperf.verdict.drafts import draft_waivers
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy
from clperf.verdict.transitions import classify_transition

TODAY = datetime.date(2027, 1, 1)
WRONG_BYTES = [Failure(FailureCode(code)) for code in ("stale", "zeros", "corrupted")]
PASSES = [None] * 7


def make_crash(function):
    return Failure(FailureCode.SIGNAL, function, "Segmentation fault")


def make_acceptance(function):
    return Failure(FailureCode.WRONG_STATUS, function, "CL_SUCCESS", "CL_INVALID_VALUE")


def list_selectors(file):
    return sorted(defect.selectors for defect in evaluate_results(file).defects)


def draft_policy(file):
    return parse_policy(draft_waivers(evaluate_results(file), None, TODAY).text)


MIGRATION_BUG = fail_where("sub_buffers=yes.*migration=yes", *WRONG_BYTES, *PASSES)
THREAD_BUG = fail_where("threads=yes", *WRONG_BYTES, *PASSES)
MIGRATION_CRASH = fail_where("migration=yes", make_crash("clEnqueueMigrateMemObjects"), *PASSES)
MAP_CRASH = fail_where("maps=yes", make_crash("clEnqueueMapBuffer"), *PASSES)
LIFETIME_CRASH = fail_where(
    "lifetimes=yes", *map(make_crash, (None, "clFinish", "clEnqueueReadBuffer")), *PASSES
)
ZERO_REGION = fail_where("(read|write)_image.*value=zero_", make_acceptance("clEnqueueReadImage"))
ZERO_FILL = fail_where("fill_image,kind=3d,parameter=region", make_acceptance("clEnqueueReadImage"))
LEAK = Failure(FailureCode.LEAK, subject="heap memory")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([MIGRATION_BUG], [("sequence:sub_buffers=yes,migration=yes",)]),
        ([LIFETIME_CRASH], [("sequence:lifetimes=yes",)]),
        ([fail_where("", *WRONG_BYTES, *PASSES)], [("sequence",)]),
        ([fail_where("memory=svm_fine", *WRONG_BYTES, None)], [("sequence.svm:memory=svm_fine",)]),
        (
            [fail_where("multi_queue=yes|out_of_order=yes", *WRONG_BYTES, *PASSES)],
            [("sequence:multi_queue=yes", "sequence:out_of_order=yes")],
        ),
        (
            [MIGRATION_BUG, THREAD_BUG],
            [("sequence:sub_buffers=yes,migration=yes",), ("sequence:threads=yes",)],
        ),
        ([MIGRATION_CRASH, MAP_CRASH], [("sequence:maps=yes",), ("sequence:migration=yes",)]),
    ],
)
def test_each_bug_of_sequences_is_one_defect(rules, expected):
    assert list_selectors(simulate_check(rules, "sequence")) == expected


@pytest.mark.parametrize(
    ("suite", "known", "other"),
    [
        ("sequence", MIGRATION_BUG, THREAD_BUG),
        ("sequence", MIGRATION_CRASH, fail_where("migration=yes", make_crash("clFinish"))),
        ("sequence", LIFETIME_CRASH, MAP_CRASH),
        (
            "sequence",
            fail_where("seed=.00,", *WRONG_BYTES),
            fail_where("seed=7,", *WRONG_BYTES),
        ),
        ("invalid.argument", ZERO_REGION, ZERO_FILL),
        ("leak", fail_where("fill_buffer", LEAK), fail_where("object=queue", LEAK)),
    ],
)
def test_one_waiver_covers_a_bug_and_no_other(suite, known, other):
    file = simulate_check([known], suite)
    policy = draft_policy(file)
    assert len(policy.waivers) == 1 and len(policy.waivers[0].select) <= 10
    assert evaluate_results(file, policy=policy, today=TODAY).passed
    both = simulate_check([other, known], suite)
    assert not evaluate_results(both, policy=policy, today=TODAY).passed


def test_an_irregular_defect_of_validation_has_few_selectors_that_match_no_other_case():
    pattern = "(read|write|map)_image,kind=(2d|3d).*excess=end|copy_image.*axis=y"
    rules = [fail_where(pattern, make_acceptance("clEnqueueReadImage"))]
    file = simulate_check(
        [fail_where("map_image,kind=2d,", make_crash(None)), *rules], "invalid.bounds"
    )
    defect = evaluate_results(file).defects[0]
    matches = filter_cases([result.id for result in file.results], defect.selectors)[0]
    assert sorted(matches) == sorted(finding.result.id for finding in defect.findings)
    assert len(defect.selectors) <= 4 and len(matches) > 40


@pytest.mark.parametrize(
    ("pattern", "defect_count"),
    [
        ("parameter=(src_|dst_)?(image|buffer),value=null", 1),
        ("parameter=map_flags", 1),
        ("_rect.*parameter=.*pitch", 1),
        ("(_rect|map_image).*parameter=.*pitch", 2),
        ("fill_buffer.*value=not_multiple", 1),
        ("parameter=image,value=null|parameter=ptr", 2),
        ("parameter=region,value=(null|zero_x)", 3),  # Rects and images check their own zeros.
    ],
)
def test_invalid_calls_are_grouped_by_the_rule_that_they_break(pattern, defect_count):
    file = simulate_check([fail_where(pattern, make_crash(None))], "invalid.argument")
    assert len(list_selectors(file)) == defect_count


@pytest.mark.parametrize(
    ("pattern", "defect_count"), [("=map_", 1), ("=map_|copy_(image|rect)", 3)]
)
def test_overlapping_maps_are_one_defect_and_each_geometry_of_copies_another(pattern, defect_count):
    file = simulate_check([fail_where(pattern, make_crash(None))], "invalid.overlap")
    assert len(list_selectors(file)) == defect_count


def test_a_defect_of_most_commands_has_a_short_draft_that_covers_no_other_command():
    accepted = make_acceptance("clEnqueueReadImage")
    known = fail_where("command=(?!map_buffer|map_image).*event_wait_list,value=null_el", accepted)
    file = simulate_check([known], "invalid.argument")
    text = draft_waivers(evaluate_results(file), None, TODAY).text
    assert text.count("invalid.argument") <= 8
    assert evaluate_results(file, policy=parse_policy(text), today=TODAY).passed
    for pattern in ("=map_buffer.*value=null_element", "mem_objects,value=null_element"):
        other = simulate_check([known, fail_where(pattern, accepted)], "invalid.argument")
        assert not evaluate_results(other, policy=parse_policy(text), today=TODAY).passed


def test_defects_with_equal_keys_share_them_and_stay_separate_waivers():
    accepted = make_acceptance("clEnqueueReadImage")
    patterns = ("value=no_count", "value=null_element", "value=zero_x", "value=too_small")
    rules = [fail_where(f"(read|write)_rect.*{pattern}", accepted) for pattern in patterns]
    verdict = evaluate_results(simulate_check(rules, "invalid.argument"))
    text = draft_waivers(verdict, None, TODAY).text
    policy = parse_policy(text)
    assert text.count("CL_SUCCESS") == 1 and len(policy.waivers) == len(verdict.defects) > 3
    fixed = evaluate_results(
        simulate_check(rules[1:], "invalid.argument"), None, policy, today=TODAY
    )
    assert fixed.passed and len(fixed.obsolete_waivers) == 1
    crashes = [fail_where("read_rect.*value=zero_x", make_crash(None)), *rules]
    file = simulate_check(crashes, "invalid.argument")
    assert not evaluate_results(file, policy=policy, today=TODAY).passed


@pytest.mark.parametrize(
    ("pattern", "function", "defect_count"),
    [
        ("memory=svm_system.*fills=yes", "clEnqueueSVMMemFill", 1),
        ("memory=svm_system.*fills=yes", "clEnqueueSVMMap", 2),
        ("memory=svm_fine.*fills=yes", "clEnqueueSVMMemFill", 2),
    ],
)
def test_a_commands_defect_includes_the_sequences_that_it_fails(pattern, function, defect_count):
    rules = [
        fail_where("buffer.fill.*svm_system", make_refusal("clEnqueueSVMMemFill")),
        fail_where(pattern, make_refusal(function)),
    ]
    file = simulate_check(rules, "buffer.fill", "sequence.svm")
    assert len(list_selectors(file)) == len(draft_policy(file).waivers) == defect_count
    assert evaluate_results(file, policy=draft_policy(file), today=TODAY).passed


@pytest.mark.parametrize(
    ("failure", "is_waived"),
    [
        (replace(make_crash("clFinish"), error="Aborted", qualifier="intermittent"), True),
        (make_crash("clFinish"), False),
        (replace(WRONG_BYTES[0], qualifier="intermittent"), False),
    ],
)
def test_the_draft_of_a_rare_race_covers_it_in_any_sequence(failure, is_waived):
    race = replace(make_crash("clEnqueueMapBuffer"), qualifier="intermittent")
    policy = draft_policy(simulate_check([fail_where("seed=5,", race)], "sequence"))
    other = simulate_check([fail_where("seed=9,", failure)], "sequence")
    assert evaluate_results(other, policy=policy, today=TODAY).passed == is_waived


def test_a_race_in_the_same_call_does_not_widen_a_permanent_defect():
    refusal = make_refusal("clEnqueueCopyBufferToImage")
    race = fail_where("image:seed=957,", replace(refusal, qualifier="intermittent"))
    file = simulate_check([race, fail_where("kind=1darray", refusal, None, None)], "sequence")
    assert list_selectors(file) == [("sequence",), ("sequence.image:kind=1darray",)]


def test_a_crash_that_is_also_intermittent_is_waived_with_any_signal_only_if_intermittent():
    crash = make_crash("clEnqueueMigrateMemObjects")
    race = replace(crash, qualifier="intermittent")
    abort = replace(make_crash("clFinish"), error="Aborted")
    for pattern in ("migration=yes", "seed=(25|40|62),"):  # By features, and by seed.
        rules = [fail_where("seed=129,", race), fail_where(pattern, crash)]
        policy = draft_policy(simulate_check(rules, "sequence"))
        for failure in (abort, replace(abort, qualifier="intermittent")):
            other = simulate_check([fail_where("seed=5,", failure), *rules], "sequence")
            verdict = evaluate_results(other, policy=policy, today=TODAY)
            assert verdict.passed == bool(failure.qualifier)


def test_the_draft_for_a_rare_race_does_not_waive_permanent_wrong_bytes():
    file = simulate_check([fail_where("seed=5,", WRONG_BYTES[0])], "sequence")
    results = (replace(r, attempt_count=13, failure_count=int(r.failed)) for r in file.results)
    policy = draft_policy(replace(file, results=tuple(results)))
    assert not evaluate_results(file, policy=policy, today=TODAY).passed


@pytest.mark.parametrize(("seed", "is_waived"), [(5, True), (9, False)])
def test_a_baselines_intermittent_hang_is_waived_in_a_check_that_does_not_rerun_it(seed, is_waived):
    hang = Failure(FailureCode.HANG, "clFinish")
    file = simulate_check([fail_where("seed=5,", hang)], "sequence")
    results = (replace(r, attempt_count=5, failure_count=int(r.failed)) for r in file.results)
    policy = draft_policy(replace(file, results=tuple(results)))
    other = simulate_check([fail_where(f"seed={seed},", hang)], "sequence")
    assert evaluate_results(other, policy=policy, today=TODAY).passed == is_waived


def test_a_leak_of_every_command_is_one_defect():
    assert list_selectors(simulate_check([fail_where("", LEAK)], "leak")) == [
        ("leak.command", "leak.object")
    ]


def test_the_summary_names_what_is_not_wrong_data():
    file = simulate_check([ZERO_FILL, fail_where("object=queue", LEAK)], "invalid.argument", "leak")
    summary = evaluate_results(file).summary
    assert "accepted an invalid call" in summary and "leaked" in summary and "data" not in summary


def test_shrunk_cases_with_needless_features_are_one_defect():
    def make_shrunk(seed, features, function):
        case_id = f"sequence.buffer:seed={seed},actions=3,{'=yes,'.join(features.split())}=yes"
        return make_result(case_id, "crash", failure=make_crash(function), shrunk_from=case_id)

    results = [
        make_shrunk(1, "sub_buffers migration lifetimes", "clEnqueueMigrateMemObjects"),
        make_shrunk(2, "sub_buffers host_flags migration", "clEnqueueMigrateMemObjects"),
        make_shrunk(3, "sub_buffers maps", "clEnqueueMapBuffer"),
    ]
    assert list_selectors(make_result_file(results)) == [
        ("sequence.buffer:sub_buffers=yes,maps=yes",),
        ("sequence.buffer:sub_buffers=yes,migration=yes",),
    ]


def test_a_race_is_known_under_another_diagnosis():
    base = make_result("sequence.buffer:seed=1,actions=3", "wrong", failure=WRONG_BYTES[0])
    zeros = replace(base, failure=WRONG_BYTES[1])
    early = replace(base, failure=Failure(FailureCode.EARLY_COMPLETION))
    assert classify_transition(base, zeros, same_seed=True) == "known_failure"
    assert classify_transition(base, early, same_seed=True) == "new_failure"
