"""Several instances of one transfer at once, as a streaming application has them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace as replace_fields
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from clperf.model.objects import Allocation, MappedRegion, SubBuffer
from clperf.model.operations import Command, Operation
from clperf.model.program import Program, get_locations, make_program
from clperf.model.structs import map_structs
from clperf.suites import axes
from clperf.suites.suite import Plan, Row, Rows, Suite, Values, require_valid

QUEUES, IN_FLIGHT = axes.make_count_axis("queues", 1, 16), axes.make_count_axis("in_flight", 1, 16)
_CHECKED_VARIANTS: tuple[Row, ...] = ({"in_flight": "3"}, {"queues": "2", "in_flight": "2"})


def _append_to_name(suffix: str, value: Struct) -> Struct:
    if isinstance(value, Allocation | SubBuffer | MappedRegion):
        return replace(value, name=value.name + suffix)
    return value


def _make_instance(operation: Operation, index: int, count: int, queue_count: int) -> Operation:
    """Each instance has its own objects, since sharing one would be undefined."""
    instance: Operation = map_structs(operation, partial(_append_to_name, str(index)))
    wait_list = tuple(earlier * count + index for earlier in operation.wait_list)
    if isinstance(instance, Command):
        queue = instance.queue + index % queue_count
        return replace(instance, wait_list=wait_list, queue=queue, flush=True)
    return replace(instance, wait_list=wait_list)


def _build_stream(build_transfer: Callable[[Values], Program], values: Values) -> Program:
    """Each operation is issued for every instance before the next one is."""
    queue_count = values.get("queues", 1)
    count = queue_count * values["in_flight"]
    if count == 1:
        return build_transfer(values)
    require_valid(not values.get("recorded"), "recorded=yes needs queues=1 and in_flight=1")
    program = build_transfer(values | {"blocking": False})
    used = {location.root for op in program.operations for location in get_locations(op)}
    operations = (
        _make_instance(operation, index, count, queue_count)
        for operation in program.operations
        for index in range(count)
    )
    unused = [allocation for allocation in program.allocations if allocation not in used]
    stream = make_program(operations, unused, program.cold)
    return stream if queue_count > 1 else replace(stream, queues=program.queues)


def _plan_checked_rows(plan_rows: Rows, examples: Iterable[Row], plan: Plan) -> Iterator[Row]:
    yield from plan_rows(plan)
    yield from (example | variant for example in examples for variant in _CHECKED_VARIANTS)


def add_stream_axes(suite: Suite, *examples: Row) -> Suite:
    """The suite with `queues` and `in_flight`, which `check` tries on each of `examples`."""
    return replace_fields(
        suite,
        axes=(*suite.axes, QUEUES, IN_FLIGHT),
        build=partial(_build_stream, suite.build),
        checked=partial(_plan_checked_rows, suite.checked, examples),
    )


def add_in_flight_axis(suite: Suite) -> Suite:
    """For a suite whose programs have queues of their own."""
    return replace_fields(
        suite, axes=(*suite.axes, IN_FLIGHT), build=partial(_build_stream, suite.build)
    )
