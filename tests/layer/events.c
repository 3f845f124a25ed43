/* Faults in dependencies, user events, callbacks and waits. A dropped dependency is only dropped:
   to make the commands run in the wrong order is the application's job. */
#include "history.h"

#define INLINE_WRITE_LIMIT (64 << 10)

typedef void event_callback(cl_event event, cl_int status, void *user_data);

static cl_icd_dispatch next;
static bool callback_early, callback_lost, callback_twice;

static bool is_user_or_same_queue(const struct transfer *t, cl_event event)
{
    return !get_event_queue(event) || get_event_queue(event) == t->queue;
}

static bool is_other_queue(const struct transfer *t, cl_event event)
{
    return get_event_queue(event) != t->queue;
}

static bool is_command(const struct transfer *t, cl_event event) { return get_event_queue(event); }

#define DEFINE_FILTER(name, keep)                                                                  \
    static cl_int name(struct transfer *t) { return filter_wait_list(t, keep); }

DEFINE_FILTER(drop_other_queues, is_user_or_same_queue)
DEFINE_FILTER(drop_own_queue, is_other_queue)
DEFINE_FILTER(drop_user_events, is_command)

static cl_int drop_all_but_first(struct transfer *t)
{
    t->wait_count = 1;
    return proceed(t);
}

static cl_int drop_last(struct transfer *t)
{
    t->wait_count--;
    return proceed(t);
}

static cl_int demote_to_marker(struct transfer *t)
{
    t->command = MARKER;
    return proceed(t);
}

static cl_context get_queue_context(cl_command_queue queue)
{
    cl_context context = NULL;
    driver.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    return context;
}

/* Runs the command at once on a private queue, ahead of those before it in its own. */
static cl_int bypass_queue(struct transfer *t)
{
    t->queue = driver.clCreateCommandQueue(get_queue_context(t->queue), get_queue_device(t->queue),
                                           0, NULL);
    cl_int status = proceed(t);
    driver.clFinish(t->queue);
    driver.clReleaseCommandQueue(t->queue);
    return status;
}

/* A wait that returns early leaves the last byte wrong until the application's next command or
   wait. Emulated after a complete wait, because a real early return would depend on timing. */

static _Thread_local unsigned char *late_byte, late_value;

static void deliver_late_byte(void)
{
    if (is_address_mapped(late_byte) && *late_byte == (unsigned char)~late_value)
        *late_byte = late_value;
}

static void delay_byte(unsigned char *byte)
{
    late_byte = byte;
    late_value = *byte;
    *byte = ~late_value;
    before_next_call(deliver_late_byte);
}

static cl_int return_map_early(struct transfer *t)
{
    cl_int status = proceed(t);
    if (!status)
        delay_byte(t->dst.host + *t->region - 1);
    return status;
}

WHEN(has_wait_list, t->wait_count && t->waits)
WHEN(waits_for_several, t->wait_count > 1)
WHEN(waits_for_three, t->wait_count > 2)
WHEN(on_out_of_order_queue, is_out_of_order(t->queue))
WHEN(waits_for_whole_queue, !t->wait_count && is_out_of_order(t->queue))
WHEN(is_small_queued_write, !t->blocking && !t->wait_count && *t->region <= INLINE_WRITE_LIMIT &&
                                !is_out_of_order(t->queue) && will_be_blocked(t))
WHEN(maps_outstanding_write, t->blocking && t->wait_count && t->map_flags & CL_MAP_READ &&
                                 is_outstanding(&get_object_history(t->src.object)->last_write))

static const struct fault faults[] = {
    {"wait_list_first_only", ANY_COMMAND, waits_for_several, drop_all_but_first},
    {"wait_list_of_three_truncated", ANY_COMMAND, waits_for_three, drop_last},
    {"cross_queue_wait_dropped", ANY_COMMAND, has_wait_list, drop_other_queues},
    {"same_queue_wait_dropped", ANY_COMMAND, has_wait_list, drop_own_queue},
    {"user_event_ignored", ANY_COMMAND, has_wait_list, drop_user_events},
    {"fill_ignores_wait_list", FILL_BUFFER, has_wait_list, drop_wait_list},
    {"image_copy_ignores_wait_list", COPY_IMAGE, has_wait_list, drop_wait_list},
    {"barrier_ignored", BARRIER, on_out_of_order_queue, demote_to_marker},
    {"marker_ignored", MARKER, waits_for_whole_queue, bypass_queue},
    {"small_write_bypasses_queue", WRITE_BUFFER, is_small_queued_write, bypass_queue},
    {"blocking_map_returns_early", MAP_BUFFER, maps_outstanding_write, return_map_early},
};

/* Only the first event's queue is waited for. */
static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    unsigned char *byte = NULL;
    for (cl_uint i = 1; events && i < count; i++) {
        struct history *history = get_event_history(events[i]);
        if (history->last_host_byte && is_outstanding(&history->last_command) &&
            get_event_queue(events[i]) != get_event_queue(*events))
            byte = history->last_host_byte;
    }
    cl_int status = next.clWaitForEvents(count, events);
    if (!status && byte)
        delay_byte(byte);
    return status;
}

static cl_int set_user_event(cl_event event, cl_int status)
{
    if (get_event_history(event)->has_dependents)
        hang(NULL);
    return next.clSetUserEventStatus(event, status);
}

static cl_int set_callback(cl_event event, cl_int status, event_callback *callback, void *user_data)
{
    if (!callback || !is_blocked(&get_event_history(event)->last_command))
        return next.clSetEventCallback(event, status, callback, user_data);
    if (callback_early)
        callback(event, status, user_data);
    if (callback_early || callback_lost)
        return CL_SUCCESS;
    next.clSetEventCallback(event, status, callback, user_data);
    return next.clSetEventCallback(event, status, callback, user_data);
}

void install_events(cl_icd_dispatch *table)
{
    bool enabled = enable_faults(faults, COUNT(faults));
    bool wait_returns_early, user_event_hangs;
    enabled |= wait_returns_early = is_enabled("wait_returns_after_first_event");
    enabled |= user_event_hangs = is_enabled("user_event_hangs");
    enabled |= callback_early = is_enabled("callback_early");
    enabled |= callback_lost = is_enabled("callback_lost");
    enabled |= callback_twice = is_enabled("callback_twice");
    if (!enabled)
        return;
    install_history(table);
    next = *table;
    if (wait_returns_early)
        table->clWaitForEvents = wait_for_events;
    if (user_event_hangs)
        table->clSetUserEventStatus = set_user_event;
    if (callback_early || callback_lost || callback_twice)
        table->clSetEventCallback = set_callback;
}
