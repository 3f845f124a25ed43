"""How fast `clperf serve` answers during a measurement, and whether it leaks over many cycles.

Exits 1 if scrapes take over 50 ms at p99, or if memory or open files grow.
"""

import argparse
import contextlib
import http.client
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil

from clperf.model.units import show_bytes, show_seconds

SCRAPE_LIMIT = 0.05
GROWTH_LIMIT = 2 << 20
KILL_EVERY = 10
DEADLINE = 1800


class Exporter:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process, self._log = process, log
        self._deadline = time.monotonic() + DEADLINE
        self.process = psutil.Process(process.pid)
        while not (match := re.search(r"http://127.0.0.1:(\d+)/", log.read_text())):
            self.wait_while_alive(0.1)
        self._port = int(match[1])

    def wait_while_alive(self, seconds: float) -> None:
        if self._process.poll() is not None or time.monotonic() > self._deadline:
            sys.exit(f"the exporter ended or stalled:\n{self._log.read_text()[-2000:]}")
        time.sleep(seconds)

    def scrape_metrics(self) -> bytes:
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self._port, 10)
        ) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read()

    def list_outcomes(self) -> list[str]:
        return re.findall(r"seed \d+: (\w+): ", self._log.read_text())

    def count_cycles(self) -> int:
        return len(self.list_outcomes())

    def kill_a_worker(self) -> bool:
        """Once its cycle holds the device, so that it dies at work and not while starting."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for cycle in self.process.children():
                if any(file.path.endswith(".lock") for file in cycle.open_files()):
                    for worker in cycle.children():
                        worker.kill()
                        return True
        return False


@contextlib.contextmanager
def start_exporter(*arguments: str) -> Iterator[Exporter]:
    with (
        tempfile.TemporaryDirectory() as state_directory,
        open(Path(state_directory, "log"), "w") as log,
    ):
        fixed = ["--listen", "127.0.0.1:0", "--interval", "1ms", "--keep", state_directory]
        command = [sys.executable, "-m", "clperf", "serve", *fixed, *arguments]
        with subprocess.Popen(command, stderr=log) as process:
            try:
                yield Exporter(process, Path(log.name))
            finally:
                process.terminate()


def check_scrape_latency(options: list[str]) -> bool:
    """Through the whole second cycle, when there is a full snapshot to send."""
    seconds = []
    with start_exporter("--rounds", "1", *options) as exporter:
        while exporter.count_cycles() < 1:
            exporter.wait_while_alive(0.2)
        while exporter.count_cycles() < 2:
            started = time.perf_counter()
            size = len(exporter.scrape_metrics())
            seconds.append(time.perf_counter() - started)
            exporter.wait_while_alive(0.02)
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    print(
        f"{len(seconds)} scrapes of {show_bytes(size)}: p99 {show_seconds(p99)}, "
        f"median {show_seconds(statistics.median(seconds))}, worst {show_seconds(max(seconds))}"
    )
    return p99 <= SCRAPE_LIMIT


def check_for_leaks(options: list[str], cycles: int) -> bool:
    memory, files, kills = [], [], 0
    with start_exporter("buffer.copy:size=4KiB", "--rounds", "1", *options) as exporter:
        while (done := exporter.count_cycles()) < cycles:
            if kill_is_due := kills < (done + KILL_EVERY // 2) // KILL_EVERY:
                kills += exporter.kill_a_worker()
            if done > len(memory):
                exporter.scrape_metrics()
                exporter.wait_while_alive(0.1)
                memory.append(exporter.process.memory_info().rss)
                files.append(exporter.process.num_fds())
            exporter.wait_while_alive(0.01 if kill_is_due else 0.05)
        outcomes = exporter.list_outcomes()
    tenth = max(1, cycles // 10)
    # The first tenth is warm-up. Medians pass over a scrape's socket that is still open.
    (early_memory, late_memory), (early_files, late_files) = (
        (statistics.median(series[tenth : 2 * tenth]), statistics.median(series[-tenth:]))
        for series in (memory, files)
    )
    print(f"{cycles} cycles, {kills} workers killed, outcomes {dict(Counter(outcomes))}")
    print(f"resident memory: {early_memory / 2**20:.1f} MiB, then {late_memory / 2**20:.1f} MiB")
    print(f"open files: {early_files:.0f}, then {late_files:.0f}")
    flat = late_memory - early_memory <= GROWTH_LIMIT and late_files <= early_files
    return flat and kills == cycles // KILL_EVERY


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--cycles", type=int, default=200)
    args = parser.parse_args()
    device_options = ["--device", args.device] if args.device else []
    sys.exit(
        not all(
            [check_scrape_latency(device_options), check_for_leaks(device_options, args.cycles)]
        )
    )
