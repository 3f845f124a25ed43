/* Device queries, and exclusive access. */
#include "layer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#define HOSTILE_NAME "=1+1 <script>alert(1)</script> [bold]\"x\" | `y` \\ &amp; \x1b[31m\a\r\nz"
#define HOSTILE_VERSION "@SUM(1) <img src=x onerror=alert(2)> [/red] {{7*7}} \x1b]0;title\a\t\n]]>"
#define SMALL_MEMORY (64 << 20)

static cl_icd_dispatch next;
static bool no_devices, discrete, small_memory, hostile_name;
static cl_name_version extensions[8];
static size_t extension_count;

void advertise(const char *extension)
{
    if (extension_count == COUNT(extensions))
        die("too many extensions", extension);
    cl_name_version *added = &extensions[extension_count++];
    added->version = CL_MAKE_VERSION(1, 0, 0);
    snprintf(added->name, sizeof added->name, "%s", extension);
}

static cl_int get_extensions(cl_device_id device, cl_device_info name, ANSWER)
{
    size_t length;
    cl_int status = next.clGetDeviceInfo(device, name, 0, NULL, &length);
    if (status)
        return status;
    char *list = malloc(length + sizeof extensions);
    next.clGetDeviceInfo(device, name, length, list, NULL);
    for (size_t i = 0; i < extension_count; i++)
        if (name == CL_DEVICE_EXTENSIONS) {
            length += sprintf(list + strlen(list), " %s", extensions[i].name);
        } else {
            memcpy(list + length, &extensions[i], sizeof *extensions);
            length += sizeof *extensions;
        }
    status = answer(list, length, PASS_ANSWER);
    free(list);
    return status;
}

#define ANSWER_WITH(type, constant) answer(&(type){constant}, sizeof(type), PASS_ANSWER)

static cl_int get_info(cl_device_id device, cl_device_info name, ANSWER)
{
    if (name == CL_DEVICE_EXTENSIONS || name == CL_DEVICE_EXTENSIONS_WITH_VERSION)
        return get_extensions(device, name, PASS_ANSWER);
    if (discrete && name == CL_DEVICE_TYPE)
        return ANSWER_WITH(cl_device_type, CL_DEVICE_TYPE_GPU);
    if (discrete && name == CL_DEVICE_HOST_UNIFIED_MEMORY)
        return ANSWER_WITH(cl_bool, CL_FALSE);
    if (small_memory && name == CL_DEVICE_GLOBAL_MEM_SIZE)
        return ANSWER_WITH(cl_ulong, SMALL_MEMORY);
    if (small_memory && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
        return ANSWER_WITH(cl_ulong, SMALL_MEMORY / 4);
    if (hostile_name && name == CL_DEVICE_NAME)
        return answer(HOSTILE_NAME, sizeof HOSTILE_NAME, PASS_ANSWER);
    if (hostile_name && name == CL_DRIVER_VERSION)
        return answer(HOSTILE_VERSION, sizeof HOSTILE_VERSION, PASS_ANSWER);
    return next.clGetDeviceInfo(device, name, PASS_ANSWER);
}

static cl_int get_ids(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                      cl_device_id *devices, cl_uint *count)
{
    if (no_devices || (discrete && type == CL_DEVICE_TYPE_CPU)) {
        if (count)
            *count = 0;
        return CL_DEVICE_NOT_FOUND;
    }
    if (discrete && type == CL_DEVICE_TYPE_GPU)
        type = CL_DEVICE_TYPE_ALL;
    return next.clGetDeviceIDs(platform, type, capacity, devices, count);
}

/* As in a GPU's exclusive mode. The processes of one test share their lock directory. */
static cl_context create_only_context(const cl_context_properties *properties, cl_uint count,
                                      const cl_device_id *devices,
                                      void (*notify)(const char *, const void *, size_t, void *),
                                      void *user, cl_int *error)
{
    static int folder = -1;
    if (folder < 0 && (folder = open(getenv("CLPERF_LOCK_DIR"), O_RDONLY | O_CLOEXEC)) < 0)
        die("cannot open", "CLPERF_LOCK_DIR");
    if (!flock(folder, LOCK_EX | LOCK_NB))
        return next.clCreateContext(properties, count, devices, notify, user, error);
    if (error)
        *error = CL_INVALID_DEVICE;
    return NULL;
}

void install_device(cl_icd_dispatch *table)
{
    no_devices = is_enabled("no_devices");
    discrete = is_enabled("discrete");
    small_memory = is_enabled("small_memory");
    hostile_name = is_enabled("hostile_name");
    next = *table;
    table->clGetDeviceIDs = get_ids;
    table->clGetDeviceInfo = get_info;
    if (is_enabled("exclusive"))
        table->clCreateContext = create_only_context;
}
