"""The cases that are simpler than a given one. It knows the types of axes, and no suite."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations
from math import log2
from typing import Any

from clperf.model.errors import UsageError
from clperf.model.formats import FORMATS, Format
from clperf.model.geometry import IMAGE_TYPES, ImageType, Shape
from clperf.model.ids import get_suite_name, split_id
from clperf.suites import SUITES
from clperf.suites.features import is_invalid_call, is_leak_case
from clperf.suites.suite import Suite

# An axis and one dimension of it, or None for its word. A reduction is a point with only some keys.
Key = tuple[str, int | None]
Point = dict[Key, Any]

SIMPLEST_FORMAT = FORMATS["rgba.unorm_int8"]
WORD_COST = 4  # Removing a non-default word lowers the cost as much as this many halvings.


def _flatten_value(name: str, value: object) -> Point:
    if isinstance(value, Shape):
        return _flatten_value(name, value.extent) | {(name, None): value.image_type}
    if isinstance(value, tuple):
        return {(name, None): tuple} | {
            (name, index): element for index, element in enumerate(value)
        }
    return {(name, None): int, (name, 0): value} if type(value) is int else {(name, None): value}


def _list_smaller_numbers(number: int) -> set[int]:
    """Values at which faults typically begin, and values near `number` for bisection."""
    powers = [1 << power for power in range(number.bit_length())]
    small = {*range(9), *powers}
    candidates = small | {power + 1 for power in powers} | {powers[-1] + offset for offset in small}
    candidates |= {number - times * power for power in powers for times in (1, 3)}
    return {element for element in candidates if 0 <= element < number}


class Space:
    """The cases of one suite, as points."""

    def __init__(self, case_id: str) -> None:
        self._suite: Suite = SUITES[get_suite_name(case_id)]
        self._defaults = self._suite.parse_row({})
        # The numbers of an invalid call make it invalid, and each case of a leak takes a loop.
        self._has_fixed_numbers = is_invalid_call(case_id) or is_leak_case(case_id)
        self.cost = cache(self._compute_cost)

    def to_point(self, case_id: str) -> Point:
        values = self._suite.parse_row(split_id(case_id)[1])
        return {
            key: coordinate
            for axis in values.items()
            for key, coordinate in _flatten_value(*axis).items()
        }

    def format_case_id(self, point: Point) -> str | None:
        """None if OpenCL forbids the case."""
        row = {}
        for name, axis in self._suite.axis.items():
            value = point[name, None]
            numbers = tuple(point[name, index] for index in range(3) if (name, index) in point)
            if isinstance(value, ImageType):
                value = Shape(value, (numbers[0], numbers[1], numbers[2]))
            elif value in (int, tuple):
                if not numbers:
                    return None
                value = numbers[0] if value is int else numbers
            row[name] = axis.show(value)
        try:
            self._suite.build(self._suite.parse_row(row))
        except UsageError:
            return None
        return self._suite.format_case_id(row)

    def _compute_cost(self, case_id: str) -> float:
        point = self.to_point(case_id)
        words = len(split_id(case_id)[1]) + len(list(self._simplify_words(point)))
        return WORD_COST * words + sum(
            log2(1 + value) for (_, index), value in point.items() if index is not None
        )

    def list_simpler_cases(
        self, case_id: str, earlier_reductions: Iterable[Point]
    ) -> dict[str, Point]:
        """Each simpler case with its reduction, the simplest first.

        Reductions that worked alone often work together, so `earlier_reductions` are combined too.
        """
        point = self.to_point(case_id)
        reduction_by_case = {
            case: reduction
            for reduction in self._generate_reductions(point)
            if (case := self.format_case_id(point | reduction))
        }
        all_reductions = [
            reduction_by_case[case] for case in sorted(reduction_by_case, key=self.cost)
        ]
        for reductions in (earlier_reductions, all_reductions):
            combined: Point = {}
            best = case_id
            for reduction in reductions:
                case = (
                    None
                    if reduction.keys() <= combined.keys()
                    else self.format_case_id(point | reduction | combined)
                )
                if case and self.cost(case) < self.cost(best):
                    best, combined = case, reduction | combined
                    reduction_by_case[case] = combined
        ranked = sorted(reduction_by_case, key=self.cost)
        return {
            case: reduction_by_case[case] for case in ranked if self.cost(case) < self.cost(case_id)
        }

    def _generate_reductions(self, point: Point) -> Iterator[Point]:
        resets = [_flatten_value(*default) for default in self._defaults.items()]
        words = [reduction for reduction in resets if point | reduction != point]
        words += self._simplify_words(point)
        # Some axes can only change together: `memory` and `pad`, or both ends of `same`.
        for group in (*combinations(words, 1), *combinations(words, 2), words):
            yield {key: value for reduction in group for key, value in reduction.items()}
        for dimension in () if self._has_fixed_numbers else range(3):
            yield from self._reduce_numbers(
                {key: value for key, value in point.items() if key[1] == dimension and value}
            )

    def _simplify_words(self, point: Point) -> Iterator[Point]:
        for key, value in point.items():
            if isinstance(value, Format):
                names = f"rgba.{value.data_type}", f"{value.order}.unorm_int8", SIMPLEST_FORMAT.name
                simpler_formats = dict.fromkeys(FORMATS.get(name, value) for name in names)
                yield from ({key: format} for format in simpler_formats if format is not value)
            elif isinstance(value, ImageType) and value.name != "2d":
                yield {key: IMAGE_TYPES["2d"]}
            elif key == ("host", None) and value != "pageable":
                yield {key: "pageable"}

    def _reduce_numbers(self, numbers: Point) -> Iterator[Point]:
        """Numbers of one dimension decrease together, so a region stays at its image's edge."""
        required = [key for key in numbers if key[0] in self._suite.required]
        groups = [*combinations(numbers, 1), *combinations(numbers, 2)]
        groups += [group for size in range(3, 6) for group in combinations(required, size)]
        for group in groups:
            minimum = min(numbers[key] for key in group)
            targets = (
                _list_smaller_numbers(minimum)
                if len(group) == 1
                else {0, 1, minimum // 2, minimum - 1}
            )
            for target in sorted(targets - {minimum}):
                yield {key: numbers[key] - minimum + target for key in group}
