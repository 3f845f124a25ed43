"""What the tests share: the real CLI, and the rule for missing programs."""

import io
import os
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import psutil
import pytest

from clperf.cli.main import _run_command

ROOT = Path(__file__).parent.parent
CLPERF = [sys.executable, "-m", "clperf"]
DEVICE = "0"  # The embedded driver's first device: conftest.py hides all other drivers.


def run_clperf(*args, env=None, cwd=None, timeout=300):
    return subprocess.run(
        [*CLPERF, *map(str, args)],
        env={**os.environ, "COLUMNS": "200", **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def invoke_clperf(*args, env=None, cwd=None):
    """`run_clperf` in this process, for a tenth of the time. It skips `main`, which installs the
    signal handlers and the streams."""
    arguments, stdout, stderr = list(map(str, args)), io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"COLUMNS": "200", **(env or {})}.items():
            patch.setenv(name, value)
        with chdir(cwd or os.curdir), redirect_stdout(stdout), redirect_stderr(stderr):
            exit_code = int(_run_command(arguments) or 0)
    return subprocess.CompletedProcess(arguments, exit_code, stdout.getvalue(), stderr.getvalue())


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout} s"
        time.sleep(0.1)
    return value


def list_workers(pid=None):
    """Timed workers descend from a fork server and a monitor, so workers are the leaves."""
    leaves = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # An earlier test's worker may be exiting.
            leaves += [] if process.children() else [process]
    return leaves


def is_blocked(*processes):
    """Whether all their threads sleep for 0.5 s. On a busy machine a slow thread is runnable."""
    with suppress(psutil.NoSuchProcess):
        cpu_times = [process.cpu_times() for process in processes]
        for _ in range(10):
            threads = (thread for process in processes for thread in process.threads())
            if any(psutil.Process(t.id).status() != psutil.STATUS_SLEEPING for t in threads):
                return False
            time.sleep(0.05)
        return cpu_times == [process.cpu_times() for process in processes]
    return False


def require_dependency(present, name):
    """Skip on a user's machine, but fail in CI, which installs everything."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
