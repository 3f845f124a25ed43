"""How much of a case a program repeats. `shrink` takes the least that shows the fault."""

from typing import Literal

from msgspec import Struct

from clperf.lowering.steps import Steps
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.program import Program
from clperf.model.results import Mismatch, Result

# calls: the case's calls, without data.
# data: with the data that reaches the wrong object, which is verified; or else with all the data.
# excerpt: as data, without poison or probes, and only the first wrong bytes are verified.
# trace: as excerpt, of one pixel or byte. The data is zero, but for the source of that one.
# all: every upload, guard and verification.
Detail = Literal["calls", "trace", "excerpt", "data", "all"]
_STATUS_CODES = (FailureCode.API_ERROR, FailureCode.WRONG_STATUS, FailureCode.QUERY_ERROR)


class Scope(Struct, frozen=True):
    detail: Detail
    failure: Failure | None
    loaded: frozenset[str]  # The allocations that get their initial contents.
    verified: frozenset[str]
    guarded: frozenset[str]  # Those whose guard bytes are loaded and verified too.
    excerpt: Mismatch | None = None

    def includes_check(self, *codes: FailureCode) -> bool:
        """Whether the program checks for the failures with these codes."""
        return self.detail == "all" or self.has_failure(*codes)

    def has_failure(self, *codes: FailureCode) -> bool:
        return self.failure is not None and self.failure.code in codes

    def includes_release(self, steps: Steps) -> bool:
        """Whether the program ends with its releases. A crash or a hang may need any of them."""
        is_named = any(
            self.failure and call.function == self.failure.function for call in steps.release
        )
        return is_named or self.includes_check(
            FailureCode.SIGNAL, FailureCode.EXIT, FailureCode.HANG
        )

    @property
    def is_trace(self) -> bool:
        return self.detail == "trace"

    @property
    def is_status_only(self) -> bool:
        return self.detail == "calls" and self.has_failure(*_STATUS_CODES)


def list_details(result: Result) -> list[Detail]:
    """Those that can show its failure, the least first."""
    if not result.failed:
        return ["all"]
    if result.failure and result.failure.code == FailureCode.LEAK:
        return ["calls"]
    needs_data = result.mismatch or (
        result.failure and result.failure.code == FailureCode.NEVER_WRITTEN
    )
    return ["data", "all"] if needs_data else ["calls", "data", "all"]


def make_scope(program: Program, result: Result, detail: Detail) -> Scope:
    names = frozenset(allocation.name for allocation in program.allocations)
    if detail == "all":
        return Scope(detail, result.failure, names, names, names)
    if detail == "calls" or not (mismatch := result.mismatch):
        return Scope(
            detail,
            result.failure,
            frozenset() if detail == "calls" else names,
            frozenset(),
            frozenset(),
        )
    target = frozenset({mismatch.object})
    loaded = set(target)
    for operation in reversed(program.operations):
        if any(access.location.root.name in loaded for access in operation.writes):
            loaded |= {access.location.root.name for access in operation.reads}
    is_inside = mismatch.low[0] >= 0 and mismatch.high[0] < mismatch.extent[0]
    guarded = frozenset() if is_inside else target
    excerpt = mismatch if detail in ("trace", "excerpt") else None
    return Scope(detail, result.failure, frozenset(loaded), target, guarded, excerpt)
