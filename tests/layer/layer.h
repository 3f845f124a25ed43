/* An OpenCL loader layer that turns a sound driver into a faulty one. See __init__.py. */
#pragma once

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The three parameters that end every enqueue call, and those that end every query. */
#define EVENTS cl_uint wait_count, const cl_event *waits, cl_event *event
#define PASS_EVENTS wait_count, waits, event
#define ANSWER size_t capacity, void *value, size_t *size
#define PASS_ANSWER capacity, value, size

/* A stage keeps a copy of the table, to call what lies below it, and overrides some entries. */
typedef void stage(cl_icd_dispatch *table);
stage install_buffer_images, install_profile;
stage install_mips, install_gl, install_transfers, install_objects, install_clocks, install_device;
stage install_lifetimes, install_events, install_maps, install_migrations, install_threads;
stage install_peers, install_command_buffers, install_shared_memory, install_host_memory;
stage install_validation, install_leaks, install_extensions;

/* Whether a fault was asked for. A name that no stage asks about ends the process. */
bool is_enabled(const char *name);
/* The N of name=N, or 0. */
double get_fault_amount(const char *name);

/* Adds an extension to every device. For stages below install_device. */
void advertise(const char *extension);

/* Returns `wrapper` for an extension function, and stores in `original` its address on the platform
   that was queried last. For stages below install_extensions. */
void intercept_extension(const char *function, void *wrapper, void *original);

cl_int answer(const void *data, size_t length, ANSWER);
_Noreturn void die(const char *problem, const char *subject);

/* Records by handle, safe across threads. Of equal keys, the newest is found. */
typedef struct entry *registry;
void remember(registry *records, const void *key, void *record);
void *recall(registry *records, const void *key);
void *forget(registry *records, const void *key);

/* The slot of an origin that holds the mip level. */
static inline int level_slot(cl_mem_object_type kind)
{
    if (kind == CL_MEM_OBJECT_IMAGE1D)
        return 1;
    return kind == CL_MEM_OBJECT_IMAGE1D_ARRAY || kind == CL_MEM_OBJECT_IMAGE2D ? 2 : 3;
}
