"""Builds the suites' kernels, each once a context."""

import ctypes
import struct

import pyopencl as cl

from clperf._ext.executor import Slot
from clperf.device import features
from clperf.device.bindings import FUNCTIONS
from clperf.lowering import kernels
from clperf.lowering.calls import pack_sizes
from clperf.lowering.kernels import Launch
from clperf.model.failures import ApiError, CaseError, UnsupportedError

_BUILD_LOG, _WORK_GROUP_SIZE = 0x1183, 0x11B0


class KernelCache:
    def __init__(self, context: int, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._built: dict[tuple[str, ...], tuple[int, int, int] | CaseError] = {}

    @property
    def is_compiler_loaded(self) -> bool:
        return bool(self._built)

    def _build_kernel(self, launch: Launch) -> tuple[int, int, int]:
        """Its program, its handle and its work-group size."""
        if features.COMPILER in features.get_missing_features(self._device):
            raise UnsupportedError(f"the device lacks {features.COMPILER}")
        options = kernels.add_language_version(launch.options, self._device.version).encode()
        # PyOpenCL's programs add build options, and its kernels a query that few devices know.
        source, device = (
            ctypes.c_char_p(kernels.read_source(launch.file).encode()),
            self._device.int_ptr,
        )
        program = FUNCTIONS["clCreateProgramWithSource"](self._context, 1, source, None)
        try:
            FUNCTIONS["clBuildProgram"](program, 1, struct.pack("P", device), options, None, None)
        except ApiError as error:
            log = bytearray(1 << 20)
            FUNCTIONS["clGetProgramBuildInfo"](program, device, _BUILD_LOG, len(log), log, None)
            text = log.partition(b"\0")[0].decode(errors="replace")
            raise error.add_detail(" ".join(text.split())[:500]) from None
        try:
            kernel = FUNCTIONS["clCreateKernel"](program, launch.name.encode())
        except ApiError as error:
            if launch.mipmapped and error.failure.error == "CL_INVALID_KERNEL_NAME":
                raise UnsupportedError("the device's compiler lacks cl_khr_mipmap_image") from None
            raise
        maximum = Slot()
        query = _WORK_GROUP_SIZE, struct.calcsize("N"), maximum, None
        FUNCTIONS["clGetKernelWorkGroupInfo"](kernel, device, *query)
        group_size = min(kernels.GROUP_SIZE, maximum.value, self._device.max_work_item_sizes[0])
        return program, kernel, group_size

    def prepare_launch(self, launch: Launch, is_private: bool = False) -> tuple[int, bytes, bytes]:
        """The kernel, and its global and local work sizes. A private kernel has had no arguments,
        and the caller releases it."""
        if (built := self._built.get(launch[:3])) is None:
            try:
                built = self._build_kernel(launch)
            except CaseError as error:
                built = error
            self._built[launch[:3]] = built
        if isinstance(built, CaseError):
            raise built.with_traceback(None)
        program, kernel, group_size = built
        if is_private:
            kernel = FUNCTIONS["clCreateKernel"](program, launch.name.encode())
        global_size, local_size = kernels.compute_work_sizes(launch.items, group_size, launch.tiled)
        return kernel, pack_sizes(*global_size), pack_sizes(*local_size)
