/* cl_khr_gl_sharing over real GL: a shared object is a plain one, copied on acquire and release. */
#include "gl.h"

#ifndef HAVE_GL
void install_gl(cl_icd_dispatch *table)
{
    if (is_enabled("gl"))
        die("built without", "GL/glcorearb.h");
}
#else
#include <dlfcn.h>
#include <math.h>
#include <unistd.h>

static cl_icd_dispatch next;
static registry contexts, objects;

static struct {
    bool wrong_level, wrong_face, stale_acquire, stale_release, swapped_channels, sample_repeated,
        damages_level, damages_face, damages_stencil, depth_divisor, depth_nan, acquire_crash;
    bool wrong_type, wrong_name, wrong_target, wrong_level_query, silent_level_query, base_width,
        short_pitch, no_samples, wrong_format, texture_refused;
    /* The specification allows these. */
    bool bgra, level_zero_only, egl_refused;
    double acquire_milliseconds;
} fault;

struct shared {
    struct gl_part part; /* Its first level. */
    GLint level_given, levels, acquisitions, releases;
    cl_mem_object_type kind;
    cl_mem_flags flags;
    struct gl_format format;
    bool acquired;
};

static bool shares(cl_context context) { return recall(&contexts, context); }

static void *refuse(cl_int status, cl_int *error)
{
    if (error)
        *error = status;
    return NULL;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *user, cl_int *error)
{
    cl_context_properties kept[16] = {0}, gl = 0, display = 0, system = 0;
    for (size_t used = 0; properties && *properties; properties += 2)
        if (*properties == CL_GL_CONTEXT_KHR) {
            gl = properties[1];
        } else if (*properties == CL_EGL_DISPLAY_KHR || *properties == CL_GLX_DISPLAY_KHR) {
            system = *properties;
            display = properties[1];
        } else if (used + 2 < COUNT(kept)) {
            kept[used++] = properties[0];
            kept[used++] = properties[1];
        }
    if (gl && (!display || (fault.egl_refused && system == CL_EGL_DISPLAY_KHR)))
        return refuse(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR, error);
    /* Like Mesa's and Intel's drivers, load no GL library: use the application's global symbols. */
    const char *lookup = system == CL_EGL_DISPLAY_KHR ? "eglGetProcAddress" : "glXGetProcAddress";
    if (gl && !(dlsym(RTLD_DEFAULT, lookup) && dlsym(RTLD_DEFAULT, "glGetString")))
        return refuse(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR, error);
    cl_context context = next.clCreateContext(*kept ? kept : NULL, count, devices, notify, user, error);
    forget(&contexts, context);
    if (context && gl)
        remember(&contexts, context, context);
    return context;
}

static bool has_stencil(const struct gl_part *part)
{
    return part->format->layout == GL_DEPTH_STENCIL;
}

static cl_mem create_image(cl_context context, struct shared *shared, cl_int *error)
{
    const struct gl_part *part = &shared->part;
    cl_image_format format = part->format->cl;
    cl_image_desc desc = {shared->kind, part->extent[0], part->extent[1], part->extent[2]};
    desc.image_array_size = part->extent[shared->kind == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : 2];
    desc.num_mip_levels = shared->levels > 1 ? shared->levels : 0;
    if (shared->kind == CL_MEM_OBJECT_IMAGE1D_BUFFER) /* The prelude declares it as image1d_t. */
        desc.image_type = CL_MEM_OBJECT_IMAGE1D;
    if (part->samples) {
        cl_channel_type type = format.image_channel_data_type;
        bool integer = type >= CL_SIGNED_INT8 && type <= CL_UNSIGNED_INT32;
        type = !integer ? CL_FLOAT : type <= CL_SIGNED_INT32 ? CL_SIGNED_INT32 : CL_UNSIGNED_INT32;
        format = (cl_image_format){CL_RGBA, type};
        desc.image_type = CL_MEM_OBJECT_IMAGE2D_ARRAY;
        desc.image_array_size *= SAMPLE_STRIDE;
    }
    return next.clCreateImage(context, shared->flags, &format, &desc, NULL, error);
}

