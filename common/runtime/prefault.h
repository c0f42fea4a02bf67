/*
 * Mapping a loop's pages cheaply, in a process that has not touched them yet. A write fault maps
 * one page of shared memory. A read fault maps all that exist around it, and for writing too.
 */
#pragma once

#include "common/runtime/job.h"

#define FAULT_AROUND_SIZE 65536

/* Reads a byte only for its page fault. Another chunk may be writing it, so TSan must not look. */
__attribute__((no_sanitize("thread"))) static inline void touch(const volatile char *byte)
{
    (void)*byte;
}

/* Maps the items [begin, end) of each writable range that has an item for every index. */
static inline void prefault_items(const struct job *job, int64_t begin, int64_t end)
{
    for (size_t i = 0; i < job->view.range_count; i++) {
        const ws_range_spec *spec = &job->routine->entry.ranges[i];
        if (!spec->item_size || spec->readonly)
            continue;
        const char *items = job->view.ranges[i].data;
        for (size_t at = (size_t)begin * spec->item_size; at < (size_t)end * spec->item_size;
             at += FAULT_AROUND_SIZE - ((uintptr_t)items + at) % FAULT_AROUND_SIZE)
            touch(items + at);
    }
}
