"""Joins the result files of shards and hosts."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, count

from msgspec.json import encode
from msgspec.structs import replace

from clperf.model.errors import UsageError
from clperf.model.results import CaseKey, Device, Mode, Result, ResultFile, Run, get_case_key
from clperf.verdict.coverage import iter_missing_results, iter_missing_shards


def _describe_driver(device: Device) -> str:
    layers = f" under {', '.join(device.layers)}" if device.layers else ""
    return f"{device.platform} {device.driver_version}{layers}"


class _DeviceKeys:
    """Each machine's device gets its own key, but shards from identical machines make one sweep."""

    def __init__(self) -> None:
        self._keys: dict[Hashable, str] = {}
        self._drivers: dict[str, tuple[str, str]] = {}

    def __call__(self, name: str, run: Run, device: Device) -> str:
        hardware = device.key, device.compute_units, run.host.cpu
        identities = [(hardware, run.host.name), *([hardware] if run.settings.shard else [])]
        key = next(
            (self._keys[identity] for identity in identities if identity in self._keys), None
        )
        if key is None:
            stem = f"{device.key} on {run.host.name}"
            names = chain((device.key, stem), (f"{stem} #{number}" for number in count(2)))
            key = next(candidate for candidate in names if candidate not in self._drivers)
            self._drivers[key] = name, _describe_driver(device)
        for identity in identities:
            self._keys.setdefault(identity, key)
        first, driver = self._drivers[key]
        if driver != _describe_driver(device):
            raise UsageError(
                f"conflict: {first} and {name} ran {key} with different drivers, "
                f"{driver} and {_describe_driver(device)}"
            )
        return key


def merge_files(files: Sequence[tuple[str, ResultFile]]) -> ResultFile:
    """Each file comes with the name that errors call it. A file given twice counts once."""
    keys = _DeviceKeys()
    runs: list[Run] = []
    run_indices: dict[bytes, int] = {}
    results: dict[CaseKey, tuple[str, Result]] = {}
    plans: dict[tuple[str, Mode, int], tuple[str, Hashable]] = {}
    conflicts = []
    for name, file in files:
        run_mappings: list[tuple[int, dict[str, str]]] = []
        for run in file.runs:
            renamed = {device.key: keys(name, run, device) for device in run.devices}
            devices = tuple(
                replace(run_device, key=renamed[run_device.key]) for run_device in run.devices
            )
            run = replace(run, devices=devices)
            if (run_index := run_indices.setdefault(encode(run), len(runs))) == len(runs):
                runs.append(run)
            run_mappings.append((run_index, renamed))
            for key in renamed.values() if run.settings.shard else ():
                plan = run.settings.plan, run.settings.profile, run.settings.seed
                sweep = key, run.mode, (run.settings.shard or (1, 1))[1]
                first, expected = plans.setdefault(sweep, (name, plan))
                if plan != expected:
                    raise UsageError(
                        f"conflict: {first} and {name} are shards of different sweeps; "
                        "give every shard the same selectors, profile and seed"
                    )
        for result in file.results:
            index, renamed = run_mappings[result.run]
            if (device_key := renamed[result.device]) != result.device or index != result.run:
                result = replace(result, run=index, device=device_key)
            first, existing = results.setdefault(get_case_key(result), (name, result))
            if existing is not result and existing != result:
                conflicts.append(
                    f"{result.id} on {result.device} is in both {first} ({existing.status}) "
                    f"and {name} ({result.status})"
                )
    if conflicts:
        more = f", and so are {len(conflicts) - 1:,} more" if len(conflicts) > 1 else ""
        raise UsageError(f"conflict: {conflicts[0]}{more}")
    merged_results = tuple(result for _, result in results.values())
    return ResultFile(runs=tuple(runs), results=merged_results, merged=True)


def iter_gaps(file: ResultFile) -> Iterator[str]:
    if not file.results:
        yield "there are no results"
    yield from iter_missing_shards(file)
    yield from iter_missing_results(file)
    for run in file.runs:
        if run.interrupted:
            yield f"a {run.mode} on {run.host.name} was interrupted"
