"""The C programs of `shrink`, and sequence, invalid, leak and GL cases in both languages."""

import ctypes
import os
import re
import shutil
from itertools import count, islice

import numpy as np
import pytest
import test_readings
from layer import make_fault_environment
from msgspec.structs import replace
from support import DEVICE, require_dependency
from test_shrink import CASES, FLOATS, OTHERS, RGBA8, TWO_DEVICES, run_python_programs

import clperf
from clperf._ext.pattern import make_pattern
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.formats import FORMATS
from clperf.model.geometry import make_linear_box
from clperf.model.objects import Image
from clperf.model.operations import Map
from clperf.model.results import Mismatch
from clperf.oracle.state import get_codec, render_box
from clperf.reproducer.c import write_c_program
from clperf.reproducer.confirmation import list_candidates
from clperf.reproducer.excerpts import list_allowed_ranges
from clperf.reproducer.execution import compile_c_program, run_executable, run_python_program
from clperf.reproducer.python import write_python_program
from clperf.reproducer.script import Subject

TIMEOUT = 30
GL_IMAGE = f"{RGBA8},image=2d.5x5,at=1x2x0,region=3x2x1"
# With the fault that each meets.
GL_CASES = {
    f"gl.shared_image:direction=to_gl,{GL_IMAGE},target=renderbuffer": "gl_stale_release",
    f"gl.shared_image:direction=to_cl,{GL_IMAGE},samples=4,via=kernel": "gl_sample_repeated",
    f"gl.info:{RGBA8},image=3d.5x5x2,query=texture_target": "gl_wrong_target",
}


@pytest.fixture(scope="module")
def subject():
    """A program depends on its result only for the ID and the failure."""
    require_dependency(shutil.which("cc"), "a C compiler")
    file = clperf.check(cases=["buffer.copy:size=1"], device=DEVICE, env=TWO_DEVICES)
    return Subject(file.results[0], file.runs[0].devices[0], 1, TIMEOUT)


def with_case(subject, case, **changes):
    return replace(subject, result=replace(subject.result, id=case, **changes))


@pytest.fixture
def build_program(tmp_path):
    """Compiles a source without warnings. Returns a function from faults to an outcome."""
    numbers = count()

    def compile_source(source):
        compile_c_program(source, path := tmp_path / f"program{next(numbers)}", "-Wall", "-Werror")

        def run_program(*faults, arguments=()):
            env = make_fault_environment(*faults, mips=True) | TWO_DEVICES
            return run_executable(path, env, TIMEOUT, *arguments)

        return run_program

    return compile_source


@pytest.mark.parametrize(("case", "fault"), CASES.items(), ids=CASES.values())
def test_program_fails_only_with_its_fault(subject, build_program, case, fault):
    run_program = build_program(write_c_program(with_case(subject, case)))
    assert run_program("copy_image_nan_payload", "copy_image_denormal_flush").stdout == "PASS\n"
    assert re.search("expected.*actual", run_program(fault).failure_line)


def test_program_passes_on_other_memory_and_queries(subject, build_program):
    for case in OTHERS[3:]:
        assert build_program(write_c_program(with_case(subject, case)))().status == 0, case


@pytest.mark.parametrize("beyond", test_readings.BEYOND[::3], ids=lambda beyond: beyond.fault)
def test_program_accepts_other_readings_and_no_more(subject, build_program, beyond):
    run_program = build_program(write_c_program(with_case(subject, beyond.case)))
    assert run_program(*beyond.reading).status == 0
    assert run_program(*beyond.reading, beyond.fault).failure_line


def test_program_accepts_a_refused_rect_that_changes_nothing(subject, build_program):
    run_program = build_program(write_c_program(with_case(subject, test_readings.SHORT_RECT)))
    assert run_program("rect_partial_slice_refused").status == 0
    assert run_program("rect_refused_after_write").failure_line


