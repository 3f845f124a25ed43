"""The calls that wait for commands, and that hold, observe and release their events."""

from functools import cache

from clperf.lowering.constants import COMPLETE, QUEUE_OUT_OF_ORDER
from clperf.lowering.steps import (
    CONTEXT,
    COUNT_CALLBACK,
    BodyStep,
    Call,
    HandleArray,
    Output,
    RequireCallbacks,
    RequirePending,
    Variable,
    get_event_name,
    get_queue_name,
    get_queue_variable,
)
from clperf.model.control import ReleaseQueue, SetUserEvent
from clperf.model.operations import Command, Finish
from clperf.model.program import Program, Queue

# Before a user event is set: the time in which a command that was wrongly started can complete.
HOLD_MICROSECONDS = 400


@cache
def make_queue_call(function: str, queue: int) -> Call:
    return Call(function, (get_queue_variable(queue),))


def make_queue_creation(index: int, queue: Queue, device_variable: str) -> Call:
    properties = QUEUE_OUT_OF_ORDER * queue.out_of_order
    arguments = Variable(CONTEXT), Variable(device_variable), properties
    return Call("clCreateCommandQueue", arguments, get_queue_name(index))


@cache
def _make_event_release(index: int) -> Call:
    return Call("clReleaseEvent", (Variable(get_event_name(index)),))


def _get_counter_name(index: int) -> str:
    return f"callback_count{index or ''}"


class EventLowering:
    """Takes a program's operations in order, and returns the steps that go around their calls."""

    def __init__(self, program: Program, timed: bool) -> None:
        self._program, self._timed = program, timed
        self._pending: dict[int, int] = {}  # By queue, the last command not known to be complete.
        self._released_queues: set[int] = set()
        self._live_events: list[int] = []  # Like all events here, their operations' indices.
        self._last_uses: dict[int, int] = {}  # By event.
        for index, operation in enumerate(program.operations if program.owns_objects else ()):
            for event in operation.wait_list:
                # A command buffer is enqueued at its last command, with the wait list of its first.
                recording = getattr(operation, "recording", None)
                self._last_uses[event] = index + (recording.length - 1 if recording else 0)
            if type(operation) is SetUserEvent:
                self._last_uses |= dict.fromkeys((*operation.held, operation.event_index), index)
        self._callbacks: list[int] = []

    def _get_command(self, index: int) -> Command:
        command = self._program.operations[index]
        assert isinstance(command, Command)
        return command

    def release_unused_events(self, index: int) -> list[Call]:
        """Those that no operation from `index` on uses."""
        unused = [e for e in self._live_events if self._last_uses.get(e, e) < index]
        for event in unused:
            self._live_events.remove(event)
        return list(map(_make_event_release, unused))

    def flush_awaited_queues(self, command: Command) -> list[Call]:
        """Another queue's event must be flushed before this one waits for it."""
        operations, own = self._program.operations, command.queue
        queues = {getattr(operations[earlier], "queue", own) for earlier in command.wait_list}
        return [make_queue_call("clFlush", n) for n in queues - {own} - self._released_queues]

    def make_post_enqueue_calls(self, command: Command, index: int) -> list[Call]:
        calls = []
        if command.event:
            self._live_events.append(index)
        if command.callback:
            self._callbacks.append(index)
            callback = Variable(COUNT_CALLBACK), Output(_get_counter_name(index))
            arguments = Variable(get_event_name(index)), COMPLETE, *callback
            calls.append(Call("clSetEventCallback", arguments))
        if command.flush:
            calls.append(make_queue_call("clFlush", command.queue))
        if not command.completes_on_return:
            self._pending[command.queue] = index
        elif self._is_queue_drained_by(command):
            self._pending.pop(command.queue, None)
        return calls

    def _is_queue_drained_by(self, command: Command) -> bool:
        """Whether its queue is empty when it completes, if it was enqueued last. In a sequence,
        other threads may have enqueued since, and its event may have been released."""
        return not (self._program.owns_objects or self._program.queues[command.queue].out_of_order)

    def _finish_if_pending(self, queue: int) -> list[Call]:
        was_pending = self._pending.pop(queue, None) is not None
        return [make_queue_call("clFinish", queue)] if was_pending else []

    def wait_for_commands(self, indices: tuple[int, ...]) -> list[Call]:
        calls, events = [], []
        for index in indices:
            command = self._get_command(index)
            # An event that completes before its command must not shorten a time.
            if self._timed or not command.event:
                calls += self._finish_if_pending(command.queue)
                continue
            events.append(get_event_name(index))
            if self._pending.get(command.queue) == index and self._is_queue_drained_by(command):
                del self._pending[command.queue]
        if events:
            calls.append(Call("clWaitForEvents", (len(events), HandleArray(tuple(events)))))
        return calls

    def wait_for_pending(self) -> list[Call]:
        calls = []
        for queue, index in list(self._pending.items()):
            is_last = self._is_queue_drained_by(self._get_command(index))
            calls += self.wait_for_commands((index,)) if is_last else self._finish_if_pending(queue)
        return calls

    def require_callbacks(self) -> list[RequireCallbacks]:
        return [RequireCallbacks(_get_counter_name(index), 1) for index in self._callbacks]

    def finish_queue(self, operation: Finish) -> Call:
        self._pending.pop(operation.queue, None)
        return make_queue_call("clFinish", operation.queue)

    def release_queue(self, operation: ReleaseQueue) -> Call:
        self._pending.pop(operation.queue, None)
        self._released_queues.add(operation.queue)
        return make_queue_call("clReleaseCommandQueue", operation.queue)

    def create_user_event(self, index: int) -> Call:
        self._live_events.append(index)
        return Call("clCreateUserEvent", (Variable(CONTEXT),), get_event_name(index))

    def set_user_event(self, operation: SetUserEvent) -> list[BodyStep]:
        steps: list[BodyStep] = []
        held = [self._get_command(index) for index in operation.held]
        if held:
            steps += [make_queue_call("clFlush", n) for n in {command.queue for command in held}]
            steps.append(Call("usleep", (HOLD_MICROSECONDS,)))
        for index, command in zip(operation.held, held, strict=True):
            if command.event:
                steps.append(RequirePending(get_event_name(index)))
            if command.callback:
                steps.append(RequireCallbacks(_get_counter_name(index), 0))
        event = Variable(get_event_name(operation.event_index))
        return [*steps, Call("clSetUserEventStatus", (event, COMPLETE))]
