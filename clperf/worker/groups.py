"""Runs several small cases stage by stage: all their setups, then all their bodies, and so on.

The interpreter and the driver's threads then keep their code in the caches, and the supervisor gets
one message for the group.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from clperf.model.control import Refused
from clperf.model.failures import CaseError
from clperf.model.program import Program
from clperf.worker.harness import Harness, Member
from clperf.worker.instance import Sample

MAX_GROUP_SIZE = 8
MAX_CASE_BYTES = 1 << 20  # A larger case spends its time on its data.
Outcome = list[Sample] | CaseError


class Entry(NamedTuple):
    program: Program
    pool_index: int
    deferred: Collection[str]  # As `Harness.run_samples` takes it.


def can_join_group(program: Program) -> bool:
    """It is small, and uses only the main queue and memory of its own."""
    return (
        not (program.owns_objects or program.gl or program.cold)
        and len(program.queues) == 1
        and Refused not in map(type, program.operations)
        and sum([allocation.size for allocation in program.allocations]) <= MAX_CASE_BYTES
        and "static" not in [allocation.allocator for allocation in program.allocations]
    )


def run_group(
    harness: Harness,
    entries: Sequence[Entry],
    sample_index: int,
    report_position: Callable[[int], None],
) -> list[Outcome]:
    """One sample of each, under the strict reading. It reports the running entry's position."""
    lowered = [harness.lower_case(entry.program) for entry in entries]
    members = [
        Member(program, steps, harness.oracle.compute_expected(program, sample_index), sample_index)
        for program, steps in lowered
    ]
    try:
        harness.reserve_allocations([m.program for m in members], [e.pool_index for e in entries])
    except CaseError as error:
        return [error] * len(entries)
    running = {
        position: harness.iter_stages([member], [entry.pool_index], deferred=entry.deferred)
        for position, (entry, member) in enumerate(zip(entries, members, strict=True))
    }
    outcomes: list[Outcome] = [[] for _ in entries]
    while running:
        for position, stages in list(running.items()):
            report_position(position)
            try:
                outcomes[position] = next(stages)
            except CaseError as error:
                outcomes[position] = error.with_traceback(None)
            if outcomes[position]:
                del running[position]
    return outcomes