static void destroyed(cl_mem object, void *unused) { free(forget(&objects, object)); }

static cl_mem create(cl_context context, cl_mem_flags flags, struct gl_part part,
                     cl_mem_object_type kind, cl_int *error)
{
    struct shared made = {part, part.level, .levels = 1, .kind = kind, .flags = flags};
    if (part.level < 0) {
        GL(GetTextureParameteriv, part.name, GL_TEXTURE_IMMUTABLE_LEVELS, &made.levels);
        made.part.level = 0;
    }
    cl_int status = shares(context) ? describe_part(&made.part) : CL_INVALID_CONTEXT;
    if (status || made.part.samples > SAMPLE_STRIDE)
        return refuse(status ? status : CL_OUT_OF_RESOURCES, error);
    struct shared *shared = memcpy(malloc(sizeof made), &made, sizeof made);
    shared->format = *made.part.format;
    shared->part.format = &shared->format;
    if (shared->format.internal == GL_RGBA8 && kind != CL_MEM_OBJECT_IMAGE1D_BUFFER) {
        if (fault.bgra || fault.swapped_channels)
            shared->format.layout = GL_BGRA;
        if (fault.bgra)
            shared->format.cl.image_channel_order = CL_BGRA;
        if (fault.wrong_format)
            shared->format.cl.image_channel_data_type = CL_SNORM_INT8;
    }
    cl_mem object = kind == CL_MEM_OBJECT_BUFFER
                        ? next.clCreateBuffer(context, flags, *made.part.extent, NULL, error)
                        : create_image(context, shared, error);
    if (!object) {
        free(shared);
        return NULL;
    }
    remember(&objects, object, shared);
    next.clSetMemObjectDestructorCallback(object, destroyed, NULL);
    return object;
}

static cl_mem from_buffer(cl_context context, cl_mem_flags flags, GLuint name, cl_int *error)
{
    struct gl_part part = {CL_GL_OBJECT_BUFFER, name};
    return create(context, flags, part, CL_MEM_OBJECT_BUFFER, error);
}

static cl_mem from_renderbuffer(cl_context context, cl_mem_flags flags, GLuint name, cl_int *error)
{
    struct gl_part part = {CL_GL_OBJECT_RENDERBUFFER, name};
    return create(context, flags, part, CL_MEM_OBJECT_IMAGE2D, error);
}

