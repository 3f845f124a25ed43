"""`clperf compare`: two result files, or two devices' results."""

import click

from clperf.cli.common import (
    gate_options,
    gated_shard_option,
    junit_option,
    policy_option,
    verbose_option,
)
from clperf.cli.outputs import report_and_exit, validate_outputs


@click.command("compare")
@click.argument("base")
@click.argument("new")
@click.option("--device", help="Only this device of NEW, against the same model in BASE.")
@click.option("--base-device", help="Only this device of BASE.")
@gated_shard_option
@policy_option
@gate_options
@verbose_option
@junit_option
def command(
    base: str,
    new: str,
    device: str | None,
    base_device: str | None,
    policy: str | None,
    gate_unlike: bool,
    new_failures_only: bool,
    shard: tuple[int, int] | None,
    **reports: str | None,
) -> None:
    """Compare one result file with another.

    For two devices of one file, name the file twice and give --base-device and --device.
    """
    from clperf.gate.stored import compare

    outputs = validate_outputs([base, new, policy], **reports)
    verdict = compare(
        base,
        new,
        policy=policy,
        device=device,
        base_device=base_device,
        gate_unlike=gate_unlike,
        new_failures_only=new_failures_only,
        shard=shard,
    )
    report_and_exit(verdict, outputs)
