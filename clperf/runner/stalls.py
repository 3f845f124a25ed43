"""Ends a sequence that has hung before the timeout, which is sized for the largest transfers.

One bug can hang hundreds of sequences. They are all small, so a stall that one survives is a bound
for the others.
"""

from dataclasses import dataclass

from clperf.runner.process import Process

POLL_SECONDS = 0.05
IDLE_CPU_SECONDS = 0.015  # In one poll interval: a driver's timer thread may take a clock tick.
SAFETY_FACTOR = 4  # Over the longest stall that a case has survived.
# The limits on one call, as a share of the timeout and a minimum. A deadlocked process is idle,
# whereas one on a slow machine is runnable, and a driver may compile a kernel while a call waits.
IDLE_SHARE, MIN_IDLE_SECONDS = 1 / 12, 5.0
BUSY_SHARE, MIN_BUSY_SECONDS = 1 / 4, 10.0
HOST_CALL_SHARE, MIN_HOST_CALL_SECONDS = 1 / 20, 3.0  # It waits for no device or compiler.
_HOST_CALL_PREFIXES = ("clCommand", "clCreateSubBuffer", "clCreateUserEvent", "clGetEventInfo")
# The limits once a case has hung in the same function.
REPEATED_IDLE_SECONDS, REPEATED_BUSY_SECONDS = 0.2, 5.0


@dataclass
class Stall:
    """Of one case. Times are sums of poll intervals, so a suspended supervisor adds nothing."""

    seconds: float = 0
    idle_seconds: float = 0  # Consecutive, up to the last poll.
    max_idle_seconds: float = 0
    cpu_seconds: float | None = None
    function: str | None = None
    function_seconds: float = 0  # Consecutive, in `function`.


class StallDetector:
    def __init__(self, timeout: float) -> None:
        self._idle_limit = max(IDLE_SHARE * timeout, MIN_IDLE_SECONDS)
        self._busy_limit = max(BUSY_SHARE * timeout, MIN_BUSY_SECONDS)
        self._host_call_limit = max(HOST_CALL_SHARE * timeout, MIN_HOST_CALL_SECONDS)
        self.hung_functions: set[str | None] = set()  # None: outside the executor.
        self._survived = Stall()  # The longest times.

    def record_survival(self, stall: Stall) -> None:
        survived = self._survived
        survived.max_idle_seconds = max(survived.max_idle_seconds, stall.max_idle_seconds)
        survived.seconds = max(survived.seconds, stall.seconds)

    def poll_process(self, process: Process, stall: Stall) -> bool:
        """Whether the case has hung. To be called every POLL_SECONDS while it runs."""
        earlier, stall.cpu_seconds = stall.cpu_seconds, process.read_idle_cpu_seconds()
        is_idle = (
            earlier is not None
            and stall.cpu_seconds is not None
            and stall.cpu_seconds - earlier < IDLE_CPU_SECONDS
        )
        stall.seconds += POLL_SECONDS
        stall.idle_seconds = stall.idle_seconds + POLL_SECONDS if is_idle else 0
        stall.max_idle_seconds = max(stall.max_idle_seconds, stall.idle_seconds)
        function = process.read_function()
        is_same_call, stall.function = function == stall.function, function
        stall.function_seconds = stall.function_seconds + POLL_SECONDS if is_same_call else 0
        if (function or "").startswith(_HOST_CALL_PREFIXES) and (
            stall.function_seconds >= self._host_call_limit
        ):
            return True
        idle_limit, busy_limit = self._idle_limit, self._busy_limit
        if function in self.hung_functions:
            idle_limit, busy_limit = REPEATED_IDLE_SECONDS, REPEATED_BUSY_SECONDS
        idle_limit = max(idle_limit, SAFETY_FACTOR * self._survived.max_idle_seconds)
        busy_limit = max(busy_limit, SAFETY_FACTOR * self._survived.seconds)
        can_spin = function not in (None, "clBuildProgram")
        return stall.idle_seconds >= idle_limit or (
            can_spin and stall.function_seconds >= busy_limit
        )
