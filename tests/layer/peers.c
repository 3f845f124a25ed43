/* Faults in a context of two devices, each with its own copy of every object. */
#include "history.h"

static bool was_written_by_peer(const struct transfer *t, cl_mem object)
{
    cl_device_id writer = get_object_history(get_root(object))->writer_device;
    return writer && writer != get_queue_device(t->queue);
}

static bool is_user_or_same_device(const struct transfer *t, cl_event event)
{
    cl_device_id device = get_queue_device(get_event_queue(event));
    return !device || device == get_queue_device(t->queue);
}

WHEN(reads_peer_sub_buffer, is_sub_buffer(t->src.object) && was_written_by_peer(t, t->src.object))
WHEN(overwrites_peer_data, was_written_by_peer(t, t->dst.object))

static cl_int clear_destination(struct transfer *t) { return clear_and_proceed(t, t->dst.object); }
static cl_int drop_peer(struct transfer *t) { return filter_wait_list(t, is_user_or_same_device); }

static const struct fault faults[] = {
    {"peer_sub_buffer_not_migrated", ANY_COMMAND, reads_peer_sub_buffer, clear_source},
    /* A destination is taken to be overwritten whole, and so is not migrated first. */
    {"peer_partial_write_loses_rest", WRITE_BUFFER | FILL_BUFFER, overwrites_peer_data,
     clear_destination},
    {"peer_wait_dropped", ANY_COMMAND, always, drop_peer},
};

void install_peers(cl_icd_dispatch *table)
{
    if (enable_faults(faults, COUNT(faults)))
        install_history(table);
}
