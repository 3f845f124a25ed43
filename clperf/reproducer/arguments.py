"""Spells a lowered call with literal arguments and symbolic constants."""

import struct

from clperf.lowering import steps
from clperf.lowering.calls import Enqueue
from clperf.lowering.lifetimes import IMAGE_DESCRIPTION
from clperf.lowering.signatures import SIGNATURES
from clperf.lowering.steps import Call, HandleArray, Variable, get_queue_name
from clperf.reproducer import symbols
from clperf.reproducer.statements import (
    BYTES,
    COUNTER,
    ApiCall,
    Argument,
    Array,
    FailIf,
    ImageDescription,
    Output,
    Statements,
    format_sum,
)

IMAGE_DESCRIPTION_FIELDS = (
    *("image_type", "image_width", "image_height", "image_depth", "image_array_size"),
    *("image_row_pitch", "image_slice_pitch", "num_mip_levels", "num_samples", "buffer"),
)
# By a part of the function's name. The first match applies, and the rest return a cl_mem.
_RESULT_TYPES = {
    "Map": BYTES,
    "Alloc": BYTES,
    "alloc": BYTES,
    "CommandQueue": "cl_command_queue",
    "CommandBuffer": "cl_command_buffer_khr",
    "Event": "cl_event",
}
_OUTPUT_TYPES = {"event": "cl_event", "sync_point": "cl_uint", "user_data": COUNTER}
_MAX_SIZE = 2**64 - 1


def _format_integer(value: int) -> str:
    if _MAX_SIZE - value < 1 << 40:
        return format_sum("SIZE_MAX", value - _MAX_SIZE)
    return str(value) if value < 1 << 48 else f"{value:#x}"


def _get_handle_type(parameter: str) -> str:
    if "event" in parameter:
        return "cl_event"
    if "sync_point" in parameter:
        return "cl_uint"
    if "queue" in parameter:
        return "cl_command_queue"
    return "const void *" if "pointers" in parameter else "cl_mem"


def _format_description(data: bytes, buffer: str | None) -> ImageDescription:
    code, *numbers = IMAGE_DESCRIPTION.unpack(data.ljust(IMAGE_DESCRIPTION.size, b"\0"))
    values = [symbols.format_enumerator(symbols.OBJECT_TYPES, code), *map(_format_integer, numbers)]
    values[-1] = buffer or values[-1]
    fields = zip(IMAGE_DESCRIPTION_FIELDS, values, strict=True)
    return ImageDescription(tuple(field for field in fields if field[1] != "0"))


def _format_bytes(function: str, parameter: str, data: bytes) -> Argument:
    if parameter == "image_desc":
        return _format_description(data, None)
    if parameter == "image_format":
        order, data_type = struct.unpack("2I", data)
        names = (
            symbols.format_enumerator(symbols.CHANNEL_ORDERS, order),
            symbols.format_enumerator(symbols.CHANNEL_TYPES, data_type),
        )
        return Array("cl_uint", names, "cl_image_format")
    if parameter.endswith(("_list", "objects")):  # Of an invalid call.
        return Array(_get_handle_type(parameter), ("NULL",) * (len(data) // 8))
    item_type, code = "size_t", "N"
    if parameter == "arg_value":
        item_type, code = ("cl_int", "i") if len(data) == 16 else ("cl_uint", "I")
    elif parameter in ("pattern", "fill_color"):
        item_type, code = "cl_uchar", "B"
    items = tuple(_format_integer(item) for (item,) in struct.iter_unpack(code, data))
    if parameter.endswith("origin") and items[3:] == ("0",):
        items = items[:3]  # The fourth is read only for a mipmapped 3D image or 2D array.
    return Array(item_type, items, "cl_buffer_region" if "create_info" in parameter else None)


class CallFormatter:
    def __init__(self) -> None:
        self.origins: dict[str, int] = {}  # The offset in its storage that a pointer addresses.
        self.substitutions: dict[str, Argument] = {}  # By the name of a step's variable.
        self.four_slot_images: set[str] = set()  # Those whose origins have the level fourth.

    def format_variable(self, variable: Variable) -> str:
        name = self.substitutions.get(variable.name, variable.name)
        assert isinstance(name, str)
        return format_sum(name, variable.offset - self.origins.get(variable.name, 0))

    def format_command(
        self, command: Enqueue, queue: int = 0, result: str | None = None, is_checked: bool = True
    ) -> ApiCall:
        arguments = Variable(get_queue_name(queue)), *command[1], 0, None, None
        return self.format_call(Call(command[0], arguments, result), is_checked)

    def format_call(self, call: Call, is_checked: bool = True) -> ApiCall:
        function, signature = call.function, SIGNATURES[call.function]
        parameters = zip(signature.names, signature.types, call.arguments, strict=True)
        arguments = [self._format_argument(function, *parameter) for parameter in parameters]
        if self.four_slot_images.intersection(arguments):
            for index, (name, array) in enumerate(zip(signature.names, arguments, strict=True)):
                if name.endswith("origin") and isinstance(array, Array):
                    arguments[index] = Array("size_t", (*array.items, "0")[:4])
        if function == "clSetKernelArg" and isinstance(call.arguments[-1], HandleArray):
            arguments[2] = "sizeof(cl_mem)"
        result_type = next((t for part, t in _RESULT_TYPES.items() if part in function), "cl_mem")
        result = call.result if signature.result in "er" else None
        return ApiCall(function, tuple(arguments), result, result_type, is_checked)

    def format_checked_call(self, call: Call) -> Statements:
        """With the check for null that a function without a status needs."""
        yield self.format_call(call)
        if SIGNATURES[call.function].result == "r" and call.result:
            yield FailIf(f"!{call.result}", f"{call.function}: expected a pointer, actual NULL")

    def _format_argument(
        self, function: str, parameter: str, kind: str, value: steps.Argument
    ) -> Argument:
        match value:
            case None:
                return "NULL"
            case Variable(name) if not isinstance(self.substitutions.get(name, name), str):
                return self.substitutions[name]
            case Variable():
                return self.format_variable(value)
            case steps.Output():
                return Output(_OUTPUT_TYPES.get(parameter, "size_t"), value.name, value.initial)
            case HandleArray(names) if parameter == "image_desc":
                return _format_description(value.prefix, names[0])
            case HandleArray(names):
                items = tuple(self.format_variable(Variable(name)) for name in names)
                return Array(_get_handle_type(parameter), items)
            case bytes():
                return _format_bytes(function, parameter, value)
        if kind == "b":
            return "CL_TRUE" if value else "CL_FALSE"
        if kind == "f":
            return symbols.format_flags(function, parameter, value)
        if parameter in symbols.ENUMERATIONS and value >= 0:
            return symbols.format_enumerator(symbols.ENUMERATIONS[parameter], value)
        return "NULL" if kind == "p" and not value else _format_integer(value)
