"""The metrics, their store and the saved failures, on synthetic results."""

import shutil
import subprocess
import time
from typing import get_args

import pytest
from msgspec.structs import replace
from samples import (
    GPU,
    HOSTILE,
    KNOWN_ONLY,
    MiB,
    make_check_results,
    make_device,
    make_image_copy_id,
    make_result,
    make_result_file,
    make_timed_result,
    make_upgrade_verdict,
    make_verdict,
)
from service_support import find_samples, get_values
from support import require_dependency, run_clperf

from clperf.model.errors import UsageError
from clperf.model.results import load
from clperf.model.verdict import Change
from clperf.report import prometheus
from clperf.service import archive
from clperf.service.endpoint import parse_address
from clperf.service.metrics_store import Cycle, MetricsStore
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import parse_policy

COPY = "buffer.copy:size=1MiB"
BANDWIDTH = "clperf_bandwidth_bytes_per_second"
GOOD = make_timed_result(COPY, MiB, 8e9)
WRONG = make_result(COPY, "wrong", mode="run")


def make_cycle(*results, **changes):
    return Cycle(
        "passed",
        "fine",
        prometheus.collect_samples(make_verdict(make_result_file(results, **changes))),
    )


def format_waiver(finding):
    keys = f"select = 'buffer'\nfinding = '{finding}'\nreason = 'bug'\nexpires = 2099-01-01"
    return f"[[waiver]]\n{keys}"


def test_a_timed_case_is_in_base_units():
    text = prometheus.render(make_verdict([GOOD]))
    (sample,) = find_samples(text, BANDWIDTH)
    assert sample.value == pytest.approx(8e9)
    assert sample.labels == {
        "device": GPU,
        "model": GPU,
        "case": COPY,
        "path": "buffer.copy",
        "size": "1MiB",
        "bytes": "1048576",
        "workload": "1",
    }
    assert get_values(text, "clperf_latency_seconds") == [pytest.approx(MiB / 8e9)]
    assert get_values(text, "clperf_noise_ratio") == [pytest.approx(0.01)]
    assert get_values(text, "clperf_last_success_timestamp_seconds") == [1.8e9 + 12.5]


@pytest.mark.parametrize("results", [[WRONG], [GOOD, make_result(COPY, "wrong")]])
def test_a_case_that_failed_in_either_mode_has_no_speed(results):
    text = prometheus.render(make_verdict(results))
    assert not find_samples(text, BANDWIDTH) and not find_samples(text, "clperf_latency_seconds")
    assert get_values(text, "clperf_last_failures", kind="wrong") == [1]
    assert not find_samples(text, "clperf_last_success_timestamp_seconds")


def test_a_waived_failure_is_visible_but_is_not_counted():
    text = prometheus.render(
        make_verdict([WRONG, make_result("image.info", "error")], waiver="known")
    )
    assert get_values(text, "clperf_case_status", status="waived") == [1]
    assert get_values(text, "clperf_check_cases", suite="image.info", status="waived") == [1]
    assert not any(get_values(text, "clperf_last_failures"))
    assert get_values(text, "clperf_failing_cases") == [0]
    assert get_values(text, "clperf_defects", state="waived") == [2]
    assert not find_samples(text, BANDWIDTH)


@pytest.mark.parametrize(
    "file",
    [
        make_result_file([GOOD], interrupted=True),
        make_result_file([make_result(COPY, "unsupported")]),
    ],
    ids=["interrupted", "unsupported"],
)
def test_a_run_that_proved_nothing_is_no_success(file):
    text = prometheus.render(evaluate_results(file))
    assert find_samples(text, "clperf_device_info")
    assert not find_samples(text, "clperf_last_success_timestamp_seconds")
    assert not find_samples(text, "clperf_last_run_timestamp_seconds")


def test_transitions_are_gauges_of_the_new_device_and_need_a_baseline():
    verdict = make_upgrade_verdict()
    text, counts = prometheus.render(verdict), verdict.count_transitions()
    for name, label, expected in [
        ("clperf_transition_cases", "transition", counts.cases),
        ("clperf_transition_defects", "transition", counts.defects),
        ("clperf_new_failure_cases", "origin", counts.new_failures),
    ]:
        samples = find_samples(text, name)
        assert {sample.labels[label]: sample.value for sample in samples} == expected
        assert {sample.labels["device"] for sample in samples} == {"cpu-x"}
        assert not find_samples(prometheus.render(make_verdict([WRONG])), name)


