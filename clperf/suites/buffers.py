"""The buffer cases."""

from msgspec.structs import replace

from clperf.model.control import Migrate
from clperf.model.geometry import Triple, has_rect_overlap, make_pitched_box
from clperf.model.objects import (
    INITIALIZED_AT_CREATION,
    POINTER_ALLOCATORS,
    SVM_ALLOCATORS,
    USM_ALLOCATORS,
    Buffer,
    Host,
    Location,
    MappedRegion,
    make_buffer_location,
)
from clperf.model.operations import (
    KERNEL_WIDTHS,
    Colours,
    Command,
    Copy,
    Fill,
    KernelCopy,
    Recording,
    make_mapped_transfer,
)
from clperf.model.program import Program, Queue, make_program
from clperf.suites import axes, buffer_rows
from clperf.suites.axes import ALIGN, BACKING_ALIGN, BLOCKING, CACHE, EVENT, SAME, SIZE, SUB
from clperf.suites.streams import add_in_flight_axis, add_stream_axes
from clperf.suites.suite import Suite, Values, require_valid

FILL_PATTERNS = tuple(str(1 << power) for power in (2, 0, 1, 3, 4, 5, 6, 7))
_FILL_VALUES: dict[str, Colours] = {"any": "exact", "zero": "zero", "ones": "white"}
KERNELS = {"uint": "copy_uint", "uint4": "copy_vector"}

# For each command of a path, whether it migrates to the host.
_MIGRATIONS = {"to_host": (True,), "to_device": (False,), "round_trip": (True, False)}
_BACKINGS = ("device", "use_host", "copy_host", "alloc_host")
MEMORY = axes.make_choice_axis("memory", *_BACKINGS, *POINTER_ALLOCATORS)
RECORDED = axes.make_flag_axis("recorded", False)
OFFSET, TAIL = axes.make_size_axis("offset", "0"), axes.make_size_axis("tail", "0")
_ONE_BUFFER = (OFFSET, TAIL, SUB, MEMORY, BACKING_ALIGN, axes.make_access_axis(), EVENT, CACHE)
_WITH_HOST = (*_ONE_BUFFER, ALIGN, BLOCKING)


def _make_buffer_location(values: Values, name: str, offset: int, prefix: str = "") -> Location:
    """`prefix` is "dst_" for the axes of a copy's destination."""
    allocator, sub = values[f"{prefix}memory"], values[f"{prefix}sub"]
    if allocator == "device" and values["memory"] in POINTER_ALLOCATORS:
        allocator = values["memory"]
    require_valid(
        allocator not in POINTER_ALLOCATORS or sub is None, "SVM and USM have no sub-buffers"
    )
    buffer = Buffer(
        name,
        (sub or 0) + offset + values["size"] + values["tail"],
        allocator=allocator,
        kernel_access=values.get(f"{prefix}access", "read_write"),
        align=values.get("backing_align", 0),
    )
    return make_buffer_location(buffer, (offset, 0, 0), sub)


def _make_host_location(values: Values, name: str) -> Location:
    return Location(
        Host(name, values["size"], values.get("host", "pageable"), values.get("align", 0))
    )


def _record_command[T: Command](values: Values, command: T) -> T:
    """As the only command of a command buffer, if the case has `recorded=yes`."""
    if not values["recorded"]:
        return command
    require_valid(
        values["memory"] not in POINTER_ALLOCATORS and values.get("op", "copy") == "copy",
        "recorded=yes needs a copy or a fill of buffers",
    )
    return replace(command, recording=Recording(0, 0, 1))


def make_copy(values: Values, src: Location, dst: Location, region: Triple) -> Copy:
    blocking = values.get("blocking")
    return Copy(
        src, dst, region, blocking=bool(blocking), event=values["event"], flush=blocking is False
    )


def _make_linear_copy(values: Values, src: Location, dst: Location) -> Copy:
    return make_copy(values, src, dst, (values["size"], 1, 1))


