"""The traits of sequences: their suite, their choices and the features that are on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from operator import or_

from clperf.suites import SUITES
from clperf.suites.features import INSTANCE_AXES
from clperf.verdict.traits import SUITE, CaseSet, Trait, TraitIndex, select_cases

Traits = frozenset[Trait]


@lru_cache(1 << 10)
def _parse_trait(name: str, assignment: str) -> Trait | None:
    """None for a value that no selector of the suite `name` generalizes."""
    (axis, _, value), axes = assignment.partition("="), SUITES[name].axis
    is_choice = axis in axes and axis not in INSTANCE_AXES and value in axes[axis].values.split()
    return Trait(axis, value) if is_choice else None


@lru_cache(1 << 14)
def get_traits(case_id: str) -> Traits:
    name, _, assignments = case_id.partition(":")
    choices = (_parse_trait(name, assignment) for assignment in assignments.split(","))
    return frozenset((Trait(SUITE, name), *filter(None, choices)))


class SequenceIndex:
    """The traits of some sequences. Bit N of a set stands for the Nth of `case_ids`."""

    def __init__(self, case_ids: Sequence[str]) -> None:
        self.all_cases: CaseSet = (1 << len(case_ids)) - 1
        self.traits: TraitIndex = defaultdict(int)
        assignments: dict[str, dict[str, CaseSet]] = defaultdict(lambda: defaultdict(int))
        for position, case_id in enumerate(case_ids):
            name, _, text = case_id.partition(":")
            cases, bit = assignments[name], 1 << position
            self.traits[Trait(SUITE, name)] |= bit
            for assignment in text.split(","):
                cases[assignment] |= bit
        for name, cases in assignments.items():
            for assignment in cases:
                if trait := _parse_trait(name, assignment):
                    self.traits[trait] |= cases[assignment]

    def select_any(self, alternatives: Iterable[Iterable[Trait]]) -> CaseSet:
        """The cases that have all the traits of one of `alternatives`."""
        matches = (select_cases(self.traits, traits) for traits in alternatives)
        return reduce(or_, matches, 0) & self.all_cases
