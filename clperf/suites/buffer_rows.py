"""The buffer cases of each profile."""

from collections.abc import Iterator, Sequence
from itertools import product

from clperf.model.geometry import Box, has_rect_overlap, make_pitched_box
from clperf.model.objects import POINTER_ALLOCATORS, SVM_ALLOCATORS, USM_ALLOCATORS
from clperf.model.units import show_size
from clperf.suites.axes import MAP_MODES, format_dimensions
from clperf.suites.suite import Plan, Row

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
HOSTS = ("pageable", "pinned")
LATENCY_SIZE = "4KiB"
LARGE_SIZE = "256MiB"  # Beyond the caches of today's GPUs and server CPUs.


def list_timed_sizes(plan: Plan, minimum: int = 1) -> list[str]:
    sweep = [show_size(4**power) for power in range(16) if 4**power >= minimum]
    return plan.select_by_profile([LATENCY_SIZE, "64MiB"], [LATENCY_SIZE, LARGE_SIZE], sweep)


def _select_if_full_profile(plan: Plan, *rows: Row) -> list[Row]:
    """Variants that only the full profile times."""
    return list(rows) if plan.profile == "full" else []


def _list_pointer_rows(allocators: Sequence[str] = POINTER_ALLOCATORS) -> list[Row]:
    return [{"memory": allocator} for allocator in allocators]


def _add_timed_sizes(plan: Plan, *variants: Row) -> list[Row]:
    """A latency and a rate for each, in the full profile."""
    rows = ({"size": size} | variant for variant in variants for size in (LATENCY_SIZE, "64MiB"))
    return _select_if_full_profile(plan, *rows)


_RECORDED: Row = {"recorded": "yes"}
_POINTER_COPIES: list[Row] = [
    *_list_pointer_rows(),
    {"memory": "usm_host", "dst_memory": "usm_device"},
    {"memory": "usm_device", "dst_memory": "usm_host"},
]
_MIGRATIONS: list[Row] = [
    *(
        {"path": path} | row
        for path in ("to_host", "round_trip")
        for row in ({}, {"memory": "svm"})
    ),
    *({"path": "to_device", "memory": memory} for memory in ("use_host", "copy_host")),
    {"path": "to_host", "memory": "usm_shared"},
]


def plan_timed_with_host(plan: Plan) -> Iterator[Row]:
    for host in HOSTS:
        yield from ({"size": size, "host": host} for size in list_timed_sizes(plan))
        yield from _select_if_full_profile(
            plan,
            *({"size": "64MiB", "host": host, "align": align} for align in ("1", "16", "64")),
            *({"size": "64MiB", "host": host, "queues": queues} for queues in ("2", "4")),
            {"size": "4MiB", "host": host, "cache": "cold"},
        )
        rows = _list_pointer_rows(POINTER_ALLOCATORS if host == "pageable" else ["svm"])
        yield from _add_timed_sizes(plan, *(row | {"host": host} for row in rows))


def plan_timed_copy(plan: Plan) -> Iterator[Row]:
    yield from ({"size": size} for size in list_timed_sizes(plan))
    if plan.profile != "quick":
        yield {"size": LARGE_SIZE, "memory": "use_host"}
    yield from _select_if_full_profile(
        plan,
        {"size": "64MiB", "src_offset": "1"},
        {"size": "64MiB", "queues": "4"},
        {"size": "4MiB", "cache": "cold"},
        {"size": "16MiB", "cache": "cold"},
    )
    yield from _add_timed_sizes(plan, *_POINTER_COPIES, _RECORDED)


def plan_timed_fill(plan: Plan) -> Iterator[Row]:
    yield from ({"size": size} for size in list_timed_sizes(plan, 4))
    yield from _select_if_full_profile(
        plan, *({"size": "64MiB", "pattern": size} for size in ("1", "16", "128"))
    )
    yield from _add_timed_sizes(plan, *_list_pointer_rows(), _RECORDED)


