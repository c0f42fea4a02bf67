/* SPDX-License-Identifier: MIT */
/*
 * What a wsd module is written against. A module is a shared object that lists its callbacks with
 * WS_MODULE and links nothing of wsd's:
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags wsclient) scale.c -o scale.so
 *
 * A callback runs in the daemon as well as in the program that submitted it, on many threads at
 * once. It may rely on its arguments and its ranges, and on nothing else of that program's: not
 * its pointers, its globals, its files or its working directory.
 *
 * No exception or longjmp may leave a callback. Each starts in the default floating-point modes:
 * rounding to nearest, with no flushing to zero and no traps. A fork starts in its parent's. The
 * locale is "C" until the module calls setlocale().
 *
 * ws_entry only ever grows at the end, and zero is every field's default. C++ wants designated
 * initializers in the order declared here.
 */
#ifndef WS_MODULE_H
#define WS_MODULE_H

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ws/shapes.h>

#ifdef __cplusplus
#define WS_DEFAULT_  = {}
#define WS_EXTERN_C_ extern "C"
#else
#define WS_DEFAULT_
#define WS_EXTERN_C_ extern
#endif

/* A daemon loads modules of this ABI and of every earlier one. */
#define WS_MODULE_ABI 1

/* The most ranges that one job may bring. */
#define WS_MAX_RANGES 16

/* As an entry's args_size or range_count: the job may bring any amount. */
#define WS_ANY UINT64_MAX

/* A stretch of memory. */
typedef struct ws_range {
    void *data WS_DEFAULT_;
    size_t size WS_DEFAULT_;    /* In bytes. */
    uint32_t flags WS_DEFAULT_; /* For a job's ranges; see <ws/client.h>. Otherwise 0. */
} ws_range;

/* A callback's handle on its job. It is valid on that thread until the callback returns. */
typedef struct ws_task ws_task;

/* A forked call. It may be stored anywhere, but must not move until it has been joined. */
typedef struct ws_child {
    int (*fn_)(ws_task *, void *);
    void *arg_;
    struct ws_child *older_;
    uint64_t reserved_[7];
} ws_child;

/* What a callback asks of one of its ranges. Checked once per job, before anything runs. */
typedef struct ws_range_spec {
    /* For a .loop only. If not 0, the range holds an item of this size for each index from 0. */
    uint64_t item_size WS_DEFAULT_;
    /* If not 0, the range starts at a multiple of this: a power of two, up to 4096. */
    uint32_t align WS_DEFAULT_;
    /* 0 or 1. If 1, the callback does not write to the range, which may then be a mapped file. */
    uint32_t readonly WS_DEFAULT_;
} ws_range_spec;

/*
 * One callback of a module. It has exactly one of .loop, .each and .task. Each returns 0, or a
 * positive value that ends the job and becomes its status.
 */
typedef struct ws_entry {
    /* What ws_resolve() asks for: up to 127 bytes of printable UTF-8, unique in the module. */
    const char *name WS_DEFAULT_;
    /* Runs a chunk of a loop: the indices [begin, end), which is never empty. */
    int (*loop)(ws_task *task, int64_t begin, int64_t end) WS_DEFAULT_;
    /* Runs a batch of a foreach, whose items it reads with ws_next(). */
    int (*each)(ws_task *task) WS_DEFAULT_;
    /* Runs once: a single task, or the root of a tree of forks and follow-ups. */
    int (*task)(ws_task *task) WS_DEFAULT_;
    /* A job must bring exactly this many bytes of arguments, and this many ranges; or WS_ANY. */
    uint64_t args_size WS_DEFAULT_;
    uint64_t range_count WS_DEFAULT_;
    ws_range_spec ranges[WS_MAX_RANGES] WS_DEFAULT_;
    /* The least size of the result. A job may ask for more. */
    uint64_t result_size WS_DEFAULT_;
    /*
     * Makes a loop or a foreach a reduction. Callbacks add to accumulators, which are bytes without
     * pointers and start zeroed. .combine adds `right` to `left`, whose indices come just before.
     * It must be associative, and need not be commutative. The task that .combine and .init get is
     * only for reading arguments, ranges, inputs and the result's size.
     */
    void (*combine)(const ws_task *task, void *left, const void *right) WS_DEFAULT_;
    /* Sets a new accumulator to the reduction's neutral value. Needed only if that is not zeros. */
    void (*init)(const ws_task *task, void *accumulator) WS_DEFAULT_;
    /* 0 or 1. If 1, this loop forks, spawns or blocks, so none of its chunks runs in the caller. */
    uint64_t nested WS_DEFAULT_;
} ws_entry;

