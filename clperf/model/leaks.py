"""The rule by which a loop leaks. The worker and the reproducers share its constants."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

WARMUP_ITERATIONS = 24  # Lazy initialization, and the filling of malloc's thread caches.
# A reading is the minimum over this many iterations, since a deferred free can only add to it.
READING_ITERATIONS = 8
FIRST_WINDOW = 140  # In iterations, unless the case has another. Each window doubles the last.
WINDOW_COUNT = 5  # A driver's pool must fill before the last, as one of 2,048 entries does.
GROWING_WINDOWS = 3  # A leak grows in this many consecutive windows.
MAX_GROWTH = 256 << 20  # Beyond this, a leak is reported without the remaining windows.

# The least growth that counts, in bytes an iteration, for each gauge.
THRESHOLDS = {
    "heap memory": 16,  # Half of malloc's smallest chunk.
    "address space": 256,
    "resident memory": 1024,  # First touches of memory that is already allocated count too.
    "device memory": 256,
}
Reading = Mapping[str, int]  # Bytes, by gauge.


def compute_rates(readings: Sequence[Reading], first_window: int) -> dict[str, list[float]]:
    """For each gauge, the growth in each window, in bytes an iteration."""
    return {
        gauge: [
            (end[gauge] - start[gauge]) / (first_window << index)
            for index, (start, end) in enumerate(pairwise(readings))
        ]
        for gauge in readings[0]
    }


def is_level(rates: Mapping[str, Sequence[float]]) -> bool:
    """In the last window. A decrease is not level, since it could hide a smaller leak."""
    return all(abs(series[-1]) < THRESHOLDS[gauge] for gauge, series in rates.items())


def find_leaks(rates: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """The last rate of each gauge that grew in each of the last GROWING_WINDOWS windows."""
    return {
        gauge: series[-1]
        for gauge, series in rates.items()
        if len(series) >= GROWING_WINDOWS and min(series[-GROWING_WINDOWS:]) >= THRESHOLDS[gauge]
    }
