"""Each fault of the layer is caught by cases of a profile, which pass without it."""

from statistics import median
from time import monotonic
from typing import NamedTuple

import pytest
from default_plan import filter_default_plan
from layer import list_fault_names, make_fault_environment
from support import DEVICE, invoke_clperf, is_blocked, list_workers, wait_until
from test_readings import FAULT_NAMES as IN_TEST_READINGS
from test_sequence_faults import EXPECTATIONS as IN_TEST_SEQUENCE_FAULTS

from clperf import check, list_cases
from clperf.model.options import DEFAULT_TIMEOUT
from clperf.model.results import load
from clperf.suites.planner import CaseList

NEVER, OUTSIDE, CORRUPTED = "never written", "wrote outside the region", "corrupted"
ELSEWHERE, SOURCE, CONVERTED = "came from elsewhere", "changed src", "converted wrongly"
UPLOAD = "wrong after upload and readback alone"

# The embedded driver fails these by itself, or passes them with a note.
POCL_BUGS = "|".join(
    (
        r"1darray.*pad=\d+x[1-9]",  # Layers that are not a row pitch apart.
        r"rect(?!.*region=1x1x1,).*same=yes",  # CL_MEM_COPY_OVERLAP for disjoint regions.
        r"fill:format=\w+\.[us]norm.*colours=(any|nan)",  # Rounding and saturation.
        r"kernel_read:format=rg?\.(un)?signed",  # The missing alpha channel.
        r"1dbuffer.*pitches=all",  # No row pitch is written.
        r"query=error_buffer",  # A buffer is accepted as an image.
        r"fill.*memory=svm_system",  # clEnqueueSVMMemFill crashes on system memory.
    )
)
# Left out only to save time.
LARGE = r"size=(\d{7}|\d+MiB)|=2d\.(384x256|\d{4}|3x8192)|=3d\.\d{3}|=1darray\.\d{4}"

RGBA8 = "format=rgba.unorm_int8"
COPY_2D = f"image.copy:{RGBA8},src=2d,dst=2d"
COPY_3D = f"image.copy:{RGBA8},src=3d,dst=3d"
COPY_FLOAT = "image.copy:format=rgba.float,src=2d,dst=2d"


class Expect(NamedTuple):
    selector: str  # Filters the default profile, and never adds to it.
    cause: str
    status: str = "wrong"


