"""`clperf shrink`: the search, and the programs that it writes, on real and faulty drivers."""

import ast
import json
import os
import re
import subprocess
import sys

import pytest
from layer import make_fault_environment
from msgspec.structs import replace
from support import DEVICE, invoke_clperf

from clperf import CannotRun, UsageError, check
from clperf.reduce.reductions import Space
from clperf.reduce.shrink import shrink
from clperf.reproducer.contents import TooMuchDataError
from clperf.reproducer.python import write_python_program
from clperf.reproducer.script import Subject
from clperf.suites import SUITES

TWO_DEVICES = {"POCL_DEVICES": "cpu basic"}
RGBA8 = "format=rgba.unorm_int8"
PART = f"{RGBA8},image=2d.9x7,at=2x1,region=5x4"
VOLUME = f"{RGBA8},image=3d.9x8x6,at=1x1x1,region=3x2x2"
FLOATS = "image.copy:format=rgba.float,src=2d.32x8,dst=2d.32x8,from=0,to=0,region=32x8"

# A case of every suite, with a fault that it meets.
CASES = {
    "buffer.write:size=99,host=pageable,offset=3": "write_buffer_late",
    "buffer.write:size=99,host=readonly,align=1": "write_buffer_read_only_host",
    "buffer.write:size=64,host=pinned,sub=4KiB,memory=copy_host": "sub_buffer_at_zero",
    "buffer.read:size=99,host=pageable,align=1,memory=use_host": "read_buffer_overrun",
    "buffer.read:size=99,host=pinned": "read_buffer_early",
    "buffer.copy:size=99,dst_offset=100,same=yes,queues=2": "copy_buffer_same_object",
    "buffer.fill:size=256,pattern=128,offset=128,event=no": "fill_buffer_long_pattern",
    "buffer.map:size=99,mode=write,offset=5,blocking=no": "map_buffer_write_is_invalidate",
    "buffer.map:size=99,mode=read_write,offset=5": "map_buffer_offset_ignored",
    "buffer.rect:op=read,from=0,to=2x1,region=5x3x2,src_pitch=8x0,dst_pitch=9x36": "read_rect_gap",
    "buffer.kernel:size=4KiB,width=uint4": "kernel_copy_flip",
    "buffer.duplex:size=99,host=pageable": "write_buffer_not_blocking",
    "buffer.peer:size=99": "copy_buffer_flip",
    f"image.write:{PART},host=pageable,host_pad=3x0": "write_image_pitch_ignored",
    f"image.read:{PART},host=pageable,memory=use_host,pad=3x0": "host_image_pitch_ignored",
    FLOATS: "copy_image_negative_zero_lost",
    f"image.fill:{VOLUME},levels=3,level=1,upload=map": "mip_fill_fourth_slot_ignored",
    f"image.map:{VOLUME},mode=invalidate": "unmap_image_invalidate",
    f"image.map:{PART},mode=read": "map_image_packed_pitch",
    f"image.to_buffer:{VOLUME},offset=2,tail=2": "to_buffer_offset_ignored",
    f"image.from_buffer:{PART}": "from_buffer_damages_source",
    f"image.kernel_write:{PART}": "kernel_write_truncates",
    f"image.kernel_read:{PART}": "kernel_read_divisor_256",
    f"image.info:{RGBA8},image=2d.9x7,query=depth": "info_silent",
    f"image.info:{RGBA8},image=2d.9x7,query=error_unknown": "info_unknown_accepted",
}
# The layer has no faults for these.
OTHERS = (
    "buffer.write:size=99,host=pageable,offset=3,memory=svm",
    "buffer.copy:size=99,src_offset=1,dst_offset=2,memory=svm,bystanders=1",
    "buffer.fill:size=96,offset=4,tail=3,memory=svm",
    "buffer.map:size=99,mode=write,offset=3,memory=svm",
    "buffer.migrate:size=300,path=to_host",
    f"image.info:{RGBA8},image=1dbuffer.9,query=buffer",
    f"image.info:{RGBA8},image=1d.9,query=format",
)


