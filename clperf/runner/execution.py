"""A whole `run` or `check`: plan, select devices, supervise, and record the provenance."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from hashlib import sha256
from itertools import zip_longest

from msgspec.structs import replace

from clperf.model import options as defaults
from clperf.model.attempts import join_attempts
from clperf.model.device_selection import require_intended_devices, select_devices
from clperf.model.errors import CannotRun, UsageError, make_unknown_name_error
from clperf.model.failures import UNKNOWN_FORMAT, UnsupportedError
from clperf.model.ids import get_suite_name, split_id
from clperf.model.options import Options
from clperf.model.results import Device, Interrupted, Mode, Result, ResultFile, Run, Settings
from clperf.model.rounds import join_rounds
from clperf.runner.batches import limit_worker_count
from clperf.runner.interleaving import interleave_workers
from clperf.runner.locks import lock_devices
from clperf.runner.process import count_usable_cores
from clperf.runner.protocol import DeviceList, WorkerConfig
from clperf.runner.supervisor import Supervisor
from clperf.suites import SUITES
from clperf.suites import planner as planning
from clperf.suites.suite import Suite
from clperf.version import VERSION

MAX_DEFAULT_WORKERS = 4
REPEAT_ROUNDS = 3  # The processes that a check's repeats are spread over.
MIN_CASES_PER_WORKER = 300  # With fewer, starting another worker costs more than it saves.
# Only variables that configure drivers are recorded; the rest may hold secrets.
_DRIVER_VARIABLE_PREFIXES = (
    *("OCL_", "OPENCL_", "POCL_", "RUSTICL_", "LP_CL", "CL_CONFIG_", "OCLGRIND_", "OMP_"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"),
)


def select_intended_devices(device_list: DeviceList, selector: str | int | None) -> list[Device]:
    devices = select_devices(device_list.devices, selector)
    require_intended_devices(devices, selector, device_list.driver_errors)
    return devices


def list_used_devices(
    device: Device, devices: Sequence[Device], suites: Iterable[Suite]
) -> list[Device]:
    """Those of `devices` that the cases of `suites` use when they run on `device`."""
    if any(suite.uses_peer for suite in suites):
        return [other for other in devices if other.platform == device.platform]
    return [device]


def list_devices(env: Mapping[str, str]) -> list[Device]:
    with Supervisor(False, defaults.DEFAULT_TIMEOUT, env) as supervisor:
        device_list = supervisor.discover_devices()
        select_intended_devices(device_list, None)
        devices = device_list.devices
        for device in devices:
            with suppress(CannotRun), supervisor:  # A busy device is still listed.
                list(
                    supervisor.run_cases(
                        WorkerConfig(device, "check", 0, 0, 1), [], lambda _: None, lambda _: None
                    )
                )
    return [replace(device, formats=supervisor.formats.get(device.key, ())) for device in devices]


def make_settings(
    selectors: Sequence[str], rounds: int, options: Options, cases: list[str]
) -> Settings:
    env = {**os.environ, **(options.get("env") or {})}
    return Settings(
        selectors=tuple(selectors),
        profile=options["profile"],
        seed=options["seed"],
        timeout=options["timeout"],
        rounds=rounds,
        shard=options.get("shard"),
        plan=sha256("\n".join(cases).encode()).hexdigest()[:16],
        environment={
            name: env[name] for name in sorted(env) if name.startswith(_DRIVER_VARIABLE_PREFIXES)
        },
    )


def resolve_options(mode: Mode, arguments: Options, rounds: int | None) -> Options:
    if unknown := arguments.keys() - Options.__annotations__:
        raise make_unknown_name_error("option", min(unknown), Options.__annotations__)
    options: Options = {
        "profile": "default",
        "seed": defaults.DEFAULT_SEED,
        "timeout": defaults.DEFAULT_TIMEOUT,
        "wait": defaults.DEFAULT_WAIT,
    }
    options.update(arguments)
    if not 0 < options["timeout"] < math.inf:
        raise UsageError("the timeout must be a positive number of seconds")
    if not options["wait"] >= 0:
        raise UsageError("the wait must not be negative")
    if not 0 <= options["seed"] < 1 << 63:
        raise UsageError("the seed must be from 0 to 2^63 - 1")
    counts = {"rounds" if mode == "run" else "repeat": rounds, "jobs": options.get("jobs")}
    for name, count in counts.items():
        if count is not None and not 1 <= count <= defaults.MAX_COUNT:
            raise UsageError(f"{name} must be from 1 to {defaults.MAX_COUNT}")
    return options


class StopRequested(Exception):
    """The caller's `until` returned true."""


