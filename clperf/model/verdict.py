"""The evaluation of results: the input of every report."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from clperf.model.errors import Exit
from clperf.model.results import Clock, Note, Result, ResultFile

if TYPE_CHECKING:
    from clperf.model.transition_counts import TransitionCounts

# "within_tolerance": the interval excludes 1, on either side, and the change is a small one.
Change = Literal["faster", "same", "within_tolerance", "slower", "inconclusive"]
Statistic = Literal["median", "mean", "minimum"]
Remedy = Literal["baseline", "rounds", "thin_baseline", "interleave", "tolerance", "budget"]
Transition = Literal[
    "new_failure", "fixed", "known_failure", "lost_coverage", "gained_coverage", "unchanged"
]
FindingKind = Literal[
    "failure",  # Wrong data, a refused call, a crash or a hang.
    "note",  # A note that the policy makes a failure.
    "regression",
    "below_floor",
    "lost_coverage",
    "lost_zero_copy",
]


class Comparison(Struct, kw_only=True, frozen=True):
    """One timed case against its baseline."""

    base: Result
    new: Result
    change: Change
    clock: Clock
    ratio: float  # New speed over base speed: below 1 is slower.
    low: float | None  # The ratio's interval; None where too few processes ran to give one.
    high: float | None
    tolerance: float
    statistic: Statistic = "median"  # Another, where only that one shows a slowdown.
    remark: str | None = None  # Why it is inconclusive, or was not gated.
    gated: bool = True  # False for a control case or unlike hardware: shown, but never a finding.
    blocks: bool = False  # Inconclusive in a way that stops a pass.
    remedy: Remedy | None = None  # What would decide it, where it blocks.
    settled: bool = True  # False where more rounds are worth taking.
    machine_changed: bool = False  # A control whose shift is beyond the allowance for drift.


class Finding(Struct, kw_only=True, frozen=True):
    """One reason to fail, unless it is waived or accepted."""

    kind: FindingKind
    result: Result  # The new result; the baseline's, where the new one is missing.
    message: str
    waiver: str | None = None  # The waiver's reason and expiry date.
    note: Note | None = None  # Set where `kind` is "note".
    transition: Transition | None = None  # None without a baseline, and for findings of speed.
    accepted: bool = False  # A known failure, under `new_failures_only`.

    @property
    def blocks(self) -> bool:
        return self.waiver is None and not self.accepted and self.transition != "fixed"


class CaseTransition(Struct, frozen=True):
    """A case whose transition is not "unchanged"."""

    transition: Transition
    base: Result | None  # None: the baseline lacks the case.
    new: Result | None  # None: it is missing from the new results.


class Defect(Struct, kw_only=True, frozen=True):
    """The findings that one driver bug is likely to explain, all of one device, kind and waiver."""

    # The best example is first. Those of a fixed defect hold the baseline's results.
    findings: tuple[Finding, ...]
    selectors: tuple[str, ...]  # Together they match every case of `findings`.
    passed_count: int = 0  # The cases without a finding that `selectors` match too.

    @property
    def transition(self) -> Transition | None:
        """A defect is new if any of its cases is."""
        transitions = {finding.transition for finding in self.findings}
        return "new_failure" if "new_failure" in transitions else self.findings[0].transition

    @property
    def case_count(self) -> int:
        return sum(finding.result.case_count for finding in self.findings)

    @property
    def blocks(self) -> bool:
        return any(finding.blocks for finding in self.findings)


class Difference(Struct, frozen=True):
    """Something about the hardware, driver or settings that is unlike the baseline's."""

    what: str
    base: str
    new: str


class Verdict(Struct, kw_only=True, frozen=True):
    exit_code: Exit
    summary: str  # Why, in one sentence.
    results: ResultFile
    baseline: ResultFile | None = None
    differences: tuple[Difference, ...] = ()
    findings: tuple[Finding, ...] = ()
    transitions: tuple[CaseTransition, ...] = ()
    defects: tuple[Defect, ...] = ()  # Of `findings`, and the baseline's that are fixed.
    comparisons: tuple[Comparison, ...] = ()
    warnings: tuple[str, ...] = ()  # Expired or unmatched waivers, and the like.
    obsolete_waivers: tuple[str, ...] = ()  # One sentence for each waiver whose cases all pass.

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.PASSED

    def count_transitions(self, device: str | None = None) -> "TransitionCounts":
        """`device` is a key of `results.devices`; the default is all devices."""
        from clperf.model.transition_counts import count_transitions  # Which imports this module.

        return count_transitions(self, device)
