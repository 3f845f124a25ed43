"""The line breaking that both languages share."""

from collections.abc import Iterator

from clperf.reproducer.statements import STRING_LITERAL

WIDTH = 100
INDENT = "    "


def _list_breaks(text: str) -> Iterator[tuple[int, int]]:
    """The index and the bracket depth of each space at which a line may end."""
    masked, depth = STRING_LITERAL.sub(lambda match: "_" * len(match[0]), text), 0
    for index, character in enumerate(masked):
        depth += (character in "([{") - (character in ")]}")
        if character == " " and masked[:index].endswith((",", "&&", "||", " and", " or")):
            yield index, depth


def wrap_line(text: str, level: int, min_depth: int = 0) -> list[str]:
    """Breaks within `min_depth` brackets, and between the outermost arguments where it can."""
    breaks = [(index, depth) for index, depth in _list_breaks(text) if depth >= min_depth]
    lines, start, indent = [], 0, INDENT * level
    while len(indent) + len(text) - start > WIDTH:
        remaining = [(index, depth) for index, depth in breaks if index > start]
        fitting = [item for item in remaining if len(indent) + item[0] - start <= WIDTH]
        if not remaining:
            break
        end = max(fitting or remaining[:1], key=lambda item: (-item[1], item[0]))[0]
        lines.append(indent + text[start:end])
        start, indent = end + 1, INDENT * (level + 2)
    return [*lines, indent + text[start:]]