def run_python(*args, env=None):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True
    )


# Importing NumPy and PyOpenCL takes longer than a program does, so the children share that.
FORK_PROGRAMS = """
import json, os, runpy, sys, numpy, pyopencl
jobs, sys.argv[1:], sys.modules["clperf"] = json.loads(sys.argv[1]), [], None
for paths, env in jobs:
    if not os.fork():
        os.environ |= env
        os.dup2(1, 2)
        for path in paths:
            runpy.run_path(path, run_name="__main__")
        os._exit(0)
    print(f"exit status {os.waitstatus_to_exitcode(os.wait()[1])}", flush=True)
"""


def run_python_programs(*jobs):
    """The exit status and the output of each (paths, env). Its programs run in one process."""
    process = run_python("-c", FORK_PROGRAMS, json.dumps(jobs, default=str))
    assert process.returncode == 0, process
    matches = re.findall(r"(.*?)exit status (-?\d+)\n", process.stdout, re.DOTALL)
    return [(int(status), output) for output, status in matches]


@pytest.fixture(scope="module")
def checked():
    cases = [*CASES, *OTHERS]
    file = check(cases=cases, device=DEVICE, env=make_fault_environment(mips=True) | TWO_DEVICES)
    assert [result.reason for result in file.results] == [None] * len(cases)
    return dict(zip(cases, file.results, strict=True)), file.runs[0].devices[0]


@pytest.fixture
def program(checked, tmp_path):
    def write_case_program(case, **changes):
        results, device = checked
        path = tmp_path / f"program{len(list(tmp_path.iterdir()))}.py"
        path.write_text(
            write_python_program(Subject(results[case], replace(device, **changes), 1, 60))
        )
        return path

    return write_case_program


def test_every_suite_is_covered():
    expected = {name for name in SUITES if name.startswith(("buffer.", "image."))}
    assert {case.partition(":")[0] for case in (*CASES, *OTHERS)} == expected


def test_programs_pass_on_a_right_driver_without_clperf(program):
    paths = [program(case) for case in (*CASES, *OTHERS)]
    paths += [program(case, shared_memory=False) for case in CASES if case.startswith("image")]
    allowed_deviations = "copy_image_nan_payload", "copy_image_denormal_flush"
    env = make_fault_environment(*allowed_deviations, mips=True) | TWO_DEVICES
    [(status, output)] = run_python_programs((paths, env))
    assert (status, output.count("PASS")) == (0, len(paths)), output


def test_programs_fail_on_a_faulty_driver(program):
    outcomes = run_python_programs(
        *(
            ([program(case)], make_fault_environment(fault, mips=True) | TWO_DEVICES)
            for case, fault in CASES.items()
        )
    )
    for fault, (status, output) in zip(CASES.values(), outcomes, strict=True):
        assert status == 1 and re.search("FAIL: .*expected.*actual", output), (fault, output)


def test_a_program_takes_a_device_name(program, checked):
    assert run_python(program(FLOATS, name="gone"), checked[1].name[-5:].upper()).returncode == 0


def test_a_program_runs_only_on_its_own_device_and_platform(program, checked):
    *others, without_layer = run_python_programs(
        ([program(FLOATS, platform="Other OpenCL")], {}),
        ([program(FLOATS, name=checked[1].name[-5:])], {}),
        ([program(FLOATS)], {"OPENCL_LAYERS": "absent.so"}),
    )
    for status, output in others:
        assert status == 2 and output.startswith("Cannot run: no such device")
    assert without_layer[0] == 2


