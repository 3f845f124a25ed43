"""The process's memory limits: RLIMIT_AS (`ulimit -v`) and RLIMIT_DATA (`ulimit -d`)."""

import os
import sys
from functools import cache

from clperf.model.failures import UnsupportedError
from clperf.model.units import show_bytes

# Drivers and OpenMP abort when these allocations fail, so each is reserved in advance.
_STAGING_RESERVE, _THREAD_STACK_RESERVE = 64 << 20, 16 << 20
LIBRARY_RESERVE = 512 << 20  # To load and first run an LLVM-based compiler or GL driver.
KERNEL_BUILD_RESERVE = 128 << 20
ALLOCATION_ERRORS = (
    "CL_OUT_OF_HOST_MEMORY",
    "CL_OUT_OF_RESOURCES",
    "CL_MEM_OBJECT_ALLOCATION_FAILURE",
)
# A limit also counts the freed blocks that glibc retains, and its 64 MiB arena for each thread.
MALLOC_ENVIRONMENT = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


@cache
def get_limits() -> dict[str, int]:
    """The limits that are set, in bytes, by `ulimit` option."""
    if sys.platform != "linux":
        return {}
    import resource

    resources = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
    limits = {option: resource.getrlimit(code)[0] for option, code in resources.items()}
    return {option: limit for option, limit in limits.items() if limit != resource.RLIM_INFINITY}


def format_limits() -> str:
    """The suffix of an error message about a driver that did not start."""
    return "".join(
        f"; ulimit {option} is {show_bytes(limit)}, which may be too low for the driver"
        for option, limit in get_limits().items()
    )


def find_shortage(required_bytes: int, force: bool = False) -> UnsupportedError | None:
    """The failure, if `required_bytes` more would exceed a limit. `force`: an allocation failed."""
    if not get_limits():
        return None
    import psutil  # Slow to import, and the supervisor needs only `get_limits`.

    usage = psutil.Process().memory_info()
    used = {"-v": usage.vms, "-d": usage.data}
    available, option = min((limit - used[key], key) for key, limit in get_limits().items())
    required_bytes += _STAGING_RESERVE + _THREAD_STACK_RESERVE * len(os.sched_getaffinity(0))
    if required_bytes <= available and not force:
        return None
    return UnsupportedError(
        f"it does not fit the process's memory limit (ulimit {option})",
        f"needs {'over ' * force}{show_bytes(required_bytes)} of {show_bytes(max(available, 0))} "
        f"available, with a limit of {show_bytes(get_limits()[option])}",
    )
