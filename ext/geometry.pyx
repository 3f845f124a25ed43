"""Boxes of bytes. Their fields are Python integers, since a case's ID can exceed 64 bits."""

cimport cython


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Box:
    """`slices` of `rows` of `width` bytes, starting at `offset`. It is immutable."""

    cdef readonly object offset, width, rows, slices, row_pitch, slice_pitch
    cdef object cached_end

    def __cinit__(self, offset, width, rows, slices, row_pitch, slice_pitch):
        self.offset, self.width, self.rows, self.slices = offset, width, rows, slices
        self.row_pitch, self.slice_pitch = row_pitch, slice_pitch

    cdef tuple get_fields(self):
        return self.offset, self.width, self.rows, self.slices, self.row_pitch, self.slice_pitch

    def __iter__(self):
        return iter(self.get_fields())

    def __hash__(self):
        return hash(self.get_fields())

    def __eq__(self, other):
        return isinstance(other, Box) and self.get_fields() == (<Box>other).get_fields()

    def __repr__(self):
        # The value of a fill derives from this text.
        return (
            f"Box(offset={self.offset}, width={self.width}, rows={self.rows}, "
            f"slices={self.slices}, row_pitch={self.row_pitch}, slice_pitch={self.slice_pitch})"
        )

    cdef get_offset(self, x, y, z):
        return self.offset + z * self.slice_pitch + y * self.row_pitch + x

    cdef get_end(self):
        if self.cached_end is None:
            self.cached_end = self.get_offset(self.width, self.rows - 1, self.slices - 1)
        return self.cached_end

    @property
    def size(self):
        return self.width, self.rows, self.slices

    @property
    def pitches(self):
        return self.row_pitch, self.slice_pitch

    @property
    def volume(self):
        return self.width * self.rows * self.slices

    @property
    def end(self):
        return self.get_end()

    def get_sub_box(self, origin, size):
        x, y, z = origin
        width, rows, slices = size
        return Box(self.get_offset(x, y, z), width, rows, slices, self.row_pitch, self.slice_pitch)

    def shift_by(self, distance):
        return self.get_sub_box((distance, 0, 0), self.size)

    cpdef tuple get_position(self, offset):
        """The origin of the part that starts at `offset`."""
        z, rest = 0, offset - self.offset
        if self.slices > 1:
            z, rest = rest // self.slice_pitch, rest % self.slice_pitch
        return rest % self.row_pitch, rest // self.row_pitch, z

    def contains_offset(self, offset):
        x, y, _ = self.get_position(offset)
        return self.offset <= offset < self.end and x < self.width and y < self.rows

    def overlaps_any(self, boxes):
        for other in boxes:
            if has_common_byte(self, <Box?>other):
                return True
        return False


def make_packed_box(size, offset=0):
    """A box with no gaps."""
    width, rows, slices = size
    return Box(offset, width, rows, slices, width, width * rows)


def make_linear_box(length, offset=0):
    return Box(offset, length, 1, 1, length, length)


def make_pitched_box(size, row_pitch, slice_pitch, bint rows_are_slices=False, offset=0):
    """The box that OpenCL means by these pitches. A zero pitch derives from the size."""
    width, rows, slices = size
    if rows_are_slices:
        row_pitch, slice_pitch = slice_pitch or row_pitch, 0
    row_pitch = row_pitch or width
    return Box(offset, width, rows, slices, row_pitch, slice_pitch or row_pitch * rows)


cpdef bint has_common_byte(Box a, Box b) except -1:
    """Exact for any two boxes, in a time that grows with the rows of the smaller."""
    if a is None or b is None:
        raise TypeError("a and b must be boxes")
    if b.get_end() <= a.offset or a.get_end() <= b.offset:
        return False
    if a.rows * a.slices > b.rows * b.slices:
        a, b = b, a
    for z in range(a.slices):
        for y in range(a.rows):
            start = a.get_offset(0, y, z)
            start, end = max(start, b.offset), min(start + a.width, b.get_end())
            if start < end:
                column, row, slice_ = b.get_position(start)
                if column < b.width and row < b.rows:
                    return True
                row, slice_ = (row + 1, slice_) if row + 1 < b.rows else (0, slice_ + 1)
                if b.get_offset(0, row, slice_) < end:
                    return True
    return False
