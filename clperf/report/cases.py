"""Each result beside what the verdict made of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from clperf.model.results import Result, Status, count_cases, get_case_key
from clperf.model.transition_counts import Origin, index_changed_cases
from clperf.model.verdict import Comparison, Finding, Transition, Verdict

Outcome = Literal["passed", "failed", "known", "waived", "unsupported"]


class Case(Struct, frozen=True, gc=False):
    result: Result
    outcome: Outcome
    transition: Transition | None  # None without a baseline.
    findings: tuple[Finding, ...] = ()
    comparison: Comparison | None = None
    missing: bool = False  # The result is the baseline's, since the new run has none.
    origin: Origin | None = None


_OUTCOMES: dict[Status, Outcome] = {"pass": "passed", "unsupported": "unsupported"}


def _get_outcome(result: Result, findings: Sequence[Finding], missing: bool) -> Outcome:
    if not findings:
        return "unsupported" if missing else _OUTCOMES.get(result.status, "failed")
    if any(finding.blocks for finding in findings):
        return "failed"
    return "waived" if any(finding.waiver is not None for finding in findings) else "known"


def count_outcomes(cases: Iterable[Case]) -> Counter[Outcome]:
    return count_cases((case.outcome, case.result) for case in cases)


def list_report_cases(verdict: Verdict) -> list[Case]:
    findings = defaultdict(list)
    for finding in verdict.findings:
        findings[get_case_key(finding.result)].append(finding)
    comparisons = {get_case_key(comparison.new): comparison for comparison in verdict.comparisons}
    changed_cases = index_changed_cases(verdict)
    default_transition: Transition | None = None if verdict.baseline is None else "unchanged"

    def make_case(result: Result, missing: bool) -> Case:
        key = get_case_key(result)
        changed, own_findings = changed_cases.get(key), tuple(findings.pop(key, ()))
        return Case(
            result,
            _get_outcome(result, own_findings, missing),
            changed.transition if changed else default_transition,
            own_findings,
            comparisons.get(key),
            missing,
            changed.origin if changed else None,
        )

    # Most cases are in none of these, and a large sweep has a million.
    notable_ids = {key[2] for key in (*findings, *comparisons, *changed_cases)}
    cases = [
        make_case(result, False)
        if result.id in notable_ids
        else Case(result, _OUTCOMES.get(result.status, "failed"), default_transition)
        for result in verdict.results.results
    ]
    cases += [
        make_case(case.base, True) for case in verdict.transitions if case.base and not case.new
    ]
    return cases + [make_case(remaining[0].result, True) for remaining in list(findings.values())]
