from collections.abc import Buffer, Callable
from typing import Any, final

from clperf.lowering.signatures import Signature
from clperf.lowering.steps import Argument

NULL_RESULT: int
NULL_EVENT: int
PROTOTYPES: tuple[str, ...]
COUNT_CALLBACK_ADDRESS: int

def set_call_record(memory: Buffer) -> None: ...
def get_static_storage() -> Buffer: ...

@final
class Slot:
    value: int
    def __init__(self, value: int = 0) -> None: ...

@final
class Function:
    def __init__(
        self,
        name: str,
        signature: Signature,
        address: int,
        make_error: Callable[[str, int], Exception],
        error_address: int = 0,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    def __call__(self, *arguments: int | Buffer | Slot | None) -> int: ...
    def get_status(self, *arguments: int | Buffer | Slot | None) -> int: ...

@final
class Executor:
    @property
    def completed_count(self) -> int: ...
    def __len__(self) -> int: ...
    def append_call(
        self,
        function: Function,
        arguments: tuple[Argument, ...],
        result: str | None,
        variables: dict[str, Any],
    ) -> None: ...
    def append_timestamp(self) -> int: ...
    def append_callback(self, callback: Callable[[], object]) -> None: ...
    def get_time(self, index: int) -> int: ...
    def rewind(self) -> None: ...
    def run(self, barrier: Slot | None = None) -> None: ...
