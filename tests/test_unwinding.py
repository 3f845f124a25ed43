"""A refused command costs no worker, and a driver's damaged state reaches no other group."""

import pytest
from default_plan import filter_default_plan
from layer import make_fault_environment
from support import DEVICE
from test_sequence_faults import POCL_BUGS, POCL_RACES

import clperf
from clperf.runner import supervisor
from clperf.runner.batches import get_isolation_class
from clperf.runner.protocol import Batch


@pytest.fixture
def worker_batches(monkeypatch):
    """The batches that each worker process has been sent."""
    batches, start_process = {}, supervisor.Process

    def start_recording_process(*arguments):
        process = start_process(*arguments)
        send = process.send

        def record_batch(message):
            if isinstance(message, Batch):
                batches.setdefault(process, []).append(message.cases)
            send(message)

        process.send = record_batch
        return process

    monkeypatch.setattr(supervisor, "Process", start_recording_process)
    return batches


@pytest.mark.parametrize("feature", ["user_events", "threads", "maps", "callbacks", "lifetimes"])
def test_one_worker_continues_after_each_refusal(worker_batches, feature):
    selector = f"sequence.buffer:{feature}=yes,kernels=no,command_buffers=no"
    cases = filter_default_plan([selector], f"{POCL_BUGS}|{POCL_RACES}")[:40]
    env = make_fault_environment("copy_buffer_refused")
    results = clperf.check(cases=cases, device=DEVICE, jobs=1, env=env).results
    refusal = "clEnqueueCopyBuffer returned CL_INVALID_VALUE"
    assert {result.reason for result in results} == {None, refusal}
    assert len(worker_batches) == 1


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_process_that_ran_an_isolated_suite_runs_no_other_group(worker_batches, jobs):
    selectors = "sequence.svm:memory=svm,kernels=no", "invalid.format", "buffer.copy:size=4KiB"
    cases = [case for selector in selectors for case in filter_default_plan([selector], POCL_BUGS)]
    assert len(clperf.check(cases=cases, device=DEVICE, jobs=jobs).results) == len(cases)
    for batches in worker_batches.values():
        groups = [get_isolation_class(case) for batch in batches for case in batch]
        isolated = list(filter(None, groups))
        assert len(set(isolated)) <= 1 and groups[len(groups) - len(isolated) :] == isolated
