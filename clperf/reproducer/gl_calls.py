"""Formats lowered GL calls as statements."""

from collections.abc import Mapping

from clperf.lowering.gl_objects import GlArgument, GlCall
from clperf.lowering.gl_samples import FULL_SAMPLE_MASK
from clperf.lowering.steps import Variable
from clperf.reproducer.statements import ApiCall, call_gl


def format_gl_argument(argument: GlArgument) -> str:
    if isinstance(argument, Variable):
        return argument.name
    if argument == FULL_SAMPLE_MASK:
        return f"{argument:#x}"
    return "NULL" if argument is None else str(argument)


def format_gl_call(call: GlCall, expressions: Mapping[str, str] | None = None) -> ApiCall:
    """`expressions` replaces the variables that the program does not define."""
    arguments = map(format_gl_argument, call.arguments)
    return call_gl(call.function, *((expressions or {}).get(text, text) for text in arguments))
