#include "daemon/pool/pool.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#include "daemon/jobs/graph.h"
#include "daemon/jobs/ring.h"
#include "daemon/pool/load_sample.h"
#include "daemon/pool/pool_status.h"

static_assert(NO_SEAT == SCHEDULER_ANY_SEAT && MAX_SEATS == SCHEDULER_MAX_SEATS,
              "seats have the same numbers in the scheduler and in channels");

/* What it costs to start and end a job that does nothing. */
#define TURN_NS 500

static void start_monitor(struct pool *pool, uint64_t delay_ns)
{
    const struct itimerspec times = { timespec_of(MONITOR_NS), timespec_of(delay_ns) };
    timerfd_settime(pool->monitor_fd, 0, &times, NULL);
}

void pool_call_monitor(struct pool *pool)
{
    atomic_store(&pool->is_monitored, true);
    start_monitor(pool, 1);
}

void pool_keep_monitored(struct pool *pool)
{
    if (!atomic_load(&pool->is_monitored) && !atomic_exchange(&pool->is_monitored, true))
        start_monitor(pool, MONITOR_NS);
}

static struct worker_state *state_of(struct pool *pool, const struct worker *worker)
{
    struct worker_state *state = &pool->workers[worker->index];
    if (!state->pool) {
        state->pool = pool;
        fault_claim_thread();
        uint32_t count = atomic_load(&pool->worker_count);
        while (count <= worker->index &&
               !atomic_compare_exchange_weak(&pool->worker_count, &count, worker->index + 1))
            continue;
    }
    return state;
}

/* The ring and the queue take turns, so that neither can starve the other. */
static struct task *take_from(struct pool *pool, struct flow *flow)
{
    struct task *task = flow_pop(flow, &flow->paused, NULL);
    if (task || !queue_has_task(&flow->tasks))
        return task ? task : ring_take(pool, flow);
    const bool ring_first = atomic_load_explicit(&flow->ring_first, memory_order_relaxed);
    atomic_store_explicit(&flow->ring_first, !ring_first, memory_order_relaxed);
    task = ring_first ? ring_take(pool, flow) : NULL;
    return task ? task : flow_pop(flow, &flow->tasks, NULL);
}

static struct task *take(void *context, const struct worker *worker)
{
    struct pool *pool = context;
    struct worker_state *state = state_of(pool, worker);
    worker_state_end_eviction(state);
    watch_refresh(&pool->watch, &state->view);
    struct flow *flow =
        state->view ? shares_choose(&pool->shares, state->view, &state->cursor, worker->seat)
                    : NULL;
    if (!flow)
        return NULL;
    struct task *task = take_from(pool, flow);
    if (state->view->count > 1) {
        shares_charge(&pool->shares, flow, TURN_NS);
        /* This seat is not asleep, so the monitor either sees that or has cleared the flag. */
        pool_keep_monitored(pool);
    }
    load_sample_if_due(pool, state, now_ns());
    return task;
}

static bool has_work(void *context, const struct worker *worker)
{
    struct pool *pool = context;
    struct worker_state *state = state_of(pool, worker);
    watch_refresh(&pool->watch, &state->view);
    return state->view && shares_has_runnable(&pool->shares, state->view, &state->cursor);
}

static void announce(void *context, uint32_t index, enum seat_state state)
{
    const struct pool *pool = context;
    pool_status_announce(pool->status, index, state);
}

/* The first flows get the bells. The others' clients fall back on the doorbell. */
static uint32_t release(void *context, const struct worker *worker,
                        struct wake_word wake_words[static SCHEDULER_MAX_WAKE_WORDS])
{
    struct worker_state *state = state_of(context, worker);
    const struct watch_view *view = state->view;
    uint32_t count = 0;
    for (uint32_t i = 0; view && i < view->count && count < SCHEDULER_MAX_WAKE_WORDS; i++) {
        const struct channel *channel = view->flows[i]->account->channel;
        if (channel) {
            const _Atomic uint32_t *word = &channel->wake_words[worker->seat];
            wake_words[count++] = (struct wake_word){ word, atomic_load(word) };
        }
    }
    worker_state_release(state);
    return count;
}

