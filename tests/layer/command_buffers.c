/* Faults in cl_khr_command_buffer. The prototypes are those of revision 0.9.5 and later, which
   older headers lack. */
#include "transfer.h"

#define SYNC_POINTS cl_uint wait_count, const cl_uint *waits, cl_uint *sync_point, void *handle

static cl_int (*driver_record_copy)(void *, cl_command_queue, const void *, cl_mem, cl_mem, size_t,
                                    size_t, size_t, SYNC_POINTS);
static cl_int (*driver_finalize)(void *);

static registry enqueued_buffers;
static _Thread_local unsigned recorded_copy_count;

/* A copy after the first moves one byte, which keeps its sync point valid. */
static cl_int record_copy(void *command_buffer, cl_command_queue queue, const void *properties,
                          cl_mem src, cl_mem dst, size_t src_offset, size_t dst_offset, size_t size,
                          SYNC_POINTS)
{
    return driver_record_copy(command_buffer, queue, properties, src, dst, src_offset, dst_offset,
                              recorded_copy_count++ ? 1 : size, wait_count, waits, sync_point,
                              handle);
}

static cl_int finalize_command_buffer(void *command_buffer)
{
    recorded_copy_count = 0;
    forget(&enqueued_buffers, command_buffer); /* The driver reuses handles. */
    return driver_finalize(command_buffer);
}

static cl_int skip_if_enqueued_before(struct transfer *t)
{
    if (recall(&enqueued_buffers, t->command_buffer))
        return skip(t);
    remember(&enqueued_buffers, t->command_buffer, t->command_buffer);
    return proceed(t);
}

static const struct fault faults[] = {
    {"command_buffer_runs_once", COMMAND_BUFFER, always, skip_if_enqueued_before},
    {"command_buffer_ignores_wait_list", COMMAND_BUFFER, always, drop_wait_list},
};

void install_command_buffers(cl_icd_dispatch *table)
{
    bool loses_copy = is_enabled("command_buffer_loses_copy");
    if (loses_copy)
        intercept_extension("clCommandCopyBufferKHR", record_copy, &driver_record_copy);
    if (enable_faults(faults, COUNT(faults)) || loses_copy)
        intercept_extension("clFinalizeCommandBufferKHR", finalize_command_buffer,
                            &driver_finalize);
}
