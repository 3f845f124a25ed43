from typing import Any

import click

from clperf.cli.common import case_options, output_option, verbose_option
from clperf.cli.outputs import run_and_report


@click.command("check")
@case_options
@verbose_option
@click.option(
    "--jobs", type=int, metavar="N", help="Processes that check at once. Default: up to 4."
)
@click.option(
    "--repeat",
    type=int,
    default=1,
    metavar="N",
    help="Run each case N times with new data, and give its failure rate.",
)
@output_option
def command(**arguments: Any) -> None:
    """Check correctness only: wide, fast and untimed."""
    from clperf.api import check

    run_and_report(check, **arguments)
