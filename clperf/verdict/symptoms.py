"""What the failures that one bug causes in different sequences have in common."""

from collections.abc import Hashable

from msgspec.structs import replace

from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.results import Result
from clperf.model.verdict import Finding
from clperf.suites.features import get_features

# One addressing bug gets any of these diagnoses, depending on the region and the pixel size.
ADDRESSING_CODES = frozenset(
    {
        FailureCode.SHIFTED,
        FailureCode.MISPLACED,
        FailureCode.NEVER_WRITTEN,
        FailureCode.CORRUPTED,
        FailureCode.STALE,
        FailureCode.OUTSIDE_REGION,
        FailureCode.MAP_CONTENTS,
    }
)
# In a sequence later commands move the wrong bytes, so the diagnosis depends on those commands.
WRONG_BYTE_CODES = ADDRESSING_CODES | {
    FailureCode.UNEXPECTED_WRITE,
    FailureCode.ZEROS,
    FailureCode.CONVERSION,
    FailureCode.CHANNELS_SWAPPED,
}
# A failure in one of these is that of an earlier command, in a thread of the driver.
_WAITING_FUNCTIONS = (None, "clFinish", "clFlush", "clWaitForEvents")


def get_failure(finding: Finding) -> Failure | None:
    return finding.result.failure if finding.kind == "failure" else None


def has_wrong_bytes(result: Result) -> bool:
    return result.failure is not None and result.failure.code in WRONG_BYTE_CODES


def is_in_call(result: Result) -> bool:
    """Whether its function is what failed. Otherwise that is only where the damage was seen."""
    return result.status in ("crash", "timeout", "error")


def is_delayed_crash(result: Result) -> bool:
    """It passed alone, so an earlier case in its process may have corrupted memory."""
    return result.status == "crash" and result.is_intermittent


def has_arbitrary_function(result: Result) -> bool:
    """Where threads share a context, the call in flight at a crash or hang is any thread's."""
    return result.status in ("crash", "timeout") and "threads" in get_features(result.id)


def get_sequence_symptom(result: Result) -> Hashable:
    """Leaves out the diagnosis, the command, and whether the failure is intermittent."""
    if result.failure is None:
        return result.status, result.cause
    failure = result.failure.without_intermittence()
    if has_wrong_bytes(result):
        return result.status, failure.qualifier
    if (failure.function or "").startswith("clEnqueue"):
        failure = replace(failure, function=None)
    return result.status, failure.signature


def get_faulty_function(result: Result) -> str | None:
    """None if the result does not identify one."""
    function = result.failure.function if result.failure else None
    return None if function in _WAITING_FUNCTIONS else function


def may_share_function(first: Result, second: Result) -> bool:
    return len({get_faulty_function(first), get_faulty_function(second)} - {None}) < 2
