"""Standard streams that cannot stop a run: a closed pipe or a full disk only loses the text."""

import io
import os
import sys
from collections.abc import Buffer


class TolerantFile(io.FileIO):
    error: OSError | None = None  # The first, unless it only says that the reader has left.

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            pass
        except OSError as error:
            self.error = self.error or error
        return memoryview(data).nbytes


def install_tolerant_streams() -> TolerantFile:
    """Returns the file under the new `sys.stdout`."""
    # A closed standard descriptor would be reused for the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    files = [TolerantFile(descriptor, "w", closefd=False) for descriptor in (1, 2)]
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(file),
            getattr(stream, "encoding", None),
            getattr(stream, "errors", None),
            line_buffering=True,
        )
        for file, stream in zip(files, (sys.stdout, sys.stderr), strict=True)
    )
    return files[0]
