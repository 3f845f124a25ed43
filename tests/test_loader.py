"""Drivers and layers that the environment names are tested, or the command is refused."""

import shlex

import pytest
from layer import make_fault_environment
from samples import make_device, make_result, make_result_file, make_verdict
from support import invoke_clperf

import clperf as api
from clperf.model.device_selection import select_devices
from clperf.report.paragraphs import build_paragraphs

COPY = "buffer.copy:size=4KiB"


@pytest.mark.parametrize("variable", ["OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_LAYERS"])
@pytest.mark.parametrize(
    ("library", "message"),
    [("absent.so", "No such file"), (__file__, "invalid ELF header"), ("libm.so.6", "libm.so.6")],
)
def test_a_library_that_does_not_load_is_refused(variable, library, message):
    with pytest.raises(api.UsageError, match=f"{variable} .*{message}"):
        api.check(COPY, env={variable: library})


@pytest.mark.parametrize(
    "arguments",
    [
        ["devices"],
        ["run", COPY],
        ["check", COPY, "--device", "Portable"],
        ["baseline", COPY, "-o", "base.json"],
        ["signoff", COPY, "--base-env", "OCL_ICD_FILENAMES="],
        ["shrink", COPY],
    ],
)
def test_every_command_exits_2_with_the_loader_error(tmp_path, arguments):
    process = invoke_clperf(*arguments, env={"OCL_ICD_FILENAMES": "absent.so"}, cwd=tmp_path)
    assert process.returncode == 2 and "absent.so: cannot open shared object file" in process.stderr


def test_a_named_driver_without_a_device_is_refused(second_driver):
    with pytest.raises(api.UsageError, match="offers no device"):
        api.check(COPY, env=second_driver | make_fault_environment("no_devices"))


def test_one_rejected_layer_among_several_is_refused():
    layer = make_fault_environment()["OPENCL_LAYERS"]
    with pytest.raises(api.UsageError, match=r"libm\.so\.6, which did not load: .* was rejected"):
        api.check(COPY, env={"OPENCL_LAYERS": f"{layer}:libm.so.6"})


@pytest.mark.parametrize("selector", [None, "cpu", "Portable Computing"])
def test_a_named_driver_outranks_the_embedded_one(second_driver, selector):
    devices = api.devices(second_driver)
    assert len(devices) == 2 and select_devices(devices[::-1], selector)[0].named
    [tested] = api.check(COPY, device=selector, env=second_driver).devices.values()
    assert (tested.library, tested.named) == (second_driver["OCL_ICD_FILENAMES"], True)


def test_signoff_tests_the_named_driver_against_a_baseline_of_the_embedded_one(second_driver):
    result = api.signoff(baseline=api.check(COPY), env=second_driver)
    [tested] = result.results.devices.values()
    assert result.passed and tested.library == second_driver["OCL_ICD_FILENAMES"]


def test_with_some_drivers_missing_only_a_gpu_or_a_named_device_is_tested(second_driver):
    env = second_driver | {"OCL_ICD_FILENAMES": f"absent.so:{second_driver['OCL_ICD_FILENAMES']}"}
    for selector in (None, "cpu", "all", 0):
        with pytest.raises(api.UsageError, match=r"absent\.so.*give --device a name"):
            api.check(COPY, device=selector, env=env)
    assert api.check(COPY, device=api.devices()[0].name, env=env).passed
    process = invoke_clperf("check", COPY, env=env | make_fault_environment("discrete"))
    assert (
        process.returncode == 0 and "warning: OCL_ICD_FILENAMES names absent.so" in process.stdout
    )


def test_a_printed_command_does_not_run_on_another_platform():
    name = api.devices()[0].name[-8:].strip()
    failure = make_result(COPY, "wrong", device=name)
    file = make_result_file([failure], [make_device(name, platform="Absent OpenCL")])
    for command in build_paragraphs(make_verdict(file))[0].commands:
        process = invoke_clperf(*shlex.split(command)[1:])
        assert process.returncode == 2 and "matches no devices" in process.stderr


@pytest.mark.parametrize("selector", ["", " ", "Portable Computing Language::"])
def test_an_empty_device_name_is_refused(selector):
    with pytest.raises(api.UsageError, match="is empty"):
        api.check(COPY, device=selector)
