"""GL objects. To the oracle they are plain buffers and images."""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from clperf.model.formats import FORMATS, Channel, Format
from clperf.model.geometry import Shape
from clperf.model.objects import Buffer, Image, KernelAccess

FACES = ("cube_px", "cube_nx", "cube_py", "cube_ny", "cube_pz", "cube_nz")  # In GL's order.
TARGETS = ("texture", "rectangle", "renderbuffer", *FACES)
DEPTH_STENCIL_CODE, UNORM_INT24_CODE = 0x10BE, 0x10DF  # CL_DEPTH_STENCIL and CL_UNORM_INT24.


class DepthStencil(Format):
    """Packed as GL transfers it. Only sharing makes such images, and kernels see only depth."""

    def __init__(self, data_type: Literal["unorm_int24", "float"], stencil: bool = True) -> None:
        super().__init__("depth", "float", 8 if data_type == "float" else 4)
        self.data_type, self.name = data_type, f"depth_stencil.{data_type}"
        self.codes = (DEPTH_STENCIL_CODE, 0x10DE if data_type == "float" else UNORM_INT24_CODE)
        stencil_mask = b"\xff" if stencil else b"\0"
        if data_type == "float":
            self.mask = b"\xff" * 4 + stencil_mask + bytes(3)
        else:
            self.channels = (Channel("unorm", 1, 8, 24),)
            self.mask, self.specials = (
                stencil_mask + b"\xff" * 3,
                FORMATS["r.signed_int32"].specials,
            )
        self.depth_only: Format = DepthStencil(data_type, stencil=False) if stencil else self


class GlFormat(NamedTuple):
    """The names of GL's constants, without `GL_`."""

    internal: str
    layout: str
    type: str


_GL_TYPES = {
    "unorm_int8": ("8", "UNSIGNED_BYTE"),
    "unorm_int16": ("16", "UNSIGNED_SHORT"),
    "snorm_int8": ("8_SNORM", "BYTE"),
    "snorm_int16": ("16_SNORM", "SHORT"),
    "unsigned_int8": ("8UI", "UNSIGNED_BYTE"),
    "unsigned_int16": ("16UI", "UNSIGNED_SHORT"),
    "unsigned_int32": ("32UI", "UNSIGNED_INT"),
    "signed_int8": ("8I", "BYTE"),
    "signed_int16": ("16I", "SHORT"),
    "signed_int32": ("32I", "INT"),
    "half_float": ("16F", "HALF_FLOAT"),
    "float": ("32F", "FLOAT"),
}
RGBA8, BGRA8 = FORMATS["rgba.unorm_int8"], FORMATS["bgra.unorm_int8"]
RGB10, RGB10X = FORMATS["rgb.unorm_int_101010"], FORMATS["rgbx.unorm_int_101010"]

# The spec's table of formats that can be shared, and RGB10, which a driver may add.
GL_FORMATS = {
    FORMATS[f"{order}.{data_type}"]: GlFormat(
        order.upper() + bits, layout + "_INTEGER" * bits.endswith("I"), gl_type
    )
    for order, layout in (("rgba", "RGBA"), ("rg", "RG"), ("r", "RED"))
    for data_type, (bits, gl_type) in _GL_TYPES.items()
} | {
    FORMATS["srgba.unorm_int8"]: GlFormat("SRGB8_ALPHA8", "RGBA", "UNSIGNED_BYTE"),
    RGB10: GlFormat("RGB10", "BGRA", "UNSIGNED_INT_2_10_10_10_REV"),
    FORMATS["depth.unorm_int16"]: GlFormat(
        "DEPTH_COMPONENT16", "DEPTH_COMPONENT", "UNSIGNED_SHORT"
    ),
    FORMATS["depth.float"]: GlFormat("DEPTH_COMPONENT32F", "DEPTH_COMPONENT", "FLOAT"),
    DepthStencil("unorm_int24"): GlFormat("DEPTH24_STENCIL8", "DEPTH_STENCIL", "UNSIGNED_INT_24_8"),
    DepthStencil("float"): GlFormat(
        "DEPTH32F_STENCIL8", "DEPTH_STENCIL", "FLOAT_32_UNSIGNED_INT_24_8_REV"
    ),
}
NAMED_FORMATS = {format.name: format for format in GL_FORMATS}
# What else a driver may make of a shared format.
_ALTERNATIVES = {RGBA8: BGRA8, RGB10: RGB10X}


def list_allowed_formats(format: Format) -> tuple[Format, ...]:
    """The formats in which a driver may share a GL object, with `format` first."""
    return (format, _ALTERNATIVES[format]) if format in _ALTERNATIVES else (format,)


def get_gl_format(format: Format) -> GlFormat:
    if format is BGRA8:
        return GL_FORMATS[RGBA8]._replace(layout="BGRA")
    return GL_FORMATS[RGB10 if format is RGB10X else NAMED_FORMATS[format.name]]


class GlObject(Struct, frozen=True):
    target: str  # "buffer", or one of TARGETS.
    contents: Buffer | Image  # Of the chosen face. A layer's samples are consecutive slices.
    shape: Shape | None = None  # Of level 0, as GL has it.
    level: int = 0
    samples: int = 0
    all_levels: bool = False  # Shared as one mipmapped image.
    access: KernelAccess = "read_write"

    @property
    def face(self) -> int:
        return FACES.index(self.target) if self.target in FACES else 0

    @property
    def faces(self) -> tuple[Buffer | Image, ...]:
        if self.target not in FACES:
            return (self.contents,)
        return tuple(
            self.contents if face == self.target else replace(self.contents, name=face)
            for face in FACES
        )

    @property
    def view(self) -> Buffer | Image:
        """What OpenCL sees of it."""
        if isinstance(self.contents, Buffer) or self.shape is None:
            return self.contents
        if self.all_levels:
            return replace(self.contents, kernel_access=self.access)
        shape = self.shape._replace(extent=self.shape.get_level_extent(self.level))
        return replace(self.contents, shape=shape, levels=1, kernel_access=self.access)
