"""Moves the samples of a multisample texture, which only drawing can reach."""

from ctypes import POINTER, c_char, c_char_p, cast

from clperf.device.gl.bindings import Gl
from clperf.lowering import gl_samples
from clperf.model.failures import UnsupportedError
from clperf.model.gl import GlObject


def _build_program(gl: Gl, fragment: str) -> int:
    if fragment not in gl.programs:
        program = gl.CreateProgram()
        sources = {gl.VERTEX_SHADER: gl_samples.VERTEX_SHADER, gl.FRAGMENT_SHADER: fragment}
        for stage, text in sources.items():
            shader = gl.CreateShader(stage)
            gl.ShaderSource(
                shader, 1, cast((c_char_p * 1)(text.encode()), POINTER(POINTER(c_char))), None
            )
            gl.CompileShader(shader)
            gl.AttachShader(program, shader)
        gl.LinkProgram(program)
        gl.programs[fragment] = program
    return gl.programs[fragment]


def draw_samples(gl: Gl, spec: GlObject, names: dict[str, int], to_multisample: bool) -> None:
    """`names` has the variables of `lower_gl_creation`."""
    assert spec.shape
    render_pass = gl_samples.lower_render_pass(spec, to_multisample)
    program = _build_program(gl, render_pass.fragment_shader)
    gl.UseProgram(program)
    for call in (render_pass.bind_source, *gl_samples.lower_render_state(spec)):
        gl.run_call(call, names)
    location = gl.GetUniformLocation(program, gl_samples.UNIFORM_NAME.encode())
    for array_layer in range(spec.shape.extent[2] * spec.samples):
        layer, sample = divmod(array_layer, spec.samples)
        variables = names | {
            gl_samples.UNIFORM_LOCATION: location,
            gl_samples.LAYER: layer,
            gl_samples.SAMPLE: sample,
            gl_samples.ARRAY_LAYER: array_layer,
            gl_samples.SAMPLE_BIT: 1 << sample,
        }
        gl.run_call(render_pass.attach_target, variables)
        if gl.CheckFramebufferStatus(gl.DRAW_FRAMEBUFFER) != gl.FRAMEBUFFER_COMPLETE:
            raise UnsupportedError("GL cannot draw to the format")
        for call in render_pass.draw_calls:
            gl.run_call(call, variables)
