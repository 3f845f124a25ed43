"""The GL cases: staged through the host, or shared by cl_khr_gl_sharing."""

from functools import partial

from msgspec.structs import replace

from clperf.model.errors import make_unknown_name_error
from clperf.model.formats import FORMATS, Format
from clperf.model.geometry import IMAGE_TYPES, Shape, Triple
from clperf.model.gl import FACES, NAMED_FORMATS, RGB10, TARGETS, DepthStencil, GlObject
from clperf.model.objects import Allocator, Buffer, Host, Image, Location
from clperf.model.operations import AcquireGl, Copy, GlCopy, KernelCopy, Operation, Query, ReleaseGl
from clperf.model.program import Program
from clperf.suites import axes, gl_rows, regions
from clperf.suites.suite import Suite, Values, require_valid


def _get_object_names(values: Values) -> tuple[str, str]:
    """Of the GL object, and of the OpenCL one."""
    return ("src", "dst") if values["direction"] == "to_cl" else ("dst", "src")


def _make_staged_program(
    values: Values, gl: GlObject, ends: tuple[Location, Location], region: Triple
) -> Program:
    in_gl, in_opencl = ends
    size = in_gl.get_box(region, in_gl.image).volume
    host = Host("host", size, values["host"], format=gl.contents.format)
    # Only an image in a copy gives its region a pixel size.
    opencl_region = region if in_opencl.image else (size, 1, 1)
    operations: tuple[Operation, ...]
    if values["direction"] == "to_cl":
        upload = Copy(Location(host), in_opencl, opencl_region, blocking=True, event=False)
        operations = GlCopy(in_gl, Location(host), region), upload
    else:
        download = Copy(in_opencl, Location(host), opencl_region, blocking=True, event=False)
        operations = download, GlCopy(Location(host), in_gl, region)
    return Program((*gl.faces, in_opencl.root, host), operations, gl=gl)


def _make_shared_program(
    values: Values, gl: GlObject, ends: tuple[Location, Location], region: Triple
) -> Program:
    to_cl = values["direction"] == "to_cl"
    src, dst = ends if to_cl else ends[::-1]
    copy: Operation = Copy(src, dst, region, event=False)
    if values["via"] == "kernel":
        kernel = ("read_pixels" if to_cl else "write_pixels") if ends[0].image else "copy_uint"
        copy = KernelCopy(src, dst, region, kernel, event=False)
    if values["access"] == "one_way":
        gl = replace(gl, access="read_only" if to_cl else "write_only")
    operations = AcquireGl(event=False), copy, ReleaseGl(event=False)
    return Program((*gl.faces, ends[1].root), operations, gl=gl)


def build_buffer(values: Values, shared: bool) -> Program:
    size, offset, (gl_name, cl_name) = values["size"], values["offset"], _get_object_names(values)
    if values.get("via") == "kernel":
        require_valid(not offset and not size % 4, "the kernel copies whole uints from the start")
    gl = GlObject("buffer", Buffer(gl_name, offset + size + values["tail"], allocator="gl"))
    ends = Location(gl.contents, (offset, 0, 0)), Location(Buffer(cl_name, size + values["tail"]))
    return (_make_shared_program if shared else _make_staged_program)(
        values, gl, ends, (size, 1, 1)
    )


def _make_texture(values: Values, name: str, shared: bool) -> GlObject:
    format, shape, target, levels = (
        values["format"],
        values["image"],
        values["target"],
        values["levels"],
    )
    samples, all_levels = values.get("samples") or 0, values.get("all_levels", False)
    invalid_reason = gl_rows.get_invalid_reason(
        format, shape.image_type, target, samples > 0, shared
    )
    require_valid(not invalid_reason, invalid_reason)
    require_valid(
        target not in FACES or shape.extent[0] == shape.extent[1], "a cube's faces are square"
    )
    flat = samples or target in ("rectangle", "renderbuffer")
    require_valid(levels <= (1 if flat else shape.max_levels), f"it cannot have {levels} levels")
    require_valid(
        values["level"] < levels, f"{shape} has no level {values['level']}: give it more levels"
    )
    if all_levels:
        require_valid(
            levels > 1 and format.order != "depth", "all_levels needs levels, and no depth"
        )
    stored = shape
    if samples:
        width, rows, layers = shape.extent
        stored = Shape(IMAGE_TYPES["2darray"], (width, rows, layers * samples))
    written = values.get("via") == "kernel" and values["direction"] == "to_gl"
    if isinstance(format, DepthStencil) and (samples or written):
        # GL cannot give each sample a stencil value, and the spec is silent on a kernel's.
        format = format.depth_only
    contents = Image(name, format, stored, levels, allocator="gl")
    return GlObject(target, contents, shape, values["level"], samples, all_levels)


