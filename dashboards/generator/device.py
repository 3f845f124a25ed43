"""The dashboard of one device."""

from grafana_foundation_sdk.builders import dashboard, table

from generator import queries, styles
from generator.panels import (
    SOURCE,
    Column,
    Panel,
    configure_panel,
    make_dashboard,
    make_sort,
    make_stat_panel,
    make_table,
    make_table_query,
    make_time_series,
    make_transformation,
    make_variable,
    override_field,
)
from generator.queries import BANDWIDTH, LARGE, SMALL, format_series

HOST = 'instance="$instance"'
DEVICE = f'{HOST}, device="$device"'
DEVICE_INFO = format_series("clperf_device_info", DEVICE)
# Evaluated at the end of the range, so that it also labels samples that predate the metric.
CASE_INFO = f"last_over_time({format_series('clperf_case_info', DEVICE)}[$__range] @ end())"
# Regular expressions of case IDs. Each timed case must match exactly one.
TRANSFERS = {
    "Write": "(buffer|image)[.](write|rect:op=write)([:,].*)?",
    "Read": "(buffer|image)[.](read|rect:op=read)([:,].*)?",
    "Copy": "(buffer|image)[.](copy|to_buffer|from_buffer|rect:op=copy)([:,].*)?",
    "Map": "(buffer|image)[.]map.*",
    "Fill and kernel": "(buffer|image)[.](fill|kernel).*",
    "Host memory": "host[.].*",
}
OPTIONAL_TRANSFERS = {
    "OpenGL": "gl[.].*",
    "Duplex, peer and migration": "buffer[.](duplex|peer|migrate).*",
}
IMAGES = "(image|gl[.][a-z]+_image).*"
NO_BASELINE = "No data. It requires --baseline"
NOT_TIMED = "No data. The default profile does not time these"
NO_ROWS = "None reported"
TABLE_LIMIT = 20
COUNT_WIDTH = 110


def join_label(expr: str, label: str = "label") -> str:
    return queries.join_label(expr, label, CASE_INFO)


def make_case_series(title: str, unit: str, metric: str, *selectors: str) -> Panel:
    expr = join_label(format_series(metric, DEVICE, *selectors))
    return make_time_series(title, unit, {"{{label}}": expr})


def make_bandwidth_series(name: str, pattern: str) -> Panel:
    title = f"{name} bandwidth, from 1 MB"
    return make_case_series(title, "Bps", BANDWIDTH, f'case=~"{pattern}"', LARGE)


def make_size_table(title: str, selector: str) -> Panel:
    """A row for each path, and a column for each size. Most paths have only large sizes."""
    expr = join_label(format_series(BANDWIDTH, DEVICE, selector), "path_label")
    query = make_table_query(f"max by (path_label, size, bytes) ({expr})")
    to_number = {"targetField": "bytes", "destinationType": "number"}
    fields = {"rowField": "path_label", "columnField": "size", "valueField": "Value"}
    transformations = [
        make_transformation("convertFieldType", conversions=[to_number]),
        make_sort("bytes", is_descending=True),
        make_transformation("groupingToMatrix", emptyValue="null", **fields),
        make_transformation("organize", renameByName={"path_label\\size": "Path"}),
        make_transformation("renameByRegex", regex="^([0-9]+)$", renamePattern="$1 B"),
        make_sort("Path"),
    ]
    panel = configure_panel(table.Panel(), title, "Bps", query).transformations(transformations)
    return override_field(panel.height(13).min_width(100), "Path", {"custom.width": 340})


def make_summary_series(title: str, metric: str, **quantiles: float) -> Panel:
    """A line for each of the profile's cases would be unreadable."""
    series = format_series(metric, DEVICE)
    exprs = {f"{name} case": f"quantile({value}, {series})" for name, value in quantiles.items()}
    return make_time_series(title, "percentunit", exprs)


def make_case_ranking(
    title: str, metric: str, column: str, thresholds: dashboard.ThresholdsConfig, is_top: bool
) -> Panel:
    values = f"max by (case, label) ({join_label(format_series(metric, DEVICE))})"
    expr = f"max by (label) ({'topk' if is_top else 'bottomk'}({TABLE_LIMIT}, {values}))"
    columns = [
        Column("Case", "label"),
        Column(column, expr=expr, unit="percentunit", width=COUNT_WIDTH, thresholds=thresholds),
    ]
    return make_table(title, columns, [make_sort(column, is_top)]).decimals(1)


