"""Signals, other clperfs, and workers that must not be left behind."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from layer import make_fault_environment
from support import CLPERF, DEVICE, list_workers, run_clperf, wait_until

import clperf as api
from clperf.model.device_selection import select_devices
from clperf.runner.locks import lock_devices

WRITE, COPY = "buffer.write:size=4KiB,host=pageable", "buffer.copy:size=4KiB"
pytestmark = pytest.mark.usefixtures("private_workers")


@contextmanager
def start_hung_run(output, monkeypatch):
    """A run that has finished WRITE and hangs in COPY, and its workers."""
    for name, value in make_fault_environment("copy_buffer_hang").items():
        monkeypatch.setenv(name, value)
    command = [*CLPERF, "run", WRITE, COPY, "--device", DEVICE, "-o", output]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        try:
            process.stderr.readline()
            [worker] = list_workers(process.pid)
            while worker.cpu_percent(0.5):
                pass
            yield process, worker
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_finished_results_and_leaves_no_process(tmp_path, monkeypatch, number):
    with start_hung_run(tmp_path / "r.json", monkeypatch) as (process, worker):
        process.send_signal(number)
        assert process.wait(30) == 130
    file = api.load(tmp_path / "r.json")
    assert [(result.id, result.status) for result in file.results] == [(WRITE, "pass")]
    assert not file.passed and not worker.is_running()


def has_exited(worker):
    return not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_a_hung_worker_dies_with_a_killed_supervisor(tmp_path, monkeypatch):
    with start_hung_run(tmp_path / "r.json", monkeypatch) as (process, worker):
        process.kill()
    assert wait_until(lambda: has_exited(worker), 30)


PAUSING_SUPERVISOR = f"""
from clperf.model.device_selection import select_devices
from clperf.runner.protocol import WorkerConfig
from clperf.runner.supervisor import Supervisor
supervisor = Supervisor(True, 60, {{}})
[device] = select_devices(supervisor.discover_devices().devices, "{DEVICE}")
config = WorkerConfig(device, "run", 1, 1, 1, interleaved=True)
for case in supervisor.run_cases(config, ["{COPY}"], id, id):
    input("paused\\n")
"""


def test_a_paused_worker_dies_with_a_killed_supervisor():
    command = [sys.executable, "-c", PAUSING_SUPERVISOR]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"paused\n"
        [worker] = list_workers(process.pid)
        helpers = psutil.Process(process.pid).children(recursive=True)
        assert wait_until(lambda: worker.status() == psutil.STATUS_STOPPED, 30)
        process.kill()
    assert wait_until(lambda: all(map(has_exited, helpers)), 30)


def test_a_killed_fork_server_fails_the_remaining_cases_and_does_not_hang():
    others = set(psutil.Process().children())

    def kill_fork_server(*_):
        for child in set(psutil.Process().children()) - others:
            child.kill()

    [result] = api.run(COPY, device=DEVICE, rounds=2, progress=kill_fork_server).results
    assert (result.status, result.failure.code) == ("crash", "internal_error")


def test_a_crash_among_parallel_workers_costs_only_its_cases(monkeypatch):
    monkeypatch.setattr("clperf.runner.supervisor.count_usable_cores", lambda: 8)  # For spares.
    writes = [f"buffer.write:size={size},host=pageable" for size in range(1, 201)]
    cases = [*writes[:70], COPY, *writes[70:], "buffer.copy:size=5"]
    file = api.check(
        cases=cases, device=DEVICE, jobs=2, env=make_fault_environment("copy_buffer_crash")
    )
    assert [result.id for result in file.results] == cases
    assert [result.status for result in file.results] == [
        "crash" if "copy" in case else "pass" for case in cases
    ]


def test_a_busy_device_is_not_timed():
    with lock_devices(select_devices(api.devices(), DEVICE), 0, print):
        process = run_clperf("run", COPY, "--device", DEVICE, "--wait", 0.2)
    assert process.returncode == 3 and "busy" in process.stderr


def test_a_caller_may_have_closed_its_standard_streams():
    calls = f"clperf.run({COPY!r}).passed and clperf.check({COPY!r}).passed"
    script = f"import os, clperf; os.close(0); os.close(1); os._exit(not ({calls}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
