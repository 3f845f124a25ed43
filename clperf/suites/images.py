"""The image cases."""

from collections.abc import Hashable
from functools import partial
from typing import get_args

from clperf.model.errors import UsageError
from clperf.model.formats import FORMATS
from clperf.model.geometry import Triple, make_pitched_box
from clperf.model.objects import (
    Buffer,
    Host,
    Image,
    Location,
    MappedRegion,
    compute_pitches,
    make_buffer_location,
)
from clperf.model.operations import (
    COLOUR_SIZE,
    IMAGE_QUERIES,
    Colours,
    Fill,
    KernelCopy,
    Query,
    make_mapped_transfer,
)
from clperf.model.program import Program, make_program
from clperf.suites import axes, image_rows, regions
from clperf.suites.axes import BLOCKING, CACHE, EVENT, FORMAT, Axis
from clperf.suites.buffers import make_copy
from clperf.suites.streams import add_stream_axes
from clperf.suites.suite import Row, Suite, Values, require_valid

_PADDING = "PIXELSxROWS"


def _make_object_axes(prefix: str = "") -> tuple[Axis, ...]:
    return (
        axes.make_choice_axis(
            f"{prefix}memory", "device", "use_host", "copy_host", "alloc_host", "buffer"
        ),
        axes.make_optional_axis(axes.make_pair_axis(f"{prefix}pad", _PADDING)),
        axes.make_access_axis(f"{prefix}access"),
        axes.make_count_axis(f"{prefix}levels", 1, 45),
    )


def _make_image(values: Values, name: str, shape_axis: str = "image", prefix: str = "") -> Image:
    shape, memory, pad, levels = (
        values[shape_axis],
        values[prefix + "memory"],
        values[prefix + "pad"],
        values[prefix + "levels"],
    )
    if shape.image_type.name == "1dbuffer":
        require_valid(memory == "device" and not pad, "a 1D buffer image takes no memory or pad")
        memory = "buffer"
    elif memory == "buffer":
        require_valid(
            shape.image_type.name == "2d", "of the other kinds, only 2d can be made from a buffer"
        )
    if pad:
        require_valid(
            memory in ("use_host", "copy_host", "buffer"), "pad needs a memory that has pitches"
        )
        require_valid(
            shape.image_type.has_slice_pitch or not pad[1],
            f"{shape.image_type.name} has no slices to pad",
        )
        require_valid(max(pad) <= 1 << 20, "the most padding is 1048576")
    if levels > 1:
        require_valid(levels <= shape.max_levels, f"{shape} has at most {shape.max_levels} levels")
        require_valid(memory == "device", "a mipmapped image takes no memory")
    align = values.get("backing_align", 0) * values["format"].size
    access, upload = values[prefix + "access"], values.get("upload", "write")
    return Image(
        name,
        values["format"],
        shape,
        levels,
        pad,
        allocator=memory,
        kernel_access=access,
        upload=upload,
        align=align,
    )


def _make_image_location(image: Image, origin: Triple, level: int, region: Triple) -> Location:
    if level >= image.levels:
        raise UsageError(f"{image.shape} has no level {level}: give it more levels")
    x, y, z = origin
    width, rows, slices = extent = image.shape.get_level_extent(level)
    if x + region[0] > width or y + region[1] > rows or z + region[2] > slices:
        where, size = axes.format_dimensions(origin), axes.format_dimensions(extent)
        raise UsageError(f"the region at {where} leaves {image.name}, which is {size}")
    return Location(image, origin, level)


def _make_image_and_location(values: Values, name: str) -> tuple[Image, Location]:
    image = _make_image(values, name)
    return image, _make_image_location(image, values["at"], values["level"], values["region"])


def _make_host_location(values: Values, name: str, image: Image) -> Location:
    pad, image_type, pixel = values.get("host_pad"), image.shape.image_type, image.format.size
    require_valid(
        not pad or image_type.has_slice_pitch or not pad[1],
        f"{image_type.name} has no slices to pad",
    )
    require_valid(not pad or max(pad) <= 1 << 20, "the most padding is 1048576")
    pitches = compute_pitches(image, values["region"], pad)
    width, rows, slices = values["region"]
    box = make_pitched_box((width * pixel, rows, slices), *pitches, image_type.rows_are_slices)
    size, align = box.slice_pitch * slices, values.get("host_offset", 0) * pixel
    return Location(
        Host(name, size, values.get("host", "pageable"), align, image.format), pitches=pitches
    )


