"""Times clperf beside its peers on the same work, and prints the ratios.

    python benchmarks/peers.py --cts PATH/test_cl_copy_images --cases FILE --clpeak PATH/clpeak

Rows whose peer is not given are left out. The peers must see the same driver as clperf.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from clperf._ext import boxes
from clperf._ext.pattern import make_pattern
from clperf.model.geometry import Box, make_linear_box
from clperf.model.units import show_seconds
from clperf.runner.process import count_usable_cores

SIZE = 256 << 20
CLPERF = [sys.executable, "-m", "clperf"]
# The CTS's pairs of image kinds, without 1D buffers.
CTS_TESTS = "1D 2D 3D 1Darray 2Darray 2Dto3D 3Dto2D 2Darrayto2D 2Dto2Darray 2Darrayto3D 3Dto2Darray"


def measure_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def make_command_runner(*command, env=None):
    env = {**os.environ, **(env or {})}
    return lambda: subprocess.run(command, check=True, capture_output=True, env=env)


def print_row(what, ours, peer_name, peer):
    cells = what, show_seconds(ours), peer_name, show_seconds(peer), f"{peer / ours:.2f}×"
    print("| " + " | ".join(cells) + " |", flush=True)


def run_parallel_memcmp(threads, a, b):
    memcmp, share = ctypes.CDLL(None).memcmp, SIZE // count_usable_cores()
    memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    starts = range(0, share * count_usable_cores(), share)
    return any(
        threads.map(lambda at: memcmp(a.ctypes.data + at, b.ctypes.data + at, share), starts)
    )


def compare_host_loops():
    def compare_with_peer(what, ours, peer_name, peer):
        print_row(what, measure_seconds(ours, 21), peer_name, measure_seconds(peer, 9))

    a, b, whole, content = (
        np.empty(SIZE, np.uint8),
        np.empty(SIZE, np.uint8),
        make_linear_box(SIZE),
        make_pattern(SIZE, 1),
    )
    content.write(whole, a, whole)
    b[:] = a

    def compare_buffers():
        assert boxes.compare(a, whole, b, whole) is None

    compare_with_peer(
        "Compare, 256 MiB",
        compare_buffers,
        "np.array_equal",
        lambda: np.array_equal(a.view("u8"), b.view("u8")),
    )
    with ThreadPoolExecutor(count_usable_cores()) as threads:
        compare_with_peer(
            "Compare, 256 MiB",
            compare_buffers,
            "memcmp, all cores",
            lambda: run_parallel_memcmp(threads, a, b),
        )
    for size, width, pitch in (SIZE, SIZE, SIZE), (SIZE, 12, 64), (SIZE, 200, 256), (65536, 12, 64):
        box = Box(0, width, size // pitch, 1, pitch, size)
        rows = [array[:size].reshape(-1, pitch)[:, :width] for array in (b, a)]
        compare_with_peer(
            f"Copy, {size // pitch:,} rows of {width} bytes" if width < size else "Copy, 256 MiB",
            lambda box=box: boxes.copy(b, box, a, box),
            "NumPy slices",
            lambda rows=rows: np.copyto(*rows),
        )
    # Each generator fills memory that is already there, as ours does.
    generators = (np.random.SFC64, np.random.PCG64, np.random.PCG64DXSM)
    fills = {
        generator.__name__: np.random.Generator(generator(1)).random for generator in generators
    }
    times = {
        name: measure_seconds(lambda fill=fill: fill(out=a.view("f8")), 3)
        for name, fill in fills.items()
    }
    best = min(times, key=times.get)
    print_row(
        "Pattern, 256 MiB",
        measure_seconds(lambda: content.write(whole, a, whole), 21),
        f"NumPy {best}",
        times[best],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cts", help="the CTS's test_cl_copy_images")
    parser.add_argument("--cts-type", help="a channel type to limit it to, such as CL_UNORM_INT8")
    parser.add_argument("--cases", help="the same copies, as case IDs")
    parser.add_argument("--clpeak", help="the clpeak program")
    parser.add_argument("--platform", default="0", help="the device's platform, as the peers count")
    parser.add_argument("--device", help="the device, as clperf names it")
    options = parser.parse_args()
    if bool(options.cts) != bool(options.cases):
        parser.error("--cts and --cases go together")
    device = ["--device", options.device] if options.device else []
    print("| Work | clperf | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    if options.cts:
        ours = measure_seconds(
            make_command_runner(*CLPERF, "check", "--cases", options.cases, *device), 5
        )
        arguments = [*CTS_TESTS.split(), *filter(None, [options.cts_type])]
        cts = make_command_runner(
            options.cts, *arguments, env={"CL_PLATFORM_INDEX": options.platform}
        )
        print_row("Image copies", ours, "CTS", measure_seconds(cts, 1))
    if options.clpeak:
        cases = [f"buffer.{name}" for name in ("write", "read", "map")]
        ours = measure_seconds(
            make_command_runner(*CLPERF, "run", *cases, "--profile", "quick", *device), 3
        )
        tests = "--transfer-bandwidth", "--image-memory-bandwidth"
        clpeak = make_command_runner(options.clpeak, "--cl-platform", options.platform, *tests)
        print_row("Write, read and map figures", ours, "clpeak", measure_seconds(clpeak, 1))
    compare_host_loops()
    bare = measure_seconds(make_command_runner(sys.executable, "-c", "pass"), 9)
    for command in "--help", "list":
        print_row(
            f"`clperf {command}`",
            measure_seconds(make_command_runner(*CLPERF, command), 9),
            "Python alone",
            bare,
        )


if __name__ == "__main__":
    main()
