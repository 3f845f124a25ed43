"""The step executor and the signature table, on native functions that need no driver."""

import ctypes
import re
import sys
import threading
import time
from pathlib import Path

import pytest
from support import require_dependency

import clperf
from clperf._ext.executor import Executor, Function
from clperf.lowering.constants import get_status_name
from clperf.lowering.lower import lower_program
from clperf.lowering.signatures import SIGNATURES
from clperf.lowering.steps import (
    Call,
    CopyBox,
    HandleArray,
    Output,
    RunHostLoop,
    Timestamp,
    Variable,
)
from clperf.model.ids import split_id
from clperf.suites import SUITES

LIBC = ctypes.CDLL(None)
HEADERS = Path("/usr/include/CL")


def bind_function(name, native):
    """`native` under the prototype of the OpenCL function `name`."""
    address = ctypes.cast(native, ctypes.c_void_p).value
    return Function(name, SIGNATURES[name], address, lambda *fields: RuntimeError(fields))


def test_a_later_call_receives_what_an_earlier_one_wrote():
    received = []

    @ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_uint32, ctypes.POINTER(ctypes.c_size_t))
    def swap_values(count, values):
        received.append(values[:count])
        values[0] = 1 << 40
        return 0

    function, executor, variables = (
        bind_function("clWaitForEvents", swap_values),
        Executor(),
        {"handle": 7},
    )
    executor.append_call(function, (1, Output("event", 3)), None, variables)
    executor.append_call(function, (2, HandleArray(("handle", "event"))), None, variables)
    executor.run()
    assert received == [[3], [7, 1 << 40]]


def test_a_failing_call_stops_the_run_and_names_its_status():
    function, executor = bind_function("clFinish", LIBC.labs), Executor()
    for offset in (0, 5, 0):
        executor.append_call(function, (Variable("queue", offset),), None, {"queue": 0})
    with pytest.raises(RuntimeError, match=r"\('clFinish', 5\)"):
        executor.run()
    assert executor.completed_count == 1
    with pytest.raises(TypeError, match="takes 1 arguments"):
        executor.append_call(function, (), None, {})


def test_the_steps_between_two_timestamps_run_while_another_thread_holds_the_gil():
    executor, hold_gil = Executor(), ctypes.PyDLL(None).usleep
    start = executor.append_timestamp()
    for _ in range(100):
        executor.append_call(bind_function("clFinish", LIBC.usleep), (10,), None, {})
    end = executor.append_timestamp()
    interval = sys.getswitchinterval()
    thread = threading.Thread(target=executor.run)
    try:
        sys.setswitchinterval(1000)  # So the thread yields the GIL only inside `run`.
        thread.start()
        while executor.completed_count < len(executor):
            hold_gil(1000)
        released = time.perf_counter_ns()
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert executor.get_time(start) + 100 * 10_000 <= executor.get_time(end) <= released


def test_no_timed_case_has_a_step_that_needs_python():
    for case in clperf.list_cases(profile="full"):
        name, row = split_id(case)
        body = lower_program(
            SUITES[name].build(SUITES[name].parse_row(row)), False, timed=True
        ).body
        span = body[[type(step) for step in body].index(Timestamp) : body.index(Timestamp(None))]
        assert {type(step) for step in span} <= {Call, Timestamp, CopyBox, RunHostLoop}, case
        assert "clSetKernelArg" not in [step.function for step in span if isinstance(step, Call)]


def read_headers():
    require_dependency((HEADERS / "cl.h").exists(), "the OpenCL headers")
    text = "".join((HEADERS / name).read_text() for name in ("cl.h", "cl_gl.h", "cl_ext.h"))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def get_type_letter(declaration):
    if "*" in declaration or "[" in declaration:
        return "p"
    c_type = declaration.split()[-2]
    if c_type.endswith(("_flags", "_properties")):
        return "f"
    if re.fullmatch(r"cl_(u?int|GL\w+|\w+_info|\w+_type)", c_type):
        return "u"
    return {"size_t": "z", "cl_bool": "b"}.get(c_type, "p")


def test_the_signatures_are_those_of_the_headers():
    headers = re.sub(r"\(CL_CALLBACK \* *(\w+)\)\([^)]*\)", r"*\1", read_headers())
    for name, signature in SIGNATURES.items():
        if name.startswith("cl"):
            parameters = re.search(rf"CL_API_CALL\s+{name}\(([^)]*)\)", headers)[1].split(",")
            expected = "".join(map(get_type_letter, parameters))
            if name.startswith("clCommand") and "properties" not in parameters[2]:
                expected = f"p{expected}"  # The headers are older than revision 0.9.5.
            assert signature.types + "p" * (signature.result == "e") == expected, name


def test_the_status_names_are_those_of_the_headers():
    codes = {
        int(code): name for name, code in re.findall(r"#define (CL_\w+) +(-\d+)\s", read_headers())
    }
    errors = {
        code: name for code, name in codes.items() if -72 <= code < -3 or code in (-1000, -1001)
    }
    assert {code: get_status_name(code) for code in errors} == errors
    assert len(errors) > 50
