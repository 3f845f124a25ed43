"""The sentence that gives the reasons for a verdict's exit code."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from clperf.model.errors import Exit
from clperf.model.results import count_cases, get_case_key
from clperf.model.transition_counts import index_changed_cases
from clperf.model.verdict import Comparison, Finding, Remedy, Verdict
from clperf.verdict.policy import DEFAULT_TOLERANCE, Policy
from clperf.verdict.transitions import has_reached_driver
from clperf.verdict.waivers import get_fault_label

MAX_SUMMARY_REASONS = 3  # Further inconclusive reasons become warnings.

_PHRASES = {
    "wrong": "gave wrong data",
    "accepted": "accepted an invalid call",
    "wrong_status": "returned the wrong status",
    "event": "broke a rule of events",
    "leak": "leaked",
    "error": "met a driver error",
    "crash": "crashed",
    "timeout": "hung",
    "note": "drew a note that the policy forbids",
    "regression": "got slower",
    "below_floor": "fell below the floor",
    "lost_coverage": "lost coverage",
    "lost_zero_copy": "lost zero-copy",
}
_REMEDIES: dict[Remedy, str] = {
    "baseline": "record a new baseline",
    "rounds": "measure each driver in more --rounds",
    "thin_baseline": "record a baseline of more rounds with `clperf baseline`",
    "interleave": "interleave the two drivers with --base-env",
    "tolerance": "give these cases a tolerance of {bound}%",
    "budget": "raise --budget",
}


def format_case_count(count: int) -> str:
    return f"{count:,} case{'' if count == 1 else 's'}"


def _describe_faults(findings: Sequence[Finding]) -> Iterator[str]:
    cases = {(get_fault_label(item), get_case_key(item.result)): item.result for item in findings}
    faults = count_cases((fault, result) for (fault, _), result in cases.items())
    return (f"{format_case_count(faults[key])} {_PHRASES[key]}" for key in _PHRASES if faults[key])


def _describe_failure(verdict: Verdict, policy: Policy) -> Iterator[str]:
    blocking = [finding for finding in verdict.findings if finding.blocks]
    new = [finding for finding in blocking if finding.transition == "new_failure"]
    known = [finding for finding in blocking if finding.transition == "known_failure"]
    if new:
        yield f"new since the baseline: {', '.join(_describe_faults(new))}"
    yield from _describe_faults(
        [f for f in blocking if f.transition not in ("new_failure", "known_failure")]
    )
    if known:
        has_new = any(finding.transition == "new_failure" for finding in verdict.findings)
        prefix = "" if has_new else "no failure is new; "
        yield f"{prefix}known from the baseline: {', '.join(_describe_faults(known))}"
    yield from _describe_accepted_changes(verdict)
    if len(known) < len(blocking):
        return
    if not all(has_reached_driver(finding.result) for finding in known):
        yield "a case that did not run on either driver cannot be accepted as known"
    elif policy.new_failures_only:
        yield "the baseline is from other hardware, so accepting them needs --gate-unlike"
    else:
        yield "accept the known failures with --new-failures-only, or with `clperf waive`"


def _describe_accepted_changes(verdict: Verdict) -> Iterator[str]:
    if count := sum(finding.accepted and finding.waiver is None for finding in verdict.findings):
        yield f"{count:,} known failure{' was' if count == 1 else 's were'} accepted"
    if count := sum(case.transition == "fixed" for case in index_changed_cases(verdict).values()):
        yield f"{format_case_count(count)} {'was' if count == 1 else 'were'} fixed"


def _describe_inconclusive(comparison: Comparison) -> str:
    if comparison.base.workload != comparison.new.workload:
        return "changed workload version since the baseline"
    if comparison.high is None:
        return "ran in one process on one side, which shows no spread"
    if comparison.high * (1 + comparison.tolerance) < 1:
        return "looked slower, though not beyond doubt"
    return "varied too much to rule out a slowdown"


def _describe_undecided_speeds(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if not (blocking := [comparison for comparison in comparisons if comparison.blocks]):
        return
    for reason, count in Counter(map(_describe_inconclusive, blocking)).items():
        yield f"{format_case_count(count)} {reason}"
    # Each remedy also decides the cases that a later one would.
    remedy = next(name for name in get_args(Remedy) if any(c.remedy == name for c in blocking))
    lows = [comparison.low for comparison in blocking if comparison.low]
    bound = math.ceil(100 * (1 / min(lows, default=1) - 1))
    if remedy not in ("baseline", "rounds"):
        yield f"in those, only a slowdown of over {bound}% is ruled out"
    yield f"to decide, {_REMEDIES[remedy].format(bound=bound)}"


def _describe_pass(verdict: Verdict, policy: Policy) -> Iterator[str]:
    statuses = count_cases((result.status, result) for result in verdict.results.results)
    yield f"{format_case_count(statuses['pass'])} passed"
    if count := sum(item.result.case_count for item in verdict.findings if item.waiver is not None):
        yield f"{count:,} finding{' was' if count == 1 else 's were'} waived"
    yield from _describe_accepted_changes(verdict)
    if gated := [comparison for comparison in verdict.comparisons if comparison.gated]:
        labels = {
            "inconclusive": "inconclusive within what the policy accepts",
            "within_tolerance": "within the tolerance",
        }
        changes = Counter(comparison.change for comparison in gated).most_common()
        counts = ", ".join(f"{count:,} {labels.get(key, key)}" for key, count in changes)
        yield f"speed against the baseline: {counts}"
    elif verdict.baseline is not None:
        yield "no speeds were compared"
    # The default tolerance depends on the case, so a pass says where it ruled out less.
    slowdowns = [1 / c.low - 1 for c in gated if c.low and c.change != "slower"]
    if policy.tolerance is None and (wide := [s for s in slowdowns if s > DEFAULT_TOLERANCE]):
        yield (
            f"a slowdown of {DEFAULT_TOLERANCE:.0%} is not ruled out in "
            f"{format_case_count(len(wide))}, but one of {math.ceil(100 * max(wide))}% is"
        )


def summarize_verdict(verdict: Verdict, policy: Policy, inconclusive_reasons: Sequence[str]) -> str:
    match verdict.exit_code:
        case Exit.FAILED:
            clauses = list(_describe_failure(verdict, policy))
        case Exit.CANNOT_RUN:
            if unusable := [reason for run in verdict.results.runs for reason in run.unusable]:
                return "; ".join(unusable)
            clauses = [
                "every selected case is unsupported" if verdict.results.results else "no case ran"
            ]
        case Exit.INCONCLUSIVE:
            clauses = [
                *inconclusive_reasons[:MAX_SUMMARY_REASONS],
                *_describe_undecided_speeds(verdict.comparisons),
            ]
        case _:
            clauses = list(_describe_pass(verdict, policy))
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."
