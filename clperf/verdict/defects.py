"""Groups findings by the driver defect that explains them."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clperf.model.errors import UsageError
from clperf.model.failure_codes import OBJECT_CODES, FailureCode
from clperf.model.ids import get_suite_name
from clperf.model.results import Result, ResultFile, get_case_key
from clperf.model.verdict import CaseTransition, Defect, Finding
from clperf.suites import SUITES
from clperf.suites.features import is_invalid_call, is_leak_case, is_sequence, list_actions
from clperf.suites.selectors import Matcher
from clperf.verdict.clusters import Cluster, Population
from clperf.verdict.incidental import attach_incidental_clusters, is_incidental, merge_clusters
from clperf.verdict.sequence_clusters import PREFIX, cluster_sequences
from clperf.verdict.sequence_traits import SequenceIndex
from clperf.verdict.symptoms import (
    ADDRESSING_CODES,
    get_failure,
    get_sequence_symptom,
)
from clperf.verdict.validation_rules import get_validation_rule

SPEED_KINDS = ("regression", "below_floor", "lost_zero_copy")
_ADDRESSING = "addressing"
_SHARED_CODES = OBJECT_CODES | {FailureCode.LEAK}  # One such defect shows in several suites.


class _Symptom(NamedTuple):
    """The findings of one cluster have equal symptoms."""

    name: str  # A suite, or the first word of the suites that share the faulty object.
    kind: str
    status: str
    signature: Hashable
    waiver: str | None


def _group_by[T, K](items: Iterable[T], get_key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return groups


def _get_symptom(finding: Finding) -> _Symptom:
    result, name = finding.result, get_suite_name(finding.result.id)
    signature: Hashable = finding.note or result.cause  # An unsupported case has no failure code.
    is_in_object = finding.kind == "lost_coverage" or finding.note == "array_layer_pitch"
    if failure := get_failure(finding):
        failure = failure.without_intermittence()
        is_addressing = failure.code in ADDRESSING_CODES and failure.qualifier is None
        signature = _ADDRESSING if is_addressing else failure.signature
        is_in_object = failure.code in _SHARED_CODES and failure.qualifier is None
        if is_invalid_call(result.id) and failure.code == FailureCode.WRONG_STATUS:
            # The first status is that of the check; a case may break further rules.
            signature = failure.code, failure.error, (failure.subject or "").partition(" ")[0]
    if is_sequence(result.id):  # The suites share most of their commands.
        name, signature = PREFIX, get_sequence_symptom(result) if failure else signature
    elif is_in_object and name in SUITES:
        name = name.partition(".")[0]
    return _Symptom(name, finding.kind, result.status, signature, finding.waiver)


def _get_attributed_function(finding: Finding) -> str | None:
    failure = get_failure(finding)
    is_attributed = failure and failure.code == FailureCode.UPLOAD_OR_READBACK
    return failure.function if failure and is_attributed else None


def _get_certainty(finding: Finding) -> tuple[bool, bool]:
    """An intermittent failure may hit any case, and an unattributed one be any function's."""
    return not finding.result.is_intermittent, _get_attributed_function(finding) is not None


def _make_filter(cluster: Cluster) -> Callable[[str], object]:
    try:
        return Matcher(cluster.selectors)
    except UsageError:  # This release lacks the suite, so its name is the only selector.
        return lambda case_id: True


def _group_by_diagnosis(findings: list[Finding]) -> list[list[Finding]]:
    groups = _group_by(findings, lambda finding: (failure := get_failure(finding)) and failure.code)
    traced = groups.pop(FailureCode.SHIFTED, []) + groups.pop(FailureCode.MISPLACED, [])
    if not traced:
        return list(groups.values())
    # Misplaced bytes are diagnosed as corrupted where they are too few to trace.
    return [traced + groups.pop(FailureCode.CORRUPTED, []), *groups.values()]


def _find_clusters(
    population: Population, symptom: _Symptom, findings: list[Finding]
) -> Iterator[Cluster]:
    failure = get_failure(findings[0])
    family = failure.subject if failure and failure.code == FailureCode.CONVERSION else None
    is_specific = symptom.signature != _ADDRESSING and symptom.status not in ("crash", "timeout")
    for cluster in population.find_clusters(symptom.name, findings, is_specific, family):
        groups = _group_by_diagnosis(cluster.findings)
        # Only a shared condition shows that several diagnoses are of one bug.
        if cluster.conditions or len(groups) == 1:
            yield cluster
        else:
            for members in groups:
                yield from population.find_clusters(symptom.name, members, is_specific)


def _get_validation_key(finding: Finding) -> Hashable:
    return None if is_incidental(finding) else get_validation_rule(finding.result.id)


def _make_exact_cluster(population: Population, findings: list[Finding]) -> Cluster:
    by_suite = _group_by((finding.result.id for finding in findings), get_suite_name)
    selectors = (
        selector
        for name, case_ids in by_suite.items()
        for selector in population.get_row_index(name).list_selectors(case_ids)
    )
    return Cluster(findings, tuple(sorted(selectors)), frozenset(), 0)


