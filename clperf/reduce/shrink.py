"""`clperf.shrink`: confirm the failure, search, write the programs, and run them."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from clperf.api import check, list_cases, run
from clperf.model import options as defaults
from clperf.model.device_selection import is_all_selector
from clperf.model.errors import CannotRun, UsageError
from clperf.model.failure_codes import FailureCode
from clperf.model.ids import get_suite_name, split_id
from clperf.model.options import Options
from clperf.model.results import Result, Run
from clperf.reduce.search import Search, is_same_failure
from clperf.report.text import escape_control_characters
from clperf.reproducer.bug_report import write_bug_report
from clperf.reproducer.c import write_c_program
from clperf.reproducer.confirmation import Confirmation, confirm_program, list_candidates
from clperf.reproducer.contents import TooMuchDataError
from clperf.reproducer.execution import (
    CompilationError,
    Outcome,
    debug_c_program,
    run_c_program,
    run_python,
    run_python_program,
)
from clperf.reproducer.python import write_python_program
from clperf.reproducer.script import Subject
from clperf.runner.locks import lock_devices
from clperf.suites import SUITES
from clperf.suites.features import is_sequence
from clperf.suites.planner import CaseList
from clperf.suites.suite import Values

# The timeout for hangs during the search. The final check uses the caller's timeout.
HANG_SECONDS = 3.0
PROGRAM_HANG_SECONDS = 15.0  # Leaves time for a kernel build on a slow machine.
_SMALL_SIZE = 64 << 20
REPEAT_COUNTS = (20, 200)  # For a sequence that passes at first. Each crash costs a process.
C_RUN_COUNT = 3  # A shorter program is kept only if it fails in this many runs.
_SLOW_CODES = (FailureCode.LEAK, FailureCode.CALLBACK_COUNT)  # Their programs take seconds.


class Shrunk(Struct, kw_only=True, frozen=True):
    original: Result
    smallest: Result
    tried: int = 0  # Simpler cases that were run.
    program: str | None = None  # Python source. It exits 1 where the driver has the fault.
    confirmation: str | None = None  # The program's FAIL line, if it failed on the device too.
    c_program: str | None = None
    c_confirmation: str | None = None
    bug_report: str | None = None  # Text for the driver's bug tracker.
    remarks: tuple[str, ...] = ()


def shrink(
    case: str,
    *,
    search: bool = True,
    limit: float = defaults.DEFAULT_SEARCH_LIMIT,
    device: str | int | None = None,
    seed: int = defaults.DEFAULT_SEED,
    timeout: float = defaults.DEFAULT_TIMEOUT,
    wait: float = defaults.DEFAULT_WAIT,
    env: Mapping[str, str] | None = None,
    progress: defaults.Progress | None = None,
) -> Shrunk:
    """The smallest case that fails as this one does, searching for at most `limit` seconds.

    Without `search` the program is for the case as given, whether it fails or not.
    """
    if not 0 < limit < math.inf:
        raise UsageError("the limit must be a positive number of seconds")
    if is_all_selector(device):
        raise UsageError("shrink works on one device, not on all")
    options = Options(device=device, seed=seed, timeout=timeout, wait=wait, env=env, jobs=1)
    options["progress"] = progress
    first = check(_resolve_single_case(case, seed), **options)
    [original], [selected_device] = first.results, first.runs[0].devices
    if original.status == "unsupported":
        raise CannotRun(f"{selected_device.name} cannot run {original.id}: {original.reason}")
    original = _repeat_until_failure(original, options)
    if not search:
        return add_reproducers(Shrunk(original=original, smallest=original), first.runs[0], options)
    if original.failed:
        return add_reproducers(
            _search_smallest_case(original, limit, options), first.runs[0], options
        )
    [timed] = run(original.id, rounds=1, **options).results
    if timed.failed:
        remark = (
            "It passes when played once, and fails when repeated as `clperf run` repeats it. "
            "shrink plays a case once, so reproduce this one with `clperf run`."
        )
        return Shrunk(original=timed, smallest=timed, remarks=(remark,))
    remark = (
        "If it failed before, give the same --device, --seed and environment. A failure that is "
        "intermittent, or that needs the cases before it, takes the original command to show."
    )
    return Shrunk(original=original, smallest=original, remarks=(remark,))


def _resolve_single_case(text: str, seed: int) -> str:
    case, *others = list_cases(text, seed=seed, check=True)
    if not SUITES[get_suite_name(case)].uses_driver:
        raise UsageError(f"shrink takes the cases that use a driver, not {get_suite_name(case)}")
    if others:
        raise UsageError(f"{text!r} selects {len(others) + 1} cases; give one ID, such as {case}")
    return case


def _repeat_until_failure(result: Result, options: Options) -> Result:
    """A race lets a sequence pass in most runs."""
    for count in REPEAT_COUNTS:
        if result.status == "pass" and is_sequence(result.id):
            [result] = check(result.id, repeat=count, **options).results
    return result


def _search_smallest_case(original: Result, limit: float, options: Options) -> Shrunk:
    search_options = options.copy()
    if original.status == "timeout":
        search_options["timeout"] = min(options["timeout"], HANG_SECONDS)

    def check_in_order(cases: Sequence[str], until: Callable[[Result], bool]) -> None:
        check(**search_options | Options(cases=CaseList(cases), until=until))

    search = Search(original, check_in_order, limit)
    remarks = [] if search.find_smallest() else [f"The search stopped at its limit of {limit:g} s."]
    smallest = search.path[-1]
    if smallest is not original:
        # It has only run after other cases, and perhaps with the shorter timeout.
        smallest = _repeat_until_failure(check(smallest.id, **options).results[0], options)
        if not is_same_failure(smallest, original):
            remarks.append(f"{smallest.id} failed in the search, but not alike when run alone.")
            smallest = original
    if original.is_intermittent:
        remarks.append("The failure is intermittent.")
    return Shrunk(
        original=original, smallest=smallest, tried=len(search.tried), remarks=tuple(remarks)
    )


def add_reproducers(shrunk: Shrunk, provenance: Run, options: Options) -> Shrunk:
    """With the programs for its smallest case, which are run if that fails, and the bug report."""
    [device], result, env = provenance.devices, shrunk.smallest, options["env"] or {}
    subject = Subject(result, device, options["seed"], options["timeout"])
    with lock_devices([device], options["wait"], lambda _: None):
        subject = replace(subject, parameters=_query_parameters(subject, env))
        try:
            if result.failed:
                shrunk, subject, backtrace = _confirm_programs(shrunk, subject, env)
            else:
                sources = write_python_program(subject), write_c_program(subject)
                return replace(shrunk, program=sources[0], c_program=sources[1])
        except TooMuchDataError as error:
            shrunk = replace(shrunk, remarks=(*shrunk.remarks, f"There is no program: {error}."))
            subject, backtrace = replace(subject, detail="calls"), []
    if not result.failed:
        return shrunk
    confirmation = shrunk.c_confirmation or shrunk.confirmation
    lines = write_bug_report(subject, provenance, confirmation, backtrace)
    return replace(shrunk, bug_report="\n".join(map(escape_control_characters, lines)))


def _query_parameters(subject: Subject, env: Mapping[str, str]) -> Values | None:
    if "format" not in split_id(subject.result.id)[1]:
        return None
    arguments = "-m", "clperf.worker.parameters", str(subject.device.index), subject.result.id
    stdout = run_python(list(arguments), env, subject.timeout).stdout
    # With no answer the driver fails before any case, as any program will show.
    match = re.search("^PARAMETERS: (.*)", stdout, re.MULTILINE)
    return json.loads(match[1]) if match else None


def _confirm_programs(
    shrunk: Shrunk, subject: Subject, env: Mapping[str, str]
) -> tuple[Shrunk, Subject, list[str]]:
    """Also the subject of the C program, and its backtrace."""
    is_hang = subject.result.status == "timeout"
    timeout = subject.timeout
    # A program that moves little data needs far less time than any case may take.
    if is_hang and sum(a.storage for a in subject.build_program().allocations) <= _SMALL_SIZE:
        subject = replace(subject, timeout=min(timeout, PROGRAM_HANG_SECONDS))
        timeout = min(timeout, HANG_SECONDS)
    failure = subject.result.failure
    is_slow = is_hang or (failure is not None and failure.code in _SLOW_CODES)
    candidates, remarks, c_outcome = list_candidates(subject), list(shrunk.remarks), None

    def run_c(candidate: Subject) -> list[Outcome]:
        source = write_c_program(replace(candidate, timeout=timeout))
        return run_c_program(source, env, timeout, 1 if is_slow else C_RUN_COUNT)

    def run_python_source(candidate: Subject) -> list[Outcome]:
        source = write_python_program(replace(candidate, timeout=timeout))
        return [run_python_program(source, env, timeout)]

    try:
        c = confirm_program(candidates, run_c)
    except CompilationError as error:
        remarks.append(f"The C program was not run here: {error}.")
        c = python = confirm_program(candidates, run_python_source)
    else:
        c_outcome = c.outcome
        remarks += _describe_doubt("C", c)
        # Python's calls are slower, so a race may need more of them.
        remaining = dict.fromkeys((candidates.index(c.subject), len(candidates) - 1))
        python = confirm_program([candidates[index] for index in remaining], run_python_source)
    shrunk = replace(
        shrunk,
        program=write_python_program(python.subject),
        confirmation=python.outcome.failure_line,
        c_program=write_c_program(c.subject),
        c_confirmation=c_outcome.failure_line if c_outcome else None,
        remarks=(*remarks, *_describe_doubt("Python", python)),
    )
    if not (c_outcome and c_outcome.failure_line):
        return shrunk, c.subject, []
    backtrace = c_outcome.backtrace
    if not backtrace and subject.result.status == "crash":
        backtrace = debug_c_program(write_c_program(c.subject), env, timeout)
    return shrunk, c.subject, backtrace


def _describe_doubt(language: str, confirmation: Confirmation) -> list[str]:
    outcome, program = confirmation.outcome, f"The {language} program"
    if outcome.failure_line:
        return [] if confirmation.is_reliable else [f"{program} failed in only some runs here."]
    allocations = confirmation.subject.build_program().allocations
    if language == "Python" and any(allocation.allocator == "static" for allocation in allocations):
        return [f"{program} did not fail here. Unlike C, it cannot use static storage."]
    if not outcome.status:
        return [f"{program} passed when it was run here: the failure may be intermittent."]
    stderr_tail = " ".join(outcome.stderr.split())[-200:]
    return [f"{program} ended with status {outcome.status} when it was run here: {stderr_tail}"]
