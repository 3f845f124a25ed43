"""Mip levels, on the layer's emulation of them."""

import pytest
from case_support import check_cases
from default_plan import list_profile_cases
from layer import make_fault_environment, run_probe

KINDS = ["1d", "1darray", "2d", "2darray", "3d"]
INVALID_MIP_LEVEL = -62


def test_emulation_offers_levels_but_no_kernel_writes():
    (device,) = run_probe("device", make_fault_environment(mips=True))
    offered = [name for name in device["extensions"].split() if "mipmap" in name]
    assert offered == ["cl_khr_mipmap_image"]


def test_emulation_agrees_with_a_plain_model():
    sound = {
        "failed": [],
        "levels": 5,
        "past_last": INVALID_MIP_LEVEL,
        "too_many_accepted": False,
        "release": 0,
    }
    assert run_probe("mip_levels", make_fault_environment(mips=True)) == dict.fromkeys(KINDS, sound)


def test_the_model_notices_a_wrong_level():
    seen = run_probe("mip_levels", make_fault_environment("mip_copy_level_ignored", mips=True))
    assert [seen[kind]["failed"][0] for kind in KINDS] == ["copy"] * len(KINDS)


def list_kernel_cases(suite, image_types):
    """The default profile's, in one format: each type and kind of colour is another compilation."""
    return [
        case
        for case in list_profile_cases(suite)
        if "levels=" in case
        and any(f"format=rgba.unorm_int8,image={name}." in case for name in image_types)
    ]


def test_kernels_read_and_write_every_level_of_every_image_type(tmp_path):
    cases = list_kernel_cases("image.kernel_read", KINDS)
    cases += list_kernel_cases("image.kernel_write", KINDS)
    results = check_cases(tmp_path, cases, "mips", "mip_kernels")
    assert len(results) > 100
    assert {result.id: result.reason for result in results if result.status != "pass"} == {}


@pytest.mark.parametrize(
    ("fault", "suite"),
    [
        ("mip_kernel_read_lod_ignored", "image.kernel_read"),
        ("mip_kernel_write_last_lod_clamped", "image.kernel_write"),
    ],
)
def test_default_check_catches_a_kernel_on_the_wrong_level(tmp_path, fault, suite):
    results = check_cases(tmp_path, list_kernel_cases(suite, ["2d"]), "mips", "mip_kernels", fault)
    assert {result.status for result in results} == {"pass", "wrong"}
    assert all(",level=" in result.id for result in results if result.failed)
