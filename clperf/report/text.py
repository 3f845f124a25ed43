"""Small pieces of wording that every report shares."""

from clperf.model.errors import Exit
from clperf.model.results import Result
from clperf.model.transition_counts import Origin
from clperf.model.units import show_rate, show_seconds
from clperf.model.verdict import Comparison, Transition

OUTCOMES = {
    Exit.PASSED: "PASS",
    Exit.FAILED: "FAIL",
    Exit.USAGE: "ERROR",
    Exit.CANNOT_RUN: "NOT RUN",
    Exit.INCONCLUSIVE: "INCONCLUSIVE",
}
TRANSITION_LABELS: dict[Transition, str] = {
    "new_failure": "new failure",
    "fixed": "fixed",
    "known_failure": "known failure",
    "lost_coverage": "lost coverage",
    "gained_coverage": "gained coverage",
    "unchanged": "unchanged",
}
ORIGIN_LABELS: dict[Origin, str] = {
    "newly_broken": "newly broken",
    "failing_differently": "failing differently",
    "newly_supported": "newly supported",
    "not_in_baseline": "not in the baseline",
    "forbidden_note": "with a forbidden note",
}


def escape_control_characters(text: str) -> str:
    """One line in which control, bidirectional and other invisible characters are spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def truncate_text(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_change(comparison: Comparison) -> str:
    if comparison.change != "within_tolerance":
        return comparison.change
    return f"{'slower' if comparison.ratio < 1 else 'faster'}, within tolerance"


def format_factor(factor: float) -> str:
    return f"{factor:.{1 if factor >= 2 else 2}f}×"


def format_tolerance(tolerance: float) -> str:
    """A percentage with at most three significant digits."""
    return f"{float(f'{tolerance * 100:.3g}'):,g}%"


def count_failed_attempts(result: Result) -> int:
    """`failure_count` is of one way of failing only."""
    return sum(item.failure_count for item in (result, *result.other_failures))


def format_failure_rate(failure_count: int, attempt_count: int) -> str:
    return f"failed {failure_count:,} of {format_count(attempt_count, 'run')}"


def format_speed(result: Result) -> str:
    """The rate, or the time of a command that moves nothing."""
    if result.bytes_per_second:
        return show_rate(result.bytes_per_second)
    return show_seconds(result.seconds) if result.seconds else ""


def format_spread(result: Result) -> str:
    return "" if result.spread is None else f"±{result.spread:.1%}"
