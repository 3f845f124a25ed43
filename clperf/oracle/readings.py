"""The other readings of a program, where the specification leaves its layout or bounds unclear."""

from functools import partial
from itertools import product
from typing import NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from clperf.model.objects import Host, Image, LayerLayout, Location
from clperf.model.operations import Copy
from clperf.model.program import Program
from clperf.model.results import Note
from clperf.model.structs import map_structs


class Reading(NamedTuple):
    note: Note
    program: Program  # It makes the same calls, and expects what a driver with this reading does.


def list_other_readings(program: Program) -> list[Reading]:
    if program.owns_objects:
        return []  # These avoid the unclear points.
    rects = [op for op in program.operations if isinstance(op, Copy) and op.rect]
    if rects and len(rects) == len(program.operations) and all(map(_has_partial_last_slice, rects)):
        refused = tuple(replace(copy, is_refused=True) for copy in rects)
        return [Reading("rect_refusal", replace(program, operations=refused))]
    return [Reading("array_layer_pitch", other) for other in _list_layer_readings(program)]


def _has_partial_last_slice(copy: Copy) -> bool:
    """Whether whole slices from the origin would leave a buffer. A slice holds whole rows."""
    boxes = (
        (copy.get_box(end), end.object_box)
        for end in (copy.src, copy.dst)
        if not isinstance(end.object, Host)
    )
    return any(box.offset + box.slices * box.slice_pitch > buffer.end for box, buffer in boxes)


def _list_layer_readings(program: Program) -> list[Program]:
    """Drivers choose a pitch for an image's creation, its maps and its transfers separately."""
    if program.gl or not any(map(_is_1d_array, program.allocations)):
        return []
    variants = (
        map_structs(program, partial(_set_layer_layout, layout, in_transfers))
        for layout, in_transfers in product(get_args(LayerLayout), (False, True))
    )
    return [variant for variant in dict.fromkeys(variants) if variant != program]


def _is_1d_array(value: object) -> bool:
    return isinstance(value, Image) and value.shape.image_type.rows_are_slices


def _set_layer_layout(layout: LayerLayout, in_transfers: bool, value: Struct) -> Struct:
    def mark_host(location: Location) -> Location:
        return replace(location, layers_by_row_pitch=location.pitches[0] != location.pitches[1])

    if isinstance(value, Image) and _is_1d_array(value) and value.pitches[0] != value.pitches[1]:
        return replace(value, layer_layout=layout)
    if in_transfers and isinstance(value, Copy) and _is_1d_array(value.image):
        return replace(value, src=mark_host(value.src), dst=mark_host(value.dst))
    return value
