#include "libclient/batch.h"

/* Bounds on what protobuf makes of a job without its arguments, and of a range, with every tag. */
#define JOB_WIRE_SIZE   96
#define RANGE_WIRE_SIZE 40

/* A Job message with what it points to. */
struct message {
    Wsd__Job job;
    Wsd__Range ranges[WS_MAX_RANGES];
    Wsd__Range *range_pointers[WS_MAX_RANGES];
};

static void describe(struct message *out, const struct order *order)
{
    const struct job_spec *spec = &order->spec;
    Wsd__Job *job = &out->job;
    wsd__job__init(job);
    WIRE_SET(job, id, order->call->ticket.id);
    WIRE_SET(job, callback, spec->callback);
    WIRE_SET(job, begin, spec->begin);
    WIRE_SET(job, end, spec->end);
    WIRE_SET(job, min_grain, spec->min_grain);
    WIRE_SET(job, flags, spec->flags);
    if (spec->args_size)
        WIRE_SET(job, args, ((ProtobufCBinaryData){ spec->args_size, (uint8_t *)order->args }));
    job->ranges = out->range_pointers;
    job->n_ranges = spec->range_count;
    for (size_t i = 0; i < job->n_ranges; i++) {
        Wsd__Range *range = out->range_pointers[i] = &out->ranges[i];
        wsd__range__init(range);
        WIRE_SET(range, buffer, spec->ranges[i].buffer);
        WIRE_SET(range, offset, spec->ranges[i].offset);
        WIRE_SET(range, size, spec->ranges[i].size);
    }
}

/* Puts as many of the orders in `submit` as one frame holds, and returns how many it has passed. */
static size_t fill_frame(Wsd__Submit *submit, struct message *messages, const struct order *orders,
                         size_t count)
{
    size_t size = JOB_WIRE_SIZE, i = 0;
    for (submit->n_jobs = 0; i < count && submit->n_jobs < WIRE_MAX_BATCH; i++) {
        if (orders[i].call->slot)
            continue;
        const struct job_spec *spec = &orders[i].spec;
        size += JOB_WIRE_SIZE + spec->args_size + spec->range_count * RANGE_WIRE_SIZE;
        if (size > WIRE_MAX_REQUEST_SIZE)
            break;
        describe(&messages[submit->n_jobs], &orders[i]);
        submit->jobs[submit->n_jobs] = &messages[submit->n_jobs].job;
        submit->n_jobs++;
    }
    return i;
}

int batch_send(struct link *link, const struct order *orders, size_t count, size_t *started,
               struct error *error)
{
    *started = 0;
    const size_t room = MIN(count, WIRE_MAX_BATCH);
    CLEANUP(freep) struct message *messages = malloc(room * sizeof *messages);
    CLEANUP(freep) Wsd__Job **jobs = malloc(room * sizeof(Wsd__Job *));
    if (!messages || !jobs)
        return fail_memory(error);

    Wsd__Submit submit = WSD__SUBMIT__INIT;
    submit.jobs = jobs;
    Wsd__Request request = WSD__REQUEST__INIT;
    request.body_case = WSD__REQUEST__BODY_SUBMIT;
    request.submit = &submit;
    while (*started < count) {
        const size_t passed = fill_frame(&submit, messages, orders + *started, count - *started);
        const int r = submit.n_jobs
                          ? link_call(link, &request, -1, WSD__REPLY__BODY__NOT_SET, NULL, error)
                          : 0;
        if (r < 0)
            return r;
        *started += passed;
    }
    return 0;
}
