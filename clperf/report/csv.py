"""One row a case, for a spreadsheet or a data frame."""

import csv
import io
from operator import attrgetter
from typing import get_args

from clperf.model.results import get_case_key
from clperf.model.transition_counts import index_defect_cases
from clperf.model.verdict import Transition, Verdict
from clperf.report.cases import Case, list_report_cases
from clperf.report.notes import index_new_notes
from clperf.report.text import count_failed_attempts, escape_control_characters

_IDENTITY = ("id", "device", "mode")
_RESULT_FIELDS = (
    "bytes_verified",
    "payload",
    "bytes_per_second",
    "seconds",
    "spread",
    "clock",
    "map_latency",
    "zero_copy",
    "workload",
    "reason",
)
_COMPARISON = ("change", "ratio", "low", "high", "gated")
_FAILURE = ("code", "function", "error")
_DISTRIBUTION = ("mean_seconds", "p99_seconds")
_FUZZING = ("case_count", "shrunk_from")
# Programs may read columns by position, so a new column goes at the end.
COLUMNS = (
    *_IDENTITY,
    *("status", "outcome"),
    *_RESULT_FIELDS,
    *("notes", "baseline_bytes_per_second"),
    *_COMPARISON,
    *("finding", "waiver"),
    *_FAILURE,
    *_DISTRIBUTION,
    *("transition", "origin", "defect"),
    *("attempt_count", "failure_count"),
    *("statistic", "tolerance", "new_notes"),
    *_FUZZING,
)
# The other columns hold numbers, or words that the file format enumerates.
_FREE_TEXT = ("id", "device", "reason", "finding", "waiver", "function", "error", "shrunk_from")
_BLANK_ROW: dict[str, object] = dict.fromkeys(COLUMNS)
_MEASURED = (*_RESULT_FIELDS, *_DISTRIBUTION, *_FUZZING)
_get_identity, _get_measured = attrgetter(*_IDENTITY), attrgetter(*_MEASURED)


def render(verdict: Verdict) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    defect_numbers = {
        key: number
        for number, (_, keys) in enumerate(index_defect_cases(verdict), 1)
        for key in keys
    }
    new_notes = {key: " ".join(item.notes) for key, item in index_new_notes(verdict).items()}
    order = {transition: index for index, transition in enumerate(get_args(Transition))}
    for case in sorted(list_report_cases(verdict), key=lambda case: order.get(case.transition, 0)):
        row, key = _make_row(case), get_case_key(case.result)
        row["defect"], row["new_notes"] = defect_numbers.get(key), new_notes.get(key)
        for column in _FREE_TEXT:
            if value := row[column]:
                row[column] = _escape_cell(str(value))
        writer.writerow(row.values())
    return text.getvalue()


def _make_row(case: Case) -> dict[str, object]:
    """Every column, in order."""
    result, row = case.result, _BLANK_ROW.copy()
    row.update(zip(_IDENTITY, _get_identity(result), strict=True))
    row["status"] = "missing" if case.missing else result.status
    row["outcome"], row["transition"], row["origin"] = case.outcome, case.transition, case.origin
    if not case.missing:
        row.update(zip(_MEASURED, _get_measured(result), strict=True))
        row["notes"] = " ".join(result.notes)
        if result.attempt_count:
            row["attempt_count"] = result.attempt_count
            row["failure_count"] = count_failed_attempts(result)
    if result.failure:
        row |= {column: getattr(result.failure, column) for column in _FAILURE}
    if case.comparison:
        columns = (*_COMPARISON, "statistic", "tolerance")
        row |= {column: getattr(case.comparison, column) for column in columns}
        row["baseline_bytes_per_second"] = case.comparison.base.bytes_per_second
    if case.findings:
        row["finding"] = " / ".join(finding.message for finding in case.findings)
        row["waiver"] = " / ".join(finding.waiver for finding in case.findings if finding.waiver)
    return row


def _escape_cell(value: str) -> str:
    text = escape_control_characters(value)
    # A spreadsheet runs what starts like a formula, even in quotes.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
