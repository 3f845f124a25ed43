"""What the commands that run cases share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, cast

import click
from click.core import ParameterSource

from clperf.cli.completion import complete_profile, complete_selector
from clperf.model import options as defaults
from clperf.model.errors import UsageError, make_unknown_name_error
from clperf.model.files import require_writable
from clperf.model.options import Notice, Options, Progress

LOG_INTERVAL = 10.0  # Seconds between progress lines where stderr is no terminal.
VERBOSE_KEY = "clperf.verbose"  # In the context's `meta`.


def _parse_profile(_: object, __: object, text: str) -> str:
    if (name := text.strip().lower()) not in defaults.PROFILES:
        raise make_unknown_name_error("profile", text, defaults.PROFILES)
    return name


def _parse_shard(_: object, __: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        index, count = map(int, text.split("/"))
    except ValueError:
        raise UsageError(f"--shard {text!r}: write it like 2/8") from None
    return index, count


def validate_output_path(_: object, __: object, path: str | None) -> str | None:
    if path is not None:
        require_writable(path)
    return path


def _store_verbose(context: click.Context, _: object, is_verbose: bool) -> None:
    context.meta[VERBOSE_KEY] = is_verbose


def combine_decorators[F: Callable[..., Any]](*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply_decorators(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def make_timeout_option[F: Callable[..., Any]](default: float) -> Callable[[F], F]:
    return click.option(
        "--timeout",
        type=float,
        default=default,
        show_default=True,
        metavar="SECONDS",
        help="The limit for one case.",
    )


device_option = click.option(
    "--device",
    help="An index, part of a name, a UUID, gpu, cpu or all, optionally after PLATFORM::. "
    "Default: the GPU with the most compute units.",
)
seed_option = click.option(
    "--seed",
    type=int,
    default=defaults.DEFAULT_SEED,
    help=f"Of the data, and of check's regions. Default: {defaults.DEFAULT_SEED}; "
    "the baseline's, if there is one; else for serve, the time.",
)
timeout_option = make_timeout_option(defaults.DEFAULT_TIMEOUT)
wait_option = click.option(
    "--wait",
    type=float,
    default=defaults.DEFAULT_WAIT,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for a device that another clperf is using.",
)
shard_option = click.option(
    "--shard", callback=_parse_shard, metavar="I/N", help="Only part I of N, from 1."
)
policy_option = click.option(
    "--policy", metavar="FILE", help="A TOML file of tolerances, floors and waivers."
)
junit_option = click.option("--junit", metavar="FILE", help="Write a JUnit report.")
unlike_option = click.option(
    "--gate-unlike", is_flag=True, help="Gate on a baseline from other hardware too."
)
new_failures_option = click.option(
    "--new-failures-only",
    is_flag=True,
    help="Pass what the baseline failed in the same way, and list it as known.",
)
gated_shard_option = click.option(
    "--shard",
    callback=_parse_shard,
    metavar="I/N",
    help="The results are meant to be this one shard.",
)
gate_options = combine_decorators(
    unlike_option,
    new_failures_option,
    click.option("--report", metavar="FILE.html", help="Write a page that opens offline."),
    click.option("--markdown", metavar="FILE", help="Write a comment for a pull request."),
)
selectors_argument = click.argument(
    "selectors", metavar="[SELECT]...", nargs=-1, shell_complete=complete_selector
)
planning_options = combine_decorators(
    selectors_argument,
    click.option(
        "--profile",
        default="default",
        callback=_parse_profile,
        shell_complete=complete_profile,
        metavar="quick|default|full",
        help="The set of cases.",
    ),
    seed_option,
    click.option(
        "--cases", metavar="FILE", help="Run these IDs, one a line; selectors narrow them."
    ),
    shard_option,
)
case_options = combine_decorators(
    planning_options,
    device_option,
    timeout_option,
    wait_option,
    policy_option,
    junit_option,
)
rounds_option = click.option(
    "--rounds", type=int, metavar="N", help="Fresh processes to measure in."
)
verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_store_verbose,
    help="Print the full report, not a summary.",
)
output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=validate_output_path,
    help="Write the results as JSON.",
)


def is_default_option(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT


def omit_inherited_defaults(arguments: dict[str, Any]) -> Options:
    """A baseline supplies the profile, the seed and the timeout, unless the user gives them."""
    inherited = set(filter(is_default_option, ("profile", "seed", "timeout")))
    return cast(Options, {name: arguments[name] for name in arguments.keys() - inherited})


@contextmanager
def show_progress() -> Iterator[Progress]:
    from clperf.report.text import escape_control_characters

    if not sys.stderr.isatty():
        last = monotonic() - LOG_INTERVAL

        def log_progress(done: int, total: int, description: str) -> None:
            nonlocal last
            if isinstance(description, Notice) or monotonic() - last >= LOG_INTERVAL:
                last = monotonic()
                click.echo(f"[{done}/{total}] {escape_control_characters(description)}", err=True)

        yield log_progress
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    columns = (
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
        ),
    )
    # Redrawn only between cases: a drawing thread would disturb the timing.
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, expand=True, auto_refresh=False
    ) as bar:
        task, drawn = bar.add_task("starting", total=None), 0.0

        def draw_progress(done: int, total: int, description: str) -> None:
            nonlocal drawn
            if isinstance(description, Notice) or monotonic() - drawn >= 0.1:
                drawn = monotonic()
                bar.update(
                    task,
                    completed=done,
                    total=total,
                    description=escape_control_characters(description),
                    refresh=True,
                )

        yield draw_progress
