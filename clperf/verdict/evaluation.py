"""From results, a baseline and a policy to a verdict."""

__lazy_modules__ = ["clperf.verdict.baseline"]

import datetime
from collections.abc import Iterator

from msgspec.structs import replace

from clperf.model.errors import Exit
from clperf.model.results import FAILING, NOTES, ResultFile
from clperf.model.units import show_rate
from clperf.model.verdict import Finding, Verdict
from clperf.verdict.baseline import compare_with_baseline
from clperf.verdict.coverage import iter_missing_results, iter_missing_shards
from clperf.verdict.decision import Evidence, decide_exit_code
from clperf.verdict.defects import list_defects
from clperf.verdict.policy import Policy, ScopeIndex, get_limits
from clperf.verdict.summary import MAX_SUMMARY_REASONS, summarize_verdict
from clperf.verdict.waivers import Waivers


def evaluate_results(
    results: ResultFile,
    baseline: ResultFile | None = None,
    policy: Policy | None = None,
    *,
    gate_unlike: bool = False,
    shard: tuple[int, int] | None = None,
    today: datetime.date | None = None,
) -> Verdict:
    """The one verdict that exit codes, `.passed` and all reports show.

    `gate_unlike` gates a device on a baseline from other hardware. `shard` is the one shard
    that the caller gates; without it, every shard of a sweep is required.
    """
    policy = policy or Policy()
    evidence = Evidence()
    _collect_findings(results, policy, evidence)
    hint = " (to gate one shard, give --shard)" if results.shard else ""
    evidence.inconclusive_reasons += [gap + hint for gap in iter_missing_shards(results, shard)]
    if baseline is not None:
        compare_with_baseline(results, baseline, policy, gate_unlike, evidence)
        evidence.inconclusive_reasons += _list_untimed_floors(results, policy)
        evidence.inconclusive_reasons += [
            f"in the baseline, {gap}" for gap in iter_missing_shards(baseline, shard)
        ]
    waivers = Waivers(policy, results, today)
    evidence.findings = [waivers.apply_to_finding(finding) for finding in evidence.findings]
    evidence.comparisons = [
        replace(comparison, blocks=False, remedy=None, settled=True)
        if comparison.blocks and waivers.allows_regression(comparison)
        else comparison
        for comparison in evidence.comparisons
    ]
    exit_code = decide_exit_code(results, evidence)
    summarized = (
        evidence.inconclusive_reasons[:MAX_SUMMARY_REASONS]
        if exit_code == Exit.INCONCLUSIVE
        else []
    )
    omitted = [reason for reason in evidence.inconclusive_reasons if reason not in summarized]
    review = waivers.review_unapplied(evidence.findings, evidence.comparisons)
    verdict = Verdict(
        exit_code=exit_code,
        summary="",
        results=results,
        baseline=baseline,
        differences=tuple(evidence.differences),
        findings=tuple(evidence.findings),
        transitions=tuple(evidence.transitions),
        defects=tuple(list_defects(evidence.findings, evidence.transitions, results, baseline)),
        comparisons=tuple(evidence.comparisons),
        warnings=(*omitted, *evidence.warnings, *review.warnings),
        obsolete_waivers=review.obsolete,
    )
    return replace(
        verdict, summary=summarize_verdict(verdict, policy, evidence.inconclusive_reasons)
    )


def _collect_findings(file: ResultFile, policy: Policy, evidence: Evidence) -> None:
    """The findings and inconclusive reasons that need no baseline."""
    devices = file.devices
    floor_indices = [index for index, rule in enumerate(policy.rules) if rule.floor is not None]
    scope_index = ScopeIndex(policy.rules[index] for index in floor_indices)
    for result in file.results:
        if not (result.status in FAILING or result.notes or floor_indices):
            continue
        for failed in result.failures:
            evidence.findings.append(
                Finding(kind="failure", result=failed, message=failed.reason or failed.status)
            )
        for note in result.notes:
            if note in policy.fail_on_notes:
                evidence.findings.append(
                    Finding(kind="note", result=result, message=NOTES[note], note=note)
                )
        rate = result.bytes_per_second
        if floor_indices and (rate or (result.mode, result.status) == ("run", "unsupported")):
            rules = (
                floor_indices[position]
                for position in scope_index(result.id, devices[result.device])
            )
            if (floor := get_limits(policy, rules).floor) and (rate or 0) < floor:
                measured = show_rate(rate) if rate else f"an unsupported case ({result.reason})"
                message = f"{measured} is below the floor of {show_rate(floor)}"
                evidence.findings.append(
                    Finding(kind="below_floor", result=result, message=message)
                )
    if any(run.mode == "run" for run in file.runs):
        evidence.warnings += [
            f"the floor of rule {index + 1} ({policy.rules[index].select[0]}) met no measured case"
            for position, index in enumerate(floor_indices)
            if position not in scope_index.used
        ]
    if any(run.interrupted for run in file.runs):
        evidence.inconclusive_reasons.append("the run was interrupted")
    else:
        evidence.inconclusive_reasons += iter_missing_results(file)
    evidence.warnings += dict.fromkeys(error for run in file.runs for error in run.driver_errors)


def _list_untimed_floors(file: ResultFile, policy: Policy) -> Iterator[str]:
    """A sign-off that timed nothing has not shown that the cases it checked meet their floors."""
    rules = [rule for rule in policy.rules if rule.floor is not None]
    if rules and all(run.mode == "check" for run in file.runs):
        scope_index, devices = ScopeIndex(rules), file.devices
        if any(scope_index(result.id, devices[result.device]) for result in file.results):
            yield "the policy sets a floor for the selected cases, but none was timed"