def test_every_change_of_speed_has_a_series():
    file = make_result_file([GOOD])
    samples = find_samples(
        prometheus.render(evaluate_results(file, file)), "clperf_speed_change_cases"
    )
    assert [sample.labels["change"] for sample in samples] == list(get_args(Change))
    assert sum(sample.value for sample in samples) == 1


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_known_failure_is_counted_and_kept_unless_it_is_accepted(tmp_path, is_accepted):
    verdict = make_upgrade_verdict(KNOWN_ONLY, new_failures_only=is_accepted)
    text = prometheus.render(verdict)
    assert get_values(text, "clperf_verdict", outcome="passed") == [is_accepted]
    assert sum(get_values(text, "clperf_last_failures")) == (0 if is_accepted else 2)
    assert sum(get_values(text, "clperf_check_cases", status="known")) == (2 if is_accepted else 0)
    assert bool(find_samples(text, "clperf_last_failure_timestamp_seconds")) != is_accepted
    assert (archive.save_failures(verdict, tmp_path) is None) == is_accepted


def get_values_by_label(text, name, label):
    return {sample.labels[label]: sample.value for sample in find_samples(text, name)}


def test_an_id_that_fails_in_both_modes_is_one_failing_case():
    results = [WRONG, make_result(COPY, "crash"), make_result("buffer.fill:size=4", "error")]
    text = prometheus.render(evaluate_results(make_result_file(results)))
    assert sum(get_values(text, "clperf_last_failures")) == 3
    assert get_values(text, "clperf_failing_cases") == [2]
    text = prometheus.render(make_verdict([WRONG, make_result(COPY, "wrong")]))
    assert get_values(text, "clperf_defect_cases", suite="buffer.copy", fault="wrong") == [1]


@pytest.mark.parametrize(("is_accepted", "failing_count"), [(False, 6), (True, 4)])
def test_a_defect_with_a_new_case_is_new_and_a_fixed_one_is_absent(is_accepted, failing_count):
    verdict = make_upgrade_verdict(new_failures_only=is_accepted)
    text = prometheus.render(verdict)
    states = get_values_by_label(text, "clperf_defects", "state")
    assert states == {"new": 1, "known": 1, "waived": 0}
    assert get_values(text, "clperf_failing_cases") == [failing_count]
    assert get_values(text, "clperf_defect_cases", state="new", suite="buffer.write") == [4]
    assert get_values(text, "clperf_defect_cases", state="known") == [1, 1]


@pytest.mark.parametrize(("finding", "expected"), [("regression", [1]), ("wrong", [])])
def test_a_waived_slowdown_is_marked_and_is_no_defect(finding, expected):
    slow = make_result_file([make_timed_result(COPY, MiB, 4e9)])
    policy = parse_policy(format_waiver(finding))
    text = prometheus.render(evaluate_results(slow, make_result_file([GOOD]), policy))
    assert get_values(text, "clperf_waived_slowdown", case=COPY) == expected
    assert not any(get_values(text, "clperf_defects") + get_values(text, "clperf_failing_cases"))


def test_a_timed_case_has_short_labels_even_if_it_fails():
    case_id = make_image_copy_id(MiB)
    text = prometheus.render(make_verdict([make_result(case_id, "wrong", mode="run")]))
    (sample,) = find_samples(text, "clperf_case_info", case=case_id)
    assert sample.labels["label"] == "image.copy 2d.512x512"
    assert sample.labels["path_label"] == "image.copy 2d"


def test_the_99th_percentile_requires_100_samples():
    frequent = make_timed_result("buffer.fill:size=1MiB", MiB, 8e9, noise=0.5, processes=34)
    text = prometheus.render(make_verdict([GOOD, frequent]))
    percentiles = get_values_by_label(text, "clperf_latency_p99_seconds", "case")
    assert percentiles == {frequent.id: pytest.approx(1.5 * MiB / 8e9)}


