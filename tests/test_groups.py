"""Small cases that run in groups get the results that they would get one at a time."""

import pytest
from layer import make_fault_environment
from support import DEVICE

import clperf
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import CrashError, HangError, MismatchError
from clperf.model.results import Result
from clperf.runner.failed_groups import FailedGroups
from clperf.worker.groups import MAX_GROUP_SIZE

FILLS = [f"buffer.fill:size={size}" for size in range(4096, 4096 + 20 * 64, 64)]
COPIES = [f"buffer.copy:size={size}" for size in range(4000, 4020)]
READS = [f"buffer.read:size={size},host=pageable" for size in range(4000, 4020)]
# The cases of each width share their images, so a source is verified after its last copy.
IMAGE_COPIES = [
    f"image.copy:format=r.float,src=2d.{width}x9,dst=2d.40x9,from={x}x0x0,to=0x0x0,region=9x9x1"
    for width in range(20, 26)
    for x in range(4)
]


def check_with_fault(cases, fault, **options):
    env = make_fault_environment(fault)
    return clperf.check(cases=cases, device=DEVICE, jobs=1, env=env, **options).results


@pytest.mark.parametrize(
    ("fault", "cases"),
    [
        ("copy_buffer_odd_tail", COPIES),
        ("copy_buffer_refused", [*FILLS[:9], *COPIES[:2], *FILLS[9:12]]),
        ("copy_buffer_crash", [*FILLS[:3], COPIES[0], *FILLS[3:12]]),
        ("read_buffer_early", READS),
        ("copy_image_damages_source", IMAGE_COPIES),
    ],
)
def test_groups_give_the_results_of_short_lists(fault, cases):
    starts = range(0, len(cases), MAX_GROUP_SIZE)
    expected = [r for i in starts for r in check_with_fault(cases[i : i + MAX_GROUP_SIZE], fault)]
    assert check_with_fault(cases, fault) == tuple(expected)
    assert any(result.failed for result in expected)


def test_a_hang_in_a_group_is_that_of_its_own_case():
    results = check_with_fault([*FILLS[:3], COPIES[0], *FILLS[3:12]], "copy_buffer_hang", timeout=1)
    assert [(r.id, r.status, r.is_intermittent) for r in results if r.failed] == [
        (COPIES[0], "timeout", False)
    ]


def test_wrong_bytes_that_occur_only_in_a_group_are_reported():
    results = check_with_fault(COPIES, "copy_buffer_skip_warm")
    assert [(r.id, r.is_intermittent) for r in results if r.failed] == [(COPIES[3], True)]


def test_an_intermittent_crash_in_a_group_is_reported_once():
    results = check_with_fault([*COPIES[:4], *FILLS], "copy_buffer_crash_warm")
    assert [(r.id, r.status, r.is_intermittent) for r in results if r.failed] == [
        (COPIES[3], "crash", True)
    ]


CRASH, HANG = CrashError(Failure(FailureCode.SIGNAL)), HangError(Failure(FailureCode.HANG))
WRONG = MismatchError(Failure(FailureCode.ZEROS))


def make_result(case_id, error):
    counts = {"bytes_verified": 0, "bytes_per_second": None, "workload": 1}
    result = Result(id=case_id, device="d", mode="check", status="pass", **counts)
    return error.apply_to(result) if error else result


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((None, None), {"suspect": ["timeout"], "other": []}),
        ((None, HANG), {"suspect": [], "other": ["timeout"]}),
        ((None, CRASH), {"suspect": ["timeout"], "other": ["crash"]}),
        ((WRONG, None), {"suspect": ["wrong"], "other": ["timeout"]}),
        ((WRONG, WRONG), {"suspect": ["wrong"], "other": ["wrong", "timeout"]}),
    ],
)
def test_a_groups_hang_is_reported_once_and_hides_no_other_failure(errors, expected):
    groups = FailedGroups()
    groups.add_group(expected, "suspect", HANG)
    results = groups.filter_results(map(make_result, expected, errors))
    assert len(results) == 2
    assert {r.id: [failure.status for failure in r.failures] for r in results} == expected


def test_damage_to_another_cases_buffer_is_that_of_the_case_that_causes_it():
    cases = [f"buffer.write:size={size},host=pageable" for size in range(4000, 4004)] + COPIES
    alone = [check_with_fault([case], "write_buffer_damages_other")[0] for case in cases]
    grouped = check_with_fault(cases, "write_buffer_damages_other")
    assert all(after.failed for before, after in zip(alone, grouped, strict=True) if before.failed)
