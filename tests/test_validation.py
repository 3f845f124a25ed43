"""The validator accepts ordered programs, and rejects each kind of undefined one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clperf
from clperf.model.geometry import Box, has_common_byte
from clperf.model.ids import split_id
from clperf.model.objects import Buffer, Host, Location, MappedRegion, SubBuffer
from clperf.model.operations import Copy, Fill, Finish, HostCopy, KernelCopy, Map, Unmap
from clperf.model.program import Program, Queue
from clperf.model.validation import InvalidProgramError, validate_program
from clperf.suites import SUITES

A, B, C = (Buffer(name, 1024) for name in "abc")
HOST = Host("host", 1024)
PRIVATE = Buffer("private", 1024, host_access="none", kernel_access="read_only")
LOW, MIDDLE, HIGH = (SubBuffer(f"sub{offset}", A, offset, 512) for offset in (0, 256, 512))
REGION = 64, 1, 1
READING, WRITING = (MappedRegion(mode, Location(A), REGION, mode) for mode in ("read", "write"))


def make_copy(src, dst, offset=0, **fields):
    return Copy(Location(src), Location(dst, (offset, 0, 0)), REGION, **fields)


def validate_operations(operations):
    mappings = dict.fromkeys(op.mapping for op in operations if isinstance(op, Map))
    queues = Queue(), Queue(), Queue(out_of_order=True)
    validate_program(
        Program((A, B, C, HOST, PRIVATE), operations, (LOW, MIDDLE, HIGH, *mappings), queues)
    )


READ_MAPPED = HostCopy(Location(READING), Location(HOST), REGION)
VALID = {
    "one queue": (make_copy(A, B), make_copy(B, C)),
    "event": (make_copy(A, B), make_copy(B, C, queue=1, wait_list=(0,))),
    "finish": (make_copy(A, B), Finish(), make_copy(B, C, queue=1)),
    "blocking read": (make_copy(A, HOST, blocking=True), make_copy(HOST, B, queue=1)),
    "two readers": (make_copy(A, B), make_copy(A, C, queue=1)),
    "disjoint sub-buffers": (make_copy(B, LOW), make_copy(B, HIGH, queue=1)),
    "disjoint host ranges": (make_copy(A, HOST), make_copy(B, HOST, 64, queue=1)),
    "read beside a read map": (Map(READING), READ_MAPPED, make_copy(A, B), Unmap(READING)),
}
INVALID = {
    "two queues": ((make_copy(A, B), make_copy(B, C, queue=1)), "unordered"),
    "out of order": ((make_copy(A, B, queue=2), make_copy(B, C, queue=2)), "unordered"),
    "one object": ((make_copy(A, B), make_copy(C, B, 512, queue=1)), "unordered"),
    "overlapping sub-buffers": (
        (make_copy(B, LOW), make_copy(B, MIDDLE, 400, queue=1)),
        "unordered",
    ),
    "blocking write": ((make_copy(HOST, A, blocking=True), make_copy(A, B, queue=1)), "unordered"),
    "no event": (
        (make_copy(A, B, event=False), make_copy(B, C, wait_list=(0,))),
        "no earlier event",
    ),
    "later event": ((make_copy(A, B, wait_list=(1,)), make_copy(B, C)), "no earlier event"),
    "no queue": ((make_copy(A, B, queue=3),), "names no queue"),
    "bounds": ((make_copy(B, LOW, 449),), "outside sub0"),
    "overlap": ((make_copy(A, A, 63),), "reads bytes that it writes"),
    "undeclared": ((make_copy(A, Buffer("other", 64)),), "not declared"),
    "host access": ((make_copy(HOST, PRIVATE),), "may not write private"),
    "kernel access": (
        (KernelCopy(Location(A), Location(PRIVATE), REGION, "copy_uint"),),
        "may not write",
    ),
    "no unmap": ((Map(READING),), "one Map and then one Unmap"),
    "incomplete map": ((Map(READING, blocking=False), READ_MAPPED, Unmap(READING)), "not mapped"),
    "unmapped": ((Map(READING), Unmap(READING), READ_MAPPED), "not mapped"),
    "write under a map": (
        (Map(READING), Fill(Location(A), REGION, 4), Unmap(READING)),
        "the mapped",
    ),
    "read under a write map": ((Map(WRITING), make_copy(A, B), Unmap(WRITING)), "the mapped"),
}


@pytest.mark.parametrize("name", VALID)
def test_an_ordered_program_is_accepted(name):
    assert validate_operations(VALID[name]) is None


@pytest.mark.parametrize("name", INVALID)
def test_an_undefined_program_is_rejected(name):
    operations, message = INVALID[name]
    with pytest.raises(InvalidProgramError, match=message):
        validate_operations(operations)


def test_every_suite_builds_valid_programs():
    cases = clperf.list_cases("buffer", "image", "host", check=True)[::7] + clperf.list_cases(
        profile="full"
    )
    for case in cases:
        name, row = split_id(case)
        validate_program(SUITES[name].build(SUITES[name].parse_row(row)))
    assert len(cases) > 5000


@st.composite
def draw_boxes(draw):
    offset, width, rows, slices, row_gap, slice_gap = (
        draw(st.integers(low, high))
        for low, high in [(0, 60), (1, 6), (1, 4), (1, 3), (0, 9), (0, 20)]
    )
    return Box(offset, width, rows, slices, width + row_gap, (width + row_gap) * rows + slice_gap)


def list_offsets(box):
    z, y, x = np.indices(box.size[::-1])
    return set((box.offset + z * box.slice_pitch + y * box.row_pitch + x).flat)


@given(draw_boxes(), draw_boxes())
def test_the_overlap_of_two_boxes_is_exact(a, b):
    assert has_common_byte(a, b) == bool(list_offsets(a) & list_offsets(b))
