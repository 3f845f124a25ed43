"""`clperf report`: result files in the forms that people and their tools read."""

import click

from clperf.cli.common import (
    gated_shard_option,
    junit_option,
    new_failures_option,
    policy_option,
    unlike_option,
    verbose_option,
)
from clperf.cli.outputs import show_report, validate_outputs, write_outputs
from clperf.model.errors import UsageError


@click.command("report")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--html", metavar="FILE", help="One page that opens offline.")
@click.option("--markdown", metavar="FILE", help="A comment for a pull request.")
@click.option("--csv", metavar="FILE", help="One row a case.")
@junit_option
@click.option("--prometheus", metavar="FILE", help="Metrics in the text exposition format.")
@click.option("--asv", metavar="DIR", help="Add times and failure counts to asv's results.")
@click.option("--commit", metavar="HASH", help="The commit under which --asv records them.")
@click.option(
    "--machine", metavar="NAME", help="The machine for --asv. Default: the host and the device."
)
@click.option("--baseline", metavar="FILE", help="Results to compare with.")
@gated_shard_option
@policy_option
@unlike_option
@new_failures_option
@verbose_option
def command(
    files: tuple[str, ...],
    asv: str | None,
    commit: str | None,
    machine: str | None,
    baseline: str | None,
    policy: str | None,
    gate_unlike: bool,
    new_failures_only: bool,
    shard: tuple[int, int] | None,
    **formats: str | None,
) -> None:
    """Turn result files into reports, or show them in the terminal.

    Exits 0 once the reports are written, whatever their verdict.
    """
    from clperf.model.results import load
    from clperf.verdict.coverage import require_shard
    from clperf.verdict.evaluation import evaluate_results
    from clperf.verdict.merge import merge_files
    from clperf.verdict.policy import resolve_policy

    for name, value in (("commit", commit), ("machine", machine)):
        if value is not None and asv is None:
            raise UsageError(f"--{name} has no meaning without --asv")
    if new_failures_only and baseline is None:
        raise UsageError("--new-failures-only has no meaning without --baseline")
    outputs = validate_outputs([*files, baseline, policy], **formats)
    loaded = [(path, load(path)) for path in files]
    results = merge_files(loaded) if len(loaded) > 1 else loaded[0][1]
    require_shard(results, shard)
    verdict = evaluate_results(
        results,
        None if baseline is None else load(baseline),
        resolve_policy(policy, new_failures_only),
        gate_unlike=gate_unlike,
        shard=shard,
    )
    if asv is not None:
        from clperf.report.asv import export_results, get_partial_reason
        from clperf.report.text import escape_control_characters

        export_results(results, asv, commit, machine)
        if reason := get_partial_reason(results):
            warning = f"warning: exported no failure counts, since {reason}"
            click.echo(escape_control_characters(warning), err=True)
    elif not outputs:
        show_report(verdict)
    write_outputs(verdict, outputs)
