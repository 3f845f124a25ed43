"""Makes native calls through typed function pointers, and reads the clock, without the GIL."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.time cimport perf_counter_ns
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from clperf.lowering.steps import HandleArray, Output, Variable

include "prototypes.pxi"

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    uint64_t add_atomically "__sync_add_and_fetch"(uint64_t *counter, uint64_t amount)

cdef enum:
    MAX_ARGUMENTS = 16
    STATIC_SIZE = 3 << 20

cdef enum Opcode:
    CALL
    MOVE
    TIMESTAMP
    CALLBACK

# Statuses that no driver returns.
NULL_RESULT, NULL_EVENT = 0x7FFF0001, 0x7FFF0002
cdef int32_t null_result = NULL_RESULT, null_event = NULL_EVENT

cdef struct Target:
    void *address
    uint32_t (*get_error)() noexcept nogil
    int prototype, argument_count
    int32_t number
    bint returns_pointer, is_command

cdef struct Instruction:
    Opcode opcode
    Target target
    # Each argument is a variable's value at run time, or zero, plus a constant.
    const uint64_t *variables[MAX_ARGUMENTS]
    uint64_t constants[MAX_ARGUMENTS]
    uint64_t *result
    const uint64_t *event
    int64_t time

cdef uint64_t zero = 0
# The function in flight, and the last command enqueued, by their numbers.
cdef int32_t private_record[2]
cdef volatile int32_t *record = private_record
cdef object record_memory = None


def set_call_record(int32_t[::1] memory):
    """Keeps the record in memory that another process can read after this one has died."""
    global record, record_memory
    if memory.shape[0] < 2:
        raise ValueError("the record needs two integers")
    record, record_memory = &memory[0], memory


cdef unsigned char static_storage[STATIC_SIZE]


def get_static_storage():
    """Memory in this library's data segment, as a static array of a C program is."""
    return <unsigned char[:STATIC_SIZE]>&static_storage[0]


cdef void count_callback(void *event, int32_t status, void *counter) noexcept nogil:
    add_atomically(<uint64_t *>counter, 1)


COUNT_CALLBACK_ADDRESS = <size_t>&count_callback


cdef inline int32_t call_target(
    const Target *target, const uint64_t *arguments, uint64_t *result
) noexcept nogil:
    cdef int32_t status = 0
    record[0] = target.number
    if target.is_command:
        record[1] = target.number
    cdef void *pointer = invoke(target.prototype, target.address, arguments, &status)
    if target.get_error:
        status = target.get_error()
    record[0] = 0
    if target.returns_pointer and not status:
        result[0] = <size_t>pointer
        return 0 if pointer else null_result
    return status


@cython.final
cdef class Slot:
    """A variable that native code writes. As an argument, it passes its address."""

    cdef public uint64_t value

    def __init__(self, uint64_t value=0):
        self.value = value


cdef uint64_t convert_argument(object value) except? 1:
    """A negative integer wraps, and a buffer passes its address."""
    cdef Py_buffer view
    if value is None:
        return 0
    if isinstance(value, int):
        return <uint64_t><int64_t>value if value < 0 else <uint64_t>value
    if type(value) is Slot:
        return <size_t>&(<Slot>value).value
    PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
    cdef size_t address = <size_t>view.buf
    PyBuffer_Release(&view)
    return address


def get_address(memory):
    """Of a buffer's first byte. NumPy's `ctypes.data` takes ten times as long."""
    return convert_argument(memory)


@cython.final
cdef class Function:
    """`make_error(name, status)` gives the exception for a call that fails. A function that
    returns nothing takes its status from the one at `error_address`, as GL's do."""

    cdef Target target
    cdef readonly str name
    cdef object make_error

    def __init__(self, str name, signature, size_t address, make_error, size_t error_address=0):
        if not address:
            raise ValueError(f"{name} has no address")
        self.name, self.make_error = name, make_error
        self.target.address = <void *>address
        self.target.get_error = <uint32_t (*)() noexcept nogil>error_address
        self.target.prototype = PROTOTYPES.index(signature.prototype)
        self.target.argument_count, self.target.number = len(signature.types), signature.number
        self.target.returns_pointer = signature.result in "er"
        self.target.is_command = signature.is_command

    cdef int check_argument_count(self, tuple arguments) except -1:
        if len(arguments) != self.target.argument_count or len(arguments) > MAX_ARGUMENTS:
            raise TypeError(
                f"{self.name} takes {self.target.argument_count} arguments, not {len(arguments)}"
            )
        return 0

    cdef int32_t call_once(self, tuple arguments, uint64_t *result) except? 1:
        cdef uint64_t values[MAX_ARGUMENTS]
        cdef int32_t status
        cdef int position
        self.check_argument_count(arguments)
        for position in range(len(arguments)):
            values[position] = convert_argument(arguments[position])
        with nogil:
            status = call_target(&self.target, values, result)
        return status

    def __call__(self, *arguments):
        """Returns its pointer, or 0 if it has none."""
        cdef uint64_t result = 0
        cdef int32_t status = self.call_once(arguments, &result)
        if status:
            raise self.make_error(self.name, status)
        return result

    def get_status(self, *arguments):
        cdef uint64_t result = 0
        return self.call_once(arguments, &result)


