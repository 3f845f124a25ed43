"""The steps that create and load a program's memory before its first operation."""

from functools import lru_cache

from clperf.lowering.events import make_queue_call
from clperf.lowering.lifetimes import get_backing_name, lower_creation, lower_release
from clperf.lowering.methods import make_upload
from clperf.lowering.probes import OVERWRITE_SIZE
from clperf.lowering.steps import (
    Call,
    Create,
    CreateBacking,
    DeviceAllocation,
    EvictCaches,
    InvertBytes,
    SetupStep,
)
from clperf.model.control import CreateObject, Refused
from clperf.model.objects import HOST_ACCESSIBLE, INITIALIZED_AT_CREATION, Host, SubBuffer
from clperf.model.program import Program

Creation = tuple[Call | InvertBytes, ...]
Releases = dict[str, tuple[Call, ...]]  # By the name of each live object, the oldest first.


@lru_cache(4096)  # The generator's objects recur.
def _lower_lifetime(target: DeviceAllocation | SubBuffer) -> tuple[Creation, tuple[Call, ...]]:
    """The steps that create it, and the calls that release it."""
    creations = lower_creation(target)
    releases = tuple(map(lower_release, reversed(creations)))
    if type(target) is SubBuffer or target.allocator != "copy_host":
        return tuple(creations), releases
    # The driver must have taken its copy by now.
    start = max(target.size - OVERWRITE_SIZE, 0)
    return (*creations, InvertBytes(get_backing_name(target), start, target.size)), releases


def create_object(target: DeviceAllocation | SubBuffer, releases: Releases) -> Creation:
    """Adds the calls that release it to `releases`."""
    creation, releases[target.name] = _lower_lifetime(target)
    return creation


def lower_setup(program: Program, releases: Releases, prefers_map: bool) -> list[SetupStep]:
    setup: list[SetupStep] = []
    late, owns_objects = set(), program.owns_objects
    for operation in program.operations:
        creation = operation.operation if type(operation) is Refused else operation
        if type(creation) is CreateObject:
            late.add(creation.object.name)
    for allocation in program.allocations:
        if type(allocation) is Host or not owns_objects:
            setup.append(Create(allocation))
        else:
            setup.append(CreateBacking(allocation))
            if allocation.name in late:
                continue
            setup += create_object(allocation, releases)
        if allocation.allocator not in INITIALIZED_AT_CREATION:
            setup.append(make_upload(allocation, prefers_map))
    for view in program.views:
        if type(view) is SubBuffer and view.name not in late:
            setup += create_object(view, releases)
    return setup


def finish_setup(program: Program) -> list[SetupStep]:
    """The steps between the uploads and the body."""
    steps: list[SetupStep] = [EvictCaches()] if program.cold else []
    # Otherwise the one queue orders the commands after the uploads.
    if program.owns_objects or any(a.allocator in HOST_ACCESSIBLE for a in program.allocations):
        steps.append(make_queue_call("clFinish", 0))
    elif len(program.queues) > 1 or program.gl:
        steps += [make_queue_call("clFinish", index) for index in range(len(program.queues))]
    return steps
