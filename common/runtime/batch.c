#include "common/runtime/batch.h"

#include <errno.h>

#include "common/base/util.h"

/* A batch that may end early does so once it has this much output. */
#define LARGE_OUTPUT_SIZE (8U << 20)

/* A callback that reads many items before it emits anything may have this many items' output. */
#define MAX_UNANSWERED 8

void batch_init(struct batch *batch, const ws_range ranges[static 2], int64_t begin, int64_t end,
                bool may_end_early)
{
    *batch = (struct batch){
        .items = { ranges[0].data, ranges[0].size, 0 },
        .output = { ranges[1].data, ranges[1].size, 0 },
        .next_index = begin,
        .end_index = end,
        .may_end_early = may_end_early,
        .allowance = RECORD_MAX_SIZE,
    };
}

bool batch_next(struct batch *batch, ws_range *item)
{
    if (batch->next_index == batch->end_index)
        return false;
    batch->has_ended_early = batch->may_end_early && batch->items.used &&
                             batch->output.used + batch->spill.used >= LARGE_OUTPUT_SIZE;
    if (batch->has_ended_early || !records_read(&batch->items, item))
        return false;
    batch->unanswered++;
    batch->next_index++;
    return true;
}

static int spill(struct records *records, const void *data, size_t size)
{
    if (records_write(records, data, size))
        return 0;
    const struct records old = *records;
    const size_t room = 2 * old.used + record_space(size);
    records->data = NULL; /* A thread that is stopped in realloc() must leave no stale pointer. */
    uint8_t *larger = realloc(old.data, room);
    *records = larger ? (struct records){ larger, room, old.used } : old;
    return records_write(records, data, size) ? 0 : -ENOMEM;
}

/* The limit on output is for each item, since wsd chooses how many items a batch has. */
int batch_emit(struct batch *batch, const void *data, size_t size)
{
    if (batch->unanswered)
        batch->allowance = MIN(batch->unanswered, MAX_UNANSWERED) * RECORD_MAX_SIZE;
    batch->unanswered = 0;
    if (size > RECORD_MAX_SIZE || MAX(size, sizeof(uint64_t)) > batch->allowance)
        return -EMSGSIZE;
    batch->allowance -= MAX(size, sizeof(uint64_t));

    const bool has_no_sink = batch->may_end_early && !batch->output.size;
    return has_no_sink || (!batch->spill.used && records_write(&batch->output, data, size))
               ? 0
               : spill(&batch->spill, data, size);
}
