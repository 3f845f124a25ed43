"""The GL cases of each profile."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from clperf.model.formats import Format
from clperf.model.geometry import IMAGE_TYPES, ImageType
from clperf.model.gl import FACES, GL_FORMATS, NAMED_FORMATS, RGB10, RGBA8, DepthStencil
from clperf.suites.axes import format_dimensions
from clperf.suites.regions import CLASSES
from clperf.suites.suite import Plan, Row

DIRECTIONS = ("to_cl", "to_gl")
_OBJECT_QUERIES = ("object_type", "object_name", "mem_type")
_IMAGE_QUERIES = ("format", "width", "height", "depth", "array_size", "row_pitch", "num_samples")
_TEXTURE_QUERIES = ("texture_target", "mipmap_level", "gl_num_samples")
QUERIES = (*_OBJECT_QUERIES, "size", *_IMAGE_QUERIES, *_TEXTURE_QUERIES)


def list_queries(target: str) -> Sequence[str]:
    if target == "buffer":
        return (*_OBJECT_QUERIES, "size")
    return (*_OBJECT_QUERIES, *_IMAGE_QUERIES, *_TEXTURE_QUERIES * (target != "renderbuffer"))


def get_invalid_reason(
    format: Format, image_type: ImageType, target: str, multisample: bool, shared: bool
) -> str:
    """Why there is no such object, if there is none."""
    planar = image_type.spatial == 2
    if target != "texture" and image_type.name != "2d":
        return f"a {target} is 2d"
    if multisample and not (planar and target == "texture"):
        return "only 2d and 2darray textures have samples"
    if format.order == "depth" and not planar:
        return "only 2d and 2darray images hold depth"
    if image_type.name == "1dbuffer" and (
        format.is_srgb or format is RGB10 or "snorm" in format.name
    ):
        return f"GL has no buffer texture of {format}"
    if shared and target == "renderbuffer" and isinstance(format, DepthStencil):
        return "only textures share depth_stencil"
    return ""


class _Type(NamedTuple):
    image_type: ImageType
    target: str = "texture"
    multisample: bool = False

    @property
    def has_levels(self) -> bool:
        flat = self.multisample or self.target in ("rectangle", "renderbuffer")
        return not flat and self.image_type.name != "1dbuffer"


_2D = IMAGE_TYPES["2d"]
_PLAIN_TYPES = (
    *map(_Type, IMAGE_TYPES.values()),
    _Type(_2D, "rectangle"),
    _Type(_2D, "renderbuffer"),
)
_CUBES = tuple(_Type(_2D, face) for face in FACES)
_MULTISAMPLE = (_Type(_2D, multisample=True), _Type(IMAGE_TYPES["2darray"], multisample=True))


def _make_object_row(plan: Plan, format: Format, type: _Type, level: int = 0) -> Row:
    """No two extents are equal but a cube's, and all are odd: each level rounds down."""
    ranges = {1: [(60, 300)], 2: [(20, 45), (9, 18)], 3: [(12, 20), (6, 10), (2, 4)]}
    extent = [2 * plan.draw_integer(*bounds) + 1 for bounds in ranges[type.image_type.rank]]
    if type.target in FACES:
        extent[0] = extent[1]
    row = {"format": format.name, "image": f"{type.image_type.name}.{format_dimensions(extent)}"}
    if level:
        max_levels = extent[0].bit_length()
        row |= {"levels": str(max_levels), "level": str(min(level, max_levels - 1))}
    if type.multisample:
        row["samples"] = "4" if plan.profile != "full" else plan.pick_one(("2", "4", "4", "8"))
    return row | {"target": type.target}


def _generate_object_rows(plan: Plan, shared: bool) -> Iterator[Row]:
    """Every format in every type of object, and in the plain format every face and level."""
    types = (*_PLAIN_TYPES, *_MULTISAMPLE * shared)
    if plan.profile == "quick":
        yield _make_object_row(plan, RGBA8, _Type(_2D))
        yield _make_object_row(
            plan, NAMED_FORMATS["rgba.float"], plan.pick_one(_CUBES[1:]), level=1
        )
        return
    for format in [*GL_FORMATS] * plan.select_by_profile(0, 1, 4):
        for type in (*types, plan.pick_one(_CUBES)):
            if not get_invalid_reason(format, *type, shared):
                # A driver may refuse levels above 0, and must not lose a format by it.
                level = (
                    plan.pick_one((0, 1, 2)) if type.has_levels and plan.profile == "full" else 0
                )
                yield _make_object_row(plan, format, type, level)
        if format.order == "depth":
            yield _make_object_row(plan, format, _Type(_2D), level=1)
    for type, level in product((*_PLAIN_TYPES, *_CUBES), (0, 1, 2, 44)):
        if type.has_levels:
            yield _make_object_row(plan, RGBA8, type, level or 1) | (
                {} if level else {"level": "0"}
            )
            if shared and level == 1:
                yield _make_object_row(plan, RGBA8, type, level) | {"all_levels": "yes"}


