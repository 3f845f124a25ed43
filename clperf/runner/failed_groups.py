"""Attributes the crash or hang of a group, once its cases have run one at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from clperf.model.failures import DriverError
from clperf.model.results import Result


@dataclass
class _Group:
    unfinished: set[str]
    suspect: str  # It had its turn, but a driver's thread may have been running another's command.
    error: DriverError
    withheld: Result | None = None  # The suspect's pass.

    def filter_result(self, result: Result) -> list[Result]:
        if result.id not in self.unfinished:
            return [result]
        self.unfinished.remove(result.id)
        failure = result.failure and result.failure.without_intermittence()
        if failure and failure.signature == self.error.failure.signature:
            self.unfinished.clear()
            return [result, self.withheld] if self.withheld else [result]
        if not self.unfinished:
            if self.withheld:
                return [result, self._add_failure(self.withheld)]
            return [self._add_failure(result)]
        if result.id == self.suspect and not result.failed:
            self.withheld = result
            return []
        return [result]

    def _add_failure(self, result: Result) -> Result:
        blank = replace(result, bytes_verified=0, notes=())
        failed = self.error.with_qualifier("intermittent").apply_to(blank)
        return replace(result, other_failures=(failed,)) if result.failed else failed


class FailedGroups:
    """A group's failure is that of the case that fails alike alone, and else its suspect's."""

    def __init__(self) -> None:
        self._groups: list[_Group] = []

    def add_group(self, cases: Iterable[str], suspect: str, error: DriverError) -> None:
        self._groups.append(_Group(set(cases), suspect, error))

    def filter_results(self, results: Iterable[Result]) -> list[Result]:
        """A suspect's pass is withheld until its group's failure is attributed."""
        results = list(results)
        for group in self._groups:
            results = [item for result in results for item in group.filter_result(result)]
        self._groups = [group for group in self._groups if group.unfinished]
        return results
