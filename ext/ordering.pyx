"""The happens-before relation of a program, built one operation at a time.

A set of operations is an integer, in which bit N stands for the operation at index N.
"""

cimport cython
from cpython.object cimport PyObject_TypeCheck, PyTypeObject

from clperf.model.control import Marker
from clperf.model.operations import Command, Finish

OperationSet = int


def list_indices(operations):
    """In ascending order."""
    return [index for index in range(operations.bit_length()) if operations >> index & 1]


@cython.final
cdef class ThreadView:
    cdef object complete
    cdef dict enqueued, barriers  # By queue.

    def __cinit__(self):
        self.complete, self.enqueued, self.barriers = 0, {}, {}

    cdef ThreadView merge_view(self, ThreadView other):
        self.complete |= other.complete
        for own, others in (self.enqueued, other.enqueued), (self.barriers, other.barriers):
            for queue, operations in others.items():
                own[queue] = own.get(queue, 0) | operations
        return self

    cdef get_implied(self, queue, bint out_of_order):
        return self.complete | (self.barriers if out_of_order else self.enqueued).get(queue, 0)


@cython.final
cdef class Ordering:
    """Each set that it returns includes the predecessors of its members."""

    cdef readonly list closures  # Each operation, with its predecessors.
    cdef object queues
    cdef ThreadView main
    cdef dict threads

    def __cinit__(self, queues):
        """`queues` are the program's. The caller may append to them."""
        self.closures, self.queues, self.main, self.threads = [], queues, ThreadView(), {}

    cdef ThreadView get_view(self, int thread):
        if not thread:
            while self.threads:
                self.main.merge_view(self.threads.popitem()[1])
            return self.main
        if thread not in self.threads:
            self.threads[thread] = ThreadView().merge_view(self.main)
        return self.threads[thread]

    def get_complete(self, int thread=0):
        """What the thread knows to be complete. Thread 0 joins the others."""
        return self.get_view(thread).complete

    def get_implied(self, queue, int thread=0):
        """What precedes the queue's next command without a wait list."""
        return self.get_view(thread).get_implied(queue, self.queues[queue].out_of_order)

    @cython.boundscheck(True)
    def reduce_to_wait_list(self, required):
        """The indices in `required` that no other implies, the latest first."""
        wait_list = []
        while required:
            index = required.bit_length() - 1
            wait_list.append(index)
            required &= ~self.closures[index]
        return tuple(wait_list)

    @cython.boundscheck(True)
    def append_operation(self, operation):
        """Returns it with its predecessors."""
        cdef ThreadView view = self.get_view(operation.thread)
        cdef bint is_marker = type(operation) is Marker, out_of_order
        closure, wait_list = 1 << <object>len(self.closures), operation.wait_list
        for earlier in wait_list:
            closure |= self.closures[earlier]
        if PyObject_TypeCheck(operation, <PyTypeObject *>Command):  # It skips the metaclass.
            queue = operation.queue
            out_of_order = self.queues[queue].out_of_order
            if is_marker and out_of_order and wait_list:
                # The specification may mean that it waits for its list alone, as drivers have it.
                closure |= view.complete
            else:
                closure |= view.get_implied(queue, out_of_order and not is_marker)
            view.enqueued[queue] = view.enqueued.get(queue, 0) | closure
            if is_marker and operation.is_barrier:
                view.barriers[queue] = view.barriers.get(queue, 0) | closure
            if operation.completes_on_return:
                view.complete = closure
        else:
            if type(operation) is Finish:
                closure |= view.enqueued.get(operation.queue, 0)
            view.complete = closure = closure | view.complete
        self.closures.append(closure)
        return closure
