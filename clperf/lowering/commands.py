"""The call that enqueues each command of a program."""

import struct
from functools import cache, lru_cache

from clperf.lowering import calls
from clperf.lowering.calls import Enqueue, make_operand
from clperf.lowering.constants import UNWRITTEN_PITCH
from clperf.lowering.gl import replace_gl_locations
from clperf.lowering.kernels import make_launch
from clperf.lowering.recording import get_command_buffer
from clperf.lowering.steps import (
    Argument,
    BuildKernel,
    Call,
    HandleArray,
    Output,
    Variable,
    get_event_name,
    get_queue_variable,
)
from clperf.model.control import Marker, Migrate
from clperf.model.gl import GlObject
from clperf.model.operations import AcquireGl, Command, Copy, Fill, KernelCopy, Map, Unmap
from clperf.model.program import Program

_HANDLE_SIZE = struct.calcsize("P")
_POINTER_SETTERS = {"svm": "clSetKernelArgSVMPointer", "usm": "clSetKernelArgMemPointerINTEL"}


def get_fill_value_name(index: int) -> str:
    return f"fill_value{index or ''}"


def _get_kernel_name(index: int) -> str:
    return f"kernel{index or ''}"


def make_enqueue(command: Command, index: int, gl: GlObject | None) -> Enqueue:
    if type(command) is Copy:
        copy = replace_gl_locations(gl, command) if gl else command
        lower = calls.lower_rect_transfer if copy.rect else calls.lower_transfer
        return lower(make_operand(copy.src), make_operand(copy.dst), copy.region, copy.blocking)
    if type(command) is Map:
        mapping = command.mapping
        # Not for every map: rusticl reads them, and would crash where it is only wrong.
        initial, name = UNWRITTEN_PITCH if mapping.strict_pitches else 0, mapping.name
        pitches = Output(f"{name}_row_pitch", initial), Output(f"{name}_slice_pitch", initial)
        operand = make_operand(mapping.location)
        return calls.lower_map(operand, mapping.region, mapping.mode, command.blocking, pitches)
    if type(command) is Unmap:
        mapping = command.mapping
        return calls.lower_unmap(make_operand(mapping.location), Variable(mapping.name))
    if type(command) is Fill:
        value = Variable(get_fill_value_name(index))
        return calls.lower_fill(make_operand(command.dst), command.region, value, command.period)
    if type(command) is Migrate:
        return calls.lower_migration(command)
    if type(command) is Marker:
        return f"clEnqueue{'Barrier' if command.is_barrier else 'Marker'}WithWaitList", ()
    if type(command) is KernelCopy:
        name = _get_kernel_name(index)
        sizes = Variable(f"{name}_global_size"), Variable(f"{name}_local_size")
        return "clEnqueueNDRangeKernel", (Variable(name), 3, None, *sizes)
    assert gl
    verb = "Acquire" if type(command) is AcquireGl else "Release"
    return f"clEnqueue{verb}GLObjects", (1, HandleArray((gl.view.name,)))


def lower_kernel_setup(
    copy: KernelCopy, index: int, gl: GlObject | None
) -> tuple[BuildKernel, list[Call]]:
    """The step that builds its kernel, and the calls that set the arguments."""
    copy, name = replace_gl_locations(gl, copy) if gl else copy, _get_kernel_name(index)
    launch, kernel, setters = make_launch(copy, gl.samples if gl else 0), Variable(name), []
    ends = (copy.dst, copy.src) if copy.dst.image else (copy.src, copy.dst)
    for position, end in enumerate(ends):
        if setter := _POINTER_SETTERS.get(calls.get_linear_kind(end.root)):
            setters.append(Call(setter, (kernel, position, Variable(end.object.name))))
        else:
            handle = HandleArray((end.object.name,))
            setters.append(Call("clSetKernelArg", (kernel, position, _HANDLE_SIZE, handle)))
    for position, scalar in enumerate(launch.scalars, len(ends)):
        setters.append(Call("clSetKernelArg", (kernel, position, len(scalar), scalar)))
    return BuildKernel(name, launch), setters


@lru_cache(1024)
def _make_wait_arguments(wait_list: tuple[int, ...]) -> tuple[int, HandleArray | None]:
    return len(wait_list), HandleArray(tuple(map(get_event_name, wait_list))) if wait_list else None


@cache
def _make_event_output(index: int) -> Output:
    return Output(get_event_name(index), is_event=True)


def make_command_call(program: Program, command: Command, index: int, enqueue: Enqueue) -> Call:
    """For a recorded command, it enqueues the command buffer."""
    target: tuple[Argument, ...]
    if recording := command.recording:
        function, target = "clEnqueueCommandBufferKHR", (0, None, get_command_buffer(recording))
        wait_list = program.operations[index - recording.position].wait_list
    else:
        function, target = enqueue[0], (get_queue_variable(command.queue), *enqueue[1])
        wait_list = command.wait_list
    event_count, events = _make_wait_arguments(wait_list)
    event = _make_event_output(index) if command.event else None
    return Call(function, (*target, event_count, events, event))
