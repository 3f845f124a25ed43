"""Whether a program is legal OpenCL with one defined result."""

from collections.abc import Iterator
from itertools import product

from clperf._ext.ordering import Ordering, list_indices
from clperf.model.control import (
    CreateObject,
    CreateQueue,
    CreateUserEvent,
    ReleaseObject,
    ReleaseQueue,
    SetUserEvent,
)
from clperf.model.geometry import has_common_byte
from clperf.model.objects import (
    HOST_ACCESSIBLE,
    Host,
    Image,
    ImageBuffer,
    MappedRegion,
    SubBuffer,
    View,
)
from clperf.model.operations import (
    Access,
    Command,
    Copy,
    Finish,
    HostCopy,
    KernelCopy,
    Map,
    Operation,
    Unmap,
)
from clperf.model.program import Program, Queue, get_locations


class InvalidProgramError(ValueError):
    pass


def _require_condition(condition: object, index: int, message: str) -> None:
    if not condition:
        raise InvalidProgramError(f"operation {index} {message}")


def compute_happens_before(program: Program) -> list[set[int]]:
    """For each operation, the indices of those that are complete before it starts."""
    closures = map(Ordering(program.queues).append_operation, program.operations)
    return [set(list_indices(closure)) - {index} for index, closure in enumerate(closures)]


def _has_overlap(first: Access, second: Access, whole_objects: bool) -> bool:
    if first.location.root != second.location.root:
        return False
    if whole_objects and not isinstance(first.location.root, Host):
        return has_common_byte(first.location.object_box, second.location.object_box)
    return has_common_byte(first.box, second.box)


def has_conflict(first: Operation, second: Operation) -> bool:
    """Concurrent commands may not share a memory object, or overlapping sub-buffers, unless all
    only read. Host memory, mapped or not, conflicts byte by byte."""
    whole_objects = isinstance(first, Command) and isinstance(second, Command)
    pairs = (
        *product(first.writes, (*second.reads, *second.writes)),
        *product(first.reads, second.writes),
    )
    return any(_has_overlap(*pair, whole_objects) for pair in pairs)


def _iterate_accesses(operation: Operation) -> Iterator[tuple[Access, bool]]:
    """Each with whether it writes."""
    yield from ((access, False) for access in operation.reads)
    yield from ((access, True) for access in operation.writes)


def _validate_access(operation: Operation, index: int, access: Access, writes: bool) -> None:
    location, box = access
    root, bounds = location.root, location.object_box
    if isinstance(location.object, Image):
        _require_condition(location.level < location.object.levels, index, "names no mip level")
        bounds = location.object.get_box(location.level)
    is_inside = bounds.offset <= box.offset and box.end <= bounds.end
    if is_inside and isinstance(location.object, (Image, MappedRegion)):
        corner = bounds.get_position(box.offset)
        is_inside = all(a + b <= c for a, b, c in zip(corner, box.size, bounds.size, strict=True))
    _require_condition(is_inside, index, f"accesses bytes outside {location.object.name}")
    permitted = ("read_write", "write_only" if writes else "read_only")
    if isinstance(root, Host):
        allowed = not writes or root.allocator != "readonly"
    elif isinstance(operation, KernelCopy):
        allowed = root.kernel_access in permitted
    elif isinstance(location.object, MappedRegion):
        mode = location.object.mode
        allowed = mode != "read" if writes else mode in ("read", "read_write")
    elif isinstance(operation, Map):
        allowed = operation.mapping.mode in ("write", "invalidate") or root.host_access in permitted
    elif isinstance(operation, Copy):
        with_host = any(isinstance(end.root, Host) for end in (operation.src, operation.dst))
        allowed = not with_host or root.host_access in permitted
    else:
        allowed = not isinstance(operation, Unmap) or root.host_access in permitted
    _require_condition(allowed, index, f"may not {'write' if writes else 'read'} {root.name}")


def _validate_operation(program: Program, index: int) -> None:
    operation = program.operations[index]
    if isinstance(operation, (Command, Finish)):
        _require_condition(0 <= operation.queue < len(program.queues), index, "names no queue")
    for earlier in operation.wait_list:
        target = program.operations[earlier] if 0 <= earlier < index else None
        # The host can wait without an event, by finishing the queue.
        usable = isinstance(target, Command) and (
            target.event or not isinstance(operation, Command)
        )
        usable |= isinstance(target, CreateUserEvent)
        _require_condition(usable, index, f"waits for {earlier}, which is no earlier event")
    for access, writes in _iterate_accesses(operation):
        target_object = access.location.object
        declared = access.location.root in program.allocations and (
            not isinstance(target_object, View) or target_object in program.views
        )
        _require_condition(declared, index, f"uses {target_object.name}, which is not declared")
        if isinstance(operation, HostCopy) or isinstance(target_object, MappedRegion):
            on_host = isinstance(operation, HostCopy) and (
                isinstance(target_object, Host | MappedRegion)
                or access.location.root.allocator in HOST_ACCESSIBLE
            )
            _require_condition(on_host, index, f"cannot reach {target_object.name}")
        _validate_access(operation, index, access, writes)
    for pair in product(operation.reads, operation.writes):
        _require_condition(not _has_overlap(*pair, False), index, "reads bytes that it writes")


