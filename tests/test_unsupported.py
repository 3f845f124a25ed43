"""What a device may lack, and what clperf cannot test, is `unsupported` and never a failure."""

import hashlib
import re

import pytest
from layer import make_fault_environment
from support import DEVICE, invoke_clperf

import clperf
from clperf.model.results import load

MIPMAPPED_DEPTH = "image.info:format=depth.float,image=2d.8x8,query=width,levels=2"
UNKNOWN_FORMAT = "0x10b5.0x4321"
UNKNOWN_FORMAT_CASE = f"image.info:format={UNKNOWN_FORMAT},image=2d.1x1,query=format"
COPY, KERNEL_COPY = "buffer.copy:size=4KiB", "buffer.kernel:size=4KiB,width=uint"


def get_causes(cases, *faults):
    """Of each unsupported case, its cause; of any other, its status."""
    results = clperf.check(*cases, device=DEVICE, env=make_fault_environment(*faults)).results
    return [result.cause if result.status == "unsupported" else result.status for result in results]


@pytest.mark.parametrize("profile", ["quick", "default", "full"])
def test_no_profile_plans_a_mipmapped_depth_image(profile):
    cases = clperf.list_cases(profile=profile, check=True) + clperf.list_cases(profile=profile)
    cases = [case for case in cases if "format=depth" in case]
    # A GL texture may have levels: OpenCL sees one of them, unless `all_levels` is set.
    pattern = re.compile(r"^image.*format=depth.*levels=|format=depth.*all_levels=yes")
    assert cases and list(filter(pattern.search, cases)) == []


def test_the_default_check_plans_the_ids_that_stored_baselines_hold():
    cases = clperf.list_cases("buffer", "image", "gl", "host", check=True)
    newer_pattern = re.compile("recorded=|migrate|usm_|svm_|in_flight=")
    cases = [case for case in cases if not newer_pattern.search(case)]
    assert hashlib.sha256("\n".join(cases).encode()).hexdigest()[:16] == "7253c8761145608f"


def test_a_mipmapped_depth_id_is_unsupported_on_a_device_with_both_features():
    causes = get_causes([MIPMAPPED_DEPTH], "gl", "mips")
    assert causes == ["OpenCL forbids mipmapped depth images"]


def test_an_embedded_device_is_not_failed_for_optional_features():
    array = "format=rgba.float,image=2darray.4x4x2,at=0x0x0,region=4x4x2"
    expected = {
        KERNEL_COPY: "pass",
        "buffer.fill:size=4KiB,pattern=64": "pass",
        "buffer.fill:size=4KiB,pattern=128": "the device lacks 64-bit integers",
        f"image.kernel_read:{array}": "pass",
        f"image.kernel_write:{array}": "the device lacks kernel writes to 2D image arrays",
    }
    assert get_causes(expected, "embedded") == list(expected.values())


def test_only_an_embedded_device_may_lack_a_compiler():
    causes = get_causes([COPY, KERNEL_COPY], "embedded", "no_compiler")
    assert causes == ["pass", "the device lacks a compiler"]
    assert get_causes([COPY, KERNEL_COPY], "no_compiler") == ["pass", "error"]


def test_a_big_endian_device_is_unsupported():
    process = invoke_clperf(
        "check", COPY, "--device", DEVICE, env=make_fault_environment("big_endian")
    )
    assert process.returncode == 3
    assert "little-endian" in process.stdout + process.stderr


def test_devices_lists_an_unknown_format_and_missing_features():
    output = invoke_clperf(
        "devices", env=make_fault_environment("vendor_format", "embedded")
    ).stdout
    assert f"1 more unknown to clperf, so unsupported: {UNKNOWN_FORMAT}" in output
    assert "64-bit integers" in " ".join(output.split())


def test_a_check_counts_an_unknown_format_and_its_baseline_signs_off(tmp_path):
    path, env = tmp_path / "base.json", make_fault_environment("vendor_format")
    options = "image.info:query=format", "--profile", "quick", "--device", DEVICE
    process = invoke_clperf("check", *options, "-o", path, env=env)
    assert process.returncode == 0
    assert "clperf does not know the format" in process.stdout
    results = [result for result in load(path).results if UNKNOWN_FORMAT in result.id]
    assert [(result.id, result.status) for result in results] == [
        (UNKNOWN_FORMAT_CASE, "unsupported")
    ]
    for new_env in (env, make_fault_environment()):
        process = invoke_clperf("signoff", "--baseline", path, "--device", DEVICE, env=new_env)
        assert process.returncode == 0, process.stdout + process.stderr


def test_an_unknown_format_is_counted_only_where_it_is_selected():
    assert get_causes([COPY], "vendor_format") == ["pass"]
    causes = get_causes([UNKNOWN_FORMAT_CASE], "vendor_format")
    assert causes == ["clperf does not know the format"]
