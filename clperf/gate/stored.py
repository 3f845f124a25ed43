"""Operations on results that exist already: evaluation, comparison and merging."""

import os

from clperf.model.device_selection import select_devices
from clperf.model.files import FilePath
from clperf.model.results import ResultFile, load
from clperf.model.verdict import Verdict
from clperf.verdict.coverage import require_shard
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.merge import merge_files
from clperf.verdict.pairing import (
    filter_devices,
    select_baseline_devices,
)
from clperf.verdict.policy import Policy, resolve_policy

Results = ResultFile | FilePath


def load_results(results: Results) -> ResultFile:
    return results if isinstance(results, ResultFile) else load(results)


def evaluate_host_results(
    results: ResultFile,
    baseline: ResultFile | None,
    policy: Policy | None,
    *,
    device: str | int | None,
    shard: tuple[int, int] | None,
    gate_unlike: bool = False,
) -> Verdict:
    """Evaluate one host's results against the part of `baseline` that `device` selects."""
    if baseline is not None:
        baseline = select_baseline_devices(baseline, results, device, one_host=True)
    return evaluate_results(results, baseline, policy, gate_unlike=gate_unlike, shard=shard)


def _select_device(file: ResultFile, selector: str | int) -> ResultFile:
    devices = list(file.devices.values())
    return filter_devices(
        file, {device.key for device in select_devices(devices, selector)} if devices else set()
    )


def compare(
    base: Results,
    new: Results,
    *,
    policy: Policy | FilePath | None = None,
    device: str | int | None = None,
    base_device: str | int | None = None,
    gate_unlike: bool = False,
    new_failures_only: bool = False,
    shard: tuple[int, int] | None = None,
) -> Verdict:
    """Evaluate stored results against a baseline. `device` alone narrows both files.

    `shard` says that `new` is meant to be that one shard of a sweep.
    """
    resolved_policy = resolve_policy(policy, new_failures_only)
    before, after = load_results(base), load_results(new)
    require_shard(after, shard)
    if device is not None:
        after = _select_device(after, device)
    if base_device is not None:
        before = _select_device(before, base_device)
    elif device is not None:
        before = select_baseline_devices(before, after, device, one_host=False)
    return evaluate_results(after, before, resolved_policy, gate_unlike=gate_unlike, shard=shard)


def merge(*files: Results) -> ResultFile:
    """Join shards and hosts. A conflict raises UsageError; `verdict.merge.gaps` names gaps."""
    names = (
        f"file {number}" if isinstance(file, ResultFile) else os.fspath(file)
        for number, file in enumerate(files, 1)
    )
    return merge_files(list(zip(names, map(load_results, files), strict=True)))
