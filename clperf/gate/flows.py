"""Sign-off from end to end: record a baseline, and run a driver against one."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from clperf.gate import Driver
from clperf.gate.accumulator import mark_interrupted
from clperf.gate.devices import find_baseline_devices, has_different_libraries
from clperf.gate.plans import drain_case_pipe, plan_from_baseline, plan_from_selectors
from clperf.gate.reruns import has_new_race, list_new_failures
from clperf.gate.stages import (
    BASELINE_ROUNDS,
    BUDGET_SECONDS,
    FIRST_ROUNDS,
    FIRST_SAMPLE_COUNT,
    run_sequential_test,
)
from clperf.gate.stored import Results, evaluate_host_results, load_results
from clperf.gate.variants import DriverVariant, collect_on_interrupt, time_variants
from clperf.model.errors import CannotRun, UsageError
from clperf.model.files import FilePath
from clperf.model.options import DEFAULT_TIMEOUT, MAX_COUNT, Options
from clperf.model.results import Mode, ResultFile
from clperf.model.verdict import Verdict
from clperf.runner.supervisor import Supervisor
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy, resolve_policy


def _validate_rounds(requested: int | None, default: int) -> int:
    """Refuses a bad count now, not after the checks have run."""
    if requested is not None and not 1 <= requested <= MAX_COUNT:
        raise UsageError(f"rounds must be from 1 to {MAX_COUNT}")
    return requested or default


def baseline(*selectors: str, rounds: int | None = None, **options: Unpack[Options]) -> ResultFile:
    """Check and measure, in enough rounds to compare later drivers with."""
    rounds = _validate_rounds(rounds, BASELINE_ROUNDS)
    drain_case_pipe(options)
    plans = plan_from_selectors(selectors, options)
    variant = DriverVariant(selectors, plans, [options.get("device")])
    with collect_on_interrupt([variant]):
        variant.run_checks()
        variant.repeat_sequences()
        time_variants([variant], rounds)
    return variant.get_results()


class _Setup(NamedTuple):
    variants: list[DriverVariant]  # The new driver is the last.
    evaluate: Callable[[ResultFile, ResultFile], Verdict]  # Of the new results and the baseline.
    stored: ResultFile | None = None
    requires_distinct_drivers: bool = False

    def get_baseline(self, mode: Mode | None = None) -> ResultFile:
        if self.stored is None:
            return self.variants[0].get_results(mode)
        results = (result for result in self.stored.results if mode in (None, result.mode))
        return replace(self.stored, results=tuple(results))


def _add_warning(verdict: Verdict, warning: str) -> Verdict:
    return replace(verdict, warnings=(warning, *verdict.warnings))


def _prepare_interleaved(
    driver: Driver, selectors: Sequence[str], options: Options, policy: Policy
) -> _Setup:
    env, selector = options.get("env") or {}, options.get("device")
    # The new driver runs second, and its loader errors must not wait for the old one's checks.
    with Supervisor(False, DEFAULT_TIMEOUT, env) as supervisor:
        supervisor.discover_devices()
    plans = plan_from_selectors(selectors, options)
    old = DriverVariant(
        selectors,
        {mode: {**plan, "env": driver.env} for mode, plan in plans.items()},
        [selector if driver.device is None else driver.device],
    )

    def evaluate_interleaved(results: ResultFile, base: ResultFile) -> Verdict:
        verdict = evaluate_results(
            results, base, policy, gate_unlike=True, shard=options.get("shard")
        )
        if base.devices == results.devices:
            return _add_warning(verdict, "both sides loaded the same driver on the same device")
        return verdict

    variants = [old, DriverVariant(selectors, plans, [selector])]
    return _Setup(variants, evaluate_interleaved, None, has_different_libraries(driver.env, env))


def _prepare_stored(
    source: Results,
    selectors: Sequence[str],
    options: Options,
    policy: Policy,
    gate_unlike: bool,
) -> _Setup:
    name = "the baseline" if isinstance(source, ResultFile) else os.fspath(source)
    stored, plans = plan_from_baseline(load_results(source), name, selectors, options)
    shard = options.get("shard")
    shard_baseline = stored if shard and stored.shard == shard else None
    new = DriverVariant(selectors, plans, find_baseline_devices(stored, options), shard_baseline)
    evaluate = partial(
        evaluate_host_results,
        policy=policy,
        device=options.get("device"),
        shard=shard,
        gate_unlike=gate_unlike,
    )
    return _Setup([new], evaluate, stored)


def _require_distinct_drivers(old: DriverVariant, new: DriverVariant) -> None:
    if old.get_results().devices == (devices := new.get_results().devices):
        loaded = next(iter(devices.values())).library
        raise UsageError(
            f"the two sides name different libraries, but both loaded {loaded}; "
            "see what the loader finds with `clperf devices`"
        )


def _run_signoff(setup: _Setup, rounds: int, budget: float | None) -> Verdict:
    new = setup.variants[-1]
    if budget is None:
        budget = BUDGET_SECONDS[new.plans.get("run", {}).get("profile", "default")]

    def measure_stage(cases: Sequence[str], round_count: int) -> Verdict:
        time_variants(setup.variants, round_count, cases, 1 if cases else FIRST_SAMPLE_COUNT)
        return setup.evaluate(new.get_results("run"), setup.get_baseline("run"))

    try:
        for variant in setup.variants:
            variant.run_checks()
        if setup.requires_distinct_drivers:
            _require_distinct_drivers(*setup.variants)
        run_sequential_test(measure_stage, (), rounds, budget, interleaved=setup.stored is None)
        verdict = setup.evaluate(new.get_results(), setup.get_baseline())
        if failures := list_new_failures(verdict):
            new.rerun_failures(failures, new.plans)
            verdict = setup.evaluate(new.get_results(), setup.get_baseline())
        if setup.stored is None and has_new_race(verdict):
            setup.variants[0].repeat_sequences()
            verdict = setup.evaluate(new.get_results(), setup.get_baseline())
        return verdict
    except CannotRun as error:
        if not new.has_runs:
            raise
        # A faulty driver can make the device unavailable; the findings so far must be kept.
        results = mark_interrupted(new.get_results())
        return _add_warning(setup.evaluate(results, setup.get_baseline()), str(error))


def signoff(
    *selectors: str,
    baseline: Results | Driver,
    policy: Policy | FilePath | None = None,
    rounds: int | None = None,
    budget: float | None = None,
    gate_unlike: bool = False,
    new_failures_only: bool = False,
    **options: Unpack[Options],
) -> Verdict:
    """Check, measure, and evaluate against a baseline.

    Undecided cases are measured again for at most about `budget` seconds, whose default depends
    on the profile.
    """
    policy = resolve_policy(policy, new_failures_only)
    rounds = _validate_rounds(rounds, FIRST_ROUNDS)
    if budget is not None and not budget >= 0:
        raise UsageError("the budget must not be negative")
    drain_case_pipe(options)
    if isinstance(baseline, Driver):
        setup = _prepare_interleaved(baseline, selectors, options, policy)
    else:
        setup = _prepare_stored(baseline, selectors, options, policy, gate_unlike)
    with collect_on_interrupt(setup.variants, setup.stored):
        return _run_signoff(setup, rounds, budget)
