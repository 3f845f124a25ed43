"""Lists (`size=3KiB+5MiB`) and ranges (`size=1MiB..64MiB`) in selectors. Neither needs quoting in a
shell. Such a selector stands for one selector for each combination of its values."""

import math
from collections.abc import Hashable, Sequence
from itertools import product

from clperf.model.errors import UsageError
from clperf.model.ids import join_id, split_id, split_selector
from clperf.model.units import parse_size

LIST_SEPARATOR, RANGE_SEPARATOR = "+", ".."
MAX_COMBINATIONS = 4096


def _expand_range(text: str) -> list[str]:
    """Doublings of the first number, up to the second."""
    first, separator, last = text.partition(RANGE_SEPARATOR)
    if not separator:
        return [text]
    start, stop = parse_size(first), parse_size(last)
    if not 0 < start <= stop:
        raise UsageError("a range doubles its first number, which must be from 1 to the second")
    return [str(start << shift) for shift in range((stop // start).bit_length())]


def _list_values(axis: str, text: str) -> list[str]:
    try:
        if not all(items := text.split(LIST_SEPARATOR)):
            raise UsageError("the list has an empty value")
        return list(dict.fromkeys(value for item in items for value in _expand_range(item)))
    except UsageError as error:
        raise UsageError(f"{axis[:80]}={text[:80]}: {error}") from None


def expand_lists(text: str) -> list[str]:
    """Selectors that have one value for each axis. The last axis varies fastest."""
    if LIST_SEPARATOR not in text and RANGE_SEPARATOR not in text:
        return [text]
    name, axes = split_selector(text)
    lists = [_list_values(axis, values) for axis, values in axes.items()]
    if math.prod(map(len, lists)) > MAX_COMBINATIONS:
        raise UsageError(f"{text[:80]!r} has more than {MAX_COMBINATIONS:,} combinations of values")
    return [join_id(name, dict(zip(axes, values, strict=True))) for values in product(*lists)]


def merge_selectors(texts: Sequence[str]) -> list[str]:
    """Joins the selectors that differ in one axis into one with a list."""
    for axis in dict.fromkeys(axis for text in texts for axis in split_id(text)[1]):
        groups: dict[Hashable, tuple[str, dict[str, str]]] = {}
        for text in texts:
            name, row = split_id(text)
            key = (name, *(row | {axis: ""}).items()) if axis in row else text
            merged = groups.setdefault(key, (name, row))[1]
            if merged is not row and axis in row:
                merged[axis] += LIST_SEPARATOR + row[axis]
        texts = [join_id(*group) for group in groups.values()]
    return list(texts)


def split_long_selector(text: str, max_length: int) -> list[str]:
    """Halves the longest list until each selector has at most `max_length` characters."""
    name, row = split_id(text)
    axis = max(row, key=lambda axis: len(row[axis]) * (LIST_SEPARATOR in row[axis]), default="")
    values = row.get(axis, "").split(LIST_SEPARATOR)
    if len(text) <= max_length or len(values) == 1:
        return [text]
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    texts = (join_id(name, row | {axis: LIST_SEPARATOR.join(half)}) for half in halves)
    return [part for half in texts for part in split_long_selector(half, max_length)]
