"""Lowers a valid program to steps."""

from clperf.lowering.calls import Enqueue, make_operand
from clperf.lowering.commands import (
    get_fill_value_name,
    lower_kernel_setup,
    make_command_call,
    make_enqueue,
)
from clperf.lowering.constants import INVALID_VALUE, get_status_name
from clperf.lowering.events import EventLowering, make_queue_call, make_queue_creation
from clperf.lowering.gl import lower_gl_transfer
from clperf.lowering.lifetimes import lower_creation
from clperf.lowering.methods import list_verifications
from clperf.lowering.probes import (
    find_completed_reads,
    is_host_read,
    make_fill_probe,
    make_snapshot,
    make_source_probe,
)
from clperf.lowering.queries import lower_image_query
from clperf.lowering.recording import get_command_buffer, lower_recording
from clperf.lowering.setup import Releases, create_object, finish_setup, lower_setup
from clperf.lowering.signatures import SIGNATURES
from clperf.lowering.steps import (
    DEVICE,
    BodyStep,
    Call,
    CheckMapping,
    CopyBox,
    DefineFillValue,
    HostBox,
    InvertBytes,
    MappedMemory,
    QueryGl,
    RefusedCall,
    RunHostLoop,
    RunThreads,
    Steps,
    Timestamp,
    Variable,
    VerifyMapping,
    get_event_name,
    get_queue_name,
)
from clperf.model.control import (
    CreateObject,
    CreateQueue,
    CreateUserEvent,
    Migrate,
    Refused,
    ReleaseObject,
    ReleaseQueue,
    SetUserEvent,
)
from clperf.model.objects import (
    Host,
    Location,
    MappedRegion,
)
from clperf.model.operations import (
    Command,
    Compare,
    ComputeMipOffset,
    Copy,
    Fill,
    Finish,
    GlCopy,
    HostCopy,
    KernelCopy,
    Map,
    Operation,
    Query,
    Recording,
    Unmap,
    WritePattern,
)
from clperf.model.program import Program, get_locations

_IMAGE_EXTENT_QUERIES = ("width", "height", "depth", "array_size")


def lower_program(program: Program, shared_memory: bool, timed: bool = False) -> Steps:
    """Untimed, the body waits no more than the specification requires, and probes for late
    accesses. Timed, it has timestamps, no probes, and ends each phase with clFinish."""
    return _Lowering(program, shared_memory, timed).build_steps()


def _make_mapped_memory(mapping: MappedRegion) -> MappedMemory:
    operand, name = make_operand(mapping.location), mapping.name
    pointer = operand.address if operand.kind in ("svm", "usm") else Variable(name)
    assert isinstance(pointer, Variable)
    pitches = Variable(f"{name}_row_pitch"), Variable(f"{name}_slice_pitch")
    return MappedMemory(mapping, pointer, pitches if operand.image else None)