CHECKED = {
    "write_buffer_unaligned": Expect("buffer.write:host=pageable", CORRUPTED),
    "write_buffer_read_only_host": Expect("buffer.write:host=readonly", CORRUPTED),
    "write_buffer_late": Expect("buffer.write:host=pageable", CORRUPTED),
    "write_buffer_not_blocking": Expect("buffer.write:blocking=no", UPLOAD),
    "write_buffer_damages_other": Expect("buffer.copy:bystanders=3", UPLOAD),
    "read_buffer_overrun": Expect("buffer.read:host=pageable", OUTSIDE),
    "read_buffer_underrun": Expect("buffer.read:host=pageable", OUTSIDE),
    "read_buffer_early": Expect("buffer.read:host=pageable", NEVER),
    "buffer_errors_cancel": Expect("buffer.read:event=no", UPLOAD),
    "copy_buffer_flip": Expect("buffer.copy:event=no", CORRUPTED),
    "copy_buffer_odd_tail": Expect("buffer.copy", NEVER),
    "copy_buffer_misaligned": Expect("buffer.copy", CORRUPTED),
    "copy_buffer_overrun": Expect("buffer.copy", OUTSIDE),
    "copy_buffer_damages_source": Expect("buffer.copy:event=no", SOURCE),
    "copy_buffer_same_object": Expect("buffer.copy:same=yes", NEVER),
    "copy_buffer_repeats": Expect("buffer.copy", ELSEWHERE),
    "copy_buffer_refused": Expect("buffer.copy:event=no", "CL_INVALID_VALUE", "error"),
    "fill_buffer_no_event": Expect("buffer.fill:pattern=4", NEVER),
    "fill_buffer_long_pattern": Expect("buffer.fill:pattern=128", CORRUPTED),
    "fill_buffer_overrun": Expect("buffer.fill:pattern=1", OUTSIDE),
    "map_buffer_offset_ignored": Expect("buffer.map:mode=read", ELSEWHERE),
    "map_buffer_write_is_invalidate": Expect("buffer.map:mode=write", "did not show"),
    "unmap_buffer_tail": Expect("buffer.map:mode=invalidate", NEVER),
    "write_rect_host_origin_ignored": Expect("buffer.rect:op=write,event=no", ELSEWHERE),
    "read_rect_gap": Expect("buffer.rect:op=read,event=no", OUTSIDE),
    "read_rect_slice_pitch_ignored": Expect("buffer.rect:op=read,event=no", OUTSIDE),
    "copy_rect_last_slice": Expect("buffer.rect:op=copy,event=no", NEVER),
    "copy_rect_same_object": Expect("buffer.rect:op=copy,same=yes", CORRUPTED),
    "kernel_copy_tail": Expect("buffer.kernel:width=uint4", NEVER),
    "kernel_copy_flip": Expect("buffer.kernel:width=uint,event=no", CORRUPTED),
    "sub_buffer_at_zero": Expect("buffer.read:sub=4KiB", ELSEWHERE),
    "sub_buffer_detached": Expect("buffer.write:sub=4KiB", NEVER),
    "write_image_pitch_ignored": Expect(f"image.write:{RGBA8},image=2d", ELSEWHERE),
    "write_image_read_only_host": Expect(f"image.write:{RGBA8},host=readonly", CORRUPTED),
    "read_image_gap": Expect(f"image.read:{RGBA8},image=2d", OUTSIDE),
    "read_image_default_pitch": Expect(f"image.read:{RGBA8},image=2d", "came from"),
    "read_image_origin_on_host": Expect(f"image.read:{RGBA8},image=2d", "came from"),
    "read_image_last_layer": Expect(f"image.read:{RGBA8},image=1darray", NEVER),
    "image_errors_cancel": Expect(f"image.read:{RGBA8},image=2d", UPLOAD),
    "host_image_pitch_ignored": Expect(f"image.read:{RGBA8},memory=copy_host", UPLOAD),
    "buffer_image_pitch_ignored": Expect(f"image.read:{RGBA8},memory=buffer", "came from"),
    "copy_image_shifted": Expect(COPY_2D, "came from source (x−1, y)"),
    "copy_image_right_edge": Expect(COPY_2D, NEVER),
    "copy_image_bottom_edge": Expect(COPY_2D, NEVER),
    "copy_image_back_edge": Expect(COPY_3D, NEVER),
    "copy_image_narrow": Expect(COPY_2D, NEVER),
    "copy_image_single_pixel": Expect(COPY_2D, NEVER),
    "copy_image_past_tile": Expect("image.copy:format=rgba,src=2d,dst=2d", NEVER),
    "copy_image_same_object": Expect(COPY_2D, CORRUPTED),
    "copy_image_one_format": Expect("image.copy:format=rgba,src=2d,dst=2d", CORRUPTED),
    "copy_image_one_pair": Expect(f"image.copy:{RGBA8},src=3d,dst=2darray", CORRUPTED),
    "copy_image_1d": Expect(f"image.copy:{RGBA8},src=1d,dst=1d", CORRUPTED),
    "copy_image_layer_ignored": Expect(f"image.copy:{RGBA8},src=2darray,dst=2d", ELSEWHERE),
    "copy_image_overrun": Expect(COPY_2D, OUTSIDE),
    "copy_image_damages_source": Expect(COPY_2D, SOURCE),
    "copy_image_all_ones": Expect(COPY_2D, CORRUPTED),
    "copy_image_top_bit": Expect("image.copy:format=r.unsigned_int32,src=2d", CORRUPTED),
    "copy_image_nan_lost": Expect(COPY_FLOAT, CORRUPTED),
    "copy_image_infinity_lost": Expect(COPY_FLOAT, CORRUPTED),
    "copy_image_negative_zero_lost": Expect(COPY_FLOAT, CORRUPTED),
    "copy_image_host_backed": Expect(COPY_2D, CORRUPTED),
    "copy_image_read_only_refused": Expect(COPY_2D, "CL_INVALID_VALUE", "error"),
    "fill_image_channels": Expect("image.fill:format=rgba.unsigned_int16,image=2d", CONVERTED),
    "fill_image_no_event": Expect("image.fill:format=rgba.float,image=2d", NEVER),
    "fill_image_overrun": Expect("image.fill:format=rgba.float,image=2d", OUTSIDE),
    "map_image_origin_ignored": Expect(f"image.map:{RGBA8},image=2d,mode=read", ELSEWHERE),
    "map_image_packed_pitch": Expect(f"image.map:{RGBA8},image=2d,mode=read", "came from"),
    "unmap_image_last_slice": Expect(f"image.map:{RGBA8},image=3d,mode=write", NEVER),
    "unmap_image_invalidate": Expect(f"image.map:{RGBA8},image=2d,mode=invalidate", NEVER),
    "to_buffer_offset_ignored": Expect(f"image.to_buffer:{RGBA8},image=2d", ELSEWHERE),
    "to_buffer_last_slice": Expect(f"image.to_buffer:{RGBA8},image=3d", NEVER),
    "from_buffer_offset_ignored": Expect(f"image.from_buffer:{RGBA8},image=2d", ELSEWHERE),
    "from_buffer_damages_source": Expect(f"image.from_buffer:{RGBA8},image=2d", SOURCE),
    "kernel_read_divisor_256": Expect(f"image.kernel_read:{RGBA8},image=2d", CONVERTED),
    "kernel_read_divisor_32768": Expect(
        "image.kernel_read:format=rgba.snorm_int16,image=2d", CONVERTED
    ),
    "kernel_read_four_ulps": Expect(
        "image.kernel_read:format=rgba.unorm_int16,image=2d", CONVERTED
    ),
    "kernel_read_nan": Expect(f"image.kernel_read:{RGBA8},image=2d", CONVERTED),
    "kernel_read_unsigned": Expect("image.kernel_read:format=rgba.signed_int8,image=2d", CONVERTED),
    "kernel_write_truncates": Expect(f"image.kernel_write:{RGBA8},image=2d", CONVERTED),
    "kernel_write_unorm_wraps": Expect(f"image.kernel_write:{RGBA8},image=2d", CONVERTED),
    "kernel_write_uint_wraps": Expect(
        "image.kernel_write:format=rgba.unsigned_int8,image=2d", CONVERTED
    ),
    "kernel_write_write_only": Expect(f"image.kernel_write:{RGBA8},image=2d", NEVER),
    "kernel_write_overrun": Expect(f"image.kernel_write:{RGBA8},image=2d", OUTSIDE),
    "info_silent": Expect("image.info:query=depth", "CL_IMAGE_DEPTH was never written"),
    "info_height_one": Expect("image.info:query=height", "CL_IMAGE_HEIGHT is wrong"),
    "info_size_wrong": Expect("image.info:query=num_samples", "has the wrong size"),
    "info_unknown_accepted": Expect("image.info:query=error_unknown", "not CL_INVALID_VALUE"),
    "info_no_levels": Expect("image.info:query=num_mip_levels", "CL_IMAGE_NUM_MIP_LEVELS is wrong"),
    "mip_copy_level_ignored": Expect(COPY_2D, OUTSIDE),
    "mip_copy_one_level": Expect("image.copy:format=rgba,src=2d,dst=2d", ELSEWHERE),
    "mip_copy_damages_next_level": Expect(COPY_3D, OUTSIDE),
    "mip_map_level_ignored": Expect(f"image.map:{RGBA8},image=2d,mode=read", ELSEWHERE),
    "mip_fill_fourth_slot_ignored": Expect("image.fill:format=rgba.float,image=3d", OUTSIDE),
    "mip_read_last_level": Expect(f"image.read:{RGBA8}", CORRUPTED),
    "mip_write_damages_next_level": Expect(f"image.write:{RGBA8},image=2d", OUTSIDE),
    "mip_to_buffer_level_ignored": Expect(f"image.to_buffer:{RGBA8},image=3d", ELSEWHERE),
    "mip_from_buffer_level_ignored": Expect(f"image.from_buffer:{RGBA8},image=2d", OUTSIDE),
}
FATAL = {"copy_buffer_crash": "crash", "copy_buffer_exit": "crash"}
HANGS = ("copy_buffer_hang", "fill_buffer_hang_2gib")
NOTED = {
    "copy_image_snorm_minimum": ("image.copy:format=rgba.snorm_int8,src=2d", "snorm_minimum"),
    "copy_image_nan_payload": (COPY_FLOAT, "nan_payload"),
    "copy_image_denormal_flush": (COPY_FLOAT, "denormal_flush"),
}
# Conformant drivers that differ from PoCL, on cases of every command.
CONFORMANT = ["map_copies", "map_pads", "discrete"]
EVERY_COMMAND = ["buffer:event=no", "image:format=rgba.float,image=2d", COPY_2D, COPY_3D]

