"""The devices that the loader offers, and the host they are in."""

import ctypes
import os
import platform
import sys
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

import pyopencl as cl

from clperf.device import features, loader
from clperf.device.bindings import FUNCTIONS, convert_pyopencl_error
from clperf.model.formats import FORMAT_BY_CODES, UnknownFormat
from clperf.model.geometry import IMAGE_TYPES
from clperf.model.results import Device, HostInfo

_PITCH_ALIGNMENT, _DEVICE_UUID, _PCI_BUS_INFO = 0x104A, 0x106A, 0x410F
_TYPES: dict[int, Literal["cpu", "gpu", "accelerator"]] = {2: "cpu", 4: "gpu", 8: "accelerator"}
# What a device may lack, and the extension that provides it.
_FEATURES = {
    "mip levels": "cl_khr_mipmap_image",
    "kernel writes to 3D images": "cl_khr_3d_image_writes",
    "kernel writes to sRGB images": "cl_khr_srgb_image_writes",
    "GL sharing": "cl_khr_gl_sharing",
}
_get_device_info = FUNCTIONS["clGetDeviceInfo"].get_status


def has_svm(device: cl.Device) -> bool:
    return not device.version.startswith("OpenCL 1") and bool(device.svm_capabilities)


def has_shared_memory(device: cl.Device) -> bool:
    with suppress(cl.Error):  # The query is deprecated.
        return bool(device.host_unified_memory)
    return False


def _query_extension_info(device: cl.Device, extension: str, query: int) -> bytes | None:
    """PyOpenCL's wheels do not know every extension's queries. Ours answer in 16 bytes."""
    value = ctypes.create_string_buffer(16)
    if extension in device.extensions and not _get_device_info(
        device.int_ptr, query, 16, value, None
    ):
        return value.raw
    return None


def get_pitch_alignment(device: cl.Device) -> int:
    """In pixels, for 2D images made from buffers; 0 if the device has none."""
    # They came with an extension, were core in OpenCL 2, and are the extension's again in 3.
    extension = "" if device.version.startswith("OpenCL 2") else "cl_khr_image2d_from_buffer"
    return int.from_bytes(
        _query_extension_info(device, extension, _PITCH_ALIGNMENT) or b"", sys.byteorder
    )


def _find_driver_library(device: cl.Device) -> str | None:
    """An ICD object starts with its driver's dispatch table, whose third entry finds devices."""
    if "cl_khr_icd" not in device.platform.extensions:
        return None
    table = ctypes.POINTER(ctypes.c_void_p).from_address(device.int_ptr)
    symbol_info = (ctypes.c_char_p * 4)()
    if ctypes.CDLL(None).dladdr(ctypes.c_void_p(table[2]), symbol_info) and symbol_info[0]:
        return os.path.realpath(symbol_info[0].decode(errors="replace"))
    return None


def _describe_device(
    device: cl.Device, index: int, named: bool, name_counts: Counter[str]
) -> Device:
    name, extensions = device.name.strip(), tuple(device.extensions.split())
    name_counts[name] += 1
    identity = _query_extension_info(device, "cl_khr_device_uuid", _DEVICE_UUID)
    pci = _query_extension_info(device, "cl_khr_pci_bus_info", _PCI_BUS_INFO)
    lacks = [] if device.image_support else ["images"]
    lacks += [feature for feature, extension in _FEATURES.items() if extension not in extensions]
    lacks += [] if get_pitch_alignment(device) else ["2D images from buffers"]
    lacks += [] if has_svm(device) else ["SVM"]
    lacks += [] if device.endian_little else ["little-endian byte order"]
    lacks += features.get_missing_features(device)
    return Device(
        key=name if name_counts[name] == 1 else f"{name} #{name_counts[name]}",
        index=index,
        name=name,
        type=_TYPES.get(device.type & ~1, "other"),
        vendor=device.vendor.strip(),
        platform=device.platform.name.strip(),
        platform_version=device.platform.version.strip(),
        driver_version=device.driver_version.strip(),
        opencl_version=device.version.strip(),
        library=_find_driver_library(device),
        named=named,
        layers=loader.get_named_layers(),
        uuid=str(uuid.UUID(bytes=identity)) if identity else None,
        pci="{:04x}:{:02x}:{:02x}.{:x}".format(*memoryview(pci).cast("I")) if pci else None,
        compute_units=device.max_compute_units,
        memory=device.global_mem_size,
        max_allocation=device.max_mem_alloc_size,
        shared_memory=has_shared_memory(device),
        embedded=device.profile == "EMBEDDED_PROFILE",
        extensions=extensions,
        lacks=tuple(lacks),
    )


