"""Lays out drafted waivers as TOML 1.0, whose inline tables break lines only inside arrays."""

import datetime
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from clperf.suites.value_lists import merge_selectors, split_long_selector

MAX_LINE_LENGTH = 120
_ENTRY_INDENT, _NESTED_INDENT, _VALUE_INDENT = " " * 2, " " * 4, " " * 6
_LEGEND = "  # Seen in N of the M cases that match."
_SCALAR_KEYS = ("finding", "qualifier", "cause")
_NEXT_KEY_LENGTH = len(" function = [")
_MAX_SELECTOR_LENGTH = MAX_LINE_LENGTH - len(f'{_VALUE_INDENT}""] }},')

Keys = dict[str, Sequence[str]]  # The keys of a waiver, and their values.


class Entry(NamedTuple):
    """An element of `defects`."""

    keys: Keys  # Without "select".
    selectors: Sequence[str]
    comment: str = ""


def _quote_text(text: str) -> str:
    # A JSON string is a TOML string, but TOML bans DEL too, and terminals obey the C1 controls.
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in escaped)


def _format_values(values: Sequence[str]) -> str:
    text = ", ".join(map(_quote_text, values))
    return text if len(values) == 1 else f"[{text}]"


def _wrap_values(values: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for value in map(_quote_text, values):
        if lines and len(lines[-1]) + len(value) + _NEXT_KEY_LENGTH < MAX_LINE_LENGTH:
            lines[-1] += f" {value},"
        else:
            lines.append(f"{_VALUE_INDENT}{value},")
    return lines


def _wrap_selectors(selectors: Iterable[str]) -> list[str]:
    return _wrap_values(
        part for text in selectors for part in split_long_selector(text, _MAX_SELECTOR_LENGTH)
    )


def measure_selectors(selectors: Sequence[str]) -> tuple[int, int]:
    """Their line count and length in a draft, where a split selector repeats its other axes."""
    lines = _wrap_selectors(merge_selectors(selectors))
    return len(lines), sum(map(len, lines))


def _format_keys(keys: Keys, indent: str) -> list[str]:
    """The lines that open an inline table. The last has space for another key."""
    lines = [f"{indent}{{"]
    for key in sorted(keys, key=lambda key: key not in _SCALAR_KEYS):
        line = f"{lines[-1]} {key} = {_format_values(keys[key])},"
        if key in _SCALAR_KEYS or len(line) + _NEXT_KEY_LENGTH <= MAX_LINE_LENGTH:
            lines[-1] = line
        else:
            lines[-1] += f" {key} = ["
            lines += _wrap_values(keys[key])
            lines[-1] = f"{lines[-1][:-1]}],"
    return lines


def _format_entry(entry: Entry, indent: str = _ENTRY_INDENT) -> list[str]:
    *head, line = _format_keys(entry.keys, indent)
    comment = entry.comment and f"  # {entry.comment}"
    whole = f"{line} select = {_format_values(entry.selectors)} }},{comment}"
    if len(whole) <= MAX_LINE_LENGTH:
        return [*head, whole]
    first = f"{line} select = ["
    *lines, last = _wrap_selectors(entry.selectors)
    last = f"{last[:-1]}] }},"
    if lines and len(first + lines[0].lstrip() + comment) <= MAX_LINE_LENGTH:
        first += lines.pop(0).lstrip()
    if len(first + comment) <= MAX_LINE_LENGTH or len(first) < len(last):
        return [*head, first + comment, *lines, last]
    return [*head, first, *lines, last + comment]


def _format_group(entries: Sequence[Entry]) -> list[str]:
    """`entries` have equal keys. An enclosing entry gives them once, if that saves lines."""
    nested = _format_keys(entries[0].keys, _ENTRY_INDENT)
    nested[-1] += " defects = ["
    for entry in entries:
        nested += _format_entry(entry._replace(keys={}), _NESTED_INDENT)
    flat = [line for entry in entries for line in _format_entry(entry)]
    return min(flat, [*nested, f"{_ENTRY_INDENT}] }},"], key=len)


def _iter_defect_lines(defects: Sequence[Sequence[Entry]]) -> Iterator[str]:
    """The entries of a defect that has several stay adjacent."""
    groups: dict[Hashable, list[Entry]] = defaultdict(list)
    for index, entries in enumerate(defects):
        for position, entry in enumerate(entries):
            keys = tuple((key, *values) for key, values in entry.keys.items())
            groups[keys if len(entries) == 1 else (index, position)].append(entry)
    for group in groups.values():
        yield from _format_group(group)


def format_waiver(
    defects: Sequence[Sequence[Entry]], device: str, reason: str, expires: datetime.date
) -> str:
    has_counts = any(entry.comment for entries in defects for entry in entries)
    lines = [
        "\n[[waiver]]",
        f"reason = {_quote_text(reason)}",
        f"expires = {expires}",
        f"device = {_quote_text(device)}",
        "defects = [" + (_LEGEND if has_counts else ""),
        *_iter_defect_lines(defects),
        "]\n",
    ]
    return "\n".join(lines)
