/* The loader's entry points, the order of the stages, and the list of enabled faults. */
#include "layer.h"

#include <CL/cl_layer.h>
#include <stdio.h>

#ifndef FAULTS
#define FAULTS ""
#endif
#define EXPORT __attribute__((visibility("default")))

/* From the driver upwards. Emulations come first, so that faults apply to them too. */
static stage *const stages[] = {
    install_buffer_images,
    install_mips,
    install_gl,
    install_lifetimes,
    install_events,
    install_maps,
    install_migrations,
    install_threads,
    install_peers,
    install_command_buffers,
    install_shared_memory,
    install_host_memory,
    install_validation,
    install_leaks,
    install_transfers,
    install_extensions,
    install_objects,
    install_clocks,
    install_profile,
    install_device,
};

static struct request {
    char *name, *amount;
    bool known;
} requests[256];
static size_t request_count;

void die(const char *problem, const char *subject)
{
    fprintf(stderr, "test layer: %s: %s\n", problem, subject);
    abort();
}

static void parse(const char *text)
{
    char *rest = strdup(text ? text : "");
    for (char *word; (word = strsep(&rest, ", \t\r\n"));) {
        if (!*word)
            continue;
        if (request_count == COUNT(requests))
            die("too many faults", word);
        char *name = strsep(&word, "=");
        requests[request_count++] = (struct request){name, word, false};
    }
}

static void parse_file(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        die("cannot read the faults", path);
    for (char word[128]; fscanf(file, "%127s", word) == 1;)
        parse(word);
    fclose(file);
}

static struct request *find(const char *name)
{
    struct request *match = NULL;
    for (size_t i = 0; i < request_count; i++)
        if (!strcmp(requests[i].name, name)) {
            match = &requests[i];
            match->known = true;
        }
    return match;
}

bool is_enabled(const char *name)
{
    struct request *request = find(name);
    if (request && request->amount)
        die("takes no amount", name);
    return request;
}

double get_fault_amount(const char *name)
{
    struct request *request = find(name);
    if (!request)
        return 0;
    char *end = request->amount;
    double amount = end ? strtod(request->amount, &end) : 0;
    if (end == request->amount || *end || !(amount >= 0))
        die("needs an amount", name);
    return amount;
}

cl_int answer(const void *data, size_t length, ANSWER)
{
    if (value && capacity < length)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, data, length);
    if (size)
        *size = length;
    return CL_SUCCESS;
}

EXPORT cl_int clGetLayerInfo(cl_layer_info name, ANSWER)
{
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    return answer(&version, sizeof version, PASS_ANSWER);
}

EXPORT cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *below, cl_uint *own_entries,
                          const cl_icd_dispatch **own)
{
    static cl_icd_dispatch table;
    *own_entries = sizeof table / sizeof(void *);
    *own = &table;
    memcpy(&table, below, sizeof(void *) * (entries < *own_entries ? entries : *own_entries));

    parse(FAULTS);
    parse(getenv("LAYER_FAULTS"));
    const char *path = getenv("LAYER_FAULTS_FILE");
    if (path)
        parse_file(path);
    for (size_t i = 0; i < COUNT(stages); i++)
        stages[i](&table);
    for (size_t i = 0; i < request_count; i++)
        if (!requests[i].known)
            die("unknown fault", requests[i].name);
    return CL_SUCCESS;
}

/* The loader in PyOpenCL's wheels silently ignores a layer that lacks these two. */
EXPORT cl_int clInitLayerWithProperties(cl_uint entries, const cl_icd_dispatch *below,
                                        cl_uint *own_entries, const cl_icd_dispatch **own,
                                        const cl_properties *properties)
{
    return clInitLayer(entries, below, own_entries, own);
}

EXPORT cl_int clDeinitLayer(void) { return CL_SUCCESS; }
