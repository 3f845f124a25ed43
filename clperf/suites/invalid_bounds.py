"""Commands whose region leaves one of their objects."""

from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from clperf.model.control import Refused
from clperf.model.errors import UsageError
from clperf.model.geometry import IMAGE_TYPES, ZERO, Triple
from clperf.model.objects import Buffer, Image, Location
from clperf.model.program import Program
from clperf.suites import axes, commands
from clperf.suites.commands import COMMANDS, PATTERN_SIZE, PITCHES, set_component
from clperf.suites.suite import Plan, Row, Suite, Values

SIZE_LIMIT = 1 << 64
AXES = ("x", "y", "z")
_BOUNDED = [
    name
    for name, command in COMMANDS.items()
    if command.verb in ("copy", "rect", "fill", "map") and command.list_ends("buffer", "image")
]
_EXCESSES = (
    "end",  # The origin and the size each fit, and their sum is one too many.
    "size",  # The size is one too many, from an origin of 0.
    "origin",  # Past the end, where extent - origin underflows.
    "origin_32bit",  # Only its low 32 bits fit.
    "origin_overflow",  # Origin plus size wraps around to a sum that fits.
    "size_overflow",  # The same, by the size.
    "level",  # The mip level after the last.
)
_LEVEL, _LEVEL_COUNT = 1, 3


def _get_rank(row: Row) -> int:
    """The number of axes that the exceeded operand has."""
    command = COMMANDS[row["command"]]
    if command.operands[row["operand"]] == "image":
        return IMAGE_TYPES[row["kind"]].rank
    return 3 if command.verb == "rect" else 1


def _get_invalid_reason(row: Row) -> str | None:
    """Why the axes describe no call. `kind` must suit the command."""
    command, excess, memory = COMMANDS[row["command"]], row["excess"], row["memory"]
    storage = command.operands.get(row["operand"])
    if storage not in ("buffer", "image"):
        return f"operand={row['operand']} of {row['command']} is no buffer or image"
    if memory not in _list_memories(storage, row["kind"]):
        return f"the {storage} has no memory={memory}"
    if excess == "level" and (memory, row["axis"]) != ("mip", "x"):
        return "excess=level needs memory=mip, and takes no axis"
    if excess == "size_overflow" and storage == "buffer" and command.uses_image:
        return "the size of the buffer's range is that of the image's region"
    if AXES.index(row["axis"]) < _get_rank(row):
        return None
    if storage == "buffer":
        return "a range of a buffer has only axis=x"
    if excess not in ("size", "origin") or memory == "mip":
        return "an axis that the image lacks takes excess=size or origin, and no mip levels"
    return None


def _list_memories(storage: str, kind: str) -> tuple[str, ...]:
    if storage == "buffer":
        return "device", "use_host", "sub"
    return ("device",) if kind == "1dbuffer" else ("device", "use_host", "mip")


def _can_corrupt_memory(row: Row) -> bool:
    """Whether a driver that executes the command writes outside the objects. An image has room in
    its outer axes for an excess in an inner one, and a sub-buffer has room in its parent."""
    if row["excess"] == "size_overflow":
        return True
    if row["operand"] == "src":
        return False
    if row["excess"] in ("origin_32bit", "level"):
        return True
    if COMMANDS[row["command"]].dst == "buffer":
        return row["memory"] != "sub"
    return AXES.index(row["axis"]) >= _get_rank(row) - 1


def _exceed_extent(
    excess: str, origin: int, size: int, extent: int, unit: int
) -> tuple[int, int, int]:
    """The origin, size and extent along one axis. The first two stay multiples of `unit`."""
    return {
        "end": (origin, size, origin + size - 1),
        "size": (0, size, size - 1),
        "origin": (extent + unit, size, extent),
        "origin_32bit": (origin + (1 << 32), size, extent),
        "origin_overflow": (SIZE_LIMIT - unit, size, extent),
        "size_overflow": (2 * unit, SIZE_LIMIT - unit, extent),
        "level": (origin, size, extent),
    }[excess]


def _exceed_image(
    values: Values, location: Location, image: Image, region: Triple
) -> tuple[Location, Triple]:
    """Its other axes are longer and have room, so a check of the wrong axis, or of the linear
    offset, accepts the call."""
    index, excess, image_type = AXES.index(values["axis"]), values["excess"], image.shape.image_type
    location = replace(location, object=image)
    if index >= image_type.rank:
        if excess == "size":
            return location, set_component(region, index, 2)
        if index == image_type.rank:  # The lowering puts the level in this component.
            return replace(location, level=1), region
        return replace(location, origin=set_component(location.origin, index, 1)), region
    origin, size, extent = _exceed_extent(
        excess, location.origin[index], region[index], image.shape.extent[index], 1
    )
    extents = set_component(image.shape.extent, index, extent)
    image = replace(image, shape=image.shape._replace(extent=extents))
    if values["memory"] == "mip":
        for spatial in range(image_type.spatial):
            extents = set_component(extents, spatial, extents[spatial] << _LEVEL)
        image = replace(image, shape=image.shape._replace(extent=extents), levels=_LEVEL_COUNT)
        location = replace(location, level=_LEVEL_COUNT if excess == "level" else _LEVEL)
    location = replace(location, object=image, origin=set_component(location.origin, index, origin))
    return location, set_component(region, index, size)


