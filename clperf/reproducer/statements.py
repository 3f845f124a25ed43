"""The statements of a standalone program, which the C and the Python emitter both print.

An expression is text in a subset of C that is also Python once `&&`, `||`, `!`, NULL, casts and
indexing are translated. An address is a `BYTES` pointer in C and an integer in Python.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

BYTES = "unsigned char *"
COUNTER = "atomic_int"  # Of a callback's calls. It must outlive its function.
STRING_LITERAL = re.compile(r'("(?:[^"\\]|\\.)*")')


class Array(Struct, frozen=True):
    """A pointer to these items. C spells it as a `struct_type` if there is one."""

    item_type: str
    items: tuple[str, ...]
    struct_type: str | None = None


class ImageDescription(Struct, frozen=True):
    fields: tuple[tuple[str, str], ...]  # Those that are not zero, with their names.


class Output(Struct, frozen=True):
    """A pointer to a variable that the call writes."""

    type: str
    name: str
    initial: int = 0


Argument = str | Array | ImageDescription | Output


class Comment(Struct, frozen=True):
    text: str
    starts_paragraph: bool = False


class ApiCall(Struct, frozen=True):
    """Of OpenCL or GL. It must succeed if `is_checked`; otherwise it sets `status`."""

    function: str
    arguments: tuple[Argument, ...]
    result: str | None = None
    result_type: str = "cl_mem"
    is_checked: bool = True


class Assign(Struct, frozen=True):
    type: str
    name: str
    value: str


class Evaluate(Struct, frozen=True):
    expression: str


class FailIf(Struct, frozen=True):
    """Ends the program with a printf message: as failed, or as unable to run."""

    condition: str
    message: str
    values: tuple[str, ...] = ()
    outcome: Literal["fail", "skip"] = "fail"


class Loop(Struct, frozen=True):
    variable: str
    count: int
    body: "Block"


class While(Struct, frozen=True):
    condition: str
    body: "Block"


class If(Struct, frozen=True):
    condition: str
    body: "Block"
    otherwise: "Block" = ()


class Threads(Struct, frozen=True):
    """Runs the bodies concurrently, and joins them."""

    bodies: tuple["Block", ...]


Statement = Comment | ApiCall | Assign | Evaluate | FailIf | Loop | While | If | Threads
Block = tuple[Statement, ...]
Statements = Iterator[Statement]


def call_helper(name: str, *arguments: object) -> Evaluate:
    """Of libc, or of a function that both templates define."""
    return Evaluate(format_call(name, *arguments))


def call_gl(name: str, *arguments: object) -> ApiCall:
    return ApiCall(
        f"gl{name}", tuple(a if isinstance(a, (Output, Array)) else str(a) for a in arguments)
    )


def format_call(name: str, *arguments: object) -> str:
    return f"{name}({', '.join(map(str, arguments))})"


def format_sum(first: str, offset: int, *terms: str) -> str:
    constant = f" {'+' if offset > 0 else '-'} {abs(offset)}" if offset else ""
    text = first + constant + "".join(f" + {term}" for term in terms)
    return text if first else text.removeprefix(" + ").replace(" - ", "-", 1) or "0"


def format_byte(address: str) -> str:
    """The byte at an address that `format_sum` has formatted."""
    pointer, _, offset = address.partition(" ")
    return f"{pointer}[{re.sub(r'^- ', '-', offset.removeprefix('+ ')) or 0}]"


def walk_statements(block: Iterable[Statement]) -> Statements:
    for statement in block:
        yield statement
        match statement:
            case Loop() | While():
                yield from walk_statements(statement.body)
            case If():
                yield from walk_statements((*statement.body, *statement.otherwise))
            case Threads():
                yield from walk_statements(item for body in statement.bodies for item in body)


def list_variables(block: Iterable[Statement]) -> dict[str, str]:
    """The type of each variable that the statements assign."""
    types = {}
    for statement in walk_statements(block):
        if isinstance(statement, Assign):
            types[statement.name] = statement.type
        elif isinstance(statement, ApiCall):
            types |= {a.name: a.type for a in statement.arguments if isinstance(a, Output)}
            if statement.result:
                types[statement.result] = statement.result_type
    return types


def list_identifiers(text: str) -> list[str]:
    """Those outside string literals."""
    return re.findall(r"\b[A-Za-z_]\w*", STRING_LITERAL.sub("", text))
