"""Headless GL contexts: on an EGL device, or through GLX where there is an X display.

PyOpenGL binds itself to one window system when it is imported, and which one a driver shares
through is known only after trying. So these few calls are made without it.
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from clperf.model.failures import UnsupportedError
from clperf.model.results import Device

_CL_GL_CONTEXT, _CL_EGL_DISPLAY, _CL_GLX_DISPLAY = 0x2008, 0x2009, 0x200A
_EGL_EXTENSIONS, _EGL_PLATFORM_DEVICE, _EGL_OPENGL_API = 0x3055, 0x313F, 0x30A2
_EGL_DEVICE_UUID, _EGL_DRM_DEVICE_FILE = 0x335C, 0x3233
# Each list is pairs of attribute and value, then its end. Drivers give their newest version.
_EGL_PBUFFER_AND_OPENGL = (0x3033, 1, 0x3040, 8, 0x3038)
_EGL_CORE_3_3 = (0x3098, 3, 0x30FB, 3, 0x30FD, 1, 0x3038)
_GLX_PBUFFER = (0x8010, 4, 0)
_GLX_CORE_3_3 = (0x2091, 3, 0x2092, 3, 0x9126, 1, 0)
_GLX_ONE_PIXEL = (0x8041, 1, 0x8040, 1, 0)
_MAX_DEVICES = 64


class Context(NamedTuple):
    system: str  # As PYOPENGL_PLATFORM names it.
    properties: tuple[int, ...]  # What clCreateContext needs to share with it.
    # Makes it current, or with False makes none current. Only one system may have one at a time.
    make_current: Callable[[bool], object]
    get_address: Callable[[bytes], c_void_p]  # Of a GL function, by its name.


def _make_int_array(values: tuple[int, ...]) -> ctypes.Array[c_int]:
    return (c_int * len(values))(*values)


class _Handle(c_void_p):
    """As a result, a subclass stays a pointer, and so can be passed on without a prototype."""


def _load_library(name: str, finder: str = "") -> Callable[..., Any]:
    """A function that calls the library's by name, or else those that its `finder` gives."""
    try:
        # Mesa's and Intel's OpenCL drivers look up EGL, GLX and GL functions in the global scope.
        library = ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    except OSError:
        raise UnsupportedError(f"{name} is missing") from None

    def invoke_function(function: str, *args: object, result: type = _Handle) -> Any:
        if hasattr(library, function):
            return ctypes.CFUNCTYPE(result)((function, library))(*args)
        if not (address := invoke_function(finder, function.encode())):
            raise UnsupportedError(f"{name} lacks {function}")
        return ctypes.CFUNCTYPE(result)(address.value)(*args)

    return invoke_function


class EglDevice(NamedTuple):
    handle: c_void_p
    uuid: str | None
    pci: str | None
    software: bool

    def get_match_key(self, device: Device) -> tuple[bool, bool, bool]:
        return (
            self.uuid is not None and self.uuid == (device.uuid or "").replace("-", ""),
            self.pci is not None and self.pci == device.pci,
            self.software == (device.type == "cpu"),
        )


def _list_egl_devices(egl: Callable[..., Any]) -> list[EglDevice]:
    handles, count = (_Handle * _MAX_DEVICES)(), c_int()
    egl("eglQueryDevicesEXT", _MAX_DEVICES, handles, byref(count))
    devices = []
    for handle in handles[: count.value]:
        extensions = egl("eglQueryDeviceStringEXT", handle, _EGL_EXTENSIONS, result=c_char_p) or b""
        uuid = pci = None
        if b"EGL_EXT_device_persistent_id" in extensions:
            raw = ctypes.create_string_buffer(16)
            egl("eglQueryDeviceBinaryEXT", handle, _EGL_DEVICE_UUID, 16, raw, byref(c_int()))
            uuid = raw.raw.hex()
        if node := egl("eglQueryDeviceStringEXT", handle, _EGL_DRM_DEVICE_FILE, result=c_char_p):
            pci = Path("/sys/class/drm", Path(node.decode()).name, "device").resolve().name
        devices.append(EglDevice(handle, uuid, pci, b"EGL_MESA_device_software" in extensions))
    return devices


def open_egl(device: Device) -> Context:
    """On the EGL device that is most like the OpenCL one, of those that work."""
    egl = _load_library("libEGL.so.1", "eglGetProcAddress")
    # libEGL exports no GL functions. A headless system may have libOpenGL without libGL.
    for name in ("libGL.so.1", "libOpenGL.so.0"):
        with suppress(UnsupportedError):
            _load_library(name)
    for egl_device in sorted(
        _list_egl_devices(egl),
        key=lambda egl_device: egl_device.get_match_key(device),
        reverse=True,
    ):
        display = egl("eglGetPlatformDisplayEXT", _EGL_PLATFORM_DEVICE, egl_device.handle, None)
        if not egl("eglInitialize", display, None, None, result=c_int):
            continue
        config, attributes = _Handle(), _make_int_array(_EGL_PBUFFER_AND_OPENGL)
        egl("eglBindAPI", _EGL_OPENGL_API)
        egl("eglChooseConfig", display, attributes, byref(config), 1, byref(c_int()))
        if context := egl(
            "eglCreateContext", display, config, None, _make_int_array(_EGL_CORE_3_3)
        ):
            break
    else:
        raise UnsupportedError("no EGL device gives an OpenGL 3.3 context")

    def make_current(is_current: bool) -> None:
        if not egl(
            "eglMakeCurrent", display, None, None, context if is_current else None, result=c_int
        ):
            raise UnsupportedError("the EGL context cannot be made current")

    properties = _CL_GL_CONTEXT, context.value, _CL_EGL_DISPLAY, display.value
    return Context("egl", properties, make_current, partial(egl, "eglGetProcAddress"))


# Xlib's own handler ends the process, and a refused context is reported as an X error.
_IGNORE_X_ERROR = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)(lambda display, event: 0)


def open_glx(device: Device) -> Context:
    """The X server chooses the device."""
    if not os.environ.get("DISPLAY"):
        raise UnsupportedError("DISPLAY is not set")
    x11, glx = _load_library("libX11.so.6"), _load_library("libGL.so.1", "glXGetProcAddressARB")
    if not (display := x11("XOpenDisplay", None)):
        raise UnsupportedError("the X display cannot be opened")
    x11("XSetErrorHandler", _IGNORE_X_ERROR)
    screen = x11("XDefaultScreen", display, result=c_int)
    configs = glx(
        "glXChooseFBConfig", display, screen, _make_int_array(_GLX_PBUFFER), byref(c_int())
    )
    if not configs:
        raise UnsupportedError("the X display has no GLX")
    config = _Handle.from_address(configs.value)
    context = glx(
        "glXCreateContextAttribsARB", display, config, None, 1, _make_int_array(_GLX_CORE_3_3)
    )
    if not context:
        raise UnsupportedError("GLX gives no OpenGL 3.3 context")
    surface = glx("glXCreatePbuffer", display, config, _make_int_array(_GLX_ONE_PIXEL))

    def make_current(is_current: bool) -> None:
        targets = (surface, surface, context) if is_current else (None, None, None)
        if not glx("glXMakeContextCurrent", display, *targets, result=c_int):
            raise UnsupportedError("the GLX context cannot be made current")

    properties = _CL_GL_CONTEXT, context.value, _CL_GLX_DISPLAY, display.value
    return Context("glx", properties, make_current, partial(glx, "glXGetProcAddressARB"))
