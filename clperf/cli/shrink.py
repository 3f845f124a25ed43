import sys
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

import click

from clperf.cli.common import (
    device_option,
    seed_option,
    show_progress,
    timeout_option,
    validate_output_path,
)
from clperf.cli.completion import complete_selector
from clperf.model.errors import Exit
from clperf.model.files import require_writable, write_atomically
from clperf.model.ids import get_suite_name
from clperf.model.options import DEFAULT_SEARCH_LIMIT

_SUFFIXES = (".c", ".py")


def _find_unused_stem(case_id: str) -> str:
    name = "repro_" + get_suite_name(case_id).replace(".", "_")
    stems = (f"{name}{f'_{number}' * (number > 1)}" for number in count(1))
    return next(stem for stem in stems if not any(lexists(stem + suffix) for suffix in _SUFFIXES))


@click.command("shrink")
@click.argument("case", metavar="ID", shell_complete=complete_selector)
@device_option
@seed_option
@timeout_option
@click.option(
    "--limit",
    type=float,
    default=DEFAULT_SEARCH_LIMIT,
    show_default=True,
    metavar="SECONDS",
    help="Stop searching after this long.",
)
@click.option(
    "--no-shrink", is_flag=True, help="Write the program for the case as it is, even if it passes."
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=validate_output_path,
    help="Write one program: C if FILE ends in .c, and else Python. "
    "Default: a new repro_NAME.c and repro_NAME.py in this directory.",
)
def command(case: str, no_shrink: bool, output: str | None, **options: Any) -> None:
    """Find the smallest failing case, and write it in C and Python."""
    from clperf.reduce.shrink import shrink
    from clperf.report.text import escape_control_characters, format_count, truncate_text

    if output is None:
        require_writable(_find_unused_stem("case") + _SUFFIXES[0])
    with show_progress() as progress:
        shrunk = shrink(case, search=not no_shrink, progress=progress, **options)
    result = shrunk.smallest
    if not result.failed:
        lines = [f"{result.id} passes on {result.device}."]
    else:
        heading = "The smallest failing case" if shrunk.tried else "The failing case"
        heading += f" on {result.device}"
        heading += f", after trying {format_count(shrunk.tried, 'simpler case')}" * bool(
            shrunk.tried
        )
        lines = [f"{heading}:", f"  {result.id}", f"  {result.status}: {result.reason}"]
    click.echo("\n".join(map(escape_control_characters, [*lines, *shrunk.remarks])))
    if shrunk.program and shrunk.c_program:
        stem = _find_unused_stem(result.id)
        for path in [output] if output else [stem + suffix for suffix in _SUFFIXES]:
            is_c = Path(path).suffix.lower() == ".c"
            write_atomically(path, shrunk.c_program if is_c else shrunk.program)
            click.echo(escape_control_characters(f"Wrote {path}"))
            if confirmation := shrunk.c_confirmation if is_c else shrunk.confirmation:
                text = truncate_text(confirmation, 400)
                click.echo(escape_control_characters(f"Run on this device, it says: {text}"))
    if shrunk.bug_report:
        click.echo(f"\nFor the driver's bug tracker:\n\n{shrunk.bug_report}")
    sys.exit(Exit.FAILED if result.failed else Exit.PASSED)
