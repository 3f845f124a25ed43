"""The settings that all cycles share, and their JUnit output."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from clperf.model.errors import Exit, UsageError
from clperf.model.files import write_atomically
from clperf.model.options import Options
from clperf.model.results import Mode, ResultFile
from clperf.report.junit import render_error
from clperf.report.prometheus import Outcome, make_verdict_samples
from clperf.service.metrics_store import Cycle
from clperf.suites.planner import CaseList
from clperf.verdict.policy import Policy

STOP_SECONDS = 30  # For a stopped cycle to end its workers and keep its failures.
INTERRUPTED_MESSAGE = "the cycle was interrupted"

log = logging.getLogger(__name__)


class Seconds(float):
    """The channel encodes a subclass of float exactly, so `--wait inf` reaches the cycle."""


class CasePlan(Struct, kw_only=True, frozen=True):
    """The part of `Options` that every cycle uses for one mode."""

    profile: str
    cases: list[str] | None  # Validated IDs.
    shard: tuple[int, int] | None
    timeout: Seconds
    wait: Seconds

    @classmethod
    def from_options(cls, options: Options) -> Self:
        cases = options["cases"]
        assert cases is None or isinstance(cases, CaseList)
        return cls(
            profile=options["profile"],
            cases=None if cases is None else list(cases),
            shard=options["shard"],
            timeout=Seconds(options["timeout"]),
            wait=Seconds(options["wait"]),
        )

    def make_options(self, seed: int) -> Options:
        return {
            "profile": self.profile,
            "cases": None if self.cases is None else CaseList(self.cases),
            "shard": self.shard,
            "timeout": float(self.timeout),
            "wait": float(self.wait),
            "seed": seed,
        }


class ServiceConfig(Struct, kw_only=True, frozen=True):
    selectors: tuple[str, ...]
    plans: dict[Mode, CasePlan]  # In the order of execution.
    shard: tuple[int, int] | None  # The one that the verdict requires.
    rounds: int | None
    baseline: ResultFile | None
    policy: Policy
    state_directory: Path
    junit: Path | None

    def write_junit(self, xml: str) -> None:
        if self.junit is None:
            return
        try:
            write_atomically(self.junit, xml)
        except UsageError as error:
            log.error("%s", error)
            # On a full disk, the previous cycle's file must not pass for this one's.
            with suppress(OSError):
                if self.junit.is_file() and not self.junit.is_symlink():
                    self.junit.unlink()

    def report_error(self, outcome: Outcome, message: str) -> Cycle:
        """For a cycle that has no results, and so no verdict."""
        exit_code = Exit.INCONCLUSIVE if outcome == "inconclusive" else Exit.CANNOT_RUN
        self.write_junit(render_error(exit_code, message))
        return Cycle(outcome, message, make_verdict_samples(outcome))
