#include "daemon/workers/worker_state.h"

#include <sys/mman.h>

#include "daemon/faults/module_env.h"
#include "daemon/jobs/job.h"

#define SWAP_NS (4 * PATROL_NS)

/* A swap needs a spare. The last one's may only be waiting for a CPU, so none is started sooner. */
#define NEW_SPARE_NS (100 * SWAP_NS)

/* Less work than this cannot touch much memory. */
#define NOTABLE_WORK_NS (UINT64_C(1) << 23)

/* A worker that is in no job uses less of its stack than this. */
#define IDLE_STACK_SIZE (256 << 10)

/* Needs the post's lock. */
static void measure_stack(struct post *post)
{
    const char *end = post->guard.stack;
    const size_t depth = end ? (size_t)((char *)__builtin_frame_address(0) - end) : 0;
    post->deep_stack_size = depth - MIN(depth, IDLE_STACK_SIZE);
}

void post_enter(struct post *post, struct job *job, struct worker *worker, uint64_t now)
{
    if (post->depth++)
        return;
    const bool is_first = !post->worker;
    if (is_first) {
        post->worker = worker;
        guard_init_worker(&post->guard);
    }
    pthread_mutex_lock(&post->lock);
    if (is_first)
        measure_stack(post);
    post->job = job;
    post->condemned_ns = 0;
    atomic_store_explicit(&post->seat, worker->seat, memory_order_relaxed);
    atomic_store_explicit(&post->metered_ns, now, memory_order_relaxed);
    /* A seat that has just been closed may have missed the patrol's round. */
    atomic_store_explicit(&post->attention, worker->seat >= post->pool->seat_count,
                          memory_order_relaxed);
    post->poked_ns = now;
    atomic_store_explicit(&post->guard.stop, STOP_NONE, memory_order_relaxed);
    pthread_mutex_unlock(&post->lock);
    surroundings_enter(job_owner(job)->routine->surroundings, worker);
    fault_contain(&post->guard);
}

void post_leave(struct post *post)
{
    if (--post->depth)
        return;
    fault_contain(NULL);
    surroundings_enter(NULL, NULL);
    pthread_mutex_lock(&post->lock);
    post->job = NULL;
    pthread_mutex_unlock(&post->lock);
}

uint64_t post_read_meter(struct post *post, uint64_t now)
{
    uint64_t since = atomic_load(&post->metered_ns);
    bool was_away;
    do {
        if (now <= since)
            return 0;
        /* Before the exchange, which fails if the worker has metered its return since. */
        was_away = atomic_load(&post->is_away);
    } while (!atomic_compare_exchange_weak(&post->metered_ns, &since, now));
    if (was_away)
        return 0;

    struct pool_seat *seat =
        &post->pool->seats[atomic_load_explicit(&post->seat, memory_order_relaxed)];
    const uint64_t before =
        atomic_fetch_add_explicit(&seat->cpu_ns, now - since, memory_order_relaxed);
    if (before / NOTABLE_WORK_NS != (before + now - since) / NOTABLE_WORK_NS &&
        !atomic_exchange(&post->pool->has_worked, true))
        pool_keep_patrolled(post->pool);
    if (trace_is_on(&seat->trace))
        trace_add(&seat->trace, job_owner(post->job), since, now);
    return now - since;
}

void post_meter(struct post *post, uint64_t now)
{
    job_charge(post->job, post_read_meter(post, now));
}

bool posts_visit(struct pool *pool, bool (*visit)(struct post *post, void *context), void *context)
{
    bool is_done = false;
    for (uint32_t i = 0; !is_done && i < atomic_load(&pool->post_count); i++) {
        struct post *post = &pool->posts[i];
        pthread_mutex_lock(&post->lock);
        is_done = post->job && visit(post, context);
        pthread_mutex_unlock(&post->lock);
    }
    return is_done;
}

static bool meter_now(struct post *post, void *unused)
{
    (void)unused;
    post_meter(post, now_ns());
    return false;
}

void posts_meter(struct pool *pool)
{
    posts_visit(pool, meter_now, NULL);
}

