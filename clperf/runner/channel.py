"""A child process and its parent exchange typed messages on pipes, one JSON object a line."""

import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from fcntl import F_DUPFD_CLOEXEC, fcntl
from typing import IO, TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from subprocess import Popen

INTERNAL_ERROR_STATUS = 70  # The exit status of a child after a Python exception.
FORK_SOCKET_VARIABLE = "CLPERF_FORK_SOCKET"  # Set for a child that is to be a fork server.


def _encode_scalar(value: object) -> str:
    """For paths and subclasses of float. JSON has no infinity, and a path need not be UTF-8."""
    if not isinstance(value, float | os.PathLike):
        raise NotImplementedError(f"cannot encode a value of type {type(value).__name__}")
    return os.fsencode(str(value)).hex()


def _decode_scalar(scalar_type: type, text: str) -> object:
    return scalar_type(os.fsdecode(bytes.fromhex(text)))


def write_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(msgspec.json.encode(message, enc_hook=_encode_scalar) + b"\n")
    pipe.flush()


def read_messages(pipe: IO[bytes], message_type: Any) -> Iterator[Any]:
    """Until the writer closes `pipe`. A writer that is killed may leave an incomplete line."""
    decoder = msgspec.json.Decoder(message_type, dec_hook=_decode_scalar)
    return (decoder.decode(line) for line in pipe if line.endswith(b"\n"))


def make_child_environment() -> dict[str, str]:
    """The child must import the same packages as its parent, however `sys.path` was set."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def spawn_module(
    module: str,
    env: Mapping[str, str] | None = None,
    stderr: IO[bytes] | None = None,
    descriptors: Mapping[str, int] | None = None,
) -> "Popen[bytes]":
    """`env`, if passed, must extend `make_child_environment()`. The child finds each of
    `descriptors` under its name in the environment."""
    import subprocess  # At module level it would delay a worker's loading of the drivers.

    # If the caller has closed a standard stream, a descriptor may have taken its number.
    passed = {name: fcntl(fd, F_DUPFD_CLOEXEC, 3) for name, fd in (descriptors or {}).items()}
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            pass_fds=list(passed.values()),
            env={**(env or make_child_environment()), **{k: str(fd) for k, fd in passed.items()}},
            start_new_session=True,  # Ctrl-C must reach the parent only.
        )
    finally:
        for descriptor in passed.values():
            os.close(descriptor)


def reserve_stdout() -> IO[bytes]:
    """The child's pipe to its parent. Drivers print, so descriptor 1 is redirected to stderr."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return pipe


class Channel[Incoming, Outgoing]:
    """The child's end. When the parent's pipe closes, `on_close` runs and the process exits."""

    def __init__(
        self, output: IO[bytes], incoming_type: Any, on_close: Callable[[], None] = lambda: None
    ) -> None:
        self._output, self._incoming_type, self._on_close = output, incoming_type, on_close
        self._inbox: queue.SimpleQueue[Incoming] = queue.SimpleQueue()
        self.receive = self._inbox.get
        threading.Thread(target=self._read_input, daemon=True).start()

    def _read_input(self) -> None:
        try:
            for message in read_messages(os.fdopen(os.dup(0), "rb"), self._incoming_type):
                self._inbox.put(message)
            self._on_close()
        except Exception:
            traceback.print_exc()
            os._exit(INTERNAL_ERROR_STATUS)
        os._exit(0)  # The main thread may be blocked in the driver.

    def send(self, message: Outgoing) -> None:
        write_message(self._output, message)
