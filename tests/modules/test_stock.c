/* The stock module, against the C library and plain loops. */
#include <math.h>

#include "tests/support/model.h"

static struct fixture f;

static void open_fixture(unsigned workers)
{
    test_setenv("WSD_MODULE_DIR", BUILT("modules/.libs"));
    f = fixture_open(workers);
}

static ws_job stock_job(const char *name, const char *type, const ws_range *range, int64_t count)
{
    ws_job job = WS_JOB(.end = count, .ranges = range, .range_count = 1);
    CHECK_EQ(ws_resolve(f.client, "stock", test_format("%s_%s", name, type), &job.callback), 0);
    return job;
}

static int run(const char *name, const char *type, ws_range range, int64_t count, void *result)
{
    ws_job job = stock_job(name, type, &range, count);
    job.result = result;
    job.result_size = result ? 8 : 0;
    return ws_parallel_for(f.client, &job);
}

/* Any bits at all; a few values; or magnitudes of every size, which makes buckets uneven. */
static uint64_t random_bits(uint64_t *seed, int shape)
{
    const uint64_t bits =
        test_random(seed, UINT64_C(1) << 32) << 32 | test_random(seed, UINT64_C(1) << 32);
    return shape == 0 ? bits : shape == 1 ? bits % 3 - 1 : bits >> test_random(seed, 64);
}

/* NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression): types, and x != x for NaN. */
#define DEFINE_CHECKS(name, type, wide)                                                            \
    static int compare_##name(const void *left, const void *right)                                 \
    {                                                                                              \
        const type a = *(const type *)left, b = *(const type *)right;                              \
        return a != a || b != b ? (a != a) - (b != b) : (a > b) - (a < b);                         \
    }                                                                                              \
    static void check_sort_##name(size_t count, int shape)                                         \
    {                                                                                              \
        type *x = fixture_alloc(&f, count * sizeof *x);                                            \
        CLEANUP(freep) type *expected = calloc(count + 1, sizeof *x);                              \
        for (uint64_t i = 0, seed = count; i < count; i++)                                         \
            memcpy(&x[i], &(uint64_t){ random_bits(&seed, shape) }, sizeof *x);                    \
        qsort(memcpy(expected, x, count * sizeof *x), count, sizeof *x, compare_##name);           \
        CHECK_EQ(run("sort", #name, WS_RANGE(x, count), 0, NULL), 0);                              \
        for (size_t i = 0; i < count; i++)                                                         \
            CHECK(compare_##name(&x[i], &expected[i]) == 0);                                       \
        ws_free(f.client, x);                                                                      \
    }                                                                                              \
    static void check_sums_##name(int64_t count)                                                   \
    {                                                                                              \
        type *x = fixture_alloc(&f, (size_t)count * sizeof *x);                                    \
        const ws_range range = WS_RANGE(x, count);                                                 \
        wide sum = 0, result;                                                                      \
        for (int64_t i = 0; i < count; i++)                                                        \
            sum += x[i] = (type)(i % 11 + 2);                                                      \
        CHECK(run("sum", #name, range, count, &result) == 0 && result == sum);                     \
        CHECK(run("min", #name, range, count, &result) == 0 && result == 2);                       \
        CHECK(run("max", #name, range, count, &result) == 0 &&                                     \
              result == (wide)MIN(count + 1, 12));                                                 \
        CHECK_EQ(run("prefix_sum", #name, range, 0, NULL), 0);                                     \
        for (int64_t i = 0, total = 0; i < count; i++)                                             \
            CHECK(x[i] == (type)(total += i % 11 + 2));                                            \
        ws_free(f.client, x);                                                                      \
    }
DEFINE_CHECKS(i32, int32_t, int64_t)
DEFINE_CHECKS(u32, uint32_t, uint64_t)
DEFINE_CHECKS(f32, float, double)
DEFINE_CHECKS(i64, int64_t, int64_t)
DEFINE_CHECKS(u64, uint64_t, uint64_t)
DEFINE_CHECKS(f64, double, double)
/* NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression) */

TEST(every_type_sorts_with_nans_last)
{
    void (*const checks[])(size_t, int) = { check_sort_i32, check_sort_u32, check_sort_f32,
                                            check_sort_i64, check_sort_u64, check_sort_f64 };
    const size_t counts[] = { 0, 1, 2, 33, 5000, 200001 };
    open_fixture(3);
    for (size_t type = 0; type < COUNT_OF(checks); type++)
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            for (int shape = 0; shape < 3; shape++)
                if (!test_is_quick() || counts[i] <= 5000 || type == 3 + (size_t)shape)
                    checks[type](counts[i], shape);
    fixture_close(&f);
}

TEST(every_type_has_sums_extremes_and_prefix_sums)
{
    void (*const checks[])(int64_t) = { check_sums_i32, check_sums_u32, check_sums_f32,
                                        check_sums_i64, check_sums_u64, check_sums_f64 };
    const int64_t counts[] = { 1, 16384, 16385, 100000 };
    open_fixture(3);
    for (size_t type = 0; type < COUNT_OF(checks); type++)
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            checks[type](counts[i]);
    fixture_close(&f);
}

TEST(edges_of_the_number_line_and_of_ranges)
{
    open_fixture(2);
    double x[] = { NAN, 0.0, INFINITY, -NAN, -0.0, -INFINITY, -3 }, extreme;
    const ws_range doubles = WS_COPY_RANGE(x, 7, WS_COPY_IN | WS_COPY_OUT);
    CHECK(run("min", "f64", doubles, 4, &extreme) == 0 && extreme == 0);
    CHECK(run("max", "f64", doubles, 0, &extreme) == 0 && extreme == -INFINITY);
    CHECK_EQ(run("sort", "f64", doubles, 0, NULL), 0);
    CHECK(x[0] == -INFINITY && x[1] == -3 && signbit(x[2]) && !signbit(x[3]) && x[4] == INFINITY);
    CHECK(isnan(x[5]) && isnan(x[6]));

    const int32_t lows[] = { INT32_MIN, INT32_MIN };
    int64_t sum;
    CHECK(run("sum", "i32", WS_COPY_RANGE(lows, 2, WS_COPY_IN), 2, &sum) == 0 &&
          sum == 2LL * INT32_MIN);
    CHECK_FAILS(run("sum", "f64", doubles, 8, &extreme), -EINVAL, "holds 7 items");
    const ws_range ragged = WS_COPY_RANGE((char *)x, 9, WS_COPY_IN);
    CHECK_EQ(run("sort", "u64", ragged, 0, NULL), EINVAL);
    CHECK_EQ(run("prefix_sum", "u32", ragged, 0, NULL), EINVAL);
    CHECK_EQ(run("prefix_sum", "u32", (ws_range){ 0 }, 0, NULL), 0);
    fixture_close(&f);
}

TEST(it_stays_within_a_range_that_is_being_rewritten)
{
    NOT_INLINE();
    enum {
        COUNT = 300000,
        MARGIN = 1000
    };
    open_fixture(3);
    uint64_t *all = fixture_alloc(&f, (COUNT + 2 * MARGIN) * sizeof *all), seed = 1;
    const ws_range range = WS_RANGE(all + MARGIN, COUNT);
    for (int round = 0; round < 6; round++) {
        const ws_job job = stock_job(round % 3 ? "sort" : "prefix_sum", "u64", &range, 0);
        ws_future *future;
        CHECK_EQ(ws_submit(f.client, &job, &future), 0);
        while (ws_wait(future, 0) == -ETIMEDOUT)
            for (int i = 0; i < 10000; i++)
                all[MARGIN + test_random(&seed, COUNT)] = random_bits(&seed, round % 3);
        CHECK_EQ(model_finish(future), 0);
    }
    for (int i = 0; i < MARGIN; i++)
        CHECK(!all[i] && !all[MARGIN + COUNT + i]);
    fixture_close(&f);
}
