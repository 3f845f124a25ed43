"""The tables of sweeps, cliffs and rankings."""

from clperf.model.units import show_bytes, show_rate, show_seconds, show_size
from clperf.model.verdict import Verdict
from clperf.report import advice, sweeps
from clperf.report.labels import Labels
from clperf.report.tables import Column, Row, Table, group_by_device, make_text_column
from clperf.report.text import format_factor


def build_analysis_tables(verdict: Verdict, paths: sweeps.Curves, limit: int) -> list[Table]:
    return [
        *_build_sweep_tables(verdict, paths, limit),
        *build_cliff_tables(verdict, paths, limit),
        *_build_ranking_tables(verdict, paths, limit),
    ]


def _build_sweep_tables(verdict: Verdict, paths: sweeps.Curves, limit: int) -> list[Table]:
    columns = [
        make_text_column("path"),
        Column("latency"),
        Column("peak"),
        Column("at", optional=True),
    ]
    columns += [Column("half peak"), Column("largest size")]
    tables = []
    for suffix, group in group_by_device(
        verdict, sweeps.summarize_sweeps(paths), lambda sweep: sweep.path.device
    ):
        labels = Labels(sweep.path.selector for sweep in group[:limit])
        rows = [_make_sweep_row(sweep, labels) for sweep in group[:limit]]
        tables.append(Table(f"Size sweeps{suffix}", columns, rows, len(group), labels.legend))
    return tables


def _make_sweep_row(sweep: sweeps.Sweep, labels: Labels) -> Row:
    cells = (
        labels[sweep.path.selector],
        show_seconds(sweep.latency) if sweep.latency else "",
        show_rate(sweep.peak.rate),
        show_size(sweep.peak.size),
        show_bytes(sweep.half_peak_size) if sweep.half_peak_size else "",
        show_rate(sweep.largest.rate),
    )
    return Row(cells, case=sweep.path.selector)


def build_cliff_tables(verdict: Verdict, paths: sweeps.Curves, limit: int) -> list[Table]:
    columns = [
        make_text_column("case"),
        Column("rate"),
        Column("slower"),
        make_text_column("for its"),
    ]
    tables = []
    for suffix, group in group_by_device(
        verdict, advice.find_cliffs(paths), lambda c: c.slow.result.device
    ):
        labels = Labels(p.result.id for c in group[:limit] for p in (c.slow, c.neighbour))
        rows = [_make_cliff_row(cliff, labels) for cliff in group[:limit]]
        tables.append(Table(f"Cliffs{suffix}", columns, rows, len(group), labels.legend))
    return tables


def _make_cliff_row(cliff: advice.Cliff, labels: Labels) -> Row:
    slow, other = cliff.slow, cliff.neighbour
    remark = f"{labels[other.result.id]} gets {show_rate(other.rate)}"
    if other.size != slow.size:
        remark += f", in {show_seconds(other.seconds)} against {show_seconds(slow.seconds)}"
    cells = labels[slow.result.id], show_rate(slow.rate), f"{cliff.factor:.1f}×", cliff.axis
    return Row(cells, remark, "caution", slow.result.id)


def _build_ranking_tables(verdict: Verdict, paths: sweeps.Curves, limit: int) -> list[Table]:
    columns = [
        make_text_column("case"),
        Column("size"),
        Column("rate"),
        make_text_column("at that size"),
    ]
    tables = []
    for suffix, group in group_by_device(
        verdict, advice.rank_methods(paths), lambda ranking: ranking.device
    ):
        labels = Labels(
            method.point.result.id for ranking in group for method in ranking.methods[:limit]
        )
        for ranking in group:
            rows = [_make_method_row(method, labels) for method in ranking.methods[:limit]]
            title = f"Fastest way {ranking.transfer}{suffix}"
            tables.append(Table(title, columns, rows, len(ranking.methods), labels.legend))
    return tables


def _make_method_row(method: advice.RankedMethod, labels: Labels) -> Row:
    case = method.point.result.id
    cells = labels[case], show_size(method.point.size), show_rate(method.point.rate)
    if method.factor is None:
        return Row((*cells, "fastest"), tone="good", case=case)
    gap = format_factor(method.factor)
    return Row((*cells, f"{gap} slower" if method.distinct else f"{gap}, maybe noise"), case=case)
