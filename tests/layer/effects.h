/* What a fault does. Included by faults.c. */
#pragma once

#include "transfer.h"

#include <float.h>
#include <math.h>

/* The driver gives up. */

static cl_int refuse(struct transfer *t) { return CL_INVALID_VALUE; }
static cl_int refuse_operation(struct transfer *t) { return CL_INVALID_OPERATION; }
static cl_int leave(struct transfer *t) { exit(0); }

/* The driver misreads its arguments. */

#define MISREAD(name, change)                                                                      \
    static cl_int name(struct transfer *t)                                                         \
    {                                                                                              \
        change;                                                                                    \
        return t->region[0] && t->region[1] && t->region[2] ? proceed(t) : skip(t);                \
    }

/* Keeps the rows where they are when the region shrinks. */
static void pin_pitches(const struct transfer *t, struct side *side)
{
    if (!side->row)
        side->row = t->region[0] * side->pixel;
}

MISREAD(drop_column, pin_pitches(t, &t->src); pin_pitches(t, &t->dst); t->region[0]--)
MISREAD(drop_row, t->region[1]--)
MISREAD(drop_slice, t->region[2]--)
MISREAD(drop_odd_bytes, t->region[0] &= ~(size_t)3)
MISREAD(shift_source, t->src.origin[0]--)
MISREAD(ignore_src_x, t->src.origin[0] = 0)
MISREAD(ignore_dst_x, t->dst.origin[0] = 0)
MISREAD(ignore_src_z, t->src.origin[2] = 0)
MISREAD(ignore_src_origin, memset(t->src.origin, 0, sizeof t->src.origin))
MISREAD(ignore_src_pitches, t->src.row = t->src.slice = 0)
MISREAD(ignore_dst_slice_pitch, t->dst.slice = 0)
MISREAD(ignore_src_level, t->src.origin[level_slot(t->src.kind)] = 0)
MISREAD(ignore_dst_level, t->dst.origin[level_slot(t->dst.kind)] = 0)
MISREAD(use_dst_level_twice, t->src.origin[level_slot(t->src.kind)] = level_of(&t->dst))
#define HOST_SIDE (t->src.host ? &t->src : &t->dst)
MISREAD(use_slice_pitch, HOST_SIDE->row = HOST_SIDE->slice)
MISREAD(use_row_pitch_plus_pixel, HOST_SIDE->slice = HOST_SIDE->row += HOST_SIDE->pixel)
MISREAD(halve_pattern, t->pattern_size /= 2)
MISREAD(src_offset_in_31_bits, t->src.origin[0] &= INT32_MAX)
MISREAD(src_offset_in_32_bits, t->src.origin[0] &= UINT32_MAX)

static cl_int swap_colour(struct transfer *t)
{
    const cl_uint *colour = t->pattern;
    t->pattern = (cl_uint[]){colour[2], colour[1], colour[0], colour[3]};
    return proceed(t);
}

static cl_int wrap_colour(struct transfer *t)
{
    const cl_uint *colour = t->pattern;
    t->pattern = (cl_uint[]){colour[0] & 0xff, colour[1] & 0xff, colour[2] & 0xff, colour[3] & 0xff};
    return proceed(t);
}

static cl_int drop_work_items(struct transfer *t)
{
    size_t global[3];
    t->launch.global = memcpy(global, t->launch.global, t->launch.dimensions * sizeof *global);
    *global -= t->launch.local ? *t->launch.local : 1;
    return *global ? proceed(t) : skip(t);
}

/* The driver corrupts one location. */

static void flip(struct transfer pixel, bool in_source)
{
    struct side *side = in_source ? &pixel.src : &pixel.dst;
    unsigned char *bytes = load(&pixel, side);
    *bytes ^= 1;
    store(&pixel, side, bytes);
    free(bytes);
}

#define AFTERWARDS(name, damage)                                                                   \
    static cl_int name(struct transfer *t)                                                         \
    {                                                                                              \
        cl_int status = proceed(t);                                                                \
        if (!status) {                                                                             \
            damage;                                                                                \
        }                                                                                          \
        return status;                                                                             \
    }

#define LAST(axis) (t->region[axis] - 1)

static cl_int flip_and_refuse(struct transfer *t)
{
    flip(pixel_at(t, 0, 0, 0), false);
    return refuse(t);
}

static void flip_in_next_level(const struct transfer *t)
{
    struct transfer pixel = pixel_at(t, 0, 0, 0);
    memset(pixel.dst.origin, 0, sizeof pixel.dst.origin);
    pixel.dst.origin[level_slot(t->dst.kind)] = level_of(&t->dst) + 1;
    flip(pixel, false);
}

/* Buffers stay retained, so that the victim is never a dead handle. */
static void flip_in_previous_buffer(const struct transfer *t)
{
    static cl_mem previous;
    struct transfer pixel = pixel_at(t, 0, 0, 0);
    pixel.dst = (struct side){.object = previous, .pixel = 1};
    if (previous && previous != t->dst.object)
        flip(pixel, false);
    driver.clRetainMemObject(t->dst.object);
    if (previous)
        driver.clReleaseMemObject(previous);
    previous = t->dst.object;
}

