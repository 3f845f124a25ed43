"""Under `ulimit`, a case that does not fit is unsupported, and a driver's faults still fail."""

import os
import re
import subprocess
import sys

import pytest
from layer import make_fault_environment
from support import CLPERF, DEVICE

from clperf.model.results import load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")

# Thread stacks count against the limit, so it grows with the number of cores.
LIMIT_MIB = 1536 + 64 * (os.cpu_count() or 1)
SMALL_COPY = "buffer.copy:size=4KiB"


def make_limited_command(option):
    return ["sh", "-c", f'ulimit {option} {LIMIT_MIB << 10} && exec "$@"', "sh", *CLPERF]


def run_limited(tmp_path, command, option, cases, *faults):
    path = tmp_path / "results.json"
    arguments = [*make_limited_command(option), command, *cases, "--device", DEVICE, "-o", path]
    process = subprocess.run(
        arguments, env=os.environ | make_fault_environment(*faults), capture_output=True
    )
    assert path.exists(), process.stderr
    return process.returncode, load(path).results


@pytest.mark.parametrize(("command", "option"), [("check", "-v"), ("check", "-d"), ("run", "-v")])
def test_a_case_that_exceeds_the_limit_is_unsupported(tmp_path, command, option):
    size = f"size={LIMIT_MIB // 2}MiB"
    cases = f"buffer.copy:{size}", f"buffer.write:{size},host=pageable", SMALL_COPY
    exit_code, results = run_limited(tmp_path, command, option, cases)
    assert [result.status for result in results] == ["unsupported", "unsupported", "pass"]
    assert exit_code == 0
    for result in results[:2]:
        assert re.search(r"it does not fit .*needs [\d.]+ .B of [\d.]+ .B", result.reason)


def test_driver_faults_in_cases_that_fit_still_fail(tmp_path):
    faults = "copy_buffer_crash", "fill_buffer_allocation_refused"
    cases = SMALL_COPY, "buffer.fill:size=4KiB"
    exit_code, results = run_limited(tmp_path, "check", "-v", cases, *faults)
    assert (exit_code, [result.status for result in results]) == (1, ["crash", "error"])


def test_a_driver_that_does_not_start_is_reported_with_the_limit():
    command = [*make_limited_command("-v"), "devices"]
    process = subprocess.run(
        command, env=os.environ | make_fault_environment("no_devices"), capture_output=True
    )
    assert process.returncode == 3
    assert b"ulimit -v is" in process.stderr