/* The one symbol that a module exports, as `ws_module`. */
typedef struct ws_module_info {
    uint32_t struct_size;
    uint32_t abi;
    uint32_t entry_size; /* The stride of `entries`. */
    uint32_t entry_count;
    const ws_entry *entries;
} ws_module_info;

/* Lists a module's callbacks, once, at file scope: WS_MODULE({ .name = "a", ... }, { ... }); */
#define WS_MODULE(...)                                                                             \
    static const ws_entry ws_entries_[] = { __VA_ARGS__ };                                         \
    WS_EXTERN_C_ __attribute__((visibility("default"))) const ws_module_info ws_module;            \
    const ws_module_info ws_module = { sizeof(ws_module_info), WS_MODULE_ABI, sizeof(ws_entry),    \
                                       sizeof ws_entries_ / sizeof ws_entries_[0], ws_entries_ }

/* These two structs are the ABI behind the functions below. Use the functions instead. */

struct ws_runtime_ {
    uint64_t struct_size;
    bool (*cancelled)(const ws_task *);
    bool (*next)(ws_task *, ws_range *);
    int (*emit)(ws_task *, const void *, size_t);
    void (*fork)(ws_task *, ws_child *, int (*)(ws_task *, void *), void *);
    int (*join)(ws_task *, ws_child *);
    int (*loop)(ws_task *, int64_t, int64_t, int64_t, int (*)(ws_task *, int64_t, int64_t, void *),
                void *);
    int (*spawn)(ws_task *, int (*)(ws_task *, void *), const void *, size_t);
    void (*blocking)(ws_task *, bool);
    uint32_t (*slot)(ws_task *);
    void *(*scratch)(ws_task *, size_t, void (*)(void *));
    void (*set_failure)(ws_task *, int, const char *, va_list);
};

struct ws_task {
    uint64_t struct_size;
    const struct ws_runtime_ *runtime;
    /*
     * How much work idle workers can steal from this thread: 0 for little, 1 for enough and 2 for
     * ample. Other threads write it too. It is only a hint, so it is read relaxed.
     */
    const uint32_t *stocked;
    ws_child *unoffered; /* The newest fork that is not yet offered to idle workers, or NULL. */
    const void *args;
    uint64_t args_size;
    const ws_range *ranges;
    uint64_t range_count;
    const ws_range *inputs;
    uint64_t input_count;
    void *result;
    uint64_t result_size;
    int64_t item_index;
};

/* ---- What the job brings ---- */

/* A copy of the job's arguments, aligned to 16 bytes and shared by its callbacks. */
static inline const void *ws_args(const ws_task *task)
{
    return task->args;
}

static inline size_t ws_args_size(const ws_task *task)
{
    return (size_t)task->args_size;
}

static inline ws_range ws_range_at_(const ws_range *ranges, uint64_t count, size_t index)
{
    const ws_range none = { NULL, 0, 0 };
#ifdef __clang_analyzer__ /* The analyzer cannot know that .range_count has been checked. */
    count = UINT64_MAX;
    __builtin_assume(index < count);
#endif
    return index < count ? ranges[index] : none;
}

static inline size_t ws_task_range_count(const ws_task *task)
{
    return (size_t)task->range_count;
}

/* The job's range at `index`, where this process has it mapped; an empty range past the last. */
static inline ws_range ws_task_range(const ws_task *task, size_t index)
{
    return ws_range_at_(task->ranges, task->range_count, index);
}

static inline size_t ws_input_count(const ws_task *task)
{
    return (size_t)task->input_count;
}

