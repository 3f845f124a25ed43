"""Splits cases into the batches that workers take, so that they share objects and kernels."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, groupby, islice

from clperf.model.ids import get_suite_name, split_id
from clperf.runner.protocol import Batch
from clperf.suites import SUITES
from clperf.suites.suite import Suite

# Large batches fill their groups of small cases, and many batches balance the workers' loads.
MIN_BATCH_SIZE, FULL_BATCH_SIZE, MAX_BATCH_SIZE, BATCHES_PER_WORKER = 32, 128, 256, 24


def _get_allocation_key(case_id: str) -> str:
    return SUITES[get_suite_name(case_id)].get_allocation_key(case_id)


def _split_in_order(size: int, cases: Iterable[str]) -> Iterator[list[str]]:
    """Neighbours that differ only in their regions share objects, so they stay together."""
    batch: list[str] = []
    for case in cases:
        if len(batch) >= size and (
            len(batch) >= MAX_BATCH_SIZE
            or _get_allocation_key(case) != _get_allocation_key(batch[-1])
        ):
            yield batch
            batch = []
        batch.append(case)
    if batch:
        yield batch


def _split_by_kernel(suite: Suite, cases: Iterable[str]) -> Iterator[list[str]]:
    """A build takes as long as a hundred cases, and each worker must build for itself."""
    assert suite.get_kernel_key
    groups = defaultdict(list)
    for case in cases:
        groups[suite.get_kernel_key(split_id(case)[1])].append(case)
    return (list(batch) for group in groups.values() for batch in batched(group, MAX_BATCH_SIZE))


def _split_batches(cases: Sequence[str], worker_count: int) -> Iterator[list[str]]:
    """One worker, as a timed run has, takes the cases in their order."""

    def get_kernel_suite(case: str) -> Suite | None:
        suite = SUITES[get_suite_name(case)]
        return suite if suite.get_kernel_key else None

    share = len(cases) // (BATCHES_PER_WORKER * worker_count)
    split_in_order = partial(_split_in_order, min(max(share, MIN_BATCH_SIZE), FULL_BATCH_SIZE))
    if worker_count == 1:
        yield from split_in_order(cases)
        return
    for suite, consecutive in groupby(cases, get_kernel_suite):
        split_cases = partial(_split_by_kernel, suite) if suite else split_in_order
        yield from split_cases(consecutive)


def limit_worker_count(cases: Sequence[str], requested: int) -> int:
    """A worker beyond the number of batches would get no case."""
    return max(sum(1 for _ in islice(_split_batches(cases, requested), requested)), 1)


def get_isolation_class(case_id: str) -> str | None:
    return SUITES[get_suite_name(case_id)].isolation_class


class BatchQueue:
    """The batches that no worker has been given, by isolation class."""

    def __init__(
        self, cases: Iterable[str] = (), worker_count: int = 1, attempts: range = range(1)
    ) -> None:
        """Workers start far apart: one's large cases then fill the bus while another's small ones
        use the processor."""
        classes: dict[str | None, list[str]] = {None: []}
        for name, consecutive in groupby(cases, get_suite_name):
            classes.setdefault(SUITES[name].isolation_class, []).extend(consecutive)
        self._queues: dict[str | None, deque[Batch]] = defaultdict(deque)
        for key, members in classes.items():
            batches = list(_split_batches(members, worker_count))
            stride = -(-len(batches) // worker_count)
            batches = [batch for start in range(stride) for batch in batches[start::stride]]
            self._queues[key] += (Batch(b, attempt) for attempt in attempts for b in batches)

    def list_classes(self) -> list[str | None]:
        """Those that have batches."""
        return [key for key, queue in self._queues.items() if queue]

    def take_batch(self, key: str | None) -> Batch:
        return self._queues[key].popleft()

    def return_batch(self, batch: Batch) -> None:
        self._queues[get_isolation_class(batch.cases[0])].appendleft(batch)

    def drain_cases(self) -> Iterator[str]:
        for queue in self._queues.values():
            while queue:
                yield from queue.popleft().cases
