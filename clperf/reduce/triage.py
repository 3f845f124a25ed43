"""Shrinks each failure of a fuzzing run that no shrunk case explains."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from clperf.model.ids import split_id
from clperf.model.options import DEFAULT_SEARCH_LIMIT
from clperf.model.results import Result
from clperf.reduce.costs import CostModel, causes_restart
from clperf.reduce.sequences import SequenceReduction
from clperf.suites.features import get_features, get_variant
from clperf.verdict.symptoms import (
    get_faulty_function,
    get_sequence_symptom,
    is_delayed_crash,
    is_in_call,
)
from clperf.verdict.transitions import has_reached_driver

MAX_BACKLOG = 200  # Of one symptom.
# Of one symptom and function. A race shrinks badly, so each failure would look like a new defect.
MAX_REDUCTIONS = 8
# What the restarts after candidates may cost: this share of the time so far, and these seconds.
RESTART_TIME_SHARE, RESTART_CREDIT_SECONDS = 0.3, 4.0


class _Explanation(NamedTuple):
    shrunk: Result
    features: frozenset[str]
    functions: set[str | None]  # Before and after shrinking.


@dataclass
class _Job:
    reduction: SequenceReduction
    seconds: float = 0  # In which it has had a batch in flight.
    last_time: float = 0  # Up to which `seconds` counts.
    in_flight: set[str] = field(default_factory=set)
    last_batch: int = 0

    @property
    def causes_restarts(self) -> bool:
        return causes_restart(self.reduction.path[0])


def _get_seed(case_id: str) -> str:
    return split_id(case_id)[1]["seed"]


def _get_failure_key(result: Result) -> Hashable:
    return get_sequence_symptom(result), get_faulty_function(result) if is_in_call(result) else None


class Triage:
    """`on_failure` gets each failure that is not shrunk, with the shrunk case that explains it."""

    def __init__(
        self, costs: CostModel, on_failure: Callable[[Result, Result | None], None]
    ) -> None:
        self._costs, self._on_failure, self._batch_count = costs, on_failure, 0
        # At least two, so that a candidate that hangs does not stop all shrinking.
        self._worker_limit = max(costs.worker_count // 2, 2)
        self._started, self._restart_seconds = monotonic(), 0.0
        # All three are by symptom.
        self._explanations: dict[Hashable, list[_Explanation]] = defaultdict(list)
        self._backlogs: dict[Hashable, list[Result]] = defaultdict(list)
        self._jobs: dict[Hashable, _Job] = {}
        self._reduction_counts: Counter[Hashable] = Counter()
        # The ways in which the cases of each seed that is reduced have failed.
        self._reduced_seeds: dict[str, set[Hashable]] = defaultdict(set)
        self.reduced: list[Result] = []  # The first and the last case of each finished reduction.

    @property
    def is_shrinking(self) -> bool:
        return bool(self._jobs)

    def is_candidate(self, case_id: str) -> bool:
        """Whether the case is a reduced one, rather than a new program."""
        return bool(self._reduced_seeds) and _get_seed(case_id) in self._reduced_seeds

    def is_needed(self, case_id: str) -> bool:
        return any(case_id in job.in_flight for job in self._jobs.values())

    def add_failure(self, result: Result) -> None:
        symptom, function = get_sequence_symptom(result), get_faulty_function(result)
        features = get_features(result.id)
        for shrunk, required_features, functions in self._explanations[symptom]:
            # Shrinking cannot change the variant, so the defect may need it.
            is_located = is_in_call(result) or get_variant(result.id) == get_variant(shrunk.id)
            if is_located and required_features <= features and function in functions:
                self._on_failure(result, shrunk)
                return
        if (
            has_reached_driver(result)
            and not is_delayed_crash(result)
            and self._reduction_counts[symptom, function] < MAX_REDUCTIONS
            and len(self._backlogs[symptom]) < MAX_BACKLOG
        ):
            self._backlogs[symptom].append(result)
        else:
            self._on_failure(result, None)

    def take_candidates(self, count: int) -> list[str]:
        """A reduction has one batch in flight, since its first hit cancels the rest.

        A symptom that has been shrunk before gets every second batch, and new programs the others.
        """
        for symptom, backlog in list(self._backlogs.items()):
            if backlog and symptom not in self._jobs:
                self._start_job(symptom)
        self._batch_count += 1
        postponed = self._list_postponed_symptoms()
        ready = [
            job
            for symptom, job in self._jobs.items()
            if not (job.in_flight or symptom in postponed)
            and (self._batch_count % 2 or not self._explanations[symptom])
        ]
        if (
            not ready
            or sum(bool(job.in_flight) for job in self._jobs.values()) >= self._worker_limit
        ):
            return []
        job = min(ready, key=lambda job: job.last_batch)
        cases = list(islice(job.reduction.candidates, count))
        job.in_flight, job.last_batch, job.last_time = set(cases), self._batch_count, monotonic()
        return cases

    def _list_postponed_symptoms(self) -> list[Hashable]:
        """Reductions that restart workers stay within a budget. When that is short, the least
        shrunk symptom gets it all, so that one reduction finishes before many are half done."""
        symptoms = [symptom for symptom, job in self._jobs.items() if job.causes_restarts]
        available = RESTART_TIME_SHARE * (monotonic() - self._started) - self._restart_seconds
        if available >= 0:
            return []
        symptoms.sort(key=lambda symptom: len(self._explanations[symptom]))
        return symptoms[1:] if available > -RESTART_CREDIT_SECONDS else symptoms

    def _start_job(self, symptom: Hashable) -> None:
        backlog = self._backlogs[symptom]
        failure = min(backlog, key=lambda item: (item.is_intermittent, len(get_features(item.id))))
        backlog.remove(failure)
        self._reduction_counts[symptom, get_faulty_function(failure)] += 1
        self._reduced_seeds[_get_seed(failure.id)].add(_get_failure_key(failure))
        self._jobs[symptom] = _Job(SequenceReduction(failure))
        if not self._jobs[symptom].reduction.candidates:
            self._finish_job(symptom)

    def record_candidate(self, result: Result) -> bool:
        """Whether `result` ended a reduction."""
        if causes_restart(result):
            self._restart_seconds += self._costs.estimate_seconds(result)
        seen = self._reduced_seeds[_get_seed(result.id)]
        if result.failed and (key := _get_failure_key(result)) not in seen:
            seen.add(key)  # Removing one defect's action can uncover another defect.
            self.add_failure(result)
        for symptom, job in self._jobs.items():
            if result.id in job.in_flight:
                job.in_flight.remove(result.id)
                job.seconds, job.last_time = job.seconds + monotonic() - job.last_time, monotonic()
                if job.reduction.record_result(result):
                    job.in_flight.clear()
                if not job.reduction.candidates or job.seconds >= DEFAULT_SEARCH_LIMIT:
                    self._finish_job(symptom)
                    return True
        return False

    def _finish_job(self, symptom: Hashable) -> None:
        reduction = self._jobs.pop(symptom).reduction
        original, *hits = reduction.path
        # Without a hit it did not recur. With candidates left, it may have needless features.
        if hits and not reduction.candidates:
            hits[-1] = shrunk = replace(hits[-1], shrunk_from=original.id)
            functions = {get_faulty_function(original), get_faulty_function(shrunk)}
            explanation = _Explanation(shrunk, get_features(shrunk.id), functions)
            self._explanations[symptom].append(explanation)
        self.reduced += [original, *hits[-1:]]
        for result in self._backlogs.pop(symptom, ()):
            self.add_failure(result)

    def iter_failures(self) -> Iterator[Result]:
        """Those that `on_failure` has not been given."""
        yield from self.reduced
        for job in self._jobs.values():
            original, *hits = job.reduction.path
            yield from (*hits[-1:], original)
        for backlog in self._backlogs.values():
            yield from backlog
