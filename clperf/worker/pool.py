"""Keeps allocations between cases, and uploads only the bytes that have to change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from clperf.device.bindings import CommandQueue
from clperf.device.memory import HostMemory, Resource
from clperf.device.session import Session
from clperf.lowering.calls import list_areas
from clperf.lowering.steps import UploadMethod
from clperf.model.failures import CaseError
from clperf.model.geometry import Box, make_linear_box
from clperf.model.objects import INITIALIZED_AT_CREATION, Allocation, Host
from clperf.oracle.state import ExpectedState

PoolKey = tuple[Allocation, int]  # With the index of its sample within a batch.
OBJECT_OVERHEAD = 1 << 20  # What each idle allocation is charged beyond its size.
MAX_INLINE_SOURCE_SIZE = 16 << 10


@dataclass(slots=True)
class _Entry:
    resource: Resource
    key: int | None = None  # Of the pattern that it holds.
    changed: list[tuple[int, Box]] = field(default_factory=list)  # Where it holds something else.


class Pool:
    """However an allocation was used before, a case finds in it what it would find alone."""

    def __init__(self, session: Session, capacity: int) -> None:
        """Idle allocations are kept while they and those in use fit in `capacity` bytes."""
        self._session, self._capacity = session, capacity
        self._entries: dict[PoolKey, _Entry] = {}
        self._backing: dict[PoolKey, HostMemory | None] = {}

    def release_all(self) -> None:
        self._release_entries(list(self._entries))

    def _release_entries(self, keys: list[PoolKey]) -> None:
        if keys:
            self._session.finish_queues()
        for key in keys:
            self._entries.pop(key).resource.close()

    def reserve_allocations(self, required: Sequence[PoolKey], min_capacity: int = 0) -> None:
        entries = self._entries
        if all(
            key in entries and key[0].allocator not in INITIALIZED_AT_CREATION for key in required
        ):
            return
        # Fresh pages cost more than a sample, so these are created anew in their old memory.
        self._backing = {
            key: entries[key].resource.host
            for key in required
            if key in entries and key[0].allocator == "use_host"
        }
        self._release_entries(
            [key for key in entries if key[0].allocator in INITIALIZED_AT_CREATION]
        )
        # Pinning and first touches cost more than a sample, so take an equal one of another name.
        required_keys = set(required)
        idle: dict[Allocation, list[PoolKey]] = {}
        for key in entries:
            if key not in required_keys:
                idle.setdefault(replace(key[0], name=""), []).append(key)
        for key in required if idle else ():
            if key not in entries and (equals := idle.get(replace(key[0], name=""))):
                entries[key] = _Entry(entries.pop(equals.pop()).resource)
                entries[key].resource.allocation = key[0]
        available = max(self._capacity, min_capacity) - sum(
            [allocation.size for allocation, _ in required]
        )
        surplus = []
        for key in reversed(entries):
            if key not in required_keys:
                available -= key[0].size + OBJECT_OVERHEAD
                if available < 0:
                    surplus.append(key)
        self._release_entries(surplus)

    def get_resource(self, state: ExpectedState, index: int) -> Resource:
        """Creates it if the pool has none."""
        key = state.allocation, index
        if (entry := self._entries.get(key)) is None:
            resource = Resource(self._session.main_queue, state.allocation)
            try:
                resource.create_memory(state.backing or state.before, self._backing.pop(key, None))
            except CaseError:
                resource.close()  # Another case of its group must not be given it.
                raise
            entry = self._entries[key] = _Entry(resource)
        return entry.resource

    def _should_bypass_caches(self, state: ExpectedState) -> bool:
        """A bus transfer is several times slower on lines that our cores have just written. But a
        driver may copy a small source with the CPU, which takes longer from RAM."""
        allocation = state.allocation
        is_over_bus = allocation.allocator == "pinned" and not self._session.shared_memory
        return is_over_bus and (bool(state.writes) or allocation.size > MAX_INLINE_SOURCE_SIZE)

    def upload_contents(
        self, state: ExpectedState, index: int, queue: CommandQueue, method: UploadMethod
    ) -> None:
        """The uploads are enqueued, and may not have finished."""
        allocation, content = state.allocation, state.before
        entry = self._entries[allocation, index]
        if isinstance(allocation, Host):
            assert entry.resource.host is not None
            storage = make_linear_box(allocation.storage)
            content.write(storage, entry.resource.host, storage, self._should_bypass_caches(state))
            return
        transport = self._session.get_transport(allocation, queue)
        is_loaded = entry.key == state.key
        areas = (
            dict.fromkeys(entry.changed + state.changed) if is_loaded else list_areas(allocation)
        )
        for level, box in areas:
            transport.upload_box(entry.resource, content, level, box, method)
        entry.key, entry.changed = state.key, state.changed
