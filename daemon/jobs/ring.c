#include "daemon/jobs/ring.h"

#include "common/base/futex.h"
#include "daemon/jobs/admission.h"
#include "daemon/jobs/completion.h"
#include "daemon/jobs/names.h"

/* Writes a job's outcome to its slot, marks the slot done, and wakes any waiter. */
static void publish_outcome(void *context, const struct job_outcome *outcome)
{
    struct slot *slot = context;
    slot->status = outcome->status;
    slot->cpu_ns = outcome->cpu_ns;
    if (outcome->status) {
        /* Without this, a caller that helps would run all the rest of the loop. */
        atomic_store_explicit(&slot->stop, 1, memory_order_relaxed);
        slot->stray_address = outcome->stray_address;
        /* Copy only the string. The bytes after it are old contents of the daemon's stack. */
        memcpy(slot->error.text, outcome->message, strlen(outcome->message) + 1);
    } else if (outcome->result.size) {
        memcpy(slot->result, outcome->result.data, outcome->result.size);
    }
    /*
     * This publishes the outcome and what the callbacks wrote. The account keeps the slot mapped. A
     * waiter sets SLOT_WAITED in the same word, so one of the two sees the other's bit.
     */
    if (atomic_fetch_or(&slot->state, SLOT_DONE) & SLOT_WAITED)
        futex_wake(&slot->state);
}

/*
 * Copies the spec out of the slot, where the client can change it at any time. The fences keep the
 * compiler from reading the slot again in place of the copy.
 */
static void copy_spec(struct job_spec *spec, const struct slot *slot)
{
    memcpy(spec, &slot->spec, offsetof(struct job_spec, ranges));
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(spec->ranges, slot->spec.ranges,
           MIN(spec->range_count, WS_MAX_RANGES) * sizeof *spec->ranges);
    atomic_signal_fence(memory_order_seq_cst);
}

static int admit(struct pool *pool, struct account *account, const struct job_spec *spec,
                 struct slot *slot, struct pool_job **out, struct error *error)
{
    if (spec->args_size > SLOT_ARGS_SIZE)
        return fail(error, -EINVAL, "the job's arguments don't fit in its slot");
    /*
     * The number of slots limits an honest client, but a hostile one could offer a slot that is
     * still in use.
     */
    if (spec->rank < RANK_COUNT &&
        atomic_load(&account->flows[spec->rank].jobs_active) >
            quota_used(&account->quota, RESOURCE_JOBS) + 2 * CHANNEL_SLOTS)
        return fail(error, -EAGAIN, "the client has more jobs in its rings than they have slots");
    const struct job_request request = {
        .slot = slot,
        .spec = spec,
        .args = slot->args,
        .helping = slot->helping,
        .expected_ns = slot->expected_ns,
        .ready_ns = slot->offered_ns,
        .reply = { publish_outcome, slot },
    };
    const int r = job_admit(pool, account, &request, out, error);
    if (r < 0 || (*out)->base.view.result_size <= SLOT_RESULT_SIZE)
        return r;
    job_discard(*out);
    return fail(error, -EINVAL, "the job's result doesn't fit in its slot");
}

/*
 * Admits the job in a slot that this worker has taken, and returns its start. Returns NULL if the
 * job is refused or deferred.
 */
static struct task *adopt(struct pool *pool, struct account *account, struct slot *slot)
{
    struct job_spec spec;
    copy_spec(&spec, slot);
    struct error error;
    struct pool_job *job = NULL;
    const int r = admit(pool, account, &spec, slot, &job, &error);
    if (r < 0) {
        const struct job_outcome refusal = { .status = r, .message = error.text };
        names_record_refusal(account, spec.name, &refusal);
        publish_outcome(slot, &refusal);
        return NULL;
    }

    scheduler_stop_spinning(pool->scheduler, caller_seat(&slot->caller_seat));
    return job_launch(job) ? &job->base.start : NULL;
}

struct task *ring_take(struct pool *pool, struct flow *flow)
{
    struct account *account = account_of(flow);
    uint32_t head = atomic_load(&flow->ring_head);
    struct slot *slot = flow_slot_at(flow, head);
    if (!slot)
        return NULL;

    /* The client has just written these cache lines, and fetching them one by one would be slow. */
    __builtin_prefetch(&slot->state, 1);
    for (size_t at = CACHE_LINE; at <= offsetof(struct slot, spec.ranges[1]); at += CACHE_LINE)
        __builtin_prefetch((const char *)slot + at);
    __builtin_prefetch(slot->args);

    /*
     * Count the job now, so that the account never seems idle while the job is between the ring and
     * its admission.
     */
    account_begin_job(account);
    struct task *task = NULL;
    if (!atomic_load(&account->closed) &&
        atomic_compare_exchange_strong(&flow->ring_head, &head, head + 1)) {
        const uint32_t offered = atomic_load(&pool->is_sealed) ? 0 : SLOT_OFFERED;
        if (atomic_fetch_and(&slot->state, ~((uint32_t)SLOT_LISTED << flow->rank | offered)) &
            offered)
            task = adopt(pool, account, slot);
    }
    account_end_job(account);
    return task;
}

void ring_admit_backlog(struct pool *pool, struct account *account)
{
    for (struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++) {
        for (uint32_t i = 0; i < CHANNEL_SLOTS && flow_next_slot(flow); i++) {
            struct task *task = ring_take(pool, flow);
            if (task)
                job_queue(CONTAINER_OF(task, struct job, start), task);
        }
    }
}
