"""Joins to a command's defect the failures that it causes in the suites that test other things."""

from collections.abc import Hashable, Sequence

from clperf.model.failure_codes import FailureCode
from clperf.model.ids import split_id
from clperf.model.verdict import Finding
from clperf.suites.features import is_invalid_call, is_leak_case, is_sequence
from clperf.suites.selectors import NON_DEFAULT
from clperf.verdict.clusters import Cluster, Condition
from clperf.verdict.symptoms import get_failure, get_faulty_function, has_arbitrary_function


def merge_clusters(parts: Sequence[Cluster]) -> Cluster:
    return Cluster(
        [finding for part in parts for finding in part.findings],
        tuple(sorted({selector for part in parts for selector in part.selectors})),
        parts[0].conditions,
        sum(part.passed_count for part in parts),
    )


def is_incidental(finding: Finding) -> bool:
    """Whether a valid command failed in a case that tests something else."""
    result, failure = finding.result, get_failure(finding)
    if failure is None or failure.code == FailureCode.LEAK:
        return False
    if is_invalid_call(result.id):
        return result.status == "error" or failure.code == FailureCode.UPLOAD_OR_READBACK
    return is_sequence(result.id) or is_leak_case(result.id)


def _list_failure_keys(cluster: Cluster) -> tuple[set[Hashable], set[str]]:
    """Its failures without their functions, and the functions that are known."""
    keys: set[Hashable] = set()
    functions: set[str] = set()
    for finding in cluster.findings:
        failure = get_failure(finding)
        keys.add(failure and (failure.code, failure.error, finding.waiver))
        function = get_faulty_function(finding.result)
        if function and not has_arbitrary_function(finding.result):
            functions.add(function)
    return keys, functions


def _has_condition(case_id: str, conditions: frozenset[Condition]) -> bool:
    row = split_id(case_id)[1]
    own = {("image", row.get("kind")), ("memory", row.get("memory"))}
    return not conditions.isdisjoint(own | {("sub", NON_DEFAULT)} if "sub_buffers" in row else own)


def attach_incidental_clusters(clusters: list[Cluster]) -> list[Cluster]:
    """A defect of one command also fails the sequences, invalid calls and leak cases that use it.
    Those join it if they fail in its way and its functions, and each has one of its conditions."""
    direct = [[cluster] for cluster in clusters if not is_incidental(cluster.findings[0])]
    incidental = [cluster for cluster in clusters if is_incidental(cluster.findings[0])]
    if not incidental:
        return clusters
    owners = [(parts, *_list_failure_keys(parts[0])) for parts in direct if parts[0].conditions]
    for cluster in incidental:
        keys, functions = _list_failure_keys(cluster)
        for parts, owner_keys, owner_functions in owners:
            if (functions and functions <= owner_functions and keys <= owner_keys) and all(
                _has_condition(item.result.id, parts[0].conditions) for item in cluster.findings
            ):
                parts.append(cluster)
                break
        else:
            direct.append([cluster])
    return list(map(merge_clusters, direct))
