/* The few things that Cython cannot say. Each has a portable fallback. */
#include <stdint.h>
#include <string.h>

/* The function is compiled for each instruction set, and the loader picks one at run time. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#endif

#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address, 0, 2)
#else
#define prefetch(address) ((void)0)
#endif

#ifdef _OPENMP
#include <omp.h>
#define thread_limit() omp_get_max_threads()
#define count_cores() omp_get_num_procs()
#define limit_threads(count) omp_set_num_threads(count)
#else
#define thread_limit() 1
#define count_cores() 1
#define limit_threads(count) ((void)0)
#endif

/* A copy that bypasses the caches, so that the destination is never read first. */
#ifdef __SSE2__
#include <emmintrin.h>
static inline void stream(uint8_t *to, const uint8_t *from, size_t size) {
    size_t done = -(uintptr_t)to & 63;
    if (done > size) done = size;
    memcpy(to, from, done);
    for (; done + 64 <= size; done += 64) {
        const __m128i *line = (const __m128i *)(from + done);
        if (done + 4096 < size) prefetch(from + done + 4096);
        for (int part = 0; part < 4; part++)
            _mm_stream_si128((__m128i *)(to + done) + part, _mm_loadu_si128(line + part));
    }
    memcpy(to + done, from + done, size - done);
}
#define stream_fence() _mm_sfence()
#else
#define stream memcpy
#define stream_fence() ((void)0)
#endif
