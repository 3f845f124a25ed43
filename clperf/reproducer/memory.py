"""The statements that create, load and read back a program's allocations."""

from msgspec.structs import replace

from clperf._ext.pattern import Content
from clperf.lowering import calls
from clperf.lowering.calls import Operand
from clperf.lowering.constants import ALLOCATOR_FLAGS, KERNEL_ACCESS_FLAGS
from clperf.lowering.lifetimes import get_backing_name, lower_creation
from clperf.lowering.steps import (
    CONTEXT,
    Call,
    DeviceAllocation,
    Output,
    ReadbackMethod,
    UploadMethod,
    Variable,
)
from clperf.model.failure_codes import FailureCode
from clperf.model.geometry import Box, Triple, make_linear_box, make_packed_box
from clperf.model.objects import Allocation, Host, MapMode
from clperf.oracle.state import ExpectedState
from clperf.reproducer.arguments import CallFormatter
from clperf.reproducer.comparisons import Comparer
from clperf.reproducer.contents import Contents
from clperf.reproducer.mappings import MappedView, check_mapped_view
from clperf.reproducer.rows import make_array_rows, make_locator, make_row_loops
from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import (
    BYTES,
    Assign,
    Block,
    Comment,
    If,
    Statements,
    call_helper,
    format_call,
    format_sum,
)
from clperf.reproducer.traces import Trace, store_traced_bytes

_STAGING = Operand("buffer", Variable("staging"))


def _make_buffer_creation(name: str, flags: int, size: int) -> Call:
    return Call("clCreateBuffer", (Variable(CONTEXT), flags, size, None), name)


