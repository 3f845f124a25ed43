"""The drivers that a sign-off runs, each with its plans and its results so far."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from clperf.gate.accumulator import (
    DeviceSelector,
    ResultAccumulator,
    keep_partial_results,
    mark_interrupted,
)
from clperf.gate.reruns import repeat_passed_sequences
from clperf.model.options import Options
from clperf.model.results import Interrupted, Mode, ResultFile, Run
from clperf.runner.execution import execute_cases
from clperf.suites.planner import CaseList
from clperf.verdict.merge import merge_files


class DriverVariant(ResultAccumulator):
    def __init__(
        self,
        selectors: Sequence[str],
        plans: dict[Mode, Options],
        devices: Sequence[DeviceSelector],
        shard_baseline: ResultFile | None = None,
    ) -> None:
        """With `shard_baseline`, the plans are already that file's shard of its sweep."""
        super().__init__()
        self._selectors, self.plans, self.devices = tuple(selectors), plans, devices
        self._shard_runs = shard_baseline.runs if shard_baseline else ()

    def get_results(self, mode: Mode | None = None) -> ResultFile:
        # Merging raises UsageError if a device's driver changed between two runs.
        file = merge_files([("a run", super().get_results(mode))])
        return replace(file, runs=tuple(map(self._record_selection, file.runs)), merged=False)

    def _record_selection(self, run: Run) -> Run:
        """The runner receives lists of cases, not the selectors that produced them."""
        settings = replace(run.settings, selectors=self._selectors or run.settings.selectors)
        if self._shard_runs:
            sweep = min(self._shard_runs, key=lambda stored: stored.mode != run.mode).settings
            settings = replace(settings, shard=sweep.shard, plan=sweep.plan)
        return replace(run, settings=settings)

    def run_checks(self) -> None:
        for device in self.devices if "check" in self.plans else ():
            with keep_partial_results("check", [(self, device)]):
                [file] = execute_cases("check", (), None, {**self.plans["check"], "device": device})
                self.add_file("check", device, file)

    def repeat_sequences(self) -> None:
        for (mode, device), file in self._files.items():
            if mode == "check":
                options: Options = {**self.plans[mode], "device": device}
                self._files[mode, device] = repeat_passed_sequences(file, options)

    def plan_timing(self, device: DeviceSelector, cases: Sequence[str]) -> Options | None:
        """The whole plan in the first stage; in later stages, those of `cases` that still pass."""
        if "run" not in self.plans:
            return None
        options: Options = {**self.plans["run"], "device": device}
        if not (earlier := self._files.get(("run", device))):
            return options
        passing = {result.id for result in earlier.results if result.status == "pass"}
        remaining = [case for case in cases if case in passing]
        return {**options, "cases": CaseList(remaining), "shard": None} if remaining else None


@contextmanager
def collect_on_interrupt(
    variants: Sequence[DriverVariant], stored: ResultFile | None = None
) -> Iterator[None]:
    """On Ctrl-C, `Interrupted` holds all finished results of each variant, not the last run's."""
    try:
        yield
    except KeyboardInterrupt:
        if not any(variant.has_runs for variant in variants):
            raise KeyboardInterrupt from None
        files = [mark_interrupted(variant.get_results()) for variant in variants]
        raise Interrupted(files[-1], files[0] if len(files) > 1 else stored) from None


def _drop_failed_rounds(old: ResultFile, new: ResultFile) -> list[ResultFile]:
    """Drops a case's stage if the old driver failed in it. Joining that failure would discard
    the case's earlier samples, and with them any slowdown that they showed."""
    failed = {result.id for result in old.results if result.status != "pass"}
    kept = (
        (result for result in old.results if result.id not in failed),
        (result for result in new.results if result.id not in failed or result.status != "pass"),
    )
    return [replace(file, results=tuple(rest)) for file, rest in zip((old, new), kept, strict=True)]


def time_variants(
    variants: Sequence[DriverVariant],
    rounds: int,
    cases: Sequence[str] = (),
    min_sample_count: int = 1,
) -> None:
    """Add rounds to one variant, or to two interleaved. `cases` are those of a later stage."""
    for devices in zip(*(variant.devices for variant in variants), strict=True):
        planned = [
            (variant, device, options)
            for variant, device in zip(variants, devices, strict=True)
            if (options := variant.plan_timing(device, cases))
        ]
        if not planned:
            continue
        with keep_partial_results("run", [(variant, device) for variant, device, _ in planned]):
            drivers = (options for *_, options in planned)
            files = execute_cases("run", (), rounds, *drivers, min_sample_count=min_sample_count)
        if cases and len(files) == 2:
            files = _drop_failed_rounds(*files)
        for (variant, device, _), file in zip(planned, files, strict=True):
            variant.add_file("run", device, file)
