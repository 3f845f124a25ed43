"""The tables of a report, as text that the terminal, Markdown and HTML each lay out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Literal, get_args

from msgspec import Struct

from clperf.model.ids import get_suite_name
from clperf.model.results import NOTES, Result, Run, count_cases
from clperf.model.units import show_bytes, show_rate, show_seconds
from clperf.model.verdict import Change, Comparison, Verdict
from clperf.report.cases import Case, Outcome
from clperf.report.labels import Labels
from clperf.report.text import (
    count_failed_attempts,
    format_change,
    format_count,
    format_failure_rate,
    format_speed,
    format_spread,
    format_tolerance,
)

MIN_P99_SAMPLES = 100  # Of fewer samples, the 99th percentile is the maximum.

Tone = Literal["", "good", "bad", "caution"]
# In order of severity.
_CHANGES: dict[Change, Tone] = {
    "slower": "bad",
    "inconclusive": "caution",
    "within_tolerance": "",
    "faster": "good",
    "same": "",
}


class Column(Struct, frozen=True):
    name: str
    numeric: bool = True
    optional: bool = False  # Dropped where the terminal is too narrow.


class Row(Struct, frozen=True):
    cells: Sequence[str]
    remark: str = ""
    tone: Tone = ""
    case: str = ""  # The whole ID, where a cell has only its label.


class Table(Struct, frozen=True):
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    total: int  # Rows before any limit.
    legend: str = ""

    @property
    def has_remarks(self) -> bool:
        return any(row.remark for row in self.rows)

    @property
    def footer(self) -> str:
        hidden = self.total - len(self.rows)
        return f"{f'{hidden:,} more not shown.' if hidden else ''} {self.legend}".strip()


def get_change_tone(change: Change) -> Tone:
    return _CHANGES[change]


def make_text_column(name: str) -> Column:
    return Column(name, numeric=False)


def group_by_device[Item](
    verdict: Verdict, items: Iterable[Item], device: Callable[[Item], str]
) -> list[tuple[str, list[Item]]]:
    """Each device's items, with a title suffix that names the device if there are several."""
    groups: dict[str, list[Item]] = defaultdict(list)
    for key, group in groupby(items, device):  # A device's results are mostly consecutive.
        groups[key] += group
    several = len({*groups, *verdict.results.devices}) > 1
    return [(f": {key}" if several else "", group) for key, group in groups.items()]


def build_difference_tables(verdict: Verdict, limit: int) -> list[Table]:
    rows = [
        Row((difference.what, difference.base, difference.new))
        for difference in verdict.differences[:limit]
    ]
    columns = [make_text_column("what"), make_text_column("baseline"), make_text_column("now")]
    return [Table("Unlike the baseline", columns, rows, len(verdict.differences))] if rows else []


def build_comparison_tables(
    verdict: Verdict,
    comparisons: Iterable[Comparison],
    limit: int,
    title: str = "Speed against the baseline",
) -> list[Table]:
    """Regressions first, so that a row limit never hides one."""
    columns = [
        make_text_column("case"),
        Column("baseline", optional=True),
        Column("now"),
        Column("ratio"),
    ]
    columns += [Column("interval"), Column("tolerance"), make_text_column("change")]
    tables = []
    for suffix, group in group_by_device(
        verdict, comparisons, lambda comparison: comparison.new.device
    ):
        group.sort(key=_get_severity_order)
        labels = Labels(comparison.new.id for comparison in group[:limit])
        rows = [_make_comparison_row(comparison, labels) for comparison in group[:limit]]
        counts = Counter(
            format_change(comparison) if comparison.gated else "not gated" for comparison in group
        )
        tally = "; ".join(f"{count:,} {change}" for change, count in counts.items())
        legend = f"{tally}. A ratio below 1 is slower. {labels.legend}"
        tables.append(Table(title + suffix, columns, rows, len(group), legend))
    return tables


def _get_severity_order(comparison: Comparison) -> tuple[bool, int, bool, float]:
    ratio = comparison.ratio if comparison.change in ("slower", "within_tolerance") else 0
    return (
        not comparison.gated,
        list(_CHANGES).index(comparison.change),
        not comparison.blocks,
        ratio,
    )


