"""The operations that transfer no region: synchronization, lifetimes, migration and refusals."""

from clperf.model.objects import Buffer, Image, Location, MemoryObject, SubBuffer
from clperf.model.operations import Access, Command, Operation


class Marker(Command, frozen=True):
    """With no wait list, it waits for all earlier commands of its queue."""

    is_barrier: bool = False  # Later commands of its queue wait for it.


class Wait(Operation, frozen=True):
    """The host waits for the wait list."""


class CreateUserEvent(Operation, frozen=True):
    """Commands can have its index in their wait lists."""


class SetUserEvent(Operation, frozen=True):
    event_index: int
    held: tuple[int, ...] = ()  # Commands that depend on it, and so must not be complete yet.


class Migrate(Command, frozen=True):
    objects: tuple[MemoryObject, ...]  # Memory objects, or one SVM or USM allocation.
    to_host: bool = False
    discards: bool = False  # CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED.

    @property
    def writes(self) -> tuple[Access, ...]:
        """It may overlap no other access, even if it changes no byte."""
        locations = map(Location, self.objects)
        return tuple(
            Access(end, end.image.get_box() if end.image else end.object_box) for end in locations
        )

    @property
    def payload(self) -> int:
        return sum([target.size for target in self.objects])


class CreateObject(Operation, frozen=True):
    """Without one, an object is created and loaded before the first operation. With one, an
    allocation that is not initialized at creation starts undefined."""

    object: Buffer | Image | SubBuffer


class ReleaseObject(Operation, frozen=True):
    """Commands may still be using it. A released allocation is not verified."""

    object: Buffer | Image | SubBuffer


class CreateQueue(Operation, frozen=True):
    """Of a temporary queue."""

    queue: int


class ReleaseQueue(Operation, frozen=True):
    """Its commands need not be complete."""

    queue: int


class Refused(Operation, frozen=True):
    """An invalid call. It must return one of `statuses`, and change nothing."""

    operation: Command | CreateObject
    statuses: tuple[str, ...]  # Such as "CL_INVALID_VALUE".
    # Arguments to replace, by parameter name. Text is the name of an object or other variable.
    overrides: tuple[tuple[str, int | bytes | str | None], ...] = ()
    can_corrupt_memory: bool = False  # If accepted, it may write outside the program's objects.
