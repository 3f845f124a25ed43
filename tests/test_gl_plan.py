"""What the GL cases need no GL for: their IDs, their data and the choice of an EGL device."""

from types import SimpleNamespace

import numpy as np
import pytest

import clperf
from clperf.device.gl.contexts import EglDevice
from clperf.model.errors import UsageError
from clperf.model.geometry import make_linear_box
from clperf.model.gl import NAMED_FORMATS
from clperf.model.ids import split_id
from clperf.model.objects import Buffer
from clperf.model.program import Program
from clperf.model.validation import validate_program
from clperf.oracle.gl import GlOracle
from clperf.oracle.state import render_box
from clperf.suites import SUITES


@pytest.mark.parametrize(("profile", "seed"), [("quick", 1), ("default", 2), ("full", 3)])
def test_every_planned_case_is_legal(profile, seed):
    for case in clperf.list_cases("gl", profile=profile, seed=seed, check=True):
        name, row = split_id(case)
        program = SUITES[name].build(SUITES[name].parse_row(row))
        validate_program(program)
        assert program.operations


def test_only_the_full_profile_times_gl():
    assert not [case for case in clperf.list_cases() if case.startswith("gl.")]
    full = [case for case in clperf.list_cases(profile="full") if case.startswith("gl.")]
    assert full == clperf.list_cases("gl") != []


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ("format=r.float,image=2d.8x4,target=cube_px", "square"),
        ("format=r.float,image=3d.8x4x2,target=renderbuffer", "is 2d"),
        ("format=r.float,image=2d.8x4,target=rectangle,levels=2", "2 levels"),
        ("format=r.float,image=2d.8x4,levels=2,level=2", "no level 2"),
        ("format=r.float,image=2d.8x4,levels=3,level=2", "leaves the level"),
        ("format=r.float,image=2d.8x4,samples=4", "only read samples"),
        ("format=r.snorm_int8,image=1dbuffer.8", "no buffer texture"),
        ("format=depth.float,image=3d.8x4x2", "hold depth"),
        ("format=depth_stencil.float,image=2d.8x4", "via=kernel"),
        ("format=a.float,image=2d.8x4", "GL format"),
    ],
)
def test_an_illegal_case_is_refused_with_its_cause(axes, cause):
    with pytest.raises(UsageError, match=cause):
        clperf.list_cases(f"gl.shared_image:direction=to_cl,at=0x0x0,region=3x1x1,{axes}")


def generate_data(format, type):
    buffer = Buffer("src", 1 << 18, NAMED_FORMATS[format])
    expected = GlOracle(1, specials=True).compute_expected(Program((buffer,))).states["src"]
    return render_box(expected.before, make_linear_box(buffer.size)).view(type)


@pytest.mark.parametrize(("format", "type"), [("r.half_float", "f2"), ("r.float", "f4")])
def test_gl_is_given_no_float_that_it_may_change(format, type):
    values = generate_data(format, type)
    assert not np.isnan(values).any()
    assert not np.signbit(values[values == 0]).any()
    assert abs(values[values != 0]).min() == np.finfo(type).smallest_normal
    assert {-np.inf, -1, 0, 1, np.inf} <= set(values.tolist())


def test_gl_is_given_no_depth_to_clamp_and_one_encoding_of_minus_one():
    depths, snorms = generate_data("depth.float", "f4"), generate_data("r.snorm_int8", "i1")
    assert (depths.min(), depths.max()) == (0, 1)
    assert len(set(depths.tolist())) > len(depths) // 2
    assert set(snorms.tolist()) == set(range(-127, 128))


def test_the_egl_device_is_chosen_by_uuid_then_bus_then_type():
    software, other = EglDevice(0, None, None, True), EglDevice(1, "bb", "0000:01:00.0", False)
    second_gpu = EglDevice(2, "aa11", "0000:02:00.0", False)

    def select_egl_device(**device):
        requested = SimpleNamespace(**{"uuid": None, "pci": None, "type": "gpu"} | device)
        return max(
            (software, other, second_gpu),
            key=lambda egl_device: egl_device.get_match_key(requested),
        )

    assert select_egl_device(uuid="aa-11", pci="0000:01:00.0") is second_gpu
    assert select_egl_device(pci="0000:02:00.0") is second_gpu
    assert select_egl_device() is other
    assert select_egl_device(type="cpu") is software
