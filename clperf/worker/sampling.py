"""Measures one case in one process, in batches."""

from collections.abc import Callable, Sequence
from itertools import count, pairwise
from statistics import median
from time import perf_counter
from typing import NamedTuple

from msgspec.structs import replace

from clperf._ext.executor import Executor
from clperf.device.bindings import FUNCTIONS
from clperf.device.session import Session
from clperf.model.failures import CaseError, DriverError
from clperf.model.objects import Buffer, Host, Location
from clperf.model.operations import Command, Copy
from clperf.model.program import Program, Queue, make_program
from clperf.model.results import Clock, Result
from clperf.runner.protocol import WorkerConfig
from clperf.worker import clocks
from clperf.worker.attribution import attribute_failure
from clperf.worker.cases import Case
from clperf.worker.harness import Harness
from clperf.worker.instance import Sample

INTERLEAVED_SAMPLES = 4  # The median of fewer ratios follows one disturbed sample.
FEW_SAMPLES, MANY_SAMPLES, MAX_SAMPLES = 2, 6, 100
SLOW_SAMPLE_SECONDS = 0.06  # A transfer that long averages out its own noise.
FEW_CASES = 12
TIME_SLICE_SECONDS = 0.005  # Short, because a busy machine's speed changes within a second.
LONG_PAYLOAD = 16 << 20
# The most bytes and samples of a batch. Its allocations stay in the cache that serves the transfer,
# as those of a loop over one range would: the host's if the device shares its memory, or the GPU's.
SHARED_BATCH_LIMITS, DISCRETE_BATCH_LIMITS = (4 << 20, 10), (16 << 20, 20)
MAX_LEAD_IN = 3  # The commands after host work that still run on cold code and caches.
PROFILING_ONLY_PAYLOAD = 32 << 20  # The microseconds that profiling adds then do not matter.
WARMUP_SIZE = 4096
_DEVICE_COPY = Copy(Location(Buffer("src", 1)), Location(Buffer("dst", 1)), (1, 1, 1))


class BatchPlan(NamedTuple):
    size: int
    lead_in: int  # The first samples of each batch, which are verified and not counted.
    warmup: Program | None  # Runs in their place, where one sample is too long to spare.
    profiling: tuple[bool, ...]  # Of each batch in turn. The first gives the wall times.


def _make_warmup_copy(copy: Copy, index: int) -> Copy:
    src, dst = (
        Location(
            Host(name, WARMUP_SIZE, "pinned")
            if isinstance(end.object, Host)
            else Buffer(name, WARMUP_SIZE)
        )
        for name, end in ((f"warmup_src{index}", copy.src), (f"warmup_dst{index}", copy.dst))
    )
    region = WARMUP_SIZE, 1, 1
    return Copy(src, dst, region, queue=copy.queue, blocking=copy.blocking, flush=copy.flush)


def _make_warmup_program(copies: Sequence[Copy]) -> Program:
    """A small transfer on each queue and in each direction that `copies` use, or else a copy."""
    by_queue_and_direction = {
        (copy.queue, isinstance(copy.src.object, Host), isinstance(copy.dst.object, Host)): copy
        for copy in copies or [_DEVICE_COPY]
    }
    return make_program(map(_make_warmup_copy, by_queue_and_direction.values(), count()))


