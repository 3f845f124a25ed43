"""`run`, `check`, `list` and `devices` on the real driver."""

import json
import subprocess
import sys

import psutil
import pytest
from layer import make_fault_environment
from msgspec.structs import replace
from support import DEVICE, run_clperf

import clperf as api
from clperf.model.device_selection import select_devices

COPY = "buffer.copy:size=1MiB"


def test_run_writes_verified_figures_with_their_provenance(tmp_path):
    process = run_clperf(
        "run",
        COPY,
        "host.copy:size=1MiB",
        "--device",
        DEVICE,
        "--rounds",
        2,
        "-o",
        tmp_path / "r.json",
    )
    assert process.returncode == 0 and "GB/s" in process.stdout
    file = json.loads((tmp_path / "r.json").read_text())
    copy = file["results"][0]
    assert (file["format"], copy["id"], copy["status"]) == (1, COPY, "pass")
    assert copy["bytes_per_second"] == pytest.approx(2**20 / copy["seconds"])
    assert len(copy["wall"]) == len(copy["event"]) == 2
    # Both objects of every command. Each process warms up with a batch of 2 on each queue, and the
    # first repeats a command.
    command_count = sum(map(len, copy["wall"] + copy["event"])) + 2 * 2 * 2 + 1
    assert copy["bytes_verified"] == 2 * 2**20 * command_count
    assert "libpocl" in file["runs"][0]["devices"][0]["library"]


def test_every_kind_of_timed_case_gets_a_rate():
    selectors = [
        f"buffer.{name}:size=64KiB" for name in ("write", "read", "fill", "map", "kernel", "duplex")
    ]
    selectors += [
        f"image.{name}:image=2d.40x30"
        for name in ("write", "read", "fill", "map", "to_buffer", "from_buffer", "kernel_write")
    ]
    selectors += ["buffer.copy:size=64KiB,memory=svm", "buffer.copy:size=64KiB,queues=2,cache=warm"]
    file = api.run(*selectors, "host:size=64KiB", device=DEVICE, rounds=1)
    assert file.passed and all(result.bytes_per_second for result in file.results)


def test_a_copy_between_two_devices():
    env = {"POCL_DEVICES": "cpu cpu"}
    second = api.devices(env)[1]
    file = api.check("buffer.peer", device=second.key, env=env)
    assert file.passed and {result.status for result in file.results} == {"pass"}


def test_a_discrete_device_verifies_its_primer_too():
    env = make_fault_environment("discrete", "copy_buffer_skip_warm")
    [result] = api.run(COPY, device=DEVICE, rounds=1, env=env).results
    assert (result.status, result.bytes_per_second) == ("wrong", None)


def test_a_case_too_large_is_unsupported_with_the_numbers():
    process = run_clperf("run", "buffer.copy:size=500TiB", "--device", DEVICE)
    assert process.returncode == 3 and "largest allocation" in process.stdout
    [result] = api.check("host.copy:size=500TiB", device=DEVICE).results
    assert result.status == "unsupported" and "needs 1100 TB of" in result.reason


def test_no_device_says_what_to_install():
    process = run_clperf("run", env=make_fault_environment("no_devices"))
    assert process.returncode == 3 and "install" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chek"], "'check'"),
        (["run", "--devise", "0"], "--device"),
        (["run", COPY, "--device", "nonesuch"], "unknown device"),
        (["run", COPY, "--device", "77"], "matches no devices"),
        (["run", "--profile", "quik"], "'quick'"),
        (["run", "--rounds", "0"], "rounds"),
        (["run", "--timeout", "nan"], "timeout"),
        (["list", "--shard", "0/2"], "from 1"),
        (["check", "--cases", "absent.txt"], "absent.txt"),
        (["run", "-o", "absent/r.json"], "does not exist"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(arguments, message):
    process = run_clperf(*arguments)
    assert process.returncode == 2 and message in process.stderr and process.stderr.count("\n") == 1


def test_an_output_may_not_replace_an_input(tmp_path):
    (cases := tmp_path / "cases.txt").write_text(COPY)
    assert run_clperf("check", "--cases", cases, "-o", cases).returncode == 2
    assert cases.read_text() == COPY


def test_devices_and_the_choice_among_them(tmp_path):
    assert run_clperf("devices", "-o", tmp_path / "d.json").returncode == 0
    listed = json.loads((tmp_path / "d.json").read_text())["devices"]
    assert any(
        "rgba.float" in device["formats"] and "mip levels" in device["lacks"] for device in listed
    )
    cpu = replace(select_devices(api.devices(), DEVICE)[0], index=0)
    small = replace(cpu, index=1, key="Small GPU", type="gpu", compute_units=8, uuid="ab-cd")
    big = replace(small, index=2, key="Big GPU", compute_units=100, uuid=None)
    for selector, chosen in (
        (None, big),
        ("CPU", cpu),
        (1, small),
        ("GPU-ABCD", small),
        ("big g", big),
    ):
        assert select_devices([cpu, small, big], selector) == [chosen]


def test_a_script_needs_no_main_guard_and_loads_no_driver(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys, clperf\nassert clperf.check({COPY!r}, device={DEVICE!r}).passed\n"
        "assert not {'pyopencl', 'numpy'} & sys.modules.keys()\n"
    )
    assert subprocess.run([sys.executable, script]).returncode == 0


def test_corruption_of_a_shared_source_is_attributed_to_the_copy_that_did_it():
    start = "image.copy:format=rgba.unorm_int8,src=2d.64x64,dst=2d.64x64,from=0x0x0,to=0x0x0"
    cases = [f"{start},region={size}x{size}x1" for size in (9, 20, 64)]
    together = api.check(
        cases=cases, device=DEVICE, env=make_fault_environment("copy_image_damages_source")
    )
    alone = [
        api.check(case, device=DEVICE, env=make_fault_environment("copy_image_damages_source"))
        for case in cases
    ]
    assert [result.cause for result in together.results] == [
        file.results[0].cause for file in alone
    ]
    assert not together.passed


def test_a_failure_that_does_not_come_back_is_still_reported():
    cases = [f"buffer.copy:size={4096 + n}" for n in range(8)]
    file = api.check(
        cases=cases, device=DEVICE, env=make_fault_environment("copy_buffer_flip_one_in_seven")
    )
    [failed] = [result for result in file.results if result.failed]
    assert "passed when run again alone" in failed.reason


def test_no_worker_starts_without_a_case(private_workers):
    worker_counts = []

    def count_workers(*_):
        worker_counts.append(len(psutil.Process().children()))

    idle_count = len(psutil.Process().children())
    assert api.check(COPY, jobs=12, progress=count_workers).passed
    assert worker_counts == [idle_count + 1]
