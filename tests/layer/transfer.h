/* Every command as one record, a box moved from one side to another, so that a fault is a
   condition and an effect that suit any command. */
#pragma once

#include "layer.h"

enum command {
    WRITE_BUFFER = 1 << 0,
    READ_BUFFER = 1 << 1,
    COPY_BUFFER = 1 << 2,
    FILL_BUFFER = 1 << 3,
    MAP_BUFFER = 1 << 4,
    UNMAP_BUFFER = 1 << 5,
    WRITE_RECT = 1 << 6,
    READ_RECT = 1 << 7,
    COPY_RECT = 1 << 8,
    WRITE_IMAGE = 1 << 9,
    READ_IMAGE = 1 << 10,
    COPY_IMAGE = 1 << 11,
    FILL_IMAGE = 1 << 12,
    MAP_IMAGE = 1 << 13,
    UNMAP_IMAGE = 1 << 14,
    TO_BUFFER = 1 << 15,
    FROM_BUFFER = 1 << 16,
    KERNEL_COPY = 1 << 17,
    KERNEL_READ = 1 << 18,
    KERNEL_WRITE = 1 << 19,
    OTHER_KERNEL = 1 << 20,
    MARKER = 1 << 21,
    BARRIER = 1 << 22,
    MIGRATE = 1 << 23,
    SVM_COPY = 1 << 24,
    SVM_FILL = 1 << 25,
    SVM_MAP = 1 << 26,
    SVM_UNMAP = 1 << 27,
    USM_COPY = 1 << 28,
    USM_FILL = 1 << 29,
    COMMAND_BUFFER = 1 << 30,

    ANY_RECT = WRITE_RECT | READ_RECT | COPY_RECT,
    ANY_MAP = MAP_BUFFER | MAP_IMAGE,
    ANY_UNMAP = UNMAP_BUFFER | UNMAP_IMAGE,
    ANY_COMMAND = INT32_MAX,
};

/* Host memory, which includes SVM and USM, a buffer or an image. */
struct side {
    unsigned char *host;
    cl_mem object;
    cl_mem_object_type kind; /* 0 unless an image. */
    cl_uint levels;
    size_t origin[4];  /* As in the call: x counts pixels in an image, and bytes elsewhere. */
    size_t row, slice; /* As in the call, so 0 for the default. */
    size_t pixel;      /* Bytes for each step of the region's x. */
};

struct transfer {
    enum command command;
    cl_command_queue queue;
    struct side src, dst;
    size_t region[3];
    cl_image_format format;
    bool blocking;
    const void *pattern; /* Of a fill. */
    size_t pattern_size;
    cl_map_flags map_flags;
    struct side hidden; /* The driver's own map, where the application was given a copy. */
    struct {
        cl_kernel kernel;
        cl_uint dimensions;
        const size_t *offset, *global, *local;
    } launch;
    struct {
        cl_uint count;
        const cl_mem *objects;
        cl_mem_migration_flags flags;
    } migration;
    void *command_buffer;
    cl_int (*submit)(struct transfer *t); /* Set for commands that transfer.c does not wrap. */
    cl_uint wait_count;
    const cl_event *waits;
    cl_event *event;
    size_t faults_passed;
};

typedef bool condition(const struct transfer *t);
typedef cl_int effect(struct transfer *t);

struct fault {
    const char *name;
    unsigned commands;
    condition *when;
    effect *act;
};

#define WHEN(name, test)                                                                           \
    static bool name(const struct transfer *t) { return test; }
#define KEEP_EVENTS .wait_count = wait_count, .waits = waits, .event = event
#define START(...) start_transfer(&(struct transfer){__VA_ARGS__, KEEP_EVENTS})

/* faults.c */
void enable_command_faults(void);

/* transfer.c */
extern cl_icd_dispatch driver;
/* Activates the requested rows of a table, and returns whether there were any. */
bool enable_faults(const struct fault *faults, size_t count);
/* Passes every transfer to `observer`, before any fault. The observer calls proceed. */
void observe_transfers(effect *observer);
effect start_transfer;
/* Passes a transfer to the next fault that applies, or else to the driver. */
effect proceed;
/* False while a user event is incomplete, when clFinish could deadlock. */
bool can_finish_queues(void);
/* Runs a function before the application's next command or wait. */
void before_next_call(void (*function)(void));

/* commands.c */
stage wrap_other_commands;

/* common_effects.c. The queries return 0 for a null handle. */
cl_mem_flags get_memory_flags(cl_mem object);
cl_mem_object_type get_memory_type(cl_mem object);
size_t get_memory_size(cl_mem object);
size_t get_sub_buffer_offset(cl_mem object);
/* The parent of a sub-buffer, the buffer of an image, or NULL. */
cl_mem get_parent(cl_mem object);
cl_mem get_root(cl_mem object);
bool is_sub_buffer(cl_mem object);
cl_device_id get_queue_device(cl_command_queue queue);
cl_command_queue_properties get_queue_properties(cl_command_queue queue);
bool is_out_of_order(cl_command_queue queue);
/* NULL for a user event. */
cl_command_queue get_event_queue(cl_event event);
bool is_address_mapped(const void *address);

condition always;
/* Unlike load and store, these add no wait, so they also work behind an incomplete user event. */
effect skip, crash, hang, drop_wait_list, clear_source;
cl_int filter_wait_list(struct transfer *t, bool (*keep)(const struct transfer *t, cl_event event));
/* Fills a whole buffer or image with zeros. */
cl_int enqueue_clear(cl_command_queue queue, cl_mem object, EVENTS);
/* Proceeds with `t` after `object` has lost its contents. */
cl_int clear_and_proceed(struct transfer *t, cl_mem object);

/* boxes.c */
size_t level_of(const struct side *side);
size_t extent_of(const struct side *side, int axis);
size_t box_bytes(const struct transfer *t, const struct side *side);
/* Where a position in the region lies in a buffer or in host memory. */
size_t offset_of(const struct transfer *t, const struct side *side, size_t x, size_t y, size_t z);
/* The part of a transfer that is one pixel. */
struct transfer pixel_at(const struct transfer *t, size_t x, size_t y, size_t z);
/* Both wait for the queue. The bytes are packed, and the caller frees them. */
void *load(const struct transfer *t, const struct side *side);
void store(const struct transfer *t, const struct side *side, void *bytes);
