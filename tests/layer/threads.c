/* Faults of a driver that lacks a lock, or keeps its context in thread-local storage. */
#include "transfer.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

/* Long enough for a thread that is runnable on a loaded machine to reach its own call. */
#define RACE_WINDOW_NS 100000000

static cl_icd_dispatch next;

static bool is_secondary_thread(void) { return gettid() != getpid(); }

/* Whether another thread is inside a call with the same `resource`. A real race lasts nanoseconds,
   so a secondary thread stays inside its first call until a second thread arrives. */
static bool detect_race(const void *resource)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER;
    static const void *occupied_resource;
    static _Thread_local bool has_entered;

    pthread_mutex_lock(&lock);
    bool is_race = occupied_resource == resource;
    if (is_race) {
        occupied_resource = NULL;
        pthread_cond_broadcast(&arrival);
    } else if (!occupied_resource && !has_entered && is_secondary_thread()) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + RACE_WINDOW_NS) / 1000000000;
        deadline.tv_nsec = (deadline.tv_nsec + RACE_WINDOW_NS) % 1000000000;
        occupied_resource = resource;
        if (pthread_cond_timedwait(&arrival, &lock, &deadline))
            occupied_resource = NULL;
    }
    has_entered = true;
    pthread_mutex_unlock(&lock);
    return is_race;
}

WHEN(races_on_device, detect_race(get_queue_device(t->queue)))
WHEN(races_on_queue, detect_race(t->queue))
WHEN(on_secondary_thread, is_secondary_thread())

static cl_int refuse_without_context(struct transfer *t) { return CL_OUT_OF_RESOURCES; }

#define BUFFER_COMMANDS (WRITE_BUFFER | READ_BUFFER | COPY_BUFFER | FILL_BUFFER | ANY_RECT)

static const struct fault faults[] = {
    {"concurrent_enqueue_lost", BUFFER_COMMANDS, races_on_device, skip},
    {"concurrent_enqueue_on_one_queue_crashes", ANY_COMMAND, races_on_queue, crash},
    {"secondary_thread_fill_refused", FILL_BUFFER, on_secondary_thread, refuse_without_context},
};

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *error)
{
    if (detect_race(context))
        crash(NULL);
    return next.clCreateCommandQueue(context, device, properties, error);
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                                     const cl_queue_properties *properties,
                                                     cl_int *error)
{
    if (detect_race(context))
        crash(NULL);
    return next.clCreateCommandQueueWithProperties(context, device, properties, error);
}

void install_threads(cl_icd_dispatch *table)
{
    enable_faults(faults, COUNT(faults));
    if (!is_enabled("concurrent_queue_creation_crashes"))
        return;
    next = *table;
    table->clCreateCommandQueue = create_queue;
    table->clCreateCommandQueueWithProperties = create_queue_with_properties;
}
