"""Turns each action of a sequence into operations."""

from collections.abc import Callable

from clperf._ext.draws import Draws
from clperf._ext.ordering import list_indices
from clperf.model.control import Migrate
from clperf.model.geometry import has_common_byte
from clperf.model.objects import (
    HOST_ACCESSIBLE,
    Image,
    ImageBuffer,
    Location,
    MapMode,
    MappedRegion,
    MemoryObject,
)
from clperf.model.operations import Command, HostCopy, Map, Unmap
from clperf.model.program import Program
from clperf.suites.generator.memory import BUFFER_SLOTS, IMAGE_SLOTS, Memory
from clperf.suites.generator.scheduler import Scheduler, get_use, list_uses
from clperf.suites.generator.settings import Settings
from clperf.suites.generator.transfers import Direction, Transfers

FOCUS_LENGTH = 5  # The consecutive actions that mostly use one allocation.
# Slots that share an allocation.
_BUFFER_GROUPS = ((0, 0, 3, 4), (0, 3, 4), (1, 5), (2,))
_IMAGE_GROUPS = ((6, 6, 8), (6,), (7,), (7,), (0, 3, 4), (1, 5))
_THREAD_DIRECTIONS: tuple[Direction, ...] = ("write", "write", "read")
_MAP_MODES: dict[str, tuple[MapMode, ...]] = {
    "read_write": ("read", "read", "write", "read_write", "invalidate"),
    "read_only": ("read",),
    "write_only": ("write", "invalidate"),
}


def _is_direction_allowed(target: MemoryObject, direction: Direction) -> bool:
    return target.root.host_access in ("read_write", f"{direction}_only")


def _has_common_bytes(first: MemoryObject, second: MemoryObject) -> bool:
    if first.root is not second.root:
        return False
    (_, first_start, first_end, _), (_, second_start, second_end, _) = map(get_use, (first, second))
    return first_start < second_end and second_start < first_end


