"""Runs any valid program on the host: what each allocation holds before it, and after."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from clperf._ext.pattern import make_pattern
from clperf._ext.pixels import Codec
from clperf.model.control import CreateObject, Migrate, Refused
from clperf.model.formats import FORMATS, Format
from clperf.model.geometry import make_linear_box
from clperf.model.objects import INITIALIZED_AT_CREATION, Allocation, Image, SubBuffer
from clperf.model.operations import (
    COLOUR_SIZE,
    Compare,
    Copy,
    Fill,
    KernelCopy,
    Map,
    Transfer,
    WritePattern,
)
from clperf.model.program import Program
from clperf.oracle.state import (
    POISON,
    Conversion,
    Data,
    ExpectedState,
    Source,
    Write,
    encode_colours,
    get_codec,
    make_data,
    make_undefined_data,
    render_box,
)

_CLEARS = {"zero": (0, 0, 0, 0), "black": (0, 0, 0, 1), "white": (1, 1, 1, 1)}
_SATURATED_BYTES = (0x7F, 0x80, 0xFF)
_REFUSED_FILL_VALUE = bytes(range(1, 256)) + b"\1"  # Longer than any valid pattern.
_PLAIN_SPECIALS = FORMATS["r.unsigned_int32"].specials
States = dict[str, ExpectedState]


class Expectation(NamedTuple):
    states: States  # By the allocation's name.
    fill_values: dict[int, bytes]  # By the operation's index.


def _derive_key(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def get_read_ulps(embedded: bool) -> float:
    """The error that the device's profile allows in a kernel's read of a normalized format."""
    return 2 if embedded else 1.5


def get_planted_offset(state: ExpectedState) -> int:
    """Of the one byte in which a Compare operation's `actual` differs from its reference."""
    return state.key % state.allocation.size


def _get_converted_format(transfer: Transfer) -> Format | None:
    image = transfer.image if type(transfer) is KernelCopy else None
    return image.format if image else None


def _starts_undefined(creation: CreateObject) -> bool:
    target = creation.object
    return not isinstance(target, SubBuffer) and target.allocator not in INITIALIZED_AT_CREATION


@dataclass(frozen=True, slots=True)
class Oracle:
    seed: int
    specials: bool  # Timed data goes without them, to stay incompressible.
    read_ulps: float = 1.5

    def compute_expected(self, program: Program, sample: int = 0) -> Expectation:
        """The order of issue is one topological order, and in a valid program all agree."""
        salt = f"{sample} {program.data_key}" if program.data_key else str(sample)
        states = {a.name: self._make_initial_state(a, salt) for a in program.allocations}
        fill_values = {}
        for operation in program.operations:
            if type(operation) is KernelCopy and operation.dst.image:
                self._initialize_colours(operation, states[operation.src.root.name])
            elif type(operation) is Compare:
                _initialize_comparison(operation, states)
        for index, operation in enumerate(program.operations):
            if type(operation) is Copy and operation.is_refused:
                self._apply_transfer(operation, index, states)
                states[operation.dst.root.name].discard_writes()
            elif isinstance(operation, Transfer):
                self._apply_transfer(operation, index, states)
            elif type(operation) is Fill:
                fill_values[index] = _apply_fill(operation, index, states[operation.dst.root.name])
            elif type(operation) is Refused and isinstance(operation.operation, Fill):
                fill_values[index] = _REFUSED_FILL_VALUE
            elif type(operation) is Map and operation.mapping.mode == "invalidate":
                mapping, box = operation.mapping, operation.mapping.box
                write = Write(index, mapping.location.level, box, make_undefined_data(box))
                states[mapping.root.name].apply_write(write)
            elif type(operation) is Migrate and operation.discards:
                for location, box in operation.writes:
                    undefined = Write(index, 0, box, make_undefined_data(box))
                    states[location.root.name].apply_write(undefined)
            elif type(operation) is CreateObject and _starts_undefined(operation):
                state = states[operation.object.name]
                box = make_linear_box(state.allocation.storage)
                state.apply_write(Write(index, 0, box, make_undefined_data(box)))
            elif type(operation) is WritePattern:
                state, box = states[operation.dst.name], operation.dst.get_box()
                content = make_pattern(state.base.size, _derive_key(f"{state.key}"))
                state.apply_write(Write(index, 0, box, Data(content, box)))
        for state in states.values():
            image = state.allocation
            if type(image) is Image and image.layer_layout == "row_pitch_at_creation":
                _load_layers_by_row_pitch(state, image)
        return Expectation(states, fill_values)

    def _get_codec(self, format: Format) -> Codec:
        return get_codec(format)

    def _make_initial_state(self, allocation: Allocation, salt: str) -> ExpectedState:
        size, specials = allocation.storage, b""
        key = _derive_key(f"{self.seed} {allocation.name} {size} {salt}")
        if self.specials:
            specials = allocation.format.specials if allocation.format else _PLAIN_SPECIALS
        base = make_pattern(size, key, specials)
        return ExpectedState(allocation, key, base, base, base)

    def _initialize_colours(self, copy: KernelCopy, state: ExpectedState) -> None:
        """Random bits would nearly all saturate."""
        format, box = _get_converted_format(copy), copy.get_box(copy.src)
        if format and format is not format.colour:
            colours = render_box(state.base, box)
            self._get_codec(format).make_colours(colours, copy.colours == "nan")
            state.initialize_box(0, box, make_data(box, colours))

    def _apply_transfer(self, transfer: Transfer, index: int, states: States) -> None:
        src, dst = states[transfer.src.root.name], states[transfer.dst.root.name]
        src_box, dst_box = transfer.get_box(transfer.src), transfer.get_box(transfer.dst)
        data, format = src.read_box(src_box), _get_converted_format(transfer)
        if src.writes and (last := src.writes[-1]).box == src_box and last.source:
            source = last.source  # Wrong bytes are traced through an intermediate copy.
        else:
            source = Source(src, src.after, src_box, transfer.src.root_level)
        converted = source if format and transfer.src.image else None
        is_exact, conversion = format is None or format is format.colour, None
        # A tolerance cannot be carried into another format, or through a second conversion.
        if (format or src.allocation.format is not dst.allocation.format) and _is_inexact(data):
            data = make_undefined_data(dst_box)
        elif format and is_exact:
            data = Data(data.content, src_box, data.content)
        elif format and converted:
            low, high = np.empty((2, dst_box.volume), np.uint8)
            pixels = render_box(data.content, src_box)
            self._get_codec(format).decode(pixels, low, high, self.read_ulps)
            data = make_data(dst_box, low, high)
        elif format:
            conversion = Conversion(self._get_codec(format), data, "kernel_nonfinite")
            data = encode_colours(conversion, format, dst_box)
            conversion = conversion if format.family in ("normalized", "sRGB") else None
        copied, family = source if is_exact else None, format.family if format else ""
        level = transfer.dst.root_level
        dst.apply_write(Write(index, level, dst_box, data, copied, converted, family, conversion))
        src.accessed.append(src_box)


