"""The name of a device's hardware, which stays the same from one driver release to the next."""

import re

from clperf.model.results import Device

_POCL_PREFIXES = {"pthread": "cpu", "basic": "cpu-minimal"}  # Of PoCL 3, and of later releases.
# Mesa puts the versions of LLVM, of the kernel's driver and of the kernel in the name.
_MESA_VERSIONS = re.compile(r"(, )?\bLLVM [\d.]+|, DRM [\d.]+, [^,()]+")


def normalize_device_name(name: str) -> str:
    prefix, hyphen, rest = _MESA_VERSIONS.sub("", name).replace("(, ", "(").partition("-")
    return _POCL_PREFIXES.get(prefix, prefix) + hyphen + rest


def get_hardware_name(device: Device) -> str:
    return normalize_device_name(device.name)
