"""The OpenCL or GL call that a worker is in, kept in memory that outlives the worker."""

import mmap
import os
import struct
import tempfile

from clperf.lowering.signatures import SIGNATURES

DESCRIPTOR_VARIABLE = "CLPERF_CALL_RECORD"
# The signature numbers of the call in flight and of the last enqueued command, or zero; and the
# position in its group of the case that runs.
_LAYOUT = struct.Struct("3i")
_FUNCTIONS = {
    signature.number: name for name, signature in SIGNATURES.items() if name[:2] in ("cl", "gl")
}


class CallRecord:
    """The supervisor's end."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed with its worker
        self.file.write(bytes(_LAYOUT.size))

    def _read_fields(self) -> tuple[int, ...]:
        return _LAYOUT.unpack(os.pread(self.file.fileno(), _LAYOUT.size, 0))

    def read_functions(self) -> tuple[str | None, str | None]:
        """The call in flight, and the last command that was enqueued."""
        in_flight, command, _ = self._read_fields()
        return _FUNCTIONS.get(in_flight), _FUNCTIONS.get(command)

    def read_position(self) -> int:
        return self._read_fields()[2]


class WorkerRecord:
    """The worker's end. The executor writes the calls."""

    def __init__(self, descriptor: int) -> None:
        self.memory = memoryview(mmap.mmap(descriptor, _LAYOUT.size)).cast("i")

    def set_position(self, position: int) -> None:
        self.memory[2] = position
