"""Removes the statements that have no part in a fault."""

from collections.abc import Iterator

from msgspec.structs import replace

from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import (
    ApiCall,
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
    Statements,
    Threads,
    While,
    list_identifiers,
    walk_statements,
)

_WAITS = ("clFlush", "clFinish")


def _list_expressions(statement: Statement) -> Iterator[str]:
    match statement:
        case ApiCall():
            for argument in statement.arguments:
                if isinstance(argument, ImageDescription):
                    yield from (value for _, value in argument.fields)
                elif not isinstance(argument, Output):
                    yield from argument.items if isinstance(argument, Array) else [argument]
        case Assign(value=text) | Evaluate(text) | If(text) | While(text):
            yield text
        case FailIf():
            yield from (statement.condition, *statement.values)


def remove_unused_variables(block: Block) -> Block:
    """A compiler warns of them. The call that creates one stays, unless it creates a queue."""
    expressions = (text for item in walk_statements(block) for text in _list_expressions(item))
    used = {None, *list_identifiers(" ".join(expressions))}

    def filter_block(statements: Block) -> Statements:
        for statement in statements:
            match statement:
                case Assign() if statement.name not in used:
                    pass
                case ApiCall() if statement.result not in used:
                    if statement.result_type != "cl_command_queue":
                        yield replace(statement, result=None)
                case Loop() | While():
                    yield replace(statement, body=tuple(filter_block(statement.body)))
                case If(condition, body, otherwise):
                    if branch := tuple(filter_block(body)):
                        yield If(condition, branch, tuple(filter_block(otherwise)))
                    elif branch := tuple(filter_block(otherwise)):
                        yield If(f"!({condition})", branch)
                case Threads(bodies):
                    yield Threads(tuple(tuple(filter_block(body)) for body in bodies))
                case _:
                    yield statement

    filtered = tuple(filter_block(block))
    return block if filtered == block else remove_unused_variables(filtered)


def remove_idle_calls(block: Block, scope: Scope) -> Statements:
    """Objects that nothing uses, and flushes with nothing to flush. A wrong status also needs no
    pauses and no headings."""
    has_commands, previous = False, None
    failed_function = scope.failure and scope.failure.function
    for statement in block:
        match statement:
            case ApiCall(function) if function == failed_function:
                pass
            case ApiCall("clCreateBuffer" | "clCreateImage", result=None, is_checked=True):
                continue
            case ApiCall(function) if function in _WAITS:
                if not has_commands or statement == previous:
                    continue
            case Comment(starts_paragraph=True) if scope.is_status_only:
                continue
            case Evaluate(text) if scope.is_status_only and text.startswith("usleep"):
                continue
        calls = (item for item in walk_statements([statement]) if isinstance(item, ApiCall))
        has_commands |= any("Enqueue" in call.function for call in calls)
        yield (previous := statement)
