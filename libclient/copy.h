/* WS_COPY_IN and WS_COPY_OUT: a shared buffer that stands in for ordinary memory. */
#pragma once

#include <ws/client.h>

#include "libclient/heap.h"

struct copy;

/* Returns the buffer, held once and freed already. If it is to be copied back, it joins *copies. */
int copy_begin(struct heap *heap, const ws_range *range, uint32_t align, struct copy **copies,
               struct allocation **out, struct error *error);

/* Empties the list, after copying each back if the job succeeded. */
void copies_end(struct heap *heap, struct copy **copies, bool succeeded);

/* The same for a heap that is about to be unmapped, while jobs may still be using it. */
void copies_forget(struct copy **copies);
