"""Starts workers by forking a process that has imported everything and loaded no driver.

The server forks a monitor for each worker. On its socket, the monitor sends the worker's PID and
later its exit status, and it kills the worker when the supervisor's end is shut down or closed.
"""

import os
import signal
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from subprocess import TimeoutExpired
from typing import IO

from clperf.runner.channel import FORK_SOCKET_VARIABLE, INTERNAL_ERROR_STATUS, spawn_module

STOP_SECONDS = 2
_DESCRIPTOR_COUNT = 5  # The monitor's socket, the worker's three streams, and its call record.


class ForkedChild:
    """The part of `Popen` that a supervisor uses."""

    def __init__(self, monitor: socket.socket, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._monitor, self.stdin, self.stdout = monitor, stdin, stdout
        self.returncode: int | None = None

    def _receive_integer(self) -> int:
        if not (data := self._monitor.recv(4, socket.MSG_WAITALL)):
            raise ProcessLookupError("the fork server or the worker's monitor has exited")
        return int.from_bytes(data, signed=True)

    @cached_property
    def pid(self) -> int:
        return self._receive_integer()

    def wait(self, timeout: float) -> None:
        """Leaves `returncode` None after `timeout` seconds."""
        if self.returncode is None:
            self._monitor.settimeout(timeout)
            try:
                _, self.returncode = self.pid, self._receive_integer()
            except ProcessLookupError:
                self.returncode = INTERNAL_ERROR_STATUS
            except TimeoutError:
                pass

    def kill(self) -> None:
        with suppress(OSError):
            self._monitor.shutdown(socket.SHUT_WR)

    def __del__(self) -> None:
        self._monitor.close()


class ForkServer:
    """The supervisor's end. No call waits for the server to start."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            passed = {FORK_SOCKET_VARIABLE: child_socket.fileno()}
            self._child = spawn_module("clperf.worker.main", env, None, passed)

    def fork_worker(self, stderr: int, record: int) -> ForkedChild:
        monitor, child_socket = socket.socketpair()
        (child_stdin, stdin), (stdout, child_stdout) = os.pipe(), os.pipe()
        descriptors = [child_socket.detach(), child_stdin, child_stdout]
        with suppress(OSError):  # If the server has died, the child's streams end at once.
            socket.send_fds(self._socket, [b"f"], [*descriptors, stderr, record])
        for descriptor in descriptors:
            os.close(descriptor)
        return ForkedChild(monitor, os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb"))

    def stop(self) -> None:
        self._socket.close()
        with self._child:
            with suppress(TimeoutExpired):
                self._child.wait(STOP_SECONDS)
            self._child.kill()


def _monitor_worker(connection: socket.socket, pid: int) -> None:
    def report_exit() -> None:
        # Left unreaped, so that its PID is not reused while the supervisor may signal it.
        info = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert info
        status = info.si_status if info.si_code == os.CLD_EXITED else -info.si_status
        with suppress(OSError):
            connection.sendall(status.to_bytes(4, signed=True))

    reporter = threading.Thread(target=report_exit)
    with suppress(OSError):
        connection.sendall(pid.to_bytes(4, signed=True))
        reporter.start()
        connection.recv(1)
    os.kill(pid, signal.SIGKILL)
    with suppress(OSError):  # With any compiler that the driver has started.
        os.killpg(pid, signal.SIGKILL)
    if reporter.ident:
        reporter.join()
    os.waitpid(pid, 0)


def _fork_worker(descriptors: Sequence[int]) -> int:
    """Returns in the worker, with the descriptor of its call record. The monitor exits."""
    connection, *streams, record = descriptors
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        for descriptor in (*streams, record):
            os.close(descriptor)
        _monitor_worker(socket.socket(fileno=connection), pid)
        os._exit(0)
    os.setsid()
    os.close(connection)
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
        os.close(descriptor)
    return record


def serve_forks() -> int:
    """Returns in each worker, with the descriptor of its call record. The server exits."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the monitors.
    with socket.socket(fileno=int(os.environ.pop(FORK_SOCKET_VARIABLE))) as requests:
        while descriptors := socket.recv_fds(requests, 1, _DESCRIPTOR_COUNT)[1]:
            if not os.fork():
                requests.close()
                return _fork_worker(descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
    with suppress(ChildProcessError):  # Raised once every monitor has exited.
        os.wait()
    os._exit(0)