@pytest.mark.parametrize(
    "selector",
    [
        "sequence.buffer:threads=yes,callbacks=yes,user_events=yes,host_memory=yes,lifetimes=no",
        "sequence.buffer:command_buffers=yes,rects=yes,fills=yes,host_pointers=yes,lifetimes=no",
        "sequence.image:kind=2darray,maps=yes,fills=yes,lifetimes=yes",
        "sequence.usm:memory=usm_shared,migration=yes,out_of_order=yes",
    ],
)
def test_sequence_passes_in_both_languages(subject, build_program, selector):
    name, _, features = selector.partition(":")
    sequence = with_case(subject, f"{name}:seed=3,actions=ffffff,{features}")
    assert build_program(write_c_program(sequence))().stdout == "PASS\n"
    assert run_python_program(write_python_program(sequence), TWO_DEVICES, TIMEOUT).status == 0


@pytest.mark.parametrize(("case", "fault"), GL_CASES.items(), ids=GL_CASES.values())
def test_gl_program_fails_only_with_its_fault(subject, build_program, case, fault):
    require_dependency(os.path.exists("/usr/include/EGL/egl.h"), "the EGL headers")
    run_program = build_program(write_c_program(with_case(subject, case)))
    assert run_program("gl", "gl_bgra").status == 0
    assert run_program("gl", fault).failure_line
    assert run_program("gl", "gl_egl_refused").status == 2


def test_gl_program_in_python_accepts_either_channel_order(subject):
    source = write_python_program(with_case(subject, next(iter(GL_CASES))))
    env = make_fault_environment("gl", "gl_bgra") | TWO_DEVICES
    assert run_python_program(source, env, TIMEOUT).status == 0


def test_shrunk_gl_program_is_short_and_for_one_channel_order(build_program):
    require_dependency(os.path.exists("/usr/include/EGL/egl.h"), "the EGL headers")
    case = f"gl.shared_image:direction=to_gl,{RGBA8},image=2d.1x1,at=0x0x0,region=1x1x1"
    env = make_fault_environment("gl", "gl_bgra", "gl_stale_release") | TWO_DEVICES
    shrunk = clperf.shrink(case, search=False, device=DEVICE, env=env)
    assert "channel" in shrunk.c_confirmation and "channel" in shrunk.confirmation
    assert len(shrunk.c_program.splitlines()) < 120, shrunk.c_program
    run_program = build_program(shrunk.c_program)
    assert (run_program("gl", "gl_bgra").status, run_program("gl").status) == (0, 2)


def list_sequences_with(subject, feature, predicate, case_count):
    """Each has one action, and an operation that satisfies `predicate`."""
    cases = (f"sequence.buffer:seed={n},actions=1,size=512,{feature}=yes" for n in count())
    programs = ((case, with_case(subject, case).build_program()) for case in cases)
    matches = (case for case, program in programs if any(map(predicate, program.operations)))
    return list(islice(matches, case_count))


def is_write_map(operation):
    return isinstance(operation, Map) and operation.mapping.mode == "write"


@pytest.mark.parametrize(
    ("feature", "attribute", "fault"),
    [
        ("command_buffers", "recording", "command_buffer_runs_once"),
        ("threads", "thread", "copy_buffer_flip"),
    ],
)
def test_trace_is_short_and_fails_only_with_its_fault(
    subject, build_program, feature, attribute, fault
):
    env = make_fault_environment(fault) | TWO_DEVICES
    cases = list_sequences_with(subject, feature, lambda item: getattr(item, attribute, None), 10)
    results = clperf.check(cases=cases, device=DEVICE, jobs=1, env=env).results
    subjects = (replace(subject, result=result) for result in results if result.mismatch)
    sources = (write_c_program(list_candidates(failing)[0]) for failing in subjects)
    source = min(sources, key=len)
    assert len(source.splitlines()) < 120, source
    run_program = build_program(source)
    assert run_program().stdout == "PASS\n" and run_program(fault).failure_line


def make_trace_subject(subject, case):
    """As if the last pixel or byte of the last write were wrong."""
    program = with_case(subject, case).build_program()
    states = subject.make_oracle(program).compute_expected(program).states.values()
    writes = ((state.allocation, write) for state in states for write in state.writes)
    allocation, write = max(writes, key=lambda pair: pair[1].operation_index)
    unit, first, size = "byte", (write.box.end - 1 - allocation.start, 0, 0), 1
    if allocation.format:
        frame = allocation.get_box(write.level) if isinstance(allocation, Image) else write.box
        unit, size = "pixel", allocation.format.size
        x, y, z = frame.get_position(write.box.end - size)
        first = x // size, y, z
    mismatch = Mismatch(
        object=allocation.name,
        unit=unit,
        level=write.level,
        first=first,
        expected="",
        actual="a5" * size,
        count=1,
        low=first,
        high=first,
        extent=(allocation.size, 1, 1),
        diagnosis="",
    )
    failure = Failure(FailureCode.MAP_CONTENTS)  # Each map is then checked too.
    failing = with_case(subject, case, status="wrong", failure=failure, mismatch=mismatch)
    return replace(failing, detail="trace")


