/* cl_khr_mipmap_image, as one real image a level. The application's handle is level 0.
   Kernels see the other levels only with mips_kernels.c. */
#include "mips.h"

#include <stdatomic.h>

static cl_icd_dispatch next;

struct chain {
    cl_mem_object_type kind;
    cl_uint count;
    atomic_uint references;
    cl_mem levels[];
};

static registry chains;        /* By the handle of level 0. */
static registry mapped_levels; /* By the pointer that a map returned. */

const cl_mem *get_mip_levels(cl_mem image, cl_uint *level_count)
{
    struct chain *chain = recall(&chains, image);
    *level_count = chain ? chain->count : 0;
    return chain ? chain->levels : NULL;
}

static size_t shrunk(size_t extent, cl_uint level) { return extent >> level ? extent >> level : 1; }

static bool has_height(cl_mem_object_type kind)
{
    return kind != CL_MEM_OBJECT_IMAGE1D && kind != CL_MEM_OBJECT_IMAGE1D_ARRAY;
}

static cl_int check_chain(const cl_image_format *format, const cl_image_desc *desc, void *host)
{
    size_t extents = desc->image_width;
    if (has_height(desc->image_type))
        extents |= desc->image_height;
    if (desc->image_type == CL_MEM_OBJECT_IMAGE3D)
        extents |= desc->image_depth;
    if (host)
        return CL_INVALID_HOST_PTR;
    if (desc->buffer || desc->num_mip_levels > 64 || !(extents >> (desc->num_mip_levels - 1)) ||
        (format && format->image_channel_order == CL_DEPTH))
        return CL_INVALID_IMAGE_DESCRIPTOR;
    return CL_SUCCESS;
}

static void destroy(struct chain *chain)
{
    for (cl_uint level = 0; level < chain->count; level++)
        if (chain->levels[level])
            next.clReleaseMemObject(chain->levels[level]);
    free(chain);
}

static cl_mem create(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *desc, void *host, cl_int *error)
{
    if (!desc || !desc->num_mip_levels)
        return next.clCreateImage(context, flags, format, desc, host, error);
    cl_int status = check_chain(format, desc, host);
    cl_uint count = status ? 0 : desc->num_mip_levels;
    struct chain *chain = calloc(1, sizeof *chain + count * sizeof(cl_mem));
    chain->kind = desc->image_type;
    chain->count = count;
    chain->references = 1;
    for (cl_uint level = 0; level < count && !status; level++) {
        cl_image_desc part = *desc;
        part.num_mip_levels = 0;
        part.image_width = shrunk(desc->image_width, level);
        if (has_height(chain->kind))
            part.image_height = shrunk(desc->image_height, level);
        if (chain->kind == CL_MEM_OBJECT_IMAGE3D)
            part.image_depth = shrunk(desc->image_depth, level);
        chain->levels[level] = next.clCreateImage(context, flags, format, &part, NULL, &status);
    }
    if (error)
        *error = status;
    if (status) {
        destroy(chain);
        return NULL;
    }
    remember(&chains, chain->levels[0], chain);
    return chain->levels[0];
}

static cl_mem create_with_properties(cl_context context, const cl_mem_properties *properties,
                                     cl_mem_flags flags, const cl_image_format *format,
                                     const cl_image_desc *desc, void *host, cl_int *error)
{
    if (desc && desc->num_mip_levels)
        return create(context, flags, format, desc, host, error);
    return next.clCreateImageWithProperties(context, properties, flags, format, desc, host, error);
}

static cl_int retain(cl_mem image)
{
    struct chain *chain = recall(&chains, image);
    if (chain)
        chain->references++;
    return next.clRetainMemObject(image);
}

static cl_int release(cl_mem image)
{
    struct chain *chain = recall(&chains, image);
    if (!chain || --chain->references)
        return next.clReleaseMemObject(image);
    destroy(forget(&chains, image));
    return CL_SUCCESS;
}

static cl_int get_info(cl_mem image, cl_image_info name, ANSWER)
{
    struct chain *chain = recall(&chains, image);
    if (chain && name == CL_IMAGE_NUM_MIP_LEVELS)
        return answer(&chain->count, sizeof chain->count, PASS_ANSWER);
    return next.clGetImageInfo(image, name, PASS_ANSWER);
}

