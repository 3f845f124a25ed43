"""Selectors: a name, a prefix of one, or a name with some axes set."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from clperf.model.errors import UsageError, make_unknown_name_error
from clperf.model.formats import ORDERS, TYPES
from clperf.model.geometry import IMAGE_TYPES
from clperf.model.ids import get_suite_name, split_id, split_selector
from clperf.suites import SUITES, list_suites
from clperf.suites.axes import Axis
from clperf.suites.suite import Row, Suite
from clperf.suites.value_lists import expand_lists

# Values that name a family: `src=3d` is any 3D shape, and `format=rgba` any RGBA format.
_FAMILIES = {
    "format": set(ORDERS),
    "image": set(IMAGE_TYPES),
    "src": set(IMAGE_TYPES),
    "dst": set(IMAGE_TYPES),
}


def is_family(axis: str, value: str) -> bool:
    return value in _FAMILIES.get(axis, ())


def get_family(axis: str, value: str) -> str:
    return value.partition(".")[0] if axis in _FAMILIES else value


# The value that matches every number but the axis's default.
NON_DEFAULT = "set"
# What a selector's value is compared with: the case's value, or one of its generalizations.
Projection = Literal["exact", "family", "channel_type", "non_default"]
# The axes that a selector sets, each with whether its value names a family.
Pattern = tuple[tuple[str, bool], ...]
MatchKey = tuple[str, ...]
_Projections = tuple[tuple[str, Projection], ...]


@cache
def is_choice_axis(axis: Axis) -> bool:
    """Whether `axis.values` enumerates the values, which then do not depend on the seed."""
    try:
        for word in axis.values.split():
            axis.parse(word)
    except UsageError:
        return False
    return True


def accepts_non_default(axis: Axis) -> bool:
    # The planner needs a mip level as a number, to compute the region.
    return axis.default is not None and not is_choice_axis(axis) and not axis.name.endswith("level")


def _get_projection(axis: Axis, value: str) -> Projection:
    if is_family(axis.name, value):
        return "family"
    if axis.name == "format" and value in TYPES:
        return "channel_type"
    return "non_default" if value == NON_DEFAULT and accepts_non_default(axis) else "exact"


def _project_value(suite: Suite, axis: str, projection: Projection, row: Row) -> str:
    """The matching rule: `row` matches a selector's value if this result equals it."""
    default = suite.defaults.get(axis, "")
    value = row.get(axis) or default
    if projection == "exact":
        return value
    if projection == "non_default":
        return value if value == default else NON_DEFAULT
    return value.partition(".")[0 if projection == "family" else 2]


def build_row_index(
    suite: Suite, pattern: Pattern, rows: Iterable[Row]
) -> dict[MatchKey, list[Row]]:
    """The rows that each selector value for the one axis of `pattern` matches."""
    [(axis, by_family)] = pattern
    projections: list[Projection] = ["family" if by_family else "exact"]
    if axis == "format" and not by_family:
        projections.append("channel_type")
    elif accepts_non_default(suite.axis[axis]):
        projections.append("non_default")
    index: dict[MatchKey, list[Row]] = {}
    for row in rows:
        for value in {_project_value(suite, axis, projection, row) for projection in projections}:
            index.setdefault((value,), []).append(row)
    return index


class Constraint(NamedTuple):
    """The axis values that a selector requires of one suite."""

    suite: Suite
    values: Row

    @property
    def is_one_case(self) -> bool:
        return self.suite.required <= self.values.keys() and all(
            projection == "exact" for _, projection in self.projections
        )

    @property
    def projections(self) -> _Projections:
        return tuple(
            (axis, _get_projection(self.suite.axis[axis], value))
            for axis, value in sorted(self.values.items())
        )

    @property
    def match_key(self) -> MatchKey:
        return tuple(value for _, value in sorted(self.values.items()))


class Selector(NamedTuple):
    text: str
    constraints: dict[str, Constraint]  # By suite name.


def _find_suites(name: str) -> list[Suite]:
    if name in SUITES:
        return [SUITES[name]]
    if name and (matches := list_suites(name.removesuffix("*"))):
        return matches
    raise make_unknown_name_error(
        "case name", name, [*SUITES, *{suite_name.partition(".")[0] for suite_name in SUITES}]
    )


def parse_selector(text: str) -> Selector:
    """`text` has no list. Under a prefix, the axes choose the suites that have them."""
    name, axes = split_selector(text)
    suites, constraints, errors = _find_suites(name), [], []
    # If no suite has all the axes, the first one's error names an axis.
    for suite in [suite for suite in suites if axes.keys() <= suite.axis.keys()] or suites[:1]:
        try:
            values = {}
            for key, value in axes.items():
                axis = suite.get_axis(key)
                is_exact = _get_projection(axis, value) == "exact"
                values[key] = axis.parse_value(value)[1] if is_exact else value
            constraints.append(Constraint(suite, values))
        except UsageError as error:
            errors.append(error)
    if not constraints:
        raise errors[0]
    return Selector(text, {constraint.suite.name: constraint for constraint in constraints})


def parse_selectors(text: str) -> list[Selector]:
    """One for each combination of the values that `text` lists."""
    return list(map(parse_selector, expand_lists(text)))


class Matcher:
    """Finds the selectors that match a case, in a time that does not grow with their number."""

    def __init__(self, selectors: Iterable[str]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._partial: dict[str, dict[_Projections, dict[MatchKey, list[int]]]] = {}
        for index, text in enumerate(selectors):
            parsed = parse_selectors(text)
            for name, constraint in (item for one in parsed for item in one.constraints.items()):
                if constraint.values and constraint.is_one_case:
                    case_id = constraint.suite.format_case_id(constraint.values)
                    self._exact.setdefault(case_id, []).append(index)
                else:
                    tables = self._partial.setdefault(name, {})
                    table = tables.setdefault(constraint.projections, {})
                    table.setdefault(constraint.match_key, []).append(index)

    def __call__(self, case_id: str) -> list[int]:
        """The indices of the matching selectors, in ascending order."""
        indices = list(self._exact.get(case_id, ()))
        name = get_suite_name(case_id)
        if tables := self._partial.get(name):
            row = split_id(case_id)[1] if any(tables) else {}
            suite = SUITES[name]
            for projections, table in tables.items():
                key = tuple([_project_value(suite, *axis, row) for axis in projections])
                indices += table.get(key, ())
        return sorted(set(indices))


def filter_cases(cases: Iterable[str], selectors: Sequence[str]) -> tuple[list[str], list[str]]:
    """The cases that any of `selectors` matches, and the selectors that match no case."""
    matcher, used_indices, matches = Matcher(selectors), set[int](), []
    for case in cases:
        if indices := matcher(case):
            used_indices.update(indices)
            matches.append(case)
    return matches, [text for index, text in enumerate(selectors) if index not in used_indices]
