"""A plan's random choices, and the region and origin that it draws for each class of region."""

from libc.stdint cimport int64_t

from random import Random

TILES = (4, 8, 16, 32, 64, 128, 256)
cdef tuple EDGES = ("edge_x", "edge_y", "edge_z")


cdef class Choices:
    """They are the same for a seed in every Python, as only `Random.random` is promised to be."""

    cdef object random

    def __init__(self, str seed):
        self.random = Random(seed).random

    cdef int64_t draw_between(self, int64_t low, int64_t high) except? -1:
        return low + <int64_t>(<double>self.random() * (high - low + 1))

    def draw_integer(self, int64_t low, int64_t high):
        return self.draw_between(low, high)

    def pick_one(self, choices):
        return choices[self.draw_between(0, len(choices) - 1)]

    def draw_region(self, str region_class, capacity):
        return tuple([self.draw_length(region_class, axis, capacity[axis]) for axis in range(3)])

    def draw_origin(self, str region_class, extent, region):
        """Of `region`, within `extent`."""
        return tuple(
            [self.draw_start(region_class, axis, extent[axis] - region[axis]) for axis in range(3)]
        )

    cdef int64_t draw_length(self, str region_class, int axis, int64_t capacity) except? -1:
        cdef int64_t length
        if capacity == 1 or region_class in ("pixel", "last_pixel"):
            return 1
        if region_class == "flat" and axis == 1:
            return 1
        if region_class == "whole" or (region_class == "full_rows" and axis == 0):
            return capacity
        if region_class == "narrow" and axis == 0:
            return self.draw_between(1, min(3, capacity))
        if region_class == "tile" and TILES[0] < capacity:
            tiles = [tile for tile in TILES if tile < capacity]
            length = self.pick_one(tiles[max(len(tiles) - 2, 0) :])
            return length + self.draw_between(-1, 1)
        length = self.draw_between(2, max(capacity - 2, 2))
        return length - 1 + length % 2 if region_class == "odd" else length

    cdef int64_t draw_start(self, str region_class, int axis, int64_t slack) except? -1:
        if region_class == "whole" or slack <= 0:
            return 0
        if region_class in ("corner", "last_pixel", EDGES[axis]):
            return slack
        if region_class == "tile":
            return min(slack, self.pick_one((0, 7, 8, 16, 31, 32)))
        if region_class == "interior" and slack > 1:
            return self.draw_between(1, slack - 1)
        return self.draw_between(0, slack)