static cl_mem from_texture(cl_context context, cl_mem_flags flags, GLenum target, GLint level,
                           GLuint name, cl_int *error)
{
    if (fault.texture_refused || (level > 0 && fault.level_zero_only))
        return refuse(CL_INVALID_OPERATION, error);
#define CREATE(type, kind)                                                                         \
    create(context, flags, (struct gl_part){CL_GL_OBJECT_TEXTURE##type, name, target, level},      \
           CL_MEM_OBJECT_IMAGE##kind, error)
    switch (target) {
    case GL_TEXTURE_1D:
        return CREATE(1D, 1D);
    case GL_TEXTURE_BUFFER:
        return CREATE(_BUFFER, 1D_BUFFER);
    case GL_TEXTURE_1D_ARRAY:
        return CREATE(1D_ARRAY, 1D_ARRAY);
    case GL_TEXTURE_2D:
    case GL_TEXTURE_RECTANGLE:
    case GL_TEXTURE_2D_MULTISAMPLE:
    case GL_TEXTURE_CUBE_MAP_POSITIVE_X ... GL_TEXTURE_CUBE_MAP_NEGATIVE_Z:
        return CREATE(2D, 2D);
    case GL_TEXTURE_2D_ARRAY:
    case GL_TEXTURE_2D_MULTISAMPLE_ARRAY:
        return CREATE(2D_ARRAY, 2D_ARRAY);
    case GL_TEXTURE_3D:
        return CREATE(3D, 3D);
    default:
        return refuse(CL_INVALID_VALUE, error);
    }
}

static size_t pixel_count(const struct gl_part *part)
{
    return part->extent[0] * part->extent[1] * part->extent[2];
}

static void move_in_opencl(cl_command_queue queue, cl_mem object, int level, const size_t region[3],
                           void *pixels, bool to_gl)
{
    const struct shared *shared = recall(&objects, object);
    bool buffer = shared->kind == CL_MEM_OBJECT_BUFFER;
    size_t origin[4] = {0};
    origin[level_slot(shared->kind)] = level;
    cl_int status;
    if (buffer && to_gl)
        status = next.clEnqueueReadBuffer(queue, object, 1, 0, *region, pixels, 0, 0, 0);
    else if (buffer)
        status = next.clEnqueueWriteBuffer(queue, object, 1, 0, *region, pixels, 0, 0, 0);
    else if (to_gl)
        status = next.clEnqueueReadImage(queue, object, 1, origin, region, 0, 0, pixels, 0, 0, 0);
    else
        status = next.clEnqueueWriteImage(queue, object, 1, origin, region, 0, 0, pixels, 0, 0, 0);
    if (status)
        die("the driver refused a copy", "of a shared object");
}

/* Between packed depth and stencil, and the floats that stand in for them. */
static void convert_depths(const struct gl_part *part, uint32_t *packed, float *depths, bool to_gl)
{
    for (size_t i = 0; i < pixel_count(part); i++)
        if (part->format->size == 8)
            to_gl ? memcpy(packed + 2 * i, depths + i, 4) : memcpy(depths + i, packed + 2 * i, 4);
        else if (to_gl)
            packed[i] = lrint(fmin(fmax(depths[i], 0), 1) * 0xFFFFFF) << 8 | (packed[i] & 0xFF);
        else
            depths[i] = (packed[i] >> 8) / (fault.depth_divisor ? 16777224.0 : 16777215.0);
    if (fault.depth_nan && !to_gl)
        depths[pixel_count(part) - 1] = NAN;
}

static void move_depths(cl_command_queue queue, cl_mem object, const struct gl_part *part,
                        uint32_t *packed, bool to_gl)
{
    float *depths = malloc(pixel_count(part) * sizeof *depths);
    move_pixels(part, packed, false);
    if (to_gl)
        move_in_opencl(queue, object, 0, part->extent, depths, true);
    convert_depths(part, packed, depths, to_gl);
    if (!to_gl)
        move_in_opencl(queue, object, 0, part->extent, depths, false);
    if (fault.damages_stencil)
        packed[part->format->size == 8] ^= 1;
    if (to_gl || fault.damages_stencil)
        move_pixels(part, packed, true);
    free(depths);
}

static void move_samples(cl_command_queue queue, cl_mem object, const struct gl_part *part)
{
    size_t region[3] = {part->extent[0], part->extent[1], part->extent[2] * SAMPLE_STRIDE};
    size_t slice = region[0] * region[1] * 16, size = slice * region[2];
    char *colours = malloc(size);
    read_samples(part, colours);
    if (fault.sample_repeated)
        memcpy(colours + size - slice, colours + size - 2 * slice, slice);
    move_in_opencl(queue, object, 0, region, colours, false);
    free(colours);
}

static void damage(struct gl_part part)
{
    char pixel[16];
    part.extent[0] = part.extent[1] = part.extent[2] = 1;
    move_pixels(&part, pixel, false);
    pixel[0] ^= 1;
    move_pixels(&part, pixel, true);
}

static void move_level(cl_command_queue queue, cl_mem object, int level, bool to_gl)
{
    const struct shared *shared = recall(&objects, object);
    struct gl_part part = shared->part;
    part.level += level;
    describe_part(&part);
    part.format = &shared->format;
    struct gl_part below = part, opposite = part;
    below.level -= part.level > 0;
    opposite.face ^= part.target >= GL_TEXTURE_CUBE_MAP_POSITIVE_X &&
                     part.target <= GL_TEXTURE_CUBE_MAP_NEGATIVE_Z;
    part = fault.wrong_level ? below : fault.wrong_face ? opposite : part;
    void *pixels = malloc(pixel_count(&part) * part.format->size);
    if (part.samples) {
        move_samples(queue, object, &part);
    } else if (has_stencil(&part)) {
        move_depths(queue, object, &part, pixels, to_gl);
    } else if (to_gl) {
        move_in_opencl(queue, object, level, part.extent, pixels, true);
        move_pixels(&part, pixels, true);
    } else {
        move_pixels(&part, pixels, false);
        move_in_opencl(queue, object, level, part.extent, pixels, false);
    }
    free(pixels);
    if (to_gl && fault.damages_level && below.level != part.level)
        damage(below);
    if (to_gl && fault.damages_face && opposite.face != part.face)
        damage(opposite);
}

static cl_int hand_over(bool to_gl, cl_command_queue queue, cl_uint count, const cl_mem *list,
                        EVENTS)
{
    if (wait_count)
        next.clWaitForEvents(wait_count, waits);
    next.clFinish(queue);
    for (cl_uint i = 0; i < count; i++) {
        struct shared *shared = recall(&objects, list[i]);
        if (!shared)
            return CL_INVALID_GL_OBJECT;
        if (shared->acquired != to_gl)
            return CL_INVALID_OPERATION;
        shared->acquired = !to_gl;
        bool stale = to_gl ? shared->releases++ && fault.stale_release
                           : shared->acquisitions++ && fault.stale_acquire;
        bool unchanged = to_gl && (shared->flags & CL_MEM_READ_ONLY || shared->part.samples);
        for (int level = 0; level < shared->levels && !stale && !unchanged; level++)
            move_level(queue, list[i], level, to_gl);
    }
    return next.clEnqueueMarkerWithWaitList(queue, 0, NULL, event);
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *list, EVENTS)
{
    if (fault.acquire_crash)
        abort();
    usleep(fault.acquire_milliseconds * 1000);
    return hand_over(false, queue, count, list, PASS_EVENTS);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *list, EVENTS)
{
    return hand_over(true, queue, count, list, PASS_EVENTS);
}

static cl_int get_object_info(cl_mem object, cl_gl_object_type *type, GLuint *name)
{
    const struct shared *shared = recall(&objects, object);
    if (!shared)
        return CL_INVALID_GL_OBJECT;
    if (type)
        *type = fault.wrong_type ? CL_GL_OBJECT_TEXTURE2D : shared->part.type;
    if (name)
        *name = shared->part.name + fault.wrong_name;
    return CL_SUCCESS;
}

#define ANSWER_WITH(type, number) answer(&(type){number}, sizeof(type), PASS_ANSWER)

static cl_int get_texture_info(cl_mem object, cl_gl_texture_info name, ANSWER)
{
    const struct shared *shared = recall(&objects, object);
    if (!shared || !shared->part.target)
        return CL_INVALID_GL_OBJECT;
    switch (name) {
    case CL_GL_TEXTURE_TARGET:
        return ANSWER_WITH(GLenum, fault.wrong_target ? GL_TEXTURE_2D : shared->part.target);
    case CL_GL_MIPMAP_LEVEL:
        if (fault.silent_level_query)
            return CL_SUCCESS;
        return ANSWER_WITH(GLint, fault.wrong_level_query ? 0 : shared->level_given);
    case CL_GL_NUM_SAMPLES:
        return ANSWER_WITH(GLsizei, shared->part.samples ? shared->part.samples : 1);
    default:
        return CL_INVALID_VALUE;
    }
}

static cl_int get_image_info(cl_mem image, cl_image_info name, ANSWER)
{
    const struct shared *shared = recall(&objects, image);
    const struct gl_part *part = shared ? &shared->part : NULL;
    if (shared && name == CL_IMAGE_FORMAT)
        return answer(&shared->format.cl, sizeof shared->format.cl, PASS_ANSWER);
    if (shared && name == CL_IMAGE_WIDTH && fault.base_width)
        return ANSWER_WITH(size_t, part->extent[0] << part->level);
    if (shared && name == CL_IMAGE_ROW_PITCH)
        return ANSWER_WITH(size_t, part->extent[0] * (fault.short_pitch ? 1 : part->format->size));
    if (shared && name == CL_IMAGE_NUM_SAMPLES)
        return ANSWER_WITH(cl_uint, fault.no_samples ? 0 : part->samples);
    if (shared && name == CL_IMAGE_ARRAY_SIZE && part->samples)
        return ANSWER_WITH(size_t, shared->kind == CL_MEM_OBJECT_IMAGE2D ? 0 : part->extent[2]);
    return next.clGetImageInfo(image, name, PASS_ANSWER);
}

static cl_int get_memory_info(cl_mem object, cl_mem_info name, ANSWER)
{
    const struct shared *shared = recall(&objects, object);
    if (shared && name == CL_MEM_TYPE)
        return ANSWER_WITH(cl_mem_object_type, shared->kind);
    return next.clGetMemObjectInfo(object, name, PASS_ANSWER);
}

void install_gl(cl_icd_dispatch *table)
{
    if (!is_enabled("gl"))
        return;
    fault.wrong_level = is_enabled("gl_wrong_level");
    fault.wrong_face = is_enabled("gl_wrong_face");
    fault.stale_acquire = is_enabled("gl_stale_acquire");
    fault.stale_release = is_enabled("gl_stale_release");
    fault.swapped_channels = is_enabled("gl_swapped_channels");
    fault.sample_repeated = is_enabled("gl_sample_repeated");
    fault.damages_level = is_enabled("gl_damages_level");
    fault.damages_face = is_enabled("gl_damages_face");
    fault.damages_stencil = is_enabled("gl_damages_stencil");
    fault.depth_divisor = is_enabled("gl_depth_divisor");
    fault.depth_nan = is_enabled("gl_depth_nan");
    fault.acquire_crash = is_enabled("gl_acquire_crash");
    fault.wrong_type = is_enabled("gl_wrong_type");
    fault.wrong_name = is_enabled("gl_wrong_name");
    fault.wrong_target = is_enabled("gl_wrong_target");
    fault.wrong_level_query = is_enabled("gl_wrong_level_query");
    fault.silent_level_query = is_enabled("gl_silent_level_query");
    fault.base_width = is_enabled("gl_base_width");
    fault.short_pitch = is_enabled("gl_short_pitch");
    fault.no_samples = is_enabled("gl_no_samples");
    fault.wrong_format = is_enabled("gl_wrong_format");
    fault.texture_refused = is_enabled("gl_texture_refused");
    fault.bgra = is_enabled("gl_bgra");
    fault.level_zero_only = is_enabled("gl_level_zero_only");
    fault.egl_refused = is_enabled("gl_egl_refused");
    fault.acquire_milliseconds = get_fault_amount("gl_slow_acquire");
    advertise("cl_khr_gl_sharing");
    advertise("cl_khr_gl_depth_images");
    advertise("cl_khr_gl_msaa_sharing");
    install_stand_ins(table, shares);
    next = *table;
    table->clCreateContext = create_context;
    table->clCreateFromGLBuffer = from_buffer;
    table->clCreateFromGLRenderbuffer = from_renderbuffer;
    table->clCreateFromGLTexture = from_texture;
    table->clEnqueueAcquireGLObjects = acquire;
    table->clEnqueueReleaseGLObjects = release;
    table->clGetGLObjectInfo = get_object_info;
    table->clGetGLTextureInfo = get_texture_info;
    table->clGetImageInfo = get_image_info;
    table->clGetMemObjectInfo = get_memory_info;
}
#endif
