"""The reduction of sequence IDs, on a simulated driver whose bug is a predicate of the ID."""

import random

import pytest
from samples import make_result

from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.ids import split_id
from clperf.reduce.search import Search, is_same_failure
from clperf.suites import SUITES
from clperf.suites.features import get_features

CASE = f"sequence.buffer:seed=7,actions={(1 << 50) - 1:x},sub_buffers=yes,maps=yes,migration=yes"
ACTIONS = 1 << 3 | 1 << 20 | 1 << 41
SMALLEST = f"sequence.buffer:seed=7,actions={ACTIONS:x},size=2KiB,limit=64,migration=yes"


def make_crash(case_id, function="clEnqueueCopyBuffer", qualifier=None):
    failure = Failure(FailureCode.SIGNAL, function, "Aborted", qualifier=qualifier)
    return make_result(case_id, "crash", failure=failure)


def has_trigger(case_id):
    values = SUITES["sequence.buffer"].parse_row(split_id(case_id)[1])
    is_large = values["size"] >= 2000 and (values["limit"] or values["size"]) > 40
    return values["actions"] & ACTIONS == ACTIONS and values["migration"] and is_large


def search_with(original, run_case):
    def check_cases(cases, should_stop):
        any(should_stop(run_case(case)) for case in cases)

    search = Search(original, check_cases, 60)
    assert search.find_smallest()
    return search


def test_a_crash_is_reduced_with_few_crashes():
    search = search_with(
        make_crash(CASE), lambda case: make_crash(case) if has_trigger(case) else make_result(case)
    )
    assert search.path[-1].id == SMALLEST
    assert len(search.path) <= 12


def test_a_race_is_reduced_whatever_its_diagnosis():
    generator = random.Random(1)
    codes = FailureCode.STALE, FailureCode.ZEROS, FailureCode.MISPLACED

    def run_case(case):
        if has_trigger(case) and generator.random() < 0.7:
            return make_result(case, "wrong", failure=Failure(generator.choice(codes)))
        return make_result(case)

    original = make_result(CASE, "wrong", failure=Failure(FailureCode.CORRUPTED))
    smallest = search_with(original, run_case).path[-1].id
    assert f"actions={ACTIONS:x}," in smallest and get_features(smallest) == {"migration"}


@pytest.mark.parametrize(
    ("function", "qualifier", "expected"),
    [
        ("clFinish", None, True),
        ("clEnqueueFillBuffer", None, False),
        ("clEnqueueCopyBuffer", "intermittent", False),
    ],
)
def test_a_crash_does_not_turn_into_another(function, qualifier, expected):
    assert is_same_failure(make_crash(SMALLEST, function, qualifier), make_crash(CASE)) == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (
            "leak.command:command=copy_buffer,memory=use_host,size=64KiB,event=no",
            "leak.command:command=copy_buffer",
        ),
        (
            "gl.shared_buffer:direction=to_gl,size=333,offset=45,access=read_write",
            "gl.shared_buffer:direction=to_gl,size=1",
        ),
    ],
)
def test_other_suites_lose_their_options(case, expected):
    assert search_with(make_crash(case), make_crash).path[-1].id == expected
