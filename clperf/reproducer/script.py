"""The whole of a standalone program, before it is printed in either language."""

from collections.abc import Iterable
from typing import Any

import jinja2
from msgspec import Struct
from msgspec.structs import replace

from clperf.lowering.gl import replace_gl_format
from clperf.lowering.leaks import make_loop_steps
from clperf.lowering.steps import InvertBytes, RefusedCall
from clperf.model import leaks
from clperf.model.failure_codes import FailureCode
from clperf.model.formats import Format
from clperf.model.gl import BGRA8, RGBA8, list_allowed_formats
from clperf.model.ids import split_id
from clperf.model.objects import Image
from clperf.model.operations import Copy
from clperf.model.program import Program
from clperf.model.results import NOTES, Device, Result
from clperf.model.spec_rules import get_spec_rule
from clperf.oracle.expected import Oracle, get_read_ulps
from clperf.oracle.gl import GlOracle
from clperf.oracle.readings import list_other_readings
from clperf.reproducer import gl_queries
from clperf.reproducer.body import BodyWriter
from clperf.reproducer.contents import MAX_LISTED_SIZE, Contents, Literals
from clperf.reproducer.pruning import remove_idle_calls, remove_unused_variables
from clperf.reproducer.readings import merge_readings
from clperf.reproducer.scope import Detail, Scope, make_scope
from clperf.reproducer.statements import (
    ApiCall,
    Block,
    Comment,
    FailIf,
    If,
    Loop,
    Statement,
    While,
    call_helper,
    walk_statements,
)
from clperf.suites import SUITES
from clperf.suites.suite import Values
from clperf.version import VERSION

