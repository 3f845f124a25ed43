"""The cases and options of each mode, from selectors or from a stored baseline."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import get_args

from msgspec.structs import replace

from clperf.model.errors import UsageError
from clperf.model.options import DEFAULT_SEED, PROFILES, Options
from clperf.model.results import Mode, ResultFile, Settings
from clperf.suites import planner as planning
from clperf.suites.features import has_time
from clperf.suites.planner import CaseList, Planner, read_cases
from clperf.suites.selectors import filter_cases

Cases = dict[Mode, list[str]]
MAX_VALIDATED_CASES = 1000  # Cases that are validated in less time than a whole profile is planned.


def drain_case_pipe(options: Options) -> None:
    """Each mode reads the list of cases, but a pipe can be read only once."""
    if isinstance(path := options.get("cases"), str | os.PathLike) and not os.path.isfile(path):
        planner = Planner("run", options.get("profile", "default"), DEFAULT_SEED)
        options["cases"] = read_cases(path, planner)


def plan_from_selectors(selectors: Sequence[str], options: Options) -> dict[Mode, Options]:
    profile, seed = options.get("profile", "default"), options.get("seed", DEFAULT_SEED)
    plans: dict[Mode, Options] = {}
    for mode in get_args(Mode):
        cases = Planner(mode, profile, seed).plan_cases(selectors, options.get("cases"))
        if cases := [case for case in cases if mode == "check" or has_time(case)]:
            plans[mode] = {**options, "cases": CaseList(cases)}
    return plans


def _select_cases(cases: Cases, selectors: Sequence[str], source: str) -> Cases:
    """Each selector must match in some mode."""
    if not selectors:
        return cases
    matches, unmatched = filter_cases(chain.from_iterable(cases.values()), selectors)
    if unmatched:
        raise UsageError(f"{unmatched[0]!r} matches no case of {source}")
    selected = set(matches)
    return {mode: [case for case in ids if case in selected] for mode, ids in cases.items()}


def _plan_matching_checks(timed: list[str], settings: Settings) -> list[str]:
    """What `check` would have run, had it been asked as the baseline's `run` was."""
    with suppress(UsageError):
        plans = [
            planning.select_shard(
                Planner(mode, settings.profile, settings.seed).plan_cases(settings.selectors),
                *settings.shard or (1, 1),
            )
            for mode in get_args(Mode)
        ]
        if set(plans[0]) == set(timed):
            return plans[1]
    return timed  # They came from a list or another release.


def _group_stored_cases(baseline: ResultFile) -> tuple[Cases, dict[Mode, Settings]]:
    cases: Cases = {}
    settings: dict[Mode, Settings] = {}
    for result in baseline.results:
        cases.setdefault(result.mode, []).append(result.id)
        settings.setdefault(result.mode, baseline.runs[result.run].settings)
    cases = {mode: list(dict.fromkeys(ids)) for mode, ids in cases.items()}
    if "check" not in cases:
        settings["check"] = settings["run"]
        cases["check"] = _plan_matching_checks(cases["run"], settings["run"])
    return cases, settings


def plan_from_baseline(
    baseline: ResultFile, name: str, selectors: Sequence[str], options: Options
) -> tuple[ResultFile, dict[Mode, Options]]:
    """The selected part of the baseline, and the options for each mode.

    A case that the user selects is checked whether or not the baseline has it. Another profile or
    a case list is also timed in full, so that the verdict reports what was not compared.
    """
    if any(run.interrupted for run in baseline.runs):
        raise UsageError(f"{name}: comes from an interrupted run; take the baseline again")
    if not baseline.results:
        raise UsageError(f"{name}: holds no results")
    stored, settings = _group_stored_cases(baseline)
    # A baseline that is the requested shard must not be sharded a second time.
    own_shard = baseline.shard if baseline.shard == options.get("shard") else None
    listed = options.get("cases")
    plans: dict[Mode, Options] = {}
    selected: dict[Mode, set[str]] = {}
    for mode, ids in _select_cases(stored, selectors, name).items():
        recorded = settings[mode]
        recorded_profile = recorded.profile if recorded.profile in PROFILES else "default"
        profile = options.get("profile", recorded_profile)
        planner = Planner(mode, profile, recorded.seed)
        if listed is not None:
            ids = planner.plan_cases(selectors, listed)
            if mode == "run":
                checked_only = set(stored["check"]) - set(stored["run"])
                ids = [case for case in ids if case not in checked_only]
            ids = planning.select_shard(ids, *own_shard or (1, 1))
        elif profile != recorded_profile:
            ids = planning.select_shard(
                planner.plan_cases(selectors or recorded.selectors), *own_shard or (1, 1)
            )
        else:
            _validate_ids(ids, planner, recorded.selectors, name)
            if mode == "check" and selectors:
                selection = planning.select_shard(
                    planner.plan_cases(selectors), *own_shard or (1, 1)
                )
                ids = list(dict.fromkeys(ids + selection))
        if ids:
            selected[mode] = set(ids)
            inherited: Options = {"seed": recorded.seed, "timeout": recorded.timeout}
            plans[mode] = {**inherited, **options, "profile": profile, "cases": CaseList(ids)}
            if own_shard:
                plans[mode]["shard"] = None
    results = (result for result in baseline.results if result.id in selected.get(result.mode, ()))
    return replace(baseline, results=tuple(results)), plans


def _validate_ids(ids: list[str], planner: Planner, selectors: Sequence[str], name: str) -> None:
    """Many cases are far quicker to plan than to validate, so those in the plan are skipped."""
    planned: set[str] = set()
    with suppress(UsageError):
        planned.update(planner.plan_cases(selectors) if len(ids) > MAX_VALIDATED_CASES else ())
    try:
        for case in ids:
            if case not in planned and planner.plan_cases([case]) != [case]:
                raise UsageError(f"{case!r} is not one case's ID")
    except UsageError as error:
        raise UsageError(f"{name}: has a case that cannot be run: {error}") from None
