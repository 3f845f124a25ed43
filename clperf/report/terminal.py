"""The report on standard output: whole if it is short, and else its summary."""

import os
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import click
from msgspec.structs import replace

from clperf.model.errors import Exit
from clperf.model.results import Device
from clperf.model.verdict import Verdict
from clperf.report import analysis, sweeps, tables
from clperf.report.cases import list_report_cases
from clperf.report.headline import build_headline_tables
from clperf.report.layout import COLOURS, format_facts, format_heading, format_table, wrap_text
from clperf.report.paragraphs import Paragraph, build_paragraphs
from clperf.report.provenance import describe_device
from clperf.report.tables import Row, Table
from clperf.report.text import OUTCOMES, escape_control_characters, format_count, truncate_text
from clperf.report.transitions import build_transition_table, describe_transitions

MAX_LINES = 80  # Two screens. A longer report is summarized.
MAX_ROWS = 100
MAX_CAUSES = 12
MAX_PARAGRAPHS = 40
SUMMARY_METHODS, SUMMARY_COMPARISONS, SUMMARY_ROWS = 22, 5, 3
SUMMARY_DEFECTS, SUMMARY_PARAGRAPHS = 10, 1
_SUMMARY_NOTICE = "This is a summary: --verbose prints the full report."

Blocks = list[list[str]]


def show(verdict: Verdict, verbose: bool = False, headline: Sequence[Table] | None = None) -> None:
    _print_text(render(verdict, shutil.get_terminal_size().columns, verbose, headline))


def show_devices(devices: Sequence[Device]) -> None:
    width = shutil.get_terminal_size().columns
    _print_text("\n\n".join("\n".join(_format_device(device, width)) for device in devices))


def render(
    verdict: Verdict, width: int, verbose: bool = False, headline: Sequence[Table] | None = None
) -> str:
    """The report with its colour codes. The verdict is last, so that it stays on screen.

    `headline` takes the place of the tables of speed, but for that of each case if `verbose`.
    """
    report = _Report(verdict, width, headline)
    leading, closing = _format_frame(verdict, width)
    text = _join_blocks([*leading, *report.format_body(verbose), *closing])
    if verbose or text.count("\n") < MAX_LINES:
        return text
    return _join_blocks([*leading, *report.format_summary(), *closing])


def _join_blocks(blocks: Blocks) -> str:
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _format_frame(verdict: Verdict, width: int) -> tuple[Blocks, Blocks]:
    """The blocks before and after the body, which the full report and the summary share."""
    leading_lines: list[str] = []
    closing_lines: list[str] = []
    if verdict.baseline is not None:
        counts = verdict.count_transitions()
        leading_lines += format_table(build_transition_table(verdict, counts), width)
        closing_lines += wrap_text("", describe_transitions(verdict, counts), width)
    tone = {Exit.PASSED: "green", Exit.FAILED: "red"}.get(verdict.exit_code, "yellow")
    outcome = click.style(OUTCOMES[verdict.exit_code], fg=tone, bold=True)
    closing_lines.append(f"{outcome}: {escape_control_characters(verdict.summary)}")
    warnings = [
        click.style("warning: ", fg="yellow") + escape_control_characters(warning)
        for warning in verdict.warnings
    ]
    return [leading_lines], [warnings, closing_lines]


def _keep_rows(table: Table, rows: Iterable[Row]) -> Table:
    """With the remarks of the rows that have a tone."""
    return replace(table, rows=[row if row.tone else replace(row, remark="") for row in rows])


