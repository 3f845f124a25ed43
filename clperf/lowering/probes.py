"""The steps that detect a driver's late access of memory that is the caller's again."""

from clperf._ext.ordering import Ordering
from clperf.lowering.commands import get_fill_value_name
from clperf.lowering.steps import InvertBytes, SnapshotBytes
from clperf.model.geometry import make_linear_box
from clperf.model.objects import Host
from clperf.model.operations import COLOUR_SIZE, Command, Copy, Fill, Operation
from clperf.model.program import Program, get_locations

OVERWRITE_SIZE = 64  # The bytes at the end of a blocking write's source that are changed.
SNAPSHOT_SIZE = 64  # The bytes at the end of a complete read that are saved at once.


def is_host_read(operation: Operation) -> bool:
    return type(operation) is Copy and type(operation.dst.object) is Host


def make_snapshot(read: Operation, function: str) -> SnapshotBytes:
    assert type(read) is Copy and type(read.dst.object) is Host
    box = read.get_box(read.dst)
    size = min(box.width, SNAPSHOT_SIZE)
    return SnapshotBytes(read.dst.object, make_linear_box(size, box.end - size), function)


def find_completed_reads(program: Program) -> dict[int, list[int]]:
    """By the index of an operation, the reads that the host knows to be complete from then on."""
    ordering, in_flight, completed = Ordering(program.queues), [], {}
    for index, operation in enumerate(program.operations):
        ordering.append_operation(operation)
        if is_host_read(operation):
            in_flight.append(index)
        if in_flight and (not isinstance(operation, Command) or operation.blocks_host):
            complete = ordering.get_complete(operation.thread)
            if reads := [read for read in in_flight if complete >> read & 1]:
                completed[index] = reads
                in_flight = [read for read in in_flight if read not in reads]
    return completed


def make_fill_probe(fill: Fill, index: int) -> InvertBytes:
    """The pattern is the caller's again on return."""
    size = COLOUR_SIZE if fill.dst.image else fill.period
    return InvertBytes(get_fill_value_name(index), 0, size)


def make_source_probe(program: Program, copy: Copy) -> InvertBytes | None:
    """The source of a blocking write is the caller's again on return, if nothing else uses it."""
    source = copy.src.object
    if type(source) is not Host or source.allocator == "readonly":
        return None
    use_count = 0
    for operation in program.operations:
        for location in get_locations(operation):
            use_count += location.object.name == source.name
        if use_count > 1:
            return None
    end = copy.get_box(copy.src).end
    return InvertBytes(source.name, end - OVERWRITE_SIZE, end)
