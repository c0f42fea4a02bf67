/*
 * What the callbacks of one job share within one process: their view of the job, its first failure,
 * their slots, and the parts of its result. The pool, a helping caller and WSD_MODE=inline all use
 * it.
 */
#pragma once

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "proto/module/job_spec.h"

/* A result; in a reduction, that of the units [first, end). */
struct accumulator {
    uint64_t first, end;
    alignas(16) uint8_t bytes[];
};

/* A slot's number and its scratch space. */
struct scratch_slot {
    struct scratch_slot *next;
    uint32_t number;
    void *scratch;
    size_t size;
    void (*destroy)(void *scratch);
};

struct work {
    const struct routine *routine;
    ws_task view; /* What each callback's task starts as. */
    bool deterministic;
    /* Set once. It carries no data, and whatever finds the job's end orders it before that. */
    _Atomic int status;
    int negative_value; /* By the thread that set the status to -EREMOTEIO. */

    /*
     * The slots that are not in use. They have their own lock, since .combine runs under the other.
     */
    pthread_mutex_t slot_lock;
    struct scratch_slot *idle_slots;
    uint32_t slot_count;

    pthread_mutex_t lock;
    void *segments;                  /* A reduction's, in a tsearch() tree by their units. */
    struct accumulator *task_result; /* A task's. */
};

/* `args` and `ranges` are borrowed. */
void work_init(struct work *work, const struct routine *routine, const struct job_spec *spec,
               const void *args, const ws_range *ranges);

/* Gives a task the result that all its callbacks share. Other kinds need none. */
void work_open_result(struct work *work);

/* Calls the destructors of the slots that are not in use, and frees those. */
void work_destroy_scratch(struct work *work);

/* Calls the scratch destructors, and frees everything. No callback may be running. */
void work_deinit(struct work *work);

static inline int work_status(const struct work *work)
{
    return atomic_load_explicit(&work->status, memory_order_relaxed);
}

/* Only the first failure counts. The second is for what a callback returned, other than 0. */
void work_fail(struct work *work, int status);
void work_fail_with_value(struct work *work, int value);

/* Returns the status and, unless that is 0, puts it in words. */
int work_describe(const struct work *work, struct error *error);

/* Sets zeroed bytes to the reduction's neutral value. */
void work_init_accumulator(const struct work *work, void *accumulator);

/* A new accumulator. NULL: out of memory, and the work has failed. */
struct accumulator *work_new_accumulator(struct work *work, uint64_t first, uint64_t end);

/* Takes a segment, and combines it with its neighbours where that is allowed. */
void work_deposit(struct work *work, struct accumulator *segment);

/* Takes two segments and returns one, without the lock if they can be combined. */
struct accumulator *work_merge(struct work *work, struct accumulator *one,
                               struct accumulator *other);

/* The whole result, for free(); or NULL if there is none, or the work has failed. Call it once. */
struct accumulator *work_take_result(struct work *work);

/* NULL: out of memory, and the work has failed. */
struct scratch_slot *work_take_slot(struct work *work);
void work_return_slot(struct work *work, struct scratch_slot *slot);
