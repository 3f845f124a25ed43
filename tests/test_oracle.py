"""The oracle against a plain NumPy model, and against a real driver, on random valid programs."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from layer import make_fault_environment
from random_programs import generate_program

from clperf.model.geometry import make_linear_box
from clperf.model.objects import Buffer, Image, Location, MappedRegion, SubBuffer
from clperf.model.operations import Copy, Fill, Map, Transfer, Unmap
from clperf.model.program import make_program
from clperf.model.validation import compute_happens_before
from clperf.oracle.expected import Oracle
from clperf.oracle.state import render_box

ORACLE = Oracle(1, specials=True)


def render_storage(state, content):
    return render_box(content, make_linear_box(state.allocation.storage))


def get_indices(location, region, pixel_size):
    """Of the region's bytes in the root's storage, by the specification's formulas."""
    target, (x, y, z) = location.object, location.origin
    if isinstance(target, MappedRegion):
        return get_indices(target.location, region, pixel_size)
    width, start = region[0] * pixel_size, location.root.start
    if isinstance(target, Image):
        sizes = [
            [max(size >> level, 1) for size in target.shape.extent]
            for level in range(target.levels)
        ]
        start += sum(np.prod(size) * pixel_size for size in sizes[: location.level])
        row_pitch = sizes[location.level][0] * pixel_size
        row_pitch = target.pitches[0] or row_pitch
        slice_pitch = target.pitches[1] or row_pitch * sizes[location.level][1]
        x *= pixel_size
    else:
        start += target.offset if isinstance(target, SubBuffer) else 0
        row_pitch = location.pitches[0] or width
        slice_pitch = location.pitches[1] or row_pitch * region[1]
    slices, rows, columns = np.indices((region[2], region[1], width), sparse=True)
    return (start + (z + slices) * slice_pitch + (y + rows) * row_pitch + x + columns).ravel()


def iterate_in_random_order(program, seed):
    """Any order that happens-before allows must give the same result."""
    predecessors, completed = compute_happens_before(program), set()
    choice = random.Random(seed).choice
    while ready := [
        i for i, required in enumerate(predecessors) if i not in completed and required <= completed
    ]:
        completed.add(index := choice(ready))
        yield index, program.operations[index]


def run_model(program, expectation, seed):
    memory = {
        name: render_storage(state, state.before) for name, state in expectation.states.items()
    }
    for index, operation in iterate_in_random_order(program, seed):
        if isinstance(operation, Transfer):
            pixel_size = operation.image.format.size if operation.image else 1
            src, dst = (
                get_indices(end, operation.region, pixel_size)
                for end in (operation.src, operation.dst)
            )
            memory[operation.dst.root.name][dst] = memory[operation.src.root.name][src]
        elif isinstance(operation, Fill):
            image, value = operation.dst.image, expectation.fill_values[index]
            pattern = np.frombuffer(value, np.uint8)
            if image:  # Four unsigned channels, of which the low bytes are stored.
                pattern = pattern.reshape(4, 4)[:, : image.format.size // 4]
            dst = get_indices(operation.dst, operation.region, image.format.size if image else 1)
            memory[operation.dst.root.name][dst] = np.resize(pattern, len(dst))
    return memory


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_the_oracle_agrees_with_numpy_in_any_legal_order(first_seed):
    for seed in range(first_seed, first_seed + 100):
        program = generate_program(seed)
        expectation = ORACLE.compute_expected(program, seed)
        for name, expected in run_model(program, expectation, seed).items():
            state = expectation.states[name]
            assert np.array_equal(render_storage(state, state.after), expected), (seed, name)
            assert not state.undefined or not render_storage(state, state.undefined).any()


def test_random_programs_have_every_kind_of_dependency():
    operations = [op for seed in range(30) for op in generate_program(seed).operations]
    assert {type(op).__name__ for op in operations} >= {
        "Copy",
        "Fill",
        "Map",
        "KernelCopy",
        "Finish",
    }
    assert {len(op.wait_list) for op in operations} >= {0, 1, 3}


def test_a_copy_reads_what_an_earlier_copy_wrote():
    a, b, c = (Location(Buffer(name, 64)) for name in "abc")
    states = ORACLE.compute_expected(
        make_program([Copy(a, b, (64, 1, 1)), Copy(b, c, (64, 1, 1))])
    ).states
    source = render_storage(states["a"], states["a"].before)
    for state in states["b"], states["c"]:
        assert (render_storage(state, state.after) == source).all()
        assert (render_storage(state, state.before) != source).all()


def test_an_invalidated_region_that_nothing_writes_is_undefined_wherever_it_is_copied():
    a, b = Buffer("a", 64), Buffer("b", 64)
    mapping = MappedRegion("mapping", Location(a, (8, 0, 0)), (4, 1, 1), "invalidate")
    copy = Copy(Location(a), Location(b, (20, 0, 0)), (10, 1, 1))
    state = ORACLE.compute_expected(make_program([Map(mapping), Unmap(mapping), copy])).states["b"]
    assert np.flatnonzero(render_storage(state, state.undefined)).tolist() == [28, 29]


RUN_PROGRAMS = """
import sys
from random_programs import generate_program
from clperf.device.discovery import discover_devices
from clperf.device.session import Session
from clperf.model.failures import MismatchError
from clperf.worker.backend import Backend
from clperf.worker.harness import Harness
harness = Harness(Backend(Session(discover_devices()[0][0][1]), False), 1, False)
for seed in range(int(sys.argv[1])):
    try:
        harness.run_samples(generate_program(seed, emulated_features=False), [seed])
    except MismatchError as error:
        print(seed, error)
"""


def run_programs_on_driver(monkeypatch, program_count, *faults):
    """A line for each program that gave wrong bytes."""
    for name, value in make_fault_environment(*faults).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-c", RUN_PROGRAMS, str(program_count)]
    return subprocess.check_output(
        command, cwd=Path(__file__).parent, text=True, timeout=200
    ).splitlines()


def test_a_real_driver_agrees_with_the_oracle(monkeypatch):
    assert run_programs_on_driver(monkeypatch, 150) == []


def test_a_fault_within_a_sequence_is_caught(monkeypatch):
    assert len(run_programs_on_driver(monkeypatch, 30, "copy_buffer_flip")) > 6
