"""A failure is attributed to the right case and the right OpenCL call."""

import pytest
from layer import make_fault_environment
from support import DEVICE

import clperf
from clperf.model.failure_codes import Failure, FailureCode

COPIES = [f"buffer.copy:size={size}" for size in range(4000, 4040)]
IMAGE_COPIES = [
    f"image.copy:format=rgba.unorm_int8,src=2d.40x9,dst=2d.40x9,from={x}x0x0,to=0x0x0,region=9x9x1"
    for x in range(30)
]


def check_with_fault(cases, fault):
    return clperf.check(
        cases=cases, device=DEVICE, jobs=1, env=make_fault_environment(fault)
    ).results


@pytest.mark.parametrize(
    ("fault", "cases", "function"),
    [
        ("write_buffer_skipped", COPIES, "clEnqueueWriteBuffer"),
        ("write_image_skipped", IMAGE_COPIES, "clEnqueueWriteImage"),
        ("map_buffer_no_contents", COPIES, "clEnqueueMapBuffer"),
    ],
)
def test_a_fault_in_upload_or_readback_is_that_calls_and_not_intermittent(fault, cases, function):
    """A skipped upload leaves recycled memory, which may hold the data of an earlier run."""
    results = check_with_fault(cases, fault)
    assert {result.failure for result in results} == {
        Failure(FailureCode.UPLOAD_OR_READBACK, function)
    }
    assert all(function in result.reason for result in results)


def test_wrong_bytes_name_the_command_that_wrote_them():
    [result] = check_with_fault(COPIES[:1], "copy_buffer_flip")
    assert result.failure == Failure(FailureCode.CORRUPTED, "clEnqueueCopyBuffer")


def test_wrong_bytes_that_do_not_recur_alone_are_still_reported():
    results = check_with_fault(COPIES[:5], "copy_buffer_skip_warm")
    assert [result.status for result in results] == ["pass"] * 3 + ["wrong", "pass"]
    assert results[3].cause == "never written (it passed when run again alone)"


def test_a_crash_that_does_not_recur_alone_is_still_reported():
    results = check_with_fault(COPIES[:5], "copy_buffer_crash_warm")
    assert [result.status for result in results] == ["pass"] * 3 + ["crash", "pass"]
    failure = results[3].failure
    assert (failure.code, failure.function) == (FailureCode.SIGNAL, "clEnqueueCopyBuffer")
    assert failure.qualifier == "intermittent"


def test_a_timed_case_that_crashes_again_alone_is_not_intermittent():
    cases = ["buffer.fill:size=4KiB", COPIES[0], "buffer.fill:size=8KiB"]
    results = clperf.run(
        *cases, device=DEVICE, rounds=1, env=make_fault_environment("copy_buffer_crash")
    ).results
    assert [result.status for result in results] == ["pass", "crash", "pass"]
    assert results[1].failure.qualifier is None


def test_of_two_readbacks_the_faulty_one_is_named():
    [result] = check_with_fault(
        ["buffer.map:size=4KiB,mode=read,memory=use_host"], "read_buffer_one_page"
    )
    assert result.failure == Failure(FailureCode.UPLOAD_OR_READBACK, "clEnqueueReadBuffer")


@pytest.mark.parametrize("suite", ["buffer.read", "buffer.duplex"])
def test_a_fault_in_the_warmup_transfer_is_reported_as_such(suite):
    env = make_fault_environment("read_buffer_one_page", "discrete")
    [result] = clperf.run(f"{suite}:size=16MiB,host=pinned", device=DEVICE, env=env).results
    assert (result.status, result.failure.qualifier) == ("wrong", "in_warmup")


def test_wrong_bytes_of_a_sequence_are_attributed_by_run_too():
    env = make_fault_environment("copy_buffer_flip")
    [result] = clperf.run("sequence.buffer:seed=1,actions=fff", device=DEVICE, env=env).results
    assert (result.status, result.failure.qualifier) == ("wrong", None)
