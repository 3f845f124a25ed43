"""Classifies the change of speed of each timed case of a device."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from clperf.model.ids import split_id
from clperf.model.results import Clock, Result
from clperf.model.rounds import MIN_BASELINE_ROUNDS, MIN_SETTLED_SAMPLES
from clperf.model.verdict import Change, Comparison, Remedy, Statistic
from clperf.verdict.paired import estimate_paired_shift
from clperf.verdict.policy import DEFAULT_TOLERANCE, Limits
from clperf.verdict.statistics import SHORT_SECONDS, Flags, Floats, Samples, Shift
from clperf.verdict.unpaired import estimate_unpaired_shift

# These apply only where the policy gives no tolerance.
MIN_GATED_SECONDS = 2e-6
# A shared host shifts latencies by nearly that much, so a smaller change need only rule out this.
MAX_NEGLIGIBLE_SECONDS = 2 * MIN_GATED_SECONDS
# A GPU's transfer that varies with the host drifts by up to this many of its deviations, so a
# stored baseline cannot resolve less.
HOST_DRIFT_SIGMAS, MAX_DEFAULT_TOLERANCE = 4.5, 0.25
# A secondary figure is too noisy to rule out the tolerance in every case. But one that measures
# this much beyond it is no pass, however wide its interval.
SECONDARY_MARGIN = math.log(1.2)
MIN_DISTURBED_ROUNDS = 15  # A slow process may be the first sign of a fault that comes and goes.
MAX_ROUND_RATIO = 4  # Of new rounds to stored ones. Beyond it, the margin is the baseline's noise.


class CasePair(NamedTuple):
    """A case that both drivers timed."""

    base: Result
    new: Result
    limits: Limits
    control: bool


class DeviceCases(NamedTuple):
    """The cases of one device, and how its two drivers were timed."""

    matches: Sequence[CasePair]
    drift: float | None  # None where the two drivers were interleaved.
    is_cpu: bool


class Figure(NamedTuple):
    clock: Clock
    statistic: Statistic

    def get_samples(self, match: CasePair) -> tuple[Samples, Samples]:
        """The baseline's, and the new driver's."""
        base, new = getattr(match.base, self.clock), getattr(match.new, self.clock)
        if self.statistic == "minimum":
            # A minimum falls with the number of samples, so each round gives equally many.
            count = min(len(group) for group in (*base, *new) if group)
            base, new = ([(min(g[:count]),) for g in groups if g] for groups in (base, new))
        return base, new


_MINIMUM = Figure("wall", "minimum")


_SECONDARY_REMARKS = {
    "median": "the time went outside the device's event",
    "mean": "some commands stall: the mean is slower, and the median is not",
    "minimum": "the fastest samples are slower, and the medians are too noisy to show it",
}


def _is_bus_bound(match: CasePair, device: DeviceCases) -> bool:
    """Whether it is a long transfer with pinned memory. A busy host delays some samples of such a
    transfer, not all, so its fastest ones drift far less than its median."""
    is_pinned = split_id(match.new.id)[1].get("host") == "pinned"
    return is_pinned and not device.is_cpu and min(chain(*match.base.wall)) >= SHORT_SECONDS


def _list_figures(match: CasePair, device: DeviceCases) -> list[Figure]:
    """The first must rule out a slowdown. The others show one that it cannot see."""
    by_event = match.base.clock == match.new.clock == "event"
    has_event_times = by_event and match.base.event and match.new.event
    figures = [Figure("event", "median")] if has_event_times else []
    figures.append(Figure("wall", "median"))
    if not match.control:
        figures.append(Figure("wall", "mean"))
    if device.drift is not None and _is_bus_bound(match, device):
        figures.append(_MINIMUM)
    return figures


def count_tests(device: DeviceCases) -> int:
    return sum(len(_list_figures(match, device)) for match in device.matches if not match.control)


class _Row(NamedTuple):
    """One figure of one case: its tolerance, and its elements of a `Shift`."""

    figure: Figure
    tolerance: float
    estimate: float
    margin: float
    early_margin: float
    min_margin: float
    base_seconds: float
    machine: float
    slower: bool
    early_slower: bool
    disturbed: bool
    machine_changed: bool

    @property
    def limit(self) -> float:
        return math.log1p(self.tolerance)

    def get_bounds(self, margin: float) -> tuple[float, float]:
        """The machine's shift widens the interval; `estimate` is unchanged."""
        low, high = self.estimate - margin, self.estimate + margin
        return low - max(self.machine, 0), high - min(self.machine, 0)

    @property
    def change(self) -> Change:
        low, high = self.get_bounds(self.margin)
        if low > self.limit and self.slower:
            return "slower"
        if not high <= self.limit:
            return "inconclusive"
        if high < 0 and self.estimate < -self.limit:
            return "faster"
        return "same" if low <= 0 <= high else "within_tolerance"

    @property
    def is_settled_slower(self) -> bool:
        return self.early_slower and self.get_bounds(self.early_margin)[0] > self.limit

    @property
    def is_suspect(self) -> bool:
        return self.estimate - min(self.margin, SECONDARY_MARGIN) > self.limit


