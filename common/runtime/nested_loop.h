/*
 * The runtime's side of ws_for(). The loop is cut into chunks as a job's loop is, and is split on
 * demand by forking its upper half.
 */
#pragma once

#include <ws/module.h>

int nested_loop(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                int (*fn)(ws_task *, int64_t, int64_t, void *), void *arg);

/* The functions of a ws_loop(), which has a `body`, or of a ws_reduce(), which has the others. */
struct loop_closure {
    int (*body)(int64_t begin, int64_t end, void *arg);
    int (*add)(int64_t begin, int64_t end, void **partial, void *arg);
    void (*merge)(void *left, void *right, void *arg);
    void *arg;
};

static inline int loop_closure_call(const struct loop_closure *closure, int64_t begin, int64_t end,
                                    void **partial)
{
    return closure->body ? closure->body(begin, end, closure->arg)
                         : closure->add(begin, end, partial, closure->arg);
}

/* Merges the partial result `right` into *left. Either may be NULL, which stands for no indices. */
static inline void loop_closure_merge(const struct loop_closure *closure, void **left, void *right)
{
    if (*left && right)
        closure->merge(*left, right, closure->arg);
    else if (right)
        *left = right;
}

/*
 * Runs a closure as a nested loop, and leaves a reduction's result in *partial. The loop runs to
 * its end even if the job is cancelled, since the code that follows it cannot be expected to cope
 * with less.
 */
int nested_closure_loop(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                        const struct loop_closure *closure, void **partial);
