"""Draws sequence IDs, avoiding what the device lacks and what its defects make slow."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from time import monotonic
from typing import NamedTuple

from clperf.lowering.lower import lower_program
from clperf.lowering.steps import iterate_functions
from clperf.model.errors import UsageError
from clperf.model.ids import get_suite_name, split_id
from clperf.model.results import Result
from clperf.reduce.costs import CostModel, causes_restart
from clperf.reduce.suspects import Suspects, Traits
from clperf.suites import SUITES
from clperf.suites.features import get_features, get_variant, list_actions
from clperf.suites.selectors import Constraint, parse_selector
from clperf.suites.sequences import draw_row
from clperf.suites.suite import Plan
from clperf.suites.value_lists import expand_lists
from clperf.verdict.symptoms import get_faulty_function

FIRST_SEEDS = range(10**6, 2 * 10**9)  # Beyond those of the default check.
MAX_SKIPS_PER_CASE = 20  # Beyond it, the selectors leave little but what is avoided.
# What one defect, and all together, may take of the time. Their features may have other defects.
DEFECT_TIME_SHARE, TOTAL_TIME_SHARE = 0.05, 0.15
MIN_UNSUPPORTED_COUNT = 8
PROBE_INTERVAL = 1000  # One draw in this many ignores what was unsupported.


class _Trigger(NamedTuple):
    """What to leave out of programs to avoid a defect. Exactly one field is set."""

    traits: Traits = frozenset()
    function: str | None = None  # It is slow to find in a program, so only for a crash or a hang.


@dataclass
class _KnownCost:
    seconds: float = 0
    variants: set[str] = field(default_factory=set)  # Those that have failed.


def parse_constraints(selectors: Sequence[str]) -> dict[str, list[Constraint]]:
    """By suite name."""
    constraints: dict[str, list[Constraint]] = {}
    for text in chain.from_iterable(map(expand_lists, selectors or ["sequence"])):
        for name, constraint in parse_selector(text).constraints.items():
            if "actions" not in constraint.suite.axis:
                raise UsageError(f"{text!r}: fuzz generates sequence.* cases, not {name}")
            for axis, projection in constraint.projections:
                if axis in ("seed", "actions") or projection != "exact":
                    raise UsageError(f"{text!r}: fuzz chooses {axis}; to run one case, use check")
            # The axes accept some values, such as a large size, that the generator refuses.
            suite, values = constraint
            example = next(iter(suite.checked(Plan("quick", ""))))
            suite.build(suite.parse_row(example | values))
            constraints.setdefault(name, []).append(constraint)
    return constraints


def _get_traits(case_id: str) -> Traits:
    return get_features(case_id) | {get_variant(case_id)}


def _list_requirements(case_id: str) -> list[Hashable]:
    """What a device may lack: a variant, or a feature in one suite."""
    name = get_suite_name(case_id)
    return [get_variant(case_id), *[(name, feature) for feature in get_features(case_id)]]


def remove_callers(case_id: str, functions: set[str]) -> str:
    """The case without the actions that call one of `functions`, unless all of them do."""
    name, row = split_id(case_id)
    suite, mask = SUITES[name], 0
    values = suite.parse_row(row)
    for action in list_actions(case_id):
        steps = lower_program(suite.build(values | {"actions": action}), shared_memory=False)
        mask |= action if functions.isdisjoint(iterate_functions(steps.body)) else 0
    return suite.format_case_id(row | {"actions": f"{mask:x}"}) if mask else case_id


class Steering:
    """`seed` determines the IDs that are drawn, and the results which of them are skipped."""

    def __init__(
        self,
        constraints: dict[str, list[Constraint]],
        seed: int,
        shard: tuple[int, int],
        costs: CostModel,
    ) -> None:
        self._constraints, self._costs = constraints, costs
        first_seed = FIRST_SEEDS[int(random.Random(seed).random() * len(FIRST_SEEDS))]
        self._seeds = count(first_seed + shard[0], shard[1])
        self._draw_count, self._started = 0, monotonic()
        # Of each requirement, how many results in a row were unsupported.
        self._unsupported_counts: Counter[Hashable] = Counter()
        self._known_costs: defaultdict[_Trigger, _KnownCost] = defaultdict(_KnownCost)
        self._suspects = Suspects()

    def record_result(self, result: Result) -> None:
        if result.status == "unsupported":
            self._unsupported_counts.update(_list_requirements(result.id))
            return
        for requirement in _list_requirements(result.id):
            self._unsupported_counts.pop(requirement, None)
        if causes_restart(result):
            seconds = self._costs.estimate_seconds(result)
            self._suspects.add_failure(result.id, _get_traits(result.id), seconds)
        else:
            self._suspects.add_pass(_get_traits(result.id))

    def record_known_failure(self, result: Result, shrunk: Result) -> None:
        self._suspects.remove_failure(result.id)
        function = get_faulty_function(shrunk) if result.status in ("crash", "timeout") else None
        features, variant = get_features(shrunk.id), get_variant(result.id)
        if features or not function:
            trigger = _Trigger(features or frozenset({variant}))
        else:
            trigger = _Trigger(function=function)
        self._known_costs[trigger].seconds += self._costs.estimate_seconds(result)
        self._known_costs[trigger].variants.add(variant)

    def _list_costly_triggers(self) -> list[_Trigger]:
        suspected = self._suspects.compute_time_shares()
        shares = [(_Trigger(traits), share) for traits, share in suspected.items()]
        period = max(monotonic() - self._started, 1e-9)
        for trigger, cost in self._known_costs.items():
            # Shrinking keeps the variant, so the defect may need it until another one fails.
            traits = trigger.traits | cost.variants if len(cost.variants) == 1 else trigger.traits
            shares.append(
                (trigger if trigger.function else _Trigger(traits), cost.seconds / period)
            )
        limit = min(DEFECT_TIME_SHARE, TOTAL_TIME_SHARE / max(len(shares), 1))
        return [trigger for trigger, share in shares if share > limit]

    def _draw_selected_case(self) -> str:
        while True:
            seed = next(self._seeds)
            name, row = draw_row(seed)
            if alternatives := self._constraints.get(name):
                suite, values = alternatives[seed % len(alternatives)]
                return suite.format_case_id(row | values)

    def draw_cases(self, case_count: int) -> list[str]:
        """At least one case, and at most `case_count`."""
        costly = self._list_costly_triggers()
        avoided = [trigger.traits for trigger in costly if not trigger.function]
        unsupported = {
            requirement
            for requirement, result_count in self._unsupported_counts.items()
            if result_count >= MIN_UNSUPPORTED_COUNT
        }

        def is_avoided(case_id: str) -> bool:
            self._draw_count += 1
            if any(map(_get_traits(case_id).issuperset, avoided)):
                return True
            is_probe = self._draw_count % PROBE_INTERVAL == 0
            return not (is_probe or unsupported.isdisjoint(_list_requirements(case_id)))

        cases, skipped = list[str](), list[str]()
        while len(cases) < case_count and len(skipped) < MAX_SKIPS_PER_CASE * (len(cases) + 2):
            case = self._draw_selected_case()
            (skipped if is_avoided(case) else cases).append(case)
        cases = cases or skipped[:case_count]
        functions = {trigger.function for trigger in costly if trigger.function}
        return [remove_callers(case, functions) for case in cases] if functions else cases
