"""An OpenCL loader layer that puts a faulty driver under the real product.

Faults are names, some with an amount (`slow_copy=30`), separated by commas or white space. When a
process loads OpenCL, the layer takes all those in the `FAULTS` define, in `LAYER_FAULTS`, and in
the file that `LAYER_FAULTS_FILE` names. An unknown name aborts the process.

    faults.c    wrong data, refusals, crashes and hangs, from conditions.h and effects.h
    objects.c   sub-buffers, image creation and clGetImageInfo
    clocks.c    slow commands and false clocks
    device.c    device queries, and exclusive access
    profile.c   the embedded profile, big-endian byte order and a vendor's image format
    mips.c      an emulation of cl_khr_mipmap_image
    gl.c        an emulation of cl_khr_gl_sharing, asked for as `gl`, and its faults
    buffer_images.c   an emulation of 2D images made from buffers

Faults that no single plain command shows have a file for each kind: lifetimes.c, events.c, maps.c,
migrations.c, threads.c, peers.c, command_buffers.c, shared_memory.c, host_memory.c, validation.c
and leaks.c. Their conditions read the application's earlier calls from history.h.

Every C file here is compiled in. A new stage is declared in layer.h and listed in layer.c.
"""

import functools
import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from shared_forks import run_script
from support import require_dependency

HERE = Path(__file__).parent
COMPILE = ["cc", "-std=gnu11", "-O2", "-Wall", "-shared", "-fPIC", "-fvisibility=hidden"]


def list_sources():
    return sorted(HERE.glob("*.[ch]"))


def list_fault_names():
    """Everything that can be asked for."""
    text = "".join(path.read_text() for path in list_sources())
    return set(
        re.findall(r'(?:is_enabled\(|get_fault_amount\(|^    \{)"(\w+)"', text, re.MULTILINE)
    )


@functools.cache
def _can_compile():
    probe = ["cc", "-E", "-include", "CL/cl_layer.h", "-x", "c", "/dev/null"]
    return shutil.which("cc") and subprocess.run(probe, capture_output=True).returncode == 0


def _build_layer(path):
    require_dependency(_can_compile(), "a C compiler and the OpenCL headers")
    files = [source for source in list_sources() if source.suffix == ".c"]
    subprocess.run([*COMPILE, *files, "-o", path, "-lm", "-ldl", "-pthread"], check=True)


def _build_cached(inputs, make):
    """A library that is compiled once for each state of its sources."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*inputs, Path(__file__)]))
    path = user_cache_path("clperf-tests", ensure_exists=True) / f"{digest.hexdigest()[:16]}.so"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            make(path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
    return path


@functools.cache
def get_library():
    """The layer with nothing baked in."""
    return _build_cached(list_sources(), _build_layer)


def make_fault_environment(*faults, mips=False, file=None):
    """The environment for a driver with these faults, and those in `file` as a process starts."""
    if unknown := {fault.partition("=")[0] for fault in faults} - list_fault_names():
        raise ValueError(f"unknown faults: {sorted(unknown)}")
    return {
        "OPENCL_LAYERS": str(get_library()),
        "LAYER_FAULTS": ",".join([*faults, *(["mips"] if mips else [])]),
        **({"LAYER_FAULTS_FILE": str(file)} if file else {}),
    }


def run_probe(name, env):
    """What a function of client.py returns, in a process with this environment."""
    done = run_script(HERE / "client.py", name, env=env)
    if done.returncode:
        raise ChildProcessError(f"exit {done.returncode}: {done.stderr}")
    return json.loads(done.stdout)
