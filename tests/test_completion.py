"""Shell completion: the candidates, and the scripts under real shells."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import require_dependency

from clperf.cli.completion import complete_selector
from clperf.cli.main import _run_command
from clperf.suites import SUITES
from clperf.suites.selectors import parse_selector


@pytest.fixture
def run_completion(monkeypatch, capfd):
    """click prints bytes here, which `invoke_clperf` cannot capture."""

    def run_instruction(instruction, **env):
        for name, value in {"_CLPERF_COMPLETE": instruction, **env}.items():
            monkeypatch.setenv(name, value)
        exit_code = _run_command([])
        stdout, stderr = capfd.readouterr()
        assert (exit_code, stderr) == (0, "")
        return stdout

    return run_instruction


def list_candidates(incomplete):
    return [item.value for item in complete_selector(None, None, incomplete)]


@pytest.mark.parametrize(
    ("incomplete", "expected"),
    [
        ("buffer.re", ["buffer.read:", "buffer.rect:"]),
        ("buffer.write:si", ["buffer.write:size="]),
        ("buffer.write:size=4KiB,si", []),
        ("buffer.write:size=4KiB,host=pi", ["buffer.write:size=4KiB,host=pinned"]),
        ("Buffer.copy:size=256m", ["Buffer.copy:size=256MiB"]),
        ("buffer.write:host=pinned+pa", ["buffer.write:host=pinned+pageable"]),
        ("buffer.copy:size=1MiB..256M", ["buffer.copy:size=1MiB..256MiB"]),
        ("image:format=rgba.f", ["image:format=rgba.float"]),
        ("image.read:pad=s", ["image.read:pad=set"]),
        ("absent:size=", []),
        ("buffer.copy:absent=", []),
    ],
)
def test_selector_candidates(incomplete, expected):
    assert list_candidates(incomplete) == expected


def test_every_candidate_is_a_valid_selector():
    assert list_candidates("") == [f"{name}:" for name in SUITES]
    prefixes = [prefix for name in SUITES for prefix in list_candidates(f"{name}:")]
    selectors = [selector for prefix in prefixes for selector in list_candidates(prefix)]
    assert len(selectors) > len(prefixes) > len(SUITES)
    assert all(parse_selector(selector).constraints for selector in selectors)


@pytest.mark.parametrize(
    ("line", "word", "expected"),
    [
        ("clperf ini", "ini", "space,init"),
        ("clperf run --profile ", "", "space,quick space,default space,full"),
        ("clperf run --profile=q", "q", "space,quick"),
        ("clperf run buffer.copy:size=1 --profile f", "f", "space,full"),
        ("clperf fuzz sequence.sv", "sequence.sv", "nospace,sequence.svm:"),
        ("clperf shrink buffer.copy:si", "si", "nospace,size="),
        ("clperf run 'buffer.copy:si", "buffer.copy:si", "nospace,buffer.copy:size="),
        ("clperf absent x", "x", ""),
    ],
)
def test_bash_replaces_only_the_last_word(run_completion, line, word, expected):
    output = run_completion("bash_complete", CLPERF_LINE=line, CLPERF_WORD=word)
    assert output.split() == expected.split()


SCRIPTS = {
    "bash": """eval "$SOURCE"; COMP_LINE=$LINE COMP_POINT=${#LINE}
        _clperf_completion clperf pi; echo "${LINE%pi}$COMPREPLY" """,
    "zsh": """compdef compset () { :; }; compadd() { print -r -- "${@:#-*}"; }
        eval "$SOURCE"; words=(${=LINE}) CURRENT=3; PREFIX=$words[3]; _clperf_completion""",
    "fish": 'echo "$SOURCE" | source; complete --do-complete "$LINE"',
}


@pytest.mark.parametrize("shell", SCRIPTS)
def test_a_shell_completes_the_second_axis(run_completion, shell, tmp_path):
    require_dependency(shutil.which(shell), shell)
    env = {
        "SOURCE": run_completion(f"{shell}_source"),
        "LINE": "clperf run buffer.write:size=4KiB,host=pi",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
    }
    output = subprocess.check_output([shell, "-c", SCRIPTS[shell]], env=env, text=True)
    assert "buffer.write:size=4KiB,host=pinned" in output.split()
