"""Whether a check drew a case from its seed, so that a check with another seed lacks the ID."""

from functools import lru_cache

from clperf.model.ids import split_id
from clperf.model.options import PROFILES
from clperf.model.results import Result, ResultFile
from clperf.suites import SUITES
from clperf.suites.planner import Planner
from clperf.suites.suite import Plan, Row, Suite

_UNUSED_SEED = ""  # The planner's seeds all contain a suite's name.


@lru_cache(8)
def _draw_rows(suite: Suite, profile: str) -> list[Row]:
    """Without their regions, which take the longest to draw."""
    return list(suite.checked(Plan(profile, _UNUSED_SEED)))


@lru_cache(8)
def _plan_case_ids(suite: Suite, profile: str, seed: int) -> frozenset[str]:
    return frozenset(Planner("check", profile, seed).plan_cases([suite.name]))


def _is_in_other_plan(case_id: str, suite: Suite, profile: str) -> bool:
    values, plan = suite.defaults | split_id(case_id)[1], Plan(profile, _UNUSED_SEED)
    return any(
        suite.format_case_id(suite.add_region(row, plan)) == case_id
        for row in _draw_rows(suite, profile)
        if (row | values) == (values | row)  # They agree in the axes that both have.
    )


def is_random_case(result: Result, file: ResultFile) -> bool:
    """False too for an ID that the user gave in a run of only some cases of its suite."""
    suite = SUITES.get(split_id(result.id)[0])
    settings = file.runs[min(result.run, len(file.runs) - 1)].settings
    if result.mode == "run" or suite is None or settings.profile not in PROFILES:
        return False
    if _is_in_other_plan(result.id, suite, settings.profile):
        return False
    # No user writes as many IDs as a plan has, so a whole check does not need to be planned again.
    prefix = f"{suite.name}:"
    case_count = sum([item.id.startswith(prefix) for item in file.results]) / len(file.devices)
    is_planned = case_count > len(_draw_rows(suite, settings.profile)) / 2
    return is_planned or result.id in _plan_case_ids(suite, settings.profile, settings.seed)
