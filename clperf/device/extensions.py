"""Whether a device offers each kind of SVM and USM, and command buffers."""

import pyopencl as cl

from clperf._ext.executor import Slot
from clperf.device.bindings import FUNCTIONS, bind_extension_function
from clperf.device.discovery import has_svm
from clperf.lowering.signatures import SIGNATURES
from clperf.model.failures import UnsupportedError
from clperf.model.objects import SVM_ALLOCATORS, Allocation

# By allocator: its bits in CL_DEVICE_SVM_CAPABILITIES, and its name.
_SVM_CAPABILITIES = {
    "svm": (0b111, "SVM"),
    "svm_fine": (0b010, "fine-grained SVM"),
    "svm_system": (0b100, "system SVM"),
}
_USM_QUERIES = {"usm_host": 0x4190, "usm_device": 0x4191, "usm_shared": 0x4192}
_REQUIRED_QUEUE_PROPERTIES = 0x12AA
# 0.9.5, which added a parameter to every recording function.
_COMMAND_BUFFER_VERSION = 9 << 12 | 5


def _require_feature(is_offered: object, feature: str) -> None:
    if not is_offered:
        raise UnsupportedError(f"the device lacks {feature}")


class ExtensionSupport:
    """Each method raises UnsupportedError, or binds the functions that the feature needs."""

    def __init__(self, device: cl.Device) -> None:
        self._device, self._extensions = device, set(device.extensions.split())
        self._offered: set[str] = set()

    def _query_bits(self, query: int) -> int:
        FUNCTIONS["clGetDeviceInfo"](self._device.int_ptr, query, 8, bits := Slot(), None)
        return bits.value

    def _bind_functions(self, suffix: str) -> None:
        for name in SIGNATURES:
            if name.endswith(suffix):
                bind_extension_function(self._device.platform.int_ptr, name)

    def require_allocator(self, allocator: str) -> None:
        if allocator in self._offered:
            return
        if allocator in SVM_ALLOCATORS:
            bits, name = _SVM_CAPABILITIES[allocator]
            _require_feature(has_svm(self._device) and self._device.svm_capabilities & bits, name)
        else:
            extension = "cl_intel_unified_shared_memory"
            _require_feature(extension in self._extensions, extension)
            name = f"{allocator.removeprefix('usm_')} USM"
            _require_feature(self._query_bits(_USM_QUERIES[allocator]) & 1, name)
            self._bind_functions("INTEL")
        self._offered.add(allocator)

    def require_migration(self, allocation: Allocation) -> None:
        if allocation.allocator in SVM_ALLOCATORS:
            _require_feature(not self._device.version.startswith("OpenCL 2.0"), "SVM migration")

    def require_command_buffers(self) -> None:
        extension = "cl_khr_command_buffer"
        if extension in self._offered:
            return
        _require_feature(extension in self._extensions, extension)
        has_versions = self._device.version.split()[1] >= "3"
        versions = self._device.extensions_with_version if has_versions else []
        _require_feature(
            any(v.name == extension and v.version >= _COMMAND_BUFFER_VERSION for v in versions),
            f"revision 0.9.5 of {extension}",
        )
        is_plain = not self._query_bits(_REQUIRED_QUEUE_PROPERTIES)
        _require_feature(is_plain, "command buffers on a queue without properties")
        self._bind_functions("KHR")
        self._offered.add(extension)
