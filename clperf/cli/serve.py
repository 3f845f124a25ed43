"""`clperf serve`: measure and check on a schedule, for Prometheus."""

import itertools
import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from clperf.cli.common import (
    case_options,
    is_default_option,
    new_failures_option,
    omit_inherited_defaults,
    rounds_option,
)
from clperf.cli.outputs import validate_outputs
from clperf.model.errors import UsageError
from clperf.model.options import Options
from clperf.model.units import parse_duration

if TYPE_CHECKING:
    from clperf.model.results import Mode

MAX_INTERVAL = 365 * 86400
_MODES: "tuple[Mode, ...]" = ("run", "check")


@click.command("serve")
@case_options
@rounds_option
@click.option("--listen", metavar="HOST:PORT", default="127.0.0.1:24270", show_default=True)
@click.option(
    "--interval", metavar="TIME", default="10m", show_default=True, help="The pause between cycles."
)
@click.option("--baseline", metavar="FILE", help="Results to compare each cycle with.")
@new_failures_option
@click.option(
    "--keep",
    metavar="DIR",
    help="The state directory: the results of failures, and the remembered device.",
)
def command(
    selectors: tuple[str, ...],
    rounds: int | None,
    listen: str,
    interval: str,
    baseline: str | None,
    new_failures_only: bool,
    policy: str | None,
    junit: str | None,
    keep: str | None,
    **arguments: Any,
) -> None:
    """Measure and check on a schedule, and publish to Prometheus.

    Each cycle takes the next seed. Without --seed, the first is the time. With
    --new-failures-only, every cycle runs the baseline's cases with the baseline's seed.
    """
    from clperf.gate.plans import plan_from_baseline
    from clperf.model.results import load
    from clperf.service import LOG_FORMAT
    from clperf.service.config import CasePlan, ServiceConfig
    from clperf.service.endpoint import parse_address
    from clperf.service.schedule import run_service
    from clperf.suites.planner import Planner, read_cases
    from clperf.suites.selectors import parse_selectors
    from clperf.verdict.policy import resolve_policy

    validate_outputs([baseline, policy, arguments["cases"]], junit=junit)
    address, interval_seconds = parse_address(listen), parse_duration(interval)
    if not 0 < interval_seconds <= MAX_INTERVAL:
        raise UsageError(f"--interval {interval!r}: give more than 0s, and at most 365d")
    if new_failures_only and not baseline:
        raise UsageError("--new-failures-only requires --baseline FILE")
    for selector in selectors:
        parse_selectors(selector)
    if is_default_option("seed"):  # A restart must not check the same cases again.
        arguments["seed"] = int(time.time())
    # It is read once, so that an invalid file stops the start and no later cycle.
    if arguments["cases"] is not None:
        planner = Planner("run", arguments["profile"], arguments["seed"])
        arguments["cases"] = read_cases(arguments["cases"], planner)
    stored = load(baseline) if baseline else None
    loaded_policy = resolve_policy(policy or None, new_failures_only)
    plans = dict.fromkeys(_MODES, cast(Options, arguments))
    seeds: Iterable[int] = itertools.count(arguments["seed"])
    if baseline and stored and loaded_policy.new_failures_only:
        # Another seed would generate cases that the baseline lacks, whose failures are all new.
        options = omit_inherited_defaults(arguments)
        stored, plans = plan_from_baseline(stored, baseline, selectors, options)
        if "check" not in plans:
            raise UsageError(f"{baseline}: the options select no case to check")
        selectors, seeds = (), itertools.repeat(plans["check"]["seed"])
    config = ServiceConfig(
        selectors=selectors,
        plans={mode: CasePlan.from_options(plans[mode]) for mode in _MODES if mode in plans},
        shard=arguments["shard"],
        rounds=rounds,
        baseline=stored,
        policy=loaded_policy,
        state_directory=_create_state_directory(keep),
        junit=None if junit is None else Path(junit),
    )
    logging.basicConfig(format=LOG_FORMAT)
    logging.getLogger("clperf").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        run_service(config, arguments["device"], seeds, address, interval_seconds)


def _create_state_directory(keep: str | None) -> Path:
    from platformdirs import user_state_path

    state_directory = Path(keep) if keep else user_state_path("clperf") / "failures"
    try:
        state_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--keep {state_directory}: {error.strerror}") from None
    if not os.access(state_directory, os.W_OK):
        raise UsageError(f"--keep {state_directory}: permission denied")
    return state_directory
