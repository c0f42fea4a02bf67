/* The runtime on a host of its own, with no daemon and no library. */
#include "tests/support/small_host.h"
#include "tests/support/test.h"

static struct small_host host;

static void start_host(uint32_t seats, bool always_yields)
{
    host = (struct small_host){ .always_yields = always_yields };
    small_host_start(&host, seats, 20 * MICROSECOND);
}

static void free_job(void *job)
{
    job_deinit(job);
    free(job);
}

/* Returns a job that lasts until the test ends. */
static struct small_job *job_of(const struct routine *routine, struct job_spec spec)
{
    struct small_job *job = calloc(1, sizeof *job);
    CHECK(job);
    small_job_init(job, &host, routine, &spec, NULL);
    test_defer(free_job, job);
    return job;
}

static const struct job_outcome *run(struct small_job *job)
{
    small_job_submit(job, NULL, 0);
    return small_job_wait(job);
}

static uint64_t number_in(const struct job_outcome *outcome)
{
    CHECK_EQ(outcome->status, 0);
    return *(const uint64_t *)outcome->result.data;
}

#define TASK(function)                                                                             \
    (&(const struct routine){                                                                      \
        .entry = { .name = #function, .task = (function), .result_size = 8 }, .kind = KIND_TASK })

/* The function x -> a * x + b. Composing these is associative, and not commutative. */
struct affine {
    uint64_t b, a;
};

static void affine_init(const ws_task *task, void *accumulator)
{
    (void)task;
    ((struct affine *)accumulator)->a = 1;
}

static void affine_then(const ws_task *task, void *left, const void *right)
{
    (void)task;
    struct affine *first = left;
    const struct affine *second = right;
    *first = (struct affine){ second->a * first->b + second->b, second->a * first->a };
}

static _Atomic uint64_t chunks, running, most_running;

static int compose(ws_task *task, int64_t begin, int64_t end)
{
    const uint64_t now = ++running;
    for (uint64_t most = most_running; most < now;)
        atomic_compare_exchange_weak(&most_running, &most, now);
    chunks++;
    for (int64_t i = begin; i < end; i++)
        affine_then(task, ws_result(task), &(struct affine){ (uint64_t)i, 2 * (uint64_t)i + 3 });
    running--;
    return 0;
}

static uint64_t composed(int64_t end)
{
    uint64_t x = 0;
    for (uint64_t i = 0; i < (uint64_t)end; i++)
        x = (2 * i + 3) * x + i;
    return x;
}

static const struct routine composing = {
    .entry = { .name = "compose",
               .loop = compose,
               .result_size = sizeof(struct affine),
               .combine = affine_then,
               .init = affine_init },
    .kind = KIND_LOOP,
    .reduces = true,
};

TEST(loops_reduce_in_index_order_however_they_split_and_yield)
{
    uint64_t seed = 1;
    for (uint32_t shape = 0; shape < 6; shape++) {
        start_host(1U << shape / 2, shape % 2);
        for (int round = 0; round < 60; round++) {
            const struct job_spec spec = { .end = (int64_t)test_random(&seed, 1U << round % 21),
                                           .flags = round % 5 ? 0 : JOB_DETERMINISTIC,
                                           .max_workers = test_random(&seed, 3) };
            struct small_job *job = job_of(&composing, spec);
            chunks = most_running = 0;
            CHECK_EQ(number_in(run(job)), composed(spec.end));
            CHECK_EQ(job->base.done, spec.end);
            CHECK_EQ(job->charged, chunks);
            CHECK(!spec.max_workers || most_running <= spec.max_workers);
        }
        CHECK(!host.always_yields || host.yields > 100);
        small_host_stop(&host);
    }
}

static int stop_at_a_thousand(ws_task *task, int64_t begin, int64_t end)
{
    (void)task;
    chunks += (uint64_t)(end - begin);
    return begin <= 1000 && 1000 < end ? 5 : 0;
}

TEST(a_callbacks_value_or_the_host_ends_a_loop_early)
{
    static const struct routine routine = { .entry = { .name = "f", .loop = stop_at_a_thousand } };
    start_host(1, false);
    chunks = 0;
    const struct job_outcome *outcome = run(job_of(&routine, (struct job_spec){ .end = 1 << 30 }));
    CHECK(chunks < 1 << 20); /* This counts indices here. */
    CHECK_EQ(outcome->status, 5);
    CHECK_HAS(outcome->message, "callback 'f' returned 5");

    struct small_job *job = job_of(&composing, (struct job_spec){ .end = 1 << 30 });
    job->base.span = span_between(0, INT64_C(1) << 46, 1, SPAN_MAX_UNITS);
    chunks = 0;
    small_job_submit(job, NULL, 0);
    CHECK_SOON(chunks > 10);
    job->cancel_with = -ECANCELED;
    CHECK_EQ(small_job_wait(job)->status, -ECANCELED);
    small_host_stop(&host);
}

static int fail_if_large(ws_task *task, int64_t begin, int64_t end, void *unused)
{
    (void)task, (void)unused;
    return end - begin > 1000 / 16 + 1;
}

static int nest_a_thousand(ws_task *task)
{
    return ws_for(task, 0, 1000, 1, fail_if_large, NULL);
}

TEST(no_chunk_of_a_nested_loop_can_hold_most_of_a_slow_stretch)
{
    start_host(2, false);
    for (int round = 0; round < 20; round++)
        CHECK_EQ(run(job_of(TASK(nest_a_thousand), (struct job_spec){ 0 }))->status, 0);
    small_host_stop(&host);
}

/* NOLINTNEXTLINE(misc-no-recursion): it is a tree. */
static int fib(ws_task *task, void *argument)
{
    const int n = *(const int *)argument;
    if (n < 2)
        return n;
    ws_child child;
    int smaller = n - 2;
    ws_fork(task, &child, fib, &smaller);
    const int larger = fib(task, &(int){ n - 1 });
    return larger + ws_join(task, &child);
}

static int fib_of_24(ws_task *task)
{
    *(uint64_t *)ws_result(task) = (uint64_t)fib(task, &(int){ 24 });
    return 0;
}

TEST(fork_trees_add_up_at_any_limit_and_with_no_worker)
{
    start_host(4, false);
    for (uint64_t round = 0; round < 40; round++)
        CHECK_EQ(
            number_in(run(job_of(TASK(fib_of_24), (struct job_spec){ .max_workers = round % 4 }))),
            46368);
    struct small_job *alone = job_of(TASK(fib_of_24), (struct job_spec){ 0 });
    job_start(&alone->base.start, NULL);
    CHECK_EQ(number_in(small_job_wait(alone)), 46368);
    small_host_stop(&host);
}

/* Three calls, each the child of the one before. Each notes its thread as it begins. */
static struct {
    _Atomic pid_t threads[3];
} family;

static int grandchild(ws_task *task, void *unused)
{
    (void)task, (void)unused;
    family.threads[2] = gettid();
    return 30;
}

/*
 * It holds its seat until the grandchild has run, and then until its parent has given up its own.
 */
static int stolen_child(ws_task *task, void *unused)
{
    (void)unused;
    ws_child child;
    ws_fork(task, &child, grandchild, NULL);
    family.threads[1] = gettid();
    while (!family.threads[2] || !host.blocks)
        sched_yield();
    return 10 + ws_join(task, &child);
}

static int parent(ws_task *task)
{
    ws_child child;
    family.threads[0] = gettid();
    ws_fork(task, &child, stolen_child, NULL);
    while (!family.threads[1])
        sched_yield();
    *(uint64_t *)ws_result(task) = 2 + (uint64_t)ws_join(task, &child);
    return 0;
}

TEST(a_joiner_runs_its_thiefs_forks_and_then_sleeps_off_its_seat)
{
    for (int round = 0; round < 50; round++) {
        start_host(2, false);
        family.threads[1] = family.threads[2] = 0;
        struct small_job *job = job_of(TASK(parent), (struct job_spec){ 0 });
        CHECK_EQ(number_in(run(job)), 42);
        CHECK(family.threads[1] != family.threads[0] && family.threads[2] == family.threads[0]);
        CHECK_EQ(job->charged, 3);
        small_host_stop(&host);
    }
}

/* A host that lets only the parent into the job, and may refuse a thief only once that sleeps. */
static struct {
    bool waits_for_joiner;
    _Atomic unsigned asked;
} refusing;

static bool refuse_thieves(void *job, struct worker *worker)
{
    (void)job, (void)worker;
    if (refusing.asked++ == 0)
        return true;
    while (refusing.waits_for_joiner && !host.blocks)
        sched_yield();
    return false;
}

static int parent_of_refused(ws_task *task)
{
    ws_child child;
    family.threads[0] = gettid();
    ws_fork(task, &child, grandchild, NULL);
    while (refusing.asked < (refusing.waits_for_joiner ? 2 : 3))
        sched_yield();
    *(uint64_t *)ws_result(task) = 12 + (uint64_t)ws_join(task, &child);
    return 0;
}

/* The parent may hold a lock for which every seat's holder waits, so nobody else need ever come. */
TEST(a_joiner_runs_a_child_whose_thief_the_host_has_refused)
{
    for (int round = 0; round < 50; round++) {
        start_host(2, false);
        refusing.waits_for_joiner = round % 2;
        refusing.asked = 0;
        family.threads[2] = 0;
        struct small_job *job = job_of(TASK(parent_of_refused), (struct job_spec){ 0 });
        struct host calls = *job->base.host;
        calls.try_to_enter = refuse_thieves;
        job->base.host = &calls;
        CHECK_EQ(number_in(run(job)), 42);
        CHECK_EQ(family.threads[2], family.threads[0]);
        small_host_stop(&host);
    }
}

static int count_down(ws_task *task, void *argument)
{
    const int depth = *(const int *)argument - 1;
    __atomic_fetch_add((uint64_t *)ws_result(task), 1, __ATOMIC_RELAXED);
    for (int i = 0; depth && i < 2; i++)
        ws_spawn(task, count_down, &depth, sizeof depth);
    return 0;
}

static int spawn_tree(ws_task *task)
{
    return count_down(task, &(int){ 15 });
}

TEST(a_job_ends_with_its_last_follow_up)
{
    for (uint32_t shape = 0; shape < 6; shape++) {
        start_host(1U << shape / 2, shape % 2);
        for (uint64_t limit = 0; limit < 3; limit++) {
            struct small_job *job =
                job_of(TASK(spawn_tree), (struct job_spec){ .max_workers = limit });
            CHECK_EQ(number_in(run(job)), (1 << 15) - 1);
            CHECK_EQ(job->follow_ups, 0);
        }
        small_host_stop(&host);
    }
}

static _Atomic int follow_ups_run;

static int count_follow_up(ws_task *task, void *unused)
{
    (void)task, (void)unused;
    follow_ups_run++;
    return 0;
}

/* On a single seat there is no thief to share with, so all stay in the strand's own queue. */
static int spawn_and_await(ws_task *task)
{
    for (int i = 0; i < 100; i++)
        ws_spawn(task, count_follow_up, NULL, 0);
    chunks = 1;
    while (follow_ups_run < 100)
        sched_yield();
    return 0;
}

TEST(follow_ups_are_rescued_from_behind_a_callback_that_waits_for_them)
{
    start_host(1, false);
    struct small_job *job = job_of(TASK(spawn_and_await), (struct job_spec){ 0 });
    chunks = 0;
    small_job_submit(job, NULL, 0);
    CHECK_SOON(chunks);
    small_host_rescue(&host); /* The first look only notes that the strand has follow-ups. */
    CHECK(!task_queue_has_task(&host.queue));
    small_host_rescue(&host);
    CHECK(task_queue_has_task(&host.queue));
    scheduler_resize(host.scheduler, 2);
    CHECK_EQ(small_job_wait(job)->status, 0);
    small_host_stop(&host);
}

static int add_inputs(ws_task *task)
{
    uint64_t *sum = ws_result(task);
    *sum = 1;
    for (size_t i = 0; i < ws_input_count(task); i++)
        *sum += *(const uint64_t *)ws_input(task, i).data;
    return 0;
}

static int fail_with_9(ws_task *task)
{
    (void)task;
    return 9;
}

TEST(jobs_get_the_results_of_those_before_them_or_their_failure)
{
    start_host(4, false);
    const struct routine *adding = TASK(add_inputs);
    struct small_job *jobs[40];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = job_of(adding, (struct job_spec){ 0 });
    for (size_t i = COUNT_OF(jobs); i-- > 0;) /* Each comes after the two before it. */
        small_job_submit(jobs[i], i < 2 ? NULL : &jobs[i - 2], i < 2 ? 0 : 2);
    CHECK_EQ(number_in(small_job_wait(jobs[39])), 2 * 102334155 - 1); /* That is fib(40). */

    struct small_job *after[] = { jobs[39], job_of(TASK(fail_with_9), (struct job_spec){ 0 }) };
    struct small_job *last = job_of(adding, (struct job_spec){ 0 });
    small_job_submit(last, after, 2);
    small_job_submit(after[1], NULL, 0);
    const struct job_outcome *outcome = small_job_wait(last);
    CHECK_EQ(outcome->status, 9);
    CHECK_HAS(outcome->message, "'fail_with_9' returned 9");
    small_host_stop(&host);
}

static int compose_items(ws_task *task)
{
    for (ws_range item; ws_next(task, &item);)
        compose(task, *(const int64_t *)item.data, ws_item_index(task) + 1);
    return 0;
}

TEST(a_streams_batches_reduce_in_order_whichever_runs_first)
{
    struct routine each = composing;
    each.kind = KIND_EACH;
    each.entry.each = compose_items;
    start_host(4, false);
    struct small_job *stream = job_of(&each, (struct job_spec){ 0 });
    static uint64_t items[100][2];
    static ws_range ranges[10][2];
    for (uint64_t i = 0; i < COUNT_OF(items); i++)
        items[i][0] = sizeof i, items[i][1] = i;
    for (int64_t i = COUNT_OF(ranges); i-- > 0;) {
        const struct job_spec spec = { .begin = 10 * i, .end = 10 * i + 10, .stream = 1 };
        struct small_job *batch = job_of(routine_without_callback(&spec), spec);
        ranges[i][0] = (ws_range){ items[10 * i], 10 * sizeof *items, 0 };
        batch->base.view.ranges = ranges[i];
        job_join_stream(&batch->base, &stream->base);
        small_job_submit(batch, NULL, 0);
    }
    CHECK_EQ(number_in(run(stream)), composed(100));
    CHECK_EQ(stream->base.done, 100);
    small_host_stop(&host);
}