# These need a command to be repeated, which only `run` does.
REPEATED = {
    "copy_buffer_flip_one_in_seven": Expect("buffer.copy:size=4KiB", CORRUPTED),
    "copy_buffer_skip_warm": Expect("buffer.copy:size=4KiB", NEVER),
    "copy_buffer_stale": Expect("buffer.copy:size=4KiB", "stale"),
    "read_buffer_stale": Expect("buffer.read:size=4KiB,host=pageable", "stale"),
    "read_buffer_early_once": Expect("buffer.read:size=4KiB,host=pageable", NEVER),
    "read_buffer_profiled": Expect("buffer.read:size=4KiB,host=pageable", CORRUPTED),
}
CLOCKS = {
    "clock_reversed": "ended before it started",
    "clock_zero": "far shorter",
    "clock_triple": "longer than the wall",
    "clock_tenth": "far shorter",
}
HUGE = {
    "read_buffer_offset_2gib": "buffer.read:size=8KiB,host=pageable,offset=2097156KiB,tail=12KiB",
    "read_buffer_offset_4gib": "buffer.read:size=8KiB,host=pageable,offset=4194308KiB,tail=12KiB",
}
HUGE_FILL = "buffer.fill:size=2097156KiB,tail=77"


def select_default_cases(*selectors):
    return filter_default_plan(selectors, f"{POCL_BUGS}|{LARGE}")