def plan_timed_map(plan: Plan) -> Iterator[Row]:
    for mode in ("read", "write"):
        yield from ({"size": size, "mode": mode} for size in list_timed_sizes(plan))
    yield from _select_if_full_profile(
        plan,
        {"size": "64MiB", "mode": "invalidate"},
        {"size": "64MiB", "mode": "read", "memory": "alloc_host"},
        {"size": "64MiB", "mode": "read", "memory": "svm"},
    )


def plan_timed_rect(plan: Plan) -> list[Row]:
    region_axes = {
        "from": "0x0x0",
        "to": "0x0x0",
        "region": "8192x8192x1",
        "src_pitch": "8448x0",
        "tail": "256",
    }
    return _select_if_full_profile(
        plan,
        *({"op": op} | region_axes for op in ("write", "read", "copy")),
        *({"op": op, "host": "pinned"} | region_axes for op in ("write", "read")),
        {"op": "copy"} | region_axes | _RECORDED,
    )


def plan_timed_kernel(plan: Plan) -> Iterator[Row]:
    if plan.profile != "quick":
        for width in ("uint", "uint4"):
            yield from ({"size": size, "width": width} for size in list_timed_sizes(plan, 16))
        yield {"size": LARGE_SIZE, "width": "uint4", "memory": "use_host"}


def plan_timed_duplex(plan: Plan) -> list[Row]:
    return _select_if_full_profile(plan, *({"size": "64MiB", "host": host} for host in HOSTS))


def plan_timed_migrate(plan: Plan) -> list[Row]:
    return _add_timed_sizes(plan, *_MIGRATIONS)


def plan_timed_peer(plan: Plan) -> list[Row]:
    return _select_if_full_profile(plan, {"size": LATENCY_SIZE}, {"size": LARGE_SIZE})


_ON_DEVICE: list[Row] = [
    {"event": "no"},
    {"sub": "0"},
    {"sub": "4KiB"},
    *({"memory": memory} for memory in ("use_host", "copy_host", "alloc_host")),
    {"sub": "4KiB", "memory": "use_host"},
]
_ANY_COMMAND: list[Row] = [
    *_ON_DEVICE,
    {"memory": "svm"},
    *({"memory": "use_host", "backing_align": align} for align in ("1", "16")),
    *({"access": access} for access in ("read_only", "write_only")),
]
_DESTINATIONS: list[Row] = [
    {"dst_memory": "use_host"},
    {"memory": "use_host", "dst_memory": "use_host"},
    {"dst_sub": "4KiB"},
    {"sub": "4KiB", "dst_sub": "12KiB"},
]
NOT_BLOCKING: list[Row] = [{"blocking": "no"}, {"blocking": "no", "event": "no"}]
_STREAM_SIZE: Row = {"size": "20000"}
_STREAM_RECT: Row = {"from": "3x1x0", "to": "8x2x0", "region": "90x50x1", "tail": "256"}
_STREAM_RECT |= {"src_pitch": "100x0", "dst_pitch": "128x0"}
STREAM_EXAMPLES: dict[str, list[Row]] = {
    "buffer.write": [_STREAM_SIZE | {"host": host} for host in HOSTS],
    "buffer.read": [_STREAM_SIZE | {"host": host} for host in HOSTS],
    "buffer.copy": [_STREAM_SIZE],
    "buffer.fill": [_STREAM_SIZE],
    "buffer.map": [_STREAM_SIZE | {"mode": mode} for mode in ("read", "write")],
    "buffer.rect": [
        *(_STREAM_RECT | {"op": op, "host": host} for op in ("write", "read") for host in HOSTS),
        _STREAM_RECT | {"op": "copy"},
    ],
    "buffer.kernel": [_STREAM_SIZE | {"width": "uint"}],
}
_ALIGNMENTS: list[Row] = [{"align": str(align)} for align in (1, 2, 3, 4, 8, 17, 63, 4095)]


