"""Write dashboards/grafana/*.json, and the metric reference in docs/service.md."""

import json
import re
from pathlib import Path

from generator.device import make_device_dashboard
from generator.fleet import make_fleet_dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from clperf.report.prometheus import METRICS

ROOT = Path(__file__).parent.parent


def render_metric_reference() -> str:
    return "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n" + "".join(
        f"| `{name}` | {definition.type} | {', '.join(definition.labels)} | {definition.help} |\n"
        for name, definition in METRICS.items()
    )


def generate_files() -> dict[Path, str]:
    files = {}
    for name, built in {"device": make_device_dashboard(), "fleet": make_fleet_dashboard()}.items():
        text = json.dumps(built.build(), cls=JSONEncoder, indent=2, sort_keys=True)
        files[ROOT / "dashboards" / "grafana" / f"{name}.json"] = text + "\n"
    manual = ROOT / "docs" / "service.md"
    old_table = re.compile(r"^\| Metric \|.*\n(?:\|.*\n)*", re.MULTILINE)
    files[manual] = old_table.sub(render_metric_reference(), manual.read_text("utf-8"))
    return files


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, "utf-8")
