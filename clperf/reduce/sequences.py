"""Delta debugging of a generated sequence: its actions, its features, then its sizes.

A candidate that passes takes a millisecond, and one that crashes or hangs takes a process. So the
candidates are many and the smallest come first, which keeps the number of failing ones low.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import comb

from clperf.model.errors import UsageError
from clperf.model.ids import split_id
from clperf.model.results import Result
from clperf.suites import SUITES
from clperf.suites.features import get_features, list_actions
from clperf.suites.suite import Row, Suite
from clperf.verdict.symptoms import (
    get_sequence_symptom,
    is_delayed_crash,
    is_in_call,
    may_share_function,
)

MAX_SUBSET_COUNT = 100  # All the subsets of one size are tried if there are at most this many.
CHUNK_COUNT = 8
# A race lets a faulty candidate pass, so the last round runs this many times.
ATTEMPT_COUNT, RACE_ATTEMPT_COUNT = 2, 5


def is_same_sequence_failure(result: Result, original: Result) -> bool:
    """A crash that does not recur alone is another case's, and an intermittent failure is a worse
    reproducer than a permanent one."""
    if is_delayed_crash(result) or (result.is_intermittent and not original.is_intermittent):
        return False
    return get_sequence_symptom(result) == get_sequence_symptom(original) and (
        not is_in_call(result) or may_share_function(result, original)
    )


def _list_subsets[T](items: Sequence[T], minimum_size: int) -> list[tuple[T, ...]]:
    """Proper subsets, the smallest first. Those that lack one item are always among them."""
    count, subsets = len(items), list[tuple[T, ...]]()
    for size in range(minimum_size, count):
        if comb(count, size) <= MAX_SUBSET_COUNT or size == count - 1:
            subsets += combinations(items, size)
    # Ranges wrap around, so that one candidate drops a prefix and a suffix, or a middle part.
    step, cycle = count // CHUNK_COUNT or 1, (*items, *items)
    for size in range(step, count, step):
        subsets += (cycle[start : start + size] for start in range(0, count, step))
    return sorted(subsets, key=len)


def _generate_changes(suite: Suite, case_id: str) -> Iterator[Row]:
    row = split_id(case_id)[1]
    features = sorted(get_features(case_id))
    for actions in _list_subsets(list_actions(case_id), 1):
        yield {"actions": f"{sum(actions):x}"}
    for retained in _list_subsets(features, 0):
        yield {feature: "no" for feature in features if feature not in retained}
    values = suite.parse_row(row)
    # `size` comes first, since it moves every offset.
    for axis, current in ("size", values["size"]), ("limit", values["limit"] or values["size"]):
        for power in range((current - 1).bit_length()):
            yield {axis: suite.axis[axis].show(1 << power)}


def list_simpler_sequences(case_id: str) -> list[str]:
    name, row = split_id(case_id)
    suite, candidates = SUITES[name], []
    for change in _generate_changes(suite, case_id):
        try:
            suite.parse_row(change)
        except UsageError:  # It is below the minimum of its axis.
            continue
        candidates.append(suite.format_case_id(row | change))
    return list(dict.fromkeys(candidates))


class SequenceReduction:
    """The caller runs `candidates` in order, and records each result."""

    def __init__(self, failure: Result) -> None:
        self.path = [failure]  # Each is simpler than the one before.
        self._is_race = failure.is_intermittent
        self._attempt = 0
        self.candidates = dict.fromkeys(list_simpler_sequences(failure.id))  # Empty at the end.

    def record_result(self, result: Result) -> bool:
        """Whether `result` is the new smallest failure, which replaces the candidates."""
        if result.id not in self.candidates:
            return False
        del self.candidates[result.id]
        if is_hit := is_same_sequence_failure(result, self.path[0]):
            self.path.append(result)
            self._is_race |= self._attempt > 0
            self._attempt = 0
        elif self.candidates:
            return False
        else:
            self._attempt += 1
        if self._attempt < (RACE_ATTEMPT_COUNT if self._is_race else ATTEMPT_COUNT):
            self.candidates = dict.fromkeys(list_simpler_sequences(self.path[-1].id))
        return is_hit
