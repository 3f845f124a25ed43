"""Turns the lowered steps of one reading of a case into statements."""

import struct
from collections.abc import Iterable

from msgspec.structs import replace

from clperf.lowering.events import make_queue_creation
from clperf.lowering.gl import iterate_levels
from clperf.lowering.lifetimes import get_backing_name
from clperf.lowering.lower import lower_program
from clperf.lowering.steps import (
    CONTEXT,
    DEVICE,
    BodyStep,
    BuildKernel,
    Call,
    CheckMapping,
    CopyBox,
    Create,
    CreateBacking,
    DefineFillValue,
    EvictCaches,
    HostBox,
    InvertBytes,
    MappedMemory,
    Output,
    QueryGl,
    QueryImage,
    RefusedCall,
    RequireCallbacks,
    RequirePending,
    RunThreads,
    SetupStep,
    SnapshotBytes,
    Upload,
    Variable,
    Verify,
    VerifyMapping,
)
from clperf.model.failure_codes import FailureCode
from clperf.model.formats import Format
from clperf.model.objects import INITIALIZED_AT_CREATION, Allocation, Host, Image
from clperf.model.operations import Fill
from clperf.model.program import Program
from clperf.model.results import Device
from clperf.oracle.expected import Oracle
from clperf.reproducer import events, gl_queries, queries
from clperf.reproducer.arguments import CallFormatter
from clperf.reproducer.comparisons import Comparer
from clperf.reproducer.contents import Contents
from clperf.reproducer.excerpts import remove_poison
from clperf.reproducer.gl import GlWriter
from clperf.reproducer.kernels import KernelWriter
from clperf.reproducer.mappings import MappedView, check_mapped_view
from clperf.reproducer.memory import MemoryWriter
from clperf.reproducer.rows import Rows, make_array_rows, make_row_loops
from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import (
    BYTES,
    ApiCall,
    Array,
    Assign,
    Block,
    Comment,
    FailIf,
    Statement,
    Statements,
    Threads,
    call_gl,
    call_helper,
    format_call,
    format_sum,
)
from clperf.reproducer.traces import Trace, trace_mismatch

_COLOUR_CODES = {"f": "4f", "i": "4i", "ui": "4I"}


def format_colour(format: Format, value: bytes) -> str:
    channels = struct.unpack(_COLOUR_CODES[format.suffix], value)
    return f"({', '.join(f'{c:.9g}' if format.suffix == 'f' else str(c) for c in channels)})"


