"""The GL cases on real GL (Mesa): staged on the real driver, shared under the emulation."""

import ctypes.util
import functools
import importlib.util
import os
import shutil
import subprocess
import sys

import pytest
from layer import make_fault_environment
from support import DEVICE, require_dependency

import clperf
from clperf.model.gl import FACES, NAMED_FORMATS
from clperf.model.ids import split_id

BUFFER = "gl.staged_buffer:direction=to_cl,size=333"
PLAIN = "format=rgba.unorm_int8,image=2d.19x19"


@pytest.fixture(autouse=True)
def mesa():
    require_dependency(importlib.util.find_spec("OpenGL") and _has_mesa(), "PyOpenGL and Mesa")


@functools.cache
def _has_mesa():
    return ctypes.util.find_library("EGL_mesa")


def make_sharing_environment(*faults):
    require_dependency(os.path.exists("/usr/include/GL/glcorearb.h"), "the GL headers")
    return make_fault_environment("gl", *faults, mips=True)


def check_cases(*selectors, env=None):
    return clperf.check(*selectors, device=DEVICE, env=env).results


def make_shared_case(direction, rest="", image=PLAIN):
    return f"gl.shared_image:direction={direction},{image},at=1x2x0,region=3x2x1,{rest}".rstrip(",")


def get_axis_values(axis, results):
    return {split_id(result.id)[1].get(axis, "") for result in results}


def test_staged_cases_pass_on_the_real_driver_and_shared_ones_say_what_it_lacks():
    results = check_cases("gl")
    passed = [result for result in results if result.status == "pass"]
    assert {result.cause for result in results if result.status != "pass"} == {
        "the device lacks the format",
        "the device lacks cl_khr_gl_sharing",
    }
    assert all(result.id.startswith("gl.staged") and result.gl.renderer for result in passed)
    assert get_axis_values("format", passed) == {"", *NAMED_FORMATS}
    assert get_axis_values("target", passed) == {"", "rectangle", "renderbuffer", *FACES}


def test_shared_cases_pass_under_the_emulation():
    results = check_cases("gl.shared", "gl.info", env=make_sharing_environment())
    assert [(result.id, result.reason) for result in results if result.failed] == []
    passed = [result for result in results if result.status == "pass"]
    by_kernel = [result for result in passed if "via=kernel" in result.id]
    lacking = {name for name in NAMED_FORMATS if name.startswith("srgba")}
    assert get_axis_values("format", by_kernel) == {"", *NAMED_FORMATS} - lacking
    assert get_axis_values("target", by_kernel) == {"", "rectangle", "renderbuffer", *FACES}
    assert get_axis_values("samples", by_kernel) == {"", "4"}
    assert get_axis_values("all_levels", passed) == {"", "yes"}
    # llvmpipe's shaders lose the last bits of a 24-bit depth, and that must not be an alarm.
    rest = [
        result
        for result in results
        if result.status != "pass" and "lacks the format" not in result.cause
    ]
    assert {result.cause for result in rest} <= {"GL alone does not give back what it was given"}
    assert all("unorm_int24" in result.id and "samples=" in result.id for result in rest)


DEPTH24 = "format=depth_stencil.unorm_int24,image=2d.4x4"
SECOND_LEVEL = "levels=3,level=1"
# Each fault's cases, with the object that the mismatch must name.
DATA_FAULTS = {
    "gl_wrong_level": {
        make_shared_case("to_cl", SECOND_LEVEL): "dst",
        make_shared_case("to_gl", SECOND_LEVEL): "dst",
    },
    "gl_wrong_face": {
        make_shared_case("to_cl", "target=cube_py"): "dst",
        make_shared_case("to_gl", "target=cube_nz"): "cube_pz",
    },
    "gl_stale_release": {
        make_shared_case("to_gl"): "dst",
        make_shared_case("to_gl", "target=renderbuffer"): "dst",
        "gl.shared_buffer:direction=to_gl,size=1": "dst",
    },
    "gl_stale_acquire": {
        make_shared_case("to_cl"): "dst",
        "gl.shared_buffer:direction=to_cl,size=8": "dst",
    },
    "gl_swapped_channels": {
        make_shared_case(direction, f"via={via}"): "dst"
        for direction in ("to_cl", "to_gl")
        for via in ("buffer", "kernel")
    },
    "gl_sample_repeated gl_damages_level gl_damages_face gl_depth_divisor": {
        make_shared_case("to_cl", "samples=4,via=kernel"): "dst",
        make_shared_case("to_gl", SECOND_LEVEL): "dst",
        make_shared_case("to_gl", "target=cube_px"): "cube_nx",
        make_shared_case("to_cl", "via=kernel", DEPTH24): "dst",
    },
    "gl_depth_nan": {make_shared_case("to_cl", "via=kernel", DEPTH24): "dst"},
    "gl_damages_stencil": {make_shared_case("to_cl", "via=kernel", DEPTH24): "src"},
}


@pytest.mark.parametrize("faults", DATA_FAULTS)
def test_a_fault_in_sharing_is_caught(faults):
    results = check_cases(*DATA_FAULTS[faults], env=make_sharing_environment(*faults.split()))
    assert [result.status for result in results] == ["wrong"] * len(results)
    assert [result.mismatch.object for result in results] == list(DATA_FAULTS[faults].values())
    assert all("llvmpipe" in result.reason for result in results)


