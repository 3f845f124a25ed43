"""The geometry of the HTML report's charts of bandwidth against size. The template draws them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from clperf.model.rounds import compute_process_medians
from clperf.model.units import show_rate, show_size
from clperf.model.verdict import Verdict
from clperf.report.labels import Labels
from clperf.report.sweeps import Curves, Point, SeriesKey, build_curves

WIDTH, HEIGHT = 360, 210
LEFT, RIGHT, TOP, BOTTOM = 62, 338, 10, 186
# As many as there are colours that people with colour blindness can tell apart.
MAX_SERIES = 6
# More dots than this would overlap.
MAX_DOTS = 64


class Dot(Struct, frozen=True):
    x: float
    y: float
    top: float  # Where the fastest process lies.
    bottom: float
    title: str


class Series(Struct, frozen=True):
    label: str
    now: list[Dot]
    baseline: list[Dot]


class Chart(Struct, frozen=True):
    title: str
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    legend: str


def build_charts(verdict: Verdict, paths: Curves, limit: int) -> tuple[list[Chart], int]:
    """The charts, one or more for each case name, and how many paths they leave out."""
    baseline = build_curves(
        replace(comparison.base, device=comparison.new.device) for comparison in verdict.comparisons
    )
    by_name: dict[tuple[str, str], list[SeriesKey]] = defaultdict(list)
    for path in paths:
        by_name[path.device, path.name].append(path)
    several_devices = len(verdict.results.devices) > 1
    pages = []
    for (device, name), family in by_name.items():
        # Lone points are drawn only where there is no curve to draw.
        drawn = [path for path in family if len(paths[path]) > 1] or family[:MAX_SERIES]
        title = f"{name}: {device}" if several_devices else name
        pages += [(title, drawn[i : i + MAX_SERIES]) for i in range(0, len(drawn), MAX_SERIES)]
    built = [_build_chart(title, page, paths, baseline) for title, page in pages[:limit]]
    return built, len(paths) - sum(len(chart.series) for chart in built)


def _get_rate_range(point: Point) -> tuple[float, float]:
    """The rates of the slowest and the fastest process."""
    times = compute_process_medians(point.result, point.result.clock or "wall")
    rates = [point.rate, *(point.size / seconds for seconds in times if seconds > 0)]
    return min(rates), max(filter(math.isfinite, rates))


def _limit_points(points: Sequence[Point]) -> Sequence[Point]:
    return [*points[: -1 : math.ceil(len(points) / MAX_DOTS) or 1], *points[-1:]]


def _build_chart(title: str, page: list[SeriesKey], paths: Curves, baseline: Curves) -> Chart:
    lines = [(_limit_points(paths[path]), _limit_points(baseline.get(path, []))) for path in page]
    points = [point for now, before in lines for point in (*now, *before)]
    to_x, x_ticks = _make_size_axis(sorted({point.size for point in points}))
    to_y, y_ticks = _make_rate_axis(max(_get_rate_range(point)[1] for point in points))

    def make_dot(point: Point) -> Dot:
        slowest, fastest = _get_rate_range(point)
        title = f"{point.result.id}: {show_rate(point.rate)}"
        return Dot(to_x(point.size), to_y(point.rate), to_y(fastest), to_y(slowest), title)

    labels = Labels(path.selector for path in page)
    series = [
        Series(labels[path.selector], [*map(make_dot, now)], [*map(make_dot, before)])
        for path, (now, before) in zip(page, lines, strict=True)
    ]
    return Chart(title, series, x_ticks, y_ticks, labels.legend)


Axis = tuple[Callable[[float], float], list[tuple[float, str]]]


def _make_size_axis(sizes: list[int]) -> Axis:
    low, high = math.floor(math.log2(sizes[0])), math.ceil(math.log2(sizes[-1]))
    if low == high:
        low, high = max(low - 1, 0), high + 1

    def to_coordinate(size: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(size) - low) / (high - low), 1)

    powers = range(high, low - 1, -math.ceil((high - low) / 5))
    return to_coordinate, [(to_coordinate(1 << power), show_size(1 << power)) for power in powers]


def _make_rate_axis(peak: float) -> Axis:
    """From zero, so that a change looks as large as it is."""
    peak = min(max(peak, 1), 1e18)
    unit = 10 ** math.floor(math.log10(peak / 5))
    step = next(unit * digit for digit in (1, 2, 5, 10, 20) if unit * digit * 5 >= peak)
    steps = math.ceil(peak / step)

    def to_coordinate(rate: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * min(rate / (step * steps), 1), 1)

    ticks = [(to_coordinate(step * i), show_rate(step * i) if i else "0") for i in range(steps + 1)]
    return to_coordinate, ticks
