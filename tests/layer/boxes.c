/* The geometry of a transfer's sides, and access to their bytes behind the application's back. */
#include "transfer.h"

#include <stdio.h>

size_t level_of(const struct side *side)
{
    return side->levels > 1 ? side->origin[level_slot(side->kind)] : 0;
}

size_t extent_of(const struct side *side, int axis)
{
    size_t extent = 0;
    if (!side->kind) {
        if (!axis)
            driver.clGetMemObjectInfo(side->object, CL_MEM_SIZE, sizeof extent, &extent, NULL);
        return extent ? extent : 1;
    }
    bool layers = (side->kind == CL_MEM_OBJECT_IMAGE1D_ARRAY && axis == 1) ||
                  (side->kind == CL_MEM_OBJECT_IMAGE2D_ARRAY && axis == 2);
    cl_image_info names[] = {CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH};
    driver.clGetImageInfo(side->object, layers ? CL_IMAGE_ARRAY_SIZE : names[axis], sizeof extent,
                          &extent, NULL);
    extent >>= layers ? 0 : level_of(side);
    return extent ? extent : 1;
}

size_t box_bytes(const struct transfer *t, const struct side *side)
{
    return side->pixel * t->region[0] * t->region[1] * t->region[2];
}

size_t offset_of(const struct transfer *t, const struct side *side, size_t x, size_t y, size_t z)
{
    size_t row = side->row ? side->row : t->region[0] * side->pixel;
    size_t slice = side->slice ? side->slice : row * t->region[1];
    if (side->slice && (t->src.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY ||
                        t->dst.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY))
        row = slice;
    return side->origin[0] + x * side->pixel + (side->origin[1] + y) * row +
           (side->origin[2] + z) * slice;
}

static struct side moved(const struct transfer *t, struct side side, size_t x, size_t y, size_t z)
{
    if (!side.kind)
        return (struct side){side.host, side.object, .origin = {offset_of(t, &side, x, y, z)},
                             .pixel = side.pixel};
    side.origin[0] += x;
    side.origin[1] += y;
    side.origin[2] += z;
    return side;
}

struct transfer pixel_at(const struct transfer *t, size_t x, size_t y, size_t z)
{
    struct transfer part = *t;
    part.src = moved(t, t->src, x, y, z);
    part.dst = moved(t, t->dst, x, y, z);
    part.region[0] = part.region[1] = part.region[2] = 1;
    return part;
}

static cl_int access_row(cl_command_queue queue, const struct side *side, size_t offset,
                         size_t length, void *bytes, bool write)
{
    if (side->host) {
        memcpy(write ? side->host + offset : bytes, write ? bytes : side->host + offset, length);
        return CL_SUCCESS;
    }
    if (write)
        return driver.clEnqueueWriteBuffer(queue, side->object, CL_TRUE, offset, length, bytes, 0,
                                           NULL, NULL);
    return driver.clEnqueueReadBuffer(queue, side->object, CL_TRUE, offset, length, bytes, 0, NULL,
                                      NULL);
}

static void access_box(const struct transfer *t, const struct side *side, char *bytes, bool write)
{
    cl_int status = can_finish_queues() ? driver.clFinish(t->queue) : CL_SUCCESS;
    size_t length = t->region[0] * side->pixel;
    if (side->kind && write)
        status = driver.clEnqueueWriteImage(t->queue, side->object, CL_TRUE, side->origin,
                                            t->region, 0, 0, bytes, 0, NULL, NULL);
    else if (side->kind)
        status = driver.clEnqueueReadImage(t->queue, side->object, CL_TRUE, side->origin, t->region,
                                           0, 0, bytes, 0, NULL, NULL);
    else
        for (size_t z = 0; z < t->region[2]; z++)
            for (size_t y = 0; y < t->region[1] && !status; y++, bytes += length)
                status =
                    access_row(t->queue, side, offset_of(t, side, 0, y, z), length, bytes, write);
    /* Objects that the host may not access escape their fault. */
    if (status)
        fprintf(stderr, "test layer: could not plant a fault: error %d\n", status);
}

void *load(const struct transfer *t, const struct side *side)
{
    void *bytes = calloc(1, box_bytes(t, side));
    access_box(t, side, bytes, false);
    return bytes;
}

void store(const struct transfer *t, const struct side *side, void *bytes)
{
    access_box(t, side, bytes, true);
}
