"""clperf's own loops as cases: the host's ceiling, to set a device's figures against."""

from functools import partial

from clperf.model.objects import Host, Image, Location
from clperf.model.operations import Compare, ComputeMipOffset, HostCopy, WritePattern
from clperf.model.program import Program, make_program
from clperf.suites import axes
from clperf.suites.buffer_rows import list_timed_sizes
from clperf.suites.image_rows import DEFAULT_FORMAT
from clperf.suites.suite import Plan, Row, Suite, Values


def build_copy(values: Values) -> Program:
    src, dst = Host("src", values["size"]), Host("dst", values["size"])
    return make_program([HostCopy(Location(src), Location(dst), (values["size"], 1, 1))])


def build_compare(values: Values) -> Program:
    return make_program([Compare(Host("src", values["size"]), Host("twin", values["size"]))])


def build_pattern(values: Values) -> Program:
    return make_program([WritePattern(Host("dst", values["size"]))])


def build_mip_offset(values: Values) -> Program:
    image = Image("image", values["format"], values["image"], values["image"].max_levels)
    return make_program([ComputeMipOffset(image)])


def _plan_timed_sizes(plan: Plan) -> list[Row]:
    return [{"size": size} for size in list_timed_sizes(plan, 64)]


def _plan_checked_sizes(plan: Plan) -> list[Row]:
    return [{"size": "333"}, {"size": "3MiB"}]


def _plan_checked_mip_offset(plan: Plan) -> list[Row]:
    return [{"format": DEFAULT_FORMAT, "image": "3d.2048x1024x100"}]


def _plan_timed_mip_offset(plan: Plan) -> list[Row]:
    return _plan_checked_mip_offset(plan) if plan.profile == "full" else []


_make_suite = partial(
    Suite,
    timed=_plan_timed_sizes,
    checked=_plan_checked_sizes,
    uses_driver=False,
)
SUITES = (
    _make_suite("host.copy", "The reference copy", (axes.SIZE,), build_copy),
    _make_suite("host.compare", "The scanline compare", (axes.SIZE,), build_compare),
    _make_suite("host.pattern", "The data pattern", (axes.SIZE,), build_pattern),
    _make_suite(
        "host.mip_offset",
        "The offset past an image's last level; a time, with no rate",
        (axes.FORMAT, axes.make_shape_axis("image")),
        build_mip_offset,
        timed=_plan_timed_mip_offset,
        checked=_plan_checked_mip_offset,
    ),
)
