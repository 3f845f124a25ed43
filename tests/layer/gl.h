/* What the parts of the emulation of cl_khr_gl_sharing have in common. See gl.c. */
#pragma once
#include "layer.h"

#if __has_include(<GL/glcorearb.h>)
#define HAVE_GL
#define GL_GLEXT_PROTOTYPES
#include <GL/glcorearb.h>

/* The layer links no GL library: libglvnd's entry points serve whichever context is current. */
void *gl_function(const char *name);
#define GL(name, ...) ((__typeof__(&gl##name))gl_function("gl" #name))(__VA_ARGS__)

/* A multisample image is an array with this many slices a layer. */
#define SAMPLE_STRIDE 4

struct gl_format {
    GLenum internal, layout, type;
    cl_image_format cl;
    size_t size; /* Of a pixel. */
};

/* One level of one face, or a whole buffer. */
struct gl_part {
    cl_gl_object_type type;
    GLuint name;
    GLenum target;
    GLint level, face, samples;
    size_t extent[3];
    const struct gl_format *format;
};

/* Fills in all but the first four fields. Refuses what the specification has a driver refuse. */
cl_int describe_part(struct gl_part *part);
/* Pixels are packed, in the part's format. */
void move_pixels(const struct gl_part *part, void *pixels, bool to_gl);
/* Four 32-bit components a sample. */
void read_samples(const struct gl_part *part, void *colours);

/* Formats that the driver lacks, in the contexts for which `shares` is true. */
void install_stand_ins(cl_icd_dispatch *table, bool (*shares)(cl_context));
#endif
