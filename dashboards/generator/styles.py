"""The colours of values. Green is only for a measured success, never for missing data."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from generator import queries

NEUTRAL = "text"
STATE_COLORS = {"new": "red", "known": "orange", "waived": "blue"}


def make_thresholds(*steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    """Missing data takes the base colour."""
    thresholds = [model.Threshold(value, color) for value, color in [(None, NEUTRAL), *steps]]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def make_value_map(results: dict[str, tuple[str, str]]) -> model.ValueMap:
    """`results` has the text and the colour of each value."""
    return model.ValueMap(
        {
            value: model.ValueMappingResult(text, color, index=index)
            for index, (value, (text, color)) in enumerate(results.items())
        }
    )


def make_color_map(**colors: str) -> model.ValueMap:
    return make_value_map(
        {value: (value.replace("_", " "), color) for value, color in colors.items()}
    )


ZERO_IS_GOOD = make_thresholds((0, "green"), (1, "red"))
STATE_THRESHOLDS = {state: make_thresholds((1, color)) for state, color in STATE_COLORS.items()}
SPEED_RATIO = make_thresholds((0, "red"), (0.8, "orange"), (0.95, NEUTRAL))
NOISE = make_thresholds((0.05, "orange"), (0.2, "red"))

OUTCOMES = make_color_map(
    passed="green", failed="red", inconclusive="yellow", cannot_run="orange", error="orange"
)
STATUSES = make_color_map(
    **dict.fromkeys(("wrong", "error", "crash", "timeout"), "red"),
    **dict.fromkeys(("note", "regression", "below_floor"), "orange"),
    **dict.fromkeys(("lost_coverage", "lost_zero_copy"), "orange"),
    known=STATE_COLORS["known"],
    waived=STATE_COLORS["waived"],
    unsupported=NEUTRAL,
)
TRANSITIONS = make_color_map(
    new_failure=STATE_COLORS["new"],
    known_failure=STATE_COLORS["known"],
    lost_coverage="orange",
    **dict.fromkeys(("fixed", "gained_coverage", "unchanged"), NEUTRAL),
)
FRESHNESS = make_value_map(
    {
        str(queries.FIRST_CYCLE): ("first cycle", NEUTRAL),
        str(queries.FRESH): ("fresh", "green"),
        str(queries.STALE): ("stale", "orange"),
        str(queries.EXPORTER_DOWN): ("exporter down", "red"),
    }
)
