/* The borrower as the runtime's host. This is where a recall reaches a running job. */
#pragma once

#include "libclient/borrow/borrower.h"

/* Sets up a job as job_init() does, with this thread's floating-point modes. */
void borrowed_job_init(struct borrowed_job *job, struct borrower *borrower,
                       const struct routine *routine, const struct job_spec *spec, const void *args,
                       const ws_range *ranges, uint32_t workers);

/* Returns the job of a callback that runs in this process. */
static inline struct borrowed_job *borrowed_job_of(const ws_task *task)
{
    return strand_of(task)->job->context;
}

/* Has the monitor look after the task's thread, whose inline forks will not notice a recall. */
void borrowed_note_forks(const ws_task *task);

/*
 * Lets a spare thread use this thread's seat for the rest of the enclosing block, if it is in a
 * local callback. It is for the library's own waits.
 */
#define BLOCKING_REGION                                                                            \
    CLEANUP(blocking_region_end) ws_task *const blocked_ = blocking_region_begin()

static inline ws_task *blocking_region_begin(void)
{
    if (ws_current_task_)
        ws_blocking_begin(ws_current_task_);
    return ws_current_task_;
}

static inline void blocking_region_end(ws_task *const *task)
{
    if (*task)
        ws_blocking_end(*task);
}
