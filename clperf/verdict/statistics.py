"""What both estimators share: array arithmetic on logarithms of times, one row a case."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Counts = NDArray[np.intp]
Owners = NDArray[np.intp]  # The case that each process belongs to.
Samples = Sequence[Sequence[float]]  # One case's seconds, one group a process.

# The chance outside each end of the reported interval.
TAIL = 0.025
# A case stops being measured early only on stronger evidence, so that over all stages the chance of
# a wrong "same" stays under 5%.
EARLY_TAIL = 0.005
# The chance, over all cases together, of taking noise for a change. Half of the 1% promised:
# real noise has longer tails than Student's.
FAMILYWISE_ALPHA = 0.005
EARLY_ALPHA_SHARE = 0.1  # Of that, for each stage but the last.
# A process this many deviations above the rest was disturbed.
OUTLIER_SIGMAS = 4
# Below this many seconds, times jump between modes, and a few processes can all land in one.
SHORT_SECONDS = 100e-6
# No clock resolves less, and it keeps identical samples from having no variance.
MIN_NOISE = 1e-4


@dataclass(frozen=True)
class SampleSummary:
    """The count, mean and variance of each case's log medians."""

    count: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True)
class Shift:
    """Log of new time over base time, so above 0 is slower. Margins are NaN without replication."""

    estimate: Floats
    margin: Floats  # Half the width of the reported interval.
    early_margin: Floats  # That of the interval on which a case may stop being measured.
    min_margin: Floats  # What more rounds of the new driver could reduce `margin` to.
    base_seconds: Floats
    machine: Floats  # The part of `estimate` that a change of the machine may explain.
    host_deviation: Floats  # Between the baseline's processes, up to that of its controls.
    slower: Flags  # By more than chance over all the cases, and drift, would explain.
    early_slower: Flags
    disturbed: Flags  # A process of the new driver is an outlier.
    machine_changed: Flags  # Of a control: its shift exceeds the policy's `drift`.


def get_lengths(groups: Sequence[Sized]) -> Counts:
    return np.fromiter(map(len, groups), np.intp, len(groups))


def flatten_samples(cases: Iterable[Samples]) -> tuple[Floats, Counts]:
    """All samples, and how many each process took."""
    groups = list(chain.from_iterable(cases))
    sizes = get_lengths(groups)
    return np.fromiter(chain.from_iterable(groups), np.float64, int(sizes.sum())), sizes


def compute_medians(values: Floats, sizes: Counts) -> Floats:
    """One for each process, NaN if it took no sample."""
    starts = np.cumsum(sizes) - sizes
    middles = np.full(len(sizes), np.nan)
    order = np.argsort(sizes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        if len(rows) and (size := sizes[rows[0]]):
            ranked = np.sort(values[starts[rows, None] + np.arange(size)])
            middles[rows] = ranked[:, (size - 1) // 2] / 2 + ranked[:, size // 2] / 2
    return middles


def compute_means(values: Floats, sizes: Counts) -> Floats:
    """One for each process, NaN if it took no sample."""
    sums = np.bincount(np.repeat(np.arange(len(sizes)), sizes), values, len(sizes))
    return np.asarray(sums / np.where(sizes > 0, sizes, np.nan))


def compute_moments(logs: Floats, owner: Owners, cases: int) -> SampleSummary:
    count = np.bincount(owner, minlength=cases).astype(np.float64)
    mean = np.bincount(owner, logs, cases) / np.where(count > 0, count, np.nan)
    squares = np.bincount(owner, (logs - mean[owner]) ** 2, cases)
    return SampleSummary(count, mean, squares / np.where(count > 1, count - 1, np.nan))


def sort_by_case(logs: Floats, owner: Owners) -> Floats:
    # No ratio of floats has a logarithm that reaches 2048, and lexsort is far slower.
    return logs.take(np.argsort(owner * 4096.0 + logs, kind="stable"))


def apply_variance_floor(variance: Floats, log_seconds: Floats) -> Floats:
    """Takes short cases to be at least as noisy as their median."""
    short = (log_seconds < np.log(SHORT_SECONDS)) & np.isfinite(variance)
    minimum = np.median(variance[short]) if short.any() else 0
    return np.where(short, np.maximum(variance, minimum), variance)


def compute_critical_value(degrees_of_freedom: Floats, tail: float) -> Floats:
    from scipy.special import stdtrit  # It takes longer to import than most comparisons take.

    # Rounding down is safe, and leaves few quantiles to compute.
    distinct, rows = np.unique(np.floor(degrees_of_freedom * 4 + 1e-6) / 4, return_inverse=True)
    return np.asarray(-stdtrit(distinct, tail), dtype=np.float64)[rows]