def _validate_mapping(
    program: Program, mapping: MappedRegion, predecessors: list[set[int]]
) -> None:
    """While a region is mapped, nothing else may write it, or read it if the map is for writing."""
    operations = program.operations
    ends = [
        index
        for index, operation in enumerate(operations)
        if isinstance(operation, (Map, Unmap)) and operation.mapping == mapping
    ]
    if [type(operations[index]) for index in ends] != [Map, Unmap]:
        raise InvalidProgramError(f"{mapping.name} needs one Map and then one Unmap")
    start, end = ends
    _require_condition(start in predecessors[end], end, "is not ordered after its Map")
    region = Access(mapping.location, mapping.box)
    for index, operation in enumerate(operations):
        for access, writes in _iterate_accesses(operation) if index not in ends else ():
            if access.location.object == mapping:
                live = start in predecessors[index] and index < end
                _require_condition(live, index, f"uses {mapping.name} while it is not mapped")
            elif (writes or mapping.mode != "read") and _has_overlap(region, access, False):
                outside = index in predecessors[start] or end in predecessors[index]
                _require_condition(outside, index, f"conflicts with the mapped {mapping.name}")


def _list_required_objects(operation: Operation) -> list[object]:
    """The objects, and the indices of the queues, that must be live."""
    if isinstance(operation, CreateObject):
        return [operation.object.root] if isinstance(operation.object, SubBuffer) else []
    locations = [operation.mapping.location] if isinstance(operation, Unmap) else []
    objects = [location.object for location in (*locations, *get_locations(operation))]
    queues = [operation.queue] if isinstance(operation, (Command, Finish, ReleaseQueue)) else []
    return [*(o.root if isinstance(o, ImageBuffer) else o for o in objects), *queues]


def _validate_lifetimes(program: Program) -> None:
    """With a user event pending, a release is undefined, and a wait may never return."""
    operations = program.operations
    dead: set[object] = {op.object for op in operations if isinstance(op, CreateObject)}
    dead |= {index for index, queue in enumerate(program.queues) if queue.is_temporary}
    user_events: set[int] = set()
    for index, operation in enumerate(operations):
        is_live = dead.isdisjoint(_list_required_objects(operation))
        _require_condition(is_live, index, "uses an object or a queue outside its lifetime")
        if isinstance(operation, Command):
            needs_progress = operation.blocks_host
        else:
            needs_progress = bool(operation.wait_list) or isinstance(
                operation, (Finish, ReleaseObject, ReleaseQueue)
            )
        is_safe = not (needs_progress and user_events)
        _require_condition(is_safe, index, "waits or releases while a user event is pending")
        match operation:
            case CreateObject(object=target) | CreateQueue(queue=target):
                dead.discard(target)
            case ReleaseObject(object=target) | ReleaseQueue(queue=target):
                dead.add(target)
            case CreateUserEvent():
                user_events.add(index)
            case SetUserEvent():
                _require_condition(operation.event_index in user_events, index, "sets no event")
                user_events.remove(operation.event_index)
    if user_events:
        raise InvalidProgramError(f"the user event of operation {min(user_events)} is never set")


def validate_program(program: Program) -> None:
    """Raises InvalidProgramError unless happens-before orders every conflicting pair."""
    names = [memory.name for memory in (*program.allocations, *program.views)]
    if len(set(names)) != len(names):
        raise InvalidProgramError(f"the names {names} are not distinct")
    if program.queues[:1] != (Queue(),):
        raise InvalidProgramError("the first queue must be in order, on the device under test")
    operations = program.operations
    for index in range(len(operations)):
        _validate_operation(program, index)
    _validate_lifetimes(program)
    predecessors = compute_happens_before(program)
    for index, operation in enumerate(operations):
        for earlier in set(range(index)) - predecessors[index]:
            conflict = has_conflict(operations[earlier], operation)
            _require_condition(not conflict, index, f"conflicts with {earlier}, and is unordered")
    for view in program.views:
        if isinstance(view, MappedRegion):
            _validate_mapping(program, view, predecessors)
