"""Determines whether wrong bytes are the fault of a case's operations, or of the harness's own."""

from contextlib import suppress
from itertools import count, islice

from msgspec.structs import replace

from clperf.lowering import calls
from clperf.lowering.lifetimes import lower_creation
from clperf.lowering.steps import Call, Create, DeviceAllocation, Steps, Upload, Verify
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import CaseError, MismatchError, UnsupportedError
from clperf.model.objects import USM_ALLOCATORS, Host
from clperf.model.program import Program
from clperf.oracle.expected import Expectation
from clperf.worker.harness import Harness, Member

# Recycled memory may hold the expected bytes of any data that was used before, and would then hide
# an upload that wrote nothing. So each rerun has a sample index that no other run has.
RERUN_SAMPLE, FIRST_PROBE_SAMPLE = -1, -2


def _run_without_operations(
    harness: Harness,
    program: Program,
    sample_index: int,
    upload: Upload | None = None,
    readback: Verify | None = None,
) -> MismatchError | None:
    """The mismatch after upload and readback alone. `upload` replaces that of its allocation, and
    `readback` all the verification. Raises CaseError for any other failure."""
    try:
        program, steps = harness.lower_case(program)
        setup = [
            upload
            if upload and isinstance(step, Upload) and step.allocation == upload.allocation
            else step
            for step in steps.setup
            if isinstance(step, (Create, Upload))
            or (isinstance(step, Call) and step.function == "clFinish")
        ]
        verification = [readback] if readback else steps.verification
        states = harness.oracle.compute_expected(program, sample_index).states
        for state in states.values():
            state.after, state.upper, state.undefined = state.before, None, None
            state.writes = [
                replace(write, source=None, family="", conversion=None) for write in state.writes
            ]
        probe = Steps(list(setup), [], [], verification, [], [])
        harness.run_batch([Member(program, probe, Expectation(states, {}), sample_index)])
    except MismatchError as error:
        if not error.mismatch:
            raise
        return error.with_traceback(None)
    finally:
        harness.release_all()
    return None


def _get_transfer_function(allocation: DeviceAllocation, step: Upload | Verify | None) -> str:
    """The call that moves the data of an upload or a readback; with no step, of the creation."""
    if step is None:
        return lower_creation(allocation)[0].function
    operand, region = calls.make_area_operand(allocation, 0, *calls.list_areas(allocation)[0])
    if step.method == "map":
        return calls.get_map_function(operand)
    other = calls.Operand("buffer" if step.method == "staging" else "host", 0)
    ends = (other, operand) if isinstance(step, Upload) else (operand, other)
    return calls.lower_transfer(*ends, region)[0]


def _find_faulty_function(harness: Harness, program: Program, name: str) -> str | None:
    """The call without which the allocation is right. The upload is tried first, since its own
    inverse may cancel its error."""
    steps = harness.lower_case(program)[1]
    readbacks = [step for step in steps.verification if step.allocation.name == name]
    uploads = (s for s in steps.setup if isinstance(s, Upload) and s.allocation.name == name)
    allocation, upload = readbacks[0].allocation, next(uploads, None)
    if isinstance(allocation, Host) or allocation.host_access != "read_write":
        return None
    if allocation.allocator in USM_ALLOCATORS:  # It has no map to compare with.
        return None
    sample_indices = count(FIRST_PROBE_SAMPLE - 1, -1)

    def has_outcome(fails: bool, upload: Upload | None, readback: Verify) -> bool:
        """Twice, or an intermittent fault would be attributed by chance."""
        return all(
            bool(_run_without_operations(harness, program, index, upload, readback)) == fails
            for index in islice(sample_indices, 2)
        )

    with suppress(CaseError):
        if not (readback := next((r for r in readbacks if has_outcome(True, upload, r)), None)):
            return None
        if upload:
            other_upload = replace(upload, method="write" if upload.method == "map" else "map")
            if has_outcome(False, other_upload, readback):
                return _get_transfer_function(allocation, upload)
        other_readback = replace(readback, method="map" if readback.method == "read" else "read")
        if has_outcome(False, upload, other_readback):
            return _get_transfer_function(allocation, readback)
    return None if upload else _get_transfer_function(allocation, None)


def attribute_failure(
    harness: Harness, program: Program, error: CaseError, sample_index: int = 0
) -> CaseError:
    """The error, unless an allocation is wrong without the case's own operations."""
    if not error.mismatch or harness.is_broken:
        return error
    program = harness.readings.get_closest_program(program)
    if program.owns_objects:
        program = Program(program.allocations, data_key=program.data_key)
    # GL may keep less than it is given, which is no fault of the OpenCL driver's.
    probed = Program(program.gl.faces, gl=program.gl) if program.gl else program
    alone = None
    with suppress(CaseError):
        # A fault may need the very data with which it was seen.
        for index in (FIRST_PROBE_SAMPLE, sample_index):
            alone = alone or _run_without_operations(harness, probed, index)
    if alone is None or alone.mismatch is None:
        return error
    if program.gl:
        cause = "GL alone does not give back what it was given"
        return harness.backend.annotate_error(UnsupportedError(cause, alone.detail))
    function = _find_faulty_function(harness, program, alone.mismatch.object)
    error = MismatchError(
        Failure(FailureCode.UPLOAD_OR_READBACK, function), alone.detail, alone.mismatch
    )
    return error.add_detail(f"the fault is in {function}") if function else error
