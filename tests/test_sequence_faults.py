"""Faults that no single plain command shows: cases of the default check find each of them."""

import re
from typing import NamedTuple

import pytest
from default_plan import filter_default_plan
from layer import make_fault_environment
from support import DEVICE

import clperf
from clperf.model.failure_codes import FailureCode
from clperf.model.options import DEFAULT_TIMEOUT
from clperf.reproducer.execution import compile_c_program, run_executable

WRONG_DATA = {
    FailureCode.NEVER_WRITTEN,
    FailureCode.STALE,
    FailureCode.SHIFTED,
    FailureCode.MISPLACED,
    FailureCode.OUTSIDE_REGION,
    FailureCode.UNEXPECTED_WRITE,
    FailureCode.ZEROS,
    FailureCode.CORRUPTED,
    FailureCode.MAP_CONTENTS,
    FailureCode.UPLOAD_OR_READBACK,
}
REORDERED = {FailureCode.EARLY_COMPLETION, *WRONG_DATA}
CRASH, HANG, REFUSED = {FailureCode.SIGNAL}, {FailureCode.HANG}, {FailureCode.API_ERROR}
CALLBACKS, LEAK = {FailureCode.CALLBACK_COUNT}, {FailureCode.LEAK}
WRONG_STATUS = {FailureCode.WRONG_STATUS}

# The embedded driver fails these by itself.
POCL_BUGS = "|".join(
    (
        r"svm_system.*fills=yes",  # clEnqueueSVMMemFill crashes on system memory.
        r"1dbuffer.*command_buffers=yes",
        r"kind=.*host_pointers=yes.*migration=yes",  # It repacks a pitched USE_HOST_PTR image.
        r"(read_image|invalid.sub_buffer).*_overflow",  # An end that wraps around is accepted.
    )
)
# It aborts in a few of these, now and then. Only faults that need both features use them.
POCL_RACES = r"sub_buffers=yes.*lifetimes=yes"
HANG_TIMEOUT = 1
FIRST_BATCH_SIZE = 30
SEARCH_SECONDS = 2  # The program of a partly shrunk case must fail too.


class Expectation(NamedTuple):
    selector: str  # Filters the default plan, and never adds to it.
    codes: set[FailureCode]


def expect(suite, features, codes):
    flags = ",".join(axis if "=" in axis else f"{axis}=yes" for axis in features.split())
    return Expectation(f"{suite}:{flags}" if flags else suite, codes)


BUFFER, IMAGE, PEER = "sequence.buffer", "sequence.image", "sequence.peer"
SVM, USM = "sequence.svm", "sequence.usm"

