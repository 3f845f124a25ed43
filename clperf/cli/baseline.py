"""`clperf baseline`: the results that later drivers are compared with."""

from typing import Any

import click

from clperf.cli.common import case_options, rounds_option, verbose_option
from clperf.cli.outputs import run_and_report


@click.command("baseline")
@case_options
@rounds_option
@verbose_option
@click.option("-o", "--output", metavar="FILE", required=True, help="Where to write the baseline.")
def command(**arguments: Any) -> None:
    """Check and measure a trusted driver, for signoff to compare others with.

    The file is written, and serves as a baseline, even if some cases fail. If the run is cut
    short or no case passes, an existing file is kept and the results go to FILE.partial.json.
    """
    from clperf.gate.flows import baseline

    run_and_report(baseline, is_baseline=True, **arguments)
