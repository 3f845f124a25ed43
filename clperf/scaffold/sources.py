"""The repository's files that `init` writes. setup.py runs this file, so it imports no clperf."""

from pathlib import Path

WHEEL_DIRECTORY = "clperf/scaffold/data"  # setup.py copies the sources there.
# By glob pattern, the destination. One that ends in "/" is a directory.
DESTINATIONS = {
    "examples/starter-policy.toml": "policy.toml",
    "examples/policy.toml": "pocl-policy.toml",
    "dashboards/clperf.service": "clperf.service",
    "dashboards/prometheus/prometheus.yml": "prometheus/",
    "dashboards/prometheus/alerts.yml": "prometheus/",
    "dashboards/grafana/*.json": "grafana/",
    "dashboards/provisioning/dashboards/*.yml": "provisioning/dashboards/",
    "dashboards/provisioning/datasources/*.yml": "provisioning/datasources/",
    "examples/ci/*.yml": "ci/",
    "examples/driver-asv/asv.conf.json": "driver-asv/",
    "examples/driver-asv/driver_environment.py": "driver-asv/",
    "examples/driver-asv/.gitignore": "driver-asv/",
    "benchmarks/suite/*.py": "driver-asv/suite/",
    "examples/release-asv/asv.conf.json": "release-asv/",
}


def find_sources(root: Path) -> dict[str, Path]:
    """By destination, the source file under `root`."""
    sources = {}
    for pattern, destination in DESTINATIONS.items():
        if not (paths := sorted(root.glob(pattern))):
            raise FileNotFoundError(f"no file matches {root / pattern}")
        for path in paths:
            sources[destination + path.name if destination.endswith("/") else destination] = path
    return sources
