"""Cycles on a schedule, each in a process of its own.

Planning and evaluating 50,000 cases would hold the GIL during scrapes, and their memory would
stay with the exporter.
"""

import logging
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from clperf.model.errors import ClperfError, UsageError
from clperf.report.text import escape_control_characters
from clperf.runner.channel import read_messages, spawn_module, write_message
from clperf.service.archive import load_failures
from clperf.service.config import INTERRUPTED_MESSAGE, STOP_SECONDS, ServiceConfig
from clperf.service.devices import DevicePin
from clperf.service.endpoint import Endpoint
from clperf.service.metrics_store import Cycle, MetricsStore
from clperf.service.protocol import CycleRejected, CycleReply, CycleRequest

log = logging.getLogger(__name__)


def run_service(
    config: ServiceConfig,
    device: str | None,
    seeds: Iterable[int],
    address: tuple[str, int],
    interval: float,
) -> None:
    """Runs until KeyboardInterrupt."""
    store = MetricsStore(interval, load_failures(config.state_directory))
    pin = DevicePin(config.state_directory, device)
    with _serve_in_background(Endpoint(address, store)):
        for index, seed in enumerate(seeds):
            started = time.monotonic()
            try:
                cycle = _run_cycle(config, seed, pin)
            except UsageError as error:
                # After the first cycle it is no typo: the device has gone.
                if index == 0:
                    raise
                cycle = config.report_error("cannot_run", str(error))
            store.record_cycle(cycle, time.monotonic() - started)
            log.info(
                "seed %d: %s: %s", seed, cycle.outcome, escape_control_characters(cycle.summary)
            )
            time.sleep(interval)


@contextmanager
def _serve_in_background(endpoint: Endpoint) -> Iterator[None]:
    with endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        try:
            log.info("listening on %s", endpoint.url)
            yield
        finally:
            endpoint.shutdown()


def _run_cycle(config: ServiceConfig, seed: int, pin: DevicePin) -> Cycle:
    process = None
    try:
        request = CycleRequest(config, seed, pin.select_devices())
        process = spawn_module("clperf.service.cycle")
        reply = _exchange_messages(process, request)
    except ClperfError as error:
        if isinstance(error, UsageError) and not pin.is_pinned:
            raise
        return config.report_error("cannot_run", str(error))
    except OSError as error:
        return config.report_error("error", f"cannot start a cycle: {error.strerror}")
    except KeyboardInterrupt:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        if process is None or _stop_cycle(process) != 0:
            config.report_error("inconclusive", INTERRUPTED_MESSAGE)
        raise
    if process.returncode or reply is None:
        return config.report_error("error", f"the cycle ended with status {process.returncode}")
    if isinstance(reply, CycleRejected):
        raise UsageError(reply.message)
    return reply.to_cycle()


def _exchange_messages(
    process: subprocess.Popen[bytes], request: CycleRequest
) -> CycleReply | None:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):  # The exit status reports a cycle that ended early.
        write_message(process.stdin, request)
    reply = next(read_messages(process.stdout, CycleReply), None)
    process.wait()  # Closing its stdin any earlier would stop the cycle.
    process.communicate()
    return reply


def _stop_cycle(process: subprocess.Popen[bytes]) -> int:
    """Returns its exit status."""
    process.terminate()
    try:
        process.communicate(timeout=STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
    return process.wait()
