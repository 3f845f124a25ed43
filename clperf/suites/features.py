"""What an ID says about its program: its kind, and the features of a generated sequence."""

from functools import lru_cache

from clperf.model.ids import get_suite_name, join_id, split_id
from clperf.suites import SUITES

MAX_ACTIONS = 64
# They select and scale the actions, so a defect does not depend on their values.
INSTANCE_AXES = ("seed", "actions", "size", "limit")
_find_suite = lru_cache(SUITES.get)


def is_sequence(case_id: str) -> bool:
    suite = _find_suite(get_suite_name(case_id))
    return suite is not None and "actions" in suite.axis


def is_invalid_call(case_id: str) -> bool:
    suite = _find_suite(get_suite_name(case_id))
    return suite is not None and suite.isolation_class == "invalid"


def is_leak_case(case_id: str) -> bool:
    suite = _find_suite(get_suite_name(case_id))
    return suite is not None and "window" in suite.axis


def has_time(case_id: str) -> bool:
    """`run` only verifies the others."""
    return not (is_sequence(case_id) or is_invalid_call(case_id) or is_leak_case(case_id))


@lru_cache(4096)  # `fuzz` asks several times about each case in flight.
def _parse_traits(case_id: str) -> tuple[frozenset[str], str]:
    name, row = split_id(case_id)
    features = frozenset([axis for axis, value in row.items() if value == "yes"])
    choices = {
        axis: value for axis, value in row.items() if value != "yes" and axis not in INSTANCE_AXES
    }
    return features, join_id(name, choices)


def get_features(case_id: str) -> frozenset[str]:
    """The flags that are on."""
    return _parse_traits(case_id)[0]


def get_variant(case_id: str) -> str:
    """The selector of its suite and of its choices, such as the image kind."""
    return _parse_traits(case_id)[1]


def list_actions(case_id: str) -> list[int]:
    """The mask of each action. Empty for other cases, and for an invalid ID from a foreign file."""
    try:
        mask = int(split_id(case_id)[1].get("actions", "0")[:MAX_ACTIONS], 16)
    except ValueError:
        return []
    return [1 << index for index in range(mask.bit_length()) if mask >> index & 1]
