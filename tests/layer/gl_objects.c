/* The GL side of the emulation. It shares no code with the product, so their errors cannot cancel. */
#include "gl.h"

#ifdef HAVE_GL
#include <dlfcn.h>
#include <stdio.h>

#define ORDER(name, layout, count)                                                                 \
    {GL_##name##8, GL_##layout, GL_UNSIGNED_BYTE, {CL_##name, CL_UNORM_INT8}, count},              \
    {GL_##name##16, GL_##layout, GL_UNSIGNED_SHORT, {CL_##name, CL_UNORM_INT16}, 2 * count},       \
    {GL_##name##8_SNORM, GL_##layout, GL_BYTE, {CL_##name, CL_SNORM_INT8}, count},                 \
    {GL_##name##16_SNORM, GL_##layout, GL_SHORT, {CL_##name, CL_SNORM_INT16}, 2 * count},          \
    {GL_##name##16F, GL_##layout, GL_HALF_FLOAT, {CL_##name, CL_HALF_FLOAT}, 2 * count},           \
    {GL_##name##32F, GL_##layout, GL_FLOAT, {CL_##name, CL_FLOAT}, 4 * count},                     \
    {GL_##name##8I, GL_##layout##_INTEGER, GL_BYTE, {CL_##name, CL_SIGNED_INT8}, count},           \
    {GL_##name##16I, GL_##layout##_INTEGER, GL_SHORT, {CL_##name, CL_SIGNED_INT16}, 2 * count},    \
    {GL_##name##32I, GL_##layout##_INTEGER, GL_INT, {CL_##name, CL_SIGNED_INT32}, 4 * count},      \
    {GL_##name##8UI, GL_##layout##_INTEGER, GL_UNSIGNED_BYTE, {CL_##name, CL_UNSIGNED_INT8}, count}, \
    {GL_##name##16UI, GL_##layout##_INTEGER, GL_UNSIGNED_SHORT, {CL_##name, CL_UNSIGNED_INT16},    \
     2 * count},                                                                                   \
    {GL_##name##32UI, GL_##layout##_INTEGER, GL_UNSIGNED_INT, {CL_##name, CL_UNSIGNED_INT32}, 4 * count}

static const struct gl_format formats[] = {
    ORDER(RGBA, RGBA, 4),
    ORDER(RG, RG, 2),
    ORDER(R, RED, 1),
    {GL_SRGB8_ALPHA8, GL_RGBA, GL_UNSIGNED_BYTE, {CL_sRGBA, CL_UNORM_INT8}, 4},
    {GL_RGB10, GL_BGRA, GL_UNSIGNED_INT_2_10_10_10_REV, {CL_RGB, CL_UNORM_INT_101010}, 4},
    {GL_DEPTH_COMPONENT16, GL_DEPTH_COMPONENT, GL_UNSIGNED_SHORT, {CL_DEPTH, CL_UNORM_INT16}, 2},
    {GL_DEPTH_COMPONENT32F, GL_DEPTH_COMPONENT, GL_FLOAT, {CL_DEPTH, CL_FLOAT}, 4},
    {GL_DEPTH24_STENCIL8, GL_DEPTH_STENCIL, GL_UNSIGNED_INT_24_8,
     {CL_DEPTH_STENCIL, CL_UNORM_INT24}, 4},
    {GL_DEPTH32F_STENCIL8, GL_DEPTH_STENCIL, GL_FLOAT_32_UNSIGNED_INT_24_8_REV,
     {CL_DEPTH_STENCIL, CL_FLOAT}, 8},
};

void *gl_function(const char *name)
{
    static void *(*find)(const char *);
    if (!find && !(find = dlsym(RTLD_DEFAULT, "eglGetProcAddress")))
        die("not in the global scope", "eglGetProcAddress");
    return find(name);
}

static GLint level_value(const struct gl_part *part, GLenum name)
{
    GLint value = 0;
    GL(GetTextureLevelParameteriv, part->name, part->level, name, &value);
    return value;
}

static GLint texture_value(const struct gl_part *part, GLenum name)
{
    GLint value = 0;
    GL(GetTextureParameteriv, part->name, name, &value);
    return value;
}

static bool is_face(GLenum target)
{
    return target >= GL_TEXTURE_CUBE_MAP_POSITIVE_X && target <= GL_TEXTURE_CUBE_MAP_NEGATIVE_Z;
}

static cl_int describe_texture(struct gl_part *part, GLint extent[3], GLint *internal)
{
    if (!GL(IsTexture, part->name))
        return CL_INVALID_GL_OBJECT;
    if (part->target != GL_TEXTURE_BUFFER) {
        GLint bound = is_face(part->target) ? GL_TEXTURE_CUBE_MAP : part->target;
        if (texture_value(part, GL_TEXTURE_TARGET) != bound)
            return CL_INVALID_GL_OBJECT;
        if (part->level >= texture_value(part, GL_TEXTURE_IMMUTABLE_LEVELS))
            return CL_INVALID_MIP_LEVEL;
    }
    part->face = is_face(part->target) ? part->target - GL_TEXTURE_CUBE_MAP_POSITIVE_X : 0;
    part->samples = level_value(part, GL_TEXTURE_SAMPLES);
    extent[0] = level_value(part, GL_TEXTURE_WIDTH);
    extent[1] = level_value(part, GL_TEXTURE_HEIGHT);
    extent[2] = level_value(part, GL_TEXTURE_DEPTH);
    *internal = level_value(part, GL_TEXTURE_INTERNAL_FORMAT);
    return CL_SUCCESS;
}

cl_int describe_part(struct gl_part *part)
{
    GLint extent[3] = {0, 1, 1}, internal = GL_R8;
    if (part->type == CL_GL_OBJECT_BUFFER) {
        if (GL(IsBuffer, part->name))
            GL(GetNamedBufferParameteriv, part->name, GL_BUFFER_SIZE, extent);
    } else if (part->type != CL_GL_OBJECT_RENDERBUFFER) {
        cl_int status = describe_texture(part, extent, &internal);
        if (status)
            return status;
    } else if (GL(IsRenderbuffer, part->name)) {
        GL(GetNamedRenderbufferParameteriv, part->name, GL_RENDERBUFFER_WIDTH, extent);
        GL(GetNamedRenderbufferParameteriv, part->name, GL_RENDERBUFFER_HEIGHT, extent + 1);
        GL(GetNamedRenderbufferParameteriv, part->name, GL_RENDERBUFFER_INTERNAL_FORMAT, &internal);
    }
    if (!extent[0])
        return CL_INVALID_GL_OBJECT;
    for (int axis = 0; axis < 3; axis++)
        part->extent[axis] = extent[axis];
    for (part->format = formats; part->format < formats + COUNT(formats); part->format++)
        if (part->format->internal == (GLenum)internal)
            return CL_SUCCESS;
    return CL_INVALID_IMAGE_FORMAT_DESCRIPTOR;
}

static void move_texels(const struct gl_part *part, GLuint texture, void *pixels, bool to_gl)
{
    GLsizei width = part->extent[0], rows = part->extent[1], slices = part->extent[2];
    GLenum layout = part->format->layout, type = part->format->type;
    GLint level = part->level;
    if (!to_gl)
        GL(GetTextureSubImage, texture, level, 0, 0, part->face, width, rows, slices, layout, type,
           width * rows * slices * part->format->size, pixels);
    else if (part->type == CL_GL_OBJECT_TEXTURE1D)
        GL(TextureSubImage1D, texture, level, 0, width, layout, type, pixels);
    else if (is_face(part->target) || part->type == CL_GL_OBJECT_TEXTURE3D ||
             part->type == CL_GL_OBJECT_TEXTURE2D_ARRAY)
        GL(TextureSubImage3D, texture, level, 0, 0, part->face, width, rows, slices, layout, type,
           pixels);
    else
        GL(TextureSubImage2D, texture, level, 0, 0, width, rows, layout, type, pixels);
}

static void move_renderbuffer(const struct gl_part *part, void *pixels, bool to_gl)
{
    GLsizei width = part->extent[0], rows = part->extent[1];
    GLuint texture;
    GL(CreateTextures, GL_TEXTURE_2D, 1, &texture);
    GL(TextureStorage2D, texture, 1, part->format->internal, width, rows);
    GL(TextureParameteri, texture, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    GL(TextureParameteri, texture, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
    if (!to_gl)
        GL(CopyImageSubData, part->name, GL_RENDERBUFFER, 0, 0, 0, 0, texture, GL_TEXTURE_2D, 0, 0,
           0, 0, width, rows, 1);
    move_texels(part, texture, pixels, to_gl);
    if (to_gl)
        GL(CopyImageSubData, texture, GL_TEXTURE_2D, 0, 0, 0, 0, part->name, GL_RENDERBUFFER, 0, 0,
           0, 0, width, rows, 1);
    GL(DeleteTextures, 1, &texture);
}

void move_pixels(const struct gl_part *part, void *pixels, bool to_gl)
{
    if (part->type == CL_GL_OBJECT_RENDERBUFFER) {
        move_renderbuffer(part, pixels, to_gl);
    } else if (part->type == CL_GL_OBJECT_BUFFER || part->type == CL_GL_OBJECT_TEXTURE_BUFFER) {
        GLuint buffer = part->name;
        if (part->type == CL_GL_OBJECT_TEXTURE_BUFFER)
            buffer = level_value(part, GL_TEXTURE_BUFFER_DATA_STORE_BINDING);
        if (to_gl)
            GL(NamedBufferSubData, buffer, 0, part->extent[0] * part->format->size, pixels);
        else
            GL(GetNamedBufferSubData, buffer, 0, part->extent[0] * part->format->size, pixels);
    } else {
        move_texels(part, part->name, pixels, to_gl);
    }
}

static GLuint sample_reader(int kind, bool layered)
{
    static GLuint programs[3][2];
    const char *prefix = (const char *[]){"", "i", "u"}[kind];
    char source[600];
    snprintf(source, sizeof source,
             "#version 430\n"
             "layout(local_size_x = 1) in;\n"
             "layout(binding = 7) uniform %ssampler2DMS%s image;\n"
             "layout(std430, binding = 7) buffer Out { %svec4 colours[]; };\n"
             "void main() {\n"
             "    uvec3 at = gl_WorkGroupID, all = gl_NumWorkGroups;\n"
             "    colours[(at.z * all.y + at.y) * all.x + at.x] =\n"
             "        texelFetch(image, ivec%d(uvec3(at.xy, at.z / %du)), int(at.z %% %du));\n"
             "}",
             prefix, layered ? "Array" : "", prefix, 2 + layered, SAMPLE_STRIDE, SAMPLE_STRIDE);
    if (!programs[kind][layered])
        programs[kind][layered] =
            GL(CreateShaderProgramv, GL_COMPUTE_SHADER, 1, &(const char *){source});
    return programs[kind][layered];
}

void read_samples(const struct gl_part *part, void *colours)
{
    GLint type = level_value(part, GL_TEXTURE_RED_TYPE), previous;
    int kind = type == GL_INT ? 1 : type == GL_UNSIGNED_INT ? 2 : 0;
    size_t size = part->extent[0] * part->extent[1] * part->extent[2] * SAMPLE_STRIDE * 16;
    GLuint buffer;
    GL(GetIntegerv, GL_CURRENT_PROGRAM, &previous);
    GL(CreateBuffers, 1, &buffer);
    GL(NamedBufferData, buffer, size, NULL, GL_STREAM_READ);
    GL(BindBufferBase, GL_SHADER_STORAGE_BUFFER, 7, buffer);
    GL(BindTextureUnit, 7, part->name);
    GL(UseProgram, sample_reader(kind, part->type == CL_GL_OBJECT_TEXTURE2D_ARRAY));
    GL(DispatchCompute, part->extent[0], part->extent[1], part->extent[2] * SAMPLE_STRIDE);
    GL(MemoryBarrier, GL_ALL_BARRIER_BITS);
    GL(GetNamedBufferSubData, buffer, 0, size, colours);
    GL(DeleteBuffers, 1, &buffer);
    GL(UseProgram, previous);
}
#endif