def _exceed_buffer(
    values: Values, location: Location, buffer: Buffer, region: Triple
) -> tuple[Location, Triple]:
    command, index, excess = (
        COMMANDS[values["command"]],
        AXES.index(values["axis"]),
        values["excess"],
    )
    if command.verb == "rect":
        stride = (1, *PITCHES)[index]
        # Only the linear offset is bounded, so the other axes must not undo a wraparound.
        start = location.origin if excess == "end" else ZERO
        origin, size, extent = _exceed_extent(
            excess, start[index], region[index], buffer.size // stride, 1
        )
        location = replace(location, origin=set_component(start, index, origin))
        region = set_component(region, index, size)
        is_truncated = excess in ("end", "size")
        extent = location.get_box(region, None).end - stride if is_truncated else buffer.size
    else:
        pixel_size = commands.FORMAT.size if command.uses_image else 1
        length = region[0] * region[1] * region[2] * pixel_size
        origin, size, extent = _exceed_extent(
            excess, location.origin[0], length, buffer.size, PATTERN_SIZE
        )
        location = replace(location, origin=(origin, 0, 0))
        region = region if command.uses_image else (size, 1, 1)
    buffer = replace(buffer, size=extent)
    target = commands.make_sub_buffer(buffer) if values["memory"] == "sub" else buffer
    return replace(location, object=target), region


def build_bounds(values: Values) -> Program:
    operands, end = commands.make_operands(values), values["operand"]
    if reason := _get_invalid_reason(values):
        raise UsageError(reason)
    target, region = operands[end].object, commands.get_region(values)
    assert isinstance(target, (Buffer, Image))
    if values["memory"] == "use_host":
        target = replace(target, allocator="use_host")
    statuses = ["CL_INVALID_VALUE"]
    if isinstance(target, Image):
        operands[end], region = _exceed_image(values, operands[end], target, region)
        # That component of an origin is both a level and a coordinate that must be 0.
        if operands[end].level >= (_LEVEL_COUNT if values["memory"] == "mip" else 1):
            statuses.append("CL_INVALID_MIP_LEVEL")
    else:
        operands[end], region = _exceed_buffer(values, operands[end], target, region)
    if values["excess"] == "size_overflow" and COMMANDS[values["command"]].verb == "map":
        # No host memory holds the region, and a call may return any error whose condition is met.
        statuses += ["CL_OUT_OF_HOST_MEMORY", "CL_MAP_FAILURE"]
    command = commands.make_command(COMMANDS[values["command"]], operands, region)
    can_corrupt_memory = _can_corrupt_memory(values)
    return commands.make_refusal_program(
        [Refused(command, tuple(statuses), can_corrupt_memory=can_corrupt_memory)]
    )


def _is_in_default_profile(row: Row) -> bool:
    """Each acceptance that can corrupt memory costs a process, so few such cases are alike."""
    is_image = COMMANDS[row["command"]].operands[row["operand"]] == "image"
    # On a CPU device the guards absorb the overrun, so the outcome does not depend on the heap.
    needs_guards = is_image and row["kind"] != "1dbuffer" and _can_corrupt_memory(row)
    if row["memory"] == ("device" if needs_guards else "use_host"):
        return False
    if row["excess"] == "size_overflow":
        return not is_image and _get_rank(row) == 1
    if COMMANDS[row["command"]].verb == "rect" and row["excess"] != "end":
        return row["memory"] == "sub" and (row["excess"] != "origin_32bit" or row["axis"] == "x")
    if not is_image:
        return row["kind"] in ("none", "2darray")
    if AXES.index(row["axis"]) >= _get_rank(row):
        return AXES.index(row["axis"]) == _get_rank(row)
    return row["excess"] in ("end", "level") or (row["kind"] == "3d" and row["memory"] != "mip")


def plan_checked_bounds(plan: Plan) -> Iterator[Row]:
    excesses = plan.select_by_profile(["end"], _EXCESSES, _EXCESSES)
    for base in commands.iter_command_rows(_BOUNDED, plan):
        command = COMMANDS[base["command"]]
        for end in command.list_ends("buffer", "image"):
            memories = _list_memories(command.operands[end], base["kind"])
            for memory, axis, excess in product(memories, AXES, excesses):
                row = base | {"operand": end, "axis": axis, "excess": excess, "memory": memory}
                if not _get_invalid_reason(row) and (
                    plan.profile == "full" or _is_in_default_profile(row)
                ):
                    yield row


SUITES = (
    Suite(
        "invalid.bounds",
        "A region that leaves one object, in one axis",
        (
            commands.make_command_axis(_BOUNDED),
            commands.KIND,
            commands.OPERAND,
            axes.make_choice_axis("axis", *AXES),
            axes.make_choice_axis("excess", *_EXCESSES, required=True),
            axes.make_choice_axis("memory", "device", "use_host", "sub", "mip"),
        ),
        build_bounds,
        checked=plan_checked_bounds,
    ),
)
