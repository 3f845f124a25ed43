"""Results as Prometheus metrics. The textfile, the exporter and the docs share this table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from clperf.model.errors import Exit
from clperf.model.ids import get_suite_name, split_id
from clperf.model.results import FAILING, Result, ResultFile, count_cases
from clperf.model.units import show_size
from clperf.model.verdict import Change, Comparison, Finding, Verdict
from clperf.report.cases import list_report_cases
from clperf.report.labels import make_label
from clperf.report.sweeps import get_series_key
from clperf.report.tables import get_p99
from clperf.report.text import escape_control_characters
from clperf.verdict.policy import Fault
from clperf.verdict.waivers import get_fault, get_fault_label

# A metric's name, then the values of its labels, then its value.
Samples = dict[str, dict[tuple[str, ...], float]]

Outcome = Literal["passed", "failed", "inconclusive", "cannot_run", "error"]
EXIT_OUTCOMES: dict[Exit, Outcome] = {
    Exit.PASSED: "passed",
    Exit.FAILED: "failed",
    Exit.CANNOT_RUN: "cannot_run",
    Exit.INCONCLUSIVE: "inconclusive",
}
DefectState = Literal["new", "known", "waived"]
# Reports omit their most common format. A label must depend on its ID alone, to be equal on
# all hosts and in all cycles.
IMPLIED_FORMAT = "rgba.unorm_int8"


class Definition(NamedTuple):
    type: Literal["gauge", "counter"]
    labels: tuple[str, ...]
    help: str


_TIMED = ("device", "model", "case", "path", "size", "bytes", "workload")
_KIND = ("device", "kind")
_TRANSITION = ("device", "transition")

# These hold for one run only, and are withdrawn when it is outdated.
RUN_METRICS = {
    "clperf_verdict": Definition(
        "gauge", ("device", "outcome"), "1 for the verdict of the last run as a whole, else 0."
    ),
    "clperf_failing_cases": Definition(
        "gauge", ("device",), "IDs that failed in either mode, less waived and accepted."
    ),
    "clperf_defects": Definition(
        "gauge", ("device", "state"), "Defects that explain the last run's failures."
    ),
    "clperf_defect_cases": Definition(
        "gauge", ("device", "state", "suite", "fault"), "IDs that failed, waived or not."
    ),
    "clperf_transition_defects": Definition(
        "gauge", _TRANSITION, "Defects by their transition against the baseline."
    ),
    "clperf_transition_cases": Definition(
        "gauge", _TRANSITION, "Cases by their transition against the baseline, waived or not."
    ),
    "clperf_new_failure_cases": Definition(
        "gauge", ("device", "origin"), "New failures by what the baseline had, waived or not."
    ),
    "clperf_speed_change_cases": Definition(
        "gauge", ("device", "change"), "Gated comparisons of speed by their result."
    ),
    "clperf_bandwidth_bytes_per_second": Definition(
        "gauge", _TIMED, "Payload bytes a second of a timed case that passed."
    ),
    "clperf_latency_seconds": Definition("gauge", _TIMED, "Median time of one command."),
    "clperf_latency_p99_seconds": Definition(
        "gauge", _TIMED, "99th percentile of one command's time, from 100 samples."
    ),
    "clperf_noise_ratio": Definition(
        "gauge", _TIMED, "Half the range of the processes' median times, over their median."
    ),
    "clperf_baseline_speed_ratio": Definition(
        "gauge", _TIMED, "Speed over the baseline's speed; below 1 is slower."
    ),
    "clperf_map_latency_seconds": Definition("gauge", _TIMED, "Time of a map and its unmap alone."),
    "clperf_map_zero_copy": Definition("gauge", _TIMED, "1 if the map moves no data, else 0."),
    "clperf_waived_slowdown": Definition(
        "gauge", ("device", "case"), "1 for a case whose regression or missed floor is waived."
    ),
    "clperf_case_info": Definition(
        "gauge", ("device", "case", "label", "path_label"), "1 for each timed case."
    ),
    "clperf_case_status": Definition(
        "gauge", ("device", "case", "status"), "1 for the present status of a timed case."
    ),
    "clperf_check_cases": Definition(
        "gauge", ("device", "suite", "status"), "Cases in the last check."
    ),
    "clperf_last_failures": Definition(
        "gauge", _KIND, "Failures in the last run, less waived and accepted."
    ),
    "clperf_last_verified_bytes": Definition(
        "gauge", ("device",), "Bytes that the last run verified on the host."
    ),
    "clperf_device_info": Definition(
        "gauge",
        ("device", "model", "type", "platform", "driver_version", "clperf_version"),
        "1 for each device in the last run.",
    ),
}
# These stay until a later event replaces them.
EVENT_METRICS = {
    "clperf_last_run_timestamp_seconds": Definition(
        "gauge", ("device",), "End of the last whole run in which a case ran."
    ),
    "clperf_last_success_timestamp_seconds": Definition(
        "gauge", ("device",), "End of the last such run whose verdict was a pass."
    ),
    "clperf_last_failure_timestamp_seconds": Definition(
        "gauge", _KIND, "End of the last run with a failure of this kind."
    ),
}
SERVICE_METRICS = {
    "clperf_failures_total": Definition("counter", _KIND, "Failures, less waived and accepted."),
    "clperf_verified_bytes_total": Definition(
        "counter", ("device",), "Bytes verified on the host."
    ),
    "clperf_cycles_total": Definition("counter", ("outcome",), "Finished cycles."),
    "clperf_cycle_duration_seconds": Definition("gauge", (), "Length of the last cycle."),
    "clperf_max_age_seconds": Definition("gauge", (), "Age at which results are outdated."),
    "clperf_start_timestamp_seconds": Definition("gauge", (), "When the exporter started."),
}
METRICS = RUN_METRICS | EVENT_METRICS | SERVICE_METRICS
FAILURE_KINDS = get_args(Fault)
_CORRECTNESS_KINDS = ("failure", "note")
_SLOWDOWN_KINDS = ("regression", "below_floor")


def make_device_labels(results: ResultFile) -> dict[str, str]:
    """Identical devices are numbered in discovery order; only a PCI address is stable."""
    labels = {
        key: f"{device.name} {device.pci}" if device.pci else key
        for key, device in results.devices.items()
    }
    uses = Counter(labels.values())
    return {key: label if uses[label] == 1 else key for key, label in labels.items()}


def _get_speed_ratio(comparison: Comparison | None) -> float | None:
    """Against unlike hardware or an edited case, a ratio says nothing of the driver."""
    if comparison and comparison.gated and comparison.base.workload == comparison.new.workload:
        return comparison.ratio
    return None


def _make_short_labels(result: Result) -> tuple[str, str]:
    """For the case, and for its path."""
    path = get_series_key(result)
    return (
        make_label(*split_id(result.id), IMPLIED_FORMAT),
        make_label(path.name, dict(path.axes), IMPLIED_FORMAT),
    )


def _add_cases(metric_samples: Samples, verdict: Verdict, labels: dict[str, str]) -> None:
    devices = verdict.results.devices
    failed = {(item.device, item.id) for item in verdict.results.results if item.status in FAILING}
    checked: dict[tuple[str, ...], float] = defaultdict(int)
    for case in list_report_cases(verdict):
        if case.missing:
            continue
        result, device = case.result, labels[case.result.device]
        is_accepted = case.outcome in ("waived", "known") and result.failed
        status = case.outcome if is_accepted else result.status
        if result.mode == "check":
            checked[device, get_suite_name(result.id), status] += result.case_count
            continue
        metric_samples["clperf_case_status"][device, result.id, status] = 1
        metric_samples["clperf_case_info"][device, result.id, *_make_short_labels(result)] = 1
        if any(item.waiver and item.kind in _SLOWDOWN_KINDS for item in case.findings):
            metric_samples["clperf_waived_slowdown"][device, result.id] = 1
        if result.status != "pass" or (result.device, result.id) in failed:
            continue
        label_values = (
            *(device, devices[result.device].name, result.id, get_series_key(result).selector),
            *(show_size(result.payload), str(result.payload), str(result.workload)),
        )
        for name, value in {
            "clperf_bandwidth_bytes_per_second": result.bytes_per_second,
            "clperf_latency_seconds": result.seconds,
            "clperf_latency_p99_seconds": get_p99(result),
            "clperf_noise_ratio": result.spread,
            "clperf_baseline_speed_ratio": _get_speed_ratio(case.comparison),
            "clperf_map_latency_seconds": result.map_latency,
            "clperf_map_zero_copy": result.zero_copy,
        }.items():
            if value is not None:
                metric_samples[name][label_values] = float(value)
    metric_samples["clperf_check_cases"] = dict(checked)


def _add_devices(metric_samples: Samples, verdict: Verdict, labels: dict[str, str]) -> None:
    failures = count_cases(
        ((finding.result.device, get_fault(finding)), finding.result)
        for finding in verdict.findings
        if finding.blocks
    )
    verified: dict[str, int] = defaultdict(int)
    ran = set()
    for result in verdict.results.results:
        verified[result.device] += result.bytes_verified
        if result.status != "unsupported":
            ran.add(result.device)
    runs = sorted(verdict.results.runs, key=lambda run: run.started)
    interrupted = {device.key for run in runs if run.interrupted for device in run.devices}
    latest = {device.key: (device, run) for run in runs for device in run.devices}
    for key, (device, run) in latest.items():
        label, ended = labels[key], run.started + run.seconds
        label_values = (
            device.name,
            device.type,
            device.platform,
            device.driver_version,
            run.clperf,
        )
        metric_samples["clperf_device_info"][label, *label_values] = 1
        metric_samples["clperf_last_verified_bytes"][label,] = verified[key]
        for kind in FAILURE_KINDS:
            metric_samples["clperf_last_failures"][label, kind] = failures[key, kind]
            if failures[key, kind]:
                metric_samples["clperf_last_failure_timestamp_seconds"][label, kind] = ended
        if key in ran and key not in interrupted:
            metric_samples["clperf_last_run_timestamp_seconds"][label,] = ended
            if verdict.passed:
                metric_samples["clperf_last_success_timestamp_seconds"][label,] = ended


def _get_state(finding: Finding) -> DefectState:
    if finding.waiver is not None:
        return "waived"
    return "known" if finding.transition == "known_failure" else "new"


def _count_distinct_ids[K](keyed_results: Iterable[tuple[K, Result]]) -> Counter[K]:
    """An ID may fail in both modes, and in several ways."""
    distinct = {(key, result.id): result for key, result in keyed_results}
    return count_cases((key, result) for (key, _), result in distinct.items())


def _add_defects(metric_samples: Samples, verdict: Verdict, labels: dict[str, str]) -> None:
    findings = [finding for finding in verdict.findings if finding.kind in _CORRECTNESS_KINDS]
    failing = _count_distinct_ids(
        (finding.result.device, finding.result) for finding in findings if finding.blocks
    )
    defects: Counter[tuple[str, DefectState]] = Counter()
    for defect in verdict.defects:
        example = defect.findings[0]
        if example.kind in _CORRECTNESS_KINDS and defect.transition != "fixed":
            state = min(map(_get_state, defect.findings), key=get_args(DefectState).index)
            defects[example.result.device, state] += 1
    for key, label in labels.items():
        metric_samples["clperf_failing_cases"][label,] = failing[key]
        for state in get_args(DefectState):
            metric_samples["clperf_defects"][label, state] = defects[key, state]

    def make_label_values(finding: Finding) -> tuple[str, ...]:
        device, suite = labels[finding.result.device], get_suite_name(finding.result.id)
        return device, _get_state(finding), suite, get_fault_label(finding)

    metric_samples["clperf_defect_cases"] = dict(
        _count_distinct_ids((make_label_values(finding), finding.result) for finding in findings)
    )


def _add_transitions(metric_samples: Samples, verdict: Verdict, labels: dict[str, str]) -> None:
    changes = Counter(
        (comparison.new.device, comparison.change)
        for comparison in verdict.comparisons
        if comparison.gated
    )
    compared_devices = {device for device, _ in changes}
    for key, label in labels.items():
        counts = verdict.count_transitions(key)
        for name, items in (
            ("clperf_transition_defects", counts.defects.items()),
            ("clperf_transition_cases", counts.cases.items()),
            ("clperf_new_failure_cases", counts.new_failures.items()),
        ):
            metric_samples[name] |= {(label, value): count for value, count in items}
        for change in get_args(Change) if key in compared_devices else ():
            metric_samples["clperf_speed_change_cases"][label, change] = changes[key, change]


def make_verdict_samples(outcome: Outcome, devices: Iterable[str] = ()) -> Samples:
    """The device label keeps the series of two textfiles on one host distinct."""
    return {
        "clperf_verdict": {
            (device, candidate): float(candidate == outcome)
            for device in list(devices) or [""]
            for candidate in get_args(Outcome)
        }
    }


def collect_samples(verdict: Verdict) -> Samples:
    labels = make_device_labels(verdict.results)
    metric_samples: Samples = defaultdict(dict)
    metric_samples |= make_verdict_samples(EXIT_OUTCOMES[verdict.exit_code], labels.values())
    _add_cases(metric_samples, verdict, labels)
    _add_devices(metric_samples, verdict, labels)
    _add_defects(metric_samples, verdict, labels)
    if verdict.baseline is not None:
        _add_transitions(metric_samples, verdict, labels)
    return dict(metric_samples)


def _escape_label(text: str) -> str:
    """Backslashes are doubled, so that a control character and its escape stay two series."""
    return escape_control_characters(text.replace("\\", "\\\\"))


class _Families(Collector):
    def __init__(self, metric_samples: Samples) -> None:
        self._samples = metric_samples

    def collect(self) -> Iterator[Metric]:
        for name, definition in METRICS.items():
            family = Metric(name.removesuffix("_total"), definition.help, definition.type)
            for labels, value in self._samples.get(name, {}).items():
                escaped = zip(definition.labels, map(_escape_label, labels), strict=True)
                family.add_sample(name, dict(escaped), value)
            if family.samples:
                yield family


def format_exposition(metric_samples: Samples) -> bytes:
    return generate_latest(_Families(metric_samples))


def render(verdict: Verdict) -> str:
    """A file for node_exporter's textfile collector."""
    return format_exposition(collect_samples(verdict)).decode()
