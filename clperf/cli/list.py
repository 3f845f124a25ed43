from typing import Any

import click

from clperf.cli.common import planning_options


@click.command("list")
@planning_options
@click.option("--check", is_flag=True, help="List the cases of check, not those of run.")
def command(selectors: tuple[str, ...], check: bool, **arguments: Any) -> None:
    """List case IDs, one a line. It needs no device."""
    from clperf.suites import planner as planning

    planner = planning.Planner("check" if check else "run", arguments["profile"], arguments["seed"])
    cases = planner.plan_cases(selectors, arguments["cases"])
    if arguments["shard"]:
        cases = planning.select_shard(cases, *arguments["shard"])
    click.echo("".join(f"{case}\n" for case in cases), nl=False)
