"""Running cases from Python. Each function raises UsageError or CannotRun as the CLI exits 2 or 3,
and Interrupted, with the finished results, on Ctrl-C."""

from collections.abc import Mapping
from typing import Unpack

from clperf.model.options import DEFAULT_SEED, Options
from clperf.model.results import Device, ResultFile
from clperf.runner import execution
from clperf.suites import planner as planning


def devices(env: Mapping[str, str] | None = None) -> list[Device]:
    """Every OpenCL device, with its formats and what it lacks."""
    return execution.list_devices(env or {})


def list_cases(
    *selectors: str, profile: str = "default", seed: int = DEFAULT_SEED, check: bool = False
) -> list[str]:
    """The IDs that `run` would measure, or that `check` would check."""
    return planning.Planner("check" if check else "run", profile, seed).plan_cases(selectors)


def run(*selectors: str, rounds: int | None = None, **options: Unpack[Options]) -> ResultFile:
    """Measure cases in `rounds` fresh processes, verifying every timed command."""
    return execution.execute_cases("run", selectors, rounds, options)[0]


def check(*selectors: str, repeat: int = 1, **options: Unpack[Options]) -> ResultFile:
    """Check cases for correctness, untimed. With `repeat`, results count their failed attempts."""
    return execution.execute_cases("check", selectors, repeat, options)[0]
