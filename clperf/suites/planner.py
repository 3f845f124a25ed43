"""From selectors to case IDs. It needs no device, so every machine plans alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, compress, filterfalse, repeat
from os import PathLike
from typing import TYPE_CHECKING

from clperf.model.errors import UsageError, make_unknown_name_error
from clperf.model.files import FilePath, read_text
from clperf.model.formats import parse_format_codes
from clperf.model.ids import split_id
from clperf.model.options import DEFAULT_SEED, PROFILES
from clperf.suites import SUITES, selectors
from clperf.suites.image_rows import get_representative
from clperf.suites.regions import REGION_AXES
from clperf.suites.selectors import (
    Constraint,
    MatchKey,
    Pattern,
    build_row_index,
    filter_cases,
    get_family,
    is_family,
)
from clperf.suites.suite import Plan, Row, Suite

if TYPE_CHECKING:  # `clperf list` needs no result type, and they are slow to define.
    from clperf.model.results import Mode

MAX_CASE_FILE_SIZE = 128 << 20


class CaseList(list[str]):
    """IDs that are already known to be valid and canonical."""


class Planner:
    def __init__(self, mode: Mode, profile: str, seed: int) -> None:
        if profile not in PROFILES:
            raise make_unknown_name_error("profile", profile, PROFILES)
        self._mode, self._profile, self._seed = mode, profile, seed
        self._rows: dict[tuple[str, str, str], list[Row]] = {}
        self._indexes: dict[tuple[Hashable, Pattern], dict[MatchKey, list[Row]]] = {}

    def plan_cases(
        self, texts: Sequence[str], listed: Sequence[str] | FilePath | None = None
    ) -> list[str]:
        parsed = [selectors.parse_selectors(text) for text in texts]
        if isinstance(listed, str | PathLike):
            listed = read_cases(listed, self)
        if listed is not None:
            is_planned = isinstance(listed, CaseList) or not listed
            case_ids = list(listed) if is_planned else self.plan_cases(listed)
            if parsed:
                case_ids, unmatched = filter_cases(case_ids, texts)
                if unmatched:
                    raise UsageError(f"{unmatched[0]!r} matches none of the listed cases")
            if not case_ids:
                raise UsageError("the list of cases is empty")
        elif parsed:
            case_ids = [case for variants in parsed for case in self.expand_selectors(variants)]
        else:
            case_ids = []
            for suite in SUITES.values():
                rows = self._generate_profile_rows(suite, self._mode, self._profile)
                case_ids += map(suite.format_case_id, rows)
        return list(dict.fromkeys(case_ids))

    def expand_selectors(self, variants: Sequence[selectors.Selector]) -> list[str]:
        """`variants` are the combinations of one selector's lists. One that has no case is an error
        only if it has a value that gives no case in any other."""
        case_ids: list[str] = []
        used: set[tuple[str, str]] = set()
        errors = []
        for selector in variants:
            assignments = split_id(selector.text)[1].items()
            try:
                case_ids += self._expand_selector(selector)
                used.update(assignments)
            except UsageError as error:
                errors.append((assignments, error))
        for assignments, first_error in errors:
            if not case_ids or not used.issuperset(assignments):
                raise first_error
        return case_ids

    def _expand_selector(self, selector: selectors.Selector) -> list[str]:
        """The profile's cases; where it has none, those of the wider profiles."""
        other: Mode = "check" if self._mode == "run" else "run"
        pools = [(self._mode, self._profile), (self._mode, "full"), (other, "default")]
        errors: list[UsageError] = []
        for mode, profile in pools:
            case_ids = [
                case
                for constraint in selector.constraints.values()
                for case in self._iter_cases(
                    constraint, mode, profile, errors, len(selector.constraints) == 1
                )
            ]
            if case_ids:
                return case_ids
        cause = f": {errors[0]}" if errors else " matches no case"
        raise UsageError(f"{selector.text.strip()!r}{cause}")

    def _make_plan(self, suite: Suite, mode: Mode, profile: str) -> Plan:
        """Timed cases ignore the seed, so that their figures can be followed over time."""
        seed = self._seed if self._mode == "check" else DEFAULT_SEED  # `run` may time a check.
        return Plan(profile, f"{suite.name} {seed if mode == 'check' else ''}")

    def _generate_profile_rows(self, suite: Suite, mode: Mode, profile: str) -> Iterator[Row]:
        plan = self._make_plan(suite, mode, profile)
        rows = (suite.timed if mode == "run" else suite.checked)(plan)
        # Filter after `add_region`, which consumes random numbers that later IDs depend on.
        return filterfalse(suite.is_excluded, map(suite.add_region, rows, repeat(plan)))

    def _get_profile_rows(self, suite: Suite, mode: Mode, profile: str) -> list[Row]:
        key = (suite.name, mode, profile)
        if key not in self._rows:
            self._rows[key] = list(self._generate_profile_rows(suite, mode, profile))
        return self._rows[key]

    def _find_rows(self, constraint: Constraint, mode: Mode, profile: str) -> list[Row]:
        """One axis at a time, so that selectors with a common prefix share their indexes."""
        suite = constraint.suite
        rows = self._get_profile_rows(suite, mode, profile)
        prefix: Hashable = suite.name, mode, profile
        for axis, value in constraint.values.items():
            pattern = ((axis, is_family(axis, value)),)
            if (prefix, pattern) not in self._indexes:
                self._indexes[prefix, pattern] = build_row_index(suite, pattern, rows)
            rows, prefix = self._indexes[prefix, pattern].get((value,), []), (prefix, axis, value)
        return rows

    def _iter_cases(
        self,
        constraint: Constraint,
        mode: Mode,
        profile: str,
        errors: list[UsageError],
        is_only_suite: bool,
    ) -> Iterator[str]:
        suite = constraint.suite
        rows: Iterable[Row]
        if is_only_suite and constraint.is_one_case:
            rows = [constraint.values]
        else:
            if matching := self._find_rows(constraint, mode, profile):
                yield from map(suite.format_case_id, matching)
                return
            rows = self._derive_rows(constraint, mode, profile)
        for row in rows:
            try:
                suite.build(suite.parse_row(row))
            except UsageError as error:
                errors.append(error)
            else:
                yield suite.format_case_id(row)

    def _derive_rows(self, constraint: Constraint, mode: Mode, profile: str) -> Iterator[Row]:
        """The profile's nearest rows, with the given values in place of their own."""
        suite, exact = constraint.suite, {}
        pool, retained = self._get_profile_rows(suite, mode, profile), dict[str, str]()
        for name, value in constraint.values.items():
            for requested in (value, get_family(name, value)):
                candidate = Constraint(suite, retained | {name: requested})
                if nearest := self._find_rows(candidate, mode, profile):
                    pool, retained = nearest, candidate.values
                    break
            if not is_family(name, value):
                exact[name] = value
            elif mode == "run" and not nearest:
                exact[name] = get_representative(name, value)
            elif not nearest:
                return
        if mode == "check":  # Its variants would each repeat the given size, however large.
            options = [len(row.keys() & suite.defaults.keys() - exact.keys()) for row in pool]
            pool = list(compress(pool, map(min(options, default=0).__eq__, options)))
        elif len({"src", "dst"} & constraint.values.keys()) == 1:  # Time a copy into its like.
            shapes = filter(None, map(exact.get, ("src", "dst")))
            exact |= {end: shape for shape in shapes for end in ("src", "dst")}
        plan = self._make_plan(suite, mode, self._profile)
        for row in pool:
            if "image" in row or "src" in row:
                row = {name: value for name, value in row.items() if name not in REGION_AXES}
            yield suite.add_region(row | exact, plan)


