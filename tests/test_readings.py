"""Another reading of the specification passes with a note, and a fault just beyond it fails."""

from typing import NamedTuple, get_args

import pytest
from layer import make_fault_environment
from shared_forks import run_script
from support import DEVICE, invoke_clperf

import clperf
from clperf.model.failure_codes import FailureCode as Code
from clperf.model.results import NOTES, Note
from clperf.reproducer.python import write_python_program
from clperf.reproducer.script import Subject

RGBA8 = "format=rgba.unorm_int8"
# The embedded driver truncates fill colours, and spaces a 1D array's layers by the row pitch.
SLICE_PITCH, HOST_SLICE_PITCH = "layers_by_slice_pitch", "host_layers_by_slice_pitch"
LOADED = "layers_loaded_by_row_pitch"
WRAPS = "fill_image_uint_wraps"
DAMAGES_SOURCE = "copy_image_write_only_damages_source"

FILL = "image.fill:image=2d.9x7,at=2x1,colours=any"
UNORM_FILL = f"{FILL},{RGBA8},region=5x4"
# With the default seed, two channels of UINT_FILL are out of range, and the one of FREE_FILL.
UINT_FILL = f"{FILL},format=rgba.unsigned_int8,region=3x4"
FREE_FILL = "image.fill:format=a.unsigned_int8,image=2d.46x3,at=0,region=46x3,colours=any"
KERNEL = f"image.kernel_write:{RGBA8},image=2d.40x30,at=0,region=40x30,colours=nan"
MAP = f"image.map:{RGBA8},at=3,region=5,mode=read,pitches=all,image="
RECT = "buffer.rect:from=0,to=0,region=5x3x2,src_pitch=8x32,dst_pitch=8x32"
RECT_OPERATIONS = [f"{RECT},op={name}" for name in ("read", "write", "copy")]
# Whole slices end 11 bytes after the region does.
SHORT_RECT, WHOLE_RECT = f"{RECT},op=copy,tail=10", f"{RECT},op=copy,tail=11"
ARRAY = f"{RGBA8},image=1darray.9x7,at=2x1,region=5x4"
HOST_BACKED = f"{ARRAY},memory=use_host,pad=3x2"
HOST_PITCHED = [f"image.{name}:{ARRAY},host=pageable,host_pad=3x2" for name in ("read", "write")]
ARRAY_COPY = (
    f"image.copy:{RGBA8},src=1darray.9x7,dst=1darray.9x7,from=2x1,to=1x2,region=5x4,"
    "src_memory=use_host,src_pad=3x2,dst_memory=use_host,dst_pad=1x1"
)
ARRAY_CASES = [
    ARRAY_COPY,
    f"image.read:{HOST_BACKED},host=pageable",
    f"image.write:{HOST_BACKED},host=pageable",
    f"image.fill:{HOST_BACKED}",
    f"image.kernel_read:{HOST_BACKED}",
    f"image.read:{ARRAY},host=pageable,memory=copy_host,pad=3x2",
    *(f"image.map:{HOST_BACKED},mode={mode}" for mode in ("read", "write", "invalidate")),
]
ARRAY_QUERY = f"image.info:{RGBA8},image=1darray.9x7,memory=use_host,pad=3x2,query=row_pitch"


class Noted(NamedTuple):
    note: Note
    cases: list[str]
    faults: tuple[str, ...] = ()


class Beyond(NamedTuple):
    case: str
    code: Code
    fault: str
    reading: tuple[str, ...] = ()  # The faults under which the case passes.


NOTED = [
    Noted("fill_conversion", [UNORM_FILL]),
    Noted("fill_conversion", [UINT_FILL, FREE_FILL], (WRAPS,)),
    Noted("kernel_nonfinite", [KERNEL], ("kernel_write_nonfinite",)),
    Noted("map_1d_pitches", [f"{MAP}1d.9"], ("map_1d_no_row_pitch",)),
    Noted("map_1d_pitches", [f"{MAP}1dbuffer.9"], ("map_1d_buffer_slice_pitch",)),
    Noted("rect_refusal", [*RECT_OPERATIONS, SHORT_RECT], ("rect_partial_slice_refused",)),
    Noted("array_layer_pitch", [case for case in ARRAY_CASES if "copy_host" not in case]),
    Noted("array_layer_pitch", [*ARRAY_CASES, f"image.kernel_write:{HOST_BACKED}"], (LOADED,)),
    Noted("array_layer_pitch", [ARRAY_QUERY], (SLICE_PITCH,)),
    Noted("array_layer_pitch", HOST_PITCHED),
]
BEYOND = [
    Beyond(UNORM_FILL, Code.CONVERSION, "fill_image_one_step_low"),
    Beyond(UNORM_FILL, Code.OUTSIDE_REGION, "fill_image_overrun"),
    Beyond(UINT_FILL, Code.CONVERSION, "fill_image_one_step_low", (WRAPS,)),
    Beyond(FREE_FILL, Code.CONVERSION, "fill_image_last_pixel", (WRAPS,)),
    Beyond(f"{FREE_FILL},event=no", Code.NEVER_WRITTEN, "fill_image_no_event"),
    Beyond(KERNEL, Code.CONVERSION, "kernel_write_largest_finite"),
    Beyond(KERNEL, Code.CONVERSION, "kernel_write_beside_nan"),
    Beyond(f"{MAP}1d.9", Code.MAP_PITCHES_TOO_SMALL, "map_1d_short_row_pitch"),
    Beyond(f"{MAP}1d.9", Code.MAP_SLICE_PITCH, "map_1d_slice_pitch"),
    Beyond(f"{MAP}2d.9x7", Code.MAP_ROW_PITCH, "map_2d_no_row_pitch"),
    # With any command fault enabled, the layer writes the row pitch that the driver leaves out.
    Beyond(f"{MAP}1dbuffer.9", Code.MAP_SLICE_PITCH, "map_1d_buffer_short_slice_pitch", (WRAPS,)),
    Beyond(WHOLE_RECT, Code.API_ERROR, "rect_whole_slice_refused"),
    Beyond(SHORT_RECT, Code.API_ERROR, "rect_refused_with_other_error"),
    Beyond(SHORT_RECT, Code.UNEXPECTED_WRITE, "rect_refused_after_write"),
    Beyond(HOST_PITCHED[1], Code.MISPLACED, "host_layers_off_by_pixel"),
    Beyond(ARRAY_COPY, Code.CORRUPTED, "copy_image_flip"),
    Beyond(ARRAY_COPY, Code.CORRUPTED, "copy_image_flip", (LOADED,)),
    Beyond(ARRAY_COPY, Code.CORRUPTED, "copy_image_flip", (SLICE_PITCH,)),
    Beyond(ARRAY_CASES[5], Code.UPLOAD_OR_READBACK, "host_image_pitch_ignored"),
]
# The last of each four cases meets the fault. Every reading of them expects the same bytes.
INTERMITTENT = {
    "rect_refused_once": [f"{RECT},op=copy,tail={tail}" for tail in range(4)],
    "copy_image_flip_once": [
        f"image.copy:{RGBA8},src=1darray.9x1,dst=1d.9,from=0,to=0,region={width},"
        "src_memory=use_host,src_pad=3x2"
        for width in range(1, 5)
    ],
}
FAULT_NAMES = {
    *(fault for noted in NOTED for fault in noted.faults),
    *(beyond.fault for beyond in BEYOND),
    *INTERMITTENT,
    DAMAGES_SOURCE,
    HOST_SLICE_PITCH,
}


