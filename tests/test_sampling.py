"""When real workers take their samples: alone, and two interleaved."""

import time
from itertools import groupby
from statistics import median

import psutil
import pytest
from layer import make_fault_environment
from support import DEVICE, list_workers, wait_until

from clperf.model.device_selection import select_devices
from clperf.runner.execution import execute_cases
from clperf.runner.interleaving import interleave_workers
from clperf.runner.protocol import WorkerConfig
from clperf.runner.supervisor import Supervisor

COPY, FILL = "buffer.copy:size=1MiB", "buffer.fill:size=64KiB"


def test_workers_at_one_case_alternate_and_one_that_is_behind_catches_up():
    log = []

    def simulate_worker(name, slices):
        for case in slices:
            yield case
            log.append(name + case)

    interleave_workers([simulate_worker("A", "xxxyyz"), simulate_worker("B", "xzz")], "xyz")
    assert log == ["Ax", "Bx", "Ax", "Ax", "Ay", "Ay", "Bz", "Az", "Bz"]


def run_worker(cases, *faults, on_slice=lambda: None, case_count=None, **settings):
    """One worker's results, and the case of each slice that it asked for."""
    results, slices = [], []
    with Supervisor(True, 60, make_fault_environment(*faults)) as supervisor:
        [device] = select_devices(supervisor.discover_devices().devices, DEVICE)
        config = WorkerConfig(device, "run", 1, case_count or len(cases), 1, **settings)
        for case in supervisor.run_cases(config, cases, results.append, lambda _: None):
            on_slice()
            slices.append(case)
    return results, slices


def test_a_worker_alone_waits_for_no_slice():
    results, slices = run_worker([COPY])
    assert (results[0].status, slices) == ("pass", [])


def test_a_round_takes_its_minimum_of_samples_except_of_a_control():
    cases = ["buffer.fill:size=16MiB", "host.copy:size=16MiB"]
    (fill, control), _ = run_worker(cases, case_count=1000, min_sample_count=9)
    assert len(control.wall[0]) < 9 <= len(fill.wall[0])


def test_a_long_transfer_takes_a_slice_for_each_sample():
    case = "buffer.copy:size=64MiB"
    [result], slices = run_worker([case], interleaved=True)
    assert slices == [case] * (1 + len(result.wall[0]))


def test_a_brief_transfer_warms_up_in_each_slice_and_that_sample_is_verified():
    [result], slices = run_worker(["buffer.copy:size=15MiB"], interleaved=True)
    assert len(slices) > 1
    sample_count = 2 * (len(slices) + len(result.wall[0]))  # With and without profiling.
    assert result.bytes_verified == (2 * 15 << 20) * sample_count


def test_waiting_for_a_slice_is_no_hang(monkeypatch):
    """The supervisor's clock advances by more than the timeout during each slice of the other."""
    pauses = []
    monkeypatch.setattr(
        "clperf.runner.supervisor.monotonic", lambda: time.monotonic() + sum(pauses)
    )
    results, slices = run_worker(
        [COPY, FILL], on_slice=lambda: pauses.append(3600), interleaved=True
    )
    assert [result.status for result in results] == ["pass", "pass"]
    assert [case for case, _ in groupby(slices)] == [COPY, FILL]


def test_a_waiting_worker_is_paused_so_that_its_driver_cannot_slow_the_other():
    others = set(list_workers())
    with Supervisor(True, 60, {}) as supervisor:
        [device] = select_devices(supervisor.discover_devices().devices, DEVICE)
        next(
            supervisor.run_cases(
                WorkerConfig(device, "run", 1, 1, 1, interleaved=True), [COPY], print, print
            )
        )
        [worker] = set(list_workers()) - others
        assert wait_until(lambda: worker.status() == psutil.STATUS_STOPPED, 30)
    assert wait_until(lambda: not worker.is_running(), 30)


def test_a_copy_between_two_devices_is_left_to_run_alone():
    assert run_worker(["buffer.peer:size=1MiB"], interleaved=True) == ([], [])


def test_one_stall_of_the_host_adds_samples_before_the_clock_is_checked():
    [result], _ = run_worker(
        ["buffer.copy:size=32MiB"], "stall_nth_copy=2", case_count=1000, round=1
    )
    assert max(result.wall[0]) >= 0.5
    assert len(result.wall[0]) >= 3
    assert median(result.wall[0]) < max(result.wall[0])


def run_interleaved(cases, old, new, **new_options):
    old, new = (
        {"cases": cases, "device": DEVICE, "env": make_fault_environment(*faults)}
        for faults in (old, new)
    )
    files = execute_cases("run", (), 2, old, new | new_options)
    return [[(result.status, len(result.wall)) for result in file.results] for file in files]


@pytest.mark.parametrize(
    ("fault", "status"), [("copy_buffer_flip", "wrong"), ("copy_buffer_crash", "crash")]
)
def test_one_drivers_fault_is_its_own_and_costs_no_other_case(fault, status):
    old, new = run_interleaved([COPY, FILL], [], [fault])
    assert (old, new) == ([("pass", 2)] * 2, [(status, 0), ("pass", 2)])


def test_one_drivers_hang_costs_the_other_driver_no_case():
    """The short timeout applies only to the driver on which both cases hang."""
    old, new = run_interleaved([COPY, "buffer.copy:size=4KiB"], [], ["copy_buffer_hang"], timeout=1)
    assert (old, new) == ([("pass", 2)] * 2, [("timeout", 0)] * 2)


def test_a_device_that_admits_one_process_is_used_by_one_at_a_time():
    with Supervisor(True, 60, make_fault_environment("exclusive")) as holder:
        [device] = select_devices(holder.discover_devices().devices, DEVICE)
        next(
            holder.run_cases(
                WorkerConfig(device, "run", 1, 1, 1, interleaved=True), [COPY], print, print
            )
        )
        assert run_worker([COPY], "exclusive")[0][0].status == "error"
    assert run_interleaved([COPY, FILL], ["exclusive"], ["exclusive"]) == [[("pass", 2)] * 2] * 2


def test_a_case_too_large_for_two_workers_runs_in_one_at_a_time():
    case = "image.kernel_read:format=rgba.float,image=2d.1024x1000,at=0x0x0,region=1024x1000x1"
    assert run_worker([case], "small_memory", interleaved=True) == ([], [])
    assert (
        run_interleaved([case, COPY], ["small_memory"], ["small_memory"]) == [[("pass", 2)] * 2] * 2
    )


def test_latency_bound_cases_are_timed_first_and_reported_in_the_given_order():
    started = []
    options = {"cases": [COPY, FILL], "device": DEVICE}
    [file] = execute_cases("run", (), 1, options | {"progress": lambda *a: started.append(a[2])})
    assert (started, [result.id for result in file.results]) == ([FILL, COPY], [COPY, FILL])


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("buffer.copy:size=32MiB", "copy_buffer_flip"),
        ("buffer.map:size=32MiB,mode=invalidate", "unmap_buffer_tail"),
    ],
)
def test_a_timed_buffer_that_is_loaded_through_a_map_is_still_verified(case, fault):
    [result], _ = run_worker([case], fault)
    assert result.status == "wrong"
