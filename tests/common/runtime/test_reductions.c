/* Reductions against serial models, and ranges that are copied. */
#include <sys/param.h>

#include "tests/support/model.h"

TEST(random_reductions_combine_in_index_order)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        struct affine result;
        ws_job job = WS_JOB(.callback = model_resolve(&m, "compose"), .result = &result,
                            .result_size = sizeof result);
        const uint64_t flags[] = { 0, 0, WS_OFFLOAD, WS_FIXED_SPLIT, WS_DETERMINISTIC };
        uint64_t seed = workers;
        for (int round = 0; round < 300; round++) {
            job.begin = (int64_t)test_random(&seed, 2000) - 1000;
            job.end = job.begin + (int64_t)test_random(&seed, 1U << round % 19) - 1;
            job.min_grain = (int64_t)test_random(&seed, 1U << test_random(&seed, 12));
            job.flags = flags[test_random(&seed, COUNT_OF(flags))];
            job.max_workers = round % 7 ? 0 : test_random(&seed, 4);
            result = (struct affine){ 0, 0 };
            CHECK_EQ(round % 5 ? ws_parallel_for(m.client, &job)
                               : model_finish(model_submit(&m, job)),
                     0);

            struct affine expected = { 1, 0 };
            for (int64_t i = job.begin; i < job.end; i++)
                affine_then(&expected, affine_of((uint64_t)i));
            CHECK(result.multiplier == expected.multiplier &&
                  result.increment == expected.increment);
        }
        model_close(&m);
    }
}

/* The rule as <ws/client.h> words it. */
static double add_by_the_book(int64_t count, int64_t min_grain)
{
    const int64_t chunk = MAX(min_grain, (count + 255) / 256);
    double sums[256] = { 0 };
    for (int64_t i = 0; i < count; i++)
        sums[i / chunk] += awkward_term(i);
    for (int64_t left = (count + chunk - 1) / chunk; left > 1; left = (left + 1) / 2)
        for (int64_t i = 0; i < left; i += 2)
            sums[i / 2] = i + 1 < left ? sums[i] + sums[i + 1] : sums[i];
    return sums[0];
}

TEST(a_deterministic_sum_has_the_documented_bits_on_every_pool)
{
    const int64_t cases[][2] = { { 300000, 0 }, { 300000, 1300 }, { 300000, 43000 }, { 77, 1 } };
    CHECK(add_by_the_book(300000, 0) != add_by_the_book(300000, 1300));
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        ws_future *other = model_submit(&m, MODEL_JOB(&m, "leaves", .count = 2000, .ns = 10000));
        for (size_t i = 0; i < 5 * COUNT_OF(cases); i++) {
            const int64_t *shape = cases[i % COUNT_OF(cases)];
            double sum = 0;
            CHECK_EQ(
                ws_parallel_for(m.client, &WS_JOB(.callback = model_resolve(&m, "add_awkwardly"),
                                                  .end = shape[0], .min_grain = shape[1],
                                                  .result = &sum, .result_size = sizeof sum,
                                                  .flags = WS_DETERMINISTIC | i % 2)),
                0);
            CHECK(sum == add_by_the_book(shape[0], shape[1]));
        }
        CHECK_EQ(model_finish(other), 0);
        model_close(&m);
    }
}

TEST(a_histogram_is_sized_at_run_time)
{
    enum {
        COUNT = 200000,
        MOST = WS_MAX_RESULT_SIZE / sizeof(uint64_t)
    };
    static uint64_t bins[MOST + 1];
    const size_t sizes[] = { 1, 64, 65, 1000, MOST };
    struct model m = model_open(2);
    ws_job job = WS_JOB(.callback = model_resolve(&m, "histogram"), .end = COUNT, .result = bins);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        job.result_size = sizes[i] * sizeof *bins;
        CHECK_EQ(i == 3 ? model_finish(model_submit(&m, job)) : ws_parallel_for(m.client, &job), 0);
        for (uint64_t j = 0; j < COUNT; j++)
            bins[j * j % sizes[i]]--;
        for (size_t j = 0; j <= sizes[i]; j++)
            CHECK_EQ(bins[j], 0);
    }
    job.result_size = sizeof bins;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EINVAL, "over the limit of 4194304");
    job.result_size = 4;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EINVAL, "at least 8");
    job.result_size = 0;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EINVAL, "result_size is 0");
    model_close(&m);
}

TEST(a_job_must_suit_its_callbacks_kind)
{
    struct model m = model_open(1);
    ws_job job = MODEL_JOB(&m, "leaves", .count = 1);
    job.result_size = 8;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EINVAL, "no .combine");
    job = MODEL_JOB(&m, "leaves", .count = 1);
    job.flags = WS_DETERMINISTIC | WS_FIXED_SPLIT;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EINVAL, "depends on the pool's size");
    job = MODEL_JOB(&m, "wide", .count = 1);
    job.flags = WS_DETERMINISTIC;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EINVAL, "are for loops");
    job = MODEL_JOB(&m, "leaves_each", .count = 1);
    CHECK_FAILS(ws_submit(m.client, &job, NULL), -EINVAL, "for ws_parallel_foreach()");
    job = MODEL_JOB(&m, "misplaced_emit", .count = 1);
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EOPNOTSUPP, "outside an .each callback");
    model_close(&m);
}

TEST(ordinary_memory_is_copied_in_at_submission_and_out_on_success)
{
    struct model m = model_open(2);
    uint32_t items[3] = { 10, 20, 30 };
    ws_range range = WS_COPY_RANGE(items, 3, WS_COPY_IN);
    const ws_job job = WS_JOB(.callback = fixture_resolve(&m.fixture, "increment"), .end = 2,
                              .ranges = &range, .range_count = 1);
    CHECK(ws_parallel_for(m.client, &job) == 0 && items[0] == 10);

    range.flags = WS_COPY_IN | WS_COPY_OUT;
    ws_future *future = model_submit(&m, job);
    items[0] = 99;
    CHECK(ws_wait_any(&future, 1, -1, &(size_t){ 0 }) == 0 && items[1] == 20);
    CHECK(ws_wait(future, -1) == 0 && items[0] == 11 && items[1] == 21 && items[2] == 30);
    items[0] = 99;
    CHECK(model_finish(future) == 0 && items[0] == 99);

    range.flags = WS_COPY_OUT;
    CHECK(ws_parallel_for(m.client, &job) == 0 && items[0] == 1 && items[2] == 0);

    struct probe probe = { .value = 5 };
    ws_job failing = MODEL_JOB(&m, "leaves", .count = 1);
    failing.ranges = (const ws_range[]){ WS_COPY_RANGE(&probe, 1, WS_COPY_IN | WS_COPY_OUT) };
    CHECK(ws_parallel_for(m.client, &failing) == 5 && probe.total == 0);
    model_close(&m);
}