@cython.final
cdef class Executor:
    """Steps are appended with their variables, and then run back to back.

    A variable is an integer, a buffer or a Slot. A call defines a Slot for each that it writes.
    """

    cdef Instruction *instructions
    cdef Py_ssize_t count, capacity
    cdef readonly Py_ssize_t completed_count
    cdef list operands  # For each instruction: its function or callback, and what it points to.

    def __cinit__(self):
        self.operands = []

    def __dealloc__(self):
        PyMem_Free(self.instructions)

    def __len__(self):
        return self.count

    cdef Instruction *append_instruction(self, Instruction *instruction, operand) except NULL:
        cdef void *grown
        if self.count == self.capacity:
            grown = PyMem_Realloc(self.instructions, (2 * self.count + 8) * sizeof(Instruction))
            if not grown:
                raise MemoryError
            self.instructions, self.capacity = <Instruction *>grown, 2 * self.count + 8
        self.operands.append(operand)
        self.instructions[self.count] = instruction[0]
        self.count += 1
        return self.instructions

    cdef int set_argument(
        self, Instruction *instruction, int position, object value, list references
    ) except -1:
        references.append(value)
        if type(value) is Slot:
            instruction.variables[position] = &(<Slot>value).value
            instruction.constants[position] = 0
        else:
            instruction.variables[position] = &zero
            instruction.constants[position] = convert_argument(value)
        return 0

    cdef object gather_handles(self, tuple names, bytes prefix, dict variables):
        """An array that holds the variables' values by the time of the next instruction."""
        cdef Instruction move
        cdef Py_ssize_t index, start = len(prefix)
        array = bytearray(prefix) + bytes(sizeof(uint64_t) * len(names))
        for index in range(len(names)):
            references = [array]
            move.opcode, move.result = MOVE, <uint64_t *>(<char *>array + start) + index
            self.set_argument(&move, 0, variables[names[index]], references)
            self.append_instruction(&move, references)
        return array

    def append_call(self, Function function not None, tuple arguments, result, dict variables):
        """`result` names the variable for the returned pointer, or is None."""
        cdef Instruction call
        cdef Slot slot
        cdef int position
        cdef list references = [function]
        function.check_argument_count(arguments)
        call.opcode, call.target, call.event = CALL, function.target, NULL
        for position in range(len(arguments)):
            argument = arguments[position]
            if type(argument) is Variable:
                self.set_argument(&call, position, variables[argument.name], references)
                call.constants[position] += <uint64_t>argument.offset
                continue
            if type(argument) is Output:
                variables[argument.name] = slot = Slot(argument.initial)
                if argument.is_event:
                    call.event = &slot.value
                references.append(slot)
                argument = <size_t>&slot.value
            elif type(argument) is HandleArray:
                argument = self.gather_handles(argument.names, argument.prefix, variables)
            self.set_argument(&call, position, argument, references)
        call.result = NULL
        if function.target.returns_pointer:
            slot = Slot()
            references.append(slot)
            call.result = &slot.value
            if result is not None:
                variables[result] = slot
        self.append_instruction(&call, references)

    def append_timestamp(self):
        """Returns the index for `get_time`."""
        cdef Instruction instruction
        instruction.opcode, instruction.time = TIMESTAMP, 0
        self.append_instruction(&instruction, None)
        return self.count - 1

    def append_callback(self, callback):
        """It takes the GIL, so it does not belong between two timestamps."""
        cdef Instruction instruction
        instruction.opcode = CALLBACK
        self.append_instruction(&instruction, callback)

    def get_time(self, Py_ssize_t index):
        """In nanoseconds, on the clock of `time.perf_counter_ns`."""
        if not 0 <= index < self.completed_count or self.instructions[index].opcode != TIMESTAMP:
            raise IndexError(f"instruction {index} is no completed timestamp")
        return self.instructions[index].time

    cdef int32_t run_native(self) noexcept nogil:
        """Until a callback, a call that fails, or the end."""
        cdef uint64_t values[MAX_ARGUMENTS]
        cdef Instruction *step
        cdef int32_t status
        cdef int position
        while self.completed_count < self.count:
            step = &self.instructions[self.completed_count]
            if step.opcode == CALL:
                for position in range(step.target.argument_count):
                    values[position] = step.variables[position][0] + step.constants[position]
                status = call_target(&step.target, values, step.result)
                if status:
                    return status
                if step.event and not step.event[0]:
                    return null_event
            elif step.opcode == TIMESTAMP:
                step.time = perf_counter_ns()
            elif step.opcode == MOVE:
                step.result[0] = step.variables[0][0] + step.constants[0]
            else:
                break
            self.completed_count += 1
        return 0

    def rewind(self):
        """So that `run` repeats all the steps."""
        self.completed_count = 0

    def run(self, Slot barrier=None):
        """Runs the steps that have not yet run. Raises at the first that fails.

        `barrier` counts the threads that are to start together. They spin without the GIL, which
        would start them tens of microseconds apart.
        """
        cdef int32_t status
        cdef Function function
        cdef uint64_t *absent = NULL if barrier is None else &barrier.value
        while self.completed_count < self.count:
            with nogil:
                if absent:
                    add_atomically(absent, <uint64_t>-1)
                    while add_atomically(absent, 0):
                        sched_yield()
                    absent = NULL
                status = self.run_native()
            if status:
                function = self.operands[self.completed_count][0]
                raise function.make_error(function.name, status)
            if self.completed_count < self.count:
                self.operands[self.completed_count]()
                self.completed_count += 1
