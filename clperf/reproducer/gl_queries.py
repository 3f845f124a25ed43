"""The statements that query a shared object."""

from clperf.lowering.constants import GL_OBJECT_TYPES
from clperf.lowering.gl_objects import GlArgument
from clperf.lowering.gl_queries import INFO_QUERIES, get_allowed_values
from clperf.model.formats import Format
from clperf.model.gl import RGB10, RGB10X, GlObject, list_allowed_formats
from clperf.reproducer import symbols
from clperf.reproducer.gl_calls import format_gl_argument
from clperf.reproducer.queries import UNWRITTEN, make_query_output
from clperf.reproducer.statements import ApiCall, FailIf, Output, Statements

# The names of the values, by the parameter.
_ENUMERATIONS = {"object_type": GL_OBJECT_TYPES, "mem_type": symbols.OBJECT_TYPES}


def check_shared_format(
    gl: GlObject, formats: tuple[Format, ...], are_others_allowed: bool = False
) -> Statements:
    output = Output("size_t", "format") if are_others_allowed else make_query_output(8, "format")
    yield ApiCall("clGetImageInfo", (gl.view.name, "CL_IMAGE_FORMAT", "8", output, "NULL"))
    codes = [f"{format.codes[0] | format.codes[1] << 32:#x}" for format in formats]
    are_others_allowed |= formats == (RGB10, RGB10X)  # The specification lists neither.
    yield FailIf(
        " && ".join(f"format != {code}" for code in codes),
        f"CL_IMAGE_FORMAT: expected {' or '.join(codes)}, actual 0x%zx",
        ("format",),
        "skip" if are_others_allowed else "fail",
    )


def _format_value(parameter: str, value: GlArgument) -> str:
    if not isinstance(value, int):
        return format_gl_argument(value)
    if parameter in _ENUMERATIONS:
        return symbols.format_enumerator(_ENUMERATIONS[parameter], value)
    return str(value % 2**32 if value < 0 else value)  # The program reads a cl_uint.


def check_gl_query(gl: GlObject, parameter: str) -> Statements:
    view = gl.view
    if parameter == "format":
        assert view.format
        yield from check_shared_format(gl, list_allowed_formats(view.format))
        return
    if parameter in INFO_QUERIES:
        function, label, size = INFO_QUERIES[parameter]
        yield ApiCall(function, (view.name, label, str(size), make_query_output(size), "NULL"))
    else:
        label, outputs = parameter, (make_query_output(4), "NULL")
        outputs_in_order = outputs if parameter == "object_type" else outputs[::-1]
        yield ApiCall("clGetGLObjectInfo", (view.name, *outputs_in_order))
    minimum, value_count = get_allowed_values(gl, parameter)
    expected = _format_value(parameter, minimum)
    condition = f"value != {expected}"
    if value_count is None:
        condition = f"value < {expected} || value == {UNWRITTEN:#x}"
        expected = f"at least {expected}"
    elif value_count > 1:
        assert minimum == 0  # `value` is unsigned, so it needs no lower bound.
        condition = f"value > {value_count - 1}"
        expected = " or ".join(map(str, range(value_count)))
    yield FailIf(condition, f"{label}: expected {expected}, actual %zu", ("(size_t)value",))
