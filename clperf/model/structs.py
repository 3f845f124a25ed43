"""Rewrites the immutable trees of which programs are made."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace


def map_structs(value: Any, transform: Callable[[Struct], Struct]) -> Any:
    """Applies `transform` to each Struct in `value`, the innermost first."""
    if type(value) is tuple:
        return tuple(map_structs(item, transform) for item in value)
    if isinstance(value, Struct):
        fields = {name: map_structs(item, transform) for name, item in asdict(value).items()}
        return transform(replace(value, **fields))
    return value
