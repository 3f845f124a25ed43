from typing import Any

import click

from clperf.cli.common import case_options, output_option, rounds_option, verbose_option
from clperf.cli.outputs import run_and_report


@click.command("run")
@case_options
@rounds_option
@verbose_option
@output_option
def command(**arguments: Any) -> None:
    """Measure transfers; every timed command is verified."""
    from clperf.api import run

    run_and_report(run, **arguments)
