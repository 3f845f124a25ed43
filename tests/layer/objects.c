/* Faults in making and describing memory objects. */
#include "layer.h"

static cl_icd_dispatch next;
static bool sub_buffer_at_zero, sub_buffer_detached, host_pitch_ignored, buffer_pitch_ignored;
static bool layers_by_slice_pitch, layers_loaded_by_row_pitch;
static bool info_silent, info_height_one, info_size_wrong, info_unknown_accepted, info_no_levels;

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *info, cl_int *error)
{
    if (!info)
        return next.clCreateSubBuffer(parent, flags, type, info, error);
    cl_buffer_region region = *(const cl_buffer_region *)info;
    if (sub_buffer_detached) {
        cl_context context;
        next.clGetMemObjectInfo(parent, CL_MEM_CONTEXT, sizeof context, &context, NULL);
        return next.clCreateBuffer(context, flags, region.size, NULL, error);
    }
    if (sub_buffer_at_zero)
        region.origin = 0;
    return next.clCreateSubBuffer(parent, flags, type, &region, error);
}

/* As a driver leaves host memory that it has loaded by row pitch and mapped by slice pitch. */
static void spread_layers(cl_context context, const cl_image_format *format,
                          const cl_image_desc *desc, char *host)
{
    size_t pixel_size = 0;
    cl_image_desc probe_desc = {CL_MEM_OBJECT_IMAGE1D, .image_width = 1};
    cl_mem probe = next.clCreateImage(context, CL_MEM_READ_ONLY, format, &probe_desc, NULL, NULL);
    next.clGetImageInfo(probe, CL_IMAGE_ELEMENT_SIZE, sizeof pixel_size, &pixel_size, NULL);
    next.clReleaseMemObject(probe);
    for (size_t layer = desc->image_array_size; layer--;)
        memmove(host + layer * desc->image_slice_pitch, host + layer * desc->image_row_pitch,
                desc->image_width * pixel_size);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *desc, void *host, cl_int *error)
{
    if (!desc)
        return next.clCreateImage(context, flags, format, desc, host, error);
    cl_image_desc used = *desc;
    if ((host && host_pitch_ignored) || (desc->buffer && buffer_pitch_ignored))
        used.image_row_pitch = used.image_slice_pitch = 0;
    if (host && used.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY && used.image_slice_pitch) {
        if (layers_loaded_by_row_pitch)
            spread_layers(context, format, desc, host);
        /* The embedded driver spaces layers by the row pitch. */
        if (layers_by_slice_pitch || layers_loaded_by_row_pitch)
            used.image_row_pitch = used.image_slice_pitch;
    }
    return next.clCreateImage(context, flags, format, &used, host, error);
}

static cl_int get_image_info(cl_mem image, cl_image_info name, ANSWER)
{
    size_t result[2] = {0}, length;
    cl_int status = next.clGetImageInfo(image, name, sizeof result, result, &length);
    if (status)
        return status == CL_INVALID_VALUE && info_unknown_accepted ? CL_SUCCESS : status;
    if (info_silent && name == CL_IMAGE_DEPTH && !*result)
        value = NULL;
    if (info_height_one && name == CL_IMAGE_HEIGHT && !*result)
        *result = 1;
    if (info_no_levels && name == CL_IMAGE_NUM_MIP_LEVELS)
        *result = 0;
    status = answer(result, length, PASS_ANSWER);
    if (info_size_wrong && name == CL_IMAGE_NUM_SAMPLES && size)
        *size = sizeof(size_t);
    return status;
}

void install_objects(cl_icd_dispatch *table)
{
    next = *table;
    sub_buffer_at_zero = is_enabled("sub_buffer_at_zero");
    sub_buffer_detached = is_enabled("sub_buffer_detached");
    host_pitch_ignored = is_enabled("host_image_pitch_ignored");
    buffer_pitch_ignored = is_enabled("buffer_image_pitch_ignored");
    layers_by_slice_pitch = is_enabled("layers_by_slice_pitch");
    layers_loaded_by_row_pitch = is_enabled("layers_loaded_by_row_pitch");
    info_silent = is_enabled("info_silent");
    info_height_one = is_enabled("info_height_one");
    info_size_wrong = is_enabled("info_size_wrong");
    info_unknown_accepted = is_enabled("info_unknown_accepted");
    info_no_levels = is_enabled("info_no_levels");
    table->clCreateSubBuffer = create_sub_buffer;
    table->clCreateImage = create_image;
    if (info_silent || info_height_one || info_size_wrong || info_unknown_accepted ||
        info_no_levels)
        table->clGetImageInfo = get_image_info;
}