class _Report:
    def __init__(self, verdict: Verdict, width: int, headline: Sequence[Table] | None) -> None:
        self._verdict, self._width, self._headline = verdict, width, headline
        cases = list_report_cases(verdict)
        # Cases that are compared with a baseline get no advice.
        self._uncompared = [
            case.result
            for case in cases
            if case.result.seconds and not case.comparison and not case.missing
        ]
        self._curves = sweeps.build_curves(self._uncompared)
        self._comparisons = tables.build_comparison_tables(verdict, verdict.comparisons, MAX_ROWS)
        self._checks = tables.build_check_tables(verdict, cases, MAX_ROWS)
        self._remarks = [
            *tables.build_gap_tables(verdict, MAX_CAUSES),
            *tables.build_intermittence_tables(verdict, MAX_CAUSES),
        ]
        self._paragraphs = build_paragraphs(verdict)

    def _format_tables(self, *groups: Iterable[Table]) -> Blocks:
        return [list(format_table(table, self._width)) for group in groups for table in group]

    def _format_provenance(self, limit: int) -> Blocks:
        differences = tables.build_difference_tables(self._verdict, limit)
        devices = self._verdict.results.devices.values()
        return [
            *(list(_format_differences(table, self._width)) for table in differences),
            [escape_control_characters(f"{d.key}, driver {d.driver_version}") for d in devices],
        ]

    def _format_obsolete_waivers(self, sentences: Sequence[str]) -> list[str]:
        lines = (line for sentence in sentences for line in wrap_text("", sentence, self._width))
        return [click.style(line, fg="green") for line in lines]

    def format_body(self, verbose: bool) -> Blocks:
        verdict, headline = self._verdict, self._headline
        # With no result file asked for, this is the only record of a run, so it has no limit.
        timings = tables.build_timing_tables(verdict, self._uncompared, limit=None)
        if headline is None:
            advice = analysis.build_analysis_tables(verdict, self._curves, MAX_ROWS)
            speeds = [*timings, *self._comparisons, *advice]
        else:
            speeds = [*headline, *(timings if verbose else ())]
        return [
            *self._format_provenance(MAX_ROWS),
            *self._format_tables(speeds, self._checks, self._remarks),
            self._format_obsolete_waivers(verdict.obsolete_waivers),
            *_format_paragraphs(self._paragraphs, self._width),
        ]

    def format_summary(self) -> Blocks:
        verdict, speeds = self._verdict, self._headline
        if speeds is None:
            speeds = [
                *build_headline_tables(verdict, self._curves, SUMMARY_METHODS),
                *(_keep_rows(t, t.rows[:SUMMARY_COMPARISONS]) for t in self._comparisons),
                *analysis.build_cliff_tables(verdict, self._curves, SUMMARY_ROWS),
            ]
        # The last row has the total, and the defects name the suites that failed.
        checks = (replace(table, rows=table.rows[-1:], total=1) for table in self._checks)
        remarks = (_keep_rows(table, table.rows[:SUMMARY_ROWS]) for table in self._remarks)
        obsolete = [*verdict.obsolete_waivers[:SUMMARY_ROWS]]
        if hidden_count := len(verdict.obsolete_waivers) - len(obsolete):
            obsolete.append(f"And {format_count(hidden_count, 'more obsolete waiver')}.")
        return [
            *self._format_provenance(SUMMARY_ROWS),
            *self._format_tables(speeds, checks, remarks),
            self._format_obsolete_waivers(obsolete),
            *_summarize_paragraphs(self._paragraphs, self._width, len(verdict.results.devices)),
            [click.style(_SUMMARY_NOTICE, dim=True)],
        ]


def _print_text(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    printable = text.encode(encoding, "replace").decode(encoding)
    click.echo(printable, color=False if os.environ.get("NO_COLOR") else None)


def _format_differences(table: Table, width: int) -> Iterator[str]:
    yield format_heading(table.title, "yellow")
    for what, base, new in (row.cells for row in table.rows):
        yield from wrap_text("  ", f"{what}: {base} -> {new}", width)
    yield from wrap_text("", table.footer, width)


def _format_paragraphs(paragraphs: Sequence[Paragraph], width: int) -> Iterator[list[str]]:
    """What fails the verdict comes last, so that it stays on screen."""
    for category in ("fixed", "known", "waived", "failed", "new"):
        members = [paragraph for paragraph in paragraphs if paragraph.category == category]
        blocks = [list(_format_paragraph(member, width)) for member in members[:MAX_PARAGRAPHS]]
        if hidden_count := len(members[MAX_PARAGRAPHS:]):
            blocks.append([f"{format_count(hidden_count, f'more {category} defect')}: see --csv."])
        if members and members[0].is_brief:
            blocks = [[line for block in blocks for line in block]]
        yield from blocks


def _format_defect_line(paragraph: Paragraph, width: int) -> str:
    text = escape_control_characters(f"{paragraph.title}: {paragraph.cause}")
    shortened = truncate_text(text, max(width, len(paragraph.title) + 3))
    return click.style(shortened, fg=COLOURS.get(paragraph.tone))


def _summarize_paragraphs(
    paragraphs: Sequence[Paragraph], width: int, device_count: int
) -> Iterator[list[str]]:
    """A line for each defect, and the whole paragraph of the first few that fail the verdict."""
    ranked = sorted(paragraphs, key=lambda paragraph: not paragraph.defect.blocks)
    whole = [p for p in ranked[:SUMMARY_PARAGRAPHS] if p.defect.blocks and not p.is_brief]
    others = [paragraph for paragraph in ranked if paragraph not in whole]
    by_device: dict[str, list[str]] = defaultdict(list)
    for paragraph in others[:SUMMARY_DEFECTS]:
        by_device[paragraph.example.result.device].append(_format_defect_line(paragraph, width))
    lines = []
    for device, defect_lines in by_device.items():
        if device_count > 1:
            lines.append(format_heading(f"Defects: {device}"))
        lines += defect_lines
    hidden = Counter(paragraph.category for paragraph in others[SUMMARY_DEFECTS:])
    if counts := [format_count(count, f"more {name} defect") for name, count in hidden.items()]:
        lines += wrap_text("", f"And {', '.join(counts)}.", width)
    yield lines
    yield from (list(_format_paragraph(paragraph, width)) for paragraph in whole)


def _format_paragraph(paragraph: Paragraph, width: int) -> Iterator[str]:
    yield format_heading(paragraph.title, COLOURS.get(paragraph.tone))
    if paragraph.is_brief:
        yield from format_facts(paragraph.brief_facts, width)
    else:
        yield from format_facts(paragraph.facts, width)
        yield from (f"  $ {escape_control_characters(command)}" for command in paragraph.commands)


def _format_device(device: Device, width: int) -> Iterator[str]:
    yield format_heading(f"{device.index}: {device.key} ({device.type})")
    yield from format_facts(describe_device(device), width)