/* The result of the job's after[index], only for reading; an empty range past the last. */
static inline ws_range ws_input(const ws_task *task, size_t index)
{
    return ws_range_at_(task->inputs, task->input_count, index);
}

/* Whether the job has failed, timed out or been cancelled. A long callback should then return. */
static inline bool ws_cancelled(const ws_task *task)
{
    return task->runtime->cancelled(task);
}

/*
 * Fails the job with `status` and a message, unless it has failed already or `status` is 0. Returns
 * `status`, for the callback to return in turn. The message is formatted as by printf(), and
 * reaches ws_last_error(). A daemon or library of the first release drops it, and goes by the value
 * alone.
 */
__attribute__((format(printf, 3, 4))) static inline int ws_fail(ws_task *task, int status,
                                                                const char *format, ...)
{
    if (task->runtime->struct_size <= offsetof(struct ws_runtime_, set_failure))
        return status;
    va_list arguments;
    va_start(arguments, format);
    task->runtime->set_failure(task, status, format, arguments);
    va_end(arguments);
    return status;
}

/* ---- Results ---- */

/*
 * Returns the memory for the result, aligned to 16 bytes. In a .task, and in all that it forks and
 * spawns, that is the job's result, which starts zeroed. In a reduction it is the accumulator to
 * add to, which forked calls share and follow-ups lack.
 */
static inline void *ws_result(ws_task *task)
{
    return task->result;
}

static inline size_t ws_result_size(const ws_task *task)
{
    return (size_t)task->result_size;
}

/*
 * Ready-made reductions, over a result that is one number or an array of them:
 *
 *     .combine = ws_sum_T
 *     .combine = ws_min_T, .init = ws_min_T_init
 *     .combine = ws_max_T, .init = ws_max_T_init
 *
 * T is i64, u64 or f64. Integer sums wrap around. Minima and maxima pass over NaNs in `right`.
 */
#define WS_EACH_NUMBER_(type, statement)                                                           \
    typedef type number;                                                                           \
    number *x = (number *)left;                                                                    \
    for (size_t i = 0; i < ws_result_size(task) / sizeof *x; i++)                                  \
    statement
#define WS_SUM_(name, type)                                                                        \
    static inline void name(const ws_task *task, void *left, const void *right)                    \
    {                                                                                              \
        WS_EACH_NUMBER_(type, x[i] += ((const number *)right)[i]);                                 \
    }
#define WS_BEST_(name, type, beats, worst)                                                         \
    static inline void name(const ws_task *task, void *left, const void *right)                    \
    {                                                                                              \
        const type *y = (const type *)right;                                                       \
        WS_EACH_NUMBER_(type, x[i] = y[i] beats x[i] ? y[i] : x[i]);                               \
    }                                                                                              \
    static inline void name##_init(const ws_task *task, void *left)                                \
    {                                                                                              \
        WS_EACH_NUMBER_(type, x[i] = (worst));                                                     \
    }
WS_SUM_(ws_sum_i64, uint64_t)
WS_SUM_(ws_sum_u64, uint64_t)
WS_SUM_(ws_sum_f64, double)
WS_BEST_(ws_min_i64, int64_t, <, INT64_MAX)
WS_BEST_(ws_min_u64, uint64_t, <, UINT64_MAX)
WS_BEST_(ws_min_f64, double, <, __builtin_inf())
WS_BEST_(ws_max_i64, int64_t, >, INT64_MIN)
WS_BEST_(ws_max_u64, uint64_t, >, 0)
WS_BEST_(ws_max_f64, double, >, -__builtin_inf())

/* ---- In an .each callback itself, not in what it forks or spawns ---- */

/*
 * Gets the batch's next item, which is aligned to 8 bytes and valid until the callback returns.
 * Returns false if there is none.
 */
static inline bool ws_next(ws_task *task, ws_range *item)
{
    return task->runtime->next(task, item);
}

/* Where the item that ws_next() last gave came in the whole input, counting from 0. */
static inline int64_t ws_item_index(const ws_task *task)
{
    return task->item_index;
}

/*
 * Copies a piece of output, which the job's sink gets in input order; up to 1 GiB per item.
 * Returns 0; or a negative errno, and then the job has failed with it.
 */
