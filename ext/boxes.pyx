"""The reference copy and the scanline compare, from box to box."""

from cython.parallel cimport parallel
from libc.string cimport memcmp, memcpy

include "task.pxi"
include "walk.pxi"

cdef int64_t UNWRITTEN_PITCH = 0xA5A5A5A5  # As the lowering initializes a strict map's pitches.

cdef enum:
    # Pixels compared at once: first, and within a block that differs.
    BLOCK_PIXELS = 262144
    FINE_PIXELS = 128

cdef struct Copy:
    uint8_t *target
    const uint8_t *source

cdef struct Operand:
    uint8_t *memory  # Null for mapped memory, whose pointer and pitches are given at run time.
    Box box

cdef struct CopyJob:
    Operand target, source
    Box mapped  # The whole mapped region, and the origin of the operand within it.
    int64_t x, y, z
    bint rows_are_slices

cdef struct Tally:
    int64_t count, first
    int64_t low[3]
    int64_t high[3]

cdef struct Compare:
    const uint8_t *actual
    const uint8_t *expected
    const uint8_t *mask
    int64_t pixel, width, rows
    Box actual_box, expected_box
    Tally tallies[MAX_THREADS]


cdef void copy_run(void *job, int _, int64_t a, int64_t b, int64_t size, int64_t __) noexcept nogil:
    cdef Copy *copy = <Copy *>job
    memcpy(copy.target + a, copy.source + b, size)


cdef void stream_run(
    void *job, int _, int64_t a, int64_t b, int64_t size, int64_t __
) noexcept nogil:
    cdef Copy *copy = <Copy *>job
    stream(copy.target + a, copy.source + b, size)


cdef void copy_box(Operand target, Operand source) noexcept nogil:
    cdef Copy job = Copy(target.memory, source.memory)
    join_contiguous(&target.box, &source.box)
    if should_stream(&target.box):
        walk(&target.box, &source.box, stream_run, &job, 1)
    else:
        walk(&target.box, &source.box, copy_run, &job, 1)


def copy(uint8_t[::1] target, target_box, const uint8_t[::1] source, source_box):
    """Copy one box to another of its size. They may interleave, but not share bytes."""
    cdef Operand a, b
    a.box = validate_box(target_box, target.shape[0])
    b.box = validate_box(source_box, source.shape[0])
    require_equal_sizes(&a.box, &b.box)
    a.memory, b.memory = &target[0], <uint8_t *>&source[0]
    with nogil:
        copy_box(a, b)


cdef int32_t run_copy_task(
    void *task, void *pointer, size_t row_pitch, size_t slice_pitch
) noexcept nogil:
    """Returns 1, and copies nothing, if the mapped rows or slices would overlap."""
    cdef CopyJob job = (<CopyJob *>task)[0]
    cdef Operand *mapped = &job.source if job.target.memory else &job.target
    cdef int64_t rows = slice_pitch if job.rows_are_slices else row_pitch, slices = slice_pitch
    if not mapped.memory:
        if job.mapped.rows == 1:
            rows = job.mapped.width
        if job.mapped.slices == 1:
            slices = rows * job.mapped.rows
        if rows < job.mapped.width or slices < rows * job.mapped.rows:
            return 1
        if (job.mapped.rows > 1 and rows == UNWRITTEN_PITCH) or slices == UNWRITTEN_PITCH:
            return 1
        mapped.memory = <uint8_t *>pointer
        mapped.box.offset = job.z * slices + job.y * rows + job.x
        mapped.box.row_pitch, mapped.box.slice_pitch = rows, slices
    copy_box(job.target, job.source)
    return 0


cdef class CopyTask(Task):
    """`copy`, for the executor. One memory may be None: its box then lies at `origin` within a
    mapped region of `mapped_size`."""

    cdef CopyJob job

    def __init__(
        self,
        uint8_t[::1] target,
        target_box,
        const uint8_t[::1] source,
        source_box,
        mapped_size=(1, 1, 1),
        origin=(0, 0, 0),
        bint rows_are_slices=False,
    ):
        cdef CopyJob *job = &self.job
        if target is None and source is None:
            raise ValueError("only one of target and source may be mapped")
        job.target.box = validate_box(target_box, INT64_MAX if target is None else target.shape[0])
        job.source.box = validate_box(source_box, INT64_MAX if source is None else source.shape[0])
        require_equal_sizes(&job.target.box, &job.source.box)
        job.target.memory = NULL if target is None else &target[0]
        job.source.memory = NULL if source is None else <uint8_t *>&source[0]
        job.mapped.width, job.mapped.rows, job.mapped.slices = mapped_size
        job.x, job.y, job.z = origin
        job.rows_are_slices = rows_are_slices
        self.bind_entry_point(run_copy_task, job, (target, source))


