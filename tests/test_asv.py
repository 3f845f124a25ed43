"""Real asv on our suite, on a scratch driver repository, and on exported results."""

import importlib
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import json5
import layer
import pytest
from asv.results import iter_results
from samples import MiB, make_device, make_result, make_result_file, make_timed_result
from support import ROOT, invoke_clperf, require_dependency

from clperf import devices, init, list_cases
from clperf.model.errors import UsageError
from clperf.model.results import Settings, load
from clperf.report.asv import benchmark_name, export_results
from clperf.suites import SUITES

COPY = "buffer.copy:size=4KiB"
NAME = benchmark_name(COPY)
HASH = "ab" * 20
MAKEFILE = f"""install:
\tmkdir -p $(PREFIX)/lib
\t{" ".join(layer.COMPILE)} -O0 -DFAULTS='"$(shell cat faults)"' layer.c *.o \
-o $(PREFIX)/lib/layer.so -lm -ldl -pthread
"""
# A fixed delay: a factor would multiply the noise too, and asv gives a noisy point no weight.
HISTORY = {
    "first": "",
    "second": "",
    "third": "",
    "slow": "delay_copy=20",
    "later": "delay_copy=20",
    "last": "delay_copy=20",
    "corrupt": "copy_buffer_flip",
}


def run_git(repo, *arguments):
    who = ["-c", "user.name=clperf", "-c", "user.email=clperf@localhost"]
    command = ["git", *who, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.check_output(command, cwd=repo, text=True).strip()


def create_commit(repo, tag):
    run_git(repo, "add", ".")
    run_git(repo, "commit", "--allow-empty", "--quiet", "-m", tag)
    run_git(repo, "tag", tag)
    return run_git(repo, "rev-parse", "HEAD")


def run_asv(asv_directory, *arguments, status=0, rounds=1, **env):
    env |= {"HOME": str(asv_directory), "CLPERF_ASV_ROUNDS": str(rounds)}
    process = subprocess.run(
        [sys.executable, "-m", "asv", *arguments],
        cwd=asv_directory,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.returncode == status, process.stdout
    return process.stdout


def read_regressions(html):
    """For each benchmark on the regressions page, the commits that made it slower."""
    hashes = json.loads((html / "index.json").read_text())["revision_to_hash"]
    rows = json.loads((html / "regressions.json").read_text())["regressions"]
    return {row[0]: [hashes[str(jump[1])] for jump in row[-1]] for row in rows}


def configure_asv(asv_directory, repo, library):
    """What `init` writes, changed only where its comments say."""
    generated_directory = init(asv_directory / "lab").directory / "driver-asv"
    shutil.copytree(generated_directory, asv_directory, dirs_exist_ok=True)
    config = json5.loads((asv_directory / "asv.conf.json").read_text())
    config["repo"] = str(repo)
    config["matrix"]["env_nobuild"] = library
    (asv_directory / "asv.conf.json").write_text(json.dumps(config))
    run_asv(asv_directory, "machine", "--yes")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    require_dependency(shutil.which("make"), "make")
    layer.get_library()
    repo, asv_directory = tmp_path_factory.mktemp("driver"), tmp_path_factory.mktemp("asv")
    run_git(repo, "init", "--quiet", "--initial-branch=main")
    for source in layer.list_sources():
        shutil.copy(source, repo)
    # Only layer.c differs between the commits, and asv builds a dozen times.
    others = [source.name for source in repo.glob("*.c") if source.name != "layer.c"]
    subprocess.run([*layer.COMPILE, "-O0", "-c", *others], cwd=repo, check=True)
    (repo / "Makefile").write_text(MAKEFILE)
    hashes = {}
    for tag, faults in HISTORY.items():
        (repo / "faults").write_text(faults)
        hashes[tag] = create_commit(repo, tag)
    configure_asv(asv_directory, repo, {"CLPERF_ASV_LAYER": ["lib/layer.so"]})
    return asv_directory, repo, hashes


def load_asv_results(asv_directory, commit_hash):
    (table,) = [
        table for table in iter_results(str(asv_directory)) if table.commit_hash == commit_hash
    ]
    return table


def test_a_slower_copy_fails_continuous_with_statistics(driver):
    asv_directory, _, hashes = driver
    output = run_asv(asv_directory, "continuous", "-b", NAME, "third", "slow", status=1, rounds=7)
    assert "PERFORMANCE DECREASED" in output
    table = load_asv_results(asv_directory / ".asv" / "results", hashes["slow"])
    (stats,) = table.get_result_stats(NAME, [])
    (seconds,) = table.get_result_value(NAME, [])
    assert stats["repeat"] == 7 and stats["ci_99_a"] < seconds < stats["ci_99_b"] < math.inf
    assert "+ " in run_asv(asv_directory, "compare", "--only-changed", "third", "slow")

    record = load(next((asv_directory / ".asv" / "clperf" / hashes["slow"]).iterdir()))
    (used,) = record.devices.values()
    assert hashes["slow"] in used.layers[0] and "pocl" in used.library


def test_find_and_the_regressions_page_name_the_commit(driver):
    asv_directory, _, hashes = driver
    # asv weighs a point by its interval, which is very wide with fewer rounds.
    run_asv(asv_directory, "run", "--skip-existing-commits", "-b", NAME, "last", rounds=7)
    run_asv(asv_directory, "publish")
    assert hashes["slow"] in read_regressions(asv_directory / ".asv" / "html")[NAME]
    output = run_asv(asv_directory, "find", "--skip-save", "first..later", NAME)
    assert f"Greatest regression found: {hashes['slow'][:8]}" in output


def test_a_corrupting_commit_is_a_failure_and_has_no_time(driver):
    asv_directory, _, hashes = driver
    output = run_asv(asv_directory, "run", "-e", "-b", NAME, "corrupt^!", status=2)
    assert f"{COPY}: wrong" in output
    table = load_asv_results(asv_directory / ".asv" / "results", hashes["corrupt"])
    assert table.get_result_value(NAME, []) == [None]


def create_single_commit_project(tmp_path, recipe, variable):
    """An asv directory for a repository whose build is one command that makes built.so."""
    require_dependency(shutil.which("make"), "make")
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main", "driver")
    (tmp_path / "driver" / "Makefile").write_text(f"install:\n\t{recipe} $(PREFIX)/built.so\n")
    commit_hash = create_commit(tmp_path / "driver", "first")
    configure_asv(tmp_path / "asv", tmp_path / "driver", {variable: ["built.so"]})
    return tmp_path / "asv", commit_hash


def test_a_whole_driver_is_measured_in_place_of_the_installed_one(tmp_path):
    installed = Path(devices()[0].library)
    asv_directory, commit_hash = create_single_commit_project(
        tmp_path, f"cp '{installed}'", "CLPERF_ASV_DRIVER"
    )
    # The copy has left its own libraries behind.
    libraries = installed.parents[2] / "pocl_binary_distribution" / ".libs"
    run_asv(asv_directory, "run", "-e", "-b", NAME, LD_LIBRARY_PATH=str(libraries))
    (record,) = (asv_directory / ".asv" / "clperf" / commit_hash).iterdir()
    (used,) = load(record).devices.values()
    assert used.library.endswith(f"{commit_hash}/built.so")


def test_a_build_that_the_loader_ignores_is_a_failure(tmp_path):
    asv_directory, _ = create_single_commit_project(tmp_path, "touch", "CLPERF_ASV_LAYER")
    assert "did not load" in run_asv(asv_directory, "run", "-e", "-b", NAME, status=2)


@pytest.fixture
def measure(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("suite.measure")


def test_an_edited_or_unsupported_case_is_skipped(measure):
    measure.verify_results(make_result_file([make_timed_result(COPY, MiB, 1e9)]), NAME, workload=1)
    for result in (make_timed_result(COPY, MiB, 1e9, workload=2), make_result(COPY, "unsupported")):
        with pytest.raises(measure.SkipNotImplemented):
            measure.verify_results(make_result_file([result]), NAME, workload=1)


def test_exported_releases_get_a_regressions_page(tmp_path):
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main")
    shutil.copy(ROOT / "examples" / "release-asv" / "asv.conf.json", tmp_path)
    hashes = []
    for release, rate in enumerate([9e9, 9e9, 9e9, 3e9, 3e9, 3e9, 3e9]):
        hashes.append(create_commit(tmp_path, f"r{release}"))
        results = [
            make_timed_result(COPY, MiB, rate),
            make_timed_result("buffer.fill:size=1", 1, 1e6, processes=1),
            make_result("buffer.fill:size=2", "pass" if release < 4 else "wrong"),
            make_result("buffer.copy:size=2"),
        ]
        make_result_file(results, [make_device(driver_version=str(release))]).save(
            tmp_path / "r.json"
        )
        options = ["--asv", "results", "--commit", f"r{release}", "--machine", "lab-1"]
        process = invoke_clperf("report", "r.json", *options, cwd=tmp_path)
        assert (process.returncode, process.stderr) == (0, "")
    run_asv(tmp_path, "publish")
    assert read_regressions(tmp_path / "html") == {
        NAME: [hashes[3]],
        "failures.track_check_total": [hashes[4]],
        "failures.track_check_buffer_fill": [hashes[4]],
    }
    assert list(json.loads((tmp_path / "html" / "index.json").read_text())["machines"]) == ["lab-1"]
    assert not any("Infinity" in path.read_text() for path in tmp_path.glob("results/*/*.json"))


def read_failure_counts(results_directory):
    table, prefix = load_asv_results(results_directory, HASH), "failures.track_"
    names = (name for name in table.get_all_result_keys() if name.startswith(prefix))
    return {name.removeprefix(prefix): table.get_result_value(name, [])[0] for name in names}


def test_a_check_and_a_run_of_one_commit_keep_their_own_failure_counts(tmp_path):
    checked = [
        make_result("buffer.fill:size=1", "wrong"),
        make_result("buffer.fill:size=2", "crash"),
        make_result(COPY),
        make_result("buffer.peer:size=1", "unsupported"),
    ]
    export_results(make_result_file(checked), tmp_path, HASH)
    export_results(make_result_file([make_result(COPY, "timeout", mode="run")]), tmp_path, HASH)
    counts = read_failure_counts(tmp_path)
    assert math.isnan(counts.pop("check_buffer_peer"))
    assert counts == {
        "check_total": 2,
        "check_buffer_fill": 2,
        "check_buffer_copy": 0,
        "run_total": 1,
    }


@pytest.mark.parametrize(
    "changes",
    [
        {"interrupted": True},
        {"planned": 2},
        {"settings": Settings(profile="default", seed=1, timeout=30, shard=(1, 2))},
        {"settings": Settings(profile="default", seed=1, timeout=30, duration=60)},
    ],
    ids=["interrupted", "missing-results", "shard", "fuzz"],
)
def test_partial_results_give_times_and_no_failure_counts(tmp_path, changes):
    results = [make_timed_result(COPY, MiB, 1e9), make_result(COPY)]
    make_result_file(results, **changes).save(tmp_path / "r.json")
    process = invoke_clperf("report", "r.json", "--asv", "asv", "--commit", HASH, cwd=tmp_path)
    assert process.returncode == 0 and "no failure counts" in process.stderr
    assert list(load_asv_results(tmp_path / "asv", HASH).get_all_result_keys()) == [NAME]


def test_a_machine_name_replaces_the_host_name_of_several_devices(tmp_path):
    results = [make_timed_result(COPY, MiB, 1e9, device=name) for name in "ab"]
    export_results(make_result_file(results), tmp_path, HASH, "rack")
    names = sorted(table.params["machine"] for table in iter_results(str(tmp_path)))
    assert [name.rpartition("-")[0] for name in names] == ["rack-a", "rack-b"]


@pytest.mark.parametrize("name", ["", "..", "a/b", "benchmarks.json", "a" * 101, "a\n"])
def test_a_machine_name_must_be_a_directory_name(tmp_path, name):
    with pytest.raises(UsageError, match="--machine"):
        export_results(make_result_file([make_result(COPY)]), tmp_path, HASH, name)


def test_an_export_has_seconds_failures_and_skips(tmp_path):
    results = [
        make_timed_result(COPY, MiB, 1e9),
        make_timed_result("buffer.fill:size=1", 1, 1e6),
        make_result("buffer.fill:size=1", "wrong"),
        make_result("buffer.fill:size=2", "crash", mode="run"),
        make_result("buffer.fill:size=3", "unsupported", mode="run"),
    ]
    export_results(make_result_file(results[:1]), tmp_path, HASH)
    export_results(make_result_file(results[1:]), tmp_path, HASH)
    table = load_asv_results(tmp_path, HASH)
    values = [table.get_result_value(benchmark_name(result.id), [])[0] for result in results]
    assert values[:4] == [pytest.approx(MiB / 1e9), None, None, None] and math.isnan(values[4])


def test_each_device_is_a_machine_whatever_its_name(tmp_path):
    names = ["../up", "a b", "a-b"]
    export_results(
        make_result_file([make_timed_result(COPY, MiB, 1e9, device=name) for name in names]),
        tmp_path,
        HASH,
    )
    assert len(list(iter_results(str(tmp_path)))) == len(names)


def export_device(results_directory, name, commit_hash):
    file = make_result_file([make_timed_result(COPY, MiB, 1e9, device=name)])
    export_results(file, results_directory, commit_hash)


def list_machine_commits(results_directory):
    machines = {}
    for table in iter_results(str(results_directory)):
        machines.setdefault(table.params["machine"], set()).add(table.commit_hash[0])
    assert {path.parent.name for path in results_directory.glob("*/machine.json")} == set(machines)
    return sorted(map(sorted, machines.values()))


def test_a_renamed_device_stays_in_its_series(tmp_path):
    for digit, name in enumerate(["pthread-haswell", "cpu-haswell", "cpu-skylake"]):
        export_device(tmp_path, name, str(digit) * 40)
    assert list_machine_commits(tmp_path) == [["0", "1"], ["2"]]


@pytest.mark.parametrize(
    ("former_commits", "expected"),
    [
        ({"pthread-haswell": "0"}, [["0", "9"]]),
        ({"pthread-haswell": "0", "cpu-haswell": "1"}, [["0", "1", "9"]]),
        ({"pthread-haswell": "0", "cpu-haswell": "0"}, [["0"], ["0", "9"]]),
        ({"pthread-skylake": "0", "basic-haswell": "1"}, [["0"], ["1"], ["9"]]),
    ],
    ids=["one-machine", "two-machines", "same-commit", "other-hardware"],
)
def test_machines_named_after_the_driver_are_joined(
    tmp_path, monkeypatch, former_commits, expected
):
    with monkeypatch.context() as patch:
        patch.setattr("clperf.report.asv.get_hardware_name", lambda device: device.name)
        patch.setattr("clperf.report.asv._list_former_machines", lambda *_: ())
        for name, digit in former_commits.items():
            export_device(tmp_path, name, digit * 40)
    export_device(tmp_path, "cpu-haswell", "9" * 40)
    assert list_machine_commits(tmp_path) == expected


def test_two_drivers_of_one_device_in_one_run_are_two_machines(tmp_path):
    results = [make_timed_result(COPY, MiB, 1e9, device=name) for name in ("pthread-x", "cpu-x")]
    export_results(make_result_file(results), tmp_path, HASH)
    assert list_machine_commits(tmp_path) == [["a"], ["a"]]


def test_an_old_workload_does_not_hide_the_history_of_a_new_one(tmp_path):
    for workload in (2, 1):
        file = make_result_file([make_timed_result(COPY, MiB, 1e9, workload=workload)])
        export_results(file, tmp_path, str(workload) * 40)
    assert json.loads((tmp_path / "benchmarks.json").read_text())[NAME]["version"] == "2"


def test_long_ids_get_short_and_distinct_names():
    names = {benchmark_name(f"image.copy:{'a=1,' * 200}b={last}") for last in (1, 2)}
    assert len(names) == 2 and all(len(name) < 200 for name in names)


def test_bad_exports_are_refused(tmp_path):
    good = make_result_file([make_timed_result(COPY, MiB, 1e9)])
    for file, name, cause in [
        (make_result_file([make_result(COPY)], interrupted=True), HASH, "no timed results"),
        (good, "no-such-tag", "not a commit"),
    ]:
        with pytest.raises(UsageError, match=cause):
            export_results(file, tmp_path, name)
    assert not list(tmp_path.iterdir())
    (tmp_path / "benchmarks.json").write_text("{")
    with pytest.raises(UsageError, match=r"benchmarks\.json"):
        export_results(good, tmp_path, HASH)


def test_the_suite_names_single_cases_at_their_present_versions(measure):
    suite = importlib.import_module("suite.cases")
    versions = suite.TIMED | dict.fromkeys(suite.CHECKED, suite.CHECKED_WORKLOAD)
    assert list_cases(*versions) == list(versions)
    assert versions == {case: SUITES[case.partition(":")[0]].version for case in versions}
