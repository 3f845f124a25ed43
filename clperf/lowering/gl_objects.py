"""The calls that create a GL object and share it with OpenCL.

They are untimed, so the executor does not run them, and they name GL's constants.
"""

from collections.abc import Iterator

from msgspec import Struct

from clperf.lowering.gl import RENDERBUFFER, STORAGE
from clperf.lowering.steps import Variable
from clperf.model.gl import FACES, RGB10, GlObject, get_gl_format
from clperf.model.objects import Image

# The variables that `lower_gl_creation` may define, besides STORAGE and RENDERBUFFER.
BUFFER_TEXTURE, MULTISAMPLE = "gl_texture", "gl_multisample"
FRAMEBUFFER, VERTEX_ARRAY = "framebuffer", "vertex_array"
_TARGET_SUFFIXES = {"1dbuffer": "BUFFER", "1darray": "1D_ARRAY", "2darray": "2D_ARRAY"}
_CUBE_FACE_TARGETS = [
    f"GL_TEXTURE_CUBE_MAP_{sign}_{axis}" for axis in "XYZ" for sign in ("POSITIVE", "NEGATIVE")
]
_LEVEL_ERRORS = ("CL_INVALID_OPERATION", "CL_INVALID_MIP_LEVEL")
_FORMAT_ERRORS = ("CL_INVALID_IMAGE_FORMAT_DESCRIPTOR", "CL_IMAGE_FORMAT_NOT_SUPPORTED")

GlArgument = int | str | Variable | None  # A string is a constant's name, with `GL_`.


class GlCall(Struct, frozen=True):
    function: str  # Without `gl`.
    arguments: tuple[GlArgument, ...]


class CreateName(Struct, frozen=True):
    """Defines `variable` by `glCreate{kind}`."""

    kind: str
    variable: str
    target: str | None = None  # Of a texture.


class RequireSampleCount(Struct, frozen=True):
    """The case is unsupported unless GL has given `texture` exactly `count` samples."""

    texture: Variable
    count: int


GlStep = GlCall | CreateName | RequireSampleCount


def make_gl_call(function: str, *arguments: GlArgument) -> GlCall:
    return GlCall(function, arguments)


def is_stored_as_buffer(gl: GlObject) -> bool:
    return gl.shape is None or gl.shape.image_type.name == "1dbuffer"


def get_texture_target(gl: GlObject) -> str:
    """The `texture_target` of clCreateFromGLTexture."""
    assert gl.shape
    name = gl.shape.image_type.name
    if gl.target in FACES:
        return _CUBE_FACE_TARGETS[gl.face]
    if gl.target == "rectangle":
        return "GL_TEXTURE_RECTANGLE"
    if gl.samples:
        return "GL_TEXTURE_2D_MULTISAMPLE" + "_ARRAY" * gl.shape.image_type.layered
    return f"GL_TEXTURE_{_TARGET_SUFFIXES.get(name, name.upper())}"


def get_shared_variable(gl: GlObject) -> Variable:
    """The variable that holds the GL name that is passed to OpenCL."""
    if gl.target == "renderbuffer" or gl.samples:
        return Variable(MULTISAMPLE if gl.samples else RENDERBUFFER)
    return Variable(BUFFER_TEXTURE if gl.shape and is_stored_as_buffer(gl) else STORAGE)


def get_shared_level(gl: GlObject) -> int:
    return -1 if gl.all_levels else gl.level


def _get_internal_format(image: Image) -> str:
    return f"GL_{get_gl_format(image.format).internal}"


def lower_gl_creation(gl: GlObject) -> Iterator[GlStep]:
    if is_stored_as_buffer(gl):
        return _lower_buffer_creation(gl)
    return _lower_texture_creation(gl)


def _lower_buffer_creation(gl: GlObject) -> Iterator[GlStep]:
    """With a format, it also has a buffer texture."""
    contents, storage = gl.contents, Variable(STORAGE)
    yield CreateName("Buffers", STORAGE)
    yield make_gl_call("NamedBufferData", storage, contents.size, None, "GL_DYNAMIC_COPY")
    if isinstance(contents, Image):
        internal = _get_internal_format(contents)
        yield CreateName("Textures", BUFFER_TEXTURE, get_texture_target(gl))
        yield make_gl_call("TextureBuffer", Variable(BUFFER_TEXTURE), internal, storage)


def _lower_texture_creation(gl: GlObject) -> Iterator[GlStep]:
    image, storage, target = gl.contents, Variable(STORAGE), get_texture_target(gl)
    assert isinstance(image, Image)
    internal, rank = _get_internal_format(image), image.shape.image_type.rank
    extent = image.shape.extent[:rank]
    if gl.target in FACES or gl.samples:
        target = "GL_TEXTURE_2D_ARRAY" if gl.samples else "GL_TEXTURE_CUBE_MAP"
    yield CreateName("Textures", STORAGE, target)
    yield make_gl_call(f"TextureStorage{rank}D", storage, image.levels, internal, *extent)
    # Only a complete texture can be shared, and one of integers is not with other filters.
    minification = "GL_NEAREST_MIPMAP_NEAREST" if image.levels > 1 else "GL_NEAREST"
    yield make_gl_call("TextureParameteri", storage, "GL_TEXTURE_MIN_FILTER", minification)
    yield make_gl_call("TextureParameteri", storage, "GL_TEXTURE_MAG_FILTER", "GL_NEAREST")
    if gl.samples:
        yield from _lower_multisample_creation(gl, internal)
    elif gl.target == "renderbuffer":
        yield CreateName("Renderbuffers", RENDERBUFFER)
        yield make_gl_call("NamedRenderbufferStorage", Variable(RENDERBUFFER), internal, *extent)


def _lower_multisample_creation(gl: GlObject, internal: str) -> Iterator[GlStep]:
    assert gl.shape
    texture, rank = Variable(MULTISAMPLE), gl.shape.image_type.rank
    yield CreateName("Textures", MULTISAMPLE, get_texture_target(gl))
    function, extent = f"TextureStorage{rank}DMultisample", gl.shape.extent[:rank]
    yield make_gl_call(function, texture, gl.samples, internal, *extent, "GL_TRUE")
    yield RequireSampleCount(texture, gl.samples)
    yield CreateName("Framebuffers", FRAMEBUFFER)
    yield CreateName("VertexArrays", VERTEX_ARRAY)


def lower_gl_sharing(gl: GlObject) -> tuple[str, tuple[GlArgument, ...]]:
    """The OpenCL function that shares the object, and its arguments after `context` and `flags`."""
    name = get_shared_variable(gl)
    if gl.target in ("buffer", "renderbuffer"):
        return f"clCreateFromGL{gl.target.title()}", (name,)
    return "clCreateFromGLTexture", (get_texture_target(gl), get_shared_level(gl), name)


def get_allowed_sharing_errors(gl: GlObject) -> dict[str, str]:
    """The statuses with which the specification lets a driver refuse to share, and their causes."""
    errors: dict[str, str] = {}
    if get_shared_level(gl) > 0:
        errors |= dict.fromkeys(_LEVEL_ERRORS, "the driver shares only level 0")
    if gl.contents.format is RGB10:
        errors |= dict.fromkeys(_FORMAT_ERRORS, "the driver does not share GL_RGB10")
    return errors
