"""A worker process, as its supervisor sees it."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue

import msgspec

from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import CrashError, HangError
from clperf.runner import channel, limits
from clperf.runner.call_record import DESCRIPTOR_VARIABLE, CallRecord
from clperf.runner.fork_server import ForkedChild, ForkServer
from clperf.runner.protocol import FromWorker, ToWorker

EXIT_SECONDS = 10
Inbox = SimpleQueue[tuple["Process", FromWorker | None]]  # None: the process has ended.


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_worker_environment(timed: bool, extra: Mapping[str, str]) -> dict[str, str]:
    if timed:
        # Our threads must not spin while a driver's are being timed.
        tuning = {"OMP_WAIT_POLICY": "passive"}
    else:
        # CPU drivers take objects from malloc; kept there, memory is not faulted in again.
        # The largest still go back to the system, or the holes they leave would exhaust it.
        tuning = {"MALLOC_MMAP_THRESHOLD_": str(1 << 29), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
    if limits.get_limits():
        tuning |= limits.MALLOC_ENVIRONMENT
    return {**tuning, **channel.make_child_environment(), "OPENBLAS_NUM_THREADS": "1", **extra}


class Process:
    def __init__(self, inbox: Inbox, env: Mapping[str, str], server: ForkServer | None) -> None:
        """`server` has the environment `env`."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by stop
        stderr = None if "CLPERF_DRIVER_LOG" in env else self._log
        self._record = CallRecord()
        descriptor = self._record.file.fileno()
        self._child: subprocess.Popen[bytes] | ForkedChild
        if server:
            self._child = server.fork_worker(stderr.fileno() if stderr else 2, descriptor)
        else:
            passed = {DESCRIPTOR_VARIABLE: descriptor}
            self._child = channel.spawn_module("clperf.worker.main", env, stderr, passed)
        self._reader = threading.Thread(target=self._read_messages, args=(inbox,), daemon=True)
        self._reader.start()

    def _read_messages(self, inbox: Inbox) -> None:
        """A GPU's driver takes long to release a context, so this thread also waits for that."""
        assert self._child.stdout
        with suppress(ProcessLookupError):
            _ = self._child.pid  # A monitor sends it once, and two threads must not both read it.
        with self._child.stdout as lines, suppress(msgspec.DecodeError):
            for message in channel.read_messages(lines, FromWorker):
                inbox.put((self, message))
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(EXIT_SECONDS)
        inbox.put((self, None))

    def send(self, message: ToWorker) -> None:
        assert self._child.stdin
        with suppress(OSError):  # Its end will be reported by the listener.
            channel.write_message(self._child.stdin, message)

    @contextmanager
    def pause_temporarily(self) -> Iterator[None]:
        """A driver that spins while idle would slow the other worker, and so hide its own cost."""
        with suppress(ProcessLookupError):
            os.kill(self._child.pid, signal.SIGSTOP)
        yield  # After an exception it stays paused, until it is killed.
        with suppress(ProcessLookupError):
            os.kill(self._child.pid, signal.SIGCONT)

    def kill(self) -> None:
        """With any compiler that the driver has started."""
        if isinstance(self._child, ForkedChild):
            self._child.kill()
        elif self._child.returncode is None:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        # A process that is stuck in the kernel cannot be killed, and must not stop us too.
        self._reader.join(EXIT_SECONDS)
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.close()
        self._log.close()
        self._record.file.close()

    def read_function(self) -> str | None:
        return self._record.read_functions()[0]

    def read_position(self) -> int:
        return self._record.read_position()

    def read_idle_cpu_seconds(self) -> float | None:
        """Its CPU time, if all its threads sleep and it has no child, such as a linker."""
        import psutil  # Slow to import, and few runs have a stall.

        with suppress(psutil.Error, ProcessLookupError):
            process = psutil.Process(self._child.pid)
            states = (psutil.Process(thread.id).status() for thread in process.threads())
            if all(state == psutil.STATUS_SLEEPING for state in states) and not process.children():
                return float(sum(process.cpu_times()[:4]))
        return None

    def _describe_last_calls(self) -> tuple[str | None, str]:
        """A driver's thread may fail while the worker waits, so the last command is named too."""
        in_flight, command = self._record.read_functions()
        parts = [f"in {in_flight}"] if in_flight else []
        parts += [f"after {command}"] if command and command != in_flight else []
        return in_flight, ", ".join(parts)

    def make_hang_error(self, seconds: float, remark: str = "") -> HangError:
        function, calls = self._describe_last_calls()
        detail = "; ".join(filter(None, (f"no answer in {seconds:g} s", calls, remark)))
        return HangError(Failure(FailureCode.HANG, function), detail)

    def make_crash_error(self) -> CrashError:
        """From how the process ended by itself, and the end of its output."""
        status, (function, calls) = self._child.returncode or 0, self._describe_last_calls()
        if status == channel.INTERNAL_ERROR_STATUS:
            failure, calls = Failure(FailureCode.INTERNAL_ERROR), ""
        elif status < 0:
            failure = Failure(FailureCode.SIGNAL, function, signal.strsignal(-status))
        else:
            failure = Failure(FailureCode.EXIT, function, str(status))
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        output = " ".join(self._log.read().decode(errors="replace").split())
        return CrashError(failure, "; ".join(filter(None, (output, calls))))
