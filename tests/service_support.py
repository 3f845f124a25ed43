"""A real exporter on loopback, for the tests of the service and of the dashboards."""

import os
import re
import subprocess
import urllib.request
from xml.etree import ElementTree

from prometheus_client.parser import text_string_to_metric_families
from support import CLPERF, DEVICE, wait_until

COPY = "buffer.copy:size=64KiB"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch_text(url):
    with _DIRECT.open(url, timeout=30) as response:
        return response.read().decode()


def find_samples(text, name, **labels):
    text = text.decode() if isinstance(text, bytes) else text
    return [
        sample
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def get_values(text, name, **labels):
    return [sample.value for sample in find_samples(text, name, **labels)]


def list_junit_errors(path):
    tree = ElementTree.parse(path)
    return [element.get("type") for element in tree.iter() if element.tag in ("error", "failure")]


class Exporter:
    def __init__(self, directory, *arguments, env=None, device=DEVICE, prefix=()):
        self.keep, self.log = directory / "failures", directory / "exporter.log"
        usual = ["--listen", "127.0.0.1:0", "--keep", self.keep]
        usual += ["--device", device] if device else []
        usual += ["--rounds", 1, "--interval", "200ms"]
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                [*prefix, *CLPERF, "serve", *map(str, [*usual, *arguments])],
                env={**os.environ, **(env or {})},
                stderr=log,
            )

    def __enter__(self):
        self.address = self._wait_until(lambda: re.search("http://(.*)/\n", self.log.read_text()))[
            1
        ]
        self.url = f"http://{self.address}/"
        return self

    def __exit__(self, *error):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def _wait_until(self, condition):
        def check_condition():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        return wait_until(check_condition)

    def get_value(self, name, **labels):
        return sum(get_values(fetch_text(self.url + "metrics"), name, **labels))

    def wait_for(self, name, **labels):
        self._wait_until(lambda: self.get_value(name, **labels))

    def list_outcomes(self):
        samples = find_samples(fetch_text(self.url + "metrics"), "clperf_cycles_total")
        return [sample.labels["outcome"] for sample in samples if sample.value]


def run_one_cycle(directory, *arguments, **options):
    """Returns the outcome, after checking that JUnit and the metrics agree with it."""
    junit = directory / "junit.xml"
    arguments = COPY, *arguments, "--junit", junit, "--interval", "1h"
    with Exporter(directory, *arguments, **options) as exporter:
        exporter.wait_for("clperf_cycles_total")
        (outcome,) = exporter.list_outcomes()
        assert exporter.get_value("clperf_verdict") == exporter.get_value(
            "clperf_verdict", outcome=outcome
        )
        assert exporter.get_value("clperf_verdict") >= 1
        is_success = bool(exporter.get_value("clperf_last_success_timestamp_seconds"))
    assert is_success == (not list_junit_errors(junit)) == (outcome == "passed")
    return outcome
