/* Faults of a driver that frees, or stops tracking, what commands and other objects still use. */
#include "history.h"

#define SUB_BUFFER_ALIGNMENT 128 /* PoCL's, in bytes. */

static cl_icd_dispatch next;
static bool release_crashes;

static _Thread_local struct {
    cl_mem source;
    cl_event event;
    unsigned char *last_byte;
    struct epoch epoch;
} last_read;

static bool lost_unaligned_sub_buffer(cl_mem object)
{
    struct history *history = get_object_history(object);
    return history->had_unaligned_sub_buffer && !history->sub_buffer_count;
}

WHEN(uses_former_parent,
     lost_unaligned_sub_buffer(t->src.object) || lost_unaligned_sub_buffer(t->dst.object))
WHEN(reads_orphan_sub_buffer,
     is_sub_buffer(t->src.object) && get_object_history(get_parent(t->src.object))->is_released)

static cl_int fail_assertion(struct transfer *t)
{
    die("assertion failed", "the released sub-buffers do not cover whole aligned blocks");
}

static cl_int record_read(struct transfer *t)
{
    cl_event event, *requested_event = t->event;
    t->event = &event;
    cl_int status = proceed(t);
    if (status)
        return status;
    if (requested_event)
        driver.clRetainEvent(*requested_event = event);
    if (last_read.event)
        driver.clReleaseEvent(last_read.event);
    last_read.source = t->src.object;
    last_read.event = event;
    last_read.last_byte = t->dst.host + *t->region - 1;
    update_epoch(&last_read.epoch, false);
    return status;
}

/* As if the source had been recycled before the read was complete. */
static void corrupt_last_read(void)
{
    driver.clWaitForEvents(1, &last_read.event);
    *last_read.last_byte ^= 0xff;
}

static const struct fault faults[] = {
    {"release_corrupts_outstanding_read", READ_BUFFER, always, record_read},
    {"parent_aborts_after_unaligned_sub_buffer", ANY_COMMAND, uses_former_parent, fail_assertion},
    {"parent_release_clears_sub_buffer", ANY_COMMAND, reads_orphan_sub_buffer, clear_source},
};

static cl_int release_object(cl_mem object)
{
    struct history *history = get_object_history(object);
    if (history->extra_references)
        return next.clReleaseMemObject(object);
    if (is_sub_buffer(object) && get_memory_size(object) % SUB_BUFFER_ALIGNMENT)
        get_object_history(get_parent(object))->had_unaligned_sub_buffer = true;
    if (release_crashes && is_outstanding(&history->last_command))
        crash(NULL);
    if (object == last_read.source && is_outstanding(&last_read.epoch))
        corrupt_last_read();
    return next.clReleaseMemObject(object);
}

static cl_int release_event(cl_event event)
{
    struct history *history = get_event_history(event);
    if (!history->extra_references && history->has_dependents && is_blocked(&history->last_command))
        crash(NULL);
    return next.clReleaseEvent(event);
}

static cl_int release_queue(cl_command_queue queue)
{
    struct history *history = get_queue_history(queue);
    if (!history->extra_references && is_outstanding(&history->last_command))
        crash(NULL);
    return next.clReleaseCommandQueue(queue);
}

/* The initial upload shares a staging buffer with the outstanding commands, and loses its tail. */
static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error)
{
    if (!host || !size || !(flags & CL_MEM_COPY_HOST_PTR) || !is_any_command_outstanding())
        return next.clCreateBuffer(context, flags, size, host, error);
    void *first_half = memcpy(calloc(1, size), host, size / 2);
    cl_mem buffer = next.clCreateBuffer(context, flags, size, first_half, error);
    free(first_half);
    return buffer;
}

void install_lifetimes(cl_icd_dispatch *table)
{
    bool enabled = enable_faults(faults, COUNT(faults));
    bool event_release_crashes, queue_release_crashes, late_creation_truncates;
    enabled |= release_crashes = is_enabled("release_in_use_crashes");
    enabled |= event_release_crashes = is_enabled("event_release_crashes");
    enabled |= queue_release_crashes = is_enabled("queue_release_crashes");
    enabled |= late_creation_truncates = is_enabled("late_creation_truncates_upload");
    if (!enabled)
        return;
    install_history(table);
    next = *table;
    table->clReleaseMemObject = release_object;
    if (event_release_crashes)
        table->clReleaseEvent = release_event;
    if (queue_release_crashes)
        table->clReleaseCommandQueue = release_queue;
    if (late_creation_truncates)
        table->clCreateBuffer = create_buffer;
}
