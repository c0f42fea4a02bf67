/* One batch of a foreach, as ws_next() reads its items and ws_emit() writes its output. */
#pragma once

#include "proto/shm/records.h"

struct batch {
    struct records items, output;
    struct records spill; /* Output that did not fit in the client's range. It is for free(). */
    int64_t next_index, end_index;
    bool may_end_early;   /* Whether the batch ends once its output is large. */
    bool has_ended_early; /* If so, the items from next_index on are left for another batch. */
    uint64_t unanswered;  /* How many items were read since the last output. */
    uint64_t allowance;   /* How many more bytes of output the items before those may have. */
};

/* Sets up the items [begin, end), which are in ranges[0], with their output going to ranges[1]. */
void batch_init(struct batch *batch, const ws_range ranges[static 2], int64_t begin, int64_t end,
                bool may_end_early);

bool batch_next(struct batch *batch, ws_range *item);

/* Returns 0, -EMSGSIZE or -ENOMEM. */
int batch_emit(struct batch *batch, const void *data, size_t size);

/* How many items are left for another batch. */
static inline uint64_t batch_items_left(const struct batch *batch)
{
    return batch->has_ended_early ? (uint64_t)(batch->end_index - batch->next_index) : 0;
}
