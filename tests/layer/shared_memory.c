/* Faults in SVM and USM. Drivers find the hazards between commands by memory object, and a pointer
   has none. */
#include "history.h"

#include <pthread.h>

enum allocation_kind { SYSTEM, COARSE_SVM, FINE_SVM, DEVICE_USM, SHARED_USM };

struct range {
    const unsigned char *start;
    size_t size;
};

static cl_icd_dispatch next;
static void *(*driver_allocate_device)(cl_context, cl_device_id, const void *, size_t, cl_uint,
                                       cl_int *);
static typeof(driver_allocate_device) driver_allocate_shared;
static cl_int (*driver_free_usm)(cl_context, void *);
static typeof(driver_free_usm) driver_free_usm_blocking;

static pthread_mutex_t allocation_lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation {
    struct range range;
    enum allocation_kind kind;
    struct allocation *next;
} *allocations;

static bool do_ranges_overlap(struct range a, struct range b)
{
    return a.start < b.start + b.size && b.start < a.start + a.size;
}

static void *add_allocation(void *pointer, size_t size, enum allocation_kind kind)
{
    if (!pointer)
        return NULL;
    struct allocation *allocation = malloc(sizeof *allocation);
    pthread_mutex_lock(&allocation_lock);
    *allocation = (struct allocation){{pointer, size}, kind, allocations};
    allocations = allocation;
    pthread_mutex_unlock(&allocation_lock);
    return pointer;
}

static enum allocation_kind find_allocation(const void *pointer, bool remove)
{
    pthread_mutex_lock(&allocation_lock);
    struct allocation **link = &allocations;
    while (*link && !do_ranges_overlap((*link)->range, (struct range){pointer, 1}))
        link = &(*link)->next;
    struct allocation *allocation = *link;
    enum allocation_kind kind = allocation ? allocation->kind : SYSTEM;
    if (allocation && remove) {
        *link = allocation->next;
        free(allocation);
    }
    pthread_mutex_unlock(&allocation_lock);
    return kind;
}

/* Skips a non-blocking copy that reads what the previous command, still outstanding, writes. */
static cl_int skip_dependent_copy(struct transfer *t, enum allocation_kind kind)
{
    static _Thread_local struct range previous_destination;
    static _Thread_local struct epoch previous_command;
    struct range source = {t->src.host, t->src.host ? *t->region : 0};
    bool is_dependent = !t->blocking && is_outstanding(&previous_command) &&
                        find_allocation(source.start, false) == kind &&
                        do_ranges_overlap(source, previous_destination);
    previous_destination = (struct range){t->dst.host, *t->region};
    update_epoch(&previous_command, false);
    return is_dependent ? skip(t) : proceed(t);
}

static cl_int skip_in_fine_svm(struct transfer *t) { return skip_dependent_copy(t, FINE_SVM); }
static cl_int skip_in_system_svm(struct transfer *t) { return skip_dependent_copy(t, SYSTEM); }
static cl_int skip_in_device_usm(struct transfer *t) { return skip_dependent_copy(t, DEVICE_USM); }

WHEN(writes_shared_usm, find_allocation(t->dst.host, false) == SHARED_USM)
WHEN(writes_coarse_svm, find_allocation(t->dst.host, false) == COARSE_SVM)

static const struct fault faults[] = {
    {"fine_svm_dependent_copy_lost", SVM_COPY | SVM_FILL, always, skip_in_fine_svm},
    {"system_svm_dependent_copy_lost", SVM_COPY | SVM_FILL, always, skip_in_system_svm},
    {"device_usm_dependent_copy_lost", USM_COPY | USM_FILL, always, skip_in_device_usm},
    {"coarse_svm_copy_ignores_wait_list", SVM_COPY, writes_coarse_svm, drop_wait_list},
    {"shared_usm_fill_ignores_wait_list", USM_FILL, writes_shared_usm, drop_wait_list},
};

static void *allocate_svm(cl_context context, cl_svm_mem_flags flags, size_t size,
                          cl_uint alignment)
{
    return add_allocation(next.clSVMAlloc(context, flags, size, alignment), size,
                          flags & CL_MEM_SVM_FINE_GRAIN_BUFFER ? FINE_SVM : COARSE_SVM);
}

static void free_svm(cl_context context, void *pointer)
{
    find_allocation(pointer, true);
    next.clSVMFree(context, pointer);
}

#define DEFINE_USM_ALLOCATION(name, kind)                                                          \
    static void *name(cl_context context, cl_device_id device, const void *properties,             \
                      size_t size, cl_uint alignment, cl_int *error)                               \
    {                                                                                              \
        void *pointer = driver_##name(context, device, properties, size, alignment, error);        \
        return add_allocation(pointer, size, kind);                                                \
    }

#define DEFINE_USM_FREE(name)                                                                      \
    static cl_int name(cl_context context, void *pointer)                                          \
    {                                                                                              \
        find_allocation(pointer, true);                                                            \
        return driver_##name(context, pointer);                                                    \
    }

DEFINE_USM_ALLOCATION(allocate_device, DEVICE_USM)
DEFINE_USM_ALLOCATION(allocate_shared, SHARED_USM)
DEFINE_USM_FREE(free_usm)
DEFINE_USM_FREE(free_usm_blocking)

void install_shared_memory(cl_icd_dispatch *table)
{
    if (!enable_faults(faults, COUNT(faults)))
        return;
    install_history(table);
    next = *table;
    table->clSVMAlloc = allocate_svm;
    table->clSVMFree = free_svm;
    intercept_extension("clDeviceMemAllocINTEL", allocate_device, &driver_allocate_device);
    intercept_extension("clSharedMemAllocINTEL", allocate_shared, &driver_allocate_shared);
    intercept_extension("clMemFreeINTEL", free_usm, &driver_free_usm);
    intercept_extension("clMemBlockingFreeINTEL", free_usm_blocking, &driver_free_usm_blocking);
}