def _make_buffer_location(values: Values, name: str, image: Image) -> Location:
    width, rows, slices = values["region"]
    size = (values["offset"] + width * rows * slices + values["tail"]) * image.format.size
    sub = values["sub"]
    require_valid(not sub or sub % image.format.size == 0, "sub must be a whole number of pixels")
    buffer = Buffer(name, size + (sub or 0), image.format)
    return make_buffer_location(buffer, (values["offset"] * image.format.size, 0, 0), sub)


def _make_copy_program(values: Values, src: Location, dst: Location) -> Program:
    copy = make_copy(values, src, dst, values["region"])
    return make_program([copy], cold=values["cache"] == "cold")


def build_write(values: Values) -> Program:
    image, dst = _make_image_and_location(values, "dst")
    return _make_copy_program(values, _make_host_location(values, "src", image), dst)


def build_read(values: Values) -> Program:
    image, src = _make_image_and_location(values, "src")
    return _make_copy_program(values, src, _make_host_location(values, "dst", image))


def build_map(values: Values) -> Program:
    image_name, host_name = ("src", "dst") if values["mode"] == "read" else ("dst", "src")
    image, location = _make_image_and_location(values, image_name)
    mapping = MappedRegion(
        "mapped", location, values["region"], values["mode"], values["pitches"] == "all"
    )
    host = _make_host_location(values, host_name, image)
    operations = make_mapped_transfer(mapping, host, values["blocking"], values["event"])
    return make_program(operations, cold=values["cache"] == "cold")


def build_copy(values: Values) -> Program:
    region = values["region"]
    if values["same"]:
        require_valid(
            values["src"] == values["dst"], "a copy within one image needs equal src and dst"
        )
        for name in ("memory", "pad", "access", "levels"):
            require_valid(
                values[f"src_{name}"] == values[f"dst_{name}"],
                f"src_{name} and dst_{name} must agree",
            )
        apart = any(
            abs(a - b) >= n for a, b, n in zip(values["from"], values["to"], region, strict=True)
        )
        require_valid(
            apart or values["src_level"] != values["dst_level"], "the two regions overlap"
        )
        src = dst = _make_image(values, "both", "src", "src_")
    else:
        src, dst = (
            _make_image(values, "src", "src", "src_"),
            _make_image(values, "dst", "dst", "dst_"),
        )
    return _make_copy_program(
        values,
        _make_image_location(src, values["from"], values["src_level"], region),
        _make_image_location(dst, values["to"], values["dst_level"], region),
    )


def build_fill(values: Values) -> Program:
    fill = Fill(
        _make_image_and_location(values, "dst")[1],
        values["region"],
        colours=values["colours"],
        event=values["event"],
    )
    return make_program([fill], cold=values["cache"] == "cold")


def build_to_buffer(values: Values) -> Program:
    image, src = _make_image_and_location(values, "src")
    return _make_copy_program(values, src, _make_buffer_location(values, "dst", image))


def build_from_buffer(values: Values) -> Program:
    image, dst = _make_image_and_location(values, "dst")
    return _make_copy_program(values, _make_buffer_location(values, "src", image), dst)


def _make_colours_location(values: Values, name: str) -> Location:
    width, rows, slices = values["region"]
    # One spare colour shows a kernel that runs past the end.
    return Location(
        Buffer(name, (width * rows * slices + 1) * COLOUR_SIZE, values["format"].colour)
    )


def build_kernel_write(values: Values) -> Program:
    require_valid(values["access"] != "read_only", "a kernel may not write a read_only image")
    ends = _make_colours_location(values, "src"), _make_image_and_location(values, "dst")[1]
    copy = KernelCopy(
        *ends, values["region"], "write_pixels", values["colours"], event=values["event"]
    )
    return make_program([copy], cold=values["cache"] == "cold")


def build_kernel_read(values: Values) -> Program:
    require_valid(values["access"] != "write_only", "a kernel may not read a write_only image")
    ends = _make_image_and_location(values, "src")[1], _make_colours_location(values, "dst")
    copy = KernelCopy(*ends, values["region"], "read_pixels", event=values["event"])
    return make_program([copy], cold=values["cache"] == "cold")


def _get_kernel_key(row: Row) -> Hashable:
    format = FORMATS.get(row["format"])
    colour_type = format and (format.suffix, format.order == "depth")
    return row["image"].partition(".")[0], colour_type, "levels" in row


def build_info(values: Values) -> Program:
    image = _make_image(values, "image")
    subject = Buffer("buffer", 64) if values["query"] == "error_buffer" else image
    return Program((subject,), (Query(subject, values["query"]),))