def make_count_column(title: str, key: str, series: str, subset: str, state: str = "") -> Column:
    """The sum of `subset`, or 0 for a row of `series` that `subset` lacks."""
    return Column(
        title,
        expr=f"sum by ({key}) ({subset}) or 0 * sum by ({key}) ({series})",
        unit="locale",
        width=COUNT_WIDTH,
        thresholds=styles.STATE_THRESHOLDS.get(state),
    )


def make_defect_table() -> Panel:
    def format_cases(*selectors: str) -> str:
        return format_series("clperf_defect_cases", DEVICE, *selectors)

    counts = [
        make_count_column(
            state.title(), "suite, fault", format_cases(), format_cases(f'state="{state}"'), state
        )
        for state in styles.STATE_COLORS
    ]
    columns = [Column("Suite", "suite"), Column("Fault", "fault"), *counts]
    sorts = [make_sort(column.title, is_descending=True) for column in reversed(counts)]
    return make_table("Cases with a defect", columns, sorts).no_value(NO_ROWS)


def make_check_table() -> Panel:
    def format_families(statuses: str) -> str:
        series = format_series("clperf_check_cases", DEVICE, f'status=~"{statuses}"')
        return f'label_replace({series}, "family", "$1", "suite", "([^.]*).*")'

    counts = [
        make_count_column(title, "family", format_families(".+"), format_families(statuses), state)
        for title, statuses, state in [
            ("Passed", "pass", ""),
            ("Failed", "wrong|error|crash|timeout", "new"),
            ("Accepted", "known", "known"),
            ("Waived", "waived", "waived"),
            ("Unsupported", "unsupported", ""),
        ]
    ]
    columns = [Column("Suites", "family"), *counts]
    return make_table("The last check", columns, [make_sort("Suites")]).min_width(90)


def make_transition_table() -> Panel:
    totals = {
        unit: f"sum by (transition) ({format_series(f'clperf_transition_{unit}', DEVICE)})"
        for unit in ("defects", "cases")
    }
    counts = [
        Column(
            unit.title(),
            expr=f"{total} and {totals['cases']} > 0",
            unit="locale",
            width=COUNT_WIDTH,
        )
        for unit, total in totals.items()
    ]
    columns = [Column("Transition", "transition", value_map=styles.TRANSITIONS), *counts]
    sorts = [make_sort(column.title, is_descending=True) for column in reversed(counts)]
    return make_table("Against the baseline", columns, sorts).no_value(NO_BASELINE)


def list_status_panels() -> list[Panel]:
    verified = f"increase({format_series('clperf_verified_bytes_total', DEVICE)}[$__range])"
    known_defects = queries.format_defect_count("known|waived", DEVICE)
    panels = [
        make_stat_panel(
            "Verdict", "string", queries.format_verdict(HOST, DEVICE), "outcome"
        ).mappings([styles.OUTCOMES]),
        make_stat_panel("Failing cases", "locale", queries.format_failing_cases(DEVICE))
        .thresholds(styles.ZERO_IS_GOOD)
        .description("IDs that failed in the last cycle, less those waived or accepted."),
        make_stat_panel("New defects", "locale", queries.format_defect_count("new", DEVICE))
        .thresholds(styles.ZERO_IS_GOOD)
        .description("Defects that are neither in the baseline nor waived."),
        make_stat_panel("Known defects", "locale", known_defects)
        .thresholds(styles.STATE_THRESHOLDS["known"])
        .description("Defects that are in the baseline, or waived."),
        make_stat_panel("Results", "none", queries.format_freshness(HOST, DEVICE)).mappings(
            [styles.FRESHNESS]
        ),
        make_stat_panel("Since the last run", "s", queries.format_result_age(DEVICE)),
        make_stat_panel("Verified in this range", "decbytes", verified),
        make_stat_panel("Driver", "string", DEVICE_INFO, "driver_version"),
    ]
    return [panel.span(6) for panel in panels]


