"""Sub-buffers that must not be created."""

import struct
from typing import NamedTuple

from clperf.model.control import CreateObject, Refused
from clperf.model.objects import Buffer, HostAccess, KernelAccess, SubBuffer
from clperf.model.program import Program
from clperf.suites import axes
from clperf.suites.commands import SIZE, SUB_OFFSET, Override
from clperf.suites.invalid_bounds import SIZE_LIMIT
from clperf.suites.suite import Plan, Row, Suite, Values


class _Error(NamedTuple):
    parameter: str | None = None
    value: Override = None
    status: str = "CL_INVALID_VALUE"
    kernel_access: KernelAccess = "read_write"  # This and the next are the parent's.
    host_access: HostAccess = "read_write"
    offset: int = SUB_OFFSET


def _make_region_error(origin: int, size: int, status: str = "CL_INVALID_VALUE") -> _Error:
    return _Error("buffer_create_info", struct.pack("2N", origin, size), status)


_READ_WRITE, _WRITE_ONLY, _READ_ONLY, _USE_HOST, _ALLOC_HOST, _COPY_HOST = 1, 2, 4, 8, 16, 32
_HOST_WRITE_ONLY, _HOST_READ_ONLY = 1 << 7, 1 << 8
_OTHER_SUB_BUFFER = "other_sub"
_ERRORS = {
    **{
        f"misaligned_{offset}": _Error(
            status="CL_MISALIGNED_SUB_BUFFER_OFFSET", offset=SUB_OFFSET + offset
        )
        for offset in (1, 4, 32, 64, 128, 256)  # Each is unsupported where it is aligned.
    },
    # As the `excess` axis of invalid.bounds names them.
    "end": _make_region_error(SUB_OFFSET, SIZE - SUB_OFFSET + 1),
    "size": _make_region_error(0, SIZE + 1),
    "origin": _make_region_error(SIZE + SUB_OFFSET, 1),
    "origin_32bit": _make_region_error(1 << 32, SUB_OFFSET),
    "origin_overflow": _make_region_error(SIZE_LIMIT - SUB_OFFSET, 2 * SUB_OFFSET),
    "size_overflow": _make_region_error(SUB_OFFSET, SIZE_LIMIT - 1),
    "zero_size": _make_region_error(SUB_OFFSET, 0, "CL_INVALID_BUFFER_SIZE"),
    "null_region": _Error("buffer_create_info", None),
    "unknown_type": _Error("buffer_create_type", 0),
    "null_parent": _Error("buffer", None, "CL_INVALID_MEM_OBJECT"),
    "nested": _Error("buffer", _OTHER_SUB_BUFFER, "CL_INVALID_MEM_OBJECT"),
    "use_host": _Error("flags", _USE_HOST),
    "alloc_host": _Error("flags", _ALLOC_HOST),
    "copy_host": _Error("flags", _COPY_HOST),
    # An access of the sub-buffer, and that of its parent.
    "read_write_in_read_only": _Error("flags", _READ_WRITE, kernel_access="read_only"),
    "read_write_in_write_only": _Error("flags", _READ_WRITE, kernel_access="write_only"),
    "write_in_read_only": _Error("flags", _WRITE_ONLY, kernel_access="read_only"),
    "read_in_write_only": _Error("flags", _READ_ONLY, kernel_access="write_only"),
    "host_write_in_read_only": _Error("flags", _HOST_WRITE_ONLY, host_access="read_only"),
    "host_read_in_write_only": _Error("flags", _HOST_READ_ONLY, host_access="write_only"),
    "host_write_in_none": _Error("flags", _HOST_WRITE_ONLY, host_access="none"),
    "host_read_in_none": _Error("flags", _HOST_READ_ONLY, host_access="none"),
}


def build_sub_buffer(values: Values) -> Program:
    error = _ERRORS[values["error"]]
    parent = Buffer(
        "parent", SIZE, kernel_access=error.kernel_access, host_access=error.host_access
    )
    creation = CreateObject(SubBuffer("sub", parent, error.offset, SUB_OFFSET))
    overrides = ((error.parameter, error.value),) if error.parameter else ()
    refusal = Refused(creation, (error.status,), overrides)
    other = SubBuffer(_OTHER_SUB_BUFFER, parent, 0, SIZE)
    return Program((parent,), (refusal,), (other,) if error.value == other.name else ())


def plan_checked_sub_buffer(plan: Plan) -> list[Row]:
    return [{"error": name} for name in _ERRORS]


SUITES = (
    Suite(
        "invalid.sub_buffer",
        "A sub-buffer that is misaligned, leaves its parent, or has flags that the parent forbids",
        (axes.make_choice_axis("error", *_ERRORS, required=True),),
        build_sub_buffer,
        checked=plan_checked_sub_buffer,
    ),
)
