/* The scheduler, alone. No wait here has a time-out, so a lost wake-up is a hang. */
#include <pthread.h>
#include <semaphore.h>

#include "common/sched/scheduler.h"
#include "tests/support/test.h"

#define SEATS      4
#define MANY_SEATS 130 /* More than a producer looks at, in three words of sleepers. */

/* A task source that has room for one task. */
static _Atomic(struct task *) offered;
static _Atomic uint32_t announced[MANY_SEATS];

static sem_t done;
static pthread_barrier_t all_seats;
static _Atomic uint64_t leaves;

static struct task *take(void *context, struct worker *worker)
{
    (void)context, (void)worker;
    return offered ? atomic_exchange(&offered, NULL) : NULL;
}

static bool has_work(void *context, struct worker *worker)
{
    (void)context, (void)worker;
    return offered;
}

static void announce(void *context, uint32_t seat, enum seat_state state)
{
    (void)context;
    announced[seat] = state;
}

static uint32_t release(void *context, struct worker *worker,
                        struct wake_word wake_words[static MAX_WAKE_WORDS])
{
    (void)context, (void)worker, (void)wake_words;
    return 0;
}

static struct scheduler *start(uint32_t seats, uint32_t spin_ns)
{
    struct scheduler *scheduler = NULL;
    sem_init(&done, 0, 0);
    CHECK_EQ(scheduler_new(
                 &(struct scheduler_options){
                     .seat_count = seats, .spin_ns = spin_ns, .stack_size = 1 << 20 },
                 &(struct task_source){ NULL, take, has_work, announce, release }, &scheduler),
             0);
    return scheduler;
}

static void submit(struct scheduler *scheduler, struct task *task)
{
    offered = task;
    scheduler_notify(scheduler);
}

static struct seat_report report(const struct scheduler *scheduler, uint32_t seat)
{
    struct seat_report out;
    scheduler_report(scheduler, seat, &out);
    return out;
}

static void post(struct task *task, struct worker *worker)
{
    (void)task, (void)worker;
    sem_post(&done);
}

TEST(no_wake_up_is_lost_without_spinning)
{
    for (uint32_t seats = 1; seats <= SEATS; seats *= 2) {
        struct scheduler *scheduler = start(seats, 0);
        uint64_t seed = seats;
        for (int i = 0; i < (test_is_quick() ? 3000 : 20000); i++) {
            struct task task = { .run = post };
            submit(scheduler, &task);
            /* Spinning here lets the next task meet the worker on its way to sleep. */
            if (test_random(&seed, 2) || (sched_yield(), sem_trywait(&done)))
                sem_wait(&done);
            for (const uint64_t until = now_ns() + test_random(&seed, 2000); now_ns() < until;)
                continue;
        }
        CHECK(report(scheduler, 0).sleeps > 0);
        scheduler_free(scheduler);
    }
}

static void meet(struct task *task, struct worker *worker)
{
    pthread_barrier_wait(&all_seats);
    post(task, worker);
}

static uint32_t meeting_size;

static void push_and_meet(struct task *tasks, struct worker *worker)
{
    for (uint32_t i = 1; i < meeting_size; i++)
        worker_push(worker, &tasks[i], SCHEDULER_ANY_SEAT);
    meet(tasks, worker);
}

/* The pusher blocks, so each task needs a seat to be woken for it, and to steal it. */
static void hold_meetings(uint32_t seats, uint32_t spin_ns, uint64_t rounds)
{
    struct scheduler *scheduler = start(meeting_size = seats, spin_ns);
    pthread_barrier_init(&all_seats, NULL, seats);
    for (uint64_t round = 0; round < rounds; round++) {
        struct task tasks[MANY_SEATS];
        for (uint32_t i = 0; i < seats; i++)
            tasks[i].run = i ? meet : push_and_meet;
        submit(scheduler, tasks);
        for (uint32_t i = 0; i < seats; i++)
            sem_wait(&done);
    }
    uint64_t steals = 0;
    for (uint32_t seat = 0; seat < seats; seat++)
        steals += report(scheduler, seat).steals;
    CHECK_EQ(steals, rounds * (seats - 1));
    scheduler_free(scheduler);
    pthread_barrier_destroy(&all_seats);
}

