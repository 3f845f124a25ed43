"""Calls that their objects forbid: overlap, unlike formats, and host access."""

from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from clperf.model.control import Refused
from clperf.model.formats import FORMATS
from clperf.model.geometry import IMAGE_TYPES, Triple
from clperf.model.objects import Buffer, Image, Location, MappedRegion, SubBuffer
from clperf.model.operations import Map, Unmap
from clperf.model.program import Program
from clperf.suites import axes, commands
from clperf.suites.axes import MAP_MODES
from clperf.suites.commands import COMMANDS, PITCHES, SIZE, SUB_OFFSET
from clperf.suites.invalid_bounds import AXES
from clperf.suites.suite import Plan, Row, Suite, Values, require_valid

_COPIES = ("copy_buffer", "copy_rect", "copy_image", "copy_svm", "copy_usm")
_MAPS = ("map_buffer", "map_image")
_SHIFTS = ("none", *AXES, "corner")


def _list_shifts(name: str, kind: str) -> tuple[str, ...]:
    rank = IMAGE_TYPES[kind].rank if kind != "none" else 3 if name == "copy_rect" else 1
    return _SHIFTS if rank == 3 else ("none", *AXES[:rank], *["corner"] * (rank - 1))


def _list_sharings(name: str) -> tuple[str, ...]:
    """The specification names no error for a copy between a buffer and its own sub-buffer."""
    return ("object", "sub", "parent") if COMMANDS[name].src == "buffer" else ("object",)


def _shift_location(location: Location, region: Triple, shift: str) -> Location:
    """So that one element of each shifted axis is still in common."""
    x, y, z = (
        origin + (size - 1) * (shift in (axis, "corner"))
        for axis, origin, size in zip(AXES, location.origin, region, strict=True)
    )
    return replace(location, origin=(x, y, z))


