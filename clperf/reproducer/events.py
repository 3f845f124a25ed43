"""The statements that check an event's status and its callback."""

from clperf.lowering.events import HOLD_MICROSECONDS
from clperf.lowering.steps import CALLBACK_SECONDS, RequireCallbacks, RequirePending
from clperf.reproducer.statements import (
    ApiCall,
    FailIf,
    If,
    Loop,
    Output,
    Statements,
    call_helper,
)

# A program holds commands this many times longer than a worker does, so as to fail every time.
HOLD_FACTOR = 100


def check_pending(step: RequirePending) -> Statements:
    query = "CL_EVENT_COMMAND_EXECUTION_STATUS", "sizeof(cl_int)", Output("cl_int", "state"), "NULL"
    yield ApiCall("clGetEventInfo", (step.event, *query))
    yield FailIf(
        "state == CL_COMPLETE",
        f"{step.event}: expected to wait for the user event, actual CL_COMPLETE",
    )


def check_callbacks(step: RequireCallbacks, awaits_extra_call: bool) -> Statements:
    counter, count = step.counter, step.count
    if count:
        pause = If(f"{counter} < {count}", (call_helper("usleep", 1000),))
        yield Loop("millisecond", CALLBACK_SECONDS * 1000, (pause,))
    if count and awaits_extra_call:
        yield call_helper("usleep", HOLD_MICROSECONDS * HOLD_FACTOR)
    yield FailIf(f"{counter} != {count}", f"{counter}: expected {count}, actual %d", (counter,))
