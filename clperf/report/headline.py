"""One row for each method of transfer, where a row for each case would be too many."""

from collections import defaultdict
from collections.abc import Sequence

from clperf.model.units import show_rate, show_seconds
from clperf.model.verdict import Verdict
from clperf.report.labels import Labels
from clperf.report.sweeps import LATENCY_SIZE, Curves, Point, SeriesKey, get_method_key
from clperf.report.tables import Column, Row, Table, group_by_device, make_text_column
from clperf.report.text import format_spread

_COLUMNS = (
    make_text_column("case"),
    Column("rate"),
    Column("spread"),
    make_text_column("clock"),
    Column("latency"),
)
_LEGEND = "Each method is at its largest size; its latency is the time of its smallest, up to 4KiB."


def _select_example(points: Sequence[Point]) -> Point:
    """The largest. Of several, the usual kind of image, and not the one that was fastest."""
    return max(points, key=lambda point: (point.size, "=2d." in point.result.id))


def _make_row(points: Sequence[Point], labels: Labels) -> Row:
    largest, smallest = _select_example(points), min(points, key=lambda point: point.size)
    result = largest.result
    latency = show_seconds(smallest.seconds) if smallest.size <= LATENCY_SIZE else ""
    figures = show_rate(largest.rate), format_spread(result), result.clock or "", latency
    return Row((labels[result.id], *figures), case=result.id)


def build_headline_tables(verdict: Verdict, paths: Curves, limit: int) -> list[Table]:
    methods: dict[SeriesKey, list[Point]] = defaultdict(list)
    for path, points in paths.items():
        methods[get_method_key(path)] += points
    tables = []
    for suffix, group in group_by_device(verdict, methods, lambda method: method.device):
        # The methods with the fewest axes are the plain ones.
        plainest = set(sorted(group, key=lambda method: len(method.axes))[:limit])
        shown = [methods[method] for method in group if method in plainest]
        labels = Labels(_select_example(points).result.id for points in shown)
        rows = [_make_row(points, labels) for points in shown]
        legend = f"{_LEGEND} {labels.legend}"
        tables.append(Table(f"Verified speed{suffix}", _COLUMNS, rows, len(group), legend))
    return tables
