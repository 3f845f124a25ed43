/* The queries and effects that faults of several kinds share. */
#include "transfer.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEFINE_QUERY(name, type, handle_type, function, parameter)                                 \
    type name(handle_type handle)                                                                  \
    {                                                                                              \
        type value = 0;                                                                            \
        if (handle)                                                                                \
            driver.function(handle, parameter, sizeof value, &value, NULL);                        \
        return value;                                                                              \
    }

DEFINE_QUERY(get_memory_flags, cl_mem_flags, cl_mem, clGetMemObjectInfo, CL_MEM_FLAGS)
DEFINE_QUERY(get_parent, cl_mem, cl_mem, clGetMemObjectInfo, CL_MEM_ASSOCIATED_MEMOBJECT)
DEFINE_QUERY(get_sub_buffer_offset, size_t, cl_mem, clGetMemObjectInfo, CL_MEM_OFFSET)
DEFINE_QUERY(get_memory_size, size_t, cl_mem, clGetMemObjectInfo, CL_MEM_SIZE)
DEFINE_QUERY(get_memory_type, cl_mem_object_type, cl_mem, clGetMemObjectInfo, CL_MEM_TYPE)
DEFINE_QUERY(get_queue_device, cl_device_id, cl_command_queue, clGetCommandQueueInfo,
             CL_QUEUE_DEVICE)
DEFINE_QUERY(get_queue_properties, cl_command_queue_properties, cl_command_queue,
             clGetCommandQueueInfo, CL_QUEUE_PROPERTIES)
DEFINE_QUERY(get_event_queue, cl_command_queue, cl_event, clGetEventInfo, CL_EVENT_COMMAND_QUEUE)

cl_mem get_root(cl_mem object)
{
    cl_mem parent = get_parent(object);
    return parent ? get_root(parent) : object;
}

bool is_sub_buffer(cl_mem object)
{
    return get_parent(object) && get_memory_type(object) == CL_MEM_OBJECT_BUFFER;
}

bool is_out_of_order(cl_command_queue queue)
{
    return get_queue_properties(queue) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
}

bool is_address_mapped(const void *address)
{
    return !msync((void *)((uintptr_t)address & -(uintptr_t)getpagesize()), 1, MS_ASYNC);
}

bool always(const struct transfer *t) { return true; }

cl_int skip(struct transfer *t)
{
    cl_event marker;
    cl_int status = driver.clEnqueueMarkerWithWaitList(t->queue, t->wait_count, t->waits, &marker);
    if (status)
        return status;
    if (t->blocking)
        status = driver.clWaitForEvents(1, &marker);
    if (t->event)
        *t->event = marker;
    else
        driver.clReleaseEvent(marker);
    return status;
}

cl_int crash(struct transfer *t)
{
    signal(SIGSEGV, SIG_DFL); /* LLVM's handler returns, which only a real fault would outlast. */
    return raise(SIGSEGV);
}

cl_int hang(struct transfer *t)
{
    for (;;)
        pause();
    return CL_SUCCESS;
}

cl_int drop_wait_list(struct transfer *t)
{
    t->wait_count = 0;
    t->waits = NULL;
    return proceed(t);
}

cl_int filter_wait_list(struct transfer *t, bool (*keep)(const struct transfer *t, cl_event event))
{
    if (!t->waits)
        return proceed(t);
    cl_event kept[t->wait_count + 1];
    cl_uint kept_count = 0;
    for (cl_uint i = 0; i < t->wait_count; i++)
        if (keep(t, t->waits[i]))
            kept[kept_count++] = t->waits[i];
    t->wait_count = kept_count;
    t->waits = kept_count ? kept : NULL;
    return proceed(t);
}

cl_int enqueue_clear(cl_command_queue queue, cl_mem object, EVENTS)
{
    static const cl_uint4 zeros;
    struct side side = {.object = object, .kind = get_memory_type(object)};
    if (side.kind == CL_MEM_OBJECT_BUFFER)
        return driver.clEnqueueFillBuffer(queue, object, &zeros, 1, 0, get_memory_size(object),
                                          PASS_EVENTS);
    size_t region[3] = {extent_of(&side, 0), extent_of(&side, 1), extent_of(&side, 2)};
    return driver.clEnqueueFillImage(queue, object, &zeros, side.origin, region, PASS_EVENTS);
}

cl_int clear_and_proceed(struct transfer *t, cl_mem object)
{
    cl_event cleared;
    if (enqueue_clear(t->queue, object, t->wait_count, t->waits, &cleared))
        return proceed(t);
    t->wait_count = 1;
    t->waits = &cleared;
    cl_int status = proceed(t);
    driver.clReleaseEvent(cleared);
    return status;
}

cl_int clear_source(struct transfer *t) { return clear_and_proceed(t, t->src.object); }
