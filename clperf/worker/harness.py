"""Runs batches of samples: loads and poisons them all, runs them back to back, verifies them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from clperf._ext.executor import Executor
from clperf._ext.pattern import Content
from clperf.device.session import EVICTION_SIZE
from clperf.lowering.lower import lower_program
from clperf.lowering.steps import Steps
from clperf.model.control import Refused
from clperf.model.failures import ApiError, CaseError, DriverError
from clperf.model.objects import Host
from clperf.model.program import Program
from clperf.oracle.expected import Expectation, get_read_ulps
from clperf.oracle.verifier import Verifier
from clperf.runner import limits
from clperf.worker.backend import Backend
from clperf.worker.instance import Instance, Sample
from clperf.worker.readings import ReadingSearch

HOST_POOL_BYTES = 48 << 20  # Sequences share their host memory, since pinning it takes long.


class Member(NamedTuple):
    """One sample of a batch."""

    program: Program
    steps: Steps
    expectation: Expectation
    sample_index: int


def _can_corrupt_memory(program: Program, error: CaseError) -> bool:
    return isinstance(error, DriverError) and any(
        isinstance(op, Refused) and op.can_corrupt_memory for op in program.operations
    )


class Harness:
    def __init__(self, backend: Backend, seed: int, timed: bool) -> None:
        self.backend, self._timed = backend, timed
        read_ulps = get_read_ulps(backend.session.embedded)
        self.oracle = backend.oracle_type(seed, specials=not timed, read_ulps=read_ulps)
        self.is_broken = False  # The context takes no more commands.
        self._abandoned: object = None  # Memory that a broken context may still use.
        self.readings = ReadingSearch()
        self._lowered: tuple[Program, Steps] | None = None
        self._admitted_program: Program | None = None
        self._required_bytes = 0

    def lower_case(self, program: Program) -> tuple[Program, Steps]:
        """The program as the backend runs it, and its steps, which all of its samples share."""
        program = self.backend.prepare_program(program)
        if not self._lowered or self._lowered[0] is not program:
            shared_memory = self.backend.session.shared_memory
            timed = self._timed and not program.owns_objects
            self._lowered = program, lower_program(program, shared_memory, timed)
        return self._lowered

    def run_samples(
        self,
        program: Program,
        sample_indices: Sequence[int] = (0,),
        *,
        warmup: Program | None = None,
        profiling: bool = False,
        deferred: Collection[str] = (),
    ) -> list[Sample]:
        """Raises CaseError. Each index keys the data of one sample. `warmup` runs just before
        them, and its sample comes first. The caller must verify `deferred` allocations later."""
        if limits.get_limits():
            deferred = ()  # The next case may have to release them.
            self._require_process_memory(program, len(sample_indices))

        def run_reading(reading: Program) -> list[Sample]:
            prepared, steps = self.lower_case(reading)
            plans = [(prepared, steps, index) for index in sample_indices]
            if warmup:
                shared_memory = self.backend.session.shared_memory
                plans.insert(
                    0, (warmup, lower_program(warmup, shared_memory, True), sample_indices[0])
                )
            members = [Member(p, s, self.oracle.compute_expected(p, n), n) for p, s, n in plans]
            return self.run_batch(members, profiling, deferred)

        try:
            return self.readings.run_program(program, run_reading)
        except CaseError as caught:
            error = caught.with_traceback(None)  # Its frames would keep host memory alive.
        except MemoryError:
            if not (shortage := limits.find_shortage(self._required_bytes, force=True)):
                raise
            error = shortage
        self.release_all()
        if error.failure and error.failure.error in limits.ALLOCATION_ERRORS:
            # A driver may keep a second copy of each object. With room for that, the error stands.
            error = limits.find_shortage(2 * self._required_bytes) or error
        raise self.backend.annotate_error(error)

    def run_batch(
        self, members: Sequence[Member], profiling: bool = False, deferred: Collection[str] = ()
    ) -> list[Sample]:
        """After a CaseError, the caller must release all allocations before another case."""
        # From the end, so that a case's samples keep their indices with or without a warm-up.
        indices = range(len(members))[::-1]
        self.reserve_allocations([member.program for member in members], indices)
        *_, samples = self.iter_stages(members, indices, profiling, deferred)
        return samples

    def reserve_allocations(self, programs: Sequence[Program], indices: Sequence[int]) -> None:
        """Each program's index distinguishes its allocations from those of the others."""
        owns_objects = programs[-1].owns_objects
        pooled = [
            (allocation, index)
            for program, index in zip(programs, indices, strict=True)
            for allocation in program.allocations
            if (isinstance(allocation, Host) if owns_objects else allocation.allocator != "gl")
        ]
        self.backend.session.retain_memory_blocks(programs[-1].allocations)
        self.backend.pool.reserve_allocations(pooled, HOST_POOL_BYTES * owns_objects)

    def iter_stages(
        self,
        members: Sequence[Member],
        indices: Sequence[int],
        profiling: bool = False,
        deferred: Collection[str] = (),
    ) -> Iterator[list[Sample]]:
        """Yields where other batches may take a turn, and the samples last. Raises CaseError."""
        backend, executor = self.backend, Executor()
        instances = []
        for (program, steps, expectation, sample), index in zip(members, indices, strict=True):
            verifier = Verifier(partial(self._get_earlier_contents, program, sample, len(members)))
            instances.append(
                Instance(backend, program, steps, expectation, verifier, index, profiling)
            )
        try:
            for instance in instances:
                instance.run_setup()
            yield []
            for instance in instances:
                instance.append_body(executor)
            yield []
            if self._timed:
                backend.session.finish_queues()
            self._run_bodies(executor, instances)
            # Host memory first, and the last sample's first: a driver that returned early must
            # get no other call in which to catch up.
            for on_host in (True, False):
                for instance in reversed(instances):
                    instance.verify_allocations(
                        step
                        for step in instance.steps.verification
                        if isinstance(step.allocation, Host) == on_host
                        and step.allocation.name not in deferred
                    )
                yield []
        except CaseError as error:
            self._recover_from_error(error, executor, instances)
            raise
        for instance in instances:
            instance.release_variables()
        yield [instance.make_sample(executor) for instance in instances]

    def _recover_from_error(
        self, error: CaseError, executor: Executor, instances: Sequence[Instance]
    ) -> None:
        if isinstance(error, DriverError):
            error.verified_bytes = sum([instance.verified_bytes for instance in instances])
        program = instances[-1].program
        is_interrupted = program.owns_objects and executor.completed_count < len(executor)
        if is_interrupted and error.failure and error.failure.is_refused_command:
            with suppress(DriverError):
                instances[-1].unwind_body()
                is_interrupted = False
        if is_interrupted or _can_corrupt_memory(program, error):
            # User events, maps, threads or the heap are in any state: no call is safe.
            self.is_broken, self._abandoned = True, (executor, instances)
            return
        # Commands in flight may still use the instances' memory.
        with suppress(ApiError):
            self.backend.session.finish_queues()
            for instance in instances:
                instance.release_variables()

    def _run_bodies(self, executor: Executor, instances: Sequence[Instance]) -> None:
        try:
            executor.run()
            for instance in instances:
                instance.verify_answers()
        except CaseError as error:
            for instance in instances:
                if not instance.program.owns_objects:
                    instance.undo_calls()
            if isinstance(error, DriverError) and not error.failure.function:
                raise error.with_function(instances[-1].first_command) from None
            raise

    def _get_earlier_contents(
        self, program: Program, sample_index: int, batch_size: int, name: str
    ) -> Iterator[Content]:
        """What the previous sample wrote, and the previous one in the same allocations."""
        for index in {sample_index - 1, sample_index - batch_size}:
            if index >= 0:
                yield self.oracle.compute_expected(program, index).states[name].after

    def _require_process_memory(self, program: Program, sample_count: int) -> None:
        """Before a case's first sample: an abort at the limit cannot be told from a crash."""
        if program is self._admitted_program:
            return
        required = self.backend.require_program(program) * sample_count
        required += self.backend.get_library_bytes(program) + 2 * EVICTION_SIZE * program.cold
        self._required_bytes = required
        if limits.find_shortage(required):
            self.release_all()
            if shortage := limits.find_shortage(required):
                raise shortage
        self._admitted_program = program

    def release_all(self) -> None:
        """So that the next case runs as it would alone."""
        if self._abandoned:
            return
        try:
            self.backend.release_all()
        except ApiError:
            self.is_broken = True
