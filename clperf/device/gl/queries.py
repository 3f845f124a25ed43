"""Queries of a shared object, made so that an unwritten value cannot pass."""

from ctypes import c_int, c_ssize_t, sizeof

from clperf.device.bindings import FUNCTIONS
from clperf.device.gl.objects import Store
from clperf.device.gl.sharing import get_shared_format
from clperf.lowering.constants import QUERY_CODES
from clperf.lowering.gl_queries import INFO_QUERIES, get_allowed_values
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import MismatchError

_UNWRITTEN = -0x5A5A5A5B


def _query_object(handle: int, parameter: str) -> tuple[str, int]:
    """The function that answers, and its answer."""
    if parameter in INFO_QUERIES:
        function, label, size = INFO_QUERIES[parameter]
        answer = (c_int if size == 4 else c_ssize_t)(_UNWRITTEN)
        FUNCTIONS[function](handle, QUERY_CODES[label], sizeof(answer), answer, None)
    else:
        function, answer = "clGetGLObjectInfo", c_int(_UNWRITTEN)
        outputs = (answer, None) if parameter == "object_type" else (None, answer)
        FUNCTIONS[function](handle, *outputs)
    return function, answer.value


def _get_allowed_answers(store: Store, parameter: str) -> range:
    minimum, value_count = get_allowed_values(store.spec, parameter)
    start = store.gl.resolve_argument(minimum, store.variables)
    assert start is not None
    return range(start, start + value_count if value_count else 1 << 40)


def verify_gl_query(store: Store, handle: int, parameter: str) -> None:
    if parameter == "format":
        assert store.spec.view.format
        get_shared_format(handle, store.spec.view.format)
        return
    function, actual = _query_object(handle, parameter)
    if actual == _UNWRITTEN:
        raise MismatchError(Failure(FailureCode.GL_QUERY_UNWRITTEN, function, subject=parameter))
    if actual not in (allowed := _get_allowed_answers(store, parameter)):
        expected = f"at least {allowed.start}" if parameter == "row_pitch" else allowed.start
        failure = Failure(FailureCode.GL_QUERY_VALUE, function, subject=parameter)
        raise MismatchError(failure, f"{actual}, not {expected}")
