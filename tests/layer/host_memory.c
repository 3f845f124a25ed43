/* Faults of a driver that can pin anonymous memory only. */
#include "transfer.h"

#include <dlfcn.h>
#include <stdio.h>

static bool is_static_storage(const void *address) { return dladdr(address, &(Dl_info){0}); }

static bool is_file_mapping(const void *address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        die("cannot read", "/proc/self/maps");
    uintptr_t start, end, inode = 0;
    bool found = false;
    while (!found && fscanf(maps, "%lx-%lx %*s %*s %*s %lu%*[^\n]", &start, &end, &inode) == 3)
        found = start <= (uintptr_t)address && (uintptr_t)address < end;
    fclose(maps);
    return found && inode && !is_static_storage(address);
}

WHEN(reads_static_storage, is_static_storage(t->src.host))
WHEN(writes_static_storage, is_static_storage(t->dst.host))
WHEN(writes_file_mapping, is_file_mapping(t->dst.host))

static cl_int refuse_to_pin(struct transfer *t) { return CL_OUT_OF_RESOURCES; }

static const struct fault faults[] = {
    {"write_from_static_refused", WRITE_BUFFER, reads_static_storage, refuse_to_pin},
    {"image_read_to_static_lost", READ_IMAGE, writes_static_storage, skip},
    {"read_to_file_mapping_lost", READ_BUFFER, writes_file_mapping, skip},
};

void install_host_memory(cl_icd_dispatch *table) { enable_faults(faults, COUNT(faults)); }
