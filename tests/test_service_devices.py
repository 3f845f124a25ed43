"""The device that `clperf serve` remembers across restarts."""

import msgspec
import pytest
from layer import make_fault_environment
from samples import make_device
from service_support import COPY, run_one_cycle
from support import run_clperf

import clperf as api
from clperf.model.device_selection import select_devices
from clperf.service.devices import DevicePin, make_device_identity

TWO_DEVICES = {"POCL_DEVICES": "cpu cpu"}


def start_without_device(directory, env=None):
    options = ["--listen", "127.0.0.1:0", "--keep", directory / "failures"]
    return run_clperf("serve", COPY, *options, env=env, timeout=60)


def test_a_cpu_replaces_a_missing_gpu_only_on_request(tmp_path):
    assert run_one_cycle(tmp_path, device=None, env=make_fault_environment("discrete")) == "passed"
    assert run_one_cycle(tmp_path, device=None) == "cannot_run"
    # This fault changes the device's name and driver version, as an upgrade may.
    upgraded = make_fault_environment("discrete", "hostile_name")
    assert run_one_cycle(tmp_path, device=None, env=upgraded) == "passed"
    assert run_one_cycle(tmp_path, device="cpu") == "passed"
    assert (
        run_one_cycle(tmp_path, device=None, env=make_fault_environment("discrete")) == "cannot_run"
    )


def test_a_named_driver_replaces_a_cpu_that_was_remembered_by_default(
    tmp_path, monkeypatch, second_driver
):
    for name, value in second_driver.items():
        monkeypatch.setenv(name, value)
    available = api.devices()
    unnamed = next(device for device in available if not device.named)
    state = {"selector": None, "devices": [make_device_identity(unnamed, available)]}
    (tmp_path / "device.json").write_bytes(msgspec.json.encode(state))
    [selector] = DevicePin(tmp_path, None).select_devices().selectors
    assert select_devices(available, selector)[0].named


@pytest.mark.parametrize("selector", ["1", "all"])
def test_another_gpu_does_not_replace_a_missing_one(tmp_path, selector):
    one_gpu = make_fault_environment("discrete")
    assert run_one_cycle(tmp_path, device=selector, env=one_gpu | TWO_DEVICES) == "passed"
    for restart_selector in (None, selector):
        assert run_one_cycle(tmp_path, device=restart_selector, env=one_gpu) == "cannot_run"


@pytest.mark.parametrize("variable", ["OCL_ICD_FILENAMES", "OPENCL_LAYERS"])
def test_a_missing_library_exits_2_only_without_a_remembered_device(tmp_path, variable):
    env = {variable: str(tmp_path / "missing.so")}
    completed = start_without_device(tmp_path, env)
    assert completed.returncode == 2 and "missing.so" in completed.stderr
    DevicePin(tmp_path / "failures", None).select_devices()
    assert run_one_cycle(tmp_path, device=None, env=env) == "cannot_run"


def test_a_damaged_state_file_requires_a_device(tmp_path):
    (tmp_path / "failures").mkdir()
    for content in (b"", b"\xff", b'{"selector": null, "devices": []}'):
        (tmp_path / "failures" / "device.json").write_bytes(content)
        completed = start_without_device(tmp_path)
        assert completed.returncode == 2 and "invalid state file" in completed.stderr
    assert run_one_cycle(tmp_path) == "passed"


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ({"uuid": "a"}, {"uuid": "a", "driver_version": "590.2", "library": "/new.so"}, True),
        ({"name": "RX 6800 (LLVM 15.0.7)"}, {"name": "RX 6800 (LLVM 19.1)"}, True),
        ({"type": "cpu", "uuid": "a"}, {"type": "cpu", "uuid": "b", "name": "renamed"}, True),
        ({"name": "RX 6800"}, {"name": "RX 6900"}, False),
        ({"uuid": "a"}, {"uuid": "b"}, False),
        ({"pci": "0000:17:00.0"}, {"pci": "0000:65:00.0"}, False),
        ({"uuid": "a"}, {"uuid": "a", "platform": "rusticl"}, False),
        ({"type": "cpu"}, {"type": "cpu", "platform": "rusticl"}, False),
    ],
)
def test_device_identity(before, after, is_same):
    identity = make_device_identity(make_device(**before), [make_device(**before)])
    assert (identity.find_device([make_device(**after)]) is not None) == is_same


def test_neither_of_two_indistinguishable_devices_replaces_the_other():
    devices = [make_device(), make_device(index=1, key="second")]
    for pinned in devices:
        identity = make_device_identity(pinned, devices)
        assert identity.find_device(devices) == pinned
        assert identity.find_device(devices[:1]) is None