EXPECTATIONS = {
    "release_in_use_crashes": expect(BUFFER, "lifetimes", CRASH),
    "release_corrupts_outstanding_read": expect(BUFFER, "lifetimes", WRONG_DATA),
    "parent_aborts_after_unaligned_sub_buffer": expect(BUFFER, "sub_buffers lifetimes", CRASH),
    "parent_release_clears_sub_buffer": expect(BUFFER, "sub_buffers lifetimes", WRONG_DATA),
    "event_release_crashes": expect(BUFFER, "lifetimes user_events", CRASH),
    "queue_release_crashes": expect(BUFFER, "lifetimes threads", CRASH),
    "late_creation_truncates_upload": expect(BUFFER, "lifetimes", WRONG_DATA),
    "wait_list_first_only": expect(BUFFER, "user_events", REORDERED),
    "wait_list_of_three_truncated": expect(BUFFER, "user_events", REORDERED),
    "cross_queue_wait_dropped": expect(BUFFER, "multi_queue user_events", REORDERED),
    "same_queue_wait_dropped": expect(BUFFER, "out_of_order user_events", REORDERED),
    "user_event_ignored": expect(BUFFER, "user_events", REORDERED),
    "fill_ignores_wait_list": expect(BUFFER, "fills user_events", REORDERED),
    "image_copy_ignores_wait_list": expect(IMAGE, "user_events", REORDERED),
    "barrier_ignored": expect(BUFFER, "out_of_order markers user_events", REORDERED),
    "marker_ignored": expect(BUFFER, "out_of_order markers user_events", REORDERED),
    "small_write_bypasses_queue": expect(BUFFER, "user_events", REORDERED),
    "blocking_map_returns_early": expect(BUFFER, "maps", WRONG_DATA),
    "wait_returns_after_first_event": expect(BUFFER, "multi_queue", WRONG_DATA),
    "user_event_hangs": expect(BUFFER, "user_events", HANG),
    "callback_early": expect(BUFFER, "user_events callbacks", CALLBACKS),
    "callback_lost": expect(BUFFER, "user_events callbacks", CALLBACKS | HANG),
    "callback_twice": expect(BUFFER, "user_events callbacks", CALLBACKS),
    "second_map_reuses_offset": expect(BUFFER, "maps", WRONG_DATA),
    "unmap_of_older_map_lost": expect(BUFFER, "maps", WRONG_DATA),
    "unmap_forgets_other_image_maps": expect(IMAGE, "maps", REFUSED),
    "map_ignores_wait_list": expect(BUFFER, "maps user_events", REORDERED),
    "migration_to_host_loses_write": expect(BUFFER, "migration", WRONG_DATA),
    "migration_from_host_loses_data": expect(BUFFER, "migration", WRONG_DATA),
    "migration_keeps_undefined_flag": expect(BUFFER, "migration", WRONG_DATA),
    "migration_discards_parent": expect(BUFFER, "sub_buffers migration", WRONG_DATA),
    "migration_damages_parent": expect(BUFFER, "sub_buffers migration", WRONG_DATA),
    "migration_loses_last_object": expect(BUFFER, "migration", WRONG_DATA),
    "migration_of_sub_buffer_crashes": expect(BUFFER, "sub_buffers host_pointers migration", CRASH),
    "migration_ignores_wait_list": expect(BUFFER, "migration user_events", REORDERED),
    "concurrent_enqueue_lost": expect(BUFFER, "threads", WRONG_DATA),
    "concurrent_enqueue_on_one_queue_crashes": expect(BUFFER, "threads", CRASH),
    "concurrent_queue_creation_crashes": expect(BUFFER, "threads", CRASH),
    "secondary_thread_fill_refused": expect(BUFFER, "fills threads", REFUSED),
    "peer_sub_buffer_not_migrated": expect(PEER, "sub_buffers", WRONG_DATA),
    "peer_partial_write_loses_rest": expect(PEER, "", WRONG_DATA),
    "peer_wait_dropped": expect(PEER, "user_events", REORDERED),
    "command_buffer_loses_copy": expect(BUFFER, "command_buffers", WRONG_DATA),
    "command_buffer_runs_once": expect(BUFFER, "command_buffers", WRONG_DATA),
    "command_buffer_ignores_wait_list": expect(BUFFER, "user_events command_buffers", REORDERED),
    "fine_svm_dependent_copy_lost": expect(SVM, "memory=svm_fine", WRONG_DATA),
    "system_svm_dependent_copy_lost": expect(SVM, "memory=svm_system", WRONG_DATA),
    "coarse_svm_copy_ignores_wait_list": expect(SVM, "memory=svm user_events", REORDERED),
    "device_usm_dependent_copy_lost": expect(USM, "memory=usm_device", WRONG_DATA),
    "shared_usm_fill_ignores_wait_list": expect(USM, "memory=usm_shared user_events", REORDERED),
    "write_from_static_refused": expect(BUFFER, "host_memory", REFUSED),
    "image_read_to_static_lost": expect(IMAGE, "host_memory", WRONG_DATA),
    "read_to_file_mapping_lost": expect(BUFFER, "host_memory", WRONG_DATA),
    "copy_past_destination_accepted": expect("invalid.bounds", "command=copy_buffer", WRONG_STATUS),
    "read_with_wrapped_end_accepted": expect("invalid.bounds", "command=read_buffer", WRONG_STATUS),
    "write_past_sub_buffer_accepted": expect(
        "invalid.bounds", "command=write_buffer", WRONG_STATUS
    ),
    "read_past_last_slice_accepted": expect(
        "invalid.bounds", "command=read_image kind=3d", WRONG_STATUS
    ),
    "refused_write_changes_data": expect("invalid.bounds", "command=write_buffer", WRONG_DATA),
    "copy_overlap_accepted": expect("invalid.overlap", "command=copy_buffer", WRONG_STATUS),
    "sub_buffer_overlap_accepted": expect("invalid.overlap", "command=copy_buffer", WRONG_STATUS),
    "image_overlap_wrong_error": expect("invalid.overlap", "command=copy_image", WRONG_STATUS),
    "host_access_ignored_by_write_rect": expect(
        "invalid.host_access", "command=write_rect", WRONG_STATUS
    ),
    "host_access_ignored_by_sub_buffer": expect(
        "invalid.host_access", "command=read_buffer", WRONG_STATUS
    ),
    "format_mismatch_accepted": expect("invalid.format", "kind=2d", WRONG_STATUS),
    "misaligned_sub_buffer_accepted": expect("invalid.sub_buffer", "", WRONG_STATUS),
    "fill_leaks_buffer": expect("leak.command", "command=fill_buffer", LEAK),
    "copy_leaks_image": expect("leak.command", "command=copy_image kind=2d", LEAK),
    "event_leaks": expect("leak.command", "command=marker", LEAK),
    "map_leaks": expect("leak.command", "command=map_buffer", LEAK),
    "sub_buffer_leaks": expect("leak.command", "memory=sub", LEAK),
    "queue_leaks": expect("leak.object", "object=queue", LEAK),
}


