"""The statements of a query, made so that a value that is never written cannot pass."""

from clperf.lowering.constants import get_status_name
from clperf.lowering.queries import AMPLE_CAPACITY, UNWRITTEN_BYTE, UNWRITTEN_SIZE
from clperf.lowering.steps import QueryImage, Variable
from clperf.model.failure_codes import FailureCode
from clperf.reproducer import symbols
from clperf.reproducer.scope import Scope
from clperf.reproducer.statements import (
    BYTES,
    ApiCall,
    Assign,
    FailIf,
    Output,
    Statements,
    call_helper,
    format_sum,
)

UNWRITTEN = int.from_bytes(bytes([UNWRITTEN_BYTE]) * 8)


def check_statuses(call: ApiCall, statuses: tuple[str, ...]) -> Statements:
    """`call` is unchecked."""
    yield call
    yield FailIf(
        " && ".join(f"status != {name}" for name in statuses),
        f"{call.function}: expected {' or '.join(statuses)}, actual %d",
        ("status",),
    )


def make_query_output(size: int, name: str = "value") -> Output:
    return Output("cl_uint" if size == 4 else "size_t", name, UNWRITTEN % (1 << 8 * size))


def check_image_query(query: QueryImage, scope: Scope) -> Statements:
    image = query.handle.name if query.handle else "NULL"
    parameter = query.label if query.label in symbols.VALUES else f"{query.code:#x}"

    def make_call(capacity: int, value: str | Output, size: str | Output) -> ApiCall:
        arguments = image, parameter, str(capacity), value, size
        return ApiCall("clGetImageInfo", arguments, is_checked=not query.status)

    if query.status:
        yield from check_statuses(
            make_call(query.size, make_query_output(8), "NULL"), (get_status_name(query.status),)
        )
        return
    base = "0x%zx" if query.label in ("CL_IMAGE_FORMAT", "CL_IMAGE_BUFFER") else "%zu"
    if isinstance(query.answer, Variable):
        expected = f"(size_t){query.answer.name}"
    else:
        expected = f"{query.answer:#x}" if "x" in base else str(query.answer)
    message = f"{parameter}: expected {expected.removeprefix('(size_t)')}, actual {base}"
    codes = FailureCode.QUERY_SIZE, FailureCode.QUERY_OVERRUN, FailureCode.QUERY_ERROR
    if not scope.includes_check(*codes):
        yield make_call(query.size, make_query_output(query.size), "NULL")
        yield FailIf(f"value != {expected}", message, ("(size_t)value",))
        return
    yield Assign(BYTES, "answer", f"calloc(1, {2 * AMPLE_CAPACITY})")
    for capacity in (query.size, AMPLE_CAPACITY, 0):
        if capacity:
            yield call_helper("memset", "answer", hex(UNWRITTEN_BYTE), 2 * AMPLE_CAPACITY)
        yield make_call(
            capacity, "answer" if capacity else "NULL", Output("size_t", "size", UNWRITTEN_SIZE)
        )
        yield FailIf(
            f"size != {query.size}",
            f"param_value_size_ret: expected {query.size}, actual %zu",
            ("size",),
        )
        if capacity:
            actual = f"load_integer(answer, {query.size})"
            yield FailIf(f"{actual} != {expected}", message, (actual,))
            yield FailIf(
                f"load_integer({format_sum('answer', capacity)}, 8) != {UNWRITTEN:#x}",
                "param_value was written past param_value_size",
            )
