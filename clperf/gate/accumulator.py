"""The results so far of a sequence of runs, so that an error or a signal loses no failure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from clperf.gate.reruns import count_failure_rates
from clperf.gate.stages import add_rounds
from clperf.model.options import Options
from clperf.model.results import Interrupted, Mode, Result, ResultFile, Run

DeviceSelector = str | int | None  # A value of --device.


def mark_interrupted(file: ResultFile) -> ResultFile:
    return replace(file, runs=tuple(replace(run, interrupted=True) for run in file.runs))


class ResultAccumulator:
    def __init__(self) -> None:
        self._files: dict[tuple[Mode, DeviceSelector], ResultFile] = {}

    @property
    def has_runs(self) -> bool:
        return bool(self._files)

    def add_file(self, mode: Mode, device: DeviceSelector, file: ResultFile) -> None:
        earlier = self._files.get((mode, device))
        self._files[mode, device] = add_rounds(earlier, file) if earlier else file

    def mark_device_interrupted(self, device: DeviceSelector) -> None:
        for key, file in self._files.items():
            if key[1] == device:
                self._files[key] = mark_interrupted(file)

    def rerun_failures(self, failures: Sequence[Result], plans: Mapping[Mode, Options]) -> None:
        for (mode, device), file in self._files.items():
            options: Options = {**plans[mode], "device": device}
            self._files[mode, device] = count_failure_rates(file, failures, options)

    def get_results(self, mode: Mode | None = None) -> ResultFile:
        """With `mode`, only the results of that mode, beside all the runs."""
        runs: list[Run] = []
        results: list[Result] = []
        for (file_mode, _), file in self._files.items():
            if mode in (None, file_mode):
                shifted = (replace(result, run=result.run + len(runs)) for result in file.results)
                results += shifted if runs else file.results
            runs += file.runs
        return ResultFile(runs=tuple(runs), results=tuple(results))


@contextmanager
def keep_partial_results(
    mode: Mode, running: Sequence[tuple[ResultAccumulator, DeviceSelector]]
) -> Iterator[None]:
    """`running` has one item for each driver of the enclosed execution, the baseline first."""
    try:
        yield
    except Interrupted as stop:
        files = [stop.baseline, stop.results] if stop.baseline else [stop.results]
        for (accumulator, device), file in zip(running, files, strict=True):
            if file.runs:
                accumulator.add_file(mode, device, file)
        raise
