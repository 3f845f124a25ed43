"""From a call of clperf's API to what asv takes: verified seconds, a skip or a failure."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv_runner.benchmarks.mark import SkipNotImplemented

import clperf
from clperf.model.results import ResultFile
from clperf.report.asv import benchmark_name, samples

# With fewer processes, asv's interval is too wide to call a change significant.
ROUNDS = int(os.environ.get("CLPERF_ASV_ROUNDS") or 5)
DEVICE = os.environ.get("CLPERF_DEVICE") or None
TIMEOUT = 120 + 60 * ROUNDS

Benchmark = Callable[[], Any]


def get_built_library(variable: str) -> str | None:
    """The file that `variable` names in this commit's build of a driver."""
    if not (name := os.environ.get(variable)):
        return None
    path = Path(os.environ["ASV_ENV_DIR"], "driver", os.environ["ASV_COMMIT"], name)
    return str(path.resolve(strict=True))


def get_options() -> dict[str, Any]:
    env = {}
    if driver := get_built_library("CLPERF_ASV_DRIVER"):
        # The first is for ocl-icd, the second for the Khronos loader.
        env |= {"OCL_ICD_VENDORS": driver, "OCL_ICD_FILENAMES": driver}
    if layer := get_built_library("CLPERF_ASV_LAYER"):
        env["OPENCL_LAYERS"] = layer
    return {"device": DEVICE, "env": env}


def save_results(file: ResultFile, name: str) -> None:
    """asv keeps neither what was loaded nor why a benchmark failed."""
    if commit := os.environ.get("ASV_COMMIT"):
        output_directory = Path(os.environ["ASV_CONF_DIR"], ".asv", "clperf", commit)
        output_directory.mkdir(parents=True, exist_ok=True)
        file.save(output_directory / f"{name}-{file.runs[0].started:.3f}.json")


def require_built_libraries(file: ResultFile) -> None:
    """A loader passes over a library that it cannot use, and another driver would be timed."""
    (device,) = file.devices.values()
    for variable, loaded in [
        ("CLPERF_ASV_DRIVER", [device.library]),
        ("CLPERF_ASV_LAYER", device.layers),
    ]:
        expected = get_built_library(variable)
        if expected and expected not in [os.path.realpath(path) for path in loaded if path]:
            raise RuntimeError(
                f"{device.name} did not load {expected}; it loaded {device.library} "
                f"with the layers {list(device.layers)}"
            )


def verify_results(file: ResultFile, name: str, workload: int) -> None:
    save_results(file, name)
    if len(file.devices) != 1:
        raise RuntimeError("CLPERF_DEVICE must name one device: give each its own asv machine")
    require_built_libraries(file)
    for result in file.results:
        if result.failed:
            raise RuntimeError(f"{result.id}: {result.status}: {result.reason}")
    for result in file.results:
        if result.status == "unsupported":
            raise SkipNotImplemented(f"{result.id}: {result.reason}")
        # asv stamps every commit with the suite's version, whatever the commit's own is.
        if result.workload != workload:
            raise SkipNotImplemented(f"{result.id} is at workload version {result.workload}")


def format_samples(seconds: list[float]) -> Any:
    # One sample would get an infinite interval.
    return {"samples": seconds, "number": 1} if len(seconds) > 1 else seconds[0]


def set_metadata(
    function: Benchmark, name: str, title: str, source: str, workload: int
) -> Benchmark:
    vars(function).update(
        benchmark_name=name,
        pretty_name=title,
        pretty_source=source,
        version=workload,
        unit="seconds",
        timeout=TIMEOUT,
    )
    return function


def make_timed_benchmark(case_id: str, workload: int) -> Benchmark:
    name = benchmark_name(case_id)

    # All rounds are in one call: across asv's own rounds, a later time replaces a failure.
    def track_seconds() -> Any:
        file = clperf.run(cases=[case_id], rounds=ROUNDS, **get_options())
        verify_results(file, name, workload)
        (result,) = file.results
        return format_samples(samples(result))

    return set_metadata(track_seconds, name, case_id, f"clperf run {case_id}", workload)


def make_check_benchmark(title: str, case_ids: list[str], workload: int) -> Benchmark:
    name = f"check.track_{title}"

    def track_seconds() -> Any:
        seconds = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            file = clperf.check(cases=case_ids, **get_options())
            seconds.append(time.perf_counter() - started)
            verify_results(file, name, workload)
        return format_samples(seconds)

    source = f"clperf check --cases FILE  # {len(case_ids)} cases, such as {case_ids[0]}"
    return set_metadata(track_seconds, name, f"check: {len(case_ids)} {title}", source, workload)
