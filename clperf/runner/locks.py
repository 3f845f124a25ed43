"""One clperf at a time on a piece of hardware, whoever runs it and through whichever driver."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from filelock import lock_descriptor

from clperf.model.errors import CannotRun
from clperf.model.options import Notice
from clperf.model.results import Device

POLL_SECONDS = 0.05


def _get_lock_path(device: Device) -> Path:
    hardware = "cpu" if device.type == "cpu" else device.pci or device.uuid or device.key
    # Not TMPDIR, which differs between the users and jobs of one machine.
    directory = os.environ.get("CLPERF_LOCK_DIR", "/tmp")
    return Path(directory, f"clperf-{sha256(hardware.encode()).hexdigest()[:16]}.lock")


def _open_lock_file(path: Path) -> int:
    """Whoever owns it: `FileLock` refuses another user's file in a sticky directory, and so does
    Linux if O_CREAT is given for a file that exists."""
    flags = os.O_RDWR | getattr(os, "O_NOFOLLOW", 0)
    with suppress(FileExistsError):
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
        os.chmod(descriptor, 0o666)  # Whatever the umask.
        return descriptor
    return os.open(path, flags)


@contextmanager
def lock_devices(
    devices: Iterable[Device], wait: float, on_wait: Callable[[str], None]
) -> Iterator[None]:
    with ExitStack() as held:
        for path, device in sorted({_get_lock_path(device): device for device in devices}.items()):
            deadline = time.monotonic() + wait
            try:
                descriptor = _open_lock_file(path)
                held.callback(os.close, descriptor)  # Which releases the lock.
                if lock_descriptor(descriptor, blocking=False):
                    continue
            except OSError as error:
                raise CannotRun(
                    f"cannot lock {path}: {error.strerror}; set CLPERF_LOCK_DIR"
                ) from None
            on_wait(Notice(f"waiting for another clperf to finish with {device.name}"))
            while not lock_descriptor(descriptor, blocking=False):
                if time.monotonic() >= deadline:
                    raise CannotRun(
                        f"{device.name} is busy: another clperf still holds {path} after {wait:g} s"
                    )
                time.sleep(POLL_SECONDS)
        yield
