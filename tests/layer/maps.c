/* Faults of a driver that tracks one map for each object, or does not order its maps. */
#include "history.h"

static bool is_second_map(const struct transfer *t)
{
    struct history *history = get_object_history(t->src.object);
    return history->map_count &&
           history->oldest_map_offset + *t->region <= get_memory_size(t->src.object);
}

static bool unmaps_older_write_map(const struct transfer *t)
{
    struct history *history = get_object_history(t->dst.object);
    return t->map_flags != CL_MAP_READ && history->map_count > 1 &&
           history->newest_map != t->src.host;
}

static bool follows_other_unmap(const struct transfer *t)
{
    struct history *history = get_object_history(t->dst.object);
    return history->map_count < history->peak_map_count;
}

static cl_int reuse_first_offset(struct transfer *t)
{
    *t->src.origin = get_object_history(t->src.object)->oldest_map_offset;
    return proceed(t);
}

static cl_int lose_mapped_data(struct transfer *t)
{
    memset(t->src.host, 0, *t->region);
    return proceed(t);
}

static cl_int refuse_pointer(struct transfer *t) { return CL_INVALID_VALUE; }

static const struct fault faults[] = {
    {"second_map_reuses_offset", MAP_BUFFER, is_second_map, reuse_first_offset},
    {"unmap_of_older_map_lost", UNMAP_BUFFER, unmaps_older_write_map, lose_mapped_data},
    {"unmap_forgets_other_image_maps", UNMAP_IMAGE, follows_other_unmap, refuse_pointer},
    {"map_ignores_wait_list", MAP_BUFFER, always, drop_wait_list},
};

void install_maps(cl_icd_dispatch *table)
{
    if (enable_faults(faults, COUNT(faults)))
        install_history(table);
}