cdef void merge_tally(Tally *total, const Tally *part) noexcept nogil:
    cdef int axis
    if total.count == 0:
        total[0] = part[0]
    elif part.count:
        total.count += part.count
        total.first = min(total.first, part.first)
        for axis in range(3):
            total.low[axis] = min(total.low[axis], part.low[axis])
            total.high[axis] = max(total.high[axis], part.high[axis])


cdef void count_wrong_pixels(
    Compare *job, Tally *tally, const uint8_t *a, const uint8_t *b, int64_t index, int64_t end
) noexcept nogil:
    """Count the wrong pixels from `index` to `end`, a scanline at a time."""
    cdef Tally line
    cdef int64_t x, byte, start, stop
    cdef uint8_t wrong
    while index < end:
        start = index % job.width
        stop = min(job.width, start + end - index)
        line.count = 0
        for x in range(start, stop):
            wrong = 0
            for byte in range(job.pixel):
                wrong |= (a[byte] ^ b[byte]) & job.mask[byte]
            if wrong:
                if line.count == 0:
                    line.low[0] = x
                line.high[0] = x
                line.count += 1
            a += job.pixel
            b += job.pixel
        if line.count:
            line.first = index - start + line.low[0]
            line.low[1] = line.high[1] = index // job.width % job.rows
            line.low[2] = line.high[2] = index // job.width // job.rows
            merge_tally(tally, &line)
        index += stop - start


cdef void compare_run(
    void *opaque, int thread, int64_t a, int64_t b, int64_t size, int64_t index
) noexcept nogil:
    cdef Compare *job = <Compare *>opaque
    cdef const uint8_t *actual = job.actual + a
    cdef const uint8_t *expected = job.expected + b
    cdef int64_t step, end, first, done = 0
    while done < size:
        end = min(size, done + BLOCK_PIXELS * job.pixel)
        if memcmp(actual + done, expected + done, end - done) == 0:
            done = end
        while done < end:
            step = min(end - done, FINE_PIXELS * job.pixel)
            if memcmp(actual + done, expected + done, step):
                first = (index + done) // job.pixel
                count_wrong_pixels(
                    job,
                    &job.tallies[thread],
                    actual + done,
                    expected + done,
                    first,
                    first + step // job.pixel,
                )
            done += step


cdef int32_t run_compare_task(void *task, void *_, size_t __, size_t ___) noexcept nogil:
    cdef Compare *job = <Compare *>task
    cdef int thread, threads = get_thread_count(&job.actual_box)
    for thread in range(threads):
        job.tallies[thread].count = 0
    walk(&job.actual_box, &job.expected_box, compare_run, job, job.pixel)
    for thread in range(1, threads):
        merge_tally(job.tallies, &job.tallies[thread])
    return 0


cdef class CompareTask(Task):
    """`compare`, for the executor."""

    cdef Compare job

    def __init__(
        self,
        const uint8_t[::1] actual,
        actual_box,
        const uint8_t[::1] expected,
        expected_box,
        bytes mask not None=b"\xff",
    ):
        cdef Compare *job = &self.job
        job.actual_box = validate_box(actual_box, actual.shape[0])
        job.expected_box = validate_box(expected_box, expected.shape[0])
        if not mask or job.actual_box.width % len(mask):
            raise ValueError("a row must hold a whole number of pixels")
        job.actual, job.expected, job.mask, job.pixel = &actual[0], &expected[0], mask, len(mask)
        job.width, job.rows = job.actual_box.width // job.pixel, job.actual_box.rows
        prepare_box_pair(&job.actual_box, &job.expected_box)
        self.bind_entry_point(run_compare_task, job, (actual, expected, mask))

    @property
    def result(self):
        cdef Tally total = self.job.tallies[0]
        if total.count == 0:
            return None
        row = total.first // self.job.width
        first = (total.first % self.job.width, row % self.job.rows, row // self.job.rows)
        return total.count, first, tuple(total.low), tuple(total.high)


def compare(actual, actual_box, expected, expected_box, mask=b"\xff"):
    """None if the boxes agree, else (count, first, low corner, high corner), in pixels.

    `mask` is as long as a pixel, and has the bits that matter.
    """
    cdef CompareTask task = CompareTask(actual, actual_box, expected, expected_box, mask)
    with nogil:
        run_compare_task(&task.job, NULL, 0, 0)
    return task.result


def share_cores(int process_count):
    """Limits this thread's loops to their share of the cores that it may now use."""
    limit_threads(max(min(thread_limit(), count_cores()) // process_count, 1))


def get_thread_limit():
    """The size of the team that runs this thread's large loops."""
    return thread_limit()


def set_thread_limit(int thread_count):
    limit_threads(min(thread_count, <int>MAX_THREADS))


def call_in_helper_threads(function):
    """Each thread of the team but this one calls `function` with its index, from 0."""
    cdef int thread_count = thread_limit()
    with nogil, parallel(num_threads=thread_count):
        if threadid():
            with gil:
                function(threadid() - 1)