_UPLOAD = axes.make_choice_axis("upload", "write", "map")
_REGION = (
    FORMAT,
    axes.make_shape_axis("image"),
    axes.make_triple_axis("at", 0),
    axes.make_triple_axis("region", 1),
)
_IMAGE = (
    *_make_object_axes(),
    axes.make_count_axis("level", 0, 44),
    axes.BACKING_ALIGN,
    _UPLOAD,
    EVENT,
    CACHE,
)
_HOST_PAD = axes.make_optional_axis(axes.make_pair_axis("host_pad", _PADDING))
_HOST = (_HOST_PAD, axes.make_count_axis("host_offset", 0, 255), BLOCKING)
_BUFFER = (
    axes.make_count_axis("offset", 0, 1 << 40),
    axes.make_count_axis("tail", 0, 1 << 40),
    axes.SUB,
)
_make_suite = partial(Suite, is_excluded=image_rows.is_mipmapped_depth)

_TRANSFERS = (
    _make_suite(
        "image.write",
        "Host memory to an image",
        (*_REGION, axes.HOST_SOURCE, *_HOST, *_IMAGE),
        build_write,
        image_rows.plan_timed_with_host,
        image_rows.plan_checked_write,
        regions.add_image_region,
    ),
    _make_suite(
        "image.read",
        "An image to host memory",
        (*_REGION, axes.HOST_TARGET, *_HOST, *_IMAGE),
        build_read,
        image_rows.plan_timed_with_host,
        image_rows.plan_checked_read,
        regions.add_image_region,
    ),
    _make_suite(
        "image.copy",
        "One image to another of any kind, or within one",
        (
            *(FORMAT, axes.make_shape_axis("src"), axes.make_shape_axis("dst")),
            *(
                axes.make_triple_axis("from", 0),
                axes.make_triple_axis("to", 0),
                axes.make_triple_axis("region", 1),
                axes.SAME,
            ),
            *(*_make_object_axes("src_"), axes.make_count_axis("src_level", 0, 44)),
            *(
                *_make_object_axes("dst_"),
                axes.make_count_axis("dst_level", 0, 44),
                axes.BACKING_ALIGN,
                _UPLOAD,
                EVENT,
                CACHE,
            ),
        ),
        build_copy,
        image_rows.plan_timed_copy,
        image_rows.plan_checked_copy,
        regions.add_copy_region,
        first_region_axis="from",
    ),
    _make_suite(
        "image.fill",
        "One colour into an image",
        (*_REGION, axes.make_choice_axis("colours", *get_args(Colours)), *_IMAGE),
        build_fill,
        image_rows.plan_timed_in_full,
        image_rows.plan_checked_fill,
        regions.add_image_region,
    ),
    _make_suite(
        "image.map",
        "Map, touch every pixel, unmap",
        (
            *_REGION,
            axes.MAP_MODE,
            axes.make_choice_axis("pitches", "used", "all"),
            _HOST_PAD,
            BLOCKING,
            *_IMAGE,
        ),
        build_map,
        image_rows.plan_timed_map,
        image_rows.plan_checked_map,
        regions.add_image_region,
    ),
    *(
        _make_suite(
            name,
            summary,
            (*_REGION, *_BUFFER, *_IMAGE),
            build,
            image_rows.plan_timed_in_full,
            image_rows.plan_checked_with_buffer,
            regions.add_image_region,
        )
        for name, summary, build in (
            ("image.to_buffer", "An image to a buffer", build_to_buffer),
            ("image.from_buffer", "A buffer to an image", build_from_buffer),
        )
    ),
    _make_suite(
        "image.kernel_write",
        "`write_image{f,i,ui}` of colours from a buffer",
        (*_REGION, axes.make_choice_axis("colours", "any", "nan"), *_IMAGE),
        build_kernel_write,
        image_rows.plan_timed_kernel_write,
        image_rows.plan_checked_kernel_write,
        regions.add_image_region,
        get_kernel_key=_get_kernel_key,
    ),
    _make_suite(
        "image.kernel_read",
        "`read_image{f,i,ui}` into a buffer of colours",
        (*_REGION, *_IMAGE),
        build_kernel_read,
        image_rows.plan_timed_kernel_read,
        image_rows.plan_checked_kernel_read,
        regions.add_image_region,
        get_kernel_key=_get_kernel_key,
    ),
)
SUITES = (
    *(add_stream_axes(suite, *image_rows.list_stream_examples(suite.name)) for suite in _TRANSFERS),
    _make_suite(
        "image.info",
        "One `clGetImageInfo` query or error; never timed",
        (
            *_REGION[:2],
            axes.make_choice_axis("query", *IMAGE_QUERIES, *image_rows.BAD_QUERIES, required=True),
            *_make_object_axes(),
        ),
        build_info,
        checked=image_rows.plan_checked_info,
    ),
)
