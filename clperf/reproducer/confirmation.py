"""Finds the shortest program that shows a failure, by running the candidates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clperf.model.failure_codes import FailureCode
from clperf.oracle.readings import list_other_readings
from clperf.reproducer.c import write_c_program
from clperf.reproducer.contents import TooMuchDataError
from clperf.reproducer.execution import Outcome
from clperf.reproducer.scope import list_details
from clperf.reproducer.script import Subject, list_gl_readings

SHORT_LINE_COUNT = 100  # A program of this length is kept, though a trace would be shorter.


class Confirmation(NamedTuple):
    subject: Subject
    outcome: Outcome
    is_reliable: bool  # It failed in every run.


def _is_short(subject: Subject) -> bool:
    return write_c_program(subject).count("\n") <= SHORT_LINE_COUNT


def _list_excerpts(subject: Subject) -> list[Subject]:
    """With a GL object, each is for one channel order, and cannot run with another."""
    count = len(list_gl_readings(subject.build_program()))
    indices = range(count) if count > 1 else [None]
    excerpts = [replace(subject, detail="excerpt", gl_reading=index) for index in indices]
    return [*(replace(excerpt, detail="trace") for excerpt in excerpts), *excerpts]


def list_candidates(subject: Subject) -> list[Subject]:
    """The shortest first. The last is the one to keep if none fails. Raises TooMuchDataError."""
    result, program = subject.result, subject.build_program()
    single = [replace(subject, detail=detail) for detail in list_details(result)]
    if not result.failure or result.failure.code == FailureCode.LEAK:
        return single
    is_race = result.is_intermittent or any(operation.thread for operation in program.operations)
    # Another reading would have its wrong bytes elsewhere, or would need the poison.
    if single[0].detail == "data" and result.mismatch and not list_other_readings(program):
        data = replace(single[0], is_repeated=is_race)
        try:
            single[:0] = [] if _is_short(data) else _list_excerpts(data)
        except TooMuchDataError:
            single = _list_excerpts(data)
    if result.failure.code == FailureCode.SIGNAL:
        single.insert(0, replace(single[0], is_forked=False))
    repeated = [replace(candidate, is_repeated=True) for candidate in single]
    return repeated if is_race else [*single, *repeated]


def confirm_program(
    candidates: Sequence[Subject], run_program: Callable[[Subject], Sequence[Outcome]]
) -> Confirmation:
    """The first that fails in every run, or else the first that failed at all, or else the last."""
    unreliable = None
    for candidate in candidates:
        outcomes = run_program(candidate)
        failures = [outcome for outcome in outcomes if outcome.failure_line]
        if len(failures) == len(outcomes):
            return Confirmation(candidate, failures[0], True)
        if failures and (not unreliable or candidate.is_repeated > unreliable.subject.is_repeated):
            unreliable = Confirmation(candidate, failures[0], False)
    return unreliable or Confirmation(candidate, outcomes[0], False)
