"""GL's functions and constants, from PyOpenGL's raw modules: they take pointers, and load fast."""

import os
from collections.abc import Mapping
from ctypes import byref, c_int, c_uint, string_at
from functools import partial
from importlib import import_module
from typing import Any

from clperf._ext.executor import Function
from clperf.device.gl.contexts import Context
from clperf.lowering.gl_objects import GlArgument, GlCall
from clperf.lowering.signatures import SIGNATURES
from clperf.lowering.steps import Variable
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import ApiError, UnsupportedError

_VERSIONS = (10, 11, 12, 13, 14, 15, 20, 21, 30, 31, 32, 43, 45)
# All that is used beyond GL 3.3. Older drivers may have them, under the same function names.
_EXTENSIONS = ("direct_state_access", "get_texture_sub_image", "copy_image")
_ERRORS = {
    0x500: "GL_INVALID_ENUM",
    0x501: "GL_INVALID_VALUE",
    0x502: "GL_INVALID_OPERATION",
    0x505: "GL_OUT_OF_MEMORY",
}


def _make_gl_error(function: str, error: int) -> ApiError:
    return ApiError(Failure(FailureCode.GL_ERROR, function, _ERRORS.get(error, hex(error))))


class Gl:
    """`gl.Finish()` is glFinish, and `gl.RGBA` is GL_RGBA. A call that fails raises ApiError."""

    def __init__(self, context: Context) -> None:
        """The context must be current."""
        system = os.environ["PYOPENGL_PLATFORM"] = context.system
        try:
            package: Any = import_module("OpenGL")
            # PyOpenGL 4 checks by turning on the driver's debug output, which would be timed.
            package.ERROR_CHECKING = False
            self._modules = [
                import_module(f"OpenGL.raw.GL.VERSION.GL_{gl_version // 10}_{gl_version % 10}")
                for gl_version in _VERSIONS
            ]
            self._get_error = self._find_symbol("glGetError")
            self._get_error()
        except Exception as error:  # Its releases differ in what a missing library raises.
            remedy = "PyOpenGL cannot load GL: install libopengl0"
            raise UnsupportedError(remedy, str(error)[:200]) from None
        renderer, version = (string_at(self.GetString(e)) for e in (self.RENDERER, self.VERSION))
        self.renderer = f"{renderer.decode()}, {version.decode()}, {system.upper()}"
        count = self.get_integer("GetIntegerv", self.NUM_EXTENSIONS)
        supported = {string_at(self.GetStringi(self.EXTENSIONS, index)) for index in range(count)}
        for extension in _EXTENSIONS:
            if f"GL_ARB_{extension}".encode() not in supported:
                raise UnsupportedError(f"GL lacks GL_ARB_{extension}", self.renderer)
        self.PixelStorei(self.PACK_ALIGNMENT, 1)
        self.PixelStorei(self.UNPACK_ALIGNMENT, 1)
        self.programs: dict[str, int] = {}  # By their fragment shader's source.
        get_error = context.get_address(b"glGetError").value or 0
        self.functions = {  # Those that steps call.
            name: Function(name, signature, address, _make_gl_error, get_error)
            for name, signature in SIGNATURES.items()
            if name.startswith("gl") and (address := context.get_address(name.encode()).value)
        }

    def _find_symbol(self, name: str) -> Any:
        for module in self._modules:
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(name)

    def _invoke_checked(self, name: str, function: Any, *args: object) -> Any:
        result = function(*args)
        if error := self._get_error():
            raise _make_gl_error(f"gl{name}", error)
        return result

    def __getattr__(self, name: str) -> Any:
        if name.isupper():
            attribute = self._find_symbol(f"GL_{name}")
        else:
            attribute = partial(self._invoke_checked, name, self._find_symbol(f"gl{name}"))
        setattr(self, name, attribute)
        return attribute

    def get_constant(self, name: str) -> int:
        """`name` starts with `GL_`."""
        return int(getattr(self, name.removeprefix("GL_")))

    def resolve_argument(self, argument: GlArgument, variables: Mapping[str, int]) -> int | None:
        if isinstance(argument, Variable):
            return variables[argument.name]
        return self.get_constant(argument) if isinstance(argument, str) else argument

    def run_call(self, call: GlCall, variables: Mapping[str, int]) -> None:
        getattr(self, call.function)(*(self.resolve_argument(a, variables) for a in call.arguments))

    def get_integer(self, function: str, *args: int) -> int:
        value = c_int()
        getattr(self, function)(*args, byref(value))
        return value.value

    def create_object(self, kind: str, *target: int) -> int:
        name = c_uint()
        getattr(self, f"Create{kind}")(*target, 1, byref(name))
        return name.value

    def delete_object(self, kind: str, name: int) -> None:
        getattr(self, f"Delete{kind}")(1, byref(c_uint(name)))
