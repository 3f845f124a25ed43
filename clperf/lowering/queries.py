"""The clGetImageInfo call of each query, and the value that the specification requires."""

import struct

from clperf.lowering.constants import (
    IMAGE_QUERY_CODES,
    INVALID_MEM_OBJECT,
    INVALID_VALUE,
    UNKNOWN_QUERY_CODE,
)
from clperf.lowering.steps import QueryImage, Variable
from clperf.model.objects import Image, ImageBuffer
from clperf.model.operations import Query

# What a query's outputs hold before the call, so that one that is never written cannot pass.
UNWRITTEN_BYTE, UNWRITTEN_SIZE = 0xA5, 0xA5A5
AMPLE_CAPACITY = 32  # More than any answer needs.
_SIZE_T = struct.calcsize("N")


def lower_image_query(query: Query) -> QueryImage:
    image, parameter, handle = query.object, query.parameter, Variable(query.object.name)
    width = "CL_IMAGE_WIDTH", IMAGE_QUERY_CODES["width"]
    match parameter:
        case "error_buffer":
            return QueryImage(handle, *width, _SIZE_T, status=INVALID_MEM_OBJECT)
        case "error_null":
            return QueryImage(None, *width, _SIZE_T, status=INVALID_MEM_OBJECT)
        case "error_unknown":
            unknown = "NO_SUCH_QUERY", UNKNOWN_QUERY_CODE
            return QueryImage(handle, *unknown, _SIZE_T, status=INVALID_VALUE)
        case "error_short":
            return QueryImage(handle, *width, 1, status=INVALID_VALUE)
    assert isinstance(image, Image)
    image_type, box, (order, data_type) = (
        image.shape.image_type,
        image.get_box(),
        image.format.codes,
    )
    row_pitch = image.pitches[0] or box.width
    layer_pitch = box.row_pitch if image_type.rows_are_slices else box.slice_pitch
    if image.layer_layout == "row_pitch":  # A driver that keeps one pitch reports it for both.
        layer_pitch, row_pitch = image.pitches
    answers: dict[str, int | Variable] = {
        **dict(zip(("width", "height", "depth", "array_size"), image.shape.described, strict=True)),
        "format": order | data_type << 32,
        "element_size": image.format.size,
        "row_pitch": row_pitch,
        "slice_pitch": layer_pitch if image_type.has_slice_pitch else 0,
        "buffer": Variable(ImageBuffer(image).name) if image.allocator == "buffer" else 0,
        "num_mip_levels": image.levels if image.levels > 1 else 0,
        "num_samples": 0,
    }
    size = {"format": 8, "num_mip_levels": 4, "num_samples": 4}.get(parameter, _SIZE_T)
    label = f"CL_IMAGE_{parameter.upper()}"
    return QueryImage(handle, label, IMAGE_QUERY_CODES[parameter], size, answers[parameter])
