"""The axes of case IDs: how each value is typed, and how it is spelt in an ID."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, get_args

from clperf.model.errors import UsageError, make_unknown_name_error
from clperf.model.formats import FORMAT_BY_CODES, FORMATS, Format, UnknownFormat, parse_format_codes
from clperf.model.geometry import IMAGE_TYPES, Shape
from clperf.model.objects import MapMode
from clperf.model.units import parse_size, show_size

MAP_MODES = get_args(MapMode)
MAX_SIZE = 1 << 50
MAX_PIXELS = 1 << 44
_NUMBERS = re.compile(r"[0-9]{1,15}+(?:x[0-9]{1,15}+)*+")
_CACHE_SIZE = 4096
_ABBREVIATED_TYPES = {
    **dict.fromkeys(("", "unorm"), "unorm_int"),
    "snorm": "snorm_int",
    **dict.fromkeys(("ui", "uint"), "unsigned_int"),
    **dict.fromkeys(("i", "sint"), "signed_int"),
    **dict.fromkeys(("f", "float"), "float"),
}


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    parse: Callable[[str], Any]
    show: Callable[[Any], str]
    values: str  # What may be typed, for the catalogue.
    default: str | None = None  # None: every ID gives it.
    named_values: Collection[str] = ()  # For shell completion, where `values` does not list them.
    _known: dict[str, tuple[Any, str]] = field(default_factory=dict, repr=False)

    def parse_value(self, text: str) -> tuple[Any, str]:
        """The value and its canonical spelling."""
        if (known := self._known.get(text)) is None:
            try:
                value = self.parse(text)
            except UsageError as error:
                raise UsageError(f"{self.name}={text[:80]}: {error}") from None
            if len(self._known) >= _CACHE_SIZE:
                self._known.clear()
            known = self._known[text] = (value, self.show(value))
        return known


def format_dimensions(numbers: tuple[int, ...] | list[int]) -> str:
    return "x".join(map(str, numbers))


def _parse_numbers(text: str, minimum: int, lengths: range, example: str) -> tuple[int, ...]:
    if (
        not _NUMBERS.fullmatch(text)
        or len(numbers := tuple(map(int, text.split("x")))) not in lengths
    ):
        raise UsageError(f"write it like {example}")
    if min(numbers) < minimum:
        raise UsageError(f"each number must be at least {minimum}")
    return numbers


def make_choice_axis(name: str, *choices: str, required: bool = False) -> Axis:
    """One of a few words; the first is the default."""

    def parse_text(text: str) -> str:
        if text not in choices:
            raise make_unknown_name_error("value", text, choices)
        return text

    return Axis(name, parse_text, str, " ".join(choices), None if required else choices[0])


def make_flag_axis(name: str, default: bool) -> Axis:
    words = make_choice_axis(name, *(("yes", "no") if default else ("no", "yes")))
    return Axis(
        name,
        lambda text: words.parse(text) == "yes",
        lambda value: "yes" if value else "no",
        words.values,
        words.default,
    )


def make_count_axis(name: str, minimum: int, maximum: int) -> Axis:
    def parse_text(text: str) -> int:
        [number] = _parse_numbers(text, minimum, range(1, 2), str(minimum))
        if number > maximum:
            raise UsageError(f"the most is {maximum}")
        return number

    return Axis(name, parse_text, str, f"{minimum} to {maximum}", str(minimum))


def make_size_axis(name: str, default: str | None = None, minimum: int = 0) -> Axis:
    def parse_text(text: str) -> int:
        if not minimum <= (value := parse_size(text)) <= MAX_SIZE:
            raise UsageError(f"it must be from {minimum} to {show_size(MAX_SIZE)}")
        return value

    return Axis(name, parse_text, show_size, "bytes", default)


def make_triple_axis(name: str, minimum: int) -> Axis:
    """An origin (`minimum` 0) or a region (1). Trailing parts may be left out."""

    def parse_text(text: str) -> tuple[int, ...]:
        return (*_parse_numbers(text, minimum, range(1, 4), "8x4x1"), minimum, minimum)[:3]

    return Axis(name, parse_text, format_dimensions, "XxYxZ")


def make_pair_axis(name: str, values: str, default: str | None = None) -> Axis:
    return Axis(
        name,
        lambda text: _parse_numbers(text, 0, range(2, 3), "16x0"),
        format_dimensions,
        values,
        default,
    )


def make_optional_axis(axis: Axis) -> Axis:
    """The axis, or by default `none`."""
    return Axis(
        axis.name,
        lambda text: None if text == "none" else axis.parse(text),
        lambda value: "none" if value is None else axis.show(value),
        f"none, {axis.values}",
        "none",
    )


# By image kind, how many numbers it takes, and an example.
_SHAPE_SYNTAXES = {
    name: (range(kind.rank, kind.rank + 1), f"{name}.{format_dimensions((64, 32, 8)[: kind.rank])}")
    for name, kind in IMAGE_TYPES.items()
}


@lru_cache(64)  # Consecutive rows often have one shape.
def parse_shape(text: str) -> Shape:
    name, _, numbers = text.partition(".")
    if name not in IMAGE_TYPES:
        raise make_unknown_name_error("image kind", name, IMAGE_TYPES)
    image_type = IMAGE_TYPES[name]
    lengths, example = _SHAPE_SYNTAXES[name]
    width, rows, slices = (*_parse_numbers(numbers, 1, lengths, example), 1, 1)[:3]
    if width * rows * slices > MAX_PIXELS:
        raise UsageError(f"the most is {MAX_PIXELS} pixels")
    return Shape(image_type, (width, rows, slices))


def make_shape_axis(name: str) -> Axis:
    return Axis(name, parse_shape, str, "KIND.EXTENT")


def _expand_format_abbreviation(text: str) -> str | None:
    """The format that graphics APIs call `text`, such as rgba8 or r32f. rgba stands for rgba8."""
    match = re.fullmatch(r"([a-z]+)(8|16|32)_?([a-z]*)", f"{text}8" if text.isalpha() else text)
    if not match or match[3] not in _ABBREVIATED_TYPES:
        return None
    order, bits, suffix = match.groups()
    data_type = _ABBREVIATED_TYPES[suffix] + bits
    data_type = {"float16": "half_float", "float32": "float"}.get(data_type, data_type)
    return name if (name := f"{order}.{data_type}") in FORMATS else None


def _parse_format(text: str) -> Format:
    if codes := parse_format_codes(text):
        return FORMAT_BY_CODES.get(codes) or UnknownFormat(codes)
    if text not in FORMATS:
        name = _expand_format_abbreviation(text)
        raise make_unknown_name_error("format", text, [name] if name else FORMATS)
    return FORMATS[text]


def make_access_axis(name: str = "access") -> Axis:
    return make_choice_axis(name, "read_write", "read_only", "write_only")


FORMAT = Axis("format", _parse_format, str, "ORDER.TYPE", named_values=FORMATS)
SIZE = make_size_axis("size", minimum=1)
HOST_SOURCE = make_choice_axis("host", "pageable", "pinned", "readonly", required=True)
HOST_TARGET = make_choice_axis("host", "pageable", "pinned", required=True)
MAP_MODE = make_choice_axis("mode", *MAP_MODES, required=True)
ALIGN = make_count_axis("align", 0, 4095)
BLOCKING = make_flag_axis("blocking", True)
EVENT = make_flag_axis("event", True)
BACKING_ALIGN = make_count_axis("backing_align", 0, 255)
SUB = make_optional_axis(make_size_axis("sub"))
SAME = make_flag_axis("same", False)
CACHE = make_choice_axis("cache", "warm", "cold")
