"""Results in asv's terms: shared by the asv suite and by `report --asv`.

asv runs the current suite against older commits, so `benchmark_name` and `samples` must keep
their names.
"""

import hashlib
import math
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from clperf.model.errors import UsageError
from clperf.model.files import FilePath
from clperf.model.hardware import get_hardware_name, normalize_device_name
from clperf.model.ids import get_suite_name
from clperf.model.results import Device, Result, ResultFile, Run
from clperf.model.rounds import compute_process_medians
from clperf.verdict.merge import iter_gaps

ENVIRONMENT = "clperf"
MAX_NAME = 160  # asv makes a file name of it.
MACHINE_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}(?<!\.json)"  # asv makes a directory of it.


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def benchmark_name(case_id: str) -> str:
    """One benchmark a case: as a parameter of another, a new case would hide all history."""
    name, _, axes = case_id.partition(":")
    group, axes = re.sub(r"[^a-z_.]", "_", name), re.sub(r"[^A-Za-z0-9]", "_", axes)
    full_name = f"{group}.track_{axes or 'time'}"
    if len(full_name) <= MAX_NAME:
        return full_name
    return f"{full_name[: MAX_NAME - 17]}_{_hash_text(case_id)[:16]}"


def samples(result: Result) -> list[float]:
    """Seconds, since asv takes lower for better; one a process, the unit of replication."""
    return compute_process_medians(result, result.clock) if result.clock else []


class _Measurement(NamedTuple):
    benchmark: dict[str, Any]
    value: float | None  # To asv, None is a failure and NaN a skip.
    samples: Sequence[float] = ()


def export_results(
    results: ResultFile,
    results_directory: FilePath,
    commit: str | None,
    machine: str | None = None,
) -> None:
    """Add the times and failure counts to asv's results directory, with one machine a device."""
    try:
        from asv import util
    except ImportError:
        raise UsageError("--asv needs asv: install clperf with its asv extra") from None
    if machine is not None and not re.fullmatch(MACHINE_PATTERN, machine):
        raise UsageError(
            f"--machine {machine[:80]!r}: use up to 100 letters, digits, '_', '-' and '.', "
            "with a letter or digit first and no .json suffix"
        )
    partial_reason = get_partial_reason(results)
    by_device: dict[str, list[Result]] = defaultdict(list)
    for result in results.results:
        if result.mode == "run" or not partial_reason:
            by_device[result.device].append(result)
    if not by_device:
        raise UsageError(f"there are no timed results or failure counts for asv: {partial_reason}")
    commit_hash, date = _resolve_commit(commit or "HEAD")
    try:
        for device_results in by_device.values():
            measurements = list(_iter_times(results, device_results))
            if not partial_reason:
                measurements += _iter_failure_counts(device_results)
            _add_benchmarks(measurements, Path(results_directory))
            # The run that asv records is the timed one, if there is one.
            first = min(device_results, key=lambda result: result.mode != "run")
            name = _prepare_machine(results, first, Path(results_directory), machine)
            run = results.runs[first.run]
            _add_results(run, name, measurements, Path(results_directory), commit_hash, date)
    except util.UserError as error:
        raise UsageError(" ".join(str(error).split())) from None
    except OSError as error:
        raise UsageError(f"{error.filename or results_directory}: {error.strerror}") from None


def get_partial_reason(results: ResultFile) -> str | None:
    """Why the failure counts of `results` are not comparable across commits, if they are not."""
    if results.is_sampled:
        return "`fuzz` runs a varying number of cases"
    return next(iter_gaps(results), None)


def _resolve_commit(commit: str) -> tuple[str, float | None]:
    """The full hash, which `asv publish` needs, and the commit's time if git knows it."""
    command = ["git", "log", "-1", "--format=%H %ct", "--no-show-signature", "--end-of-options"]
    try:
        completed = subprocess.run(
            [*command, f"{commit}^{{commit}}", "--"], capture_output=True, text=True, check=True
        )
        commit_hash, date = completed.stdout.split()
        return commit_hash, float(date)
    except (OSError, ValueError, subprocess.CalledProcessError):
        if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit.lower()):
            return commit.lower(), None
    raise UsageError(
        f"{commit[:80]!r} is not a commit of the git repository here; give --commit a full hash"
    )


def _make_benchmark(name: str, title: str, code: str, unit: str, version: int) -> dict[str, Any]:
    return {
        "name": name,
        "pretty_name": title,
        "code": code,
        "params": [],
        "param_names": [],
        "type": "track",
        "unit": unit,
        "version": str(version),
    }


def _iter_times(file: ResultFile, results: list[Result]) -> Iterator[_Measurement]:
    device = results[0].device
    failed = {result.id for result in file.results if result.failed and result.device == device}
    for result in results:
        if result.mode == "run":
            name, code = benchmark_name(result.id), f"clperf run {result.id}"
            benchmark = _make_benchmark(name, result.id, code, "seconds", result.workload)
            seconds = samples(result) if result.status == "pass" and result.id not in failed else []
            value = None if result.id in failed else seconds[0] if seconds else math.nan
            yield _Measurement(benchmark, value, seconds)


