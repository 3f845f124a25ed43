"""Sizes, rates and durations, as people type and read them."""

__lazy_modules__ = ["decimal"]

import re
from decimal import Decimal

from clperf.model.errors import UsageError, make_unknown_name_error

_BINARY = {"TiB": 1 << 40, "GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}
_SIZE_UNITS = _BINARY | {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3, "B": 1}
_TIME_UNITS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_QUANTITY = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([a-z]*)")


def _split_quantity(text: str, quantity_name: str, example: str) -> tuple[Decimal, str]:
    match = _QUANTITY.fullmatch("".join(text.lower().split()))
    if not match:
        raise UsageError(f"{text[:80]!r} is not a {quantity_name}; write it like {example}")
    return Decimal(match[1]), match[2]


def parse_size(text: str) -> int:
    """Bytes. KiB, MiB and so on are powers of 1024; kB, MB and so on of 1000."""
    number, unit = _split_quantity(text, "size", "4096 or 256MiB")
    spelling = {name.lower(): name for name in _SIZE_UNITS}
    if (unit or "b") not in spelling:
        raise make_unknown_name_error("size unit", unit.capitalize(), _SIZE_UNITS)
    size = number * _SIZE_UNITS[spelling[unit or "b"]]
    if size != int(size):
        raise UsageError(f"{text!r} is not a whole number of bytes")
    return int(size)


def parse_duration(text: str) -> float:
    """Seconds."""
    number, unit = _split_quantity(text, "duration", "90s or 5m")
    if (unit or "s") not in _TIME_UNITS:
        raise make_unknown_name_error("time unit", unit, _TIME_UNITS)
    return float(number) * _TIME_UNITS[unit or "s"]


def show_size(size: int) -> str:
    """The exact spelling that case IDs use."""
    for unit, scale in _BINARY.items():
        if size and size % scale == 0:
            return f"{size // scale}{unit}"
    return str(size)


def _format_quantity(value: float, units: dict[str, float]) -> str:
    unit = next((name for name, scale in units.items() if value >= 0.9995 * scale), list(units)[-1])
    scaled = value / units[unit]
    return f"{scaled:.0f} {unit}" if scaled >= 99.95 else f"{scaled:.3g} {unit}"


def show_bytes(size: float) -> str:
    return _format_quantity(size, {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def show_rate(bytes_per_second: float) -> str:
    return _format_quantity(bytes_per_second, {"GB/s": 1e9, "MB/s": 1e6, "kB/s": 1e3})


def show_seconds(seconds: float) -> str:
    return _format_quantity(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9})
