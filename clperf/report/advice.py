"""A device's slow outliers, and its methods for each transfer ranked by rate.

Only results of one clock are compared, and only at one size unless they lie on one curve.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal

from msgspec import Struct

from clperf.model.rounds import compute_process_medians
from clperf.report.labels import SHAPES
from clperf.report.sweeps import Curves, Point, SeriesKey, get_method_key

# Healthy drivers vary by less than this as they switch between copy strategies.
CLIFF_FACTOR = 2.0
# Leaving a cache costs a lasting step down, but not one this deep between two adjacent sizes.
MAX_CACHE_STEP = 10.0

Axis = Literal["size", "alignment", "format", "kind"]
_MethodsBySize = dict[tuple[int, str | None], dict[SeriesKey, Point]]  # By size and clock.
_SIBLING_AXES: dict[Axis, tuple[str, ...]] = {
    "alignment": ("align", "offset", "src_offset", "dst_offset", "host_offset"),
    "format": ("format",),
    "kind": SHAPES,
}
_TRANSFERS = {
    "write": "from host to device",
    "read": "from device to host",
    **dict.fromkeys(["copy", "kernel", "to_buffer", "from_buffer"], "on the device"),
    **dict.fromkeys(["kernel_write", "kernel_read"], "on the device"),
}
# A cold cache or an odd address is a harder task, not another method.
_UNRANKED_AXES = {"cache", *_SIBLING_AXES["alignment"]}


class Cliff(Struct, frozen=True):
    axis: Axis
    slow: Point
    neighbour: Point  # The reference point.
    factor: float  # How many times slower it is than the neighbour leads one to expect.


class RankedMethod(Struct, frozen=True):
    point: Point
    factor: float | None  # How many times slower than the fastest at this size; None for that one.
    distinct: bool  # Whether that is beyond the noise.


class Ranking(Struct, frozen=True):
    device: str
    transfer: str
    methods: list[RankedMethod]  # By falling size, and at each size the fastest first.


def _compute_noise_factor(slow: Point, fast: Point) -> float | None:
    """How far the gap between two points shrinks at its narrowest, over all their processes."""
    slow_times = compute_process_medians(slow.result, slow.result.clock or "wall")
    fast_times = compute_process_medians(fast.result, fast.result.clock or "wall")
    if min(len(slow_times), len(fast_times)) < 2 or min(*slow_times, *fast_times) <= 0:
        return None
    return slow.seconds / min(slow_times) * max(fast_times) / fast.seconds


def _is_significant(factor: float, threshold: float, slow: Point, fast: Point) -> bool:
    if factor <= threshold:
        return False
    noise = _compute_noise_factor(slow, fast)
    return noise is not None and factor > threshold * noise


def find_cliffs(paths: Curves) -> list[Cliff]:
    """The worst cliff of each path along each axis, the deepest first."""
    worst: dict[tuple[SeriesKey, Axis], Cliff] = {}
    for path, cliff in (*_find_size_cliffs(paths), *_find_sibling_cliffs(paths)):
        if (known := worst.get((path, cliff.axis))) is None or known.factor < cliff.factor:
            worst[path, cliff.axis] = cliff
    # A dip in one curve also stands out from that curve's siblings; once is enough.
    unique: dict[tuple[str, str], Cliff] = {}
    for cliff in worst.values():
        unique.setdefault((cliff.slow.result.device, cliff.slow.result.id), cliff)
    return sorted(unique.values(), key=lambda cliff: -cliff.factor)


def _find_size_cliffs(paths: Curves) -> Iterator[tuple[SeriesKey, Cliff]]:
    for path, points in paths.items():
        for clock in ("event", "wall"):
            curve = [point for point in points if point.result.clock == clock]
            if len(curve) > 1:
                yield from ((path, cliff) for cliff in _find_dips(curve))


def _find_dips(curve: Sequence[Point]) -> Iterator[Cliff]:
    """A healthy curve rises, then steps down as it leaves each cache, and never climbs back."""

    def get_higher_rate(a: Point, b: Point) -> Point:
        return a if a.rate > b.rate else b

    def get_shorter_time(a: Point, b: Point) -> Point:
        return a if a.seconds < b.seconds else b

    best_before = list(accumulate(curve, get_higher_rate))
    best_after = list(accumulate(reversed(curve), get_higher_rate))[::-1]
    shortest_after = list(accumulate(reversed(curve), get_shorter_time))[::-1]
    for point, before, after, larger in zip(
        curve, best_before, best_after, shortest_after, strict=True
    ):
        reference = before if before.rate < after.rate else after
        if _is_significant(depth := reference.rate / point.rate, CLIFF_FACTOR, point, reference):
            yield Cliff("size", point, reference, depth)
        elif _is_significant(delay := point.seconds / larger.seconds, CLIFF_FACTOR, point, larger):
            yield Cliff("size", point, larger, delay)
    for smaller, point in pairwise(curve):
        if _is_significant(step := smaller.rate / point.rate, MAX_CACHE_STEP, point, smaller):
            yield Cliff("size", point, smaller, step)


def _find_sibling_cliffs(paths: Curves) -> Iterator[tuple[SeriesKey, Cliff]]:
    for axis, keys in _SIBLING_AXES.items():
        families: dict[SeriesKey, list[SeriesKey]] = defaultdict(list)
        for path in paths:
            rest = tuple(item for item in path.axes if item[0] not in keys)
            families[SeriesKey(path.device, path.name, rest)].append(path)
        for family in families.values():
            if len(family) > 1:
                yield from find_slow_outliers(axis, {path: paths[path] for path in family})


def find_slow_outliers(axis: Axis, family: Curves) -> Iterator[tuple[SeriesKey, Cliff]]:
    by_size: dict[tuple[int, str | None], list[tuple[SeriesKey, Point]]] = defaultdict(list)
    for path, points in family.items():
        for point in points:
            by_size[point.size, point.result.clock].append((path, point))
    for siblings in by_size.values():
        siblings.sort(key=lambda sibling: sibling[1].rate)
        # Most alignments may be slow, so their reference is the fastest. Other axes use the
        # median, so that one fast outlier flags no other point.
        reference = siblings[-1 if axis == "alignment" else len(siblings) // 2][1]
        for path, point in siblings:
            if _is_significant(
                factor := reference.rate / point.rate, CLIFF_FACTOR, point, reference
            ):
                yield path, Cliff(axis, point, reference, factor)


def _get_transfer(path: SeriesKey) -> str | None:
    memory, _, operation = path.name.partition(".")
    axes = dict(path.axes)
    if memory not in ("buffer", "image") or axes.keys() & _UNRANKED_AXES:
        return None
    if {axes.get("memory"), axes.get("dst_memory")} & {"usm_host", "svm_system"}:
        return None  # That memory stays on the host, so nothing reaches the device.
    if operation == "map":
        operation = {"invalidate": "write"}.get(axes.get("mode", ""), axes.get("mode", ""))
    return _TRANSFERS.get(axes.get("op", operation))


def rank_methods(paths: Curves) -> list[Ranking]:
    """Each method against the fastest, at the largest size where another was also timed."""
    transfers: dict[tuple[str, str], _MethodsBySize] = defaultdict(dict)
    for path, points in paths.items():
        if transfer := _get_transfer(path):
            method, methods_by_size = get_method_key(path), transfers[path.device, transfer]
            for point in points:
                candidates = methods_by_size.setdefault((point.size, point.result.clock), {})
                if method not in candidates or candidates[method].rate < point.rate:
                    candidates[method] = point
    all_rankings = [
        Ranking(*key, list(_rank_by_size(methods_by_size)))
        for key, methods_by_size in transfers.items()
    ]
    return [ranking for ranking in all_rankings if ranking.methods]


def _rank_by_size(methods_by_size: _MethodsBySize) -> Iterator[RankedMethod]:
    ranked: set[SeriesKey] = set()
    for _, candidates in sorted(methods_by_size.items(), key=lambda item: -item[0][0]):
        if len(candidates) < 2 or ranked.issuperset(candidates):
            continue
        order = sorted(candidates, key=lambda method: -candidates[method].rate)
        best, unranked = (
            candidates[order[0]],
            [method for method in order[1:] if method not in ranked],
        )
        yield RankedMethod(best, None, distinct=False)
        for point in (candidates[method] for method in unranked or order[1:2]):
            factor = best.rate / point.rate
            yield RankedMethod(point, factor, _is_significant(factor, 1, point, best))
        ranked.update(candidates)
