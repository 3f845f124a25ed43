"""The Codec, against the OpenCL C specification's conversion rules worked out in NumPy.

Each test offers the Codec right and wrong answers, and its verdicts must be those of the rules.
"""

import re
from typing import NamedTuple

import numpy as np
import pytest
from box_support import generate_random_bytes

from clperf._ext.pixels import Codec
from clperf.model.formats import FORMATS
from clperf.oracle.state import get_codec

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Arithmetic on NaNs.

# The highest and lowest bit of each channel, as the API specification lists them.
PACKED = {
    "unorm_short_565": {"r": (15, 11), "g": (10, 5), "b": (4, 0)},
    "unorm_short_555": {"r": (14, 10), "g": (9, 5), "b": (4, 0)},
    "unorm_int_101010": {"r": (29, 20), "g": (19, 10), "b": (9, 0)},
    "unorm_int_101010_2": {"r": (31, 22), "g": (21, 12), "b": (11, 2), "a": (1, 0)},
    "unorm_int_2_101010": {"a": (31, 30), "b": (29, 20), "g": (19, 10), "r": (9, 0)},
}
COMPONENTS = {"r": [0], "g": [1], "b": [2], "a": [3], "l": [0, 1, 2], "i": [0, 1, 2, 3]}
# These get every value that a channel of up to 16 bits can hold; the other orders get a sample.
EXHAUSTIVE = re.compile(r"r\..*|srgba\..*|.*(565|555|101010).*")
EDGES = np.float32(
    [0, 1, 0.5, 2, np.inf, np.nan, 3e38, 1e-45, 1e-39, 2**-126, 65504, 65519, 65520, 65536, 2**-25]
)


class Field(NamedTuple):
    kind: str
    components: list
    shift: int
    bits: int

    @property
    def top(self):
        return 2 ** (self.bits - (self.kind in ("snorm", "signed"))) - 1

    def to_number(self, stored):
        negative = self.kind in ("snorm", "signed") and stored > self.top
        return stored - negative * 2**self.bits


def parse_fields(name):
    order, data_type = name.split(".")
    if data_type in PACKED:
        bit_ranges = PACKED[data_type].items()
        return [
            Field("unorm", COMPONENTS[letter], low, high - low + 1)
            for letter, (high, low) in bit_ranges
        ]
    kind, numbers = data_type.split("_")[0], list(map(int, re.findall(r"\d+", data_type)))
    bits, spare = (*(numbers or [16 if kind == "half" else 32]), 0)[:2]
    letters = {"intensity": "i", "luminance": "l", "depth": "r"}.get(order, order).strip("sx")
    return [
        Field(
            "srgb" if order[0] == "s" and letter != "a" else kind,
            COMPONENTS[letter],
            index * (bits + spare) + spare,
            bits,
        )
        for index, letter in enumerate(letters)
    ]


def decode_floats(bits):
    return bits.astype(np.uint32).view(np.float32).astype(np.float64)


def decode_halves(bits):
    return bits.astype(np.uint16).view(np.float16).astype(np.float64)


def to_bits(values):
    return np.asarray(values, np.float32).view(np.uint32).astype(np.int64)


def to_srgb(linear):
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_linear(srgb):
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def is_preserved(actual, exact, smallest_normal):
    """The same number, any NaN for a NaN, or any zero for a denormal."""
    same = (actual == exact) & (np.signbit(actual) == np.signbit(exact))
    flushed = (actual == 0) & (exact != 0) & (abs(exact) < smallest_normal)
    return same | flushed | np.isnan(actual) & np.isnan(exact)


def read_exactly(field, stored):
    if field.kind in ("half", "float"):
        return (decode_halves if field.kind == "half" else decode_floats)(stored)
    value = np.maximum(field.to_number(stored) / field.top, -1)
    return to_linear(value) if field.kind == "srgb" else value


def read_component(field, stored):
    """The component that an ideal device gives."""
    if field.kind in ("signed", "unsigned"):
        return field.to_number(stored) % 2**32
    return to_bits(read_exactly(field, stored))


def is_allowed_read(field, stored, component, ulps=1.5):
    if field.kind in ("signed", "unsigned"):
        return component == read_component(field, stored)
    actual, exact = decode_floats(component), read_exactly(field, stored)
    if field.kind in ("half", "float"):
        return is_preserved(actual, exact, 2.0 ** (-14 if field.kind == "half" else -126))
    if field.kind == "srgb":
        return (abs(to_srgb(actual) * 255 - stored) <= 0.5) & ~np.signbit(actual) & (actual <= 1)
    ulp = 2.0 ** (np.floor(np.log2(abs(exact))) - 23)
    near = abs(actual - exact) <= ulps * ulp
    return np.where(np.isin(exact, (0, 1, -1)), component == to_bits(exact), near)