def _generate_range_rows(
    plan: Plan, variants: Sequence[Row], unit: int = 1, offsets: Sequence[str] = ("offset",)
) -> Iterator[Row]:
    """Sizes around the places where drivers change method, each whole, inside and at the end."""

    def make_row(size: int, inside: bool, at_end: bool = False) -> Row:
        row = {"size": show_size(-(-size // unit) * unit)}
        if inside:
            row |= {name: show_size(plan.draw_integer(1, 5000) * unit) for name in offsets}
            row["tail"] = "0" if at_end else show_size(plan.draw_integer(1, 300))
        return row

    edges = plan.select_by_profile(
        (64, 4 * KIB),
        (4, 16, 64, 256, 4 * KIB, 64 * KIB, MIB),
        (4, 16, 64, 256, KIB, 4 * KIB, 64 * KIB, MIB, 2 * MIB, 16 * MIB),
    )
    for size in (1, 2, *(edge + step for edge in edges for step in (-1, 0, 1))):
        yield from (make_row(size, False), make_row(size, True), make_row(size, True, at_end=True))
    # Aligned transfers take the fast paths, and far ones need more than 16 or 24 bits.
    far = plan.select_by_profile(
        (256, 64 * KIB), *[(128, 256, 4 * KIB, 64 * KIB, MIB, 16 * MIB)] * 2
    )
    for offset, size in product(far if offsets else (), (256, 64 * KIB)):
        aligned = {name: show_size(offset + 256 * n) for n, name in enumerate(offsets)}
        odd = {name: show_size(offset + plan.draw_integer(1, 99) * unit) for name in offsets}
        yield make_row(size, False) | aligned | {"tail": "256"}
        yield (
            make_row(size + 1, False) | plan.pick_one((aligned, odd))
            if size == 256
            else make_row(size, False) | odd
        )
    for variant in variants:
        yield make_row(plan.draw_integer(1, 300), True) | variant
        if plan.profile != "quick":
            yield make_row(4 * KIB, False) | variant
            yield make_row(plan.draw_integer(4 * KIB, 300 * KIB), True) | variant
            yield make_row(4 * MIB + plan.pick_one((0, plan.draw_integer(1, 999))), True) | variant
    for _ in range(plan.select_by_profile(0, 20, 200)):
        mixed = plan.pick_one(variants) | plan.pick_one(
            [variant for variant in variants if "memory" not in variant]
        )
        if "sub" in mixed:  # The spec does not say that a sub-buffer may be unaligned this way.
            mixed.pop("backing_align", None)
        if mixed.get("memory") != "svm":
            yield make_row(plan.draw_integer(1, 1 << plan.draw_integer(4, 21)), True) | mixed


def _generate_large_rows(
    plan: Plan, unit: int = 1, offsets: Sequence[str] = ("offset",)
) -> Iterator[Row]:
    if plan.profile != "quick":
        for size in (4 * MIB, 17 * MIB, 65 * MIB):
            inside = {name: show_size(plan.draw_integer(1, 99) * unit) for name in offsets}
            yield {"size": show_size(size + plan.draw_integer(1, 99) * unit), "tail": "77"} | inside
    if plan.profile == "full":
        for limit in (2 * GIB, 4 * GIB):  # Where signed and unsigned 32-bit numbers wrap.
            yield {"size": show_size(limit + 4 * KIB), "tail": "77"}
            for name in offsets:
                for start in (limit - 4 * KIB, limit + 4 * KIB):
                    yield {
                        "size": "8KiB",
                        name: show_size(start),
                        "tail": show_size(limit + 16 * KIB - start),
                    }


def _add_checked_sizes(
    plan: Plan, variants: Sequence[Row], offsets: Sequence[str] = ("offset",)
) -> Iterator[Row]:
    """Each whole, inside and large. It draws no random number, so other rows keep their IDs."""
    inside = {name: show_size(1028 + 64 * n) for n, name in enumerate(offsets)}
    inside |= {"tail": "77"} if offsets else {}
    sizes = [{"size": "300"} | inside, {"size": "4KiB"}, {"size": show_size(MIB + 4)} | inside]
    for variant in variants:
        yield from (row | variant for row in sizes[: plan.select_by_profile(1, None, None)])


_OTHER_POINTERS = _list_pointer_rows((*SVM_ALLOCATORS[1:], *USM_ALLOCATORS))


def _generate_host_rows(plan: Plan, hosts: Sequence[str]) -> Iterator[Row]:
    variants = [*_ANY_COMMAND, *NOT_BLOCKING, *_ALIGNMENTS, {"queues": "3"}]
    for host in hosts:
        yield from (row | {"host": host} for row in _generate_range_rows(plan, variants))
    rows = (*_generate_large_rows(plan), *_add_checked_sizes(plan, _OTHER_POINTERS))
    yield from (row | {"host": "pageable"} for row in rows)
    if plan.profile != "quick":
        yield from ({"size": show_size(9 * MIB + 1), "host": host, "align": "1"} for host in hosts)


def plan_checked_write(plan: Plan) -> Iterator[Row]:
    return _generate_host_rows(plan, (*HOSTS, "readonly"))


def plan_checked_read(plan: Plan) -> Iterator[Row]:
    return _generate_host_rows(plan, HOSTS)


def plan_checked_copy(plan: Plan) -> Iterator[Row]:
    offsets = ("src_offset", "dst_offset")
    variants = [*_ANY_COMMAND, *_DESTINATIONS, {"bystanders": "3"}, {"queues": "3"}]
    variants += [{"dst_access": "read_only"}, {"access": "read_only", "dst_access": "write_only"}]
    yield from _generate_range_rows(plan, variants, 1, offsets)
    for size in (1, 63, 4 * KIB, 70001, 3 * MIB):
        for gap in (0, plan.draw_integer(1, 999)):
            near = plan.draw_integer(0, 99)
            ends = (show_size(near), show_size(near + size + gap))
            for src, dst in (ends, ends[::-1]):
                within = {
                    "size": show_size(size),
                    "src_offset": src,
                    "dst_offset": dst,
                    "same": "yes",
                }
                yield from (within, within | {"sub": "4KiB", "tail": "9"})
    yield from _generate_large_rows(plan, 1, offsets)
    yield from _add_checked_sizes(plan, [*_POINTER_COPIES[1:], _RECORDED], offsets)


def plan_checked_fill(plan: Plan) -> Iterator[Row]:
    values: list[Row] = [{"value": "zero"}, {"value": "ones"}]
    for power in range(8):
        # Every variant at three pattern sizes is enough, and each is tried large.
        variants = [*(_ANY_COMMAND if power in (0, 2, 7) else _ON_DEVICE[:3]), *values]
        rows = _generate_range_rows(plan, variants, 1 << power)
        yield from (row | {"pattern": str(1 << power)} for row in rows)
    yield from _generate_large_rows(plan, 4)
    yield from _add_checked_sizes(plan, [*_OTHER_POINTERS, _RECORDED])


def plan_checked_map(plan: Plan) -> Iterator[Row]:
    for mode in MAP_MODES:
        yield from (
            row | {"mode": mode}
            for row in _generate_range_rows(plan, [*_ANY_COMMAND, *NOT_BLOCKING])
        )
        yield from (row | {"mode": mode} for row in _generate_large_rows(plan))
        yield from _add_checked_sizes(plan, [{"mode": mode, "memory": "svm_fine"}])


def plan_checked_kernel(plan: Plan) -> Iterator[Row]:
    for width, unit in (("uint", 4), ("uint4", 16)):
        rows = _generate_range_rows(plan, [*_ON_DEVICE, *_DESTINATIONS], unit, ())
        yield from (
            row | {"width": width} for row in (*rows, *_generate_large_rows(plan, unit, ()))
        )


def plan_checked_duplex(plan: Plan) -> list[Row]:
    return [{"size": size, "host": host} for size in ("333", "3MiB") for host in HOSTS]


def plan_checked_migrate(plan: Plan) -> Iterator[Row]:
    memories = "use_host", "copy_host", "alloc_host", "svm_fine"
    others = [{"path": "round_trip", "memory": memory} for memory in memories]
    return _add_checked_sizes(plan, [*_MIGRATIONS, *others], ())


def plan_checked_peer(plan: Plan) -> list[Row]:
    return [{"size": "333"}, {"size": "3MiB"}]


def _make_rect_row(plan: Plan, op: str, same: bool = False) -> Row | None:
    region = (
        plan.pick_one((1, plan.draw_integer(2, 7), plan.draw_integer(8, 300), 64)),
        plan.pick_one((1, plan.draw_integer(2, 40), plan.draw_integer(2, 40))),
        plan.pick_one((1, plan.draw_integer(2, 9))),
    )
    row = {"op": op, "region": format_dimensions(region)}
    boxes: list[Box] = []
    for end, pitch in (("from", "src_pitch"), ("to", "dst_pitch")):
        if not (same and boxes):
            row_pitch = plan.pick_one((0, region[0], region[0] + plan.draw_integer(1, 400), 512))
            slice_pitch = (row_pitch or region[0]) * (
                region[1] + plan.pick_one((0, plan.draw_integer(1, 50)))
            )
            pitches = (row_pitch, plan.pick_one((0, slice_pitch, slice_pitch)))
        x, y, z = (
            plan.pick_one((0, plan.draw_integer(1, maximum), plan.draw_integer(1, maximum)))
            for maximum in (200, 30, 4)
        )
        row |= {end: format_dimensions((x, y, z)), pitch: format_dimensions(pitches)}
        boxes.append(make_pitched_box(region, *pitches).get_sub_box((x, y, z), region))
    # NVIDIA requires the whole last slice to fit, so most cases pad for it.
    padding = max(box.slice_pitch for box in boxes)
    row["tail"] = show_size(plan.pick_one((0, 100, padding, padding, padding)))
    if same:
        return None if has_rect_overlap(*boxes) else row | {"same": "yes"}
    return row


def plan_checked_rect(plan: Plan) -> Iterator[Row]:
    on_device: list[Row] = [{}, {}, {}, {"event": "no"}, {"memory": "use_host"}]
    for op in ("write", "read", "copy"):
        variants = (
            on_device
            if op == "copy"
            else [*on_device, *NOT_BLOCKING, {"align": "3"}, {"sub": "4KiB"}]
        )
        for same in (False, True) if op == "copy" else (False,):
            for _ in range(plan.select_by_profile(30, 300, 3000)):
                if row := _make_rect_row(plan, op, same):
                    yield row | plan.pick_one(variants)
        wide = {"op": op, "from": "3x1x0", "to": "5x2x0", "tail": "16KiB"}
        if plan.profile != "quick":
            yield wide | {"region": "4099x1025x2", "src_pitch": "4352x0", "dst_pitch": "4111x0"}
            yield wide | {"region": "40x30x2", "sub": "4KiB"}
            yield wide | {
                "region": "300x9x2",
                "src_pitch": "70001x0",
                "dst_pitch": "131072x0",
                "tail": "2MiB",
            }
        if plan.profile == "full":
            for name in ("src_pitch", "dst_pitch"):
                yield wide | {"region": "64x3x5", name: f"1024x{GIB + MIB}"}
    # Slices that interleave without touching: the spec's overlap rule allows it.
    interleaved = {"from": "11x277x388", "to": "187x87x50", "region": "6x97x845", "same": "yes"}
    yield {"op": "copy", "src_pitch": "0x7620", "dst_pitch": "0x7620"} | interleaved
    padded = {"from": "3x1x0", "to": "5x2x1", "region": "40x30x2", "src_pitch": "64x0"}
    yield {"op": "copy", "tail": "4KiB"} | padded | _RECORDED