class _Execution:
    """One driver's part: its cases, its workers, and its results from all rounds."""

    def __init__(
        self,
        mode: Mode,
        selectors: Sequence[str],
        rounds: int | None,
        arguments: Options,
        min_sample_count: int,
    ) -> None:
        options = self.options = resolve_options(mode, arguments, rounds)
        self._mode, self._selectors, self._min_sample_count = mode, selectors, min_sample_count
        self.timed = mode == "run"
        self._planner = planning.Planner(mode, options["profile"], options["seed"])
        self.rounds = rounds or (defaults.DEFAULT_ROUNDS[options["profile"]] if self.timed else 1)
        self.supervisor = Supervisor(self.timed, options["timeout"], options.get("env") or {})
        self.unusable: list[str] = []
        self.results: dict[tuple[str, str], list[Result]] = {}
        self._completed_steps = 0

    def prepare_run(self) -> None:
        self._started = time.time()
        self.supervisor.start_workers(1)  # It loads the driver while we plan.
        self._planned = self.cases = self._planner.plan_cases(
            self._selectors, self.options.get("cases")
        )
        if shard := self.options.get("shard"):
            self.cases = planning.select_shard(self._planned, *shard)
        self.order = planning.order_for_timing(self.cases) if self.timed else self.cases
        worker_count = min(
            count_usable_cores(), MAX_DEFAULT_WORKERS, len(self.cases) // MIN_CASES_PER_WORKER + 1
        )
        requested = 1 if self.timed else self.options.get("jobs") or worker_count
        self._worker_count = limit_worker_count(self.cases, requested)
        self.supervisor.start_workers(self._worker_count)
        self._device_list = self.supervisor.discover_devices()
        self.devices = select_intended_devices(self._device_list, self.options.get("device"))

    def list_used_devices(self, device: Device) -> list[Device]:
        suites = (SUITES[get_suite_name(case)] for case in self.cases)
        return list_used_devices(device, self._device_list.devices, suites)

    def report_progress(self, text: str) -> None:
        if progress := self.options.get("progress"):
            progress(self._completed_steps, len(self.devices) * len(self.cases) * self.rounds, text)

    def start_round(
        self, device: Device, round_: int, *, alone: bool, interleaved: bool
    ) -> Iterator[str]:
        """Starts workers for what is left of a round. They work while the result is iterated."""
        previous_results = ((case, self.results.get((device.key, case), ())) for case in self.order)
        remaining = [
            case
            for case, results in previous_results
            if len(results) == round_ and (not results or results[-1].status == "pass")
        ]
        if not remaining:
            return iter(())
        config = self._make_config(device, 1 if alone else self._worker_count)
        config = replace(
            config, round=round_, interleaved=interleaved, min_sample_count=self._min_sample_count
        )
        self.supervisor.start_workers(config.worker_count)
        return self.supervisor.run_cases(
            config, remaining, self._record_result, self.report_progress
        )

    def _make_config(self, device: Device, worker_count: int) -> WorkerConfig:
        seed, profile = self.options["seed"], self.options["profile"]
        share = defaults.ROUND_SECONDS[profile] / max(len(self.cases), 1)
        seconds = min(share, defaults.CASE_SECONDS[profile])
        return WorkerConfig(device, self._mode, seed, len(self.cases), worker_count, seconds)

    def repeat_checks(self, device: Device) -> None:
        """The attempts after the first, of the cases that are supported."""
        joined = {
            case: results
            for case in self.cases
            if (results := self.results.get((device.key, case)))
            and results[0].status != "unsupported"
        }

        def record_attempt(result: Result) -> None:
            self._completed_steps += 1
            if result.status != "unsupported":  # As it may become, if memory runs short.
                joined[result.id][0] = join_attempts(joined[result.id][0], result)
            pending.pop(result.id, None)

        for round_ in range(min(REPEAT_ROUNDS, self.rounds - 1)):
            attempts, pending = range(1 + round_, self.rounds, REPEAT_ROUNDS), dict.fromkeys(joined)
            # A case that is too large to run beside other workers is left for the second pass.
            for worker_count in (self._worker_count, 1):
                if pending:
                    config, cases = self._make_config(device, worker_count), list(pending)
                    run_cases = self.supervisor.run_cases
                    list(run_cases(config, cases, record_attempt, self.report_progress, attempts))

    def _record_result(self, result: Result) -> None:
        results = self.results.setdefault((result.device, result.id), [])
        is_final = result.status == "unsupported" or (self.timed and result.failed)
        self._completed_steps += self.rounds - len(results) if is_final else 1
        results.append(result)
        if (until := self.options.get("until")) and until(result):
            raise StopRequested

    def make_result_file(self, stopped_early: bool) -> ResultFile:
        formats = self.supervisor.formats
        run = Run(
            mode=self._mode,
            clperf=VERSION,
            started=self._started,
            seconds=time.time() - self._started,
            host=self._device_list.host,
            devices=tuple(replace(d, formats=formats.get(d.key, ())) for d in self.devices),
            settings=make_settings(self._selectors, self.rounds, self.options, self._planned),
            planned=len(self.cases),
            interrupted=stopped_early or bool(self.unusable),
            unusable=tuple(self.unusable),
            driver_errors=tuple(self._device_list.driver_errors),
        )
        case_rounds = (self.results.get((d.key, case)) for d in self.devices for case in self.cases)
        results = (
            join_rounds(rounds) if self.timed else rounds[0] for rounds in case_rounds if rounds
        )
        unplanned = () if run.interrupted else self._make_unknown_format_results(run.devices)
        return ResultFile(runs=(run,), results=(*results, *unplanned))

    def _make_unknown_format_results(self, devices: Sequence[Device]) -> Iterator[Result]:
        """The plan is the same for every device, so it cannot include these."""
        shard_index = (self.options.get("shard") or (1, 1))[0]
        if self.timed or shard_index > 1 or self.options.get("cases") is not None:
            return
        for device in devices:
            config = WorkerConfig(device, self._mode, self.options["seed"], 0, 1)
            for case in planning.list_unknown_format_cases(device.formats, self._selectors):
                if case not in self._planned:
                    failure = UnsupportedError(UNKNOWN_FORMAT, split_id(case)[1]["format"])
                    yield failure.apply_to(config.make_blank_result(case))


