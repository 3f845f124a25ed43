"""Repeats a program's calls, and verifies that the memory of the process levels off."""

import ctypes
import mmap
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from clperf._ext.executor import Executor
from clperf.lowering.leaks import make_loop_steps
from clperf.model import leaks
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import ApiError, LeakError, UnsupportedError
from clperf.model.program import Program
from clperf.oracle.verifier import Verifier
from clperf.worker.harness import Harness
from clperf.worker.instance import Instance

_RETIREMENT_BYTES = 16 << 20
_DRM_MEMORY = re.compile(r"^drm-(?:total|memory)-(?!cycles)(\S+):\s+(\d+)(?: ([KM])iB)?$", re.M)
# Loops whose memory the driver may still write: by a late callback, or after an error.
_retained_loops: list[object] = []


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks"),
            *("fordblks", "keepcost"),
        )
    )


def parse_drm_memory(text: str) -> int:
    """The bytes that a DRM client holds, from its fdinfo. amdgpu names each region twice."""
    shifts = {"": 0, "K": 10, "M": 20}
    regions = {name: int(size) << shifts[unit] for name, size, unit in _DRM_MEMORY.findall(text)}
    return sum(regions.values())


def _list_drm_clients() -> list[Path]:
    paths = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if os.readlink(descriptor).startswith("/dev/dri/"):
                paths.append(Path("/proc/self/fdinfo", descriptor.name))
    return paths


class _Gauges:
    def __init__(self) -> None:
        libc = ctypes.CDLL(None)
        if not hasattr(libc, "mallinfo2"):
            raise UnsupportedError("clperf needs glibc 2.33 or later to measure the heap")
        self._get_malloc_info = libc.mallinfo2
        self._get_malloc_info.restype = _MallocInfo
        self._drm_clients = _list_drm_clients()

    def read_gauges(self) -> leaks.Reading:
        heap = self._get_malloc_info()
        size, resident, shared = map(int, Path("/proc/self/statm").read_bytes().split()[:3])
        return {
            "heap memory": heap.uordblks + heap.hblkhd,
            "address space": size * mmap.PAGESIZE - heap.arena - heap.hblkhd,
            "resident memory": (resident - shared) * mmap.PAGESIZE,
            "device memory": sum(parse_drm_memory(path.read_text()) for path in self._drm_clients),
        }


def _run_window(executor: Executor, gauges: _Gauges, iteration_count: int) -> leaks.Reading:
    readings = []
    for remaining_count in range(iteration_count, 0, -1):
        executor.rewind()
        executor.run()
        if remaining_count <= leaks.READING_ITERATIONS:
            readings.append(gauges.read_gauges())
    return {gauge: min(reading[gauge] for reading in readings) for gauge in readings[0]}


def measure_windows(
    executor: Executor, first_window: int, report_progress: Callable[[], None]
) -> list[leaks.Reading]:
    """Until the memory is level, the windows run out, or a leak has taken too much."""
    gauges = _Gauges()
    readings = [_run_window(executor, gauges, leaks.WARMUP_ITERATIONS)]
    for index in range(leaks.WINDOW_COUNT):
        if index:
            report_progress()
        readings.append(_run_window(executor, gauges, first_window << index))
        rates = leaks.compute_rates(readings, first_window)
        growths = (readings[-1][gauge] - readings[0][gauge] for gauge in leaks.find_leaks(rates))
        if leaks.is_level(rates) or max(growths, default=0) > leaks.MAX_GROWTH:
            break
    return readings


def require_no_leak(
    harness: Harness, program: Program, first_window: int, report_progress: Callable[[], None]
) -> None:
    """Raises CaseError. The harness must have just run the program, and so hold its host memory.

    `report_progress` restarts the timeout, which thus applies to each window.
    """
    program, steps = harness.lower_case(program)
    expectation, executor = harness.oracle.compute_expected(program), Executor()
    loop_steps = make_loop_steps(program, steps)
    instance = Instance(harness.backend, program, loop_steps, expectation, Verifier(), 0, False)
    instance.run_setup()
    instance.append_body(executor)
    if any(getattr(operation, "callback", False) for operation in program.operations):
        _retained_loops.append(executor)
    try:
        readings = measure_windows(executor, first_window, report_progress)
    except ApiError:
        _retained_loops.append((executor, instance))
        harness.is_broken = True
        raise
    if not (rates := leaks.find_leaks(leaks.compute_rates(readings, first_window))):
        return
    # Only a new process gets the memory back.
    harness.is_broken = max(readings[-1][g] - readings[0][g] for g in rates) > _RETIREMENT_BYTES
    (gauge, rate), *others = rates.items()
    detail = [f"{rate:.0f} bytes an iteration", *(f"{name} by {n:.0f}" for name, n in others)]
    error = LeakError(Failure(FailureCode.LEAK, subject=gauge), "; ".join(detail))
    error.leaked_bytes = round(rate)
    raise error
