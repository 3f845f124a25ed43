"""The dashboards, alerts and their docs, against a real Prometheus."""

import json
import re
import runpy
import shutil
import subprocess
import threading
import time
import urllib.parse
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import jsonschema
import pytest
import yaml
from layer import make_fault_environment
from samples import (
    GPU,
    MiB,
    make_device,
    make_image_copy_id,
    make_result,
    make_result_file,
    make_timed_result,
)
from service_support import Exporter, fetch_text
from support import DEVICE, ROOT, invoke_clperf, require_dependency, wait_until

from clperf.report.prometheus import METRICS, collect_samples
from clperf.service.endpoint import Endpoint
from clperf.service.metrics_store import Cycle, MetricsStore
from clperf.suites.planner import Planner
from clperf.verdict.evaluation import evaluate_results

DASHBOARD_DIRECTORY = ROOT / "dashboards"
SCHEMA = ROOT.parent / "shared" / "grafana" / "dashboard.jsonschema.json"
BOARDS = {
    name: json.loads((DASHBOARD_DIRECTORY / "grafana" / f"{name}.json").read_text())
    for name in ("device", "fleet")
}
CASES = ["buffer.copy:size=1MiB", "image.write:format=rgba.unorm_int8,image=2d.32x32,host=pinned"]
KNOWN_FAULT = "write_image_skipped"
SIMULATED_SUITES = [
    *(f"buffer.{name}" for name in ("write", "read", "copy", "map", "fill", "duplex")),
    *("gl.staged_buffer", "host.copy"),
]
parametrize_dashboards = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def run_promtool(*arguments):
    require_dependency(shutil.which("promtool"), "Prometheus")
    process = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def run_query_test(directory, test):
    (directory / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    run_promtool("test", "rules", directory / "test.yml")


def expand_variables(text, variables):
    """Like Grafana, it leaves the `$1` of label_replace."""
    return re.sub(r"\$([a-z_]+)", lambda match: variables[match[1]], text)


def list_panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def find_panel(name, title):
    (panel,) = (panel for panel in list_panels(BOARDS[name]) if panel["title"] == title)
    return panel


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_committed_files_are_what_the_generator_writes(monkeypatch):
    monkeypatch.syspath_prepend(DASHBOARD_DIRECTORY)
    generate_files = runpy.run_path(DASHBOARD_DIRECTORY / "generate.py")["generate_files"]
    for path, text in generate_files().items():
        assert path.read_text("utf-8") == text, "run python dashboards/generate.py"
    manual = (ROOT / "docs" / "service.md").read_text("utf-8")
    assert all(f"| `{name}` |" in manual for name in METRICS)


@parametrize_dashboards
@pytest.mark.skipif(not SCHEMA.exists(), reason="needs Grafana's dashboard schema")
def test_the_schema(board):
    schema = json.loads(SCHEMA.read_text())
    # Grafana declares these two as any value, which the conversion to JSON Schema made `object`.
    for definition, field in (("DynamicConfigValue", "value"), ("MatcherConfig", "options")):
        schema["definitions"][definition]["properties"][field] = {}
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(board)
    assert not validator.is_valid({**board, "panels": [{"type": "stat", "titel": ""}]})


@parametrize_dashboards
def test_what_the_sdk_leaves_unset(board):
    ids = [panel["id"] for panel in board["panels"]]
    assert len(set(ids)) == len(ids)
    source, *queried = board["templating"]["list"]
    assert source["type"] == "datasource" and all(variable["refresh"] for variable in queried)
    for panel in list_panels(board):
        assert panel["fieldConfig"]["defaults"]["unit"]
        if panel["type"] == "timeseries":
            assert panel["options"]["legend"]["showLegend"]
        assert "ABCDEFGH".startswith("".join(target["refId"] for target in panel["targets"]))
        assert panel["datasource"]["uid"] == "${datasource}"


def test_every_timed_case_has_one_bandwidth_panel_and_its_own_label():
    patterns = [
        re.search(r'case=~"(.*?)"', panel["targets"][0]["expr"])[1]
        for panel in list_panels(BOARDS["device"])
        if "bandwidth, from" in panel["title"]
    ]
    case_ids = Planner("run", "full", 1).plan_cases([])
    for case_id in case_ids:
        assert sum(bool(re.fullmatch(item, case_id)) for item in patterns) == 1, case_id
    results = make_result_file([make_result(case_id, mode="run") for case_id in case_ids])
    info = collect_samples(evaluate_results(results))["clperf_case_info"]
    assert len({label for _, _, label, _ in info}) == len(case_ids)


def test_the_fleet_links_set_the_variables_of_the_device_dashboard():
    names = {variable["name"] for variable in BOARDS["device"]["templating"]["list"]}
    for panel in (panel for panel in list_panels(BOARDS["fleet"]) if panel["type"] == "table"):
        host = panel["fieldConfig"]["overrides"][0]
        ((link,),) = (item["value"] for item in host["properties"] if item["id"] == "links")
        assert link["url"].startswith(f"/d/{BOARDS['device']['uid']}?")
        assert {"datasource", *re.findall(r"var-(\w+)=", link["url"])} == names


def test_the_fleet_shows_each_hosts_freshness_and_verdict(tmp_path):
    def format_labels(host, **labels):
        return "{" + ",".join(f'{k}="{v}"' for k, v in {"instance": host, **labels}.items()) + "}"

    last_runs = {"fresh": "0+60x30", "stale": "0x30", "down": "0x5", "textfile": "0x30"}
    max_ages = {"fresh": "900x30", "stale": "900x30", "down": "900x5"}
    max_ages |= {"starting": "3600x30", "deviceless": "900x30"}
    series = [
        *(
            ("clperf_last_run_timestamp_seconds", *item, {"device": "gpu"})
            for item in last_runs.items()
        ),
        *(("clperf_max_age_seconds", *item, {}) for item in max_ages.items()),
        *(
            ("clperf_start_timestamp_seconds", host, "0x30", {})
            for host in max_ages.keys() - {"down"}
        ),
        *(("up", host, "1x30", {}) for host in max_ages.keys() - {"down"}),
        *(("up", host, "0x30", {}) for host in ("down", "unreachable")),
        ("clperf_verdict", "fresh", "1x30", {"device": "gpu", "outcome": "passed"}),
        ("clperf_verdict", "stale", "1x30", {"outcome": "cannot_run"}),
    ]
    freshness = [
        *(
            (format_labels(host, device="gpu"), code)
            for host, code in {"fresh": 0, "textfile": 0, "stale": 1, "down": 2}.items()
        ),
        *(
            (format_labels(host), code)
            for host, code in {"starting": -1, "deviceless": 1, "unreachable": 2}.items()
        ),
    ]
    verdicts = [
        (format_labels(host, device="gpu", outcome=outcome), 1)
        for host, outcome in (("fresh", "passed"), ("stale", "cannot_run"))
    ]
    targets = find_panel("fleet", "Devices and their results")["targets"]
    test = {
        "interval": "1m",
        "input_series": [
            {"series": name + format_labels(host, job="clperf", **labels), "values": values}
            for name, host, values, labels in series
        ],
        "promql_expr_test": [
            {
                "expr": expand_variables(target["expr"], {"model": ".*"}),
                "eval_time": "30m",
                "exp_samples": [{"labels": labels, "value": value} for labels, value in expected],
            }
            for target, expected in ((targets[3], freshness), (targets[5], verdicts))
        ],
    }
    run_query_test(tmp_path, test)


def test_the_alert_rules():
    run_promtool("check", "config", DASHBOARD_DIRECTORY / "prometheus" / "prometheus.yml")
    run_promtool("test", "rules", DASHBOARD_DIRECTORY / "prometheus" / "alerts_test.yml")
    # The rules' tests make up their series, so they would not notice a renamed metric.
    rules = (DASHBOARD_DIRECTORY / "prometheus" / "alerts.yml").read_text()
    assert set(re.findall(r"clperf_\w+", rules)) <= METRICS.keys()


def test_a_new_driver_and_a_rollback_are_marked_and_the_start_is_not(tmp_path):
    (annotation,) = BOARDS["device"]["annotations"]["list"]
    expr = expand_variables(
        annotation["expr"], {"instance": "a", "device": "gpu", "__interval": "1m"}
    )
    series = 'clperf_device_info{{instance="a", device="gpu", driver_version="{}"}}'
    history = {1: "1x9 stale _x9 1x9", 2: "_x10 1x9 stale"}
    marks = {0: None, 5: None, 10: 2, 15: None, 20: 1, 25: None}
    test = {
        "interval": "1m",
        "input_series": [{"series": series.format(v), "values": history[v]} for v in history],
        "promql_expr_test": [
            {
                "expr": expr,
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{driver_version="{v}"}}', "value": 1}] if v else [],
            }
            for minute, v in marks.items()
        ],
    }
    run_query_test(tmp_path, test)


