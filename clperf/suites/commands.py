"""One small, valid use of each command. `invalid.*` alters it, and `leak.*` repeats it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from clperf.model.control import Marker, Migrate
from clperf.model.formats import FORMATS
from clperf.model.geometry import IMAGE_TYPES, Shape, Triple
from clperf.model.objects import (
    Allocation,
    Allocator,
    Buffer,
    Host,
    Image,
    Location,
    MapMode,
    MappedRegion,
    SubBuffer,
)
from clperf.model.operations import Command, Copy, Fill, Map, Operation, Unmap
from clperf.model.program import Program, make_program
from clperf.suites import axes
from clperf.suites.axes import Axis
from clperf.suites.suite import Plan, Row, Values, require_valid

Storage = Literal["host", "buffer", "image", "svm", "usm"]
Operands = dict[str, Location]  # By "src" or "dst".
Override = int | bytes | str | None  # An argument of a `Refused` call.

FORMAT = FORMATS["rgba.unorm_int8"]
SIZE = 16 << 10
SUB_OFFSET = 4096  # Aligned for every device.
# Multiples of every pattern size that a case passes, so that only the size can be invalid.
OFFSET = LENGTH = 3 * 256
PATTERN_SIZE = 4
PITCHES = (32, 256)
_EXTENT, _ORIGIN, _REGION = (16, 12, 10), (1, 1, 1), (5, 4, 3)
_ALLOCATORS: dict[Storage, Allocator] = {"svm": "svm", "usm": "usm_device"}


class CommandType(NamedTuple):
    verb: Literal["copy", "rect", "fill", "map", "unmap", "migrate", "marker", "barrier"]
    src: Storage | None = None  # Of a command that has one object and is no fill, too.
    dst: Storage | None = None

    @property
    def operands(self) -> dict[str, Storage]:
        return {end: storage for end, storage in (("src", self.src), ("dst", self.dst)) if storage}

    @property
    def uses_image(self) -> bool:
        return "image" in (self.src, self.dst)

    def list_ends(self, *storages: Storage) -> list[str]:
        return [end for end, storage in self.operands.items() if storage in storages]


COMMANDS = {
    "write_buffer": CommandType("copy", "host", "buffer"),
    "read_buffer": CommandType("copy", "buffer", "host"),
    "copy_buffer": CommandType("copy", "buffer", "buffer"),
    "fill_buffer": CommandType("fill", dst="buffer"),
    "map_buffer": CommandType("map", "buffer"),
    "unmap_buffer": CommandType("unmap", "buffer"),
    "migrate_buffer": CommandType("migrate", "buffer"),
    "write_rect": CommandType("rect", "host", "buffer"),
    "read_rect": CommandType("rect", "buffer", "host"),
    "copy_rect": CommandType("rect", "buffer", "buffer"),
    "write_image": CommandType("copy", "host", "image"),
    "read_image": CommandType("copy", "image", "host"),
    "copy_image": CommandType("copy", "image", "image"),
    "fill_image": CommandType("fill", dst="image"),
    "map_image": CommandType("map", "image"),
    "unmap_image": CommandType("unmap", "image"),
    "migrate_image": CommandType("migrate", "image"),
    "image_to_buffer": CommandType("copy", "image", "buffer"),
    "buffer_to_image": CommandType("copy", "buffer", "image"),
    "copy_svm": CommandType("copy", "svm", "svm"),
    "fill_svm": CommandType("fill", dst="svm"),
    "map_svm": CommandType("map", "svm"),
    "unmap_svm": CommandType("unmap", "svm"),
    "copy_usm": CommandType("copy", "usm", "usm"),
    "fill_usm": CommandType("fill", dst="usm"),
    "marker": CommandType("marker"),
    "barrier": CommandType("barrier"),
}
KIND = axes.make_choice_axis("kind", "none", *IMAGE_TYPES)
OPERAND = axes.make_choice_axis("operand", "src", "dst", required=True)


def make_command_axis(names: Iterable[str]) -> Axis:
    return axes.make_choice_axis("command", *names, required=True)


def list_kinds(plan: Plan) -> list[str]:
    return ["2darray"] if plan.profile == "quick" else list(IMAGE_TYPES)


def iter_command_rows(names: Iterable[str], plan: Plan) -> Iterator[Row]:
    """Each command, with each of the profile's image types if it uses an image."""
    for name in names:
        for kind in list_kinds(plan) if COMMANDS[name].uses_image else ("none",):
            yield {"command": name, "kind": kind}


