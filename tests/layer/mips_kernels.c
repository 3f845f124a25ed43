/* Kernels on mip levels. A prelude appends one image a level to the kernel's parameters, and
   defines the built-in functions with a `lod` to select among them. So the kernel's own code
   computes the level and the coordinates. It relies on the defines and names of pixels.cl. */
#include "mips.h"

enum { MAX_LEVELS = 12 };

static const char prelude[] =
    "#ifdef MIPMAPPED\n"
    "#define cl_khr_mipmap_image 1\n"
    "#define EACH_LEVEL(f, ...) f(1, __VA_ARGS__) f(2, __VA_ARGS__) f(3, __VA_ARGS__) "
    "f(4, __VA_ARGS__) f(5, __VA_ARGS__) f(6, __VA_ARGS__) f(7, __VA_ARGS__) f(8, __VA_ARGS__) "
    "f(9, __VA_ARGS__) f(10, __VA_ARGS__) f(11, __VA_ARGS__)\n"
    "#define DECLARE_LEVEL(n, access) , access IMAGE level##n\n"
    "#define read_pixels(...) read_pixels(__VA_ARGS__ EACH_LEVEL(DECLARE_LEVEL, read_only))\n"
    "#define write_pixels(...) write_pixels(__VA_ARGS__ EACH_LEVEL(DECLARE_LEVEL, write_only))\n"
    "#define TRY_LEVEL(n, call, lod, ...) (int)(lod) == n ? call(level##n, __VA_ARGS__) :\n"
    "#define SELECT(call, image, lod, ...) "
    "(EACH_LEVEL(TRY_LEVEL, call, lod, __VA_ARGS__) call(image, __VA_ARGS__))\n"
    "#define CONCAT_(a, b) a##b\n"
    "#define CONCAT(a, b) CONCAT_(a, b)\n"
    "#define TEXEL CONCAT(COLOUR, 4)\n"
    "#if RANK == 1\n#define POINT(type) type\n"
    "#elif RANK == 2\n#define POINT(type) type##2\n"
    "#else\n#define POINT(type) type##4\n#endif\n"
    "#ifdef WRITE\n"
    "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable\n"
    "void write_level(write_only IMAGE image, POINT(int) at, TEXEL colour)\n"
    "{ CONCAT(write_image, SUFFIX)(image, at, colour); }\n"
    "#else\n"
    "TEXEL read_level(read_only IMAGE image, sampler_t sampler, POINT(float) at)\n"
    "{ return CONCAT(read_image, SUFFIX)(image, sampler, at); }\n"
    "#endif\n"
    "#define READ_LOD(image, sampler, at, lod) SELECT(read_level, image, lod, sampler, at)\n"
    "#define WRITE_LOD(image, at, lod, colour) SELECT(write_level, image, lod, at, colour)\n"
    "#undef read_imagef\n#undef read_imagei\n#undef read_imageui\n"
    "#undef write_imagef\n#undef write_imagei\n#undef write_imageui\n"
    "#define read_imagef READ_LOD\n#define read_imagei READ_LOD\n#define read_imageui READ_LOD\n"
    "#define write_imagef WRITE_LOD\n#define write_imagei WRITE_LOD\n"
    "#define write_imageui WRITE_LOD\n"
    "#endif\n";

static cl_icd_dispatch next;
static bool read_lod_ignored, write_last_lod_clamped;

static cl_program create_program(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *error)
{
    const char *all_texts[count + 1];
    size_t all_lengths[count + 1];
    all_texts[0] = prelude;
    all_lengths[0] = 0;
    for (cl_uint i = 0; i < count; i++) {
        all_texts[i + 1] = texts[i];
        all_lengths[i + 1] = lengths ? lengths[i] : 0;
    }
    return next.clCreateProgramWithSource(context, count + 1, all_texts, all_lengths, error);
}

/* The level that a kernel accesses for `lod`. The specification clamps it to the last. */
static cl_uint get_accessed_level(cl_uint lod, cl_uint level_count, bool writes)
{
    if (read_lod_ignored && !writes)
        return 0;
    cl_uint last = level_count - 1 - (write_last_lod_clamped && writes);
    return lod < last ? lod : last;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    cl_uint level_count = 0, argument_count;
    const cl_mem *levels = NULL;
    if (!index && value && size == sizeof(cl_mem))
        levels = get_mip_levels(*(const cl_mem *)value, &level_count);
    cl_int status = next.clSetKernelArg(kernel, index, size, value);
    if (status || level_count < 2)
        return status;
    char name[64] = "";
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    next.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof argument_count, &argument_count, NULL);
    if (level_count > MAX_LEVELS || argument_count < MAX_LEVELS)
        die("cannot pass the mip levels to", name);
    for (cl_uint lod = 1; lod < MAX_LEVELS && !status; lod++) {
        cl_uint level = get_accessed_level(lod, level_count, !strcmp(name, "write_pixels"));
        status = next.clSetKernelArg(kernel, argument_count - MAX_LEVELS + lod, size, &levels[level]);
    }
    return status;
}

void install_mips_kernels(cl_icd_dispatch *table)
{
    read_lod_ignored = is_enabled("mip_kernel_read_lod_ignored");
    write_last_lod_clamped = is_enabled("mip_kernel_write_last_lod_clamped");
    if (!is_enabled("mip_kernels"))
        return;
    advertise("cl_khr_mipmap_image_writes");
    next = *table;
    table->clCreateProgramWithSource = create_program;
    table->clSetKernelArg = set_argument;
}