def make_environment(*faults):
    return make_fault_environment(*faults, "buffer_images", mips=True)


@pytest.fixture
def run_cases(tmp_path):
    def run_cases(command, cases, *faults, options=()):
        """The exit code, and the results of the cases that the device supports."""
        listed, output = tmp_path / "cases", tmp_path / "results.json"
        listed.write_text("\n".join(cases))
        process = invoke_clperf(
            *(command, "--cases", listed, "--device", DEVICE, "-o", output, *options),
            *(("--rounds", 1) if command == "run" else ("--jobs", 1)),
            env=make_environment(*faults),
        )
        assert process.returncode in (0, 1, 3), process.stderr
        results = load(output).results
        return process.returncode, [result for result in results if result.status != "unsupported"]

    return run_cases


def get_failures(results):
    return {result.id: result.reason for result in results if result.failed}


def test_every_fault_has_a_test():
    tested = {*CHECKED, *FATAL, *NOTED, *CONFORMANT, *REPEATED, *CLOCKS, *HUGE, *HANGS}
    in_test_layer = {"slow_copy", "slow_transfer", "no_devices", "small_memory", "hostile_name"}
    in_test_sampling = {"exclusive", "stall_nth_copy"}
    in_test_speed_gate = {"stutter_copy"}
    in_test_asv = {"delay_copy"}
    in_test_unsupported = {"embedded", "no_compiler", "big_endian", "vendor_format"}
    in_test_memory_limits = {"fill_buffer_allocation_refused"}
    emulations = {"mips", "mip_kernels", "buffer_images"}
    untested = (
        list_fault_names() - tested - in_test_layer - in_test_sampling - in_test_asv - emulations
    )
    in_test_attribution = {"copy_buffer_crash_warm", "map_buffer_no_contents"}
    in_test_attribution |= {"write_buffer_skipped", "write_image_skipped", "read_buffer_one_page"}
    untested -= in_test_unsupported | in_test_memory_limits | in_test_attribution
    in_test_mips = {"mip_kernel_read_lod_ignored", "mip_kernel_write_last_lod_clamped"}
    untested -= IN_TEST_READINGS | in_test_speed_gate | in_test_mips | {*IN_TEST_SEQUENCE_FAULTS}
    assert {name for name in untested if not name.startswith("gl")} == set()


