"""A comment for a pull request: the verdict first, and never too long to post."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from clperf.model.verdict import Verdict
from clperf.report import sweeps, tables
from clperf.report.analysis import build_analysis_tables
from clperf.report.cases import list_report_cases
from clperf.report.paragraphs import Paragraph, build_paragraphs
from clperf.report.tables import Table
from clperf.report.text import OUTCOMES, escape_control_characters, format_count, truncate_text
from clperf.report.transitions import build_transition_table, describe_transitions

# GitHub refuses a comment of more than 65,536 characters.
MAX_BYTES = 60_000
MAX_ROWS = 40
MAX_PARAGRAPHS = 20
MAX_TEXT = 1200
_TRUNCATION_NOTICE = "The rest is left out for length; the HTML report has it."
# A word that no Markdown dialect or forge reads as markup, a link, a mention or an emoji.
_INERT = re.compile(r"(?!.*www\.)(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+.,;%()/='\"×±–])*:?", re.I)


def render(verdict: Verdict) -> str:
    kept, remaining_bytes = [], MAX_BYTES - len(_TRUNCATION_NOTICE) - 1
    for block in filter(None, _iter_blocks(verdict)):
        remaining_bytes -= len(block.encode()) + 2
        if remaining_bytes < 0:
            kept.append(_TRUNCATION_NOTICE)
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _iter_blocks(verdict: Verdict) -> Iterator[str]:
    results, report_cases = verdict.results, list_report_cases(verdict)
    yield f"## clperf: {OUTCOMES[verdict.exit_code]}"
    yield f"**Why:** {_escape_text(verdict.summary)}"
    if verdict.baseline is not None:
        counts = verdict.count_transitions()
        yield describe_transitions(verdict, counts)
        yield _format_table(build_transition_table(verdict, counts))
    devices = list(results.devices.values())[:MAX_ROWS]
    yield _format_facts(
        [("device", f"{device.key}, driver {device.driver_version}") for device in devices]
    )
    yield from map(_format_table, tables.build_difference_tables(verdict, MAX_ROWS))
    yield _format_facts([("warning", warning) for warning in verdict.warnings[:MAX_ROWS]])
    for category, group in groupby(build_paragraphs(verdict), lambda member: member.category):
        members = list(group)
        yield from map(_format_paragraph, members[:MAX_PARAGRAPHS])
        if hidden_count := len(members[MAX_PARAGRAPHS:]):
            yield f"{format_count(hidden_count, f'more {category} defect')} not shown."
    yield _format_facts([("fixed", text) for text in verdict.obsolete_waivers[:MAX_ROWS]])
    yield from map(_format_table, tables.build_intermittence_tables(verdict, MAX_ROWS))
    yield from map(
        _format_table, tables.build_comparison_tables(verdict, verdict.comparisons, MAX_ROWS)
    )
    yield from map(_format_table, tables.build_check_tables(verdict, report_cases, MAX_ROWS))
    uncompared = [case.result for case in report_cases if not case.comparison and not case.missing]
    yield from map(_format_table, tables.build_timing_tables(verdict, uncompared, MAX_ROWS))
    yield from map(
        _format_table,
        build_analysis_tables(verdict, sweeps.build_curves(results.results), MAX_ROWS),
    )
    yield from map(_format_table, tables.build_gap_tables(verdict, MAX_ROWS))


def _make_fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _format_code(text: str) -> str:
    # Parsers disagree on an escaped bar in a table's code span, so none is written.
    text = text.replace("|", r"\x7c")
    fence, pad = _make_fence(text, 1), " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"


def _escape_text(text: str) -> str:
    """Text for the middle of a line. A backslash would not stop a mention, but a code span does."""
    words = truncate_text(escape_control_characters(text), MAX_TEXT).split()
    runs = groupby(words, lambda word: _INERT.fullmatch(word) is not None)
    return " ".join(" ".join(run) if inert else _format_code(" ".join(run)) for inert, run in runs)


def _format_facts(facts: Sequence[tuple[str, str]]) -> str:
    """A fact without a heading continues the one before."""
    parts = (
        f"\n- **{heading}:** {_escape_text(text)}" if heading else f"; {_escape_text(text)}"
        for heading, text in facts
    )
    return "".join(parts).lstrip()


def _format_paragraph(paragraph: Paragraph) -> str:
    title = _escape_text(paragraph.title)
    if paragraph.is_brief:
        return f"#### {title}\n\n{_format_facts(paragraph.brief_facts)}"
    script = "\n".join(map(escape_control_characters, paragraph.commands))
    fence = _make_fence(script, 3)
    block = f"\n\n{fence}sh\n{script}\n{fence}" if script else ""
    return f"### {title}\n\n{_format_facts(paragraph.facts)}{block}"


def _format_table(table: Table) -> str:
    names = [column.name for column in table.columns]
    rule = ["--:" if column.numeric else "---" for column in table.columns]
    rows = [[*map(_escape_text, row.cells)] for row in table.rows]
    if table.has_remarks:
        names, rule = [*names, "remark"], [*rule, "---"]
        rows = [
            [*cells, _escape_text(row.remark)] for cells, row in zip(rows, table.rows, strict=True)
        ]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in [names, rule, *rows])
    return f"### {_escape_text(table.title)}\n\n{grid}\n\n{_escape_text(table.footer)}".rstrip()
