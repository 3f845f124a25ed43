"""Searches from a failing case for simpler ones that fail in the same way."""

from collections.abc import Callable, Sequence
from time import monotonic

from clperf.model.failure_codes import FailureCode
from clperf.model.results import Result
from clperf.reduce.reductions import Point, Space
from clperf.reduce.sequences import SequenceReduction, is_same_sequence_failure
from clperf.suites.features import is_sequence

# Checks the cases in order, until the callback returns true.
Checker = Callable[[Sequence[str], Callable[[Result], bool]], object]
ROUND_SECONDS = 0.5  # After its first hit, a round continues for this long.


def is_same_failure(candidate: Result, original: Result) -> bool:
    if is_sequence(original.id):
        return is_same_sequence_failure(candidate, original)

    def get_key(result: Result) -> object:
        failure = result.failure
        # Which neighbour a stray byte belongs to changes with the geometry.
        if failure and failure.code in (FailureCode.SHIFTED, FailureCode.MISPLACED):
            return FailureCode.MISPLACED, failure.qualifier
        return failure and failure.signature

    return candidate.status == original.status and get_key(candidate) == get_key(original)


class Search:
    def __init__(self, failure: Result, check: Checker, seconds: float) -> None:
        self.path = [failure]  # Each is simpler than the one before.
        self.tried: set[str] = set()
        self._check, self._space = check, Space(failure.id)
        self._deadline = monotonic() + seconds

    def find_smallest(self) -> bool:
        """True once no simpler case fails alike, and false if time runs out first."""
        if is_sequence(self.path[0].id):
            return self._reduce_sequence()
        reductions: list[Point] = []
        while True:
            simpler = self._space.list_simpler_cases(self.path[-1].id, reductions)
            cases = [case for case in simpler if case not in self.tried]
            if not cases or monotonic() >= self._deadline:
                return not cases
            if hits := self._run_round(cases):
                self.path.append(hits[0])
                reductions = [simpler[hit.id] for hit in hits]

    def _reduce_sequence(self) -> bool:
        reduction = SequenceReduction(self.path[0])
        self.path = reduction.path

        def should_stop(result: Result) -> bool:
            self.tried.add(result.id)
            return reduction.record_result(result) or monotonic() >= self._deadline

        while reduction.candidates and monotonic() < self._deadline:
            self._check(list(reduction.candidates), should_stop)
        return not reduction.candidates

    def _run_round(self, cases: list[str]) -> list[Result]:
        hits: list[Result] = []
        end = self._deadline

        def should_stop(result: Result) -> bool:
            nonlocal end
            self.tried.add(result.id)
            if is_same_failure(result, self.path[0]):
                hits.append(result)
                # A crash costs a new process, and a hang the whole timeout.
                costly = result.status in ("crash", "timeout")
                end = min(end, monotonic() + (0 if costly else ROUND_SECONDS))
            return monotonic() >= end

        self._check(cases, should_stop)
        return sorted(hits, key=lambda hit: self._space.cost(hit.id))
