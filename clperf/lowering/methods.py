"""How the harness loads and reads back each allocation, and in which order it verifies them."""

from clperf.lowering.calls import is_stored_as_image
from clperf.lowering.steps import DeviceAllocation, ReadbackMethod, Upload, Verify
from clperf.model.control import ReleaseObject
from clperf.model.objects import POINTER_ALLOCATORS, Allocation, Buffer, Host
from clperf.model.operations import Copy, KernelCopy, Map
from clperf.model.program import Program

MAPPED_UPLOAD_SIZE = 32 << 20  # No cache holds so much, so how it was loaded changes no time.


def make_upload(allocation: Allocation, prefers_map: bool) -> Upload:
    """`prefers_map` is for timing a device that shares the host's memory: all cores then fill a
    large buffer in place, in under half the time of a write."""
    if type(allocation) is Host:
        return Upload(allocation)
    if allocation.host_access not in ("read_write", "write_only"):
        return Upload(allocation, "staging")
    is_large_buffer = type(allocation) is Buffer and allocation.size >= MAPPED_UPLOAD_SIZE
    is_plain = allocation.allocator == "device" and not allocation.upload_queue
    if prefers_map and is_large_buffer and is_plain:
        return Upload(allocation, "map")
    return Upload(allocation, allocation.upload)


def select_readback_methods(
    program: Program, allocation: DeviceAllocation, shared_memory: bool
) -> tuple[ReadbackMethod, ...]:
    """Neither the way that a check uploads it nor the program's own, so that no errors cancel."""
    if allocation.allocator == "gl":
        return ("read",)
    if allocation.host_access in ("write_only", "none"):
        return ("staging",)
    if allocation.allocator in POINTER_ALLOCATORS and allocation.allocator != "svm":
        return ("read",)
    operations = program.operations
    mapped = allocation.upload == "map" or Map in map(type, operations)
    if allocation.allocator == "use_host":
        return ("map", "read") if mapped else ("map",)
    if not is_stored_as_image(allocation):
        return ("read",) if mapped and not allocation.format else ("map",)
    if shared_memory:
        return ("read",) if mapped else ("map",)
    # Mapping an image makes a GPU's driver pin memory, which takes twenty times the transfer.
    copies_to_buffer = any(
        isinstance(op, (Copy, KernelCopy)) and isinstance(op.dst.root, Buffer) for op in operations
    )
    return ("read",) if copies_to_buffer else ("staging",)


def list_verifications(
    program: Program, writers: dict[str, str | None], function: str | None, shared_memory: bool
) -> list[Verify]:
    """`writers` has the call that last wrote each allocation, and `function` stands for the rest.

    Host destinations come first, before any other call lets a driver that returned early catch
    up. Device sources precede device destinations, since their damage would explain both.
    """
    released = {op.object.name for op in program.operations if type(op) is ReleaseObject}
    host_destinations: list[Verify] = []
    host_sources: list[Verify] = []
    device_sources: list[Verify] = []
    device_destinations: list[Verify] = []
    for allocation in program.allocations:
        name = allocation.name
        if name in released:
            continue
        writer = writers.get(name) or function
        if type(allocation) is Host:
            steps = host_destinations if name in writers else host_sources
            steps.append(Verify(allocation, "read", writer))
        else:
            steps = device_destinations if name in writers else device_sources
            for method in select_readback_methods(program, allocation, shared_memory):
                steps.append(Verify(allocation, method, writer))
    return host_destinations + host_sources + device_sources + device_destinations
