#include "libclient/jobs/submit.h"

#include <inttypes.h>

#include "libclient/handle/cancellation.h"
#include "libclient/jobs/bind.h"
#include "libclient/jobs/future_query.h"
#include "libclient/jobs/held.h"
#include "libclient/jobs/inline.h"
#include "libclient/jobs/prepare.h"
#include "libclient/jobs/relay.h"
#include "libclient/jobs/socket_submit.h"

struct submission {
    ws_client *client;
    const ws_job *jobs;
    size_t count;
    const struct call_options *options;
    bool waits_for_room;
    struct outgoing_job *outgoing;
};

static const ws_job *job_at(const struct submission *submission, size_t index, ws_job *room)
{
    const ws_job *jobs = submission->jobs;
    return job_widen(index ? (const void *)((const char *)jobs + index * jobs->struct_size) : jobs,
                     room);
}

static ws_future *future_of(const struct outgoing_job *outgoing)
{
    return CONTAINER_OF(outgoing->call, ws_future, call);
}

/* The next four functions need the client's lock. prepare() and prepare_all() may drop it. */

static void discard(const struct outgoing_job *outgoing, size_t count)
{
    while (count--) {
        held_job_free(future_of(&outgoing[count]));
        future_destroy(future_of(&outgoing[count]));
    }
}

/* A held job needs the relay if it has a time limit, is the daemon's, or follows one that is. */
static int hold(ws_future *future, const struct outgoing_job *outgoing, struct error *error)
{
    bool needs_relay = !future->call.is_local || future->call.limit_ns != NO_DEADLINE;
    for (size_t i = 0; i < outgoing->after_count; i++)
        needs_relay |= !outgoing->after[i]->call.is_local;
    const int r = needs_relay ? relay_start(future->client, error) : 0;
    return r < 0 ? r : held_job_new(future, outgoing, error);
}

static int prepare(const struct submission *submission, size_t index, struct error *error)
{
    ws_client *client = submission->client;
    ws_job room;
    const ws_job *job = job_at(submission, index, &room);
    struct outgoing_job *outgoing = &submission->outgoing[index];
    ws_future *future;
    int r = future_new(client, &future, error);
    if (r < 0)
        return r;
    outgoing->call = &future->call;
    r = call_prepare(client, job, submission->options, &future->call, outgoing, error);
    if (r == 0) {
        outgoing->spec.name = future->name;
        future->user_data = job->user_data;
        future_listen(future, job->flags & WS_NOTIFY, outgoing->is_held);
    }
    if (r == 0 && outgoing->is_held)
        r = hold(future, outgoing, error);
    if (r < 0)
        discard(outgoing, 1);
    return r;
}

static int prepare_all(const struct submission *submission, struct error *error)
{
    const uint64_t most = submission->client->session->max_jobs;
    if (submission->count > most)
        return fail(error, -E2BIG,
                    "a batch of %zu jobs is over the daemon's limit, client-jobs = %" PRIu64,
                    submission->count, most);
    futures_reap(submission->client, 2 * submission->count);
    for (size_t i = 0; i < submission->count; i++) {
        const int r = prepare(submission, i, error);
        if (r < 0) {
            if (submission->count > 1)
                error_prefix(error, "job %zu: ", i);
            discard(submission->outgoing, i);
            return r;
        }
    }
    /* Another thread may have reattached meanwhile, and all the jobs must go to one daemon. */
    const int r =
        calls_rebind(submission->client, submission->outgoing, submission->count, false, error);
    if (r < 0)
        discard(submission->outgoing, submission->count);
    return r;
}

static void run_inline(const struct submission *submission)
{
    for (size_t i = 0; i < submission->count; i++) {
        ws_future *future = future_of(&submission->outgoing[i]);
        struct error error;
        ws_job room;
        const int status = inline_run(job_at(submission, i, &room), &submission->outgoing[i], NULL,
                                      &future->result, &error);
        HOLD_LOCK(&submission->client->lock);
        future_settle(future, status, &error);
    }
}

/*
 * Starts the jobs that have tickets. It returns a failure, and destroys the futures, only if
 * `may_refuse` is set and no job has started. Otherwise the futures get the failure.
 */
static int start_over_socket(const struct submission *submission, bool may_refuse,
                             struct error *error)
{
    ws_client *client = submission->client;
    struct outgoing_job *outgoing = submission->outgoing;
    size_t started;
    const int r = socket_submit(client, outgoing, submission->count, submission->waits_for_room,
                                &started, error);
    const bool refuses = r < 0 && may_refuse && !started;
    if (refuses) {
        HOLD_LOCK(&client->lock);
        discard(outgoing, submission->count);
        return r;
    }
    for (size_t i = 0; i < submission->count; i++) {
        ws_future *future = future_of(&outgoing[i]);
        if (outgoing[i].ticket && r < 0 && i >= started) {
            HOLD_LOCK(&client->lock);
            future_settle(future, r, error);
        } else if (outgoing[i].ticket) {
            future->known_to = future->call.session->serial;
        }
        if (outgoing[i].ticket && r == -ETIME && i < started) {
            HOLD_LOCK(&client->lock);
            future_give_up(future, error);
        }
        outgoing[i].ticket = NULL;
    }
    return 0;
}

/*
 * Withdraws the offers that no worker has taken, so that those jobs go over the socket. Returns
 * whether that is every job of the submission.
 */
