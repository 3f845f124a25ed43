"""The operations of a program. Each declares what it reads, writes and waits for."""

from typing import ClassVar, Literal, NamedTuple, final

from msgspec import Struct

from clperf.model.geometry import Box, Triple, make_packed_box
from clperf.model.objects import Buffer, Host, Image, Location, MappedRegion

# Colours that the format holds exactly; also those to round or saturate; also NaN for a format
# that has none. They are separate cases, so that a bug in one hides nothing in the others.
# Drivers clear to zero, black and white by paths of their own.
Colours = Literal["exact", "any", "nan", "zero", "black", "white"]
Phase = Literal["transfer", "map", "acquire", "release"]  # The parts of a sample's time.
COLOUR_SIZE = 16
# The copy kernels, and the bytes that a work-item moves.
KERNEL_WIDTHS = {"copy_uint": 4, "copy_vector": 16}
# In the order of their codes, from CL_IMAGE_FORMAT.
IMAGE_QUERIES = (
    *("format", "element_size", "row_pitch", "slice_pitch", "width", "height", "depth"),
    *("array_size", "buffer", "num_mip_levels", "num_samples"),
)


class Access(NamedTuple):
    location: Location
    box: Box  # In the storage of the location's root.


class Recording(NamedTuple):
    """A command's part in a command buffer. Its commands are consecutive and on one in-order
    queue. The first has the wait list and the last the event. To enqueue it again, repeat them."""

    number: int
    position: int
    length: int


class Operation(Struct, frozen=True, kw_only=True):
    """Unless it is a Command, the host performs it, and it is complete before the next starts."""

    wait_list: tuple[int, ...] = ()  # Indices of earlier commands that must complete first.
    # Consecutive operations of threads above 0 run concurrently, and are joined before the next.
    thread: int = 0
    phase: ClassVar[Phase] = "transfer"

    @property
    def reads(self) -> tuple[Access, ...]:
        return ()

    @property
    def writes(self) -> tuple[Access, ...]:
        return ()

    @property
    def payload(self) -> int:
        """The bytes that count towards a rate."""
        return 0


class Command(Operation, frozen=True, kw_only=True):
    queue: int = 0
    event: bool = True  # Whether the call requests one.
    flush: bool = False  # Whether clFlush follows the call.
    callback: bool = False  # Whether its event gets one for CL_COMPLETE.
    recording: Recording | None = None

    @property
    def blocks_host(self) -> bool:
        return False

    @property
    def completes_on_return(self) -> bool:
        return False


def _get_region_size(region: Triple, image: Image | None) -> int:
    return region[0] * region[1] * region[2] * (image.format.size if image else 1)


class Transfer:
    """What the operations that move a region from `src` to `dst` share."""

    __slots__ = ()
    src: Location
    dst: Location
    region: Triple

    @property
    def image(self) -> Image | None:
        return self.src.object.image or self.dst.object.image

    def get_box(self, location: Location) -> Box:
        return location.get_box(self.region, self.image)

    @property
    def reads(self) -> tuple[Access, ...]:
        return (Access(self.src, self.get_box(self.src)),)

    @property
    def writes(self) -> tuple[Access, ...]:
        return (Access(self.dst, self.get_box(self.dst)),)

    @property
    def payload(self) -> int:
        return _get_region_size(self.region, self.image)


@final
class Copy(Transfer, Command, frozen=True):
    """The OpenCL read, write or copy that suits its two ends."""

    src: Location
    dst: Location
    region: Triple
    rect: bool = False
    blocking: bool = False  # Only a copy with host memory at one end can block.
    is_refused: bool = False  # It must return CL_INVALID_VALUE and change nothing.

    @property
    def blocks_host(self) -> bool:
        return self.blocking

    @property
    def completes_on_return(self) -> bool:
        """A blocking write promises only that its source can be reused."""
        return self.blocking and type(self.dst.object) is Host


class KernelCopy(Transfer, Command, frozen=True):
    """Between buffers it copies bytes. With an image, it converts pixels to or from colours."""

    src: Location
    dst: Location
    region: Triple
    kernel: str
    colours: Colours = "any"

    def get_box(self, location: Location) -> Box:
        if self.image and not location.image:
            width, rows, slices = self.region
            return make_packed_box((width * COLOUR_SIZE, rows, slices), location.object_box.offset)
        return location.get_box(self.region, self.image)


class HostCopy(Transfer, Operation, frozen=True):
    """By the host's processor, between host memory and a mapping, or within host memory."""

    src: Location
    dst: Location
    region: Triple


class GlCopy(Transfer, Operation, frozen=True):
    """By GL, between the program's GL object and host memory."""

    src: Location
    dst: Location
    region: Triple

    @property
    def payload(self) -> int:
        return 0  # The OpenCL copy of a staged transfer counts the same bytes.


class Fill(Command, frozen=True):
    """A pattern of `period` bytes for a buffer, or a colour for an image. The oracle picks it."""

    dst: Location
    region: Triple
    period: int = 0
    colours: Colours = "exact"

    @property
    def writes(self) -> tuple[Access, ...]:
        return (Access(self.dst, self.dst.get_box(self.region, self.dst.image)),)

    @property
    def payload(self) -> int:
        return _get_region_size(self.region, self.dst.image)


@final
class Map(Command, frozen=True):
    mapping: MappedRegion
    blocking: bool = True
    phase: ClassVar[Phase] = "map"

    @property
    def blocks_host(self) -> bool:
        return self.blocking

    @property
    def completes_on_return(self) -> bool:
        return self.blocking

    @property
    def reads(self) -> tuple[Access, ...]:
        return (Access(self.mapping.location, self.mapping.box),)


@final
class Unmap(Command, frozen=True):
    mapping: MappedRegion
    phase: ClassVar[Phase] = "map"

    @property
    def writes(self) -> tuple[Access, ...]:
        mapping = self.mapping
        return () if mapping.mode == "read" else (Access(mapping.location, mapping.box),)


class AcquireGl(Command, frozen=True):
    """Of the program's GL object."""

    phase: ClassVar[Phase] = "acquire"


class ReleaseGl(Command, frozen=True):
    phase: ClassVar[Phase] = "release"


class Finish(Operation, frozen=True):
    queue: int = 0


class Query(Operation, frozen=True):
    """One query of an object's properties, named as the `query` axis names it."""

    object: Image | Buffer
    parameter: str


class WritePattern(Operation, frozen=True):
    """This and the next two are clperf's own loops, as cases."""

    dst: Host

    @property
    def writes(self) -> tuple[Access, ...]:
        return (Access(Location(self.dst), self.dst.get_box()),)

    @property
    def payload(self) -> int:
        return self.dst.size


class Compare(Operation, frozen=True):
    """The oracle makes `actual` differ from `reference` in one byte."""

    reference: Host
    actual: Host

    @property
    def reads(self) -> tuple[Access, ...]:
        return tuple(Access(Location(h), h.get_box()) for h in (self.reference, self.actual))

    @property
    def payload(self) -> int:
        return self.reference.size


class ComputeMipOffset(Operation, frozen=True):
    image: Image


def make_mapped_transfer(
    mapping: MappedRegion, host: Location, blocking: bool = True, event: bool = True
) -> tuple[Operation, ...]:
    """Map, copy every byte to or from `host`, and unmap. It must start its program."""
    mapped = Location(mapping)
    src, dst = (mapped, host) if mapping.mode == "read" else (host, mapped)
    return (
        Map(mapping, blocking, event=event),
        HostCopy(src, dst, mapping.region, wait_list=() if blocking else (0,)),
        Unmap(mapping, event=event),
    )
