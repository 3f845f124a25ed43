"""The oracle for GL cases: it gives GL only values that GL must keep."""

from functools import cache

import numpy as np

from clperf._ext.pattern import make_repeated
from clperf._ext.pixels import Codec
from clperf.model.formats import Format
from clperf.model.geometry import Memory, make_linear_box
from clperf.model.objects import Allocation, Host
from clperf.model.results import Note
from clperf.oracle.expected import Oracle
from clperf.oracle.state import ExpectedState, get_codec, render_box

_ONE = 0x3F800000


def _clamp_depths(data: Memory) -> None:
    """GL may clamp a float depth, so bring each into [0, 1]."""
    words = np.frombuffer(data, np.uint32)
    np.putmask(words, (words != 0) & (words != _ONE), _ONE - 1 - (words & 0x03FFFFFF))


def _sanitize_values(format: Format, data: Memory) -> None:
    """GL may change a NaN, a denormal, -0, and SNORM's second encoding of -1."""
    kind, _, _, bits = format.channels[0]
    words, sign = np.frombuffer(data, f"u{bits // 8}"), 1 << bits - 1
    if kind == "snorm":
        words[words == sign] += 1
    elif format.order == "depth":
        _clamp_depths(data)
    else:
        normal, size = 0x400 if kind == "half" else 0x800000, words & sign - 1
        words[(size > sign - normal) | ((size < normal) & (words != 0))] ^= sign >> 1


class _FloatDepthCodec(Codec):
    def make_colours(self, random: Memory, nans: bool = True) -> None:
        super().make_colours(random, nans)
        _clamp_depths(random)


class _Depth24Codec(Codec):
    def encode(self, colours: Memory, low: Memory, high: Memory, note: Note | None = None) -> None:
        """The spec bounds no 24-bit write, and a product in floats can miss by one more step."""
        super().encode(colours, low, high, note)
        minimum, maximum = np.frombuffer(low, np.uint32), np.frombuffer(high, np.uint32)
        minimum[minimum > 0] -= 0x100
        maximum[maximum < 0xFFFFFF00] += 0x100


@cache
def _get_depth_codec(format: Format) -> Codec:
    special = {"float": _FloatDepthCodec, "unorm_int24": _Depth24Codec}
    return special.get(format.data_type, Codec)(format.size, format.channels)


class GlOracle(Oracle):
    def _get_codec(self, format: Format) -> Codec:
        return _get_depth_codec(format) if format.order == "depth" else get_codec(format)

    def _make_initial_state(self, allocation: Allocation, salt: str) -> ExpectedState:
        state, format = super()._make_initial_state(allocation, salt), allocation.format
        # Host memory's own pattern is only ever overwritten.
        if isinstance(allocation, Host) or format is None:
            return state
        if format.channels[0].kind in ("snorm", "half", "float"):
            data = render_box(state.base, make_linear_box(allocation.storage))
            _sanitize_values(format, data)
            state.base = state.before = state.after = make_repeated(allocation.storage, data)
        return state