TEST(every_sleeper_is_woken_for_a_task_that_needs_it)
{
    const uint64_t rounds = test_is_quick() ? 300 : 3000;
    hold_meetings(SEATS, 0, rounds);
    hold_meetings(MANY_SEATS, 0, rounds / 30);
    hold_meetings(MANY_SEATS, 20 * MICROSECOND, rounds / 30);
}

#define TREE_LEAVES ((size_t)65536)
static struct task tree[2 * TREE_LEAVES];

static void branch(struct task *task, struct worker *worker)
{
    const size_t index = (size_t)(task - tree);
    leaves += index >= TREE_LEAVES;
    for (size_t child = 2 * index; index < TREE_LEAVES && child < 2 * index + 2; child++) {
        tree[child].run = branch;
        worker_push(worker, &tree[child], SCHEDULER_ANY_SEAT);
    }
}

TEST(stopping_runs_what_is_left)
{
    struct scheduler *scheduler = start(SEATS, 1000);
    tree[1].run = branch;
    submit(scheduler, &tree[1]);
    scheduler_free(scheduler);
    CHECK_EQ(leaves, TREE_LEAVES);
}

TEST(spinning_ends_in_sleep)
{
    struct scheduler *scheduler = start(SEATS, 2 * MILLISECOND);
    for (uint32_t seat = 0; seat < SEATS; seat++)
        CHECK_SOON(report(scheduler, seat).state == SEAT_ASLEEP && announced[seat] == SEAT_ASLEEP);
    scheduler_free(scheduler);
}

static struct task *take_own(void *context, struct worker *worker)
{
    return atomic_exchange((_Atomic(struct task *) *)context + worker->seat, NULL);
}

static bool has_own(void *context, struct worker *worker)
{
    return ((_Atomic(struct task *) *)context)[worker->seat];
}

static struct task loot[SEATS];
static _Atomic int first_victim;

static void be_stolen(struct task *task, struct worker *worker)
{
    atomic_compare_exchange_strong(&first_victim, &(int){ -1 }, (int)(task - loot));
    post(task, worker);
}

/* All but seat 0 push a task, and stay busy while that steals them. */
static void fill_up(struct task *task, struct worker *worker)
{
    (void)task;
    pthread_barrier_wait(&all_seats);
    loot[worker->seat].run = be_stolen;
    if (worker->seat)
        worker_push(worker, &loot[worker->seat], SCHEDULER_ANY_SEAT);
    pthread_barrier_wait(&all_seats);
    while (worker->seat && first_victim < 0)
        sched_yield();
}

TEST(a_thief_tries_its_near_seats_first)
{
    for (uint32_t round = 0; round < 30; round++) {
        _Atomic(struct task *) own[SEATS] = { NULL };
        struct scheduler *scheduler = NULL;
        sem_init(&done, 0, 0);
        pthread_barrier_init(&all_seats, NULL, SEATS);
        first_victim = -1;
        CHECK_EQ(scheduler_new(&(struct scheduler_options){ .seat_count = SEATS,
                                                            .spin_ns = 0,
                                                            .stack_size = 1 << 20 },
                               &(struct task_source){ own, take_own, has_own, announce, release },
                               &scheduler),
                 0);
        const uint32_t near = 1 + round % (SEATS - 1);
        const struct seat_place places[SEATS] = {
            { -1, 1, { near } }, { .cpu = -1 }, { .cpu = -1 }, { .cpu = -1 }
        };
        CHECK_EQ(scheduler_place(scheduler, places), 0);
        struct task task = { .run = fill_up };
        for (uint32_t seat = 0; seat < SEATS; seat++) {
            own[seat] = &task;
            scheduler_wake(scheduler, seat);
        }
        for (int i = 1; i < SEATS; i++)
            sem_wait(&done);
        scheduler_free(scheduler);
        CHECK_EQ(first_victim, near);
    }
}

TEST(no_wake_up_is_lost_to_a_seat_that_closes)
{
    struct scheduler *scheduler = start(SEATS, 0);
    uint64_t seed = 1;
    for (int i = 0; i < (test_is_quick() ? 2000 : 20000); i++) {
        struct task task = { .run = post };
        const uint32_t seats = 1 + (uint32_t)test_random(&seed, SEATS);
        if (i % 2)
            submit(scheduler, &task);
        CHECK_EQ(scheduler_resize(scheduler, seats), seats);
        if (i % 2 == 0)
            submit(scheduler, &task);
        sem_wait(&done);
    }
    scheduler_free(scheduler);
}
