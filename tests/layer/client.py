"""A bare OpenCL program, to test the layer without clperf: `client.py PROBE` prints JSON."""

import ctypes
import json
import sys
import time
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
import pyopencl as cl

loader = ctypes.CDLL(cl._cl.__file__)
loader.clCreateImage.restype = loader.clEnqueueMapImage.restype = c_void_p
NO_EVENTS = (0, None, None)
ZERO = c_size_t(0)
PROFILING_ENTRY = 45  # Of clGetEventProfilingInfo in cl_icd_dispatch.


def list_devices():
    return [device for platform in cl.get_platforms() for device in platform.get_devices()]


def create_queue():
    context = cl.Context(list_devices()[:1])
    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


def get_handle(cl_object):
    return c_void_p(cl_object.int_ptr)


def get_address(array):
    return c_void_p(array.ctypes.data)


def make_sizes(*values):
    return (c_size_t * len(values))(*values)


def device():
    fields = ["name", "driver_version", "type", "host_unified_memory", "global_mem_size"]
    return [{name: getattr(d, name) for name in [*fields, "extensions"]} for d in list_devices()]


def query_driver_seconds(event):
    """Asks the driver's own dispatch table, which an event starts with, and so avoids the layer."""
    table = ctypes.cast(get_handle(event), ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    prototype = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint, c_size_t, c_void_p, c_void_p)
    get_profiling_info = prototype(table[PROFILING_ENTRY])
    start, end = c_uint64(), c_uint64()
    get_profiling_info(get_handle(event), cl.profiling_info.START, 8, byref(start), None)
    get_profiling_info(get_handle(event), cl.profiling_info.END, 8, byref(end), None)
    return (end.value - start.value) / 1e9


def round_trip():
    queue = create_queue()
    sent = np.random.default_rng(1).integers(0, 256, 1 << 22, np.uint8)
    received = np.zeros_like(sent)
    a, b = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, sent.size) for _ in range(2))
    times = {}
    for name, src, dst in [("write", sent, a), ("copy", a, b), ("read", b, received)]:
        started = time.perf_counter()
        event = cl.enqueue_copy(queue, dst, src)
        queue.finish()
        times[name] = {
            "wall": time.perf_counter() - started,
            "reported": (event.profile.end - event.profile.start) / 1e9,
            "true": query_driver_seconds(event),
        }
    return {"wrong": int(np.count_nonzero(sent != received)), "times": times}


class Mipmapped:
    """An R/UNSIGNED_INT8 image, with a model of its levels as [z, y, x] arrays."""

    def __init__(self, queue, kind, extent, shrinks, slot, levels):
        self.queue, self.slot = get_handle(queue), slot
        self.model = [
            np.zeros([max(1, n >> (level * s)) for n, s in zip(extent, shrinks, strict=True)][::-1])
            for level in range(levels)
        ]
        layers = max(n * (1 - s) for n, s in zip(extent, shrinks, strict=True))
        desc = make_sizes(kind, *extent, layers, 0, 0, levels, 0)
        layout = (c_uint * 2)(cl.channel_order.R, cl.channel_type.UNSIGNED_INT8)
        flags = c_uint64(cl.mem_flags.READ_WRITE)
        image = loader.clCreateImage(get_handle(queue.context), flags, layout, desc, None, None)
        self.image = c_void_p(image)

    def get_origin(self, level):
        return make_sizes(*(level * (slot == self.slot) for slot in range(4)))

    def get_region(self, level):
        return make_sizes(*self.model[level].shape[::-1])

    def transfer_level(self, call, level, array):
        location = self.get_origin(level), self.get_region(min(level, len(self.model) - 1))
        return call(
            self.queue, self.image, 1, *location, ZERO, ZERO, get_address(array), *NO_EVENTS
        )

    def find_wrong_levels(self):
        wrong = []
        for level, expected in enumerate(self.model):
            actual = np.zeros(expected.shape, np.uint8)
            status = self.transfer_level(loader.clEnqueueReadImage, level, actual)
            if status or (actual != expected).any():
                wrong.append(level)
        return wrong


def run_every_command(queue, mips):
    """Yields each command's name and status, having done to the model what it should do."""
    q, image, model = mips.queue, mips.image, mips.model
    random = np.random.default_rng(2)
    for level in range(len(model)):
        model[level] = random.integers(0, 256, model[level].shape, np.uint8)
    writes = [mips.transfer_level(loader.clEnqueueWriteImage, *pair) for pair in enumerate(model)]
    yield "write", any(writes)

    def get_corner(level, like):
        return model[level][tuple(slice(n) for n in model[like].shape)]

    one, two, region = mips.get_origin(1), mips.get_origin(2), mips.get_region(2)
    get_corner(1, like=2)[:] = model[2]
    yield "copy", loader.clEnqueueCopyImage(q, image, image, two, one, region, *NO_EVENTS)

    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, model[2].size)
    b = get_handle(buffer)
    yield "to_buffer", loader.clEnqueueCopyImageToBuffer(q, image, b, two, region, ZERO, *NO_EVENTS)

    colour = (c_uint * 4)(7)
    saved, model[2] = model[2], np.full_like(model[2], 7)
    yield "fill", loader.clEnqueueFillImage(q, image, colour, two, region, *NO_EVENTS)

    model[2] = saved
    status = loader.clEnqueueCopyBufferToImage(q, b, image, ZERO, two, region, *NO_EVENTS)
    yield "from_buffer", status

    pitches, write = (byref(c_size_t()), byref(c_size_t())), c_uint64(cl.map_flags.WRITE)
    host = loader.clEnqueueMapImage(q, image, 1, write, two, region, *pitches, *NO_EVENTS, None)
    ctypes.c_uint8.from_address(host).value ^= 0xFF
    model[2][0, 0, 0] ^= 0xFF
    yield "map", loader.clEnqueueUnmapMemObject(q, image, c_void_p(host), *NO_EVENTS)

    yield "retain", loader.clRetainMemObject(image) or loader.clReleaseMemObject(image)


def mip_levels():
    queue, kinds, report = create_queue(), cl.mem_object_type, {}
    for name, *shape in [
        ("1d", kinds.IMAGE1D, (21, 1, 1), (1, 1, 1), 1),
        ("1darray", kinds.IMAGE1D_ARRAY, (21, 3, 1), (1, 0, 1), 2),
        ("2d", kinds.IMAGE2D, (21, 9, 1), (1, 1, 1), 2),
        ("2darray", kinds.IMAGE2D_ARRAY, (9, 21, 3), (1, 1, 0), 3),
        ("3d", kinds.IMAGE3D, (5, 9, 21), (1, 1, 1), 3),
    ]:
        mips = Mipmapped(queue, *shape, levels=5)
        commands = run_every_command(queue, mips)
        failed = [command for command, status in commands if status or mips.find_wrong_levels()]
        levels, query = c_uint(), cl.image_info.NUM_MIP_LEVELS
        loader.clGetImageInfo(mips.image, query, c_size_t(4), byref(levels), None)
        report[name] = {
            "failed": failed,
            "levels": levels.value,
            "past_last": mips.transfer_level(loader.clEnqueueWriteImage, 5, mips.model[0]),
            "too_many_accepted": bool(Mipmapped(queue, *shape, levels=6).image),
            "release": loader.clReleaseMemObject(mips.image),
        }
    return report


if __name__ == "__main__":
    probes = {probe.__name__: probe for probe in [device, round_trip, mip_levels]}
    print(json.dumps(probes[sys.argv[1]]()))
