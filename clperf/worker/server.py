"""The process that loads the driver. It dies with its supervisor."""

import time
from functools import cached_property, partial
from itertools import groupby

from msgspec.structs import replace

from clperf._ext import boxes
from clperf.device import discovery, loader
from clperf.device.session import Session
from clperf.device.support import SMALL
from clperf.model.control import Migrate, Refused
from clperf.model.errors import UsageError
from clperf.model.failures import ApiError, CaseError, UnsupportedError
from clperf.model.ids import split_id
from clperf.model.program import Program
from clperf.model.results import Result
from clperf.model.validation import validate_program
from clperf.runner.batches import get_isolation_class
from clperf.runner.call_record import WorkerRecord
from clperf.runner.channel import Channel
from clperf.runner.protocol import (
    Batch,
    DeviceList,
    FromWorker,
    Ready,
    StartupFailed,
    TimeSlice,
    ToWorker,
    Update,
    WorkerConfig,
)
from clperf.suites import SUITES
from clperf.worker.backend import Backend
from clperf.worker.cases import Case
from clperf.worker.checking import Reporter, check_cases
from clperf.worker.gl_backend import GlBackend
from clperf.worker.harness import Harness
from clperf.worker.leaks import require_no_leak
from clperf.worker.parameters import resolve_device_parameters
from clperf.worker.sampling import measure_case
from clperf.worker.scheduling import bind_helper_threads, set_wakeup_preemption

IDLE_SECONDS = 0.1
WorkerChannel = Channel[ToWorker, FromWorker]