def read_cases(path: FilePath, planner: Planner) -> CaseList:
    """IDs or selectors, one a line. Blank lines and # comments are skipped."""
    case_ids = []
    for number, line in enumerate(read_text(path, MAX_CASE_FILE_SIZE).splitlines(), 1):
        if text := line.partition("#")[0].strip():
            try:
                case_ids.append(planner.expand_selectors(selectors.parse_selectors(text)))
            except UsageError as error:
                raise UsageError(f"{path}, line {number}: {error}") from None
    if not case_ids:
        raise UsageError(f"{path}: lists no cases")
    return CaseList(chain.from_iterable(case_ids))


def list_unknown_format_cases(formats: Iterable[str], texts: Sequence[str]) -> list[str]:
    """One case for each unknown format of a device, if the selectors in `texts` match it."""
    cases = [
        SUITES["image.info"].format_case_id({"format": name, "image": "2d.1x1", "query": "format"})
        for name in formats
        if parse_format_codes(name)
    ]
    return filter_cases(cases, texts)[0] if texts and cases else cases


def select_shard(cases: list[str], index: int, count: int) -> list[str]:
    if not 1 <= index <= count:
        raise UsageError(f"shard {index}/{count}: the first number must be from 1 to the second")
    return cases[index - 1 :: count]


def order_for_timing(cases: Sequence[str]) -> list[str]:
    """Latency-bound cases go first, since a long transfer disturbs those that follow it."""

    def is_long(case: str) -> bool:
        name, row = split_id(case)
        try:
            return not SUITES[name].build(SUITES[name].parse_row(row)).is_latency_bound
        except UsageError:  # The worker reports it as unsupported.
            return False

    return sorted(cases, key=is_long)
