"""Programs that create, use and release their objects. The worker repeats them."""

from collections.abc import Iterator

from msgspec.structs import replace

from clperf.model.control import (
    CreateQueue,
    CreateUserEvent,
    ReleaseObject,
    ReleaseQueue,
    SetUserEvent,
)
from clperf.model.geometry import ZERO
from clperf.model.leaks import FIRST_WINDOW
from clperf.model.objects import (
    POINTER_ALLOCATORS,
    SVM_ALLOCATORS,
    USM_ALLOCATORS,
    Buffer,
    Host,
    Image,
    Location,
)
from clperf.model.operations import (
    COLOUR_SIZE,
    Command,
    Copy,
    Fill,
    Finish,
    KernelCopy,
    Map,
    Operation,
    Recording,
    Unmap,
)
from clperf.model.program import Program, Queue, make_program
from clperf.model.units import show_size
from clperf.suites import axes, commands
from clperf.suites.commands import COMMANDS, PATTERN_SIZE, SIZE, CommandType, Operands
from clperf.suites.suite import Plan, Row, Suite, Values, require_valid

# Each kernel, and the command that has the same operands.
_KERNELS = {
    "kernel_copy": ("copy_uint", "copy_buffer"),
    "kernel_read": ("read_pixels", "image_to_buffer"),
    "kernel_write": ("write_pixels", "buffer_to_image"),
}
_NAMES = (*(name for name, command in COMMANDS.items() if command.verb != "unmap"), *_KERNELS)
_BACKINGS = ("use_host", "copy_host", "alloc_host")
_MEMORIES: dict[str | None, tuple[str, ...]] = {
    "buffer": (*_BACKINGS, "sub"),
    "image": (*_BACKINGS, "buffer", "mip"),
    "svm": SVM_ALLOCATORS[1:],
    "usm": USM_ALLOCATORS[1:],
}
_OBJECTS = ("queue", "out_of_order_queue", "user_event", "callback", "wait_list")
_MAX_SIZE = 1 << 20  # A driver that leaks the object takes 1,000 times this before it is reported.
_WINDOW = axes.make_count_axis("window", FIRST_WINDOW, 1 << 20)


def _get_plain_name(name: str) -> str:
    return _KERNELS[name][1] if name in _KERNELS else name


def _get_storage(command: CommandType) -> str | None:
    """That of the objects to which the `memory` axis applies."""
    storages = [storage for storage in command.operands.values() if storage != "host"]
    return "image" if command.uses_image else next(iter(storages), None)


def _is_linear(command: CommandType) -> bool:
    return bool(command.operands) and not command.uses_image and command.verb != "rect"


def _is_recordable(name: str) -> bool:
    command = COMMANDS.get(name)
    if not command or command.verb not in ("copy", "rect", "fill"):
        return False
    return command.list_ends("buffer", "image") == list(command.operands)


def _change_memory(location: Location, memory: str) -> Location:
    target = location.object
    assert isinstance(target, (Buffer, Image))
    if isinstance(target, Image):
        kind = target.shape.image_type.name
        require_valid(kind != "1dbuffer", "a 1D buffer image takes no memory")
        require_valid(memory != "buffer" or kind == "2d", "memory=buffer needs kind=2d")
        if memory == "mip":
            return replace(location, object=replace(target, levels=3))
    elif memory == "sub":
        return replace(location, object=commands.make_sub_buffer(target))
    return replace(location, object=replace(target, allocator=memory))


def _make_operands(values: Values, command: CommandType) -> Operands:
    operands, memory, storage = (
        commands.make_operands(values),
        values["memory"],
        _get_storage(command),
    )
    require_valid(
        memory in ("device", *_MEMORIES.get(storage, ())),
        f"{values['command']} takes no memory={memory}",
    )
    require_valid(
        command.list_ends("host") or (values["host"], values["blocking"]) == ("pageable", True),
        "host and blocking need a read or a write",
    )
    require_valid(_is_linear(command) or values["size"] == SIZE, "size needs a linear command")
    require_valid(
        values["size"] % PATTERN_SIZE == 0 and values["size"] <= _MAX_SIZE,
        f"size must be a multiple of {PATTERN_SIZE}, and at most {show_size(_MAX_SIZE)}",
    )
    for end, location in operands.items():
        target = location.object
        if isinstance(target, Host):
            target = replace(target, allocator=values["host"])
        if _is_linear(command):
            assert isinstance(target, (Host, Buffer))
            target, location = replace(target, size=values["size"]), replace(location, origin=ZERO)
        operands[end] = replace(location, object=target)
        if memory != "device" and command.operands[end] == storage:
            operands[end] = _change_memory(operands[end], memory)
    return operands


def _make_command(values: Values) -> Command:
    name = values["command"]
    values = values | {"command": _get_plain_name(name)}
    command = COMMANDS[values["command"]]
    operands = _make_operands(values, command)
    region = (values["size"], 1, 1) if _is_linear(command) else commands.get_region(values)
    if name not in _KERNELS:
        return commands.make_command(command, operands, region, "read_write")
    if command.uses_image:
        [end] = command.list_ends("buffer")
        size = region[0] * region[1] * region[2] * COLOUR_SIZE
        operands[end] = Location(Buffer(end, size, commands.FORMAT.colour))
    return KernelCopy(operands["src"], operands["dst"], region, _KERNELS[name][0])


