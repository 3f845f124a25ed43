"""The process of one cycle: it receives a CycleRequest, and sends one CycleReply."""

import logging
import signal
import threading
import time
from contextlib import suppress

from msgspec.structs import replace

from clperf.gate.accumulator import ResultAccumulator, keep_partial_results, mark_interrupted
from clperf.gate.reruns import list_new_failures, list_waivable_races
from clperf.gate.stored import evaluate_host_results
from clperf.model.errors import CannotRun, ClperfError, UsageError
from clperf.model.options import Options
from clperf.model.results import Mode, ResultFile
from clperf.model.verdict import Verdict
from clperf.report import html, junit, prometheus
from clperf.runner.channel import Channel, reserve_stdout
from clperf.runner.execution import execute_cases
from clperf.service import LOG_FORMAT
from clperf.service.archive import save_failures
from clperf.service.config import INTERRUPTED_MESSAGE, STOP_SECONDS, ServiceConfig
from clperf.service.metrics_store import Cycle
from clperf.service.protocol import CycleFinished, CycleRejected, CycleReply, CycleRequest

log = logging.getLogger(__name__)


def _make_plans(request: CycleRequest) -> dict[Mode, Options]:
    return {mode: plan.make_options(request.seed) for mode, plan in request.config.plans.items()}


def _measure_devices(
    request: CycleRequest, accumulator: ResultAccumulator, errors: list[BaseException]
) -> None:
    """One device at a time, so that a busy or broken one does not cost the others' results."""
    config = request.config
    for device, identity in request.selection.selectors.items():
        try:
            for mode, plan in _make_plans(request).items():
                round_count = config.rounds if mode == "run" else None
                options: Options = {**plan, "device": device}
                with keep_partial_results(mode, [(accumulator, device)]):
                    [file] = execute_cases(mode, config.selectors, round_count, options)
                if not all(map(identity.matches_device, file.devices.values())):
                    raise CannotRun(f"device {identity.name} was replaced during the cycle")
                accumulator.add_file(mode, device, file)
        except ClperfError as error:
            errors.append(error)
            accumulator.mark_device_interrupted(device)


def _describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, ClperfError) else f"internal error: {error!r}"


def _evaluate_cycle(
    request: CycleRequest, results: ResultFile, errors: list[BaseException]
) -> Verdict:
    """The errors go into `Run.unusable`, so that the verdict accounts for them."""
    if not all(isinstance(error, ClperfError) for error in errors):
        results = mark_interrupted(results)  # The whole cycle ended, not one device's part.
    *runs, last_run = results.runs
    reasons = [_describe_error(error) for error in errors if isinstance(error, Exception)]
    last_run = replace(last_run, unusable=(*last_run.unusable, *reasons))
    config = request.config
    return evaluate_host_results(
        replace(results, runs=(*runs, last_run)),
        config.baseline,
        config.policy,
        device=request.selection.scope,
        shard=config.shard,
    )


def _rerun_possible_races(
    request: CycleRequest, accumulator: ResultAccumulator, errors: list[BaseException]
) -> None:
    """A known race fails other sequences in each cycle, and only reruns identify it as a race."""
    config = request.config
    accepts_known = config.baseline and config.policy.new_failures_only
    if not (accumulator.has_runs and (accepts_known or config.policy.waives_races)):
        return
    verdict = _evaluate_cycle(request, accumulator.get_results(), errors)
    failures = list_waivable_races(verdict, config.policy)
    failures += list_new_failures(verdict) if accepts_known else []
    try:
        accumulator.rerun_failures(failures, _make_plans(request))
    except ClperfError as error:
        errors.append(error)


def _publish_verdict(config: ServiceConfig, verdict: Verdict) -> Cycle:
    # A full disk must not hide a failure from the metrics.
    try:
        if path := save_failures(verdict, config.state_directory):
            log.warning("kept the failures in %s", path)
    except (UsageError, OSError) as error:
        log.error("cannot keep the failures: %s", error)
    if config.junit:
        config.write_junit(junit.render(verdict))
    return Cycle(
        prometheus.EXIT_OUTCOMES[verdict.exit_code],
        verdict.summary,
        prometheus.collect_samples(verdict),
        html.render(verdict).encode(),
    )


def _handle_sigterm(*_: object) -> None:
    """A second SIGTERM must not abort the cleanup after the first."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _stop_orphaned_cycle() -> None:
    """An exporter that gets SIGKILL cannot stop its cycle, but its pipe closes."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(STOP_SECONDS)


def run_cycle(request: CycleRequest) -> Cycle:
    config, accumulator = request.config, ResultAccumulator()
    errors: list[BaseException] = list(map(CannotRun, request.selection.errors))
    try:
        signal.signal(signal.SIGTERM, _handle_sigterm)
        try:
            _measure_devices(request, accumulator, errors)
            _rerun_possible_races(request, accumulator, errors)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except (Exception, KeyboardInterrupt) as error:
        if not isinstance(error, KeyboardInterrupt):
            log.exception("the cycle failed")
        errors.append(error)
    if accumulator.has_runs:
        return _publish_verdict(config, _evaluate_cycle(request, accumulator.get_results(), errors))
    match last_error := errors[-1]:
        case UsageError():
            raise last_error
        case KeyboardInterrupt():
            return config.report_error("inconclusive", INTERRUPTED_MESSAGE)
        case ClperfError():
            return config.report_error("cannot_run", "; ".join(map(str, errors)))
    return config.report_error("error", _describe_error(last_error))


def main() -> None:
    logging.basicConfig(format=LOG_FORMAT)
    # The pipe is broken if the exporter was killed.
    with suppress(BrokenPipeError), reserve_stdout() as output:
        channel = Channel[CycleRequest, CycleReply](output, CycleRequest, _stop_orphaned_cycle)
        try:
            channel.send(CycleFinished.from_cycle(run_cycle(channel.receive())))
        except UsageError as error:
            channel.send(CycleRejected(str(error)))


if __name__ == "__main__":
    main()
