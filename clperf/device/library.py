"""Finds OpenCL's entry points. It imports little, so that a worker can load its drivers early."""

import ctypes
from typing import Any

import pyopencl as cl

# Like the dynamic linker, prefer a preloaded library such as Oclgrind to PyOpenCL's loader.
_LIBRARIES = ctypes.CDLL(None), ctypes.CDLL(cl._cl.__file__)


def find_symbol(name: str) -> Any:
    return getattr(_LIBRARIES[0], name, None) or getattr(_LIBRARIES[1], name)
