from collections.abc import Callable

def mark_assignments(
    case_ids: list[str],
    numeric_axes: frozenset[str],
    get_bit_sets: Callable[[str], list[bytearray]],
) -> None: ...
