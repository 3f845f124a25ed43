"""`clperf.fuzz`: runs new sequences until the time is up, and shrinks their failures meanwhile."""

import math
import secrets
import time
from collections.abc import Mapping, Sequence
from time import monotonic

from msgspec.structs import replace

from clperf.model import options as defaults
from clperf.model.errors import CannotRun, UsageError
from clperf.model.options import Notice, Options
from clperf.model.results import Device, Interrupted, Result, ResultFile, Run
from clperf.model.units import parse_duration
from clperf.reduce.costs import CostModel
from clperf.reduce.sampling import ResultSample
from clperf.reduce.steering import Steering, parse_constraints
from clperf.reduce.triage import Triage
from clperf.report.text import format_count
from clperf.runner import execution
from clperf.runner.locks import lock_devices
from clperf.runner.process import count_usable_cores
from clperf.runner.protocol import DeviceList, WorkerConfig
from clperf.runner.supervisor import Supervisor
from clperf.suites import SUITES
from clperf.suites.planner import select_shard
from clperf.verdict.defects import count_sequence_defects
from clperf.version import VERSION

BATCH_SIZE = 8  # A worker builds all its programs first, which a crash or a hit wastes.
PROGRESS_SECONDS = 0.1
MAX_UNSUPPORTED_COUNT = 200  # If this many are all unsupported, more time would not help.


class _Campaign:
    """The stream of cases for one device."""

    def __init__(
        self, selectors: Sequence[str], seconds: float, costs: CostModel, options: Options
    ) -> None:
        self._seconds, self._progress = seconds, options.get("progress")
        shard = options.get("shard") or (1, 1)
        self._steering = Steering(parse_constraints(selectors), options["seed"], shard, costs)
        self._sample = ResultSample()
        self._triage = Triage(costs, self._record_failure)
        self._program_count = self._unsupported_count = self._defect_count = 0
        self._started = self._next_progress = monotonic()

    def start_clock(self) -> None:
        self._started = monotonic()

    def take_cases(self) -> list[str]:
        return self._triage.take_candidates(BATCH_SIZE) or self._steering.draw_cases(BATCH_SIZE)

    def is_needed(self, case_id: str) -> bool:
        """New programs are drawn afresh, which takes the latest failure into account."""
        return self._triage.is_needed(case_id)

    def is_finished(self) -> bool:
        if not self._program_count:
            return self._unsupported_count >= MAX_UNSUPPORTED_COUNT
        return monotonic() - self._started >= self._seconds

    def record_result(self, result: Result) -> None:
        if self._triage.is_candidate(result.id):
            if self._triage.record_candidate(result):
                self._record_reduction()
        else:
            self._steering.record_result(result)
            self._unsupported_count += result.status == "unsupported"
            self._program_count += result.status != "unsupported"
            if result.failed:
                self._triage.add_failure(result)
            else:
                self._sample.add_result(result)
        if self._progress and (now := monotonic()) >= self._next_progress:
            self._next_progress = now + PROGRESS_SECONDS
            rate = self._program_count / (now - self._started)
            defects = format_count(self._defect_count, "defect")
            if self._triage.is_shrinking:
                defects += ", shrinking a failure"
            programs = format_count(self._program_count, "program")
            self.report_progress(f"{programs}, {rate:,.0f} a second, {defects}")

    def _record_failure(self, result: Result, shrunk: Result | None) -> None:
        self._sample.add_result(result, shrunk.id if shrunk else None)
        if shrunk:
            self._steering.record_known_failure(result, shrunk)

    def _record_reduction(self) -> None:
        if (latest := self._triage.reduced[-1]).shrunk_from:
            self._steering.record_known_failure(self._triage.reduced[-2], latest)
        earlier_count, self._defect_count = (
            self._defect_count,
            count_sequence_defects(self._triage.reduced),
        )
        if self._defect_count > earlier_count:
            self.report_progress(Notice(f"found {latest.id}: {latest.cause}"))

    def report_progress(self, text: str) -> None:
        if self._progress:
            total = math.ceil(self._seconds)
            self._progress(min(int(monotonic() - self._started), total), total, text)

    def list_results(self) -> list[Result]:
        results = [*self._triage.iter_failures(), *self._sample.iter_results()]
        # Ctrl-C can leave a failure in both, and the later one has the count.
        return sorted({r.id: r for r in results}.values(), key=lambda r: r.id.partition(":")[0])


