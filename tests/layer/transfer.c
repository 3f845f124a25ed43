/* Turns calls into transfers, passes them through the enabled faults, and turns them back. */
#include "transfer.h"

cl_icd_dispatch driver;

static const struct fault *active[256];
static size_t active_count;
/* The faults from this index on are those of faults.c, which wait for the queue to plant bytes. */
static size_t first_waiting_fault;
static _Atomic int incomplete_user_event_count;
static effect *first_step = proceed;
static registry maps;    /* The transfer that mapped, by the pointer that the application holds. */
static registry kernels; /* Their arguments. */
static _Thread_local void (*postponed)(void);

#define TRIPLE(array) {(array)[0], (array)[1], (array)[2]}
/* A transfer holds copies of its arrays, and so cannot pass a null one on to the driver. */
#define REQUIRE_ARRAYS(all_present)                                                                \
    if (!(all_present))                                                                            \
    return CL_INVALID_VALUE

static cl_int submit_unmap(struct transfer *t)
{
    if (t->hidden.host && t->map_flags != CL_MAP_READ) {
        void *bytes = load(t, &t->src);
        store(t, &t->hidden, bytes);
        free(bytes);
    }
    if (t->hidden.host)
        free(t->src.host);
    return driver.clEnqueueUnmapMemObject(t->queue, t->dst.object,
                                          t->hidden.host ? t->hidden.host : t->src.host,
                                          t->wait_count, t->waits, t->event);
}

static cl_int submit(struct transfer *t)
{
    struct side *s = &t->src, *d = &t->dst;
    cl_command_queue queue = t->queue;
    size_t *region = t->region;
    cl_uint wait_count = t->wait_count;
    const cl_event *waits = t->waits;
    cl_event *event = t->event;
    cl_int status;
    switch (t->command) {
    case WRITE_BUFFER:
        return driver.clEnqueueWriteBuffer(queue, d->object, t->blocking, *d->origin, *region,
                                           s->host + *s->origin, PASS_EVENTS);
    case READ_BUFFER:
        return driver.clEnqueueReadBuffer(queue, s->object, t->blocking, *s->origin, *region,
                                          d->host + *d->origin, PASS_EVENTS);
    case COPY_BUFFER:
        return driver.clEnqueueCopyBuffer(queue, s->object, d->object, *s->origin, *d->origin,
                                          *region, PASS_EVENTS);
    case FILL_BUFFER:
        return driver.clEnqueueFillBuffer(queue, d->object, t->pattern, t->pattern_size, *d->origin,
                                          *region, PASS_EVENTS);
    case MAP_BUFFER:
        d->host = driver.clEnqueueMapBuffer(queue, s->object, t->blocking, t->map_flags, *s->origin,
                                            *region, PASS_EVENTS, &status);
        return status;
    case WRITE_RECT:
        return driver.clEnqueueWriteBufferRect(queue, d->object, t->blocking, d->origin, s->origin,
                                               region, d->row, d->slice, s->row, s->slice, s->host,
                                               PASS_EVENTS);
    case READ_RECT:
        return driver.clEnqueueReadBufferRect(queue, s->object, t->blocking, s->origin, d->origin,
                                              region, s->row, s->slice, d->row, d->slice, d->host,
                                              PASS_EVENTS);
    case COPY_RECT:
        return driver.clEnqueueCopyBufferRect(queue, s->object, d->object, s->origin, d->origin,
                                              region, s->row, s->slice, d->row, d->slice,
                                              PASS_EVENTS);
    case WRITE_IMAGE:
        return driver.clEnqueueWriteImage(queue, d->object, t->blocking, d->origin, region, s->row,
                                          s->slice, s->host + *s->origin, PASS_EVENTS);
    case READ_IMAGE:
        return driver.clEnqueueReadImage(queue, s->object, t->blocking, s->origin, region, d->row,
                                         d->slice, d->host + *d->origin, PASS_EVENTS);
    case COPY_IMAGE:
        return driver.clEnqueueCopyImage(queue, s->object, d->object, s->origin, d->origin, region,
                                         PASS_EVENTS);
    case FILL_IMAGE:
        return driver.clEnqueueFillImage(queue, d->object, t->pattern, d->origin, region,
                                         PASS_EVENTS);
    case MAP_IMAGE:
        d->host = driver.clEnqueueMapImage(queue, s->object, t->blocking, t->map_flags, s->origin,
                                           region, &d->row, &d->slice, PASS_EVENTS, &status);
        return status;
    case TO_BUFFER:
        return driver.clEnqueueCopyImageToBuffer(queue, s->object, d->object, s->origin, region,
                                                 *d->origin, PASS_EVENTS);
    case FROM_BUFFER:
        return driver.clEnqueueCopyBufferToImage(queue, s->object, d->object, *s->origin, d->origin,
                                                 region, PASS_EVENTS);
    case UNMAP_BUFFER:
    case UNMAP_IMAGE:
        return submit_unmap(t);
    default:
        return driver.clEnqueueNDRangeKernel(queue, t->launch.kernel, t->launch.dimensions,
                                             t->launch.offset, t->launch.global, t->launch.local,
                                             PASS_EVENTS);
    }
}

