/* A worker's main loop, its search for the next task, and the calls that a running task makes. */
#include <errno.h>
#include <sched.h>

#include "common/sched/internal.h"

/*
 * How many random victims a worker tries between two looks at the task source. The limit lets a
 * large pool notice new work as fast as a small one.
 */
#define STEALS_PER_ROUND 4

/* After this many pushes, a worker reconsiders how many tasks its deque needs for FILL_ENOUGH. */
#define PUSHES_PER_REVIEW 64

/* A yield this long went to a thread that had work of its own to do. */
#define LONG_YIELD_NS  500000
#define YIELD_PAUSE_NS 250000000 /* The longest that a worker then goes without yielding. */

static void update_fill(struct thread *thread)
{
    const int64_t depth = deque_depth(&thread->deque);
    const uint32_t enough = atomic_load_explicit(&thread->enough_depth, memory_order_relaxed);
    const enum deque_fill fill = depth < enough                              ? FILL_LOW
                                 : depth < 2 * thread->scheduler->seat_count ? FILL_ENOUGH
                                                                             : FILL_AMPLE;
    /* Read before writing, so that the cache line stays shared while nothing changes. */
    if (atomic_load_explicit(&thread->worker.fill, memory_order_relaxed) != fill)
        atomic_store_explicit(&thread->worker.fill, fill, memory_order_relaxed);
}

/*
 * A fork that is pushed costs far more than a call, and a steal costs far more than that. A bushy
 * tree is seldom stolen from, so two tasks on offer are enough. In a deep and narrow one, thieves
 * need the older tasks too, or they get only small ones and soon come back. So the depth follows
 * the steals, and settles where about one push in PUSHES_PER_REVIEW is stolen.
 */
static void review_depth(struct thread *thread)
{
    const int64_t taken = deque_count_taken(&thread->deque), steals = taken - thread->taken_before;
    const uint32_t depth = atomic_load_explicit(&thread->enough_depth, memory_order_relaxed);
    thread->taken_before = taken;
    if (steals > 1 ? depth < MOST_ENOUGH_DEPTH : !steals && depth > LEAST_ENOUGH_DEPTH)
        atomic_store_explicit(&thread->enough_depth, steals ? depth + 1 : depth - 1,
                              memory_order_relaxed);
}

static struct task *steal_from(struct thread *thread, struct thread *victim,
                               const _Atomic uint32_t *word, uint32_t value)
{
    struct task *task = deque_steal(&victim->deque, word, value);
    /*
     * Update after a failed steal too, or a fill that a race left too high would keep the victim
     * from pushing.
     */
    if (atomic_load_explicit(&victim->worker.fill, memory_order_relaxed))
        update_fill(victim);
    if (task)
        atomic_fetch_add_explicit(&seat_of(thread)->steals, 1, memory_order_relaxed);
    return task;
}

static struct task *steal_nearby(struct thread *thread)
{
    const struct seat *seat = seat_of(thread), *seats = thread->scheduler->seats;
    const uint32_t count = atomic_load_explicit(&seat->near_count, memory_order_relaxed);
    struct task *task = NULL;
    for (uint32_t i = 0; i < count && !task; i++) {
        struct thread *victim =
            atomic_load(&seats[atomic_load_explicit(&seat->near[i], memory_order_relaxed)].holder);
        task = victim && victim != thread ? steal_from(thread, victim, NULL, 0) : NULL;
    }
    return task;
}

/* Tries to steal from a few threads, starting at a random one. */
static struct task *steal(struct thread *thread)
{
    const struct scheduler *scheduler = thread->scheduler;
    const uint32_t count = atomic_load(&scheduler->thread_count);
    thread->random = thread->random * 1664525 + 1013904223;
    uint32_t index = (uint32_t)((uint64_t)thread->random * count >> 32);
    for (uint32_t i = 0; i < count && i < STEALS_PER_ROUND; i++) {
        struct thread *victim = next_victim(scheduler, index);
        if (!victim)
            victim = next_victim(scheduler, 0); /* This thread itself is always listed. */
        struct task *task = victim == thread ? NULL : steal_from(thread, victim, NULL, 0);
        if (task)
            return task;
        index = victim->worker.index + 1;
    }
    return NULL;
}

/* New work comes before stealing: a job that has no worker yet needs one most. */
static struct task *find_task(struct thread *thread)
{
    if (!may_take_tasks(thread))
        return NULL;
    const struct task_source *source = &thread->scheduler->source;
    struct task *task = source->take(source->context, &thread->worker);
    if (!task)
        task = steal_nearby(thread);
    return task ? task : steal(thread);
}

