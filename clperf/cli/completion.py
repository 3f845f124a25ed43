"""Completions of selectors and profiles. Every command imports this, so its imports are lazy."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from clperf.model.errors import UsageError
from clperf.model.options import PROFILES

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from clperf.suites.axes import Axis
    from clperf.suites.suite import Suite


def complete_profile(_: object, __: object, incomplete: str) -> list[str]:
    return [profile for profile in PROFILES if profile.startswith(incomplete.lower())]


def _iter_axis_values(suite: "Suite", axis: "Axis") -> Iterator[str]:
    """For a numeric axis, its bounds and the values that the full profile times."""
    from clperf.model.formats import ORDERS, TYPES
    from clperf.model.geometry import IMAGE_TYPES
    from clperf.suites.selectors import NON_DEFAULT, accepts_non_default, is_family
    from clperf.suites.suite import Plan

    for word in axis.values.replace(",", " ").split():
        with suppress(UsageError):
            yield axis.parse_value(word)[1]
    yield from (name for name in (*ORDERS, *IMAGE_TYPES) if is_family(axis.name, name))
    if axis.name == "format":
        yield from TYPES
    yield from axis.named_values
    if accepts_non_default(axis):
        yield NON_DEFAULT
    yield from (row[axis.name] for row in suite.timed(Plan("full", "")) if axis.name in row)


def complete_selector(_: object, __: object, incomplete: str) -> "list[CompletionItem[str]]":
    """Completes the suite name, the axis name or the value with which `incomplete` ends."""
    from click.shell_completion import CompletionItem

    from clperf.model.ids import split_id
    from clperf.suites import SUITES, list_suites

    name, separator, assignments = incomplete.lower().partition(":")
    suites = [SUITES[name]] if name in SUITES else list_suites(name.removesuffix("*"))
    axis_name, equals, value = assignments.rpartition(",")[2].partition("=")
    if not separator:
        last_word, words = name, [f"{suite.name}:" for suite in suites]
    elif not equals:
        last_word, assigned = axis_name, split_id(incomplete.lower())[1]
        words = [f"{key}=" for suite in suites for key in suite.axis if not assigned.get(key)]
    else:
        last_word = re.split(r"\+|\.\.", value)[-1]  # Of a list or a range.
        words = [
            word
            for suite in suites
            if axis_name in suite.axis
            for word in _iter_axis_values(suite, suite.axis[axis_name])
        ]
    prefix = incomplete[: len(incomplete) - len(last_word)]
    matches = (word for word in dict.fromkeys(words) if word.lower().startswith(last_word))
    return [CompletionItem(prefix + word, is_extensible=True) for word in matches]
