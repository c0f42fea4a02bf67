/* Submit: jobs that come over the socket, and their completions. */
#include <string.h>

#include "daemon/control/requests.h"
#include "daemon/jobs/loop.h"

/* One job, from its admission until its completion is queued. */
struct receipt {
    struct letter letter;
    struct client *client;
    uint64_t job_id;
    struct loop *loop; /* Until it starts. */
    /* By the worker that ends the job. */
    int status;
    uint64_t cpu_ns;
    char *message;
};

static void send_completion(struct letter *letter)
{
    struct receipt *receipt = CONTAINER_OF(letter, struct receipt, letter);
    Wsd__Completion completion = WSD__COMPLETION__INIT;
    WIRE_SET(&completion, cpu_ns, receipt->cpu_ns);
    Wsd__Reply reply = WSD__REPLY__INIT;
    reply.body_case = WSD__REPLY__BODY_COMPLETION;
    reply.completion = &completion;
    char message[ERROR_TEXT_SIZE];
    if (receipt->status)
        wire_set_failure(&reply, receipt->status, wire_string(receipt->message), message);
    client_send(receipt->client, receipt->job_id, &reply);
    free(receipt->message);
    free(receipt);
}

static void post_completion(void *context, const struct job_outcome *outcome)
{
    struct receipt *receipt = context;
    receipt->status = outcome->status;
    receipt->cpu_ns = outcome->cpu_ns;
    receipt->message = outcome->status ? strdup(outcome->error->text) : NULL;
    mailbox_post(&receipt->client->commons->mailbox, &receipt->letter);
}

static int admit(struct client *client, const Wsd__Job *job, struct receipt **out,
                 struct error *error)
{
    struct job_spec spec = {
        .callback = job->callback,
        .begin = job->begin,
        .end = job->end,
        .min_grain = job->min_grain,
        .flags = job->flags,
        .args_size = job->args.len,
        .range_count = job->n_ranges,
    };
    for (size_t i = 0; i < MIN(job->n_ranges, WS_MAX_RANGES); i++) {
        const Wsd__Range *range = job->ranges[i];
        spec.ranges[i] = (struct range_ref){ range->buffer, range->offset, range->size };
    }

    struct receipt *receipt = malloc(sizeof *receipt);
    if (!receipt)
        return fail_memory(error);
    *receipt =
        (struct receipt){ .letter.deliver = send_completion, .client = client, .job_id = job->id };
    const int r = loop_new(&client->commons->pool, &client->account, &spec, job->args.data,
                           (struct job_origin){ post_completion, receipt }, &receipt->loop, error);
    if (r < 0)
        free(receipt);
    else
        *out = receipt;
    return r;
}

int request_submit(struct client *client, uint64_t id, const Wsd__Submit *request,
                   struct error *error)
{
    if (request->n_jobs > WIRE_MAX_BATCH)
        return fail(error, -E2BIG, "a batch of %zu jobs is over the limit of %d", request->n_jobs,
                    WIRE_MAX_BATCH);

    struct receipt *receipts[WIRE_MAX_BATCH];
    for (size_t i = 0; i < request->n_jobs; i++) {
        const int r = admit(client, request->jobs[i], &receipts[i], error);
        if (r == 0)
            continue;
        if (request->n_jobs > 1)
            error_prefix(error, "job %zu: ", i);
        while (i--) {
            loop_discard(receipts[i]->loop);
            free(receipts[i]);
        }
        return r;
    }
    for (size_t i = 0; i < request->n_jobs; i++)
        scheduler_submit(client->commons->pool.scheduler, loop_task(receipts[i]->loop));
    client_send_status(client, id, 0, NULL);
    return 0;
}
