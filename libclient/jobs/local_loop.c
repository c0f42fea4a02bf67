#include "libclient/jobs/local_loop.h"

#include "libclient/borrow/run.h"
#include "libclient/jobs/prepare.h"

const struct routine *local_routine_of(ws_client *client, ws_callback_id id)
{
    HOLD_LOCK(&client->lock);
    const struct callback *callback = table_find(&client->callbacks, (uint32_t)id);
    return callback && callback->routine.is_local ? &callback->routine : NULL;
}

int local_loop_run(ws_client *client, const ws_job *job, struct error *error)
{
    alignas(16) uint8_t small_args[SLOT_ARGS_SIZE];
    const size_t size = MIN(job->args_size, JOB_MAX_ARGS_SIZE);
    CLEANUP(freep) void *large_args = size > sizeof small_args ? malloc(size) : NULL;
    void *args = size > sizeof small_args ? large_args : small_args;
    if (!args)
        return fail_memory(error);

    struct call call;
    struct outgoing_job outgoing;
    pthread_mutex_lock(&client->lock);
    int r = call_prepare(client, job, &(struct call_options){ 0 }, &call, &outgoing, error);
    const uint32_t workers = session_workers(client->session);
    pthread_mutex_unlock(&client->lock);
    if (r < 0)
        return r;
    if (size)
        memcpy(args, job->args, size);

    struct borrowed_job local;
    borrowed_job_init(&local, client->borrower, call.routine, &outgoing.spec, args, outgoing.ranges,
                      workers);
    borrowed_job_run(&local, &call.callback->forecast);
    r = job_describe(&local.base, error);

    HOLD_LOCK(&client->lock);
    if (r == 0)
        call_deliver(&client->heap, &call, local.base.result ? local.base.result->bytes : NULL);
    call_destroy(&client->heap, &call);
    job_deinit(&local.base);
    return r;
}
