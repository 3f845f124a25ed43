"""The comparison of results with a baseline: devices, coverage and speed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clperf.model.results import FAILING, Mode, Result, ResultFile
from clperf.model.rounds import MIN_BASELINE_ROUNDS
from clperf.model.verdict import CaseTransition, Finding
from clperf.verdict.controls import is_control
from clperf.verdict.coverage import Selection
from clperf.verdict.decision import Evidence
from clperf.verdict.pairing import Pair, iter_differences, list_device_runs, pair_devices
from clperf.verdict.policy import Policy, ScopeIndex, get_limits
from clperf.verdict.summary import format_case_count
from clperf.verdict.transitions import (
    classify_transition,
    find_missed_races,
    find_moved_races,
    has_reached_driver,
    is_known_failure,
)

if TYPE_CHECKING:
    from clperf.verdict.speed import CasePair

_Results = dict[tuple[Mode, str], Result]  # Of one device, by mode and case ID.
_STATISTIC_PHRASES = {"median": "", "mean": " on average", "minimum": " in its fastest samples"}


def _group_by_device(file: ResultFile) -> dict[str, _Results]:
    table: dict[str, _Results] = {key: {} for key in file.devices}
    for result in file.results:
        table[result.device][result.mode, result.id] = result
    return table


def _match_devices(
    results: ResultFile, baseline: ResultFile, gate_unlike: bool, evidence: Evidence
) -> list[Pair]:
    bases, news = list_device_runs(baseline), list_device_runs(results)
    pairs = pair_devices(bases, news)
    for pair in pairs:
        key = pair.new.device.key
        evidence.differences += iter_differences(pair, f"{key}: " if len(pairs) > 1 else "")
        hardware_message = f"the baseline of {key} comes from other hardware"
        if not pair.alike and gate_unlike:
            evidence.warnings.append(f"{hardware_message}, so a difference may not be the driver's")
        elif not pair.alike:
            evidence.inconclusive_reasons.append(
                f"{hardware_message} (take a new baseline, or pass --gate-unlike)"
            )
    paired = {pair.new.device.key for pair in pairs}
    evidence.inconclusive_reasons += [
        f"the baseline has no device like {new.device.key}"
        for new in news
        if new.device.key not in paired
    ]
    paired = {pair.base.device.key for pair in pairs}
    evidence.inconclusive_reasons += [
        f"the baseline's {base.device.key} has no new results (see --device)"
        for base in bases
        if base.device.key not in paired
    ]
    return pairs


def _compare_outcomes(
    pair: Pair,
    base: _Results,
    new: _Results,
    missing: list[Result],
    gated: bool,
    evidence: Evidence,
) -> None:
    """`missing` has the baseline's results of cases that were selected and did not run."""
    losses = [(result, "passed in the baseline, now missing") for result in missing]
    evidence.transitions += [CaseTransition("lost_coverage", result, None) for result in missing]
    for key, result in new.items():
        before, status = base.get(key), result.status
        if before and before.status == status and status not in FAILING and not before.zero_copy:
            continue  # As nearly all cases do, so it saves most of the time.
        if (transition := classify_transition(before, result, pair.same_seed)) != "unchanged":
            evidence.transitions.append(CaseTransition(transition, before, result))
        if before is None or before.status != "pass":
            continue
        if transition == "lost_coverage":
            losses.append((result, f"passed in the baseline, now unsupported: {result.reason}"))
        elif gated and before.zero_copy and result.zero_copy is False:
            message = "the map was zero-copy in the baseline, and now copies"
            evidence.findings.append(Finding(kind="lost_zero_copy", result=result, message=message))
    evidence.findings += [
        Finding(kind="lost_coverage", result=result, message=message, transition="lost_coverage")
        for result, message in (losses if gated else ())
    ]


def _mark_findings(pair: Pair, base: _Results, accept_known: bool, evidence: Evidence) -> None:
    """Gives each failure and forbidden note of the pair's new device its transition."""
    for index, finding in enumerate(evidence.findings):
        result = finding.result
        if result.device == pair.new.device.key and finding.transition == "new_failure":
            before = base.get((result.mode, result.id))
            if before and (
                finding.note in before.notes
                if finding.note
                else is_known_failure(before, result, pair.same_seed)
            ):
                accepted = accept_known and has_reached_driver(result)
                evidence.findings[index] = replace(
                    finding, transition="known_failure", accepted=accepted
                )


def _list_uncompared_speeds(pair: Pair, base: _Results, new: _Results) -> Iterator[str]:
    name = pair.new.device.key
    base_times = [key for key, result in base.items() if result.wall and result.status == "pass"]
    # A sweep can have more shards than timed cases.
    empty_shard = any(run.mode == "run" and not run.planned for run in pair.new.runs)
    if base_times and not empty_shard and not any(key in new for key in base_times):
        yield f"none of the baseline's {len(base_times):,} speeds was measured on {name}"
    if count := len([key for key, result in new.items() if result.wall and key not in base]):
        cases = format_case_count(count)
        yield f"speed was not compared in {cases} of {name} that the baseline lacks"