def test_text_from_the_driver_stays_text(checked):
    results, device = checked
    text = '"""\'\nraise SystemExit(7) # \\ {{ 1 }} \x1b[2J\u202e' * 3
    result = replace(results[FLOATS], status="crash", reason=text)
    source = write_python_program(
        Subject(result, replace(device, name=text, driver_version=text), 1, 60)
    )
    assert source.replace("\n", "").isprintable()
    names = {"__name__": "imported"}
    exec(source, names)
    assert names["DEVICE"] == names["DRIVER"] == text
    assert names["ORIGINAL_FAILURE"].split() == text.split()


def test_a_program_makes_the_objects_that_the_worker_made(checked):
    results, device = checked
    case = "image.fill:format=rgx.unorm_int8,image=2d.5x1,at=0x0x0,region=5x1x1"
    parameters = {"access": "read_only", "pixel_size": 2}
    source = write_python_program(
        Subject(replace(results[FLOATS], id=case), device, 1, 60, parameters)
    )
    assert "flags=CL_MEM_READ_ONLY" in source and "CL_RGx, CL_UNORM_INT8" in source
    assert 'check_bytes("dst", contents, dst_expected, 0, 10)' in source
    process = run_python(
        "-m", "clperf.worker.parameters", device.index, results[FLOATS].id, env=TWO_DEVICES
    )
    assert '"src_access":"read_write"' in process.stdout and '"pixel_size":16' in process.stdout


def test_a_program_too_large_to_read_is_refused(checked):
    results, device = checked
    case = f"image.kernel_read:{RGBA8},image=2d.1024x512,at=0x0x0,region=1024x512x1"
    with pytest.raises(TooMuchDataError):
        write_python_program(Subject(replace(results[FLOATS], id=case), device, 1, 60))


def test_simpler_cases_are_legal_and_lead_to_the_simplest(checked):
    for result in checked[0].values():
        space = Space(result.id)
        for case in (simpler := list(space.list_simpler_cases(result.id, []))):
            assert space.format_case_id(space.to_point(case)) == case
        costs = [space.cost(case) for case in (*simpler, result.id)]
        assert costs == sorted(costs) and simpler


def test_the_command_finds_the_smallest_case_and_keeps_old_files(tmp_path):
    (old := tmp_path / "repro_image_copy.py").write_text("mine")
    case = (
        "image.copy:format=bgra.unorm_int8,src=3d.40x20x3,dst=2darray.30x20x2,from=5x2x1,to=1x3x0,"
        "region=9x7x2,src_memory=use_host,src_pad=3x1,event=no"
    )
    env = make_fault_environment("copy_image_shifted")
    process = invoke_clperf("shrink", case, "--device", DEVICE, env=env, cwd=tmp_path)
    assert process.returncode == 1, process
    smallest = f"image.copy:{RGBA8},src=2d.2x1,dst=2d.1x1,from=1x0x0,to=0x0x0,region=1x1x1"
    assert f"  {smallest}\n  wrong: came from source (x−1, y)" in process.stdout
    for suffix in ("c", "py"):
        assert (
            f"Wrote repro_image_copy_2.{suffix}\nRun on this device, it says: FAIL: dst"
            in process.stdout
        )
    assert len((tmp_path / "repro_image_copy_2.c").read_text().splitlines()) < 100
    report = dict(re.findall(r"^(\w[\w ]*): +(.*)", process.stdout.partition("tracker:")[2], re.M))
    assert "Portable Computing Language" in report["Driver"] and "origins" in report["Rule"]
    assert report["Call"].startswith("clEnqueueCopyImage(queue, src, dst, (size_t[]){1, 0, 0}, ")
    assert report["Input"] == "fd 6d 49 ac in src"
    assert report["Expected"] == "fd 6d 49 ac at pixel (0, 0, 0) of dst"
    assert report["Actual"].startswith("e6 c3 a5 82") and "LAYER" in process.stdout
    assert old.read_text() == "mine"
    source = (tmp_path / "repro_image_copy_2.py").read_text()
    assert smallest in ast.get_docstring(ast.parse(source))