/* Other threads may still have pointers into the stack of one that has stopped for good. */
void posts_trim_stacks(struct pool *pool)
{
    for (uint32_t i = 0; i < atomic_load(&pool->post_count); i++) {
        struct post *post = &pool->posts[i];
        pthread_mutex_lock(&post->lock);
        if (!post->job && post->deep_stack_size && !atomic_load(&post->guard.fault))
            madvise(post->guard.stack, post->deep_stack_size, MADV_DONTNEED);
        pthread_mutex_unlock(&post->lock);
    }
}

static void note_leaving(void *context)
{
    struct post *post = context;
    atomic_store_explicit(&post->is_away, true, memory_order_relaxed);
}

/* One that has to keep its seat goes on paying for it. */
static bool leave_seat(struct post *post, void (*on_leaving)(void *))
{
    post_meter(post, now_ns());
    struct error ignored;
    post->has_left_seat =
        quota_charge(&post->job->account->quota, RESOURCE_THREADS, 1, &ignored) == 0;
    return post->has_left_seat && worker_leave_seat(post->worker, on_leaving, post);
}

static void note_return(struct post *post)
{
    post_meter(post, now_ns());
    if (post->has_left_seat)
        quota_add(&post->job->account->quota, RESOURCE_THREADS, -1);
    post->has_left_seat = false;
    atomic_store_explicit(&post->seat, post->worker->seat, memory_order_relaxed);
    atomic_store(&post->is_away, false);
    /* It and the seat's holder may both be deep in forks. Mostly one is done before the round. */
    if (worker_is_surplus(post->worker))
        pool_keep_patrolled(post->pool);
}

void post_go_away(struct post *post)
{
    if (post->away_depth++ == 0)
        leave_seat(post, note_leaving);
}

void post_come_back(struct post *post)
{
    if (--post->away_depth)
        return;
    if (post->has_left_seat)
        worker_return_to_seat(post->worker);
    note_return(post);
}

static void resume(struct task *task, struct worker *worker)
{
    worker_hand_seat_to(worker, CONTAINER_OF(task, struct post, resume)->worker);
}

static void queue_up(void *context)
{
    struct post *post = context;
    struct flow *flow = post->job->flow;
    note_leaving(post);
    post->resume.run = resume;
    flow_push(flow, &flow->paused, &post->resume);
    scheduler_notify(post->pool->scheduler);
    /* It may hold a lock that the seats' holders want, which only the patrol can undo. */
    if (!atomic_load(&post->pool->is_patrolled))
        pool_call_patrol(post->pool);
}

bool post_pause(struct post *post)
{
    if (post->away_depth)
        return false;
    const bool has_left = leave_seat(post, queue_up);
    if (has_left) {
        worker_await_seat(post->worker);
    } else if (post->has_left_seat) {
        worker_return_to_seat(post->worker);
    }
    note_return(post);
    if (!has_left) /* A swap that it has claimed is still owed. */
        atomic_store(&post->job->flow->swap_due_ns, 0);
    return has_left;
}

bool post_claim_swap(struct post *post, uint64_t now)
{
    struct flow *flow = post->job->flow;
    uint64_t due = atomic_load(&flow->swap_due_ns);
    return queue_has_task(&flow->paused) && now >= due &&
           (now - due >= NEW_SPARE_NS || scheduler_has_spare(post->pool->scheduler)) &&
           atomic_compare_exchange_strong(&flow->swap_due_ns, &due, now + SWAP_NS);
}

void post_end_straying(struct post *post)
{
    struct flow *flow =
        atomic_load(&post->stray_of) ? atomic_exchange(&post->stray_of, NULL) : NULL;
    if (!flow)
        return;
    atomic_fetch_sub(&flow->account->user->strays, 1);
    atomic_fetch_sub(&flow->strays, 1); /* Step P1, for work that this held back. */
    scheduler_notify(post->pool->scheduler);
    account_unref(flow->account);
}

void post_rest(struct post *post)
{
    watch_release(&post->pool->watch, &post->view);
    post->survey.has_begun = false;
    post_end_straying(post);
}
