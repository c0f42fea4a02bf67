/* ws_parallel_for: which indices run, in what chunks, and where. */
#include <pthread.h>

#include "tests/support/fixture.h"

static int compare_bounds(const void *left, const void *right)
{
    const struct bounds *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

/* Sorts the chunks, and checks that they tile the job's range. */
static void check_tiling(struct tally *tally, const ws_job *job)
{
    CHECK(tally->chunks <= TALLY_MAX_BOUNDS);
    qsort(tally->bounds, tally->chunks, sizeof *tally->bounds, compare_bounds);
    int64_t next = job->begin;
    for (uint32_t i = 0; i < tally->chunks; i++) {
        CHECK(tally->bounds[i].begin == next && tally->bounds[i].end > next);
        next = tally->bounds[i].end;
    }
    CHECK_EQ(next, job->end);
}

TEST(an_empty_range_runs_nothing)
{
    struct fixture f = fixture_open(2);
    const struct bounds empty[] = { { 5, 5 }, { 0, -1 }, { INT64_MAX, INT64_MIN } };
    for (size_t i = 0; i < COUNT_OF(empty); i++) {
        const ws_job job = fixture_job(&f, empty[i].begin, empty[i].end);
        ws_future *future;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        CHECK_EQ(ws_submit(f.client, &job, &future), 0);
        CHECK_EQ(ws_wait(future, -1), 0);
        ws_future_free(future);
        CHECK_EQ(f.tally->entered, 0);
    }
    fixture_close(&f);
}

TEST(extreme_bounds_do_not_overflow)
{
    const struct {
        int64_t begin, end;
        uint64_t sum;
    } cases[] = {
        { 0, 1000000, 499999500000 },
        { -1000, -10, (uint64_t)-500445 },
        { INT64_MIN, INT64_MIN + 3, (uint64_t)INT64_MIN + 3 },
        { INT64_MAX - 3, INT64_MAX, (uint64_t)INT64_MAX - 8 },
        { 0, 5000000001, UINT64_C(12500000002500000000) },
        { INT64_MIN, INT64_MAX, 1 },
    };
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers);
        for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
            ws_job job = fixture_job(&f, cases[i / 4].begin, cases[i / 4].end);
            job.flags = i % 4; /* Each mix of WS_OFFLOAD and WS_FIXED_SPLIT. */
            CHECK_EQ(ws_parallel_for(f.client, &job), 0);
            CHECK_EQ(f.tally->indices, (uint64_t)job.end - (uint64_t)job.begin);
            CHECK_EQ(f.tally->sum, cases[i / 4].sum);
        }
        fixture_close(&f);
    }
}

TEST(each_index_of_a_random_loop_runs_once)
{
    enum {
        ITEMS = 40000
    };
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers);
        uint32_t *items = fixture_alloc(&f, ITEMS * sizeof *items);
        const ws_range range = WS_RANGE(items, ITEMS);
        ws_job job = WS_JOB(.callback = fixture_resolve(&f, "increment"), .ranges = &range,
                            .range_count = 1);
        int32_t steps[ITEMS + 1] = { 0 }; /* How the expected count changes at each index. */
        uint64_t seed = workers;
        for (int round = 0; round < 400; round++) {
            job.begin = (int64_t)test_random(&seed, ITEMS / 2);
            job.end = job.begin + (int64_t)test_random(&seed, ITEMS >> (1 + round % 14));
            job.min_grain = (int64_t)test_random(&seed, 1U << test_random(&seed, 12));
            job.flags = test_random(&seed, 4);
            CHECK_EQ(ws_parallel_for(f.client, &job), 0);
            steps[job.begin]++;
            steps[job.end]--;
        }
        for (int32_t i = 0, expected = 0; i < ITEMS; i++)
            CHECK_EQ(items[i], expected += steps[i]);
        fixture_close(&f);
    }
}

