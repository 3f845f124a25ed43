/* Faults that never free memory: a reference that is not dropped, or a small record. */
#include "transfer.h"

#define RECORD_SIZE 256

static cl_icd_dispatch next;

static void leak_record(void)
{
    static void *volatile record; /* Keeps the compiler from removing the allocation. */
    record = malloc(RECORD_SIZE);
    memset(record, 1, RECORD_SIZE);
}

static cl_int leak_destination(struct transfer *t)
{
    driver.clRetainMemObject(t->dst.object);
    return proceed(t);
}

static cl_int leak_event(struct transfer *t)
{
    cl_int status = proceed(t);
    if (!status && t->event)
        driver.clRetainEvent(*t->event);
    return status;
}

static cl_int leak_command_record(struct transfer *t)
{
    leak_record();
    return proceed(t);
}

static const struct fault faults[] = {
    {"fill_leaks_buffer", FILL_BUFFER, always, leak_destination},
    {"copy_leaks_image", COPY_IMAGE, always, leak_destination},
    {"event_leaks", ANY_COMMAND, always, leak_event},
    {"map_leaks", MAP_BUFFER, always, leak_command_record},
};

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *info, cl_int *error)
{
    leak_record();
    return next.clCreateSubBuffer(parent, flags, type, info, error);
}

static cl_int release_queue(cl_command_queue queue)
{
    leak_record();
    return next.clReleaseCommandQueue(queue);
}

void install_leaks(cl_icd_dispatch *table)
{
    enable_faults(faults, COUNT(faults));
    next = *table;
    if (is_enabled("sub_buffer_leaks"))
        table->clCreateSubBuffer = create_sub_buffer;
    if (is_enabled("queue_leaks"))
        table->clReleaseCommandQueue = release_queue;
}
