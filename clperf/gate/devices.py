"""The devices and the driver libraries that a sign-off runs on."""

import os
from collections.abc import Mapping, Sequence

from clperf.gate.accumulator import DeviceSelector
from clperf.model.device_selection import drop_outranked_devices
from clperf.model.options import DEFAULT_TIMEOUT, Options
from clperf.model.results import Device, ResultFile
from clperf.runner.supervisor import Supervisor
from clperf.verdict.pairing import (
    DeviceRuns,
    pair_devices,
)

DRIVER_VARIABLES = ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS")


def find_baseline_devices(stored: ResultFile, options: Options) -> list[DeviceSelector]:
    """The devices here that stand for the baseline's, or else the default one."""
    if options.get("device") is not None:
        return [options["device"]]
    env = options.get("env") or {}
    with Supervisor(False, DEFAULT_TIMEOUT, env) as supervisor:
        available = supervisor.discover_devices().devices
    bases = [DeviceRuns(device, ()) for device in stored.devices.values()]

    def pair_with_baseline(devices: Sequence[Device]) -> list[Device]:
        candidates = [DeviceRuns(device, ()) for device in devices]
        return [pair.new.device for pair in pair_devices(bases, candidates, share=False)]

    matched_devices = pair_with_baseline(available)
    # A named driver is the one under test, unless the baseline passed over that same one.
    was_skipped = not any(base.device.named for base in bases) and all(
        _get_libraries(run.settings.environment) == _get_libraries({**os.environ, **env})
        for run in stored.runs
    )
    if not was_skipped and not any(device.named for device in matched_devices):
        matched_devices = pair_with_baseline(drop_outranked_devices(available))
    return [device.index for device in matched_devices] or [None]


def _get_libraries(env: Mapping[str, str], names: Sequence[str] = DRIVER_VARIABLES) -> list[str]:
    return [env.get(name, "") for name in names]


def has_different_libraries(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    names = (*DRIVER_VARIABLES, "OPENCL_LAYERS")
    return _get_libraries({**os.environ, **old}, names) != _get_libraries(
        {**os.environ, **new}, names
    )