def _can_drift(match: CasePair, figure: Figure, device: DeviceCases) -> bool:
    """A CPU's noise is the device's own, and must not widen what the driver is allowed."""
    if device.is_cpu or figure.clock != "wall" or figure == _MINIMUM:
        return False
    if not _is_bus_bound(match, device):
        return True
    base, new = (min(chain(*result.wall)) for result in (match.base, match.new))
    return new <= base * (1 + DEFAULT_TOLERANCE)


def _compute_default_tolerances(shift: Shift, follows_host: Flags) -> Floats:
    drift = np.minimum(HOST_DRIFT_SIGMAS * shift.host_deviation, MAX_DEFAULT_TOLERANCE)
    with np.errstate(all="ignore"):
        widest = np.fmax(MIN_GATED_SECONDS / shift.base_seconds, drift * follows_host)
    return np.fmax(widest, DEFAULT_TOLERANCE)


def _compute_speed_ratio(log_time_ratio: float) -> float:
    return math.exp(min(max(-log_time_ratio, -700), 700))  # Absurd times must not overflow.


def _is_negligible(match: CasePair, row: _Row, margin: float) -> bool:
    """Whether the change is too small to gate by default, although its interval is wide."""
    return (
        match.limits.tolerance is None
        and row.estimate < math.log1p(MIN_GATED_SECONDS / row.base_seconds)
        and row.get_bounds(margin)[1] < math.log1p(MAX_NEGLIGIBLE_SECONDS / row.base_seconds)
    )


def _select_remedy(match: CasePair, row: _Row, interleaved: bool) -> Remedy:
    if not interleaved and len(match.base.wall) < MIN_BASELINE_ROUNDS:
        return "thin_baseline"
    low, high = row.get_bounds(row.min_margin)
    if high <= row.limit or (interleaved and low > row.limit):
        return "budget"
    return "tolerance" if interleaved else "interleave"


def _is_settled(match: CasePair, rows: Sequence[_Row]) -> bool:
    """Whether more rounds are not worth taking."""
    (primary, *secondary), round_count = rows, len(match.new.wall)
    if round_count >= MAX_ROUND_RATIO * max(len(match.base.wall), MIN_BASELINE_ROUNDS):
        return True
    is_ruled_out = primary.get_bounds(primary.early_margin)[1] <= primary.limit
    return any(row.is_settled_slower for row in rows) or (
        (is_ruled_out or _is_negligible(match, primary, primary.early_margin))
        and (round_count >= MIN_DISTURBED_ROUNDS or not primary.disturbed)
        and all(row.estimate <= row.limit for row in secondary)
        and sum(map(len, match.new.wall)) >= MIN_SETTLED_SAMPLES
    )