def _run_rounds(executions: list[tuple[_Execution, Device]]) -> None:
    first = executions[0][0]
    hardware = [
        other for execution, device in executions for other in execution.list_used_devices(device)
    ]
    with (
        lock_devices(hardware, first.options["wait"], first.report_progress),
        ExitStack() as workers,
    ):
        for execution, _ in executions:
            workers.enter_context(execution.supervisor)
        for round_ in range(first.rounds if first.timed else 1):
            order, interleaved = executions[::-1] if round_ % 2 else executions, len(executions) > 1
            shared = [
                execution.start_round(device, round_, alone=False, interleaved=interleaved)
                for execution, device in order
            ]
            interleave_workers(shared, first.order)
            for execution, device in order:
                list(execution.start_round(device, round_, alone=True, interleaved=False))
        for execution, device in executions:
            if not execution.timed and execution.rounds > 1:
                execution.repeat_checks(device)


def execute_cases(
    mode: Mode,
    selectors: Sequence[str],
    rounds: int | None,
    *drivers: Options,
    min_sample_count: int = 1,
) -> list[ResultFile]:
    """A file for each of `drivers`, which are interleaved and so must have the same cases.

    `rounds` of a check is how many times each case runs. `min_sample_count` is for each timed
    round. On Ctrl-C, `Interrupted` holds the last one's, and of two the first as its `baseline`.
    """
    executions = [
        _Execution(mode, selectors, rounds, options, min_sample_count) for options in drivers
    ]
    interrupted = stop_requested = False
    with ExitStack() as workers:
        for execution in executions:
            workers.enter_context(execution.supervisor)
            execution.prepare_run()
        try:
            for devices in zip_longest(*(execution.devices for execution in executions)):
                active = [
                    (execution, device)
                    for execution, device in zip(executions, devices, strict=True)
                    if device
                ]
                try:
                    _run_rounds(active)
                except CannotRun as error:
                    for execution, _ in active:
                        execution.unusable.append(str(error))
        except KeyboardInterrupt:
            interrupted = True
        except StopRequested:
            stop_requested = True
    files = [execution.make_result_file(interrupted or stop_requested) for execution in executions]
    if interrupted:
        raise Interrupted(files[-1], files[0] if len(files) > 1 else None)
    for execution in executions:
        if execution.unusable and not execution.results:
            raise CannotRun("; ".join(execution.unusable))
    return files