class _Generator:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._scheduler = settings, Scheduler(settings)
        self._memory = Memory(settings, self._scheduler)
        self._transfers = Transfers(settings, self._memory)
        self._groups = _IMAGE_GROUPS if settings.kind else _BUFFER_GROUPS
        self._mappings: dict[int, MappedRegion] = {}  # The live ones, by the index of their Map.

    def generate_program(self) -> Program:
        settings, memory = self._settings, self._memory
        focus_label = 0
        for index in list_indices(settings.actions):
            self._index, self._draw_count = index, 0
            if focus_label != (focus_label := -1 - index // FOCUS_LENGTH):
                self._focus = Draws(settings.seed, focus_label).pick_one(self._groups)
            self._draws = self._make_draws()
            append_action, feature = self._draws.pick_one(self._ACTIONS)
            if feature and not getattr(settings, feature):
                append_action = _Generator._append_transfer
            append_action(self)
        for index in list(self._mappings):
            self._unmap_region(index)
        if not memory.allocations or settings.lifetimes:
            memory.get_source()  # So that something is left to verify.
        operations = self._scheduler.finish_program()
        return Program(
            tuple(memory.allocations),
            operations,
            tuple(memory.views),
            tuple(self._scheduler.queues),
            kind="sequence",
            releases_events_early=settings.lifetimes,
            data_key=settings.seed,
        )

    def _make_draws(self) -> Draws:
        self._draw_count += 1
        return Draws(self._settings.seed, f"{self._index} {self._draw_count}")

    def _pick_object(self, is_focused: bool = True, is_linear: bool = False) -> MemoryObject:
        draws = self._draws
        other = draws.pick_one(self._groups)
        slot = draws.pick_one(self._focus if draws.draw_chance(80) and is_focused else other)
        return self._memory.get_object(slot % 6 if is_linear else slot)

    def _pick_pair(
        self, is_linear: bool = False, may_be_same: bool = False
    ) -> tuple[MemoryObject, MemoryObject]:
        first, second = self._pick_object(True, is_linear), self._pick_object(False, is_linear)
        if not (may_be_same and first is second and not isinstance(first, Image)):
            for slot in BUFFER_SLOTS:
                if not _has_common_bytes(first, second):
                    break
                second = self._memory.get_object(slot)
        return (first, second) if self._draws.draw_chance(50) else (second, first)

    def _unmap_conflicts(self, root: str, writes: bool) -> None:
        """No command may write any part of a mapped allocation, or read one mapped for writing."""
        for index, mapping in list(self._mappings.items()):
            if mapping.root.name == root and (writes or mapping.mode != "read"):
                self._unmap_region(index)

    def _unmap_for_command(self, command: Command) -> None:
        for root, _, _, writes in list_uses(command):
            self._unmap_conflicts(root, writes)

    def _append_command(self, command: Command) -> None:
        if self._mappings:
            self._unmap_for_command(command)
        self._scheduler.append_command(command, self._make_draws())

    def _append_wait(self) -> None:
        if self._mappings:
            self._unmap_region(self._draws.pick_one(list(self._mappings)))
        else:
            self._scheduler.append_wait(self._draws)

    def _append_host_copy(self, target: MemoryObject) -> bool:
        """Two times in three, if the object's flags allow it."""
        direction: Direction | None = self._draws.pick_one(("write", "read", None))
        if not (direction and _is_direction_allowed(target, direction)):
            return False
        self._append_command(self._transfers.make_host_copy(self._draws, direction, target))
        return True

    def _append_transfer(self) -> None:
        if not self._append_host_copy(self._pick_object()):
            ends = self._pick_pair(may_be_same=True)
            self._append_command(self._transfers.make_copy(self._draws, *ends))

    def _append_rect(self) -> None:
        direction: Direction | None = self._draws.pick_one(("write", "read", None))
        ends: tuple[MemoryObject | None, MemoryObject | None]
        if direction and _is_direction_allowed(
            target := self._pick_object(is_linear=True), direction
        ):
            ends = (None, target) if direction == "write" else (target, None)
        else:
            ends = self._pick_pair(is_linear=True)
        self._append_command(self._transfers.make_rect_copy(self._draws, *ends))

    def _append_fill(self) -> None:
        self._append_command(self._transfers.make_fill(self._draws, self._pick_object()))

    def _append_kernel(self) -> None:
        ends = self._pick_pair(is_linear=True)
        self._append_command(self._transfers.make_kernel_copy(self._draws, *ends))

    def _append_map(self) -> None:
        target = self._pick_object()
        root = target.root
        modes = _MAP_MODES.get(root.host_access)
        if not modes or root.allocator == "usm_device":
            self._append_transfer()
        elif self._draws.draw_chance(40):  # Two of one object, in its two halves.
            for half in (0, 1):
                self._map_region(f"mapped{self._index}_{half}", target, modes, half)
        else:
            self._map_region(f"mapped{self._index}", target, modes)

    def _map_region(
        self, name: str, target: MemoryObject, modes: tuple[MapMode, ...], half: int | None = None
    ) -> None:
        draws = self._make_draws()
        location, region = self._transfers.draw_location(draws, target, half)
        mapping = MappedRegion(name, location, region, draws.pick_one(modes))
        if location.root.allocator in HOST_ACCESSIBLE:
            self._scheduler.append_direct_access(self._make_host_access(mapping, location))
            return
        for index, other in list(self._mappings.items()):
            if other.root is mapping.root and not self._can_coexist(mapping, other):
                self._unmap_region(index)
        self._memory.views.append(mapping)
        command = Map(mapping, blocking=draws.draw_chance(40))
        self._mappings[self._scheduler.append_command(command, self._make_draws())] = mapping

    def _can_coexist(self, first: MappedRegion, second: MappedRegion) -> bool:
        if self._settings.memory:  # An SVM unmap names no region.
            return False
        is_same_object = first.location.object is second.location.object
        return first.mode == second.mode == "read" or (
            is_same_object and not has_common_byte(first.box, second.box)
        )

    def _make_host_access(self, mapping: MappedRegion, location: Location) -> HostCopy:
        """It writes every byte, so that an invalidated region is defined again."""
        draws, reads = Draws(self._settings.seed, mapping.name), mapping.mode == "read"
        host = self._transfers.make_host_location(
            draws, "read" if reads else "write", mapping.region, location.image
        )
        return HostCopy(*((location, host) if reads else (host, location)), mapping.region)

    def _unmap_region(self, map_index: int) -> None:
        scheduler, mapping = self._scheduler, self._mappings.pop(map_index)
        scheduler.wait_for_commands(1 << map_index)
        scheduler.append_host_operation(self._make_host_access(mapping, Location(mapping)))
        draws = Draws(self._settings.seed, f"un{mapping.name}")
        queue = getattr(scheduler.operations[map_index], "queue", 0)
        scheduler.append_command(Unmap(mapping), draws, queue if self._settings.peer else None)

    def _append_migration(self) -> None:
        draws, allocator = self._draws, self._settings.memory
        if allocator not in (None, "svm", "svm_fine", "usm_shared"):
            self._append_transfer()
            return
        has_two, to_host, returns = (draws.draw_chance(percent) for percent in (20, 65, 60))
        objects = self._pick_pair() if has_two and not allocator else (self._pick_object(),)
        # A write follows a discard, so that no undefined byte weakens the verification.
        discards = draws.draw_chance(30) and all(
            _is_direction_allowed(target, "write") and target.root.allocator != "buffer"
            for target in objects
        )
        if allocator == "usm_shared":  # Its flags may not be 0, and no combination is required.
            to_host, returns, discards = True, False, False
        # Where an alias was last used decides what the driver has to move.
        self._append_host_copy(self._memory.pick_alias(draws, objects[0]))
        self._append_command(Migrate(objects, to_host, discards))
        if returns:
            self._append_command(Migrate(objects, not to_host))
        for target in objects if discards else ():
            self._append_command(self._transfers.make_host_copy(draws, "write", target, whole=True))

    def _append_release(self) -> None:
        target = self._pick_object()
        if (
            self._settings.memory
            or isinstance(target, ImageBuffer)
            or not self._memory.can_release(target)
        ):
            self._append_transfer()
            return
        # Its bytes are not verified at the end, so they are read now.
        if target.root is target and _is_direction_allowed(target, "read"):
            self._append_command(self._transfers.make_host_copy(self._draws, "read", target, True))
        self._unmap_conflicts(target.root.name, writes=True)
        self._memory.release_object(target)

    def _append_threads(self) -> None:
        """Each thread has its own object, and its own queue or the first."""
        scheduler, settings = self._scheduler, self._settings
        slots = ((*IMAGE_SLOTS, 0) if settings.kind else BUFFER_SLOTS)[
            : 2 + self._draws.draw_chance(30)
        ]
        shares_queue, finishes = self._draws.draw_chance(40), self._draws.draw_chance(50)
        targets = [self._memory.get_object(slot) for slot in slots]
        for target in targets:
            self._unmap_conflicts(target.name, writes=True)
        scheduler.set_user_events()
        for thread, target in enumerate(targets, 1):
            draws, indices = self._make_draws(), []
            out_of_order = draws.draw_chance(30) and settings.out_of_order
            queue = 0 if shares_queue else scheduler.create_queue(thread, out_of_order)
            for direction in _THREAD_DIRECTIONS[draws.draw_below(2) :]:
                command = self._make_thread_command(target, direction)
                indices.append(scheduler.append_command(command, self._make_draws(), queue, thread))
            if queue:
                scheduler.release_queue(queue, indices, thread, finishes or not settings.lifetimes)
        scheduler.join_threads()

    def _make_thread_command(self, target: MemoryObject, direction: Direction) -> Command:
        draws, transfers, settings = self._make_draws(), self._transfers, self._settings
        style, is_image = draws.draw_below(4), isinstance(target, Image)
        is_allowed = _is_direction_allowed(target, direction)
        if direction == "write" and style == 0 and settings.fills:
            return transfers.make_fill(draws, target)
        if is_allowed and style == 1 and settings.rects and not is_image:
            ends = (None, target) if direction == "write" else (target, None)
            return transfers.make_rect_copy(draws, *ends)
        if is_allowed and (style < 3 or is_image):
            return transfers.make_host_copy(draws, direction, target)
        return (
            transfers.make_fill(draws, target)
            if is_image
            else transfers.make_copy(draws, target, target)
        )

    def _make_recordable_command(self) -> Command:
        self._draws = draws = self._make_draws()
        style = draws.draw_below(4)
        if style == 0 and self._settings.fills:
            return self._transfers.make_fill(draws, self._pick_object())
        if style == 1 and self._settings.rects:
            return self._transfers.make_rect_copy(draws, *self._pick_pair(is_linear=True))
        return self._transfers.make_copy(draws, *self._pick_pair())

    def _append_command_buffer(self) -> None:
        scheduler = self._scheduler
        length, enqueue_count = 1 + self._draws.draw_below(3), 1 + self._draws.draw_below(3)
        commands = [self._make_recordable_command() for _ in range(length)]
        for command in commands:
            self._memory.retained.update(root for root, *_ in list_uses(command))
            self._unmap_for_command(command)
        for remaining in reversed(range(enqueue_count)):
            index = scheduler.append_command_buffer(commands, self._index, self._make_draws())
            if remaining:
                # It may not be enqueued while pending. A write makes the next enqueue matter.
                scheduler.wait_for_commands(1 << index)
                target = commands[-1].writes[0].location.object
                assert isinstance(target, MemoryObject)
                if _is_direction_allowed(target, "write"):
                    write = self._transfers.make_host_copy(self._make_draws(), "write", target)
                    self._append_command(write)

    # By weight, each with the feature without which it is a plain transfer.
    _ACTIONS: "tuple[tuple[Callable[[_Generator], None], str | None], ...]" = (
        *[(_append_transfer, None)] * 9,
        *[(_append_rect, "rects")] * 3,
        *[(_append_fill, "fills")] * 2,
        *[(_append_kernel, "kernels")] * 2,
        *[(_append_map, "maps")] * 5,
        *[(_append_migration, "migration")] * 4,
        *[(_append_release, "lifetimes")] * 4,
        *[(_append_threads, "threads")] * 1,
        *[(_append_command_buffer, "command_buffers")] * 2,
        *[(_append_wait, None)] * 1,
    )


def generate_program(settings: Settings) -> Program:
    return _Generator(settings).generate_program()