class Worker:
    def __init__(
        self, channel: WorkerChannel, config: WorkerConfig, session: Session, record: WorkerRecord
    ) -> None:
        self._channel, self._config, self._session = channel, config, session
        self._timed = config.mode == "run"
        self._harness = Harness(Backend(session, self._timed), config.seed, self._timed)
        self._results: list[Result] = []
        self._reporter = Reporter(self._report_start, record.set_position, self._results.append)
        self._was_busy = True  # With its start-up, or with a long transfer.

    @cached_property
    def _peer_harness(self) -> Harness:
        backend = Backend(self._session.create_peer_session(), self._timed)
        return Harness(backend, self._config.seed, self._timed)

    @cached_property
    def _gl_harness(self) -> Harness:
        return Harness(
            GlBackend(self._session, self._config.device), self._config.seed, self._timed
        )

    def _get_harness(self, program: Program) -> Harness:
        if program.gl:
            return self._gl_harness
        return self._peer_harness if program.needs_peer else self._harness

    def _build_program(self, case_id: str) -> Program:
        name, row = split_id(case_id)
        values = resolve_device_parameters(self._session, SUITES[name].parse_row(row))
        try:
            program = SUITES[name].build(values)
        except UsageError as error:
            cause = "the format, as the device offers it, does not suit the case"
            raise UnsupportedError(cause, str(error)) from None
        # One queue orders all, a suite checks its own arguments, and sequences are generated valid.
        if len(program.queues) > 1 and program.kind != "sequence":
            validate_program(program)
        return program

    def _report_start(self, *cases: Case) -> None:
        self._channel.send(Update(self._results, [case.blank.id for case in cases]))
        self._results.clear()

    def _wait_for_slice(self) -> None:
        if self._config.interleaved:
            self._channel.send(TimeSlice())
            self._channel.receive()

    def _wait_for_load_decay(self, program: Program) -> None:
        """After heavy work, the scheduler wakes a CPU driver's threads on other cores for a while,
        which doubles a command's latency in some processes and not in others."""
        if self._was_busy and program.is_latency_bound and self._config.device.type == "cpu":
            time.sleep(IDLE_SECONDS / (1 + self._config.interleaved))  # The other worker waits too.
        self._was_busy = not program.is_latency_bound

    def _is_too_large(self, program: Program) -> bool:
        """Too large to run beside other workers. Raises UnsupportedError."""
        required_bytes = self._get_harness(program).backend.require_program(program)
        workers = self._config.worker_count + self._config.interleaved
        return (
            workers > 1
            and required_bytes > SMALL
            and 2 * workers * required_bytes
            > min(discovery.get_free_host_memory(), self._config.device.memory)
        )

    def _check_case(self, harness: Harness, case: Case, attempt: int = 0) -> Result:
        results: list[Result] = []
        check_cases(harness, [case], attempt, self._reporter._replace(report_result=results.append))
        return results[0]

    def _measure_case(self, harness: Harness, case: Case) -> Result:
        operation_types = set(map(type, case.program.operations))
        if Refused in operation_types or case.program.owns_objects:
            return self._check_case(harness, case)
        self._report_start(case)
        self._wait_for_load_decay(case.program)
        result = measure_case(harness, case, self._config, self._wait_for_slice)
        # A migration may move any number of its bytes, or none, so it has a time and no rate.
        return replace(result, payload=0) if Migrate in operation_types else result

    def _check_leak(self, harness: Harness, case: Case, attempt: int) -> Result:
        """One verified run precedes the loop, which is never timed."""
        result, (name, row) = self._check_case(harness, case, attempt), split_id(case.blank.id)
        if result.status == "pass":
            first_window = SUITES[name].parse_row(row)["window"]
            try:
                require_no_leak(
                    harness, case.program, first_window, partial(self._report_start, case)
                )
            except CaseError as error:
                return error.apply_to(result)
        return result

    def run_batch(self, batch: Batch) -> None:
        config, cases, postponed = self._config, [], []
        # Times and races must be those that an application would see.
        set_wakeup_preemption(self._timed or bool(get_isolation_class(batch.cases[0])))
        for case_id in batch.cases:
            try:
                program = self._build_program(case_id)
                # The other side's worker may hold the second device, and in exclusive mode.
                alone = (program.needs_peer and config.interleaved) or self._is_too_large(program)
            except CaseError as error:
                self._results.append(error.apply_to(config.make_blank_result(case_id)))
                continue
            if alone:
                postponed.append(case_id)
            else:
                cases.append(Case(config.make_blank_result(case_id), program))
        is_broken = False
        for (harness, is_loop), group in groupby(
            cases, lambda case: (self._get_harness(case.program), case.program.kind == "leak")
        ):
            if is_loop:
                for case in group:
                    self._results.append(self._check_leak(harness, case, batch.attempt))
                    if harness.is_broken:
                        break
            elif self._timed:
                for case in group:
                    self._results.append(self._measure_case(harness, case))
                    if harness.is_broken:
                        break
            else:
                check_cases(harness, list(group), batch.attempt, self._reporter, batch.can_group)
            if is_broken := harness.is_broken:
                break
            if harness is not self._harness:
                harness.release_all()
        self._channel.send(Update(self._results, [], postponed, is_broken))
        self._results.clear()


def serve_job(channel: WorkerChannel, record: WorkerRecord) -> None:
    devices, driver_errors = discovery.discover_devices()
    # A loader that finds no driver does not try its layers.
    layer_errors = loader.check_named_layers() if devices else []
    descriptions = [description for description, _ in devices]
    channel.send(DeviceList(descriptions, discovery.describe_host(), driver_errors, layer_errors))
    config = channel.receive()
    assert isinstance(config, WorkerConfig)
    # The libraries may have changed since the first worker, and another driver have the same key.
    identity = config.device.key, config.device.library
    device = next((handle for d, handle in devices if (d.key, d.library) == identity), None)
    if device is None or layer_errors:
        reason = (
            "; ".join(layer_errors) or f"device {config.device.key} was not found by the worker"
        )
        channel.send(StartupFailed(reason))
        return
    discovery.pin_to_numa_node(config.device)
    boxes.share_cores(config.worker_count)
    if config.mode == "run":
        bind_helper_threads()
    try:
        session = Session(device)
        channel.send(Ready(discovery.list_format_names(session.context)))
    except ApiError as error:
        is_busy = error.failure.error == "CL_DEVICE_NOT_AVAILABLE"
        channel.send(StartupFailed(str(error), None if is_busy else error.failure))
        return
    worker = Worker(channel, config, session, record)
    while isinstance(batch := channel.receive(), Batch):
        worker.run_batch(batch)