/* Replaces an image and an origin by those of the level that the origin names. */
static bool select_level(cl_mem *image, const size_t **origin, size_t plain[4])
{
    struct chain *chain = recall(&chains, *image);
    if (!chain || chain->count < 2 || !*origin)
        return true;
    int slot = level_slot(chain->kind);
    size_t level = (*origin)[slot];
    if (level >= chain->count)
        return false;
    memcpy(plain, *origin, 3 * sizeof *plain);
    plain[slot] = 0;
    *image = chain->levels[level];
    *origin = plain;
    return true;
}

#define SELECT_LEVEL(image, origin)                                                                \
    size_t plain_##origin[4];                                                                      \
    if (!select_level(&image, &origin, plain_##origin))                                            \
    return CL_INVALID_MIP_LEVEL

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                         const size_t *origin, const size_t *region, size_t row, size_t slice,
                         void *host, EVENTS)
{
    SELECT_LEVEL(image, origin);
    return next.clEnqueueReadImage(queue, image, blocking, origin, region, row, slice, host,
                                   PASS_EVENTS);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                          const size_t *origin, const size_t *region, size_t row, size_t slice,
                          const void *host, EVENTS)
{
    SELECT_LEVEL(image, origin);
    return next.clEnqueueWriteImage(queue, image, blocking, origin, region, row, slice, host,
                                    PASS_EVENTS);
}

static cl_int copy_image(cl_command_queue queue, cl_mem src, cl_mem dst, const size_t *from,
                         const size_t *to, const size_t *region, EVENTS)
{
    SELECT_LEVEL(src, from);
    SELECT_LEVEL(dst, to);
    return next.clEnqueueCopyImage(queue, src, dst, from, to, region, PASS_EVENTS);
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *colour,
                         const size_t origin[3], const size_t region[3], EVENTS)
{
    SELECT_LEVEL(image, origin);
    return next.clEnqueueFillImage(queue, image, colour, origin, region, PASS_EVENTS);
}

static cl_int to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin,
                        const size_t *region, size_t offset, EVENTS)
{
    SELECT_LEVEL(image, origin);
    return next.clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, offset,
                                           PASS_EVENTS);
}

static cl_int from_buffer(cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset,
                          const size_t *origin, const size_t *region, EVENTS)
{
    SELECT_LEVEL(image, origin);
    return next.clEnqueueCopyBufferToImage(queue, buffer, image, offset, origin, region,
                                           PASS_EVENTS);
}

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                       const size_t *origin, const size_t *region, size_t *row, size_t *slice,
                       EVENTS, cl_int *error)
{
    cl_mem level = image;
    size_t plain[4];
    if (!select_level(&level, &origin, plain)) {
        if (error)
            *error = CL_INVALID_MIP_LEVEL;
        return NULL;
    }
    void *host = next.clEnqueueMapImage(queue, level, blocking, flags, origin, region, row, slice,
                                        PASS_EVENTS, error);
    if (host && level != image)
        remember(&mapped_levels, host, level);
    return host;
}

static cl_int unmap(cl_command_queue queue, cl_mem object, void *host, EVENTS)
{
    cl_mem level = recall(&chains, object) ? forget(&mapped_levels, host) : NULL;
    return next.clEnqueueUnmapMemObject(queue, level ? level : object, host, PASS_EVENTS);
}

void install_mips(cl_icd_dispatch *table)
{
    if (!is_enabled("mips"))
        return;
    advertise("cl_khr_mipmap_image");
    next = *table;
    table->clCreateImage = create;
    table->clCreateImageWithProperties = create_with_properties;
    table->clRetainMemObject = retain;
    table->clReleaseMemObject = release;
    table->clGetImageInfo = get_info;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueCopyImage = copy_image;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueCopyImageToBuffer = to_buffer;
    table->clEnqueueCopyBufferToImage = from_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueUnmapMemObject = unmap;
    install_mips_kernels(table);
}
