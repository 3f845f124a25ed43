"""The calls that record commands in a command buffer, and enqueue it."""

from clperf.lowering.calls import Enqueue
from clperf.lowering.steps import Call, HandleArray, Output, Variable
from clperf.model.operations import Recording


def get_command_buffer(recording: Recording) -> Variable:
    return Variable(f"command_buffer{recording.number or ''}")


def lower_recording(recording: Recording, queue_name: str, enqueue: Enqueue) -> list[Call]:
    """Sync points chain the commands, since only later revisions keep the order of the queue."""
    number, position, length = recording
    buffer, calls = get_command_buffer(recording), []
    if not position:
        queues = 1, HandleArray((queue_name,)), None
        calls.append(Call("clCreateCommandBufferKHR", queues, buffer.name))
    wait_list = (1, HandleArray((f"sync_point{number}_{position - 1}",))) if position else (0, None)
    is_last = position == length - 1
    sync_point = None if is_last else Output(f"sync_point{number}_{position}")
    function = f"clCommand{enqueue[0].removeprefix('clEnqueue')}KHR"
    calls.append(Call(function, (buffer, None, None, *enqueue[1], *wait_list, sync_point, None)))
    return [*calls, Call("clFinalizeCommandBufferKHR", (buffer,))] if is_last else calls
