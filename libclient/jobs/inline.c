#include "libclient/jobs/inline.h"

#include "common/runtime/follow_up.h"
#include "libclient/handle/cancellation.h"
#include "libclient/handle/future.h"
#include "libclient/jobs/prepare.h"
#include "libclient/local/local_code.h"
#include "libclient/local/serial_job.h"

/* Puts the thread in the state that the job's callbacks need, and returns its previous state. */
static struct thread_state set_state_for(const struct job *job)
{
    const struct serial_job *serial = job->context;
    return job->routine->is_local ? thread_state_set((struct thread_state){ serial->fp_mode, 0 })
                                  : thread_state_for_callbacks(job->routine->traits);
}

/*
 * Runs one item as a batch. The item is copied to memory of its own, so that ASan catches a
 * callback that reads past it.
 */
static int run_item(struct strand *strand, const ws_job *job, ws_range item, int64_t index,
                    struct error *error)
{
    struct records records = { malloc(record_space(item.size)), record_space(item.size), 0 };
    if (!records.data)
        return fail_memory(error);
    records_write(&records, item.data, item.size);
    struct batch batch;
    batch_init(&batch, (const ws_range[2]){ { records.data, records.size, 0 } }, index, index + 1,
               false);
    const struct thread_state state = set_state_for(strand->job);
    callback_returned(strand, strand_run_batch(strand, &batch));
    thread_state_set(state);
    const struct records output = { batch.spill.data, batch.spill.used, 0 };
    const int r = job_status(strand->job) ? 0 : sink_records(job, output, error);
    free(batch.spill.data);
    free(records.data);
    return r;
}

/* Runs a foreach as one strand. Returns a failure of the iterator or of the sink. */
static int run_foreach(struct job *stream, const ws_job *job, const struct iterator *iterator,
                       struct thread_state programs_state, struct error *error)
{
    struct strand strand;
    strand_init(&strand, stream);
    const struct thread_state callbacks_state = thread_state_set(programs_state);
    int r = 0;
    int64_t index = 0;
    ws_range item;
    while (r == 0 && job_goes_on(stream) && (r = iterator_next(iterator, &item, error)) > 0)
        r = r == WS_FLUSH ? 0 : run_item(&strand, job, item, index++, error);
    thread_state_set(callbacks_state);
    if (r != 0)
        job_fail(stream, -ECANCELED);
    strand_leave(&strand);
    strand_end(&strand);
    return r;
}

/*
 * Gives the job the outcomes of the futures in its `after`. They have all ended by now, and no
 * longer change. `ended` has room for them all.
 */
static void take_inputs(struct job *base, const ws_job *job, struct predecessor *ended)
{
    for (size_t i = 0; i < job->after_count; i++) {
        const ws_future *future = job->after[i];
        const ws_range result = { future->result, future->call.result_size, 0 };
        ended[i] =
            (struct predecessor){ .has_ended = true,
                                  .outcome = { future->status, future->message, result, 0, 0 } };
        dependencies_add(&base->after, &ended[i]);
    }
    job_take_inputs(base);
}

int inline_run(const ws_job *job, const struct outgoing_job *outgoing,
               const struct iterator *iterator, void **result, struct error *error)
{
    *result = NULL;
    CLEANUP(freep) struct predecessor *ended = calloc(job->after_count + 1, sizeof *ended);
    CLEANUP(freep) void *args = calloc(1, MAX(job->args_size, 1));
    struct serial_job local;
    struct job *base = &local.base;
    serial_job_init(&local, outgoing->call->routine, &outgoing->spec, args, outgoing->ranges, 1);
    if (!ended || !args || dependencies_init(&base->after, job->after_count + 1) < 0) {
        job_deinit(base);
        return fail_memory(error);
    }
    if (job->args_size)
        memcpy(args, job->args, job->args_size);
    take_inputs(base, job, ended);
    local.deadline_ns = job_limit_ns(job);

    const struct thread_state state = set_state_for(base);
    int r = iterator ? run_foreach(base, job, iterator, state, error) : 0;
    if (!iterator)
        job_start(&base->start, NULL);
    thread_state_set(state);
    if (r == 0 && (r = job_describe(base, error)) == 0 && base->result) {
        *result = memmove(base->result, base->result->bytes, base->view.result_size);
        base->result = NULL;
    }
    job_deinit(base);
    return r;
}

int inline_call(ws_client *client, const ws_job *job, const struct iterator *iterator,
                struct error *error)
{
    DISABLE_CANCELLATION;
    struct call call;
    struct outgoing_job outgoing;
    pthread_mutex_lock(&client->lock);
    int r = call_prepare(client, job, &(struct call_options){ .is_foreach = iterator }, &call,
                         &outgoing, error);
    pthread_mutex_unlock(&client->lock);
    if (r < 0)
        return r;
    CLEANUP(freep) void *result = NULL;
    r = inline_run(job, &outgoing, iterator, &result, error);

    HOLD_LOCK(&client->lock);
    if (r == 0)
        call_deliver(&client->heap, &call, result);
    call_destroy(&client->heap, &call);
    return r;
}