static inline int ws_emit(ws_task *task, const void *data, size_t size)
{
    return task->runtime->emit(task, data, size);
}

/* ---- More work, in the same address space. Each function is given the task to use. ---- */

static inline bool ws_has_stock_(const ws_task *task, uint32_t least)
{
    return __builtin_expect(__atomic_load_n(task->stocked, __ATOMIC_RELAXED) >= least, 1);
}

/*
 * Offers fn(task, arg) to idle workers. It runs exactly once, even if the job is cancelled, at some
 * time before ws_join() returns. Every child must be joined by the function that forked it. Once
 * this thread has two children on offer for every worker, further ones are held back until it next
 * forks, joins or blocks.
 */
static inline void ws_fork(ws_task *task, ws_child *child, int (*fn)(ws_task *, void *), void *arg)
{
    if (!ws_has_stock_(task, 2)) {
        task->runtime->fork(task, child, fn, arg);
        return;
    }
    child->fn_ = fn;
    child->arg_ = arg;
    child->older_ = task->unoffered;
    task->unoffered = child;
}

/*
 * Waits for the child and returns its value, which means nothing to wsd. Join in the reverse order
 * of forking.
 */
static inline int ws_join(ws_task *task, ws_child *child)
{
    if (task->unoffered != child || !ws_has_stock_(task, 2))
        return task->runtime->join(task, child);
    task->unoffered = child->older_;
    return child->fn_(task, child->arg_);
}

/*
 * Runs f(task, a) and g(task, b), in parallel if that would help, and returns the first of their
 * values that is not 0. Cheaper than a fork: mostly it is two direct calls.
 */
static inline int ws_join2(ws_task *task, int (*f)(ws_task *, void *), void *a,
                           int (*g)(ws_task *, void *), void *b)
{
    int first, second;
    if (ws_has_stock_(task, 1)) {
        first = f(task, a);
        second = g(task, b);
    } else {
        ws_child child;
        task->runtime->fork(task, &child, g, b);
        first = f(task, a);
        second = task->runtime->join(task, &child);
    }
    return first ? first : second;
}

/*
 * A nested loop: calls fn on chunks of [begin, end), as forked calls that share ws_result(), and
 * waits for them. Returns 0, or a chunk's value that is not 0, after which the chunks that have not
 * started are skipped. They are also skipped once the job is cancelled, and then the value is
 * ECANCELED, which is positive.
 */
static inline int ws_for(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                         int (*fn)(ws_task *, int64_t begin, int64_t end, void *arg), void *arg)
{
    return task->runtime->loop(task, begin, end, min_grain, fn, arg);
}

/* What the next three functions pass to ws_for(). */
struct ws_shaped_ {
    struct ws_steps_ steps;
    struct ws_grid_ grid;
    struct ws_search_ search;
    int (*on_steps)(ws_task *, int64_t, int64_t, void *);
    int (*on_rect)(ws_task *, ws_rect, void *);
    int64_t (*on_search)(ws_task *, int64_t, int64_t, void *);
    void *arg;
};

static inline int ws_run_steps_(ws_task *task, int64_t begin, int64_t end, void *shaped)
{
    const struct ws_shaped_ *loop = (const struct ws_shaped_ *)shaped;
    return loop->on_steps(task, ws_steps_at_(&loop->steps, begin), ws_steps_at_(&loop->steps, end),
                          loop->arg);
}

static inline int ws_run_tiles_(ws_task *task, int64_t begin, int64_t end, void *shaped)
{
    const struct ws_shaped_ *loop = (const struct ws_shaped_ *)shaped;
    int value = 0;
    while (!value && begin < end)
        value = loop->on_rect(task, ws_grid_take_(&loop->grid, &begin, end), loop->arg);
    return value;
}

static inline int ws_run_search_(ws_task *task, int64_t begin, int64_t end, void *shaped)
{
    struct ws_shaped_ *loop = (struct ws_shaped_ *)shaped;
    if (ws_search_needs_(&loop->search, begin))
        ws_search_note_(&loop->search, begin, end, loop->on_search(task, begin, end, loop->arg));
    return 0;
}