def _load_layers_by_row_pitch(state: ExpectedState, image: Image) -> None:
    """The layers are a row pitch apart in the host memory, until a map writes them back."""
    box, loaded_box = image.get_box(), replace(image, layer_layout="row_pitch").get_box()
    state.backing = backing = state.before.apply_patch(loaded_box, state.before, box)
    state.before = backing.apply_patch(box, state.before, box)
    state.after = backing.apply_patch(box, state.after, box) if state.writes else state.before


def _is_inexact(data: Data) -> bool:
    return bool(
        (data.undefined and render_box(data.undefined, data.box).any())
        or (
            data.upper
            and (render_box(data.upper, data.box) != render_box(data.content, data.box)).any()
        )
    )


def _apply_fill(fill: Fill, index: int, state: ExpectedState) -> bytes:
    """Returns the pattern or colour that the call is given."""
    image = fill.dst.image
    box = fill.dst.get_box(fill.region, image)
    key = _derive_key(f"{state.key} {box}{fill.recording or index or ''}")
    value = render_box(
        make_pattern(128, key), make_linear_box(COLOUR_SIZE if image else fill.period)
    )
    if image:
        format = image.format
        if fill.colours == "exact":
            value = _make_exact_colour(format, key)
        elif fill.colours in _CLEARS:
            dtype = np.float32 if format.suffix == "f" else np.int32
            value = np.array(_CLEARS[fill.colours], dtype).view(np.uint8)
        else:
            get_codec(format).make_colours(value, fill.colours == "nan")
            if format.family == "integer":
                # A driver may keep the low byte of a colour, which must not look like the poison.
                value[::4] ^= np.isin(value[::4] ^ POISON, _SATURATED_BYTES)
        colour = make_data(make_linear_box(COLOUR_SIZE), value)
        conversion = Conversion(get_codec(format), colour, "fill_conversion")
        data = encode_colours(conversion, format, box)
        write = Write(index, fill.dst.level, box, data, family=format.family)
        # The others need no rounding or saturation. No float is exactly an sRGB value.
        if fill.colours in ("any", "nan") or (fill.colours == "exact" and format.is_srgb):
            write = replace(write, conversion=conversion)
    else:
        if fill.colours in _CLEARS:
            value[:] = 0xFF * _CLEARS[fill.colours][0]
        write = Write(index, 0, box, make_data(box, value))
    state.apply_write(write)
    return value.tobytes()


def _make_exact_colour(format: Format, key: int) -> NDArray[np.uint8]:
    """What a random pixel reads as, to the nearest float."""
    pixel = render_box(make_pattern(format.size, key), make_linear_box(format.size))
    bounds = np.empty((2, COLOUR_SIZE), np.uint8)
    get_codec(format).decode(pixel, bounds[0], bounds[1], 0.5)
    colour: NDArray[np.uint8] = (
        bounds.view(np.float32).mean(axis=0).view(np.uint8) if format.is_srgb else bounds[0]
    )
    return colour


def _initialize_comparison(compare: Compare, states: States) -> None:
    reference, state = states[compare.reference.name].base, states[compare.actual.name]
    box = compare.actual.get_box()
    byte = make_linear_box(1, box.offset + get_planted_offset(state))
    state.initialize_box(0, box, Data(reference, box))
    state.initialize_box(0, byte, Data(reference, byte), POISON)
