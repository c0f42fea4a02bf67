#include "daemon/jobs/pool.h"

#include <string.h>

#include "daemon/jobs/board.h"
#include "daemon/jobs/census.h"
#include "daemon/jobs/graph.h"
#include "daemon/jobs/ring.h"

static_assert(NO_SEAT == SCHEDULER_ANY_SEAT && MAX_SEATS == SCHEDULER_MAX_SEATS,
              "seats have the same numbers in the scheduler and in channels");

/* How often a worker takes the next job wherever its waiter is, so that none is starved. */
#define IMPARTIAL_INTERVAL_NS MILLISECOND

/* The next ring from *cursor on with a job for a waiter at `seat`; or any, given NO_SEAT. */
static struct account *next_ring(const struct watch_view *view, uint32_t *cursor, uint32_t seat)
{
    for (uint32_t i = 0, ring = *cursor; i < view->count; i++, ring++) {
        if (ring >= view->count)
            ring = 0;
        struct account *account = view->accounts[ring];
        if (!ring_has_entry(account))
            continue;
        const uint32_t waiter = ring_next_waiter_seat(account);
        if (seat == NO_SEAT || waiter == seat || waiter == NO_SEAT) {
            *cursor = ring + 1;
            return account;
        }
    }
    return NULL;
}

/*
 * Goes through the rings in turn, so that no client's backlog holds up another. A job whose waiter
 * sleeps on another seat's CPU comes last: waking a thread there costs several times more than
 * here.
 */
static struct account *choose_ring(struct pool_worker *own, uint32_t index)
{
    struct account *account = NULL;
    if (own->view && !own->owes_turn)
        account = next_ring(own->view, &own->next_near_ring, index);
    if (own->view && !account)
        account = next_ring(own->view, &own->next_ring, NO_SEAT);
    return account;
}

static struct task *take(void *context, const struct worker *worker)
{
    struct pool *pool = context;
    struct pool_worker *own = &pool->workers[worker->index];
    watch_refresh(&pool->watch, &own->view);
    struct account *account = choose_ring(own, worker->seat);
    if (!account)
        return NULL;
    struct task *task = ring_take(pool, account);

    const uint64_t now = now_ns();
    if (own->owes_turn)
        own->impartial_ns = now + IMPARTIAL_INTERVAL_NS;
    own->owes_turn = now >= own->impartial_ns;
    census_take_if_due(pool, worker, now);
    return task;
}

static bool has_work(void *context, const struct worker *worker)
{
    struct pool *pool = context;
    struct pool_worker *own = &pool->workers[worker->index];
    watch_refresh(&pool->watch, &own->view);
    for (uint32_t i = 0; own->view && i < own->view->count; i++)
        if (ring_has_entry(own->view->accounts[i]))
            return true;
    return false;
}

static void announce(void *context, uint32_t index, enum seat_state state)
{
    const struct pool *pool = context;
    board_announce(pool->board, index, state);
}

/* The rings watched last get the bells. The others' clients fall back on the doorbell. */
static uint32_t rest(void *context, const struct worker *worker,
                     struct bell bells[static SCHEDULER_MAX_BELLS])
{
    struct pool *pool = context;
    const struct watch_view *view = pool->workers[worker->index].view;
    const uint32_t count = view ? MIN(view->count, SCHEDULER_MAX_BELLS) : 0;
    for (uint32_t i = 0; i < count; i++) {
        const _Atomic uint32_t *word =
            &view->accounts[view->count - 1 - i]->channel->bells[worker->seat];
        bells[i] = (struct bell){ word, atomic_load(word) };
    }
    watch_release(&pool->watch, &pool->workers[worker->index].view);
    return count;
}

static void *alloc_lines(size_t size)
{
    void *memory = aligned_alloc(CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

int pool_init(struct pool *pool, const struct scheduler_options *options, struct error *error)
{
    const uint32_t seat_count = options->seat_count;
    *pool = (struct pool){ .seat_count = seat_count };
    watch_init(&pool->watch);
    pool->board_fd = board_new(seat_count, options->spin_ns, &pool->board, error);
    if (pool->board_fd < 0)
        return pool->board_fd;
    pool->seats = alloc_lines(seat_count * sizeof *pool->seats);
    pool->workers = alloc_lines((seat_count + SCHEDULER_MAX_SPARES) * sizeof *pool->workers);
    if (!pool->seats || !pool->workers)
        return fail_memory(error);

    const struct outside outside = { pool, take, has_work, announce, rest };
    const int r = scheduler_new(options, &outside, &pool->scheduler);
    if (r < 0)
        return fail(error, r, "cannot start %u workers with stacks of %zu MiB: %s", seat_count,
                    options->stack_size >> 20, strerror(-r));
    return 0;
}

void pool_deinit(struct pool *pool)
{
    if (!pool->seat_count)
        return;
    scheduler_free(pool->scheduler);
    watch_deinit(&pool->watch);
    free(pool->seats);
    free(pool->workers);
    board_free(pool->board);
    closep(&pool->board_fd);
}

int pool_pin(struct pool *pool, const int *cpus)
{
    const int r = scheduler_pin(pool->scheduler, cpus);
    if (r == 0)
        board_place(pool->board, cpus);
    return r;
}

int pool_answer_doorbell(struct pool *pool, struct account *account, uint32_t seat)
{
    const int r = watch_add(&pool->watch, account);
    /* Both: the client may have named no seat, or one that has gone to other work since. */
    scheduler_wake(pool->scheduler, seat);
    scheduler_notify(pool->scheduler);
    return r;
}

static bool is_closed(struct account *account, void *context)
{
    (void)context;
    return atomic_load(&account->closed);
}

void pool_close_account(struct pool *pool, struct account *account)
{
    account_close(account);
    graph_close(account);
    /* Should this run out of memory, the next client to close takes this one with it. */
    if (account->channel)
        watch_prune(&pool->watch, is_closed, NULL);
}
