#include "libclient/closures/closure_job.h"

#include "libclient/handle/borrowing.h"

#define FORECAST_BITS 6

void closure_job_init(struct borrowed_job *job, ws_client *client, const struct routine *routine,
                      const ws_options *options, int64_t begin, int64_t end, const void *closure)
{
    struct borrower *borrower = NULL;
    if (!client->is_inline)
        borrowing_get(client, &borrower, thread_error());
    struct job_spec spec; /* Its ranges are most of it, and are not read. */
    memset(&spec, 0, offsetof(struct job_spec, ranges));
    spec.begin = begin;
    spec.end = end;
    spec.min_grain = options->min_grain;
    spec.flags = routine->kind == KIND_LOOP ? options->flags & WS_DETERMINISTIC : 0;
    spec.args_size = sizeof closure;
    spec.max_workers = options->max_workers;
    spec.rank = handle_rank_for(client, options->priority, options->flags);
    borrowed_job_init(job, borrower, routine, &spec, closure, NULL, 1);
}

int closure_job_status(const struct job *job)
{
    const int status = job_status(job);
    return status == -EREMOTEIO ? closure_status(job->negative_value)
           : status < 0         ? fail(thread_error(), status, "%s", strerror(-status))
                                : closure_status(status);
}

struct forecast *closure_forecast(uintptr_t function)
{
    static __thread struct known_function {
        uintptr_t address;
        struct forecast forecast;
    } functions[1 << FORECAST_BITS];
    struct known_function *known =
        &functions[function * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FORECAST_BITS)];
    if (known->address != function)
        *known = (struct known_function){ .address = function };
    return &known->forecast;
}
