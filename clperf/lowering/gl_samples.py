"""The shaders and calls that copy between a multisample texture and an array texture.

Only drawing can access the samples. Sample s of layer n is layer `n * samples + s` of the array.
"""

from typing import NamedTuple

from clperf.lowering.gl import STORAGE
from clperf.lowering.gl_objects import FRAMEBUFFER, MULTISAMPLE, VERTEX_ARRAY, GlCall, make_gl_call
from clperf.lowering.steps import Variable
from clperf.model.gl import GlObject

# The variables that the caller defines for each draw. SAMPLE_BIT is `1 << SAMPLE`.
LAYER, SAMPLE, ARRAY_LAYER, SAMPLE_BIT = "layer", "sample", "array_layer", "sample_bit"
UNIFORM_LOCATION = "uniform"  # That of UNIFORM_NAME.
UNIFORM_NAME = "from"
FULL_SAMPLE_MASK = 0xFFFFFFFF
VERTEX_SHADER = """#version 330
void main() { gl_Position = vec4((gl_VertexID & 1) * 4 - 1, (gl_VertexID & 2) * 2 - 1, 0, 1); }"""
_FRAGMENT_SHADER = """#version 330
uniform {prefix}sampler{kind} source;
uniform ivec2 from;  // The layer and the sample.
out {prefix}vec4 colour;
void main() {{ colour = texelFetch(source, {position}, from.y);{depth} }}"""


class RenderPass(NamedTuple):
    fragment_shader: str
    bind_source: GlCall
    # These two are repeated for each sample of each layer.
    attach_target: GlCall
    draw_calls: tuple[GlCall, ...]


def lower_render_state(gl: GlObject) -> list[GlCall]:
    """The state that every render pass requires."""
    assert gl.shape
    features = "GL_SAMPLE_MASK", "GL_DEPTH_TEST", "GL_FRAMEBUFFER_SRGB"
    return [
        make_gl_call("BindFramebuffer", "GL_DRAW_FRAMEBUFFER", Variable(FRAMEBUFFER)),
        make_gl_call("BindVertexArray", Variable(VERTEX_ARRAY)),
        make_gl_call("Viewport", 0, 0, *gl.shape.extent[:2]),
        make_gl_call("Disable", "GL_DITHER"),
        *(make_gl_call("Enable", feature) for feature in features),
        make_gl_call("DepthFunc", "GL_ALWAYS"),
    ]


def lower_render_pass(gl: GlObject, to_multisample: bool) -> RenderPass:
    assert gl.shape and gl.contents.format
    is_layered, is_depth = gl.shape.image_type.layered, gl.contents.format.order == "depth"
    if to_multisample:
        source, target, kind = STORAGE, MULTISAMPLE, "2DArray"
        target_layer = [Variable(LAYER)] * is_layered
    else:
        source, target, kind = MULTISAMPLE, STORAGE, "2DMS" + "Array" * is_layered
        target_layer = [Variable(ARRAY_LAYER)]
    coordinates = (
        (Variable(ARRAY_LAYER), 0) if to_multisample else (Variable(LAYER), Variable(SAMPLE))
    )
    fragment_shader = _FRAGMENT_SHADER.format(
        prefix={"f": "", "i": "i", "ui": "u"}[gl.contents.format.suffix],
        kind=kind,
        position="ivec2(gl_FragCoord.xy)" if kind == "2DMS" else "ivec3(gl_FragCoord.xy, from.x)",
        depth=" gl_FragDepth = colour.r;" * is_depth,
    )
    attachment = "GL_DEPTH_ATTACHMENT" if is_depth else "GL_COLOR_ATTACHMENT0"
    attach_target = GlCall(
        "NamedFramebufferTexture" + "Layer" * bool(target_layer),
        (Variable(FRAMEBUFFER), attachment, Variable(target), 0, *target_layer),
    )
    mask = Variable(SAMPLE_BIT) if to_multisample else FULL_SAMPLE_MASK
    draw_calls = (
        make_gl_call("Uniform2i", Variable(UNIFORM_LOCATION), *coordinates),
        make_gl_call("SampleMaski", 0, mask),
        make_gl_call("DrawArrays", "GL_TRIANGLES", 0, 3),
    )
    bind_source = make_gl_call("BindTextureUnit", 0, Variable(source))
    return RenderPass(fragment_shader, bind_source, attach_target, draw_calls)