def _cluster_symptom(
    population: Population, symptom: _Symptom, findings: list[Finding]
) -> list[Cluster]:
    """A less certain finding joins a cluster whose selectors match it, but never widens one."""
    if symptom.kind in SPEED_KINDS:  # Timed IDs do not depend on the seed.
        case_ids = tuple(sorted({finding.result.id for finding in findings}))
        return [Cluster(findings, case_ids, frozenset(), 0)]
    if is_sequence(findings[0].result.id):
        return list(cluster_sequences(findings, population.get_sequence_index(PREFIX)))
    if is_invalid_call(findings[0].result.id):
        groups = _group_by(findings, _get_validation_key).values()
        return [_make_exact_cluster(population, group) for group in groups]
    clusters: list[Cluster] = []
    for _, members in sorted(_group_by(findings, _get_certainty).items(), reverse=True):
        for cluster in clusters:
            is_selected = _make_filter(cluster)
            functions = {None, _get_attributed_function(cluster.findings[0])}
            unmatched: list[Finding] = []
            for finding in members:
                is_member = _get_attributed_function(finding) in functions
                is_member = is_member and bool(is_selected(finding.result.id))
                (cluster.findings if is_member else unmatched).append(finding)
            members = unmatched
        for group in _group_by(members, _get_attributed_function).values():
            clusters += _find_clusters(population, symptom, group)
    if is_leak_case(findings[0].result.id):
        return [_make_exact_cluster(population, cluster.findings) for cluster in clusters]
    return clusters


def _get_defect_key(cluster: Cluster) -> Hashable:
    """Equal for commands that return one error under one condition, since they share their
    validation, and for queries that are wrong under one condition."""
    finding = cluster.findings[0]
    failure, name = get_failure(finding), get_suite_name(finding.result.id)
    if is_sequence(finding.result.id) or is_invalid_call(finding.result.id):
        return id(cluster)
    if failure and failure.code == FailureCode.API_ERROR:
        if (failure.function or "").startswith("clEnqueue"):
            failure = replace(failure, function=None)
    elif failure and failure.code == FailureCode.QUERY_VALUE and cluster.conditions:
        failure = replace(failure, subject=None)
    else:
        return id(cluster)
    scope = name.partition(".")[0] if cluster.conditions else name
    return scope, cluster.conditions, failure, finding.result.status, finding.waiver


def _cluster_findings(findings: list[Finding], file: ResultFile) -> Iterator[Cluster]:
    for device, members in _group_by(findings, lambda finding: finding.result.device).items():
        population = Population(
            (finding for finding in members if finding.kind not in SPEED_KINDS),
            [item.id for item in file.results if item.status == "pass" and item.device == device],
        )
        clusters = [
            cluster
            for symptom, group in _group_by(members, _get_symptom).items()
            for cluster in _cluster_symptom(population, symptom, group)
        ]
        groups = _group_by(clusters, _get_defect_key).values()
        yield from attach_incidental_clusters(list(map(merge_clusters, groups)))


def count_sequence_defects(failures: Iterable[Result]) -> int:
    """`failures` are of one device."""
    findings = (Finding(kind="failure", result=result, message="") for result in failures)
    groups = _group_by(findings, _get_symptom).values()
    return sum(1 for group in groups for _ in cluster_sequences(group, SequenceIndex(())))


def _make_fixed_finding(result: Result) -> Finding:
    message = result.reason or result.status
    return Finding(kind="failure", result=result, message=message, transition="fixed")


def _iter_fixed_clusters(
    findings: Sequence[Finding], transitions: Sequence[CaseTransition], baseline: ResultFile
) -> Iterator[Cluster]:
    """The baseline's defects that have a fixed case, and no case that still has their symptom."""
    fixed = {
        get_case_key(case.base): case.new.device
        for case in transitions
        if case.transition == "fixed" and case.base and case.new
    }
    if not fixed:
        return
    remaining = _group_by(
        findings, lambda item: (item.result.device, _get_symptom(item)._replace(waiver=None))
    )
    failures = [_make_fixed_finding(result) for result in baseline.results if result.failed]
    for cluster in _cluster_findings(failures, baseline):
        members, devices = [], set()
        for finding in cluster.findings:
            if device := fixed.get(get_case_key(finding.result)):
                members.append(finding)
                devices.add(device)
        is_selected = _make_filter(cluster)
        if members and not any(
            is_selected(finding.result.id)
            for symptom in set(map(_get_symptom, cluster.findings))
            for device in devices
            for finding in remaining.get((device, symptom), ())
        ):
            yield cluster._replace(findings=members)


def list_defects(
    findings: Sequence[Finding],
    transitions: Sequence[CaseTransition],
    results: ResultFile,
    baseline: ResultFile | None,
) -> list[Defect]:
    """Blocking defects come first, and among them failures, the most widespread first."""
    clusters = list(_cluster_findings(list(findings), results))
    base_seconds: dict[str, float] = {}
    if baseline is not None:
        clusters += _iter_fixed_clusters(findings, transitions, baseline)
        if any(finding.kind == "regression" for finding in findings):
            base_seconds = {item.id: item.seconds for item in baseline.results if item.seconds}

    def get_example_order(finding: Finding) -> tuple[float, ...]:
        result, speed_ratio = finding.result, 1.0
        if finding.kind == "regression" and result.seconds:
            speed_ratio = base_seconds.get(result.id, result.seconds) / result.seconds
        is_old, size = finding.transition != "new_failure", result.payload or math.inf
        length = not result.shrunk_from, is_sequence(result.id) and len(list_actions(result.id))
        return is_old, result.is_intermittent, speed_ratio, *length, size, len(result.id)

    defects = [
        Defect(
            findings=tuple(sorted(cluster.findings, key=get_example_order)),
            selectors=cluster.selectors,
            passed_count=cluster.passed_count,
        )
        for cluster in clusters
    ]
    return sorted(
        defects,
        key=lambda defect: (
            not defect.blocks,
            defect.findings[0].kind != "failure",
            -defect.case_count,
        ),
    )