def _pick_region(plan: Plan) -> Row:
    return {"_region": plan.pick_one(("whole", "interior", "corner", plan.pick_one(CLASSES)))}


def plan_checked_staged_image(plan: Plan) -> Iterator[Row]:
    for row, direction in product(list(_generate_object_rows(plan, shared=False)), DIRECTIONS):
        # Through a buffer, a format is tested even where OpenCL has no such image.
        methods = ["buffer"] if "stencil" in row["format"] else ["image", "buffer"]
        if row["image"].startswith("2d.") and row["target"] == "texture" and "level" not in row:
            chosen = methods
        else:
            chosen = [plan.pick_one(methods)]
        for via in chosen:
            host = plan.pick_one(("pageable", "pageable", "pinned"))
            yield row | {"direction": direction, "via": via, "host": host} | _pick_region(plan)


def plan_checked_shared_image(plan: Plan) -> Iterator[Row]:
    for row, direction in product(list(_generate_object_rows(plan, shared=True)), DIRECTIONS):
        # image.copy covers copies between 1D buffer images.
        copy = "buffer" if "1dbuffer" in row["image"] else plan.pick_one(("image", "buffer"))
        methods = [copy, "kernel"]
        if "samples" in row:
            methods = ["kernel"] if direction == "to_cl" else []
        elif "stencil" in row["format"]:
            methods = ["kernel"]
        elif "all_levels" in row or plan.profile == "quick":  # Compiling is the cost here.
            methods = ["image", "buffer"]
        for via in methods:
            access = plan.pick_one(("one_way", "one_way", "read_write"))
            if "stencil" in row["format"]:
                access = "one_way"  # Writes are optional.
            yield row | {"direction": direction, "via": via, "access": access} | _pick_region(plan)


def plan_checked_info(plan: Plan) -> Iterator[Row]:
    rows = [{"format": RGBA8.name, "image": "1dbuffer.83", "target": "buffer"}]
    types = (*_PLAIN_TYPES, *_CUBES, *_MULTISAMPLE)
    for type in plan.select_by_profile((), types, types):
        rows.append(_make_object_row(plan, RGBA8, type))
        if type.has_levels:
            rows.append(_make_object_row(plan, RGBA8, type, level=2))
    yield from (row | {"query": query} for row in rows for query in list_queries(row["target"]))
    for format in plan.select_by_profile([RGBA8], [*GL_FORMATS], [*GL_FORMATS]):
        row = _make_object_row(plan, format, _Type(_2D))
        yield from (row | {"query": query} for query in ("format", "row_pitch"))


def _generate_buffer_rows(plan: Plan) -> Iterator[Row]:
    sizes = ("1", "333", "4KiB", "65537", "3MiB")
    for size, direction in product(plan.select_by_profile(sizes[1:2], sizes, sizes), DIRECTIONS):
        row = {"direction": direction, "size": size}
        yield row | {"offset": str(plan.draw_integer(1, 99)), "tail": "33"}
        if plan.profile != "quick":
            yield row


def plan_checked_staged_buffer(plan: Plan) -> Iterator[Row]:
    return (
        row | {"host": plan.pick_one(("pageable", "pinned"))} for row in _generate_buffer_rows(plan)
    )


def plan_checked_shared_buffer(plan: Plan) -> Iterator[Row]:
    for access in ("one_way", "read_write")[: plan.select_by_profile(1, 2, 2)]:
        yield from (row | {"access": access} for row in _generate_buffer_rows(plan))
        for size, direction in product(
            plan.select_by_profile((), *[("4", "65540")] * 2), DIRECTIONS
        ):
            row = {"direction": direction, "size": size, "tail": "32"}
            yield row | {"via": "kernel", "access": access}


_TIMED_BUFFERS = ({"size": "4KiB"}, {"size": "64MiB"})
_TIMED_IMAGES = tuple(
    {"format": RGBA8.name, "image": shape, "_region": "whole"}
    for shape in ("2d.1920x1080", "2d.4096x4096")
)


def _generate_timed_rows(plan: Plan, rows: Sequence[Row], extra: Row) -> Iterator[Row]:
    if plan.profile == "full":
        yield from (
            row | extra | {"direction": direction} for row in rows for direction in DIRECTIONS
        )


def plan_timed_staged_buffer(plan: Plan) -> Iterator[Row]:
    return _generate_timed_rows(plan, _TIMED_BUFFERS, {"host": "pinned"})


def plan_timed_staged_image(plan: Plan) -> Iterator[Row]:
    return _generate_timed_rows(plan, _TIMED_IMAGES, {"host": "pinned"})


def plan_timed_shared_buffer(plan: Plan) -> Iterator[Row]:
    return _generate_timed_rows(plan, [*_TIMED_BUFFERS, {"size": "64MiB", "via": "kernel"}], {})


def plan_timed_shared_image(plan: Plan) -> Iterator[Row]:
    by_kernel = {"format": "rgba.float", "image": "2d.2048x2048", "via": "kernel"}
    return _generate_timed_rows(plan, [*_TIMED_IMAGES, _TIMED_IMAGES[0] | by_kernel], {})
