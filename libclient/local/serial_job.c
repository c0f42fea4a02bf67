#include "libclient/local/serial_job.h"

#include "common/loader/traits.h"

static int check_cancelled(void *context)
{
    const struct serial_job *job = context;
    return job->deadline_ns != NO_DEADLINE && now_ns() >= job->deadline_ns ? -ETIME : 0;
}

/* A callback starts in the same floating-point modes here as it would on a worker. */
static void reset_thread(void *context)
{
    const struct serial_job *job = context;
    if (job->base.routine->is_local)
        fp_mode_set(job->fp_mode);
    else
        fp_mode_reset();
}

/* The thread that runs the job reads its outcome afterwards, so nobody has to be told. */
static void finish(void *context, struct job_outcome *outcome)
{
    (void)context, (void)outcome;
}

void serial_job_init(struct serial_job *job, const struct routine *routine,
                     const struct job_spec *spec, const void *args, const ws_range *ranges,
                     uint32_t workers)
{
    static const struct host host = { .check_cancelled = check_cancelled,
                                      .reset_thread = reset_thread,
                                      .finish = finish };
    *job = (struct serial_job){ .base = { .host = &host,
                                          .context = job,
                                          .saves_fp_mode = routine->traits & TRAIT_SETS_FP_MODE },
                                .deadline_ns = NO_DEADLINE,
                                .fp_mode = fp_mode_get() };
    job_init(&job->base, routine, spec, args, ranges, workers);
}
