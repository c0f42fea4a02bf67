#include "libclient/jobs/socket_submit.h"

#include <inttypes.h>

#include "libclient/handle/attach.h"
#include "libclient/handle/future.h"
#include "libclient/jobs/bind.h"

/* Upper bounds on the encoded size of a job without its arguments, of a range and of a name. */
#define JOB_WIRE_SIZE   160
#define RANGE_WIRE_SIZE 40
#define NAME_WIRE_SIZE  10

/* A Job message with what it points to. */
struct message {
    Wsd__Job job;
    Wsd__Range ranges[WS_MAX_RANGES];
    Wsd__Range *range_pointers[WS_MAX_RANGES];
};

/* Returns what is left of the job's time, or 0 if it has no limit or its stream enforces that. */
static uint64_t timeout_ms_of(const struct outgoing_job *outgoing)
{
    if (!outgoing->call || outgoing->call->limit_ns == NO_DEADLINE || outgoing->spec.stream)
        return 0;
    const uint64_t now = now_ns();
    return divide_up(MAX(outgoing->call->limit_ns, now + 1) - now, MILLISECOND);
}

static void describe(struct message *out, const struct outgoing_job *outgoing, uint64_t *names)
{
    const struct job_spec *spec = &outgoing->spec;
    Wsd__Job *job = &out->job;
    wsd__job__init(job);
    WIRE_SET(job, id, outgoing->ticket->id);
    WIRE_SET(job, callback, spec->callback);
    WIRE_SET(job, begin, spec->begin);
    WIRE_SET(job, end, spec->end);
    WIRE_SET(job, min_grain, spec->min_grain);
    WIRE_SET(job, flags, spec->flags);
    WIRE_SET(job, result_size, spec->result_size);
    WIRE_SET(job, max_workers, spec->max_workers);
    WIRE_SET(job, priority, priority_of(spec->rank));
    WIRE_SET(job, timeout_ms, timeout_ms_of(outgoing));
    WIRE_SET(job, name, spec->name);
    WIRE_SET(job, stream, spec->stream);
    for (job->after = names; job->n_after < outgoing->after_count; job->n_after++)
        names[job->n_after] = outgoing->after[job->n_after]->name;
    if (spec->args_size)
        WIRE_SET(job, args, ((ProtobufCBinaryData){ spec->args_size, (uint8_t *)outgoing->args }));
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

/*
 * Puts as many jobs in `submit` as one frame holds, skipping those without a ticket. Returns how
 * many entries of `outgoing` it has used or skipped.
 */
static size_t fill_frame(Wsd__Submit *submit, struct message *messages, uint64_t *names,
                         const struct outgoing_job *outgoing, size_t count)
{
    size_t size = JOB_WIRE_SIZE, i = 0;
    for (submit->n_jobs = 0; i < count && submit->n_jobs < WIRE_MAX_BATCH; i++) {
        if (!outgoing[i].ticket)
            continue;
        const struct job_spec *spec = &outgoing[i].spec;
        size += JOB_WIRE_SIZE + spec->args_size + spec->range_count * RANGE_WIRE_SIZE +
                outgoing[i].after_count * NAME_WIRE_SIZE;
        if (size > WIRE_MAX_REQUEST_SIZE)
            break;
        describe(&messages[submit->n_jobs], &outgoing[i], names);
        names += outgoing[i].after_count;
        submit->jobs[submit->n_jobs] = &messages[submit->n_jobs].job;
        submit->n_jobs++;
    }
    return i;
}

/*
 * Sends the jobs that have tickets. Given `post`, it does not wait for the daemon to accept them.
 */
static int send_jobs(struct connection *connection, const struct outgoing_job *outgoing,
                     size_t count, size_t *started, uint64_t limit_ns, uint64_t *post,
                     struct error *error)
{
    *started = 0;
    const size_t room = MIN(count, WIRE_MAX_BATCH);
    CLEANUP(freep) struct message *messages = malloc(room * sizeof *messages);
    CLEANUP(freep) Wsd__Job **jobs = malloc(room * sizeof(Wsd__Job *));
    size_t name_count = 1;
    for (size_t i = 0; i < count && name_count < WIRE_MAX_REQUEST_SIZE / NAME_WIRE_SIZE; i++)
        name_count += outgoing[i].after_count;
    CLEANUP(freep) uint64_t *names = malloc(name_count * sizeof *names);
    if (!messages || !jobs || !names)
        return fail_memory(error);

    Wsd__Submit submit = WSD__SUBMIT__INIT;
    submit.jobs = jobs;
    Wsd__Request *request = REQUEST(SUBMIT, submit, &submit);
    while (*started < count) {
        const size_t passed =
            fill_frame(&submit, messages, names, outgoing + *started, count - *started);
        int r = 0;
        if (submit.n_jobs && post)
            *post = connection_post(connection, request);
        else if (submit.n_jobs)
            r = connection_call(connection, request, -1, WSD__REPLY__BODY__NOT_SET, NULL, limit_ns,
                                error);
        if (r == 0 || r == -ETIME)
            *started += passed;
        if (r < 0)
            return r;
    }
    return 0;
}

int socket_submit_post(struct connection *connection, const struct outgoing_job *outgoing,
                       size_t count, uint64_t *post, struct error *error)
{
    return send_jobs(connection, outgoing, count, &(size_t){ 0 }, NO_DEADLINE, post, error);
}

static int take_tickets(struct session *session, const struct outgoing_job *outgoing, size_t count,
                        uint64_t most, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        struct ticket *ticket = outgoing[i].ticket;
        int r = ticket && !ticket->id ? connection_expect(&session->connection, ticket, most) : 0;
        if (r == -EAGAIN) {
            connection_drain(&session->connection, 0);
            r = connection_expect(&session->connection, ticket,
                                  connection_has_ended(&session->connection) ? UINT64_MAX : most);
        }
        if (r == -EAGAIN)
            return fail(error, r,
                        "this client would be over the daemon's limit, client-jobs = %" PRIu64
                        "; wait for some to end",
                        most);
        if (r < 0)
            return fail_memory(error);
    }
    return 0;
}