def build_write(values: Values) -> Program:
    src = _make_host_location(values, "src")
    copy = _make_linear_copy(values, src, _make_buffer_location(values, "dst", values["offset"]))
    return make_program([copy], cold=values["cache"] == "cold")


def build_read(values: Values) -> Program:
    src = _make_buffer_location(values, "src", values["offset"])
    copy = _make_linear_copy(values, src, _make_host_location(values, "dst"))
    return make_program([copy], cold=values["cache"] == "cold")


def build_copy(values: Values) -> Program:
    plain = (values["dst_memory"], values["dst_sub"], values["dst_access"]) == (
        "device",
        None,
        "read_write",
    )
    require_valid(
        plain or not values["same"], "a copy within one buffer takes no axes for its destination"
    )
    for name, allocators in ("SVM", SVM_ALLOCATORS), ("USM", USM_ALLOCATORS):
        require_valid(
            values["dst_memory"] == "device"
            or (values["memory"] in allocators) == (values["dst_memory"] in allocators),
            f"a copy with {name} at one end needs it at the other",
        )
    src = _make_buffer_location(values, "src", values["src_offset"])
    dst = _make_buffer_location(values, "dst", values["dst_offset"], "dst_")
    if values["same"]:
        offsets = values["src_offset"], values["dst_offset"]
        require_valid(abs(offsets[0] - offsets[1]) >= values["size"], "the two ranges overlap")
        both = _make_buffer_location(values, "both", max(offsets))
        src, dst = replace(both, origin=src.origin), replace(both, origin=dst.origin)
    bystanders = [Buffer(f"bystander{n}", values["size"]) for n in range(values["bystanders"])]
    copy = _record_command(values, _make_linear_copy(values, src, dst))
    return make_program([copy], bystanders, values["cache"] == "cold")


def build_fill(values: Values) -> Program:
    period = int(values["pattern"])
    require_valid(
        values["size"] % period == 0 and values["offset"] % period == 0,
        f"size and offset must be multiples of pattern={period}",
    )
    dst = _make_buffer_location(values, "dst", values["offset"])
    fill = Fill(
        dst, (values["size"], 1, 1), period, _FILL_VALUES[values["value"]], event=values["event"]
    )
    return make_program([_record_command(values, fill)], cold=values["cache"] == "cold")


def build_map(values: Values) -> Program:
    require_valid(values["memory"] not in USM_ALLOCATORS, "USM has no maps")
    buffer_name, host_name = ("src", "dst") if values["mode"] == "read" else ("dst", "src")
    location = _make_buffer_location(values, buffer_name, values["offset"])
    mapping = MappedRegion("mapped", location, (values["size"], 1, 1), values["mode"])
    host = _make_host_location(values, host_name)
    operations = make_mapped_transfer(mapping, host, values["blocking"], values["event"])
    return make_program(operations, cold=values["cache"] == "cold")


