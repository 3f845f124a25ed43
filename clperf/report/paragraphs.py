"""Each defect of a verdict as one paragraph."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from clperf.model.ids import get_suite_name
from clperf.model.results import CaseKey, count_cases, get_case_key
from clperf.model.transition_counts import ChangedCase, Origin, index_changed_cases
from clperf.model.verdict import Defect, Finding, Verdict
from clperf.report.findings import describe_finding, make_repro_commands
from clperf.report.provenance import Facts
from clperf.report.tables import Tone
from clperf.report.text import format_count
from clperf.report.transitions import describe_origins
from clperf.verdict.waivers import get_fault_label

# In order of importance. A failure without a baseline, and a finding of speed or coverage, is
# "failed".
Category = Literal["new", "failed", "known", "waived", "fixed"]
_TITLES = {
    "wrong": "wrong data",
    "accepted": "invalid call accepted",
    "wrong_status": "wrong status",
    "event": "wrong event or callback",
    "leak": "leak",
    "error": "driver error",
    "crash": "crash",
    "timeout": "hang",
    "note": "forbidden by the policy",
    "regression": "slower than the baseline",
    "below_floor": "below the floor",
    "lost_coverage": "lost coverage",
    "lost_zero_copy": "lost zero-copy",
}
# The tables and the CSV list the remaining cases.
MAX_OTHERS = 4
MAX_SELECTORS = 6
MAX_BRIEF_SELECTORS = 2


class Paragraph(Struct, frozen=True, kw_only=True):
    defect: Defect
    example: Finding
    category: Category
    tone: Tone
    title: str
    cause: str
    facts: Facts  # Each a heading, which may be empty, and its text.
    brief_facts: Facts
    commands: list[str]

    @property
    def is_brief(self) -> bool:
        """Whether text reports give only `brief_facts`, to leave the screen to what is new."""
        return self.category in ("known", "fixed")


def build_paragraphs(verdict: Verdict) -> list[Paragraph]:
    """By category; within one, failures first, and the most widespread first."""
    changed_cases = index_changed_cases(verdict)
    paragraphs = [_build_paragraph(verdict, defect, changed_cases) for defect in verdict.defects]
    return sorted(
        paragraphs,
        key=lambda paragraph: (
            get_args(Category).index(paragraph.category),
            paragraph.example.kind != "failure",
            -paragraph.defect.case_count,
        ),
    )


def _get_category(defect: Defect) -> Category:
    if defect.transition == "fixed":
        return "fixed"
    if defect.transition == "known_failure":
        return "known"
    if not defect.blocks:
        return "waived"
    return "new" if defect.transition == "new_failure" else "failed"


def _get_tone(defect: Defect, category: Category) -> Tone:
    tones: dict[Category, Tone] = {"fixed": "good", "waived": "caution"}
    return "bad" if defect.blocks else tones.get(category, "")


def _order_findings(
    verdict: Verdict, defect: Defect, changed_cases: dict[CaseKey, ChangedCase]
) -> list[Finding]:
    """The example is first: the worst regression, or a new case, if possible a newly broken one."""
    if defect.findings[0].kind == "regression":
        ratios = {get_case_key(entry.new): entry.ratio for entry in verdict.comparisons}
        return sorted(defect.findings, key=lambda entry: ratios.get(get_case_key(entry.result), 1))

    def get_origin_index(finding: Finding) -> int:
        origin = _get_origin(finding, changed_cases)
        return [*get_args(Origin), None].index(origin)

    return sorted(defect.findings, key=get_origin_index)


def _get_origin(finding: Finding, changed_cases: dict[CaseKey, ChangedCase]) -> Origin | None:
    if finding.transition != "new_failure":
        return None
    return changed_cases[get_case_key(finding.result)].origin


def _build_paragraph(
    verdict: Verdict, defect: Defect, changed_cases: dict[CaseKey, ChangedCase]
) -> Paragraph:
    example, *others = _order_findings(verdict, defect, changed_cases)
    result, category = example.result, _get_category(defect)
    cause, other_causes = _get_cause(example), _list_other_causes(example, others)
    if other_causes:
        cause += f", and {format_count(len(other_causes), 'other cause')}"
    scope = [("device", result.device)] if len(verdict.results.devices) > 1 else []
    if example.waiver is not None:
        scope.append(("waiver", example.waiver))
    facts = [*scope, *_describe_new_cases(defect, changed_cases)]
    is_failure = example.kind in ("failure", "note")
    listed_ids = {finding.result.id for finding in ([example] if is_failure else defect.findings)}
    if not listed_ids.issuperset(defect.selectors):
        facts += _list_facts("select", defect.selectors, MAX_SELECTORS)
        if defect.passed_count and not verdict.results.is_sampled:
            facts.append(("", f"(passed: {format_count(defect.passed_count, 'matching case')})"))
    heading = "worst" if example.kind == "regression" else "example"
    heading = "shrunk" if result.shrunk_from else heading if others else "case"
    facts += [(heading, result.id), *describe_finding(example)]
    changed = changed_cases.get(get_case_key(result))
    if changed and changed.base and changed.origin == "failing_differently":
        facts.append(("baseline", changed.base.reason or changed.base.status))
    other_cases = [f"{finding.result.id} ({finding.message})" for finding in others]
    facts += _list_facts("also", other_causes if is_failure else other_cases, MAX_OTHERS)
    return Paragraph(
        defect=defect,
        example=example,
        category=category,
        tone=_get_tone(defect, category),
        title=_format_title(defect, example, category),
        cause=cause,
        facts=facts,
        brief_facts=[
            *scope,
            ("was" if category == "fixed" else "why", cause),
            *_list_facts("select", defect.selectors, MAX_BRIEF_SELECTORS),
        ],
        commands=[] if category == "fixed" else make_repro_commands(verdict, example),
    )


def _get_cause(finding: Finding) -> str:
    return (finding.result.cause if finding.kind == "failure" else None) or finding.message


def _list_other_causes(example: Finding, others: Sequence[Finding]) -> list[str]:
    """One defect can show in several calls or diagnoses."""
    causes = count_cases(
        (_get_cause(item), item.result) for item in others if item.kind == "failure"
    )
    del causes[_get_cause(example)]
    return [f"{cause} ({format_count(count, 'case')})" for cause, count in causes.most_common()]


def _format_title(defect: Defect, example: Finding, category: Category) -> str:
    names = {get_suite_name(finding.result.id) for finding in defect.findings}
    families = sorted({f"{name.partition('.')[0]}.*" for name in names})
    name = names.pop() if len(names) == 1 else ", ".join(families)
    description = _TITLES.get(get_fault_label(example), example.kind)
    # A repeated case has a finding for each way in which it failed. It is new if any of them is.
    findings = sorted(defect.findings, key=lambda finding: finding.transition == "new_failure")
    cases = {get_case_key(finding.result): finding for finding in findings}
    transitions = count_cases((finding.transition, finding.result) for finding in cases.values())
    size = format_count(transitions.total(), "case")
    if transitions["new_failure"] and transitions["known_failure"]:
        size += f" ({transitions['new_failure']:,} new, {transitions['known_failure']:,} known)"
    return f"{category.upper()} {name}: {description}, {size}"


def _describe_new_cases(defect: Defect, changed_cases: dict[CaseKey, ChangedCase]) -> Facts:
    origins = Counter(
        origin for finding in defect.findings if (origin := _get_origin(finding, changed_cases))
    )
    return [("new", describe_origins(origins))] if origins else []


def _list_facts(heading: str, texts: Sequence[str], limit: int) -> Facts:
    hidden_count = len(texts) - limit
    lines = [*texts[:limit], f"and {hidden_count:,} more"] if hidden_count > 1 else texts
    return [("" if index else heading, text) for index, text in enumerate(lines)]