static struct task *spin(struct thread *thread)
{
    const struct seat *seat = seat_of(thread);
    const uint64_t start = now_ns();
    do {
        struct task *task = find_task(thread);
        if (task)
            return task;
    } while (!atomic_load_explicit(&seat->stop_spinning, memory_order_relaxed) &&
             !must_step_down(thread) && may_take_tasks(thread) &&
             now_ns() - start <
                 atomic_load_explicit(&thread->scheduler->spin_ns, memory_order_relaxed));
    return NULL;
}

/*
 * Spins and sleeps until it finds a task. Returns NULL if the thread must step down, or if the
 * scheduler is stopping and has no work left.
 */
static struct task *search(struct thread *thread)
{
    struct seat *seat = seat_of(thread);
    struct task *task;
    sleep_begin_search(thread);
    while (!(task = spin(thread)) && !must_step_down(thread)) {
        if (atomic_load(&thread->scheduler->stopping)) {
            task = find_task(thread);
            break;
        }
        sleep_until_woken(thread);
        atomic_store_explicit(&seat->stop_spinning, false, memory_order_relaxed);
    }
    sleep_end_search(thread);
    return task;
}

static void run(struct thread *thread, struct task *task)
{
    atomic_store_explicit(&seat_of(thread)->stop_spinning, false, memory_order_relaxed);
    for (; task; task = worker_pop(&thread->worker))
        task->run(task, &thread->worker);
}

void *worker_main(void *argument)
{
    struct thread *thread = argument;
    for (bool is_holder = seating_await_seat(thread); is_holder;) {
        struct task *task = find_task(thread);
        if (!task)
            task = search(thread);
        if (task)
            run(thread, task);
        else if (!must_step_down(thread) && atomic_load(&thread->scheduler->stopping))
            break;
        is_holder = seating_after_task(thread);
    }
    source_release(thread);
    return NULL;
}

void worker_arrive(struct worker *worker, uint32_t home)
{
    struct thread *thread = thread_of(worker);
    thread->home = home;
    if (home != SCHEDULER_ANY_SEAT && worker->seat != home && !worker_is_seated(worker))
        worker->seat = home;
}

/*
 * Setting the worker's bit in `victims` for each job would cost a short job too much. So the bit
 * stays set, unless there are so many threads that thieves would waste their tries on it.
 */
void worker_depart(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    const struct scheduler *scheduler = thread->scheduler;
    if (worker_is_seated(worker))
        worker_leave_seat(worker, NULL, NULL);
    else if (worker->index >= scheduler->seat_count + STEALS_PER_ROUND && thread->is_victim &&
             deque_is_empty(&thread->deque))
        seating_list_as_victim(thread, false);
    thread->home = SCHEDULER_ANY_SEAT;
    if (!deque_is_empty(&thread->deque))
        atomic_store(&thread->skipped, SCHEDULER_ANY_SEAT);
    if (sleep_has_work(thread))
        sleep_hand_on(thread, true);
}

bool worker_deque_is_empty(const struct worker *worker)
{
    return deque_is_empty(&thread_of(worker)->deque);
}

int worker_push(struct worker *worker, struct task *task, uint32_t skipped)
{
    struct thread *thread = thread_of(worker);
    if (!thread->is_victim) /* The thread left its seat with an empty deque. */
        seating_list_as_victim(thread, true);
    if (skipped == SCHEDULER_ANY_SEAT)
        skipped = thread->home;
    atomic_store_explicit(&thread->skipped, skipped, memory_order_relaxed);
    if (deque_push(&thread->deque, task) < 0) /* P1 */
        return -ENOMEM;
    if (++thread->pushes % PUSHES_PER_REVIEW == 0)
        review_depth(thread);
    update_fill(thread);
    sleep_notify(thread, skipped);
    return 0;
}

struct task *worker_pop(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    struct task *task = deque_pop(&thread->deque);
    update_fill(thread);
    return task;
}

struct task *worker_take_oldest(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    struct task *task = deque_steal(&thread->deque, NULL, 0);
    update_fill(thread);
    return task;
}

struct task *worker_steal_while(struct worker *worker, struct worker *victim,
                                const _Atomic uint32_t *word, uint32_t value)
{
    return steal_from(thread_of(worker), thread_of(victim), word, value);
}

/*
 * Beside a busy thread, each yield would give up a whole time slice. So after one long yield, the
 * worker makes no more for a while.
 */
void worker_yield_cpu(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    const uint64_t start = now_ns();
    if (start < thread->may_yield_ns)
        return;
    sched_yield();
    const uint64_t took = now_ns() - start;
    if (took > LONG_YIELD_NS)
        thread->may_yield_ns =
            start + took + (took < YIELD_PAUSE_NS / 32 ? 32 * took : YIELD_PAUSE_NS);
}
