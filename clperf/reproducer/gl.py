"""The statements that create a GL object, move its contents, and share it with OpenCL."""

from clperf.lowering.constants import KERNEL_ACCESS_FLAGS
from clperf.lowering.gl import Level, lower_gl_transfer
from clperf.lowering.gl_objects import (
    CreateName,
    GlCall,
    RequireSampleCount,
    get_allowed_sharing_errors,
    lower_gl_creation,
    lower_gl_sharing,
)
from clperf.lowering.gl_samples import lower_render_state
from clperf.lowering.steps import CONTEXT, Variable
from clperf.model.gl import GlObject
from clperf.reproducer import symbols
from clperf.reproducer.arguments import CallFormatter
from clperf.reproducer.contents import Literals
from clperf.reproducer.gl_calls import format_gl_argument, format_gl_call
from clperf.reproducer.gl_samples import draw_samples
from clperf.reproducer.statements import (
    ApiCall,
    Array,
    Comment,
    FailIf,
    Output,
    Statements,
    call_gl,
)


class GlWriter:
    def __init__(self, gl: GlObject, formatter: CallFormatter, literals: Literals) -> None:
        self._gl, self._formatter, self._literals = gl, formatter, literals

    def create_storage(self) -> Statements:
        for step in lower_gl_creation(self._gl):
            match step:
                case GlCall():
                    yield format_gl_call(step)
                case CreateName(kind, variable, target):
                    targets = [target] if target else []
                    yield call_gl(f"Create{kind}", *targets, 1, Output("GLuint", variable))
                case RequireSampleCount(texture, count):
                    query = texture.name, 0, "GL_TEXTURE_SAMPLES", Output("GLint", "sample_count")
                    yield call_gl("GetTextureLevelParameteriv", *query)
                    yield FailIf(
                        f"sample_count != {count}", "GL gives %d samples", ("sample_count",), "skip"
                    )
        if self._gl.samples:
            yield from map(format_gl_call, lower_render_state(self._gl))

    def share_object(self) -> Statements:
        gl, allowed = self._gl, get_allowed_sharing_errors(self._gl)
        function, gl_arguments = lower_gl_sharing(gl)
        flags = symbols.format_flags(function, "flags", KERNEL_ACCESS_FLAGS[gl.access])
        yield call_gl("Finish")
        arguments = CONTEXT, flags, *map(format_gl_argument, gl_arguments)
        yield ApiCall(function, arguments, gl.view.name, is_checked=not allowed)
        if allowed:
            condition = " || ".join(f"status == {status}" for status in allowed)
            yield FailIf(condition, "the driver may refuse to share this, and has", (), "skip")
            yield FailIf("status", f"{function}: expected CL_SUCCESS, actual %d", ("status",))

    def acquire_and_release(self) -> Statements:
        yield Comment("Once before GL has the data, to show a driver that transfers it only once.")
        for verb in ("Acquire", "Release"):
            objects = "1", Array("cl_mem", (self._gl.view.name,))
            yield ApiCall(f"clEnqueue{verb}GLObjects", ("queue", *objects, "0", "NULL", "NULL"))
        yield ApiCall("clFinish", ("queue",))

    def transfer_level(self, level: Level, address: Variable, to_gl: bool) -> Statements:
        gl = self._gl
        if gl.samples and not to_gl:
            yield from draw_samples(gl, self._literals, to_multisample=False)
        calls = lower_gl_transfer(gl, level.location, level.region, address, to_gl)
        yield from map(self._formatter.format_call, calls)
        if gl.samples and to_gl:
            yield from draw_samples(gl, self._literals, to_multisample=True)
