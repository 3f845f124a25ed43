"""Checks cases that share allocations, and finds which case a failure is of."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from clperf.model.failures import CaseError, DriverError
from clperf.model.objects import Allocation
from clperf.model.operations import Copy
from clperf.model.program import Program
from clperf.model.results import Result
from clperf.oracle.readings import list_other_readings
from clperf.runner import limits
from clperf.worker.attribution import RERUN_SAMPLE, attribute_failure
from clperf.worker.cases import Case
from clperf.worker.groups import MAX_GROUP_SIZE, Entry, Outcome, can_join_group, run_group
from clperf.worker.harness import Harness

SAMPLES_PER_ATTEMPT = 1000  # More than its reruns and probes take.


def _get_copy_sources(program: Program) -> set[Allocation]:
    """The pooled device allocations that it only reads, if it consists of copies."""
    copies = [operation for operation in program.operations if isinstance(operation, Copy)]
    if program.owns_objects or len(copies) < len(program.operations):
        return set()
    sources: set[Allocation] = {
        root for copy in copies if (root := copy.src.root).allocator == "device"
    }
    return sources.difference([copy.dst.root for copy in copies])


class Reporter(NamedTuple):
    report_start: Callable[..., None]  # Takes the cases that start together.
    report_position: Callable[[int], None]  # Takes the position among those of the one that runs.
    report_result: Callable[[Result], None]


@dataclass
class _Pipeline:
    """Runs cases one after another, on allocations that no other pipeline uses."""

    pool_index: int
    pending: deque[tuple[Case, set[Allocation]]] = field(default_factory=deque)  # With its sources.
    # Right so far, with `deferred` still to be verified.
    held: list[tuple[Case, Result]] = field(default_factory=list)
    deferred: set[str] = field(default_factory=set)

    def take_case(self, can_defer: bool) -> tuple[Case, Entry]:
        """A source that the next case also only reads is verified once, after both."""
        case, sources = self.pending.popleft()
        shared = sources & self.pending[0][1] if can_defer and self.pending else ()
        return case, Entry(case.program, self.pool_index, {source.name for source in shared})


class _Failure(NamedTuple):
    case: Case
    error: CaseError
    held: list[Case]  # These and `deferred` are its pipeline's.
    deferred: set[str]


class _Checker:
    def __init__(self, harness: Harness, attempt: int, reporter: Reporter) -> None:
        self._harness, self._reporter = harness, reporter
        self._sample_index = -attempt * SAMPLES_PER_ATTEMPT  # Negative: no sample precedes it.
        self._failures: list[_Failure] = []
        self._passes: list[tuple[Case, Result]] = []  # Those of the current group, unreported.
        self._has_retried_passes = False

    def check_chains(self, chains: Iterator[Iterable[Case]], pipeline_count: int) -> None:
        """Each pipeline takes a whole chain at a time."""
        pipelines = [_Pipeline(index) for index in range(pipeline_count)]
        is_grouped = pipeline_count > 1
        while not self._harness.is_broken:
            for pipeline in pipelines:
                if not pipeline.pending:
                    pipeline.pending += (
                        (c, _get_copy_sources(c.program)) for c in next(chains, ())
                    )
            if not (active := [pipeline for pipeline in pipelines if pipeline.pending]):
                return
            self._advance_pipelines(active, is_grouped)
            # A rerun releases all allocations, so the other pipelines' sources are verified first.
            if self._failures and (active := [pipeline for pipeline in pipelines if pipeline.held]):
                self._advance_pipelines(active, is_grouped)
            while self._failures:
                for result in self._explain_failure(self._failures.pop(0), is_grouped):
                    self._reporter.report_result(result)
            for _, result in self._passes:
                self._reporter.report_result(result)
            self._passes, self._has_retried_passes = [], False

    def _run_alone(self, entry: Entry) -> Outcome:
        try:
            indices = [self._sample_index]
            return self._harness.run_samples(entry.program, indices, deferred=entry.deferred)
        except CaseError as error:
            return error.with_traceback(None)

    def _advance_pipelines(self, pipelines: Sequence[_Pipeline], is_grouped: bool) -> None:
        reporter = self._reporter
        cases, entries = zip(
            *[pipeline.take_case(not self._failures) for pipeline in pipelines], strict=True
        )
        reporter.report_start(*cases)
        if is_grouped:
            outcomes = run_group(
                self._harness, entries, self._sample_index, reporter.report_position
            )
        else:
            outcomes = list(map(self._run_alone, entries))
        for pipeline, case, entry, outcome in zip(pipelines, cases, entries, outcomes, strict=True):
            if isinstance(outcome, CaseError):
                held = [earlier for earlier, _ in pipeline.held]
                self._failures.append(_Failure(case, outcome, held, pipeline.deferred))
            else:
                pipeline.held.append((case, case.make_pass_result(outcome)))
                pipeline.deferred.update(entry.deferred)
                if entry.deferred:
                    continue
                self._passes += pipeline.held
            pipeline.held, pipeline.deferred = [], set()

    def _rerun_case(self, case: Case, *sample_indices: int) -> Result:
        """Alone, with the data of each index in turn, until it fails."""
        harness, samples = self._harness, []
        self._reporter.report_start(case)
        for index in sample_indices:
            harness.release_all()
            try:
                samples = harness.run_samples(case.program, [index])
            except CaseError as error:
                attributed = attribute_failure(harness, case.program, error, index)
                return case.make_error_result(attributed)
        return case.make_pass_result(samples)

    def _has_harmful_pass(self) -> bool:
        """A case that damages other objects may pass in a group, and fail when they are its own."""
        if not self._has_retried_passes:
            self._passes = [(c, self._rerun_case(c, self._sample_index)) for c, _ in self._passes]
            self._has_retried_passes = True
        return any(result.mismatch for _, result in self._passes)

    def _explain_failure(self, failure: _Failure, is_grouped: bool) -> list[Result]:
        (case, error, held, deferred), index = failure, self._sample_index
        if self._harness.is_broken or (error.status == "unsupported" and not held):
            return [case.make_error_result(error)]
        results = [self._rerun_case(earlier, index) for earlier in held]
        if is_grouped and list_other_readings(case.program):  # A group tries no other reading.
            rerun = self._rerun_case(case, index)
            if rerun.status == "pass" and self._harness.readings.has_other_reading(case.program):
                return [*results, rerun]
        # The original data keeps the report reproducible from the ID and the seed.
        rerun = self._rerun_case(case, index, index + RERUN_SAMPLE)
        damaged = {result.mismatch.object for result in results if result.mismatch} & deferred
        if rerun.status == "pass" and isinstance(error, DriverError):
            mismatch = error.mismatch
            if not (mismatch and (mismatch.object in damaged or self._has_harmful_pass())):
                rerun = case.make_error_result(error.with_qualifier("intermittent"))
        return [*results, rerun]


def check_cases(
    harness: Harness,
    cases: Sequence[Case],
    attempt: int,
    reporter: Reporter,
    can_group: bool = False,
) -> None:
    """Stops early if the context breaks; the cases that did not finish must be run elsewhere."""
    checker, small, others = _Checker(harness, attempt, reporter), list[Case](), list[Case]()
    if can_group and len(cases) > MAX_GROUP_SIZE and not limits.get_limits():
        for case in cases:
            (small if can_join_group(case.program) else others).append(case)
        chains = (chain for _, chain in groupby(small, lambda case: case.program.allocations))
        checker.check_chains(chains, MAX_GROUP_SIZE)
        cases = others
    checker.check_chains(iter([cases]), 1)
