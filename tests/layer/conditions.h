/* When a fault strikes. Included by faults.c. */
#pragma once

#include "transfer.h"

#include <fcntl.h>
#include <stddef.h>
#include <unistd.h>

#define GiB ((size_t)1 << 30)

static const struct side *on_host(const struct transfer *t)
{
    return t->src.host ? &t->src : &t->dst;
}

static const struct side *on_device(const struct transfer *t)
{
    return t->dst.object ? &t->dst : &t->src;
}

static bool ends_at_edge(const struct transfer *t, int axis)
{
    size_t start = t->dst.origin[axis];
    return start && start + t->region[axis] == extent_of(&t->dst, axis);
}

/* The system refuses to read() into a read-only page, where a store would crash. */
static bool read_only_host(const struct transfer *t)
{
    int ends[2];
    if (pipe(ends))
        die("cannot probe memory", "no pipe");
    bool refused = write(ends[1], t->src.host, 1) == 1 && read(ends[0], t->src.host, 1) < 0;
    close(ends[0]);
    close(ends[1]);
    return refused;
}

static bool one_in_seven(const struct transfer *t)
{
    static _Atomic unsigned calls;
    return ++calls % 7 == 0;
}

static bool fourth_call(const struct transfer *t)
{
    static _Atomic unsigned calls;
    return ++calls == 4;
}

static bool tenth_blocking_call(const struct transfer *t)
{
    static _Atomic unsigned calls;
    return t->blocking && ++calls == 10;
}

/* By how many bytes whole slices from the origin would pass the end of a buffer. */
static ptrdiff_t compute_slice_excess(const struct transfer *t)
{
    ptrdiff_t excess = PTRDIFF_MIN;
    for (int i = 0; i < 2; i++) {
        const struct side *side = i ? &t->dst : &t->src;
        if (!side->object)
            continue;
        ptrdiff_t own = offset_of(t, side, 0, 0, t->region[2]) - extent_of(side, 0);
        excess = own > excess ? own : excess;
    }
    return excess;
}

#define TYPE(type) (t->format.image_channel_data_type == (type))
#define ORDER(order) (t->format.image_channel_order == (order))

WHEN(blocking, t->blocking)
WHEN(not_blocking, !t->blocking)
WHEN(no_event, !t->event)
WHEN(profiling_queue, get_queue_properties(t->queue) & CL_QUEUE_PROFILING_ENABLE)
WHEN(same_object, t->src.object == t->dst.object)
WHEN(odd_size, t->region[0] > 4 && t->region[0] % 4)
WHEN(one_page, t->region[0] == 4096)
WHEN(narrow, t->region[0] < 4 && t->region[1] > 1)
WHEN(single_pixel, t->region[0] * t->region[1] * t->region[2] == 1)
WHEN(one_past_a_tile, t->region[0] > 16 && t->region[0] % 16 == 1)
WHEN(several_rows, t->region[1] > 1)
WHEN(several_slices, t->region[2] > 1)
WHEN(at_right_edge, ends_at_edge(t, 0))
WHEN(at_bottom_edge, t->region[1] > 1 && ends_at_edge(t, 1))
WHEN(at_back_edge, t->dst.kind == CL_MEM_OBJECT_IMAGE3D && ends_at_edge(t, 2))
WHEN(room_after, t->dst.origin[0] + t->region[0] < extent_of(&t->dst, 0))
WHEN(room_before_source, t->src.origin[0] > 0)
WHEN(offsets_disagree, t->src.origin[0] % 4 != t->dst.origin[0] % 4)
WHEN(unaligned_host, (uintptr_t)on_host(t)->host % 4)
WHEN(padded_rows, t->region[1] > 1 && on_host(t)->row > t->region[0] * on_host(t)->pixel)
WHEN(default_pitch_of_part,
     !t->dst.row && t->region[1] > 1 && t->region[0] < extent_of(&t->src, 0))
WHEN(long_pattern, t->pattern_size == 128)
WHEN(host_backed, get_memory_flags(on_device(t)->object) & CL_MEM_USE_HOST_PTR)
WHEN(not_host_backed, !host_backed(t))
WHEN(kernel_read_only, get_memory_flags(t->dst.object) & CL_MEM_READ_ONLY)
WHEN(kernel_write_only, get_memory_flags(t->dst.object) & CL_MEM_WRITE_ONLY)
WHEN(map_writes, t->map_flags != CL_MAP_READ && !host_backed(t))
WHEN(map_invalidates, t->map_flags == CL_MAP_WRITE_INVALIDATE_REGION && !host_backed(t))
WHEN(map_only_writes, t->map_flags == CL_MAP_WRITE && !host_backed(t))
WHEN(map_has_slices, several_slices(t) && !host_backed(t))
WHEN(map_of_part, t->src.kind == CL_MEM_OBJECT_IMAGE2D && t->region[1] > 1 &&
                      t->region[0] < extent_of(&t->src, 0))
WHEN(from_1d_array, t->src.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY && t->region[1] > 1)
WHEN(pitched_1d_array, on_device(t)->kind == CL_MEM_OBJECT_IMAGE1D_ARRAY && on_host(t)->slice)
WHEN(partial_last_slice, compute_slice_excess(t) > 0)
WHEN(last_slice_at_end, compute_slice_excess(t) == 0)
WHEN(from_1d, t->src.kind == CL_MEM_OBJECT_IMAGE1D)
WHEN(from_1d_buffer, t->src.kind == CL_MEM_OBJECT_IMAGE1D_BUFFER)
WHEN(from_one_2d_row, t->src.kind == CL_MEM_OBJECT_IMAGE2D && t->region[1] == 1)
WHEN(to_1d, t->dst.kind == CL_MEM_OBJECT_IMAGE1D)
WHEN(from_3d_to_2d_array,
     t->src.kind == CL_MEM_OBJECT_IMAGE3D && t->dst.kind == CL_MEM_OBJECT_IMAGE2D_ARRAY)
WHEN(from_later_layer, t->src.kind == CL_MEM_OBJECT_IMAGE2D_ARRAY && t->src.origin[2])
WHEN(rgba_uint16, ORDER(CL_RGBA) && TYPE(CL_UNSIGNED_INT16))
WHEN(unorm8, TYPE(CL_UNORM_INT8))
WHEN(unorm16, TYPE(CL_UNORM_INT16))
WHEN(snorm8, TYPE(CL_SNORM_INT8))
WHEN(snorm16, TYPE(CL_SNORM_INT16))
WHEN(sint8, TYPE(CL_SIGNED_INT8))
WHEN(uint8, TYPE(CL_UNSIGNED_INT8))
WHEN(uint32, TYPE(CL_UNSIGNED_INT32))
WHEN(float32, TYPE(CL_FLOAT))
WHEN(src_level, level_of(&t->src))
WHEN(dst_level, level_of(&t->dst))
WHEN(dst_level_in_fourth_slot, t->dst.origin[3])
WHEN(between_levels, level_of(&t->src) > level_of(&t->dst) && level_of(&t->dst))
WHEN(level_follows, level_of(&t->dst) + 1 < t->dst.levels)
WHEN(last_level, t->src.levels > 1 && level_of(&t->src) + 1 == t->src.levels)
WHEN(size_past_2gib, t->region[0] >= 2 * GiB)
WHEN(src_past_2gib, t->src.origin[0] >= 2 * GiB)
WHEN(src_past_4gib, t->src.origin[0] >= 4 * GiB)
