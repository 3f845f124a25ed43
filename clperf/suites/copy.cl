/* The count is two 32-bit words, low first: the embedded profile may lack ulong. */
#define COUNT ((size_t)count.y << 16 << 16 | count.x)

kernel void copy_uint(global const uint *src, global uint *dst, uint2 count) {
    size_t i = get_global_id(0);
    if (i < COUNT) dst[i] = src[i];
}

kernel void copy_vector(global const uint4 *src, global uint4 *dst, uint2 count) {
    size_t i = get_global_id(0);
    if (i < COUNT) dst[i] = src[i];
}
