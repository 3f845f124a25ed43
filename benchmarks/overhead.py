"""Compares clperf's times with those of reference_loop.c, which verifies nothing.

    python benchmarks/overhead.py [PROCESS_COUNT]

The two alternate on the default device, each in fresh processes, so that drift affects both.
It needs a C compiler and the OpenCL headers, which CPATH can locate.
"""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import files
from pathlib import Path
from statistics import median

import clperf
from clperf.model.units import show_size

REPETITIONS = {4 << 10: 2001, 1 << 20: 501, 256 << 20: 21}
TRANSFERS = [
    *((name, 4 << 10) for name in ("write", "read", "copy")),
    *((name, 1 << 20) for name in ("write", "read")),
    *((name, 256 << 20) for name in ("write", "read", "duplex")),
]
CASES = [
    f"buffer.{name}:size={show_size(size)}{',host=pinned' * (name != 'copy')}"
    for name, size in TRANSFERS
]


def compile_loop(directory):
    executable, source = Path(directory, "loop"), Path(__file__).with_name("reference_loop.c")
    # The loader in PyOpenCL's wheel is the one that clperf uses, and the system may have none.
    [loader] = (path.locate() for path in files("pyopencl") if path.name.startswith("libOpenCL"))
    command = ["cc", "-O2", source, loader, f"-Wl,-rpath,{loader.parent}", "-o", executable]
    subprocess.run(command, check=True)
    return executable


def time_loop(executable, device):
    arguments = [
        str(value) for name, size in TRANSFERS for value in (name, size, REPETITIONS[size])
    ]
    env = {**os.environ, "OCL_ICD_VENDORS": device.library}
    output = subprocess.check_output([executable, device.name, *arguments], env=env, text=True)
    return [float(line) for line in output.split()]


def main():
    clperf_times, loop_times = [], []
    with tempfile.TemporaryDirectory() as directory:
        executable = compile_loop(directory)
        for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5):
            file = clperf.run(*CASES, rounds=1)
            if not file.passed:
                sys.exit(f"cases failed: {[result.id for result in file.results if result.failed]}")
            clperf_times.append([median(result.wall[0]) for result in file.results])
            loop_times.append(time_loop(executable, file.runs[0].devices[0]))
    print("| Case | clperf, µs | C loop, µs | Its range | Difference |\n|---|---|---|---|---|")
    for index, case in enumerate(CASES):
        measured = median(times[index] for times in clperf_times) * 1e6
        reference = [times[index] * 1e6 for times in loop_times]
        print(
            f"| `{case}` | {measured:.2f} | {median(reference):.2f} | {min(reference):.2f} to "
            f"{max(reference):.2f} | {measured / median(reference) - 1:+.1%} |"
        )


if __name__ == "__main__":
    main()
