"""`clperf serve` on a real driver."""

import datetime
import signal
import urllib.error
from contextlib import suppress

import psutil
import pytest
from layer import make_fault_environment
from service_support import COPY, Exporter, fetch_text, list_junit_errors, run_one_cycle
from support import DEVICE, invoke_clperf, is_blocked, list_workers, run_clperf, wait_until

from clperf.model.results import load

BANDWIDTH = "clperf_bandwidth_bytes_per_second"


@pytest.fixture
def faults(tmp_path):
    path = tmp_path / "faults"
    path.write_text("")
    return path


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def find_blocked_cycle(exporter):
    """The cycle and its worker, if they and the processes between them are blocked."""
    with suppress(psutil.NoSuchProcess, ValueError):
        [cycle] = psutil.Process(exporter.process.pid).children()
        [worker] = list_workers(cycle.pid)
        return (cycle, worker) if is_blocked(cycle, *cycle.children(recursive=True)) else None


def kill_the_cycle(exporter):
    with suppress(psutil.NoSuchProcess):
        for cycle in psutil.Process(exporter.process.pid).children():
            if "clperf.service.cycle" in cycle.cmdline():
                cycle.kill()
    return exporter.get_value("clperf_cycles_total", outcome="error")


def test_it_outlives_the_driver_and_forgets_no_failure(tmp_path, faults):
    with Exporter(tmp_path, COPY, env=make_fault_environment(file=faults)) as exporter:
        exporter.wait_for(BANDWIDTH)
        assert exporter.get_value("clperf_failures_total") == 0
        for fault, name, labels in [
            ("copy_buffer_flip", "clperf_last_failures", {"kind": "wrong"}),
            ("copy_buffer_crash", "clperf_last_failures", {"kind": "crash"}),
            ("no_devices", "clperf_cycles_total", {"outcome": "cannot_run"}),
        ]:
            faults.write_text(fault)
            exporter.wait_for(name, **labels)
            assert fetch_text(exporter.url + "healthz") == "ok\n"
        wait_until(lambda: not exporter.get_value("clperf_device_info"))
        assert not exporter.get_value(BANDWIDTH)
        faults.write_text("")
        wait_until(lambda: kill_the_cycle(exporter))
        exporter.wait_for(BANDWIDTH)
        for kind in ("wrong", "crash"):
            assert exporter.get_value("clperf_failures_total", kind=kind) >= 1

    saved = [load(path) for path in sorted(exporter.keep.glob("clperf-*"))]
    seeds = [file.runs[0].settings.seed for file in saved]
    assert len(set(seeds)) == len(seeds) >= 2
    first = saved[0].results[0]
    again = ["--device", DEVICE, "--seed", seeds[0]]
    assert (first.id, first.status) == (COPY, "wrong")
    assert (
        invoke_clperf(
            first.mode, first.id, *again, env=make_fault_environment("copy_buffer_flip")
        ).returncode
        == 1
    )


def test_a_hang_is_counted_and_kept_and_the_next_cycle_runs(tmp_path):
    with Exporter(
        tmp_path, COPY, "--timeout", 1, env=make_fault_environment("copy_buffer_hang")
    ) as exporter:
        wait_until(lambda: exporter.get_value("clperf_cycles_total", outcome="failed") >= 2)
        assert exporter.get_value("clperf_failures_total", kind="timeout") >= 2
        assert fetch_text(exporter.url + "healthz") == "ok\n"
    assert load(min(exporter.keep.glob("clperf-*"))).results[0].status == "timeout"


def test_a_cycle_without_results_replaces_a_green_junit_file(tmp_path, faults):
    junit = tmp_path / "junit.xml"
    options = ["--junit", junit, "--timeout", 600]
    with Exporter(tmp_path, COPY, *options, env=make_fault_environment(file=faults)) as exporter:
        exporter.wait_for("clperf_cycles_total", outcome="passed")
        assert list_junit_errors(junit) == []
        faults.write_text("no_devices")
        exporter.wait_for("clperf_cycles_total", outcome="cannot_run")
        assert list_junit_errors(junit) == ["NOT RUN"]
        faults.write_text("")
        exporter.wait_for("clperf_verdict", outcome="passed")
        faults.write_text("copy_buffer_hang")
        processes = wait_until(lambda: find_blocked_cycle(exporter))
        assert list_junit_errors(junit) == []
        processes[0].kill()
        exporter.wait_for("clperf_verdict", outcome="error")
        assert list_junit_errors(junit) == ["NOT RUN"]
        wait_until(lambda: not any(map(is_alive, processes)), timeout=60)


