#include "daemon/jobs/pool.h"

#include <string.h>

#include "daemon/jobs/board.h"
#include "daemon/jobs/census.h"
#include "daemon/jobs/ring.h"

static_assert(NO_SEAT == SCHEDULER_ANY_SEAT, "clients' hints go to the scheduler as they are");

/* How often a worker takes the next job wherever its waiter is, so that none is starved. */
#define IMPARTIAL_INTERVAL_NS MILLISECOND

/*
 * Goes through the rings in turn, so that no client's backlog holds up another. A job whose waiter
 * sleeps on another seat's CPU comes last: waking a thread there costs several times more than
 * here.
 */
static struct account *choose_ring(struct pool_seat *seat, uint32_t index)
{
    const uint32_t count = seat->view ? seat->view->count : 0;
    uint32_t chosen = count;
    for (uint32_t i = 0, ring = seat->next_ring; i < count; i++, ring++) {
        if (ring >= count)
            ring = 0;
        const struct account *account = seat->view->accounts[ring];
        if (!ring_has_entry(account))
            continue;
        const uint32_t waiter = ring_next_waiter_seat(account);
        if (waiter == index || waiter == NO_SEAT) {
            chosen = ring;
            break;
        }
        if (chosen < count)
            continue;
        chosen = ring;
        const uint64_t now = now_ns();
        if (now >= seat->impartial_ns) {
            seat->impartial_ns = now + IMPARTIAL_INTERVAL_NS;
            break;
        }
    }
    if (chosen == count)
        return NULL;
    seat->next_ring = chosen + 1;
    return seat->view->accounts[chosen];
}

static struct task *take(void *context, uint32_t index)
{
    struct pool *pool = context;
    watch_refresh(&pool->watch, &pool->seats[index].view);
    struct account *account = choose_ring(&pool->seats[index], index);
    if (!account)
        return NULL;
    struct task *task = ring_take(pool, account);
    census_take_if_due(pool, index, now_ns());
    return task;
}

static bool has_work(void *context, uint32_t index)
{
    struct pool *pool = context;
    struct pool_seat *seat = &pool->seats[index];
    watch_refresh(&pool->watch, &seat->view);
    for (uint32_t i = 0; seat->view && i < seat->view->count; i++)
        if (ring_has_entry(seat->view->accounts[i]))
            return true;
    return false;
}

static const _Atomic uint32_t *announce(void *context, uint32_t index, enum seat_state state)
{
    const struct pool *pool = context;
    return board_announce(pool->board, index, state);
}

static void rest(void *context, uint32_t index)
{
    struct pool *pool = context;
    watch_release(&pool->watch, &pool->seats[index].view);
}

int pool_init(struct pool *pool, uint32_t seat_count, uint32_t spin_ns, struct error *error)
{
    *pool = (struct pool){ .seat_count = seat_count };
    watch_init(&pool->watch);
    pool->board_fd = board_new(seat_count, spin_ns, &pool->board, error);
    if (pool->board_fd < 0)
        return pool->board_fd;
    pool->seats = aligned_alloc(CACHE_LINE, seat_count * sizeof *pool->seats);
    if (!pool->seats)
        return fail_memory(error);
    memset(pool->seats, 0, seat_count * sizeof *pool->seats);

    const struct outside outside = { pool, take, has_work, announce, rest };
    const int r = scheduler_new(seat_count, spin_ns, &outside, &pool->scheduler);
    if (r < 0)
        return fail(error, r, "cannot start %u workers: %s", seat_count, strerror(-r));
    return 0;
}

void pool_deinit(struct pool *pool)
{
    if (!pool->seat_count)
        return;
    scheduler_free(pool->scheduler);
    watch_deinit(&pool->watch);
    free(pool->seats);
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

bool pool_close_account(struct pool *pool, struct account *account)
{
    /* A job that is counted after the load below reads `closed` later still, and runs nothing. */
    atomic_store(&account->closed, true);
    /* Should this run out of memory, the next client to close takes this one with it. */
    if (account->channel)
        watch_prune(&pool->watch, is_closed, NULL);
    return atomic_load(&account->jobs_active) > 0;
}
