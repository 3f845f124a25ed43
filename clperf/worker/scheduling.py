"""The scheduling policy and CPU affinity of a worker's threads, the driver's included."""

import os
from contextlib import suppress

from clperf._ext import boxes
from clperf.runner import limits


def set_wakeup_preemption(is_enabled: bool) -> None:
    """Without it, a driver's thread that an enqueue wakes does not interrupt the caller, and
    evict its caches, until the caller waits. An idle or real-time policy is kept."""
    with suppress(AttributeError, OSError):  # Only Linux has these.
        old, new = os.SCHED_OTHER, os.SCHED_BATCH
        old, new = (new, old) if is_enabled else (old, new)
        if os.sched_getscheduler(0) == old:
            for thread_id in os.listdir("/proc/self/task"):
                os.sched_setscheduler(int(thread_id), new, os.sched_param(0))


def bind_helper_threads() -> None:
    """Gives each CPU a thread of the host loops, unless they are limited to fewer.

    Linux often wakes an unbound thread on the caller's CPU, which makes a timed copy twice as slow.
    The caller stays unbound, since the driver's threads inherit its affinity.
    """
    with suppress(AttributeError, OSError):
        cpus = sorted(os.sched_getaffinity(0))
        # The stacks could exceed a memory limit before any case has been checked against it.
        if 1 < len(cpus) <= boxes.get_thread_limit() and not limits.get_limits():
            boxes.set_thread_limit(len(cpus) + 1)
            boxes.call_in_helper_threads(lambda index: os.sched_setaffinity(0, [cpus[index]]))
