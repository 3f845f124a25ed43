"""Origins and regions for rows that name only a class of region."""

from collections.abc import Sequence

from clperf.model.geometry import Shape, Triple
from clperf.suites import axes
from clperf.suites.suite import Plan, Row

CLASSES = (
    *("whole", "pixel", "last_pixel", "narrow", "flat", "odd", "interior", "tile", "full_rows"),
    *("edge_x", "edge_y", "edge_z", "corner"),
)
REGION_AXES = ("at", "from", "to", "region")
_ORIGIN, _REGION = axes.make_triple_axis("at", 0), axes.make_triple_axis("region", 1)
_format_triple = "{}x{}x{}".format


def _get_level_extent(row: Row, shape_axis: str, level_axis: str) -> tuple[Shape, Triple]:
    shape = axes.parse_shape(row[shape_axis])
    return shape, shape.get_level_extent(int(row.get(level_axis, 0)))


def _add_region(row: Row, plan: Plan, extents: dict[str, Triple], limit: Sequence[int]) -> Row:
    region_class = row.get("_region", "whole")
    if "region" in row:
        region = _REGION.parse_value(row["region"])[0]
    else:
        capacity = limit
        for name, extent in extents.items():
            if name in row:
                origin = _ORIGIN.parse_value(row[name])[0]
                capacity = [max(min(capacity[n], extent[n] - origin[n]), 1) for n in range(3)]
            elif extent is not limit:
                capacity = list(map(min, capacity, extent))
        region = plan.draw_region(region_class, capacity)
    region_axes = {"region": _format_triple(*region)}
    for name, extent in extents.items():
        region_axes[name] = _format_triple(*plan.draw_origin(region_class, extent, region))
    return region_axes | row


def add_image_region(row: Row, plan: Plan) -> Row:
    extent = _get_level_extent(row, "image", "level")[1]
    return _add_region(row, plan, {"at": extent}, extent)


def add_copy_region(row: Row, plan: Plan) -> Row:
    src, src_extent = _get_level_extent(row, "src", "src_level")
    dst, dst_extent = _get_level_extent(row, "dst", "dst_level")
    limit = list(src_extent)
    if src.image_type.rows_are_slices != dst.image_type.rows_are_slices:
        limit[1] = 1  # The spec does not say that a 1D array's layers may become rows.
    if row.get("same") != "yes" or row.get("src_level") != row.get("dst_level"):
        return _add_region(row, plan, {"from": src_extent, "to": dst_extent}, limit)
    # Within one level, each end gets one half of the image.
    axis = plan.pick_one([n for n in range(3) if src_extent[n] > 1] or [0])
    limit[axis] = max(src_extent[axis] // 2, 1)
    half = (limit[0], limit[1], limit[2])
    region_axes = _add_region(row, plan, {"from": half, "to": half}, half)
    moved = plan.pick_one(("from", "to"))
    origin = list(_ORIGIN.parse_value(region_axes[moved])[0])
    origin[axis] += src_extent[axis] - limit[axis]
    return region_axes | {moved: _format_triple(*origin)} | row