#define SEATS_SIZE   (MAX_SEATS * sizeof(struct pool_seat))
#define WORKERS_SIZE ((MAX_SEATS + SCHEDULER_MAX_SPARES) * sizeof(struct worker_state))

/* Zeroed, aligned, and costing nothing until it is touched. */
static void *map_zeros(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

int pool_init(struct pool *pool, const struct scheduler_options *options, struct error *error)
{
    const uint32_t seat_count = options->seat_count;
    *pool = (struct pool){ .seat_count = seat_count, .shares.seat_count = &pool->seat_count };
    watch_init(&pool->watch);
    pool->monitor_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    pool->status_fd = pool->monitor_fd < 0 ? fail_errno(error, "cannot create a timer: %m")
                                           : pool_status_new(&pool->status, error);
    if (pool->status_fd < 0)
        return pool->status_fd;
    pool->status->seat_count = seat_count;
    pool->status->spin_ns = options->spin_ns;
    pool_status_place(pool->status, NULL);
    pool->seats = map_zeros(SEATS_SIZE);
    pool->workers = map_zeros(WORKERS_SIZE);
    if (!pool->seats || !pool->workers)
        return fail_memory(error);

    const struct task_source source = { pool, take, has_work, announce, release };
    const int r = scheduler_new(options, &source, &pool->scheduler);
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
    for (uint32_t i = 0; i < pool->worker_count; i++)
        free(pool->workers[i].guard.signal_stack);
    if (pool->seats)
        munmap(pool->seats, SEATS_SIZE);
    if (pool->workers)
        munmap(pool->workers, WORKERS_SIZE);
    pool_status_free(pool->status);
    closep(&pool->status_fd);
    closep(&pool->monitor_fd);
    pool->seat_count = 0;
}

uint32_t pool_resize(struct pool *pool, uint32_t seat_count)
{
    pool->status->seat_count = pool->seat_count = seat_count;
    seat_count = scheduler_resize(pool->scheduler, seat_count);
    pool->status->seat_count = pool->seat_count = seat_count;
    pool_call_monitor(pool); /* Workers on closed seats may be deep in forks. */
    return seat_count;
}

int pool_place(struct pool *pool, const struct seat_place *places)
{
    const int r = scheduler_place(pool->scheduler, places);
    pool_status_place(pool->status, r == 0 && places[0].cpu >= 0 ? places : NULL);
    return r;
}

void pool_set_spin(struct pool *pool, uint32_t spin_ns)
{
    pool->status->spin_ns = spin_ns;
    scheduler_set_spin(pool->scheduler, spin_ns);
}

void pool_queue(struct pool *pool, struct flow *flow, struct task *task)
{
    flow_push(flow, &flow->tasks, task);
    scheduler_notify(pool->scheduler);
}

/* Whoever had the pool alone may be deep in a callback, and has to be told. */
int pool_watch(struct pool *pool, struct flow *flow)
{
    if (atomic_load(&flow->is_watched))
        return 0;
    const int r = watch_add(&pool->watch, flow);
    if (pool_is_shared(pool))
        pool_call_monitor(pool);
    return r;
}

int pool_answer_doorbell(struct pool *pool, struct flow *flow, uint32_t seat)
{
    /* Under the lock, in case the flow is just being dropped. */
    const bool is_new = !atomic_load(&flow->is_watched);
    const int r = watch_add(&pool->watch, flow);
    if ((is_new || flow->rank == RANK_URGENT) && pool_is_shared(pool))
        pool_call_monitor(pool);
    /* Both: the client may have named no seat, or one that has gone to other work since. */
    scheduler_wake(pool->scheduler, seat);
    scheduler_notify(pool->scheduler);
    return r;
}

void pool_close_account(struct pool *pool, struct account *account)
{
    account_close(account);
    graph_close(account);
    if (atomic_load(&account->jobs_active))
        pool_call_monitor(pool);
}

static bool is_drained(struct flow *flow, void *context)
{
    (void)context;
    return atomic_load(&flow->account->drained);
}

/* Should this run out of memory, the next client to go takes this one with it. */
void pool_forget_drained(struct pool *pool)
{
    watch_prune(&pool->watch, is_drained, NULL);
}
