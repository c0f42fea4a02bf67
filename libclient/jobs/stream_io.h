/* A foreach's dealings with its caller, which are the same in every mode. */
#pragma once

#include <ws/client.h>

#include "common/base/error.h"
#include "libclient/handle/atfork.h"
#include "proto/shm/records.h"

struct iterator {
    int (*next)(void *state, ws_range *item);
    void *state;
};

/* A child of fork() has none of the foreach's buffers. */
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

/* Gives the job's sink every record, and returns its first value that is not 0. */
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
