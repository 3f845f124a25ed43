"""The shift against a stored baseline, since which the machine has drifted.

The model: the machine's state moves each case in proportion to the case's own deviation between
processes. The controls measure that state, and `DRIFT_SHARE` is the error that remains.
"""

from collections.abc import Sequence

import numpy as np

from clperf.verdict.statistics import (
    EARLY_ALPHA_SHARE,
    EARLY_TAIL,
    FAMILYWISE_ALPHA,
    MIN_NOISE,
    OUTLIER_SIGMAS,
    SHORT_SECONDS,
    TAIL,
    Flags,
    Floats,
    Samples,
    SampleSummary,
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

DRIFT_SHARE = 1 / 3  # Of a case's deviation. No number of rounds averages it out.
TAIL_DRIFT_SHARE = 0.75  # In the test against chance, since drift has long tails.
EARLY_STOP_ROUNDS = 20  # Transient load also slows a case, and must have had time to end.


def summarize_samples(cases: Sequence[Samples], by_mean: Flags) -> SampleSummary:
    """Leaves out disturbed processes: at most 1 of 5, 2 of 12, 3 of 19, and so on."""
    samples, owner = flatten_samples(cases), np.repeat(np.arange(len(cases)), get_lengths(cases))
    seconds = np.where(by_mean[owner], compute_means(*samples), compute_medians(*samples))
    usable = np.isfinite(seconds) & (seconds > 0)
    logs, owner = np.log(seconds[usable]), owner[usable]
    logs = sort_by_case(logs, owner)
    count = np.bincount(owner, minlength=len(cases))
    slowest = np.arange(len(logs)) >= (np.cumsum(count) - (count + 2) // 7)[owner]
    rest = compute_moments(logs[~slowest], owner[~slowest], len(cases))
    is_outlier = logs > (rest.mean + OUTLIER_SIGMAS * np.sqrt(rest.variance) + MIN_NOISE)[owner]
    keep = ~(slowest & is_outlier)
    return compute_moments(logs[keep], owner[keep], len(cases))


def _compute_margin(
    base: SampleSummary, new: SampleSummary, pooled: Floats, drift: Floats, tail: float
) -> Floats:
    """The wider of Welch's and Student's: each is too narrow where the other is right."""
    a, b = (np.maximum(summary.variance, MIN_NOISE**2) / summary.count for summary in (base, new))
    c, both = drift**2, base.count + new.count - 2
    degrees_of_freedom = (a + b + c) ** 2 / (
        a**2 / (base.count - 1) + b**2 / (new.count - 1) + c**2 / both
    )
    welch = compute_critical_value(degrees_of_freedom, tail) * np.sqrt(a + b + c)
    error = np.sqrt(pooled * (1 / base.count + 1 / new.count) + c)
    return np.maximum(welch, compute_critical_value(both, tail) * error)


def _get_control_median(values: Floats, controls: Flags, short: Flags) -> Floats:
    """For each case, of the controls of its own kind: a short one may only have changed modes. A
    long one shows a change of the whole machine, so it can replace the short ones."""
    long_values, short_values = values[controls & ~short], values[controls & short]
    long_median = np.median(long_values) if len(long_values) else 0.0
    return np.where(
        short, np.median(short_values) if len(short_values) else long_median, long_median
    )


def estimate_unpaired_shift(
    base_samples: Sequence[Samples],
    new_samples: Sequence[Samples],
    by_mean: Flags,
    *,
    test_count: int,
    drift: float,
    controls: Flags,
    by_wall: Flags,
    is_cpu: bool,
) -> Shift:
    base, new = summarize_samples(base_samples, by_mean), summarize_samples(new_samples, by_mean)
    estimate, drift_limit = new.mean - base.mean, np.log1p(drift)
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = (base.count - 1) * base.variance + (new.count - 1) * new.variance
        pooled = np.maximum(squares / (base.count + new.count - 2), MIN_NOISE**2)
        deviation, floored = np.sqrt(pooled), apply_variance_floor(pooled, base.mean)
        short, usable = base.mean < np.log(SHORT_SECONDS), controls & np.isfinite(deviation)
        control_deviation = _get_control_median(deviation, usable, short)
        # A CPU device is the machine, and follows it as the controls do, however steady it was.
        sensitivity = np.maximum(deviation, control_deviation * is_cpu)
        drift_sigma, tail_sigma = (
            np.minimum(share * sensitivity, drift_limit)
            for share in (DRIFT_SHARE, TAIL_DRIFT_SHARE)
        )
        final, early = (
            _compute_margin(base, new, floored, tail_sigma, FAMILYWISE_ALPHA * share / test_count)
            for share in (1, EARLY_ALPHA_SHARE)
        )
        margin = _compute_margin(base, new, pooled, drift_sigma, TAIL)
        control_shift, control_margin, base_control_variance = (
            _get_control_median(values, usable, short)
            for values in (estimate, margin, base.variance)
        )
        # On a machine in another state, how steady a case was says nothing of how far it follows.
        changed = np.abs(control_shift) - control_margin > drift_limit
        exposure = np.where(changed, 1, np.fmin(sensitivity / control_deviation, 1))
        machine = control_shift * exposure * ((by_wall | is_cpu) & ~controls)
        unexplained = estimate - np.maximum(machine, 0)
        base_error = np.sqrt(base.variance / base.count + drift_sigma**2)
        return Shift(
            estimate=estimate,
            margin=margin,
            early_margin=_compute_margin(base, new, pooled, drift_sigma, EARLY_TAIL),
            min_margin=compute_critical_value(base.count - 1, TAIL) * base_error,
            base_seconds=np.exp(base.mean),
            machine=machine,
            host_deviation=np.sqrt(np.fmin(base.variance, base_control_variance)),
            slower=unexplained > final,
            early_slower=(unexplained > early) & (new.count >= EARLY_STOP_ROUNDS),
            disturbed=new.count < get_lengths(new_samples),
            machine_changed=changed & controls & (np.abs(estimate) >= np.abs(control_shift)),
        )
