"""The call of each query of a shared object, and the values that the specification allows."""

from typing import NamedTuple

from clperf.lowering.constants import GL_OBJECT_TYPES, MEM_OBJECT_BUFFER
from clperf.lowering.gl_objects import (
    GlArgument,
    get_shared_level,
    get_shared_variable,
    get_texture_target,
)
from clperf.model.gl import GlObject
from clperf.model.objects import Image

# By the type of the image.
_TEXTURE_TYPES = {
    "1d": "CL_GL_OBJECT_TEXTURE1D",
    "1dbuffer": "CL_GL_OBJECT_TEXTURE_BUFFER",
    "1darray": "CL_GL_OBJECT_TEXTURE1D_ARRAY",
    "2d": "CL_GL_OBJECT_TEXTURE2D",
    "2darray": "CL_GL_OBJECT_TEXTURE2D_ARRAY",
    "3d": "CL_GL_OBJECT_TEXTURE3D",
}


class InfoQuery(NamedTuple):
    function: str
    label: str  # A key of QUERY_CODES.
    size: int  # Of the value, in bytes.


class AllowedValues(NamedTuple):
    minimum: GlArgument
    value_count: int | None = 1  # Of consecutive values. None if there is no maximum.


# "format" is verified separately, and "object_type" and "object_name" are from clGetGLObjectInfo.
INFO_QUERIES = {
    "mem_type": InfoQuery("clGetMemObjectInfo", "CL_MEM_TYPE", 4),
    "size": InfoQuery("clGetMemObjectInfo", "CL_MEM_SIZE", 8),
    "texture_target": InfoQuery("clGetGLTextureInfo", "CL_GL_TEXTURE_TARGET", 4),
    "mipmap_level": InfoQuery("clGetGLTextureInfo", "CL_GL_MIPMAP_LEVEL", 4),
    "gl_num_samples": InfoQuery("clGetGLTextureInfo", "CL_GL_NUM_SAMPLES", 4),
    "num_samples": InfoQuery("clGetImageInfo", "CL_IMAGE_NUM_SAMPLES", 4),
    "row_pitch": InfoQuery("clGetImageInfo", "CL_IMAGE_ROW_PITCH", 8),
}


def get_allowed_values(gl: GlObject, parameter: str) -> AllowedValues:
    view = gl.view
    expected: dict[str, GlArgument] = {
        "object_name": get_shared_variable(gl),
        "object_type": GL_OBJECT_TYPES["CL_GL_OBJECT_BUFFER"],
        "mem_type": MEM_OBJECT_BUFFER,
        "size": view.size,
    }
    if isinstance(view, Image):
        if parameter == "row_pitch":  # GL lays the rows out, and may pad them.
            return AllowedValues(view.get_box().width, None)
        if parameter == "num_samples" and not gl.samples:  # The specification gives no value.
            return AllowedValues(0, 2)
        object_type = _TEXTURE_TYPES[view.shape.image_type.name]
        if gl.target == "renderbuffer":
            object_type = "CL_GL_OBJECT_RENDERBUFFER"
        expected |= {
            "object_type": GL_OBJECT_TYPES[object_type],
            "mem_type": view.shape.image_type.code,
            "texture_target": get_texture_target(gl),
            "mipmap_level": get_shared_level(gl),
            "gl_num_samples": gl.samples or 1,
            "num_samples": gl.samples,
        }
    return AllowedValues(expected[parameter])
