"""A verdict's transitions, counted by case and by defect."""

from collections import Counter
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from clperf.model.results import CaseKey, Result, get_case_key
from clperf.model.verdict import Defect, Transition, Verdict

# Why a failure is new.
Origin = Literal[
    "newly_broken", "failing_differently", "newly_supported", "not_in_baseline", "forbidden_note"
]


class ChangedCase(NamedTuple):
    transition: Transition
    base: Result | None
    origin: Origin | None  # Set exactly for a new failure.


class TransitionCounts(Struct, kw_only=True, frozen=True):
    """Each mapping has every key. Without a baseline, every count is 0."""

    cases: dict[Transition, int]
    defects: dict[Transition, int]  # A defect with new and known cases counts once, as new.
    new_failures: dict[Origin, int]
    newly_supported: int  # Cases that the baseline lists as unsupported, whether they pass or fail.

    @property
    def still_failing(self) -> int:
        return self.cases["known_failure"] + self.new_failures["failing_differently"]


def _get_origin(base: Result | None) -> Origin:
    if base is None:
        return "not_in_baseline"
    if base.status == "unsupported":
        return "newly_supported"
    return "failing_differently" if base.failed else "newly_broken"


def index_changed_cases(verdict: Verdict) -> dict[CaseKey, ChangedCase]:
    """The cases whose transition is not "unchanged", by their key in the new results."""
    changed = {
        get_case_key(result): ChangedCase(
            case.transition,
            case.base,
            _get_origin(case.base) if case.transition == "new_failure" else None,
        )
        for case in verdict.transitions
        if (result := case.new or case.base)
    }
    # A forbidden note, or a failure on an unpaired device, has a transition only in its finding.
    for finding in verdict.findings:
        case = changed.get(key := get_case_key(finding.result))
        if finding.transition is None or (case and case.transition == "new_failure"):
            continue
        base = case.base if case else None
        origin: Origin = "forbidden_note" if finding.kind == "note" else _get_origin(base)
        is_new = finding.transition == "new_failure"
        changed[key] = ChangedCase(finding.transition, base, origin if is_new else None)
    return changed


def index_defect_cases(verdict: Verdict) -> list[tuple[Defect, list[CaseKey]]]:
    """Each defect with its cases' keys in the new results, whose device may have another name."""
    new_keys: dict[CaseKey, list[CaseKey]] = {}
    for case in verdict.transitions:
        if case.transition == "fixed" and case.base and case.new:
            new_keys.setdefault(get_case_key(case.base), []).append(get_case_key(case.new))
    defect_cases = []
    for defect in verdict.defects:
        keys = [get_case_key(finding.result) for finding in defect.findings]
        if defect.transition == "fixed":
            keys = [new_key for key in keys for new_key in new_keys.get(key, [key])]
        defect_cases.append((defect, keys))
    return defect_cases


def count_transitions(verdict: Verdict, device: str | None = None) -> TransitionCounts:
    def is_selected(key: CaseKey) -> bool:
        return device in (None, key[0])

    changed = {key: case for key, case in index_changed_cases(verdict).items() if is_selected(key)}
    cases = Counter(case.transition for case in changed.values())
    if verdict.baseline is not None:
        selected_count = sum([device in (None, item.device) for item in verdict.results.results])
        missing = {get_case_key(c.base) for c in verdict.transitions if c.base and not c.new}
        cases["unchanged"] = selected_count - len(changed.keys() - missing)
    defects = Counter(
        defect.transition
        for defect, case_keys in index_defect_cases(verdict)
        if any(map(is_selected, case_keys))
    )
    origins = Counter(case.origin for case in changed.values())
    return TransitionCounts(
        cases={transition: cases[transition] for transition in get_args(Transition)},
        defects={transition: defects[transition] for transition in get_args(Transition)},
        new_failures={origin: origins[origin] for origin in get_args(Origin)},
        newly_supported=sum(
            case.base is not None and case.base.status == "unsupported" for case in changed.values()
        ),
    )
