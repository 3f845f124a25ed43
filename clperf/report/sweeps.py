"""Timed results arranged as curves of speed against size."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct

from clperf.model.ids import join_id, split_id
from clperf.model.results import Result
from clperf.report.labels import ORIGINS, SHAPES, get_image_type, is_whole

# Fewer sizes than this say nothing of a curve's shape.
MIN_SIZES = 4
# Up to a page, a command's time is all overhead.
LATENCY_SIZE = 4096
# A command this many times longer than its overhead runs at nine tenths of its peak rate.
SATURATION_FACTOR = 10


class SeriesKey(Struct, frozen=True):
    """Identifies a curve: a case on a device, without its size."""

    device: str
    name: str
    axes: tuple[tuple[str, str], ...]

    @property
    def selector(self) -> str:
        return join_id(self.name, dict(self.axes))


class Point(Struct, frozen=True):
    size: int
    rate: float
    result: Result

    @property
    def seconds(self) -> float:
        return self.size / self.rate


Curves = dict[SeriesKey, list[Point]]


def get_series_key(result: Result) -> SeriesKey:
    name, axes = split_id(result.id)
    axes.pop("size", None)
    # Part of an image is other work than a smaller image, so it keeps its coordinates.
    if is_whole(axes) or not axes.keys() & SHAPES:
        axes.pop("region", None)
        axes |= {key: get_image_type(axes[key]) for key in SHAPES if key in axes}
    return SeriesKey(result.device, name, tuple(axes.items()))


def get_method_key(path: SeriesKey) -> SeriesKey:
    """Without the axes that describe the data, and not how it is moved."""
    axes = tuple(item for item in path.axes if item[0] not in ("format", *SHAPES, *ORIGINS))
    return SeriesKey(path.device, path.name, axes)


def build_curves(results: Iterable[Result]) -> Curves:
    """Each path's points by rising size. Of several shapes of one size, the fastest is kept."""
    paths: dict[SeriesKey, dict[int, Point]] = defaultdict(dict)
    for result in results:
        if result.status == "pass" and result.bytes_per_second and result.payload:
            points = paths[get_series_key(result)]
            existing = points.get(result.payload)
            if existing is None or existing.rate < result.bytes_per_second:
                points[result.payload] = Point(result.payload, result.bytes_per_second, result)
    return {path: [points[size] for size in sorted(points)] for path, points in paths.items()}


class Sweep(Struct, frozen=True):
    path: SeriesKey
    latency: float | None  # None where no small size was timed.
    peak: Point
    half_peak_size: float | None  # None where the sizes timed do not span it.
    largest: Point


def summarize_sweeps(paths: Curves) -> list[Sweep]:
    return [
        _summarize_sweep(path, points) for path, points in paths.items() if len(points) >= MIN_SIZES
    ]


def _summarize_sweep(path: SeriesKey, points: list[Point]) -> Sweep:
    peak = max(points, key=lambda point: point.rate)
    latency = points[0].seconds if points[0].size <= LATENCY_SIZE else None
    is_unsaturated = points[-1].seconds < SATURATION_FACTOR * points[0].seconds
    half_peak_size = None if is_unsaturated else _interpolate_size(points, peak.rate / 2)
    return Sweep(path, latency, peak, half_peak_size, points[-1])


def _interpolate_size(points: list[Point], rate: float) -> float | None:
    if points[0].rate >= rate:
        return None
    for below, above in pairwise(points):
        if above.rate >= rate:
            # Between two sizes, time is taken as linear in size: an overhead plus a cost a byte.
            short, over = rate * below.seconds - below.size, above.size - rate * above.seconds
            share = short / (short + over) if short > 0 and over > 0 else float(short > 0)
            return below.size + (above.size - below.size) * share
    return None
