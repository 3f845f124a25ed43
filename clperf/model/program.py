"""A case as data. The oracle and the lowering both consume it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from clperf.model.control import CreateObject, Migrate, Refused, ReleaseObject
from clperf.model.gl import GlObject
from clperf.model.objects import Allocation, Host, Location, View
from clperf.model.operations import (
    AcquireGl,
    Command,
    Compare,
    Fill,
    Map,
    Operation,
    Query,
    Transfer,
    WritePattern,
)


class Queue(Struct, frozen=True):
    on_peer: bool = False  # On a second device of the platform.
    out_of_order: bool = False
    is_temporary: bool = False  # The program's operations create and release it.


class Program(Struct, frozen=True):
    allocations: tuple[Allocation, ...]
    operations: tuple[Operation, ...] = ()  # In the order in which the host issues them.
    views: tuple[View, ...] = ()
    queues: tuple[Queue, ...] = (Queue(),)  # The first also uploads and reads back.
    cold: bool = False  # Evict the caches first.
    gl: GlObject | None = None  # Its faces are among the allocations, unless it is only queried.
    kind: Literal["transfer", "sequence", "leak"] = "transfer"
    releases_events_early: bool = False  # Each after its last use, complete or not.
    data_key: int = 0  # Programs with like allocations have different data if this differs.

    @property
    def owns_objects(self) -> bool:
        """Its own calls create and release its device objects, which no other case shares."""
        return self.kind != "transfer"

    @property
    def payload(self) -> int:
        return sum([operation.payload for operation in self.operations])

    @property
    def needs_peer(self) -> bool:
        return any(queue.on_peer for queue in self.queues)

    @property
    def is_query(self) -> bool:
        """It moves no data, so it has no time and no contents to verify."""
        return set(map(type, self.operations)) == {Query}

    @property
    def shares_gl(self) -> bool:
        return bool(self.gl) and any(isinstance(op, (AcquireGl, Query)) for op in self.operations)

    @property
    def is_latency_bound(self) -> bool:
        return self.payload < 1 << 20

    @property
    def stays_on_device(self) -> bool:
        """One event then covers all of the work."""
        return (
            len(self.operations) == 1
            and all(isinstance(op, Command) and op.event for op in self.operations)
            and not any(isinstance(allocation, Host) for allocation in self.allocations)
            and not self.needs_peer
        )


def get_locations(operation: Operation) -> tuple[Location, ...]:
    """Those of its reads and then its writes, without the cost of computing their boxes."""
    if isinstance(operation, Transfer):
        return operation.src, operation.dst
    if type(operation) is Fill:
        return (operation.dst,)
    if type(operation) is Map:
        return operation.mapping.location, Location(operation.mapping)
    if type(operation) is Migrate:
        return tuple(map(Location, operation.objects))
    if type(operation) is CreateObject or type(operation) is ReleaseObject:
        return (Location(operation.object),)
    if type(operation) is WritePattern:
        return (Location(operation.dst),)
    if type(operation) is Compare:
        return Location(operation.reference), Location(operation.actual)
    return get_locations(operation.operation) if type(operation) is Refused else ()


def make_program(
    operations: Iterable[Operation], unused: Iterable[Allocation] = (), cold: bool = False
) -> Program:
    """With the allocations, views and in-order queues that the operations name."""
    operations = tuple(operations)
    allocations: dict[Allocation, None] = {}
    views: dict[View, None] = {}
    queue_count = 1
    for operation in operations:
        for location in get_locations(operation):
            target = location.object
            root = target.root
            # A mapped transfer's allocations are listed source first, as a copy's are.
            if type(operation) is not Map:
                allocations[root] = None
            if target is not root and isinstance(target, View):
                views[target] = None
        if isinstance(operation, Command) and operation.queue >= queue_count:
            queue_count = operation.queue + 1
    for view in views:
        allocations[view.root] = None
    for allocation in unused:
        allocations[allocation] = None
    return Program(tuple(allocations), operations, tuple(views), (Queue(),) * queue_count, cold)
