/*
 * What lies behind the ws_task of one thread's callbacks, and the calls on it that are the same
 * wherever they run.
 */
#pragma once

#include "common/runtime/spawn_queue.h"
#include "common/runtime/work.h"
#include "proto/shm/records.h"

/* One batch of a foreach. Output that outgrows the client's range goes on in `spill`. */
struct batch {
    struct records items, output, spill;
    int64_t next_index, end_index;
    bool may_end_early;   /* Set by the caller. Then it ends once its output is large. */
    bool has_ended_early; /* The items from next_index on are for another batch. */
    uint64_t unanswered;  /* Items that were read since the last output. */
    uint64_t allowance;   /* How much more output the items before those may have. */
};

struct frame {
    ws_task task; /* First, for frame_of(). */
    struct work *work;
    struct spawn_queue follow_ups;
    struct follow_up *spent;
    struct batch *batch;
    struct scratch_slot *slot;
    struct accumulator *segment;
};

static inline struct frame *frame_of(const ws_task *task)
{
    return (struct frame *)(void *)task;
}

static inline void frame_init(struct frame *frame, struct work *work,
                              const struct ws_runtime_ *runtime)
{
    *frame = (struct frame){ .task = work->view, .work = work };
    frame->task.runtime = runtime;
}

/* Gives back its slot, and runs none of the module's code. */
void frame_drop(struct frame *frame);

/* Gives back its slot and its accumulator. It takes others if it goes on. */
void frame_leave(struct frame *frame);

/*
 * Comes before a callback for the units [first, end). In a reduction, it finds them an accumulator.
 * Returns false if the work has failed for lack of one.
 */
bool frame_cover(struct frame *frame, uint64_t first, uint64_t end);

/* Runs the .each callback on the items [begin, end) in ranges[0], with output to ranges[1]. */
int frame_run_batch(struct frame *frame, struct batch *batch, const ws_range ranges[static 2],
                    int64_t begin, int64_t end, bool may_end_early);

/* For a runtime's table. */
bool frame_next(ws_task *task, ws_range *item);
int frame_emit(ws_task *task, const void *data, size_t size);
uint32_t frame_slot(ws_task *task);
void *frame_scratch(ws_task *task, size_t size, void (*destroy)(void *scratch));

static inline int frame_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg,
                              size_t size)
{
    struct frame *frame = frame_of(task);
    if (spawn_queue_add(&frame->follow_ups, &frame->spent, fn, arg, size))
        return 0;
    work_fail(frame->work, -ENOMEM);
    return -ENOMEM;
}
