"""The statements that draw a multisample texture's samples from, and back into, an array."""

from clperf.lowering import gl_samples
from clperf.lowering.gl_samples import ARRAY_LAYER, LAYER, SAMPLE, SAMPLE_BIT
from clperf.model.gl import GlObject
from clperf.reproducer.contents import Literals
from clperf.reproducer.gl_calls import format_gl_call
from clperf.reproducer.statements import ApiCall, Array, Loop, Statements, call_gl


def draw_samples(gl: GlObject, literals: Literals, to_multisample: bool) -> Statements:
    assert gl.shape
    render_pass = gl_samples.lower_render_pass(gl, to_multisample)
    yield from _use_program(render_pass.fragment_shader, literals)
    yield format_gl_call(render_pass.bind_source)
    expressions = {ARRAY_LAYER: f"{LAYER} * {gl.samples} + {SAMPLE}", SAMPLE_BIT: f"1 << {SAMPLE}"}
    calls = render_pass.attach_target, *render_pass.draw_calls
    body = tuple(format_gl_call(call, expressions) for call in calls)
    yield Loop(LAYER, gl.shape.extent[2], (Loop(SAMPLE, gl.samples, body),))


def _use_program(fragment_shader: str, literals: Literals) -> Statements:
    yield ApiCall("glCreateProgram", (), "gl_program", "GLuint")
    for stage, text in ("vertex", gl_samples.VERTEX_SHADER), ("fragment", fragment_shader):
        name = literals.define_text(f"{stage}_shader", text)
        yield ApiCall("glCreateShader", (f"GL_{stage.upper()}_SHADER",), "shader", "GLuint")
        yield call_gl("ShaderSource", "shader", 1, Array("const char *", (name,)), "NULL")
        yield call_gl("CompileShader", "shader")
        yield call_gl("AttachShader", "gl_program", "shader")
    yield call_gl("LinkProgram", "gl_program")
    yield call_gl("UseProgram", "gl_program")
    arguments = "gl_program", f'"{gl_samples.UNIFORM_NAME}"'
    yield ApiCall("glGetUniformLocation", arguments, gl_samples.UNIFORM_LOCATION, "GLint")