class _Lowering:
    def __init__(self, program: Program, shared_memory: bool, timed: bool) -> None:
        self._shared_memory = shared_memory
        self._program, self._timed = program, timed
        self._releases: Releases = {}
        setup = lower_setup(program, self._releases, timed and shared_memory)
        self._steps = Steps(setup, [], [], [], [], [])
        self._body = self._steps.body  # That of the current operation's thread.
        self._events = EventLowering(program, timed)
        self._recorded: set[Recording] = set()
        self._unchecked_maps: dict[str, int] = {}  # By the mapping's name, the index of its Map.
        self._unmaps: dict[str, Call] = {}
        self._restorations: list[InvertBytes] = []
        self._functions: dict[int, str] = {}  # By the index of each command.
        self._writers: dict[str, str | None] = {}
        self._function: str | None = None  # The first call that accesses memory.

    def build_steps(self) -> Steps:
        program, steps = self._program, self._steps
        self._lower_operations()
        steps.setup += finish_setup(program)
        steps.release += self._events.release_unused_events(len(program.operations))
        for calls in reversed(self._releases.values()):
            steps.release += calls
        if not program.is_query:  # A fault in the contents must not hide one in an answer.
            steps.verification = list_verifications(
                program, self._writers, self._function, self._shared_memory
            )
        return steps

    def _lower_operations(self) -> None:
        program, events, body, phase = self._program, self._events, self._steps.body, None
        operations = program.operations
        threads: dict[int, list[BodyStep]] = {}
        completed_reads = find_completed_reads(program) if program.kind == "sequence" else {}
        for index, operation in enumerate(operations):
            thread = operation.thread
            if threads and not thread:
                body.append(RunThreads(tuple(threads.values())))
                threads = {}
            if program.releases_events_early and not threads:
                body += events.release_unused_events(index)
            self._body = threads.setdefault(thread, []) if thread else body
            if self._timed and operation.phase != phase:
                body += events.wait_for_pending()
                body.append(Timestamp(phase := operation.phase))
            if isinstance(operation, Command):
                self._lower_command(operation, index)
            else:
                if operation.wait_list:
                    self._body += events.wait_for_commands(operation.wait_list)
                self._lower_host_operation(operation, index)
            # A wait that returns early shows only if the bytes are examined before the next call.
            if index in completed_reads:
                for read in completed_reads[index]:
                    self._body.append(make_snapshot(operations[read], self._functions[read]))
        body += [RunThreads(tuple(threads.values()))] if threads else []
        body += [*events.wait_for_pending(), *events.require_callbacks(), *self._restorations]
        if self._timed:
            body.append(Timestamp(None))
            last = operations[-1] if operations else None
            if type(last) is Copy and last.blocking and is_host_read(last):
                body.append(make_snapshot(last, self._functions[len(operations) - 1]))

    def _prepare_command(self, command: Command, index: int) -> Enqueue:
        """Appends the steps that define the variables of its call."""
        program = self._program
        if type(command) is Fill and command.recording not in self._recorded:
            self._steps.setup.append(DefineFillValue(get_fill_value_name(index), index))
        elif type(command) is KernelCopy:
            build, setters = lower_kernel_setup(command, index, program.gl)
            self._steps.setup.append(build)
            # Before the timed span, unless an earlier launch may be of the same kernel.
            is_late = program.owns_objects or KernelCopy in map(type, program.operations[:index])
            start = len(self._body) if is_late else 0
            self._body[start:start] = setters
        return make_enqueue(command, index, program.gl)

    def _lower_command(self, command: Command, index: int) -> None:
        program, body, enqueue = self._program, self._body, self._prepare_command(command, index)
        self._functions[index] = enqueue[0]
        if command.wait_list:
            body += self._events.flush_awaited_queues(command)
        if recording := command.recording:
            self._record_command(command, recording, enqueue)
            if recording.position < recording.length - 1:
                return
        if type(command) is Unmap:
            call = self._unmaps[command.mapping.name]
        else:
            call = make_command_call(program, command, index, enqueue)
        if type(command) is Copy and command.is_refused:
            self._require_refusal(command, call, (get_status_name(INVALID_VALUE),))
            return
        if type(command) is Map:
            name = command.mapping.name
            self._unchecked_maps[name], self._unmaps[name] = index, self._lower_unmap(name, index)
            call = Call(call.function, call.arguments, name, self._unmaps[name])
        body.append(call)
        body += self._events.make_post_enqueue_calls(command, index)
        if command.event:
            self._steps.events.append(get_event_name(index))
        self._record_writer(command, call.function)
        if self._timed or recording:
            return
        if type(command) is Fill:
            body.append(make_fill_probe(command, index))
        elif (
            type(command) is Copy
            and command.blocking
            and (probe := make_source_probe(program, command))
        ):
            body.append(probe)
            self._restorations.append(probe)

    def _make_unmap_call(self, unmap: Unmap, index: int) -> Call:
        return make_command_call(self._program, unmap, index, make_enqueue(unmap, index, None))

    def _lower_unmap(self, mapping_name: str, map_index: int) -> Call:
        """Ahead of its turn: an object that is released while it is mapped is undefined."""
        for index, unmap in enumerate(self._program.operations[map_index:], map_index):
            if type(unmap) is Unmap and unmap.mapping.name == mapping_name:
                return self._make_unmap_call(unmap, index)
        raise ValueError(f"{mapping_name} has no Unmap")

    def _record_command(self, command: Command, recording: Recording, enqueue: Enqueue) -> None:
        self._record_writer(command, "clEnqueueCommandBufferKHR")
        if recording in self._recorded:
            return
        self._recorded.add(recording)
        buffer = get_command_buffer(recording)
        self._releases[buffer.name] = (Call("clReleaseCommandBufferKHR", (buffer,)),)
        recording_calls = lower_recording(recording, get_queue_name(command.queue), enqueue)
        (self._body if self._program.owns_objects else self._steps.setup).extend(recording_calls)

    def _require_refusal(self, operation: Operation, call: Call, statuses: tuple[str, ...]) -> None:
        # A command that was enqueued in spite of the error must have run by the verification.
        finish = make_queue_call("clFinish", getattr(operation, "queue", 0))
        self._body += [RefusedCall(call, statuses), finish]
        self._record_writer(operation, call.function)

    def _lower_refusal(self, refused: Refused, index: int) -> None:
        operation = refused.operation
        if isinstance(operation, CreateObject):
            call = lower_creation(operation.object)[-1]
        else:
            enqueue = self._prepare_command(operation, index)
            call = make_command_call(self._program, operation, index, enqueue)
        names, arguments = SIGNATURES[call.function].names, list(call.arguments)
        for name, value in refused.overrides:
            arguments[names.index(name)] = Variable(value) if isinstance(value, str) else value
        call = Call(call.function, tuple(arguments))
        if isinstance(operation, Map):
            # If it is accepted: an object that is released while it is mapped is undefined.
            unmap = Unmap(operation.mapping, queue=operation.queue, event=False)
            undo = self._make_unmap_call(unmap, index)
            call = Call(call.function, call.arguments, operation.mapping.name, undo)
        self._require_refusal(operation, call, refused.statuses)

    def _record_writer(self, operation: Operation, function: str | None) -> None:
        if type(operation) is Unmap:
            if operation.mapping.mode != "read":
                self._writers[operation.mapping.root.name] = function
        elif locations := get_locations(operation):
            self._function = self._function or function
            if type(operation) is not Map:
                for location in locations if type(operation) is Migrate else locations[-1:]:
                    self._writers[location.object.root.name] = function

    def _lower_host_operation(self, operation: Operation, index: int) -> None:
        body, events, gl = self._body, self._events, self._program.gl
        if type(operation) is HostCopy:
            src = self._make_host_box(operation, operation.src)
            body.append(CopyBox(src, self._make_host_box(operation, operation.dst)))
            self._record_writer(operation, None)
        elif type(operation) is CreateUserEvent:
            body.append(events.create_user_event(index))
        elif type(operation) is SetUserEvent:
            body += events.set_user_event(operation)
        elif type(operation) is Finish:
            body.append(events.finish_queue(operation))
        elif type(operation) is CreateQueue:
            queue = operation.queue
            body.append(make_queue_creation(queue, self._program.queues[queue], DEVICE))
        elif type(operation) is ReleaseQueue:
            body.append(events.release_queue(operation))
        elif type(operation) is CreateObject:
            body += create_object(operation.object, self._releases)
        elif type(operation) is ReleaseObject:
            body += self._releases.pop(operation.object.name)
        elif type(operation) is Refused:
            self._lower_refusal(operation, index)
        elif type(operation) is GlCopy:
            self._lower_gl_copy(operation)
        elif type(operation) is Query:
            is_of_gl = gl and operation.parameter not in _IMAGE_EXTENT_QUERIES
            body.append(QueryGl(operation) if is_of_gl else lower_image_query(operation))
        elif isinstance(operation, (WritePattern, Compare, ComputeMipOffset)):
            body.append(RunHostLoop(operation))
            if type(operation) is WritePattern:
                self._record_writer(operation, None)

    def _lower_gl_copy(self, copy: GlCopy) -> None:
        gl, to_gl = self._program.gl, type(copy.src.object) is Host
        assert gl
        host, in_gl = (copy.src, copy.dst) if to_gl else (copy.dst, copy.src)
        transfer = lower_gl_transfer(gl, in_gl, copy.region, make_operand(host).address, to_gl)
        self._body += [*transfer, Call("glFinish", ())] if to_gl else transfer
        self._record_writer(copy, transfer[-1].function)

    def _make_host_box(self, copy: HostCopy, location: Location) -> HostBox:
        """The host's first access of a mapping is when it is known to be complete."""
        target, box = location.object, copy.get_box(location)
        if type(target) is Host:
            return HostBox(target, box)
        if type(target) is not MappedRegion:  # It needs no map.
            whole = MappedRegion(target.name, Location(target), (target.size, 1, 1), "read_write")
            return HostBox(_make_mapped_memory(whole), box)
        memory = _make_mapped_memory(target)
        if (map_index := self._unchecked_maps.pop(target.name, None)) is not None:
            (self._steps.checks if self._timed else self._body).append(CheckMapping(memory))
            if not self._timed and target.mode in ("write", "read_write"):
                self._body.append(VerifyMapping(memory, map_index))
        return HostBox(memory, box)
