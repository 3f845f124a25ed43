"""The typed steps that a program is lowered to. The harness and the emitters consume them.

Steps name their handles and data by variables, so one lowering serves every sample of a case.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Literal

from msgspec import Struct

from clperf.lowering.kernels import Launch
from clperf.model.geometry import Box
from clperf.model.objects import Allocation, Buffer, Host, Image, MappedRegion
from clperf.model.operations import Compare, ComputeMipOffset, Phase, Query, WritePattern

# "staging" copies on the device to or from a plain buffer, and transfers that.
UploadMethod = Literal["write", "map", "staging"]
ReadbackMethod = Literal["read", "map", "staging"]
# The variables that exist before the first step: these, and the queues that are not temporary.
CONTEXT, DEVICE = "context", "device"
COUNT_CALLBACK = "count_callback"  # An event callback that increments the integer at `user_data`.


def get_queue_name(index: int) -> str:
    return f"queue{index or ''}"


@cache
def get_event_name(operation_index: int) -> str:
    return f"event{operation_index or ''}"


class Variable(Struct, frozen=True):
    """A handle, or the address of some memory plus `offset`."""

    name: str
    offset: int = 0

    def __add__(self, offset: int) -> "Variable":
        return Variable(self.name, self.offset + offset)


@cache
def get_queue_variable(index: int) -> Variable:
    return Variable(get_queue_name(index))


class Output(Struct, frozen=True):
    """A pointer to a new variable, which the call writes."""

    name: str
    initial: int = 0
    is_event: bool = False  # It must not be null after the call.


class HandleArray(Struct, frozen=True):
    """A pointer to `prefix`, followed by the values of these variables."""

    names: tuple[str, ...]
    prefix: bytes = b""  # The fields of a structure that ends in a handle.


Argument = int | bytes | Variable | Output | HandleArray | None


class Call(Struct, frozen=True):
    function: str  # A key of SIGNATURES.
    arguments: tuple[Argument, ...]
    result: str | None = None  # The variable that receives the returned pointer.
    undo: "Call | None" = None  # A later call that must be made even if a step between fails.


class RefusedCall(Struct, frozen=True):
    """A call that must return one of `statuses`."""

    call: Call
    statuses: tuple[str, ...]


class Create(Struct, frozen=True):
    """Defines the allocation's variable, by the calls of `lower_creation`."""

    allocation: Allocation


class CreateBacking(Struct, frozen=True):
    """Defines the host memory, if any, from which later calls create the allocation."""

    allocation: Buffer | Image


class Upload(Struct, frozen=True):
    """Gives the allocation its initial contents. The commands need not have completed."""

    allocation: Allocation
    method: UploadMethod = "write"


class BuildKernel(Struct, frozen=True):
    """Defines `name`, and from the device's limits `name_global_size` and `name_local_size`."""

    name: str
    launch: Launch


class DefineFillValue(Struct, frozen=True):
    name: str
    operation_index: int


class EvictCaches(Struct, frozen=True):
    pass


class Timestamp(Struct, frozen=True):
    """The time until the next one belongs to `phase`. None ends the sample."""

    phase: Phase | None


class MappedMemory(Struct, frozen=True):
    mapping: MappedRegion
    pointer: Variable
    pitches: tuple[Variable, Variable] | None  # As an image's map returned them.


class HostBox(Struct, frozen=True):
    memory: Host | MappedMemory
    box: Box  # In the storage of the root allocation.


class CopyBox(Struct, frozen=True):
    src: HostBox
    dst: HostBox


class RunHostLoop(Struct, frozen=True):
    """Runs the loop, and verifies its answer."""

    operation: WritePattern | Compare | ComputeMipOffset


class CheckMapping(Struct, frozen=True):
    """The pitches and, for USE_HOST_PTR, the pointer that a map returned."""

    memory: MappedMemory


class VerifyMapping(Struct, frozen=True):
    """A map for writing must show what the region held when the Map operation ran."""

    memory: MappedMemory
    operation_index: int


class SnapshotBytes(Struct, frozen=True):
    """Copies bytes that a complete read must have delivered, before the next call lets the
    driver catch up. They must be the same when they are verified."""

    host: Host
    box: Box
    function: str  # Of the read.


class InvertBytes(Struct, frozen=True):
    """Changes memory that a call has handed back to its caller. A second one restores it."""

    name: str
    start: int
    end: int


class RequirePending(Struct, frozen=True):
    """The event's status must not be CL_COMPLETE."""

    event: str


class RequireCallbacks(Struct, frozen=True):
    """Waits up to `CALLBACK_SECONDS` until the counter reaches `count`. It must then equal it."""

    counter: str
    count: int


CALLBACK_SECONDS = 5  # The specification sets no limit.


class RunThreads(Struct, frozen=True):
    """Starts the bodies at the same moment, each in a new thread, and joins them."""

    bodies: "tuple[list[BodyStep], ...]"


class QueryImage(Struct, frozen=True):
    """clGetImageInfo, which must return `status`, and on success write `answer`."""

    handle: Variable | None
    label: str
    code: int
    size: int  # Of the answer; where the call must fail, of the capacity passed.
    answer: int | Variable = 0
    status: int = 0


class QueryGl(Struct, frozen=True):
    query: Query


class Verify(Struct, frozen=True):
    """Compares every byte of the allocation with the oracle's final state."""

    allocation: Allocation
    method: ReadbackMethod = "read"
    function: str | None = None  # The call that wrong bytes are attributed to.


SetupStep = (
    Create
    | CreateBacking
    | Upload
    | BuildKernel
    | DefineFillValue
    | EvictCaches
    | InvertBytes
    | Call
)
BodyStep = (
    Call
    | RefusedCall
    | Timestamp
    | CopyBox
    | RunHostLoop
    | CheckMapping
    | VerifyMapping
    | SnapshotBytes
    | InvertBytes
    | RequirePending
    | RequireCallbacks
    | RunThreads
    | QueryImage
    | QueryGl
)


class Steps(Struct):
    setup: list[SetupStep]
    body: list[BodyStep]  # When timed, only steps that the executor runs natively.
    checks: list[CheckMapping]  # Those that timing has moved out of the body.
    verification: list[Verify]
    release: list[Call]  # Of the variables that calls define; the pool keeps what Create does.
    events: list[str]


DeviceAllocation = Buffer | Image


def iterate_functions(steps: Iterable[BodyStep]) -> Iterator[str]:
    """Those that the steps call, in any thread."""
    for step in steps:
        if isinstance(step, RunThreads):
            yield from iterate_functions(chain(*step.bodies))
        elif isinstance(step, Call):
            yield step.function
