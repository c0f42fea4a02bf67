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

static void start_patrol(struct pool *pool, uint64_t delay_ns)
{
    const struct itimerspec times = { timespec_of(PATROL_NS), timespec_of(delay_ns) };
    timerfd_settime(pool->patrol_fd, 0, &times, NULL);
}

void pool_call_patrol(struct pool *pool)
{
    atomic_store(&pool->is_patrolled, true);
    start_patrol(pool, 1);
}

void pool_keep_patrolled(struct pool *pool)
{
    if (!atomic_load(&pool->is_patrolled) && !atomic_exchange(&pool->is_patrolled, true))
        start_patrol(pool, PATROL_NS);
}

static struct post *post_of(struct pool *pool, const struct worker *worker)
{
    struct post *post = &pool->posts[worker->index];
    if (!post->pool) {
        post->pool = pool;
        fault_claim_thread();
        uint32_t count = atomic_load(&pool->post_count);
        while (count <= worker->index &&
               !atomic_compare_exchange_weak(&pool->post_count, &count, worker->index + 1))
            continue;
    }
    return post;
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
    struct post *post = post_of(pool, worker);
    post_end_straying(post);
    watch_refresh(&pool->watch, &post->view);
    struct flow *flow =
        post->view ? shares_choose(&pool->shares, post->view, &post->survey, worker->seat) : NULL;
    if (!flow)
        return NULL;
    struct task *task = take_from(pool, flow);
    if (post->view->count > 1) {
        shares_charge(&pool->shares, flow, TURN_NS);
        /* This seat is not asleep, so the patrol either sees that or has cleared the flag. */
        pool_keep_patrolled(pool);
    }
    census_take_if_due(pool, post, now_ns());
    return task;
}

static bool has_work(void *context, const struct worker *worker)
{
    struct pool *pool = context;
    struct post *post = post_of(pool, worker);
    watch_refresh(&pool->watch, &post->view);
    return post->view && shares_has_waiting(&pool->shares, post->view, &post->survey);
}

static void announce(void *context, uint32_t index, enum seat_state state)
{
    const struct pool *pool = context;
    board_announce(pool->board, index, state);
}

/* The first flows get the bells. The others' clients fall back on the doorbell. */
static uint32_t rest(void *context, const struct worker *worker,
                     struct bell bells[static SCHEDULER_MAX_BELLS])
{
    struct post *post = post_of(context, worker);
    const struct watch_view *view = post->view;
    uint32_t count = 0;
    for (uint32_t i = 0; view && i < view->count && count < SCHEDULER_MAX_BELLS; i++) {
        const struct channel *channel = view->flows[i]->account->channel;
        if (channel) {
            const _Atomic uint32_t *word = &channel->bells[worker->seat];
            bells[count++] = (struct bell){ word, atomic_load(word) };
        }
    }
    post_rest(post);
    return count;
}

#define SEATS_SIZE (MAX_SEATS * sizeof(struct pool_seat))
#define POSTS_SIZE ((MAX_SEATS + SCHEDULER_MAX_SPARES) * sizeof(struct post))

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
    pool->patrol_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    pool->board_fd = pool->patrol_fd < 0 ? fail_errno(error, "cannot create a timer: %m")
                                         : board_new(&pool->board, error);
    if (pool->board_fd < 0)
        return pool->board_fd;
    pool->board->seat_count = seat_count;
    pool->board->spin_ns = options->spin_ns;
    board_place(pool->board, NULL);
    pool->seats = map_zeros(SEATS_SIZE);
    pool->posts = map_zeros(POSTS_SIZE);
    if (!pool->seats || !pool->posts)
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
    for (uint32_t i = 0; i < pool->post_count; i++)
        free(pool->posts[i].guard.signal_stack);
    if (pool->seats)
        munmap(pool->seats, SEATS_SIZE);
    if (pool->posts)
        munmap(pool->posts, POSTS_SIZE);
    board_free(pool->board);
    closep(&pool->board_fd);
    closep(&pool->patrol_fd);
    pool->seat_count = 0;
}

uint32_t pool_resize(struct pool *pool, uint32_t seat_count)
{
    pool->board->seat_count = pool->seat_count = seat_count;
    seat_count = scheduler_resize(pool->scheduler, seat_count);
    pool->board->seat_count = pool->seat_count = seat_count;
    pool_call_patrol(pool); /* Workers on closed seats may be deep in forks. */
    return seat_count;
}

int pool_place(struct pool *pool, const struct seat_place *places)
{
    const int r = scheduler_place(pool->scheduler, places);
    board_place(pool->board, r == 0 && places[0].cpu >= 0 ? places : NULL);
    return r;
}

void pool_set_spin(struct pool *pool, uint32_t spin_ns)
{
    pool->board->spin_ns = spin_ns;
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
        pool_call_patrol(pool);
    return r;
}

int pool_answer_doorbell(struct pool *pool, struct flow *flow, uint32_t seat)
{
    /* Under the lock, in case the flow is just being dropped. */
    const bool is_new = !atomic_load(&flow->is_watched);
    const int r = watch_add(&pool->watch, flow);
    if ((is_new || flow->rank == RANK_URGENT) && pool_is_shared(pool))
        pool_call_patrol(pool);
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
        pool_call_patrol(pool);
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
