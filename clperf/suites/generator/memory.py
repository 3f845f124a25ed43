"""The memory of a generated program: objects in fixed slots, created when they are first used."""

from math import prod

from clperf._ext.draws import Draws
from clperf.model.control import CreateObject, ReleaseObject
from clperf.model.formats import FORMATS
from clperf.model.geometry import IMAGE_TYPES, Shape
from clperf.model.objects import (
    INITIALIZED_AT_CREATION,
    STATIC_CAPACITY,
    Allocation,
    Allocator,
    Buffer,
    Host,
    HostAccess,
    HostAllocator,
    Image,
    ImageBuffer,
    MemoryObject,
    SubBuffer,
    View,
)
from clperf.suites.generator.scheduler import Scheduler
from clperf.suites.generator.settings import Settings

BUFFER_SLOTS, IMAGE_SLOTS, IMAGE_BUFFER_SLOT = (0, 1, 2), (6, 7), 8
_PARENT_SLOTS = {3: 0, 4: 0, 5: 1}  # Of the sub-buffers.
MIN_OBJECT_SIZE = 64
# Every device with images has these, and moves their bytes without a tolerance.
_FORMATS = [FORMATS[f"rgba.unsigned_int{bits}"] for bits in (8, 16, 32)]
_ALLOCATORS: tuple[Allocator, ...] = ("use_host", "copy_host") * 2 + ("alloc_host", "device")
_LATE_ALLOCATORS: tuple[Allocator, ...] = ("copy_host", "use_host")
_HOST_ACCESSES: tuple[HostAccess, ...] = ("read_write", "read_only", "write_only", "none")
_SOURCES: tuple[HostAllocator, ...] = ("pinned", "readonly", "file", "static")
_DESTINATIONS: tuple[HostAllocator, ...] = ("pageable", "pinned", "file", "static")
_MAX_EXTENT = 2048


