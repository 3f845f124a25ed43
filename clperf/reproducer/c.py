"""Prints a script as a C program that needs only CL/cl.h and -lOpenCL."""

import math
import re
import struct
from collections.abc import Iterator

from clperf.lowering.signatures import SIGNATURES
from clperf.model.failure_codes import FailureCode
from clperf.reproducer import symbols
from clperf.reproducer.layout import INDENT, WIDTH, wrap_line
from clperf.reproducer.script import RESTART_TIMEOUT, Subject, build_script, render_template
from clperf.reproducer.statements import (
    COUNTER,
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
_NEWER_THAN_1_2 = re.compile(r"SVM|CommandBuffer|^CL_(s|ABGR|DEPTH|UNORM_INT_101010_2)")
_PARAMETER_TYPES = {"z": "size_t", "u": "cl_uint", "b": "cl_bool", "f": "cl_bitfield"}


def format_string(text: str) -> str:
    """A literal of printable ASCII, with no trigraph, whatever the text."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(characters)}"'


def list_libraries(source: str) -> list[str]:
    """The linker's options for a program of `write_c_program`, apart from -lOpenCL."""
    options = {"pthread.h": ["-pthread"], "EGL/egl.h": ["-lEGL", "-lOpenGL"]}
    return [option for h in options if f"\n#include <{h}>" in source for option in options[h]]


def _format_declaration(type_name: str, *names: str) -> str:
    base = type_name.rstrip(" *")
    return f"{base} {', '.join('*' * type_name.endswith('*') + name for name in names)}"


def _format_argument(argument: Argument) -> str:
    match argument:
        case Array(item_type, (item,)) if (
            item_type != "const void *" and item.islower() and item.isidentifier()
        ):
            return f"&{item}"
        case Array(item_type, items, struct_type):
            head = f"&({struct_type})" if struct_type else f"({item_type}[])"
            return f"{head}{{{', '.join(items)}}}"
        case ImageDescription(fields):
            return f"&(cl_image_desc){{{', '.join(f'.{n} = {value}' for n, value in fields)}}}"
        case Output(name=name):
            return f"&{name}"
    assert isinstance(argument, str)
    return argument


def _format_prototype(function: str) -> str:
    """A pointer to an extension function. Installed headers may lack it, or have an older one."""
    signature = SIGNATURES[function]
    types = [_PARAMETER_TYPES.get(kind, "const void *") for kind in signature.types]
    result = "void *" if signature.result == "e" else "cl_int "
    types += ["cl_int *"] * (signature.result == "e")
    return "\n".join(wrap_line(f"static {result}(CL_API_CALL *{function})({', '.join(types)});", 0))


def _format_array(declaration: str, items: list[str]) -> str:
    line = f"static {declaration} = {{{', '.join(items)}}};"
    if len(line) <= WIDTH:
        return line
    if not declaration.startswith("unsigned char"):
        return "\n".join(wrap_line(line, 0))
    rows = (", ".join(items[start : start + 16]) for start in range(0, len(items), 16))
    return f"static {declaration} = {{\n" + ",\n".join(INDENT + row for row in rows) + "};"


class _Printer:
    def __init__(self, body: Block, is_static: bool, has_timeout: bool) -> None:
        """With `is_static`, every variable has file scope."""
        self.thread_functions: list[str] = []
        self._has_timeout = has_timeout
        self._variables = list_variables(body)
        assigned = {s.name for s in walk_statements(body) if isinstance(s, Assign)}
        self._inline = set() if is_static else assigned - set(list_variables(_list_calls(body)))

    def declare_variables(self, has_file_scope: bool) -> list[str]:
        names: dict[str, list[str]] = {}
        for name, type_name in self._variables.items():
            if name not in self._inline:
                is_output = type_name == "cl_event" and not has_file_scope
                names.setdefault(type_name, []).append(name + " = NULL" * is_output)
        lines = []
        for type_name, group in names.items():
            # A callback may come after its function has returned.
            prefix = "static " * (has_file_scope or type_name == COUNTER)
            text = f"{prefix}{_format_declaration(type_name, *group)};"
            lines += wrap_line(text, 0 if has_file_scope else 1)
        return lines

    def format_block(self, block: Block, level: int, declared: frozenset[str]) -> Lines:
        statements = (item for item in block if self._has_timeout or item != RESTART_TIMEOUT)
        for position, statement in enumerate(statements):
            if isinstance(statement, Comment):
                yield from [""] * (statement.starts_paragraph and (position > 0 or level == 1))
                yield f"{INDENT * level}/* {statement.text} */"
            elif isinstance(statement, Assign):
                name = statement.name
                is_new = name in self._inline and name not in declared
                declared |= {name}
                target = _format_declaration(statement.type, name) if is_new else name
                yield from wrap_line(f"{target} = {statement.value};", level)
            else:
                yield from self._format_statement(statement, level, declared)

    def _format_statement(
        self, statement: Statement, level: int, declared: frozenset[str]
    ) -> Lines:
        match statement:
            case ApiCall():
                for output in statement.arguments:
                    # A counter in a loop starts again.
                    if isinstance(output, Output) and (
                        output.initial or (output.type == COUNTER and level > 1)
                    ):
                        yield f"{INDENT * level}{output.name} = {output.initial:#x};"
                yield from wrap_line(f"{_format_checked_call(statement)};", level)
            case Evaluate(expression):
                yield from wrap_line(f"{expression};", level)
            case FailIf(condition, message, values, outcome):
                arguments = ", ".join((f'"{message}\\n"', *values))
                yield from wrap_line(f"if ({condition})", level)
                yield from wrap_line(f"{outcome.upper()}({arguments});", level + 1)
            case Loop(variable, count, body):
                head = f"for (size_t {variable} = 0; {variable} < {count}; {variable}++)"
                yield from self._format_compound(head, body, level, declared)
            case While(condition, body):
                yield from self._format_compound(f"while ({condition})", body, level, declared)
            case If(condition, body, ()):
                yield from self._format_compound(f"if ({condition})", body, level, declared)
            case If(condition, body, otherwise):
                yield from wrap_line(f"if ({condition}) {{", level)
                yield from self.format_block(body, level + 1, declared)
                yield f"{INDENT * level}}} else {{"
                yield from self.format_block(otherwise, level + 1, declared)
                yield f"{INDENT * level}}}"
            case Threads(bodies):
                names = [self._define_thread(body) for body in bodies]
                functions = f"(thread_function *[]){{{', '.join(names)}}}"
                yield from wrap_line(f"run_threads({len(names)}, {functions});", level)

    def _format_compound(
        self, head: str, body: Block, level: int, declared: frozenset[str]
    ) -> Lines:
        lines = list(self.format_block(body, level + 1, declared))
        is_simple = len(body) == 1 and (
            isinstance(body[0], (Evaluate, Loop))
            or (isinstance(body[0], ApiCall) and len(lines) == 1)
        )
        yield from wrap_line(head if is_simple else f"{head} {{", level)
        yield from lines
        yield from [f"{INDENT * level}}}"] * (not is_simple)

    def _define_thread(self, body: Block) -> str:
        name = f"run_thread{len(self.thread_functions) + 1}"
        lines = "".join(f"{line}\n" for line in self.format_block(body, 1, frozenset()))
        status = f"{INDENT}cl_int status;\n" * bool(re.search(r"CHECK|\bstatus\b", lines))
        self.thread_functions.append(
            f"static void *{name}(void *start) {{\n{status}"
            f"{INDENT}pthread_barrier_wait(start);\n{lines}{INDENT}return NULL;\n}}"
        )
        return name


def _list_calls(body: Block) -> list[Statement]:
    return [statement for statement in walk_statements(body) if isinstance(statement, ApiCall)]


def _get_result_kind(call: ApiCall) -> str:
    return SIGNATURES[call.function].result if call.function in SIGNATURES else "v"


def format_api_call(call: ApiCall) -> str:
    errcode = ["&status"] * (_get_result_kind(call) == "e")
    return format_call(call.function, *map(_format_argument, call.arguments), *errcode)


def _format_checked_call(call: ApiCall) -> str:
    kind, text = _get_result_kind(call), format_api_call(call)
    text = f"{call.result} = {text}" if call.result else text
    if call.function.startswith("gl"):
        return f"CHECK_GL({text})"
    if kind == "s":
        return f"CHECK({text})" if call.is_checked else f"status = {text}"
    return f"CHECK_ERRCODE({text})" if kind == "e" and call.is_checked else text


def write_c_program(subject: Subject) -> str:
    script = build_script(subject)
    literals, scope = script.literals, script.scope
    has_threads = any(isinstance(statement, Threads) for statement in walk_statements(script.body))
    is_static = has_threads or script.reading_count > 1
    printer = _Printer(script.body, is_static, script.may_crash)
    body = "\n".join(printer.format_block(script.body, 1, frozenset()))
    code = "\n".join((body, *printer.thread_functions))
    names = dict.fromkeys(list_identifiers(code))
    arrays = {
        **{
            f"unsigned char {name}[]": [f"{byte:#04x}" for byte in data]
            for name, data in literals.arrays.items()
        },
        **{
            f"const cl_ulong {name}[]": [f"{word:#x}" for (word,) in struct.iter_unpack("Q", data)]
            for name, data in literals.specials.items()
        },
        **{
            f"const int {name}[]": [*map(repr, fields), "0", "0"]
            for name, fields in literals.formats.items()
        },
    }
    return render_template(
        "program.c.jinja",
        script,
        body=body,
        names=names,
        declarations=printer.declare_variables(is_static),
        is_static=is_static,
        thread_functions=printer.thread_functions,
        arrays=[
            _format_array(declaration, items)
            for declaration, items in arrays.items()
            if list_identifiers(declaration)[-1] in names
        ],
        constants={
            name: hex(symbols.VALUES[name])
            for name in names
            if name in symbols.VALUES and not symbols.is_in_every_header(name)
        },
        extensions={
            name: _format_prototype(name)
            for name in names
            if name in SIGNATURES and SIGNATURES[name].is_extension
        },
        needs_new_header=any(map(_NEWER_THAN_1_2.search, names)),
        handles_signals=script.may_crash,
        checks_null=scope.has_failure(FailureCode.NULL_RESULT),
        timeout=min(math.ceil(subject.timeout), 2**31 - 1),
        string=format_string,
    )