def test_a_shard_passes_and_an_uncompared_baseline_does_not(tmp_path):
    assert run_one_cycle(tmp_path, "--shard", "1/2") == "passed"
    # The baseline shares a check with the cycle, but no timed case.
    baseline = tmp_path / "baseline.json"
    assert invoke_clperf("check", COPY, "--device", DEVICE, "-o", baseline).returncode == 0
    assert run_one_cycle(tmp_path, "--baseline", baseline) == "inconclusive"


def test_pages_waivers_and_the_lock_between_cycles(tmp_path):
    tomorrow = datetime.date.today() + datetime.timedelta(days=2)
    waiver = '[[waiver]]\nselect = ["buffer.copy"]\nfinding = "wrong"\nreason = "bug <12>"\n'
    (tmp_path / "policy.toml").write_text(f"{waiver}expires = {tomorrow}\n")
    options = ["--policy", tmp_path / "policy.toml", "--junit", tmp_path / "junit.xml"]
    env = make_fault_environment("copy_buffer_flip")
    with Exporter(tmp_path, COPY, *options, "--interval", "1h", env=env) as exporter:
        exporter.wait_for("clperf_case_status", status="waived")
        assert exporter.get_value("clperf_failures_total") == exporter.get_value(BANDWIDTH) == 0
        assert 'src="report"' in fetch_text(exporter.url)
        assert "bug &lt;12&gt;" in fetch_text(exporter.url + "report")
        for path in ("run", "../policy.toml", "report/../../policy.toml"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                fetch_text(exporter.url + path)
        assert psutil.Process(exporter.process.pid).children() == []
        assert (
            invoke_clperf("run", COPY, "--device", DEVICE, "--rounds", 1, "--wait", 0).returncode
            == 0
        )

        taken = run_clperf("serve", COPY, "--listen", exporter.address, "--keep", tmp_path)
        assert taken.returncode == 2 and "cannot listen" in taken.stderr
    assert COPY in (tmp_path / "junit.xml").read_text()
    assert not list(exporter.keep.glob("clperf-*"))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_signal_during_a_hang_keeps_the_failures_and_leaves_no_process(tmp_path, signal_number):
    cases = ["buffer.read:size=64KiB,host=pageable", COPY]
    junit = tmp_path / "junit.xml"
    env = make_fault_environment("read_buffer_stale", "copy_buffer_hang")
    exporter = Exporter(tmp_path, *cases, "--timeout", 600, "--junit", junit, env=env).__enter__()
    processes = []
    try:
        processes = wait_until(lambda: find_blocked_cycle(exporter))
        assert exporter.get_value("clperf_cycles_total") == 0
        exporter.process.send_signal(signal_number)
        assert exporter.process.wait(60) == (0 if signal_number == signal.SIGTERM else -9)
        wait_until(lambda: not any(map(is_alive, processes)), timeout=20)
    finally:
        exporter.process.kill()
        for process in filter(is_alive, processes):
            process.kill()
    (saved,) = exporter.keep.glob("clperf-*")
    assert [result.status for result in load(saved).results] == ["wrong"]
    assert list_junit_errors(junit) == ["wrong"]
    assert "Traceback" not in exporter.log.read_text()


def test_an_interrupted_cycle_leaves_a_red_junit_file(tmp_path, faults):
    junit = tmp_path / "junit.xml"
    options = ["--junit", junit, "--timeout", 600]
    with Exporter(tmp_path, COPY, *options, env=make_fault_environment(file=faults)) as exporter:
        exporter.wait_for("clperf_cycles_total", outcome="passed")
        faults.write_text("copy_buffer_hang")
        wait_until(lambda: find_blocked_cycle(exporter))
    assert list_junit_errors(junit) == ["INCONCLUSIVE"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["buffer.cpy"], "buffer.copy"),
        (["--interval", "5 parsecs"], "time unit"),
        (["--listen", "24270"], "HOST:PORT"),
        (["--baseline", "absent.json"], "absent.json"),
        (["--baseline", "file", "--junit", "file"], "would overwrite an input"),
        (["--keep", "file/below"], "file/below"),
        ([COPY, "--device", "no such device"], "no such device"),
    ],
)
def test_bad_usage_ends_it_with_one_line(tmp_path, arguments, cause):
    (tmp_path / "file").touch()
    usual = ["--listen", "127.0.0.1:0", "--keep", tmp_path]
    process = run_clperf("serve", *usual, *arguments, cwd=tmp_path, timeout=60)
    assert process.returncode == 2
    (line,) = [line for line in process.stderr.splitlines() if "listening on" not in line]
    assert cause in line
