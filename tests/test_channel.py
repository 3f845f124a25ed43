"""The pipes between a process and its child."""

import io
import math
import os
from pathlib import Path

import pytest
import samples
from support import ROOT

from clperf.runner.channel import (
    INTERNAL_ERROR_STATUS,
    read_messages,
    spawn_module,
    write_message,
)
from clperf.service.config import CasePlan, Seconds, ServiceConfig
from clperf.verdict.policy import load_policy

CHILD = """
import time
from clperf.runner.channel import Channel, reserve_stdout
channel = Channel(reserve_stdout(), int, lambda: channel.send(-1))
print("driver output", flush=True)
channel.send(channel.receive() + 1)
time.sleep(600)
"""


@pytest.fixture
def child(tmp_path, monkeypatch):
    (tmp_path / "channel_child.py").write_text(CHILD)
    monkeypatch.syspath_prepend(tmp_path)
    with spawn_module("channel_child") as process:
        yield process
        process.kill()


def test_a_blocked_child_exits_when_the_pipe_closes_and_prints_no_message(child):
    write_message(child.stdin, 1)
    messages = read_messages(child.stdout, int)
    assert next(messages) == 2
    child.stdin.write(b"[incomplete")
    child.stdin.close()
    assert child.wait(60) == 0
    assert list(messages) == [-1]


def test_a_message_of_the_wrong_type_ends_the_child(child):
    write_message(child.stdin, "text")
    assert child.wait(60) == INTERNAL_ERROR_STATUS


def test_the_service_config_survives_encoding():
    plan = CasePlan(
        profile="quick",
        cases=["buffer.copy:size=1"],
        shard=(1, 2),
        timeout=Seconds(0.1),
        wait=Seconds(math.inf),
    )
    config = ServiceConfig(
        selectors=("buffer",),
        plans={"run": plan, "check": plan},
        shard=(1, 2),
        rounds=None,
        baseline=samples.make_result_file(
            samples.make_gpu_sweeps() + samples.make_check_results(10)
        ),
        policy=load_policy(ROOT / "examples" / "policy.toml"),
        state_directory=Path(os.fsdecode(b"not-utf8-\xff")),
        junit=Path("junit.xml"),
    )
    pipe = io.BytesIO()
    write_message(pipe, config)
    pipe.seek(0)
    assert list(read_messages(pipe, ServiceConfig)) == [config]
