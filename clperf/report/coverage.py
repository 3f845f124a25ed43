"""Which operation was tested in which image format, and how it went."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from clperf.report.cases import Case, Outcome

# OpenCL has fewer formats and clperf fewer operations; these bound a foreign file's grid.
MAX_FORMATS = 400
MAX_OPERATIONS = 40
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "known", "waived", "passed", "unsupported")
# `split_id` parses every axis, which is slow for the many cases of a check.
_NAME_AND_FORMAT = re.compile(r"([^:]*+):(?:[^,]*+,)*?format=([^,]*+)")


class Cell(Struct, frozen=True):
    outcome: Outcome  # The worst among its cases.
    tally: str


class Grid(Struct, frozen=True):
    device: str
    operations: list[str]
    formats: list[str]
    cells: dict[tuple[str, str], Cell]
    untested: list[str]  # Formats in which every case was unsupported.


def build_grids(cases: Iterable[Case]) -> list[Grid]:
    devices: dict[str, dict[tuple[str, str], Counter[Outcome]]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    keys = Counter(
        (case.result.device, match[1], match[2], case.outcome)
        for case in cases
        if (match := _NAME_AND_FORMAT.match(case.result.id))
    )
    for (device, name, format_name, outcome), count in keys.items():
        devices[device][name, format_name][outcome] = count
    return [_build_grid(device, counts) for device, counts in devices.items()]


def _build_grid(device: str, counts: dict[tuple[str, str], Counter[Outcome]]) -> Grid:
    cells = {}
    for key, count in counts.items():
        seen = [outcome for outcome in _WORST_FIRST if count[outcome]]
        cells[key] = Cell(seen[0], ", ".join(f"{count[outcome]:,} {outcome}" for outcome in seen))
    tested = {name for (_, name), cell in cells.items() if cell.outcome != "unsupported"}
    untested = {name for _, name in cells} - tested
    operations = list(dict.fromkeys(operation for operation, _ in cells))[:MAX_OPERATIONS]
    return Grid(device, operations, sorted(tested)[:MAX_FORMATS], cells, sorted(untested))
