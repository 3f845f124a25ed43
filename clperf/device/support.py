"""Decides, before anything is allocated, whether a device can run a case."""

import pyopencl as cl

from clperf.device import features
from clperf.device.discovery import (
    get_free_host_memory,
    get_pitch_alignment,
    query_supported_formats,
)
from clperf.device.extensions import ExtensionSupport
from clperf.lowering.constants import KERNEL_ACCESS_FLAGS, QUEUE_OUT_OF_ORDER
from clperf.model.control import CreateObject, Migrate, Refused
from clperf.model.failures import UNKNOWN_FORMAT, UnsupportedError
from clperf.model.formats import Format, UnknownFormat
from clperf.model.geometry import ImageType
from clperf.model.objects import POINTER_ALLOCATORS, Host, Image, KernelAccess, Location, SubBuffer
from clperf.model.operations import Command, Fill, KernelCopy
from clperf.model.program import Program
from clperf.model.units import show_bytes

SMALL = 64 << 20  # Below this, free memory is not worth asking about.
_INT16_VECTOR_SIZE = 64  # The largest vector type of a device without 64-bit integers.


class Support:
    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context = context
        self._too_old = device.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))
        self._little_endian = device.endian_little
        self._missing_features = features.get_missing_features(device)
        self._extensions = set(device.extensions.split())
        self._memory, self._allocation = device.global_mem_size, device.max_mem_alloc_size
        self._images, self._extension_support = device.image_support, ExtensionSupport(device)
        self._out_of_order = bool(device.queue_properties & QUEUE_OUT_OF_ORDER)
        self._sub_alignment = device.mem_base_addr_align // 8
        self._pitch_alignment = get_pitch_alignment(device)
        self._formats: dict[tuple[str, str], set[tuple[int, int]]] = {}
        flat = (device.image2d_max_width, device.image2d_max_height, device.image_max_array_size)
        self._extents = {
            "1dbuffer": (device.image_max_buffer_size, 1, 1),
            "1darray": (flat[0], flat[2], 1),
            "3d": (device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth),
        } | dict.fromkeys(("1d", "2d", "2darray"), flat)

    def require_program(self, program: Program) -> int:
        """Raises UnsupportedError, or returns the bytes of host memory that the case may need."""
        if self._too_old:
            raise UnsupportedError("clperf needs OpenCL 1.2 or later")
        if not self._little_endian:
            raise UnsupportedError("clperf needs a little-endian device")
        if not self._out_of_order and any(queue.out_of_order for queue in program.queues):
            raise UnsupportedError("the device lacks out-of-order queues")
        on_device = on_host = 0
        for allocation in program.allocations:
            if isinstance(allocation, Image):
                self.require_image(allocation)
            size = allocation.size
            # A device object may live in host memory, and is mapped there to be verified.
            on_host += size
            if allocation.allocator == "pinned":
                required = allocation.storage + allocation.align
                _require_capacity("the device's largest allocation", required, self._allocation)
            elif not isinstance(allocation, Host):
                on_device += size
                _require_capacity("the device's largest allocation", size, self._allocation)
                if allocation.allocator in POINTER_ALLOCATORS:
                    self._extension_support.require_allocator(allocation.allocator)
        for operation in program.operations:
            if isinstance(operation, Command) and operation.recording:
                self._extension_support.require_command_buffers()
            if isinstance(operation, Refused):
                self._require_invalid_offset(operation)
            if isinstance(operation, Migrate):
                self._extension_support.require_migration(Location(operation.objects[0]).root)
            if isinstance(operation, Fill) and operation.period > _INT16_VECTOR_SIZE:
                self._require_feature(features.INT64)
            if isinstance(operation, KernelCopy) and operation.image:
                self._require_kernel(operation, operation.image)
                on_host += 3 * max(a.size for a in program.allocations)  # The oracle's bounds.
        for view in program.views:
            if isinstance(view, SubBuffer) and view.offset % self._sub_alignment:
                detail = f"{view.offset} is no multiple of {self._sub_alignment}"
                raise UnsupportedError("the sub-buffer is not aligned for the device", detail)
        _require_capacity("the device's memory", on_device, self._memory)
        if on_host > SMALL:
            _require_capacity("free host memory", on_host + SMALL, get_free_host_memory())
        return on_host

    def _require_invalid_offset(self, refused: Refused) -> None:
        match refused:
            case Refused(CreateObject(SubBuffer(offset=offset)), statuses) if (
                "CL_MISALIGNED_SUB_BUFFER_OFFSET" in statuses and not offset % self._sub_alignment
            ):
                raise UnsupportedError("the sub-buffer is aligned for the device", str(offset))

    def _has_format(self, format: Format, type_name: str, access: str) -> bool:
        if self._images and (type_name, access) not in self._formats:
            # Only access flags: NVIDIA refuses the query with host-pointer flags.
            self._formats[type_name, access] = query_supported_formats(
                self._context, KERNEL_ACCESS_FLAGS[access], type_name
            )
        return format.codes in self._formats.get((type_name, access), ())

    def get_widest_access(self, format: Format, image_type: ImageType) -> KernelAccess:
        """Flags bind only kernels, so commands can test a format that is offered one way only."""
        access: KernelAccess
        for access in ("read_write", "read_only", "write_only"):
            if self._has_format(format, image_type.name, access):
                return access
        return "read_write"

    def require_image(self, image: Image) -> None:
        if not self._images:
            raise UnsupportedError("the device lacks images")
        if isinstance(image.format, UnknownFormat):
            raise UnsupportedError(UNKNOWN_FORMAT, image.format.name)
        if image.levels > 1 and image.format.order == "depth":
            raise UnsupportedError("OpenCL forbids mipmapped depth images")
        type_name = image.shape.image_type.name
        if not self._has_format(image.format, type_name, image.kernel_access):
            raise UnsupportedError(
                "the device lacks the format",
                f"{image.format} for {image.kernel_access} {type_name} images",
            )
        if image.levels > 1:
            self.require_extension("cl_khr_mipmap_image")
        (width, rows, slices), limit = image.shape.extent, self._extents[type_name]
        if width > limit[0] or rows > limit[1] or slices > limit[2]:
            detail = f"{image.shape}, where the most is {image.shape._replace(extent=limit)}"
            raise UnsupportedError("the image is larger than the device allows", detail)
        if image.allocator == "buffer" and type_name == "2d":
            if not self._pitch_alignment:
                raise UnsupportedError("the device lacks 2D images from buffers")
            if image.pitches[0] % (self._pitch_alignment * image.format.size):
                raise UnsupportedError(
                    "the row pitch is not aligned for the device", f"{self._pitch_alignment} pixels"
                )

    def require_extension(self, name: str) -> None:
        if name not in self._extensions:
            raise UnsupportedError(f"the device lacks {name}")

    def _require_feature(self, feature: str) -> None:
        if feature in self._missing_features:
            raise UnsupportedError(f"the device lacks {feature}")

    def _require_kernel(self, command: KernelCopy, image: Image) -> None:
        if command.dst.image:
            for needed, name in (
                (image.shape.image_type.name == "3d", "cl_khr_3d_image_writes"),
                (image.format.is_srgb, "cl_khr_srgb_image_writes"),
                (image.levels > 1, "cl_khr_mipmap_image_writes"),
            ):
                if needed:
                    self.require_extension(name)
            if image.shape.image_type.name == "2darray":
                self._require_feature(features.ARRAY_WRITES)
            if image.format.is_srgb and image.shape.image_type.name == "1dbuffer":
                raise UnsupportedError("kernels may not write sRGB to a 1D buffer image")
        if image.format.order == "depth" and image.shape.image_type.spatial != 2:
            raise UnsupportedError("kernels reach depth only in 2D images and their arrays")


def _require_capacity(name: str, required: int, capacity: int) -> None:
    if required > capacity:
        raise UnsupportedError(
            f"it does not fit {name}", f"needs {show_bytes(required)} of {show_bytes(capacity)}"
        )