class _Fuzzer:
    def __init__(self, supervisor: Supervisor, selectors: Sequence[str], options: Options) -> None:
        self._supervisor, self._selectors, self._options = supervisor, selectors, options
        self._worker_count = options.get("jobs") or count_usable_cores()
        self.file = ResultFile(runs=(), results=())

    def fuzz_device(self, device: Device, device_list: DeviceList, seconds: float) -> None:
        """Adds a run to `file`, whether or not it raises KeyboardInterrupt."""
        options, supervisor, worker_count = self._options, self._supervisor, self._worker_count
        suites = (SUITES[name] for name in parse_constraints(self._selectors))
        costs = CostModel(device.type == "cpu", worker_count)
        campaign, started = _Campaign(self._selectors, seconds, costs, options), time.time()
        interrupted, unusable = True, list[str]()
        try:
            hardware = execution.list_used_devices(device, device_list.devices, suites)
            with lock_devices(hardware, options["wait"], campaign.report_progress), supervisor:
                started = time.time()
                campaign.start_clock()
                campaign.report_progress(Notice(f"fuzzing {device.key}, --seed {options['seed']}"))
                config = WorkerConfig(device, "check", options["seed"], BATCH_SIZE, worker_count)
                supervisor.run_stream(config, campaign)
            interrupted = not campaign.is_finished()  # No worker could start.
        except CannotRun as error:
            unusable.append(str(error))
        finally:
            results = [replace(item, run=len(self.file.runs)) for item in campaign.list_results()]
            run = Run(
                mode="check",
                clperf=VERSION,
                started=started,
                seconds=time.time() - started,
                host=device_list.host,
                devices=(replace(device, formats=supervisor.formats.get(device.key, ())),),
                settings=replace(
                    execution.make_settings(self._selectors, 1, options, sorted(self._selectors)),
                    duration=seconds,
                ),
                planned=sum(result.case_count for result in results),
                interrupted=interrupted,
                unusable=tuple(unusable),
                driver_errors=tuple(device_list.driver_errors),
            )
            self.file = ResultFile(
                runs=(*self.file.runs, run), results=(*self.file.results, *results)
            )


def fuzz(
    *selectors: str,
    duration: float | str = defaults.DEFAULT_FUZZ_DURATION,
    device: str | int | None = None,
    seed: int | None = None,
    timeout: float = defaults.DEFAULT_FUZZ_TIMEOUT,
    shard: tuple[int, int] | None = None,
    wait: float = defaults.DEFAULT_WAIT,
    jobs: int | None = None,
    env: Mapping[str, str] | None = None,
    progress: defaults.Progress | None = None,
) -> ResultFile:
    """Run new random sequences for `duration`: seconds, or text such as "10m".

    The file has each defect's shrunk case, and a sample of the other results with their counts.
    """
    seconds = parse_duration(duration) if isinstance(duration, str) else duration
    if not 0 < seconds < math.inf:
        raise UsageError("the duration must be a positive number of seconds")
    if shard:
        select_shard([], *shard)  # It validates the numbers.
        if seed is None:
            raise UsageError("--shard divides the programs of one --seed, so give that too")
    options = Options(device=device, timeout=timeout, shard=shard, wait=wait, jobs=jobs, env=env)
    options |= Options(seed=secrets.randbelow(10**9) if seed is None else seed, progress=progress)
    options = execution.resolve_options("check", options, None)
    parse_constraints(selectors)  # A usage error must not wait for the device.
    with Supervisor(False, timeout, env or {}, uses_forks=True) as supervisor:
        device_list = supervisor.discover_devices()
        devices = execution.select_intended_devices(device_list, device)
        fuzzer = _Fuzzer(supervisor, selectors, options)
        try:
            for selected in devices:
                fuzzer.fuzz_device(selected, device_list, seconds / len(devices))
        except KeyboardInterrupt:
            raise Interrupted(fuzzer.file) from None
    unusable = [reason for run in fuzzer.file.runs for reason in run.unusable]
    if unusable and not fuzzer.file.results:
        raise CannotRun("; ".join(unusable))
    return fuzzer.file