def build_image(values: Values, shared: bool) -> Program:
    (gl_name, cl_name), via, at, region = (
        _get_object_names(values),
        values["via"],
        values["at"],
        values["region"],
    )
    gl = _make_texture(values, gl_name, shared)
    view, format = gl.view, values["format"]
    assert isinstance(view, Image)
    extent = values["image"].get_level_extent(gl.level)
    x, y, z = (limit - start - size for limit, start, size in zip(extent, at, region, strict=True))
    require_valid(
        min(x, y, z) >= 0, f"the region leaves the level, which is {axes.format_dimensions(extent)}"
    )
    if gl.samples:
        require_valid(
            via == "kernel" and values["direction"] == "to_cl", "kernels only read samples"
        )
        at, region = (*at[:2], at[2] * gl.samples), (*region[:2], region[2] * gl.samples)
    if isinstance(format, DepthStencil):
        required_via = "kernel" if shared else "buffer"
        require_valid(via == required_via, f"depth_stencil needs via={required_via}")
    pixels = region[0] * region[1] * region[2]
    if via == "image":
        allocator: Allocator = "buffer" if view.shape.image_type.name == "1dbuffer" else "device"
        shape = view.shape._replace(extent=extent)
        # Access binds only kernels, and devices offer the most formats for reading.
        opencl_image = Image(cl_name, format, shape, allocator=allocator, kernel_access="read_only")
        other = Location(
            opencl_image, (x, y, z)
        )  # The mirror image, so that the two origins differ.
    else:
        if via == "kernel":
            # RGB10's fourth channel is not defined.
            format = FORMATS["rgbx.float"] if format is RGB10 else format.colour
        # One spare element shows a command that runs past the end.
        other = Location(Buffer(cl_name, (pixels + 1) * format.size, format))
    ends = Location(gl.contents, at, gl.level), other
    return (_make_shared_program if shared else _make_staged_program)(values, gl, ends, region)


def build_info(values: Values) -> Program:
    target, query = values["target"], values["query"]
    require_valid(query in gl_rows.list_queries(target), f"a {target} has no {query}")
    if target == "buffer":
        require_valid(
            values["image"].image_type.name == "1dbuffer",
            "give a buffer's size as image=1dbuffer.PIXELS",
        )
        size = values["image"].extent[0] * values["format"].size
        gl = GlObject(target, Buffer("buffer", size, allocator="gl"))
    else:
        gl = _make_texture(values, "image", shared=True)
    gl = replace(gl, access="read_only")
    return Program((), (Query(gl.view, query),), gl=gl)


def _parse_format(text: str) -> Format:
    if text not in NAMED_FORMATS:
        raise make_unknown_name_error("GL format", text, NAMED_FORMATS)
    return NAMED_FORMATS[text]


_DIRECTION = axes.make_choice_axis("direction", *gl_rows.DIRECTIONS, required=True)
_HOST = axes.make_choice_axis("host", "pageable", "pinned")
_ACCESS = axes.make_choice_axis("access", "one_way", "read_write")
_BUFFER = (
    _DIRECTION,
    axes.SIZE,
    axes.make_count_axis("offset", 0, 1 << 40),
    axes.make_count_axis("tail", 0, 1 << 40),
)
_FORMAT = axes.Axis("format", _parse_format, str, "ORDER.TYPE", named_values=NAMED_FORMATS)
_TEXTURE = (_FORMAT, axes.make_shape_axis("image"))
_LEVEL = (axes.make_count_axis("levels", 1, 45), axes.make_count_axis("level", 0, 44))
_IMAGE = (
    *(_DIRECTION, *_TEXTURE, axes.make_triple_axis("at", 0), axes.make_triple_axis("region", 1)),
    *(axes.make_choice_axis("target", *TARGETS), *_LEVEL),
)
_SHARED = (
    axes.make_optional_axis(axes.make_count_axis("samples", 2, 32)),
    axes.make_flag_axis("all_levels", False),
)

SUITES = (
    Suite(
        "gl.staged_buffer",
        "Between a GL buffer and an OpenCL buffer, through the host",
        (*_BUFFER, _HOST),
        partial(build_buffer, shared=False),
        gl_rows.plan_timed_staged_buffer,
        gl_rows.plan_checked_staged_buffer,
    ),
    Suite(
        "gl.staged_image",
        "Between a GL texture or renderbuffer and an OpenCL object, through the host",
        (*_IMAGE, axes.make_choice_axis("via", "image", "buffer"), _HOST),
        partial(build_image, shared=False),
        gl_rows.plan_timed_staged_image,
        gl_rows.plan_checked_staged_image,
        regions.add_image_region,
    ),
    Suite(
        "gl.shared_buffer",
        "Acquire a GL buffer, copy to or from it, release",
        (*_BUFFER, axes.make_choice_axis("via", "buffer", "kernel"), _ACCESS),
        partial(build_buffer, shared=True),
        gl_rows.plan_timed_shared_buffer,
        gl_rows.plan_checked_shared_buffer,
    ),
    Suite(
        "gl.shared_image",
        "Acquire a GL texture or renderbuffer, copy or convert to or from it, release",
        (*_IMAGE, *_SHARED, axes.make_choice_axis("via", "image", "buffer", "kernel"), _ACCESS),
        partial(build_image, shared=True),
        gl_rows.plan_timed_shared_image,
        gl_rows.plan_checked_shared_image,
        regions.add_image_region,
    ),
    Suite(
        "gl.info",
        "One query of a shared object; never timed",
        (
            *(*_TEXTURE, axes.make_choice_axis("query", *gl_rows.QUERIES, required=True)),
            *(axes.make_choice_axis("target", *TARGETS, "buffer"), *_LEVEL, *_SHARED),
        ),
        build_info,
        checked=gl_rows.plan_checked_info,
    ),
)
