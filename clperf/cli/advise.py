"""`clperf advise`: the fastest way to make one transfer."""

from typing import Any

import click

from clperf.cli.common import (
    device_option,
    junit_option,
    output_option,
    policy_option,
    rounds_option,
    seed_option,
    show_progress,
    timeout_option,
    verbose_option,
    wait_option,
)
from clperf.cli.outputs import report_and_exit, validate_outputs


@click.command("advise")
@click.argument(
    "direction", type=click.Choice(["upload", "download", "copy"], case_sensitive=False)
)
@click.option("--size", metavar="BYTES", help="For plain bytes, such as 64MiB.")
@click.option("--extent", metavar="WxH[xD]", help="For pixels: the whole frame or volume.")
@click.option("--format", metavar="ORDER.TYPE", help="Of a pixel.  [default: rgba.unorm_int8]")
@click.option("--pitch", metavar="BYTES", help="Between rows in host memory. Default: no padding.")
@click.option("--region", metavar="WxH[xD]", help="The pixels that move. Default: all of them.")
@click.option("--origin", metavar="XxY[xZ]", help="Where the region starts.  [default: 0x0]")
@click.option(
    "--in-flight",
    type=int,
    default=1,
    metavar="N",
    help="Transfers that are enqueued before the host waits.",
)
@device_option
@rounds_option
@seed_option
@timeout_option
@wait_option
@policy_option
@junit_option
@verbose_option
@output_option
def command(policy: str | None, junit: str | None, output: str | None, **arguments: Any) -> None:
    """Time every way to make one transfer, and rank them.

    \b
    clperf advise upload --extent 1920x1080 --pitch 8192
    clperf advise download --extent 3840x2160 --region 256x256
    clperf advise copy --size 64MiB
    """
    from clperf.advisor import advise
    from clperf.model.results import Interrupted
    from clperf.report.ranking import build_advice_tables
    from clperf.verdict.evaluation import evaluate_results
    from clperf.verdict.policy import load_policy

    outputs = validate_outputs([policy], output=output, junit=junit)
    loaded_policy = None if policy is None else load_policy(policy)
    try:
        with show_progress() as arguments["progress"]:
            advice = advise(**arguments)
    except Interrupted as stop:
        report_and_exit(evaluate_results(stop.results, policy=loaded_policy), outputs, True)
    verdict = evaluate_results(advice.results, policy=loaded_policy)
    report_and_exit(verdict, outputs, headline=list(build_advice_tables(advice)))
