/*
 * Members that claim tiny chunks from one counter spend most of their time on its cache line. So
 * where the order is free, a member whose chunks have proved tiny claims several at once. Others
 * steal from those batches when the counter runs out, so a chunk that proves long delays no other.
 */
#include "wsrun/openmp/schedule.h"

#define CLAIMS_PER_TIMING 8
#define TINY_CHUNK_NS     1000
#define MOST_BATCH        128

#define NO_CHUNK ((struct chunk){ 0, 0 })

void schedule_init(struct work_share *share, struct iterations loop, uint32_t kind, uint64_t chunk)
{
    const uint32_t asked = kind & ~SCHEDULE_MONOTONIC;
    if (asked == SCHEDULE_RUNTIME || asked == SCHEDULE_AUTO) {
        const struct controls *controls = &current_task->controls;
        kind = controls->schedule | (kind & SCHEDULE_MONOTONIC);
        chunk = (uint64_t)controls->chunk;
    }
    share->loop = loop;
    share->is_monotonic = kind & SCHEDULE_MONOTONIC;
    share->schedule = kind & ~SCHEDULE_MONOTONIC;
    if (share->schedule == SCHEDULE_AUTO) {
        share->schedule = SCHEDULE_STATIC;
        chunk = 0;
    }
    share->chunk = share->schedule == SCHEDULE_STATIC ? chunk : MAX(chunk, 1);
    share->chunk_count = share->chunk ? divide_up(loop.count, share->chunk) : 0;
}

/* With no chunk size, the first members get one iteration more, as in the compiler's own code. */
static struct chunk next_static(struct team_member *self)
{
    const struct work_share *share = self->share;
    const uint64_t round = self->loop.chunks++, number = self->number;
    if (share->chunk) {
        const uint64_t index = round * self->size + number;
        return index < share->chunk_count ? schedule_chunk_at(share, index) : NO_CHUNK;
    }
    const uint64_t each = share->loop.count / self->size, longer = share->loop.count % self->size;
    const uint64_t begin = number * each + MIN(number, longer);
    return round ? NO_CHUNK : (struct chunk){ begin, begin + each + (number < longer) };
}

uint32_t schedule_static_owner(const struct work_share *share, uint32_t size, uint64_t iteration)
{
    if (share->chunk)
        return (uint32_t)(iteration / share->chunk % size);
    const uint64_t each = share->loop.count / size, longer = share->loop.count % size;
    return (uint32_t)(iteration < longer * (each + 1) ? iteration / (each + 1)
                                                      : (iteration - longer) / each);
}

static struct chunk next_guided(const struct team_member *self)
{
    struct work_share *share = self->share;
    uint64_t begin = atomic_load(&share->claimed), length;
    do {
        const uint64_t left = share->loop.count - begin;
        length = MIN(MAX(divide_up(left, self->size), share->chunk), left);
    } while (length && !atomic_compare_exchange_weak(&share->claimed, &begin, begin + length));
    return (struct chunk){ begin, begin + length };
}

static uint32_t choose_batch_size(struct loop_state *loop)
{
    if (++loop->chunks % CLAIMS_PER_TIMING == 0) {
        const uint64_t now = now_ns(), size = MAX(loop->batch_size, 1);
        const bool is_tiny = now - loop->timed_ns < CLAIMS_PER_TIMING * size * TINY_CHUNK_NS;
        loop->batch_size = is_tiny ? (uint32_t)MIN(8 * size, MOST_BATCH) : 1;
        loop->timed_ns = now;
    }
    return MAX(loop->batch_size, 1);
}

/* The last batch's word says that it is empty, so no thief acts on a mixture of the two. */
static void publish_batch(struct team_member *self, uint64_t start, uint64_t count)
{
    if (!atomic_load(&self->share->has_batches))
        atomic_store(&self->share->has_batches, true);
    const uint64_t batches = atomic_load(&self->batch) / BATCH_COUNT_ONE + 1;
    /* Release: a thief that sees either of these two fails its compare-and-swap, or sees both. */
    atomic_store_explicit(&self->batch_share, self->share, memory_order_release);
    atomic_store_explicit(&self->batch_start, start, memory_order_release);
    atomic_store_explicit(&self->batch, batches * BATCH_COUNT_ONE + count * BATCH_END_ONE,
                          memory_order_release);
    self->loop.has_batch = true;
}

static struct chunk steal_chunk(const struct team_member *self)
{
    for (uint32_t number = 0; number < self->size; number++) {
        struct team_member *victim = team_member_at(self->team, number);
        uint64_t word = atomic_load(&victim->batch);
        while ((uint8_t)word < (uint8_t)(word / BATCH_END_ONE) &&
               atomic_load(&victim->batch_share) == self->share) {
            const uint64_t end =
                atomic_load(&victim->batch_start) + (uint8_t)(word / BATCH_END_ONE);
            if (atomic_compare_exchange_weak(&victim->batch, &word, word - BATCH_END_ONE))
                return schedule_chunk_at(self->share, end - 1);
        }
    }
    return NO_CHUNK;
}

/*
 * The compiler's code for `lastprivate` needs the loop's last chunk to be the last that its member
 * runs. So that chunk is in no batch, and its member keeps it until there is nothing to steal. A
 * member that cancels a loop would leave its batch behind, so then there are none.
 */
static struct chunk next_dynamic(struct team_member *self)
{
    struct work_share *share = self->share;
    struct loop_state *loop = &self->loop;
    const uint64_t count = share->chunk_count;
    if (!loop->is_exhausted) {
        const bool is_single = share->is_monotonic || self->allows_cancellation;
        const uint64_t size = is_single ? 1 : choose_batch_size(loop);
        const uint64_t first = atomic_fetch_add(&share->claimed, size);
        loop->is_exhausted = first + size >= count;
        loop->has_last_chunk = loop->is_exhausted && first < count;
        const uint64_t end = loop->has_last_chunk ? count - 1 : MIN(first + size, count);
        if (first + 1 < end)
            publish_batch(self, first + 1, end - first - 1);
        if (first < end)
            return schedule_chunk_at(share, first);
    }
    const struct chunk stolen =
        !loop->is_done && atomic_load(&share->has_batches) ? steal_chunk(self) : NO_CHUNK;
    if (stolen.end)
        return stolen;
    const bool runs_last = loop->has_last_chunk && !loop->is_done;
    loop->is_done = true;
    return runs_last ? schedule_chunk_at(share, count - 1) : NO_CHUNK;
}

struct chunk schedule_next_slowly(struct team_member *self)
{
    const enum schedule schedule = self->share->schedule;
    member_checkpoint(self->own_member, self->size > 1 ? CHECKPOINT_CHUNK : CHECKPOINT_OTHER);
    return schedule == SCHEDULE_DYNAMIC  ? next_dynamic(self)
           : schedule == SCHEDULE_STATIC ? next_static(self)
                                         : next_guided(self);
}