class MemoryWriter:
    def __init__(
        self,
        scope: Scope,
        formatter: CallFormatter,
        contents: Contents,
        comparer: Comparer,
        trace: Trace,
    ) -> None:
        self._scope, self._formatter, self._trace = scope, formatter, trace
        self._contents, self._comparer = contents, comparer

    def get_window(self, allocation: Allocation) -> Box:
        """The part of its storage that the program has."""
        if allocation.name in self._scope.guarded:
            return make_linear_box(allocation.storage)
        return make_linear_box(allocation.size, allocation.start)

    def define_data(self, allocation: Allocation, content: Content) -> tuple[str, Block]:
        """The pointer to its initial bytes, and the statements that must precede its use."""
        name = f"{allocation.name}_data"
        if not self._scope.is_trace:
            return self._contents.get_pointer(content, name), ()
        literals, traced = self._contents.literals, self._trace.get(allocation.name, {})
        # An upload has no guard bytes.
        values = {key: traced[key] for key in sorted(traced) if 0 <= key < allocation.size}
        if len(values) == allocation.size:
            return literals.define_array(name, bytes(values.values())), ()
        zeros = Assign(BYTES, name, format_call("calloc", 1, allocation.size))
        return name, (zeros, *store_traced_bytes(name, values, literals))

    def create_host_memory(self, state: ExpectedState, name: str) -> Statements:
        """That of a host allocation, or that which a device allocation is created from."""
        allocation, window = state.allocation, self.get_window(state.allocation)
        margin, align = allocation.start - window.offset, allocation.align
        size = window.width + align
        self._formatter.origins[name] = allocation.start
        if margin:
            yield Comment(f"{name} has {margin} guard bytes on each side.")
        if allocation.allocator == "pinned":
            buffer = Operand("buffer", Variable(f"{name}_pinned"))
            creation = _make_buffer_creation(f"{name}_pinned", ALLOCATOR_FLAGS["alloc_host"], size)
            yield self._formatter.format_call(creation)
            command = calls.lower_map(buffer, (size, 1, 1), "read_write", True, (0, 0))
            yield self._formatter.format_command(command, result=name)
            pages = name
        elif allocation.allocator in ("readonly", "file"):
            pages = format_call("map_temporary_file", size)
        elif allocation.allocator == "static":
            pages = self._contents.literals.define_static(f"{name}_storage", size)
        elif not (align or self._needs_pages(allocation)):
            pages = format_call("calloc", 1, size)
        else:
            pages = format_call("allocate_pages", size)
        if (address := format_sum(pages, margin + align)) != name:
            yield Assign(BYTES, name, address)
        if self._scope.is_trace:
            values = self._trace.get(allocation.name, {})
            yield from store_traced_bytes(name, values, self._contents.literals)
        elif allocation.name in self._scope.loaded:
            source, _ = self.define_data(allocation, state.backing or state.before)
            ends = (format_sum(pointer, -margin) for pointer in (name, source))
            yield call_helper("memcpy", *ends, window.width)
        if allocation.allocator == "readonly":
            yield call_helper("mprotect", format_sum(name, -margin - align), size, "PROT_READ")

    def _needs_pages(self, allocation: Allocation) -> bool:
        """The shortest candidates take malloc's alignment, unless a driver maps the memory."""
        scope = self._scope
        is_short = scope.is_trace or (
            scope.detail == "calls" and scope.has_failure(FailureCode.EARLY_COMPLETION)
        )
        return not scope.is_status_only and (not is_short or allocation.allocator == "use_host")

    def allocate_actual(self, size: int) -> Assign:
        arguments = ("calloc", 1) if self._scope.is_trace else ("allocate_pages",)
        return Assign(BYTES, "actual", format_call(*arguments, size))

    def create_objects(self, allocation: DeviceAllocation) -> Statements:
        for creation in lower_creation(allocation):
            yield from self._formatter.format_checked_call(creation)
        if allocation.allocator == "copy_host" and allocation.name in self._scope.loaded:
            yield Comment("The driver must have taken its copy by now.")
            yield call_helper("memset", get_backing_name(allocation), 0, allocation.size)

    def upload_allocation(self, state: ExpectedState, method: UploadMethod) -> Statements:
        allocation, format_command = state.allocation, self._formatter.format_command
        if isinstance(allocation, Host) or allocation.name not in self._scope.loaded:
            return  # Host memory is created with its contents.
        data, definition = self.define_data(allocation, state.before)
        yield from definition
        queue = allocation.upload_queue
        for level, box in calls.list_areas(allocation):
            operand, region = _make_area_operand(allocation, level, box)
            if method == "map":
                view = _make_view(allocation, operand, box)
                yield from self._map_view(view, operand, region, "write")
                ends = view.locate_box(box), make_array_rows(data, box, allocation.start)
                yield from make_row_loops(box, ends, lambda *row: call_helper("memcpy", *row))
                yield format_command(calls.lower_unmap(operand, Variable(view.pointer)))
                continue
            src = Operand("host", Variable(data, box.offset))
            if method == "staging":
                yield from self._create_staging(box.volume)
                yield format_command(calls.lower_transfer(src, _STAGING, (box.volume, 1, 1)), queue)
                src = _STAGING
            yield format_command(calls.lower_transfer(src, operand, region), queue)

    def _create_staging(self, size: int) -> Statements:
        flags = KERNEL_ACCESS_FLAGS["read_write"]
        yield self._formatter.format_call(_make_buffer_creation("staging", flags, size))

    def _map_view(
        self, view: MappedView, operand: Operand, region: Triple, mode: MapMode
    ) -> Statements:
        pitches = Output("row_pitch"), Output("slice_pitch")
        command = calls.lower_map(operand, region, mode, True, pitches)
        yield self._formatter.format_command(command, result=view.pointer)
        yield from check_mapped_view(view, self._scope)

    def verify_allocation(self, state: ExpectedState, method: ReadbackMethod) -> Statements:
        allocation, compare_box = state.allocation, self._comparer.compare_box
        name, window = allocation.name, self.get_window(allocation)
        if isinstance(allocation, Host):
            yield from compare_box(state, name, window, 0, make_locator(name, allocation.start))
            return
        excerpt = self._scope.excerpt
        for level, box in calls.list_areas(allocation):
            if excerpt and level not in (None, excerpt.level):
                continue
            operand, region = _make_area_operand(allocation, level, box)
            if method != "map":
                yield self.allocate_actual(box.volume)
                yield from self._read_area(allocation, operand, region, box, method == "staging")
                yield from self.compare_packed(state, level, box)
                continue
            view = _make_view(allocation, operand, box)
            yield from self._map_view(view, operand, region, "read")
            if allocation.allocator == "use_host":
                backing = make_locator(get_backing_name(allocation), allocation.start)
                yield from compare_box(state, name, window, 0, backing)
            else:
                yield from compare_box(state, name, box, level or 0, view.locate_box)
            if not excerpt:  # Its one check is the end of the program.
                unmap = calls.lower_unmap(operand, Variable(view.pointer))
                yield self._formatter.format_command(unmap)

    def compare_packed(self, state: ExpectedState, level: int | None, box: Box) -> Statements:
        """`actual` holds the box's bytes without gaps."""
        locate = make_locator("actual", box.offset)
        if level is not None:
            locate = make_locator("actual", box, make_packed_box(box.size).pitches)
        return self._comparer.compare_box(state, state.allocation.name, box, level or 0, locate)

    def _read_area(
        self, allocation: DeviceAllocation, src: Operand, region: Triple, box: Box, is_staged: bool
    ) -> Statements:
        host, format_command = Operand("host", Variable("actual")), self._formatter.format_command
        direct_read = format_command(calls.lower_transfer(src, host, region, True))
        if not is_staged:
            yield direct_read
            return
        yield from self._create_staging(box.volume)
        copy = format_command(calls.lower_transfer(src, _STAGING, region))
        read = format_command(calls.lower_transfer(_STAGING, host, (box.volume, 1, 1), True))
        is_readable = allocation.host_access in ("read_write", "read_only")
        if is_readable and src.image and src.image.shape.image_type.rows_are_slices:
            yield Comment("Some drivers refuse this copy, which is another fault.")
            yield replace(copy, is_checked=False)
            yield If("status == CL_SUCCESS", (read,), (direct_read,))
        else:
            yield from (copy, read)


def _make_area_operand(
    allocation: DeviceAllocation, level: int | None, box: Box
) -> tuple[Operand, Triple]:
    handle = Variable(calls.get_storage_name(allocation))
    return calls.make_area_operand(allocation, handle, level, box)


def _make_view(allocation: DeviceAllocation, operand: Operand, box: Box) -> MappedView:
    pointer = allocation.name if operand.kind == "svm" else "contents"
    pitches = ("row_pitch", "slice_pitch") if operand.image else None
    return MappedView(allocation, box, pointer, pitches)