def select_cases(selector):
    needs_races = re.search(POCL_RACES, selector)
    return filter_default_plan(
        [selector], POCL_BUGS if needs_races else f"{POCL_BUGS}|{POCL_RACES}"
    )


def make_environment(selector, *faults):
    devices = {"POCL_DEVICES": "cpu cpu"} if selector.startswith(PEER) else {}
    return make_fault_environment(*faults) | devices


def make_options(fault):
    selector, codes = EXPECTATIONS[fault]
    timeout = {"timeout": HANG_TIMEOUT} if FailureCode.HANG in codes else {}
    return {"device": DEVICE, "env": make_environment(selector, fault), **timeout}


def find_failure(fault):
    """The first result that has an expected failure code, also when its case is run alone."""
    selector, codes = EXPECTATIONS[fault]

    def is_expected(result):
        return result.failed and result.failure.code in codes and not result.failure.qualifier

    cases, reasons = select_cases(selector), {}
    # Planning a case costs as much as running it, and most faults show in the first few.
    for batch in filter(None, (cases[:FIRST_BATCH_SIZE], cases[FIRST_BATCH_SIZE:])):
        results = clperf.check(
            cases=batch, jobs=1, until=is_expected, **make_options(fault)
        ).results
        if failure := next(filter(is_expected, results), None):
            return failure
        reasons |= {result.id: result.reason for result in results if result.failed}
    pytest.fail(f"none of {len(cases)} cases found {fault}; other failures: {reasons}")


def list_failures_without_fault(suite, cases):
    results = clperf.check(cases=cases, device=DEVICE, jobs=1, env=make_environment(suite)).results
    return {
        result.id: result.reason
        for result in results
        if result.failed and not (re.search(POCL_RACES, result.id) and result.failure.qualifier)
    }


@pytest.mark.parametrize("fault", EXPECTATIONS)
def test_default_check_finds(fault):
    selector, case = EXPECTATIONS[fault].selector, find_failure(fault).id
    if case not in select_cases(selector)[:FIRST_BATCH_SIZE]:  # The next test runs those.
        assert list_failures_without_fault(selector, [case]) == {}


@pytest.mark.parametrize("suites", [(PEER,), (BUFFER, IMAGE, SVM, USM, "invalid", "leak")])
def test_the_same_cases_pass_without_a_fault(suites):
    selectors = {selector for selector, _ in EXPECTATIONS.values() if selector.startswith(suites)}
    cases = {case for selector in selectors for case in select_cases(selector)[:FIRST_BATCH_SIZE]}
    assert list_failures_without_fault(suites[0], sorted(cases)) == {}


@pytest.mark.parametrize(
    "fault",
    [
        "migration_of_sub_buffer_crashes",
        "cross_queue_wait_dropped",
        "refused_write_changes_data",
        "fill_leaks_buffer",
    ],
)
def test_shrunk_c_program_fails_only_with_its_fault(fault, tmp_path):
    options, executable = make_options(fault), tmp_path / "repro"
    shrunk = clperf.shrink(find_failure(fault).id, limit=SEARCH_SECONDS, **options)
    compile_c_program(shrunk.c_program, executable, "-Wall", "-Werror")
    assert run_executable(executable, options["env"], DEFAULT_TIMEOUT).failure_line
    assert run_executable(executable, {}, DEFAULT_TIMEOUT).status == 0


def test_plain_commands_pass_with_every_fault_at_once():
    selectors = ["buffer:size=4KiB,event=no", "image:format=rgba.float,image=2d,event=no"]
    # A migration is enqueued right behind its upload, which makes a sequence.
    cases = filter_default_plan(selectors, "buffer.migrate")
    results = clperf.check(cases=cases, device=DEVICE, env=make_fault_environment(*EXPECTATIONS))
    assert {result.id: result.reason for result in results.results if result.failed} == {}
    assert len(results.results) > 20