def discover_devices() -> tuple[list[tuple[Device, cl.Device]], list[str]]:
    """Every device once, and an error for each named driver that offers none."""
    handles: dict[int, cl.Device] = {}  # A driver that is registered twice repeats its handles.
    with suppress(cl.Error):  # The loader reports having no platform as an error.
        for cl_platform in cl.get_platforms():
            with suppress(cl.Error):
                handles |= {device.int_ptr: device for device in cl_platform.get_devices()}
    devices = list(handles.values())
    named_platforms, errors = loader.check_named_drivers({d.platform.int_ptr for d in devices})
    named = [device.platform.int_ptr in named_platforms for device in devices]
    name_counts: Counter[str] = Counter()
    # Among devices of one name, a named driver's gets the key without a number.
    described = {
        index: _describe_device(devices[index], index, named[index], name_counts)
        for index in sorted(range(len(devices)), key=lambda index: not named[index])
    }
    return [(described[index], device) for index, device in enumerate(devices)], errors


def query_supported_formats(
    context: cl.Context, flags: int, type_name: str
) -> set[tuple[int, int]]:
    try:
        formats = cl.get_supported_image_formats(context, flags, IMAGE_TYPES[type_name].code)  # type: ignore[arg-type]
    except cl.Error as error:
        raise convert_pyopencl_error(error) from None
    return {(format.channel_order, format.channel_data_type) for format in formats}


def list_format_names(context: cl.Context) -> tuple[str, ...]:
    """Of any image type and access. Formats unknown to clperf come last, named by code."""
    if not context.devices[0].image_support:
        return ()
    supported = set().union(
        *(
            query_supported_formats(context, flags, type_name)
            for flags in (1, 2, 4)
            for type_name in IMAGE_TYPES
        )
    )
    known = [format for codes, format in FORMAT_BY_CODES.items() if codes in supported]
    unknown = map(UnknownFormat, sorted(supported - FORMAT_BY_CODES.keys()))
    return tuple(format.name for format in (*known, *unknown))


def pin_to_numa_node(device: Device) -> None:
    """Stay on the device's NUMA node, where Linux knows it: host memory is then placed there."""
    with suppress(OSError, AttributeError):
        mask = int(
            Path(f"/sys/bus/pci/devices/{device.pci}/local_cpus").read_text().replace(",", ""), 16
        )
        if local_cpus := {cpu for cpu in os.sched_getaffinity(0) if mask >> cpu & 1}:
            os.sched_setaffinity(0, local_cpus)


def describe_host() -> HostInfo:
    cpu = platform.machine()
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        cpu = next(
            (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), cpu
        )
    return HostInfo(
        name=platform.node(),
        cpu=cpu,
        cores=os.cpu_count() or 1,
        memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        system=f"{platform.system()} {platform.release()}",
        python=platform.python_version(),
        pyopencl=cl.VERSION_TEXT,
    )


def get_free_host_memory() -> int:
    import psutil  # Slow to import, and small cases do not ask.

    free: int = psutil.virtual_memory().available
    # A container's limit does not show in the machine's figure.
    with suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        used = dict(map(str.split, Path("/sys/fs/cgroup/memory.stat").read_text().splitlines()))
        free = min(free, limit - int(used["anon"]))
    return free
