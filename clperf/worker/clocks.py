"""Classifies the device's clock and a map from one process's samples."""

from collections.abc import Sequence
from statistics import median

from clperf.model.results import Clock

# An event lies within the wall's span, so it may exceed it only by the clocks' tick and skew.
SKEW, TICK = 1.02, 5e-6
# The wall may exceed a truthful event by this factor, plus the cost of an empty round trip.
UNSEEN, ROUND_TRIPS = 1.1, 4
# No copy is this fast, in bytes a second.
FASTER_THAN_ANY_COPY = 1e12
# Waking a driver's thread can take nearly this long, however short the measured round trip was.
MIN_COPY_SECONDS = 200e-6


def choose_clock(
    wall: Sequence[float], event: Sequence[float], round_trip: float
) -> tuple[Clock, str | None]:
    """The clock for a command that stays on the device, and what is wrong with the device's."""
    if len(event) < len(wall):
        return "wall", "the driver gave no event times"
    if min(event) < 0:
        return "wall", "an event ended before it started"
    if any(inner > outer * SKEW + TICK for inner, outer in zip(event, wall, strict=True)):
        return "wall", "an event took longer than the wall time around it"
    inner, outer = median(event), median(wall)
    if outer > inner * UNSEEN + ROUND_TRIPS * round_trip + 4 * TICK:
        return "wall", "events are far shorter than the wall time"
    if min(event) == 0 or outer > 2 * inner:
        return "wall", None  # Too short a command for the wall to vouch for its event.
    return "event", None


def is_zero_copy(latency: float, touch: float, size: int, round_trip: float) -> bool | None:
    """From the minimum time that mapping and unmapping took, and that touching the bytes took."""
    too_fast_to_copy = (
        latency < 2 * ROUND_TRIPS * round_trip + 4 * TICK + size / FASTER_THAN_ANY_COPY
    )
    small_beside_touching = latency < touch / 4
    if too_fast_to_copy and small_beside_touching:
        return True
    is_resolved = min(latency, touch) >= MIN_COPY_SECONDS
    return False if is_resolved and not (too_fast_to_copy or small_beside_touching) else None
