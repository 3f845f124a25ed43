"""What was tested, where and how, as headings with their text."""

import shlex
from datetime import UTC, datetime

from clperf.model.formats import parse_format_codes
from clperf.model.results import Device, Run
from clperf.model.units import show_bytes, show_seconds
from clperf.report.text import format_count

Facts = list[tuple[str, str]]


def _drop_empty(facts: dict[str, str | None]) -> Facts:
    return [(heading, text) for heading, text in facts.items() if text]


def describe_device(device: Device) -> Facts:
    largest = show_bytes(device.max_allocation)
    unknown_formats = [name for name in device.formats if parse_format_codes(name)]
    images = format_count(len(device.formats) - len(unknown_formats), "format")
    if unknown_formats:
        images += f"; {len(unknown_formats)} more unknown to clperf, so unsupported: "
        images += ", ".join(unknown_formats)
    return _drop_empty(
        {
            "driver": f"{device.driver_version}, {device.opencl_version}",
            "platform": f"{device.platform}, {device.platform_version}",
            "library": device.library,
            "layers": ", ".join(device.layers),
            "uuid": device.uuid,
            "pci": device.pci,
            "memory": f"{show_bytes(device.memory)}, at most {largest} an allocation",
            "images": images,
            "lacks": ", ".join(device.lacks),
        }
    )


def format_run_title(run: Run) -> str:
    try:
        started = f"{datetime.fromtimestamp(run.started, UTC):%Y-%m-%d %H:%M} UTC"
    except (OverflowError, OSError, ValueError):
        started = "an impossible date"
    name = "fuzz" if run.settings.duration else run.mode
    return f"{name} on {run.host.name}, {started}{', interrupted' if run.interrupted else ''}"


def describe_run(run: Run) -> Facts:
    host, settings = run.host, run.settings
    return _drop_empty(
        {
            "cases": f"{run.planned:,} a device, in {show_seconds(run.seconds)}",
            "selectors": " ".join(settings.selectors),
            "settings": f"profile {settings.profile}, seed {settings.seed}, "
            f"{format_count(settings.rounds, 'round')}, timeout {settings.timeout:g} s",
            "shard": "{} of {}".format(*settings.shard) if settings.shard else None,
            "environment": shlex.join(map("=".join, settings.environment.items())),
            "host": f"{host.cpu}, {format_count(host.cores, 'core')}, {show_bytes(host.memory)}",
            "software": f"{host.system}, Python {host.python}, PyOpenCL {host.pyopencl}, "
            f"clperf {run.clperf}",
        }
    )