class BodyWriter:
    """Its methods are called in the order of their definitions."""

    def __init__(
        self, program: Program, device: Device, oracle: Oracle, scope: Scope, contents: Contents
    ) -> None:
        self._program, self._scope, self._contents = program, scope, contents
        self.steps = lower_program(program, device.shared_memory)
        self._states, self._fill_values = oracle.compute_expected(program, 0)
        self._formatter = formatter = CallFormatter()
        for state in self._states.values() if scope.excerpt else ():
            state.before = remove_poison(state.before)
        trace = Trace()
        if scope.excerpt and scope.is_trace:
            checks_maps = scope.includes_check(FailureCode.MAP_CONTENTS)
            trace = trace_mismatch(program, self._states, scope.excerpt, checks_maps)
        self._comparer = Comparer(contents, scope)
        self._memory = MemoryWriter(scope, formatter, contents, self._comparer, trace)
        self._kernels = KernelWriter(
            formatter, contents.literals, device.opencl_version, scope.detail == "all"
        )
        self._gl = GlWriter(program.gl, formatter, contents.literals) if program.gl else None
        self._snapshot_checks: list[Statement] = []
        self._snapshot_count = 0
        for state in self._states.values():
            contents.add_allocation(state, self._memory.get_window(state.allocation))
        for image in (*program.allocations, *([program.gl.view] if program.gl else [])):
            if isinstance(image, Image) and image.levels > 1 and image.shape.image_type.rank == 3:
                formatter.four_slot_images.add(image.name)

    def create_context(self) -> Statements:
        program, devices = self._program, [DEVICE]
        if program.needs_peer:
            yield Assign("cl_device_id", "peer", format_call("find_peer", DEVICE))
            devices.append("peer")
        properties = "NULL"
        if program.gl and program.shares_gl:
            properties = format_call("create_gl_context")
        elif program.gl:
            yield call_helper("create_gl_context")
        arguments = properties, str(len(devices)), Array("cl_device_id", tuple(devices))
        call = ApiCall("clCreateContext", (*arguments, "NULL", "NULL"), CONTEXT, "cl_context")
        yield replace(call, is_checked=not program.shares_gl)
        if program.shares_gl:
            yield FailIf("status", "the driver cannot share with EGL: %d", ("status",), "skip")
        for index, queue in enumerate(program.queues):
            if not queue.is_temporary:
                creation = make_queue_creation(index, queue, devices[queue.on_peer])
                yield self._formatter.format_call(creation)

    def create_gl_object(self) -> Statements:
        gl = self._program.gl
        if gl and self._gl:
            yield from self._gl.create_storage()
            if self._program.shares_gl:
                yield from self._gl.share_object()
                yield from self._gl.acquire_and_release()

    def write_steps(self, steps: Iterable[SetupStep | BodyStep]) -> Block:
        return tuple(statement for step in steps for statement in self._write_step(step))

    def verify_results(self) -> Statements:
        yield from self._snapshot_checks
        self._snapshot_checks.clear()
        for step in self.steps.verification:
            if step.allocation.name in self._scope.verified:
                yield from self._verify_allocation(step)

    def _write_step(self, step: SetupStep | BodyStep) -> Statements:
        scope, memory = self._scope, self._memory
        match step:
            case Call("usleep", (int(microseconds),)):
                yield call_helper(
                    "usleep",
                    microseconds * (1 if self._program.kind == "leak" else events.HOLD_FACTOR),
                )
            case Call():
                yield from self._write_call(step)
            case Create(allocation) | CreateBacking(allocation):
                state = self._states[allocation.name]
                if isinstance(allocation, Host):
                    yield from memory.create_host_memory(state, allocation.name)
                    return
                if allocation.allocator in INITIALIZED_AT_CREATION:
                    yield from memory.create_host_memory(state, get_backing_name(allocation))
                if isinstance(step, Create) and allocation.allocator != "gl":
                    yield from memory.create_objects(allocation)
            case Upload(allocation) if allocation.allocator == "gl":
                yield from self._upload_face(allocation)
            case Upload(allocation):
                yield from memory.upload_allocation(self._states[allocation.name], step.method)
            case DefineFillValue():
                yield from self._define_fill_value(step)
            case BuildKernel():
                yield from self._kernels.build_kernel(step)
            case RefusedCall(call, statuses):
                unchecked = self._formatter.format_call(call, is_checked=False)
                yield from queries.check_statuses(unchecked, statuses)
            case InvertBytes():
                yield from self._invert_bytes(step)
            case CheckMapping(mapped):
                yield from check_mapped_view(self._make_view(mapped), scope)
            case VerifyMapping():
                yield from self._verify_mapping(step)
            case CopyBox(src, dst):
                ends = self._locate_box(dst), self._locate_box(src)
                yield from make_row_loops(dst.box, ends, lambda *row: call_helper("memcpy", *row))
            case SnapshotBytes():
                yield from self._write_snapshot(step)
            case RequirePending():
                if scope.includes_check(FailureCode.EARLY_COMPLETION):
                    yield from events.check_pending(step)
            case RequireCallbacks():
                if scope.includes_check(FailureCode.EARLY_COMPLETION, FailureCode.CALLBACK_COUNT):
                    yield from events.check_callbacks(
                        step, scope.has_failure(FailureCode.CALLBACK_COUNT)
                    )
            case RunThreads(bodies):
                yield Threads(tuple(map(self.write_steps, bodies)))
            case QueryImage():
                yield from queries.check_image_query(step, scope)
            case QueryGl(query) if self._program.gl:
                yield from gl_queries.check_gl_query(self._program.gl, query.parameter)
            case EvictCaches():
                pass  # It affects only times.
            case _:
                raise TypeError(f"a program has no form for {step}")

    def _write_call(self, call: Call) -> Statements:
        yield from self._formatter.format_checked_call(call)
        names = [a.name for a in call.arguments if isinstance(a, Output) and a.is_event]
        if self._scope.has_failure(FailureCode.NO_EVENT) and names:
            yield FailIf(f"!{names[0]}", f"{call.function}: expected an event, actual NULL")

    def _define_fill_value(self, step: DefineFillValue) -> Statements:
        value = self._fill_values[step.operation_index]
        name = self._contents.literals.define_array(step.name, value)
        self._formatter.substitutions[step.name] = name
        fill = self._program.operations[step.operation_index]
        if isinstance(fill, Fill) and (image := fill.dst.image):
            yield Comment(f"{name} is the colour {format_colour(image.format, value)}.")

    def _invert_bytes(self, step: InvertBytes) -> Statements:
        if not self._scope.loaded or self._scope.excerpt:
            return
        start = max(step.start, self._formatter.origins.get(step.name, 0))
        address = self._formatter.format_variable(Variable(step.name, start))
        yield Comment(f"The driver has returned {step.name} to the caller.")
        yield call_helper("xor_bytes", address, address, step.end - start, "0xff")

    def _make_view(self, memory: MappedMemory) -> MappedView:
        mapping, pointer = memory.mapping, self._formatter.format_variable(memory.pointer)
        pitches = (memory.pitches[0].name, memory.pitches[1].name) if memory.pitches else None
        return MappedView(mapping.root, mapping.box, pointer, pitches, mapping.strict_pitches)

    def _locate_box(self, end: HostBox) -> Rows:
        if isinstance(end.memory, Host):
            return make_array_rows(end.memory.name, end.box, end.memory.start)
        return self._make_view(end.memory).locate_box(end.box)

    def _verify_mapping(self, step: VerifyMapping) -> Statements:
        mapping, view = step.memory.mapping, self._make_view(step.memory)
        if mapping.root.name in self._scope.verified and self._scope.includes_check(
            FailureCode.MAP_CONTENTS
        ):
            state = self._states[mapping.root.name].get_state_before(step.operation_index)
            level = mapping.location.level
            yield from self._comparer.compare_box(
                state, mapping.name, view.box, level, view.locate_box
            )

    def _write_snapshot(self, step: SnapshotBytes) -> Statements:
        scope, host = self._scope, step.host
        if scope.detail == "all" or (scope.loaded and not scope.verified):
            self._snapshot_count += 1
            name, size = f"snapshot{self._snapshot_count}", step.box.width
            offset, label = step.box.offset - host.start, f'"{host.name} when its read completed"'
            copy = format_call("repeat_bytes", format_sum(host.name, offset), size, size)
            yield Assign(BYTES, name, copy)
            check = call_helper("check_bytes", label, name, host.name, offset, size)
            self._snapshot_checks.append(check)

    def _upload_face(self, face: Allocation) -> Statements:
        if self._gl and face.name in self._scope.loaded:
            data, definition = self._memory.define_data(face, self._states[face.name].before)
            yield from definition
            for level in iterate_levels(face):
                yield from self._gl.transfer_level(level, Variable(data, level.box.offset), True)
            yield call_gl("Finish")

    def _verify_allocation(self, step: Verify) -> Statements:
        face, state = step.allocation, self._states[step.allocation.name]
        if not self._gl or face.allocator != "gl":
            yield from self._memory.verify_allocation(state, step.method)
            return
        for level in iterate_levels(face):
            yield self._memory.allocate_actual(level.box.volume)
            yield from self._gl.transfer_level(level, Variable("actual"), False)
            yield from self._memory.compare_packed(state, level.mip_level, level.box)
