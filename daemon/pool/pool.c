#include "daemon/pool/pool.h"

#include "daemon/pool/pool_status.h"

static_assert(NO_SEAT == SCHEDULER_ANY_SEAT && MAX_SEATS == SCHEDULER_MAX_SEATS,
              "seats have the same numbers in the scheduler and in channels");

#define SEATS_SIZE (MAX_SEATS * sizeof(struct pool_seat))

int pool_init(struct pool *pool, const struct scheduler_options *options,
              const struct task_source *source, const struct host *host, struct error *error)
{
    const uint32_t seat_count = options->seat_count;
    *pool = (struct pool){
        .host = host,
        .seat_count = seat_count,
        .monitor_ticker = { .fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                            .period_ns = MONITOR_NS },
        .shares.seat_count = &pool->seat_count,
    };
    pool->status_fd = pool->monitor_ticker.fd < 0 ? fail_errno(error, "cannot create a timer: %m")
                                                  : pool_status_new(&pool->status, error);
    if (pool->status_fd < 0)
        return pool->status_fd;
    pool->shares.status = pool->status;
    pool->status->seat_count = seat_count;
    pool->status->spin_ns = options->spin_ns;
    pool_status_place(pool->status, NULL);
    if (!(pool->seats = map_zeros(SEATS_SIZE)))
        return fail_memory(error);

    const int r = scheduler_new(options, source, &pool->scheduler);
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
    if (pool->seats)
        munmap(pool->seats, SEATS_SIZE);
    pool_status_free(pool->status);
    closep(&pool->status_fd);
    closep(&pool->monitor_ticker.fd);
    pool->seat_count = 0;
}

uint32_t pool_resize(struct pool *pool, uint32_t seat_count)
{
    pool->status->seat_count = pool->seat_count = seat_count;
    seat_count = scheduler_resize(pool->scheduler, seat_count);
    pool->status->seat_count = pool->seat_count = seat_count;
    ticker_fire(&pool->monitor_ticker); /* Workers on closed seats may be deep in forks. */
    return seat_count;
}

int pool_place(struct pool *pool, const struct seat_place *places)
{
    const int r = scheduler_place(pool->scheduler, places);
    pool_status_place(pool->status, r == 0 && places[0].cpu >= 0 ? places : NULL);
    ticker_fire(&pool->monitor_ticker); /* Borrowers have to give their seats back, and move. */
    return r;
}

void pool_set_spin(struct pool *pool, uint32_t spin_ns)
{
    pool->status->spin_ns = spin_ns;
    scheduler_set_spin(pool->scheduler, spin_ns);
}

int pool_watch(struct pool *pool, struct flow *flow)
{
    if (atomic_load(&flow->is_watched))
        return 0;
    const int r = watch_add(&pool->watch, flow);
    if (pool_is_shared(pool)) /* The flow that had the pool alone may be deep in a callback. */
        ticker_fire(&pool->monitor_ticker);
    return r;
}

void pool_wake_lenders(struct pool *pool, const struct flow *flow)
{
    uint32_t wanted = flow->loans ? atomic_load(&flow->loans->wanted[flow->rank]) : 0;
    for (uint32_t seat = 0; wanted && seat < pool->seat_count; seat++) {
        const uint32_t activity = atomic_load(&pool->status->seats[seat].state) & ACTIVITY_MASK;
        if (activity != ACTIVITY_BUSY && loan_table_is_ready(flow->loans, seat)) {
            scheduler_wake(pool->scheduler, seat);
            wanted--;
        }
    }
}

void pool_look_again(struct pool *pool, const struct account *account)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        pool_wake_lenders(pool, &account->flows[rank]);
    scheduler_notify(pool->scheduler);
    ticker_fire(&pool->monitor_ticker);
}

int pool_answer_doorbell(struct pool *pool, struct flow *flow, uint32_t seat)
{
    const bool is_new = !atomic_load(&flow->is_watched);
    /* watch_prune() may be dropping a flow that seems watched, so this always takes the lock. */
    const int r = watch_add(&pool->watch, flow);
    if ((is_new || flow_served_rank(flow) == RANK_URGENT) && pool_is_shared(pool))
        ticker_fire(&pool->monitor_ticker);
    /*
     * Both calls are needed, since the client may have named no seat, or one that has found other
     * work since.
     */
    scheduler_wake(pool->scheduler, seat);
    if (flow_wants_loan(flow, NO_SEAT))
        pool_wake_lenders(pool, flow);
    if (!flow_wants_loan(flow, NO_SEAT) || flow_next_slot(flow))
        scheduler_notify(pool->scheduler);
    return r;
}

static bool is_drained(struct flow *flow, void *context)
{
    (void)context;
    return atomic_load(&account_of(flow)->drained);
}

/* If this runs out of memory, the flows stay until it is called for the next client that goes. */
void pool_forget_drained(struct pool *pool)
{
    watch_prune(&pool->watch, is_drained, NULL);
}
