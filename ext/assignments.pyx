"""Finds the case IDs that have each `axis=value`."""

from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.unicode cimport PyUnicode_Substring


cdef Py_ssize_t find_extent(str text, Py_ssize_t start, Py_ssize_t end):
    """Where a value's final digits and `x`s start, as in `2d.64x48`; `end` if it has none."""
    cdef Py_ssize_t index = end
    cdef Py_UCS4 character
    while index > start:
        character = text[index - 1]
        if not (character == "x" or "0" <= character <= "9"):
            break
        index -= 1
    return index


def mark_assignments(list case_ids, frozenset numeric_axes, get_bit_sets):
    """Sets bit N of each bytearray in `get_bit_sets(assignment)`, for the assignments of ID N.

    A shape's extent is removed, and the dimensions of `numeric_axes` are skipped, so that few
    assignments are distinct. Each bytearray must have a bit for every ID.
    """
    cdef dict cache = {}
    cdef list bit_sets
    cdef str text
    cdef Py_ssize_t position, start, end, extent, length
    for position, text in enumerate(case_ids):
        length = len(text)
        end = text.find(":")
        while 0 <= end < length:
            start = end = end + 1
            while end < length and text[end] != ",":
                end += 1
            extent = find_extent(text, start, end)
            if start < extent < end and text[extent - 1] == ".":
                key = PyUnicode_Substring(text, start, extent - 1)
            elif start < extent and text[extent - 1] == "=" and (
                PyUnicode_Substring(text, start, extent - 1) in numeric_axes
            ):
                continue
            else:
                key = PyUnicode_Substring(text, start, end)
            bit_sets = cache.get(key)
            if bit_sets is None:
                bit_sets = cache[key] = get_bit_sets(key)
            for bits in bit_sets:
                if len(<bytearray?>bits) <= position // 8:
                    raise ValueError(f"a bit set of {key} has no bit {position}")
                PyByteArray_AS_STRING(bits)[position // 8] |= 1 << position % 8
