"""Appends operations, each with the synchronization that it needs and little more."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from sys import maxsize

from msgspec.structs import replace

from clperf._ext.draws import Draws
from clperf._ext.ordering import OperationSet, Ordering
from clperf.model.control import (
    CreateQueue,
    CreateUserEvent,
    Marker,
    ReleaseQueue,
    SetUserEvent,
    Wait,
)
from clperf.model.objects import USM_ALLOCATORS, Allocation, Host, SubBuffer, View
from clperf.model.operations import (
    Command,
    Copy,
    Finish,
    HostCopy,
    KernelCopy,
    Map,
    Operation,
    Recording,
    Transfer,
    Unmap,
)
from clperf.model.program import Queue, get_locations
from clperf.suites.generator.settings import Settings

# The name of a root, the range of it that an object covers, and whether it is written.
Use = tuple[str, int, int, bool]


def get_use(target: Allocation | View, writes: bool = False) -> Use:
    if type(target) is SubBuffer:
        return target.root.name, target.offset, target.offset + target.size, writes
    return target.root.name, 0, maxsize, writes


def list_uses(operation: Operation) -> list[Use]:
    """Host memory has none: sources are never written, and destinations only once."""
    if isinstance(operation, Transfer):
        src, dst = operation.src.object, operation.dst.object
        uses = [] if type(src) is Host else [get_use(src)]
        return uses if type(dst) is Host else [*uses, get_use(dst, True)]
    if type(operation) is Map or type(operation) is Unmap:
        return [get_use(operation.mapping.location.object, operation.mapping.mode != "read")]
    return [get_use(location.object, True) for location in get_locations(operation)]


class Scheduler:
    """Any sequence of its methods gives a valid program, if the operations are valid alone."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.operations: list[Operation] = []
        self.queues = [Queue()]
        self._ordering = Ordering(self.queues)
        # By root, the operations that have each use.
        self._uses: defaultdict[str, dict[Use, OperationSet]] = defaultdict(dict)
        self._queue_indices = {0: 0}
        self._user_events: list[int] = []  # Those that are pending.
        self._events: list[int] = []  # The commands that have one.
        self._optional_events: set[int] = set()  # Dropped unless an operation waits for them.
        self._orphans: OperationSet = 0  # The commands of released queues.

    def _append_operation(self, operation: Operation) -> int:
        index = len(self.operations)
        if getattr(operation, "event", False):
            self._events.append(index)
        if operation.wait_list:
            self._optional_events.difference_update(operation.wait_list)
        self._ordering.append_operation(operation)
        self.operations.append(operation)
        return index

    def append_host_operation(self, operation: Operation) -> None:
        """One that neither waits nor releases."""
        self._append_operation(operation)

    def append_release(self, operation: Operation) -> None:
        self.set_user_events()
        self._append_operation(operation)

    def pick_queue(self, draws: Draws, allows_peer: bool = True) -> int:
        settings, number = self._settings, draws.draw_below(6)
        out_of_order = number >= 3 and settings.out_of_order
        if on_peer := settings.peer and number % 2 == 1 and allows_peer:
            number = 3 + out_of_order
        else:
            number = 2 if out_of_order else number % 2 * settings.multi_queue
        if number not in self._queue_indices:
            self._queue_indices[number] = len(self.queues)
            self.queues.append(Queue(on_peer, out_of_order))
        return self._queue_indices[number]

    def _find_conflicts(self, uses: Iterable[Use]) -> OperationSet:
        conflicts = 0
        for root, start, end, writes in uses:
            for (_, other_start, other_end, other_writes), users in self._uses[root].items():
                if (writes or other_writes) and start < other_end and other_start < end:
                    conflicts |= users
        return conflicts

    def _record_uses(self, uses: Iterable[Use], index: int) -> None:
        for use in uses:
            users = self._uses[use[0]]
            users[use] = users.get(use, 0) | 1 << index

    def set_user_events(self) -> None:
        """Before any wait: a driver may serialize commands that the program leaves unordered."""
        closures = self._ordering.closures
        while self._user_events:
            event = self._user_events.pop(-(self._settings.seed % 2))
            # The command after the event's creation is the one that names it.
            held = [
                index
                for index in range(event + 1, len(closures))
                if closures[index] >> event + 1 & 1
            ]
            # An event that is to be queried cannot be released while it is pending.
            queried = held[-1:] if self._settings.lifetimes and event % 2 else held
            self._append_operation(SetUserEvent(event, tuple(queried)))

    def wait_for_commands(self, commands: OperationSet) -> None:
        if wait_list := self._ordering.reduce_to_wait_list(
            commands & ~self._ordering.get_complete()
        ):
            self.set_user_events()
            self._append_operation(Wait(wait_list=wait_list))

    def append_wait(self, draws: Draws) -> None:
        """For some recent commands, or for a queue."""
        queue = self.pick_queue(draws)
        if draws.draw_chance(30):
            self.set_user_events()
            self._append_operation(Finish(queue))
        else:
            recent = self._events[-1 - draws.draw_below(4) :]
            self.wait_for_commands(sum(1 << index for index in recent))

    def _order_command(
        self, uses: list[Use], queue: int, draws: Draws, thread: int
    ) -> tuple[int, ...]:
        """The wait list of the next command, after any marker, barrier or wait that replaces it."""
        settings = self._settings
        conflicts, style = self._find_conflicts(uses), draws.draw_below(10)
        required = conflicts & ~self._ordering.get_implied(queue, thread)
        wait_list = self._ordering.reduce_to_wait_list(required)
        if thread:
            return wait_list
        if wait_list and style == 0:
            self.wait_for_commands(required)
            return ()
        if wait_list and style <= 5 and settings.markers:
            queues = {getattr(self.operations[index], "queue", None) for index in wait_list}
            source = queues.pop()
            # With no wait list, a marker or a barrier waits for all of its own queue.
            if (
                style <= 3
                and not queues
                and source is not None
                and not self.queues[source].is_temporary
            ):
                marker = Marker(is_barrier=style <= 2, queue=source)
            else:
                marker = Marker(is_barrier=style % 2 == 0, queue=queue, wait_list=wait_list)
            index = self._append_operation(marker)
            return () if marker.is_barrier and marker.queue == queue else (index,)
        if self._events and draws.draw_chance(35 if wait_list else 10):
            # The event that matters is then at any position of a longer list.
            others = [draws.pick_one(self._events) for _ in range(1 + draws.draw_below(3))]
            position = draws.draw_below(len(others) + 1)
            return tuple(dict.fromkeys([*others[:position], *wait_list, *others[position:]]))
        return wait_list

    def append_command(
        self, command: Command, draws: Draws, queue: int | None = None, thread: int = 0
    ) -> int:
        settings, uses = self._settings, list_uses(command)
        drawn_queue = (
            self.pick_queue(draws, type(command) is not KernelCopy) if queue is None else queue
        )
        is_held = draws.draw_chance(30) and settings.user_events and not thread
        callback = draws.draw_chance(30) and settings.callbacks
        flush, needs_event = draws.draw_chance(15), draws.draw_chance(60)
        wait_list = self._order_command(uses, drawn_queue, draws, thread)
        if is_held and not command.blocks_host:
            wait_list = self._add_user_event(wait_list, draws)
        if self._user_events and command.blocks_host:
            assert isinstance(command, (Copy, Map))
            command = replace(command, blocking=False)
        scheduled = replace(
            command,
            queue=drawn_queue,
            wait_list=wait_list,
            thread=thread,
            callback=callback,
            flush=flush,
        )
        index = self._append_operation(scheduled)
        self._record_uses(uses, index)
        if not (needs_event or callback):
            self._optional_events.add(index)
        return index

    def _add_user_event(self, wait_list: tuple[int, ...], draws: Draws) -> tuple[int, ...]:
        self._user_events.append(event := self._append_operation(CreateUserEvent()))
        return (event, *wait_list) if draws.draw_chance(50) else (*wait_list, event)

    def append_command_buffer(self, commands: Sequence[Command], number: int, draws: Draws) -> int:
        """Returns the index of the command that has its event."""
        uses = [use for command in commands for use in list_uses(command)]
        wait_list = self._order_command(uses, 0, draws, 0)
        if draws.draw_chance(30) and self._settings.user_events:
            wait_list = self._add_user_event(wait_list, draws)
        for position, command in enumerate(commands):
            recorded = replace(
                command,
                recording=Recording(number, position, len(commands)),
                wait_list=() if position else wait_list,
                event=position == len(commands) - 1,
            )
            index = self._append_operation(recorded)
        self._record_uses(uses, index)
        return index

    def append_direct_access(self, copy: HostCopy) -> None:
        """Of memory that the host reaches without a map."""
        # USM need not allow the host to access an allocation while the device reads it.
        is_exclusive = self._settings.memory in USM_ALLOCATORS
        uses = [
            (root, start, end, writes or is_exclusive)
            for root, start, end, writes in list_uses(copy)
        ]
        self.wait_for_commands(self._find_conflicts(uses))
        self._append_operation(copy)

    def create_queue(self, thread: int, out_of_order: bool) -> int:
        self.queues.append(Queue(out_of_order=out_of_order, is_temporary=True))
        self._append_operation(CreateQueue(len(self.queues) - 1, thread=thread))
        return len(self.queues) - 1

    def release_queue(
        self, queue: int, commands: Iterable[int], thread: int, finishes: bool
    ) -> None:
        if finishes:
            self._append_operation(Finish(queue, thread=thread))
        self._orphans |= sum(1 << index for index in commands)
        self._append_operation(ReleaseQueue(queue, thread=thread))

    def join_threads(self) -> None:
        """An operation of thread 0 separates these threads from the next."""
        self._append_operation(Wait())

    def finish_program(self) -> tuple[Operation, ...]:
        self.set_user_events()
        self.wait_for_commands(self._orphans)
        for index in self._optional_events:
            self.operations[index] = replace(self.operations[index], event=False)
        return tuple(self.operations)
