"""Bounded reads and atomic writes of the user's files."""

import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from clperf.model.errors import UsageError
from clperf.model.units import show_size

FilePath = str | os.PathLike[str]
PIPE_CHUNK_SIZE = 1 << 20
MAX_SYMLINK_DEPTH = 40


def read_bytes(path: FilePath, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            # `read` allocates all that it is asked for, and a pipe reports no size.
            file_size, size = os.fstat(file.fileno()).st_size, 0
            chunks: list[bytes] = []
            while max(size, file_size) <= limit:
                if not (chunk := file.read(max(file_size - size, PIPE_CHUNK_SIZE))):
                    return b"".join(chunks)
                chunks.append(chunk)
                size += len(chunk)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    raise UsageError(f"{path}: larger than the limit of {show_size(limit)}")


def map_bytes(path: FilePath, limit: int) -> memoryview:
    """A mapping takes a tenth of the time of a copy. A pipe or an empty file has none."""
    with suppress(OSError, ValueError):
        if 0 < os.path.getsize(path) <= limit:
            with open(path, "rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    return memoryview(read_bytes(path, limit))


def read_text(path: FilePath, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _find_descriptor(path: FilePath) -> int | None:
    """The open descriptor that a path such as /dev/stdout or /dev/fd/3 names."""
    link = Path(path)
    for _ in range(MAX_SYMLINK_DEPTH):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


def is_stream(path: FilePath) -> bool:
    """Whether `path` is a descriptor, pipe or device, which is written to and never replaced."""
    return _find_descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def _create_temporary_file(target: Path) -> Iterator[BinaryIO]:
    """An empty file beside `target`, with the permissions and, where allowed, the owner of it."""
    path = target.with_name(f".clperf-{os.urandom(8).hex()}.tmp")
    status = target.stat() if os.path.lexists(target) else None
    mode = 0o600 if status else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        try:
            if status:
                import shutil  # It imports every compression library, which workers never need.

                with suppress(OSError, AttributeError):
                    os.chown(path, -1, status.st_gid)
                    os.chown(path, status.st_uid, -1)
                shutil.copystat(target, path)
            yield file
        finally:
            path.unlink(missing_ok=True)


def _can_replace(target: Path) -> bool:
    """In a sticky directory, only root and the two owners may rename over a file."""
    directory = target.parent.stat()
    owners = 0, directory.st_uid, target.stat().st_uid
    return not directory.st_mode & stat.S_ISVTX or os.geteuid() in owners


def require_writable(path: FilePath) -> None:
    """Refuse an output path before the work that would fill it, by trying what the write does."""
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise UsageError(f"{path}: is a folder")
    try:
        if (descriptor := _find_descriptor(path)) is not None:
            os.write(descriptor, b"")
        elif is_stream(path):
            if not os.access(path, os.W_OK):
                raise UsageError(f"{path}: permission denied")
        elif not target.parent.is_dir():
            raise UsageError(f"{path}: the folder {target.parent} does not exist")
        else:
            with suppress(FileNotFoundError):
                if not (_can_replace(target) and os.access(target, os.W_OK)):
                    raise UsageError(f"{path}: permission denied")
            with _create_temporary_file(target):
                pass
    except OSError as error:
        raise UsageError(f"{path}: cannot write in {target.parent}: {error.strerror}") from None


def write_atomically(path: FilePath, data: bytes | str) -> None:
    """Readers see the old file or the whole new one."""
    payload = data.encode() if isinstance(data, str) else data
    try:
        if is_stream(path):
            # Opening /dev/stdout again would truncate a file that the shell opened for appending.
            descriptor = _find_descriptor(path)
            destination = path if descriptor is None else os.dup(descriptor)
            with suppress(BrokenPipeError), open(destination, "wb") as stream:
                stream.write(payload)
            return
        target = Path(os.path.realpath(path))
        with _create_temporary_file(target) as file:
            file.write(payload)
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, target)
    except OSError as error:
        raise UsageError(f"{path}: cannot write: {error.strerror}") from None
