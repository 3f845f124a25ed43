"""The report as one HTML file that needs no network and runs no script."""

import re
from collections import defaultdict
from collections.abc import Sequence

import jinja2

from clperf.model.results import get_case_key
from clperf.model.verdict import Comparison, Verdict
from clperf.report import charts, coverage, overview, provenance, sweeps, tables
from clperf.report.analysis import build_analysis_tables
from clperf.report.cases import count_outcomes, list_report_cases
from clperf.report.paragraphs import Paragraph, build_paragraphs
from clperf.report.text import OUTCOMES, escape_control_characters
from clperf.report.transitions import (
    build_transition_table,
    count_known_cases_in_new_defects,
    describe_transitions,
    find_partly_fixed_cases,
)

MAX_ROWS = 500
MAX_PARAGRAPHS = 200
MAX_DRIVERS = 3
MAX_CHARTS = 60
MAX_RUNS = 100


def render(verdict: Verdict) -> str:
    results, report_cases = verdict.results, list_report_cases(verdict)
    paths = sweeps.build_curves(results.results)
    drawn, undrawn = charts.build_charts(verdict, paths, MAX_CHARTS)
    drivers, baseline = {"Driver": overview.list_drivers(results)}, verdict.baseline
    counts, outcomes = verdict.count_transitions(), count_outcomes(report_cases)
    if baseline is None:
        tiles = overview.build_outcome_tiles(verdict, outcomes)
    else:
        drivers = {"Baseline": overview.list_drivers(baseline), "Now": drivers["Driver"]}
        tiles = overview.build_transition_tiles(verdict, counts)
        tiles += overview.build_speed_tiles(verdict)
    # The loss of a case that failed in the baseline is no finding, so no defect has it.
    lost_cases = [case for case in report_cases if case.transition == "lost_coverage"]
    partly_fixed_keys = find_partly_fixed_cases(verdict)
    partly_fixed_cases = [
        case
        for case in report_cases
        if case.transition == "fixed" and get_case_key(case.result) in partly_fixed_keys
    ]
    runs_by_label = {
        "Now": results.runs,
        "Baseline": baseline.runs if baseline else (),
    }
    return _load_template().render(
        verdict=verdict,
        outcome=OUTCOMES[verdict.exit_code],
        drivers=drivers,
        max_drivers=MAX_DRIVERS,
        tiles=tiles,
        transition_sentence=describe_transitions(verdict, counts),
        transitions=build_transition_table(verdict, counts),
        differences=tables.build_difference_tables(verdict, MAX_ROWS),
        paragraphs=_group_paragraphs(verdict),
        max_paragraphs=MAX_PARAGRAPHS,
        intermittent=tables.build_intermittence_tables(verdict, MAX_ROWS),
        lost=tables.build_case_tables(verdict, lost_cases, MAX_ROWS, "No longer tested"),
        partly_fixed=tables.build_case_tables(
            verdict, partly_fixed_cases, MAX_ROWS, "Fixed cases of defects that remain"
        ),
        comparisons=_build_speed_tables(verdict),
        has_gated_speeds=any(comparison.gated for comparison in verdict.comparisons),
        has_known_cases_in_new_defects=count_known_cases_in_new_defects(verdict) > 0,
        outcome_sentence=overview.describe_outcomes(verdict, outcomes),
        charts=drawn,
        undrawn=undrawn,
        plot=charts,
        timings=tables.build_timing_tables(verdict, results.results, MAX_ROWS),
        analysis=build_analysis_tables(verdict, paths, MAX_ROWS),
        grids=coverage.build_grids(report_cases),
        checks=tables.build_check_tables(verdict, report_cases, MAX_ROWS),
        gaps=tables.build_gap_tables(verdict, MAX_ROWS),
        runs=[
            (
                f"{label}: {provenance.format_run_title(run)}",
                provenance.describe_run(run),
                run.devices,
            )
            for label, runs in runs_by_label.items()
            for run in runs[:MAX_RUNS]
        ],
        device_facts=provenance.describe_device,
    )


def _group_paragraphs(verdict: Verdict) -> dict[str, list[Paragraph]]:
    """By transition, so that a section holds the defects that its tile counts."""
    groups: dict[str, list[Paragraph]] = defaultdict(list)
    for paragraph in build_paragraphs(verdict):
        is_regression = paragraph.example.kind == "regression"
        key = "regression" if is_regression else paragraph.defect.transition or "other"
        groups[key].append(paragraph)
    return groups


def _build_speed_tables(verdict: Verdict) -> dict[str, list[tables.Table]]:
    """By the ID of their section."""
    groups: dict[str, list[Comparison]] = defaultdict(list)
    for comparison in verdict.comparisons:
        has_tile = comparison.gated and comparison.change in overview.CHANGE_TILES
        groups[comparison.change if has_tile else "other"].append(comparison)
    return {
        name: tables.build_comparison_tables(
            verdict, groups[name], MAX_ROWS, f"{name.capitalize()} cases"
        )
        for name in (*overview.CHANGE_TILES, "other")
    }


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("clperf.report"),
        autoescape=True,
        finalize=_escape_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"grouped": "{:,}".format, "outline": _make_svg_path}
    return environment.get_template("report.html.jinja")


def _escape_value(value: object) -> object:
    """Outside text with its controls spelt out. A macro's output is a subclass, and is left."""
    return escape_control_characters(value) if type(value) is str else value


def _make_svg_path(picture: Sequence[str], mark: str) -> str:
    """An SVG path that covers the cells of a mismatch's picture that hold `mark`."""
    return "".join(
        f"M{run.start()} {y}h{len(run[0])}v1h-{len(run[0])}z"
        for y, row in enumerate(picture)
        for run in re.finditer(f"{re.escape(mark)}+", row)
    )
