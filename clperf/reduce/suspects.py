"""Finds the traits that predict the failures that no shrunk case explains yet."""

from collections import defaultdict, deque
from itertools import combinations_with_replacement
from time import monotonic
from typing import NamedTuple

Traits = frozenset[str]  # Of a program: its variant and its features.
MAX_FAILURE_COUNT, MAX_PASS_COUNT = 200, 2000  # The latest ones are kept.
# Added to each count of passes, so that a rare pair of traits needs several failures to be chosen.
# It is doubled for one trait alone, which would exclude twice as many programs.
PRIOR_PASS_COUNT = 50


class _Failure(NamedTuple):
    traits: Traits
    seconds: float
    time: float


class Suspects:
    def __init__(self) -> None:
        self._passes: deque[Traits] = deque(maxlen=MAX_PASS_COUNT)
        self._failures: dict[str, _Failure] = {}  # By case ID, the oldest first.
        self._started = monotonic()  # Of the period whose failures are kept.
        self._lost_seconds: dict[Traits, float] | None = None

    def add_pass(self, traits: Traits) -> None:
        self._passes.append(traits)

    def add_failure(self, case_id: str, traits: Traits, seconds: float) -> None:
        self._failures[case_id], self._lost_seconds = _Failure(traits, seconds, monotonic()), None
        if len(self._failures) > MAX_FAILURE_COUNT:
            self._started = self._failures.pop(next(iter(self._failures))).time

    def remove_failure(self, case_id: str) -> None:
        if self._failures.pop(case_id, None):
            self._lost_seconds = None

    def compute_time_shares(self) -> dict[Traits, float]:
        """By one or two traits, the share of the time that their failures have cost."""
        if self._lost_seconds is None:
            self._lost_seconds = self._attribute_failures()
        period = max(monotonic() - self._started, 1e-9)
        return {traits: seconds / period for traits, seconds in self._lost_seconds.items()}

    def _attribute_failures(self) -> dict[Traits, float]:
        """A greedy cover of the failures, by the pairs of traits with the highest failure rates."""
        failures = list(self._failures.values())
        passes: defaultdict[str, int] = defaultdict(int)  # By trait, a bit for each pass with it.
        for index, traits in enumerate(self._passes if failures else ()):
            for trait in traits:
                passes[trait] |= 1 << index
        covered: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for index, failure in enumerate(failures):
            for pair in combinations_with_replacement(sorted(failure.traits), 2):
                covered[pair].add(index)
        pass_counts = {
            (a, b): (passes[a] & passes[b]).bit_count() + PRIOR_PASS_COUNT * (2 if a == b else 1)
            for a, b in covered
        }
        lost_seconds = {}
        while covered:
            best = max(covered, key=lambda pair: len(covered[pair]) / pass_counts[pair])
            indices = covered[best]
            lost_seconds[frozenset(best)] = sum(failures[index].seconds for index in indices)
            remaining = ((pair, others - indices) for pair, others in covered.items())
            covered = defaultdict(set, {pair: others for pair, others in remaining if others})
        return lost_seconds
