"""`serve --new-failures-only`: a known defect raises no alert, and a new one does."""

import pytest
from layer import make_fault_environment
from samples import make_result, make_result_file
from service_support import Exporter
from support import DEVICE, invoke_clperf

from clperf.model.results import load
from clperf.suites.planner import Planner

# The seed draws the regions of these cases.
SELECTOR = "image.write:format=rgba.unorm_int8,image=2d,host=readonly"
KNOWN_FAULT, NEW_FAULT = "write_image_skipped", "copy_buffer_flip"
COPY = "buffer.copy:size=64"


def test_a_cycle_repeats_the_baseline_and_counts_only_the_new_defect(tmp_path):
    first, second = (Planner("check", "quick", seed).plan_cases([SELECTOR]) for seed in (7, 8))
    assert set(second) - set(first)
    baseline, env = tmp_path / "base.json", make_fault_environment(KNOWN_FAULT)
    options = ["--profile", "quick", "--seed", 7, "--device", DEVICE, "-o", baseline]
    assert invoke_clperf("check", SELECTOR, COPY, *options, env=env).returncode == 1
    options = ["--baseline", baseline, "--new-failures-only", "--interval", "1h"]
    env = make_fault_environment(KNOWN_FAULT, NEW_FAULT)
    with Exporter(tmp_path, *options, env=env) as exporter:
        exporter.wait_for("clperf_cycles_total")
        assert exporter.get_value("clperf_defects", state="known") >= 1
        assert exporter.get_value("clperf_defects", state="new") == 1
        assert exporter.get_value("clperf_last_failures") == 1
    (saved,) = map(load, exporter.keep.glob("clperf-*"))
    assert [(item.id, item.attempt_count) for item in saved.results] == [(COPY, 20)]
    assert saved.runs[0].settings.seed == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "requires --baseline"), (["buffer.fill", "--baseline", "base.json"], "matches no case")],
)
def test_an_unusable_baseline_is_a_usage_error(tmp_path, arguments, message):
    make_result_file([make_result(COPY)]).save(tmp_path / "base.json")
    arguments = [tmp_path / item if item.endswith(".json") else item for item in arguments]
    options = ["--listen", "127.0.0.1:0", "--keep", tmp_path, "--new-failures-only"]
    process = invoke_clperf("serve", *arguments, *options)
    assert process.returncode == 2 and message in process.stderr