def test_a_fault_in_staging_is_caught_though_a_round_trip_would_hide_it():
    image = f"gl.staged_image:direction=to_gl,{PLAIN},at=0x0x0,region=19x19x1"
    results = check_cases(
        BUFFER, image, env=make_fault_environment("buffer_errors_cancel", "image_errors_cancel")
    )
    assert [result.status for result in results] == ["wrong", "wrong"]


def test_each_wrong_answer_fails_its_own_query_and_no_other():
    faults = ("type", "name", "target", "level_query", "format")
    env = make_sharing_environment(
        *(f"gl_wrong_{fault}" for fault in faults),
        "gl_base_width",
        "gl_short_pitch",
        "gl_no_samples",
    )
    results = check_cases("gl.info:image=3d,level=2", "gl.info:image=2darray,samples=4", env=env)
    wrong = [result for result in results if result.status == "wrong"]
    everywhere = {"object_type", "object_name", "texture_target", "format", "row_pitch"}
    mipmapped = [result for result in wrong if "level=2" in result.id]
    assert get_axis_values("query", mipmapped) == everywhere | {"mipmap_level", "width"}
    assert get_axis_values("query", set(wrong) - set(mipmapped)) == everywhere | {"num_samples"}
    assert {result.status for result in results} == {"pass", "wrong"}


def test_an_unwritten_answer_a_refusal_and_a_crash():
    [silent] = check_cases(
        f"gl.info:{PLAIN},query=mipmap_level", env=make_sharing_environment("gl_silent_level_query")
    )
    assert silent.cause == "clGetGLTextureInfo never wrote the mipmap_level"
    cases = make_shared_case("to_cl"), "gl.shared_buffer:direction=to_cl,size=4", BUFFER
    results = check_cases(
        *cases, env=make_sharing_environment("gl_texture_refused", "gl_acquire_crash")
    )
    assert [result.status for result in results] == ["error", "crash", "pass"]


def test_what_the_spec_allows_is_no_failure():
    cases = [
        make_shared_case(d, f"via={via}")
        for d in ("to_cl", "to_gl")
        for via in ("image", "buffer", "kernel")
    ]
    *bgra, level = check_cases(
        *cases,
        make_shared_case("to_cl", SECOND_LEVEL),
        env=make_sharing_environment("gl_bgra", "gl_level_zero_only"),
    )
    assert [result.status for result in bgra] == ["pass"] * 6
    assert (level.status, level.cause) == ("unsupported", "the driver shares only level 0")


def test_a_refused_context_leaves_staging():
    env = make_sharing_environment("gl_egl_refused") | {"DISPLAY": ""}
    refused, staged = check_cases(make_shared_case("to_cl"), BUFFER, env=env)
    assert (refused.status, staged.status) == ("unsupported", "pass")
    assert "CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR" in refused.reason


def test_glx_is_used_where_only_it_is_shared():
    require_dependency(shutil.which("Xvfb"), "Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "64x64x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            display = f":{int(server.stdout.readline())}"
            env = make_sharing_environment("gl_egl_refused") | {"DISPLAY": display}
            results = check_cases(
                make_shared_case("to_cl"), make_shared_case("to_gl"), BUFFER, env=env
            )
        finally:
            server.terminate()
    assert [(result.status, result.gl.renderer[-3:]) for result in results] == [("pass", "GLX")] * 3


def test_acquire_and_release_are_timed_apart():
    cases = "gl.shared_buffer:direction=to_gl,size=4KiB", BUFFER
    env = make_sharing_environment("gl_slow_acquire=50")
    slow, staged = clperf.run(*cases, device=DEVICE, rounds=2, env=env).results
    assert slow.seconds > slow.gl.acquire >= 0.05
    assert slow.gl.acquire > max(slow.gl.transfer, slow.gl.release)
    assert (slow.clock, slow.payload, staged.payload) == ("wall", 4096, 333)
    assert staged.bytes_per_second and staged.gl.acquire is None


def test_without_a_gl_driver_the_remedy_is_given():
    env = {"__EGL_VENDOR_LIBRARY_FILENAMES": "", "DISPLAY": ""}
    [result] = check_cases(BUFFER, env=env)
    assert result.status == "unsupported"
    assert "install libegl1" in result.reason


def test_without_pyopengl_the_remedy_is_given(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['OpenGL'] = None")
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    result, other = check_cases(BUFFER, "buffer.copy:size=4", env=env)
    assert (result.status, other.status) == ("unsupported", "pass")
    assert "gl extra" in result.reason


def test_a_gl_library_that_crashes_as_it_loads_costs_only_its_case(tmp_path):
    require_dependency(shutil.which("cc"), "a C compiler")
    source = b"void abort(void); __attribute__((constructor)) void crash(void) { abort(); }"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libEGL.so.1"]
    subprocess.run(command, input=source, check=True)
    cases = "buffer.copy:size=4", BUFFER, "buffer.copy:size=8"
    results = check_cases(*cases, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert [result.status for result in results] == ["pass", "crash", "pass"]
