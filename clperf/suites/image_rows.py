"""The image cases of each profile."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from clperf._ext.regions import TILES
from clperf.model.formats import FORMATS
from clperf.model.geometry import IMAGE_TYPES, ImageType
from clperf.model.objects import BUFFER_PITCH_ALIGNMENT
from clperf.model.operations import IMAGE_QUERIES
from clperf.suites.axes import MAP_MODES, parse_shape
from clperf.suites.buffer_rows import NOT_BLOCKING
from clperf.suites.regions import CLASSES
from clperf.suites.suite import Plan, Row

BAD_QUERIES = ("error_buffer", "error_null", "error_unknown", "error_short")

DEFAULT_FORMAT = "rgba.unorm_int8"
# One for each pixel size, from those that every device with images should have.
CORE_FORMATS = (DEFAULT_FORMAT, "r.unorm_int8", "r.half_float", "rgba.unsigned_int16", "rgba.float")
MIP_IMAGE_TYPES = [
    image_type for image_type in IMAGE_TYPES.values() if image_type.name != "1dbuffer"
]

# 64 MiB of RGBA8, or all that the image type can hold on every device.
_HEADLINE = (
    "1d.8192",
    "1darray.8192x2048",
    "2d.4096x4096",
    "2darray.1024x1024x16",
    "3d.256x256x256",
)
_FLOAT_SHAPES = (
    *("2d.2048x2048", "1d.8192", "1dbuffer.65536", "1darray.4096x1024"),
    *("2darray.512x512x16", "3d.256x128x128"),
)
_LARGE = (
    *("1d.8191", "1dbuffer.65535", "1darray.4099x259", "2d.2051x1027", "2d.8192x3", "2d.3x8192"),
    *("2darray.261x131x33", "2darray.3x2x2048", "3d.131x129x67", "3d.2x3x2048"),
)
# For every pixel size: 1 MiB and more, and at 16 bytes a pixel, rows of over 64 KiB.
_MEDIUM = ("2d.1031x1029", "2d.4099x19", "1darray.4099x9", "2darray.131x67x9", "3d.67x65x33")
# Planning knows no device, so each limit that devices have is tried; the rest are unsupported.
_LIMITS = (2048, 4096, 8192, 16384, 32768, 65536)
_EXTREME = (
    *(
        f"{shape}".format(limit)
        for limit in _LIMITS
        for shape in (
            "1d.{}",
            "1darray.{}x3",
            "1darray.5x{}",
            "2d.{}x5",
            "2d.5x{}",
            "2darray.{}x3x2",
            "2darray.3x{}x2",
            "2darray.5x3x{}",
            "3d.{}x3x2",
            "3d.3x{}x2",
            "3d.5x3x{}",
        )
    ),
    *(f"1dbuffer.{1 << power}" for power in (16, 20, 24, 27, 28, 29)),
    *("2d.16384x16384", "3d.1024x1024x1025"),
)
# By rank, each drawn extent's maximum and the tile sizes up to it.
_EXTENT_LIMITS = {
    len(limits): [(limit, [tile for tile in TILES[1:] if tile <= limit]) for limit in limits]
    for limits in ((1100,), (300, 70), (70, 36, 12))
}


def get_representative(axis: str, family: str) -> str:
    """The format that represents a channel order when timed, or the shape for an image type."""
    members = FORMATS if axis == "format" else (*_HEADLINE, "1dbuffer.65536")
    return next(member for member in members if member.startswith(f"{family}."))


def is_mipmapped_depth(row: Row) -> bool:
    return row["format"].startswith("depth.") and any(
        row.get(axis, "1") != "1" for axis in ("levels", "src_levels", "dst_levels")
    )


def _list_timed_shapes(plan: Plan) -> Sequence[str]:
    sweep = [f"2d.{1 << power}x{1 << power}" for power in range(15)]
    return plan.select_by_profile(
        ["2d.2048x2048"], ["2d.32x32", *_HEADLINE], [*sweep, *_HEADLINE, "1dbuffer.65536"]
    )


def plan_timed_with_host(plan: Plan) -> Iterator[Row]:
    for shape in _list_timed_shapes(plan):
        yield {"format": DEFAULT_FORMAT, "image": shape, "host": "pinned"}
    if plan.profile == "full":
        yield {"format": DEFAULT_FORMAT, "image": "2d.4096x4096", "host": "pageable"}


def plan_timed_copy(plan: Plan) -> Iterator[Row]:
    yield from (
        {"format": DEFAULT_FORMAT, "src": shape, "dst": shape} for shape in _list_timed_shapes(plan)
    )
    if plan.profile == "full":
        for name, shape in (("r.unorm_int8", "2d.8192x8192"), ("rgba.float", "2d.2048x2048")):
            yield {"format": name, "src": shape, "dst": shape}


def plan_timed_map(plan: Plan) -> Iterator[Row]:
    for mode in ("read", "write"):
        shapes = _list_timed_shapes(plan)
        if plan.profile == "default" and mode == "write":
            shapes = ["2d.4096x4096"]
        yield from ({"format": DEFAULT_FORMAT, "image": shape, "mode": mode} for shape in shapes)


def plan_timed_in_full(plan: Plan) -> Iterator[Row]:
    if plan.profile == "full":
        yield from (
            {"format": DEFAULT_FORMAT, "image": shape} for shape in ("2d.32x32", *_HEADLINE)
        )


def plan_timed_kernel_write(plan: Plan) -> Iterator[Row]:
    for shape in _FLOAT_SHAPES[: plan.select_by_profile(0, 1, None)]:
        for access in ("read_write", "write_only"):
            yield {"format": "rgba.float", "image": shape, "access": access}


def plan_timed_kernel_read(plan: Plan) -> Iterator[Row]:
    if plan.profile == "full":
        yield from ({"format": "rgba.float", "image": shape} for shape in _FLOAT_SHAPES)


def _generate_shape(plan: Plan, image_type: ImageType, exclude_tiny: bool = False) -> str:
    """Mostly odd extents; some at a tile's edge, and unless `exclude_tiny`, some of 1."""
    shape, separator = image_type.name, "."
    for maximum, tiles in _EXTENT_LIMITS[image_type.rank]:
        style = plan.draw_integer(1 if exclude_tiny else 0, 9)
        if style < 3:
            tile = plan.pick_one(tiles)
            extent = tile + plan.draw_integer(-1, 1) if style else plan.draw_integer(1, 2)
        else:
            extent = plan.draw_integer(maximum // 4 + 3, maximum)
        shape, separator = f"{shape}{separator}{extent}", "x"
    return shape


def _generate_mip_shape(plan: Plan, image_type: ImageType) -> tuple[str, int]:
    shape = _generate_shape(plan, image_type, exclude_tiny=True)
    maximum = parse_shape(shape).max_levels
    return shape, plan.pick_one((maximum, plan.draw_integer(2, maximum)))


def _generate_padding(plan: Plan, image_type: ImageType, slices: bool = True) -> str:
    row_padding = plan.draw_integer(1, 19)
    slice_padding = plan.draw_integer(1, 3) if slices and image_type.has_slice_pitch else 0
    return f"{row_padding}x{slice_padding}"


def _list_object_variants(plan: Plan, image_type: ImageType, prefix: str = "") -> list[Row]:
    """The ways to make an image of this type, other than the default."""
    access, memory, pad = f"{prefix}access", f"{prefix}memory", f"{prefix}pad"
    rows: list[Row] = [{access: "read_only"}, {access: "write_only"}]
    if image_type.name != "1dbuffer":
        pads_slices = not image_type.rows_are_slices
        rows += [
            {memory: "use_host"},
            {memory: "alloc_host"},
            {memory: "use_host", pad: _generate_padding(plan, image_type, pads_slices)},
            {memory: "copy_host", pad: _generate_padding(plan, image_type, pads_slices)},
        ]
        if not pads_slices:
            rows.append({memory: "use_host", pad: _generate_padding(plan, image_type)})
    if image_type.name == "2d":
        rows.append({memory: "buffer"})
    return rows


def _generate_buffer_backed_shapes(plan: Plan, prefix: str = "") -> Iterator[tuple[str, Row]]:
    """2D images made from buffers, packed and padded, at a pitch that devices accept."""
    for width in (BUFFER_PITCH_ALIGNMENT, plan.draw_integer(3, BUFFER_PITCH_ALIGNMENT - 64)):
        pad = (
            {f"{prefix}pad": f"{BUFFER_PITCH_ALIGNMENT - width}x0"}
            if width < BUFFER_PITCH_ALIGNMENT
            else {}
        )
        yield f"2d.{width}x{plan.draw_integer(5, 40)}", {f"{prefix}memory": "buffer"} | pad


_ANY_COMMAND: list[Row] = [{"event": "no"}, {"upload": "map"}]
_UNALIGNED: Row = {"backing_align": "1"}
Variants = Callable[[Plan, ImageType], list[Row]]


def _select_formats(plan: Plan) -> tuple[Sequence[str], Sequence[str]]:
    """Those to visit briefly, and those to try in every way."""
    return list(FORMATS), plan.select_by_profile(CORE_FORMATS[:1], CORE_FORMATS, CORE_FORMATS * 4)


def _generate_single_image_rows(
    plan: Plan,
    list_variants: Variants = lambda plan, image_type: [],
    image_types: Sequence[ImageType] = (*IMAGE_TYPES.values(),),
) -> Iterator[Row]:
    all_formats, core_formats = _select_formats(plan)
    variants = {
        image_type: [
            *_list_object_variants(plan, image_type),
            *_ANY_COMMAND,
            *list_variants(plan, image_type),
        ]
        for image_type in image_types
    }
    mip_image_types = [image_type for image_type in image_types if image_type in MIP_IMAGE_TYPES]

    def pick_variant(image_type: ImageType) -> Row:
        command_variant = plan.pick_one(
            [{}, {}, _UNALIGNED, *_ANY_COMMAND, *list_variants(plan, image_type)]
        )
        return plan.pick_one([{}, {}, *_list_object_variants(plan, image_type)]) | command_variant

    def generate_mip_rows(name: str, image_type: ImageType, all_levels: bool) -> Iterator[Row]:
        shape, levels = _generate_mip_shape(plan, image_type)
        row = {"format": name, "image": shape, "levels": str(levels)}
        for level in range(levels) if all_levels else [plan.draw_integer(1, levels - 1)]:
            for region in (
                ("whole", plan.pick_one(CLASSES[1:])) if all_levels else [plan.pick_one(CLASSES)]
            ):
                variant = plan.pick_one([{}, {"upload": "map"}]) | plan.pick_one(
                    [{}, {}, *list_variants(plan, image_type)]
                )
                yield row | {"level": str(level), "_region": region} | variant

    for name in all_formats:
        for image_type in plan.select_by_profile(
            [plan.pick_one(image_types)], image_types, image_types
        ):
            row = {"format": name, "image": _generate_shape(plan, image_type, exclude_tiny=True)}
            yield row | {"_region": plan.pick_one(("whole", "interior", "corner"))}
            for _ in range(plan.select_by_profile(0, 1, 8)):
                row = {
                    "format": name,
                    "image": _generate_shape(plan, image_type),
                    "_region": plan.pick_one(CLASSES),
                }
                yield row | pick_variant(image_type)
        for image_type in plan.select_by_profile(
            [], [plan.pick_one(mip_image_types)], mip_image_types
        ):
            yield from generate_mip_rows(name, image_type, all_levels=False)
    for name, image_type in product(core_formats, image_types):
        row = {"format": name, "image": _generate_shape(plan, image_type, exclude_tiny=True)}
        yield from (row | {"_region": region} for region in CLASSES)
        for variant in variants[image_type]:
            yield from (row | variant | {"_region": region} for region in ("interior", "corner"))
        if image_type in mip_image_types:
            yield row | {"memory": "use_host", "_region": "corner"} | _UNALIGNED
            yield from generate_mip_rows(name, image_type, all_levels=True)
    for name, shape in product(core_formats, plan.select_by_profile((), _MEDIUM, _MEDIUM)):
        row, image_type = {"format": name, "image": shape}, parse_shape(shape).image_type
        padded = [variant for variant in list_variants(plan, image_type) if "host_pad" in variant]
        yield from (row | variant for variant in ({}, *padded[1:2]))
        yield row | pick_variant(image_type) | {"_region": "corner"}
    for shape in plan.select_by_profile((), _LARGE, _LARGE + _EXTREME):
        for region in ("whole", "corner"):
            yield {"format": DEFAULT_FORMAT, "image": shape, "_region": region}
    for name, region in product(core_formats, ("whole", "corner")):
        for shape, rest in _generate_buffer_backed_shapes(plan):
            yield {"format": name, "image": shape, "_region": region} | rest


def _generate_host_rows(plan: Plan, hosts: Sequence[str]) -> Iterator[Row]:
    def list_host_variants(plan: Plan, image_type: ImageType) -> list[Row]:
        return [
            {"host_pad": "0x0"},
            {"host_pad": _generate_padding(plan, image_type, slices=False)},
            {"host_pad": _generate_padding(plan, image_type)},
            {"host_offset": plan.pick_one(("1", "3", "5"))},
            *({"host": host} for host in hosts),
            *NOT_BLOCKING,
        ]

    return (
        {"host": "pageable"} | row for row in _generate_single_image_rows(plan, list_host_variants)
    )


def list_stream_examples(suite_name: str) -> list[Row]:
    shape = "2d.67x45"
    variants: dict[str, list[Row]] = {
        "image.copy": [{"src": shape, "dst": shape}],
        "image.map": [
            {"image": shape, "mode": mode, "host_pad": "3x0"} for mode in ("read", "write")
        ],
        **{name: [{"image": shape, "host": "pinned"}] for name in ("image.write", "image.read")},
    }
    rows = variants.get(suite_name, [{"image": shape}])
    return [{"format": DEFAULT_FORMAT} | row for row in rows]


def plan_checked_write(plan: Plan) -> Iterator[Row]:
    return _generate_host_rows(plan, ("pinned", "readonly"))


def plan_checked_read(plan: Plan) -> Iterator[Row]:
    return _generate_host_rows(plan, ("pinned",))


def plan_checked_fill(plan: Plan) -> Iterator[Row]:
    yield from _generate_single_image_rows(plan)
    for name, colours in product(FORMATS, ("zero", "black", "white")):
        image_types = list(IMAGE_TYPES.values())
        for image_type in (
            image_types
            if name in CORE_FORMATS
            else plan.select_by_profile([], [plan.pick_one(image_types)], image_types)
        ):
            row = {
                "format": name,
                "image": _generate_shape(plan, image_type, exclude_tiny=True),
                "colours": colours,
            }
            yield from (row, row | {"_region": "interior"})
    for name in FORMATS:  # A fill has one colour, so it takes many to meet the special ones.
        for colours in plan.select_by_profile(
            ["any"], ["any"] * 8 + ["nan"] * 4, ["any", "nan"] * 40
        ):
            if colours == "any" or FORMATS[name].family in ("normalized", "sRGB"):
                yield {
                    "format": name,
                    "image": f"2d.{plan.draw_integer(1, 99)}x3",
                    "colours": colours,
                }


def plan_checked_map(plan: Plan) -> Iterator[Row]:
    for mode in MAP_MODES:
        rows = _generate_single_image_rows(plan, lambda *_: NOT_BLOCKING)
        yield from (
            row | {"mode": mode}
            for row in rows
            if mode != "read_write" or row["format"] == DEFAULT_FORMAT
        )
    for image_type, region in product(IMAGE_TYPES.values(), ("whole", "pixel")):
        row = {
            "format": DEFAULT_FORMAT,
            "image": _generate_shape(plan, image_type, exclude_tiny=True),
            "_region": region,
        }
        yield row | {"mode": "read", "pitches": "all"}


def plan_checked_with_buffer(plan: Plan) -> Iterator[Row]:
    for row in _generate_single_image_rows(plan):
        offset = plan.pick_one(
            (
                plan.draw_integer(1, 99),
                plan.draw_integer(1, 99),
                256,
                65536 + plan.draw_integer(0, 1),
            )
        )
        inside = {"offset": str(offset), "tail": str(plan.draw_integer(0, 1) * 33)}
        yield row | plan.pick_one(({}, inside, inside))
    if plan.profile != "quick":
        for shape in ("2d.40x30", "3d.9x8x7"):
            yield {"format": DEFAULT_FORMAT, "image": shape, "offset": "5", "sub": "12KiB"}


def _generate_kernel_rows(plan: Plan, forbidden: str) -> Iterator[Row]:
    # Compiling is the cost here, and each image type needs its own kernels.
    image_types = [IMAGE_TYPES["2d"]] if plan.profile == "quick" else list(IMAGE_TYPES.values())
    yield from (
        row
        for row in _generate_single_image_rows(plan, image_types=image_types)
        if row.get("access") != forbidden
    )
    if plan.profile != "quick":  # Enough pixels to meet nearly every 16-bit value.
        yield from (
            {"format": name, "image": "2d.384x256"}
            for name in FORMATS
            if FORMATS[name].order in ("r", "rgba")
        )


def plan_checked_kernel_write(plan: Plan) -> Iterator[Row]:
    yield from _generate_kernel_rows(plan, "read_only")
    for name, format in FORMATS.items():
        if format.family in ("normalized", "sRGB"):
            yield {"format": name, "image": "2d.40x30", "colours": "nan"}


def plan_checked_kernel_read(plan: Plan) -> Iterator[Row]:
    return _generate_kernel_rows(plan, "write_only")


def _make_mip_copy_row(
    plan: Plan, name: str, src: ImageType, dst: ImageType, same: bool = False
) -> Row:
    row = {
        "format": name,
        "_region": plan.pick_one(("whole", *CLASSES)),
        "upload": plan.pick_one(("write", "map")),
    }
    for end, image_type in (("src", src), ("dst", dst)):
        if not (same and end == "dst"):
            shape, levels = _generate_mip_shape(plan, image_type)
        level = plan.pick_one((0, 1, plan.draw_integer(1, levels - 1)))
        row |= {end: shape, f"{end}_levels": str(levels), f"{end}_level": str(level)}
    if same:
        other = (int(row["src_level"]) + plan.draw_integer(1, levels - 1)) % levels
        row |= {"same": "yes", "dst_level": str(other)}
    return row


def plan_checked_copy(plan: Plan) -> Iterator[Row]:
    all_formats, core_formats = _select_formats(plan)
    pairs = list(product(IMAGE_TYPES.values(), repeat=2))

    def make_pair_row(name: str, pair: tuple[ImageType, ...], exclude_tiny: bool) -> Row:
        src, dst = pair
        return {
            "format": name,
            "src": _generate_shape(plan, src, exclude_tiny),
            "dst": _generate_shape(plan, dst, exclude_tiny),
        }

    def list_pair_variants(src: ImageType, dst: ImageType) -> list[Row]:
        sources, targets = (
            _list_object_variants(plan, src, "src_"),
            _list_object_variants(plan, dst, "dst_"),
        )
        # The same flags at both ends, and those that a program would give a copy.
        paired = [*map(dict.__or__, sources, targets), sources[0] | targets[1]]
        return [*sources, *targets, *paired, *_ANY_COMMAND, sources[-1] | targets[-1] | _UNALIGNED]

    def make_same_image_row(name: str, image_type: ImageType) -> Row:
        shape = _generate_shape(plan, image_type, exclude_tiny=True)
        return {"format": name, "src": shape, "dst": shape, "same": "yes"}

    mixed = {pair: list_pair_variants(*pair) for pair in pairs}
    for name in all_formats:
        for pair in plan.select_by_profile(
            [plan.pick_one(pairs) for _ in range(3)], pairs, pairs * 4
        ):
            row = make_pair_row(name, pair, exclude_tiny=False) | {
                "_region": plan.pick_one(CLASSES)
            }
            yield row | plan.pick_one(({}, {}, plan.pick_one(mixed[pair])))
        if plan.profile != "quick":
            for (
                image_type
            ) in IMAGE_TYPES.values():  # Whole images carry all of the format's special values.
                row = make_same_image_row(name, image_type)
                yield from (row | {"same": "no"}, row | {"_region": plan.pick_one(CLASSES)})
            yield _make_mip_copy_row(
                plan, name, plan.pick_one(MIP_IMAGE_TYPES), plan.pick_one(MIP_IMAGE_TYPES)
            )
    for name in core_formats:
        for pair in pairs:
            row = make_pair_row(name, pair, exclude_tiny=True)
            yield from (row | {"_region": region} for region in CLASSES)
            if name == DEFAULT_FORMAT or pair[0] == pair[1]:
                yield from (
                    row | variant | {"_region": plan.pick_one(CLASSES[5:])}
                    for variant in mixed[pair]
                )
        for image_type in IMAGE_TYPES.values():
            row = make_same_image_row(name, image_type)
            yield from (row | {"_region": region} for region in CLASSES)
            for variant in _list_object_variants(plan, image_type):
                both = {f"{end}_{key}": variant[key] for key in variant for end in ("src", "dst")}
                yield row | both | {"_region": plan.pick_one(CLASSES)}
        for shape in plan.select_by_profile((), _MEDIUM, _MEDIUM):
            row = {"format": name, "src": shape, "dst": shape}
            yield from (row, row | {"same": "yes"}, row | {"_region": "corner", "event": "no"})
        for image_type, other, end in product(
            MIP_IMAGE_TYPES, IMAGE_TYPES.values(), ("src", "dst")
        ):
            row = _make_mip_copy_row(plan, name, image_type, image_type)
            yield row | {
                end: _generate_shape(plan, other),
                f"{end}_levels": "1",
                f"{end}_level": "0",
            }
        for src, dst in product(MIP_IMAGE_TYPES, repeat=2):
            yield from (
                _make_mip_copy_row(plan, name, src, dst) for _ in range(6 if src == dst else 2)
            )
        for image_type in MIP_IMAGE_TYPES:
            yield from (
                _make_mip_copy_row(plan, name, image_type, image_type, same=True) for _ in range(3)
            )
            for level in ("0", "1"):
                yield _make_mip_copy_row(plan, name, image_type, image_type, same=True) | {
                    "src_level": level,
                    "dst_level": level,
                }
    for shape in plan.select_by_profile((), _LARGE, _LARGE + _EXTREME):
        for region in ("whole", "corner"):
            yield {"format": DEFAULT_FORMAT, "src": shape, "dst": shape, "_region": region}
    for name, region, end in product(core_formats, ("whole", "corner"), ("src_", "dst_")):
        for shape, rest in _generate_buffer_backed_shapes(plan, end):
            yield {"format": name, "src": shape, "dst": shape, "_region": region} | rest


def plan_checked_info(plan: Plan) -> Iterator[Row]:
    all_formats, core_formats = _select_formats(plan)
    for name in all_formats:
        row = {
            "format": name,
            "image": _generate_shape(plan, plan.pick_one(list(IMAGE_TYPES.values()))),
        }
        yield from (row | {"query": query} for query in IMAGE_QUERIES[:3])
    for name, image_type in product(core_formats, IMAGE_TYPES.values()):
        row = {"format": name, "image": _generate_shape(plan, image_type, exclude_tiny=True)}
        rows = [row]
        if name == DEFAULT_FORMAT:
            rows += [
                row | variant
                for variant in _list_object_variants(plan, image_type)
                if "pad" in variant or variant.get("memory") == "buffer"
            ]
            yield from (row | {"query": query} for query in BAD_QUERIES[2:])
        if image_type in MIP_IMAGE_TYPES:
            shape, levels = _generate_mip_shape(plan, image_type)
            rows.append(row | {"image": shape, "levels": str(levels)})
        yield from (image_row | {"query": query} for image_row in rows for query in IMAGE_QUERIES)
    yield from (
        {"format": DEFAULT_FORMAT, "image": "2d.8x8", "query": query} for query in BAD_QUERIES[:2]
    )