def set_component(triple: Triple, index: int, value: int) -> Triple:
    x, y, z = (value if position == index else old for position, old in enumerate(triple))
    return x, y, z


def limit_to_rank(triple: Triple, kind: str, unused: int) -> Triple:
    """With `unused` in the components that the image type lacks."""
    x, y, z = (*triple[: IMAGE_TYPES[kind].rank], unused, unused)[:3]
    return x, y, z


def get_region(values: Values) -> Triple:
    command = COMMANDS[values["command"]]
    if command.uses_image:
        return limit_to_rank(_REGION, values["kind"], 1)
    return _REGION if command.verb == "rect" else (LENGTH, 1, 1)


def make_image(name: str, kind: str, extent: Triple = _EXTENT) -> Image:
    shape = Shape(IMAGE_TYPES[kind], limit_to_rank(extent, kind, 1))
    return Image(name, FORMAT, shape, allocator="buffer" if kind == "1dbuffer" else "device")


def make_sub_buffer(buffer: Buffer) -> SubBuffer:
    """Like `buffer`, with SUB_OFFSET bytes of its parent on each side."""
    parent = replace(buffer, size=buffer.size + 2 * SUB_OFFSET)
    return SubBuffer(f"{buffer.name}_sub", parent, SUB_OFFSET, buffer.size)


def make_operands(values: Values) -> Operands:
    """Each has an object of its own, within which `get_region` touches no edge."""
    command, kind = COMMANDS[values["command"]], values["kind"]
    require_valid(
        command.uses_image == (kind != "none"),
        f"command={values['command']} {'needs a' if command.uses_image else 'takes no'} kind",
    )
    operands = {}
    for end, storage in command.operands.items():
        if storage == "image":
            operands[end] = Location(make_image(end, kind), limit_to_rank(_ORIGIN, kind, 0))
            continue
        allocator = _ALLOCATORS.get(storage, "device")
        memory = Host(end, SIZE) if storage == "host" else Buffer(end, SIZE, allocator=allocator)
        if command.verb == "rect":
            operands[end] = Location(memory, _ORIGIN, pitches=PITCHES)
        else:
            operands[end] = Location(memory, (OFFSET, 0, 0))
    return operands


def make_command(
    command: CommandType, operands: Operands, region: Triple, mode: MapMode = "read"
) -> Command:
    """It blocks if it can. `mode` is that of a map."""
    match command.verb:
        case "copy" | "rect":
            blocking = bool(command.list_ends("host"))
            return Copy(operands["src"], operands["dst"], region, command.verb == "rect", blocking)
        case "fill":
            return Fill(operands["dst"], region, 0 if command.uses_image else PATTERN_SIZE)
        case "map" | "unmap":
            mapping = MappedRegion("mapped", operands["src"], region, mode)
            return Map(mapping) if command.verb == "map" else Unmap(mapping)
        case "migrate":
            target = operands["src"].object
            assert not isinstance(target, (Host, MappedRegion))
            return Migrate((target,), to_host=True)
        case "marker" | "barrier":
            return Marker(is_barrier=command.verb == "barrier")


def make_refusal_program(
    operations: Sequence[Operation], unused: Iterable[Allocation] = ()
) -> Program:
    """The region of a refused map is never mapped, and so is no view of the program."""
    program = make_program(operations, unused)
    mapped = [operation.mapping for operation in operations if isinstance(operation, Map)]
    views = (view for view in program.views if not isinstance(view, MappedRegion) or view in mapped)
    return replace(program, views=tuple(views))
