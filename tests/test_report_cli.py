"""`clperf report` on result files, and on what a real driver did."""

import csv
import shlex
from xml.etree import ElementTree

import pytest
from samples import MiB, make_result, make_result_file, make_timed_result
from support import DEVICE, invoke_clperf, run_clperf

COPY = "buffer.copy:size=1MiB"


@pytest.fixture
def input_directory(tmp_path):
    make_result_file([make_timed_result(COPY, MiB, 10e9, processes=5)]).save(tmp_path / "old.json")
    make_result_file([make_timed_result(COPY, MiB, 5e9, processes=5)]).save(tmp_path / "new.json")
    make_result_file([make_result("buffer.fill:size=7", "wrong")]).save(tmp_path / "check.json")
    return tmp_path


def run_report(input_directory, arguments):
    return invoke_clperf("report", *arguments.split(), cwd=input_directory)


def read_files(input_directory):
    return {path.name: path.read_bytes() for path in input_directory.iterdir()}


def test_it_writes_every_format_at_once_and_exits_0_on_a_failure(input_directory):
    outputs = "--html r.html --markdown r.md --csv r.csv --junit r.xml --prometheus r.prom"
    process = run_report(input_directory, f"new.json check.json --baseline old.json {outputs}")
    assert (process.returncode, process.stdout) == (0, ""), process.stderr
    assert b"<h1>FAIL</h1>" in read_files(input_directory)["r.html"]
    assert b"slower than the baseline" in read_files(input_directory)["r.md"]
    assert b"clperf_" in read_files(input_directory)["r.prom"]
    assert ElementTree.parse(input_directory / "r.xml").getroot().get("failures") == "2"
    with open(input_directory / "r.csv", encoding="utf-8", newline="") as file:
        assert [row["change"] for row in csv.DictReader(file)] == ["", "slower"]


def test_with_no_option_it_shows_the_report_and_honours_the_policy(input_directory):
    (input_directory / "policy.toml").write_text(
        '[[rule]]\nselect = ["buffer.copy"]\nfloor = "6GB/s"\n'
    )
    assert run_report(input_directory, "new.json").stdout.splitlines()[-1].startswith("PASS")
    process = run_report(input_directory, "new.json --policy policy.toml")
    assert process.returncode == 0, process.stderr
    assert "FAILED buffer.copy: below the floor" in process.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("new.json --csv r.csv --html ./new.json", "would overwrite an input"),
        ("new.json --html link", "would overwrite an input"),
        ("new.json --baseline old.json --html old.json", "would overwrite an input"),
        ("new.json --html r --csv r", "would overwrite the file of"),
        ("new.json --csv r.csv --html nowhere/r.html", "does not exist"),
        ("new.json absent.json --html r.html", "absent.json"),
        ("new.json old.json --html r.html", "conflict"),
        ("new.json --commit abc", "--asv"),
    ],
)
def test_bad_usage_is_one_line_and_changes_nothing(input_directory, arguments, cause):
    (input_directory / "link").symlink_to("new.json")
    before = read_files(input_directory)
    process = run_report(input_directory, arguments)
    assert process.returncode == 2
    (line,) = process.stderr.splitlines()
    assert cause in line
    assert read_files(input_directory) == before


def test_the_printed_command_reproduces_a_real_failure():
    from layer import make_fault_environment

    env = make_fault_environment("copy_buffer_flip")
    sizes = [f"buffer.copy:size={size}KiB" for size in (64, 4, 16)]
    output = invoke_clperf("check", *sizes, "--device", DEVICE, "--seed", 5, env=env).stdout
    assert output.count("FAILED buffer.copy: wrong data") == 1
    command = next(line for line in output.splitlines() if line.startswith("  $ clperf check"))
    arguments = shlex.split(command)[2:]
    again = run_clperf(*arguments, env=env)
    assert again.returncode == 1
    assert command in again.stdout
    assert invoke_clperf(*arguments).returncode == 0
