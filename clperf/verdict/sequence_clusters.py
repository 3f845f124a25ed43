"""Divides the findings of sequences that have one symptom into clusters, by their features.

A sequence with a defect's features fails only sometimes, and one without them never does. So a
selector names features that are on, and none that is off. Even a shrunk case may have more features
than its defect needs, since a feature also changes which objects and commands are drawn.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

from clperf.model.results import Result
from clperf.model.verdict import Finding
from clperf.verdict.clusters import Cluster
from clperf.verdict.induction import MIN_SAMPLE_COUNT, SampleCounter, find_conjunctions
from clperf.verdict.sequence_traits import SequenceIndex, Traits, get_traits
from clperf.verdict.symptoms import get_faulty_function, is_delayed_crash, is_in_call
from clperf.verdict.traits import Trait, TraitIndex, format_selector

PREFIX = "sequence"
# With fewer failures, the function that they hit may be chance.
MIN_FAILURE_COUNT = 3
# Fewer failures often share a feature by chance, since each is on in about half the sequences.
MIN_FEATURE_EVIDENCE = 8
PAIR_ALPHA = 5e-4  # 5% in all, over about 100 pairs of features.
_THREADS = Trait("threads", "yes")  # The call in flight is then that of any thread.
# Either lets commands overlap, so a dropped dependency shows with both.
_CONCURRENCY = frozenset({Trait("multi_queue", "yes"), Trait("out_of_order", "yes")})


def _select_features(traits: Traits) -> Traits:
    return frozenset(trait for trait in traits if trait.value == "yes")


def _get_shared_traits(findings: Iterable[Finding]) -> Traits:
    return frozenset.intersection(*(get_traits(finding.result.id) for finding in findings))


@dataclass(eq=False)
class _Group:
    findings: list[Finding]
    alternatives: list[Traits]  # Every finding has all the traits of one of them.
    functions: set[str | None]  # Empty where the failures locate nothing.
    evidence_count: int  # The failures that `functions` come from.

    @property
    def features(self) -> Traits:
        return _select_features(self.alternatives[0])

    @property
    def needs_only_choice(self) -> bool:
        """Whether it has no feature, and was seen with one image kind or SVM memory alone."""
        return not self.features and len(self.alternatives[0]) > 1

    def has_common_features(self, other: "_Group", feature_count: int = 1) -> bool:
        first, second = (
            _select_features(frozenset().union(*group.alternatives)) for group in (self, other)
        )
        is_concurrent = bool(first & _CONCURRENCY and second & _CONCURRENCY)
        return len(first & second - _CONCURRENCY) + is_concurrent >= feature_count

    def may_fail_as(self, result: Result) -> bool:
        """A defect that has always failed in one function does not explain a failure in another."""
        function = get_faulty_function(result)
        if not is_in_call(result) or is_delayed_crash(result) or function in self.functions:
            return True
        is_varying = len(self.functions) > 1 and bool(self.features)
        return is_varying or None in (function, *self.functions)

    def merge_group(self, other: "_Group") -> None:
        self.findings += other.findings
        self.functions |= other.functions
        self.evidence_count += other.evidence_count
        for traits in other.alternatives:
            for position, own in enumerate(self.alternatives):
                if _select_features(own) <= traits:
                    self.alternatives[position] = own & traits
                    break
            else:
                self.alternatives.append(traits)


def _is_special_case(known: _Group, other: _Group) -> bool:
    """Whether `other` is the defect of `known`, with further features that it does not need."""
    if not known.features <= other.features:
        return False
    if known.needs_only_choice and known.functions and not is_in_call(known.findings[0].result):
        has_choice = known.alternatives[0] <= other.alternatives[0]
        has_function = bool(known.functions & other.functions)
        return has_choice and has_function if other.features else has_choice or has_function
    if known.functions & other.functions or not (known.functions or other.features):
        return True
    if not is_in_call(known.findings[0].result):
        return bool(known.features)
    if known.findings[0].result.status == "error" and known.needs_only_choice:
        return known.alternatives == other.alternatives  # Commands share their validation.
    # A driver's thread fails during any call, and a damaged object in any call that uses it.
    if None in known.functions and other.evidence_count < MIN_FAILURE_COUNT:
        return True
    return bool(known.features) and (known.features == other.features or None in other.functions)


def _is_alternative(known: _Group, other: _Group) -> bool:
    """Whether one defect shows under the features of both, of which neither implies the other."""
    shared_functions = known.functions & other.functions
    if is_in_call(known.findings[0].result):
        if _THREADS in known.features & other.features:
            return True
        if shared_functions:
            return shared_functions != {None} or known.has_common_features(other)
        return max(len(known.functions), len(other.functions)) > 1 and known.has_common_features(
            other, 2
        )
    is_located = all(group.functions and group.evidence_count > 1 for group in (known, other))
    return known.has_common_features(other) and bool(shared_functions or not is_located)


def _join_groups(groups: Iterable[_Group]) -> list[_Group]:
    joined = sorted(groups, key=lambda group: (len(group.features), -len(group.findings)))
    for is_same_defect in (_is_special_case, _is_alternative):
        while _join_one_pair(joined, is_same_defect):
            pass
    return joined


def _join_one_pair(groups: list[_Group], is_same_defect: Callable[[_Group, _Group], bool]) -> bool:
    for position, known in enumerate(groups):
        for other in groups[position + 1 :]:
            if is_same_defect(known, other):
                known.merge_group(other)
                groups.remove(other)
                return True
    return False


def _group_shrunk_findings(findings: list[Finding]) -> tuple[list[_Group], list[Finding]]:
    """The groups that have a shrunk case, and the findings that belong to none."""
    remaining = {id(finding): finding for finding in findings}
    by_id = {finding.result.id: finding for finding in findings}
    shrunk = []
    for finding in findings:
        if original_id := finding.result.shrunk_from:
            pair = finding, by_id.get(original_id, finding)
            if members := [item for item in pair if remaining.pop(id(item), None)]:
                function = get_faulty_function(finding.result)
                shrunk.append(_Group(members, [_get_shared_traits(members)], {function}, 1))
    groups, unexplained = _join_groups(shrunk), []
    for finding in remaining.values():
        single = _Group([finding], [get_traits(finding.result.id)], set(), 0)
        if group := _find_explanation(groups, single):
            group.merge_group(single)
        else:
            unexplained.append(finding)
    return groups, unexplained


def _find_explanation(groups: list[_Group], single: _Group) -> _Group | None:
    """The group whose shrunk cases are most like the one failure of `single`."""
    result, function = single.findings[0].result, get_faulty_function(single.findings[0].result)

    def get_likeness(group: _Group) -> tuple[bool, bool, bool, int]:
        sizes = [
            len(features)
            for features in map(_select_features, group.alternatives)
            if features <= single.features
        ]
        is_match = any(map(single.alternatives[0].issuperset, group.alternatives))
        return is_match, bool(sizes), function in group.functions, max(sizes, default=0)

    for group in sorted(groups, key=get_likeness, reverse=True):
        is_match, has_features, has_function, _ = get_likeness(group)
        if is_delayed_crash(result):  # It never widens a selector.
            is_member = has_features
        elif _THREADS in group.features & single.features:
            is_member = True
        elif is_in_call(result):
            is_member = bool(has_function and function) or (
                has_features and group.may_fail_as(result)
            )
        elif group.needs_only_choice:
            is_member = is_match
        else:
            is_member = has_features or group.has_common_features(single)
        if is_member:
            return group
    return None


def _find_alternatives(findings: list[Finding], passes: SequenceIndex) -> list[Traits]:
    """The traits that `findings` share, or those of two parts that each share a feature."""
    cases, shared = [get_traits(item.result.id) for item in findings], _get_shared_traits(findings)
    if _select_features(shared):
        return [shared]
    case_count = passes.select_any([shared]).bit_count() + len(cases)
    pairs = combinations(sorted(_select_features(frozenset().union(*cases))), 2)
    shares = {
        pair: (passes.select_any(shared | {trait} for trait in pair).bit_count() + len(cases))
        / case_count
        for pair in pairs
        if not any(traits.isdisjoint(pair) for traits in cases)
    }
    best = min(shares, key=shares.__getitem__, default=None)
    if best and shares[best] ** len(cases) < PAIR_ALPHA:
        return [shared | {feature} for feature in best]
    return [shared]


def _induce_groups(findings: list[Finding], passes: SequenceIndex) -> Iterator[_Group]:
    index: TraitIndex = defaultdict(int)
    for position, finding in enumerate(findings):
        for trait in sorted(get_traits(finding.result.id)):
            index[trait] |= 1 << position
    for trait in index:
        index[trait] |= passes.traits.get(trait, 0) << len(findings)
    failed, passed = (1 << len(findings)) - 1, passes.all_cases << len(findings)
    is_intermittent = all(finding.result.is_intermittent for finding in findings)
    counter = SampleCounter(failed, 1 if is_intermittent else MIN_SAMPLE_COUNT)
    for conjunction in find_conjunctions(index, failed, passed, counter):
        members = [f for position, f in enumerate(findings) if conjunction.failures >> position & 1]
        alternatives = _find_alternatives(members, passes)
        functions = {get_faulty_function(f.result) for f in members if is_in_call(f.result)}
        yield _Group(members, alternatives, functions, len(members))


def _attach_findings(groups: list[_Group], findings: Iterable[Finding]) -> list[Finding]:
    """Returns those that no group explains. The others widen no selector."""
    unexplained: list[Finding] = []
    for finding in findings:
        traits = get_traits(finding.result.id)
        owners = (
            group.findings
            for group in groups
            if any(map(traits.issuperset, group.alternatives)) and group.may_fail_as(finding.result)
        )
        next(owners, unexplained).append(finding)
    return unexplained


def _group_by_induction(findings: list[Finding], passes: SequenceIndex) -> list[_Group]:
    """The most certain findings come first: those in a function that fails often. A call that
    fails intermittently may have another cause, so it widens no selector."""
    by_function: dict[str | None, list[Finding]] = defaultdict(list)
    races: list[Finding] = []
    for finding in findings:
        if not is_in_call(finding.result):
            by_function[None].append(finding)
        elif finding.result.is_intermittent:
            races.append(finding)
        else:
            by_function[get_faulty_function(finding.result)].append(finding)
    groups, rare = list[_Group](), list[Finding]()
    for members in by_function.values():
        if len(members) < MIN_FAILURE_COUNT:
            rare += members
        else:
            groups += _induce_groups(members, passes)
    groups = _join_groups(groups)
    groups = _join_groups([*groups, *_induce_groups(_attach_findings(groups, rare), passes)])
    if races := _attach_findings(groups, races):
        groups.append(_Group(races, [_get_shared_traits(races)], set(), 0))
    return groups


def _generalize_alternatives(alternatives: list[Traits]) -> set[Traits]:
    """Alternatives with a common feature become one, the most common feature first."""
    if not all(map(_select_features, alternatives)):
        return {frozenset.intersection(*alternatives)}
    general = set()
    while alternatives:
        counts = Counter(trait for traits in alternatives for trait in _select_features(traits))
        feature = max(sorted(counts), key=counts.__getitem__)
        general.add(frozenset.intersection(*(t for t in alternatives if feature in t)))
        alternatives = [traits for traits in alternatives if feature not in traits]
    return general


def cluster_sequences(findings: list[Finding], passes: SequenceIndex) -> Iterator[Cluster]:
    groups, unexplained = _group_shrunk_findings(findings)
    for group in groups + _group_by_induction(unexplained, passes):
        alternatives = _generalize_alternatives(group.alternatives)
        if len(group.findings) < MIN_FEATURE_EVIDENCE and all(
            item.result.is_intermittent and not item.result.shrunk_from for item in group.findings
        ):
            alternatives = {frozenset()}  # The race fails other sequences in the next run.
        yield Cluster(
            group.findings,
            tuple(sorted(format_selector(PREFIX, traits) for traits in alternatives)),
            frozenset(),
            passes.select_any(alternatives).bit_count(),
        )