/*
 * As ws_for(), over begin, begin + step and so on. A chunk starts at one of those, and stops short
 * of its `end`, which is lower if the step is negative. A step of 0 fails the job with EINVAL.
 */
static inline int ws_for_step(ws_task *task, int64_t begin, int64_t end, int64_t step,
                              int64_t min_grain,
                              int (*fn)(ws_task *, int64_t begin, int64_t end, void *arg),
                              void *arg)
{
    struct ws_shaped_ loop;
    loop.on_steps = fn;
    loop.arg = arg;
    return ws_steps_init_(&loop.steps, begin, end, step)
               ? ws_for(task, 0, loop.steps.count, min_grain, ws_run_steps_, &loop)
               : ws_fail(task, EINVAL, "ws_for_step() got a step of 0, or too many indices");
}

/*
 * As ws_for(), over the cells of a rectangle. If both of a tile's sizes are 0, fn gets rectangles
 * of any size. Otherwise it gets one tile at a time, and a size of 0 means the whole height or
 * width.
 */
static inline int ws_for_2d(ws_task *task, ws_rect area, int64_t tile_rows, int64_t tile_columns,
                            int (*fn)(ws_task *, ws_rect part, void *arg), void *arg)
{
    struct ws_shaped_ loop;
    loop.on_rect = fn;
    loop.arg = arg;
    return ws_grid_init_(&loop.grid, area, tile_rows, tile_columns)
               ? ws_for(task, 0, loop.grid.count, 0, ws_run_tiles_, &loop)
               : ws_fail(task, EINVAL, "ws_for_2d() got a negative tile size, or too many tiles");
}

/*
 * Sets *found to the lowest index of [begin, end) that matches, or to `end`. `search` returns the
 * same for one chunk. Returns 0; or ECANCELED as ws_for() does, and then *found is `end`.
 */
static inline int ws_for_first(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                               int64_t (*search)(ws_task *, int64_t begin, int64_t end, void *arg),
                               void *arg, int64_t *found)
{
    struct ws_shaped_ loop;
    loop.search = ws_search_of_(begin, end);
    loop.on_search = search;
    loop.arg = arg;
    int value = 0;
    while (!value && ws_search_next_(&loop.search, min_grain))
        value = ws_for(task, loop.search.begin, loop.search.end, min_grain, ws_run_search_, &loop);
    *found = value ? end : loop.search.found;
    return value;
}

/*
 * Queues a follow-up, fn(task, copy of arg), that nobody joins. The job ends when its last
 * follow-up has. Follow-ups start roughly oldest first, so none starves, and they need not wait for
 * this callback to return. A follow-up's value counts as a callback's. Once the job has failed,
 * those not started are dropped. Returns 0; or a negative errno, and then the job has failed with
 * it.
 */
static inline int ws_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg,
                           size_t size)
{
    return task->runtime->spawn(task, fn, arg, size);
}

/* ---- A callback's thread ---- */

/* Put these around a call that may block, so that a spare thread uses the CPU. They may nest. */
static inline void ws_blocking_begin(ws_task *task)
{
    task->runtime->blocking(task, true);
}

static inline void ws_blocking_end(ws_task *task)
{
    task->runtime->blocking(task, false);
}

/*
 * Returns the number of the callback's scratch slot. No other running callback of the job has that
 * number, though a forked call that nobody stole has its parent's. Numbers are reused, and are
 * below the job's max_workers if that is set. Otherwise they have no bound, since the pool may
 * grow.
 */
static inline uint32_t ws_slot(ws_task *task)
{
    return task->runtime->slot(task);
}

/*
 * Returns the scratch slot's own memory, aligned to 16 bytes. It is zeroed at first, and kept for
 * the job's later callbacks in that slot. `destroy`, unless NULL, is called on it before the job
 * completes. Pass the same arguments each time. Returns NULL if memory ran out, or if `size` is
 * larger than it was at first.
 */
static inline void *ws_scratch(ws_task *task, size_t size, void (*destroy)(void *scratch))
{
    return task->runtime->scratch(task, size, destroy);
}

#endif