def test_the_search_finds_a_threshold():
    env = make_fault_environment("copy_buffer_repeats")
    shrunk = shrink("buffer.copy:size=300001,tail=9", device=DEVICE, env=env)
    # Six bytes are the fewest that can be traced to where they came from.
    assert shrunk.smallest.id == "buffer.copy:size=65542"


@pytest.mark.parametrize(
    ("fault", "status", "expected_text"),
    [("copy_buffer_exit", "crash", "ended with status"), ("copy_buffer_hang", "timeout", "hung")],
)
def test_crashes_and_hangs_shrink(fault, status, expected_text):
    case = "buffer.copy:size=5000,src_offset=7,memory=use_host,event=no"
    shrunk = shrink(
        case,
        device=DEVICE,
        env=make_fault_environment(fault),
        timeout=1 if status == "timeout" else 60,
    )
    assert (shrunk.smallest.id, shrunk.smallest.status) == ("buffer.copy:size=1", status)
    assert expected_text in shrunk.confirmation and expected_text in shrunk.c_confirmation


def test_the_search_keeps_to_its_limit_and_needs_no_compiler(monkeypatch):
    case, env = "buffer.copy:size=5000", make_fault_environment("copy_buffer_flip")
    monkeypatch.setenv("CC", "absent-compiler")
    shrunk = shrink(case, device=DEVICE, env=env, limit=1e-9)
    assert shrunk.smallest.id == case and shrunk.confirmation
    assert "stopped at its limit" in shrunk.remarks[0]
    assert "absent-compiler is not installed" in shrunk.remarks[1]
    assert shrunk.c_program and not shrunk.c_confirmation


def test_a_passing_case_has_a_program_only_on_request(tmp_path):
    command = "shrink", "buffer.copy:size=64", "--device", DEVICE
    process = invoke_clperf(*command, cwd=tmp_path)
    assert (
        process.returncode == 0 and "passes" in process.stdout and "intermittent" in process.stdout
    )
    assert not list(tmp_path.iterdir())
    for name, text in ("a.py", '"clEnqueueCopyBuffer"'), ("a.c", "CHECK(clEnqueueCopyBuffer("):
        assert invoke_clperf(*command, "--no-shrink", "-o", tmp_path / name).returncode == 0
        assert text in (tmp_path / name).read_text()
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failure_that_needs_repeats_is_no_pass():
    shrunk = shrink(
        "buffer.copy:size=64", device=DEVICE, env=make_fault_environment("copy_buffer_skip_warm")
    )
    assert shrunk.smallest.failed and shrunk.program is None
    assert "clperf run" in shrunk.remarks[0]


def test_a_sequence_that_passes_at_first_is_repeated():
    env = make_fault_environment("copy_buffer_flip_one_in_seven")
    options = {"device": DEVICE, "env": env, "jobs": 1}
    cases = [f"sequence.buffer:seed={n},actions=1,size=512" for n in range(30)]
    case = next(r.id for r in check(cases=cases, repeat=8, **options).results if r.failed)
    assert not check(case, **options).results[0].failed
    shrunk = shrink(case, search=False, device=DEVICE, env=env)
    assert shrunk.smallest.is_intermittent and shrunk.c_confirmation
    assert "round < 100" in shrunk.c_program


def test_what_cannot_be_shrunk_is_refused():
    with pytest.raises(CannotRun, match="cl_khr_mipmap_image"):
        shrink(f"image.fill:{VOLUME},levels=2", device=DEVICE)
    for case, options, message in (
        ("host.copy:size=64", {}, "not host.copy"),
        ("buffer.copy", {}, "give one ID"),
        ("buffer.copy:size=64", {"device": "all"}, "one device"),
        ("buffer.copy:size=64", {"limit": float("nan")}, "positive"),
    ):
        with pytest.raises(UsageError, match=message):
            shrink(case, **options)