AFTERWARDS(flip_middle, flip(pixel_at(t, LAST(0) / 2, LAST(1) / 2, LAST(2) / 2), false))
AFTERWARDS(flip_last, flip(pixel_at(t, LAST(0), LAST(1), LAST(2)), false))
AFTERWARDS(flip_source, flip(pixel_at(t, LAST(0), LAST(1), LAST(2)), true))
AFTERWARDS(flip_past_end, flip(pixel_at(t, LAST(0) + 1, LAST(1), LAST(2)), false))
AFTERWARDS(flip_before_start, flip(pixel_at(t, -1, 0, 0), false))
AFTERWARDS(flip_past_first_row, flip(pixel_at(t, LAST(0) + 1, 0, 0), false))
AFTERWARDS(flip_next_level, flip_in_next_level(t))
AFTERWARDS(flip_other_buffer, flip_in_previous_buffer(t))

/* The driver changes values. `v` is each value of the destination, after the command. */

#define CHANGE_EACH(side, type, change)                                                            \
    type *values = load(t, side);                                                                  \
    for (size_t i = 0; i < box_bytes(t, side) / sizeof(type); i++) {                               \
        type v = values[i];                                                                        \
        values[i] = change;                                                                        \
    }                                                                                              \
    store(t, side, values);                                                                        \
    free(values)

#define CHANGE_OUTPUT(name, type, change) AFTERWARDS(name, CHANGE_EACH(&t->dst, type, change))

/* The same for the source, which the command sees changed and the application does not. */
#define CHANGE_INPUT(name, type, change)                                                           \
    static cl_int name(struct transfer *t)                                                         \
    {                                                                                              \
        void *original = load(t, &t->src);                                                         \
        CHANGE_EACH(&t->src, type, change);                                                        \
        cl_int status = proceed(t);                                                                \
        store(t, &t->src, original);                                                               \
        free(original);                                                                            \
        return status;                                                                             \
    }

#define SIGN 0x80000000u
#define EXPONENT 0x7f800000u
#define IS_NAN(bits) (((bits) & ~SIGN) > EXPONENT)

CHANGE_OUTPUT(scramble, uint8_t, v ^ 0x10)
CHANGE_OUTPUT(set_all_ones, uint8_t, v | 0xff)
CHANGE_OUTPUT(clear_top_bit, uint32_t, v & ~SIGN)
CHANGE_OUTPUT(swap_snorm_minimum, int8_t, v == -128 ? -127 : v)
CHANGE_OUTPUT(change_nan_payload, uint32_t, IS_NAN(v) ? (v & SIGN) | 0x7fc00000u : v)
CHANGE_OUTPUT(flush_denormals, uint32_t, v & EXPONENT ? v : v & SIGN)
CHANGE_OUTPUT(zero_nans, uint32_t, IS_NAN(v) ? 0 : v)
CHANGE_OUTPUT(clamp_infinities, uint32_t, (v & ~SIGN) == EXPONENT ? v - 1 : v)
CHANGE_OUTPUT(lose_negative_zero, uint32_t, v == SIGN ? 0 : v)
CHANGE_OUTPUT(divide_by_256, float, v == 1 ? v : v * 255 / 256)
CHANGE_OUTPUT(divide_by_32768, float, fabsf(v) == 1 ? v : v * 32767 / 32768)
CHANGE_OUTPUT(add_four_ulps, uint32_t, v && v != 0x3f800000u ? v + 4 : v)
CHANGE_OUTPUT(one_nan, float, i ? v : NAN)
CHANGE_OUTPUT(lose_sign_extension, int32_t, v & 0xff)
CHANGE_OUTPUT(subtract_one, uint8_t, v ? v - 1 : v)
CHANGE_INPUT(replace_nonfinite, float, isfinite(v) ? v : 0.5f)
CHANGE_INPUT(replace_largest, float, fabsf(v) == FLT_MAX ? 0.5f : v)
CHANGE_INPUT(replace_beside_nan, float, isnan(((float *)original)[i ^ 1]) ? 0.5f : v)
CHANGE_INPUT(truncate_unorm8, float, floorf(v * 255) / 255)
CHANGE_INPUT(wrap_unorm8, float, v > 1 && v < 1e6f ? v - floorf(v) : v)
CHANGE_INPUT(wrap_uint8, uint32_t, v & 0xff)

/* The driver takes data from the wrong location or time. */

static void repeat_first_block(const struct transfer *t, size_t period)
{
    unsigned char *bytes = load(t, &t->dst);
    for (size_t i = period; i < t->region[0]; i++)
        bytes[i] = bytes[i - period];
    store(t, &t->dst, bytes);
    free(bytes);
}

