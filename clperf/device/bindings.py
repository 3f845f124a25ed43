"""The functions of the signature table, bound through the loader that PyOpenCL loaded."""

import ctypes
from collections.abc import Iterable, Mapping
from typing import Any

import pyopencl as cl

from clperf._ext.executor import NULL_EVENT, NULL_RESULT, Executor, Function, Slot
from clperf.device.library import find_symbol
from clperf.lowering import constants
from clperf.lowering.calls import Enqueue
from clperf.lowering.signatures import HOST_TASK, SIGNATURES
from clperf.lowering.steps import Call
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import ApiError


def make_api_error(function: str, status: int) -> ApiError:
    if status in (NULL_RESULT, NULL_EVENT):
        code = FailureCode.NULL_RESULT if status == NULL_RESULT else FailureCode.NO_EVENT
        if function != "clSVMAlloc":
            return ApiError(Failure(code, function))
        status = constants.OUT_OF_RESOURCES  # Null is its only way to report that.
    return ApiError(Failure(FailureCode.API_ERROR, function, constants.get_status_name(status)))


def convert_pyopencl_error(error: cl.Error) -> ApiError:
    return make_api_error(error.routine, error.code)


def _bind_function(name: str, address: int) -> Function:
    return Function(name, SIGNATURES[name], address, make_api_error)


FUNCTIONS = {
    name: _bind_function(name, ctypes.cast(find_symbol(name), ctypes.c_void_p).value or 0)
    for name, signature in SIGNATURES.items()
    if not (signature.is_extension or name.startswith("gl") or name == HOST_TASK)
}


def bind_extension_function(platform: int, name: str) -> None:
    """A worker uses one platform. Raises ApiError if that lacks the function."""
    if name not in FUNCTIONS:
        address = FUNCTIONS["clGetExtensionFunctionAddressForPlatform"](platform, name.encode())
        FUNCTIONS[name] = _bind_function(name, address)


def run_calls(
    calls: Iterable[Call], variables: dict[str, Any], functions: Mapping[str, Function] = FUNCTIONS
) -> None:
    executor = Executor()
    for call in calls:
        executor.append_call(functions[call.function], call.arguments, call.result, variables)
    executor.run()


_from_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def make_memory_view(address: int, size: int) -> memoryview:
    """Of memory that a driver has mapped."""
    return _from_memory(address, size, 0x200)  # type: ignore[no-any-return]  # PyBUF_WRITE


def wait_and_release(event: Slot) -> None:
    try:
        FUNCTIONS["clWaitForEvents"](1, event)
    finally:
        FUNCTIONS["clReleaseEvent"](event.value)


def get_event_seconds(event: int) -> float | None:
    """None if the driver refuses the query."""
    start, end = Slot(), Slot()
    for name, time in (constants.PROFILING_START, start), (constants.PROFILING_END, end):
        if FUNCTIONS["clGetEventProfilingInfo"].get_status(event, name, 8, time, None):
            return None
    return (end.value - start.value) / 1e9


class CommandQueue:
    """For the harness's own commands. It lasts as long as its process."""

    def __init__(self, context: int, device: int, properties: int = 0) -> None:
        self.context, self.device = context, device
        self.handle = FUNCTIONS["clCreateCommandQueue"](context, device, properties)

    def enqueue_command(self, command: Enqueue) -> int:
        """Returns its pointer, if it has one."""
        return FUNCTIONS[command[0]](self.handle, *command[1], 0, None, None)

    def enqueue_with_event(self, command: Enqueue) -> Slot:
        event = Slot()
        FUNCTIONS[command[0]](self.handle, *command[1], 0, None, event)
        if not event.value:
            raise make_api_error(command[0], NULL_EVENT)
        return event

    def flush_commands(self) -> None:
        FUNCTIONS["clFlush"](self.handle)

    def finish_commands(self) -> None:
        FUNCTIONS["clFinish"](self.handle)
