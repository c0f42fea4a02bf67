/*
 * Seats that change hands, on the scheduler alone: waits, pauses, eviction and resizing. No wait
 * here has a time-out, so a seat that is lost is a hang.
 */
#include "tests/support/small_host.h"
#include "tests/support/test.h"

static struct small_host host;
static sem_t begun, go, done;

/* A task that notes its worker. The test may read that once the task has posted a semaphore. */
struct probe {
    struct task task, resume;
    struct worker *worker;
    bool was_surplus;
};

static void start(uint32_t seats)
{
    host = (struct small_host){ 0 };
    sem_init(&begun, 0, 0);
    sem_init(&go, 0, 0);
    sem_init(&done, 0, 0);
    small_host_start(&host, seats, 0);
}

static struct probe *note(struct task *task, struct worker *worker)
{
    struct probe *probe = CONTAINER_OF(task, struct probe, task);
    probe->worker = worker;
    return probe;
}

static void just_end(struct task *task, struct worker *worker)
{
    note(task, worker);
    sem_post(&done);
}

static void end_on_go(struct task *task, struct worker *worker)
{
    struct probe *probe = note(task, worker);
    sem_post(&begun);
    sem_wait(&go);
    probe->was_surplus = worker_is_surplus(worker);
    sem_post(&done);
}

static void submit(struct probe *probe, void (*run)(struct task *, struct worker *))
{
    *probe = (struct probe){ .task.run = run };
    small_host_submit(&host, &probe->task);
}

static _Atomic uint32_t running, most_running;

static void count_company(struct task *task, struct worker *worker)
{
    const uint32_t now = ++running;
    for (uint32_t most = most_running; most < now;)
        atomic_compare_exchange_weak(&most_running, &most, now);
    usleep(200);
    running--;
    just_end(task, worker);
}

/* Checks that `seats` tasks can run at once, and that no more than that do. */
static void check_seats(uint32_t seats)
{
    struct probe probes[64];
    for (uint32_t i = 0; i < seats; i++)
        submit(&probes[i], end_on_go);
    for (uint32_t i = 0; i < seats; i++)
        sem_wait(&begun);
    for (uint32_t i = 0; i < seats; i++)
        sem_post(&go);
    for (uint32_t i = 0; i < seats; i++)
        sem_wait(&done);

    most_running = 0;
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        submit(&probes[i], count_company);
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        sem_wait(&done);
    CHECK(most_running <= seats);
}

static sem_t wait_is_over;

static void wait_off_seat(struct task *task, struct worker *worker)
{
    struct probe *probe = note(task, worker);
    worker_leave_seat(worker, NULL, NULL);
    sem_wait(&wait_is_over);
    worker_return_to_seat(worker);
    probe->was_surplus = worker_is_surplus(worker);
    sem_post(&done);
}

TEST(a_waiting_worker_frees_its_seat_and_returns_without_waiting_for_it)
{
    start(1);
    sem_init(&wait_is_over, 0, 0);
    for (int round = 0; round < 200; round++) {
        struct probe waiter, holder;
        submit(&waiter, wait_off_seat);
        submit(&holder, end_on_go);
        sem_wait(&begun);
        sem_post(&wait_is_over);
        sem_wait(&done); /* This is the waiter, while the holder still has the seat. */
        sem_post(&go);
        sem_wait(&done);
        CHECK(waiter.was_surplus && waiter.worker != holder.worker);
        CHECK(waiter.worker->index < 8 && holder.worker->index < 8); /* Spares are reused. */
    }
    check_seats(1);
    small_host_stop(&host);
}

static struct worker *giver;

static void hand_over(struct task *task, struct worker *worker)
{
    giver = worker;
    worker_hand_seat_to(worker, CONTAINER_OF(task, struct probe, resume)->worker);
}

static void post_begun(void *unused)
{
    (void)unused;
    sem_post(&begun);
}

static void pause_once(struct task *task, struct worker *worker)
{
    struct probe *probe = note(task, worker);
    worker_leave_seat(worker, post_begun, NULL);
    worker_await_seat(worker, NO_DEADLINE);
    probe->was_surplus = worker_is_surplus(worker);
    sem_post(&done);
}

TEST(a_paused_worker_sleeps_until_it_is_handed_a_seat)
{
    start(1);
    for (int round = 0; round < 200; round++) {
        struct probe paused, other;
        submit(&paused, pause_once);
        sem_wait(&begun);
        submit(&other, just_end);
        sem_wait(&done);
        CHECK(other.worker && !worker_is_seated(paused.worker));
        paused.resume.run = hand_over;
        small_host_submit(&host, &paused.resume);
        sem_wait(&done);
        CHECK(!paused.was_surplus && giver != paused.worker);
    }
    check_seats(1);
    small_host_stop(&host);
}

static struct probe pushed;

static void push_and_stick(struct task *task, struct worker *worker)
{
    pushed = (struct probe){ .task.run = just_end };
    worker_push(worker, &pushed.task, SCHEDULER_ANY_SEAT);
    end_on_go(task, worker);
}

TEST(an_evicted_workers_seat_and_deque_go_to_another)
{
    start(1);
    for (int round = 0; round < 200; round++) {
        struct probe stuck, queued;
        submit(&stuck, push_and_stick);
        sem_wait(&begun);
        submit(&queued, just_end);
        CHECK(scheduler_evict(stuck.worker));
        CHECK(!scheduler_evict(stuck.worker));
        sem_wait(&done);
        sem_wait(&done);
        CHECK(pushed.worker == queued.worker && queued.worker != stuck.worker);
        sem_post(&go);
        sem_wait(&done);
        CHECK(stuck.was_surplus);
        CHECK_SOON(scheduler_has_spare(host.scheduler));
        CHECK(queued.worker->index < 2); /* The evicted worker is the next round's spare. */
    }
    check_seats(1);
    small_host_stop(&host);
}

TEST(closed_seats_finish_their_tasks_and_take_no_more)
{
    start(4);
    struct probe busy[4];
    for (size_t i = 0; i < COUNT_OF(busy); i++)
        submit(&busy[i], end_on_go);
    for (size_t i = 0; i < COUNT_OF(busy); i++)
        sem_wait(&begun);
    CHECK_EQ(scheduler_resize(host.scheduler, 1), 1);
    int surplus = 0;
    for (size_t i = 0; i < COUNT_OF(busy); i++)
        sem_post(&go);
    for (size_t i = 0; i < COUNT_OF(busy); i++)
        sem_wait(&done);
    for (size_t i = 0; i < COUNT_OF(busy); i++)
        surplus += busy[i].was_surplus;
    CHECK_EQ(surplus, 3);
    check_seats(1);
    small_host_stop(&host);
}

TEST(seats_that_close_and_reopen_under_their_workers_have_one_holder_each)
{
    start(SMALL_HOST_MAX_SEATS);
    uint64_t seed = 1;
    for (int round = 0; round < 30; round++) {
        scheduler_resize(host.scheduler, 1 + (uint32_t)test_random(&seed, SMALL_HOST_MAX_SEATS));
        CHECK_EQ(scheduler_resize(host.scheduler, SMALL_HOST_MAX_SEATS), SMALL_HOST_MAX_SEATS);
        check_seats(SMALL_HOST_MAX_SEATS);
    }
    small_host_stop(&host);
}