def _iter_failure_counts(results: list[Result]) -> Iterator[_Measurement]:
    """A total for each mode, and a count for each checked suite."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.mode, ""].append(result)
        if result.mode == "check":
            groups[result.mode, get_suite_name(result.id)].append(result)
    for (mode, suite), group in groups.items():
        name = f"failures.track_{mode}_{re.sub(r'[^A-Za-z0-9]', '_', suite) or 'total'}"
        arguments = f"{mode} {suite}".strip()
        benchmark = _make_benchmark(
            name[:MAX_NAME], f"failures: {arguments}", f"clperf {arguments}", "cases", 1
        )
        # A count of 0 would read as a fix where no case ran.
        is_supported = any(result.status != "unsupported" for result in group)
        failure_count = len({result.id for result in group if result.failed})
        yield _Measurement(benchmark, failure_count if is_supported else math.nan)


def _add_benchmarks(measurements: list[_Measurement], results_directory: Path) -> None:
    from asv import util
    from asv.benchmarks import Benchmarks

    path = results_directory / "benchmarks.json"
    known = util.load_json(str(path), Benchmarks.api_version) if path.exists() else {}
    for benchmark, *_ in measurements:
        # asv shows one version's history, and an old file must not hide that of newer ones.
        version = known.get(benchmark["name"], {}).get("version", "")
        if not version.isdecimal() or int(version) < int(benchmark["version"]):
            known[benchmark["name"]] = benchmark
    util.write_json(str(path), known, Benchmarks.api_version)


def _make_machine_name(host: str, device: str) -> str:
    """A directory name. The digest separates names that differ only in punctuation."""
    words = "-".join(re.findall(r"[A-Za-z0-9]+", f"{host} {device}"))
    return f"{words[:60]}-{_hash_text(f'{host} {device}')[:6]}"


def _get_hardware_key(device: Device) -> str:
    return device.key.replace(device.name, get_hardware_name(device))


def _list_former_machines(results_directory: Path, host: str, device: Device) -> Iterator[Path]:
    """clperf 0.1.0 named a machine after the driver's name for the device."""
    hardware_name = get_hardware_name(device)
    suffixes = [hardware_name[match.start() :] for match in re.finditer("-", hardware_name)]
    for path in sorted(results_directory.glob("*/machine.json")):
        # The digest cannot be inverted, but the name's words include the driver's prefix.
        names = (word + suffix for word in path.parent.name.split("-") for suffix in suffixes)
        if any(
            _make_machine_name(host, device.key.replace(device.name, name)) == path.parent.name
            for name in (device.name, *names)
            if normalize_device_name(name) == hardware_name
        ):
            yield path.parent


def _move_machine(source: Path, destination: Path) -> None:
    """A commit that both have stays in `source`, so that no result is lost."""
    from asv import util
    from asv.results import Results

    description = source / "machine.json"
    for path in sorted(set(source.glob("*.json")) - {description}):
        if not (destination / path.name).exists():
            table = util.load_json(str(path), Results.api_version)
            table["params"]["machine"] = destination.name
            util.write_json(str(destination / path.name), table, Results.api_version, compact=True)
            path.unlink()
    if list(source.iterdir()) == [description]:
        description.unlink()
        source.rmdir()


def _prepare_machine(
    file: ResultFile, result: Result, results_directory: Path, requested_name: str | None
) -> str:
    """Creates the asv machine of the result's hardware, and returns its name."""
    from asv import util
    from asv.machine import Machine

    run = file.runs[result.run]
    host, device = requested_name or run.host.name, file.devices[result.device]
    hardware_key = _get_hardware_key(device)
    # Two drivers for one device in one run need a machine each.
    is_unique = list(map(_get_hardware_key, run.devices)).count(hardware_key) == 1
    name = _make_machine_name(host, hardware_key if is_unique else device.key)
    if requested_name and len(file.devices) == 1:
        name = requested_name
    if not (description := results_directory / name / "machine.json").exists():
        util.write_json(str(description), {"machine": name}, Machine.api_version)
    if is_unique and not requested_name:
        for directory in _list_former_machines(results_directory, host, device):
            if directory.name != name:
                _move_machine(directory, description.parent)
    return name


def _add_results(
    run: Run,
    machine: str,
    measurements: list[_Measurement],
    results_directory: Path,
    commit_hash: str,
    date: float | None,
) -> None:
    from asv.results import Results
    from asv.runner import BenchmarkResult

    # asv starts a new line for each value of these, so the driver's version is not among them.
    parameters = {"machine": machine}
    started = datetime.fromtimestamp(run.started, UTC)
    milliseconds = int((date or run.started) * 1000)
    table = Results(parameters, {}, commit_hash, milliseconds, run.host.python, ENVIRONMENT, {})
    table.load_data(str(results_directory))
    for benchmark, value, seconds in measurements:
        is_replicated = len(seconds) > 1  # One sample would get an infinite interval.
        row = BenchmarkResult(
            [value],
            [seconds if is_replicated else None],
            [1 if is_replicated else None],
            0,
            "",
            None,
        )
        table.add_result(benchmark, row, started_at=started, record_samples=True)
    table.save(str(results_directory))