static bool take_back(const struct submission *submission)
{
    size_t taken = 0;
    pthread_mutex_lock(&submission->client->lock);
    for (size_t i = 0; i < submission->count; i++) {
        struct outgoing_job *outgoing = &submission->outgoing[i];
        taken += outgoing->is_held;
        if (!outgoing->call->slot || !slot_withdraw(outgoing->call->slot))
            continue;
        future_of(outgoing)->known_to = 0;
        call_give_up_slot(outgoing);
        taken++;
    }
    pthread_mutex_unlock(&submission->client->lock);
    return taken == submission->count;
}

static int start_in_ring(const struct submission *submission, struct error *error)
{
    struct session *session = NULL;
    unsigned ranks = 0;
    const uint64_t now = now_ns();
    for (size_t i = 0; i < submission->count; i++) {
        const struct outgoing_job *outgoing = &submission->outgoing[i];
        const struct call *call = outgoing->call;
        if (!call->slot)
            continue;
        const struct offer offer = {
            .spec = &outgoing->spec,
            .args = outgoing->args,
            .expected_ns = call_expected_ns(call, true),
            .now = now,
            .caller_seat = NO_SEAT,
            .waiter_seat = NO_SEAT,
        };
        session = call->session;
        future_of(outgoing)->known_to = session->serial;
        ring_offer(&session->ring, call->slot, &offer);
        ranks |= 1U << call->rank;
    }
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (ranks & 1U << rank)
            ring_notify(&session->ring, rank, NO_SEAT);
    return !session || session_has_open_ring(session)
               ? 0
               : start_over_socket(submission, take_back(submission), error);
}

/* Held jobs begin last, since the daemon may refuse the others, and then none may have started. */
static void begin_held(const struct submission *submission)
{
    for (size_t i = 0; i < submission->count; i++) {
        if (!submission->outgoing[i].is_held)
            continue;
        HOLD_LOCK(&submission->client->lock);
        held_job_begin(future_of(&submission->outgoing[i]), &submission->outgoing[i]);
    }
}

/* Lets ws_next_completed() report the future. From then on, another thread may take and free it. */
static void arm(ws_future *future)
{
    ws_client *client = future->client;
    pthread_mutex_lock(&client->lock);
    /* The session's end may have been handled already, while this future was still skipped. */
    future_settle_if_ended(future);
    notifications_arm(&client->notifications, &future->notification);
    pthread_mutex_unlock(&client->lock);
}

static int submit(struct submission submission, ws_future **out, struct error *error)
{
    ws_client *client = submission.client;
    const size_t count = submission.count;
    CLEANUP(freep)
    struct outgoing_job *outgoing = submission.outgoing = malloc(count * sizeof *outgoing);
    if (!outgoing)
        return fail_memory(error);

    pthread_mutex_lock(&client->lock);
    int r = prepare_all(&submission, error);
    pthread_mutex_unlock(&client->lock);
    if (r == 0 && client->is_inline)
        run_inline(&submission);
    else if (r == 0 && (r = start_over_socket(&submission, true, error)) == 0)
        r = start_in_ring(&submission, error);
    if (r < 0)
        return r;
    begin_held(&submission);

    for (size_t i = 0; i < count; i++) {
        if (out)
            out[i] = future_of(&outgoing[i]);
        else
            ws_future_free(future_of(&outgoing[i]));
    }
    for (size_t i = 0; out && i < count; i++)
        if (future_of(&outgoing[i])->notifies)
            arm(future_of(&outgoing[i]));
    return 0;
}

int submit_part(ws_client *client, const ws_job *job, const struct call_options *options,
                ws_future **out, struct error *error)
{
    return submit((struct submission){ client, job, 1, options, true, NULL }, out, error);
}

/* A job that ends by itself before the cancellation reaches it keeps its own outcome. */
static int wait_or_cancel(ws_future *future, struct error *error)
{
    int r = ws_wait(future, -1);
    if (r != -EINTR)
        return r;
    ws_cancel(future);
    r = future_wait_uninterrupted(future, -1);
    return r == -ECANCELED ? fail(error, -EINTR, "a signal ended the job") : r;
}

int submit_and_wait(ws_client *client, const ws_job *job, struct error *error)
{
    int r = job_check_struct(job, error);
    if (r < 0)
        return r;
    ws_job own = *job;
    own.struct_size = sizeof own;
    own.flags &= ~(uint64_t)(WS_NOTIFY | WS_INTERRUPTIBLE);
    ws_future *future;
    if ((r = submit_part(client, &own, &(struct call_options){ 0 }, &future, error)) < 0)
        return r;
    r = job->flags & WS_INTERRUPTIBLE ? wait_or_cancel(future, error)
                                      : future_wait_uninterrupted(future, -1);
    ws_future_free(future);
    return r;
}

int ws_submit_batch(ws_client *client, const ws_job *jobs, size_t count, ws_future **out)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r == 0 && count > JOB_MAX_PLACE)
        r = fail(error, -E2BIG, "a batch of %zu jobs is over the limit of %d", count,
                 JOB_MAX_PLACE);
    if (r == 0 && count)
        r = submit(
            (struct submission){ client, jobs, count, &(struct call_options){ 0 }, false, NULL },
            out, error);
    /* `out` is not cleared sooner, since the job's `after` may point to it. */
    for (size_t i = 0; r < 0 && out && i < count; i++)
        out[i] = NULL;
    return r;
}

int ws_submit(ws_client *client, const ws_job *job, ws_future **out)
{
    return ws_submit_batch(client, job, 1, out);
}
