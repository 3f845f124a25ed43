"""A suite is a name, its axes, a function from their values to a program, and its rows."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from clperf._ext.regions import Choices
from clperf.model.errors import UsageError, make_unknown_name_error
from clperf.model.program import Program
from clperf.suites.axes import Axis

Row = dict[
    str, str
]  # Axes as IDs spell them. Keys that start with "_" are arguments of `Suite.add_region`.
Values = dict[str, Any]


class Plan(Choices):
    """A profile, and choices that depend only on a seed."""

    def __init__(self, profile: str, seed: str) -> None:
        super().__init__(seed)
        self.profile = profile

    def select_by_profile[T](self, quick: T, default: T, full: T) -> T:
        return {"quick": quick, "default": default, "full": full}[self.profile]


Rows = Callable[[Plan], Iterable[Row]]


def plan_no_rows(plan: Plan) -> Iterable[Row]:
    return ()


@dataclass(frozen=True, eq=False)
class Suite:
    name: str
    summary: str
    axes: tuple[Axis, ...]
    build: Callable[[Values], Program]  # Raises UsageError for values that OpenCL forbids.
    timed: Rows = plan_no_rows
    checked: Rows = plan_no_rows
    # Adds the origins and the region that a row lacks.
    add_region: Callable[[Row, Plan], Row] = lambda row, plan: row
    uses_driver: bool = True  # False for clperf's own loops, which serve as controls.
    uses_peer: bool = False  # Its cases also use a second device of the platform.
    # Its calls may damage a driver's state, so a process that has run it runs no other class.
    isolation_class: Literal["sequence", "invalid"] | None = None
    # Cases whose IDs agree up to this axis use the same allocations, so one worker should run them.
    first_region_axis: str | None = None
    # Likewise for rows with equal keys, which use the same kernel.
    get_kernel_key: Callable[[Row], Hashable] | None = None
    version: int = (
        2  # Raise it when a change to the program or its timing makes old times incomparable.
    )
    # Rows that no profile plans. Their IDs stay valid, since stored files may list them.
    is_excluded: Callable[[Row], bool] = lambda row: False

    @cached_property
    def axis(self) -> dict[str, Axis]:
        return {axis.name: axis for axis in self.axes}

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(axis.name for axis in self.axes if axis.default is None)

    @cached_property
    def defaults(self) -> Row:
        return {axis.name: axis.default for axis in self.axes if axis.default is not None}

    @cached_property
    def _default_values(self) -> Values:
        return {name: self.axis[name].parse_value(text)[0] for name, text in self.defaults.items()}

    @cached_property
    def _fields_by_names(self) -> dict[tuple[str, ...], list[tuple[str, str, str | None]]]:
        """For a row's keys, the name, the `name=` prefix and the default of each of their axes.
        A plan's rows have few distinct sets of keys, and each has few of the axes."""
        return {}

    def get_axis(self, name: str) -> Axis:
        if name not in self.axis:
            raise make_unknown_name_error(f"{self.name} axis", name, self.axis)
        return self.axis[name]

    def parse_row(self, row: Row) -> Values:
        axis = self.axis
        return self._default_values | {
            name: axis[name].parse_value(text)[0] for name, text in row.items() if name in axis
        }

    def get_allocation_key(self, case_id: str) -> str:
        axis = self.first_region_axis
        return case_id.partition(f",{axis}=")[0] if axis else case_id

    def format_case_id(self, row: Row) -> str:
        names = tuple(row)
        if (fields := self._fields_by_names.get(names)) is None:
            fields = self._fields_by_names[names] = [
                (axis.name, f"{axis.name}=", axis.default) for axis in self.axes if axis.name in row
            ]
        assignments = [
            prefix + text for name, prefix, default in fields if (text := row[name]) != default
        ]
        return f"{self.name}:{','.join(assignments)}"


def require_valid(condition: object, message: str) -> None:
    if not condition:
        raise UsageError(message)
