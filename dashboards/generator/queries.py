"""PromQL that both dashboards use. `selector` is a list of label matchers, without braces."""

BANDWIDTH = "clperf_bandwidth_bytes_per_second"
LARGE = 'bytes=~"[0-9]{7,}"'  # From 1 MB. Smaller transfers measure latency.
SMALL = 'bytes=~"[0-9]{1,6}"'
HOST_KEY = "(job, instance)"
DEVICE_KEY = "(job, instance, device)"
EXPORTER_JOB = 'job="clperf"'
TEXTFILE_MAX_AGE = "2 * 86400"  # As in ClperfStaleResults.
# The values of `format_freshness`.
FIRST_CYCLE, FRESH, STALE, EXPORTER_DOWN = -1, 0, 1, 2


def format_series(metric: str, *selectors: str) -> str:
    matchers = ", ".join(filter(None, selectors))
    return f"{metric}{{{matchers}}}" if matchers else metric


def format_last_value(metric: str, selector: str = "") -> str:
    """A host that is down has no present sample, and must stay in the panels."""
    return f"last_over_time({format_series(metric, selector)}[7d])"


def join_label(expr: str, label: str, case_info: str = "clperf_case_info") -> str:
    """Adds a label of `case_info`. topk keeps the join valid if two releases label a case."""
    return f"({expr}) * on (case) group_left ({label}) topk by (case) (1, {case_info})"


def format_failing_cases(selector: str = "") -> str:
    """The second operand is for exporters that predate clperf_failing_cases."""
    kinds = 'kind=~"wrong|error|crash|timeout"'
    return (
        f"sum by {DEVICE_KEY} ({format_series('clperf_failing_cases', selector)})"
        f" or sum by {DEVICE_KEY} ({format_series('clperf_last_failures', selector, kinds)})"
    )


def format_defect_count(states: str, selector: str = "") -> str:
    series = format_series("clperf_defects", selector, f'state=~"{states}"')
    return f"sum by {DEVICE_KEY} ({series})"


def format_failure_age(selector: str = "") -> str:
    """By the time of the failure: increase() misses one in an exporter's first cycle."""
    series = format_series("clperf_last_failure_timestamp_seconds", selector)
    return f"time() - max_over_time({series}[$__range]) < $__range_s"


def format_result_age(selector: str = "") -> str:
    return f"time() - {format_last_value('clperf_last_run_timestamp_seconds', selector)}"


def format_freshness(host_selector: str = "", selector: str = "") -> str:
    """One series for each device, and for each exporter that has had no results."""
    age = format_result_age(selector)
    max_age = format_last_value("clperf_max_age_seconds", host_selector)
    uptime = f"time() - {format_series('clperf_start_timestamp_seconds', host_selector)}"
    is_stale = (
        f"({age} > bool on {HOST_KEY} group_left {max_age}"
        f" or {age} > bool {TEXTFILE_MAX_AGE}"
        f" or on {HOST_KEY} 2 * ({uptime} > bool {max_age}) - 1)"
    )
    down = f"({format_series('up', EXPORTER_JOB, host_selector)} == 0)"
    return (
        f"({age}) * 0 + {EXPORTER_DOWN} and on {HOST_KEY} {down}"
        f" or {is_stale} or on {HOST_KEY} {down} + {EXPORTER_DOWN}"
    )


def format_verdict(host_selector: str = "", selector: str = "") -> str:
    """The label `outcome` has the verdict. That of a cycle without results has no device."""
    last_run = format_last_value("clperf_last_run_timestamp_seconds", selector)
    exporters = format_series("up", EXPORTER_JOB, host_selector)
    devices = f"group by {DEVICE_KEY} ({last_run} or on {HOST_KEY} {exporters})"
    host_verdict = format_series("clperf_verdict", host_selector, 'device=""')
    device_verdict = format_series("clperf_verdict", selector or 'device!=""')
    return (
        f"{device_verdict} == 1"
        f" or {devices} * on {HOST_KEY} group_left (outcome) ({host_verdict} == 1)"
    )
