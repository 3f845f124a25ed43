"""The generator's programs are valid, varied and stable, and any part of one is valid too."""

import random
from collections import Counter
from hashlib import blake2b, sha256

import numpy as np
import pytest
from layer import make_fault_environment
from msgspec.structs import replace
from support import DEVICE
from test_oracle import ORACLE, render_storage, run_model

import clperf
from clperf._ext.draws import Draws
from clperf.lowering.lower import lower_program
from clperf.lowering.signatures import SIGNATURES
from clperf.lowering.steps import iterate_functions
from clperf.model.control import CreateObject, Marker, ReleaseObject, SetUserEvent, Wait
from clperf.model.ids import split_id
from clperf.model.objects import Buffer, Host, Location
from clperf.model.operations import Command, Fill, Finish
from clperf.model.program import Program, Queue
from clperf.model.validation import (
    InvalidProgramError,
    compute_happens_before,
    has_conflict,
    validate_program,
)
from clperf.suites import SUITES
from clperf.suites.sequences import draw_row


def make_sequence_id(seed):
    name, row = draw_row(seed)
    return SUITES[name].format_case_id(row)


def build_program(seed, **overrides):
    name, row = split_id(make_sequence_id(seed))
    return SUITES[name].build(SUITES[name].parse_row(row | overrides))


@pytest.fixture(scope="module")
def programs():
    return [build_program(seed) for seed in range(1, 251)]


def test_every_generated_program_is_valid(programs):
    for program in programs:
        validate_program(program)


def test_every_reduction_of_a_program_is_valid():
    draw = random.Random(1)
    for seed in range(1000, 1200):
        size, limit = draw.choice(["512", "700", "3000"]), draw.choice(["none", "1", "40"])
        actions = f"{draw.getrandbits(30) | 1:x}"
        program = build_program(seed, actions=actions, size=size, limit=limit)
        validate_program(program)
        lower_program(program, shared_memory=True)


def test_the_oracle_agrees_with_numpy_in_any_legal_order(programs):
    for seed, program in enumerate(programs[:120]):
        expectation = ORACLE.compute_expected(program)
        for name, expected in run_model(program, expectation, seed).items():
            state = expectation.states[name]
            assert np.array_equal(render_storage(state, state.after), expected), (seed, name)
            assert not state.undefined or not render_storage(state, state.undefined).any()


def test_no_host_byte_is_written_twice(programs):
    """The snapshot of a complete read is compared with the final bytes."""
    for program in programs[:120]:
        counts = {
            a: np.zeros(a.storage, np.uint8) for a in program.allocations if isinstance(a, Host)
        }
        for location, box in (access for op in program.operations for access in op.writes):
            if location.root in counts:
                counts[location.root][box.offset : box.end] += 1
        assert all(count.max() <= 1 for count in counts.values())


def test_the_programs_use_every_command(programs):
    used = {f for p in programs for f in iterate_functions(lower_program(p, True).body)}
    commands = {name for name, signature in SIGNATURES.items() if signature.is_command}
    unused = {name for name in commands - used if "GL" not in name}
    assert unused <= {"clEnqueueMigrateMemINTEL"}
    assert {"clSetUserEventStatus", "clSetEventCallback", "clReleaseCommandQueue"} <= used
    allocators = {allocation.allocator for p in programs for allocation in p.allocations}
    assert allocators >= {"static", "file", "readonly", "pinned", "svm_system", "usm_shared"}


def test_most_conflicts_are_near_and_have_no_wait_between(programs):
    is_near = Counter()
    for operations in (program.operations for program in programs[:80]):
        commands = [i for i, operation in enumerate(operations) if isinstance(operation, Command)]
        for position, index in enumerate(commands):
            earlier = commands[:position][::-1]
            conflicts = (i for i in earlier if has_conflict(operations[i], operations[index]))
            if (nearest := next(conflicts, None)) is not None:
                waits = any(isinstance(op, (Wait, Finish)) for op in operations[nearest:index])
                is_near[earlier.index(nearest) < 4 and not waits] += 1
    assert is_near[True] > 1.5 * is_near[False]


