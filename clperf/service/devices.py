"""The devices that the service is pinned to, across cycles and restarts."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from clperf.model.device_selection import (
    format_device_selector,
    is_all_selector,
    require_intended_devices,
    select_devices,
)
from clperf.model.errors import CannotRun, UsageError
from clperf.model.files import read_bytes, write_atomically
from clperf.model.options import DEFAULT_TIMEOUT
from clperf.model.results import Device
from clperf.report.text import escape_control_characters
from clperf.runner.supervisor import Supervisor

STATE_FILE = "device.json"
MAX_STATE_SIZE = 1 << 20

log = logging.getLogger(__name__)


def _strip_versions(name: str) -> str:
    """Mesa puts the versions of LLVM and of the kernel in a device's name."""
    return re.sub(r"\d+\.\d[^\s,)]*", "", name)


class DeviceIdentity(Struct, frozen=True):
    """Has no driver version, so that it survives a driver upgrade."""

    platform: str
    type: str
    name: str
    uuid: str | None
    pci: str | None
    # Among the devices that the fields above do not distinguish.
    match_index: Annotated[int, Meta(ge=0)] = 0
    match_count: int = 1

    def matches_device(self, device: Device) -> bool:
        if (self.platform, self.type) != (device.platform, device.type):
            return False
        if self.type == "cpu":
            return True  # The driver generates its name and UUID, so an upgrade may change both.
        if self.uuid and device.uuid:
            return self.uuid == device.uuid
        same_address = self.pci == device.pci or None in (self.pci, device.pci)
        return same_address and _strip_versions(self.name) == _strip_versions(device.name)

    def find_device(self, devices: Sequence[Device]) -> Device | None:
        matches = list(filter(self.matches_device, devices))
        # With fewer matches than before, the missing one may be this device.
        is_present = len(matches) >= max(self.match_count, self.match_index + 1)
        return matches[self.match_index] if is_present else None


def make_device_identity(device: Device, devices: Sequence[Device]) -> DeviceIdentity:
    fields = device.platform, device.type, device.name, device.uuid, device.pci
    matches = list(filter(DeviceIdentity(*fields).matches_device, devices))
    return DeviceIdentity(*fields, matches.index(device), len(matches))


class _State(Struct, frozen=True):
    selector: str | int | None  # The --device that selected the devices.
    devices: Annotated[tuple[DeviceIdentity, ...], Meta(min_length=1)]


class DeviceSelection(NamedTuple):
    selectors: dict[str, DeviceIdentity]  # By the --device value that selects each now.
    errors: list[str]  # One for each pinned device that is missing.
    scope: str  # The --device value that the baseline is narrowed by.


class DevicePin:
    def __init__(self, state_directory: Path, selector: str | int | None) -> None:
        self._path = state_directory / STATE_FILE
        self._selector = selector
        self._state = self._saved_state = self._load_state()
        if self._state and selector is None:
            self._selector = self._state.selector
        # An unchanged selector keeps the pin: `gpu` or `0` would select the next device.
        elif self._state and self._state.selector != selector:
            self._state = None

    @property
    def is_pinned(self) -> bool:
        return self._state is not None

    def _load_state(self) -> _State | None:
        if not self._path.exists(follow_symlinks=False):
            return None
        try:
            return msgspec.json.decode(read_bytes(self._path, MAX_STATE_SIZE), type=_State)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            if self._selector is not None:
                return None
            # The default device may be a substitute for the one that the file named.
            raise UsageError(
                f"{self._path}: invalid state file ({error}); pass --device, or delete the file"
            ) from None

    def select_devices(self) -> DeviceSelection:
        with Supervisor(False, DEFAULT_TIMEOUT, {}) as supervisor:
            discovery = supervisor.discover_devices()
        available = discovery.devices
        pinned = self._state.devices if self._state else ()
        missing = [identity for identity in pinned if not identity.find_device(available)]
        all_devices = is_all_selector(self._selector)
        if pinned and not all_devices:
            devices = [device for identity in pinned if (device := identity.find_device(available))]
            if devices and self._selector is None:
                # The pin prevents a downgrade; a GPU or a named driver still outranks a CPU.
                [default] = select_devices(available, None)
                if devices[0].type != "gpu" and (
                    default.type == "gpu" or default.named > devices[0].named
                ):
                    devices = [default]
        else:
            devices = select_devices(available, self._selector)
        # The cycle selects each device by name, which would exempt it from this check.
        require_intended_devices(devices, self._selector, discovery.driver_errors)
        identities = [make_device_identity(device, available) for device in devices]
        self._save_state(_State(self._selector, (*identities, *missing)))
        path = escape_control_characters(
            str(self._path)
        )  # Messages are UTF-8, and a path need not be.
        errors = [
            f"device {identity.name} of platform {identity.platform} was not found; "
            f"to replace it, pass a different --device, or delete {path} and restart"
            for identity in missing
        ]
        if not devices:
            raise CannotRun("; ".join(errors))
        selectors = list(map(format_device_selector, devices))
        scope = str(self._selector) if all_devices else selectors[0]
        return DeviceSelection(dict(zip(selectors, identities, strict=True)), errors, scope)

    def _save_state(self, state: _State) -> None:
        self._state = state
        if state == self._saved_state:
            return  # A file that the user deleted before a restart stays deleted.
        try:
            write_atomically(self._path, msgspec.json.encode(state) + b"\n")
            self._saved_state = state
        except UsageError as error:
            log.error("a restart will not remember the device: %s", error)
