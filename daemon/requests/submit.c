/* The Submit request: jobs that come over the socket, their time limits and their completions. */

#include "daemon/jobs/admission.h"
#include "daemon/jobs/cancel.h"
#include "daemon/jobs/completion.h"
#include "daemon/jobs/streams.h"
#include "daemon/requests/handlers.h"

/* A job from the socket, from its admission until its completion is queued. */
struct socket_job {
    struct mailbox_item item;
    struct client *client;
    uint64_t job_id;
    struct pool_job *job; /* The socket job holds a reference to it. */
    struct timer timeout;
    /* The remaining fields are written by the thread that ends the job, before it posts `item`. */
    int status;
    uint64_t cpu_ns, stray_address;
    char *message;
    ProtobufCBinaryData result;
};

static void socket_job_free(struct socket_job *sent)
{
    sent->client->unreported--;
    timers_remove(&sent->client->clients->loop->timers, &sent->timeout);
    if (sent->job)
        pool_job_unref(sent->job);
    free(sent->message);
    free(sent->result.data);
    free(sent);
}

static void send_completion(struct mailbox_item *item)
{
    struct socket_job *sent = CONTAINER_OF(item, struct socket_job, item);
    Wsd__Completion completion = WSD__COMPLETION__INIT;
    WIRE_SET(&completion, cpu_ns, sent->cpu_ns);
    if (sent->stray_address)
        WIRE_SET(&completion, stray_address, sent->stray_address);
    if (sent->result.data)
        WIRE_SET(&completion, result, sent->result);
    Wsd__Reply *reply = REPLY(COMPLETION, completion, &completion);
    char message[ERROR_TEXT_SIZE];
    if (sent->status)
        wire_set_failure(reply, sent->status,
                         sent->message ? sent->message : "the daemon is out of memory", message);
    client_send(sent->client, sent->job_id, reply);
    socket_job_free(sent);
}

static void post_completion(void *context, const struct job_outcome *outcome)
{
    struct socket_job *sent = context;
    const ws_range result = outcome->result;
    sent->status = outcome->status;
    sent->cpu_ns = outcome->cpu_ns;
    sent->stray_address = outcome->stray_address;
    sent->message = outcome->status ? strdup(outcome->message) : NULL;
    if (result.size && (sent->result.data = malloc(result.size)))
        memcpy(sent->result.data, result.data, sent->result.len = result.size);
    else if (result.size)
        sent->status = -ENOMEM;
    mailbox_post(&sent->client->clients->loop->mailbox, &sent->item);
}

static void time_out(struct timer *timer)
{
    cancel_job(CONTAINER_OF(timer, struct socket_job, timeout)->job, -ETIME);
}

static void read_spec(struct job_spec *spec, const Wsd__Job *job)
{
    *spec = (struct job_spec){
        .callback = job->callback,
        .begin = job->begin,
        .end = job->end,
        .min_grain = job->min_grain,
        .flags = job->flags,
        .args_size = job->args.len,
        .result_size = job->result_size,
        .max_workers = job->max_workers,
        .rank = rank_of(job->priority),
        .name = job->name,
        .stream = job->stream,
        .range_count = job->n_ranges,
    };
    for (size_t i = 0; i < MIN(job->n_ranges, WS_MAX_RANGES); i++) {
        const Wsd__Range *range = job->ranges[i];
        spec->ranges[i] = (struct range_ref){ range->buffer, range->offset, range->size };
    }
}

static int admit(struct client *client, const Wsd__Job *job, struct socket_job **out,
                 struct error *error)
{
    struct socket_job *sent = malloc(sizeof *sent);
    if (!sent)
        return fail_memory(error);
    *sent = (struct socket_job){
        .item.deliver = send_completion,
        .client = client,
        .job_id = job->id,
        .timeout = { deadline_after(job->timeout_ms), time_out, 0 },
    };
    client->unreported++;
    struct job_spec spec;
    read_spec(&spec, job);
    const struct job_request request = {
        .spec = &spec,
        .args = job->args.data,
        .after = job->after,
        .after_count = job->n_after,
        .reply = { post_completion, sent },
    };
    const int r =
        job->timeout_ms && timers_add(&client->clients->loop->timers, &sent->timeout) < 0
            ? fail_memory(error)
            : job_admit(&daemon_of(client)->pool, &client->account, &request, &sent->job, error);
    if (r < 0) {
        socket_job_free(sent);
        return r;
    }
    atomic_fetch_add(&sent->job->references, 1);
    sent->job->stream.is_late = client->clients->is_draining;
    *out = sent;
    return 0;
}

/*
 * Whether a draining daemon should refuse these jobs. It takes jobs with no callback, which are
 * only a way to wait. It also takes any job from a client with a foreach from before the drain,
 * since that client may need other jobs in order to finish the foreach.
 */
static bool is_new_work(struct client *client, const Wsd__Submit *request)
{
    for (size_t i = 0; i < request->n_jobs; i++)
        if (request->jobs[i]->callback)
            return !streams_have_early(&client->account);
    return false;
}

static int check_batch(struct client *client, const Wsd__Submit *request, struct error *error)
{
    if (client->clients->is_draining && is_new_work(client, request))
        return fail(error, -ESHUTDOWN, "the daemon is stopping or restarting");
    if (request->n_jobs > WIRE_MAX_BATCH)
        return fail(error, -E2BIG, "a batch of %zu jobs is over the limit of %d", request->n_jobs,
                    WIRE_MAX_BATCH);
    /* Completions that the client leaves unread take memory too. */
    return quota_check(&client->account.quota, RESOURCE_JOB_BYTES, wire_unsent(&client->writer),
                       error);
}

int request_submit(struct client *client, const Wsd__Submit *request, struct error *error)
{
    const int refusal = check_batch(client, request, error);
    if (refusal < 0)
        return refusal;

    struct socket_job *sent_jobs[WIRE_MAX_BATCH];
    for (size_t i = 0; i < request->n_jobs; i++) {
        const int r = admit(client, request->jobs[i], &sent_jobs[i], error);
        if (r == 0)
            continue;
        if (request->n_jobs > 1)
            error_prefix(error, "job %zu: ", i);
        while (i--) {
            job_discard(sent_jobs[i]->job);
            socket_job_free(sent_jobs[i]);
        }
        return r;
    }
    for (size_t i = 0; i < request->n_jobs; i++) {
        struct pool_job *job = sent_jobs[i]->job;
        if (job_launch(job))
            job_queue(&job->base, &job->base.start);
    }
    return 0;
}