def test_nothing_is_reported_without_a_fault(run_cases):
    selectors = [expectation.selector for expectation in CHECKED.values()] + [
        selector for selector, _ in NOTED.values()
    ]
    code, results = run_cases("check", select_default_cases(*selectors))
    assert get_failures(results) == {}
    assert not any(result.notes for result in results)
    assert code == 0


@pytest.mark.parametrize("fault", CHECKED)
def test_default_check_catches(run_cases, fault):
    expect = CHECKED[fault]

    def is_expected(result):
        return result.status == expect.status and expect.cause in result.cause

    # Failures are slow to diagnose, so the command gets the cases up to the first expected one.
    cases, env = select_default_cases(expect.selector), make_environment(fault)
    prefix = check(cases=CaseList(cases), device=DEVICE, jobs=1, env=env, until=is_expected).results
    code, results = run_cases("check", [result.id for result in prefix], fault)
    assert any(map(is_expected, results)), get_failures(results)
    assert code == 1


@pytest.mark.parametrize("fault", FATAL)
def test_a_dying_driver_costs_one_case(run_cases, fault):
    suites = ["buffer.write", "buffer.copy", "buffer.read"]
    cases = [select_default_cases(suite)[0] for suite in suites]
    code, results = run_cases("check", cases, fault)
    assert [result.status for result in results] == ["pass", FATAL[fault], "pass"]
    assert (results[1].failure.function, results[1].failure.qualifier) == (
        "clEnqueueCopyBuffer",
        None,
    )
    assert results[1].reason.endswith("in clEnqueueCopyBuffer")
    assert code == 1


def test_a_hung_worker_is_replaced_for_the_next_case(run_cases):
    """Both cases hang, so the short timeout applies to no healthy case."""
    cases = ["buffer.copy:size=4", "buffer.copy:size=8"]
    code, results = run_cases("check", cases, "copy_buffer_hang", options=["--timeout", 1])
    assert [result.status for result in results] == ["timeout", "timeout"]
    assert {result.failure.function for result in results} == {"clEnqueueCopyBuffer"}
    assert code == 1


@pytest.mark.parametrize("fault", NOTED)
def test_conformant_changes_pass_with_a_note(run_cases, fault):
    selector, note = NOTED[fault]
    code, results = run_cases("check", select_default_cases(selector), fault)
    assert get_failures(results) == {}
    assert {name for result in results for name in result.notes} == {note}
    assert code == 0


@pytest.mark.parametrize("difference", CONFORMANT)
def test_conformant_drivers_pass(run_cases, difference):
    code, results = run_cases("check", select_default_cases(*EVERY_COMMAND), difference)
    assert get_failures(results) == {}
    assert code == 0


@pytest.mark.parametrize("fault", REPEATED)
def test_run_gives_no_speed_for_a_wrong_repeat(run_cases, fault):
    expect = REPEATED[fault]
    code, (result,) = run_cases("run", [expect.selector], fault)
    assert (code, result.status, result.bytes_per_second) == (1, "wrong", None)
    assert expect.cause in result.cause


