/* Calls to a foreach's iterator and sink, which are the same in every WSD_MODE. */
#pragma once

#include <ws/client.h>

#include "common/base/error.h"
#include "libclient/handle/atfork.h"
#include "proto/shm/records.h"

struct iterator {
    int (*next)(void *state, ws_range *item);
    void *state;
};

/* Fails a foreach whose iterator or sink has forked. The child has none of its buffers. */
static inline int fail_forked(struct error *error)
{
    return fail(error, -ECHILD, "the foreach is from before fork(), so it is the parent's");
}

/* Returns 1 with an item, 0 at the end, WS_FLUSH or a failure. */
static inline int iterator_next(const struct iterator *iterator, ws_range *item,
                                struct error *error)
{
    *item = (ws_range){ 0 };
    const uint32_t generation = atfork_generation();
    const int r = iterator->next(iterator->state, item);
    if (atfork_generation() != generation)
        return fail_forked(error);
    if (r < 0 || r > WS_FLUSH)
        return fail(error, r < 0 ? r : -EINVAL, "the iterator returned %d", r);
    if (r == 1 && item->size > RECORD_MAX_SIZE)
        return fail(error, -EMSGSIZE, "an item of %zu bytes is over the limit of 1 GiB",
                    item->size);
    if (r == 1 && item->size && !item->data)
        return fail(error, -EINVAL, "the iterator gave an item whose data is NULL");
    return r;
}

/*
 * Passes each record to the job's sink. If the sink returns other than 0, stops and returns that.
 */
static inline int sink_records(const ws_job *job, struct records records, struct error *error)
{
    const uint32_t generation = atfork_generation();
    for (ws_range piece; job->sink && records_read(&records, &piece);) {
        const int r = job->sink(job->sink_state, piece.data, piece.size);
        if (atfork_generation() != generation)
            return fail_forked(error);
        if (r != 0)
            return fail(error, r, "the sink returned %d", r);
    }
    return 0;
}
