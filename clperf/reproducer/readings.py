"""Merges the statements of a case's readings, which differ in little but the expected bytes."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby

from clperf.reproducer.statements import Block, If, Statement


def merge_readings(bodies: Sequence[Block]) -> Block:
    """One body, in which the variable `reading` selects among the statements that differ."""
    merged: list[tuple[Statement, list[int]]] = []
    for index, body in enumerate(bodies):
        matcher = SequenceMatcher(None, [statement for statement, _ in merged], body, False)
        previous, merged = merged, []
        for tag, old_start, old_end, start, end in matcher.get_opcodes():
            extra = [index] * (tag == "equal")
            merged += [(old, indices + extra) for old, indices in previous[old_start:old_end]]
            merged += [(statement, [index]) for statement in body[start:end] if not extra]
    block: list[Statement] = []
    for indices, items in groupby(merged, lambda item: item[1]):
        statements = tuple(statement for statement, _ in items)
        condition = " || ".join(f"reading == {index}" for index in indices)
        block += statements if len(indices) == len(bodies) else [If(condition, statements)]
    return tuple(block)
