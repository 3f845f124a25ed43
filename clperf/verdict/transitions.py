"""How each case's outcome has changed since the baseline."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from operator import le

from clperf.model.failure_codes import FailureCode
from clperf.model.results import Result
from clperf.model.verdict import Transition
from clperf.suites.features import is_sequence
from clperf.verdict.symptoms import get_sequence_symptom

# Undefined bytes can be right by chance, so one fault's count varies a little between runs.
MISMATCH_GROWTH, MISMATCH_SLACK = 2, 16
# A command that is still running has left these, and how far it had come varies.
_RACE_CODES = (FailureCode.NEVER_WRITTEN, FailureCode.STALE)
# An intermittent failure is fixed after enough runs to expect this many at its old rate.
EXPECTED_FAILURES, DEFAULT_FAILURE_RATE = 5, 0.05
# A known race explains up to this many times its cases, and as many more. Beyond that it is new.
RACE_GROWTH = 3
# A sequence that failed this share of the baseline's runs may well fail all of its reruns.
MIN_FREQUENT_RATE = 1 / 3


def _is_same_mismatch(base: Result, new: Result, same_seed: bool) -> bool:
    before, after = base.mismatch, new.mismatch
    if before is None or after is None:
        return True
    if (before.object, before.level) != (after.object, after.level):
        return False
    if after.count > MISMATCH_GROWTH * before.count + MISMATCH_SLACK:
        return False
    if not same_seed or base.is_intermittent or new.is_intermittent:
        return True
    is_incomplete = new.failure is not None and new.failure.code in _RACE_CODES
    return all(map(le, after.high, before.high)) and (
        is_incomplete or all(map(le, before.low, after.low))
    )


def is_frequent_race(result: Result) -> bool:
    failure_count = sum(item.failure_count for item in result.failures)
    return is_sequence(result.id) and failure_count > MIN_FREQUENT_RATE * result.attempt_count


def _has_become_permanent(base: Result, new: Result) -> bool:
    return base.is_intermittent and not new.is_intermittent and not is_frequent_race(base)


def _is_same_failure(base: Result, new: Result, same_seed: bool) -> bool:
    """An intermittent failure that has become permanent is a different one; the reverse is not."""
    if base.failure is None or new.failure is None or base.status != new.status:
        return False
    if _has_become_permanent(base, new):
        return False
    if (new.leaked_bytes or 0) > MISMATCH_GROWTH * (base.leaked_bytes or 0) + MISMATCH_SLACK:
        return False
    if is_sequence(new.id):
        # Its commands run concurrently, so the timing decides what a missing dependency damages.
        is_timing_dependent = any(
            result.is_intermittent or (result.failure and result.failure.code in _RACE_CODES)
            for result in (base, new)
        )
        if is_timing_dependent or not same_seed:
            return get_sequence_symptom(base) == get_sequence_symptom(new)
    functions = {base.failure.function, new.failure.function} - {None}
    if new.failure.code == FailureCode.UPLOAD_OR_READBACK and len(functions) > 1:
        return False
    signatures = {
        failure.without_intermittence().signature for failure in (base.failure, new.failure)
    }
    return len(signatures) == 1 and _is_same_mismatch(base, new, same_seed)


def is_known_failure(base: Result, new: Result, same_seed: bool) -> bool:
    """Whether `new`'s own failure is one of `base`'s."""
    return any(_is_same_failure(failure, new, same_seed) for failure in base.failures)


def _get_race_symptom(result: Result) -> Hashable:
    """A race that corrupts memory ends in any signal."""
    is_signal = result.failure and result.failure.code == FailureCode.SIGNAL
    return FailureCode.SIGNAL if is_signal else get_sequence_symptom(result)


def _list_race_symptoms(result: Result) -> set[Hashable]:
    return set(map(_get_race_symptom, result.failures))


def _list_signatures(result: Result) -> set[Hashable]:
    failures = (item.failure for item in result.failures if item.failure)
    return {failure.without_intermittence().signature for failure in failures}


def is_race(result: Result) -> bool:
    """Whether it is a sequence that does not fail with one symptom in every run."""
    is_varying = result.is_intermittent or len(_list_race_symptoms(result)) > 1
    return is_varying and is_sequence(result.id)


def count_race_hits(sequences: Collection[Result]) -> tuple[Counter[Hashable], int]:
    """By symptom, how often the races failed in the runs that all the passed sequences had; and
    the number of those runs."""
    passes = (result.attempt_count or 1 for result in sequences if result.status == "pass")
    hits, run_count = Counter[Hashable](), min(passes, default=1)
    for race in (result for result in sequences if result.failure and is_race(result)):
        for failure in race.failures:
            hits[_get_race_symptom(failure)] += min(failure.failure_count or 1, run_count)
    return hits, run_count


def _is_variation(base: Result, new: Result, base_hits: Counter[Hashable]) -> bool:
    """Whether timing may explain how `new` differs from `base`."""
    if new.is_intermittent:
        return True
    if _has_become_permanent(base, new):
        return False
    # Repeats of both that all failed in one way show no variation, so the damage must not grow.
    is_steady = all(r.attempt_count > 1 and not is_race(r) for r in (base, new))
    if is_steady and not _is_same_mismatch(base, new, same_seed=False):
        return False
    # It always fails. The baseline's failure must recur, in other bytes or beside other failures.
    is_varying = bool(new.other_failures or base_hits[_get_race_symptom(new)])
    return is_varying and not _list_signatures(base).isdisjoint(_list_signatures(new))


def _is_within_race(case_count: int, hit_count: int, run_count: int) -> bool:
    return case_count <= RACE_GROWTH * (hit_count / run_count + 1)


def find_moved_races(
    base: Collection[Result], new: Iterable[Result], same_seed: bool
) -> list[Result]:
    """A race fails other sequences in each run, and one sequence in several ways. These are the
    failed sequences of `new` that the races of `base` explain."""
    if not (failures := [r for r in new if r.failure and is_sequence(r.id)]):
        return []
    sequences = {(r.mode, r.id): r for r in base if r.status != "unsupported" and is_sequence(r.id)}
    base_hits, run_count = count_race_hits(sequences.values())
    base_symptoms = set[Hashable]().union(*map(_list_race_symptoms, sequences.values()))
    candidates: list[tuple[Result, set[Hashable]]] = []  # With the symptoms that have changed.
    for result in failures:
        before = sequences.get((result.mode, result.id))
        is_changed = before and classify_transition(before, result, same_seed) == "new_failure"
        if before and is_changed and _is_variation(before, result, base_hits):
            symptoms = _list_race_symptoms(result) - _list_race_symptoms(before)
            # The baseline may have missed a failed sequence's other outcomes: by running it once,
            # or, if the driver has races, because they are rarer than the known one.
            is_mostly_known = base_hits and _get_race_symptom(result) not in symptoms
            may_be_missed = before.failed and (before.attempt_count <= 1 or is_mostly_known)
            if symptoms.issubset(base_symptoms if may_be_missed else base_hits):
                candidates.append((result, symptoms or {_get_race_symptom(result)}))
    counts = Counter(symptom for _, symptoms in candidates for symptom in symptoms)
    return [
        result
        for result, symptoms in candidates
        if all(_is_within_race(counts[item], base_hits[item], run_count) for item in symptoms)
    ]


def find_missed_races(base: Collection[Result], new: Iterable[Result]) -> list[Result]:
    """The passed sequences of `new` that failed their only run in `base` as its races do. They
    are no evidence of a fix."""
    failures = [r for r in base if r.failure and r.attempt_count <= 1 and is_sequence(r.id)]
    if not failures:
        return []
    base_hits, run_count = count_race_hits([r for r in base if is_sequence(r.id)])
    symptoms = {(result.mode, result.id): _get_race_symptom(result) for result in failures}
    passes = [
        (result, symptom)
        for result in new
        if result.status == "pass" and base_hits[symptom := symptoms.get((result.mode, result.id))]
    ]
    counts = Counter(symptom for _, symptom in passes)
    return [r for r, item in passes if _is_within_race(counts[item], base_hits[item], run_count)]


def _is_fixed(base: Result, new: Result) -> bool:
    """`base` failed and `new` passed."""
    if new.notes and base.workload != new.workload:
        return False  # Workload version 1 failed the other readings, which are now notes.
    rate = base.failure_count / base.attempt_count if base.attempt_count else DEFAULT_FAILURE_RATE
    return not base.is_intermittent or new.attempt_count * rate >= EXPECTED_FAILURES


def has_reached_driver(result: Result) -> bool:
    """False where the case did not run, so that two like failures show nothing of the driver."""
    failure = result.failure
    return failure is None or (
        failure.qualifier != "at_startup" and failure.code != FailureCode.INTERNAL_ERROR
    )


def classify_transition(base: Result | None, new: Result, same_seed: bool) -> Transition:
    """`base` is None where the baseline lacks the case."""
    if new.failed:
        is_known = base and all(is_known_failure(base, item, same_seed) for item in new.failures)
        return "known_failure" if is_known else "new_failure"
    if base is None or base.status == "unsupported":
        return "gained_coverage" if new.status == "pass" else "unchanged"
    if new.status == "unsupported":
        return "lost_coverage"
    return "fixed" if base.failed and _is_fixed(base, new) else "unchanged"
