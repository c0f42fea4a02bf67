#include "libclient/memory/copy.h"

#include <search.h>
#include <string.h>

struct copy {
    struct copy *next;
    ws_range original;
    struct allocation *buffer;
    int64_t begin, end; /* The indices of the copy's job. */
    struct copy **list; /* The job's list of copies, whose address identifies the job. */
    struct list same;   /* A ring of the copies that replace one another. */
    bool is_listed;     /* Whether the copy is in heap->copies_out, as one of each ring is. */
};

/* Orders copies by the address of their originals. Copies that overlap compare as equal. */
static int compare_copies(const void *left, const void *right)
{
    const ws_range *a = &((const struct copy *)left)->original;
    const ws_range *b = &((const struct copy *)right)->original;
    return ranges_overlap(a, b) ? 0 : (uintptr_t)a->data < (uintptr_t)b->data ? -1 : 1;
}

/* Whether two copies are the same output of two jobs, and so may overlap. See copy.h. */
static bool replaces(const struct copy *a, const struct copy *b)
{
    return a->list != b->list && a->original.data == b->original.data &&
           a->original.size == b->original.size && a->begin == b->begin && a->end == b->end &&
           !((a->original.flags | b->original.flags) & WS_COPY_IN);
}

static int add_copy_out(struct heap *heap, struct copy **copies, const ws_job *job,
                        const ws_range *range, struct allocation *buffer, struct error *error)
{
    struct copy *copy = malloc(sizeof *copy);
    if (copy)
        *copy = (struct copy){
            *copies, *range, buffer, job->begin, job->end, copies, { &copy->same, &copy->same },
            false
        };
    struct copy **place = copy ? tsearch(copy, &heap->copies_out, compare_copies) : NULL;
    if (place && (*place == copy || replaces(copy, *place))) {
        copy->is_listed = *place == copy;
        if (!copy->is_listed)
            list_append(&(*place)->same, &copy->same);
        buffer->holders++;
        *copies = copy;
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

int copy_begin(struct heap *heap, struct copy **copies, const ws_job *job, const ws_range *range,
               uint32_t align, struct allocation **out, struct error *error)
{
    if (!range->data || range->size > PTRDIFF_MAX)
        return fail(error, -EINVAL, "a range to be copied is NULL, or impossibly large");
    /* Rounding the size up to a multiple of `align` makes the heap align the buffer to that. */
    struct allocation *buffer;
    int r = heap_alloc(heap, divide_up(range->size, align) * align, 0, &buffer, error);
    if (r < 0)
        return r;
    if (range->flags & WS_COPY_OUT)
        r = add_copy_out(heap, copies, job, range, buffer, error);
    if (r == 0 && range->flags & WS_COPY_IN)
        memcpy(allocation_data(buffer), range->data, range->size);
    if (r == 0)
        (*out = buffer)->holders++;
    heap_free(heap, allocation_data(buffer));
    return r;
}

void copies_end(struct heap *heap, struct copy **copies, bool succeeded)
{
    for (const struct copy *copy = *copies; copy; copy = copy->next) {
        if (succeeded)
            memcpy(copy->original.data, allocation_data(copy->buffer), copy->original.size);
        heap_release(heap, copy->buffer);
    }
    copies_forget(heap, copies);
}

void copies_disregard(struct heap *heap, struct copy *copies)
{
    for (struct copy *copy = copies; copy; copy = copy->next) {
        struct copy *other = CONTAINER_OF(copy->same.next, struct copy, same);
        if (copy->is_listed && other == copy)
            tdelete(copy, &heap->copies_out, compare_copies);
        else if (copy->is_listed) /* The range stays protected for the other copy's job. */
            *(struct copy **)tfind(copy, &heap->copies_out, compare_copies) = other;
        other->is_listed |= copy->is_listed;
        copy->is_listed = false;
        list_unlink(&copy->same);
    }
}

void copies_forget(struct heap *heap, struct copy **copies)
{
    copies_disregard(heap, *copies);
    for (struct copy *copy; (copy = *copies); free(copy))
        *copies = copy->next;
}
