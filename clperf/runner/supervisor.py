"""Hands cases to workers. A worker that dies or hangs costs the case in flight, and no other."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Protocol

from msgspec.structs import replace

from clperf.model.errors import CannotRun, UsageError
from clperf.model.failure_codes import Failure
from clperf.model.failures import ApiError, CrashError, DriverError, HangError, UnsupportedError
from clperf.model.results import Result
from clperf.runner import limits
from clperf.runner.batches import BatchQueue, get_isolation_class
from clperf.runner.failed_groups import FailedGroups
from clperf.runner.fork_server import ForkServer
from clperf.runner.process import Inbox, Process, count_usable_cores, make_worker_environment
from clperf.runner.protocol import (
    Batch,
    DeviceList,
    FromWorker,
    Ready,
    StartupFailed,
    TimeSlice,
    Update,
    WorkerConfig,
)
from clperf.runner.stalls import POLL_SECONDS, Stall, StallDetector
from clperf.suites.features import is_sequence

START_SECONDS = 60.0
CRASH_CONFIRMATIONS = 8  # After these, only the first crash of each kind is run again alone.
MAX_PROCESSES_PER_WORKER = 2  # With its spares.
MAX_STREAM_BATCHES = 4000  # Of one process, so that a driver's leak cannot exhaust memory.


class CaseStream(Protocol):
    """Cases that depend on the results so far."""

    def take_cases(self) -> list[str]:
        """The next batch, which is never empty."""

    def is_needed(self, case_id: str) -> bool:
        """Asked of a case whose worker ended before it ran. If not, it gets no result."""

    def is_finished(self) -> bool: ...

    def record_result(self, result: Result) -> None: ...


@dataclass
class _WorkerState:
    deadline: float
    has_listed_devices: bool = False
    ready: bool = False
    assigned: dict[str, None] = field(default_factory=dict)
    batch: Batch = field(default_factory=lambda: Batch([]))  # The last that it was given.
    isolation_class: str | None = None  # Of `batch`.
    running: list[str] = field(default_factory=list)
    position: int = 0  # In a group, of the case that had its turn at the last poll.
    batch_count: int = 0
    stall: Stall | None = None  # Of `running`, from the first poll that sees it.
    first_case: str | None = None  # The first that it started.
    # A case to run first and alone, with the crash that it caused in another worker.
    rerun: tuple[str, DriverError] | None = None


def _merge_rerun(worker: _WorkerState, config: WorkerConfig, result: Result) -> Result:
    """A crash stands even if the case passes alone: a case before it may have caused it."""
    rerun, worker.rerun = worker.rerun, None
    if not rerun:
        return result
    error = rerun[1].with_qualifier("intermittent") if result.status == "pass" else rerun[1]
    return error.apply_to(config.make_blank_result(result.id))


class Supervisor:
    """A context manager: no worker outlives a `with` block, of which there may be several."""

    def __init__(
        self, timed: bool, timeout: float, env: Mapping[str, str], uses_forks: bool = False
    ) -> None:
        self._timed, self._timeout, self._env = timed, timeout, env
        self._inbox: Inbox = SimpleQueue()
        self._workers: dict[Process, _WorkerState] = {}
        self._fork_server: ForkServer | None = None
        # A check's first workers start sooner if spawned: they load drivers while they import.
        self._uses_forks = timed or uses_forks
        self._exiting: set[Process] = set()  # Killed, and still releasing the device.
        self._pending, self._failed_groups = BatchQueue(), FailedGroups()
        self._stream: CaseStream | None = None
        self._stall_detector, self._next_poll = StallDetector(timeout), 0.0
        self._confirmed_crashes: Counter[tuple[str | None, Failure]] = Counter()  # By class.
        self.formats: dict[str, tuple[str, ...]] = {}  # Of each device that has been used.

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_workers()
        self._stall_detector = StallDetector(self._timeout)  # For another device, perhaps.
        if self._fork_server:
            self._fork_server.stop()
            self._fork_server = None

    def stop_workers(self) -> None:
        for process in self._workers:
            process.kill()
        self._exiting.update(self._workers)
        self._workers.clear()
        self._wait_for_exits()

    def _wait_for_exits(self) -> None:
        while self._exiting:
            self._exiting.pop().stop()

    def start_workers(self, worker_count: int) -> None:
        """Workers take a while to load a driver, so start them before the config is known."""
        while len(self._workers) < worker_count:
            env = make_worker_environment(self._timed, self._env)
            if self._uses_forks and not self._fork_server:
                self._fork_server = ForkServer(env)
            process = Process(self._inbox, env, self._fork_server)
            self._workers[process] = _WorkerState(monotonic() + max(START_SECONDS, self._timeout))

    def _receive_message(self) -> tuple[Process, FromWorker | DriverError]:
        while True:
            earliest = min(self._workers, key=lambda process: self._workers[process].deadline)
            remaining = self._workers[earliest].deadline - monotonic()
            if remaining <= 0 and self._inbox.empty():
                return earliest, earliest.make_hang_error(self._timeout)
            if not self._timed and (hang := self._poll_workers()):
                return hang
            interval = 3600 if self._timed else POLL_SECONDS
            try:
                process, message = self._inbox.get(timeout=min(max(remaining, 0), interval))
            except Empty:
                continue
            if process in self._workers:
                return process, message or process.make_crash_error()
            if message is None and process in self._exiting:
                self._exiting.remove(process)
                process.stop()

    def _poll_workers(self) -> tuple[Process, HangError] | None:
        if monotonic() < self._next_poll or not self._inbox.empty():
            return None
        self._next_poll = monotonic() + POLL_SECONDS
        for process, worker in self._workers.items():
            if worker.stall and self._stall_detector.poll_process(process, worker.stall):
                remark = "an earlier case hung too" if self._stall_detector.hung_functions else ""
                return process, process.make_hang_error(worker.stall.seconds, remark)
            if not worker.stall and worker.running and is_sequence(worker.running[0]):
                worker.stall = Stall()
            if len(worker.running) > 1 and (position := process.read_position()) != worker.position:
                worker.position, worker.deadline = position, monotonic() + self._timeout
        return None

    def discover_devices(self) -> DeviceList:
        self.start_workers(1)
        process, message = self._receive_message()
        if not isinstance(message, DeviceList):
            raise CannotRun(f"could not list the OpenCL devices: {message}{limits.format_limits()}")
        if message.layer_errors:
            raise UsageError("; ".join(message.layer_errors))
        if message.driver_errors and not any(device.named for device in message.devices):
            raise UsageError("; ".join(message.driver_errors))
        if not message.devices and limits.get_limits():
            raise CannotRun(f"no OpenCL device found{limits.format_limits()}")
        self._workers[process].has_listed_devices = True
        return message

    def run_cases(
        self,
        config: WorkerConfig,
        cases: Sequence[str],
        on_result: Callable[[Result], None],
        on_start: Callable[[str], None],
        attempts: range = range(1),
    ) -> Iterator[str]:
        """Run the cases in fresh processes, but for any that cannot run beside other workers.

        With `config.interleaved` it pauses the worker before each slice and yields its case.
        """
        self._pending, self._stream = BatchQueue(cases, config.worker_count, attempts), None
        yield from self._supervise_workers(config, on_result, on_start)

    def run_stream(self, config: WorkerConfig, stream: CaseStream) -> None:
        """Once `stream` is finished only the running cases go on, since one may have hung."""
        self._pending, self._stream = BatchQueue(), stream
        list(self._supervise_workers(config, stream.record_result, lambda _: None))

    def _has_work(self) -> bool:
        """Whether there are cases that no worker has been given."""
        if self._stream:
            return not self._stream.is_finished()
        return bool(self._pending.list_classes())

    def _supervise_workers(
        self,
        config: WorkerConfig,
        on_result: Callable[[Result], None],
        on_start: Callable[[str], None],
    ) -> Iterator[str]:
        self._failed_groups = FailedGroups()
        self.start_workers(config.worker_count)
        for process, worker in self._workers.items():
            worker.deadline = monotonic() + max(START_SECONDS, self._timeout)
            if worker.has_listed_devices:
                process.send(config)
        while True:
            process, message = self._receive_message()
            worker = self._workers[process]
            if isinstance(message, DeviceList):
                process.send(config)
                continue
            if isinstance(message, TimeSlice):
                remaining = worker.deadline - monotonic()
                with process.pause_temporarily():
                    yield worker.running[0]
                worker.deadline = monotonic() + remaining
                process.send(message)
                continue
            if isinstance(message, StartupFailed) and config.interleaved and not worker.rerun:
                break  # A device in exclusive mode takes one process at a time.
            if isinstance(message, Ready):
                self.formats[config.device.key], worker.ready = message.formats, True
            elif isinstance(message, Update):
                results = self._record_update(config, worker, message)
                for result in self._failed_groups.filter_results(results):
                    on_result(result)
                if worker.running:
                    worker.first_case = worker.first_case or worker.running[0]
                    on_start(worker.running[0])
                    if not (self._stream and message.results and self._stream.is_finished()):
                        continue
            else:
                results = self._record_worker_failure(config, process, message)
                for result in self._failed_groups.filter_results(results):
                    on_result(result)
            is_idle = isinstance(message, Update) and not (message.retiring or message.running)
            if isinstance(message, Ready) or is_idle:
                self._assign_batch(process, config)
            else:
                self._replace_worker(process, config)
            is_busy = any(state.assigned or state.rerun for state in self._workers.values())
            if not (is_busy or (self._workers and self._has_work())):
                break
        self.stop_workers()

    def _record_update(
        self, config: WorkerConfig, worker: _WorkerState, update: Update
    ) -> Iterator[Result]:
        if worker.stall:
            self._stall_detector.record_survival(worker.stall)
        worker.running, worker.deadline = update.running, monotonic() + self._timeout
        worker.stall = None
        for result in update.results:
            del worker.assigned[result.id]
            yield _merge_rerun(worker, config, result)
        for case in update.postponed:
            del worker.assigned[case]
            if worker.rerun:  # Its crash stands, though it could not run again.
                yield _merge_rerun(worker, config, config.make_blank_result(case))
            elif self._stream:
                error = UnsupportedError("it is too large to run beside other workers")
                yield error.apply_to(config.make_blank_result(case))

    def _is_reusable(self, worker: _WorkerState) -> bool:
        if self._stream:
            return worker.batch_count < MAX_STREAM_BATCHES
        classes = self._pending.list_classes()
        return not (worker.isolation_class and classes) or worker.isolation_class in classes

    def _take_batch(self, worker: _WorkerState) -> Batch:
        """The classes run side by side, so that one's restarts and hangs overlap other work."""
        if not self._stream:
            busy = [state.isolation_class for state in self._workers.values() if state.assigned]
            classes = self._pending.list_classes()
            return self._pending.take_batch(worker.isolation_class or min(classes, key=busy.count))
        needed = list(filter(self._stream.is_needed, self._pending.drain_cases()))
        return Batch(needed or self._stream.take_cases())

    def _assign_batch(self, process: Process, config: WorkerConfig) -> None:
        worker = self._workers[process]
        if not self._is_reusable(worker):
            self._replace_worker(process, config)
            return
        worker.deadline = float("inf")
        busy_count = sum(bool(state.assigned) for state in self._workers.values())
        if worker.rerun:
            batch = Batch([worker.rerun[0]], worker.batch.attempt)
        elif self._has_work() and busy_count < config.worker_count:
            batch = self._take_batch(worker)
        else:
            return
        worker.batch_count += 1
        worker.assigned, worker.batch = dict.fromkeys(batch.cases), batch
        worker.isolation_class = get_isolation_class(batch.cases[0])
        worker.deadline = monotonic() + max(START_SECONDS, self._timeout)
        process.send(batch)

    def _needs_rerun(self, worker: _WorkerState, case: str, error: DriverError) -> bool:
        if not isinstance(error, CrashError):
            return False  # A hang takes too long to repeat.
        confirmed, key = self._confirmed_crashes, (worker.isolation_class, error.failure)
        if worker.first_case in (case, None):  # It has run alone.
            confirmed[key] += 1
            return False
        # A rerun costs a process, and one bug can crash hundreds of cases.
        is_familiar = error.failure.function and confirmed[key]
        return not is_familiar or confirmed.total() < CRASH_CONFIRMATIONS

    def _record_worker_failure(
        self, config: WorkerConfig, process: Process, failure: StartupFailed | DriverError
    ) -> Iterator[Result]:
        """The results of a worker's failure. Sets `worker.rerun` to what its successor must run."""
        worker = self._workers[process]
        rerun, worker.rerun = worker.rerun, None
        if worker.ready and isinstance(failure, DriverError):
            worker.batch = replace(worker.batch, can_group=False)
            if len(group := worker.running) > 1:
                suspect = group[process.read_position() % len(group)]
                self._failed_groups.add_group(group, suspect, failure)
            elif case := next(iter(worker.running or worker.assigned), None):
                del worker.assigned[case]
                if isinstance(failure, HangError) and worker.stall:
                    self._stall_detector.hung_functions.add(failure.failure.function)
                if self._needs_rerun(worker, case, failure):
                    worker.rerun = case, failure
                else:
                    yield failure.apply_to(config.make_blank_result(case))
            return
        if rerun:
            yield rerun[1].apply_to(config.make_blank_result(rerun[0]))
        if isinstance(failure, StartupFailed):
            if len(self._workers) > 1:
                return
            if not failure.failure:
                raise CannotRun(f"{config.device.name} cannot be used: {failure.reason}")
            failure = ApiError(failure.failure)
        for case in self._take_batch(worker).cases if self._stream else self._pending.drain_cases():
            yield failure.with_qualifier("at_startup").apply_to(config.make_blank_result(case))

    def _replace_worker(self, process: Process, config: WorkerConfig) -> None:
        worker, self._uses_forks = self._workers.pop(process), True
        process.kill()
        self._exiting.add(process)
        # A device in exclusive mode is busy until its only worker has exited.
        if not any(state.ready for state in self._workers.values()):
            self._wait_for_exits()
        if worker.assigned:
            self._pending.return_batch(replace(worker.batch, cases=list(worker.assigned)))
        # A device in exclusive mode refuses a second worker; the first then does it all.
        if (self._has_work() or worker.rerun) and worker.ready:
            self.start_workers(len(self._workers) + 1)
            successor = next(reversed(self._workers.values()))
            successor.rerun, successor.batch = worker.rerun, worker.batch
            # One failure predicts more, so idle cores start spare workers in advance.
            capacity = min(count_usable_cores(), MAX_PROCESSES_PER_WORKER * config.worker_count)
            if config.worker_count > 1 and not self._stream:
                self.start_workers(min(len(self._workers) + 1, capacity))
        for other, state in list(self._workers.items()):
            if other in self._workers and state.ready and not state.assigned:
                self._assign_batch(other, config)
