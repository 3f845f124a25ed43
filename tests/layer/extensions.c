/* Extension functions bypass the dispatch table, so they are wrapped where they are looked up. */
#include "layer.h"

static cl_icd_dispatch next;
static struct interception {
    const char *function;
    void *wrapper, *original;
} interceptions[16];
static size_t interception_count;

void intercept_extension(const char *function, void *wrapper, void *original)
{
    if (interception_count == COUNT(interceptions))
        die("too many extension functions", function);
    interceptions[interception_count++] = (struct interception){function, wrapper, original};
}

static void *get_function_address(cl_platform_id platform, const char *function)
{
    void *address = next.clGetExtensionFunctionAddressForPlatform(platform, function);
    for (size_t i = 0; address && i < interception_count; i++)
        if (!strcmp(interceptions[i].function, function)) {
            memcpy(interceptions[i].original, &address, sizeof address);
            address = interceptions[i].wrapper;
        }
    return address;
}

void install_extensions(cl_icd_dispatch *table)
{
    next = *table;
    if (interception_count)
        table->clGetExtensionFunctionAddressForPlatform = get_function_address;
}
