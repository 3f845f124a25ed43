"""What the ID of a sequence says about its program."""

from msgspec import Struct

from clperf.model.objects import Allocator


class Settings(Struct, frozen=True, kw_only=True):
    seed: int
    actions: int  # A bit mask.
    size: int
    limit: int | None
    # Set by the suite.
    kind: str | None = None  # Of its images.
    memory: Allocator | None = None  # Of its SVM or USM allocations.
    peer: bool = False
    # The features.
    sub_buffers: bool = False
    host_pointers: bool = False
    host_flags: bool = False
    host_memory: bool = False
    rects: bool = False
    fills: bool = False
    kernels: bool = False
    maps: bool = False
    migration: bool = False
    multi_queue: bool = False
    out_of_order: bool = False
    markers: bool = False
    user_events: bool = False
    callbacks: bool = False
    lifetimes: bool = False
    threads: bool = False
    command_buffers: bool = False
