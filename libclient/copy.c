#include "libclient/copy.h"

#include <string.h>

#include "proto/util.h"

struct copy {
    struct copy *next;
    ws_range original;
    struct allocation *buffer;
};

int copy_begin(struct heap *heap, const ws_range *range, uint32_t align, struct copy **copies,
               struct allocation **out, struct error *error)
{
    if (!range->data || range->size > PTRDIFF_MAX)
        return fail(error, -EINVAL, "a range to be copied is NULL, or impossibly large");
    /* A buffer is aligned to as much as its size is a multiple of. */
    void *data;
    align = MAX(align, 1);
    const int r = heap_alloc(heap, divide_up(range->size, align) * align, false, &data, error);
    if (r < 0)
        return r;
    struct copy *copy = range->flags & WS_COPY_OUT ? malloc(sizeof *copy) : NULL;
    if (range->flags & WS_COPY_OUT && !copy) {
        heap_free(heap, data);
        return fail_memory(error);
    }
    if (copy) {
        *copy = (struct copy){ *copies, *range, heap_hold(heap, data) };
        *copies = copy;
    }
    if (range->flags & WS_COPY_IN)
        memcpy(data, range->data, range->size);
    *out = heap_hold(heap, data);
    heap_free(heap, data);
    return 0;
}

void copies_end(struct heap *heap, struct copy **copies, bool succeeded)
{
    for (const struct copy *copy = *copies; copy; copy = copy->next) {
        struct allocation *buffer = copy->buffer;
        if (succeeded)
            memcpy(copy->original.data, buffer->region->data + buffer->offset, copy->original.size);
        heap_let_go(heap, buffer);
    }
    copies_forget(copies);
}

void copies_forget(struct copy **copies)
{
    for (struct copy *copy; (copy = *copies); free(copy))
        *copies = copy->next;
}
