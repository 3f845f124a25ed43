"""The dashboard of all hosts."""

from grafana_foundation_sdk.builders import dashboard

from generator import queries, styles
from generator.panels import (
    Column,
    Panel,
    make_dashboard,
    make_sort,
    make_stat_panel,
    make_table,
    make_time_series,
    make_variable,
)
from generator.queries import BANDWIDTH, DEVICE_KEY, HOST_KEY, LARGE, format_series

MODEL = 'model=~"$model"'
OUTLIER_LIMIT = 20
# Grafana's default encoding of a link's variables leaves # and & unescaped.
DEVICE_LINK = {
    "title": "Open the device dashboard",
    "url": "/d/clperf-device?${datasource:queryparam}&${__url_time_range}"
    "&var-instance=${__data.fields.instance:percentencode}"
    "&var-device=${__data.fields.device:percentencode}",
}
DEVICE_COLUMNS = (
    Column("Host", "instance", width=230, link=DEVICE_LINK),
    Column("Device", "device"),
)


def filter_by_model(expr: str) -> str:
    """For series without the label `model`. A host whose model is unknown is never hidden."""
    devices = queries.format_last_value("clperf_device_info")
    selected = queries.format_last_value("clperf_device_info", MODEL)
    return (
        f"({expr}) unless on {HOST_KEY} ({devices} unless on {HOST_KEY} {selected})"
        f" unless on {DEVICE_KEY} ({devices} unless {selected})"
    )


def format_device_rows(expr: str, *labels: str) -> str:
    return f"max by ({', '.join(('instance', 'device', *labels))}) ({expr})"


def list_status_panels() -> list[Panel]:
    def make_total(title: str, expr: str) -> Panel:
        total = f"sum({filter_by_model(expr)})"
        return make_stat_panel(title, "locale", total).thresholds(styles.ZERO_IS_GOOD)

    devices = f"group by {DEVICE_KEY} ({queries.format_last_value('clperf_device_info', MODEL)})"
    panels = [
        make_stat_panel("Devices", "locale", f"count({devices})"),
        make_total("Failing cases", queries.format_failing_cases()),
        make_total("New defects", queries.format_defect_count("new")),
        make_total("Known defects", queries.format_defect_count("known|waived")).thresholds(
            styles.STATE_THRESHOLDS["known"]
        ),
        make_total(
            "Without fresh results", f"({queries.format_freshness()}) > bool {queries.FRESH}"
        ),
        make_total("Exporters down", f"1 - {format_series('up', queries.EXPORTER_JOB)}"),
    ]
    return [panel.span(4) for panel in panels]


def make_device_table() -> Panel:
    def make_column(title: str, expr: str, unit: str = "locale", width: int = 120) -> Column:
        rows = format_device_rows(filter_by_model(expr))
        return Column(title, expr=rows, unit=unit, width=width)

    thresholds = styles.STATE_THRESHOLDS
    columns = [
        *DEVICE_COLUMNS,
        Column("Verdict", "outcome", width=120, value_map=styles.OUTCOMES),
        make_column("Failing cases", queries.format_failing_cases())._replace(
            thresholds=thresholds["new"]
        ),
        make_column("New defects", queries.format_defect_count("new"))._replace(
            thresholds=thresholds["new"]
        ),
        make_column(
            "Known defects", queries.format_defect_count("known|waived"), width=130
        )._replace(thresholds=thresholds["known"]),
        make_column("Results", queries.format_freshness(), width=130)._replace(
            value_map=styles.FRESHNESS
        ),
        make_column("Since the last run", queries.format_result_age(), "s", width=150),
    ]
    verdicts = format_device_rows(filter_by_model(queries.format_verdict()), "outcome")
    sorts = [make_sort("Host"), make_sort("Results", True), make_sort("Failing cases", True)]
    return make_table("Devices and their results", columns, sorts, verdicts).span(24).height(10)


def make_outlier_table() -> Panel:
    series = format_series(BANDWIDTH, MODEL, LARGE, 'case!~"host[.].*"')
    peers = "(model, case, workload)"
    ratios = f"{series} / on {peers} group_left quantile by {peers} (0.5, {series})"
    outliers = f"bottomk({OUTLIER_LIMIT}, {ratios} < 1)"

    def format_rows(expr: str) -> str:
        return format_device_rows(queries.join_label(expr, "label"), "label")

    columns = [
        *DEVICE_COLUMNS,
        Column("Case", "label"),
        Column(
            "Of the median",
            expr=format_rows(outliers),
            unit="percentunit",
            width=130,
            thresholds=styles.SPEED_RATIO,
        ),
    ]
    title = "Furthest below the model's median, from 1 MB"
    table = make_table(title, columns, [make_sort("Of the median")])
    return table.no_value("None. It requires two devices of one model").decimals(1).span(24)


def list_comparison_panels() -> list[Panel]:
    series = format_series(BANDWIDTH, MODEL, 'case="$case"')
    columns = [
        *DEVICE_COLUMNS,
        Column("Bandwidth", expr=format_device_rows(series), unit="Bps", width=120),
    ]
    return [
        make_table("${case:text} now", columns, [make_sort("Bandwidth", True)]),
        make_time_series("${case:text} over time", "Bps", {"{{instance}} {{device}}": series}),
        make_outlier_table(),
    ]


def list_history_panels() -> list[Panel]:
    ages = format_device_rows(filter_by_model(queries.format_failure_age()), "kind")
    failures = [
        *DEVICE_COLUMNS,
        Column("Kind", "kind", width=120, value_map=styles.STATUSES),
        Column("Time since the last", expr=ages, unit="s", width=160),
    ]
    drivers = [
        *DEVICE_COLUMNS,
        Column("Driver", "driver_version"),
        Column("clperf", "clperf_version", width=90),
    ]
    versions = format_device_rows(
        format_series("clperf_device_info", MODEL), "driver_version", "clperf_version"
    )
    panels = [
        make_table("Failures in this range", failures, [make_sort("Time since the last")]).no_value(
            "None reported"
        ),
        make_table("Drivers", drivers, [make_sort("Host")], versions),
    ]
    return [panel.span(24).height(7) for panel in panels]


def make_fleet_dashboard() -> dashboard.Dashboard:
    sections = {
        "Now": [*list_status_panels(), make_device_table()],
        "Hosts side by side": list_comparison_panels(),
        "Failures and drivers": list_history_panels(),
    }
    cases = queries.join_label(f"group by (case) ({format_series(BANDWIDTH, MODEL)})", "label")
    variables = [
        # The default for All lists the models in the time range, and omits a host that is down.
        make_variable("model", "Model", "label_values(clperf_device_info, model)")
        .multi(True)
        .include_all(True)
        .all_value(".*"),
        make_variable("case", "Case", f"query_result({cases})").regex(
            '/case="(?<value>[^"]+)".*label="(?<text>[^"]+)"/'
        ),
    ]
    return make_dashboard("fleet", variables, sections)
