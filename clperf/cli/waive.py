"""`clperf waive`: drafts the waivers that would let a result file pass."""

import datetime

import click


@click.command("waive")
@click.argument("file")
@click.option("--baseline", metavar="FILE", help="Waive regressions and lost coverage too.")
@click.option("--policy", metavar="FILE", help="Omit what this policy already waives.")
@click.option("--reason", help="Why, such as a bug number.  [default: Known defect]")
@click.option(
    "--days",
    type=click.IntRange(0, 3650),
    default=90,
    show_default=True,
    help="How long until the waivers expire.",
)
def command(
    file: str, baseline: str | None, policy: str | None, reason: str | None, days: int
) -> None:
    """Print a waiver for each defect in FILE, to review and append to a policy."""
    from clperf.model.results import load
    from clperf.verdict.drafts import draft_waivers
    from clperf.verdict.evaluation import evaluate_results
    from clperf.verdict.policy import load_policy
    from clperf.verdict.waivers import get_utc_date

    verdict = evaluate_results(
        load(file),
        None if baseline is None else load(baseline),
        None if policy is None else load_policy(policy),
    )
    text, warnings = draft_waivers(verdict, reason, get_utc_date() + datetime.timedelta(days))
    click.echo(text.encode(), nl=False)  # TOML is UTF-8 whatever the locale.
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
    if not text and not warnings:
        click.echo("Nothing to waive.", err=True)