def build_rect(values: Values) -> Program:
    region: Triple = values["region"]
    boxes = []
    for origin, (row_pitch, slice_pitch) in (
        (values["from"], values["src_pitch"]),
        (values["to"], values["dst_pitch"]),
    ):
        box = make_pitched_box(region, row_pitch, slice_pitch).get_sub_box(origin, region)
        require_valid(box.row_pitch >= box.width, "a row pitch is below the region's width")
        require_valid(
            box.slice_pitch >= box.row_pitch * box.rows and box.slice_pitch % box.row_pitch == 0,
            "a slice pitch must be a multiple of the row pitch, and hold the region's rows",
        )
        boxes.append(box)
    sizes = [box.end + values["tail"] for box in boxes]
    require_valid(max(sizes) <= axes.MAX_SIZE, "the region ends past the largest size")
    require_valid(values["op"] != "copy" or values["host"] == "pageable", "op=copy takes no host")
    if values["same"]:
        require_valid(values["op"] == "copy", "only a copy can stay in one buffer")
        require_valid(
            boxes[0].pitches == boxes[1].pitches, "a copy within one buffer needs equal pitches"
        )
        require_valid(not has_rect_overlap(*boxes), "the two regions overlap")

    def make_end(name: str, size: int, origin: Triple, on_host: bool) -> Location:
        pitches = values[f"{name}_pitch"]
        if on_host:
            host = Host(name, size, values["host"], values["align"])
            return Location(host, origin, pitches=pitches)
        # Between two buffers, only the source is a sub-buffer, so that their errors cannot cancel.
        sub = values["sub"] if name == "src" or values["same"] or values["op"] == "write" else None
        name, size = ("both", max(sizes)) if values["same"] else (name, size)
        buffer = Buffer(name, size + (sub or 0), allocator=values["memory"])
        return replace(make_buffer_location(buffer, origin, sub), pitches=pitches)

    src = make_end("src", sizes[0], values["from"], values["op"] == "write")
    dst = make_end("dst", sizes[1], values["to"], values["op"] == "read")
    blocking = values["blocking"] and values["op"] != "copy"
    copy = Copy(
        src, dst, region, True, blocking, event=values["event"], flush=not values["blocking"]
    )
    return make_program([_record_command(values, copy)])


def build_kernel(values: Values) -> Program:
    name = KERNELS[values["width"]]
    width = KERNEL_WIDTHS[name]
    require_valid(
        values["size"] % width == 0,
        f"size must be a multiple of {width} for width={values['width']}",
    )
    src, dst = (
        _make_buffer_location(values, "src", 0),
        _make_buffer_location(values, "dst", 0, "dst_"),
    )
    copy = KernelCopy(src, dst, (values["size"], 1, 1), name, event=values["event"])
    return make_program([copy], cold=values["cache"] == "cold")


def build_duplex(values: Values) -> Program:
    size = values["size"]
    ends = [
        (_make_host_location(values, "up_src"), Location(Buffer("up_dst", size))),
        (Location(Buffer("down_src", size)), _make_host_location(values, "down_dst")),
    ]
    return make_program(Copy(*ends[n], (size, 1, 1), queue=n, flush=True) for n in (0, 1))


def build_peer(values: Values) -> Program:
    src, dst = Buffer("src", values["size"], upload_queue=1), Buffer("dst", values["size"])
    copy = Copy(Location(src), Location(dst), (values["size"], 1, 1))
    return Program((src, dst), (copy,), queues=(Queue(), Queue(on_peer=True)))


def build_migrate(values: Values) -> Program:
    path, memory = values["path"], values["memory"]
    require_valid(
        path != "to_device" or memory in INITIALIZED_AT_CREATION,
        "path=to_device needs memory=use_host or copy_host, which starts on the host",
    )
    # Before revision 1.2.0 of the extension, flags of 0 were an error.
    require_valid(memory != "usm_shared" or path == "to_host", "USM takes only path=to_host")
    buffer = Buffer("dst", values["size"], allocator=memory)
    return make_program(
        Migrate((buffer,), to_host, event=values["event"]) for to_host in _MIGRATIONS[path]
    )


