"""Prints a script as a Python program that needs only NumPy and PyOpenCL."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from clperf.lowering.signatures import SIGNATURES
from clperf.reproducer import symbols
from clperf.reproducer.arguments import IMAGE_DESCRIPTION_FIELDS
from clperf.reproducer.layout import INDENT, wrap_line
from clperf.reproducer.script import Subject, build_script, render_template
from clperf.reproducer.statements import (
    COUNTER,
    STRING_LITERAL,
    ApiCall,
    Argument,
    Array,
    Assign,
    Block,
    Comment,
    Evaluate,
    FailIf,
    If,
    ImageDescription,
    Loop,
    Output,
    Statement,
    Threads,
    While,
    format_call,
    list_identifiers,
    list_variables,
    walk_statements,
)

Lines = Iterator[str]
_OPERATORS = {"&&": "and", "||": "or", "!": "not ", "NULL": "None", "(size_t)": ""}
_TOKEN = re.compile(
    rf"{STRING_LITERAL.pattern}|(?P<pointer>\w+)\[(?P<index>[^]]+)\]"
    r"|sizeof\(\w+\)|\(size_t\)|&&|\|\||!(?!=)|\w+"
)
# Any other type is a pointer or a handle.
_CTYPES = {
    "size_t": "c_size_t",
    "cl_uchar": "c_uint8",
    "const char *": "c_char_p",
    **dict.fromkeys(("cl_uint", "GLuint"), "c_uint"),
    **dict.fromkeys(("cl_int", "GLint", COUNTER), "c_int"),
}


def _get_ctype(type_name: str) -> str:
    return _CTYPES.get(type_name, "c_void_p")


def _format_bytes(name: str, data: bytes) -> list[str]:
    text = data.hex(" ", -4)
    rows = [f'"{text[start : start + 72].strip()}"' for start in range(0, len(text), 72)]
    if len(rows) == 1:
        return [f"{INDENT}{name} = make_bytes({rows[0]})"]
    return [f"{INDENT}{name} = make_bytes(", *(2 * INDENT + row for row in rows), f"{INDENT})"]


class _Printer:
    def __init__(self, body: Block) -> None:
        calls = (statement for statement in walk_statements(body) if isinstance(statement, ApiCall))
        # These are ctypes objects, and any other variable is an integer.
        self._outputs = {a.name for c in calls for a in c.arguments if isinstance(a, Output)}
        self._thread_count = 0

    def _translate_expression(self, expression: str) -> str:
        def translate_token(match: re.Match[str]) -> str:
            token = match[0]
            if match["index"]:
                index = self._translate_expression(match["index"])
                return f"view_bytes({match['pointer']} + {index}, 1)[0]"
            if token.startswith("sizeof"):
                return f"sizeof({_get_ctype(token[7:-1])})"
            return f"{token}.value" if token in self._outputs else _OPERATORS.get(token, token)

        return _TOKEN.sub(translate_token, expression)

    def _format_argument(self, argument: Argument) -> str:
        match argument:
            case Array(item_type, items):
                return format_call(
                    "make_array", _get_ctype(item_type), *map(self._translate_expression, items)
                )
            case ImageDescription(fields):
                return f"byref(ImageDesc({', '.join(f'{n}={value}' for n, value in fields)}))"
            case Output(name=name):
                return f"byref({name})"
        return self._translate_expression(argument)

    def _format_call(self, call: ApiCall) -> str:
        arguments = [self._format_argument(argument) for argument in call.arguments]
        head = "call_gl" if call.function.startswith("gl") else "call_function"
        targets = [call.result] if call.result else []
        if signature := SIGNATURES.get(call.function):
            parameters = list(zip(signature.names, arguments, strict=True))
            if signature.is_command and call.is_checked:  # The helper counts the wait list.
                head = "enqueue_command"
                parameters[-3:] = [pair for pair in parameters[-2:] if pair[1] != "None"]
            arguments[1:] = [f"{name}={value}" for name, value in parameters[1:]]
        if not call.is_checked:
            head, targets = "try_function", ["status", call.result or "_"]
        text = format_call(head, f'"{call.function}"', *arguments)
        return f"{', '.join(targets)} = {text}" if targets else text

    def format_block(self, block: Iterable[Statement], level: int) -> Lines:
        for statement in block:
            yield from self._format_statement(statement, level)

    def _format_statement(self, statement: Statement, level: int) -> Lines:
        indent, translate = INDENT * level, self._translate_expression
        match statement:
            case Comment(text, starts_paragraph):
                yield from [""] * starts_paragraph
                yield f"{indent}# {text}"
            case ApiCall():
                for output in statement.arguments:
                    if isinstance(output, Output) and output.type == COUNTER:
                        yield f"{indent}{output.name}.value = 0"
                    elif isinstance(output, Output):
                        initial = f"{output.initial:#x}" if output.initial else ""
                        yield f"{indent}{output.name} = {_get_ctype(output.type)}({initial})"
                yield from wrap_line(self._format_call(statement), level, 1)
            case Assign(_, name, value):
                yield from wrap_line(f"{name} = {translate(value)}", level, 1)
            case Evaluate(expression):
                yield from wrap_line(translate(expression), level, 1)
            case FailIf(condition, message, values, outcome):
                text = '"' + re.sub("%[zt]", "%", message).replace("%u", "%d") + '"'
                yield from wrap_line(f"if {translate(condition)}:", level, 1)
                arguments = ", ".join((text, *map(translate, values)))
                yield from wrap_line(f"{outcome}({arguments})", level + 1, 1)
            case Loop(variable, count, body):
                yield f"{indent}for {variable} in range({count}):"
                yield from self.format_block(body, level + 1)
            case While(condition, body):
                yield f"{indent}while {translate(condition)}:"
                yield from self.format_block(body, level + 1)
            case If(condition, body, otherwise):
                yield from wrap_line(f"if {translate(condition)}:", level, 1)
                yield from self._format_suite(body, level + 1)
                if otherwise:
                    yield f"{indent}else:"
                    yield from self._format_suite(otherwise, level + 1)
            case Threads(bodies):
                names = []
                for body in bodies:
                    self._thread_count += 1
                    names.append(f"run_thread{self._thread_count}")
                    yield from ("", f"{indent}def {names[-1]}():")
                    yield from _format_globals(body, level + 1)
                    yield from self._format_suite(body, level + 1)
                yield from ("", f"{indent}run_threads({', '.join(names)})")

    def _format_suite(self, block: Block, level: int) -> Lines:
        yield from self.format_block(block, level)
        if all(isinstance(statement, Comment) for statement in block):
            yield f"{INDENT * level}pass"


def _format_globals(block: Block, level: int) -> Lines:
    """Threads share their variables."""
    for row in textwrap.wrap(", ".join(list_variables(block)), 80):
        yield f"{INDENT * level}global {row.rstrip(',')}"


def write_python_program(subject: Subject) -> str:
    script = build_script(subject)
    literals, lines = script.literals, list(_Printer(script.body).format_block(script.body, 1))
    names = dict.fromkeys(list_identifiers("\n".join(lines)))
    arrays = [
        line
        for name, data in (literals.arrays | literals.specials).items()
        if name in names
        for line in _format_bytes(name, data)
    ]
    declarations = _format_globals(script.body, 1) if "run_threads" in names else ()
    functions = [
        statement.function
        for statement in walk_statements(script.body)
        if isinstance(statement, ApiCall) and statement.function in SIGNATURES
    ]
    return render_template(
        "program.py.jinja",
        script,
        body="\n".join((*declarations, *arrays, *lines)),
        names=names,
        constants={name: symbols.VALUES[name] for name in names if name in symbols.VALUES},
        gl_constants=", ".join(name for name in names if name.startswith("GL_")),
        result_kinds={
            kind: sorted({name for name in functions if SIGNATURES[name].result == kind})
            for kind in "erv"
        },
        functions=functions,
        counters=[name for name, kind in list_variables(script.body).items() if kind == COUNTER],
        has_extensions=any(SIGNATURES[name].is_extension for name in functions),
        description=IMAGE_DESCRIPTION_FIELDS,
        # Text from a driver is emitted as a string literal, and never as a comment.
        string=ascii,
        reason=textwrap.wrap(subject.result.reason or "", 88, drop_whitespace=False),
    )