class Memory:
    def __init__(self, settings: Settings, scheduler: Scheduler) -> None:
        self._settings, self._scheduler = settings, scheduler
        self.allocations: list[Allocation] = []
        self.views: list[View] = []
        self.retained: set[str] = set()  # The roots that a command buffer uses.
        self._live: dict[int, MemoryObject] = {}
        self._generations = dict.fromkeys(range(IMAGE_BUFFER_SLOT + 1), 0)
        draws = Draws(settings.seed, "host")
        source, destination = draws.pick_one(_SOURCES), draws.pick_one(_DESTINATIONS)
        self._format = draws.pick_one(_FORMATS)
        self._host_size = 4 * settings.size + 4096
        if not settings.host_memory:
            source = destination = "pageable"
        elif self._host_size > STATIC_CAPACITY:
            source, destination = (
                "pageable" if a == "static" else a for a in (source, destination)
            )
        self._source, self._has_source = Host("source", self._host_size, source), False
        self._destination_allocator = (
            "pageable" if source == destination == "static" else destination
        )
        self._destinations: list[Host] = []
        self._destination_end = self._host_size

    def get_source(self) -> Host:
        if not self._has_source:
            self._has_source = True
            self.allocations.append(self._source)
        return self._source

    def reserve_destination(self, size: int) -> tuple[Host, int]:
        """Bytes that nothing else writes, so that each read is verified. They are pixel-aligned."""
        if self._destination_end + size > self._host_size:
            count = len(self._destinations)
            allocator = "pageable" if count else self._destination_allocator
            self._destinations.append(Host(f"result{count or ''}", self._host_size, allocator))
            self.allocations.append(self._destinations[-1])
            self._destination_end = 0
        offset = self._destination_end
        self._destination_end += size + -size % 16
        return self._destinations[-1], offset

    def get_object(self, slot: int) -> MemoryObject:
        settings = self._settings
        if slot in _PARENT_SLOTS and not settings.sub_buffers:
            slot = _PARENT_SLOTS[slot]
        if slot not in self._live:
            generation = self._generations[slot]
            self._generations[slot] += 1
            suffix = f"{slot}{generation or ''}"
            self._live[slot] = self._create_object(slot, suffix, generation > 0)
        return self._live[slot]

    def _create_object(self, slot: int, suffix: str, is_replacement: bool) -> MemoryObject:
        settings, draws = self._settings, Draws(self._settings.seed, f"object {suffix}")
        if slot == IMAGE_BUFFER_SLOT:
            image = self.get_object(IMAGE_SLOTS[0])
            if not isinstance(image, Image) or image.allocator != "buffer":
                return self.get_object(BUFFER_SLOTS[-1])
            self.views.append(view := ImageBuffer(image))
            return view
        is_late = (draws.draw_chance(50) and settings.lifetimes) or is_replacement
        target: Buffer | Image | SubBuffer
        if slot in _PARENT_SLOTS:
            self.views.append(target := self._make_sub_buffer(slot, f"sub{suffix}", draws))
            # Its parent may be late.
            is_late = settings.lifetimes
        else:
            self.allocations.append(target := self._make_root(slot, suffix, draws, is_replacement))
            is_late &= target.allocator in INITIALIZED_AT_CREATION
        if is_late:
            self._scheduler.append_host_operation(CreateObject(target))
        return target

    def _make_sub_buffer(self, slot: int, name: str, draws: Draws) -> SubBuffer:
        """It starts at a quarter of the `size` axis, which by default suits every known device."""
        parent, quarter = self.get_object(_PARENT_SLOTS[slot]), self._settings.size // 512 * 128
        assert isinstance(parent, Buffer)
        offset = quarter * draws.draw_below(4)
        available = parent.size - offset
        size = draws.pick_one((available, quarter, draws.draw_length(available)))
        return SubBuffer(name, parent, offset, min(max(size, MIN_OBJECT_SIZE), available))

    def _make_root(self, slot: int, suffix: str, draws: Draws, is_late: bool) -> Buffer | Image:
        settings = self._settings
        allocators = _LATE_ALLOCATORS if is_late else _ALLOCATORS
        drawn_allocator, drawn_access = draws.pick_one(allocators), draws.pick_one(_HOST_ACCESSES)
        plain_allocator: Allocator = "copy_host" if is_late else "device"
        allocator = settings.memory or (
            drawn_allocator if settings.host_pointers else plain_allocator
        )
        access = drawn_access if settings.host_flags else "read_write"
        size = settings.size - draws.draw_below(64) * draws.draw_chance(50)
        if slot in BUFFER_SLOTS:
            return Buffer(f"buffer{suffix}", size, allocator=allocator, host_access=access)
        assert settings.kind
        if settings.kind.endswith("buffer") and (
            settings.kind == "1dbuffer" or slot == IMAGE_SLOTS[0]
        ):
            allocator, access = "buffer", "read_write"
        image_type = IMAGE_TYPES["2d" if settings.kind == "2dbuffer" else settings.kind]
        pixel_count, extent = size // self._format.size, [1, 1, 1]
        side = 1 << (pixel_count.bit_length() - 1) // image_type.rank
        for axis in range(1, image_type.rank):
            extent[axis] = max(side - draws.draw_below(side // 2), 2)
        extent[0] = min(pixel_count // prod(extent), _MAX_EXTENT)
        shape = Shape(image_type, (extent[0], extent[1], extent[2]))
        # The specification is unclear on a 1D array's pitches.
        has_pitches = allocator in INITIALIZED_AT_CREATION and image_type.spatial > 1
        pad = (
            (draws.draw_below(8), draws.draw_below(2))
            if has_pitches and draws.draw_chance(25)
            else None
        )
        return Image(
            f"image{suffix}", self._format, shape, pad=pad, allocator=allocator, host_access=access
        )

    def pick_alias(self, draws: Draws, target: MemoryObject) -> MemoryObject:
        """A live object of the same allocation, which may be `target`."""
        root = target.root
        return draws.pick_one([other for other in self._live.values() if other.root is root])

    def can_release(self, target: MemoryObject) -> bool:
        """The specification keeps a released buffer alive for sub-buffers, but not for images."""
        root = target.root
        return root.allocator != "buffer" and root.name not in self.retained

    def release_object(self, target: MemoryObject) -> None:
        """Sub-buffers of it stay in use. Its slot gets a new object when it is next used."""
        assert not isinstance(target, ImageBuffer)
        self._live = {slot: other for slot, other in self._live.items() if other is not target}
        self._scheduler.append_release(ReleaseObject(target))
