/* What the application has done with each object, queue and event.

   Faults read this, and not the driver's event states, so that they depend on the order of calls
   alone and never on timing. Two terms, both conservative:
   - A command is *outstanding* until the application's next wait of any kind.
   - A command is *blocked* if it depends on an incomplete user event, until the application next
     sets any user event. */
#pragma once

#include "transfer.h"

/* When a command was enqueued. All zeros is neither outstanding nor blocked. */
struct epoch {
    _Atomic unsigned wait, user_event;
};

struct history {
    _Atomic int extra_references; /* Retains by the application that it has not yet released. */
    struct epoch last_command;    /* That used this object or queue, or returned this event. */

    /* Memory objects. */
    struct epoch last_write;
    _Atomic unsigned source_commands; /* The kinds of command that have read it. */
    _Atomic int map_count, peak_map_count; /* The peak since map_count was last 0. */
    _Atomic size_t oldest_map_offset;
    void *_Atomic newest_map;
    _Atomic cl_mem_migration_flags migration_flags; /* Of the last migration. */
    _Atomic cl_device_id writer_device;             /* Of roots. */
    _Atomic int sub_buffer_count;                   /* Those not yet released. */
    _Atomic bool is_released, had_unaligned_sub_buffer;

    /* Queues. */
    struct epoch last_ordering_command; /* The last one that all later commands wait for. */

    /* Events. */
    _Atomic bool is_incomplete_user_event, has_dependents;
    unsigned char *_Atomic last_host_byte; /* Of a non-blocking clEnqueueReadBuffer. */
};

/* Starts recording. A stage that reads histories calls this before it copies the table. */
stage install_history;

/* Never NULL. A null or invalid handle has an empty history. */
struct history *get_object_history(cl_mem object);
struct history *get_queue_history(cl_command_queue queue);
struct history *get_event_history(cl_event event);

/* Records a command that is being enqueued now. */
void update_epoch(struct epoch *epoch, bool blocked);
bool is_outstanding(const struct epoch *epoch);
bool is_blocked(const struct epoch *epoch);
bool is_any_command_outstanding(void);
condition will_be_blocked;
