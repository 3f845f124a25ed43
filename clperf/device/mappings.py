"""What a map returns: the layout of the mapped bytes, and the rules for its pointer and pitches."""

from clperf.lowering.constants import UNWRITTEN_PITCH
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import MismatchError
from clperf.model.geometry import Box, Triple, make_linear_box, make_pitched_box
from clperf.model.objects import Image
from clperf.model.results import Note


def get_mapped_box(image: Image | None, region: Triple, pitches: tuple[int, int]) -> Box:
    if image is None:
        return make_linear_box(region[0])
    (width, rows, slices), rows_are_slices = region, image.rows_are_slices
    pitches = pitches[0] % UNWRITTEN_PITCH, pitches[1] % UNWRITTEN_PITCH
    box = make_pitched_box((width * image.format.size, rows, slices), *pitches, rows_are_slices)
    if (
        (rows > 1 and not pitches[rows_are_slices])
        or (slices > 1 and not pitches[1])
        or box.row_pitch < box.width
        or (slices > 1 and box.slice_pitch < box.row_pitch * rows)
    ):
        raise MismatchError(Failure(FailureCode.MAP_PITCHES_TOO_SMALL), f"{pitches}")
    return box


def require_every_pitch(image: Image, region: Triple, pitches: tuple[int, int]) -> set[Note]:
    (row_pitch, slice_pitch), image_type = pitches, image.shape.image_type
    row_size = region[0] * image.format.size
    lacks_row_pitch = image_type.rank == 1 and row_pitch == 0
    has_buffer_slice = image_type.name == "1dbuffer" and slice_pitch >= row_size
    if row_pitch == UNWRITTEN_PITCH or (row_pitch < row_size and not lacks_row_pitch):
        code, pitch = FailureCode.MAP_ROW_PITCH, row_pitch
    elif slice_pitch == UNWRITTEN_PITCH or (
        bool(slice_pitch) != image_type.has_slice_pitch and not has_buffer_slice
    ):
        code, pitch = FailureCode.MAP_SLICE_PITCH, slice_pitch
    else:
        return {"map_1d_pitches"} if lacks_row_pitch or has_buffer_slice else set()
    raise MismatchError(Failure(code), "never written" if pitch == UNWRITTEN_PITCH else str(pitch))


def require_host_address(host_address: int, box: Box, pointer: int, mapped_box: Box) -> None:
    """A map of a USE_HOST_PTR object must give the caller's own memory, at `box` of its storage."""
    distance = pointer - host_address - box.offset
    if distance or mapped_box.end != box.end - box.offset:
        detail = f"off by {distance} bytes, pitches {mapped_box.pitches} for {box.pitches}"
        raise MismatchError(Failure(FailureCode.MAP_HOST_POINTER), detail)