/* Of a command that repeats the one before it, delivers what that one delivered. */
static void deliver_previous(const struct transfer *t)
{
    static struct transfer previous;
    static void *bytes;
    if (previous.src.object == t->src.object && *previous.src.origin == *t->src.origin &&
        *previous.region == *t->region) {
        store(t, &t->dst, bytes);
        return;
    }
    free(bytes);
    bytes = load(t, &t->dst);
    previous = *t;
}

/* Lays the rows out as far apart as the image's, but never past the end of the right layout. */
static void spread_rows(const struct transfer *t)
{
    size_t size = box_bytes(t, &t->dst), row = t->region[0] * t->dst.pixel;
    size_t pitch = extent_of(&t->src, 0) * t->dst.pixel;
    unsigned char *bytes = load(t, &t->dst);
    for (size_t y = 1; y * pitch < size; y++)
        memcpy(t->dst.host + y * pitch, bytes + y * row,
               size - y * pitch < row ? size - y * pitch : row);
    free(bytes);
}

/* Starts in the host's rows at the image's x, and likewise stays within them. */
static void offset_host_by_origin(const struct transfer *t)
{
    size_t size = box_bytes(t, &t->dst), shift = t->src.origin[0] * t->dst.pixel % size;
    unsigned char *bytes = load(t, &t->dst);
    memmove(bytes + shift, bytes, size - shift);
    store(t, &t->dst, bytes);
    free(bytes);
}

AFTERWARDS(repeat_64kib, repeat_first_block(t, 64 << 10))
AFTERWARDS(stale, deliver_previous(t))
AFTERWARDS(use_image_pitch, spread_rows(t))
AFTERWARDS(apply_origin_to_host, offset_host_by_origin(t))

/* The last byte of a blocking read or write moves only at the application's next call. */

static _Thread_local struct transfer straggler;
static _Thread_local unsigned char byte_left_on_host;

static void move_straggler(void)
{
    struct transfer *t = &straggler;
    struct side *host = t->src.host ? &t->src : &t->dst;
    unsigned char *byte = host->host + *host->origin;
    /* The application may have freed its memory, and the fault is not meant to be a crash. */
    if (is_address_mapped(byte) && (host == &t->src || *byte == byte_left_on_host))
        proceed(t);
    driver.clReleaseMemObject(t->src.host ? t->dst.object : t->src.object);
    driver.clReleaseCommandQueue(t->queue);
}

static cl_int finish_late(struct transfer *t)
{
    straggler = pixel_at(t, LAST(0), 0, 0);
    straggler.wait_count = 0;
    straggler.waits = straggler.event = NULL;
    if (t->dst.host)
        byte_left_on_host = t->dst.host[LAST(0)];
    driver.clRetainMemObject(t->src.host ? t->dst.object : t->src.object);
    driver.clRetainCommandQueue(t->queue);
    before_next_call(move_straggler);
    return drop_column(t);
}

/* Maps. */

/* Hands out a copy with its own pitches, which the unmap writes back. */
static cl_int map_a_copy(struct transfer *t, size_t padding)
{
    cl_int status = proceed(t);
    if (status || t->hidden.host)
        return status;
    void *bytes = load(t, &t->dst);
    t->hidden = t->dst;
    if (padding) {
        t->dst.row += padding;
        t->dst.slice = t->dst.slice ? t->dst.row * (t->region[1] + 1) : 0;
    }
    void *copy;
    if (posix_memalign(&copy, 4096, offset_of(t, &t->dst, LAST(0) + 1, LAST(1), LAST(2))))
        die("cannot copy a map", "out of memory");
    t->dst.host = copy;
    store(t, &t->dst, bytes);
    free(bytes);
    return status;
}

static cl_int copy_map(struct transfer *t) { return map_a_copy(t, 0); }
static cl_int pad_map(struct transfer *t) { return map_a_copy(t, 16 * t->dst.pixel); }

static cl_int lose_on_unmap(struct transfer *t, int axis)
{
    if (t->command & (MAP_BUFFER | MAP_IMAGE))
        return copy_map(t);
    if (t->region[axis] > 1)
        t->region[axis]--;
    return proceed(t);
}

static cl_int lose_last_column(struct transfer *t) { return lose_on_unmap(t, 0); }
static cl_int lose_last_slice(struct transfer *t) { return lose_on_unmap(t, 2); }

static cl_int map_without_contents(struct transfer *t)
{
    cl_int status = copy_map(t);
    if (!status)
        memset(t->dst.host, 0, t->region[0] * t->dst.pixel);
    return status;
}

AFTERWARDS(report_no_row_pitch, t->dst.row = 0)
AFTERWARDS(report_short_row_pitch, t->dst.row = t->region[0] * t->dst.pixel - 1)
AFTERWARDS(report_slice_pitch, t->dst.slice = t->dst.row = t->region[0] * t->dst.pixel)
AFTERWARDS(report_short_slice_pitch, t->dst.slice = t->region[0] * t->dst.pixel - 1)
AFTERWARDS(report_packed_pitch, t->dst.row = t->region[0] * t->dst.pixel)
