#include "libclient/jobs/caller.h"

#include "libclient/jobs/prepare.h"

/*
 * Adds with a load and a store, which cost less than an atomic addition. The client's lock makes
 * this thread the only writer.
 */
static void add_to(_Atomic uint64_t *count, uint64_t amount)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/*
 * begin_counting() and end_counting() keep the ring's counters. From those, the daemon's load
 * sample learns that this client is busy, and its statistics learn what the caller ran.
 */
static void begin_counting(struct caller *caller)
{
    caller->counts = caller->call.slot ? &caller->ring->channel->rings[caller->call.rank] : NULL;
    if (caller->counts)
        add_to(&caller->counts->calls, 1);
}

static void end_counting(struct caller *caller)
{
    if (!caller->counts)
        return;
    add_to(&caller->counts->calls, UINT64_MAX);
    add_to(&caller->counts->caller_jobs, caller->front.taken > 0);
    add_to(&caller->counts->caller_cpu_ns, caller->cpu_ns + caller->guessed_ns);
    caller->counts = NULL;
}

static struct call **place_for(ws_client *client, ws_callback_id callback)
{
    return &client->kept_calls[callback % COUNT_OF(client->kept_calls)];
}

/* Whether an unchecked job is safe to read: it is not NULL, and has this version's size. */
static bool is_plain(const ws_job *job)
{
    return job && job->struct_size == sizeof *job;
}

static_assert(sizeof(ws_job) == offsetof(ws_job, user_data) + sizeof(void *),
              "is_alike() has to know of each new field");

/* Whether the checks of one job hold for the other, but for those of its bounds and ranges. */
static bool is_alike(const ws_job *a, const ws_job *b)
{
    return a->callback == b->callback && a->min_grain == b->min_grain &&
           a->range_count == b->range_count && !a->ranges == !b->ranges &&
           a->args_size == b->args_size && !a->args == !b->args &&
           a->result_size == b->result_size && !a->result == !b->result &&
           a->after_count == b->after_count && a->sink == b->sink && a->priority == b->priority &&
           a->max_workers == b->max_workers && a->timeout_ms == b->timeout_ms &&
           a->flags == b->flags;
}

static bool try_to_reuse(struct caller *caller, const ws_job *job)
{
    return caller->call.session && is_plain(job) && is_alike(&caller->job, job) &&
           session_has_open_ring(caller->call.session) &&
           caller->call.rank == handle_rank_for(caller->client, job->priority, job->flags) &&
           call_refit(job, &caller->outgoing);
}

static int prepare(struct caller *caller, const ws_job *job, struct error *error)
{
    call_destroy(&caller->client->heap, &caller->call);
    const int r = call_prepare(caller->client, job, &(struct call_options){ 0 }, &caller->call,
                               &caller->outgoing, error);
    if (r < 0)
        return r;
    caller->job = *job;
    caller->ring = &caller->call.session->ring;
    caller->is_local_ready = false;
    return 0;
}

int caller_begin(ws_client *client, const ws_job *job, struct caller **out, struct error *error)
{
    struct call **place = place_for(client, is_plain(job) ? job->callback : 0);
    struct caller *caller = (struct caller *)(void *)*place;
    *place = NULL;
    if (!caller && !(caller = calloc(1, sizeof *caller)))
        return fail_memory(error);
    caller->client = client;
    const int r = try_to_reuse(caller, job) ? 0 : prepare(caller, job, error);
    if (r < 0) {
        free(caller);
        return r;
    }
    caller->outgoing.args = job->args;
    caller->call.result = job->result;
    caller->offered = false;
    caller->front = (struct span_end){ 0 };
    caller->pace = (struct pace){ 0 };
    caller->cpu_ns = caller->guessed_ns = 0;
    caller->result = NULL;
    begin_counting(caller);
    *out = caller;
    return 0;
}

void caller_give_up_slot(struct caller *caller)
{
    end_counting(caller);
    call_give_up_slot(&caller->outgoing);
}

/*
 * Whether the caller may keep its slot and buffers. While it ran, another thread may have freed a
 * buffer or reattached, and that releases only the calls that are kept at the time.
 */
static bool may_go_on_holding(const struct caller *caller)
{
    const struct call *call = &caller->call;
    for (uint32_t i = 0; i < call->held_count; i++)
        if (call->held[i]->freed)
            return false;
    return call->slot && call->session == caller->client->session &&
           session_has_open_ring(call->session);
}

void caller_end(struct caller *caller, bool has_succeeded)
{
    struct call **place = place_for(caller->client, caller->job.callback);
    end_counting(caller);
    if (has_succeeded)
        call_deliver(&caller->client->heap, &caller->call, caller->result);
    if (*place || !has_succeeded || !may_go_on_holding(caller))
        call_destroy(&caller->client->heap, &caller->call);
    if (*place)
        free(caller);
    else
        *place = &caller->call;
}
