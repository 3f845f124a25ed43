"""Times every method that a device offers for one transfer."""

from typing import Unpack

from clperf.model.errors import UsageError
from clperf.model.options import Options
from clperf.report.ranking import DEFAULT_ROUNDS, Advice, make_advice
from clperf.runner.execution import execute_cases
from clperf.suites.methods import Dimensions, list_methods, parse_transfer
from clperf.suites.planner import CaseList


def advise(
    direction: str,
    *,
    size: str | int | None = None,
    extent: Dimensions | None = None,
    format: str | None = None,
    pitch: str | int | None = None,
    region: Dimensions | None = None,
    origin: Dimensions | None = None,
    in_flight: int = 1,
    rounds: int | None = None,
    **options: Unpack[Options],
) -> Advice:
    """Rank the methods of an "upload", a "download" or a "copy" of `size` bytes, or of `region`
    pixels at `origin` within `extent`. `pitch` is the host's row pitch, in bytes."""
    if unsupported := options.keys() & {"cases", "shard", "profile"}:
        raise UsageError(f"advise takes no {min(unsupported)}")
    transfer = parse_transfer(direction, size, extent, format, pitch, region, origin, in_flight)
    methods = list_methods(transfer)
    # The quick profile samples briefly, and rounds narrow an interval more than samples do.
    options |= {"cases": CaseList(method.case for method in methods), "profile": "quick"}
    [file] = execute_cases("run", (), DEFAULT_ROUNDS if rounds is None else rounds, options)
    return make_advice(transfer, methods, file)
