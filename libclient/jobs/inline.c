#include "libclient/jobs/inline.h"

#include "libclient/handle/cancellation.h"
#include "libclient/handle/future.h"
#include "libclient/local/local_code.h"
#include "libclient/local/serial.h"
#include "proto/shm/span.h"

static void run_loop(struct serial *serial, const struct job_spec *spec)
{
    const struct span span = span_of(spec, 1);
    struct frame *frame = &serial->frame;
    struct pace pace = { 0 };
    for (uint32_t first = 0; first < span.units && serial_goes_on(serial); first += pace.units) {
        const uint32_t units = span_next_chunk(&span, pace, span.units - first, false);
        const uint64_t start = now_ns();
        if (frame_cover(frame, first, first + units))
            serial_returned(
                serial, span_run(&span, &frame->work->routine->entry, &frame->task, first, units));
        pace = pace_of(units, now_ns() - start);
    }
}

/* Each item is a batch, in memory of its own, so that ASan sees a callback that reads past it. */
static int run_item(struct serial *serial, const ws_job *job, ws_range item, int64_t index,
                    struct error *error)
{
    struct records records = { malloc(record_space(item.size)), record_space(item.size), 0 };
    if (!records.data)
        return fail_memory(error);
    records_write(&records, item.data, item.size);
    struct batch batch;
    const ws_range ranges[2] = { { records.data, records.size, 0 } };
    const struct thread_state state =
        thread_state_for_callbacks(serial->frame.work->routine->traits);
    serial_returned(serial,
                    frame_run_batch(&serial->frame, &batch, ranges, index, index + 1, false));
    thread_state_set(state);
    const int r =
        work_status(serial->frame.work)
            ? 0
            : sink_records(job, (struct records){ batch.spill.data, batch.spill.used, 0 }, error);
    free(batch.spill.data);
    free(records.data);
    return r;
}

/* Returns a failure of the iterator or the sink, which run in the program's own `state`. */
static int run_items(struct serial *serial, const ws_job *job, const struct iterator *iterator,
                     struct thread_state state, struct error *error)
{
    CLEANUP(thread_state_restore) const struct thread_state ours = thread_state_set(state);
    for (int64_t index = 0; serial_goes_on(serial);) {
        ws_range item;
        int r = iterator_next(iterator, &item, error);
        if (r <= 0 || (r == 1 && (r = run_item(serial, job, item, index++, error)) != 0))
            return r;
    }
    return 0;
}

static int run_callbacks(struct work *work, const ws_job *job, const struct job_spec *spec,
                         const struct iterator *iterator, struct thread_state state,
                         struct error *error)
{
    work_open_result(work);
    struct serial serial;
    serial_init(&serial, work);
    if (job->timeout_ms)
        serial.deadline_ns = deadline_after((uint64_t)job->timeout_ms);
    int r = 0;
    if (work->routine->kind == KIND_LOOP)
        run_loop(&serial, spec);
    else if (work->routine->kind == KIND_EACH)
        r = run_items(&serial, job, iterator, state, error);
    else if (work->routine->kind == KIND_TASK && serial_goes_on(&serial))
        serial_returned(&serial, work->routine->entry.task(&serial.frame.task));
    serial_goes_on(&serial); /* In case the time ran out in the last callback. */
    frame_leave(&serial.frame);
    return r;
}

/* Every future has ended by now, and no longer changes. */
static int gather_inputs(const ws_job *job, ws_range *inputs, struct error *error)
{
    for (size_t i = 0; i < job->after_count; i++) {
        const ws_future *future = job->after[i];
        if (future->status)
            return future_report(future, error);
        inputs[i] = (ws_range){ future->result, future->call.result_size, 0 };
    }
    return 0;
}

int inline_run(const ws_job *job, const struct outgoing_job *outgoing,
               const struct iterator *iterator, void **result, struct error *error)
{
    *result = NULL;
    CLEANUP(freep) ws_range *inputs = calloc(job->after_count + 1, sizeof *inputs);
    CLEANUP(freep) void *args = malloc(MAX(job->args_size, 1));
    int r = inputs && args ? gather_inputs(job, inputs, error) : fail_memory(error);
    if (r != 0)
        return r;
    if (job->args_size)
        memcpy(args, job->args, job->args_size);

    struct work work;
    work_init(&work, outgoing->call->routine, &outgoing->spec, args, outgoing->ranges);
    work.view.inputs = inputs;
    work.view.input_count = job->after_count;
    CLEANUP(thread_state_restore)
    const struct thread_state state = thread_state_for_callbacks(work.routine->traits);
    r = run_callbacks(&work, job, &outgoing->spec, iterator, state, error);
    struct accumulator *whole = r == 0 ? work_take_result(&work) : NULL;
    if (whole)
        *result = memmove(whole, whole->bytes, work.view.result_size);
    work_deinit(&work);
    return r ? r : work_describe(&work, error);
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

    pthread_mutex_lock(&client->lock);
    if (r == 0)
        call_deliver(client, &call, result);
    call_destroy(client, &call);
    pthread_mutex_unlock(&client->lock);
    return r;
}
