"""Finds the reading of the specification, if any, under which a failed program passes."""

from collections.abc import Callable
from math import inf

from clperf.lowering.constants import INVALID_VALUE, get_status_name
from clperf.model.failures import ApiError, DriverError, MismatchError
from clperf.model.program import Program
from clperf.oracle.readings import Reading, list_other_readings
from clperf.worker.instance import Sample

RunBatch = Callable[[Program], list[Sample]]


class ReadingSearch:
    """Allocations are not released between its runs, so damage by an earlier run is still found."""

    def __init__(self) -> None:
        # The last case that passed a batch. Its other batches must follow the same reading.
        self._passed: tuple[Program, Reading | None] | None = None
        self._closest: tuple[Program, Program] | None = None

    def get_closest_program(self, program: Program) -> Program:
        """The reading of `program` under which its last failure was diagnosed."""
        return self._closest[1] if self._closest and self._closest[0] is program else program

    def has_other_reading(self, program: Program) -> bool:
        """Whether `program` has just passed, and not under the strict reading."""
        return bool(self._passed and self._passed[0] is program and self._passed[1])

    def run_program(self, program: Program, run_batch: RunBatch) -> list[Sample]:
        if self._passed and self._passed[0] is program:
            reading = self._passed[1]
            return _run_reading(reading, run_batch) if reading else run_batch(program)
        try:
            samples = run_batch(program)
        except DriverError as caught:
            error = caught.with_traceback(None)  # Its frames would keep host memory alive.
        else:
            self._passed = program, None
            return samples
        self._closest = None
        readings = [r for r in list_other_readings(program) if _can_explain_error(r, error)]
        # An intermittent fault would pass under any reading that expects the same bytes.
        if not readings or not _is_error_repeated(program, run_batch, error):
            raise error
        for reading in readings:
            try:
                samples = _run_reading(reading, run_batch)
            except MismatchError as caught:
                if _is_closer_match(caught, error):
                    error, self._closest = caught.with_traceback(None), (program, reading.program)
            else:
                self._passed, self._closest = (program, reading), (program, reading.program)
                return samples
        if self._closest:
            raise error.add_detail(_CLOSEST_DETAILS[readings[0].note])
        raise error


_CLOSEST_DETAILS = {
    "array_layer_pitch": "compared with a 1D array's layers a row pitch apart",
    "rect_refusal": "the call had returned CL_INVALID_VALUE",
}


def _run_reading(reading: Reading, run_batch: RunBatch) -> list[Sample]:
    samples = run_batch(reading.program)
    for sample in samples:
        sample.notes.add(reading.note)
    return samples


def _can_explain_error(reading: Reading, error: DriverError) -> bool:
    if reading.note == "rect_refusal":
        return isinstance(error, ApiError) and error.failure.error == get_status_name(INVALID_VALUE)
    return isinstance(error, MismatchError)


def _is_error_repeated(program: Program, run_batch: RunBatch, error: DriverError) -> bool:
    try:
        run_batch(program)
    except DriverError as repeated:
        return (repeated.failure, repeated.mismatch) == (error.failure, error.mismatch)
    return False


def _is_closer_match(error: MismatchError, other: DriverError) -> bool:
    """It verified more before it failed, or has under half as many wrong pixels."""
    if error.verified_bytes != other.verified_bytes:
        return error.verified_bytes > other.verified_bytes
    counts = [e.mismatch.count if e.mismatch else inf for e in (error, other)]
    return 2 * counts[0] < counts[1]
