"""Lays out text and tables for a terminal. Importing rich would outlast a quick check."""

import textwrap
from collections.abc import Iterator, Sequence

import click

from clperf.report.tables import Table
from clperf.report.text import escape_control_characters

COLOURS = {"good": "green", "bad": "red", "caution": "yellow"}
_GAP = "  "


def format_heading(text: str, colour: str | None = None) -> str:
    return click.style(escape_control_characters(text), bold=True, fg=colour)


def wrap_text(prefix: str, text: str, width: int) -> list[str]:
    """Lines with a hanging indent. IDs and paths are never split."""
    text_width = max(width - len(prefix), 20)
    lines = textwrap.wrap(
        escape_control_characters(text), text_width, break_long_words=False, break_on_hyphens=False
    )
    return [(" " * len(prefix) if index else prefix) + line for index, line in enumerate(lines)]


def format_facts(facts: Sequence[tuple[str, str]], width: int) -> Iterator[str]:
    indent = max(len(heading) for heading, _ in facts)
    for heading, text in facts:
        yield from wrap_text(f"  {heading:{indent}}  ", text, width)


def format_table(table: Table, width: int) -> Iterator[str]:
    grid = [[column.name for column in table.columns]]
    grid += [[escape_control_characters(cell) for cell in row.cells] for row in table.rows]
    sizes = {index: max(map(len, column)) for index, column in enumerate(zip(*grid, strict=True))}

    def get_excess_width() -> int:
        return sum(sizes.values()) + len(_GAP) * (len(sizes) - 1) - width

    if get_excess_width() > 0:
        sizes = {index: size for index, size in sizes.items() if not table.columns[index].optional}
    if get_excess_width() > 0 and not table.columns[0].numeric:
        sizes[0] = max(sizes[0] - get_excess_width(), len(grid[0][0]))

    def format_row(cells: list[str]) -> str:
        parts = [
            cells[index].rjust(size) if table.columns[index].numeric else cells[index].ljust(size)
            for index, size in sizes.items()
        ]
        if len(parts[0]) > sizes[0]:  # A long label gets a line of its own.
            parts[0] += "\n" + " " * sizes[0]
        return _GAP.join(parts).rstrip()

    yield format_heading(table.title)
    yield click.style(format_row(grid[0]), dim=True)
    for row, cells in zip(table.rows, grid[1:], strict=True):
        yield (
            click.style(format_row(cells), fg=COLOURS[row.tone]) if row.tone else format_row(cells)
        )
        if row.remark:
            yield from (
                click.style(line, dim=True) for line in wrap_text("    ", row.remark, width)
            )
    yield from (click.style(line, dim=True) for line in wrap_text("", table.footer, width))
