"""Valid commands in which one argument is replaced by an invalid one."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from clperf.model.control import Refused
from clperf.model.geometry import IMAGE_TYPES
from clperf.model.objects import Allocation, Buffer, Host, ImageBuffer, Location
from clperf.model.operations import Finish, Map, Operation, Unmap
from clperf.model.program import Program
from clperf.suites import axes, commands
from clperf.suites.commands import COMMANDS, LENGTH, OFFSET, PITCHES, SIZE, CommandType, Override
from clperf.suites.invalid_bounds import AXES
from clperf.suites.suite import Plan, Row, Suite, Values, require_valid

_INVALID_OBJECT, _INVALID_WAIT_LIST = ("CL_INVALID_MEM_OBJECT",), ("CL_INVALID_EVENT_WAIT_LIST",)
_NULL_HANDLE = struct.pack("P", 0)
_MAP_READ, _MAP_WRITE, _MAP_INVALIDATE, _UNKNOWN_FLAG = 1, 2, 4, 1 << 30
# A driver that accepts these uses memory as what it is not.
_TYPE_CONFUSIONS = ("other_object", "never_mapped", "unmapped")
# Objects that only an invalid argument names.
_OTHER_BUFFER = Buffer("other_buffer", SIZE)
_OTHER_HOST = Host("other_host", SIZE)


class _Error(NamedTuple):
    parameter: str  # As the specification names it.
    name: str
    value: Override
    statuses: tuple[str, ...] = ("CL_INVALID_VALUE",)
    others: tuple[tuple[str, Override], ...] = ()  # Arguments that must change with it.


def _iter_operand_errors(command: CommandType, kind: str) -> Iterator[_Error]:
    """No object has the wrong type: NULL is the only invalid object that a driver must detect."""
    has_two_objects = len(command.list_ends("buffer", "image")) == 2
    for end, storage in command.operands.items():
        prefix = f"{end}_" if has_two_objects else ""
        if storage == "host":
            yield _Error("ptr", "null", None)
        elif storage in ("svm", "usm"):
            is_only_svm = storage == "svm" and command.verb != "copy"
            yield _Error("svm_ptr" if is_only_svm else f"{end}_ptr", "null", None)
        elif command.verb == "migrate":
            yield _Error("mem_objects", "null", None)
            yield _Error("mem_objects", "null_element", _NULL_HANDLE, _INVALID_OBJECT)
            yield _Error("num_mem_objects", "zero", 0)
            yield _Error("flags", "unknown", _UNKNOWN_FLAG)
        elif command.verb == "unmap":
            yield _Error("memobj", "null", None, _INVALID_OBJECT)
            yield _Error("memobj", "other_object", _OTHER_BUFFER.name)
            yield _Error("mapped_ptr", "null", None)
            yield _Error("mapped_ptr", "never_mapped", _OTHER_HOST.name)
            yield _Error("mapped_ptr", "unmapped", "mapped")
        else:
            yield _Error(prefix + storage, "null", None, _INVALID_OBJECT)
            if storage == "image":
                yield _Error(f"{prefix}origin", "null", None)
            elif kind == "1dbuffer":
                [image_end] = command.list_ends("image")
                own_buffer = ImageBuffer(commands.make_image(image_end, kind)).name
                offset = ((f"{end}_offset", 0),)
                yield _Error(f"{end}_buffer", "own_buffer", own_buffer, _INVALID_OBJECT, offset)


def _iter_rect_errors(command: CommandType, values: Values) -> Iterator[_Error]:
    (width, rows, _), (row_pitch, slice_pitch) = commands.get_region(values), PITCHES
    for end, storage in command.operands.items():
        prefix = storage if command.list_ends("host") else end
        yield _Error(f"{prefix}_origin", "null", None)
        yield _Error(f"{prefix}_row_pitch", "too_small", width - 1)
        yield _Error(f"{prefix}_slice_pitch", "too_small", row_pitch * (rows - 1))
        yield _Error(f"{prefix}_slice_pitch", "not_multiple", slice_pitch + 1)
    if not command.list_ends("host"):
        # Within one buffer, and so far apart that no pitch makes the regions overlap.
        same_buffer = ("dst_buffer", "src"), ("dst_origin", struct.pack("3N", 1, 1, 8))
        yield _Error("dst_row_pitch", "unequal", 2 * row_pitch, others=same_buffer)
        yield _Error("dst_slice_pitch", "unequal", 2 * slice_pitch, others=same_buffer)


def _iter_fill_errors(command: CommandType) -> Iterator[_Error]:
    if command.uses_image:
        yield _Error("fill_color", "null", None)
        return
    yield _Error("pattern", "null", None)
    yield _Error("pattern_size", "zero", 0)
    yield _Error("pattern_size", "not_power_of_two", 3)
    yield _Error("pattern_size", "too_large", 256, others=(("pattern", bytes(256)),))
    yield _Error("size", "not_multiple", LENGTH + 2)
    if command.dst == "buffer":
        yield _Error("offset", "not_multiple", OFFSET + 2)
    else:  # An override cannot add to a pointer, so `build_argument` does.
        yield _Error("svm_ptr" if command.dst == "svm" else "dst_ptr", "misaligned", None)


def _iter_map_errors(command: CommandType, kind: str) -> Iterator[_Error]:
    yield _Error("map_flags", "read_and_invalidate", _MAP_READ | _MAP_INVALIDATE)
    yield _Error("map_flags", "write_and_invalidate", _MAP_WRITE | _MAP_INVALIDATE)
    yield _Error("map_flags", "unknown", _MAP_READ | _UNKNOWN_FLAG)
    if not command.uses_image:
        yield _Error("size", "zero", 0)
        return
    yield _Error("image_row_pitch", "null", None)
    if IMAGE_TYPES[kind].has_slice_pitch:
        yield _Error("image_slice_pitch", "null", None)


def _iter_errors(name: str, kind: str) -> Iterator[_Error]:
    command, values = COMMANDS[name], {"command": name, "kind": kind}
    yield from _iter_operand_errors(command, kind)
    if command.verb == "rect" or (command.uses_image and command.verb in ("copy", "fill", "map")):
        yield _Error("region", "null", None)
        for index, axis in enumerate(AXES):
            region = commands.set_component(commands.get_region(values), index, 0)
            yield _Error("region", f"zero_{axis}", struct.pack("3N", *region))
    if command.verb == "rect":
        yield from _iter_rect_errors(command, values)
    elif command.verb == "fill":
        yield from _iter_fill_errors(command)
    elif command.verb == "map":
        yield from _iter_map_errors(command, kind)
    elif kind in ("1d", "2d") and command.list_ends("host"):
        parameter = "input_slice_pitch" if command.src == "host" else "slice_pitch"
        yield _Error(parameter, "not_zero", PITCHES[1])
    for error, count, events in (
        ("null", 1, None),
        ("no_count", 0, _NULL_HANDLE),
        ("null_element", 1, _NULL_HANDLE),
    ):
        others = (("num_events_in_wait_list", count),)
        yield _Error("event_wait_list", error, events, _INVALID_WAIT_LIST, others)


@cache
def _get_errors(name: str, kind: str) -> dict[tuple[str, str], _Error]:
    return {(error.parameter, error.name): error for error in _iter_errors(name, kind)}


def build_argument(values: Values) -> Program:
    name, operands = values["command"], commands.make_operands(values)
    error = _get_errors(name, values["kind"]).get((values["parameter"], values["value"]))
    require_valid(error, f"{name} has no {values['parameter']} with value={values['value']}")
    assert error
    overrides = ((error.parameter, error.value), *error.others)
    if error.name == "misaligned":
        operands["dst"], overrides = Location(operands["dst"].object, (OFFSET + 2, 0, 0)), ()
    command = commands.make_command(COMMANDS[name], operands, commands.get_region(values))
    refusal = Refused(command, error.statuses, overrides, error.name in _TYPE_CONFUSIONS)
    operations: list[Operation] = [refusal]
    if isinstance(command, Unmap):
        mapping = Map(command.mapping)
        is_late = error.name == "unmapped"
        operations = (
            [mapping, command, Finish(), refusal] if is_late else [mapping, refusal, command]
        )
    others: tuple[Allocation, ...] = _OTHER_BUFFER, _OTHER_HOST
    return commands.make_refusal_program(
        operations, [other for other in others if other.name == error.value]
    )


def plan_checked_argument(plan: Plan) -> Iterator[Row]:
    for row in commands.iter_command_rows(COMMANDS, plan):
        # To save time, errors that do not depend on the image's type are tried on one.
        has_all_errors = plan.profile == "full" or row["kind"] in ("none", "2darray")
        for parameter, value in _get_errors(row["command"], row["kind"]):
            is_geometry = value.startswith("zero_") or parameter.endswith("slice_pitch")
            if has_all_errors or is_geometry or value == "own_buffer":
                yield row | {"parameter": parameter, "value": value}


_KEYS = [
    key
    for name, command in COMMANDS.items()
    for kind in (("1dbuffer", "2d", "3d") if command.uses_image else ("none",))
    for key in _get_errors(name, kind)
]
SUITES = (
    Suite(
        "invalid.argument",
        "One invalid object, pointer, region, pitch, pattern, flag or wait list",
        (
            commands.make_command_axis(COMMANDS),
            commands.KIND,
            axes.make_choice_axis("parameter", *sorted({key[0] for key in _KEYS}), required=True),
            axes.make_choice_axis("value", *sorted({key[1] for key in _KEYS}), required=True),
        ),
        build_argument,
        checked=plan_checked_argument,
    ),
)