TEST(no_chunk_but_the_last_is_shorter_than_min_grain)
{
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers);
        const int64_t grains[] = { 17, 500, 999, 1000, 1001, INT64_MAX };
        for (size_t i = 0; i < COUNT_OF(grains); i++) {
            ws_job job = fixture_job(&f, -300, 700);
            job.min_grain = grains[i];
            f.tally->ns_per_index = 1000;
            CHECK_EQ(ws_parallel_for(f.client, &job), 0);
            check_tiling(f.tally, &job);
            for (uint32_t j = 0; j + 1 < f.tally->chunks; j++)
                CHECK(f.tally->bounds[j].end - f.tally->bounds[j].begin >= grains[i]);
            CHECK(grains[i] < 1000 || f.tally->chunks == 1);
        }
        fixture_close(&f);
    }
}

/* The indices cost nothing, so only the loop's size can keep its chunks small. */
TEST(no_chunk_of_a_new_loop_can_hold_most_of_a_slow_stretch)
{
    struct fixture f = fixture_open(2);
    const ws_job job = fixture_job(&f, 0, 1000);
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_EQ(f.tally->indices, 1000);
    for (uint32_t i = 0; i < MIN(f.tally->chunks, TALLY_MAX_BOUNDS); i++)
        CHECK(f.tally->bounds[i].end - f.tally->bounds[i].begin <= 1000 / 16 + 1);
    fixture_close(&f);
}

TEST(a_fixed_split_follows_the_classic_rule)
{
    NOT_WIDE();
    const struct {
        unsigned workers;
        int64_t count, min_grain, chunk;
    } cases[] = { { 1, 1000, 0, 250 },
                  { 2, 1001, 0, 126 },
                  { 2, 1000, 300, 300 },
                  { 8, 1000, 1, 32 },
                  { 8, 5, 0, 1 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture f = fixture_open(cases[i].workers);
        ws_job job = fixture_job(&f, 7, 7 + cases[i].count);
        job.min_grain = cases[i].min_grain;
        job.flags = WS_FIXED_SPLIT;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        check_tiling(f.tally, &job);
        for (uint32_t j = 0; j < f.tally->chunks; j++)
            CHECK_EQ(f.tally->bounds[j].end,
                     MIN(f.tally->bounds[j].begin + cases[i].chunk, job.end));
        fixture_close(&f);
    }
}

TEST(a_callbacks_failure_ends_the_loop)
{
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers);
        for (uint64_t flags = 0; flags <= WS_OFFLOAD; flags++) {
            /* Ten days of work, unless the chunks that have not started are skipped. */
            ws_job job = fixture_job(&f, 0, 1000000000000);
            job.flags = flags;
            /* These take no time, which must not make the next loop start with huge chunks. */
            for (int i = 0; i < 50; i++)
                CHECK_EQ(ws_parallel_for(f.client, &job), 0);
            f.tally->ns_per_index = 1000;
            f.tally->failing_index = 500;
            f.tally->failure = 42;
            CHECK_FAILS(ws_parallel_for(f.client, &job), 42, "'tally' returned 42");
            CHECK_EQ(f.tally->running, 0);

            f.tally->failure = -EINVAL;
            CHECK_FAILS(ws_parallel_for(f.client, &job), -EREMOTEIO, "'tally' returned -22");
        }
        fixture_close(&f);
    }
}

/* No chunk ends until one has been entered for every worker. Only stealing can bring that about. */
static void check_one_chunk_each(const Wsd__Status *status)
{
    uint64_t steals = 0;
    for (size_t i = 0; i < status->n_workers; i++) {
        CHECK_EQ(status->workers[i]->chunks, 1);
        steals += status->workers[i]->steals;
    }
    CHECK_EQ(steals, status->n_workers - 1);
}

TEST(every_worker_steals_and_runs_a_chunk)
{
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers);
        CHECK_EQ(ws_worker_count(f.client), workers);
        ws_job job = fixture_job(&f, 0, workers);
        job.flags = WS_OFFLOAD;
        f.tally->quorum = workers;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        CHECK_EQ(f.tally->chunks_in_caller, 0);
        if (!callbacks_are_local())
            check_one_chunk_each(daemon_status(f.daemon.socket));
        fixture_close(&f);
    }
}

TEST(the_caller_helps_unless_the_mode_forbids)
{
    struct fixture f = fixture_open(2);
    const ws_job job = fixture_job(&f, 0, 2);
    f.tally->quorum = 2;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_EQ(f.tally->chunks, 2);
    CHECK_EQ(f.tally->chunks_in_caller, mode_lets_caller_help());
    CHECK_EQ(daemon_status(f.daemon.socket)->clients[0]->ring, mode_has_ring());
    fixture_close(&f);
}

