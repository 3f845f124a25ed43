"""Which check of a driver's argument validation an `invalid.*` case tests."""

from collections.abc import Hashable

from clperf.model.ids import split_id
from clperf.suites.commands import COMMANDS

# By the last word of a parameter's name. Operands and directions share their checks.
_PARAMETER_CLASSES = {
    **dict.fromkeys(("buffer", "image", "memobj"), "object"),
    "origin": "region",
    "offset": "size",
}
_GEOMETRY_SUITES = ("invalid.bounds", "invalid.overlap")


def _get_geometry(row: dict[str, str]) -> str | None:
    """Ranges, rects and images each have their own checks of geometry."""
    command = COMMANDS.get(row.get("command", ""))
    if command is None or command.verb == "rect":
        return command and command.verb
    operand = command.operands.get(row.get("operand", ""))
    return "image" if command.uses_image and operand != "buffer" else "range"


def get_validation_rule(case_id: str) -> Hashable:
    """Equal for the cases of a suite that break one rule in the same way, in any command."""
    name, row = split_id(case_id)
    verb = command.verb if (command := COMMANDS.get(row.get("command", ""))) else None
    if name == "invalid.overlap" and verb == "map":  # A driver tracks all its mappings, or none.
        return verb
    if "parameter" not in row:
        return _get_geometry(row) if name in _GEOMETRY_SUITES else None
    parameter, value = row["parameter"].rpartition("_")[2], row.get("value", "")
    parameter = _PARAMETER_CLASSES.get(parameter, parameter)
    if parameter == "flags":
        return row["parameter"]
    if parameter == "pitch" and verb == "rect":  # One routine validates a rect's pitches.
        return parameter, verb
    if value.startswith("zero_"):
        return parameter, "zero", _get_geometry(row)
    return parameter, value
