"""Applies a policy's waivers to findings, and reports those that no finding needs."""

import datetime
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from clperf.model.failure_codes import FailureCode
from clperf.model.results import Result, ResultFile
from clperf.model.verdict import Change, Comparison, Finding
from clperf.verdict.policy import FAILURE_KEYS, Policy, ScopeIndex, Waiver
from clperf.verdict.symptoms import has_arbitrary_function

_LABELS = {
    FailureCode.LEAK: "leak",
    FailureCode.EARLY_COMPLETION: "event",
    FailureCode.CALLBACK_COUNT: "event",
}


def get_utc_date() -> datetime.date:
    """In UTC, so that a waiver expires at once on every machine."""
    return datetime.datetime.now(datetime.UTC).date()


def get_fault(finding: Finding) -> str:
    """What a waiver's `finding` calls it. A waived refusal must not cover wrong data."""
    return finding.result.status if finding.kind == "failure" else finding.kind


def get_fault_label(finding: Finding) -> str:
    """For people: the status `wrong` also covers failures that are not wrong data."""
    failure = finding.result.failure if finding.kind == "failure" else None
    if failure and failure.code == FailureCode.WRONG_STATUS:
        return "accepted" if failure.error == "CL_SUCCESS" else "wrong_status"
    return _LABELS.get(failure.code, get_fault(finding)) if failure else get_fault(finding)


def _get_cause(finding: Finding) -> str:
    if finding.kind == "failure":
        return finding.result.cause or finding.message
    return finding.message if finding.kind == "note" else ""


def _matches_failure(waiver: Waiver, result: Result) -> bool:
    """A waiver of a failure covers its intermittent form, but not the reverse."""
    if result.failure is None:
        return False
    if waiver.qualifier == "intermittent" and not result.is_intermittent:
        return False
    qualifier = None if waiver.qualifier == "intermittent" else waiver.qualifier
    return qualifier == result.failure.without_intermittence().qualifier and all(
        not (values := getattr(waiver, key)) or getattr(result.failure, key) in values
        for key in FAILURE_KEYS
        if key != "function" or not has_arbitrary_function(result)
    )


def _matches_finding(waiver: Waiver, finding: Finding) -> bool:
    return (
        (waiver.finding == get_fault(finding) if waiver.finding else finding.kind == "failure")
        and (waiver.cause in _get_cause(finding) or waiver.cause in finding.message)
        and (not waiver.code or _matches_failure(waiver, finding.result))
    )


def _is_fixed(waiver: Waiver, result: Result, change: Change | None) -> bool | None:
    """Whether `result` is free of what `waiver` covers. None if it cannot show that."""
    if result.status != "pass":
        return False
    match waiver.finding:
        case "note":
            return not result.notes
        case "regression":
            return None if change in (None, "inconclusive") else change != "slower"
        case "below_floor":
            return True if result.bytes_per_second else None
        case "lost_zero_copy":
            return result.zero_copy
    return None if waiver.qualifier == "intermittent" else True


class Review(NamedTuple):
    warnings: tuple[str, ...]
    obsolete: tuple[str, ...]


def _format_label(index: int, waiver: Waiver) -> str:
    more = ", ..." if len(waiver.select) > 1 else ""
    return f"waiver {index + 1} ({waiver.select[0]}{more})"


class Waivers:
    def __init__(self, policy: Policy, results: ResultFile, day: datetime.date | None) -> None:
        self._waivers, self._results, self._today = policy.waivers, results, day or get_utc_date()
        self._devices = results.devices
        self._scope_index = ScopeIndex(policy.waivers)
        self._applied: set[int] = set()

    def _find_waiver(self, finding: Finding) -> Waiver | None:
        case = finding.result
        indices = [
            index
            for index in self._scope_index(case.id, self._devices[case.device])
            if (waiver := self._waivers[index]).expires >= self._today
            and _matches_finding(waiver, finding)
        ]
        self._applied.update(indices)
        return self._waivers[indices[0]] if indices else None

    def apply_to_finding(self, finding: Finding) -> Finding:
        waiver = self._find_waiver(finding)
        if waiver is None:
            return finding
        return replace(finding, waiver=f"{waiver.reason} (until {waiver.expires})")

    def allows_intermittent_form(self, finding: Finding) -> bool:
        intermittent = replace(finding.result, failure_count=1, attempt_count=2, other_failures=())
        return self._find_waiver(replace(finding, result=intermittent)) is not None

    def allows_regression(self, comparison: Comparison) -> bool:
        """An inconclusive comparison does not block a pass if a regression would be waived."""
        same_case = comparison.base.workload == comparison.new.workload
        regression = Finding(kind="regression", result=comparison.new, message="")
        return same_case and self._find_waiver(regression) is not None

    def review_unapplied(
        self, findings: Iterable[Finding], comparisons: Iterable[Comparison]
    ) -> Review:
        """Reports on the waivers that applied to nothing."""
        unapplied = [index for index in range(len(self._waivers)) if index not in self._applied]
        if not unapplied:
            return Review((), ())
        scope_index = ScopeIndex(self._waivers[index] for index in unapplied)
        kinds = {(id(finding.result), finding.kind) for finding in findings}
        changes = {id(item.new): item.change for item in comparisons if item.gated}
        outcomes: list[Counter[bool | None]] = [Counter() for _ in unapplied]
        for result in self._results.results:
            for position in scope_index(result.id, self._devices[result.device]):
                waiver = self._waivers[unapplied[position]]
                if result.status != "unsupported" or waiver.finding == "lost_coverage":
                    has_finding = (id(result), waiver.finding) in kinds
                    is_fixed = _is_fixed(waiver, result, changes.get(id(result)))
                    outcomes[position][not has_finding and is_fixed] += result.case_count
        warnings, obsolete, unmatched = [], [], []
        for index, counts in zip(unapplied, outcomes, strict=True):
            waiver = self._waivers[index]
            label = _format_label(index, waiver)
            if counts[True] and not counts[False]:
                cases = "the 1 case" if counts[True] == 1 else f"all {counts[True]:,} cases"
                obsolete.append(
                    f"{label} was not needed, as {cases} it matched passed: {waiver.reason}"
                )
            elif waiver.expires < self._today:
                warnings.append(f"{label} expired on {waiver.expires}: {waiver.reason}")
            elif counts[False]:
                warnings.append(f"{label} no longer matches a finding: {waiver.reason}")
            elif not counts:
                unmatched.append(label)
        if unmatched:
            more = f" and {len(unmatched) - 5} more" if len(unmatched) > 5 else ""
            warnings.append(f"no case that ran matches {', '.join(unmatched[:5])}{more}")
        return Review(tuple(warnings), tuple(obsolete))
