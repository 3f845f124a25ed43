"""A sequence that hangs is ended before the timeout."""

import re
from itertools import count
from types import SimpleNamespace

import pytest
from layer import make_fault_environment
from support import DEVICE

import clperf
from clperf.runner.stalls import Stall, StallDetector

TIMEOUT = 3


def test_later_hangs_end_early_and_other_cases_pass():
    cases = [
        f"sequence.buffer:seed={seed},actions=fff{features}"
        for seed in range(4)
        for features in ("", ",user_events=yes")
    ]
    env = make_fault_environment("user_event_hangs")
    results = clperf.check(cases=cases, device=DEVICE, timeout=TIMEOUT, jobs=1, env=env).results
    first, *later = [result for result in results if result.failed]
    assert f"no answer in {TIMEOUT} s" in first.reason and len(later) >= 1
    for result in later:
        assert result.failure == first.failure and "user_events" in result.id
        assert "an earlier case hung" in result.reason


def test_a_hang_in_a_call_that_waits_for_nothing_ends_early():
    """PoCL 7.2 loops for ever when a fill of a 1D buffer image is recorded."""
    case = "sequence.image:seed=294,actions=ff,kind=1dbuffer,fills=yes,command_buffers=yes"
    [result] = clperf.check(case, device=DEVICE, timeout=70).results
    assert (result.status, result.failure.function) == ("timeout", "clCommandFillImageKHR")
    assert float(re.search(r"no answer in (\S+) s", result.reason)[1]) < 70


@pytest.mark.parametrize(
    ("function", "cpu_seconds", "survived_seconds", "expected_seconds"),
    [
        ("clFinish", (0.01 * (poll // 7) for poll in count()), 0, 5),  # It has a timer thread.
        ("clFinish", iter(lambda: None, 0), 0, 15),
        ("clFinish", iter(lambda: None, 0), 10, 40),
        ("clBuildProgram", iter(lambda: None, 0), 0, 60),
    ],
)
def test_the_first_hang_ends_by_its_state(
    function, cpu_seconds, survived_seconds, expected_seconds
):
    process = SimpleNamespace(
        read_idle_cpu_seconds=cpu_seconds.__next__, read_function=lambda: function
    )
    detector, stall = StallDetector(60), Stall()
    detector.record_survival(Stall(survived_seconds))
    while stall.seconds < 60 and not detector.poll_process(process, stall):
        pass
    assert stall.seconds == pytest.approx(expected_seconds, abs=0.2)
