"""Seeded random programs of several operations, which the validator accepts."""

import random
from math import prod

from msgspec.structs import replace

from clperf.model.formats import FORMATS
from clperf.model.geometry import IMAGE_TYPES, Shape
from clperf.model.objects import Buffer, Host, Image, ImageBuffer, Location, MappedRegion, SubBuffer
from clperf.model.operations import Command, Copy, Fill, Finish, HostCopy, KernelCopy, Map, Unmap
from clperf.model.program import Program, Queue
from clperf.model.validation import InvalidProgramError, validate_program

FORMAT = FORMATS["rgba.unsigned_int8"]
SIZE = 2048
SUB_OFFSET = 512  # A multiple of every driver's base address alignment.


class _Generator:
    def __init__(self, seed, emulated_features):
        self.random = random.Random(seed)
        choice = self.random.choice
        access = choice(["read_write", "read_write", "read_only", "write_only", "none"])
        first = Buffer("first", SIZE, allocator=choice(["device", "use_host", "copy_host"]))
        second = Buffer("second", SIZE, host_access=access)
        self.hosts = [Host("host", SIZE), Host("pinned", SIZE, "pinned")]
        self.images = [
            Image(
                "plane",
                FORMAT,
                Shape(IMAGE_TYPES["2d"], (9, 7, 1)),
                levels=3 if emulated_features else 1,
            ),
            Image("volume", FORMAT, Shape(IMAGE_TYPES["3d"], (6, 5, 4))),
            Image("line", FORMAT, Shape(IMAGE_TYPES["1dbuffer"], (200, 1, 1)), allocator="buffer"),
        ]
        views = (
            SubBuffer("low", first, 0, 2 * SUB_OFFSET),
            SubBuffer("high", first, SUB_OFFSET, SIZE - SUB_OFFSET),
            ImageBuffer(self.images[2]),
        )
        self.buffers = [first, second, *views]
        queues = Queue(), Queue(), Queue(out_of_order=True)
        self.program = Program((first, second, *self.hosts, *self.images), (), views, queues)

    def pick_linear(self, candidates, size, step=1):
        target = self.random.choice(candidates)
        return Location(target, (step * self.random.randint(0, (target.size - size) // step), 0, 0))

    def pick_pixels(self, region=None):
        image = self.random.choice(self.images)
        level = self.random.randrange(image.levels)
        extent = image.shape.get_level_extent(level)
        region = region or tuple(self.random.randint(1, min(size, 6)) for size in extent)
        origin = tuple(
            self.random.randint(0, max(a - b, 0)) for a, b in zip(extent, region, strict=True)
        )
        return Location(image, origin, level), region

    def pick_rect(self, candidates, region):
        randint = self.random.randint
        row_pitch = region[0] + randint(0, 9)
        pitches = row_pitch, row_pitch * (region[1] + randint(0, 2))
        return Location(
            self.random.choice(candidates),
            (randint(0, 9), randint(0, 2), randint(0, 1)),
            0,
            pitches,
        )

    def make_copy(self):
        kind, size = self.random.randrange(5), self.random.randint(1, 600)
        memory = self.buffers + self.hosts
        if kind < 2:
            ends, region = (
                [self.pick_linear(self.buffers, size), self.pick_linear(memory, size)],
                (size, 1, 1),
            )
        elif kind == 2:
            region = tuple(self.random.randint(1, limit) for limit in (12, 4, 3))
            ends = [self.pick_rect(self.buffers, region), self.pick_rect(memory, region)]
            if ends[0].root == ends[1].root:
                return None  # Within one buffer, OpenCL also requires equal pitches.
        else:
            image, region = self.pick_pixels()
            linear = self.pick_linear(memory, prod(region) * FORMAT.size, FORMAT.size)
            ends = [image, linear if kind == 3 else self.pick_pixels(region)[0]]
        self.random.shuffle(ends)
        blocking = any(end.root in self.hosts for end in ends) and self.random.random() < 0.3
        return Copy(*ends, region, rect=kind == 2, blocking=blocking)

    def make_operations(self):
        kind, size = self.random.randrange(10), self.random.randint(1, 150) * 4
        if kind < 6:
            return [copy] if (copy := self.make_copy()) else []
        if kind == 6:
            return [Fill(self.pick_linear(self.buffers, size, 4), (size, 1, 1), 4)]
        if kind == 7:
            src, dst = (Location(buffer) for buffer in self.random.sample(self.buffers, 2))
            return [
                self.random.choice(
                    [KernelCopy(src, dst, (size, 1, 1), "copy_uint"), Finish(queue=1)]
                )
            ]
        location, region = self.pick_linear(self.buffers, size), (size, 1, 1)
        if kind == 8:
            location, region = self.pick_pixels()
        mode = self.random.choice(["read", "write", "invalidate", "read_write"])
        mapping = MappedRegion(f"mapping{len(self.program.operations)}", location, region, mode)
        ends = [Location(mapping), self.pick_linear(self.hosts, mapping.box.volume)]
        copy = HostCopy(*(ends if mode == "read" else ends[::-1]), region)
        return [Map(mapping), copy, Unmap(mapping)]

    def append_operations(self):
        """Proposes operations with ever more dependencies, and keeps the first valid form."""
        program, operations, queue = self.program, self.make_operations(), self.random.randrange(3)
        commands = [i for i, op in enumerate(program.operations) if isinstance(op, Command)]
        views = (*program.views, *(op.mapping for op in operations if isinstance(op, Map)))
        operations = [
            replace(op, queue=queue) if isinstance(op, Command) else op for op in operations
        ]
        for wait_list in ([], commands[-1:], commands[-3:], commands) if operations else ():
            first = replace(operations[0], wait_list=tuple(wait_list))
            candidate = replace(
                program, operations=(*program.operations, first, *operations[1:]), views=views
            )
            try:
                validate_program(candidate)
            except InvalidProgramError:
                continue
            self.program = candidate
            return


def generate_program(seed, emulated_features=True):
    """Without `emulated_features`, it needs nothing that the embedded driver lacks."""
    generator = _Generator(seed, emulated_features)
    length = generator.random.randint(2, 14)
    while len(generator.program.operations) < length:
        generator.append_operations()
    return generator.program