def _make_comparison_row(comparison: Comparison, labels: Labels) -> Row:
    interval = (
        ""
        if comparison.low is None or comparison.high is None
        else f"{comparison.low:.3f}–{comparison.high:.3f}"
    )
    cells = (
        labels[comparison.new.id],
        format_speed(comparison.base),
        format_speed(comparison.new),
        f"{comparison.ratio:.3f}",
    )
    remarks = [comparison.remark]
    if comparison.base.clock != comparison.new.clock:
        remarks.append(f"the rates use different clocks; the ratio uses {comparison.clock} time")
    elif comparison.clock != comparison.new.clock:
        remarks.append(
            f"the rates use {comparison.new.clock} time; the ratio uses {comparison.clock} time"
        )
    change = format_change(comparison)
    if comparison.statistic != "median":
        change += f" ({comparison.statistic})"
        remarks.append(f"the rates use the median; the ratio uses the {comparison.statistic}")
    remark = "; ".join(filter(None, remarks))
    tone = _CHANGES[comparison.change] if comparison.gated else ""
    tolerance = format_tolerance(comparison.tolerance) if comparison.gated else ""
    return Row((*cells, interval, tolerance, change), remark, tone, comparison.new.id)


def get_p99(result: Result) -> float | None:
    sample_count = sum(map(len, getattr(result, result.clock or "wall")))
    return result.p99_seconds if sample_count >= MIN_P99_SAMPLES else None


_STATISTICS: dict[str, Callable[[Result], float | None]] = {
    "mean": lambda result: result.mean_seconds,
    "p99": get_p99,
}


def build_timing_tables(
    verdict: Verdict, results: Iterable[Result], limit: int | None
) -> list[Table]:
    timed = [result for result in results if result.status == "pass" and result.seconds]
    tables = []
    for suffix, group in group_by_device(verdict, timed, attrgetter("device")):
        statistics = [name for name, get in _STATISTICS.items() if any(map(get, group[:limit]))]
        columns = [make_text_column("case"), Column("rate"), Column("spread"), Column("time")]
        columns += [
            *(Column(name, optional=True) for name in statistics),
            make_text_column("clock"),
        ]
        labels = Labels(result.id for result in group[:limit])
        rows = [_make_timing_row(result, labels, statistics) for result in group[:limit]]
        tables.append(Table(f"Verified speed{suffix}", columns, rows, len(group), labels.legend))
    return tables


def _make_timing_row(result: Result, labels: Labels, statistics: Sequence[str]) -> Row:
    values = (_STATISTICS[name](result) for name in statistics)
    remarks = []
    if result.map_latency is not None:
        remarks.append(f"map and unmap alone {show_seconds(result.map_latency)}")
    if result.gl:
        parts = {part: getattr(result.gl, part) for part in ("acquire", "transfer", "release")}
        remarks += [f"{part} {show_seconds(time)}" for part, time in parts.items() if time]
        remarks.append(f"GL is {result.gl.renderer.partition(',')[0].partition(' (')[0]}")
    if result.zero_copy is not None:
        remarks.append("zero-copy" if result.zero_copy else "copies")
    if result.clock_fault:
        remarks.append(f"event time not used: {result.clock_fault}")
    cells = (
        labels[result.id],
        show_rate(result.bytes_per_second) if result.bytes_per_second else "",
        format_spread(result),
        show_seconds(result.seconds or 0),
        *(show_seconds(value) if value else "" for value in values),
        result.clock or "",
    )
    return Row(cells, ", ".join(remarks), case=result.id)


@dataclass
class _CheckTotals:
    """Of one device."""

    counts: dict[str, dict[Outcome, int]] = field(default_factory=dict)  # By suite.
    sizes: dict[str, int] = field(default_factory=dict)
    repeated: list[Result] = field(default_factory=list)


def _sum_checks(cases: Iterable[Case]) -> dict[str, _CheckTotals]:
    """By device. It takes one pass, since each pass over a sweep's results misses the cache."""
    devices: dict[str, _CheckTotals] = defaultdict(_CheckTotals)
    device, prefix = None, ""  # Of the previous case, which mostly has the same device and suite.
    for case in cases:
        if (result := case.result).mode != "check":
            continue
        if result.device != device or not result.id.startswith(prefix):
            device, name = result.device, get_suite_name(result.id)
            prefix, totals = f"{name}:", devices[device]
            counts = totals.counts.setdefault(name, dict.fromkeys(get_args(Outcome), 0))
            totals.sizes.setdefault(name, 0)
        counts[case.outcome] += result.case_count
        if not case.missing:
            totals.sizes[name] += result.bytes_verified
            if result.attempt_count > 1:
                totals.repeated.append(result)
    return devices


