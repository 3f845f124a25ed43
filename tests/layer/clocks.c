/* Slow commands and false clocks.

   A slowed command stays asynchronous, because waiting for each would add the driver's latency and
   drown a slowdown of 3%. Instead, the call that sees it finish spins for a share of the time since
   it was enqueued, and its timestamps are stretched by the same share. */
#include "layer.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static cl_icd_dispatch next;
static double copy_share, transfer_share, clock_rate = 1;
static int delay_ms, stutter_period;
static atomic_int copies_to_stall;
static bool clock_reversed, clock_zero;

/* The slowed commands that this thread has not yet waited for. */
static _Thread_local struct {
    double since, share;
} owed;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void owe(double share)
{
    if (!owed.share) {
        owed.since = now();
        owed.share = share;
    }
}

static cl_int pay(cl_int status)
{
    if (owed.share) {
        double end = now();
        end += (end - owed.since) * owed.share;
        while (now() < end)
            continue;
        owed.share = 0;
    }
    return status;
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t from, size_t to,
                          size_t size, EVENTS)
{
    if (copies_to_stall > 0 && !--copies_to_stall)
        usleep(500000);
    if (delay_ms)
        usleep(delay_ms * 1000);
    static _Atomic unsigned calls;
    owe(stutter_period && ++calls % stutter_period == 0 ? 9 : copy_share);
    return next.clEnqueueCopyBuffer(queue, src, dst, from, to, size, PASS_EVENTS);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *host, EVENTS)
{
    owe(transfer_share);
    cl_int status =
        next.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host, PASS_EVENTS);
    return blocking ? pay(status) : status;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, EVENTS)
{
    owe(transfer_share);
    cl_int status =
        next.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, PASS_EVENTS);
    return blocking ? pay(status) : status;
}

static cl_int finish(cl_command_queue queue) { return pay(next.clFinish(queue)); }

static double share_of(cl_event event)
{
    cl_command_type type = 0;
    next.clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    if (type == CL_COMMAND_COPY_BUFFER)
        return copy_share;
    return type == CL_COMMAND_WRITE_BUFFER || type == CL_COMMAND_READ_BUFFER ? transfer_share : 0;
}

static cl_int wait_for(cl_uint count, const cl_event *events)
{
    cl_int status = next.clWaitForEvents(count, events);
    for (cl_uint i = 0; i < count && owed.share && !status; i++)
        if (share_of(events[i]))
            pay(status);
    return status;
}

static cl_int get_time(cl_event event, cl_profiling_info name, ANSWER)
{
    if (clock_reversed && name == CL_PROFILING_COMMAND_START)
        name = CL_PROFILING_COMMAND_END;
    else if (clock_reversed && name == CL_PROFILING_COMMAND_END)
        name = CL_PROFILING_COMMAND_START;
    cl_int status = next.clGetEventProfilingInfo(event, name, PASS_ANSWER);
    if (status || !value)
        return status;

    /* One epoch for all events stretches a batch's span as much as each command in it. */
    static _Atomic cl_ulong epoch;
    cl_ulong *time = value;
    atomic_compare_exchange_strong(&epoch, &(cl_ulong){0}, *time);
    double rate = clock_rate * (1 + share_of(event));
    *time = clock_zero ? 0 : epoch + (int64_t)((int64_t)(*time - epoch) * rate);
    return status;
}

void install_clocks(cl_icd_dispatch *table)
{
    copy_share = get_fault_amount("slow_copy") / 100;
    transfer_share = get_fault_amount("slow_transfer") / 100;
    copies_to_stall = get_fault_amount("stall_nth_copy");
    /* Every nth copy takes ten times as long, in wall time alone. */
    stutter_period = get_fault_amount("stutter_copy");
    delay_ms = get_fault_amount("delay_copy");
    clock_reversed = is_enabled("clock_reversed");
    clock_zero = is_enabled("clock_zero");
    if (is_enabled("clock_triple"))
        clock_rate = 3;
    if (is_enabled("clock_tenth"))
        clock_rate = 0.1;
    /* Always installed, so that a baseline without faults pays the same overhead. */
    next = *table;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueReadBuffer = read_buffer;
    table->clFinish = finish;
    table->clWaitForEvents = wait_for;
    table->clGetEventProfilingInfo = get_time;
}
