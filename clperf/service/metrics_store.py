"""What the service remembers between cycles, and the snapshot that requests read."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, get_args

from clperf.model.results import ResultFile
from clperf.report.prometheus import (
    EVENT_METRICS,
    RUN_METRICS,
    Outcome,
    Samples,
    format_exposition,
    make_device_labels,
)

PERIODS_TO_OUTDATED = 3
MIN_MAX_AGE = 300.0  # Cycles vary by more than a short interval, and scrapes lag.
FIRST_CYCLE_ALLOWANCE = 3600.0  # Its length is not yet known.


class Cycle(NamedTuple):
    """What is left of one cycle's results: small, however many cases ran."""

    outcome: Outcome
    summary: str
    samples: Samples
    report: bytes = b""


class Snapshot(NamedTuple):
    summary: str
    report: bytes
    fresh_metrics: bytes
    outdated_metrics: bytes
    expires: float  # On the monotonic clock.

    @property
    def outdated(self) -> bool:
        return time.monotonic() > self.expires

    @property
    def metrics(self) -> bytes:
        return self.outdated_metrics if self.outdated else self.fresh_metrics


class MetricsStore:
    def __init__(self, interval: float, saved_failures: Iterable[ResultFile] = ()) -> None:
        self._interval = interval
        self._persistent: Samples = defaultdict(lambda: defaultdict(float))
        self._persistent["clperf_cycles_total"].update(
            {(outcome,): 0 for outcome in get_args(Outcome)}
        )
        self._persistent["clperf_start_timestamp_seconds"][()] = time.time()
        self._earlier_failures = _get_last_failure_times(saved_failures)
        self._publish_snapshot("The first cycle is running.", b"", {}, FIRST_CYCLE_ALLOWANCE)

    def record_cycle(self, cycle: Cycle, seconds: float) -> None:
        persistent, samples = self._persistent, cycle.samples
        persistent["clperf_cycles_total"][cycle.outcome,] += 1
        persistent["clperf_cycle_duration_seconds"][()] = seconds
        for labels, count in samples.get("clperf_last_failures", {}).items():
            persistent["clperf_failures_total"][labels] += count
            if earlier := self._earlier_failures.pop(labels, None):
                persistent["clperf_last_failure_timestamp_seconds"][labels] = earlier
        for labels, count in samples.get("clperf_last_verified_bytes", {}).items():
            persistent["clperf_verified_bytes_total"][labels] += count
        for name in EVENT_METRICS:
            persistent[name].update(samples.get(name, {}))
        current = {name: samples[name] for name in RUN_METRICS.keys() & samples}
        max_age = max(MIN_MAX_AGE, PERIODS_TO_OUTDATED * (self._interval + seconds))
        self._publish_snapshot(cycle.summary, cycle.report, current, max_age)

    def _publish_snapshot(
        self, summary: str, report: bytes, current: Samples, max_age: float
    ) -> None:
        self._persistent["clperf_max_age_seconds"][()] = max_age
        # One assignment, so a request never sees half of a cycle.
        self.snapshot = Snapshot(
            summary,
            report,
            fresh_metrics=format_exposition(self._persistent | current),
            outdated_metrics=format_exposition(self._persistent),
            expires=time.monotonic() + max_age,
        )


def _get_last_failure_times(files: Iterable[ResultFile]) -> dict[tuple[str, ...], float]:
    """A failure that no scrape saw before a restart must still raise its alert."""
    times: dict[tuple[str, ...], float] = {}
    for file in files:
        labels = make_device_labels(file)
        for result in file.results:
            key = (labels[result.device], result.status if result.failed else "note")
            run = file.runs[result.run]
            times[key] = max(times.get(key, 0), run.started + run.seconds)
    return times
