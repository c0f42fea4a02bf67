/*
 * WS_COPY_IN and WS_COPY_OUT: a shared buffer that stands in for ordinary memory. A copy is written
 * back whole, so of two that overlap, one would undo the other's results. That is refused, but
 * for outputs of the same place and indices, of which each is wanted only until the next.
 */
#pragma once

#include <ws/client.h>

#include "libclient/memory/heap.h"

struct copy;

/* These need the client's lock. */

/*
 * Returns the buffer, held once and freed already. If it is to be copied back, it joins the call's.
 */
int copy_begin(struct heap *heap, struct copy **copies, const ws_job *job, const ws_range *range,
               uint32_t align, struct allocation **out, struct error *error);

/* For a job that is being cancelled: from now on, other copies may overlap these. */
void copies_disregard(struct heap *heap, struct copy *copies);

/* Empties the list, after copying each back if the job succeeded. */
void copies_end(struct heap *heap, struct copy **copies, bool succeeded);

/* The same for a heap that is about to be unmapped, while jobs may still be using it. */
void copies_forget(struct heap *heap, struct copy **copies);

/* Neither range may be empty. */
static inline bool ranges_overlap(const ws_range *a, const ws_range *b)
{
    const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return first < second ? second - first < a->size : first - second < b->size;
}
