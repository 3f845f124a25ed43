"""Which baseline device each new device is compared with, and how the two differ."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from clperf.model.device_selection import filter_by_platform, is_all_selector
from clperf.model.hardware import get_hardware_name
from clperf.model.results import Device, ResultFile, Run
from clperf.model.verdict import Difference


@dataclass(frozen=True)
class DeviceRuns:
    """A device, and the runs that it took part in."""

    device: Device
    runs: tuple[Run, ...]

    @property
    def hardware_class(self) -> Hashable:
        """The host's processor counts too: it does the work of every pageable transfer."""
        processors = frozenset(run.host.cpu for run in self.runs)
        return self.device.type, self.device.compute_units, processors

    @property
    def hardware(self) -> Hashable:
        return self.hardware_class, get_hardware_name(self.device)

    @property
    def hosts(self) -> set[str]:
        return {run.host.name for run in self.runs}


@dataclass(frozen=True)
class Pair:
    base: DeviceRuns
    new: DeviceRuns

    @property
    def alike(self) -> bool:
        """Under any name, a UUID is one device, and a platform's CPU device is the processor."""
        base, new = self.base.device, self.new.device
        is_renamed = base.platform == new.platform and (
            new.type == "cpu" or (new.uuid is not None and base.uuid == new.uuid)
        )
        return self.base.hardware == self.new.hardware or (
            is_renamed and self.base.hardware_class == self.new.hardware_class
        )

    @cached_property
    def same_seed(self) -> bool:
        return len({run.settings.seed for run in (*self.base.runs, *self.new.runs)}) == 1

    @property
    def interleaved(self) -> bool:
        """Both were timed on one host over the same period, so they shared its drift."""
        timed_runs = [
            [run for run in entry.runs if run.mode == "run"] for entry in (self.base, self.new)
        ]
        if [len(runs) for runs in timed_runs] != [1, 1]:
            return False
        first, second = sorted((runs[0] for runs in timed_runs), key=lambda run: run.started)
        overlap = first.started < second.started < first.started + first.seconds
        # Each driver's first device is interleaved with the other's first, and so on.
        device_indices = {
            [run_device.key for run_device in run.devices].index(device_runs.device.key)
            for device_runs, (run,) in zip((self.base, self.new), timed_runs, strict=True)
        }
        return overlap and first.host == second.host and len(device_indices) == 1


def list_device_runs(file: ResultFile) -> list[DeviceRuns]:
    runs: dict[str, list[Run]] = {}
    for run in file.runs:
        for device in run.devices:
            runs.setdefault(device.key, []).append(run)
    return [DeviceRuns(device, tuple(runs[key])) for key, device in file.devices.items()]


# From the best evidence that two devices are the same to the weakest.
_MATCH_KEYS: tuple[Callable[[DeviceRuns], Hashable], ...] = (
    lambda entry: (
        entry.hardware,
        entry.device.platform,
        entry.device.uuid,
        entry.device.pci,
        entry.device.key,
    ),
    lambda entry: (entry.hardware, entry.device.platform, entry.device.uuid, entry.device.pci),
    lambda entry: (entry.hardware, entry.device.platform),
    lambda entry: entry.hardware,
    lambda entry: entry.device.uuid or id(entry),
    lambda entry: get_hardware_name(entry.device),
    lambda entry: (entry.device.type, entry.device.platform),
)


def pair_devices(
    bases: Sequence[DeviceRuns], news: Sequence[DeviceRuns], share: bool = True
) -> list[Pair]:
    """Host names play no part: CI gets a new one for every job.

    With `share`, one machine's baseline serves for all machines like it.
    """
    unmatched_bases, matched_devices = list(bases), dict[int, DeviceRuns]()
    for match_key in _MATCH_KEYS:
        for index, new in enumerate(news):
            expected_key = match_key(new)
            candidates = (base for base in unmatched_bases if match_key(base) == expected_key)
            if index not in matched_devices and (base := next(candidates, None)):
                matched_devices[index] = base
                unmatched_bases.remove(base)
    for index, new in enumerate(news if share else ()):
        same_hardware = (base for base in bases if base.hardware == new.hardware)
        if index not in matched_devices and (base := next(same_hardware, None)):
            matched_devices[index] = base
    unmatched_indices = [index for index in range(len(news)) if index not in matched_devices]
    if len(unmatched_indices) == len(unmatched_bases) == 1:
        matched_devices[unmatched_indices[0]] = unmatched_bases[0]
    return [Pair(matched_devices[index], news[index]) for index in sorted(matched_devices)]


def filter_devices(file: ResultFile, keys: set[str]) -> ResultFile:
    runs = (
        replace(
            run, devices=tuple(run_device for run_device in run.devices if run_device.key in keys)
        )
        for run in file.runs
    )
    results = (result for result in file.results if result.device in keys)
    return replace(file, runs=tuple(runs), results=tuple(results))


def select_baseline_devices(
    baseline: ResultFile, results: ResultFile, selector: str | int | None, one_host: bool
) -> ResultFile:
    """The part of a baseline that `--device selector` asked for.

    Without a selector, or with `all`, a device that has vanished stays in it. With `one_host`,
    the results are of one machine, so the other machines of a fleet's baseline do not.
    """
    bases = list_device_runs(baseline)
    matched_devices = [pair.base for pair in pair_devices(bases, list_device_runs(results))]
    if selector is not None and not is_all_selector(selector):
        return filter_devices(baseline, {base.device.key for base in matched_devices})
    hosts = {host for base in matched_devices for host in base.hosts}
    devices = (base.device for base in bases if not one_host or base.hosts & hosts)
    return filter_devices(
        baseline, {device.key for device in filter_by_platform(devices, selector)}
    )


def _iter_properties(device_runs: DeviceRuns) -> Iterator[tuple[str, object]]:
    device = device_runs.device
    yield "device", device.name
    yield "device type", device.type
    yield "compute units", device.compute_units
    for run in device_runs.runs:
        yield "host processor", run.host.cpu
        yield "host cores", run.host.cores
        yield "host memory", f"{run.host.memory / (1 << 30):.0f} GiB"
    yield "platform", device.platform
    yield "platform version", device.platform_version
    yield "driver version", device.driver_version
    yield "driver library", device.library or "unknown"
    for layer in device.layers:
        yield "layers", layer
    for run in device_runs.runs:
        yield "host", run.host.name
        yield "system", run.host.system
        yield "clperf", run.clperf
        yield "Python", run.host.python
        yield "PyOpenCL", run.host.pyopencl
        yield "profile", run.settings.profile
        yield "seed", run.settings.seed
        yield "timeout", f"{run.settings.timeout:g} s"
        for name, value in run.settings.environment.items():
            yield f"${name}", value


def iter_differences(pair: Pair, prefix: str = "") -> Iterator[Difference]:
    """Hardware first, then the driver, then the settings."""
    properties: dict[str, tuple[set[str], set[str]]] = {}
    for index, device_runs in enumerate((pair.base, pair.new)):
        for label, value in _iter_properties(device_runs):
            properties.setdefault(label, (set(), set()))[index].add(str(value))
    for label, (base, new) in properties.items():
        if base != new:
            shown = [", ".join(sorted(values)) if values else "none" for values in (base, new)]
            yield Difference(prefix + label, *shown)
