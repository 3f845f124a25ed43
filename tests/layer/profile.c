/* Conformant devices that lack optional features, and one that offers a vendor's image format. */
#include "layer.h"

#define VERSION "OpenCL 1.2 embedded"
#define INT16_VECTOR_SIZE 64

static cl_icd_dispatch next;
static bool embedded, no_compiler, big_endian, allocation_refused;
static const cl_image_format vendor_format = {CL_RGBA, 0x4321};

static cl_int get_info(cl_device_id device, cl_device_info name, ANSWER)
{
    if (embedded && name == CL_DEVICE_PROFILE)
        return answer("EMBEDDED_PROFILE", sizeof "EMBEDDED_PROFILE", PASS_ANSWER);
    if (embedded && name == CL_DEVICE_VERSION)
        return answer(VERSION, sizeof VERSION, PASS_ANSWER);
    if ((no_compiler && name == CL_DEVICE_COMPILER_AVAILABLE) ||
        (big_endian && name == CL_DEVICE_ENDIAN_LITTLE))
        return answer(&(cl_bool){CL_FALSE}, sizeof(cl_bool), PASS_ANSWER);
    return next.clGetDeviceInfo(device, name, PASS_ANSWER);
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void (*notify)(cl_program, void *), void *user)
{
    if (no_compiler)
        return CL_COMPILER_NOT_AVAILABLE;
    char source[1 << 16] = "";
    next.clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL);
    bool writes_array = options && strstr(options, "2d_array") && strstr(options, "-DWRITE");
    if (embedded && (writes_array || strstr(source, "long ")))
        return CL_BUILD_PROGRAM_FAILURE;
    return next.clBuildProgram(program, count, devices, options, notify, user);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, EVENTS)
{
    if (embedded && pattern_size > INT16_VECTOR_SIZE)
        return CL_INVALID_VALUE;
    if (allocation_refused)
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return next.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size, PASS_EVENTS);
}

static cl_int list_formats(cl_context context, cl_mem_flags flags, cl_mem_object_type type,
                           cl_uint capacity, cl_image_format *formats, cl_uint *count)
{
    cl_uint known_count = 0;
    cl_int status =
        next.clGetSupportedImageFormats(context, flags, type, capacity, formats, &known_count);
    if (formats && known_count < capacity)
        formats[known_count] = vendor_format;
    if (count)
        *count = known_count + 1;
    return status;
}

void install_profile(cl_icd_dispatch *table)
{
    embedded = is_enabled("embedded");
    no_compiler = is_enabled("no_compiler");
    big_endian = is_enabled("big_endian");
    allocation_refused = is_enabled("fill_buffer_allocation_refused");
    next = *table;
    table->clGetDeviceInfo = get_info;
    table->clBuildProgram = build_program;
    table->clEnqueueFillBuffer = fill_buffer;
    if (is_enabled("vendor_format"))
        table->clGetSupportedImageFormats = list_formats;
}
