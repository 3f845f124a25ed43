# cython: cdivision=False
"""Random choices that depend only on a seed and a label, in every Python."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from hashlib import blake2b

cdef enum:
    RESOLUTION = 4093  # A prime, so that scaled values have no common alignment.
    WORD_COUNT = 16


@cython.final
cdef class Draws:
    """Each action and object has its own, so that removing one changes no other."""

    cdef uint32_t words[WORD_COUNT]  # A 512-bit integer, the most significant word first.

    def __cinit__(self, seed, label):
        cdef bytes digest = blake2b(f"{seed} {label}".encode()).digest()
        cdef const uint8_t *data = digest
        cdef int index
        for index in range(4 * WORD_COUNT):
            self.words[index >> 2] = self.words[index >> 2] << 8 | data[index]

    cdef inline int64_t take_digit(self, uint32_t base) noexcept:
        """Divides the integer by `base`, and returns the remainder."""
        cdef uint64_t remainder = 0
        cdef int index
        with cython.cdivision(True):
            for index in range(WORD_COUNT):
                remainder = remainder << 32 | self.words[index]
                self.words[index] = remainder // base
                remainder %= base
        return remainder

    cpdef int64_t draw_below(self, int64_t limit) noexcept:
        """It consumes the same bits for any `limit`, so proportions stay as sizes change."""
        return self.take_digit(RESOLUTION) * limit // RESOLUTION

    def draw_chance(self, int percent):
        return self.take_digit(100) < percent

    def pick_one(self, choices):
        return choices[self.draw_below(len(choices))]

    cpdef int64_t draw_length(self, int64_t limit) noexcept:
        """From 1 to `limit`, and mostly long, so that ranges overlap."""
        cdef int64_t style = self.draw_below(8)
        if style < 5:
            return limit - self.draw_below(limit // 2) * (style > 1)
        return 1 + self.draw_below(limit if style < 7 else min(limit, 64))

    cpdef int64_t draw_offset(self, int64_t slack) noexcept:
        """From 0 to `slack`, and often at either end."""
        cdef int64_t offset = self.draw_below(slack + 1), style = self.draw_below(4)
        return 0 if style == 0 else slack if style == 1 else offset

    def draw_region(self, tuple extent, int64_t capacity):
        """Within `extent`. Its volume is at least 1, and otherwise at most `capacity`."""
        cdef int64_t size, length
        region = []
        for size in extent:
            length = max(min(self.draw_length(size), capacity), 1) if size > 1 else 1
            capacity //= length
            region.append(length)
        return tuple(region)

    def draw_origin(self, extent, region):
        """Of `region`, within `extent`."""
        return tuple([self.draw_offset(extent[axis] - region[axis]) for axis in range(3)])