bool can_finish_queues(void) { return !incomplete_user_event_count; }

cl_int proceed(struct transfer *t)
{
    while (t->faults_passed < (can_finish_queues() ? active_count : first_waiting_fault)) {
        const struct fault *fault = active[t->faults_passed++];
        if (fault->commands & t->command && fault->when(t))
            return fault->act(t);
    }
    return t->submit ? t->submit(t) : submit(t);
}

static void catch_up(void)
{
    void (*function)(void) = postponed;
    postponed = NULL;
    if (function)
        function();
}

void before_next_call(void (*function)(void)) { postponed = function; }

cl_int start_transfer(struct transfer *t)
{
    catch_up();
    struct side *image = t->src.kind ? &t->src : t->dst.kind ? &t->dst : NULL;
    if (image)
        driver.clGetImageInfo(image->object, CL_IMAGE_FORMAT, sizeof t->format, &t->format, NULL);
    size_t pixel = image ? image->pixel : 1;
    if (!t->src.pixel)
        t->src.pixel = pixel;
    if (!t->dst.pixel)
        t->dst.pixel = pixel;
    return first_step(t);
}

static struct side in_host(const void *host, size_t row, size_t slice)
{
    return (struct side){.host = (void *)host, .row = row, .slice = slice};
}

static struct side in_buffer(cl_mem buffer, size_t offset)
{
    return (struct side){.object = buffer, .origin = {offset}};
}

static struct side in_rect(const void *host, cl_mem buffer, const size_t *origin, size_t row,
                           size_t slice)
{
    return (struct side){(void *)host, buffer, .origin = TRIPLE(origin), row, slice};
}

static struct side in_image(cl_mem image, const size_t *origin)
{
    struct side side = {.object = image, .origin = TRIPLE(origin)};
    driver.clGetMemObjectInfo(image, CL_MEM_TYPE, sizeof side.kind, &side.kind, NULL);
    driver.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof side.pixel, &side.pixel, NULL);
    driver.clGetImageInfo(image, CL_IMAGE_NUM_MIP_LEVELS, sizeof side.levels, &side.levels, NULL);
    if (side.levels > 1 && level_slot(side.kind) == 3)
        side.origin[3] = origin[3];
    return side;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *host, EVENTS)
{
    return START(WRITE_BUFFER, queue, in_host(host, 0, 0), in_buffer(buffer, offset), {size, 1, 1},
                 .blocking = blocking);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, EVENTS)
{
    return START(READ_BUFFER, queue, in_buffer(buffer, offset), in_host(host, 0, 0), {size, 1, 1},
                 .blocking = blocking);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t from, size_t to,
                          size_t size, EVENTS)
{
    return START(COPY_BUFFER, queue, in_buffer(src, from), in_buffer(dst, to), {size, 1, 1});
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, EVENTS)
{
    return START(FILL_BUFFER, queue, .dst = in_buffer(buffer, offset), {size, 1, 1},
                 .pattern = pattern, pattern_size);
}

static cl_int write_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t *to,
                         const size_t *from, const size_t *region, size_t row, size_t slice,
                         size_t host_row, size_t host_slice, const void *host, EVENTS)
{
    REQUIRE_ARRAYS(from && to && region);
    return START(WRITE_RECT, queue, in_rect(host, NULL, from, host_row, host_slice),
                 in_rect(NULL, buffer, to, row, slice), TRIPLE(region), .blocking = blocking);
}