TEST(a_repeated_job_is_as_good_as_a_new_one)
{
    struct fixture f = fixture_open(2);
    float *x = fixture_alloc(&f, 64 * sizeof *x), value;
    ws_range range = WS_RANGE(x, 64);
    const ws_job job = WS_JOB(.callback = fixture_resolve(&f, "fill"), .end = 64, .ranges = &range,
                              .range_count = 1, .args = &value, .args_size = sizeof value);
    for (int i = 0; i < 1000; i++) {
        value = (float)i;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        CHECK(x[0] == value && x[63] == value);
    }
    range.size--;
    CHECK_FAILS(ws_parallel_for(f.client, &job), -EINVAL, "does not cover");
    range.size++;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    ws_free(f.client, x);
    if (!callbacks_are_local()) /* A local callback takes any memory, so nothing is looked up. */
        CHECK_FAILS(ws_parallel_for(f.client, &job), -EINVAL, "has been freed");
    CHECK(fixture_alloc(&f, 64 * sizeof *x) == x && x[0] == 0);
    fixture_close(&f);
}

/* Each job differs from the last only in what a kept call has to check again. */
TEST(a_job_with_new_bounds_or_ranges_touches_only_its_own_items)
{
    enum {
        COUNT = 5000
    };
    struct fixture f = fixture_open(2);
    uint32_t *buffers[] = { fixture_alloc(&f, COUNT * sizeof(uint32_t)),
                            fixture_alloc(&f, COUNT * sizeof(uint32_t)) };
    uint32_t expected[2][COUNT] = { 0 };
    ws_range range;
    ws_job job =
        WS_JOB(.callback = fixture_resolve(&f, "increment"), .ranges = &range, .range_count = 1);
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        const size_t which = round % 50 == 0, first = test_random(&seed, COUNT);
        const size_t size = round % 7 ? test_random(&seed, COUNT - first + 1) : 0;
        range = WS_RANGE(buffers[which] + first, size);
        job.end = (int64_t)test_random(&seed, size + 1);
        job.begin = (int64_t)test_random(&seed, (uint64_t)job.end + 1);
        job.flags = round / 100 % 2 ? WS_OFFLOAD : 0;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        for (int64_t i = job.begin; i < job.end; i++)
            expected[which][first + (size_t)i]++;
    }
    CHECK(memcmp(buffers[0], expected[0], sizeof expected[0]) == 0);
    CHECK(memcmp(buffers[1], expected[1], sizeof expected[1]) == 0);

    const struct {
        ws_range range;
        int64_t end;
        const char *words;
    } faults[] = { { WS_RANGE(buffers[0], 10), 11, "does not cover" },
                   { WS_RANGE(buffers[0], 0), 1, "does not cover" },
                   { WS_RANGE(buffers[0] + 1, COUNT), 1, "past the end" },
                   { { (char *)buffers[0] + 1, 8, 0 }, 1, "not aligned" } };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        range = WS_RANGE(buffers[0], faults[i].range.size ? 10 : 0);
        job.begin = job.end = 0;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        range = faults[i].range;
        job.end = faults[i].end;
        CHECK_FAILS(ws_parallel_for(f.client, &job), -EINVAL, faults[i].words);
    }
    fixture_close(&f);
}

TEST(a_loop_that_was_cheap_is_shared_once_it_proves_dear)
{
    struct fixture f = fixture_open(2);
    const ws_job job = fixture_job(&f, 0, 256);
    for (int i = 0; i < 1000; i++)
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_EQ(f.tally->indices, 256000);
    fixture_job(&f, 0, 0);
    f.tally->ns_per_index = 2 * MILLISECOND;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK(f.tally->indices == 256 && f.tally->chunks > f.tally->chunks_in_caller);
    fixture_close(&f);
}