def compute_unrounded(field, component):
    if field.kind in ("signed", "unsigned"):
        minimum = -field.top - 1 if field.kind == "signed" else 0
        return field._replace(bits=32).to_number(component).clip(minimum, field.top)
    value = np.nan_to_num(decode_floats(component)).clip(-(field.kind == "snorm"), 1)
    return (to_srgb(value) if field.kind == "srgb" else value) * field.top


def write_component(field, component):
    """What an ideal device stores."""
    if field.kind == "half":
        return decode_floats(component).astype(np.float16).view(np.uint16).astype(np.int64)
    if field.kind == "float":
        return component
    return np.rint(compute_unrounded(field, component)).astype(np.int64) % 2**field.bits


def is_allowed_write(field, component, stored):
    if field.kind == "float":
        return is_preserved(decode_floats(stored), decode_floats(component), 2.0**-126)
    if field.kind == "half":
        value, nearest, actual = (
            decode_floats(component),
            write_component(field, component),
            decode_halves(stored),
        )
        toward_zero = nearest - (abs(decode_halves(nearest)) > abs(value))
        flushed = (actual == 0) & (value != 0) & (abs(value) < 2.0**-14)
        return (
            (stored == nearest)
            | (stored == toward_zero)
            | flushed
            | np.isnan([value, actual]).all(0)
        )
    number = field.to_number(stored)
    if field.kind == "snorm":
        number = np.maximum(number, -field.top)
    return abs(number - compute_unrounded(field, component)) <= 0.6


def pack_pixels(format, fields, columns, padding=0):
    """Pixels with these channel values, and every other byte as `padding`."""
    words = np.full((len(columns[0]), 2), padding * 0x0101010101010101, np.uint64)
    for field, column in zip(fields, columns, strict=True):
        word, shift = divmod(field.shift, 64)
        words[:, word] &= ~np.uint64(2**field.bits - 1 << shift)
        words[:, word] |= column.astype(np.uint64) << shift
    return np.ascontiguousarray(words.view(np.uint8)[:, : format.size]).ravel()


def make_colours(fields, columns):
    one = 1 if fields[0].kind in ("signed", "unsigned") else to_bits(1)
    components = np.tile(np.uint32([0, 0, 0, one]), (len(columns[0]), 1))
    for field, column in zip(fields, columns, strict=True):
        components[:, field.components] = column[:, None]
    return components