def test_an_id_keeps_its_program(programs):
    """If this changes, raise the `version` of the sequence suites."""
    calls = [list(iterate_functions(lower_program(p, True).body)) for p in programs[:60]]
    boxes = [[access.box for op in p.operations for access in op.writes] for p in programs[:60]]
    assert sha256(repr((calls, boxes)).encode()).hexdigest()[:12] == "b5a1aea976ca"


def test_draws_are_the_digits_of_a_512_bit_digest():
    value, draws = int.from_bytes(blake2b(b"7 label").digest()), Draws(7, "label")
    while value:
        value, fraction = divmod(value, 4093)
        assert draws.draw_below(1 << 40) == (fraction << 40) // 4093
        value, digit = divmod(value, 100)
        assert draws.draw_chance(50) == (digit < 50)


def _replace_operation(program, index, operation):
    operations = program.operations
    return replace(program, operations=(*operations[:index], operation, *operations[index + 1 :]))


def _count_rejections(programs, operation_type, damage):
    """Of the programs in which `damage` has changed the first operation of this type."""
    rejections = Counter()
    for program in programs:
        indices = (i for i, op in enumerate(program.operations) if type(op) is operation_type)
        if (index := next(indices, None)) is not None:
            try:
                validate_program(damage(program, index))
            except InvalidProgramError as error:
                rejections[str(error).rpartition(" ")[2]] += 1
    return rejections


def _remove_operation(program, index):
    return _replace_operation(program, index, Wait(thread=program.operations[index].thread))


def _release_at_creation(program, index):
    return _replace_operation(program, index, ReleaseObject(program.operations[index].object))


def _weaken_barrier(program, index):
    marker = replace(program.operations[index], is_barrier=False, wait_list=())
    return _replace_operation(program, index, marker)


@pytest.mark.parametrize(
    ("operation_type", "damage", "last_word"),
    [
        (SetUserEvent, _remove_operation, "pending"),
        (SetUserEvent, _remove_operation, "set"),
        (CreateObject, _release_at_creation, "lifetime"),
        (Marker, _weaken_barrier, "unordered"),
        (Wait, _remove_operation, "mapped"),
    ],
)
def test_the_validator_rejects_a_damaged_program(programs, operation_type, damage, last_word):
    assert _count_rejections(programs[:60], operation_type, damage)[last_word]


def test_the_default_plan_does_not_depend_on_the_seed():
    first, second = (clperf.list_cases("sequence", check=True, seed=seed) for seed in (1, 2))
    assert first == second
    assert make_sequence_id(7) in first


@pytest.mark.parametrize(
    ("axes", "message"),
    [("actions=0", "hexadecimal mask"), ("actions=1,size=1GiB", "at most 16MiB")],
)
def test_a_bad_id_is_refused(axes, message):
    with pytest.raises(clperf.UsageError, match=message):
        clperf.list_cases(f"sequence.buffer:seed=1,{axes}", check=True)


def test_a_run_verifies_sequences_and_gives_them_no_time():
    selector = "sequence.buffer:lifetimes=yes,user_events=yes,sub_buffers=no"
    cases = clperf.list_cases(selector, check=True)[:10]
    results = clperf.run(cases=cases, device=DEVICE, rounds=2).results
    assert [(r.status, r.seconds) for r in results] == [("pass", None)] * 10


def test_a_marker_with_a_wait_list_does_not_wait_for_an_earlier_barrier():
    operations = (
        Marker(queue=0),
        Marker(queue=1, is_barrier=True),
        Marker(queue=1, is_barrier=True, wait_list=(0,)),
        Fill(Location(buffer := Buffer("buffer", 4)), (4, 1, 1), 4, queue=1),
    )
    program = Program((buffer,), operations, queues=(Queue(), Queue(out_of_order=True)))
    assert compute_happens_before(program) == [set(), set(), {0}, {0, 1, 2}]


def test_each_sequence_verifies_its_own_sources():
    """The last reads a buffer like the one that the others copy from."""
    cases = [f"sequence.buffer:seed={seed},actions=1" for seed in (6, 7, 34, 118)]
    env = make_fault_environment("copy_buffer_damages_source")
    results = clperf.check(cases=cases, device=DEVICE, jobs=1, env=env).results
    assert [result.status for result in results] == ["wrong", "wrong", "wrong", "pass"]
