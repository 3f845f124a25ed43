/* Reads every sample of a multisample image. The defines are those of pixels.cl. In origin and
   region, z counts samples, one layer's after another's; origin.w is how many a pixel has. */
#pragma OPENCL EXTENSION cl_khr_gl_msaa_sharing : enable
#ifdef cl_khr_depth_images
#pragma OPENCL EXTENSION cl_khr_depth_images : enable
#endif
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

kernel void read_samples(read_only IMAGE image, global JOIN(COLOUR, 4) *colours, int4 origin, int4 region) {
    int3 id = (int3)(get_global_id(0), get_global_id(1), get_global_id(2));
    if (id.x >= region.x || id.y >= region.y) return;
    int3 at = origin.xyz + id;
    size_t index = ((size_t)id.z * region.y + id.y) * region.x + id.x;
#if RANK == 2
#define READ JOIN(read_image, SUFFIX)(image, at.xy, at.z)
#else
#define READ JOIN(read_image, SUFFIX)(image, (int4)(at.xy, at.z / origin.w, 0), at.z % origin.w)
#endif
#ifdef DEPTH
    colours[index] = (float4)(READ, 0.0f, 0.0f, 1.0f);
#else
    colours[index] = READ;
#endif
}
