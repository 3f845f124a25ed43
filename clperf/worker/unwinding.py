"""Ends a program whose command was refused, so that its worker need not be replaced.

A refused command has no effect, so the calls before it are a valid program of their own.
"""

from collections.abc import Iterable, Sequence

from clperf.device.bindings import run_calls
from clperf.device.session import Session
from clperf.lowering.steps import Call, HandleArray, Output, Variable
from clperf.worker import events
from clperf.worker.backend import Variables

_FREE_FUNCTIONS = ("clRelease", "clSVMFree", "clMemBlockingFreeINTEL", "free")


def _get_handle(call: Call) -> Variable:
    """The object that a release frees, or that a user event's status is set for."""
    handle = call.arguments[0 if call.function == "clSetUserEventStatus" else -1]
    assert isinstance(handle, Variable)
    return handle


def list_pending_undos(completed: Sequence[Call]) -> list[Call]:
    undos = filter(None, [call.undo for call in completed])
    return [undo for undo in undos if not any(call is undo for call in completed)]


def unwind_calls(
    session: Session,
    variables: Variables,
    completed: Sequence[Call],
    skipped: Sequence[Call],
    final_releases: Iterable[Call],
) -> None:
    """Completes every command, and makes the `skipped` releases. Raises DriverError."""

    def select_calls(calls: Iterable[Call], *prefixes: str) -> list[Call]:
        """Those whose object exists."""
        selected = (call for call in calls if call.function.startswith(prefixes))
        return [call for call in selected if variables[_get_handle(call).name].value]

    run_calls(select_calls(skipped, "clSetUserEventStatus"), variables)
    session.finish_queues()
    waits = [Call("clFinish", c.arguments) for c in select_calls(skipped, "clReleaseCommandQueue")]
    # Only their events remain of a released queue's commands.
    for release in select_calls([*skipped, *final_releases], "clReleaseEvent"):
        waits.append(Call("clWaitForEvents", (1, HandleArray((_get_handle(release).name,)))))
    run_calls(waits, variables)
    for call in completed:
        if call.function == "clSetEventCallback":  # Its counter must outlive it.
            counter = call.arguments[-1]
            assert isinstance(counter, Output)
            events.require_callbacks(variables[counter.name], 1)
    for unmap in list_pending_undos(completed):
        # Without its own queue and wait list, which may not exist.
        arguments = session.main_queue.handle, *unmap.arguments[1:-3], 0, None, None
        run_calls([Call(unmap.function, arguments)], variables)
    session.main_queue.finish_commands()
    run_calls(select_calls(skipped, *_FREE_FUNCTIONS), variables)
