"""The shift between two interleaved drivers. Adjacent samples share the machine's state, so a
round counts as the median of their ratios, and needs no allowance for drift."""

from collections.abc import Sequence

import numpy as np

from clperf.verdict.statistics import (
    EARLY_ALPHA_SHARE,
    EARLY_TAIL,
    FAMILYWISE_ALPHA,
    MIN_NOISE,
    OUTLIER_SIGMAS,
    TAIL,
    Counts,
    Flags,
    Floats,
    Owners,
    Samples,
    Shift,
    apply_variance_floor,
    compute_critical_value,
    compute_means,
    compute_medians,
    compute_moments,
    flatten_samples,
    get_lengths,
    sort_by_case,
)

TRIM_DIVISOR = 6  # One ratio in this many is trimmed from each end.
EARLY_STOP_ROUNDS = 10  # More than can land in one mode by chance.
MAX_MARGIN_REDUCTION = 3  # What about ten times the rounds would give.
# No allowance for drift absorbs the excess where times jump between modes, so the test is stricter.
PAIRED_ALPHA = FAMILYWISE_ALPHA / 2


def _compute_trimmed_mean(
    ratios: Floats, owner: Owners, count: Counts
) -> tuple[Floats, Floats, Floats]:
    """With Tukey and McLaughlin's standard error, and its degrees of freedom."""
    ranked, index = sort_by_case(ratios, owner), np.arange(len(ratios))
    trim, end = count // TRIM_DIVISOR, np.cumsum(count)
    nearest_kept = np.clip(index, (end - count + trim)[owner], (end - 1 - trim)[owner])
    kept = compute_moments(ranked[nearest_kept == index], owner[nearest_kept == index], len(count))
    variance = np.maximum(
        compute_moments(ranked[nearest_kept], owner, len(count)).variance, MIN_NOISE**2
    )
    degrees_of_freedom = kept.count - 1
    return (
        kept.mean,
        np.sqrt(variance * (count - 1) / (kept.count * degrees_of_freedom)),
        degrees_of_freedom,
    )


def _compute_t_statistic(
    ratios: Floats, owner: Owners, count: Counts, log_seconds: Floats
) -> Floats:
    """Student's t against no change, with the largest ratios of either sign capped.

    Trimming could remove all of one sign where times jump between modes. A cap treats both alike.
    """
    largest_kept = (np.cumsum(count) - 1 - count // TRIM_DIVISOR)[owner]
    cap = sort_by_case(np.abs(ratios), owner)[largest_kept]
    capped = compute_moments(np.clip(ratios, -cap, cap), owner, len(count))
    variance = apply_variance_floor(np.maximum(capped.variance, MIN_NOISE**2), log_seconds)
    return np.asarray(capped.mean / np.sqrt(variance / count))


def _get_leading_samples(values: Floats, sizes: Counts, kept: Counts) -> Floats:
    """The first `kept` samples of each process."""
    index = np.arange(len(values)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return values[index < np.repeat(kept, sizes)]


def _compute_round_ratios(
    base: Sequence[Samples], new: Sequence[Samples], by_mean: Flags
) -> tuple[Floats, Floats, Owners]:
    """For each round, the logarithms of its ratio and of its base time, and its case."""
    shared = np.minimum(get_lengths(base), get_lengths(new)).tolist()
    variants = [
        flatten_samples(groups[:rounds] for groups, rounds in zip(variant, shared, strict=True))
        for variant in (base, new)
    ]
    pairs = np.minimum(*(sizes for _, sizes in variants))
    before, after = (_get_leading_samples(*variant, pairs) for variant in variants)
    owner = np.repeat(np.arange(len(base)), shared)
    with np.errstate(all="ignore"):
        # Of two middle ratios the geometric mean is taken, which favours neither driver.
        median_ratios = compute_medians(np.log(after) - np.log(before), pairs)
        base_means, new_means = (compute_means(*variant) for variant in variants)
        ratios = np.where(by_mean[owner], np.log(new_means / base_means), median_ratios)
        seconds = np.log(compute_medians(before, pairs))
    usable = np.isfinite(ratios + seconds)
    return ratios[usable], seconds[usable], owner[usable]


def estimate_paired_shift(
    base: Sequence[Samples], new: Sequence[Samples], by_mean: Flags, *, test_count: int
) -> Shift:
    cases, (ratios, log_seconds, owner) = len(base), _compute_round_ratios(base, new, by_mean)
    count = np.bincount(owner, minlength=cases)
    with np.errstate(invalid="ignore", divide="ignore"):
        estimate, error, degrees_of_freedom = _compute_trimmed_mean(ratios, owner, count)
        base_mean = compute_moments(log_seconds, owner, cases).mean
        t_statistic = _compute_t_statistic(ratios, owner, count, base_mean)
    margin, early_margin = (
        compute_critical_value(degrees_of_freedom, tail) * error for tail in (TAIL, EARLY_TAIL)
    )
    final_critical, early_critical = (
        compute_critical_value(count - 1.0, PAIRED_ALPHA * share / test_count)
        for share in (1, EARLY_ALPHA_SHARE)
    )
    outliers = ratios > (estimate + OUTLIER_SIGMAS * error * np.sqrt(count))[owner]
    return Shift(
        estimate=estimate,
        margin=margin,
        early_margin=early_margin,
        min_margin=margin / MAX_MARGIN_REDUCTION,
        base_seconds=np.exp(base_mean),
        machine=np.zeros(cases),
        host_deviation=np.zeros(cases),
        slower=t_statistic > final_critical,
        early_slower=(t_statistic > early_critical) & (count >= EARLY_STOP_ROUNDS),
        disturbed=np.bincount(owner, outliers, cases) > 0,
        machine_changed=np.zeros(cases, dtype=bool),
    )
