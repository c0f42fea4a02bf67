#include "common/runtime/dependency.h"

#include <errno.h>

int dependencies_init(struct dependencies *after, size_t count)
{
    after->edges = calloc(count, sizeof *after->edges);
    after->inputs = calloc(count, sizeof *after->inputs);
    return after->edges && after->inputs ? 0 : -ENOMEM;
}

void dependencies_deinit(struct dependencies *after)
{
    free(after->edges);
    free(after->inputs);
}

void dependencies_add(struct dependencies *after, struct predecessor *predecessor)
{
    struct edge *edge = &after->edges[after->count++];
    *edge = (struct edge){ .from = predecessor, .to = after };
    list_init(&edge->link);
    if (!predecessor->has_ended) {
        list_append(&predecessor->edges, &edge->link);
        after->unmet++;
    }
}

void dependencies_stop_waiting(struct dependencies *after)
{
    for (size_t i = 0; i < after->count; i++)
        list_unlink(&after->edges[i].link);
}

void predecessor_end(struct predecessor *predecessor, struct job_outcome outcome,
                     void (*on_ready)(struct dependencies *after))
{
    predecessor->has_ended = true;
    predecessor->outcome = outcome;
    while (!list_is_empty(&predecessor->edges)) {
        struct edge *edge = CONTAINER_OF(predecessor->edges.next, struct edge, link);
        list_unlink(&edge->link);
        if (--edge->to->unmet == 0)
            on_ready(edge->to);
    }
}
