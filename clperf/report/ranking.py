"""The methods of one transfer, ranked by the host's time for it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import comb
from statistics import median

from msgspec import Struct

from clperf.model.results import Result, ResultFile
from clperf.model.rounds import compute_process_medians
from clperf.model.units import show_bytes, show_rate, show_seconds
from clperf.report.tables import Column, Row, Table, make_text_column
from clperf.report.text import format_count, format_factor
from clperf.suites.axes import format_dimensions
from clperf.suites.methods import Method, TransferSpec

CONFIDENCE = 0.95
DEFAULT_ROUNDS = 6  # The fewest whose range holds the median with that confidence.
_HOST_COPY_LEGEND = (
    "A map's time includes a host copy of the data; "
    "pinned assumes that the application works in pinned memory."
)


class TimedMethod(Struct, frozen=True):
    """Times are seconds for one transfer, and the rate leaves out any padding."""

    label: str
    remarks: tuple[str, ...]
    result: Result
    seconds: float
    low: float
    high: float
    bytes_per_second: float
    factor: float  # Its time over that of its device's fastest method.
    distinct: bool  # Whether its interval lies above the fastest's, with CONFIDENCE.


class Advice(Struct, frozen=True):
    transfer: TransferSpec
    methods: tuple[TimedMethod, ...]  # Those that passed: by device, and then the fastest first.
    results: ResultFile

    @property
    def passed(self) -> bool:
        return self.results.passed


def compute_median_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The narrowest pair of order statistics that reaches CONFIDENCE, or else the range, and its
    confidence. It assumes no distribution, since times jump between modes."""
    ranked, count = sorted(values), len(values)
    tails = accumulate(comb(count, index) for index in range((count + 1) // 2))
    levels = [1 - 2 * tail / 2**count for tail in tails]
    index = max(sum(level >= CONFIDENCE for level in levels) - 1, 0)
    return ranked[index], ranked[-1 - index], levels[index]


def _rank_device_methods(
    transfer: TransferSpec, timed: Sequence[tuple[Method, Result]]
) -> Iterator[TimedMethod]:
    def list_times(result: Result) -> list[float]:
        return [time / transfer.in_flight for time in compute_process_medians(result, "wall")]

    fastest = None
    for method, result in sorted(timed, key=lambda item: median(list_times(item[1]))):
        times = list_times(result)
        seconds, (low, high, confidence) = median(times), compute_median_interval(times)
        factor = seconds / fastest.seconds if fastest else 1
        distinct = bool(fastest and confidence >= CONFIDENCE and low > fastest.high)
        figures = seconds, low, high, transfer.size / seconds, factor, distinct
        timed_method = TimedMethod(method.label, method.remarks, result, *figures)
        fastest = fastest or timed_method
        yield timed_method


def make_advice(transfer: TransferSpec, methods: Sequence[Method], file: ResultFile) -> Advice:
    by_case = {method.case: method for method in methods}
    timed = [
        (by_case[item.id], item) for item in file.results if item.status == "pass" and item.wall
    ]
    ranked = (
        method
        for device in file.devices
        for method in _rank_device_methods(transfer, [t for t in timed if t[1].device == device])
    )
    return Advice(transfer, tuple(ranked), file)


def _describe_transfer(transfer: TransferSpec) -> str:
    if not transfer.format:
        return show_bytes(transfer.size)
    region, extent = (
        format_dimensions(triple[: transfer.rank]) for triple in (transfer.region, transfer.extent)
    )
    part = region if region == extent else f"{region} of {extent}"
    return f"{part} {transfer.format}, {show_bytes(transfer.size)}"


def _make_row(method: TimedMethod, is_fastest: bool, marks: dict[str, int]) -> Row:
    numbers = sorted(marks.setdefault(remark, len(marks) + 1) for remark in method.remarks)
    low, high = show_seconds(method.low), show_seconds(method.high)
    gap = format_factor(method.factor) + ("" if method.distinct else "?")
    cells = (
        f"{method.label} {numbers or ''}".strip(),
        show_seconds(method.seconds),
        f"{low.removesuffix(high[high.index(' ') :])}–{high}" if low != high else "",
        show_rate(method.bytes_per_second),
        "fastest" if is_fastest else gap,
    )
    return Row(cells, tone="good" if is_fastest else "", case=method.result.id)


def build_advice_tables(advice: Advice) -> Iterator[Table]:
    transfer, devices = advice.transfer, advice.results.devices
    columns = [make_text_column("method"), Column("time"), Column("interval")]
    columns += [Column("rate"), make_text_column("slower")]
    for device in devices:
        if not (methods := [item for item in advice.methods if item.result.device == device]):
            continue
        marks: dict[str, int] = {}
        rows = [_make_row(method, method is methods[0], marks) for method in methods]
        fewest = min((method.result.wall for method in methods), key=len)
        legend = ["Times are the host's, for one transfer"]
        legend[0] += f" of {transfer.in_flight} in flight." if transfer.in_flight > 1 else "."
        if len(fewest) > 1:
            confidence = compute_median_interval(range(len(fewest)))[2]
            rounds = format_count(len(fewest), "round")
            legend.append(f"Intervals have {confidence:.0%} confidence, from {rounds}.")
        legend += ["? marks a gap that may be noise."] * any("?" in row.cells[-1] for row in rows)
        legend += [_HOST_COPY_LEGEND] * (transfer.direction != "copy")
        legend += [f"[{number}] {text}" for text, number in marks.items()]
        title = f"Fastest way to {transfer.direction} {_describe_transfer(transfer)}"
        title += f": {device}" if len(devices) > 1 else ""
        yield Table(title, columns, rows, len(rows), " ".join(legend))
