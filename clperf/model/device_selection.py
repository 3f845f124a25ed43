"""What `--device` means."""

import re
from collections.abc import Iterable, Sequence

from clperf.model.errors import CannotRun, UsageError, make_unknown_name_error
from clperf.model.results import Device

NO_DEVICE = (
    "no OpenCL device found; install your GPU's OpenCL driver, "
    "or clperf's cpu extra (pip install 'pyopencl[pocl]') for a driver that runs on the CPU"
)
PLATFORM_SEPARATOR = "::"
_PREFERENCE = ("other", "cpu", "accelerator", "gpu")


def _normalize_name(text: str) -> str:
    return "".join(text.lower().split())


def _is_index(text: str) -> bool:
    return text.isdecimal() and len(text) <= 2  # Longer numbers are parts of names: 4090.


def is_all_selector(selector: str | int | None) -> bool:
    return _normalize_name(str(selector)).rpartition(PLATFORM_SEPARATOR)[2] == "all"


def filter_by_platform(devices: Iterable[Device], selector: str | int | None) -> list[Device]:
    """The devices of the platform that `selector` pins; all of them if it pins none."""
    platform, pinned, _ = _normalize_name(str(selector)).rpartition(PLATFORM_SEPARATOR)
    return [d for d in devices if not pinned or _normalize_name(d.platform) == platform]


def format_device_selector(device: Device) -> str:
    """A selector that matches no device of another driver, whatever its name."""
    # A merged file appends the host to the key; a duplicate name's number is part of the selector.
    key = re.match(rf"{re.escape(device.name)}( #\d+)?", device.key)
    name = key[0] if key and device.name.isprintable() else device.index
    return f"{device.platform}{PLATFORM_SEPARATOR}{name}"


def drop_outranked_devices(devices: Sequence[Device]) -> list[Device]:
    """Beside a driver that the environment names, another driver's CPU is never the default."""
    if not any(device.named for device in devices):
        return list(devices)
    return [device for device in devices if device.named or device.type in ("gpu", "accelerator")]


def _select_default_device(devices: Sequence[Device]) -> Device:
    # An integrated GPU claims the host's memory, so compute units rank GPUs first.
    return max(
        drop_outranked_devices(devices),
        key=lambda device: (
            _PREFERENCE.index(device.type),
            device.named,
            *((device.compute_units, device.memory) if device.type == "gpu" else ()),
        ),
    )


def _match_name(devices: Sequence[Device], text: str) -> list[Device]:
    uuid = text.removeprefix("gpu-").replace("-", "")
    matches = (
        [
            device
            for device in devices
            if text == _normalize_name(device.key) or uuid == (device.uuid or "-").replace("-", "")
        ]
        or [device for device in devices if text in _normalize_name(device.key)]
        or [d for d in devices if text in _normalize_name(d.platform + d.platform_version)]
    )
    return drop_outranked_devices(matches)


def select_devices(devices: Sequence[Device], selector: str | int | None) -> list[Device]:
    if not devices:
        raise CannotRun(NO_DEVICE)
    if selector is None:
        return [_select_default_device(devices)]
    listing = "; ".join(f"{device.index}: {device.key} on {device.platform}" for device in devices)
    _, pinned, text = _normalize_name(str(selector)).rpartition(PLATFORM_SEPARATOR)
    if not text:
        raise UsageError(f"--device {str(selector)!r}: the device name is empty")
    devices = filter_by_platform(devices, selector)
    if text == "all" and devices:
        return list(devices)
    if text in _PREFERENCE:
        matches = [device for device in devices if device.type == text]
        matches = [_select_default_device(matches)] if matches else []
    elif _is_index(text):
        matches = [device for device in devices if device.index == int(text)]
    elif not (matches := _match_name(devices, text)) and not pinned:
        raise make_unknown_name_error(
            "device", str(selector), ["gpu", "cpu", "all", *(d.key for d in devices)]
        )
    if len(matches) != 1:
        count = len(matches) or "no"
        raise UsageError(f"--device {str(selector)!r} matches {count} devices; there are {listing}")
    return matches


def require_intended_devices(
    devices: Sequence[Device], selector: str | int | None, driver_errors: Sequence[str]
) -> None:
    """Where some named drivers did not load, a CPU must not replace one of them.

    A GPU is accepted because container images name the drivers of every vendor.
    """
    text = _normalize_name(str(selector)).rpartition(PLATFORM_SEPARATOR)[2]
    by_name = not (selector is None or text in ("all", *_PREFERENCE) or _is_index(text))
    if driver_errors and not by_name and any(device.type != "gpu" for device in devices):
        raise UsageError(f"{'; '.join(driver_errors)}; to go on without it, give --device a name")