def test_a_wide_check_is_a_few_counts():
    counts = get_values(
        prometheus.render(make_verdict(make_check_results(5000))), "clperf_check_cases"
    )
    assert sum(counts) == 5000 and len(counts) < 20


@pytest.mark.parametrize(("workload", "ratios"), [(1, [pytest.approx(0.5)]), (2, [])])
def test_only_the_same_workload_has_a_ratio(workload, ratios):
    new = make_result_file([make_timed_result(COPY, MiB, 4e9, workload=workload)])
    text = prometheus.render(evaluate_results(new, make_result_file([GOOD])))
    assert get_values(text, "clperf_baseline_speed_ratio") == ratios
    assert get_values(text, "clperf_last_failures", kind="regression") == [len(ratios)]


def test_an_identical_device_keeps_its_label_when_the_other_is_lost():
    first, second = (
        make_device(pci="0000:17:00.0"),
        make_device(key=f"{GPU} #2", pci="0000:65:00.0"),
    )
    both = prometheus.make_device_labels(make_result_file([GOOD], [first, second]))
    alone = prometheus.make_device_labels(make_result_file([GOOD], [replace(second, key=GPU)]))
    assert alone[GPU] == both[second.key] != both[GPU]


def test_every_metric_passes_promtool_and_outside_text_stays_text():
    require_dependency(shutil.which("promtool"), "Prometheus")
    devices = [make_device(driver_version=HOSTILE)]
    mapped = make_timed_result(
        "buffer.map:size=1MiB", MiB, 1e9, processes=34, map_latency=1e-6, zero_copy=True
    )
    file = make_result_file([mapped], devices)
    store = MetricsStore(60)
    store.record_cycle(make_cycle(GOOD), 1)
    policy = parse_policy(
        "[[rule]]\nselect = 'buffer'\nfloor = '2GB/s'\n" + format_waiver("below_floor")
    )
    results = make_result_file([mapped, make_result(COPY, "wrong")], devices)
    metric_samples = prometheus.collect_samples(evaluate_results(results, file, policy))
    store.record_cycle(Cycle("passed", "", metric_samples), 1)
    text = store.snapshot.metrics
    linted = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (linted.returncode, linted.stderr) == (0, b"")
    assert [name for name in prometheus.METRICS if not find_samples(text, name)] == []
    (sample,) = find_samples(text, "clperf_device_info")
    version = sample.labels["driver_version"]
    assert version.isprintable() and version.encode().decode("unicode_escape") == HOSTILE


def test_a_control_character_and_its_escape_are_two_series():
    results = [replace(GOOD, device=name) for name in ("a\x1b", r"a\x1b")]
    samples = find_samples(
        prometheus.render(evaluate_results(make_result_file(results))), BANDWIDTH
    )
    assert sorted(sample.labels["device"] for sample in samples) == [r"a\\x1b", r"a\x1b"]


def make_sharded_file():
    file = make_result_file([GOOD])
    (run,) = file.runs
    return replace(file, runs=(replace(run, settings=replace(run.settings, shard=(1, 2))),))


@pytest.mark.parametrize(
    ("file", "baseline", "expected"),
    [
        (make_result_file([GOOD]), None, "passed"),
        (make_result_file([WRONG]), None, "failed"),
        (make_result_file([GOOD], unusable=("the device is busy",)), None, "cannot_run"),
        (make_sharded_file(), None, "inconclusive"),
        (
            make_result_file([GOOD]),
            make_result_file([GOOD, replace(GOOD, device="other")]),
            "inconclusive",
        ),
        (
            make_result_file([make_result(COPY)]),
            make_result_file([GOOD, make_result(COPY)]),
            "inconclusive",
        ),
    ],
    ids=["passed", "failed", "unusable", "missing-shard", "missing-device", "no-times"],
)
def test_the_verdict_gauge_and_the_success_timestamp_follow_the_verdict(file, baseline, expected):
    text = prometheus.render(evaluate_results(file, baseline))
    assert bool(find_samples(text, "clperf_last_success_timestamp_seconds")) == (
        expected == "passed"
    )
    samples = find_samples(text, "clperf_verdict")
    assert [sample.labels["outcome"] for sample in samples if sample.value] == [expected]


