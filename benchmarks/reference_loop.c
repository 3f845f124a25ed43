/* Times transfers as a C application issues them, with no verification. overhead.py runs it.
 *
 *   reference_loop DEVICE_NAME {write|read|copy|duplex} BYTES REPETITIONS ...
 *
 * It prints the median seconds of each triple of arguments, one a line.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_HANDLES 32
#define REQUIRE(status) require_success(status, __LINE__)

/* One direction of a transfer. */
typedef struct {
    cl_command_queue queue;
    cl_mem buffer, pinned_buffer;
    unsigned char *pinned;
} Endpoint;

static void require_success(cl_int status, int line) {
    if (status) {
        fprintf(stderr, "the OpenCL call on line %d returned %d\n", line, status);
        exit(1);
    }
}

static cl_device_id get_named_device(const char *expected_name) {
    cl_platform_id platforms[MAX_HANDLES] = {0};
    REQUIRE(clGetPlatformIDs(MAX_HANDLES - 1, platforms, NULL));
    for (cl_platform_id *platform = platforms; *platform; platform++) {
        cl_device_id devices[MAX_HANDLES] = {0};
        clGetDeviceIDs(*platform, CL_DEVICE_TYPE_ALL, MAX_HANDLES - 1, devices, NULL);
        for (cl_device_id *device = devices; *device; device++) {
            char name[1024];
            REQUIRE(clGetDeviceInfo(*device, CL_DEVICE_NAME, sizeof name, name, NULL));
            if (strstr(name, expected_name)) return *device;
        }
    }
    fprintf(stderr, "no device is named %s\n", expected_name);
    exit(1);
}

static Endpoint create_endpoint(cl_context context, cl_command_queue queue, size_t size) {
    Endpoint end = {.queue = queue};
    cl_int status;
    end.buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    REQUIRE(status);
    end.pinned_buffer = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, size, NULL, &status);
    REQUIRE(status);
    end.pinned = clEnqueueMapBuffer(queue, end.pinned_buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                    0, size, 0, NULL, NULL, &status);
    REQUIRE(status);
    for (size_t offset = 0; offset < size; offset++) /* Data that does not compress. */
        end.pinned[offset] = (offset * offset * 0x9E3779B97F4A7C15u) >> 56;
    REQUIRE(clEnqueueWriteBuffer(queue, end.buffer, CL_TRUE, 0, size, end.pinned, 0, NULL, NULL));
    return end;
}

static void release_endpoint(Endpoint end) {
    REQUIRE(clEnqueueUnmapMemObject(end.queue, end.pinned_buffer, end.pinned, 0, NULL, NULL));
    REQUIRE(clFinish(end.queue));
    REQUIRE(clReleaseMemObject(end.pinned_buffer));
    REQUIRE(clReleaseMemObject(end.buffer));
}

/* `kind` is the first letter of the transfer's name. */
static void run_transfer(char kind, const Endpoint *a, const Endpoint *b, size_t size) {
    if (kind == 'w' || kind == 'd')
        REQUIRE(clEnqueueWriteBuffer(a->queue, a->buffer, kind == 'w', 0, size, a->pinned, 0, 0, 0));
    if (kind == 'c')
        REQUIRE(clEnqueueCopyBuffer(a->queue, a->buffer, b->buffer, 0, 0, size, 0, 0, 0));
    if (kind == 'd') REQUIRE(clFlush(a->queue));
    if (kind == 'r' || kind == 'd')
        REQUIRE(clEnqueueReadBuffer(b->queue, b->buffer, CL_TRUE, 0, size, b->pinned, 0, 0, 0));
    if (kind != 'r') REQUIRE(clFinish(a->queue));
}

static long long read_clock(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int compare_durations(const void *a, const void *b) {
    long long difference = *(const long long *)a - *(const long long *)b;
    return difference < 0 ? -1 : difference > 0;
}

int main(int argc, char **argv) {
    if (argc < 5 || argc % 3 != 2) {
        fprintf(stderr, "usage: %s DEVICE_NAME {TRANSFER BYTES REPETITIONS}...\n", argv[0]);
        return 2;
    }
    cl_int status;
    cl_device_id device = get_named_device(argv[1]);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    REQUIRE(status);
    cl_command_queue queues[2];
    for (int index = 0; index < 2; index++) {
        queues[index] = clCreateCommandQueue(context, device, 0, &status);
        REQUIRE(status);
    }
    for (char **transfer = argv + 2; *transfer; transfer += 3) {
        size_t size = strtoull(transfer[1], NULL, 10), count = strtoull(transfer[2], NULL, 10);
        Endpoint a = create_endpoint(context, queues[0], size);
        Endpoint b = create_endpoint(context, queues[1], size);
        long long durations[count];
        for (size_t index = 0; index < count; index++) {
            long long start = read_clock();
            run_transfer(transfer[0][0], &a, &b, size);
            durations[index] = read_clock() - start;
        }
        qsort(durations, count, sizeof durations[0], compare_durations);
        printf("%.9f\n", durations[count / 2] / 1e9);
        release_endpoint(a);
        release_endpoint(b);
    }
    return 0;
}
