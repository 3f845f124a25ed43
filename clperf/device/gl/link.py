"""Opens GL beside an OpenCL device, sharing with it if the driver can."""

import struct
from importlib.util import find_spec
from typing import NamedTuple

import pyopencl as cl

from clperf.device.bindings import FUNCTIONS
from clperf.device.gl.bindings import Gl
from clperf.device.gl.contexts import Context, open_egl, open_glx
from clperf.model.failures import ApiError, UnsupportedError
from clperf.model.results import Device

SHARING = "cl_khr_gl_sharing"


class Link(NamedTuple):
    gl: Gl
    shared: cl.Context | None
    refusals: str  # Why there is no shared context.


def _create_shared_context(device: cl.Device, context: Context) -> cl.Context:
    properties = (cl.context_properties.PLATFORM, device.platform.int_ptr, *context.properties, 0)
    packed, devices = (
        struct.pack(f"{len(properties)}P", *properties),
        struct.pack("P", device.int_ptr),
    )
    handle = FUNCTIONS["clCreateContext"](packed, 1, devices, None, None)
    return cl.Context.from_int_ptr(handle, retain=False)


def open_link(device: cl.Device, described: Device) -> Link:
    """Takes EGL, unless it gives no context or only GLX can be shared with."""
    if not find_spec("OpenGL"):
        raise UnsupportedError(
            "PyOpenGL is missing: install clperf's gl extra, or pip install PyOpenGL"
        )
    opened, problems = [], []
    for system, open_ in (("EGL", open_egl), ("GLX", open_glx)):
        try:
            context = open_(described)
            context.make_current(True)
        except UnsupportedError as problem:
            problems.append(f"{system}: {problem}")
            continue
        try:
            shared = (
                _create_shared_context(device, context) if SHARING in described.extensions else None
            )
        except ApiError as error:
            problems.append(f"{system}: {error}")
            context.make_current(False)
            opened.append(context)
        else:
            return Link(Gl(context), shared, "")
    if not opened:
        remedy = "install libegl1 and a GL driver, such as libegl-mesa0 with libgl1-mesa-dri"
        raise UnsupportedError(f"there is no GL context: {remedy}", "; ".join(problems))
    opened[0].make_current(True)
    return Link(Gl(opened[0]), None, "; ".join(problems))
