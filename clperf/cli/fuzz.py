from typing import Any

import click

from clperf.cli.common import (
    device_option,
    junit_option,
    make_timeout_option,
    output_option,
    policy_option,
    selectors_argument,
    shard_option,
    verbose_option,
    wait_option,
)
from clperf.cli.outputs import run_and_report
from clperf.model.options import DEFAULT_FUZZ_DURATION, DEFAULT_FUZZ_TIMEOUT


@click.command("fuzz")
@selectors_argument
@click.option(
    "--duration",
    default=DEFAULT_FUZZ_DURATION,
    show_default=True,
    metavar="TIME",
    help="How long to run, such as 90s or 8h.",
)
@click.option("--seed", type=int, help="Picks the programs and their data. Default: a new one.")
@shard_option
@device_option
@make_timeout_option(DEFAULT_FUZZ_TIMEOUT)
@wait_option
@policy_option
@junit_option
@verbose_option
@click.option(
    "--jobs", type=int, metavar="N", help="Processes that run at once. Default: one a core."
)
@output_option
def command(**arguments: Any) -> None:
    """Run new random sequences, and report each defect once, shrunk."""
    from clperf.reduce.fuzz import fuzz

    run_and_report(fuzz, **arguments)
