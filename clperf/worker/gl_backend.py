"""The backend of GL cases. GL is opened inside the first, so that a crash costs only that case."""

from collections.abc import Iterable
from contextlib import suppress

from clperf.device.bindings import FUNCTIONS
from clperf.device.gl import objects, queries, sharing
from clperf.device.gl.link import SHARING, Link, open_link
from clperf.device.memory import Resource
from clperf.device.session import Session
from clperf.lowering.gl import replace_gl_format
from clperf.lowering.steps import QueryGl, ReadbackMethod, Upload
from clperf.model.failures import ApiError, CaseError, UnsupportedError
from clperf.model.geometry import Chunk
from clperf.model.objects import Buffer, Image
from clperf.model.operations import Copy
from clperf.model.program import Program
from clperf.model.results import Device
from clperf.oracle.gl import GlOracle
from clperf.oracle.state import ExpectedState
from clperf.runner import limits
from clperf.worker.backend import Backend, Variables
from clperf.worker.pool import Pool


class GlBackend(Backend):
    oracle_type = GlOracle

    def __init__(self, session: Session, description: Device) -> None:
        super().__init__(session, timed=False)
        self._description = description
        self._link: Link | CaseError | None = None
        # These serve all the samples of one case.
        self._programs: tuple[Program, Program] | None = None  # As given, and as prepared.
        self._store: objects.Store | None = None
        self._shared_handle = 0

    def require_program(self, program: Program) -> int:
        """Only what can be determined without GL."""
        support = self.session.support
        if program.shares_gl:
            support.require_extension(SHARING)
        # Each allocation, and the copies that the oracle and GL's readback make.
        buffers = tuple(
            Buffer(allocation.name, allocation.size) for allocation in program.allocations
        )
        return 3 * support.require_program(Program(buffers))

    def get_library_bytes(self, program: Program) -> int:
        return super().get_library_bytes(program) + limits.LIBRARY_RESERVE * (self._link is None)

    def _connect_gl(self) -> Link:
        if self._link is None:
            try:
                self._link = open_link(self.session.device, self._description)
            except CaseError as error:
                self._link = error
            else:
                if self._link.shared:
                    self.session = Session(self.session.device, context=self._link.shared)
                self.pool = Pool(self.session, 0)
                self.functions = FUNCTIONS | self._link.gl.functions
        if isinstance(self._link, CaseError):
            raise self._link
        return self._link

    def prepare_program(self, program: Program) -> Program:
        if self._programs and self._programs[0] is program:
            return self._programs[1]
        link, gl, prepared = self._connect_gl(), program.gl, program
        assert gl
        self._release_gl_object()
        if program.shares_gl:
            if not link.shared:
                raise UnsupportedError(
                    "the driver cannot share with this GL context", link.refusals
                )
            sharing.require_sharing(self.session.support, gl, program)
        self._store = objects.create_store(link.gl, gl)
        if program.shares_gl:
            link.gl.Finish()
            self._shared_handle = sharing.create_shared_object(self.session.main_queue, self._store)
            # Once before GL has the data, to show a driver that transfers it only once.
            sharing.acquire_and_release(self.session.main_queue, self._shared_handle)
            if isinstance(gl.contents, Image) and not program.is_query:
                format = sharing.get_shared_format(self._shared_handle, gl.contents.format)
                # A copy moves bytes in the channel order that the driver chose. A kernel sees none.
                if any(isinstance(operation, Copy) for operation in program.operations):
                    prepared = replace_gl_format(program, format)
        in_opencl = tuple(a for a in prepared.allocations if a.allocator != "gl")
        self.session.support.require_program(Program(in_opencl))
        self._programs = program, prepared
        return prepared

    def create_variables(self, program: Program, profiling: bool) -> Variables:
        assert self._store and program.gl
        shared = {program.gl.view.name: self._shared_handle}
        return super().create_variables(program, profiling) | self._store.variables | shared

    def create_allocation(
        self, state: ExpectedState, index: int, variables: Variables
    ) -> Resource | None:
        if state.allocation.allocator == "gl":
            return None
        return super().create_allocation(state, index, variables)

    def upload_allocation(
        self, step: Upload, state: ExpectedState, index: int, program: Program
    ) -> None:
        if self._store and state.allocation.allocator == "gl":
            self._store.upload_face(state.allocation, state.before)
        else:
            super().upload_allocation(step, state, index, program)

    def read_allocation(
        self, state: ExpectedState, resource: Resource | None, method: ReadbackMethod
    ) -> tuple[Iterable[Chunk], int]:
        if self._store and state.allocation.allocator == "gl":
            return self._store.read_face(state.allocation), state.allocation.size
        return super().read_allocation(state, resource, method)

    def verify_gl_query(self, step: QueryGl) -> None:
        assert self._store
        queries.verify_gl_query(self._store, self._shared_handle, step.query.parameter)

    @property
    def renderer(self) -> str | None:
        return self._link.gl.renderer if isinstance(self._link, Link) else None

    def annotate_error(self, error: CaseError) -> CaseError:
        return error.add_detail(f"GL is {self.renderer}") if self.renderer else error

    def release_all(self) -> None:
        super().release_all()
        self._release_gl_object()

    def _release_gl_object(self) -> None:
        """An OpenCL object must go before the GL object that it was made from."""
        handle, store = self._shared_handle, self._store
        self._programs, self._store, self._shared_handle = None, None, 0
        if handle:
            FUNCTIONS["clReleaseMemObject"](handle)
        if store:
            with suppress(ApiError):
                store.delete_names()
