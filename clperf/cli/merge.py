"""`clperf merge`: one result file from shards and hosts."""

import sys

import click

from clperf.model.errors import Exit
from clperf.model.files import require_writable


@click.command("merge")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", required=True, help="Where to write the results.")
def command(files: tuple[str, ...], output: str) -> None:
    """Join the result files of shards and hosts.

    A conflict exits 2 and writes nothing. A gap exits 1, after writing what there is.
    """
    from clperf.model.results import load
    from clperf.report.text import escape_control_characters
    from clperf.verdict.merge import iter_gaps, merge_files

    require_writable(output)
    merged = merge_files([(path, load(path)) for path in files])
    merged.save(output)
    missing = list(iter_gaps(merged))
    for gap in missing:
        click.echo(f"gap: {escape_control_characters(gap)}", err=True)
    click.echo(
        f"Merged {len(merged.results):,} results into {escape_control_characters(output)}.",
        err=True,
    )
    sys.exit(Exit.FAILED if missing else Exit.PASSED)