TEST(arguments_and_ranges_arrive_whole_at_their_limits)
{
    struct fixture f = fixture_open(2);
    static uint8_t args[WS_MAX_ARGS_SIZE + 1];
    uint64_t seed = 1;
    const size_t sizes[] = { 1, 512, 513, WS_MAX_ARGS_SIZE };
    ws_range ranges[WS_MAX_RANGES] = { { .data = args } }; /* An empty one may point anywhere. */
    for (size_t i = 1; i < WS_MAX_RANGES; i++)
        ranges[i] = WS_RANGE((char *)fixture_alloc(&f, WS_MAX_ARGS_SIZE), WS_MAX_ARGS_SIZE);

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t j = 0; j < sizeof args; j++)
            args[j] = (uint8_t)test_random(&seed, 256);
        const ws_job job =
            WS_JOB(.callback = fixture_resolve(&f, "echo"), .end = 1, .ranges = ranges,
                   .range_count = WS_MAX_RANGES, .args = args + 1, .args_size = sizes[i]);
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        for (size_t j = 1; j < WS_MAX_RANGES; j++)
            CHECK(memcmp(ranges[j].data, args + 1, sizes[i]) == 0);
    }
    fixture_close(&f);
}

struct looper {
    ws_client *client;
    ws_callback_id increment;
    bool right;
};

static void *loop_many_times(void *argument)
{
    enum {
        ITEMS = 5000,
        ROUNDS = 300
    };
    struct looper *looper = argument;
    uint32_t *items = ws_alloc(looper->client, ITEMS * sizeof *items);
    const ws_range range = WS_RANGE(items, ITEMS);
    looper->right = items;
    for (uint64_t i = 0; i < ROUNDS && looper->right; i++)
        looper->right = !ws_parallel_for(looper->client, &WS_JOB(.callback = looper->increment,
                                                                 .end = ITEMS, .ranges = &range,
                                                                 .range_count = 1, .flags = i % 4));
    for (int i = 0; i < ITEMS && looper->right; i++)
        looper->right = items[i] == ROUNDS;
    ws_free(looper->client, items);
    return NULL;
}

TEST(threads_share_clients_and_clients_share_the_pool)
{
    enum {
        CLIENTS = 3,
        THREADS = 12
    };
    struct fixture f[CLIENTS] = { fixture_open(2) };
    for (int i = 1; i < CLIENTS; i++)
        f[i] = fixture_join(&f[0].daemon);
    struct looper loopers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        loopers[i] = (struct looper){ f[i % CLIENTS].client,
                                      fixture_resolve(&f[i % CLIENTS], "increment"), false };
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, loop_many_times, &loopers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        CHECK(loopers[i].right);
    for (int i = 1; i < CLIENTS; i++)
        ws_disconnect(f[i].client);
    fixture_close(&f[0]);
}

TEST(endless_loops_let_others_by_and_end_with_their_client)
{
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers), hog = fixture_join(&f.daemon);
        const ws_job endless = fixture_job(&hog, 0, INT32_MAX);
        hog.tally->ns_per_index = 100000;
        for (int i = 0; i < 3; i++)
            CHECK_EQ(ws_submit(hog.client, &endless, NULL), 0);
        CHECK_SOON(hog.tally->chunks > 100);

        /* Long enough to make a crowd, in which a caller that was helping steps aside. */
        const ws_job job = fixture_job(&f, 0, 3000);
        f.tally->ns_per_index = 10000;
        CHECK_EQ(ws_parallel_for(f.client, &job), 0);
        CHECK_EQ(f.tally->sum, 4498500);

        ws_disconnect(hog.client);
        CHECK_SOON(daemon_status(f.daemon.socket)->n_clients == 1);
        fixture_close(&f);
    }
}

/* With over 8 idle rings the workers stop polling them, and each must ring to be heard again. */
TEST(idle_clients_are_heard_again)
{
    enum {
        CLIENTS = 14
    };
    struct fixture f[CLIENTS] = { fixture_open(2) };
    for (int i = 1; i < CLIENTS; i++)
        f[i] = fixture_join(&f[0].daemon);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < CLIENTS; i++) {
            ws_job job = fixture_job(&f[i], 0, 100);
            job.flags = WS_OFFLOAD;
            f[i].tally->ns_per_index = i == 0 ? 1500000 : 0; /* Meanwhile the others fall idle. */
            CHECK_EQ(ws_parallel_for(f[i].client, &job), 0);
            CHECK_EQ(f[i].tally->sum, 4950);
        }
    }
    for (int i = 1; i < CLIENTS; i++)
        ws_disconnect(f[i].client);
    fixture_close(&f[0]);
}