static int move_to_new_daemon(ws_client *client, struct outgoing_job *outgoing, size_t count,
                              uint64_t limit_ns, struct error *error)
{
    if (outgoing->spec.stream)
        return fail(error, -ECONNRESET, "the daemon went away in the middle of the foreach");
    const int r = reattach(client, outgoing->call->session, limit_ns, error);
    HOLD_LOCK(&client->lock);
    return r < 0 ? r : calls_rebind(client, outgoing, count, true, error);
}

/* Returns the latest of the jobs' limits, which is NO_DEADLINE unless every job has a limit. */
static uint64_t latest_limit(const struct outgoing_job *outgoing, size_t count)
{
    uint64_t limit_ns = 0;
    for (size_t i = 0; i < count; i++)
        limit_ns = MAX(limit_ns, outgoing[i].call->limit_ns);
    return limit_ns;
}

int socket_submit(ws_client *client, struct outgoing_job *outgoing, size_t count,
                  bool waits_for_room, size_t *started, struct error *error)
{
    *started = 0;
    const uint64_t limit_ns = latest_limit(outgoing, count);
    for (size_t first = 0;;) {
        while (first < count && !outgoing[first].ticket)
            first++;
        if (first == count)
            return 0;

        struct session *session = outgoing[first].call->session;
        /*
         * A killed daemon's socket still takes requests for a moment. A job that was sent then
         * could not safely be sent again, so wait for the connection to end first.
         */
        if (session->ring.pool_status && pool_status_is_orphaned(session->ring.pool_status))
            connection_drain(&session->connection, NO_DEADLINE);
        size_t sent = 0;
        int r = take_tickets(session, outgoing + first, count - first,
                             waits_for_room ? UINT64_MAX : session->max_jobs, error);
        if (r == 0)
            r = send_jobs(&session->connection, outgoing + first, count - first, &sent, limit_ns,
                          NULL, error);
        if (sent)
            *started = first += sent;

        if (r == -EAGAIN && waits_for_room && now_ns() >= limit_ns)
            return fail(error, -ETIME, "the job's timeout_ms ran out while the queue was full");
        if (r == -EAGAIN && waits_for_room)
            connection_drain(&session->connection, now_ns() + FULL_PAUSE_NS);
        else if (r != -ESHUTDOWN || (r = move_to_new_daemon(client, outgoing + first, count - first,
                                                            limit_ns, error)) < 0)
            return r;
    }
}
