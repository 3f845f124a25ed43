from clperf.model.geometry import Box, Memory, Triple

def copy(target: Memory, target_box: Box, source: Memory, source_box: Box) -> None: ...
def compare(
    actual: Memory, actual_box: Box, expected: Memory, expected_box: Box, mask: bytes = ...
) -> tuple[int, Triple, Triple, Triple] | None: ...
def share_cores(processes: int) -> None: ...

class CopyTask:
    def __init__(
        self,
        target: Memory | None,
        target_box: Box,
        source: Memory | None,
        source_box: Box,
        mapped_size: Triple = ...,
        origin: Triple = ...,
        rows_are_slices: bool = False,
    ) -> None: ...
    @property
    def entry_point(self) -> int: ...
    @property
    def argument(self) -> int: ...

class CompareTask:
    def __init__(
        self,
        actual: Memory,
        actual_box: Box,
        expected: Memory,
        expected_box: Box,
        mask: bytes = ...,
    ) -> None: ...
    @property
    def entry_point(self) -> int: ...
    @property
    def argument(self) -> int: ...
    @property
    def result(self) -> tuple[int, Triple, Triple, Triple] | None: ...