_DST_SUB = axes.make_optional_axis(axes.make_size_axis("dst_sub"))
_TRANSFERS = (
    Suite(
        "buffer.write",
        "Host memory to a buffer",
        (SIZE, axes.HOST_SOURCE, *_WITH_HOST),
        build_write,
        buffer_rows.plan_timed_with_host,
        buffer_rows.plan_checked_write,
    ),
    Suite(
        "buffer.read",
        "A buffer to host memory",
        (SIZE, axes.HOST_TARGET, *_WITH_HOST),
        build_read,
        buffer_rows.plan_timed_with_host,
        buffer_rows.plan_checked_read,
    ),
    Suite(
        "buffer.copy",
        "One buffer to another, or within one",
        (
            *(
                SIZE,
                axes.make_size_axis("src_offset", "0"),
                axes.make_size_axis("dst_offset", "0"),
                TAIL,
                SUB,
                SAME,
            ),
            *(
                MEMORY,
                BACKING_ALIGN,
                axes.make_access_axis(),
                axes.make_choice_axis("dst_memory", *_BACKINGS, *POINTER_ALLOCATORS),
                _DST_SUB,
                axes.make_access_axis("dst_access"),
            ),
            axes.make_count_axis("bystanders", 0, 64),
            *(EVENT, CACHE, RECORDED),
        ),
        build_copy,
        buffer_rows.plan_timed_copy,
        buffer_rows.plan_checked_copy,
    ),
    Suite(
        "buffer.fill",
        "A repeated pattern into a buffer",
        (
            SIZE,
            axes.make_choice_axis("pattern", *FILL_PATTERNS),
            axes.make_choice_axis("value", *_FILL_VALUES),
            *_ONE_BUFFER,
            RECORDED,
        ),
        build_fill,
        buffer_rows.plan_timed_fill,
        buffer_rows.plan_checked_fill,
    ),
    Suite(
        "buffer.map",
        "Map, touch every byte, unmap",
        (SIZE, axes.MAP_MODE, *_ONE_BUFFER, BLOCKING),
        build_map,
        buffer_rows.plan_timed_map,
        buffer_rows.plan_checked_map,
    ),
    Suite(
        "buffer.rect",
        "A rectangular write, read or copy",
        (
            axes.make_choice_axis("op", "write", "read", "copy", required=True),
            *(
                axes.make_triple_axis("from", 0),
                axes.make_triple_axis("to", 0),
                axes.make_triple_axis("region", 1),
            ),
            *(
                axes.make_pair_axis(name, "ROWxSLICE, in bytes", "0x0")
                for name in ("src_pitch", "dst_pitch")
            ),
            *(TAIL, SUB, SAME, axes.make_choice_axis("memory", *_BACKINGS), ALIGN, BLOCKING, EVENT),
            *(RECORDED, axes.make_choice_axis("host", "pageable", "pinned")),
        ),
        build_rect,
        buffer_rows.plan_timed_rect,
        buffer_rows.plan_checked_rect,
    ),
    Suite(
        "buffer.kernel",
        "A copy by kernel, one `width` a work-item",
        (
            *(SIZE, axes.make_choice_axis("width", *KERNELS, required=True), TAIL, SUB),
            *(axes.make_choice_axis(name, *_BACKINGS) for name in ("memory", "dst_memory")),
            *(_DST_SUB, EVENT, CACHE),
        ),
        build_kernel,
        buffer_rows.plan_timed_kernel,
        buffer_rows.plan_checked_kernel,
    ),
)
SUITES = (
    *(add_stream_axes(suite, *buffer_rows.STREAM_EXAMPLES[suite.name]) for suite in _TRANSFERS),
    add_in_flight_axis(
        Suite(
            "buffer.duplex",
            "A write and a read at once, on two queues",
            (SIZE, axes.HOST_TARGET),
            build_duplex,
            buffer_rows.plan_timed_duplex,
            buffer_rows.plan_checked_duplex,
        )
    ),
    Suite(
        "buffer.migrate",
        "A migration between the host and the device; a time, with no rate",
        (
            SIZE,
            axes.make_choice_axis("path", *_MIGRATIONS, required=True),
            axes.make_choice_axis("memory", *_BACKINGS, "svm", "svm_fine", "usm_shared"),
            EVENT,
        ),
        build_migrate,
        buffer_rows.plan_timed_migrate,
        buffer_rows.plan_checked_migrate,
    ),
    add_in_flight_axis(
        Suite(
            "buffer.peer",
            "A copy from a buffer last written on a second device",
            (SIZE,),
            build_peer,
            buffer_rows.plan_timed_peer,
            buffer_rows.plan_checked_peer,
            uses_peer=True,
        )
    ),
)
