"""The traits of cases that do not depend on the seed, indexed as bit sets."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from clperf._ext.assignments import mark_assignments
from clperf.model.formats import TYPES
from clperf.model.ids import join_id
from clperf.suites import SUITES, list_suites
from clperf.suites.regions import REGION_AXES
from clperf.suites.selectors import (
    NON_DEFAULT,
    accepts_non_default,
    get_family,
    is_choice_axis,
    is_family,
)
from clperf.suites.suite import Suite

SUITE, CHANNEL_TYPE = "suite", "channel_type"  # The traits that are not axes of an ID.

CaseSet = int  # Bit N stands for the Nth case.


class Trait(NamedTuple):
    axis: str
    value: str  # As a selector spells it. Empty for a value that no selector can generalize.
    is_default: bool = False


TraitIndex = dict[Trait, CaseSet]


def _list_traits(suite: Suite, assignment: str) -> list[Trait]:
    name, _, value = assignment.partition("=")
    axis = suite.axis.get(name)
    if axis is None or value == axis.default or name in REGION_AXES:
        return []
    if is_family(name, family := get_family(name, value)):
        channel_type = value.partition(".")[2]
        type_traits = [Trait(CHANNEL_TYPE, channel_type)] if channel_type in TYPES else []
        return [Trait(name, family), *type_traits]
    if is_choice_axis(axis) and value in axis.values.split():
        return [Trait(name, value)]
    return [Trait(name, NON_DEFAULT if accepts_non_default(axis) else "")]


def index_traits(suite_name: str, case_ids: list[str]) -> TraitIndex:
    """The cases that have each trait. A suite that this release lacks has only its name."""
    all_cases = (1 << len(case_ids)) - 1
    index = {Trait(SUITE, suite_name): all_cases}
    suite = SUITES.get(suite_name)
    if suite is None:
        return index
    bit_sets = defaultdict[Trait, bytearray](lambda: bytearray(len(case_ids) // 8 + 1))
    mark_assignments(
        case_ids,
        frozenset(REGION_AXES),
        lambda assignment: [bit_sets[trait] for trait in _list_traits(suite, assignment)],
    )
    defaults = dict.fromkeys(suite.defaults, all_cases)
    for trait, bits in sorted(bit_sets.items()):
        cases = int.from_bytes(bits, "little")
        if trait.value:
            index[trait] = cases
        if trait.axis in defaults:
            defaults[trait.axis] &= ~cases
    return index | {Trait(axis, suite.defaults[axis], True): defaults[axis] for axis in defaults}


def select_cases(index: TraitIndex, traits: Iterable[Trait]) -> CaseSet:
    cases = -1
    for trait in traits:
        cases &= index.get(trait, 0)
    return cases


def format_selector(name: str, traits: Iterable[Trait]) -> str:
    """`name` is a suite's, or a prefix that a SUITE trait overrides."""
    values = {trait.axis: trait.value for trait in traits}
    if channel_type := values.pop(CHANNEL_TYPE, None):
        values["format"] = ".".join(filter(None, (values.get("format"), channel_type)))
    name = values.pop(SUITE, name)
    order = [axis for suite in list_suites(name) for axis in suite.axis]
    return join_id(name, {axis: values[axis] for axis in sorted(values, key=order.index)})
