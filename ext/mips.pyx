"""Sizes and offsets of mip levels that are stored one after another."""

from libc.stdint cimport INT64_MAX, int64_t

include "task.pxi"

cdef struct OffsetJob:
    int64_t extent[3]
    int shrinking, level
    int64_t pixel_size, offset


cdef inline int64_t get_level_length(int64_t extent, int level, bint shrinks) noexcept nogil:
    return max(extent >> level, 1) if shrinks else extent


cdef int validate_level(
    int64_t width, int64_t height, int64_t depth, int shrinking, int level
) except -1:
    if min(width, height, depth) < 1 or not 1 <= shrinking <= 3 or not 0 <= level < 64:
        raise ValueError("extents must be positive, with 1 to 3 that shrink, and levels 0 to 63")
    return 0


def compute_level_extent(extent, int shrinking, int level):
    """The extent of a level, of which the first `shrinking` parts halve with each level."""
    cdef int64_t width, height, depth
    width, height, depth = extent
    validate_level(width, height, depth, shrinking, level)
    return (
        get_level_length(width, level, True),
        get_level_length(height, level, shrinking > 1),
        get_level_length(depth, level, shrinking > 2),
    )


cdef int32_t run_offset_task(void *task, void *_, size_t __, size_t ___) noexcept nogil:
    """Returns 1 if the offset does not fit in 64 bits."""
    cdef OffsetJob *job = <OffsetJob *>task
    cdef int64_t size, length
    cdef int before, axis
    job.offset = 0
    for before in range(job.level):
        size = job.pixel_size
        for axis in range(3):
            length = get_level_length(job.extent[axis], before, axis < job.shrinking)
            # Factors below 2^31 cannot overflow, which spares the division.
            if (size | length) >> 31 and size > INT64_MAX // length:
                return 1
            size *= length
        if size > INT64_MAX - job.offset:
            return 1
        job.offset += size
    return 0


cdef OffsetJob make_offset_job(extent, int shrinking, int level, int64_t pixel_size) except *:
    cdef OffsetJob job
    job.extent[0], job.extent[1], job.extent[2] = extent
    validate_level(job.extent[0], job.extent[1], job.extent[2], shrinking, level)
    if pixel_size < 1:
        raise ValueError("the pixel size must be positive")
    job.shrinking, job.level, job.pixel_size, job.offset = shrinking, level, pixel_size, 0
    return job


def compute_level_offset(extent, int shrinking, int level, int64_t pixel_size):
    """The bytes before a level. With `level` as the level count, the whole image's size."""
    cdef OffsetJob job = make_offset_job(extent, shrinking, level, pixel_size)
    if run_offset_task(&job, NULL, 0, 0):
        raise OverflowError("the offset does not fit in 64 bits")
    return job.offset


cdef class OffsetTask(Task):
    """`compute_level_offset`, for the executor."""

    cdef OffsetJob job

    def __init__(self, extent, int shrinking, int level, int64_t pixel_size):
        self.job = make_offset_job(extent, shrinking, level, pixel_size)
        self.bind_entry_point(run_offset_task, &self.job, None)

    @property
    def result(self):
        return self.job.offset
