"""Builders of panels, variables and dashboards, with the options that the SDK leaves unset."""

import itertools
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from generator.styles import make_thresholds

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
Panel = Any  # The SDK's panel builders have the same methods but no common base.


class Column(NamedTuple):
    title: str
    label: str = ""  # The Prometheus label that it shows.
    expr: str = ""  # Or the query whose values it shows.
    unit: str = "string"
    width: int | None = None
    value_map: model.ValueMap | None = None
    thresholds: dashboard.ThresholdsConfig | None = None
    link: dict[str, str] | None = None


def make_query(expr: str, legend: str = "__auto") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expr).legend_format(legend)


def make_table_query(expr: str) -> prometheus.Dataquery:
    return make_query(expr).instant().format(PromQueryFormat.TABLE)


def configure_panel(builder: Panel, title: str, unit: str, *queries: Any) -> Panel:
    for letter, target in zip(string.ascii_uppercase, queries, strict=False):
        builder.with_target(target.ref_id(letter))
    return builder.title(title).datasource(SOURCE).unit(unit).span(12).height(9)


def make_transformation(name: str, **settings: Any) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=settings)


def make_sort(field: str, is_descending: bool = False) -> model.DataTransformerConfig:
    return make_transformation("sortBy", sort=[{"field": field, "desc": is_descending}])


def override_field(panel: Panel, name: str, properties: dict[str, Any]) -> Panel:
    values = [
        model.DynamicConfigValue(key, value)
        for key, value in properties.items()
        if value is not None
    ]
    return panel.override_by_name(name, values)


def make_time_series(title: str, unit: str, exprs: dict[str, str]) -> Panel:
    """`exprs` has the queries by their legend formats."""
    # A list below the plot wraps. A legend beside it truncates long labels on a narrow screen.
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(options.TooltipDisplayMode.MULTI)
        .sort(options.SortOrder.DESCENDING)
    )
    queries = (make_query(expr, name).range() for name, expr in exprs.items())
    return (
        configure_panel(timeseries.Panel(), title, unit, *queries)
        .legend(legend)
        .tooltip(tooltip)
        .line_interpolation(options.LineInterpolation.STEP_AFTER)  # A value lasts for a cycle.
        .min(0)
    )


def make_stat_panel(title: str, unit: str, expr: str, label: str = "") -> Panel:
    """With `label`, it shows that label of the series, not the value."""
    query = make_table_query(expr) if label else make_query(expr).instant()
    reducer = common.ReduceDataOptions().calcs(["lastNotNull"]).fields(label)
    return (
        configure_panel(stat.Panel(), title, unit, query)
        .height(3)
        .reduce_options(reducer)
        .graph_mode(options.BigValueGraphMode.NONE)
        .text(common.VizTextDisplayOptions().value_size(24))
        .thresholds(make_thresholds())
    )


def _style_column(panel: Panel, column: Column) -> None:
    is_colored = column.value_map or column.thresholds
    properties = {
        "unit": column.unit,
        "custom.width": column.width,
        "custom.cellOptions": {"type": "color-text"} if is_colored else None,
        "mappings": column.value_map and [column.value_map],
        "thresholds": column.thresholds and column.thresholds.build(),
        "links": column.link and [column.link],
    }
    override_field(panel, column.title, properties)


def make_table(
    title: str,
    columns: Sequence[Column],
    sorts: Sequence[model.DataTransformerConfig],
    label_expr: str = "",
) -> Panel:
    """The queries' rows are merged by their labels. `label_expr` supplies labels and no value.

    The last of `sorts` is the primary key.
    """
    exprs = [column.expr for column in columns if column.expr] + [label_expr] * bool(label_expr)
    # The data source appends the query's ID to the field's name only if there are several.
    value_fields = (
        f"Value #{letter}" if len(exprs) > 1 else "Value" for letter in string.ascii_uppercase
    )
    fields = {column.label or next(value_fields): column.title for column in columns}
    organize = make_transformation(
        "organize",
        excludeByName={"Time": True} | ({next(value_fields): True} if label_expr else {}),
        indexByName={name: index for index, name in enumerate(fields)},
        renameByName=fields,
    )
    panel = configure_panel(table.Panel(), title, "string", *map(make_table_query, exprs))
    for column in columns:
        _style_column(panel, column)
    return panel.thresholds(make_thresholds()).transformations(
        [make_transformation("merge"), organize, *sorts]
    )


def make_variable(name: str, label: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def make_dashboard(
    name: str, variables: list[Any], sections: dict[str, list[Panel]]
) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("clperf").type(model.DashboardLinkType.DASHBOARDS)
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    built = (
        dashboard.Dashboard(f"clperf {name}")
        .uid(f"clperf-{name}")
        .tags(["clperf"])
        .time("now-24h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["clperf"]).keep_time(True).placement(None))
        .variables([source, *variables])
    )
    ids = itertools.count(1)
    for title, panels in sections.items():
        built.with_row(dashboard.Row(title).id(next(ids)))
        for row_panel in panels:
            built.with_panel(row_panel.id(next(ids)))
    return built
