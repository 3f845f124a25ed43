"""Verifies the state of events and their callbacks, and runs a program's threads."""

import time
from collections.abc import Callable, Sequence
from threading import Thread

from clperf._ext.executor import Executor, Slot
from clperf.device.bindings import FUNCTIONS
from clperf.lowering.constants import COMPLETE, EVENT_EXECUTION_STATUS
from clperf.lowering.steps import CALLBACK_SECONDS
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import MismatchError

POLL_SECONDS = 50e-6
REPEATED_CALLBACK_SECONDS = 0.1  # The timeout once a callback has been lost in this process.
# The driver may still call back, and so write to these.
_abandoned_counters: list[Slot] = []


def require_pending(event: int, get_function: Callable[[], str | None]) -> None:
    FUNCTIONS["clGetEventInfo"](event, EVENT_EXECUTION_STATUS, 4, status := Slot(), None)
    if status.value == COMPLETE:
        function = get_function()
        detail = f"the event of {function} is CL_COMPLETE while a user event holds the command"
        raise MismatchError(Failure(FailureCode.EARLY_COMPLETION, function), detail)


def require_callbacks(counter: Slot, expected_count: int) -> None:
    timeout = REPEATED_CALLBACK_SECONDS if _abandoned_counters else CALLBACK_SECONDS
    deadline = time.monotonic() + timeout
    while counter.value < expected_count and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if counter.value == expected_count:
        return
    if counter.value < expected_count:
        _abandoned_counters.append(counter)
        subject, detail = "late or never", f"not within {timeout:g} s of its command's completion"
    elif expected_count:
        subject, detail = "more than once", f"{counter.value} times"
    else:
        subject, detail = "early", "a user event still holds its command"
    raise MismatchError(
        Failure(FailureCode.CALLBACK_COUNT, "clSetEventCallback", None, subject), detail
    )


def run_threads(executors: Sequence[Executor]) -> None:
    """Raises the first error, after all have ended."""
    barrier, errors = Slot(len(executors)), []

    def run_executor(executor: Executor) -> None:
        try:
            executor.rewind()
            executor.run(barrier)
        except Exception as error:
            errors.append(error)

    threads = [Thread(target=run_executor, args=(executor,)) for executor in executors]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
