/*
 * WS_COPY_IN and WS_COPY_OUT, for which a shared buffer stands in for ordinary memory. A copy is
 * written back whole, so if two overlapped, one would undo the other's results. Overlaps are
 * therefore refused, with one exception. Different jobs may have the same range with only
 * WS_COPY_OUT if they have the same indices too, since each one's output simply replaces the last.
 */
#pragma once

#include <ws/client.h>

#include "libclient/memory/heap.h"

struct copy;

/* The next four functions need the client's lock. */

/*
 * Allocates the buffer that stands in for `range`, and fills it if the range has WS_COPY_IN. With
 * WS_COPY_OUT, it adds the copy to `copies`. The buffer is marked as freed already, so the caller
 * has only to release its one hold.
 */
int copy_begin(struct heap *heap, struct copy **copies, const ws_job *job, const ws_range *range,
               uint32_t align, struct allocation **out, struct error *error);

/* Lets other copies overlap these from now on. It is for a job that is being cancelled. */
void copies_disregard(struct heap *heap, struct copy *copies);

/* Empties the list, after copying each back if the job succeeded. */
void copies_end(struct heap *heap, struct copy **copies, bool succeeded);

/*
 * Empties the list, but neither copies back nor releases the buffers. It is for a heap that is
 * about to be unmapped, while jobs may still be using it.
 */
void copies_forget(struct heap *heap, struct copy **copies);

/* Neither range may be empty. */
static inline bool ranges_overlap(const ws_range *a, const ws_range *b)
{
    const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return first < second ? second - first < a->size : first - second < b->size;
}