def build_check_tables(verdict: Verdict, report_cases: Iterable[Case], limit: int) -> list[Table]:
    devices = _sum_checks(report_cases)
    has_known = any(row["known"] for totals in devices.values() for row in totals.counts.values())
    outcomes = [outcome for outcome in get_args(Outcome) if has_known or outcome != "known"]
    columns = [make_text_column("suite"), *map(Column, outcomes), Column("verified")]

    def make_row(title: str, totals: _CheckTotals, names: Sequence[str]) -> Row:
        counts = {key: sum(totals.counts[name][key] for name in names) for key in outcomes}
        cells = [f"{count:,}" if count else "-" for count in counts.values()]
        size = show_bytes(sum(totals.sizes[name] for name in names))
        return Row((title, *cells, size), tone="bad" if counts["failed"] else "")

    tables = []
    for suffix, [device] in group_by_device(verdict, devices, str):
        totals = devices[device]
        names = list(totals.counts)
        rows = [make_row(name, totals, [name]) for name in names[:limit]]
        has_total = len(names) > 1
        if has_total:
            rows.append(make_row("all", totals, names))
        results = (result for result in verdict.results.results if result.device == device)
        fuzzing = _describe_fuzzing(verdict.results.runs, results)
        legend = " ".join(filter(None, (_describe_repeats(totals.repeated), *fuzzing)))
        tables.append(Table(f"Checks{suffix}", columns, rows, len(names) + has_total, legend))
    return tables


def _describe_fuzzing(runs: Sequence[Run], results: Iterable[Result]) -> Iterator[str]:
    if not any(run.settings.duration for run in runs):
        return
    counts = count_cases((item.run, item) for item in results if item.status != "unsupported")
    for index, run in enumerate(runs):
        if run.settings.duration and index in counts and run.seconds > 0:
            yield (
                f"Fuzzing with --seed {run.settings.seed} ran "
                f"{format_count(counts[index], 'program')} in {show_seconds(run.seconds)}, "
                f"{counts[index] / run.seconds:,.0f} a second."
            )


def _describe_repeats(repeated: Sequence[Result]) -> str:
    if not repeated:
        return ""
    failure_count = sum(map(count_failed_attempts, repeated))
    attempt_count = sum(result.attempt_count for result in repeated)
    cases = format_count(len(repeated), "repeated case")
    return f"{cases} failed {failure_count:,} of {attempt_count:,} runs."


def build_intermittence_tables(verdict: Verdict, limit: int) -> list[Table]:
    """A defect's paragraph has the rate of its example only."""
    columns = [make_text_column("case"), make_text_column("rate")]
    results = (
        result
        for result in verdict.results.results
        if result.attempt_count and 0 < count_failed_attempts(result) < result.attempt_count
    )
    tables = []
    for suffix, group in group_by_device(verdict, results, attrgetter("device")):
        group.sort(key=lambda result: -count_failed_attempts(result) / result.attempt_count)
        labels = Labels(result.id for result in group[:limit])
        rows = []
        for result in group[:limit]:
            rate = format_failure_rate(count_failed_attempts(result), result.attempt_count)
            rows.append(Row((labels[result.id], rate), case=result.id))
        title = f"Intermittent failures{suffix}"
        tables.append(Table(title, columns, rows, len(group), labels.legend))
    return tables


def build_case_tables(
    verdict: Verdict, cases: Iterable[Case], limit: int, title: str
) -> list[Table]:
    columns = [make_text_column("case"), make_text_column("now")]
    tables = []
    for suffix, group in group_by_device(verdict, cases, lambda case: case.result.device):
        rows = [
            Row((case.result.id, "missing" if case.missing else case.result.reason or "pass"))
            for case in group[:limit]
        ]
        tables.append(Table(title + suffix, columns, rows, len(group)))
    return tables


def build_gap_tables(verdict: Verdict, limit: int) -> list[Table]:
    """What was not tested, and what passed with a note."""
    tables = []
    for suffix, group in group_by_device(verdict, verdict.results.results, attrgetter("device")):
        causes, reasons, noted = defaultdict[str, int](int), dict[str | None, str](), list[Result]()
        for result in group:
            if result.status == "unsupported":
                causes[result.cause or result.reason or ""] += result.case_count
                if result.reason:
                    reasons[result.cause] = result.reason
            if result.notes:
                noted.append(result)
        # A cause that only one case has is shown with that case's values.
        untested = [
            (reasons.get(cause, cause) if count == 1 else cause, count)
            for cause, count in Counter(causes).most_common()
        ]
        if rows := [Row((f"{count:,}", text)) for text, count in untested[:limit]]:
            columns = [Column("cases"), make_text_column("why")]
            tables.append(
                Table(f"Unsupported, so not tested{suffix}", columns, rows, len(untested))
            )
        notes = count_cases((note, item) for item in noted for note in item.notes).most_common()
        if rows := [Row((f"{count:,}", note), NOTES[note]) for note, count in notes]:
            columns = [Column("cases"), make_text_column("note")]
            legend = "A note fails only if the policy's fail_on_notes names it."
            tables.append(Table(f"Notes{suffix}", columns, rows, len(rows), legend))
    return tables
