/* The commands without a box in a memory object, as transfers: markers, barriers, migrations, SVM,
   USM and command buffers. */
#include "transfer.h"

static registry command_buffer_queues; /* The queue given at creation, by command buffer. */

static cl_int (*driver_usm_copy)(cl_command_queue, cl_bool, void *, const void *, size_t, EVENTS);
static cl_int (*driver_usm_fill)(cl_command_queue, void *, const void *, size_t, size_t, EVENTS);
static void *(*driver_create_command_buffer)(cl_uint, const cl_command_queue *, const void *,
                                             cl_int *);
static cl_int (*driver_enqueue_command_buffer)(cl_uint, cl_command_queue *, void *, EVENTS);

static cl_int submit_other_command(struct transfer *t)
{
    cl_command_queue queue = t->queue;
    void *src = t->src.host, *dst = t->dst.host;
    size_t size = *t->region;
    cl_uint wait_count = t->wait_count;
    const cl_event *waits = t->waits;
    cl_event *event = t->event;
    switch (t->command) {
    case MARKER:
        return driver.clEnqueueMarkerWithWaitList(queue, PASS_EVENTS);
    case BARRIER:
        return driver.clEnqueueBarrierWithWaitList(queue, PASS_EVENTS);
    case MIGRATE:
        return driver.clEnqueueMigrateMemObjects(queue, t->migration.count, t->migration.objects,
                                                 t->migration.flags, PASS_EVENTS);
    case SVM_COPY:
        return driver.clEnqueueSVMMemcpy(queue, t->blocking, dst, src, size, PASS_EVENTS);
    case SVM_FILL:
        return driver.clEnqueueSVMMemFill(queue, dst, t->pattern, t->pattern_size, size,
                                          PASS_EVENTS);
    case SVM_MAP:
        return driver.clEnqueueSVMMap(queue, t->blocking, t->map_flags, src, size, PASS_EVENTS);
    case SVM_UNMAP:
        return driver.clEnqueueSVMUnmap(queue, dst, PASS_EVENTS);
    case USM_COPY:
        return driver_usm_copy(queue, t->blocking, dst, src, size, PASS_EVENTS);
    case USM_FILL:
        return driver_usm_fill(queue, dst, t->pattern, t->pattern_size, size, PASS_EVENTS);
    default:
        return driver_enqueue_command_buffer(1, &queue, t->command_buffer, PASS_EVENTS);
    }
}

#define START_OTHER(...) START(__VA_ARGS__, .submit = submit_other_command)

static cl_int enqueue_marker(cl_command_queue queue, EVENTS) { return START_OTHER(MARKER, queue); }

static cl_int enqueue_barrier(cl_command_queue queue, EVENTS)
{
    return START_OTHER(BARRIER, queue);
}

static cl_int migrate_objects(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                              cl_mem_migration_flags flags, EVENTS)
{
    return START_OTHER(MIGRATE, queue, .migration = {count, objects, flags});
}

#define DEFINE_COPY(name, command)                                                                 \
    static cl_int name(cl_command_queue queue, cl_bool blocking, void *dst, const void *src,       \
                       size_t size, EVENTS)                                                        \
    {                                                                                              \
        return START_OTHER(command, queue, {(void *)src}, {dst}, {size, 1, 1},                     \
                           .blocking = blocking);                                                  \
    }

#define DEFINE_FILL(name, command)                                                                 \
    static cl_int name(cl_command_queue queue, void *dst, const void *pattern,                     \
                       size_t pattern_size, size_t size, EVENTS)                                   \
    {                                                                                              \
        return START_OTHER(command, queue, .dst = {dst}, {size, 1, 1}, .pattern = pattern,         \
                           pattern_size);                                                          \
    }

DEFINE_COPY(copy_svm, SVM_COPY)
DEFINE_COPY(copy_usm, USM_COPY)
DEFINE_FILL(fill_svm, SVM_FILL)
DEFINE_FILL(fill_usm, USM_FILL)

static cl_int map_svm(cl_command_queue queue, cl_bool blocking, cl_map_flags flags, void *pointer,
                      size_t size, EVENTS)
{
    return START_OTHER(SVM_MAP, queue, {pointer}, .region = {size, 1, 1}, .blocking = blocking,
                       .map_flags = flags);
}

static cl_int unmap_svm(cl_command_queue queue, void *pointer, EVENTS)
{
    return START_OTHER(SVM_UNMAP, queue, .dst = {pointer});
}

static void *create_command_buffer(cl_uint queue_count, const cl_command_queue *queues,
                                   const void *properties, cl_int *error)
{
    void *command_buffer = driver_create_command_buffer(queue_count, queues, properties, error);
    if (command_buffer) {
        forget(&command_buffer_queues, command_buffer); /* The driver reuses handles. */
        remember(&command_buffer_queues, command_buffer, *queues);
    }
    return command_buffer;
}

static cl_int enqueue_command_buffer(cl_uint queue_count, cl_command_queue *queues,
                                     void *command_buffer, EVENTS)
{
    cl_command_queue queue = queues ? *queues : recall(&command_buffer_queues, command_buffer);
    if (queue_count > 1 || !queue)
        return driver_enqueue_command_buffer(queue_count, queues, command_buffer, PASS_EVENTS);
    return START_OTHER(COMMAND_BUFFER, queue, .command_buffer = command_buffer);
}

void wrap_other_commands(cl_icd_dispatch *table)
{
    table->clEnqueueMarkerWithWaitList = enqueue_marker;
    table->clEnqueueBarrierWithWaitList = enqueue_barrier;
    table->clEnqueueMigrateMemObjects = migrate_objects;
    table->clEnqueueSVMMemcpy = copy_svm;
    table->clEnqueueSVMMemFill = fill_svm;
    table->clEnqueueSVMMap = map_svm;
    table->clEnqueueSVMUnmap = unmap_svm;
    intercept_extension("clEnqueueMemcpyINTEL", copy_usm, &driver_usm_copy);
    intercept_extension("clEnqueueMemFillINTEL", fill_usm, &driver_usm_fill);
    intercept_extension("clCreateCommandBufferKHR", create_command_buffer,
                        &driver_create_command_buffer);
    intercept_extension("clEnqueueCommandBufferKHR", enqueue_command_buffer,
                        &driver_enqueue_command_buffer);
}
