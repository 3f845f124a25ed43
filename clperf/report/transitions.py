"""The transitions that lead every report against a baseline."""

from collections import Counter

from clperf.model.results import CaseKey, get_case_key
from clperf.model.transition_counts import Origin, TransitionCounts, index_defect_cases
from clperf.model.verdict import Transition, Verdict
from clperf.report.notes import NewNotes, index_new_notes
from clperf.report.tables import Column, Row, Table, Tone
from clperf.report.text import ORIGIN_LABELS, TRANSITION_LABELS

_TRANSITIONS_WITH_DEFECTS = ("new_failure", "fixed", "known_failure", "lost_coverage")


def describe_transitions(verdict: Verdict, counts: TransitionCounts) -> str:
    """One sentence in which every failing case is counted once."""
    cases, origins = counts.cases, counts.new_failures

    def format_clause(count: int, label: str) -> str:
        return f"{count:,} {label}" if count else f"none {label}"

    still_failing = format_clause(counts.still_failing, "still failing")
    if different_count := origins["failing_differently"]:
        still_failing += f" ({different_count:,} of them differently)"
    clauses = [
        format_clause(cases["fixed"], "fixed"),
        format_clause(origins["newly_broken"], "newly broken"),
        still_failing,
    ]
    if counts.newly_supported:
        label = f"failing among {counts.newly_supported:,} newly supported"
        clauses.append(format_clause(origins["newly_supported"], label))
    optional_clauses = {
        "failing that the baseline lacks": origins["not_in_baseline"],
        "with a new forbidden note": origins["forbidden_note"],
        "no longer tested": cases["lost_coverage"],
        "still passing with a new note": sum(
            not item.base.failed for item in index_new_notes(verdict).values()
        ),
    }
    clauses += [format_clause(count, label) for label, count in optional_clauses.items() if count]
    return f"Cases: {', '.join(clauses)}."


def describe_origins(origin_counts: dict[Origin, int]) -> str:
    return ", ".join(
        f"{origin_counts[origin]:,} {label}"
        for origin, label in ORIGIN_LABELS.items()
        if origin_counts.get(origin)
    )


def get_transition_tone(verdict: Verdict, counts: TransitionCounts, transition: Transition) -> Tone:
    """Only what fails the verdict is red."""
    if not counts.cases[transition] or transition == "unchanged":
        return ""
    if transition in ("fixed", "gained_coverage"):
        return "good"
    if any(finding.blocks and finding.transition == transition for finding in verdict.findings):
        return "bad"
    return "" if transition == "known_failure" else "caution"


def count_known_cases_in_new_defects(verdict: Verdict) -> int:
    return sum(
        finding.transition == "known_failure"
        for defect in verdict.defects
        if defect.transition == "new_failure"
        for finding in defect.findings
    )


def find_partly_fixed_cases(verdict: Verdict) -> set[CaseKey]:
    """The fixed cases of defects that still fail other cases."""
    fixed = (case.new for case in verdict.transitions if case.transition == "fixed")
    return {get_case_key(result) for result in fixed if result} - {
        key
        for defect, keys in index_defect_cases(verdict)
        if defect.transition == "fixed"
        for key in keys
    }


def _describe_new_notes(
    verdict: Verdict, new_notes: dict[CaseKey, NewNotes], transition: Transition
) -> list[str]:
    """A case that gained a note is "fixed" or "unchanged", though it may now move no data."""
    if not new_notes or transition not in ("fixed", "unchanged"):
        return []
    transitions = {
        get_case_key(case.new): case.transition for case in verdict.transitions if case.new
    }
    counts = Counter(
        (note, item.is_reclassified)
        for key, item in new_notes.items()
        if transitions.get(key, "unchanged") == transition
        for note in item.notes
    )
    labels = {False: "with the new note", True: "reclassified from a failure to the note"}
    return [
        f"{count:,} {labels[is_reclassified]} {note}"
        for (note, is_reclassified), count in counts.most_common()
    ]


def _describe_transition(
    verdict: Verdict,
    counts: TransitionCounts,
    new_notes: dict[CaseKey, NewNotes],
    transition: Transition,
) -> str:
    findings = [finding for finding in verdict.findings if finding.transition == transition]
    clauses = [describe_origins(counts.new_failures)] if transition == "new_failure" else []
    if any(finding.accepted for finding in findings):
        clauses.append("accepted")
    if waived_count := sum(finding.waiver is not None for finding in findings):
        clauses.append(f"{waived_count:,} waived")
    if transition == "known_failure" and (
        shared_count := count_known_cases_in_new_defects(verdict)
    ):
        clauses.append(f"{shared_count:,} in defects that have new cases too")
    if transition == "fixed" and (partial_count := len(find_partly_fixed_cases(verdict))):
        clauses.append(f"{partial_count:,} in defects that remain")
    return "; ".join(filter(None, [*clauses, *_describe_new_notes(verdict, new_notes, transition)]))


def build_transition_table(verdict: Verdict, counts: TransitionCounts) -> Table:
    new_notes = index_new_notes(verdict)
    rows = [
        Row(
            (
                label,
                f"{counts.defects[transition]:,}"
                if transition in _TRANSITIONS_WITH_DEFECTS
                else "",
                f"{counts.cases[transition]:,}",
            ),
            _describe_transition(verdict, counts, new_notes, transition),
            get_transition_tone(verdict, counts, transition),
        )
        for transition, label in TRANSITION_LABELS.items()
    ]
    columns = [Column("transition", numeric=False), Column("defects"), Column("cases")]
    return Table("Against the baseline", columns, rows, len(rows))