static cl_int read_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t *from,
                        const size_t *to, const size_t *region, size_t row, size_t slice,
                        size_t host_row, size_t host_slice, void *host, EVENTS)
{
    REQUIRE_ARRAYS(from && to && region);
    return START(READ_RECT, queue, in_rect(NULL, buffer, from, row, slice),
                 in_rect(host, NULL, to, host_row, host_slice), TRIPLE(region),
                 .blocking = blocking);
}

static cl_int copy_rect(cl_command_queue queue, cl_mem src, cl_mem dst, const size_t *from,
                        const size_t *to, const size_t *region, size_t src_row, size_t src_slice,
                        size_t dst_row, size_t dst_slice, EVENTS)
{
    REQUIRE_ARRAYS(from && to && region);
    return START(COPY_RECT, queue, in_rect(NULL, src, from, src_row, src_slice),
                 in_rect(NULL, dst, to, dst_row, dst_slice), TRIPLE(region));
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                          const size_t *origin, const size_t *region, size_t row, size_t slice,
                          const void *host, EVENTS)
{
    REQUIRE_ARRAYS(origin && region);
    return START(WRITE_IMAGE, queue, in_host(host, row, slice), in_image(image, origin),
                 TRIPLE(region), .blocking = blocking);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                         const size_t *origin, const size_t *region, size_t row, size_t slice,
                         void *host, EVENTS)
{
    REQUIRE_ARRAYS(origin && region);
    return START(READ_IMAGE, queue, in_image(image, origin), in_host(host, row, slice),
                 TRIPLE(region), .blocking = blocking);
}

static cl_int copy_image(cl_command_queue queue, cl_mem src, cl_mem dst, const size_t *from,
                         const size_t *to, const size_t *region, EVENTS)
{
    REQUIRE_ARRAYS(from && to && region);
    return START(COPY_IMAGE, queue, in_image(src, from), in_image(dst, to), TRIPLE(region));
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *colour,
                         const size_t origin[3], const size_t region[3], EVENTS)
{
    REQUIRE_ARRAYS(origin && region);
    return START(FILL_IMAGE, queue, .dst = in_image(image, origin), TRIPLE(region),
                 .pattern = colour);
}

static cl_int to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin,
                        const size_t *region, size_t offset, EVENTS)
{
    REQUIRE_ARRAYS(origin && region);
    return START(TO_BUFFER, queue, in_image(image, origin), in_buffer(buffer, offset),
                 TRIPLE(region));
}

static cl_int from_buffer(cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset,
                          const size_t *origin, const size_t *region, EVENTS)
{
    REQUIRE_ARRAYS(origin && region);
    return START(FROM_BUFFER, queue, in_buffer(buffer, offset), in_image(image, origin),
                 TRIPLE(region));
}

static void *start_map(struct transfer *t, cl_int *error)
{
    cl_int status = start_transfer(t);
    if (error)
        *error = status;
    if (status)
        return NULL;
    remember(&maps, t->dst.host, memcpy(malloc(sizeof *t), t, sizeof *t));
    return t->dst.host;
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                        size_t offset, size_t size, EVENTS, cl_int *error)
{
    struct transfer t = {MAP_BUFFER, queue, in_buffer(buffer, offset), .region = {size, 1, 1},
                         .blocking = blocking, .map_flags = flags, KEEP_EVENTS};
    return start_map(&t, error);
}

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                       const size_t *origin, const size_t *region, size_t *row, size_t *slice,
                       EVENTS, cl_int *error)
{
    cl_mem_object_type kind = get_memory_type(image);
    bool has_slices = kind == CL_MEM_OBJECT_IMAGE1D_ARRAY || level_slot(kind) == 3;
    if (!origin || !region || !row || (!slice && has_slices))
        return driver.clEnqueueMapImage(queue, image, blocking, flags, origin, region, row, slice,
                                        PASS_EVENTS, error);
    struct transfer t = {MAP_IMAGE, queue, in_image(image, origin), .region = TRIPLE(region),
                         .blocking = blocking, .map_flags = flags, KEEP_EVENTS};
    void *host = start_map(&t, error);
    *row = t.dst.row;
    if (slice)
        *slice = t.dst.slice;
    return host;
}