def test_traces_pass_on_a_right_driver_and_need_their_source_bytes(subject, tmp_path):
    verbs = "buffer.rect", "buffer.copy", "image.copy", "image.to_", "image.from_", "image.kernel"
    cases = [case for case in CASES if case.startswith(verbs)]
    cases += [f"sequence.buffer:seed={n},actions=ff,size=512,sub_buffers=yes" for n in range(5)]
    cases += list_sequences_with(subject, "maps", is_write_map, 5)
    paths, jobs = [], []
    for index, case in enumerate(cases):
        source = write_python_program(make_trace_subject(subject, case))
        paths.append(path := tmp_path / f"trace{index}.py")
        path.write_text(source)
        if index < 3:
            zeroed = re.sub(r"(?m)^    (view_bytes\(.* = 0x..|memcpy\(.*pixel.*)$", "", source)
            (path := tmp_path / f"zeroed{index}.py").write_text(zeroed)
            jobs.append(([path], TWO_DEVICES))
    (status, output), *outcomes = run_python_programs((paths, TWO_DEVICES), *jobs)
    assert (status, output.count("PASS")) == (0, len(cases)), output
    assert [status for status, _ in outcomes] == [1, 1, 1], outcomes


SHORT_SEQUENCES = [f"sequence.buffer:seed={n},actions=7,size=512,migration=yes" for n in range(30)]


@pytest.mark.parametrize(
    ("cases", "fault", "max_line_count", "expected_text"),
    [
        (["invalid.overlap:command=copy_buffer"], "copy_overlap_accepted", 50, "COPY_OVERLAP"),
        (SHORT_SEQUENCES, "migration_from_host_loses_data", 120, "byte"),
        ([FLOATS], "copy_image_negative_zero_lost", 120, "channel"),
        (["leak.command:command=marker"], "event_leaks", 120, "bytes an iteration"),
    ],
    ids=("refusal", "wrong_data", "excerpt", "leak"),
)
def test_shrunk_program_is_short(build_program, cases, fault, max_line_count, expected_text):
    options = {"device": DEVICE, "env": make_fault_environment(fault) | TWO_DEVICES}
    results = clperf.check(*cases, jobs=1, **options).results
    case = next(result.id for result in results if result.failed)
    shrunk = clperf.shrink(case, search=cases is SHORT_SEQUENCES, **options)
    assert expected_text in shrunk.c_confirmation and expected_text in shrunk.confirmation
    assert len(shrunk.c_program.splitlines()) < max_line_count, shrunk.c_program
    assert build_program(shrunk.c_program)().stdout == "PASS\n"


def test_crash_report_has_the_call_and_a_backtrace(build_program):
    require_dependency(shutil.which("gdb"), "gdb")  # The fault resets the signal's handler.
    env = make_fault_environment("copy_buffer_crash") | TWO_DEVICES
    shrunk = clperf.shrink("buffer.copy:size=1", search=False, device=DEVICE, env=env)
    assert "clEnqueueCopyBuffer(queue, src, dst, 0, 0, 1, " in shrunk.bug_report
    assert env["OPENCL_LAYERS"] in shrunk.bug_report.partition("Backtrace:")[2]
    assert "clEnqueueWriteBuffer" not in shrunk.c_program
    assert build_program(shrunk.c_program)().stdout == "PASS\n"


def test_text_from_the_driver_stays_text(subject, build_program):
    text = '*/ "\\\n#error ??/ %n {{ 1 }} \x1b[2J\u202e'
    failure = Failure(FailureCode.SIGNAL, error=text)
    crash = with_case(subject, FLOATS, status="crash", reason=text, failure=failure)
    source = write_c_program(replace(crash, device=replace(subject.device, name=text)))
    assert source.isascii() and source.replace("\n", "").isprintable()
    run_program = build_program(source)
    assert run_program() == (2, "", "Cannot run: no such device\n")
    assert run_program(arguments=[subject.device.name[-5:]]).status == 0