def _make_comparison(match: CasePair, rows: Sequence[_Row], interleaved: bool) -> Comparison:
    primary, *secondary = rows
    is_primary_steady = primary.estimate <= primary.limit
    slower = (row for row in rows if row.change == "slower")
    suspects = (row for row in secondary if row.is_suspect and is_primary_steady)
    row = next(chain(slower, suspects), primary)
    change, (low, high), remark = row.change, row.get_bounds(row.margin), None
    if row is not primary and is_primary_steady:
        remark = _SECONDARY_REMARKS[row.figure.statistic]
    replicated, blocks = not math.isnan(high), change == "inconclusive"
    remedy = _select_remedy(match, row, interleaved)
    settled = _is_settled(match, rows)
    same_workload = match.base.workload == match.new.workload
    if not same_workload:
        change, blocks, settled, remedy = "inconclusive", True, True, "baseline"
        remark = "the case was edited since the baseline; take a new baseline"
    elif match.control:
        blocks, settled = False, True
        remark = (
            "a control: the machine itself has changed since the baseline"
            if row.machine_changed
            else "a control: it times the machine, not the driver"
        )
    elif not replicated:
        settled, remedy = len(match.base.wall) < 2, "rounds"
        remark = "one process shows no spread; use --rounds"
    elif blocks and _is_negligible(match, row, row.margin):
        blocks = False
        remark = (
            f"measured under {MIN_GATED_SECONDS * 1e6:g} µs slower, "
            f"and {MAX_NEGLIGIBLE_SECONDS * 1e6:g} µs is ruled out"
        )
    elif blocks:
        blocks = row.estimate > row.limit or high > math.log1p(match.limits.max_doubt)
        reason = "looks slower, but drift or chance could explain it" if low > row.limit else None
        bound = f"may take up to {1 / _compute_speed_ratio(high) - 1:.0%} longer"
        remark = f"{reason or remark or 'too noisy'}; {bound}"
        remark += "" if blocks else ", which max_doubt accepts"
    return Comparison(
        base=match.base,
        new=match.new,
        change=change,
        clock=row.figure.clock,
        statistic=row.figure.statistic,
        ratio=_compute_speed_ratio(row.estimate),
        low=_compute_speed_ratio(high) if replicated else None,
        high=_compute_speed_ratio(low) if replicated else None,
        tolerance=row.tolerance,
        remark=remark,
        gated=not match.control,
        blocks=blocks,
        remedy=remedy if blocks else None,
        settled=settled,
        machine_changed=same_workload and row.machine_changed,
    )


def compare_speeds(device: DeviceCases, test_count: int) -> list[Comparison]:
    """`test_count` covers all devices."""
    matches, drift, is_cpu = device
    figures = [_list_figures(match, device) for match in matches]
    tests = [(match, figure) for match, own in zip(matches, figures, strict=True) for figure in own]
    base, new = zip(*(figure.get_samples(match) for match, figure in tests), strict=True)
    by_mean = np.array([figure.statistic == "mean" for _, figure in tests])
    by_wall = np.array([figure.clock == "wall" for _, figure in tests])
    if drift is None:
        shift = estimate_paired_shift(base, new, by_mean, test_count=test_count)
    else:
        controls = [m.control and m.base.workload == m.new.workload for m, _ in tests]
        shift = estimate_unpaired_shift(
            base,
            new,
            by_mean,
            test_count=test_count,
            drift=drift,
            controls=np.array(controls),
            by_wall=by_wall,
            is_cpu=is_cpu,
        )
    can_drift = np.array([_can_drift(match, figure, device) for match, figure in tests])
    defaults = _compute_default_tolerances(shift, can_drift)
    columns = (getattr(shift, name).tolist() for name in _Row._fields[2:])
    rows = (
        _Row(figure, default if match.limits.tolerance is None else match.limits.tolerance, *values)
        for (match, figure), default, *values in zip(
            tests, defaults.tolist(), *columns, strict=True
        )
    )
    return [
        _make_comparison(match, [next(rows) for _ in own], drift is None)
        for match, own in zip(matches, figures, strict=True)
    ]
