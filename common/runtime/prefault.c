#include "common/runtime/prefault.h"

#define FAULT_AROUND_SIZE 65536

/* Another chunk may be writing the byte. Only the fault is wanted, never the value. */
__attribute__((no_sanitize("thread"))) static void touch(const volatile char *byte)
{
    (void)*byte;
}

void prefault_items(const struct job *job, int64_t begin, int64_t end)
{
    for (size_t i = 0; i < job->range_count; i++) {
        const ws_range_spec *spec = &job->routine->entry.ranges[i];
        if (!spec->item_size || spec->readonly)
            continue;
        const char *items = job->ranges[i].data;
        size_t at = (size_t)begin * spec->item_size;
        for (at += -((uintptr_t)items + at) % FAULT_AROUND_SIZE; at < (size_t)end * spec->item_size;
             at += FAULT_AROUND_SIZE)
            touch(items + at);
    }
}
