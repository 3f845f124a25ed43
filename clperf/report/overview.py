"""The first screen of the HTML report: the drivers and the tiles."""

from collections import Counter
from pathlib import PurePath
from typing import NamedTuple, get_args

from clperf.model.results import ResultFile
from clperf.model.transition_counts import TransitionCounts
from clperf.model.units import show_bytes
from clperf.model.verdict import Change, Transition, Verdict
from clperf.report.cases import Outcome
from clperf.report.tables import Tone, get_change_tone
from clperf.report.text import format_count
from clperf.report.transitions import get_transition_tone

# Each with its label, which is also its section's ID.
_TRANSITION_TILES: dict[Transition, str] = {
    "new_failure": "new",
    "fixed": "fixed",
    "known_failure": "known",
    "lost_coverage": "lost",
}
CHANGE_TILES: tuple[Change, ...] = ("slower", "faster", "inconclusive")
_OUTCOME_TILES: dict[Outcome, tuple[Tone, str]] = {
    "passed": ("", "coverage"),
    "failed": ("bad", "findings"),
    "waived": ("caution", "findings"),
    "unsupported": ("", "coverage"),
}


class Driver(NamedTuple):
    title: str
    detail: str


class Tile(NamedTuple):
    label: str
    value: str
    detail: str
    tone: Tone
    section: str


def list_drivers(file: ResultFile) -> list[Driver]:
    drivers = (
        Driver(
            f"{device.platform} {device.driver_version}",
            # Two builds of one version may differ only in their library or layers.
            ", ".join(
                [device.name, *(PurePath(p).name for p in (device.library, *device.layers) if p)]
            ),
        )
        for device in file.devices.values()
    )
    return list(dict.fromkeys(drivers))


def build_transition_tiles(verdict: Verdict, counts: TransitionCounts) -> list[Tile]:
    return [
        Tile(
            label,
            f"{counts.cases[transition]:,}",
            format_count(counts.defects[transition], "defect"),
            get_transition_tone(verdict, counts, transition),
            label,
        )
        for transition, label in _TRANSITION_TILES.items()
        if counts.cases[transition] or transition != "lost_coverage"
    ]


def build_speed_tiles(verdict: Verdict) -> list[Tile]:
    changes = Counter(comparison.change for comparison in verdict.comparisons if comparison.gated)
    return [
        Tile(
            change,
            f"{changes[change]:,}" if changes else "–",  # A 0 would claim a measurement.
            f"of {changes.total():,} compared" if changes else "not compared",
            get_change_tone(change) if changes[change] else "",
            change,
        )
        for change in CHANGE_TILES
        if changes[change] or change != "inconclusive"
    ]


def _format_verified_bytes(verdict: Verdict) -> str:
    size = sum([result.bytes_verified for result in verdict.results.results])
    return f"{show_bytes(size)} verified"


def describe_outcomes(verdict: Verdict, outcomes: Counter[Outcome]) -> str:
    counts = [f"{outcomes[name]:,} {name}" for name in get_args(Outcome) if outcomes[name]]
    return f"{', '.join([*counts, _format_verified_bytes(verdict)])}."


def build_outcome_tiles(verdict: Verdict, outcomes: Counter[Outcome]) -> list[Tile]:
    blocking_count = sum(defect.blocks for defect in verdict.defects)
    details = {
        "passed": _format_verified_bytes(verdict),
        "failed": format_count(blocking_count, "defect"),
        "waived": format_count(len(verdict.defects) - blocking_count, "defect"),
        "unsupported": "not tested",
    }
    return [
        Tile(name, f"{outcomes[name]:,}", details[name], tone if outcomes[name] else "", section)
        for name, (tone, section) in _OUTCOME_TILES.items()
    ]