def _move_to_sub_buffers(first: Location, second: Location, shared: str) -> list[Location]:
    """The same bytes of one sub-buffer, or of two that start SUB_OFFSET apart."""
    assert isinstance(first.object, Buffer)
    sub_buffer = commands.make_sub_buffer(first.object)
    second = replace(second, object=sub_buffer)
    if shared == "sub":
        return [replace(first, object=sub_buffer), second]
    lower = SubBuffer("lower_sub", sub_buffer.root, 0, SIZE)
    x, y, z = first.origin
    origin = (x, y, z + SUB_OFFSET // PITCHES[1]) if any(first.pitches) else (x + SUB_OFFSET, y, z)
    return [replace(first, object=lower, origin=origin), second]


def build_overlap(values: Values) -> Program:
    name, shift, shared = values["command"], values["shift"], values["shared"]
    first, region = commands.make_operands(values)["src"], commands.get_region(values)
    require_valid(shift in _list_shifts(name, values["kind"]), f"{name} has no shift={shift}")
    require_valid(shared in _list_sharings(name), f"shared={shared} needs a buffer command")
    ends = [first, _shift_location(first, region, shift)]
    if shared != "object":
        ends = _move_to_sub_buffers(ends[0], ends[1], shared)
    src, dst = ends[::-1] if values["reverse"] else ends
    if name in _COPIES:
        copy = commands.make_command(COMMANDS[name], {"src": src, "dst": dst}, region)
        return commands.make_refusal_program([Refused(copy, ("CL_MEM_COPY_OVERLAP",))])
    mapping = MappedRegion("mapped", src, region, "write")
    overlapping = Map(MappedRegion("overlapping", dst, region, "write"))
    refusal = Refused(overlapping, ("CL_INVALID_OPERATION",))
    return commands.make_refusal_program([Map(mapping), refusal, Unmap(mapping)])


def plan_checked_overlap(plan: Plan) -> Iterator[Row]:
    for row in commands.iter_command_rows((*_COPIES, *_MAPS), plan):
        name = row["command"]
        for shift, shared in product(_list_shifts(name, row["kind"]), _list_sharings(name)):
            for reverse in ("no",) if shift == "none" else ("no", "yes"):
                yield row | {"shift": shift, "shared": shared, "reverse": reverse}


# What differs from commands.FORMAT. All but the last two keep the pixel size.
_OTHER_FORMATS = {
    "order": "bgra.unorm_int8",
    "type": "rgba.unsigned_int8",
    "sign": "rgba.snorm_int8",
    "srgb": "srgba.unorm_int8",
    "order_and_type": "r.float",
    "channel_count": "r.unorm_int8",
    "channel_size": "rgba.unorm_int16",
}


def build_format(values: Values) -> Program:
    values = values | {"command": "copy_image"}
    operands, end = commands.make_operands(values), values["operand"]
    image = operands[end].object
    assert isinstance(image, Image)
    image = replace(image, format=FORMATS[_OTHER_FORMATS[values["difference"]]])
    operands[end] = replace(operands[end], object=image)
    copy = commands.make_command(COMMANDS["copy_image"], operands, commands.get_region(values))
    is_resized = image.format.size != commands.FORMAT.size
    return commands.make_refusal_program(
        [Refused(copy, ("CL_IMAGE_FORMAT_MISMATCH",), can_corrupt_memory=is_resized)]
    )


def plan_checked_format(plan: Plan) -> Iterator[Row]:
    for kind, difference, end in product(commands.list_kinds(plan), _OTHER_FORMATS, ("src", "dst")):
        yield {"kind": kind, "difference": difference, "operand": end}


_HOST_COMMANDS = (*(name for name, kind in COMMANDS.items() if kind.list_ends("host")), *_MAPS)
_HOST_ACCESSES = ("none", "read_only", "write_only")


def _is_forbidden(name: str, host_access: str, mode: str) -> bool:
    if name not in _MAPS:
        mode = "write" if COMMANDS[name].src == "host" else "read"
    allowed = {"none": (), "read_only": ("read",), "write_only": ("write", "invalidate")}
    return mode not in allowed[host_access]


def _list_memories(kind: str) -> tuple[str, ...]:
    if kind == "1dbuffer":
        return ("device",)
    return ("device", "use_host", "alloc_host", *["sub"] * (kind == "none"))


def build_host_access(values: Values) -> Program:
    name, host_access, memory = values["command"], values["host_access"], values["memory"]
    operands, command = commands.make_operands(values), COMMANDS[name]
    require_valid(name in _MAPS or values["mode"] == "read", "only a map takes a mode")
    require_valid(
        _is_forbidden(name, host_access, values["mode"]),
        f"host_access={host_access} allows the command",
    )
    require_valid(memory in _list_memories(values["kind"]), f"the object has no memory={memory}")
    [end] = command.list_ends("buffer", "image")
    target = operands[end].object
    assert isinstance(target, (Buffer, Image))
    target = replace(target, host_access=host_access)
    if memory == "sub":  # It is created with no flags, and so inherits its parent's.
        assert isinstance(target, Buffer)
        target = commands.make_sub_buffer(target)
    elif memory != "device":
        target = replace(target, allocator=memory)
    operands[end] = replace(operands[end], object=target)
    operation = commands.make_command(
        command, operands, commands.get_region(values), values["mode"]
    )
    return commands.make_refusal_program([Refused(operation, ("CL_INVALID_OPERATION",))])


def plan_checked_host_access(plan: Plan) -> Iterator[Row]:
    for row in commands.iter_command_rows(_HOST_COMMANDS, plan):
        name, kind = row["command"], row["kind"]
        is_wide = plan.select_by_profile(False, kind in ("none", "2d"), True)
        memories = _list_memories(kind) if is_wide else ["device"]
        modes = MAP_MODES if name in _MAPS else ["read"]
        for host_access, mode, memory in product(_HOST_ACCESSES, modes, memories):
            if _is_forbidden(name, host_access, mode):
                yield row | {"host_access": host_access, "mode": mode, "memory": memory}


SUITES = (
    Suite(
        "invalid.overlap",
        "A copy between overlapping regions, or overlapping maps for writing",
        (
            commands.make_command_axis((*_COPIES, *_MAPS)),
            commands.KIND,
            axes.make_choice_axis("shift", *_SHIFTS, required=True),
            axes.make_flag_axis("reverse", False),
            axes.make_choice_axis("shared", "object", "sub", "parent"),
        ),
        build_overlap,
        checked=plan_checked_overlap,
    ),
    Suite(
        "invalid.format",
        "A copy between images of two formats",
        (
            commands.KIND,
            commands.OPERAND,
            axes.make_choice_axis("difference", *_OTHER_FORMATS, required=True),
        ),
        build_format,
        checked=plan_checked_format,
    ),
    Suite(
        "invalid.host_access",
        "A read, write or map that a `CL_MEM_HOST_*` flag forbids",
        (
            commands.make_command_axis(_HOST_COMMANDS),
            commands.KIND,
            axes.make_choice_axis("host_access", *_HOST_ACCESSES, required=True),
            axes.make_choice_axis("mode", *MAP_MODES),
            axes.make_choice_axis("memory", *_list_memories("none")),
        ),
        build_host_access,
        checked=plan_checked_host_access,
    ),
)
