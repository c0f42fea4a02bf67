#include "libclient/memory/copy.h"

#include <search.h>
#include <string.h>

struct copy {
    struct copy *next;
    ws_range original;
    struct allocation *buffer;
    int64_t begin, end; /* Its job's. */
    const struct call *call;
    bool is_listed; /* It is in the client's tree. */
};

/* Copies that overlap are equal. */
static int compare_copies(const void *left, const void *right)
{
    const ws_range *a = &((const struct copy *)left)->original;
    const ws_range *b = &((const struct copy *)right)->original;
    return ranges_overlap(a, b) ? 0 : (uintptr_t)a->data < (uintptr_t)b->data ? -1 : 1;
}

static bool replaces(const struct copy *a, const struct copy *b)
{
    return a->call != b->call && a->original.data == b->original.data &&
           a->original.size == b->original.size && a->begin == b->begin && a->end == b->end &&
           !((a->original.flags | b->original.flags) & WS_COPY_IN);
}

static int add_copy_out(ws_client *client, const struct outgoing_job *outgoing,
                        const ws_range *range, struct allocation *buffer, struct error *error)
{
    struct call *call = outgoing->call;
    struct copy *copy = malloc(sizeof *copy);
    if (copy)
        *copy = (struct copy){ call->copies,       *range, buffer, outgoing->spec.begin,
                               outgoing->spec.end, call,   false };
    struct copy **place = copy ? tsearch(copy, &client->copies_out, compare_copies) : NULL;
    if (place && (*place == copy || replaces(copy, *place))) {
        copy->is_listed = *place == copy;
        buffer->holders++;
        call->copies = copy;
        return 0;
    }
    free(copy);
    return !place ? fail_memory(error)
                  : fail(error, -EINVAL,
                         "the WS_COPY_OUT range at %p overlaps another, of this job or of one that "
                         "has not been waited for, and one copy would overwrite the other; use "
                         "ranges that are apart, or a buffer from ws_alloc()",
                         range->data);
}

int copy_begin(ws_client *client, const struct outgoing_job *outgoing, size_t index,
               const ws_range *range, struct allocation **out, struct error *error)
{
    if (!range->data || range->size > PTRDIFF_MAX)
        return fail(error, -EINVAL, "a range to be copied is NULL, or impossibly large");
    /* A buffer is aligned to as much as its size is a multiple of. */
    struct allocation *buffer;
    const uint32_t align = MAX(outgoing->call->routine->entry.ranges[index].align, 1);
    int r = heap_alloc(&client->heap, divide_up(range->size, align) * align, false, &buffer, error);
    if (r < 0)
        return r;
    if (range->flags & WS_COPY_OUT)
        r = add_copy_out(client, outgoing, range, buffer, error);
    if (r == 0 && range->flags & WS_COPY_IN)
        memcpy(allocation_data(buffer), range->data, range->size);
    if (r == 0)
        (*out = buffer)->holders++;
    heap_free(&client->heap, allocation_data(buffer));
    return r;
}

void copies_end(ws_client *client, struct copy **copies, bool succeeded)
{
    for (const struct copy *copy = *copies; copy; copy = copy->next) {
        if (succeeded)
            memcpy(copy->original.data, allocation_data(copy->buffer), copy->original.size);
        heap_release(&client->heap, copy->buffer);
    }
    copies_forget(client, copies);
}

void copies_disregard(ws_client *client, struct copy *copies)
{
    for (struct copy *copy = copies; copy; copy = copy->next) {
        if (copy->is_listed)
            tdelete(copy, &client->copies_out, compare_copies);
        copy->is_listed = false;
    }
}

void copies_forget(ws_client *client, struct copy **copies)
{
    copies_disregard(client, *copies);
    for (struct copy *copy; (copy = *copies); free(copy))
        *copies = copy->next;
}
