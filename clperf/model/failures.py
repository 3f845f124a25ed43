"""The exceptions with which a case ends without passing."""

from typing import Self

from msgspec.structs import replace

from clperf.model.failure_codes import Failure, Qualifier
from clperf.model.results import Mismatch, Result, Status

UNKNOWN_FORMAT = "clperf does not know the format"


class CaseError(Exception):
    """`cause` is the same for like results; `detail` has this one's numbers."""

    status: Status
    failure: Failure | None = None
    mismatch: Mismatch | None = None

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause, self.detail = cause, detail

    def apply_to(self, result: Result) -> Result:
        return replace(
            result,
            status=self.status,
            reason=str(self),
            cause=self.cause,
            failure=self.failure,
            mismatch=self.mismatch,
        )

    def add_detail(self, detail: str) -> "CaseError":
        return type(self)(self.cause, "; ".join(filter(None, (self.detail, detail))))


class UnsupportedError(CaseError):
    status = "unsupported"


class DriverError(CaseError):
    failure: Failure
    verified_bytes = 0  # Of its batch, before it was raised.

    def __init__(self, failure: Failure, detail: str = "", mismatch: Mismatch | None = None):
        super().__init__(failure.cause, detail)
        self.failure, self.mismatch = failure, mismatch

    def add_detail(self, detail: str) -> Self:
        detail = "; ".join(filter(None, (self.detail, detail)))
        return type(self)(self.failure, detail, self.mismatch)

    def with_qualifier(self, qualifier: Qualifier) -> Self:
        return type(self)(replace(self.failure, qualifier=qualifier), self.detail, self.mismatch)

    def with_function(self, function: str | None) -> Self:
        return type(self)(replace(self.failure, function=function), self.detail, self.mismatch)


class MismatchError(DriverError):
    status = "wrong"


class ApiError(DriverError):
    status = "error"


class CrashError(DriverError):
    status = "crash"


class HangError(DriverError):
    status = "timeout"


class LeakError(MismatchError):
    leaked_bytes: int | None = None

    def apply_to(self, result: Result) -> Result:
        return replace(super().apply_to(result), leaked_bytes=self.leaked_bytes)
