"""The text to paste into a driver's bug tracker."""

import re
import shlex
from collections.abc import Sequence

from clperf.model.failure_codes import FailureCode
from clperf.model.objects import Image
from clperf.model.operations import COLOUR_SIZE
from clperf.model.results import Result, Run
from clperf.model.spec_rules import get_spec_rule
from clperf.oracle.state import render_box
from clperf.reproducer.body import format_colour
from clperf.reproducer.c import format_api_call
from clperf.reproducer.excerpts import describe_position, get_element_box, locate_mismatch
from clperf.reproducer.script import Subject, build_script
from clperf.reproducer.statements import ApiCall, walk_statements

_MAX_CALLS = 3  # Of one function. With more, the program is the better description.
_EXPECTATIONS = {
    **dict.fromkeys((FailureCode.API_ERROR, FailureCode.QUERY_ERROR), "CL_SUCCESS"),
    **dict.fromkeys(
        (FailureCode.SIGNAL, FailureCode.EXIT, FailureCode.HANG), "every call returns CL_SUCCESS"
    ),
    FailureCode.LEAK: "memory use levels off",
    FailureCode.EARLY_COMPLETION: "the command waits for the user event",
    FailureCode.CALLBACK_COUNT: "one call of the callback, after the command completes",
}


def _describe_outcome(result: Result, confirmation: str | None) -> tuple[str, str]:
    """What was expected, and what happened."""
    failure, mismatch = result.failure, result.mismatch
    assert failure
    if mismatch:
        count = f"{mismatch.count} wrong {mismatch.unit}{'s' * (mismatch.count > 1)}"
        expected = f"{mismatch.expected} at {describe_position(mismatch)}"
        return expected, f"{mismatch.actual} ({count}: {mismatch.diagnosis})"
    match = re.search("expected (.*), actual", confirmation or "")
    expected = _EXPECTATIONS.get(failure.code, match[1] if match else "as the rule states")
    if failure.code == FailureCode.WRONG_STATUS:
        expected = failure.subject or expected
    return expected, result.reason or failure.cause


def describe_input(subject: Subject) -> str | None:
    """The value from which the first wrong pixel or byte should have come."""
    # Each attempt of a repeated case has its own data, and the result does not say which failed.
    if not (mismatch := subject.result.mismatch) or subject.result.attempt_count > 1:
        return None
    program = subject.build_program()
    states, fill_values = subject.make_oracle(program).compute_expected(program, 0)
    state = states[mismatch.object]
    allocation = state.allocation
    format = allocation.format if mismatch.unit == "pixel" else None
    offset, size, *_ = locate_mismatch(state, mismatch)
    if not (write := state.find_write(offset)):
        return None
    x, y, z = write.box.get_position(offset)
    position, operation = (x // size, y, z), program.operations[write.operation_index]
    if value := fill_values.get(write.operation_index):
        if format and isinstance(allocation, Image):
            return f"the fill colour {format_colour(format, value)}"
        return f"the fill pattern {value.hex(' ')}"
    if not operation.reads:
        return None
    location, box = operation.reads[0]
    source = states[location.root.name].get_state_before(write.operation_index).after
    source_size = size * box.width // write.box.width
    value = render_box(source, get_element_box(box, position, source_size)).tobytes()
    if format and isinstance(allocation, Image) and write.family and source_size == COLOUR_SIZE:
        return f"the colour {format_colour(format, value)} in {location.root.name}"
    return f"{value.hex(' ')} in {location.root.name}"


def _list_calls(subject: Subject, function: str) -> list[str]:
    statements = walk_statements(build_script(subject).body)
    calls = (s for s in statements if isinstance(s, ApiCall) and s.function == function)
    texts = list(dict.fromkeys(map(format_api_call, calls)))
    return texts if 0 < len(texts) <= _MAX_CALLS else [function]


def write_bug_report(
    subject: Subject, run: Run, confirmation: str | None, backtrace: Sequence[str]
) -> list[str]:
    """Its lines, which contain text from the driver as it is."""
    result, device, host = subject.result, subject.device, run.host
    failure, (expected, actual) = result.failure, _describe_outcome(result, confirmation)
    assert failure
    rule = get_spec_rule(failure)
    variables = [shlex.quote(f"{n}={value}") for n, value in run.settings.environment.items()]
    fields = {
        "Driver": [
            f"{device.platform}, driver {device.driver_version} ({device.platform_version})",
            *filter(None, [device.library]),
        ],
        "Device": [f"{device.name} ({device.opencl_version})"],
        "Environment": [f"{host.system}, {host.cpu}", *variables],
        "Rule": [rule.text, rule.section] if rule else [],
        "Call": _list_calls(subject, failure.function) if failure.function else [],
        "Input": list(filter(None, [describe_input(subject)])),
        "Expected": [expected],
        "Actual": [actual],
        "Program": list(filter(None, [confirmation])),
        "Backtrace": backtrace,
        "Found by": [f"clperf {run.clperf}: clperf check {result.id} --seed {subject.seed}"],
    }
    is_named = not failure.function or failure.function in failure.cause
    lines = [failure.cause if is_named else f"{failure.function}: {failure.cause}", ""]
    for name, values in fields.items():
        lines += [f"{'' if index else f'{name}:':13}{value}" for index, value in enumerate(values)]
    return lines
