"""What was meant to run and did not."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from clperf.model.errors import UsageError
from clperf.model.results import Mode, Result, ResultFile, Run
from clperf.suites.selectors import Matcher


def require_shard(file: ResultFile, shard: tuple[int, int] | None) -> None:
    if shard and file.shard != shard:
        raise UsageError("--shard {}/{}: the results are not that one shard".format(*shard))


def iter_missing_shards(
    file: ResultFile, gated_shard: tuple[int, int] | None = None
) -> Iterator[str]:
    """One line for each sweep that lacks a shard, unless the file is exactly `gated_shard`."""
    if gated_shard and file.shard == gated_shard:
        return
    sweeps: dict[tuple[str, Mode, str, int], set[int]] = {}
    for run in file.runs:
        for device in run.devices:
            if shard := run.settings.shard:
                sweep = device.key, run.mode, run.settings.plan, shard[1]
                sweeps.setdefault(sweep, set()).add(shard[0])
    for (key, mode, _, total), present in sweeps.items():
        if len(present) < total:
            candidates = range(1, min(total, len(present) + 10) + 1)
            absent = [f"{index}/{total}" for index in candidates if index not in present]
            omitted_count = total - len(present) - len(absent)
            names = ", ".join(absent) + (f" and {omitted_count} more" if omitted_count > 0 else "")
            yield f"the {mode} of {key} lacks shard {names}"


def count_missing_results(file: ResultFile) -> dict[tuple[int, str], int]:
    """How many planned results each run and device lacks."""
    counts = Counter[tuple[int, str]]()
    for key, results in groupby(file.results, attrgetter("run", "device")):
        counts[key] += sum([result.case_count for result in results])
    return {
        (index, device.key): missing_count
        for index, run in enumerate(file.runs)
        for device in run.devices
        if (missing_count := run.planned - counts[index, device.key]) > 0
    }


def iter_missing_results(file: ResultFile) -> Iterator[str]:
    for (index, key), missing_count in count_missing_results(file).items():
        run = file.runs[index]
        shard = " shard {}/{}".format(*run.settings.shard) if run.settings.shard else ""
        yield f"the {run.mode}{shard} of {key} lacks {missing_count:,} of its {run.planned:,} cases"


class Selection:
    """Whether the new runs of a device were asked for a baseline's case."""

    def __init__(self, file: ResultFile, device: str) -> None:
        incomplete = count_missing_results(file)
        self._runs: list[tuple[Run, Matcher | None, bool]] = []
        shards: dict[tuple[Mode, str, int], set[int]] = {}
        runs = [
            (index, run)
            for index, run in enumerate(file.runs)
            if not run.interrupted and any(run_device.key == device for run_device in run.devices)
        ]
        for _, run in runs:
            index, total = run.settings.shard or (1, 1)
            shards.setdefault((run.mode, run.settings.plan, total), set()).add(index)
        for index, run in runs:
            total = (run.settings.shard or (1, 1))[1]
            present = shards[run.mode, run.settings.plan, total]
            # A single shard covers only its own cases, and has them all unless it is incomplete.
            if len(present) > 1 or total == 1 or (index, device) in incomplete:
                self._runs.append((run, _make_matcher(run), (index, device) in incomplete))

    def contains_case(self, case: Result, source: Run) -> bool:
        return any(
            run.mode == case.mode
            and not (run.settings.duration or source.settings.duration)  # `fuzz` lists a sample.
            and (incomplete or _is_same_plan(run, source))
            and (matcher is None or matcher(case.id))
            for run, matcher, incomplete in self._runs
        )


def _make_matcher(run: Run) -> Matcher | None:
    try:
        return Matcher(run.settings.selectors) if run.settings.selectors else None
    except UsageError:
        return None  # Another release's selector: it may have asked for anything.


def _is_same_plan(run: Run, source: Run) -> bool:
    """Whether a whole run would have had every case of `source` that its selectors match."""
    if run.settings.plan and run.clperf == source.clperf:
        # Planning is deterministic within a release, so the user selected other cases.
        return run.settings.plan == source.settings.plan
    # The seed draws the cases of a check, but only the data of a run.
    seeds_agree = run.mode == "run" or run.settings.seed == source.settings.seed
    return seeds_agree and run.settings.profile == source.settings.profile
