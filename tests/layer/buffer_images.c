/* 2D images made from buffers, which PoCL lacks, as USE_HOST_PTR images on the buffer's memory.
   This holds only on a driver whose maps are zero-copy. */
#include "layer.h"

static cl_icd_dispatch next;
static registry buffers; /* By image. */

static void *memory_of(cl_context context, cl_mem buffer)
{
    cl_device_id devices[16];
    next.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL);
    cl_command_queue queue = next.clCreateCommandQueue(context, *devices, 0, NULL);
    void *host = next.clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1, 0, NULL, NULL,
                                         NULL);
    next.clEnqueueUnmapMemObject(queue, buffer, host, 0, NULL, NULL);
    next.clFinish(queue);
    next.clReleaseCommandQueue(queue);
    return host;
}

static void release_buffer(cl_mem image, void *unused)
{
    next.clReleaseMemObject(forget(&buffers, image));
}

static cl_mem create(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *desc, void *host, cl_int *error)
{
    if (!desc || !desc->buffer || desc->image_type != CL_MEM_OBJECT_IMAGE2D)
        return next.clCreateImage(context, flags, format, desc, host, error);
    cl_image_desc plain = *desc;
    plain.buffer = NULL;
    cl_mem image = next.clCreateImage(context, flags | CL_MEM_USE_HOST_PTR, format, &plain,
                                      memory_of(context, desc->buffer), error);
    if (image) {
        next.clRetainMemObject(desc->buffer);
        remember(&buffers, image, desc->buffer);
        next.clSetMemObjectDestructorCallback(image, release_buffer, NULL);
    }
    return image;
}

static cl_int get_image_info(cl_mem image, cl_image_info name, ANSWER)
{
    cl_mem buffer = name == CL_IMAGE_BUFFER ? recall(&buffers, image) : NULL;
    if (buffer)
        return answer(&buffer, sizeof buffer, PASS_ANSWER);
    return next.clGetImageInfo(image, name, PASS_ANSWER);
}

/* PoCL repacks the rows of a pitched USE_HOST_PTR image when it migrates it to the host. */
static cl_int migrate_objects(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                              cl_mem_migration_flags flags, EVENTS)
{
    cl_mem storage[count + 1];
    for (cl_uint i = 0; objects && i < count; i++) {
        cl_mem buffer = recall(&buffers, objects[i]);
        storage[i] = buffer ? buffer : objects[i];
    }
    return next.clEnqueueMigrateMemObjects(queue, count, objects ? storage : NULL, flags,
                                           PASS_EVENTS);
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, ANSWER)
{
    cl_uint pixels = 16;
    if (name == CL_DEVICE_IMAGE_PITCH_ALIGNMENT || name == CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT)
        return answer(&pixels, sizeof pixels, PASS_ANSWER);
    return next.clGetDeviceInfo(device, name, PASS_ANSWER);
}

void install_buffer_images(cl_icd_dispatch *table)
{
    if (!is_enabled("buffer_images"))
        return;
    advertise("cl_khr_image2d_from_buffer");
    next = *table;
    table->clCreateImage = create;
    table->clGetImageInfo = get_image_info;
    table->clEnqueueMigrateMemObjects = migrate_objects;
    table->clGetDeviceInfo = get_device_info;
}
