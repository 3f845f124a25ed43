"""The GL calls that move a region to or from host memory, and a shared object's operands."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from clperf.lowering.steps import Call, Variable
from clperf.model.formats import Format
from clperf.model.geometry import ZERO, Box, Triple
from clperf.model.gl import FACES, GlObject, get_gl_format
from clperf.model.objects import Allocation, Image, Location
from clperf.model.operations import Copy, KernelCopy
from clperf.model.program import Program

# The variables of a GL object: its buffer or texture, and the renderbuffer that mirrors that.
STORAGE, RENDERBUFFER = "gl_storage", "gl_renderbuffer"
COPY_TARGETS = {"GL_TEXTURE_2D": 0x0DE1, "GL_RENDERBUFFER": 0x8D41}
PIXEL_ENUMERATORS = {
    "GL_RED": 0x1903,
    "GL_RG": 0x8227,
    "GL_RGBA": 0x1908,
    "GL_BGRA": 0x80E1,
    "GL_RED_INTEGER": 0x8D94,
    "GL_RG_INTEGER": 0x8228,
    "GL_RGBA_INTEGER": 0x8D99,
    "GL_DEPTH_COMPONENT": 0x1902,
    "GL_DEPTH_STENCIL": 0x84F9,
    "GL_BYTE": 0x1400,
    "GL_UNSIGNED_BYTE": 0x1401,
    "GL_SHORT": 0x1402,
    "GL_UNSIGNED_SHORT": 0x1403,
    "GL_INT": 0x1404,
    "GL_UNSIGNED_INT": 0x1405,
    "GL_FLOAT": 0x1406,
    "GL_HALF_FLOAT": 0x140B,
    "GL_UNSIGNED_INT_2_10_10_10_REV": 0x8368,
    "GL_UNSIGNED_INT_24_8": 0x84FA,
    "GL_FLOAT_32_UNSIGNED_INT_24_8_REV": 0x8DAD,
}


class Level(NamedTuple):
    """One mip level of a face, or a whole buffer."""

    location: Location
    region: Triple
    box: Box

    @property
    def mip_level(self) -> int | None:
        """None for a buffer."""
        return self.location.level if self.location.root.format else None


def iterate_levels(face: Allocation) -> Iterator[Level]:
    if not isinstance(face, Image):
        yield Level(Location(face), (face.size, 1, 1), face.get_box())
        return
    for level in range(face.levels):
        region = face.shape.get_level_extent(level)
        yield Level(Location(face, ZERO, level), region, face.get_box(level))


def lower_gl_transfer(
    gl: GlObject, location: Location, region: Triple, address: int | Variable, to_gl: bool
) -> list[Call]:
    """`region` is in the object's pixels, or a buffer's bytes."""
    face, storage = location.root, Variable(STORAGE)
    element_size = face.format.size if face.format else 1
    if not isinstance(face, Image) or face.shape.image_type.name == "1dbuffer":
        function = "glNamedBufferSubData" if to_gl else "glGetNamedBufferSubData"
        extent = location.origin[0] * element_size, region[0] * element_size
        return [Call(function, (storage, *extent, address))]
    x, y, z = location.origin
    origin = x, y, z + (FACES.index(face.name) if face.name in FACES else gl.face)
    pixels = [PIXEL_ENUMERATORS[f"GL_{name}"] for name in get_gl_format(face.format)[1:]]
    if to_gl:
        rank = 3 if gl.target in FACES else face.shape.image_type.rank
        geometry = location.level, *origin[:rank], *region[:rank]
        transfer = Call(f"glTextureSubImage{rank}D", (storage, *geometry, *pixels, address))
    else:
        size = region[0] * region[1] * region[2] * element_size
        geometry = location.level, *origin, *region
        transfer = Call("glGetTextureSubImage", (storage, *geometry, *pixels, size, address))
    if gl.target != "renderbuffer":
        return [transfer]
    # The host cannot access a renderbuffer, so its pixels go through a texture, bit for bit.
    texture = storage, COPY_TARGETS["GL_TEXTURE_2D"], 0, *origin
    renderbuffer = Variable(RENDERBUFFER), COPY_TARGETS["GL_RENDERBUFFER"], 0, *origin
    if to_gl:
        return [transfer, Call("glCopyImageSubData", (*texture, *renderbuffer, *region))]
    return [Call("glCopyImageSubData", (*renderbuffer, *texture, *region)), transfer]


def replace_gl_locations[T: (Copy, KernelCopy)](gl: GlObject, copy: T) -> T:
    """The copy as OpenCL sees it, with the shared level in place of the GL object."""

    def replace_location(location: Location) -> Location:
        if location.root.allocator != "gl":
            return location
        return replace(location, object=gl.view, level=gl.level * gl.all_levels)

    return replace(copy, src=replace_location(copy.src), dst=replace_location(copy.dst))


def replace_gl_format(program: Program, format: Format) -> Program:
    def replace_location(location: Location) -> Location:
        return replace(location, object=replace(location.root, format=format))

    assert program.gl
    operations = (
        replace(op, src=replace_location(op.src), dst=replace_location(op.dst))
        if isinstance(op, Copy)
        else op
        for op in program.operations
    )
    return replace(
        program,
        allocations=tuple(replace(allocation, format=format) for allocation in program.allocations),
        operations=tuple(operations),
        gl=replace(program.gl, contents=replace(program.gl.contents, format=format)),
    )
