"""OpenCL objects made from GL ones, by cl_khr_gl_sharing."""

import struct

from msgspec.structs import replace

from clperf.device import queries
from clperf.device.bindings import FUNCTIONS, CommandQueue
from clperf.device.gl.objects import Store
from clperf.device.support import Support
from clperf.lowering.constants import KERNEL_ACCESS_FLAGS
from clperf.lowering.gl import replace_gl_locations
from clperf.lowering.gl_objects import get_allowed_sharing_errors, lower_gl_sharing
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import ApiError, MismatchError, UnsupportedError
from clperf.model.formats import FORMAT_BY_CODES, Format
from clperf.model.gl import RGB10, RGB10X, GlObject, list_allowed_formats
from clperf.model.objects import Image
from clperf.model.operations import KernelCopy, Query
from clperf.model.program import Program


def require_sharing(support: Support, gl: GlObject, program: Program) -> None:
    """Raises UnsupportedError unless the device must be able to share the object."""
    view, operations = gl.view, program.operations
    if not isinstance(view, Image):
        return
    if view.format.order == "depth":
        support.require_extension("cl_khr_gl_depth_images")
    if gl.samples or Query(view, "gl_num_samples") in operations:
        support.require_extension("cl_khr_gl_msaa_sharing")
    kernels = tuple(replace_gl_locations(gl, op) for op in operations if isinstance(op, KernelCopy))
    try:
        support.require_program(Program((view,), kernels))
    except UnsupportedError:
        if view.format is not RGB10:
            raise
        support.require_program(Program((replace(view, format=RGB10X),), kernels))


def create_shared_object(queue: CommandQueue, store: Store) -> int:
    gl = store.spec
    function, arguments = lower_gl_sharing(gl)
    values = [store.gl.resolve_argument(argument, store.variables) for argument in arguments]
    try:
        return FUNCTIONS[function](queue.context, KERNEL_ACCESS_FLAGS[gl.access], *values)
    except ApiError as error:
        if cause := get_allowed_sharing_errors(gl).get(error.failure.error or ""):
            raise UnsupportedError(cause, error.cause) from None
        raise


def acquire_and_release(queue: CommandQueue, handle: int) -> None:
    for function in ("clEnqueueAcquireGLObjects", "clEnqueueReleaseGLObjects"):
        queue.enqueue_command((function, (1, struct.pack("P", handle))))
    queue.finish_commands()


def get_shared_format(handle: int, requested: Format) -> Format:
    """The one that the driver chose, of those that the specification allows."""
    codes = struct.unpack("2I", queries.get_image_info(handle, "format").to_bytes(8, "little"))
    for allowed in list_allowed_formats(requested):
        if allowed.codes == codes:
            return allowed
    actual = FORMAT_BY_CODES.get(codes) or "{:#x}, {:#x}".format(*codes)
    if requested is RGB10:
        raise UnsupportedError("the driver shares GL_RGB10 in another format", f"{actual}")
    raise MismatchError(
        Failure(FailureCode.GL_FORMAT, "clGetImageInfo"), f"{actual}, not {requested}"
    )