@pytest.mark.parametrize("fault", ["read_buffer_stale", "read_buffer_profiled"])
@pytest.mark.parametrize("device_traits", [(), ("discrete",)])
def test_run_catches_the_same_in_batches_of_one_sample(run_cases, fault, device_traits):
    code, (result,) = run_cases(
        "run", ["buffer.read:size=16MiB,host=pinned"], fault, *device_traits
    )
    assert (code, result.status, result.bytes_per_second) == (1, "wrong", None)


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("buffer.copy:size=4099", "copy_buffer_odd_tail"),
        ("buffer.copy:size=4KiB,tail=64", "copy_buffer_overrun"),
        ("buffer.copy:size=13MiB", "copy_buffer_damages_source"),
    ],
)
def test_a_discrete_devices_buffers_are_verified_without_a_map(run_cases, case, fault):
    assert run_cases("check", [case], fault, "discrete")[1][0].status == "wrong"


@pytest.mark.parametrize(("faults", "status"), [((), "pass"), (("copy_buffer_flip",), "wrong")])
def test_a_readback_longer_than_its_rotating_pieces_is_verified(run_cases, faults, status):
    [result] = run_cases("check", ["buffer.copy:size=61MiB"], *faults, "discrete")[1]
    assert result.status == status


def test_colours_larger_than_a_readback_piece_keep_their_tolerance(run_cases):
    case = "image.kernel_read:format=r.unorm_int8,image=2d.1031x1029"
    assert run_cases("check", [case], "discrete")[0] == 0


def test_run_passes_without_a_fault(run_cases):
    code, results = run_cases("run", [expectation.selector for expectation in REPEATED.values()])
    assert code == 0
    assert [bool(result.bytes_per_second) for result in results] == [True, True]


@pytest.mark.parametrize("fault", CLOCKS)
def test_run_gives_no_speed_from_a_false_clock(run_cases, fault):
    code, (result,) = run_cases("run", ["buffer.copy:size=64MiB"], fault)
    assert (code, result.clock) == (0, "wall")
    assert CLOCKS[fault] in result.clock_fault
    assert result.payload / result.bytes_per_second == pytest.approx(median(result.wall[0]))


def skip_without_memory(case, results):
    if case not in [result.id for result in results]:
        pytest.skip("needs more memory")


@pytest.mark.parametrize("fault", HUGE)
def test_full_check_catches_a_wrapped_offset(run_cases, fault):
    case = HUGE[fault]
    assert case in list_cases(case.partition(":")[0], profile="full", check=True)
    code, results = run_cases("check", [case], fault, options=["--timeout", 200])
    skip_without_memory(case, results)
    (result,) = results
    assert (code, result.status) == (1, "wrong")
    # Only the planted fault explains this distance, which spares a costly run without it.
    wrap = 2 << 30 if fault.endswith("2gib") else 4 << 30
    assert f"{wrap} bytes before" in result.reason


def test_full_check_catches_a_large_fill_that_hangs(private_workers, monkeypatch):
    """A timeout that no sound fill reaches is long, so the supervisor's clock skips it."""
    assert HUGE_FILL in list_cases("buffer.fill", profile="full", check=True)
    other_processes, skipped = set(list_workers()), []
    monkeypatch.setattr("clperf.runner.supervisor.monotonic", lambda: monotonic() + sum(skipped))

    def skip_timeout_once_blocked(_done, _total, case):
        if case == HUGE_FILL:
            [worker] = set(list_workers()) - other_processes
            wait_until(lambda: is_blocked(worker), DEFAULT_TIMEOUT * 5)
            skipped.append(DEFAULT_TIMEOUT)

    results = check(
        cases=[HUGE_FILL, "buffer.fill:size=4KiB"],
        device=DEVICE,
        env=make_fault_environment("fill_buffer_hang_2gib"),
        progress=skip_timeout_once_blocked,
    ).results
    skip_without_memory(HUGE_FILL, [result for result in results if result.status != "unsupported"])
    assert [result.status for result in results] == ["timeout", "pass"]
    assert results[0].failure.function == "clEnqueueFillBuffer"
