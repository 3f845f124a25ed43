"""The sequential test: undecided cases get more rounds, in stages.

A case stops early only on much stronger evidence than the final stage requires, so that the
repeated testing barely raises the error rate.
"""

import time
from collections.abc import Callable, Container, Sequence

from msgspec.structs import replace

from clperf.model.options import MAX_COUNT
from clperf.model.results import Result, ResultFile, Run, get_case_key
from clperf.model.rounds import MIN_SETTLED_SAMPLES, join_rounds
from clperf.model.verdict import Comparison, Verdict
from clperf.verdict.controls import is_control

BASELINE_ROUNDS = 12  # A baseline is taken once, and its noise is in every later comparison.
FIRST_ROUNDS = 5
# In each of those rounds. Samples cost less than a second stage's processes and pinning.
FIRST_SAMPLE_COUNT = MIN_SETTLED_SAMPLES // FIRST_ROUNDS
PRIORITY_ROUNDS = 20  # A case that has priority gets this many before the others get more.
BUDGET_SECONDS = {"quick": 15.0, "default": 30.0, "full": 30.0}


def add_rounds(file: ResultFile, additional: ResultFile) -> ResultFile:
    """`additional` is a later run of some of the file's timed cases, on the same devices."""
    later = {get_case_key(result): result for result in additional.results}

    def join_result(result: Result) -> Result:
        extra = later.get(get_case_key(result))
        if extra is None:
            return result
        # Of two failures the first is kept, and wrong data must not hide behind a waived refusal.
        both = sorted((result, extra), key=lambda result: result.status != "wrong")
        return replace(join_rounds(both), run=result.run)

    ended = max(run.started + run.seconds for run in additional.runs)
    stopped = any(run.interrupted for run in additional.runs)
    added = max(run.settings.rounds for run in additional.runs)

    def extend_run(run: Run) -> Run:
        return replace(
            run,
            seconds=ended - run.started,
            interrupted=run.interrupted or stopped,
            settings=replace(run.settings, rounds=run.settings.rounds + added),
        )

    runs = (extend_run(run) if run.mode == "run" else run for run in file.runs)
    return replace(file, runs=tuple(runs), results=tuple(map(join_result, file.results)))


def _is_likely_regression(comparison: Comparison) -> bool:
    return comparison.ratio < 1 / (1 + comparison.tolerance) and (comparison.high or 1) < 1


def _select_next_cases(
    verdict: Verdict, blocking_ids: Container[str], with_controls: bool
) -> list[Comparison]:
    """Empty once the sign-off is decided: every case is, or one is certainly slower."""
    regressions = {id(f.result) for f in verdict.findings if f.kind == "regression" and f.blocks}
    if any(c.settled and id(c.new) in regressions for c in verdict.comparisons):
        return []
    undecided = [comparison for comparison in verdict.comparisons if not comparison.settled]
    eligible = [c for c in undecided if len(c.new.wall) < PRIORITY_ROUNDS]
    selected = (
        list(filter(_is_likely_regression, eligible))
        or [comparison for comparison in eligible if comparison.new.id in blocking_ids]
        or undecided
    )
    # Controls must be measured over the same period as the cases.
    controls = (c for c in verdict.comparisons if not c.gated and is_control(c.new))
    return [*selected, *controls] if selected and with_controls else selected


def run_sequential_test(
    measure: Callable[[Sequence[str], int], Verdict],
    cases: Sequence[str],
    rounds: int = FIRST_ROUNDS,
    budget: float = BUDGET_SECONDS["default"],
    clock: Callable[[], float] = time.monotonic,
    interleaved: bool = False,
) -> Verdict:
    """`measure` adds rounds of some cases, and evaluates all results so far."""
    started = clock()
    verdict = measure(cases, rounds)
    deadline = clock() + budget
    # The seconds that a round took, of each set of cases. A subset takes no longer.
    costs = [({c.new.id for c in verdict.comparisons}, (clock() - started) / rounds)]
    available = MAX_COUNT - rounds
    # A case keeps its priority until it is settled: to stop at its first pass would favour passes.
    blocking_ids: set[str] = set()
    while True:
        blocking_ids.update(c.new.id for c in verdict.comparisons if c.blocks)
        if not (selected := _select_next_cases(verdict, blocking_ids, not interleaved)):
            break
        cases = list(dict.fromkeys(comparison.new.id for comparison in selected))
        round_seconds = next(seconds for ids, seconds in reversed(costs) if ids.issuperset(cases))
        # The controls have the rounds of every stage, which may be far more than any case has.
        taken, started = max(len(c.new.wall) for c in selected if not c.settled), clock()
        budget_rounds = (deadline - started) / max(round_seconds, 1e-9)
        if (rounds := int(min(max(taken // 2, FIRST_ROUNDS), available, budget_rounds))) < 1:
            break
        verdict = measure(cases, rounds)
        available -= rounds
        costs.append((set(cases), (clock() - started) / rounds))
    return verdict
