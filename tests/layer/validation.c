/* Faults in the rejection of invalid calls. Each acts on the driver's own error, so that no valid
   call is affected. An accepted command does nothing, because its real effect is undefined. */
#include "transfer.h"

static cl_icd_dispatch next;

static cl_int accept_error(struct transfer *t, cl_int error)
{
    cl_int status = proceed(t);
    return status == error ? skip(t) : status;
}

static cl_int accept_value(struct transfer *t) { return accept_error(t, CL_INVALID_VALUE); }
static cl_int accept_overlap(struct transfer *t) { return accept_error(t, CL_MEM_COPY_OVERLAP); }
static cl_int accept_access(struct transfer *t) { return accept_error(t, CL_INVALID_OPERATION); }

static cl_int accept_format(struct transfer *t)
{
    return accept_error(t, CL_IMAGE_FORMAT_MISMATCH);
}

static cl_int misreport_overlap(struct transfer *t)
{
    cl_int status = proceed(t);
    return status == CL_MEM_COPY_OVERLAP ? CL_INVALID_VALUE : status;
}

/* The bounds are checked chunk by chunk, so the part that fits is written. */
static cl_int write_before_refusing(struct transfer *t)
{
    cl_int status = proceed(t);
    size_t size = get_memory_size(t->dst.object);
    if (status == CL_INVALID_VALUE && *t->dst.origin < size && *t->region > size - *t->dst.origin) {
        *t->region = size - *t->dst.origin;
        t->event = NULL;
        t->blocking = true;
        proceed(t);
    }
    return status;
}

static size_t get_end(const struct transfer *t, const struct side *side, int axis)
{
    return side->origin[axis] + t->region[axis];
}

WHEN(exceeds_destination_only, get_end(t, &t->dst, 0) > get_memory_size(t->dst.object) &&
                                   get_end(t, &t->src, 0) <= get_memory_size(t->src.object))
WHEN(end_wraps_around, get_end(t, &t->src, 0) < *t->src.origin)
WHEN(fits_parent_only, get_end(t, &t->dst, 0) > get_memory_size(t->dst.object) &&
                           get_sub_buffer_offset(t->dst.object) + get_end(t, &t->dst, 0) <=
                               get_memory_size(get_parent(t->dst.object)))
WHEN(exceeds_depth,
     t->src.kind == CL_MEM_OBJECT_IMAGE3D && get_end(t, &t->src, 2) > extent_of(&t->src, 2))
WHEN(within_one_object, t->src.object == t->dst.object)
WHEN(between_two_objects, t->src.object != t->dst.object)
WHEN(reads_sub_buffer, is_sub_buffer(t->src.object))
WHEN(has_equal_pixel_sizes, t->src.pixel == t->dst.pixel)

static const struct fault faults[] = {
    {"copy_past_destination_accepted", COPY_BUFFER, exceeds_destination_only, accept_value},
    {"read_with_wrapped_end_accepted", READ_BUFFER, end_wraps_around, accept_value},
    {"write_past_sub_buffer_accepted", WRITE_BUFFER, fits_parent_only, accept_value},
    {"read_past_last_slice_accepted", READ_IMAGE, exceeds_depth, accept_value},
    {"copy_overlap_accepted", COPY_BUFFER, within_one_object, accept_overlap},
    {"sub_buffer_overlap_accepted", COPY_BUFFER, between_two_objects, accept_overlap},
    {"image_overlap_wrong_error", COPY_IMAGE, always, misreport_overlap},
    {"refused_write_changes_data", WRITE_BUFFER, always, write_before_refusing},
    {"host_access_ignored_by_write_rect", WRITE_RECT, always, accept_access},
    {"host_access_ignored_by_sub_buffer", READ_BUFFER, reads_sub_buffer, accept_access},
    {"format_mismatch_accepted", COPY_IMAGE, has_equal_pixel_sizes, accept_format},
};

/* Rounds a misaligned origin down. */
static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *info, cl_int *error)
{
    cl_int status;
    cl_mem sub_buffer = next.clCreateSubBuffer(parent, flags, type, info, &status);
    if (status == CL_MISALIGNED_SUB_BUFFER_OFFSET) {
        cl_buffer_region region = *(const cl_buffer_region *)info;
        region.origin &= -(size_t)4096;
        sub_buffer = next.clCreateSubBuffer(parent, flags, type, &region, &status);
    }
    if (error)
        *error = status;
    return sub_buffer;
}

void install_validation(cl_icd_dispatch *table)
{
    enable_faults(faults, COUNT(faults));
    next = *table;
    if (is_enabled("misaligned_sub_buffer_accepted"))
        table->clCreateSubBuffer = create_sub_buffer;
}
