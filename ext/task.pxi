# A loop that the executor can run without the GIL, through the prototype of HOST_TASK.

from libc.stdint cimport int32_t

ctypedef int32_t (*EntryPoint)(void *job, void *mapped, size_t row, size_t slice) noexcept nogil


cdef class Task:
    cdef readonly size_t entry_point, argument
    cdef object memory  # Keeps what the job points to alive.

    cdef void bind_entry_point(self, EntryPoint entry_point, void *job, object memory):
        self.entry_point, self.argument, self.memory = <size_t>entry_point, <size_t>job, memory
