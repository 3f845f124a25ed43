/* Built once for each image type, direction and kind of colour. Given by -D:
   IMAGE (the type), RANK (1 to 3), COLOUR (float, int or uint) and SUFFIX (f, i or ui),
   and where they apply WRITE, DEPTH and MIPMAPPED. origin.w is the mip level. */
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define COLOUR4 JOIN(COLOUR, 4)

#ifdef cl_khr_3d_image_writes
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#endif
#ifdef cl_khr_depth_images
#pragma OPENCL EXTENSION cl_khr_depth_images : enable
#endif
#ifdef cl_khr_mipmap_image
#pragma OPENCL EXTENSION cl_khr_mipmap_image : enable
#endif
#ifdef cl_khr_mipmap_image_writes
#pragma OPENCL EXTENSION cl_khr_mipmap_image_writes : enable
#endif

#if RANK == 1
#define COORDINATES(p) (p).x
#elif RANK == 2
#define COORDINATES(p) (p).xy
#else
#define COORDINATES(p) (p)
#endif

#define FIND_PIXEL                                                              \
    int4 id = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0); \
    if (id.x >= region.x || id.y >= region.y) return;                           \
    int4 at = (int4)(origin.xyz + id.xyz, 0);                                   \
    size_t index = ((size_t)id.z * region.y + id.y) * region.x + id.x

#if defined(MIPMAPPED) && !defined(cl_khr_mipmap_image)
/* The compiler has no mip levels, so there is no kernel. */
#elif defined(WRITE)

kernel void write_pixels(write_only IMAGE image, global const COLOUR4 *colours, int4 origin, int4 region) {
    FIND_PIXEL;
#ifdef DEPTH
    float colour = colours[index].x;
#else
    COLOUR4 colour = colours[index];
#endif
#ifdef MIPMAPPED
    JOIN(write_image, SUFFIX)(image, COORDINATES(at), origin.w, colour);
#else
    JOIN(write_image, SUFFIX)(image, COORDINATES(at), colour);
#endif
}

#else

#ifdef MIPMAPPED
/* Only normalized coordinates can name a level. region.w counts the axes that are not layers. */
constant sampler_t nearest = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
#endif

kernel void read_pixels(read_only IMAGE image, global COLOUR4 *colours, int4 origin, int4 region
#ifdef MIPMAPPED
                        , int4 extent
#endif
) {
    FIND_PIXEL;
#ifdef MIPMAPPED
    float4 centre = (convert_float4(at) + 0.5f) / convert_float4(extent);
    centre = select(convert_float4(at), centre, (int4)(0, 1, 2, 3) < (int4)(region.w));
#define READ JOIN(read_image, SUFFIX)(image, nearest, COORDINATES(centre), (float)origin.w)
#else
#define READ JOIN(read_image, SUFFIX)(image, COORDINATES(at))
#endif
#ifdef DEPTH
    colours[index] = (float4)(READ, 0.0f, 0.0f, 1.0f);
#else
    colours[index] = READ;
#endif
}

#endif
