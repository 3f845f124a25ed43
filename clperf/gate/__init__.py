"""Baselines and sign-off: the runner and the verdict together."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Driver:
    """A baseline that is measured now, interleaved with the new driver."""

    device: str | int | None = None  # None: the same selector as the new driver's.
    env: Mapping[str, str] = field(default_factory=dict)
