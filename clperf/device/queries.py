"""clGetImageInfo, called so that an answer that is never written cannot pass."""

from clperf._ext.executor import Slot
from clperf.device.bindings import FUNCTIONS
from clperf.lowering.constants import IMAGE_QUERY_CODES, get_status_name
from clperf.lowering.queries import AMPLE_CAPACITY, UNWRITTEN_BYTE, UNWRITTEN_SIZE
from clperf.lowering.steps import QueryImage
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.failures import ApiError, MismatchError

_FUNCTION = "clGetImageInfo"
_UNWRITTEN = bytes([UNWRITTEN_BYTE]) * AMPLE_CAPACITY


def _query_image(handle: int, code: int, capacity: int) -> tuple[int, bytearray, int]:
    """The status, the whole output area, and the size that the driver reports."""
    answer, size = bytearray(_UNWRITTEN), Slot(UNWRITTEN_SIZE)
    output = answer if capacity else None
    return FUNCTIONS[_FUNCTION].get_status(handle, code, capacity, output, size), answer, size.value


def get_image_info(handle: int, parameter: str) -> int:
    answer = Slot()
    FUNCTIONS[_FUNCTION](handle, IMAGE_QUERY_CODES[parameter], 8, answer, None)
    return answer.value


def verify_image_query(query: QueryImage, handle: int, expected: int) -> None:
    def make_error(code: FailureCode, detail: str = "") -> MismatchError:
        return MismatchError(Failure(code, _FUNCTION, subject=query.label), detail)

    if query.status:
        if (status := _query_image(handle, query.code, query.size)[0]) != query.status:
            names = get_status_name(status), get_status_name(query.status)
            raise MismatchError(Failure(FailureCode.WRONG_STATUS, _FUNCTION, *names))
        return
    for capacity in (query.size, AMPLE_CAPACITY, 0):  # Exact, ample, and the size alone.
        status, answer, size = _query_image(handle, query.code, capacity)
        if status:
            error = get_status_name(status)
            raise ApiError(Failure(FailureCode.QUERY_ERROR, _FUNCTION, error, query.label))
        if size != query.size:
            raise make_error(FailureCode.QUERY_SIZE, f"{size} bytes, not {query.size}")
        if capacity and answer == _UNWRITTEN:
            raise make_error(FailureCode.QUERY_UNWRITTEN)
        if capacity and (actual := int.from_bytes(answer[:size], "little")) != expected:
            raise make_error(FailureCode.QUERY_VALUE, f"{actual}, not {expected}")
        if answer[capacity:] != _UNWRITTEN[capacity:]:
            raise make_error(FailureCode.QUERY_OVERRUN)
