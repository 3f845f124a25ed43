"""Keeps a bounded sample of results, and counts the others."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain

from msgspec.structs import replace

from clperf.model.results import Result
from clperf.suites.features import get_features, get_variant
from clperf.verdict.symptoms import has_wrong_bytes

# Of results with one key. Defect grouping compares the features of failures and passes.
SAMPLE_SIZE, EXPLAINED_SAMPLE_SIZE = 40, 2


class ResultSample:
    def __init__(self) -> None:
        self._strata: dict[Hashable, list[Result]] = defaultdict(list)

    def add_result(self, result: Result, shrunk_id: str | None = None) -> None:
        """`shrunk_id` is the shrunk case that explains the failure."""
        failure = result.failure
        if failure and has_wrong_bytes(result):
            failure = replace(failure, subject=None)  # An offset, or the name of an object.
        key = get_variant(result.id), result.status, failure or result.cause, result.notes
        stratum = self._strata[key, shrunk_id]
        is_full = len(stratum) >= (EXPLAINED_SAMPLE_SIZE if shrunk_id else SAMPLE_SIZE)
        for index in reversed(range(len(stratum) if is_full else 0)):
            # A waiver for the features of the listed failure must be one for this failure too.
            if not failure or get_features(stratum[index].id) <= get_features(result.id):
                stratum[index] = replace(
                    listed := stratum[index],
                    case_count=listed.case_count + 1,
                    bytes_verified=listed.bytes_verified + result.bytes_verified,
                )
                return
        stratum.append(result)

    def iter_results(self) -> Iterator[Result]:
        """The `case_count` of each includes the omitted results that it stands for."""
        return chain.from_iterable(self._strata.values())
