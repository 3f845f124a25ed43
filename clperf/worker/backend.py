"""Where a harness gets its context and its allocations."""

from collections.abc import Iterable, Mapping
from typing import Any

from clperf._ext.executor import COUNT_CALLBACK_ADDRESS, Function
from clperf.device.bindings import FUNCTIONS
from clperf.device.memory import Resource
from clperf.device.session import Session
from clperf.lowering.calls import get_storage_name, list_areas
from clperf.lowering.steps import (
    CONTEXT,
    COUNT_CALLBACK,
    DEVICE,
    QueryGl,
    ReadbackMethod,
    Upload,
    get_queue_name,
)
from clperf.model.failures import CaseError
from clperf.model.geometry import Chunk, make_linear_box
from clperf.model.objects import Host
from clperf.model.operations import KernelCopy
from clperf.model.program import Program
from clperf.oracle.expected import Oracle
from clperf.oracle.state import ExpectedState
from clperf.runner import limits
from clperf.worker.pool import Pool

TIMED_POOL_BYTES = 1100 << 20  # Four headline objects, and the process stays under 2 GiB.
Variables = dict[str, Any]


class Backend:
    """For programs that use only OpenCL."""

    oracle_type = Oracle

    def __init__(self, session: Session, timed: bool) -> None:
        self.session = session
        self.functions: Mapping[str, Function] = FUNCTIONS
        capacity = min(TIMED_POOL_BYTES, session.device.global_mem_size // 4)
        self.pool = Pool(session, capacity if timed else 0)

    def require_program(self, program: Program) -> int:
        """Raises UnsupportedError, or returns the bytes of host memory that it may need."""
        return self.session.support.require_program(program)

    def get_library_bytes(self, program: Program) -> int:
        """The memory for what the driver loads and compiles during the program."""
        if not any(isinstance(operation, KernelCopy) for operation in program.operations):
            return 0
        is_loaded = self.session.kernels.is_compiler_loaded
        return limits.KERNEL_BUILD_RESERVE if is_loaded else limits.LIBRARY_RESERVE

    def prepare_program(self, program: Program) -> Program:
        """The program as it is to be lowered."""
        return program

    def create_variables(self, program: Program, profiling: bool) -> Variables:
        """Those that exist before the first step."""
        session = self.session
        variables = {CONTEXT: session.context_handle, DEVICE: session.main_queue.device}
        variables[COUNT_CALLBACK] = COUNT_CALLBACK_ADDRESS
        for index, queue in enumerate(program.queues):
            if not queue.is_temporary:
                variables[get_queue_name(index)] = session.get_queue(index, queue, profiling).handle
        return variables

    def create_allocation(
        self, state: ExpectedState, index: int, variables: Variables
    ) -> Resource | None:
        allocation, resource = state.allocation, self.pool.get_resource(state, index)
        if not isinstance(allocation, Host):
            variables[get_storage_name(allocation)] = resource.storage_handle
        variables[allocation.name] = resource.handle
        return resource

    def upload_allocation(
        self, step: Upload, state: ExpectedState, index: int, program: Program
    ) -> None:
        queue = self.session.main_queue
        if not isinstance(step.allocation, Host) and (number := step.allocation.upload_queue):
            queue = self.session.get_queue(number, program.queues[number])
        self.pool.upload_contents(state, index, queue, step.method)

    def upload_resource(self, step: Upload, state: ExpectedState, resource: Resource) -> None:
        """Of an object that is not the pool's."""
        assert not isinstance(step.allocation, Host)
        transport = self.session.get_transport(step.allocation)
        for level, box in list_areas(step.allocation):
            transport.upload_box(resource, state.before, level, box, step.method)

    def read_allocation(
        self, state: ExpectedState, resource: Resource | None, method: ReadbackMethod
    ) -> tuple[Iterable[Chunk], int]:
        """Its chunks, and the bytes that they must total."""
        assert resource
        if isinstance(state.allocation, Host):
            assert resource.host is not None
            storage = make_linear_box(state.allocation.storage)
            return [Chunk(storage, resource.host, storage)], storage.width
        return self.session.get_transport(state.allocation).read_chunks(resource, method)

    def verify_gl_query(self, step: QueryGl) -> None:
        raise TypeError("a GL query needs the GL backend")

    @property
    def renderer(self) -> str | None:
        return None

    def annotate_error(self, error: CaseError) -> CaseError:
        return error

    def release_all(self) -> None:
        self.session.finish_queues()
        self.pool.release_all()