static cl_int unmap(cl_command_queue queue, cl_mem object, void *host, EVENTS)
{
    struct transfer *map = forget(&maps, host);
    if (!map)
        return driver.clEnqueueUnmapMemObject(queue, object, host, PASS_EVENTS);
    struct side mapped = map->src;
    mapped.object = object; /* A buffer and its sub-buffer can map to one address. */
    cl_int status = START(mapped.kind ? UNMAP_IMAGE : UNMAP_BUFFER, queue, map->dst, mapped,
                          TRIPLE(map->region), .map_flags = map->map_flags, map->hidden);
    if (status)
        remember(&maps, host, map);
    else
        free(map);
    return status;
}

/* Of copy_*(src, dst, count) and {read,write}_pixels(image, buffer, origin, region). */
union argument {
    cl_mem object;
    cl_ulong count;
    cl_int4 numbers;
};
enum { ARGUMENTS = 4 };

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    union argument *arguments = recall(&kernels, kernel);
    if (!arguments)
        remember(&kernels, kernel, arguments = calloc(ARGUMENTS, sizeof *arguments));
    if (value && index < ARGUMENTS && size <= sizeof *arguments)
        memcpy(&arguments[index], value, size);
    return driver.clSetKernelArg(kernel, index, size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, EVENTS)
{
    struct transfer t = {OTHER_KERNEL, queue, .launch = {kernel, dimensions, offset, global, local},
                         KEEP_EVENTS};
    union argument *arguments = recall(&kernels, kernel);
    char name[64] = "";
    driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    bool reads = !strcmp(name, "read_pixels");
    if (arguments && (!strcmp(name, "copy_uint") || !strcmp(name, "copy_vector"))) {
        t.command = KERNEL_COPY;
        t.src = in_buffer(arguments[0].object, 0);
        t.dst = in_buffer(arguments[1].object, 0);
        t.region[0] = arguments[2].count * (strcmp(name, "copy_uint") ? 16 : 4);
        t.region[1] = t.region[2] = 1;
    } else if (arguments && (reads || !strcmp(name, "write_pixels"))) {
        size_t origin[4] = TRIPLE(arguments[2].numbers.s);
        struct side image = in_image(arguments[0].object, origin);
        struct side colours = {.object = arguments[1].object, .pixel = sizeof(cl_float4)};
        t.command = reads ? KERNEL_READ : KERNEL_WRITE;
        t.src = reads ? image : colours;
        t.dst = reads ? colours : image;
        memcpy(t.region, (size_t[3])TRIPLE(arguments[3].numbers.s), sizeof t.region);
    }
    return start_transfer(&t);
}

static cl_int finish(cl_command_queue queue)
{
    catch_up();
    return driver.clFinish(queue);
}

static cl_int wait_for(cl_uint count, const cl_event *events)
{
    catch_up();
    return driver.clWaitForEvents(count, events);
}

static cl_event create_user_event(cl_context context, cl_int *error)
{
    cl_event event = driver.clCreateUserEvent(context, error);
    incomplete_user_event_count += event != NULL;
    return event;
}

static cl_int set_user_event(cl_event event, cl_int execution_status)
{
    cl_int status = driver.clSetUserEventStatus(event, execution_status);
    incomplete_user_event_count -= !status;
    return status;
}

bool enable_faults(const struct fault *faults, size_t count)
{
    size_t previous_count = active_count;
    for (size_t i = 0; i < count; i++)
        if (is_enabled(faults[i].name))
            active[active_count++] = &faults[i];
    return active_count > previous_count;
}

void observe_transfers(effect *observer) { first_step = observer; }

void install_transfers(cl_icd_dispatch *table)
{
    first_waiting_fault = active_count;
    enable_command_faults();
    if (!active_count && first_step == proceed)
        return;
    driver = *table;
    wrap_other_commands(table);
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueFillBuffer = fill_buffer;
    table->clEnqueueWriteBufferRect = write_rect;
    table->clEnqueueReadBufferRect = read_rect;
    table->clEnqueueCopyBufferRect = copy_rect;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueCopyImage = copy_image;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueCopyImageToBuffer = to_buffer;
    table->clEnqueueCopyBufferToImage = from_buffer;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueUnmapMemObject = unmap;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = launch;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event;
    table->clFinish = finish;
    table->clWaitForEvents = wait_for;
}
