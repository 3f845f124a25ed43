/* Depth, depth-stencil, RGB10 and multisample images for a driver that has none. Each is an image
   of another format, and kernels get a prelude that hides the difference. It also converts
   one-channel halves, and supplies the alpha of R and RG integers, which PoCL reads as 0. */
#include "gl.h"

#ifdef HAVE_GL
#define TEXT(...) #__VA_ARGS__ "\n"
#define NUMBER_(number) #number
#define NUMBER(number) NUMBER_(number)

static const struct stand_in {
    cl_image_format shown, real;
} stand_ins[] = {
    {{CL_DEPTH, CL_UNORM_INT16}, {CL_R, CL_UNORM_INT16}},
    {{CL_DEPTH, CL_FLOAT}, {CL_R, CL_FLOAT}},
    {{CL_DEPTH_STENCIL, CL_UNORM_INT24}, {CL_R, CL_FLOAT}},
    {{CL_DEPTH_STENCIL, CL_FLOAT}, {CL_R, CL_FLOAT}},
    {{CL_RGB, CL_UNORM_INT_101010}, {CL_R, CL_UNSIGNED_INT32}},
    {{CL_R, CL_HALF_FLOAT}, {CL_R, CL_UNSIGNED_INT16}},
};

/* It relies on the defines of clperf's kernels. A float access to uints is one to a stand-in. */
static const char prelude[] =
    "#if defined(IMAGE) && !defined(MIPMAPPED)\n"
    "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable\n"
    "#define image1d_buffer_t image1d_t\n"
    "#define image2d_depth_t image2d_t\n"
    "#define image2d_array_depth_t image2d_array_t\n"
    "#define image2d_msaa_t image2d_array_t\n"
    "#define image2d_msaa_depth_t image2d_array_t\n"
    "#define image2d_array_msaa_t image2d_array_t\n"
    "#define image2d_array_msaa_depth_t image2d_array_t\n"
    "#define PASTE_(a, b) a##b\n"
    "#define PASTE(a, b) PASTE_(a, b)\n"
    "#define LANES PASTE(COLOUR, 4)\n"
    "#define HOLDS(type) ((COLOUR)0.5f != 0 && get_image_channel_data_type(image) == type)\n"
    "#if RANK == 1\n#define POINT int\n"
    "#elif RANK == 2 && !defined(SAMPLES)\n#define POINT int2\n"
    "#else\n#define POINT int4\n#endif\n"
    "#ifdef WRITE\n" TEXT(
        void put(write_only IMAGE image, POINT at, LANES colour) {
            float4 value = convert_float4(colour);
            uint4 bits = convert_uint4_sat_rte(fmin(value, 1.0f) * 1023.0f);
            ushort small;
            vstore_half_rte(value.x, 0, (private half *)&small);
            if (HOLDS(CLK_UNSIGNED_INT32))
                write_imageui(image, at, (uint4)(bits.x << 20 | bits.y << 10 | bits.z));
            else if (HOLDS(CLK_UNSIGNED_INT16))
                write_imageui(image, at, (uint4)(small));
            else
                PASTE(write_image, SUFFIX)(image, at, colour);
        })
    "#else\n" TEXT(
        LANES get(read_only IMAGE image, POINT at) {
            LANES colour = PASTE(read_image, SUFFIX)(image, at);
            uint4 bits = read_imageui(image, at).xxxx;
            ushort small = bits.x;
            if (HOLDS(CLK_UNSIGNED_INT32))
                return PASTE(convert_, LANES)(
                    convert_float4(bits >> (uint4)(20, 10, 0, 30) & 1023) / 1023.0f);
            if (HOLDS(CLK_UNSIGNED_INT16))
                colour.x = vload_half(0, (private half *)&small);
            if (get_image_channel_order(image) == CLK_RG)
                colour.w = 1;
            return get_image_channel_order(image) == CLK_R ? (LANES)(colour.x, 0, 0, 1) : colour;
        })
    "#endif\n"
    "#ifdef DEPTH\n#define SWIZZLE .x\n#else\n#define SWIZZLE\n#endif\n"
    "#ifndef SAMPLES\n#define GET(image, at) get(image, at) SWIZZLE\n"
    "#elif RANK == 2\n#define GET(image, at, n) get(image, (int4)(at, n, 0)) SWIZZLE\n"
    "#else\n#define GET(image, at, n) "
    "get(image, (int4)((at).xy, (at).z * " NUMBER(SAMPLE_STRIDE) " + n, 0)) SWIZZLE\n#endif\n"
    "#undef read_imagef\n#undef read_imagei\n#undef read_imageui\n#undef write_imagef\n"
    "#define read_imagef GET\n#define read_imagei GET\n#define read_imageui GET\n"
    "#define write_imagef(image, at, colour) put(image, at, (float4)(colour))\n"
    "#endif\n";

static cl_icd_dispatch next;
static bool (*shares)(cl_context);
static registry images;

static cl_program create_program(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *error)
{
    if (!shares(context) || count != 1)
        return next.clCreateProgramWithSource(context, count, texts, lengths, error);
    return next.clCreateProgramWithSource(context, 2, (const char *[]){prelude, *texts},
                                          (size_t[]){0, lengths ? *lengths : 0}, error);
}

static cl_int list_formats(cl_context context, cl_mem_flags flags, cl_mem_object_type kind,
                           cl_uint capacity, cl_image_format *formats, cl_uint *count)
{
    cl_uint total;
    cl_int status = next.clGetSupportedImageFormats(context, flags, kind, capacity, formats, &total);
    if (status)
        return status;
    for (size_t i = 0; shares(context) && i < COUNT(stand_ins); i++, total++)
        if (formats && total < capacity)
            formats[total] = stand_ins[i].shown;
    if (count)
        *count = total;
    return CL_SUCCESS;
}

static void destroyed(cl_mem image, void *unused) { forget(&images, image); }

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *desc, void *host, cl_int *error)
{
    for (size_t i = 0; format && shares(context) && i < COUNT(stand_ins); i++)
        if (!memcmp(format, &stand_ins[i].shown, sizeof *format)) {
            cl_mem image = next.clCreateImage(context, flags, &stand_ins[i].real, desc, host, error);
            if (image) {
                remember(&images, image, (void *)&stand_ins[i]);
                next.clSetMemObjectDestructorCallback(image, destroyed, NULL);
            }
            return image;
        }
    return next.clCreateImage(context, flags, format, desc, host, error);
}

static cl_int get_info(cl_mem image, cl_image_info name, ANSWER)
{
    const struct stand_in *match = recall(&images, image);
    if (match && name == CL_IMAGE_FORMAT)
        return answer(&match->shown, sizeof match->shown, PASS_ANSWER);
    return next.clGetImageInfo(image, name, PASS_ANSWER);
}

void install_stand_ins(cl_icd_dispatch *table, bool (*is_shared)(cl_context))
{
    next = *table;
    shares = is_shared;
    table->clCreateProgramWithSource = create_program;
    table->clGetSupportedImageFormats = list_formats;
    table->clCreateImage = create_image;
    table->clGetImageInfo = get_info;
}
#endif
