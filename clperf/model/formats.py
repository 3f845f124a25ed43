"""Image formats: where each channel's bits lie, and what they mean."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple


class Channel(NamedTuple):
    kind: str  # unorm, snorm, uint, sint, half, float or srgb
    component_mask: int  # A bit for each of R, G, B and A that reads this channel.
    shift: int
    bits: int


class _Type(NamedTuple):
    code: int
    kind: str
    size: int  # Bytes a channel, or a pixel if packed.
    bits: int = 0  # Where fewer than the size holds; they are the top ones.
    fields: tuple[tuple[int, int], ...] = ()  # Packed: (shift, bits) in channel order.


# Each order's code, and its channels in memory order. "x" is padding.
ORDERS = {
    "r": (0x10B0, "r"),
    "a": (0x10B1, "a"),
    "rg": (0x10B2, "rg"),
    "ra": (0x10B3, "ra"),
    "rgb": (0x10B4, "rgb"),
    "rgba": (0x10B5, "rgba"),
    "bgra": (0x10B6, "bgra"),
    "argb": (0x10B7, "argb"),
    "abgr": (0x10C3, "abgr"),
    "intensity": (0x10B8, "i"),
    "luminance": (0x10B9, "l"),
    "rx": (0x10BA, "rx"),
    "rgx": (0x10BB, "rgx"),
    "rgbx": (0x10BC, "rgbx"),
    "depth": (0x10BD, "r"),
    "srgb": (0x10BF, "rgb"),
    "srgbx": (0x10C0, "rgbx"),
    "srgba": (0x10C1, "rgba"),
    "sbgra": (0x10C2, "bgra"),
}
TYPES = {
    "unorm_int8": _Type(0x10D2, "unorm", 1),
    "unorm_int16": _Type(0x10D3, "unorm", 2),
    "snorm_int8": _Type(0x10D0, "snorm", 1),
    "snorm_int16": _Type(0x10D1, "snorm", 2),
    "unsigned_int8": _Type(0x10DA, "uint", 1),
    "unsigned_int16": _Type(0x10DB, "uint", 2),
    "unsigned_int32": _Type(0x10DC, "uint", 4),
    "signed_int8": _Type(0x10D7, "sint", 1),
    "signed_int16": _Type(0x10D8, "sint", 2),
    "signed_int32": _Type(0x10D9, "sint", 4),
    "half_float": _Type(0x10DD, "half", 2),
    "float": _Type(0x10DE, "float", 4),
    "unorm_short_565": _Type(0x10D4, "unorm", 2, fields=((11, 5), (5, 6), (0, 5))),
    "unorm_short_555": _Type(0x10D5, "unorm", 2, fields=((10, 5), (5, 5), (0, 5))),
    "unorm_int_101010": _Type(0x10D6, "unorm", 4, fields=((20, 10), (10, 10), (0, 10))),
    "unorm_int_101010_2": _Type(0x10E0, "unorm", 4, fields=((22, 10), (12, 10), (2, 10), (0, 2))),
    "unorm_int_2_101010": _Type(0x10E5, "unorm", 4, fields=((30, 2), (20, 10), (10, 10), (0, 10))),
    "unorm_int10x6": _Type(0x10E1, "unorm", 2, 10),
    "unorm_int12x4": _Type(0x10E9, "unorm", 2, 12),
    "unorm_int14x2": _Type(0x10EA, "unorm", 2, 14),
    "unsigned_int10x6": _Type(0x10E6, "uint", 2, 10),
    "unsigned_int12x4": _Type(0x10E7, "uint", 2, 12),
    "unsigned_int14x2": _Type(0x10E8, "uint", 2, 14),
}
_COMPONENT_MASKS = {"r": 1, "g": 2, "b": 4, "a": 8, "l": 7, "i": 15}

# Zeros, infinities, quiet and signalling NaNs, the denormals' ends, the largest number and ±1.
_FLOAT_SPECIALS = {
    "half": (
        0,
        0x8000,
        0x7C00,
        0xFC00,
        0x7E00,
        0x7C01,
        0xFFFF,
        1,
        0x83FF,
        0x400,
        0x7BFF,
        0x3C00,
        0xBC00,
    ),
    "float": (
        *(0, 0x80000000, 0x7F800000, 0xFF800000, 0x7FC00000, 0x7F800001, 0xFFFFFFFF),
        *(1, 0x807FFFFF, 0x800000, 0x7F7FFFFF, 0x3F800000, 0xBF800000),
    ),
}


class Format:
    """Formats are made once, and compared by identity."""

    def __init__(self, order: str, data_type: str, size: int = 0) -> None:
        self.order, self.data_type, self.name = order, data_type, f"{order}.{data_type}"
        order_code, self._letters = ORDERS[order]
        self._type = TYPES[data_type]
        self.codes = (order_code, self._type.code)
        self.size = size or self._type.size * (1 if self._type.fields else len(self._letters))
        # The suffix of read_image and write_image.
        self.suffix = {"uint": "ui", "sint": "i"}.get(self._type.kind, "f")

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def is_srgb(self) -> bool:
        return self.order.startswith("s")

    @cached_property
    def family(self) -> str:
        """Formats of one family share their conversions, and so their bugs."""
        if self.is_srgb:
            return "sRGB"
        names = {"unorm": "normalized", "snorm": "normalized", "uint": "integer", "sint": "integer"}
        return names.get(self._type.kind, self._type.kind)

    @cached_property
    def has_padding_channel(self) -> bool:
        """Drivers differ on such a pixel's size, so it has to be asked."""
        return self._letters.endswith("x") and not self._type.fields

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        _, kind, size, bits, fields = self._type
        bits = bits or 8 * size
        fields = fields or tuple((8 * size * (index + 1) - bits, bits) for index in range(4))
        return tuple(
            Channel(
                "srgb" if self.is_srgb and letter != "a" else kind, _COMPONENT_MASKS[letter], *field
            )
            for letter, field in zip(self._letters.rstrip("x"), fields, strict=False)
        )

    @cached_property
    def mask(self) -> bytes:
        """One pixel, with every bit set that is not padding."""
        bits = sum((1 << channel.bits) - 1 << channel.shift for channel in self.channels)
        return bits.to_bytes(self.size, "little")

    @cached_property
    def specials(self) -> bytes:
        """The values that drivers mishandle, as 8-byte words that put each in every channel."""
        size, top = self._type.size, 1 << 8 * self._type.size - 1
        integers = (0, 1, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1)
        values = _FLOAT_SPECIALS.get(self._type.kind, integers)
        return b"".join(value.to_bytes(size, "little") * (8 // size) for value in values)

    @cached_property
    def colour(self) -> "Format":
        """The format of the colours that kernels read from and write to this one."""
        return FORMATS[
            "rgba." + {"f": "float", "i": "signed_int32", "ui": "unsigned_int32"}[self.suffix]
        ]


class UnknownFormat(Format):
    """Named by its order and type codes. Its layout is a placeholder: no image of it is created."""

    def __init__(self, codes: tuple[int, int]) -> None:
        super().__init__("r", "unorm_int8")
        self.codes, self.name = codes, "{:#x}.{:#x}".format(*codes)


def parse_format_codes(name: str) -> tuple[int, int] | None:
    """The codes in an UnknownFormat's name; None for any other name."""
    match = re.fullmatch(r"(0x[0-9a-f]{1,8})\.(0x[0-9a-f]{1,8})", name)
    return (int(match[1], 16), int(match[2], 16)) if match else None


def _list_orders(name: str, data_type: _Type) -> Iterator[str]:
    if len(data_type.fields) == 3:
        yield from ("rgb", "rgbx")
    elif data_type.fields:
        yield "rgba" if name == "unorm_int_101010_2" else "abgr"
    elif data_type.bits:
        yield from ("r", "rg", "rgba")
    else:
        yield from (
            "r",
            "a",
            "rg",
            "ra",
            "rgba",
            "bgra",
            "argb",
            "abgr",
            "rgb",
            "rx",
            "rgx",
            "rgbx",
        )
        if data_type.kind not in ("uint", "sint"):
            yield from ("intensity", "luminance")
        if name in ("unorm_int16", "float"):
            yield "depth"
        if name == "unorm_int8":
            yield from ("srgb", "srgbx", "srgba", "sbgra")


FORMATS = {
    f"{order}.{name}": Format(order, name)
    for name, data_type in TYPES.items()
    for order in _list_orders(name, data_type)
}
FORMAT_BY_CODES = {format.codes: format for format in FORMATS.values()}
