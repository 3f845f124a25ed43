"""One sample of a case: its lowered steps, bound to its own allocations and data."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise

from msgspec import Struct

from clperf._ext import boxes, mips, pattern
from clperf._ext.executor import Executor, Function, Slot, get_address
from clperf.device import mappings, queries
from clperf.device.bindings import get_event_seconds, make_memory_view, run_calls
from clperf.device.memory import HostMemory, Resource
from clperf.lowering.calls import get_map_function, get_storage_name, make_operand
from clperf.lowering.lifetimes import get_backing_name
from clperf.lowering.signatures import HOST_TASK, SIGNATURES
from clperf.lowering.steps import (
    CONTEXT,
    BodyStep,
    BuildKernel,
    Call,
    CheckMapping,
    CopyBox,
    Create,
    CreateBacking,
    DefineFillValue,
    EvictCaches,
    InvertBytes,
    MappedMemory,
    Output,
    QueryGl,
    QueryImage,
    RefusedCall,
    RequireCallbacks,
    RequirePending,
    RunHostLoop,
    RunThreads,
    SnapshotBytes,
    Steps,
    Timestamp,
    Upload,
    Variable,
    Verify,
    VerifyMapping,
)
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import ApiError, MismatchError
from clperf.model.geometry import ZERO, Box, Chunk, make_linear_box
from clperf.model.objects import Allocation, Host, Location
from clperf.model.operations import Compare, Phase, WritePattern
from clperf.model.program import Program
from clperf.model.results import Interop, Note
from clperf.oracle.expected import Expectation, get_planted_offset
from clperf.oracle.mips import compute_mipmapped_size
from clperf.oracle.verifier import Verifier
from clperf.worker import events
from clperf.worker.backend import Backend
from clperf.worker.unwinding import list_pending_undos, unwind_calls

QUERY_SIZE, LOOP_RESULT_SIZE = 4, 8  # What a verified answer counts as, in bytes.
Task = boxes.CopyTask | boxes.CompareTask | pattern.WriteTask | mips.OffsetTask


class Sample(Struct, frozen=True):
    wall: float
    event: float | None
    map_latency: float
    verified: int
    notes: set[Note]
    gl: Interop | None = None

    @property
    def is_refused(self) -> bool:
        """Its command moved nothing, so its times mean nothing."""
        return "rect_refusal" in self.notes


def _make_task_error(name: str, status: int) -> MismatchError:
    return MismatchError(Failure(FailureCode.MAP_PITCHES_TOO_SMALL))


def _get_map_function(location: Location) -> str:
    return get_map_function(make_operand(location))


class Instance:
    def __init__(
        self,
        backend: Backend,
        program: Program,
        steps: Steps,
        expectation: Expectation,
        verifier: Verifier,
        index: int,
        profiling: bool,
    ) -> None:
        """`index` distinguishes its allocations from those of the batch's other samples."""
        self._backend, self.program, self.steps, self.index = backend, program, steps, index
        self._states, self._fill_values = expectation
        self._verifier, self._profiling = verifier, profiling
        self._variables = backend.create_variables(program, profiling)
        self._resources: dict[str, Resource | None] = {}
        self._timestamps: list[tuple[Phase | None, int]] = []
        self._calls: list[tuple[Call, Executor, int]] = []  # With the executor's length after each.
        self._answers: list[tuple[boxes.CompareTask | mips.OffsetTask, object]] = []
        # Each with its original, and the function of its read.
        self._snapshots: list[tuple[bytearray, HostMemory, str]] = []
        self._tasks: list[Task] = []
        self._private_kernels: list[int] = []
        self._event_seconds: float | None = None
        self._deferred_error: MismatchError | None = None

    def run_setup(self) -> None:
        backend, variables = self._backend, self._variables
        for step in self.steps.setup:
            match step:
                case Create(allocation):
                    state = self._states[allocation.name]
                    self._resources[allocation.name] = backend.create_allocation(
                        state, self.index, variables
                    )
                case CreateBacking(allocation):
                    resource = Resource(backend.session.main_queue, allocation)
                    resource.create_host_memory(self._states[allocation.name].before)
                    self._resources[allocation.name] = resource
                    variables[get_backing_name(allocation)] = resource.host
                case InvertBytes():
                    self._invert_bytes(step)
                case Upload(allocation) if own_resource := self._get_own_resource(allocation):
                    backend.upload_resource(step, self._states[allocation.name], own_resource)
                case Upload(allocation):
                    backend.upload_allocation(
                        step, self._states[allocation.name], self.index, self.program
                    )
                case Call():
                    run_calls([step], variables)
                case DefineFillValue(name, operation_index):
                    variables[name] = bytearray(self._fill_values[operation_index])
                case BuildKernel(name, launch):
                    names = name, f"{name}_global_size", f"{name}_local_size"
                    # What an earlier sequence left in a kernel must not decide this one's result.
                    is_private = self.program.kind == "sequence"
                    values = backend.session.kernels.prepare_launch(launch, is_private)
                    variables |= zip(names, values, strict=True)
                    if is_private:
                        self._private_kernels.append(values[0])
                case EvictCaches():
                    backend.session.evict_caches()

    def _get_own_resource(self, allocation: Allocation) -> Resource | None:
        """With its handle, if the program's own call has created it."""
        if isinstance(allocation, Host) or not self.program.owns_objects:
            return None
        resource = self._resources[allocation.name]
        assert resource
        resource.storage_handle = self._get_value(Variable(get_storage_name(allocation)))
        return resource

    def append_body(self, executor: Executor) -> None:
        self._append_steps(executor, self.steps.body)

    def _append_steps(self, executor: Executor, steps: Iterable[BodyStep]) -> None:
        functions, variables = self._backend.functions, self._variables
        for step in steps:
            if isinstance(step, Call):
                executor.append_call(
                    functions[step.function], step.arguments, step.result, variables
                )
                self._calls.append((step, executor, len(executor)))
            elif isinstance(step, Timestamp):
                self._timestamps.append((step.phase, executor.append_timestamp()))
            elif isinstance(step, CopyBox):
                self._append_copy(executor, step)
            elif isinstance(step, SnapshotBytes):
                self._append_snapshot(executor, step)
            elif isinstance(step, RunHostLoop):
                self._append_task(executor, self._make_loop_task(step))
            elif isinstance(step, RunThreads):
                executors = [Executor() for _ in step.bodies]
                for thread_executor, body in zip(executors, step.bodies, strict=True):
                    self._append_steps(thread_executor, body)
                executor.append_callback(partial(events.run_threads, executors))
            else:
                executor.append_callback(self._make_callback(step))

    def _get_value(self, variable: Variable) -> int:
        value = self._variables[variable.name]
        address: int = value.value if isinstance(value, Slot) else value
        return address + variable.offset

    def _get_host_memory(self, name: str) -> HostMemory:
        resource = self._resources[name]
        assert resource and resource.host is not None
        return resource.host

    def _append_task(
        self, executor: Executor, task: Task, memory: MappedMemory | None = None
    ) -> None:
        self._tasks.append(task)
        function = Function(HOST_TASK, SIGNATURES[HOST_TASK], task.entry_point, _make_task_error)
        mapped = (memory.pointer, *(memory.pitches or (0, 0))) if memory else (0, 0, 0)
        executor.append_call(function, (task.argument, *mapped), None, self._variables)

    def _append_copy(self, executor: Executor, step: CopyBox) -> None:
        ends: list[HostMemory | None] = []
        mapped, layout = None, ((1, 1, 1), ZERO, False)
        for end in (step.dst, step.src):
            if isinstance(end.memory, Host):
                ends.append(self._get_host_memory(end.memory.name))
                continue
            ends.append(None)
            mapped, whole = end.memory, end.memory.mapping.box
            image = mapped.mapping.location.image
            layout = (
                whole.size,
                whole.get_position(end.box.offset),
                bool(image and image.rows_are_slices),
            )
        task = boxes.CopyTask(ends[0], step.dst.box, ends[1], step.src.box, *layout)
        self._append_task(executor, task, mapped)

    def _append_snapshot(self, executor: Executor, step: SnapshotBytes) -> None:
        memory, box = self._get_host_memory(step.host.name), step.box
        snapshot = bytearray(box.width)
        self._snapshots.append((snapshot, memory[box.offset : box.end], step.function))
        self._append_task(
            executor, boxes.CopyTask(snapshot, make_linear_box(box.width), memory, box)
        )

    def _make_loop_task(self, step: RunHostLoop) -> Task:
        operation = step.operation
        if isinstance(operation, WritePattern):
            name, box = operation.dst.name, operation.dst.get_box()
            content = self._states[name].writes[-1].data.content
            return pattern.WriteTask(content, box, self._get_host_memory(name), box)
        if isinstance(operation, Compare):
            actual, reference = (
                self._get_host_memory(h.name) for h in (operation.actual, operation.reference)
            )
            box, position = (
                operation.actual.get_box(),
                (get_planted_offset(self._states[operation.actual.name]), 0, 0),
            )
            self._answers.append(
                (boxes.CompareTask(actual, box, reference, box), (1, *[position] * 3))
            )
        else:
            image, shape = operation.image, operation.image.shape
            task = mips.OffsetTask(
                shape.extent, shape.image_type.spatial, image.levels, image.format.size
            )
            self._answers.append((task, compute_mipmapped_size(image)))
        return self._answers[-1][0]

    def _make_callback(self, step: BodyStep) -> Callable[[], object]:
        match step:
            case InvertBytes():
                return partial(self._invert_bytes, step)
            case CheckMapping(memory):
                return partial(self._check_mapping, memory)
            case VerifyMapping():
                return partial(self._defer_error, self._verify_mapped_contents, step)
            case RequirePending():
                return partial(self._defer_error, self._require_pending, step)
            case RequireCallbacks(counter, count):
                check = partial(events.require_callbacks, self._variables[counter])
                return partial(self._defer_error, check, count)
            case QueryImage() | QueryGl():
                return partial(self._verify_query, step)
            case RefusedCall():
                return partial(self._require_refusal, step)
        raise TypeError(f"{step} needs no callback")

    def _defer_error[T](self, check: Callable[[T], None], argument: T) -> None:
        """The body goes on, so that its user events are set and its regions unmapped."""
        try:
            check(argument)
        except MismatchError as error:
            self._deferred_error = self._deferred_error or error.with_traceback(None)

    def _require_pending(self, step: RequirePending) -> None:
        output = Output(step.event, is_event=True)
        functions = (call.function for call, *_ in self._calls if call.arguments[-1] == output)
        event = self._get_value(Variable(step.event))
        events.require_pending(event, partial(next, functions, None))

    def _require_refusal(self, step: RefusedCall) -> None:
        status = "CL_SUCCESS"
        try:
            run_calls([step.call], self._variables)
        except ApiError as error:
            # Its other failures are of a call that returns CL_SUCCESS and a null handle.
            status = error.failure.error or status
        else:
            with suppress(ApiError):
                run_calls(filter(None, [step.call.undo]), self._variables)
        if status not in step.statuses:
            expected = " or ".join(step.statuses)
            failure = Failure(FailureCode.WRONG_STATUS, step.call.function, status, expected)
            raise MismatchError(failure)

    def _invert_bytes(self, step: InvertBytes) -> None:
        memory = (
            self._get_host_memory(step.name)
            if step.name in self._resources
            else self._variables[step.name]
        )
        view, size = memoryview(memory)[step.start : step.end], step.end - step.start
        view[:] = (int.from_bytes(view) ^ (1 << 8 * size) - 1).to_bytes(size)

    def _check_mapping(self, memory: MappedMemory) -> Box:
        """Returns the layout of the mapped bytes."""
        try:
            return self._require_mapping_layout(memory)
        except MismatchError as error:
            raise error.with_function(_get_map_function(memory.mapping.location)) from None

    def _require_mapping_layout(self, memory: MappedMemory) -> Box:
        mapping, image = memory.mapping, memory.mapping.location.image
        row_pitch, slice_pitch = map(self._get_value, memory.pitches) if memory.pitches else (0, 0)
        box = mappings.get_mapped_box(image, mapping.region, (row_pitch, slice_pitch))
        if image and mapping.strict_pitches:
            pitches = row_pitch, slice_pitch
            self._verifier.notes |= mappings.require_every_pitch(image, mapping.region, pitches)
        if mapping.root.allocator == "use_host":
            address = get_address(self._get_host_memory(mapping.root.name))
            mappings.require_host_address(
                address, mapping.box, self._get_value(memory.pointer), box
            )
        return box

    def _verify_mapped_contents(self, step: VerifyMapping) -> None:
        mapping, memory_box = step.memory.mapping, self._check_mapping(step.memory)
        view = make_memory_view(self._get_value(step.memory.pointer), memory_box.end)
        level = mapping.location.level if mapping.location.image else None
        state = self._states[mapping.root.name].get_state_before(step.operation_index)
        try:
            self._verifier.verify_chunks(
                state, [Chunk(mapping.box, view, memory_box, level)], memory_box.volume
            )
        except MismatchError as error:
            failure = Failure(FailureCode.MAP_CONTENTS, _get_map_function(mapping.location))
            raise MismatchError(failure, error.detail, error.mismatch) from None

    def _verify_query(self, step: QueryImage | QueryGl) -> None:
        if isinstance(step, QueryGl):
            self._backend.verify_gl_query(step)
        else:
            handle = self._get_value(step.handle) if step.handle else 0
            answer = step.answer if isinstance(step.answer, int) else self._get_value(step.answer)
            queries.verify_image_query(step, handle, answer)
        self._verifier.verified += QUERY_SIZE

    def verify_answers(self) -> None:
        """What the body left to be checked. It makes no OpenCL call."""
        if self._deferred_error:
            raise self._deferred_error
        for step in self.steps.checks:
            self._check_mapping(step.memory)
        for snapshot, original, function in self._snapshots:
            if snapshot != original.tobytes():
                detail = "the last bytes arrived after the blocking call had returned"
                raise MismatchError(Failure(FailureCode.NEVER_WRITTEN, function), detail)
        for task, expected in self._answers:
            if task.result != expected:
                raise MismatchError(
                    Failure(FailureCode.HOST_LOOP_RESULT), f"{task.result}, not {expected}"
                )
            self._verifier.verified += LOOP_RESULT_SIZE

    def verify_allocations(self, steps: Iterable[Verify]) -> None:
        for step in steps:
            name = step.allocation.name
            state = self._states[name]
            resource = self._get_own_resource(step.allocation) or self._resources[name]
            chunks, size = self._backend.read_allocation(state, resource, step.method)
            try:
                self._verifier.verify_chunks(state, chunks, size)
            except MismatchError as error:
                # With no wrong byte, it is the readback's own map that is wrong.
                is_of_map = step.method == "map" and not error.mismatch
                function = (
                    _get_map_function(Location(step.allocation)) if is_of_map else step.function
                )
                raise error.with_function(function) from None

    @property
    def verified_bytes(self) -> int:
        return self._verifier.verified

    @property
    def first_command(self) -> str | None:
        functions = (call.function for call, *_ in self._calls)
        return next((function for function in functions if SIGNATURES[function].is_command), None)

    def _list_calls(self, is_completed: bool) -> list[Call]:
        calls = self._calls
        return [
            c for c, executor, end in calls if (end <= executor.completed_count) == is_completed
        ]

    def unwind_body(self) -> None:
        """After a refused command, in a program that owns its objects. Raises DriverError."""
        calls = self._list_calls(is_completed=True), self._list_calls(is_completed=False)
        unwind_calls(self._backend.session, self._variables, *calls, self.steps.release)

    def undo_calls(self) -> None:
        """After a failure in the body. The first error is the one that is reported."""
        for undo in list_pending_undos(self._list_calls(is_completed=True)):
            with suppress(ApiError):
                run_calls([undo], self._variables)

    def release_variables(self) -> None:
        """Those that have been defined, each once."""
        if self._profiling and self.steps.events and self._variables.get(self.steps.events[0]):
            self._event_seconds = get_event_seconds(self._get_value(Variable(self.steps.events[0])))
        if self.program.owns_objects:  # The readback's unmap may still use the host's memory.
            self._backend.session.main_queue.finish_commands()
        while self._private_kernels:
            self._backend.functions["clReleaseKernel"](self._private_kernels.pop())
        for call in self.steps.release:
            *others, variable = call.arguments
            assert isinstance(variable, Variable)
            if (slot := self._variables.pop(variable.name, None)) and slot.value:
                context = [self._variables[CONTEXT]] * len(others)
                self._backend.functions[call.function](*context, slot.value)

    def make_sample(self, executor: Executor) -> Sample:
        seconds: dict[Phase, float] = {}
        for (phase, start), (_, end) in pairwise(self._timestamps):
            assert phase
            seconds[phase] = (
                seconds.get(phase, 0) + (executor.get_time(end) - executor.get_time(start)) / 1e9
            )
        renderer, verifier = self._backend.renderer, self._verifier
        interop = Interop(renderer) if renderer else None
        if renderer and "acquire" in seconds:
            interop = Interop(renderer, seconds["acquire"], seconds["transfer"], seconds["release"])
        wall = max(sum(seconds.values()), 1e-9)
        return Sample(
            wall,
            self._event_seconds,
            seconds.get("map", 0),
            verifier.verified,
            verifier.notes,
            interop,
        )