MAX_ROUNDS = 100
RESTART_TIMEOUT = call_helper("alarm", "TIMEOUT")
_FINISH = ApiCall("clFinish", ("queue",))
_GL_ROW_ALIGNMENT = 4  # The default of GL_PACK_ALIGNMENT and GL_UNPACK_ALIGNMENT.
_ROUND_MEMORY = 256 << 20  # A round need not free its memory.
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("clperf.reproducer", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


class Subject(Struct, frozen=True):
    """What a program is written for."""

    result: Result
    device: Device
    seed: int
    timeout: float
    parameters: Values | None = None  # What clperf.worker.parameters has printed for the case.
    detail: Detail = "all"
    is_repeated: bool = False  # For a race.
    gl_reading: int | None = None  # An index in `list_gl_readings`, to write that one alone.
    is_forked: bool = True  # For a crash that the C program's signal handlers do not see.

    def build_program(self) -> Program:
        name, row = split_id(self.result.id)
        values = SUITES[name].parse_row(row) | (self.parameters or {})
        if self.parameters and (format := values["format"]).size != values["pixel_size"]:
            values["format"] = Format(format.order, format.data_type, values["pixel_size"])
        values.pop("pixel_size", None)
        return SUITES[name].build(values)

    def make_oracle(self, program: Program) -> Oracle:
        oracle_type = GlOracle if program.gl else Oracle
        return oracle_type(self.seed, specials=True, read_ulps=get_read_ulps(self.device.embedded))


class Script(Struct, frozen=True):
    subject: Subject
    scope: Scope
    body: Block
    literals: Literals
    reading_count: int = 1  # It passes under any value of `reading` below this.
    other_reading: str = ""
    gauge: str | None = None  # Of a loop that may leak.
    first_window: int = 0
    may_crash: bool = True  # Or hang. If not, the C program is shorter without signal handlers.
    has_unaligned_gl_rows: bool = False


def render_template(name: str, script: Script, **variables: Any) -> str:
    subject, failure = script.subject, script.subject.result.failure
    return _TEMPLATES.get_template(name).render(
        script=script,
        subject=subject,
        status=subject.result.status,
        literals=script.literals,
        rule=get_spec_rule(failure) if failure else None,
        version=VERSION,
        leaks=leaks,
        may_lack_format=not script.scope.is_status_only
        and any(
            isinstance(statement, ApiCall) and statement.function == "clCreateImage"
            for statement in walk_statements(script.body)
        ),
        blames_gl=script.scope.has_failure(FailureCode.GL_ERROR),
        **variables,
    )


def _make_paragraph(heading: str, statements: Iterable[Statement]) -> Block:
    block = tuple(statements)
    return (Comment(heading, starts_paragraph=True), *block) if block else ()


def _has_copy(program: Program) -> bool:
    return any(isinstance(operation, Copy) for operation in program.operations)


def list_gl_readings(program: Program) -> list[Program]:
    """`program` is the first. A copy moves bytes in the channel order that the driver chose."""
    format = program.gl.contents.format if program.gl else None
    if not (format and program.shares_gl and _has_copy(program)):
        return [program]
    return [program, *(replace_gl_format(program, f) for f in list_allowed_formats(format)[1:])]


def build_script(subject: Subject) -> Script:
    program, literals = subject.build_program(), Literals()
    gauge = _get_gauge(subject, program)
    scope = make_scope(program, subject.result, "calls" if gauge else subject.detail)
    readings = list_other_readings(program)
    refusal = next((r.program for r in readings if r.note == "rect_refusal"), None)
    programs, note = [program], ""
    if program.gl:
        programs = list_gl_readings(program)
        programs = programs if subject.gl_reading is None else [programs[subject.gl_reading]]
        note = "the driver shares the GL object in another channel order"
    elif readings and not refusal:
        programs += [reading.program for reading in readings]
        note = NOTES[readings[0].note]
    # The readings of a listed array would be separate arrays, and their uses would not merge.
    listed_size = MAX_LISTED_SIZE if len(programs) == 1 or program.gl else 0
    bodies = dict.fromkeys(
        _write_body(subject, scope, reading, refusal, Contents(literals, listed_size))
        for reading in programs
    )
    body = remove_unused_variables(merge_readings(list(bodies)))
    if (scope.detail == "calls" or scope.excerpt) and not gauge:
        body = remove_unused_variables(tuple(remove_idle_calls(body, scope)))
    window = int(split_id(subject.result.id)[1].get("window", leaks.FIRST_WINDOW))
    is_only_wrong = subject.result.status == "wrong" and not gauge
    may_crash = scope.detail == "all" or not (scope.is_status_only or is_only_wrong)
    gl_format = program.gl.contents.format if program.gl else None
    is_unaligned = gl_format is not None and gl_format.size % _GL_ROW_ALIGNMENT != 0
    return Script(
        subject, scope, body, literals, len(bodies), note, gauge, window, may_crash, is_unaligned
    )


def _write_body(
    subject: Subject, scope: Scope, program: Program, refusal: Program | None, contents: Contents
) -> Block:
    def make_writer(reading: Program) -> BodyWriter:
        return BodyWriter(reading, subject.device, subject.make_oracle(reading), scope, contents)

    writer = make_writer(program)
    context = tuple(writer.create_context())
    if _get_gauge(subject, program):
        test = _write_leak_loop(writer, program)
    else:
        setup = (*writer.create_gl_object(), *_check_gl_format(subject, program, scope))
        test = _write_test(writer, setup, scope, make_writer(refusal) if refusal else None)
        if program.owns_objects and scope.includes_release(writer.steps):
            test += writer.write_steps(writer.steps.release)
        if subject.is_repeated:
            test = _repeat_test(writer, program, test)
    data = _make_paragraph("The initial and the expected bytes.", contents.define_arrays())
    return (*context, *data, *test)


def _write_test(
    writer: BodyWriter, setup: Block, scope: Scope, refusal_writer: BodyWriter | None
) -> Block:
    setup += writer.write_steps(writer.steps.setup)
    body = writer.write_steps(writer.steps.body)
    checks = _make_paragraph("The results.", writer.verify_results())
    if refusal_writer:
        body, checks = _allow_refusal(body, checks, refusal_writer), ()
    has_readback = any(isinstance(statement, ApiCall) for statement in walk_statements(checks))
    return (
        *_make_paragraph("The objects.", setup),
        *_make_paragraph("The calls under test.", body),
        *checks,
        *[_FINISH] * (has_readback and not scope.excerpt),
    )


def _repeat_test(writer: BodyWriter, program: Program, test: Block) -> Block:
    probes = (step for step in writer.steps.body if isinstance(step, InvertBytes))
    restorations = writer.write_steps(p for p in probes if p.name.startswith("fill_value"))
    size = sum(allocation.storage for allocation in program.allocations)
    round_count = max(min(MAX_ROUNDS, _ROUND_MEMORY // max(size, 1)), 1)
    loop = Loop("round", round_count, (RESTART_TIMEOUT, *test, *restorations))
    return _make_paragraph("A race may take several rounds to show.", [loop])


def _get_gauge(subject: Subject, program: Program) -> str | None:
    """The one that the program watches, if it is a loop that may leak."""
    failure = subject.result.failure
    if failure:
        return failure.subject if failure.code == FailureCode.LEAK else None
    return "heap memory" if program.kind == "leak" else None


def _write_leak_loop(writer: BodyWriter, program: Program) -> Block:
    steps = make_loop_steps(program, writer.steps)
    setup = writer.write_steps(steps.setup)
    loop = While("is_memory_unsettled()", writer.write_steps(steps.body))
    return (*setup, *_make_paragraph("Each iteration releases all that it creates.", [loop]))


def _check_gl_format(subject: Subject, program: Program, scope: Scope) -> Iterable[Statement]:
    gl = program.gl
    if not (gl and isinstance(gl.contents, Image) and program.shares_gl) or program.is_query:
        return ()
    if subject.gl_reading is not None:
        return gl_queries.check_shared_format(gl, (gl.contents.format,), are_others_allowed=True)
    formats = list_allowed_formats(gl.contents.format)
    if _has_copy(program) and gl.contents.format in (RGBA8, BGRA8):  # Each reading has one.
        return gl_queries.check_shared_format(gl, formats[:1])
    if len(formats) > 1 or scope.includes_check(FailureCode.GL_FORMAT):
        return gl_queries.check_shared_format(gl, formats)
    return ()


def _allow_refusal(body: Block, checks: Block, writer: BodyWriter) -> Block:
    """`writer` has the reading in which the rect command is refused, and changes nothing."""
    [refused] = [step for step in writer.steps.body if isinstance(step, RefusedCall)]
    index, call = next(
        (index, call)
        for index, call in enumerate(body)
        if isinstance(call, ApiCall) and call.function == refused.call.function
    )
    success = FailIf(
        "status && status != CL_INVALID_VALUE",
        f"{call.function}: expected CL_SUCCESS, actual %d",
        ("status",),
    )
    writer.write_steps(writer.steps.setup)
    unchanged = tuple(writer.verify_results())
    unchanged = (_FINISH, *unchanged) if unchanged else ()
    return (
        *body[:index],
        replace(call, is_checked=False),
        Comment("The specification is unclear on a rect whose last row or slice is cut short."),
        success,
        If("status == CL_SUCCESS", (*body[index + 1 :], *checks), unchanged),
    )