def test_program_runs_only_on_its_own_platform(subject, build_program):
    other = replace(subject, device=replace(subject.device, platform="Other OpenCL"))
    assert build_program(write_c_program(other))().status == 2


def load_helpers(subject, directory):
    """Those of the C program and of the Python one, with the pixel format in each one's form."""
    source, names = write_c_program(subject), {"__name__": "imported"}
    exec(write_python_program(subject), names)
    compile_c_program(source, directory / "helpers.so", "-shared", "-fPIC", "-Dstatic=")
    return ctypes.CDLL(directory / "helpers.so"), names


def test_programs_make_the_same_data_as_clperf(subject, tmp_path):
    library, names = load_helpers(with_case(subject, FLOATS), tmp_path)
    library.make_pattern.restype = ctypes.c_void_p
    library.make_pattern.argtypes = (*[ctypes.c_uint64] * 3, ctypes.c_int)
    specials = np.frombuffer(FORMATS["r.float"].specials, np.uint64)
    for size, key in (1, 0), (1001, 0xFEDCBA9876543210), ((16 << 20) + 5, 2**64 - 1):
        expected = render_box(make_pattern(size, key, specials.tobytes()), make_linear_box(size))
        for function in (library.make_pattern, names["make_pattern"]):
            address = function(size, key, specials.ctypes.data, len(specials))
            assert ctypes.string_at(address, size) == expected.tobytes()


def is_in_allowed_ranges(format, actual, low, high):
    value = int.from_bytes(actual, "little")
    return all(
        any(
            (value >> channel.shift) % (1 << channel.bits) in values
            for values in list_allowed_ranges(format, channel, low, high)
        )
        for channel in format.channels
    )


@pytest.mark.parametrize(
    "name",
    [
        *("r.float", "r.half_float", "r.snorm_int8", "r.signed_int16", "r.unsigned_int32"),
        *("r.unorm_int10x6", "rgb.unorm_short_555", "srgba.unorm_int8"),
    ],
)
def test_programs_allow_what_clperf_allows(subject, tmp_path, name):
    format, random, pixel_count = FORMATS[name], np.random.default_rng(1), 4000
    colours = random.integers(256, size=16 * pixel_count, dtype=np.uint8)
    get_codec(format).make_colours(colours)
    low, high = np.empty((2, pixel_count * format.size), np.uint8)
    get_codec(format).encode(colours, low, high)
    words = f"u{format.size}"
    specials = random.choice(np.frombuffer(format.specials, words), pixel_count).view(np.uint8)
    nearby = (low.view(words) + random.integers(-2, 3, pixel_count).astype(words)).view(np.uint8)
    # It is too large for the emitter to find that it needs no tolerance.
    case = f"image.fill:format={name},image=2d.4096x2048,at=0x0x0,region=1x1x1"
    library, names = load_helpers(with_case(subject, case), tmp_path)
    variable, verdicts = name.replace(".", "_"), set()
    checkers = (
        (
            library.is_within_bounds,
            ctypes.byref(ctypes.c_int.in_dll(library, variable)),
            ctypes.c_void_p,
        ),
        (names["is_within_bounds"], names[variable], int),
    )
    for arrays in (
        (nearby, low, high),
        (specials, low, high),
        (np.roll(specials, 8), *[specials] * 2),
    ):
        adjusted = arrays[1].copy()
        get_codec(format).apply_tolerance(arrays[0], adjusted, arrays[2])
        expected = (adjusted ^ arrays[0]).view(words) & np.frombuffer(format.mask, words) == 0
        starts = [array.ctypes.data for array in arrays]
        for is_within_bounds, description, to_pointer in checkers:
            actual = [
                is_within_bounds(description, *(to_pointer(start + offset) for start in starts))
                for offset in range(0, len(adjusted), format.size)
            ]
            assert np.array_equal(actual, expected)
        pixels = zip(
            *(array.view(f"V{format.size}")[:200].tolist() for array in arrays), strict=True
        )
        assert [is_in_allowed_ranges(format, *pixel) for pixel in pixels] == list(expected[:200])
        verdicts |= set(expected)
    assert verdicts == {True, False}
