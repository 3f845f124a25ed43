"""`leak.*`: the rule, and planted leaks under the real CLI."""

import ctypes
import mmap
import re
from collections import deque

import pytest
from case_support import check_cases
from layer import make_fault_environment

import clperf
from clperf import list_cases
from clperf._ext.executor import Executor
from clperf.model import leaks
from clperf.model.ids import split_id
from clperf.model.validation import validate_program
from clperf.suites import SUITES
from clperf.suites.commands import SIZE
from clperf.worker.leaks import measure_windows, parse_drm_memory

HEAP = "heap memory"
FILL, COPY = "leak.command:command=fill_buffer", "leak.command:command=copy_buffer"
POCL_CRASH = "memory=svm_system"  # In clEnqueueSVMMemFill.


def find_heap_leaks(*heap_sizes):
    rates = leaks.compute_rates([{HEAP: size} for size in heap_sizes], 100)
    return leaks.is_level(rates), leaks.find_leaks(rates)


def test_steady_growth_is_a_leak():
    assert find_heap_leaks(0, 3200, 9600, 22400) == (False, {HEAP: 32})


def test_a_pool_that_fills_is_no_leak():
    assert find_heap_leaks(0, 100_000, 300_000, 700_000, 700_000) == (True, {})


def test_one_late_step_is_no_leak():
    assert find_heap_leaks(90_000, 0, 90_000, 0, 1_000_000) == (False, {})


def test_a_deferred_free_does_not_pass_for_level_memory():
    assert find_heap_leaks(65536, 3200) == (False, {})


def measure_loop(run_iteration):
    executor = Executor()
    executor.append_callback(run_iteration)
    readings = measure_windows(executor, leaks.FIRST_WINDOW, lambda: None)
    return leaks.find_leaks(leaks.compute_rates(readings, leaks.FIRST_WINDOW))


@pytest.mark.parametrize(("size", "chunk_size"), [(1, 32), (64, 80), (8192, 8208)])
def test_an_untouched_block_is_measured(size, chunk_size):
    malloc = ctypes.CDLL(None).malloc
    assert measure_loop(lambda: malloc(size))[HEAP] == pytest.approx(chunk_size, abs=4)


def test_an_untouched_mapping_is_measured():
    mappings = []
    rates = measure_loop(lambda: mappings.append(mmap.mmap(-1, 16384)))
    assert rates["address space"] == pytest.approx(16384, rel=0.1)


def test_a_private_allocator_is_measured():
    arena = mmap.mmap(-1, 32 << 20, flags=mmap.MAP_PRIVATE)
    arena.madvise(mmap.MADV_NOHUGEPAGE)
    rates = measure_loop(lambda: arena.write(bytes(4096)))
    assert rates == {"resident memory": pytest.approx(4096, rel=0.2)}


def test_a_bounded_pool_is_not_reported():
    pool = deque(maxlen=2048)
    assert measure_loop(lambda: pool.append(bytearray(4096))) == {}


def test_drm_memory_counts_each_region_once():
    lines = ["drm-client-id:\t7", "drm-total-cycles-rcs:\t999", "drm-resident-vram:\t2 MiB"]
    lines += ["drm-memory-vram:\t3072 KiB", "drm-total-vram:\t3 MiB", "drm-total-gtt:\t100"]
    assert parse_drm_memory("\n".join(lines)) == (3 << 20) + 100


def test_every_program_is_valid():
    for name, row in map(split_id, list_cases("leak", check=True, profile="full")):
        validate_program(SUITES[name].build(SUITES[name].parse_row(row)))


def test_nothing_leaks_without_a_fault(tmp_path):
    cases = [case for case in list_cases("leak", check=True) if POCL_CRASH not in case]
    results = check_cases(tmp_path, cases, "mips", "buffer_images")
    assert {result.id: result.reason for result in results if result.status != "pass"} == {}


@pytest.mark.parametrize(
    ("fault", "leaking", "sound", "leaked_bytes"),
    [
        ("fill_leaks_buffer", FILL, COPY, range(SIZE, SIZE + 2048)),
        ("map_leaks", "leak.command:command=map_buffer", FILL, range(256, 300)),
        ("event_leaks", FILL, f"{FILL},event=no", range(64, 2048)),
        ("sub_buffer_leaks", f"{FILL},memory=sub", FILL, range(256, 300)),
        ("queue_leaks", "leak.object:object=queue", FILL, range(256, 300)),
    ],
)
def test_default_check_measures_a_leak(tmp_path, fault, leaking, sound, leaked_bytes):
    assert {leaking, sound} <= set(list_cases("leak", check=True))
    leak, later = check_cases(tmp_path, [leaking, sound], fault)
    assert (leak.status, leak.failure.subject, later.status) == ("wrong", HEAP, "pass")
    assert int(re.search(r"(\d+) bytes an iteration", leak.reason)[1]) in leaked_bytes


def test_a_known_leak_that_has_grown_is_new():
    small, large = (
        clperf.check(cases=["leak.command:command=fill_buffer"], env=make_fault_environment(fault))
        for fault in ("event_leaks", "fill_leaks_buffer")
    )
    assert clperf.compare(small, small, new_failures_only=True).passed
    assert not clperf.compare(small, large, new_failures_only=True).passed