def list_correctness_panels() -> list[Panel]:
    defects = f"sum by (state) ({format_series('clperf_defects', DEVICE)})"
    history = make_time_series("Defects", "locale", {"{{state}}": defects}).decimals(0)
    for state, color in styles.STATE_COLORS.items():
        override_field(history, state, {"color": {"mode": "fixed", "fixedColor": color}})
    failure_age = f"min by (kind) ({queries.format_failure_age(DEVICE)})"
    failures = [
        Column("Kind", "kind", value_map=styles.STATUSES),
        Column("Time since the last", expr=failure_age, unit="s"),
    ]
    statuses = join_label(format_series("clperf_case_status", DEVICE, 'status!="pass"'))
    timed = [
        Column("Case", "label"),
        Column("Status", "status", width=COUNT_WIDTH, value_map=styles.STATUSES),
    ]
    return [
        history.height(10),
        make_defect_table().height(10),
        make_check_table().height(10),
        make_transition_table().height(10),
        make_table("Failures in this range", failures, [make_sort("Time since the last")])
        .no_value(NO_ROWS)
        .height(6),
        make_table(
            "Timed cases without a pass",
            timed,
            [make_sort("Case")],
            f"max by (label, status) ({statuses})",
        )
        .no_value(NO_ROWS)
        .height(6),
    ]


def list_bandwidth_panels() -> list[Panel]:
    optional = (
        make_bandwidth_series(name, pattern).no_value(NOT_TIMED).height(7)
        for name, pattern in OPTIONAL_TRANSFERS.items()
    )
    return [
        *(make_bandwidth_series(name, pattern) for name, pattern in TRANSFERS.items()),
        *optional,
        make_size_table("Buffer bandwidth by size", f'case!~"{IMAGES}"'),
        make_size_table("Image bandwidth by size", f'case=~"{IMAGES}"'),
    ]


def list_latency_panels() -> list[Panel]:
    kinds = {"Buffer": f'case!~"{IMAGES}|host[.].*"', "Image": f'case=~"{IMAGES}"'}
    statistics = {
        "median latency": "clperf_latency_seconds",
        "tail latency (p99)": "clperf_latency_p99_seconds",
    }
    return [
        *(
            make_case_series(f"{kind} {statistic}, below 1 MB", "s", metric, selector, SMALL)
            for kind, selector in kinds.items()
            for statistic, metric in statistics.items()
        ),
        make_case_series("Map and unmap alone", "s", "clperf_map_latency_seconds").span(24),
    ]


def list_stability_panels() -> list[Panel]:
    ratio, noise = "clperf_baseline_speed_ratio", "clperf_noise_ratio"
    return [
        make_summary_series(
            "Speed against the baseline", ratio, fastest=1, median=0.5, slowest=0
        ).no_value(NO_BASELINE),
        make_case_ranking(
            "Slowest against the baseline", ratio, "Speed", styles.SPEED_RATIO, is_top=False
        ).no_value(NO_BASELINE),
        make_summary_series("Noise", noise, noisiest=1, median=0.5).description(
            "Half the range of the processes' median times. It needs two rounds or more."
        ),
        make_case_ranking("Noisiest cases", noise, "Noise", styles.NOISE, is_top=True),
    ]


def make_driver_annotation() -> dashboard.AnnotationQuery:
    drivers = f"max by (driver_version) ({DEVICE_INFO})"
    version_count = f"count(count by (driver_version) (last_over_time({DEVICE_INFO}[7d])))"
    return (
        dashboard.AnnotationQuery()
        .name("Driver changes")
        .datasource(SOURCE)
        .enable(True)
        .icon_color("orange")
        .expr(
            f"({drivers} unless on (driver_version) {DEVICE_INFO} offset $__interval)"
            f" and on () {version_count} > 1"
        )
        .placement(None)
        .step("1m")
        .title_format("Driver {{driver_version}}")
    )


def make_device_dashboard() -> dashboard.Dashboard:
    sections = {
        "Now": list_status_panels(),
        "Correctness": list_correctness_panels(),
        "Bandwidth": list_bandwidth_panels(),
        "Latency": list_latency_panels(),
        "Speed changes and noise": list_stability_panels(),
    }
    variables = [
        make_variable("instance", "Host", "label_values(clperf_device_info, instance)"),
        make_variable("device", "Device", f"label_values(clperf_device_info{{{HOST}}}, device)"),
    ]
    return make_dashboard("device", variables, sections).annotation(make_driver_annotation())
