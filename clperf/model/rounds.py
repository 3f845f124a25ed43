"""From raw samples to a case's figures. The process is the unit of replication."""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import fmean, median

from msgspec.structs import astuple, replace

from clperf.model.results import Clock, Interop, Result

MIN_BASELINE_ROUNDS = 5  # With fewer, no number of new rounds compensates for its noise.
MIN_SETTLED_SAMPLES = 20  # One in five that is slow is then missed once in a hundred.


def compute_process_medians(result: Result, clock: Clock) -> list[float]:
    return [median(group) for group in getattr(result, clock) if group]


def join_interop(parts: Sequence[Interop | None]) -> Interop | None:
    """The median of each time."""
    if not (present := [interop for interop in parts if interop]):
        return None
    times = zip(*(filter(None, astuple(interop)[1:]) for interop in present), strict=False)
    return Interop(present[0].renderer, *map(median, times))


def join_rounds(rounds: Sequence[Result]) -> Result:
    """One result from the same case's results in several processes. Any failure is final."""
    verified = sum(result.bytes_verified for result in rounds)
    notes = tuple(sorted({note for result in rounds for note in result.notes}))
    if not_passed := [result for result in rounds if result.status != "pass"]:
        worst = max(not_passed, key=lambda result: result.failed)
        return replace(worst, bytes_verified=verified, notes=notes)
    joined = replace(
        rounds[0],
        bytes_verified=verified,
        notes=notes,
        wall=tuple(group for result in rounds for group in result.wall),
        event=tuple(group for result in rounds for group in result.event),
    )
    if not joined.wall:
        return joined
    clock: Clock = "event" if all(result.clock == "event" for result in rounds) else "wall"
    medians = compute_process_medians(joined, clock)
    seconds = median(medians)
    samples = sorted(chain.from_iterable(getattr(joined, clock)))
    latencies = [result.map_latency for result in rounds if result.map_latency is not None]
    verdicts = [result.zero_copy for result in rounds if result.zero_copy is not None]
    return replace(
        joined,
        clock=clock,
        gl=join_interop([result.gl for result in rounds]),
        clock_fault=next((result.clock_fault for result in rounds if result.clock_fault), None),
        seconds=seconds,
        mean_seconds=fmean(samples),
        p99_seconds=samples[math.ceil(0.99 * len(samples)) - 1],
        spread=(max(medians) - min(medians)) / 2 / seconds if len(medians) > 1 else None,
        bytes_per_second=joined.payload / seconds if joined.payload else None,
        map_latency=median(latencies) if latencies else None,
        # Noise can only make a map look slow, so one fast process is sufficient.
        zero_copy=any(verdicts) if verdicts else None,
    )
