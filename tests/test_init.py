"""`clperf init`: its files, read by the programs that they are for."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import json5
import pytest
import yaml
from support import invoke_clperf, require_dependency

import clperf
from clperf.scaffold.substitutions import apply_substitutions
from clperf.verdict.policy import Policy

SPECIAL_NAME = "é a%h \"b' $HOME ${{ c }} \\n: #d"


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """It is inside a repository. Its path and Python's need quoting."""
    (tmp_path / ".git").mkdir()
    python = tmp_path / f"python {SPECIAL_NAME}"
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$0" "$@"\n')  # It prints its command line.
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    return clperf.init(tmp_path / SPECIAL_NAME, device="H100 PCIe").directory


def run_program(name, *arguments, **options):
    require_dependency(shutil.which(name), name)
    return subprocess.run([name, *arguments], capture_output=True, text=True, **options)


def interpolate_variables(text):
    """As systemd, Grafana and GitLab do, with no variable set."""
    return re.sub(r"\$(\$)|\$\w+|\$\{[^}]*\}", r"\1", text)


def test_systemd_parses_the_unit_into_the_intended_command(directory, tmp_path):
    unit = shutil.copy(directory / "clperf.service", tmp_path)
    process = run_program("systemd-analyze", "verify", unit)
    assert process.returncode == 0 and "clperf.service" not in process.stderr
    dump = run_program(
        "systemd-analyze", "verify", unit, env={**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
    )
    *preparation, command = re.findall(r"Command Line: (.*)", dump.stdout)
    assert [line.split()[0] for line in preparation] == ["nvidia-smi", "nvidia-modprobe"]
    assert Path(unit).read_text().count("\nExecStartPre=-+") == len(preparation)
    arguments = map(interpolate_variables, shlex.split(command.replace("\\$", "$")))
    assert run_program(*arguments).stdout.splitlines()[:-2] == [
        *(sys.executable, "-P", "-m", "clperf", "serve", "--device", "H100 PCIe"),
        *("--policy", str(directory / "policy.toml")),
    ]


@pytest.mark.parametrize(("user_id", "expected"), [(0, "clperf"), (987654, "987654")])
def test_the_unit_runs_as_the_current_user_unless_that_is_root(
    tmp_path, monkeypatch, user_id, expected
):
    monkeypatch.setattr(os, "getuid", lambda: user_id)
    assert (
        f"\nUser={expected}\n" in (clperf.init(tmp_path).directory / "clperf.service").read_text()
    )


def test_grafana_prometheus_and_asv_find_their_files(directory, tmp_path):
    provisioning = yaml.safe_load((directory / "provisioning/dashboards/clperf.yml").read_text())
    (provider,) = provisioning["providers"]
    assert Path(interpolate_variables(provider["options"]["path"]), "device.json").is_file()
    config = json5.loads((directory / "driver-asv/asv.conf.json").read_text())
    assert (directory / "driver-asv" / config["benchmark_dir"] / "cases.py").is_file()
    assert (directory / "driver-asv" / config["repo"]).resolve() == tmp_path
    process = run_program("promtool", "check", "config", "prometheus/prometheus.yml", cwd=directory)
    assert process.returncode == 0 and "1 rule files found" in process.stdout


def test_the_github_jobs_pass_actionlint(directory):
    workflows = sorted(directory.glob("ci/github-*.yml"))
    process = run_program("actionlint", *workflows)
    assert (len(workflows), process.returncode) == (2, 0), process.stdout


def load_signoff_job(directory, service):
    """Its variables, as the service expands them, and its shell commands."""
    job = yaml.safe_load((directory / f"ci/{service}-signoff.yml").read_text())
    if service == "gitlab":
        job = job["clperf-signoff"]
        return {k: interpolate_variables(v) for k, v in job["variables"].items()}, job["script"]
    variables = {k: re.sub(r"\$\{\{ (?:'(.*?)'|\w+) \}\}", r"\1", v) for k, v in job["env"].items()}
    return variables, [step["run"] for step in job["jobs"]["signoff"]["steps"] if "run" in step]


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_a_signoff_job_reads_the_files_of_the_directory(directory, tmp_path, service):
    variables, commands = load_signoff_job(directory, service)
    env = os.environ | variables | {"GITHUB_STEP_SUMMARY": "summary.md"}
    arguments = ["bash", "-euc", "\n".join(commands)]
    # Without that script, the job would sign off whichever driver the runner has.
    assert run_program(*arguments, env=env, cwd=tmp_path).returncode != 0
    (directory / "ci/install-driver.sh").symlink_to(shutil.which("true"))
    python, *arguments = run_program(*arguments, env=env, cwd=tmp_path).stdout.splitlines()
    assert python == sys.executable and arguments[:3] == ["-P", "-m", "clperf"]
    process = invoke_clperf(*arguments[3:], cwd=tmp_path)
    assert f"{SPECIAL_NAME}/baseline.json: No such file" in process.stderr


def test_the_starter_policy_sets_nothing_and_its_examples_are_valid(tmp_path):
    path = clperf.init(tmp_path).directory / "policy.toml"
    assert clperf.load_policy(path) == Policy()
    path.write_text(re.sub(r"(?m)^# (\w+ = |\[\[)", r"\1", path.read_text()))
    assert clperf.load_policy(path).new_failures_only


def test_no_existing_file_changes_and_no_symlink_is_followed(tmp_path):
    lab, outside = tmp_path / "lab", tmp_path / "outside"
    lab.mkdir()
    outside.mkdir()
    for path in (outside / "file", lab / "policy.toml", lab / "ci"):
        path.write_text("original")
    targets = {"clperf.service": "file", "pocl-policy.toml": "absent", "grafana": "."}
    for name, target in targets.items():
        (lab / name).symlink_to(outside / target)
    process = invoke_clperf("init", lab)
    assert process.returncode == 0
    kept = re.findall(r"Kept the existing (\S+)", process.stdout)
    assert sorted(kept) == sorted([*targets, "policy.toml", "ci"])
    assert os.listdir(outside) == ["file"]
    assert {(lab / name).read_text() for name in ("clperf.service", "policy.toml", "ci")} == {
        "original"
    }
    (lab / "prometheus/alerts.yml").unlink()
    assert clperf.init(lab).written == [Path("prometheus/alerts.yml")]


@pytest.mark.parametrize("name", ["", "line\nbreak", "not-utf8-\udcff", "file", "file/lab"])
def test_a_bad_directory_is_a_usage_error(tmp_path, name):
    (tmp_path / "file").touch()
    assert invoke_clperf("init", name, cwd=tmp_path).returncode == 2
    assert os.listdir(tmp_path) == ["file"]


def test_a_source_that_lost_its_substituted_text_is_an_error():
    assert apply_substitutions("a b", {"a": "b", "b": "c"}) == "b c"
    with pytest.raises(ValueError, match="lacks a match"):
        apply_substitutions("a", {"a": "b", "b": "c"})


def test_the_next_steps_keep_known_defects_from_raising_alerts(tmp_path):
    foreground, service = invoke_clperf("init", tmp_path).stdout.split("To serve from boot")
    assert re.search(r"clperf serve .* --baseline baseline.json --new-failures-only", foreground)
    assert service.index(">> policy.toml") < service.index("systemctl enable")
