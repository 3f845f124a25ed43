"""Which of the drivers and layers that the environment names the ICD loader really loaded.

A loader skips a library that it cannot use and reports success, so another driver would be tested.
"""

import ctypes
import os
import re
import tempfile
from contextlib import suppress
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_uint, c_void_p
from pathlib import Path

from clperf.device.library import find_symbol

_MAX_PLATFORMS = 64
_GetFunctionAddress = CFUNCTYPE(c_void_p, c_char_p)
_GetPlatformIds = CFUNCTYPE(c_int, c_uint, c_void_p, c_void_p)
_LAYER_WARNING = re.compile(r": Layer: (.*?) ((?:was rejected|could not be|api version).*)")

_rejected_layers: dict[str, str] = {}  # The loader's warning, by the layer's name.


def _split_variable(name: str) -> list[str]:
    return [entry for entry in os.environ.get(name, "").split(os.pathsep) if entry]


def load_drivers() -> None:
    """The loader's first call is its slowest. Made without the GIL, it lets other threads run."""
    get_platform_ids = find_symbol("clGetPlatformIDs")
    if not _split_variable("OPENCL_LAYERS"):
        get_platform_ids(0, None, byref(c_uint()))
        return
    # ocl-icd leaves some rejected layers mapped, so only its warnings identify them.
    user_mask = os.environ.get("OCL_ICD_DEBUG", "")
    os.environ["OCL_ICD_DEBUG"] = str(int(user_mask) | 1 if user_mask.isdecimal() else 1)
    with tempfile.TemporaryFile() as capture, open(os.dup(2), "wb") as stderr:
        os.dup2(capture.fileno(), 2)
        get_platform_ids(0, None, byref(c_uint()))
        os.dup2(stderr.fileno(), 2)
        capture.seek(0)
        for line in capture:
            if warning := _LAYER_WARNING.search(os.fsdecode(line)):
                _rejected_layers[warning[1]] = warning[2]
            if user_mask or not line.startswith((b"ocl-icd(", b"  => skipping")):
                stderr.write(line)


def _open_loaded_library(name: str) -> ctypes.CDLL | None:
    """None if the library is loadable but not loaded. Raises OSError if it is not loadable."""
    with suppress(OSError):
        return ctypes.CDLL(name, getattr(os, "RTLD_NOLOAD", 0))
    ctypes.CDLL(name)
    return None


def _list_named_drivers() -> list[tuple[str, str]]:
    """Each driver as its variable, and its library or .icd file."""
    drivers = [("OCL_ICD_FILENAMES", name) for name in _split_variable("OCL_ICD_FILENAMES")]
    if vendors := os.environ.get("OCL_ICD_VENDORS"):
        names = sorted(Path(vendors).glob("*.icd")) if os.path.isdir(vendors) else [vendors]
        drivers += [("OCL_ICD_VENDORS", str(name)) for name in names]
    return drivers


def _get_driver_platforms(name: str) -> set[int]:
    """The driver's own platform handles: its dispatch table may lie in another library."""
    if name.endswith(".icd"):
        registered = Path(os.environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors", name)
        path = registered if os.sep not in name and registered.exists() else Path(name)
        name = os.fsdecode(path.read_bytes()).partition("\n")[0]
    library = _open_loaded_library(name) if name else None
    if library is None or not hasattr(library, "clGetExtensionFunctionAddress"):
        raise OSError("the loader did not load it as an OpenCL driver")
    get_address = _GetFunctionAddress(("clGetExtensionFunctionAddress", library))
    platforms = (c_void_p * _MAX_PLATFORMS)()
    if address := get_address(b"clIcdGetPlatformIDsKHR"):
        _GetPlatformIds(address)(_MAX_PLATFORMS, platforms, byref(c_uint()))
    return set(filter(None, platforms))


def check_named_drivers(usable_platforms: set[int]) -> tuple[set[int], list[str]]:
    """Those of `usable_platforms` that named drivers provide, and an error for each other one."""
    named_platforms: set[int] = set()
    errors = []
    for variable, name in _list_named_drivers():
        try:
            if not (platforms := _get_driver_platforms(name) & usable_platforms):
                raise OSError("it offers no device")
            named_platforms |= platforms
        except OSError as error:
            errors.append(f"{variable} names {name}, which is not usable: {error}")
    return named_platforms, errors


def get_named_layers() -> tuple[str, ...]:
    return tuple(_split_variable("OPENCL_LAYERS"))


def check_named_layers() -> list[str]:
    """An error for each named layer that is not between clperf and the driver."""
    errors = []
    for name in get_named_layers():
        try:
            library = _open_loaded_library(name)
            if name in _rejected_layers or not hasattr(library, "clGetLayerInfo"):
                raise OSError(
                    f"the layer {_rejected_layers.get(name, 'was skipped by the loader')}"
                )
        except OSError as error:
            errors.append(f"OPENCL_LAYERS names {name}, which did not load: {error}")
    return errors
