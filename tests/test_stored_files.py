"""Files that a release stored open whole. 172e623 wrote those of format 1."""

import json

import pytest
from msgspec.structs import replace
from support import ROOT

import clperf
from clperf.model.failure_codes import CAUSES, QUALIFIERS, Failure, FailureCode, parse_cause
from clperf.model.results import load
from clperf.suites import SUITES

DATA = ROOT / "tests" / "data"


def assert_contains(actual, stored, path="file"):
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(actual, stored, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == stored, path


@pytest.mark.parametrize("kind", ["check", "run", "baseline"])
def test_every_stored_field_survives_loading_and_saving(tmp_path, kind):
    stored = DATA / f"format1_{kind}.json"
    load(stored).save(tmp_path / "saved.json")
    assert_contains(*(json.loads(path.read_bytes()) for path in (tmp_path / "saved.json", stored)))
    assert load(stored).passed == (kind != "check")


def test_stored_causes_gain_failure_codes():
    failures = [result.failure for result in load(DATA / "format1_check.json").results]
    assert failures == [
        None,
        Failure(FailureCode.SIGNAL, error="Segmentation fault"),
        Failure(FailureCode.OUTSIDE_REGION),
        None,
        Failure(FailureCode.API_ERROR, "clEnqueueCopyBufferRect", "CL_MEM_COPY_OVERLAP"),
        Failure(FailureCode.WRONG_STATUS, "clGetImageInfo", "CL_SUCCESS", "CL_INVALID_MEM_OBJECT"),
    ]


@pytest.mark.parametrize("qualifier", [None, *QUALIFIERS])
def test_every_cause_parses_back_to_its_failure(qualifier):
    for code in CAUSES:
        failure = Failure(code, "clFinish", "CL_INVALID_VALUE", "x−1, y", qualifier)
        parsed = parse_cause(failure.cause)
        assert (parsed.code, parsed.cause, parsed.qualifier) == (code, failure.cause, qualifier)


def test_stored_times_of_another_workload_version_are_not_compared():
    stored = load(DATA / "format1_run.json")
    results = tuple(
        replace(result, workload=SUITES["buffer.copy"].version) for result in stored.results
    )
    verdict = clperf.compare(stored, replace(stored, results=results))
    assert verdict.exit_code == 4 and "2 cases changed workload version" in verdict.summary
