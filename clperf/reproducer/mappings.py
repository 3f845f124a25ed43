"""Mapped memory, and the statements that check the pointer and the pitches that a map returned."""

from typing import NamedTuple

from clperf.lowering.constants import UNWRITTEN_PITCH
from clperf.lowering.lifetimes import get_backing_name
from clperf.model.failure_codes import FailureCode
from clperf.model.geometry import Box
from clperf.model.objects import Allocation, Host, Image
from clperf.reproducer.rows import Rows, make_locator
from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import Comment, FailIf, Statements, format_sum


class MappedView(NamedTuple):
    allocation: Allocation
    box: Box  # In its storage.
    pointer: str
    pitches: tuple[str, str] | None  # The variables that an image's map has written.
    has_strict_pitches: bool = False  # Even those that the box does not use must be right.

    @property
    def strides(self) -> tuple[str, str]:
        """The distances between its rows and between its slices."""
        assert self.pitches and isinstance(self.allocation, Image)
        return self.pitches[self.allocation.rows_are_slices], self.pitches[1]

    def locate_box(self, box: Box) -> Rows:
        if self.pitches:
            return make_locator(self.pointer, self.box, self.strides)(box)
        return make_locator(self.pointer, self.box.offset)(box)


def check_mapped_view(view: MappedView, scope: Scope) -> Statements:
    allocation, box = view.allocation, view.box
    used_pitches = []  # The variable, its minimum, and its value in the host memory.
    if view.pitches:
        row, slice_ = view.strides
        used_pitches += [(row, str(box.width), box.row_pitch)] * (box.rows > 1)
        plane = f"{box.rows} * {row}" if box.rows > 1 else str(box.width)
        used_pitches += [(slice_, plane, box.slice_pitch)] * (box.slices > 1)
    pitch_codes = FailureCode.MAP_ROW_PITCH, FailureCode.MAP_SLICE_PITCH
    if scope.includes_check(FailureCode.MAP_PITCHES_TOO_SMALL, *pitch_codes):
        for pitch, minimum, _ in used_pitches:
            yield _require_minimum(pitch, minimum, view.has_strict_pitches)
        if view.has_strict_pitches and view.pitches and isinstance(allocation, Image):
            yield from _check_every_pitch(allocation, box.width, *view.pitches)
    is_host_backed = not isinstance(allocation, Host) and allocation.allocator == "use_host"
    if is_host_backed and scope.includes_check(FailureCode.MAP_HOST_POINTER):
        assert not isinstance(allocation, Host)
        backing, offset = get_backing_name(allocation), box.offset - allocation.start
        yield FailIf(
            f"{view.pointer} != {format_sum(backing, offset)}",
            f"the map's offset from host_ptr: expected {offset}, actual %td",
            (f"{view.pointer} - {backing}",),
        )
        for pitch, _, expected in used_pitches:
            yield FailIf(
                f"{pitch} != {expected}", f"{pitch}: expected {expected}, actual %zu", (pitch,)
            )


def _require_minimum(pitch: str, minimum: str, is_preset: bool, exemption: str = "") -> FailIf:
    condition = f"({exemption} && {pitch} < {minimum})" if exemption else f"{pitch} < {minimum}"
    condition += f" || {pitch} == {UNWRITTEN_PITCH:#x}" * is_preset
    return FailIf(condition, f"{pitch}: expected at least {minimum}, actual %zu", (pitch,))


def _check_every_pitch(image: Image, width: int, row: str, slice_: str) -> Statements:
    image_type = image.shape.image_type
    if image_type.rank == 1:
        yield Comment("The specification is unclear on a 1D image's pitches, so 0 passes too.")
    yield _require_minimum(row, str(width), True, f"{row} != 0" * (image_type.rank == 1))
    if image_type.has_slice_pitch:
        yield _require_minimum(slice_, "1", True)
    elif image_type.name == "1dbuffer":
        yield _require_minimum(slice_, str(width), True, f"{slice_} != 0")
    else:
        yield FailIf(f"{slice_} != 0", f"{slice_}: expected 0, actual %zu", (slice_,))
