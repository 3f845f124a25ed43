"""Results for the planner's real IDs, from a driver whose bugs are regular expressions."""

import functools
import re
import zlib

from samples import make_result, make_result_file

from clperf import list_cases
from clperf.model.failure_codes import Failure, FailureCode

STATUSES = {
    FailureCode.API_ERROR: "error",
    FailureCode.SIGNAL: "crash",
    FailureCode.HANG: "timeout",
}


def fail_where(pattern, *failures):
    """A rule: a case whose ID matches gets one of `failures`, where None is a pass."""
    return re.compile(pattern), failures


def make_refusal(function):
    return Failure(FailureCode.API_ERROR, function, "CL_INVALID_VALUE")


ROW_PITCH = Failure(FailureCode.QUERY_VALUE, subject="CL_IMAGE_ROW_PITCH")
NVIDIA_SUITES = tuple(
    f"image.{name}" for name in ("copy", "from_buffer", "to_buffer", "read", "info")
)
NVIDIA_DEFECTS = [
    fail_where("to_buffer.*=1darray", make_refusal("clEnqueueCopyImageToBuffer")),
    fail_where("from_buffer.*=1darray", make_refusal("clEnqueueCopyBufferToImage")),
    fail_where(
        r"^(?!image.info).*image=3d.*memory=use_host,pad|(src|dst)=3d.*\1_memory=use_host,\1_pad",
        Failure(FailureCode.UPLOAD_OR_READBACK),
    ),
    fail_where(
        "src=2darray.*same=yes",
        None,
        *map(Failure, (FailureCode.CORRUPTED, FailureCode.MISPLACED, FailureCode.NEVER_WRITTEN)),
        Failure(FailureCode.SHIFTED, subject="x, y, z+1"),
        Failure(FailureCode.SHIFTED, subject="x, y, z−1"),
    ),
    fail_where("1dbuffer.*query=row_pitch|query=row_pitch.*copy_host", ROW_PITCH),
]


@functools.cache
def list_check_cases(selectors, seed):
    return list_cases(*selectors, check=True, seed=seed)


def simulate_case(rules, case_id):
    for pattern, failures in rules:
        if pattern.search(case_id):
            if failure := failures[zlib.crc32(case_id.encode()) % len(failures)]:
                status = STATUSES.get(failure.code, "wrong")
                cause = failure.cause
                return make_result(case_id, status, failure=failure, cause=cause, reason=cause)
            break
    return make_result(case_id)


def simulate_check(rules, *selectors, seed=1):
    """The first rule that matches a case decides its result."""
    results = [simulate_case(rules, case_id) for case_id in list_check_cases(selectors, seed)]
    return make_result_file(results, seed=seed)
