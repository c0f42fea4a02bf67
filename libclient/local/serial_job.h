/*
 * The library as the runtime's host. It has no workers, so a job's callbacks all run on the calling
 * thread: a fork runs at once, a nested loop is one chunk, and follow-ups run as soon as their
 * callback has returned. A caller that helps with a loop uses it, and so does WSD_MODE=inline.
 */
#pragma once

#include "common/base/fp_mode.h"
#include "common/runtime/start.h"

struct serial_job {
    struct job base;
    uint64_t deadline_ns;   /* When the job fails with -ETIME, or NO_DEADLINE. */
    struct fp_mode fp_mode; /* The modes of the thread that submitted it, for a local callback. */
};

/*
 * Sets up a job, with the same arguments as job_init(). The job is not freed when it ends, so its
 * status and result can be read from it afterwards.
 */
void serial_job_init(struct serial_job *job, const struct routine *routine,
                     const struct job_spec *spec, const void *args, const ws_range *ranges,
                     uint32_t workers);