def plan_batches(program: Program, shared_memory: bool) -> BatchPlan:
    """From the program alone, so that every process and both drivers of a sign-off agree."""
    capacity, max_size = SHARED_BATCH_LIMITS if shared_memory else DISCRETE_BATCH_LIMITS
    size = capacity // max(sum(allocation.size for allocation in program.allocations), 1)
    # Every sample of a cold case needs an eviction, and a GL case has one GL object.
    size = 1 if program.cold or program.gl else max(min(size, max_size), 1)
    lead_in, warmup = min(size // 4, MAX_LEAD_IN), None
    copies = [operation for operation in program.operations if isinstance(operation, Copy)]
    # After the host's work on a sample, a GPU driver's first command takes 20 µs longer.
    if not (lead_in or shared_memory or program.gl) and (copies or program.stays_on_device):
        warmup = _make_warmup_program(copies)
    profiling: tuple[bool, ...] = (False,)
    if program.stays_on_device and not program.is_latency_bound:  # An event leaves latency out.
        profiling = (True,) if program.payload >= PROFILING_ONLY_PAYLOAD else (False, True)
    return BatchPlan(size, lead_in, warmup, profiling)


def _is_in_device_memory(program: Program) -> bool:
    return all(allocation.allocator == "device" for allocation in program.allocations)


def _needs_more_samples(
    config: WorkerConfig, program: Program, counts: list[int], seconds: float
) -> bool:
    """`counts` has the number of counted samples on each kind of queue."""
    if seconds < config.seconds:
        return sum(counts) < MAX_SAMPLES
    # The host's own loops are the same beside either driver, so their pairs show nothing.
    uses_driver = any(isinstance(op, Command) for op in program.operations)
    required_count = max(config.min_sample_count, INTERLEAVED_SAMPLES if config.interleaved else 1)
    if min(counts) < (required_count if uses_driver else 1):
        return True
    if config.interleaved:
        return False
    # Copies are the headline, and are known to fail only now and then.
    copies = _is_in_device_memory(program) and {*map(type, program.operations)} == {Copy}
    if config.case_count <= FEW_CASES or (copies and config.round == 0):
        return min(counts) < MANY_SAMPLES
    return min(counts) < (1 if seconds > SLOW_SAMPLE_SECONDS else FEW_SAMPLES)


def _is_brief(program: Program, shared_memory: bool) -> bool:
    """Brief enough for a switch from another process to show in its time."""
    return program.payload < LONG_PAYLOAD or (program.stays_on_device and not shared_memory)


class _Sampler:
    def __init__(self, harness: Harness, program: Program) -> None:
        self._harness, self._program = harness, program
        self.plan = plan_batches(program, harness.backend.session.shared_memory)
        self.verified: list[Sample] = []  # Those that are not counted too.
        self.counted: dict[bool, list[Sample]] = {
            profiling: [] for profiling in self.plan.profiling
        }
        self.sample_count = 0

    def _run_batch(self, size: int, profiling: bool, warmup: Program | None) -> list[Sample]:
        indices = range(self.sample_count, self.sample_count + size)
        samples = self._harness.run_samples(
            self._program, indices, warmup=warmup, profiling=profiling
        )[-size:]
        self.sample_count += size
        self.verified += samples
        return samples

    def run_batches(self, counted: bool) -> None:
        """One on each kind of queue."""
        plan = self.plan
        for profiling in plan.profiling:
            samples = self._run_batch(plan.size, profiling, plan.warmup)
            if counted:
                self.counted[profiling] += samples[plan.lead_in :]

    def warm_up(self, is_first_round: bool) -> None:
        """Also exercises what the counted batches do not: a profiling queue, and one command twice
        in a row, which a driver might cache."""
        plan = self.plan
        # Only the first queue is warm from the uploads.
        is_replaceable = plan.profiling == (False,) and len(self._program.queues) == 1
        for profiling in (True,) if is_replaceable else plan.profiling:
            self._run_batch(plan.size, profiling, plan.warmup)
        if is_first_round and (plan.size > 1 or plan.warmup):
            self._run_batch(1, profiling=True, warmup=None)

    @property
    def wall_samples(self) -> list[Sample]:
        return self.counted[self.plan.profiling[0]]

    @property
    def event_times(self) -> tuple[float, ...]:
        return tuple(s.event for s in self.counted.get(True, ()) if s.event is not None)

    def select_clock(self) -> tuple[Clock, str | None]:
        if True not in self.counted:
            return "wall", None
        round_trip = measure_round_trip(self._harness.backend.session, profiling=True)
        wall = [sample.wall for sample in self.counted[True]]
        return clocks.choose_clock(wall, self.event_times, round_trip)

    def is_clock_undecided(self) -> bool:
        """One stall of the host in a sample or two must not be held against the device's clock."""
        few = len(self.wall_samples) < MANY_SAMPLES and _is_in_device_memory(self._program)
        return few and bool(self.event_times) and self.select_clock()[0] == "wall"


def measure_round_trip(session: Session, profiling: bool = False) -> float:
    """Seconds to enqueue nothing and wait for it."""
    queue, executor = session.get_queue(0, Queue(), profiling).handle, Executor()
    marker = FUNCTIONS["clEnqueueMarkerWithWaitList"], (queue, 0, None, None)
    timestamps = [executor.append_timestamp()]
    for _ in range(15):
        for function, arguments in (marker, (FUNCTIONS["clFinish"], (queue,))):
            executor.append_call(function, arguments, None, {})
        timestamps.append(executor.append_timestamp())
    executor.run()
    return median(end - start for start, end in pairwise(map(executor.get_time, timestamps))) / 1e9


def measure_case(
    harness: Harness, case: Case, config: WorkerConfig, wait_for_slice: Callable[[], None]
) -> Result:
    """The first batch warms up: it is verified like the rest, and its times are dropped."""
    program, sampler = case.program, _Sampler(harness, case.program)
    shared_memory = harness.backend.session.shared_memory
    rewarm = config.interleaved and not sampler.plan.lead_in and _is_brief(program, shared_memory)
    try:
        wait_for_slice()
        sampler.warm_up(config.round == 0)
        if program.is_query or sampler.verified[0].is_refused:
            return case.make_pass_result(sampler.verified)
        seconds = slice_end = 0.0
        while (
            _needs_more_samples(config, program, [*map(len, sampler.counted.values())], seconds)
            or sampler.is_clock_undecided()
        ):
            if is_new_slice := seconds >= slice_end:
                wait_for_slice()
                slice_end = seconds + TIME_SLICE_SECONDS
            start = perf_counter()
            if is_new_slice and rewarm:
                sampler.run_batches(counted=False)
            sampler.run_batches(counted=True)
            seconds += perf_counter() - start
        return _summarize_samples(case, sampler, harness.backend.session)
    except CaseError as error:
        warmup_names = (
            [a.name for a in sampler.plan.warmup.allocations] if sampler.plan.warmup else []
        )
        if (
            isinstance(error, DriverError)
            and error.mismatch
            and error.mismatch.object in warmup_names
        ):
            return case.make_error_result(error.with_qualifier("in_warmup"), sampler.verified)
        attributed = attribute_failure(harness, program, error, sampler.sample_count)
        return case.make_error_result(attributed, sampler.verified)


def _summarize_samples(case: Case, sampler: _Sampler, session: Session) -> Result:
    samples, event, (clock, fault) = (
        sampler.wall_samples,
        sampler.event_times,
        sampler.select_clock(),
    )
    result = replace(
        case.make_pass_result(sampler.verified),
        wall=(tuple(sample.wall for sample in samples),),
        event=(event,) if event else (),
        clock=clock,
        clock_fault=fault,
    )
    if not samples[0].map_latency:
        return result
    latencies = [sample.map_latency for sample in samples]
    access = min(sample.wall - sample.map_latency for sample in samples)
    zero_copy = clocks.is_zero_copy(
        min(latencies), access, result.payload, measure_round_trip(session)
    )
    return replace(result, map_latency=median(latencies), zero_copy=zero_copy)
