"""Selectors that match some cases of a suite and no other that ran.

Invalid calls and leak cases do not depend on the seed, and each tests its own condition. So a wider
waiver would hide a check that the driver loses later.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import and_, or_

from clperf.model.ids import join_id, split_id
from clperf.suites.suite import Suite
from clperf.suites.value_lists import LIST_SEPARATOR, MAX_COMBINATIONS
from clperf.verdict.traits import CaseSet
from clperf.verdict.waiver_text import measure_selectors

_Selector = dict[str, set[str]]  # The values of each axis.
_VIOLATION_AXES = ("value", "excess")  # Other axes may imply them, but a reader needs them.


class RowIndex:
    """All the cases of one suite that ran."""

    def __init__(self, suite: Suite, case_ids: Sequence[str]) -> None:
        self._suite, self._all_cases = suite, (1 << len(case_ids)) - 1
        self._positions = {case_id: position for position, case_id in enumerate(case_ids)}
        self._rows = [suite.defaults | split_id(case_id)[1] for case_id in case_ids]
        self._cases: dict[tuple[str, str], CaseSet] = defaultdict(int)
        for position, row in enumerate(self._rows):
            for assignment in row.items():
                self._cases[assignment] |= 1 << position

    def _select_axis(self, axis: str, values: set[str]) -> CaseSet:
        return reduce(or_, (self._cases[axis, value] for value in values))

    def _select_cases(self, selector: _Selector) -> CaseSet:
        suite = self._suite
        if suite.required <= selector.keys():
            # It lists IDs, so other axes have their defaults.
            selector = {axis: {value} for axis, value in suite.defaults.items()} | selector
        return reduce(and_, map(self._select_axis, selector, selector.values()), self._all_cases)

    def _grow_selector(
        self, start: _Selector, positions: list[int], excluded: CaseSet
    ) -> _Selector:
        """The values of `start`, and those of each row that add no `excluded` case."""
        selector = {axis: set(values) for axis, values in start.items()}
        matches = [self._select_axis(*item) for item in selector.items()]
        for row in map(self._rows.__getitem__, positions):
            assignments = [(axis, row.get(axis, "")) for axis in selector]
            wider = list(map(or_, matches, map(self._cases.__getitem__, assignments)))
            if not reduce(and_, wider, excluded) and (
                math.prod(len(selector[axis] | {value}) for axis, value in assignments)
                <= MAX_COMBINATIONS
            ):
                matches = wider
                for axis, value in assignments:
                    selector[axis].add(value)
        return selector

    def _remove_implied_axes(self, selector: _Selector, excluded: CaseSet) -> _Selector:
        """Longest first. If a run selected only some values, nothing is known about the others."""
        matches = self._select_cases(selector)
        # An optional axis stops standing for its default only once a required one is gone.
        for axis, values in 2 * sorted(selector.items(), key=lambda item: -len(item[1])):
            is_selected = self._select_axis(axis, values) == self._all_cases
            is_default = self._suite.defaults.get(axis) in values
            if len(values) == 1 and not is_default and (is_selected or axis in _VIOLATION_AXES):
                continue
            shorter = {key: value for key, value in selector.items() if key != axis}
            wider = self._select_cases(shorter)
            if not wider & excluded and not matches & ~wider:
                selector = shorter
        return selector

    def _format_selector(self, selector: _Selector) -> str:
        axes = filter(selector.__contains__, self._suite.axis)
        values = {axis: LIST_SEPARATOR.join(sorted(selector[axis])) for axis in axes}
        return join_id(self._suite.name, values)

    def _cover_cases(self, positions: list[int], excluded: CaseSet, is_general: bool) -> list[str]:
        """With `is_general`, a selector loses its implied axes before it gains values."""
        selectors: list[_Selector] = []
        while positions:
            selector = {axis: {value} for axis, value in self._rows[positions[0]].items()}
            if is_general:
                general = self._remove_implied_axes(selector, excluded)
                selector = selector if self._suite.required <= general.keys() else general
            selector = self._grow_selector(selector, positions[1:], excluded)
            selectors.append(self._remove_implied_axes(selector, excluded))
            matches = self._select_cases(selectors[-1])
            positions = [position for position in positions[1:] if not matches >> position & 1]
        # Later selectors may cover all the cases of an earlier one.
        for selector in selectors[:-1]:
            others = [other for other in selectors if other is not selector]
            if not self._select_cases(selector) & ~reduce(or_, map(self._select_cases, others)):
                selectors = others
        return list(map(self._format_selector, selectors))

    def list_selectors(self, case_ids: Sequence[str]) -> list[str]:
        """Of two greedy covers, the one that takes fewer lines. Neither always does."""
        positions = sorted({self._positions[case_id] for case_id in case_ids})
        excluded = self._all_cases & ~sum(1 << position for position in positions)
        cover = self._cover_cases(positions, excluded, is_general=False)
        if measure_selectors(cover)[0] == 1:
            return cover
        return min(cover, self._cover_cases(positions, excluded, True), key=measure_selectors)
