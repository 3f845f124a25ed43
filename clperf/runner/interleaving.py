"""Interleaves two workers on each case, so that both see the same machine state."""

from collections.abc import Iterator, Sequence


def interleave_workers(workers: Sequence[Iterator[str]], cases: Sequence[str]) -> None:
    """A worker is idle until it is advanced, then runs until it yields its next slice's case.

    The one that is behind in `cases` goes next, and those at the same case alternate.
    """
    position = {case: index for index, case in enumerate(cases)}
    queue = [(-1, worker) for worker in workers]
    while queue:
        (_, worker), *queue = sorted(queue, key=lambda waiting: waiting[0])
        if (case := next(worker, None)) is not None:
            queue.append((position[case], worker))
