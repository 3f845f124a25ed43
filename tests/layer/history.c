/* Records the histories of history.h. */
#include "history.h"

#include <pthread.h>

static cl_icd_dispatch next;
static registry objects, queues, events;
static _Atomic unsigned wait_epoch = 1, user_event_epoch = 1;
static struct epoch newest_command;

bool is_outstanding(const struct epoch *epoch) { return epoch->wait == wait_epoch; }
bool is_blocked(const struct epoch *epoch) { return epoch->user_event == user_event_epoch; }
bool is_any_command_outstanding(void) { return is_outstanding(&newest_command); }

void update_epoch(struct epoch *epoch, bool blocked)
{
    epoch->wait = wait_epoch;
    if (blocked)
        epoch->user_event = user_event_epoch;
}

static void delete_object_history(cl_mem object, void *unused) { free(forget(&objects, object)); }

static struct history *get_history(registry *records, void *handle)
{
    static pthread_mutex_t creation_lock = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local struct history empty;
    pthread_mutex_lock(&creation_lock);
    struct history *history = recall(records, handle);
    /* A released parent lives on in its sub-buffers, and so must its history. */
    if (!history && handle &&
        (records != &objects ||
         !next.clSetMemObjectDestructorCallback(handle, delete_object_history, NULL)))
        remember(records, handle, history = calloc(1, sizeof *history));
    pthread_mutex_unlock(&creation_lock);
    return history ? history : memset(&empty, 0, sizeof empty);
}

struct history *get_object_history(cl_mem object) { return get_history(&objects, object); }
struct history *get_queue_history(cl_command_queue queue) { return get_history(&queues, queue); }
struct history *get_event_history(cl_event event) { return get_history(&events, event); }

bool will_be_blocked(const struct transfer *t)
{
    for (cl_uint i = 0; t->waits && i < t->wait_count; i++) {
        struct history *event = get_event_history(t->waits[i]);
        if (event->is_incomplete_user_event || is_blocked(&event->last_command))
            return true;
    }
    struct history *queue = get_queue_history(t->queue);
    bool waits_for_queue = t->command & (MARKER | BARRIER) && !t->wait_count;
    return is_blocked(waits_for_queue ? &queue->last_command : &queue->last_ordering_command);
}

static void record_map(const struct transfer *t)
{
    struct history *object = get_object_history(t->src.object);
    if (!object->map_count) {
        object->oldest_map_offset = *t->src.origin;
        object->peak_map_count = 0;
    }
    if (++object->map_count > object->peak_map_count)
        object->peak_map_count = object->map_count;
    object->newest_map = t->dst.host;
}

static void record_objects(const struct transfer *t, bool blocked)
{
    if (t->src.object) {
        struct history *source = get_object_history(t->src.object);
        update_epoch(&source->last_command, blocked);
        source->source_commands |= t->command;
    }
    /* Programs rarely wait for an unmap, so counting it would expose faults to a single map. */
    if (t->dst.object && !(t->command & ANY_UNMAP)) {
        struct history *destination = get_object_history(t->dst.object);
        update_epoch(&destination->last_command, blocked);
        update_epoch(&destination->last_write, blocked);
    }
    if (t->dst.object && t->map_flags != CL_MAP_READ)
        get_object_history(get_root(t->dst.object))->writer_device = get_queue_device(t->queue);
    for (cl_uint i = 0; i < t->migration.count; i++)
        get_object_history(t->migration.objects[i])->migration_flags = t->migration.flags;
    if (t->command & ANY_MAP)
        record_map(t);
    if (t->command & ANY_UNMAP)
        get_object_history(t->dst.object)->map_count--;
}

static cl_int record_transfer(struct transfer *t)
{
    struct transfer requested = *t; /* Faults modify `t`. */
    bool blocked = will_be_blocked(t);
    cl_int status = proceed(t);
    if (status)
        return status;
    if (t->command & ANY_MAP)
        requested.dst = t->dst;
    t = &requested;

    record_objects(t, blocked);
    struct history *queue = get_queue_history(t->queue);
    update_epoch(&queue->last_command, blocked);
    if (t->command == BARRIER || !is_out_of_order(t->queue))
        update_epoch(&queue->last_ordering_command, blocked);
    update_epoch(&newest_command, blocked);
    for (cl_uint i = 0; i < t->wait_count; i++)
        get_event_history(t->waits[i])->has_dependents = true;
    if (t->event) {
        struct history *event = get_event_history(*t->event);
        update_epoch(&event->last_command, blocked);
        if (t->command == READ_BUFFER && *t->region)
            event->last_host_byte = t->dst.host + *t->region - 1;
    }
    if (t->blocking)
        wait_epoch++;
    return status;
}

static cl_int finish_queue(cl_command_queue queue)
{
    wait_epoch++;
    return next.clFinish(queue);
}

static cl_int wait_for_events(cl_uint count, const cl_event *list)
{
    wait_epoch++;
    return next.clWaitForEvents(count, list);
}

static cl_event create_user_event(cl_context context, cl_int *error)
{
    cl_event event = next.clCreateUserEvent(context, error);
    get_event_history(event)->is_incomplete_user_event = true;
    return event;
}

static cl_int set_user_event(cl_event event, cl_int status)
{
    get_event_history(event)->is_incomplete_user_event = false;
    user_event_epoch++;
    return next.clSetUserEventStatus(event, status);
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *region, cl_int *error)
{
    cl_mem sub_buffer = next.clCreateSubBuffer(parent, flags, type, region, error);
    if (sub_buffer)
        get_object_history(parent)->sub_buffer_count++;
    return sub_buffer;
}

static cl_int retain_object(cl_mem object)
{
    get_object_history(object)->extra_references++;
    return next.clRetainMemObject(object);
}

static cl_int release_object(cl_mem object)
{
    struct history *history = get_object_history(object);
    if (--history->extra_references < 0) {
        history->is_released = true;
        if (is_sub_buffer(object))
            get_object_history(get_parent(object))->sub_buffer_count--;
    }
    return next.clReleaseMemObject(object);
}

#define DEFINE_REFERENCE_COUNTING(noun, type, records, Noun)                                       \
    static cl_int retain_##noun(type handle)                                                       \
    {                                                                                              \
        get_history(&records, handle)->extra_references++;                                         \
        return next.clRetain##Noun(handle);                                                        \
    }                                                                                              \
    static cl_int release_##noun(type handle)                                                      \
    {                                                                                              \
        if (--get_history(&records, handle)->extra_references < 0)                                 \
            free(forget(&records, handle));                                                        \
        return next.clRelease##Noun(handle);                                                       \
    }

DEFINE_REFERENCE_COUNTING(queue, cl_command_queue, queues, CommandQueue)
DEFINE_REFERENCE_COUNTING(event, cl_event, events, Event)

void install_history(cl_icd_dispatch *table)
{
    if (next.clFinish)
        return;
    next = *table;
    observe_transfers(record_transfer);
    table->clFinish = finish_queue;
    table->clWaitForEvents = wait_for_events;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clRetainMemObject = retain_object;
    table->clReleaseMemObject = release_object;
    table->clRetainCommandQueue = retain_queue;
    table->clReleaseCommandQueue = release_queue;
    table->clRetainEvent = retain_event;
    table->clReleaseEvent = release_event;
}
