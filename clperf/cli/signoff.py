"""`clperf signoff`: check, measure and evaluate, in one command."""

from typing import Any

import click

from clperf.cli.common import (
    case_options,
    gate_options,
    omit_inherited_defaults,
    output_option,
    rounds_option,
    show_progress,
    verbose_option,
)
from clperf.cli.outputs import report_and_exit, validate_outputs
from clperf.model.errors import UsageError
from clperf.model.units import parse_duration

_OUTPUTS = ("output", "base_output", "report", "markdown", "junit")


def _parse_variables(_: object, __: object, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if text.find("=") < 1:
            raise UsageError(f"{text[:80]!r}: write a variable as NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


@click.command("signoff")
@click.option("--baseline", metavar="FILE", help="Results from baseline, run or check.")
@case_options
@rounds_option
@click.option(
    "--budget",
    metavar="TIME",
    help="For measuring undecided cases again.  [default: 30s; quick: 15s]",
)
@click.option(
    "--env",
    multiple=True,
    callback=_parse_variables,
    metavar="NAME=VALUE",
    help="Set a variable for the new driver.",
)
@click.option("--base-device", help="Run the baseline now, interleaved, on this device.")
@click.option(
    "--base-env",
    multiple=True,
    callback=_parse_variables,
    metavar="NAME=VALUE",
    help="Run the baseline now, interleaved, with this variable.",
)
@click.option("--base-output", metavar="FILE", help="Write the baseline driver's results.")
@gate_options
@verbose_option
@output_option
def command(
    selectors: tuple[str, ...],
    baseline: str | None,
    base_device: str | None,
    base_env: dict[str, str],
    policy: str | None,
    rounds: int | None,
    budget: str | None,
    gate_unlike: bool,
    new_failures_only: bool,
    **arguments: Any,
) -> None:
    """Check and measure a driver, and compare it with a baseline.

    It runs the baseline's cases with the baseline's seed. Selectors narrow the timed cases,
    and all that they select is checked.
    """
    from msgspec.structs import replace

    from clperf.gate import Driver
    from clperf.gate.flows import signoff
    from clperf.model.results import Interrupted
    from clperf.verdict.evaluation import evaluate_results
    from clperf.verdict.policy import load_policy

    if (baseline is None) != (base_device is not None or bool(base_env)):
        raise UsageError(
            "give either --baseline FILE (`clperf baseline -o FILE` makes one), "
            "or --base-device or --base-env to interleave two drivers"
        )
    paths = {name: arguments.pop(name) for name in _OUTPUTS}
    outputs = validate_outputs([baseline, policy, arguments["cases"]], **paths)
    loaded_policy = None if policy is None else load_policy(policy)
    options = omit_inherited_defaults(arguments)
    try:
        with show_progress() as options["progress"]:
            verdict = signoff(
                *selectors,
                baseline=Driver(base_device, base_env) if baseline is None else baseline,
                policy=loaded_policy,
                rounds=rounds,
                budget=None if budget is None else parse_duration(budget),
                gate_unlike=gate_unlike,
                new_failures_only=new_failures_only,
                **options,
            )
    except Interrupted as stop:
        verdict = evaluate_results(stop.results, policy=loaded_policy, shard=options.get("shard"))
        report_and_exit(replace(verdict, baseline=stop.baseline), outputs, interrupted=True)
    report_and_exit(verdict, outputs)
