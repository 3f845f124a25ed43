"""Joins the results of a repeated case, in space that does not grow with its attempts."""

from collections.abc import Hashable

from msgspec.structs import replace

from clperf.model.results import Result


def join_attempts(earlier: Result, later: Result) -> Result:
    """Each distinct failure is kept with its own count, so that a known one hides no other."""
    attempt_count = (earlier.attempt_count or 1) + (later.attempt_count or 1)
    distinct: dict[Hashable, Result] = {}
    for result in (*earlier.failures, *later.failures):
        key = result.failure and result.failure.without_intermittence().signature
        count = (result.failure_count or 1) + (
            distinct[key].failure_count if key in distinct else 0
        )
        distinct[key] = replace(
            distinct.get(key, result),
            attempt_count=attempt_count,
            failure_count=count,
            other_failures=(),
        )
    first, *others = sorted(distinct.values(), key=lambda r: -r.failure_count) or [earlier]
    return replace(
        first,
        bytes_verified=earlier.bytes_verified + later.bytes_verified,
        notes=tuple(sorted({*earlier.notes, *later.notes})),
        attempt_count=attempt_count,
        other_failures=tuple(others),
    )
