"""Traces the first wrong pixel or byte back to the initial bytes that determine it."""

from collections.abc import Mapping
from itertools import product

from clperf.model.geometry import make_linear_box
from clperf.model.operations import Transfer
from clperf.model.program import Program
from clperf.model.results import Mismatch
from clperf.oracle.state import ExpectedState, render_box
from clperf.reproducer.contents import Literals
from clperf.reproducer.excerpts import get_element_box, locate_mismatch
from clperf.reproducer.statements import (
    Evaluate,
    Statements,
    call_helper,
    format_byte,
    format_sum,
)

Trace = dict[str, dict[int, int]]  # Each byte's value, by allocation and offset from its start.


def trace_mismatch(
    program: Program, states: Mapping[str, ExpectedState], mismatch: Mismatch, checks_maps: bool
) -> Trace:
    """No other initial byte affects the final value, or with `checks_maps` any earlier one.
    The states must be without poison."""
    element, trace = locate_mismatch(states[mismatch.object], mismatch), Trace()
    ends = [len(program.operations)]
    ends += [write.operation_index for write in states[mismatch.object].writes if checks_maps]
    pending = set(product([mismatch.object], range(element.offset, element.end), ends))
    while pending:
        name, offset, end = pending.pop()
        state = states[name]
        writes = [
            w for w in state.writes if w.operation_index < end and w.box.contains_offset(offset)
        ]
        if not writes:
            value = int(render_box(state.before, make_linear_box(1, offset))[0])
            trace.setdefault(name, {})[offset - state.allocation.start] = value
            continue
        index = writes[-1].operation_index
        if isinstance(operation := program.operations[index], Transfer):
            source_name = operation.src.root.name
            pending |= {(source_name, source, index) for source in _find_sources(operation, offset)}
    return trace


def _find_sources(transfer: Transfer, offset: int) -> range:
    """The offsets in its source that determine the byte at `offset` in its destination."""
    src, dst = transfer.get_box(transfer.src), transfer.get_box(transfer.dst)
    x, y, z = dst.get_position(offset)
    size = 1
    if transfer.image:  # A pixel is converted, or its NaN or denormal changed, as a whole.
        width = transfer.region[0]
        x, size = x * width // dst.width, src.width // width
    element = get_element_box(src, (x, y, z), size)
    return range(element.offset, element.end)


def store_traced_bytes(pointer: str, values: Mapping[int, int], literals: Literals) -> Statements:
    """`values` is one allocation's part of a trace."""
    offsets = sorted(values)
    if len(offsets) > 1 and offsets[-1] - offsets[0] == len(offsets) - 1:
        pixel = literals.define_array("pixel", bytes(values[offset] for offset in offsets))
        yield call_helper("memcpy", format_sum(pointer, offsets[0]), pixel, len(offsets))
        return
    for offset in offsets:
        yield Evaluate(f"{format_byte(format_sum(pointer, offset))} = {values[offset]:#04x}")
