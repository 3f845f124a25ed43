"""The calls that create and release each kind of memory."""

import struct

from clperf.lowering.calls import get_storage_name, is_stored_as_image
from clperf.lowering.constants import (
    ALLOCATOR_FLAGS,
    BUFFER_CREATE_TYPE_REGION,
    HOST_ACCESS_FLAGS,
    KERNEL_ACCESS_FLAGS,
    SVM_FINE_GRAIN_BUFFER,
)
from clperf.lowering.steps import CONTEXT, DEVICE, Call, DeviceAllocation, HandleArray, Variable
from clperf.model.objects import INITIALIZED_AT_CREATION, Image, SubBuffer

IMAGE_DESCRIPTION = struct.Struct("I6N2IP")
POINTER_ALIGNMENT = 128  # That of the largest type, which a fill's pattern may be.
_CONTEXT, _DEVICE = Variable(CONTEXT), Variable(DEVICE)
_USM_FUNCTIONS = {"usm_device": "clDeviceMemAllocINTEL", "usm_shared": "clSharedMemAllocINTEL"}


def get_backing_name(allocation: DeviceAllocation) -> str:
    """The variable of the host memory that it is created from."""
    return f"{allocation.name}_host"


def _get_flags(allocation: DeviceAllocation) -> int:
    return (
        KERNEL_ACCESS_FLAGS[allocation.kernel_access]
        | HOST_ACCESS_FLAGS[allocation.host_access]
        | ALLOCATOR_FLAGS.get(allocation.allocator, 0)
    )


def _get_host_pointer(allocation: DeviceAllocation) -> Variable | None:
    if allocation.allocator not in INITIALIZED_AT_CREATION:
        return None
    return Variable(get_backing_name(allocation), allocation.start)


def _lower_linear_creation(allocation: DeviceAllocation) -> Call:
    name, size = get_storage_name(allocation), allocation.size
    match allocation.allocator:
        case "svm" | "svm_fine":
            flags = KERNEL_ACCESS_FLAGS[allocation.kernel_access]
            flags |= SVM_FINE_GRAIN_BUFFER * (allocation.allocator == "svm_fine")
            return Call("clSVMAlloc", (_CONTEXT, flags, size, 0), name)
        case "svm_system":
            rounded_size = size + -size % POINTER_ALIGNMENT
            return Call("aligned_alloc", (POINTER_ALIGNMENT, rounded_size), name)
        case "usm_host":
            return Call("clHostMemAllocINTEL", (_CONTEXT, None, size, 0), name)
        case "usm_device" | "usm_shared":
            function = _USM_FUNCTIONS[allocation.allocator]
            return Call(function, (_CONTEXT, _DEVICE, None, size, 0), name)
    arguments = _CONTEXT, _get_flags(allocation), size, _get_host_pointer(allocation)
    return Call("clCreateBuffer", arguments, name)


def _lower_image_creation(image: Image) -> Call:
    levels = image.levels if image.levels > 1 else 0
    fields = image.shape.image_type.code, *image.shape.described, *image.pitches, levels, 0, 0
    packed = IMAGE_DESCRIPTION.pack(*fields)
    description: bytes | HandleArray = packed
    if not is_stored_as_image(image):
        description = HandleArray((get_storage_name(image),), packed[: -struct.calcsize("P")])
    layout = struct.pack("2I", *image.format.codes), description
    arguments = _CONTEXT, _get_flags(image), *layout, _get_host_pointer(image)
    return Call("clCreateImage", arguments, image.name)


def lower_creation(target: DeviceAllocation | SubBuffer) -> list[Call]:
    """The first call creates what holds the bytes."""
    if type(target) is SubBuffer:
        region = BUFFER_CREATE_TYPE_REGION, struct.pack("2N", target.offset, target.size)
        return [Call("clCreateSubBuffer", (Variable(target.root.name), 0, *region), target.name)]
    linear = [] if is_stored_as_image(target) else [_lower_linear_creation(target)]
    return [*linear, _lower_image_creation(target)] if type(target) is Image else linear


def lower_release(creation: Call) -> Call:
    """Of what a call of `lower_creation` returns. That is its last argument."""
    assert creation.result
    created = Variable(creation.result)
    if creation.function.endswith("INTEL"):
        return Call("clMemBlockingFreeINTEL", (_CONTEXT, created))
    if creation.function == "clSVMAlloc":
        return Call("clSVMFree", (_CONTEXT, created))
    return Call(
        "free" if creation.function == "aligned_alloc" else "clReleaseMemObject", (created,)
    )