def check_cases(cases, *faults):
    return clperf.check(cases=cases, device=DEVICE, jobs=1, env=make_fault_environment(*faults))


def run_reproducers(file, directory, *faults):
    """The exit code of the first result's program that fails, or 0."""
    path = directory / "program.py"
    for result in file.results:
        path.write_text(write_python_program(Subject(result, file.runs[0].devices[0], 1, 60)))
        process = run_script(path, env=make_fault_environment(*faults))
        assert ("FAIL: " in process.stdout) == bool(process.returncode), process.stderr
        if process.returncode:
            return process.returncode
    return 0


def test_every_note_has_a_text():
    assert set(NOTES) == set(get_args(Note))


@pytest.mark.parametrize("noted", NOTED, ids=lambda noted: "-".join((noted.note, *noted.faults)))
def test_other_reading_passes_with_its_note(noted, tmp_path):
    file = check_cases(noted.cases, *noted.faults)
    outcomes = [(result.status, result.reason, result.notes) for result in file.results]
    assert outcomes == [("pass", None, (noted.note,))] * len(noted.cases)
    assert run_reproducers(file, tmp_path, *noted.faults) == 0


def test_first_reading_has_no_note():
    cases = [*ARRAY_CASES, *HOST_PITCHED, *RECT_OPERATIONS, KERNEL, UINT_FILL, f"{MAP}1d.9"]
    results = check_cases(cases, SLICE_PITCH, HOST_SLICE_PITCH).results
    assert [(result.status, result.notes) for result in results] == [("pass", ())] * len(cases)


@pytest.mark.parametrize("beyond", BEYOND, ids=lambda b: "-".join((b.fault, *b.reading)))
def test_fault_beyond_other_reading_fails(beyond, tmp_path):
    file = check_cases([beyond.case], *beyond.reading, beyond.fault)
    (result,) = file.results
    assert result.failed and result.failure.code == beyond.code, result.reason
    assert run_reproducers(file, tmp_path, *beyond.reading, beyond.fault) == 1
    assert run_reproducers(file, tmp_path, *beyond.reading) == 0


@pytest.mark.parametrize("fault", INTERMITTENT)
def test_intermittent_fault_is_not_taken_for_a_reading(fault):
    results = check_cases(INTERMITTENT[fault], fault).results
    assert [result.failed for result in results] == [False, False, False, True]
    assert not any(result.notes for result in results)


def test_damage_to_a_shared_source_is_found_after_a_noted_case():
    """The first case's source is verified only by the second, which needs another reading."""
    copy = f"image.copy:{RGBA8},src=2d.9x7,dst=1darray.9x7,to=0x3,region=2x1"
    cases = [
        f"{copy},from=0,dst_access=write_only",
        f"{copy},from=4x4,dst_memory=use_host,dst_pad=3x2",
    ]
    results = check_cases(cases, DAMAGES_SOURCE).results
    assert [(result.status, result.notes) for result in results] == [
        ("wrong", ()),
        ("pass", ("array_layer_pitch",)),
    ]


def test_run_gives_a_time_only_if_the_bytes_moved():
    environment = make_fault_environment("rect_partial_slice_refused")
    file = clperf.run(cases=[SHORT_RECT, ARRAY_COPY], device=DEVICE, rounds=1, env=environment)
    results = {result.notes: result for result in file.results if result.status == "pass"}
    refused, copied = results["rect_refusal",], results["array_layer_pitch",]
    assert (refused.seconds, refused.bytes_per_second, refused.wall) == (None, None, ())
    assert refused.bytes_verified and copied.bytes_per_second


def test_policy_can_fail_a_note(tmp_path):
    policy = tmp_path / "policy.toml"
    for note, code in (("fill_conversion", 1), ("rect_refusal", 0)):
        policy.write_text(f'fail_on_notes = ["{note}"]')
        process = invoke_clperf("check", UNORM_FILL, "--device", DEVICE, "--policy", policy)
        assert process.returncode == code, process.stdout
