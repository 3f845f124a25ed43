# The one loop over two boxes of equal size, shared among the cores.

from cython.parallel cimport prange, threadid
from libc.stdint cimport INT64_MAX, int64_t, uint8_t


cdef extern from "intrinsics.h" nogil:
    ctypedef void vectorized "VECTORIZED void"
    void prefetch(const void *address)
    void stream(uint8_t *to, const uint8_t *source, size_t size)
    void stream_fence()
    int thread_limit()
    int count_cores()
    void limit_threads(int count)

cdef enum:
    LINE = 64
    MAX_THREADS = 256
    PARTS_PER_THREAD = 8  # So that the others take over the work of a thread that wakes late.
    PARALLEL_FROM = 2097152  # Below this, waking the other cores costs more than they save.
    STREAM_FROM = 33554432  # Output this large would leave the caches anyway.

cdef struct Box:
    int64_t offset, width, rows, slices, row_pitch, slice_pitch

# Called for each run of bytes: `a` and `b` are its offsets, and `index` counts the bytes before it.
ctypedef void (*Visitor)(
    void *job, int thread, int64_t a, int64_t b, int64_t size, int64_t index
) noexcept nogil


cdef inline int64_t get_volume(const Box *box) noexcept nogil:
    return box.width * box.rows * box.slices


cdef inline bint should_stream(const Box *box) noexcept nogil:
    return get_volume(box) >= STREAM_FROM and box.width >= 64 * LINE


cdef Box validate_box(object fields, int64_t length) except *:
    """The box, once it is known to lie within `length` bytes and not to overlap itself."""
    cdef Box box
    cdef int64_t remaining, plane
    try:
        box.offset, box.width, box.rows, box.slices, box.row_pitch, box.slice_pitch = fields
    except OverflowError:
        raise ValueError(f"{fields} does not fit in 64 bits") from None
    if min(box.width, box.rows, box.slices) < 1 or min(box.offset, box.slice_pitch) < 0:
        raise ValueError(f"{fields} is empty or negative")
    if box.row_pitch < box.width:
        raise ValueError(f"{fields} has a row pitch below its width")
    # Dividing what is left cannot overflow, as multiplying the pitches could.
    remaining = length - box.offset - box.width if box.offset <= length else -1
    if remaining < 0 or box.rows - 1 > remaining // box.row_pitch:
        raise ValueError(f"{fields} does not fit in {length} bytes")
    remaining -= (box.rows - 1) * box.row_pitch
    plane = (box.rows - 1) * box.row_pitch + box.width
    if box.slices > 1 and box.slice_pitch < plane:
        raise ValueError(f"{fields} has a slice pitch below the size of a slice")
    if box.slices > 1 and box.slices - 1 > remaining // box.slice_pitch:
        raise ValueError(f"{fields} does not fit in {length} bytes")
    return box


cdef int require_equal_sizes(const Box *a, const Box *b) except -1:
    if a.width != b.width or a.rows != b.rows or a.slices != b.slices:
        raise ValueError("the boxes differ in size")
    return 0


cdef void join_contiguous(Box *a, Box *b) noexcept nogil:
    """Join the rows and slices that are contiguous in both."""
    for _ in range(2):
        if a.rows == 1 or a.row_pitch == b.row_pitch == a.width:
            join_rows(a)
            join_rows(b)


cdef int prepare_box_pair(Box *a, Box *b) except -1:
    require_equal_sizes(a, b)
    join_contiguous(a, b)
    return 0


cdef void join_rows(Box *box) noexcept nogil:
    box.width *= box.rows
    box.rows, box.slices = box.slices, 1
    box.row_pitch = box.slice_pitch if box.rows > 1 else box.width


cdef inline void walk_part(
    const Box *a, const Box *b, Visitor visit, void *job, int thread, int64_t index, int64_t end
) noexcept nogil:
    cdef int64_t x = index % a.width, y = index // a.width % a.rows, z = index // a.width // a.rows
    cdef int64_t size
    while index < end:
        size = min(a.width - x, end - index)
        visit(
            job,
            thread,
            a.offset + z * a.slice_pitch + y * a.row_pitch + x,
            b.offset + z * b.slice_pitch + y * b.row_pitch + x,
            size,
            index,
        )
        index += size
        x = 0
        y += 1
        if y == a.rows:
            y = 0
            z += 1
    stream_fence()


cdef inline int get_thread_count(const Box *box) noexcept nogil:
    # All cores or one: OpenMP ends and restarts threads whenever the team's size changes.
    # A row costs at least a cache line, however narrow it is.
    if max(box.width, <int64_t>LINE) * box.rows * box.slices < PARALLEL_FROM:
        return 1
    return min(thread_limit(), <int>MAX_THREADS)


cdef inline void walk(
    const Box *a, const Box *b, Visitor visit, void *job, int64_t grain
) noexcept nogil:
    """Visit every byte once. Threads split the work at multiples of `grain`."""
    cdef int part, threads = get_thread_count(a), parts = PARTS_PER_THREAD * threads
    cdef int64_t total = get_volume(a)
    cdef int64_t share = (total // parts // (64 * grain) + 1) * 64 * grain
    if threads == 1:
        walk_part(a, b, visit, job, 0, 0, total)
        return
    for part in prange(parts, num_threads=threads, schedule="dynamic"):
        walk_part(a, b, visit, job, threadid(), part * share, min((part + 1) * share, total))