def is_accepted(format, actual, low, high):
    """The verdict on each pixel, reached as the verifier reaches it."""
    actual, adjusted = actual.view(np.uint8).ravel(), low.copy()
    get_codec(format).apply_tolerance(actual, adjusted, high)
    wrong = (actual ^ adjusted).reshape(-1, format.size) & np.frombuffer(format.mask, np.uint8)
    return np.bincount(np.flatnonzero(wrong) // format.size, minlength=len(wrong)) == 0


def decode_bounds(format, pixels, ulps=1.5):
    low, high = np.empty((2, len(pixels) // format.size * 16), np.uint8)
    get_codec(format).decode(pixels, low, high, ulps)
    return low, high


def encode_bounds(format, colours):
    low, high = np.empty((2, len(colours) * format.size), np.uint8)
    get_codec(format).encode(colours.view(np.uint8).ravel(), low, high)
    return low, high


def generate_stored_values(name, fields):
    """A column of values for each channel, in different orders."""
    random, count = np.random.default_rng(1), 2 ** min(max(field.bits for field in fields), 16)
    for field in fields:
        sign = 2 ** (field.bits - 1)
        values = random.integers(2 * sign, size=40)
        if EXHAUSTIVE.fullmatch(name):
            values = np.arange(count) if field.bits <= 16 else random.integers(2**32, size=4096)
        edges = [0, 1, sign - 1, sign, sign + 1, 2 * sign - 1, *to_bits([*EDGES, *-EDGES])]
        yield random.permutation(np.append(values, edges) % (2 * sign))


def generate_component_values(field, stored):
    """Colours on and between the values that the channel holds, and beyond its range."""
    random, components = np.random.default_rng(2), read_component(field, stored)
    if field.kind in ("signed", "unsigned", "float"):
        between = components + random.choice(
            [-1, 1, 2**field.bits, -(2**field.bits)], len(components)
        )
    else:
        share = random.choice([0.25, 0.39, 0.41, 0.5, 0.59, 0.61, 0.75], len(components))
        following = read_exactly(field, (stored + 1) % 2**field.bits)
        between = to_bits(decode_floats(components) * (1 - share) + following * share)
    tiny = np.float32([0.4, 0.5, 0.6, 1.4, 1023.4, 1023.6]) * 2**-24
    return np.concatenate([components, between % 2**32, to_bits([*EDGES, *-EDGES, *tiny, *-tiny])])


def generate_candidates(expected, bits, steps, nan):
    sign = 2 ** (bits - 1)
    yield from ((expected + step) % (2 * sign) for step in steps)
    yield expected ^ sign
    yield from (np.full_like(expected, value % (2 * sign)) for value in (0, sign, nan))


def assert_same_verdicts(actual, expected, *columns):
    differing = np.flatnonzero(actual != expected)[:4]
    assert not len(differing), [
        ("accepted" if actual[row] else "rejected", *(hex(column[row]) for column in columns))
        for row in differing
    ]


def list_formats(data_type):
    return [(name, format) for name, format in FORMATS.items() if format.data_type == data_type]


by_data_type = pytest.mark.parametrize(
    "data_type", dict.fromkeys(format.data_type for format in FORMATS.values())
)


@by_data_type
def test_reads_are_checked_against_the_specification(data_type):
    for name, format in list_formats(data_type):
        fields = parse_fields(name)
        columns = list(generate_stored_values(name, fields))
        bounds = decode_bounds(format, pack_pixels(format, fields, columns, padding=0xA5))
        ideal = make_colours(fields, list(map(read_component, fields, columns)))
        assert is_accepted(format.colour, ideal, *bounds).all(), name
        for component in range(4):
            index = next(
                (n for n, field in enumerate(fields) if component in field.components), None
            )
            steps = [-1, 1] if index is None else [-2, -1, 1, 2]
            candidates = generate_candidates(
                ideal[:, component].astype(np.int64), 32, steps, nan=0x7FC00001
            )
            for candidate in candidates if index is not None else [next(candidates)]:
                colours = ideal.copy()
                colours[:, component] = candidate
                expected = index is not None and is_allowed_read(
                    fields[index], columns[index], candidate
                )
                actual = is_accepted(format.colour, colours, *bounds)
                assert_same_verdicts(actual, expected, columns[index or 0], candidate)


@by_data_type
def test_writes_are_checked_against_the_specification(data_type):
    for name, format in list_formats(data_type):
        fields = parse_fields(name)
        components = list(
            map(generate_component_values, fields, generate_stored_values(name, fields))
        )
        bounds, ideal = (
            encode_bounds(format, make_colours(fields, components)),
            list(map(write_component, fields, components)),
        )
        assert is_accepted(
            format, pack_pixels(format, fields, ideal, padding=0xA5), *bounds
        ).all(), name
        for index, field in enumerate(fields):
            for candidate in generate_candidates(ideal[index], field.bits, [-2, -1, 1, 2], nan=-2):
                pixels = pack_pixels(
                    format, fields, [*ideal[:index], candidate, *ideal[index + 1 :]]
                )
                expected = is_allowed_write(field, components[index], candidate)
                assert_same_verdicts(
                    is_accepted(format, pixels, *bounds), expected, components[index], candidate
                )


def test_srgb_reads_may_be_half_a_step_out():
    format, fields, stored = (
        FORMATS["srgba.unorm_int8"],
        parse_fields("srgba.unorm_int8"),
        np.arange(256),
    )
    bounds = decode_bounds(format, pack_pixels(format, fields, [stored] * 4))
    for error in (-0.51, -0.49, 0.49, 0.51):
        component = to_bits(to_linear((stored + error) / 255))
        colours = make_colours(
            fields, [component, component, component, read_component(fields[3], stored)]
        )
        expected = (abs(error) < 0.5) & (stored + error > 0) & (stored + error < 255)
        assert_same_verdicts(
            is_accepted(format.colour, colours, *bounds), expected, stored, component
        )


def test_the_embedded_profile_allows_two_ulps():
    format, [field], stored = FORMATS["r.unorm_int8"], parse_fields("r.unorm_int8"), np.arange(256)
    bounds = decode_bounds(format, stored.astype(np.uint8), ulps=2)
    for step in (-3, -2, 2, 3):
        component = (read_component(field, stored) + step) % 2**32
        actual = is_accepted(format.colour, make_colours([field], [component]), *bounds)
        assert_same_verdicts(
            actual, is_allowed_read(field, stored, component, ulps=2), stored, component
        )
        assert actual.any() == (step == -2)  # The nearest float to c / 255 is always above it.


@pytest.mark.parametrize(
    ("name", "divisor"),
    [
        ("r.unorm_int8", 256),
        ("r.unorm_int16", 65536),
        ("r.snorm_int8", 128),
        ("r.snorm_int16", 32768),
    ],
)
def test_a_wrong_divisor_is_caught_at_every_value(name, divisor):
    format, [field] = FORMATS[name], parse_fields(name)
    stored = np.arange(2**field.bits)
    bounds, number = (
        decode_bounds(format, pack_pixels(format, [field], [stored])),
        field.to_number(stored),
    )
    actual = is_accepted(format.colour, make_colours([field], [to_bits(number / divisor)]), *bounds)
    assert set(number[actual]) <= {0, -divisor}


@pytest.mark.parametrize(
    ("rounding", "allowed"),
    [(np.rint, True), (lambda x: np.floor(x + 0.5), True), (np.floor, False), (np.ceil, False)],
)
def test_only_rounding_to_nearest_passes(rounding, allowed):
    format, fields = FORMATS["r.unorm_int8"], parse_fields("r.unorm_int8")
    components = to_bits(np.linspace(0, 1, 5000))
    pixels = rounding(decode_floats(components) * 255).astype(np.uint8)
    assert (
        is_accepted(
            format, pixels, *encode_bounds(format, make_colours(fields, [components]))
        ).all()
        == allowed
    )


@pytest.mark.parametrize(
    ("name", "expected", "actual", "deviation"),
    [
        ("r.snorm_int8", 0x80, 0x81, "snorm_minimum"),
        ("r.snorm_int16", 0x8001, 0x8000, "snorm_minimum"),
        ("r.float", 0x7F800001, 0xFFC00000, "nan_payload"),
        ("r.half_float", 0x7C01, 0x7E00, "nan_payload"),
        ("r.float", 0x807FFFFF, 0, "denormal_flush"),
        ("r.half_float", 0x03FF, 0, "denormal_flush"),
        ("r.signed_int8", 0x80, 0x81, None),
        ("r.snorm_int8", 0x81, 0x82, None),
        ("r.float", 0x7FC00000, 0x7F800000, None),
        ("r.float", 0x7F800000, 0x7FC00000, None),
        ("r.float", 0x00800000, 0, None),
        ("r.float", 0x80000000, 0, None),
        ("r.float", 0, 1, None),
        ("r.unsigned_int32", 1, 0, None),
    ],
)
def test_a_copy_may_have_only_the_allowed_deviations(name, expected, actual, deviation):
    format = FORMATS[name]
    low, actual_bytes = (
        bytearray(value.to_bytes(format.size, "little")) for value in (expected, actual)
    )
    assert get_codec(format).apply_tolerance(actual_bytes, low, bytes(low)) == {deviation} - {None}
    assert (low == actual_bytes) == bool(deviation)


@by_data_type
def test_colours_to_write_reach_the_ends_of_each_channel(data_type):
    for name, format in list_formats(data_type):
        for nans in True, False:
            colours = generate_random_bytes(16 * 2000)
            get_codec(format).make_colours(colours, nans)
            for field in parse_fields(name):
                components = (
                    colours.view(np.uint32).reshape(-1, 4)[:, field.components].astype(np.int64)
                )
                assert (components == components[:, :1]).all()
                if field.kind not in ("signed", "unsigned"):
                    holds_nan = field.kind in ("half", "float")
                    assert np.isnan(decode_floats(components)).any() == (nans or holds_nan), name
                    assert {-np.inf, -1, 0, 1, np.inf} <= set(decode_floats(components[:, 0]))
                stored = set(write_component(field, components[:, 0]))
                assert len(stored) > min(2**field.bits, 1000) / 2
                assert field.kind in ("half", "float") or field.top in stored


def test_threads_make_the_same_colours():
    format, whole = FORMATS["rgba.half_float"], generate_random_bytes(16 * 70_000)
    parts = whole.copy().reshape(2, -1)
    for colours in whole, *parts:
        get_codec(format).make_colours(colours)
    assert np.array_equal(whole, parts.ravel())


def test_misuse_is_refused():
    rgba, red = get_codec(FORMATS["rgba.unorm_int8"]), ("unorm", 1, 0, 8)
    pixel, colour = bytearray(4), bytearray(16)
    for misuse in (
        lambda: rgba.encode(colour, bytearray(8), pixel),
        lambda: rgba.encode(colour, pixel, bytearray(3)),
        lambda: rgba.encode(b"", bytearray(), bytearray()),
        lambda: rgba.decode(pixel, bytearray(15), colour, 1.5),
        lambda: rgba.decode(pixel, colour, bytearray(32), 1.5),
        lambda: rgba.decode(bytes(5), colour, colour, 1.5),
        lambda: rgba.apply_tolerance(pixel, bytearray(8), pixel),
        lambda: rgba.apply_tolerance(pixel, pixel, bytes(3)),
        lambda: rgba.make_colours(bytearray(17)),
        lambda: Codec(4, []),
        lambda: Codec(8, [red] * 5),
        lambda: Codec(0, [red]),
        lambda: Codec(1, [("unorm", 1, 1, 8)]),
        lambda: Codec(8, [("uint", 1, 0, 33)]),
        lambda: Codec(1, [("unorm", 0, 0, 8)]),
        lambda: Codec(1, [("other", 1, 0, 8)]),
    ):
        with pytest.raises(ValueError):
            misuse()


@pytest.mark.parametrize(
    ("name", "note", "component", "bounds"),
    [
        ("r.unorm_int8", "fill_conversion", 0.9 / 255, (0, 1)),
        ("r.unorm_int8", "fill_conversion", 1.0, (255, 255)),
        ("r.unorm_int8", "fill_conversion", -0.0, (0, 0)),
        ("r.unorm_int8", "fill_conversion", 1.0000001, (0, 255)),
        ("r.unorm_int8", "fill_conversion", np.nan, (0, 255)),
        ("r.snorm_int8", "fill_conversion", -1.0, (0x80, 0x81)),
        ("r.snorm_int8", "fill_conversion", -1.5, (0x80, 0x7F)),
        ("srgba.unorm_int8", "fill_conversion", 1.0, (255, 255)),
        ("srgba.unorm_int8", "fill_conversion", 0.5, (187, 188)),
        ("r.unsigned_int8", "fill_conversion", 255, (255, 255)),
        ("r.unsigned_int8", "fill_conversion", 256, (0, 255)),
        ("r.signed_int8", "fill_conversion", -128, (0x80, 0x80)),
        ("r.signed_int8", "fill_conversion", 128, (0x80, 0x7F)),
        ("r.signed_int32", "fill_conversion", -1, (0xFFFFFFFF, 0xFFFFFFFF)),
        ("r.half_float", "fill_conversion", 1.0, (0x3C00, 0x3C00)),
        ("r.half_float", "fill_conversion", 1.0001, (0x3C00, 0x3C01)),
        ("r.half_float", "fill_conversion", 1e5, (0xFC00, 0x7C00)),
        ("r.half_float", "fill_conversion", np.inf, (0x7C00, 0x7C00)),
        ("r.unorm_int8", "kernel_nonfinite", 0.9 / 255, (1, 1)),
        ("r.unorm_int8", "kernel_nonfinite", 3e38, (255, 255)),
        ("r.unorm_int8", "kernel_nonfinite", -np.inf, (0, 255)),
        ("r.unsigned_int8", "kernel_nonfinite", 0x7F800000, (255, 255)),
    ],
)
def test_bounds_of_the_other_readings(name, note, component, bounds):
    format = FORMATS[name]
    colour = np.full(4, component, np.float32 if format.suffix == "f" else np.int32)
    pixels = np.empty((2, format.size), np.uint8)
    get_codec(format).encode(colour.view(np.uint8), *pixels, note)
    assert tuple(pixels.view(f"u{format.channels[0].bits // 8}")[:, 0]) == bounds


@pytest.mark.parametrize("name", ["srgba.unorm_int8", "rg.snorm_int16", "rgb.unorm_short_565"])
def test_decoding_through_a_table_equals_decoding_each_pixel(name):
    format, count = FORMATS[name], 300
    pixels = np.random.default_rng(1).integers(256, size=(count, format.size), dtype=np.uint8)
    for ulps in (1.5, 2):
        together, alone = np.empty((2, 2, count, 16), np.uint8)
        get_codec(format).decode(pixels.ravel(), together[0].ravel(), together[1].ravel(), ulps)
        for index, pixel in enumerate(pixels):
            get_codec(format).decode(pixel, alone[0, index], alone[1, index], ulps)
        assert np.array_equal(together, alone)
