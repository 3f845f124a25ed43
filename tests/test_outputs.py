"""No result is lost, and no green report outlives the run that wrote it."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from layer import make_fault_environment
from samples import make_result, make_result_file
from support import CLPERF, invoke_clperf, require_dependency, run_clperf

import clperf as api

COPY = "buffer.copy:size=4KiB"
UNPRIVILEGED_UID = 65534


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_result_file([make_result(COPY)]).save("pass.json")


def run_shell(script):
    function = f'clperf() {{ {shlex.join(CLPERF)} "$@"; }}'
    command = ["bash", "-o", "pipefail", "-c", f"{function}; {script}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def is_green(path):
    root = ElementTree.parse(path).getroot()
    return root.get("failures") == root.get("errors") == "0"


@pytest.fixture
def green_junit():
    assert invoke_clperf("report", "pass.json", "--junit", "r.xml").returncode == 0
    assert is_green("r.xml")


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        ("check --profile typo", 2),
        ("check --no-such-option", 2),
        ("chek", 2),
        ("check -o r.xml", 2),
        (f"run {COPY} --device absent", 2),
        ("signoff --baseline absent.json", 2),
        ("compare pass.json absent.json", 2),
        ("compare pass.json pass.json --markdown /dev/full", 2),
        ("report absent.json", 2),
        ("serve --listen nowhere", 2),
        (f"check {COPY}", 3),
    ],
)
def test_an_error_leaves_a_red_junit_file(green_junit, arguments, exit_code):
    env = make_fault_environment("no_devices") if exit_code == 3 else None
    process = invoke_clperf(*arguments.split(), "--junit", "r.xml", env=env)
    assert process.returncode == exit_code and not is_green("r.xml")
    assert process.stderr.removeprefix("clperf: ").strip()[:12] in Path("r.xml").read_text()


def test_a_killed_command_leaves_a_red_junit_file(green_junit):
    command = [*CLPERF, "run", COPY, "--rounds", "1000", "--junit=r.xml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.kill()
    assert not is_green("r.xml")


def test_help_and_a_misplaced_junit_option_destroy_nothing(green_junit):
    before = Path("pass.json").read_bytes()
    assert run_clperf("run", "--junit", "r.xml", "--help").returncode == 0 and is_green("r.xml")
    assert run_clperf("compare", "--junit", "pass.json", "new.json").returncode == 2
    assert Path("pass.json").read_bytes() == before


def run_and_interrupt(arguments, env=None):
    with subprocess.Popen([*CLPERF, *arguments], stderr=subprocess.PIPE, env=env) as process:
        process.stderr.readline()  # The first case has begun.
        process.send_signal(signal.SIGINT)
        return process.wait(60)


def test_an_interrupted_baseline_keeps_the_good_one():
    before = Path("pass.json").read_bytes()
    assert run_and_interrupt(["baseline", COPY, "--rounds", "999", "-o", "pass.json"]) == 130
    assert Path("pass.json").read_bytes() == before
    assert api.load("pass.partial.json").runs[0].interrupted


def test_a_baseline_in_which_nothing_ran_keeps_the_good_one():
    process = invoke_clperf(
        "baseline", "buffer.copy:size=500TiB", "host.copy:size=1", "--rounds", 1, "-o", "pass.json"
    )
    assert process.returncode == 3 and "pass.partial.json" in process.stderr
    assert api.load("pass.json").passed
    assert api.load("pass.partial.json").results[0].status == "unsupported"


def test_ctrl_c_writes_the_base_output():
    arguments = [
        "signoff",
        COPY,
        "--base-device",
        "0",
        "--rounds",
        "999",
        "--base-output",
        "b.json",
    ]
    assert run_and_interrupt(arguments) == 130
    assert api.load("b.json").runs[0].interrupted


def test_an_interrupt_while_timing_keeps_both_drivers_results():
    def stop_second_round(process, total, _):
        if total > 1 and process:
            raise KeyboardInterrupt

    with pytest.raises(api.Interrupted) as stop:
        api.signoff(COPY, baseline=api.Driver(), progress=stop_second_round)
    for file in (stop.value.baseline, stop.value.results):
        assert [result.mode for result in file.results] == ["check", "run"]


@pytest.mark.parametrize("redirection", ["/dev/stdout >> ci.log", "/dev/fd/7 7>> ci.log"])
def test_an_output_on_a_descriptor_is_appended(redirection):
    Path("ci.log").write_text("earlier\n")
    assert run_shell(f"clperf compare pass.json pass.json --markdown {redirection}").returncode == 0
    assert Path("ci.log").read_text().startswith("earlier\n## clperf: PASS")


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_rewriting_an_output_keeps_its_mode(mode):
    os.chmod("pass.json", mode)
    api.load("pass.json").save("pass.json")
    assert os.stat("pass.json").st_mode & 0o777 == mode


@pytest.mark.parametrize(
    "redirection", ["2>&1 | head -1", "2>&1 | true", ">/dev/full", "2>/dev/full", "<&- >&- 2>&-"]
)
def test_a_closed_or_full_stream_loses_no_result(redirection):
    process = run_shell(f"clperf run {COPY} --rounds 1 -o r.json {redirection}")
    assert process.returncode == 0 and "Traceback" not in process.stderr
    assert api.load("r.json").passed


def test_a_command_that_only_prints_reports_a_full_disk_but_not_a_closed_pipe():
    process = run_shell("clperf list > /dev/full")
    assert process.returncode == 2 and "No space left" in process.stderr
    process = run_shell("clperf list buffer --check | true")
    assert (process.returncode, process.stderr) == (0, "")


def test_a_failed_write_costs_no_other_output():
    process = run_clperf(
        "signoff", "--baseline", "pass.json", "-o", "/dev/full", "--markdown", "r.md"
    )
    assert process.returncode == 2 and "No space left" in process.stderr
    assert "## clperf" in Path("r.md").read_text()


@pytest.mark.parametrize("inline", ["waiver = []", "waiver = [{{{}}}]\n[[rule]]\n{}"])
def test_waivers_can_be_appended_after_an_inline_array(inline):
    waiver = "select = 'image', finding = 'crash', reason = 'x', expires = 2030-01-01"
    Path("policy.toml").write_text(inline.format(waiver, "select = 'image'\nfloor = '1GB/s'"))
    make_result_file([make_result(COPY, "wrong")]).save("fail.json")
    assert run_shell("clperf waive fail.json >> policy.toml").returncode == 0
    assert len(api.load_policy("policy.toml").waivers) == 1 + ("{" in inline)
    assert api.compare("pass.json", "fail.json", policy="policy.toml").passed


def test_a_small_report_fits_in_little_memory():
    process = run_shell(
        "ulimit -v 500000; clperf report pass.json && clperf report <(cat pass.json)"
    )
    assert (process.returncode, process.stderr) == (0, "")


def start_as_user(uid, script):
    """The imports come first, since that user may be unable to read the interpreter."""
    require_dependency(os.geteuid() == 0, "root, to run as other users")
    prelude = (
        "import os, sys, filelock, samples\n"
        "from clperf.runner.locks import lock_devices\n"
        "from clperf.model.files import require_writable\n"
        f"os.umask(0o077); os.setuid({uid})\n"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", prelude + script], env=env, text=True, **pipes)


@pytest.fixture
def shared_directory():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@pytest.mark.parametrize("mode", [0o555, 0o1777])
def test_an_output_that_cannot_be_replaced_is_refused_before_the_run(shared_directory, mode):
    (path := shared_directory / "r.json").touch()
    path.chmod(0o666)
    shared_directory.chmod(mode)
    with start_as_user(UNPRIVILEGED_UID, f"require_writable({str(path)!r})") as process:
        assert "permission denied" in process.stderr.read().lower()


def test_the_lock_excludes_other_users_only_while_it_is_held(shared_directory, monkeypatch):
    shared_directory.chmod(0o1777)
    monkeypatch.setenv("CLPERF_LOCK_DIR", str(shared_directory))
    script = "with lock_devices([samples.make_device()], 0, id): print('held', flush=True);"
    script += "sys.stdin.read()"

    def try_lock(uid):
        with start_as_user(uid, script) as process:
            return "".join(process.communicate(""))

    with start_as_user(UNPRIVILEGED_UID, script) as holder:
        assert holder.stdout.readline() == "held\n"
        assert all("is busy" in try_lock(uid) for uid in (0, UNPRIVILEGED_UID - 1))
    assert [try_lock(uid) for uid in (0, UNPRIVILEGED_UID - 1)] == ["held\n"] * 2
