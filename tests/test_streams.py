"""Transfers with several queues, and with several commands in flight."""

import pytest
from layer import make_fault_environment
from support import DEVICE

import clperf
from clperf.model.ids import split_id
from clperf.model.operations import Command
from clperf.model.validation import validate_program
from clperf.suites import SUITES

IMAGE = "format=r.float,image=2d.8x8,at=0x0x0,region=8x8x1"


def build_program(case_id):
    name, row = split_id(case_id)
    return SUITES[name].build(SUITES[name].parse_row(row))


@pytest.mark.parametrize(
    ("case", "axes", "queues"),
    [
        ("buffer.read:size=64,host=pinned,sub=4KiB", "queues=2,in_flight=2", [0, 1, 0, 1]),
        (f"image.write:{IMAGE},host=pinned", "queues=4", [0, 1, 2, 3]),
        (f"image.map:{IMAGE},mode=write", "in_flight=4", [0] * 8),
        ("buffer.duplex:size=64,host=pinned", "in_flight=4", [0] * 4 + [1] * 4),
        ("buffer.peer:size=64", "in_flight=4", [0] * 4),
    ],
)
def test_a_stream_is_valid_and_has_separate_objects_and_no_blocking_call(case, axes, queues):
    single, stream = build_program(case), build_program(f"{case},{axes}")
    validate_program(stream)
    commands = [operation for operation in stream.operations if isinstance(operation, Command)]
    assert [command.queue for command in commands] == queues
    assert not any(command.blocks_host for command in commands)
    assert (stream.payload, stream.needs_peer) == (4 * single.payload, single.needs_peer)
    assert len({item.name for item in stream.allocations}) == 4 * len(single.allocations)


def test_a_fault_in_one_of_the_commands_in_flight_is_caught():
    case, env = "buffer.copy:size=4KiB,in_flight=8", make_fault_environment
    assert clperf.check(case, device=DEVICE, env=env()).passed
    [result] = clperf.check(case, device=DEVICE, env=env("copy_buffer_flip_one_in_seven")).results
    assert result.status == "wrong"


def test_streams_with_queues_of_their_own_are_timed():
    cases = "buffer.duplex:size=4KiB,host=pinned,in_flight=2", "buffer.peer:size=8KiB,in_flight=2"
    file = clperf.run(*cases, rounds=1, device=DEVICE, env={"POCL_DEVICES": "basic cpu"})
    assert [(result.status, result.payload) for result in file.results] == [("pass", 16384)] * 2