def compare_with_baseline(
    results: ResultFile,
    baseline: ResultFile,
    policy: Policy,
    gate_unlike: bool,
    evidence: Evidence,
) -> None:
    from clperf.verdict.speed import CasePair  # Only a comparison pays for importing NumPy.

    bases, news, rules = (
        _group_by_device(baseline),
        _group_by_device(results),
        ScopeIndex(policy.rules),
    )
    has_driver_times = any(result.wall and not is_control(result) for result in results.results)
    timed: list[tuple[Pair, bool, list[CasePair]]] = []
    has_shared_case, unselected_count = False, 0
    evidence.findings = [
        replace(finding, transition="new_failure") if finding.kind != "below_floor" else finding
        for finding in evidence.findings
    ]
    for pair in _match_devices(results, baseline, gate_unlike, evidence):
        device, gated = pair.new.device, pair.alike or gate_unlike
        selection, new_results = Selection(results, device.key), news[device.key]
        matches: list[CasePair] = []
        base_results, missing = bases[pair.base.device.key], list[Result]()
        has_shared_case |= not base_results.keys().isdisjoint(new_results)
        for key, base in base_results.items():
            if base.status != "pass":
                continue
            if (new := new_results.get(key)) is None:
                if selection.contains_case(base, baseline.runs[base.run]):
                    missing.append(replace(base, device=device.key))
                else:
                    unselected_count += 1
            elif new.status != "pass" or not (base.wall or new.wall):
                continue
            elif any(base.wall) and any(new.wall):
                case_limits = get_limits(policy, rules(new.id, device))
                matches.append(
                    CasePair(base, new, case_limits, has_driver_times and is_control(new))
                )
            else:
                evidence.inconclusive_reasons.append(f"{new.id} has samples on one side only")
        moved = find_moved_races(base_results.values(), new_results.values(), pair.same_seed)
        missed = find_missed_races(base_results.values(), new_results.values())
        races = {(race.mode, race.id): race for race in (*moved, *missed)}
        outcomes = base_results | races if races else base_results
        _mark_findings(pair, outcomes, policy.new_failures_only and gated, evidence)
        _compare_outcomes(pair, outcomes, new_results, missing, gated, evidence)
        evidence.inconclusive_reasons += _list_uncompared_speeds(pair, base_results, new_results)
        timed.append((pair, gated, matches))
    _compare_device_speeds(timed, policy, evidence)
    evidence.warnings += [
        f"rule {index + 1} ({rule.select[0]}) met no compared case"
        for index, rule in enumerate(policy.rules)
        if evidence.comparisons and rule.floor is None and index not in rules.used
    ]
    measured_count = len([item for item in results.results if item.wall and item.status == "pass"])
    if unmatched := measured_count - len(evidence.comparisons):
        compared = any(comparison.gated for comparison in evidence.comparisons)
        messages = evidence.warnings if compared else evidence.inconclusive_reasons
        messages.append(f"the baseline has no time for {format_case_count(unmatched)}")
    round_counts = [
        len(comparison.base.wall) for comparison in evidence.comparisons if comparison.blocks
    ]
    if round_counts and (rounds := min(round_counts)) < MIN_BASELINE_ROUNDS:
        evidence.warnings.append(
            f"the baseline has too few rounds ({rounds}) to decide much; "
            "take one with `clperf baseline`, or with more --rounds"
        )
    if unselected_count:
        evidence.warnings.append(
            f"the selection leaves out {format_case_count(unselected_count)} of the baseline"
        )
    if not has_shared_case:
        evidence.inconclusive_reasons.append("the baseline has no case in common with the results")
    if any(run.interrupted for run in baseline.runs):
        evidence.inconclusive_reasons.append("the baseline is of an interrupted run")


def _compare_device_speeds(
    timed: list[tuple[Pair, bool, list["CasePair"]]], policy: Policy, evidence: Evidence
) -> None:
    from clperf.verdict.speed import DeviceCases, compare_speeds, count_tests

    devices: list[tuple[DeviceCases, bool]] = []
    for pair, gated, matches in timed:
        interleaved = pair.interleaved and all(
            len(match.base.wall) == len(match.new.wall) for match in matches
        )
        drift, is_cpu = None if interleaved else policy.drift, pair.new.device.type == "cpu"
        if matches:
            devices.append((DeviceCases(matches, drift, is_cpu), gated))
    test_count = max(sum(count_tests(device) for device, _ in devices), 1)
    for device, gated in devices:
        for comparison in compare_speeds(device, test_count):
            if not gated:
                remark = "not gated: the hardware differs"
                comparison = replace(
                    comparison,
                    gated=False,
                    blocks=False,
                    remedy=None,
                    settled=True,
                    remark=remark,
                    machine_changed=False,
                )
            evidence.comparisons.append(comparison)
            if comparison.gated and comparison.change == "slower":
                figure = _STATISTIC_PHRASES[comparison.statistic]
                message = (
                    f"takes {1 / comparison.ratio - 1:.1%} longer than the baseline in "
                    f"{comparison.clock} time{figure}; "
                    f"the tolerance is {round(comparison.tolerance * 100, 2):g}%"
                )
                evidence.findings.append(
                    Finding(kind="regression", result=comparison.new, message=message)
                )
    control = next(
        (comparison for comparison in evidence.comparisons if comparison.machine_changed), None
    )
    if control and any(comparison.blocks for comparison in evidence.comparisons):
        evidence.warnings.append(
            f"the machine has changed since the baseline: {control.new.id} uses no driver, and "
            f"runs at {control.ratio:.0%} of its old speed; "
            "interleave the two drivers with --base-env"
        )
