/* Jobs that the library refuses: each with words that say why, and before anything has run. */
#include <fcntl.h>

#include "tests/support/fixture.h"

#define ITEMS 100

static struct fixture f;
static float *items;
static ws_range range;
static const float one = 1;

/* A job that is right, for a test to spoil. */
static ws_job open_with_job(void)
{
    f = fixture_open(2);
    items = fixture_alloc(&f, ITEMS * sizeof *items);
    range = WS_RANGE(items, ITEMS);
    return WS_JOB(.callback = fixture_resolve(&f, "fill"), .end = ITEMS, .ranges = &range,
                  .range_count = 1, .args = &one, .args_size = sizeof one);
}

static void check_refused(ws_job job, const char *words)
{
    ws_future *future = NULL;
    CHECK_FAILS(ws_parallel_for(f.client, &job), -EINVAL, words);
    CHECK_FAILS(ws_submit(f.client, &job, &future), -EINVAL, words);
    CHECK(!future);
    for (int i = 0; i < ITEMS; i++)
        CHECK(items[i] == 0);
}

#define CHECK_SPOILT(job, field, value, words)                                                     \
    do {                                                                                           \
        ws_job spoilt = (job);                                                                     \
        spoilt.field = (value);                                                                    \
        check_refused(spoilt, (words));                                                            \
    } while (0)

TEST(ranges_must_lie_in_a_live_buffer)
{
    const ws_job job = open_with_job();
    CLEANUP(freep) float *private = calloc(ITEMS, sizeof *private);
    range = WS_RANGE(private, ITEMS);
    check_refused(job, "range 0 is not in a shared buffer");
    range = WS_RANGE(items, ITEMS + 1);
    check_refused(job, "range 0 runs past the end of its buffer");
    range = WS_RANGE(items + 1, ITEMS);
    check_refused(job, "range 0 runs past the end of its buffer");
    range = WS_RANGE(items, SIZE_MAX / 2);
    check_refused(job, "range 0 runs past the end of its buffer");

    range = WS_RANGE((float *)fixture_alloc(&f, ITEMS * sizeof *items), ITEMS);
    ws_free(f.client, range.data);
    check_refused(job, "has been freed");

    struct fixture other = fixture_join(&f.daemon);
    range = WS_RANGE((float *)fixture_alloc(&other, ITEMS * sizeof *items), ITEMS);
    check_refused(job, "not from this client's");
    ws_disconnect(other.client);
    fixture_close(&f);
}

TEST(ranges_must_suit_the_callback)
{
    const ws_job job = open_with_job();
    CHECK_SPOILT(job, end, ITEMS + 1, "holds 100 items of 4 bytes");
    CHECK_SPOILT(job, begin, -1, "does not cover the indices [-1, 100)");
    CHECK_SPOILT(job, range_count, 0, "has a range_count of 1");
    CHECK_SPOILT(job, range_count, WS_MAX_RANGES + 1, "over the limit of 16");
    range.flags = 4;
    check_refused(job, "range 0 has unknown flags");
    range = (ws_range){ (char *)items + 1, 8, 0 };
    CHECK_SPOILT(job, end, 1, "not aligned");
    range = (ws_range){ 0 };
    check_refused(job, "holds 0 items");

    CLEANUP(closep) const int fd = open(CALLBACKS, O_RDONLY);
    CHECK_EQ(ws_map_file(f.client, fd, &range), 0);
    check_refused(job, "range 0 is a read-only file");
    fixture_close(&f);
}

TEST(the_other_fields_are_checked)
{
    ws_job job = open_with_job();
    CHECK_SPOILT(job, args_size, sizeof(double), "takes 4 bytes of arguments, but args_size is 8");
    CHECK_SPOILT(job, args_size, WS_MAX_ARGS_SIZE + 1, "over the limit of 65536");
    CHECK_SPOILT(job, args, NULL, "its args are NULL");
    CHECK_SPOILT(job, ranges, NULL, "its ranges are NULL");
    CHECK_SPOILT(job, min_grain, -1, "min_grain is negative");
    CHECK_SPOILT(job, flags, 0x100, "unknown flags");
    CHECK_SPOILT(job, struct_size, 0, "WS_JOB");
    CHECK_SPOILT(job, callback, 0, "ws_resolve");

    struct fixture other = fixture_join(&f.daemon);
    CHECK_SPOILT(job, callback, other.tally_id, "not from this client's ws_resolve");
    ws_disconnect(other.client);

    CHECK_FAILS(ws_parallel_for(f.client, NULL), -EINVAL, "NULL");
    CHECK_FAILS(ws_parallel_for(NULL, &job), -EINVAL, "the client is NULL");
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK(items[0] == 1 && items[ITEMS - 1] == 1);
    fixture_close(&f);
}

TEST(jobs_from_a_later_header_work_while_their_new_fields_are_zero)
{
    struct later_job {
        ws_job job;
        uint64_t new_field;
    } jobs[2] = { { open_with_job(), 0 } };
    jobs[0].job.struct_size = sizeof *jobs;
    jobs[1] = jobs[0];
    jobs[0].job.end = jobs[1].job.begin = ITEMS / 2;

    ws_future *futures[2];
    jobs[1].new_field = 1;
    CHECK_FAILS(ws_submit_batch(f.client, &jobs->job, 2, futures), -EINVAL,
                "job 1: the job sets fields");
    jobs[1].new_field = 0;
    CHECK_EQ(ws_submit_batch(f.client, &jobs->job, 2, futures), 0);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(ws_wait(futures[i], -1), 0);
        ws_future_free(futures[i]);
    }
    CHECK(items[0] == 1 && items[ITEMS - 1] == 1);
    fixture_close(&f);
}

/* The bytes after such a job are not the library's to read. */
TEST(jobs_and_options_from_an_earlier_header_have_zeros_for_the_fields_they_lack)
{
    const size_t size = offsetof(ws_job, result);
    ws_job job = open_with_job(), *jobs = fixture_alloc(&f, 2 * size);
    job.struct_size = size;
    job.priority = job.timeout_ms = -99;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_EQ(items[0], 1);
    items[0] = items[ITEMS - 1] = 0;
    memcpy(jobs, &job, size);
    memcpy((char *)jobs + size, &job, size);
    ws_future *futures[2];
    memcpy((char *)jobs + offsetof(ws_job, end), &(int64_t){ 1 }, sizeof(int64_t));
    memcpy((char *)jobs + size + offsetof(ws_job, begin), &(int64_t){ 1 }, sizeof(int64_t));
    CHECK_EQ(ws_submit_batch(f.client, jobs, 2, futures), 0);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(ws_wait(futures[i], -1), 0);
        ws_future_free(futures[i]);
    }
    CHECK(items[0] == 1 && items[ITEMS - 1] == 1);
    job.struct_size = size + 4;
    CHECK_FAILS(ws_parallel_for(f.client, &job), -EINVAL, "WS_JOB");

    const ws_options options = { .struct_size = offsetof(ws_options, priority), .priority = 99 };
    ws_group *group;
    CHECK_EQ(ws_group_new(&options, &group), 0);
    ws_group_free(group);
    fixture_close(&f);
}