def build_command(values: Values) -> Program:
    command = replace(_make_command(values), event=values["event"])
    if isinstance(command, Copy):
        command = replace(command, blocking=command.blocking and values["blocking"])
    if values["recorded"]:
        require_valid(_is_recordable(values["command"]), "a command buffer cannot hold the command")
        command = replace(command, recording=Recording(0, 0, 1))
    operations: list[Operation] = [command]
    if isinstance(command, Map):
        operations.append(Unmap(command.mapping, event=command.event))
    program = make_program(operations)
    if values["release"] == "early":
        for target in program.allocations:
            require_valid(
                target.allocator not in POINTER_ALLOCATORS and values["memory"] != "sub",
                "release=early takes no sub-buffers, SVM or USM",
            )
            operations += [] if isinstance(target, Host) else [ReleaseObject(target)]
    return replace(program, operations=tuple(operations), kind="leak")


def build_object(values: Values) -> Program:
    name = values["object"]
    fill = Fill(Location(Buffer("dst", SIZE)), (SIZE, 1, 1), PATTERN_SIZE)
    queue = Queue(out_of_order=name == "out_of_order_queue", is_temporary=True)
    on_queue = [CreateQueue(1), replace(fill, queue=1), Finish(1), ReleaseQueue(1)]
    operations: dict[str, list[Operation]] = {
        "queue": on_queue,
        "out_of_order_queue": on_queue,
        "user_event": [CreateUserEvent(), replace(fill, wait_list=(0,)), SetUserEvent(0)],
        "callback": [replace(fill, callback=True)],
        "wait_list": [fill, fill, replace(fill, wait_list=(0, 1))],
    }
    queues = (Queue(), queue) if operations[name] is on_queue else (Queue(),)
    return replace(make_program(operations[name]), queues=queues, kind="leak")


def _list_variants(name: str, kind: str) -> list[Row]:
    command = COMMANDS[_get_plain_name(name)]
    storage = _get_storage(command)
    memories = () if kind == "1dbuffer" else _MEMORIES.get(storage, ())
    rows: list[Row] = [{"event": "no"}]
    rows += [{"memory": memory} for memory in memories if memory != "buffer" or kind == "2d"]
    rows += [{"release": "early"}] * (storage in ("buffer", "image"))
    rows += [{"recorded": "yes"}] * _is_recordable(name)
    rows += [{"size": show_size(_MAX_SIZE)}] * (_is_linear(command) and command.src != command.dst)
    return rows + [{"blocking": "no"}, {"host": "pinned"}] * bool(command.list_ends("host"))


def _is_default_variant(name: str, variant: Row) -> bool:
    """Each kind of memory with one command, and each other variant with a few."""
    if "memory" in variant:
        return name.startswith("fill_") or (name == "map_buffer" and variant["memory"] != "sub")
    return name in ("write_buffer", "read_buffer", "copy_buffer", "fill_buffer")


def _get_window_row(plan: Plan) -> Row:
    return {"window": str(4 * FIRST_WINDOW)} if plan.profile == "full" else {}


def plan_checked_command(plan: Plan) -> Iterator[Row]:
    for name in _NAMES:
        if name in _KERNELS and plan.profile == "quick":
            continue
        kinds = ["none"]
        if COMMANDS[_get_plain_name(name)].uses_image:
            has_all_kinds = plan.select_by_profile(False, name == "fill_image", True)
            kinds = commands.list_kinds(plan) if has_all_kinds else ["2d"]
        for kind in kinds:
            row = {"command": name, "kind": kind}
            yield row | _get_window_row(plan)
            for variant in _list_variants(name, kind) if kind in ("none", "2d") else ():
                if plan.select_by_profile(False, _is_default_variant(name, variant), True):
                    yield row | variant


def plan_checked_object(plan: Plan) -> list[Row]:
    return [{"object": name} | _get_window_row(plan) for name in _OBJECTS]


SUITES = (
    Suite(
        "leak.command",
        "Create a command's memory objects, enqueue it, and release them",
        (
            commands.make_command_axis(_NAMES),
            commands.KIND,
            axes.make_choice_axis(
                "memory", "device", *dict.fromkeys(m for names in _MEMORIES.values() for m in names)
            ),
            axes.make_size_axis("size", show_size(SIZE), PATTERN_SIZE),
            axes.make_choice_axis("host", "pageable", "pinned"),
            *(axes.BLOCKING, axes.EVENT, axes.make_flag_axis("recorded", False)),
            axes.make_choice_axis("release", "late", "early"),
            _WINDOW,
        ),
        build_command,
        checked=plan_checked_command,
    ),
    Suite(
        "leak.object",
        "Create, use and release a queue or events",
        (axes.make_choice_axis("object", *_OBJECTS, required=True), _WINDOW),
        build_object,
        checked=plan_checked_object,
    ),
)
