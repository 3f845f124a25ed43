/* Faults in clEnqueueMigrateMemObjects. */
#include "history.h"

#define TO_HOST CL_MIGRATE_MEM_OBJECT_HOST
#define UNDEFINED CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED

/* The first object of the list that satisfies `test`, if the migration has exactly these flags. */
static cl_mem find_object(const struct transfer *t, cl_mem_migration_flags flags,
                          bool (*test)(cl_mem object))
{
    for (cl_uint i = 0; t->migration.objects && i < t->migration.count; i++)
        if (t->migration.flags == flags && test(t->migration.objects[i]))
            return t->migration.objects[i];
    return NULL;
}

static bool has_outstanding_write(cl_mem object)
{
    return is_outstanding(&get_object_history(object)->last_write);
}

static bool is_on_host(cl_mem object)
{
    return get_object_history(object)->migration_flags == TO_HOST;
}

static bool was_discarded(cl_mem object)
{
    return get_object_history(object)->migration_flags & UNDEFINED;
}

/* The crash of NVIDIA's driver 580. */
static bool has_partly_resident_parent(cl_mem object)
{
    cl_mem parent = get_parent(object);
    return is_sub_buffer(object) && is_on_host(object) &&
           get_memory_flags(parent) & CL_MEM_COPY_HOST_PTR &&
           get_object_history(parent)->source_commands & READ_BUFFER;
}

#define DEFINE_LOSS(name, flags, test, select_victim)                                              \
    static cl_int name(struct transfer *t)                                                         \
    {                                                                                              \
        cl_mem object = find_object(t, flags, test);                                               \
        return object ? clear_and_proceed(t, select_victim(object)) : proceed(t);                  \
    }

DEFINE_LOSS(lose_outstanding_write, TO_HOST, has_outstanding_write, )
DEFINE_LOSS(lose_host_copy, 0, is_on_host, )
DEFINE_LOSS(discard_again, 0, was_discarded, )
DEFINE_LOSS(discard_parent, UNDEFINED, is_sub_buffer, get_parent)

/* The sub-buffer's first byte is written back without its offset. */
static cl_int write_back_at_zero(struct transfer *t)
{
    cl_mem sub_buffer = find_object(t, TO_HOST, is_sub_buffer), parent = get_parent(sub_buffer);
    size_t offset = get_sub_buffer_offset(sub_buffer);
    if (!offset)
        return proceed(t);
    return driver.clEnqueueCopyBuffer(t->queue, parent, parent, offset, 0, 1, t->wait_count,
                                      t->waits, t->event);
}

static cl_int lose_last_object(struct transfer *t)
{
    return clear_and_proceed(t, t->migration.objects[t->migration.count - 1]);
}

WHEN(migrates_several, t->migration.count > 1 && t->migration.objects)
WHEN(returns_sub_buffer, find_object(t, 0, has_partly_resident_parent))

static const struct fault faults[] = {
    {"migration_to_host_loses_write", MIGRATE, always, lose_outstanding_write},
    {"migration_from_host_loses_data", MIGRATE, always, lose_host_copy},
    {"migration_keeps_undefined_flag", MIGRATE, always, discard_again},
    {"migration_discards_parent", MIGRATE, always, discard_parent},
    {"migration_damages_parent", MIGRATE, always, write_back_at_zero},
    {"migration_loses_last_object", MIGRATE, migrates_several, lose_last_object},
    {"migration_of_sub_buffer_crashes", MIGRATE, returns_sub_buffer, crash},
    {"migration_ignores_wait_list", MIGRATE, always, drop_wait_list},
};

void install_migrations(cl_icd_dispatch *table)
{
    if (enable_faults(faults, COUNT(faults)))
        install_history(table);
}
