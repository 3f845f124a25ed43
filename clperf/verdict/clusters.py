"""Divides findings with one signature into clusters, by the traits of their cases."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse, product
from typing import NamedTuple

from clperf.model.formats import FORMATS
from clperf.model.ids import get_suite_name
from clperf.model.verdict import Finding
from clperf.suites import SUITES, list_suites
from clperf.verdict.exact_selectors import RowIndex
from clperf.verdict.induction import (
    MIN_SAMPLE_COUNT,
    Conjunction,
    SampleCounter,
    find_conjunctions,
    unite_matches,
)
from clperf.verdict.sequence_traits import SequenceIndex
from clperf.verdict.traits import (
    CHANNEL_TYPE,
    SUITE,
    CaseSet,
    Trait,
    TraitIndex,
    format_selector,
    index_traits,
    select_cases,
)

_COMMAND_AXES = (SUITE, "op", "mode", "direction", "query")  # They name a command, not a condition.
_IMAGE_COPY = Trait(SUITE, "image.copy")
_EQUIVALENT_AXES = {"src": "image", "dst": "image", CHANNEL_TYPE: "format"}

Condition = tuple[str, str]  # An axis and its value, whichever operand has it.


class Cluster(NamedTuple):
    findings: list[Finding]
    selectors: tuple[str, ...]
    conditions: frozenset[Condition]  # Those of any of its selectors.
    passed_count: int


class _Table(NamedTuple):
    traits: TraitIndex
    passes: CaseSet
    positions: dict[str, int]  # Of the cases with findings, by ID.
    case_count: int


def _normalize_axis(axis: str) -> str:
    return _EQUIVALENT_AXES.get(axis, axis.removeprefix("src_").removeprefix("dst_"))


def _get_conditions(traits: Iterable[Trait]) -> frozenset[Condition]:
    return frozenset(
        (_normalize_axis(axis), value)
        for axis, value, is_default in traits
        if not is_default and axis not in _COMMAND_AXES
    )


def _join_conjunctions(
    conjunctions: list[Conjunction], is_specific: bool
) -> list[list[Conjunction]]:
    """Alternatives are one defect if they share a condition that the others lack, or if they differ
    only in values and have a specific failure code or a condition in common."""
    common = frozenset.intersection(*(_get_conditions(item.traits) for item in conjunctions))
    common_traits = set.intersection(*(set(item.traits) for item in conjunctions))
    components: list[tuple[set[object], list[Conjunction]]] = []
    for conjunction in conjunctions:
        links: set[object] = set(_get_conditions(conjunction.traits) - common)
        if is_specific or common:
            axes = {trait.axis for trait in conjunction.traits if trait not in common_traits}
            axes = set(map(_normalize_axis, axes.difference(_COMMAND_AXES)))
            # Under one value of an option, a bug may spare some formats.
            links.add(frozenset(axes - {"format"} or axes))
        members = [conjunction]
        for component in [component for component in components if component[0] & links]:
            components.remove(component)
            links, members = links | component[0], component[1] + members
        components.append((links, members))
    return [members for _, members in components]


def _get_allocation_key(case_id: str) -> str:
    suite = SUITES.get(get_suite_name(case_id))
    return suite.get_allocation_key(case_id) if suite else case_id


def _select_format_family(index: TraitIndex, family: str) -> CaseSet:
    cases = 0
    for format in FORMATS.values():
        if format.family == family:
            traits = Trait("format", format.order), Trait(CHANNEL_TYPE, format.data_type)
            cases |= select_cases(index, traits)
    return cases


def _rename_for_operand(trait: Trait, operand: str) -> Trait:
    axis = operand if trait.axis == "image" else f"{operand}_{trait.axis}"
    return trait._replace(axis=axis) if axis in SUITES[_IMAGE_COPY.value].axis else trait


def _find_object_conjunctions(
    index: TraitIndex, failures: CaseSet, passes: CaseSet, counter: SampleCounter
) -> list[Conjunction]:
    """Either image of a copy may be the faulty one, and the other's traits mislead. So what the
    commands of one image show is tried on both operands first."""
    copies = index.get(_IMAGE_COPY, 0)
    conjunctions = find_conjunctions(index, failures & ~copies, passes & ~copies, counter)
    unexplained = failures & copies
    for conjunction, operand in product(conjunctions, ("src", "dst")):
        renamed = [_rename_for_operand(trait, operand) for trait in conjunction.traits]
        traits = (_IMAGE_COPY, *(trait for trait in renamed if trait.axis != SUITE))
        matches = select_cases(index, traits)
        if len(traits) > 1 and matches & failures:
            conjunctions.append(Conjunction(traits, matches & unexplained, matches))
            unexplained &= ~matches
    return conjunctions + find_conjunctions(index, unexplained, passes, counter)


class Population:
    """The cases of one device that passed or have a finding. A suite is indexed on first use."""

    def __init__(self, findings: Iterable[Finding], passed_ids: Iterable[str]) -> None:
        self._finding_ids: dict[str, dict[str, None]] = defaultdict(dict)
        self._passed_ids: dict[str, list[str]] = defaultdict(list)
        for finding in findings:
            self._finding_ids[get_suite_name(finding.result.id)][finding.result.id] = None
        prefix, suite_ids = None, list[str]()
        for case_id in passed_ids:
            if not (prefix and case_id.startswith(prefix)):  # Most have their predecessor's suite.
                name = get_suite_name(case_id)
                prefix, suite_ids = f"{name}:", self._passed_ids[name]
            suite_ids.append(case_id)
        self._tables: dict[str, _Table] = {}
        self._row_indexes: dict[str, RowIndex] = {}
        self._sequence_indexes: dict[str, SequenceIndex] = {}

    def _list_passed_ids(self, name: str) -> list[str]:
        """`name` is a suite's, or the first word of several."""
        case_ids: list[str] = []
        for suite, passed_ids in self._passed_ids.items():
            if name in (suite, suite.partition(".")[0]):
                case_ids += filterfalse(self._finding_ids[suite].__contains__, passed_ids)
        return case_ids

    def get_row_index(self, name: str) -> RowIndex:
        if name not in self._row_indexes:
            case_ids = [*self._finding_ids[name], *self._list_passed_ids(name)]
            self._row_indexes[name] = RowIndex(SUITES[name], case_ids)
        return self._row_indexes[name]

    def get_sequence_index(self, name: str) -> SequenceIndex:
        """Of the cases that passed."""
        if name not in self._sequence_indexes:
            self._sequence_indexes[name] = SequenceIndex(self._list_passed_ids(name))
        return self._sequence_indexes[name]

    def _index_suite(self, name: str) -> _Table:
        finding_ids, passed_ids = self._finding_ids[name], self._list_passed_ids(name)
        return _Table(
            index_traits(name, [*finding_ids, *passed_ids]),
            (1 << len(passed_ids)) - 1 << len(finding_ids),
            {case_id: position for position, case_id in enumerate(finding_ids)},
            len(finding_ids) + len(passed_ids),
        )

    def _index_prefix(self, prefix: str) -> _Table:
        index: TraitIndex = defaultdict(int)
        positions: dict[str, int] = {}
        passes = offset = 0
        for suite in list_suites(f"{prefix}."):
            table = self._get_table(suite.name)
            for trait, cases in table.traits.items():
                if not trait.is_default:  # It would exclude the suites that lack its axis.
                    index[trait] |= cases << offset
            passes |= table.passes << offset
            positions |= {key: position + offset for key, position in table.positions.items()}
            offset += table.case_count
        return _Table(index, passes, positions, offset)

    def _get_table(self, name: str, is_prefix: bool = False) -> _Table:
        key = f"{name}:" if is_prefix else name
        if key not in self._tables:
            self._tables[key] = self._index_prefix(name) if is_prefix else self._index_suite(name)
        return self._tables[key]

    def find_clusters(
        self, name: str, findings: Sequence[Finding], is_specific: bool, family: str | None = None
    ) -> list[Cluster]:
        """`name` is the suite of `findings`, or the first word of their suites. `family` is the
        only format family that can have their failure, so that no other's passes are evidence."""
        is_prefix = name != get_suite_name(findings[0].result.id)
        table = self._get_table(name, is_prefix)
        positions = [table.positions[finding.result.id] for finding in findings]
        allocations = {
            _get_allocation_key(finding.result.id): position
            for finding, position in zip(findings, positions, strict=True)
        }
        passes = table.passes & (_select_format_family(table.traits, family) if family else -1)
        # An intermittent failure may hit any case, so the traits of a few are no evidence.
        is_intermittent = all(finding.result.is_intermittent for finding in findings)
        counter = SampleCounter(
            _make_case_set(allocations.values()), 1 if is_intermittent else MIN_SAMPLE_COUNT
        )
        find = _find_object_conjunctions if is_prefix else find_conjunctions
        conjunctions = find(table.traits, _make_case_set(positions), passes, counter)
        clusters = []
        for members in _join_conjunctions(conjunctions, is_specific):
            explained = sum(conjunction.failures for conjunction in members)
            if not explained:
                continue
            digits = f"{explained:0{table.case_count}b}"
            clusters.append(
                Cluster(
                    [
                        finding
                        for finding, position in zip(findings, positions, strict=True)
                        if digits[~position] == "1"
                    ],
                    tuple(sorted({format_selector(name, item.traits) for item in members})),
                    _get_conditions(trait for item in members for trait in item.traits),
                    (unite_matches(members) & passes).bit_count(),
                )
            )
        return clusters


def _make_case_set(positions: Iterable[int]) -> CaseSet:
    members = set(positions)
    bitmap = bytearray(max(members) // 8 + 1)
    for position in members:
        bitmap[position // 8] |= 1 << position % 8
    return int.from_bytes(bitmap, "little")
