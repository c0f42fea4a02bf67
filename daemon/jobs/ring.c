#include "daemon/jobs/ring.h"

#include <string.h>

#include "daemon/jobs/loop.h"
#include "proto/futex.h"

static void publish_outcome(void *context, const struct job_outcome *outcome)
{
    struct slot *slot = context;
    slot->status = outcome->status;
    slot->cpu_ns = outcome->cpu_ns;
    if (outcome->status) /* The text alone: the rest of the struct is the worker's old stack. */
        memcpy(slot->error.text, outcome->error->text, strlen(outcome->error->text) + 1);
    /* Hands over the outcome and what the callbacks wrote. The account keeps the slot mapped. */
    if (atomic_fetch_or(&slot->state, SLOT_DONE) & SLOT_WAITED)
        futex_wake(&slot->state);
}

/* The barriers keep the compiler from reading the slot again in place of the copy. */
static void copy_spec(struct job_spec *spec, const struct slot *slot)
{
    memcpy(spec, &slot->spec, offsetof(struct job_spec, ranges));
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(spec->ranges, slot->spec.ranges,
           MIN(spec->range_count, WS_MAX_RANGES) * sizeof *spec->ranges);
    atomic_signal_fence(memory_order_seq_cst);
}

static struct task *adopt(struct pool *pool, struct account *account, struct slot *slot)
{
    struct job_spec spec;
    copy_spec(&spec, slot);

    const struct job_origin origin = { publish_outcome, slot };
    struct error error;
    struct loop *loop = NULL;
    const int r = spec.args_size > SLOT_ARGS_SIZE
                      ? fail(&error, -EINVAL, "the job's arguments don't fit in its slot")
                      : loop_new(pool, account, &spec, slot->args, origin, &loop, &error);
    if (r < 0) {
        publish_outcome(slot, &(struct job_outcome){ .status = r, .error = &error });
        return NULL;
    }
    loop_attach_slot(loop, slot);
    return loop_task(loop);
}

struct task *ring_take(struct pool *pool, struct account *account)
{
    struct channel *channel = account->channel;
    uint32_t head = atomic_load(&account->ring_head);
    const uint64_t entry = atomic_load(&channel->ring[head % CHANNEL_SLOTS]);
    if (!ring_entry_is(entry, head) ||
        !atomic_compare_exchange_strong(&account->ring_head, &head, head + 1))
        return NULL;

    struct slot *slot = &channel->slots[ring_entry_slot(entry)];
    const uint32_t state = atomic_fetch_and(&slot->state, ~(uint32_t)(SLOT_LISTED | SLOT_OFFERED));
    return state & SLOT_OFFERED ? adopt(pool, account, slot) : NULL;
}

/* The client writes its entry and then reads the flag, so one of the two sees the other. */
bool ring_unwatch(struct account *account)
{
    atomic_store(&account->channel->watched, 0);
    if (!ring_has_entry(account))
        return true;
    atomic_store(&account->channel->watched, 1);
    return false;
}