@contextmanager
def start_prometheus(directory, targets):
    """The shipped configuration and rules, at a faster pace. Yields a caller of the HTTP API."""
    config = yaml.safe_load((DASHBOARD_DIRECTORY / "prometheus" / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
    config["scrape_configs"][0]["static_configs"][0]["targets"] = targets
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(DASHBOARD_DIRECTORY / "prometheus" / "alerts.yml", directory)
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    log = directory / "prometheus.log"
    with open(log, "w") as stream:
        server = subprocess.Popen(
            ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"], cwd=directory, stderr=stream
        )
    try:
        wait_until(lambda: "Server is ready" in log.read_text())
        address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

        def call_api(path, **parameters):
            query = urllib.parse.urlencode(parameters)
            return json.loads(fetch_text(f"http://{address}/api/v1/{path}?{query}"))["data"]

        yield call_api
    finally:
        server.terminate()
        server.wait()


def make_simulated_samples():
    """A passing case for each panel, since no real driver here can time them all."""
    sizes = {
        "buffer.write:size=4KiB": 4096,
        make_image_copy_id(4096): 4096,
        **{f"{name}:size=1MiB": MiB for name in SIMULATED_SUITES},
    }
    rates = {GPU: 1e9, f"{GPU} #2": 2e9}
    results = [
        make_timed_result(case_id, size, rate, processes=34, map_latency=1e-6, device=key)
        for key, rate in rates.items()
        for case_id, size in sizes.items()
    ]
    file = make_result_file(results, [make_device(key=key) for key in rates], started=time.time())
    return collect_samples(evaluate_results(file, file))


class Lab(NamedTuple):
    call_api: Callable
    known: str  # The address of a host with only the baseline's defect.
    broken: str  # Its copies are wrong too.
    simulated: str  # It has two devices of another model.


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    require_dependency(shutil.which("prometheus"), "Prometheus")
    directory = tmp_path_factory.mktemp("lab")
    baseline = directory / "baseline.json"
    options = [*CASES, "--rounds", 1, "--device", DEVICE, "-o", baseline]
    made = invoke_clperf("baseline", *options, env=make_fault_environment(KNOWN_FAULT))
    assert "wrong" in made.stdout and baseline.exists(), made.stdout + made.stderr
    options = ["--baseline", baseline, "--new-failures-only", "--interval", "1h", "--wait", 120]
    store = MetricsStore(3600)
    store.record_cycle(Cycle("passed", "", make_simulated_samples()), 1)
    with ExitStack() as stack:
        exporters = [
            stack.enter_context(
                Exporter(
                    tmp_path_factory.mktemp("host"),
                    *options,
                    env=make_fault_environment(KNOWN_FAULT, *new_faults),
                )
            )
            for new_faults in ([], ["copy_buffer_flip"])
        ]
        endpoint = stack.enter_context(Endpoint(("127.0.0.1", 0), store))
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        stack.callback(endpoint.shutdown)
        for exporter in exporters:
            exporter.wait_for("clperf_cycles_total")
        targets = [
            *(item.address for item in exporters),
            urllib.parse.urlsplit(endpoint.url).netloc,
        ]
        call_api = stack.enter_context(start_prometheus(directory, targets))
        scraped = "count by (instance) (count_over_time(clperf_device_info[1m]) > 2)"
        wait_until(lambda: len(call_api("query", query=scraped)["result"]) == len(targets))
        yield Lab(call_api, *targets)


def query_target(lab, target, variables):
    expr, now = expand_variables(target["expr"], variables), time.time()
    if target["instant"]:
        return lab.call_api("query", query=expr)["result"]
    return lab.call_api("query_range", query=expr, start=now - 5, end=now, step=1)["result"]


def resolve_variables(lab, board, **selected):
    """A variable that is not in `selected` takes its first option, or All."""
    variables = {"__range": "1h", "__range_s": "3600"}
    for variable in board["templating"]["list"][1:]:
        query = expand_variables(variable["query"], variables)
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
            options = lab.call_api(f"label/{match[2]}/values", **{"match[]": match[1]})
        else:
            rows = lab.call_api("query", query=query.removeprefix("query_result"))["result"]
            pattern = variable["regex"].strip("/").replace("(?<", "(?P<")
            lines = (",".join(f'{k}="{v}"' for k, v in row["metric"].items()) for row in rows)
            options = [re.search(pattern, line)["value"] for line in lines]
        name = variable["name"]
        assert options and selected.get(name, options[0]) in options, name
        variables[name] = selected.get(name) or variable.get("allValue") or options[0]
    return variables


def test_only_the_host_with_a_new_defect_has_an_alert(lab):
    def list_firing_alerts():
        return [item for item in lab.call_api("alerts")["alerts"] if item["state"] == "firing"]

    labels = [alert["labels"] for alert in wait_until(list_firing_alerts)]
    assert [(item["alertname"], item["instance"]) for item in labels] == [
        ("ClperfWrongData", lab.broken)
    ]


@pytest.mark.parametrize(
    ("title", "known", "broken"),
    [("Failing cases", "0", "1"), ("New defects", "0", "1"), ("Known defects", "1", "1")],
)
def test_a_case_that_fails_in_both_modes_counts_once(lab, title, known, broken):
    (target,) = find_panel("device", title)["targets"]
    for host, expected in ((lab.known, known), (lab.broken, broken)):
        variables = resolve_variables(lab, BOARDS["device"], instance=host)
        assert [row["value"][1] for row in query_target(lab, target, variables)] == [expected]


@pytest.mark.parametrize("name", BOARDS)
def test_every_panel_has_data_with_the_labels_that_it_shows(lab, name):
    hosts = [
        resolve_variables(lab, BOARDS[name], instance=host) for host in (lab.broken, lab.simulated)
    ]
    for panel in list_panels(BOARDS[name]):
        fields = {"Value", *(f"Value #{target['refId']}" for target in panel["targets"])}
        for target in panel["targets"]:
            rows = [row for variables in hosts for row in query_target(lab, target, variables)]
            assert rows, panel["title"]
            legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            assert all(legend <= row["metric"].keys() for row in rows), panel["title"]
            fields.update(*(row["metric"] for row in rows))
        for transformation in panel.get("transformations", []):
            assert transformation["options"].get("indexByName", {}).keys() <= fields, panel["title"]


def test_the_model_variable_filters_every_fleet_panel(lab):
    variables = resolve_variables(lab, BOARDS["fleet"]) | {"model": "absent"}
    for panel in list_panels(BOARDS["fleet"]):
        for target in panel["targets"]:
            assert query_target(lab, target, variables) == [], panel["title"]
    variables = resolve_variables(lab, BOARDS["fleet"], model=GPU)
    for target in find_panel("fleet", "Devices and their results")["targets"]:
        rows = query_target(lab, target, variables)
        assert [row["metric"]["instance"] for row in rows] == [lab.simulated] * 2