def test_report_writes_a_textfile(tmp_path):
    make_result_file([GOOD]).save(tmp_path / "r.json")
    process = run_clperf("report", tmp_path / "r.json", "--prometheus", tmp_path / "clperf.prom")
    assert process.returncode == 0, process.stderr
    assert get_values((tmp_path / "clperf.prom").read_text(), BANDWIDTH) == [pytest.approx(8e9)]


def test_counters_start_at_zero_and_remember_a_failure_between_scrapes():
    store = MetricsStore(60)
    assert set(get_values(store.snapshot.metrics, "clperf_cycles_total")) == {0}
    store.record_cycle(make_cycle(GOOD), 1)
    assert get_values(store.snapshot.metrics, "clperf_failures_total", kind="wrong") == [0]
    store.record_cycle(make_cycle(WRONG, started=2e9), 1)
    store.record_cycle(make_cycle(GOOD, started=3e9), 1)
    text = store.snapshot.metrics
    assert get_values(text, "clperf_failures_total", kind="wrong") == [1]
    assert get_values(text, "clperf_last_failure_timestamp_seconds") == [2e9 + 12.5]
    verified = 2 * GOOD.bytes_verified + WRONG.bytes_verified
    assert get_values(text, "clperf_verified_bytes_total") == [verified]


def test_outdated_results_are_withdrawn(monkeypatch):
    store = MetricsStore(600)
    store.record_cycle(make_cycle(GOOD), 100)
    for seconds, present in [(2000, 1), (2200, 0)]:
        with monkeypatch.context() as patch:
            later = time.monotonic() + seconds
            patch.setattr(time, "monotonic", lambda later=later: later)
            assert len(find_samples(store.snapshot.metrics, BANDWIDTH)) == present
            assert find_samples(store.snapshot.metrics, "clperf_last_run_timestamp_seconds")


def test_a_failure_outlives_a_restart(tmp_path):
    archive.save_failures(make_verdict([WRONG]), tmp_path)
    (tmp_path / "clperf-20300101T000000Z-seed1-wrong.json").write_text("{")
    store = MetricsStore(60, archive.load_failures(tmp_path))
    store.record_cycle(make_cycle(GOOD, started=2e9), 1)
    times = get_values(
        store.snapshot.metrics, "clperf_last_failure_timestamp_seconds", kind="wrong"
    )
    assert times == [1.8e9 + 12.5]


@pytest.mark.parametrize(("bound", "limit"), [("MAX_FILES", 3), ("MAX_BYTES", 4000)])
def test_a_run_of_crashes_stays_in_bounds_and_spares_the_corruption(
    tmp_path, monkeypatch, bound, limit
):
    monkeypatch.setattr(archive, bound, limit)
    (tmp_path / "notes.json").write_text("someone else's")
    corrupt = archive.save_failures(
        make_verdict(make_result_file([GOOD, make_result("buffer.fill", "wrong")])), tmp_path
    )
    for seed in range(2, 12):
        file = make_result_file([make_result(COPY, "crash")], seed=seed, started=1.8e9 + seed)
        newest = archive.save_failures(make_verdict(file), tmp_path)
    ours = list(tmp_path.glob("clperf-*"))
    assert (len(ours) if bound == "MAX_FILES" else sum(p.stat().st_size for p in ours)) <= limit
    assert [result.id for result in load(corrupt).results] == ["buffer.fill"]
    assert newest.exists() and (tmp_path / "notes.json").exists()


def test_passes_and_waived_failures_are_not_kept(tmp_path):
    assert archive.save_failures(make_verdict([GOOD]), tmp_path) is None
    assert archive.save_failures(make_verdict([WRONG], waiver="known"), tmp_path) is None
    assert not list(tmp_path.iterdir())


def test_addresses():
    assert parse_address("localhost:80") == ("localhost", 80)
    assert parse_address("[::1]:0") == ("::1", 0)
    for text in ("24270", ":24270", "localhost", "localhost:65536", "::1:80", "http://a:1"):
        with pytest.raises(UsageError, match="HOST:PORT"):
            parse_address(text)
