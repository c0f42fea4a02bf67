/* The daemon gives back memory, scratch space and its drain, and strands no follow-up or item. */
#include <signal.h>

#include "tests/support/model.h"
#include "tests/support/visit.h"

#define MEBIBYTE ((size_t)1 << 20)

/* The probe is a module's only range. */
#define PROBE_SOURCE                                                                               \
    "#include \"" SOURCE(                                                                          \
        "tests/modules/model.h") "\"\n"                                                            \
                                 "#define P ((struct probe *)ws_task_range(t, 0).data)\n"

static ws_job job_from(struct model *m, const char *source)
{
    compile_c("a.so", "", test_format(PROBE_SOURCE "%s", source));
    *m->probe = (struct probe){ 0 };
    ws_job job = WS_JOB(.ranges = &m->probe_range, .range_count = 1);
    CHECK_EQ(ws_resolve(m->client, "./a.so", "f", &job.callback), 0);
    return job;
}

#define TASK_F "WS_MODULE({ .name = \"f\", .task = f, .range_count = 1 });"

TEST(memory_comes_back_after_a_large_job_while_its_client_stays)
{
    static const char *const sources[] = {
        "static int g(ws_task *t, void *item) { return 0; }\n"
        "static int f(ws_task *t) { char item[64] = { 0 };"
        " for (int i = 0; i < 2000000; i++) ws_spawn(t, g, item, 64); return 0; }\n" TASK_F,
        "static int g(int n) { volatile char frame[4000] = { 0 }; return n ? g(n - 1) + frame[0] : "
        "0; }\n"
        "static int f(ws_task *t) { return g(14000); }\n" TASK_F,
    };
    if (test_has_sanitizer())
        test_skip("a sanitizer holds on to freed memory");
    struct model m = model_open(2);
    const uint64_t resident = count_resident_bytes(m.fixture.daemon.pid);
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        ws_job job = job_from(&m, sources[i]);
        job.max_workers = 1; /* So that the follow-ups all wait at once. */
        CHECK_EQ(ws_parallel_for(m.client, &job), 0);
        CHECK_SOON(count_resident_bytes(m.fixture.daemon.pid) < resident + 16 * MEBIBYTE);
    }
    CHECK_EQ(daemon_count_renewals(&m.fixture.daemon), 0);
    model_close(&m);
}

/* The parent spawns nine follow-ups, and then waits for all of them without returning. */
TEST(a_follow_up_can_be_stolen_whatever_its_parent_does_next)
{
    static const struct {
        unsigned workers;
        const char *before, *after;
    } cases[] = {
        { 1, "ws_blocking_begin(t); usleep(5000);", "" },
        { 2, "", "" },
        { 2, "ws_child c; ws_fork(t, &c, nothing, 0);", "ws_join(t, &c);" },
        { 2, "if (!arg) return ws_spawn(t, parent, \"\", 1);", "" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct model m = model_open(cases[i].workers);
        const ws_job job = job_from(
            &m, test_format("static int nothing(ws_task *t, void *arg) { return 0; }\n"
                            "static int count(ws_task *t, void *arg) { P->total++; return 0; }\n"
                            "static int parent(ws_task *t, void *arg) { %s\n"
                            "    for (int i = 0; i < 9; i++) ws_spawn(t, count, 0, 0);\n"
                            "    while (P->total < 9) usleep(100);\n"
                            "    %s return 0; }\n"
                            "static int f(ws_task *t) { return parent(t, 0); }\n" TASK_F,
                            cases[i].before, cases[i].after));
        ws_future *future = model_submit(&m, job);
        CHECK_EQ(ws_wait(future, 30000), 0);
        ws_future_free(future);
        model_close(&m);
    }
}

TEST(a_fork_inside_a_blocking_region_can_be_stolen)
{
    struct model m = model_open(1);
    const ws_job job =
        job_from(&m, "static int count(ws_task *t, void *arg) { P->total++; return 0; }\n"
                     "static int f(ws_task *t) { ws_child c; ws_blocking_begin(t); usleep(5000);"
                     " ws_fork(t, &c, count, 0); while (!P->total) usleep(100);"
                     " return ws_join(t, &c); }\n" TASK_F);
    ws_future *future = model_submit(&m, job);
    CHECK_EQ(ws_wait(future, 30000), 0);
    ws_future_free(future);
    model_close(&m);
}

#define TAKES_SCRATCH                                                                              \
    "static void destroy(void *scratch) { (*(struct probe **)scratch)->scratches_destroyed++; }\n" \
    "static void take(ws_task *t) { struct probe **s = ws_scratch(t, sizeof *s, destroy);"         \
    " if (!*s) (*s = P)->scratches_made++; }\n"

TEST(scratch_space_is_destroyed_when_a_callback_returns_after_the_grace)
{
    const struct daemon daemon = daemon_start(.workers = 1, .arguments = "--grace-ms 0");
    struct model m = model_join(&daemon);
    /* The daemon's signal ends the sleep once it has aborted the job. */
    ws_job job = job_from(&m, TAKES_SCRATCH
                          "static int f(ws_task *t) { take(t); pause(); return 0; }" TASK_F);
    ws_future *future = model_submit(&m, job);
    CHECK_SOON(m.probe->scratches_made);
    CHECK(ws_cancel(future) == 0 && model_finish(future) == -ECANCELED);
    CHECK(m.probe->scratches_destroyed == 1 || strstr(ws_last_error(), "stopped by force"));
    model_close(&m);
}

TEST(a_crash_costs_only_the_scratch_space_of_the_thread_that_crashed)
{
    struct model m = model_open(2);
    ws_job job =
        job_from(&m, TAKES_SCRATCH "static int f(ws_task *t, int64_t b, int64_t e) { take(t);"
                                   " while (P->scratches_made < 2) usleep(100);"
                                   " if (b == 0) abort(); return 0; }\n"
                                   "WS_MODULE({ .name = \"f\", .loop = f, .range_count = 1 });");
    job.end = 2;
    job.flags = WS_OFFLOAD | WS_FIXED_SPLIT;
    CHECK_EQ(ws_parallel_for(m.client, &job), -EFAULT);
    CHECK(m.probe->scratches_made == 2 && m.probe->scratches_destroyed == 1);
    model_close(&m);
}

/* Each item is a number of bytes to emit. The reduction depends on the order of the items. */
#define EMITS_SIZES(first_step)                                                                    \
    TAKES_SCRATCH "static int f(ws_task *t) { " first_step "\n"                                    \
                  "    for (ws_range item; ws_next(t, &item); P->total++) {\n"                     \
                  "        int64_t size = *(int64_t *)item.data, *piece = calloc(1, size);\n"      \
                  "        *piece = ws_item_index(t);\n"                                           \
                  "        affine_then(ws_result(t), affine_of(*piece));\n"                        \
                  "        ws_emit(t, piece, size);\n"                                             \
                  "        free(piece);\n"                                                         \
                  "    } return 0; }\n"                                                            \
                  "static void init(const ws_task *t, void *a) { *(struct affine *)a = (struct "   \
                  "affine){ 1, 0 }; }\n"                                                           \
                  "static void combine(const ws_task *t, void *a, const void *b)"                  \
                  " { affine_then(a, *(struct affine *)b); }\n"                                    \
                  "WS_MODULE({ .name = \"f\", .each = f, .range_count = 1, .result_size = 16,"     \
                  " .combine = combine, .init = init });"

struct input {
    struct model *model;
    int64_t count, first_large, restart_at;
    int64_t given, delivered, size;
};

static int64_t size_for(const struct input *input, int64_t index)
{
    return input->first_large && index >= input->first_large ? 4 * MEBIBYTE : 8;
}

/* The input stays quiet for as long as the daemon takes to stop. */
static int give(void *state, ws_range *item)
{
    struct input *input = state;
    struct daemon *daemon = &input->model->fixture.daemon;
    if (input->restart_at && input->given && input->given % input->restart_at == 0) {
        daemon_stop(daemon);
        CHECK(!strstr(file_read(daemon->log), "failing"));
        *daemon = daemon_start(.workers = 2);
    }
    input->size = size_for(input, input->given);
    *item = WS_RANGE(&input->size, 1);
    return input->given++ < input->count;
}

static int take(void *state, const void *data, size_t size)
{
    struct input *input = state;
    const int64_t index = input->delivered++;
    return (int64_t)size != size_for(input, index) || *(const int64_t *)data != index;
}

/* Returns the job's status, after checking all that it should have done if that is 0. */
static int run_foreach(ws_job job, struct input input, bool has_sink)
{
    struct affine result = { 0 }, expected = { 1, 0 };
    job.sink = has_sink ? take : NULL;
    job.sink_state = &input;
    job.result = &result;
    job.result_size = sizeof result;
    const int r = ws_parallel_foreach(input.model->client, &job, give, &input);
    for (int64_t i = 0; i < input.count; i++)
        affine_then(&expected, affine_of((uint64_t)i));
    CHECK(r ? result.multiplier == 0 : memcmp(&result, &expected, sizeof result) == 0);
    CHECK(r || (input.model->probe->total == input.count &&
                input.delivered == (has_sink ? input.count : 0)));
    return r;
}

/* The cheap items make the batches long, so one has far more output than the daemon may hold. */
TEST(a_foreach_does_not_fail_for_how_it_was_batched)
{
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--client-job-bytes 10M");
    struct model m = model_join(&daemon);
    const struct input input = { &m, .count = test_is_quick() ? 50040 : 50400,
                                 .first_large = 50000 };
    for (int has_sink = 0; has_sink < 2; has_sink++)
        CHECK_EQ(run_foreach(job_from(&m, EMITS_SIZES("")), input, has_sink), 0);
    model_close(&m);
}

TEST(a_quiet_foreach_holds_no_drain_and_goes_on_with_the_next_daemon)
{
    struct model m = model_open(2);
    const struct input input = { &m, .count = 6000, .restart_at = 3000 };
    CHECK_EQ(run_foreach(job_from(&m, EMITS_SIZES("")), input, true), 0);
    model_close(&m);
}

TEST(a_quiet_foreach_whose_scratch_space_cannot_follow_it_fails)
{
    struct model m = model_open(2);
    const struct input input = { &m, .count = 4000, .restart_at = 3000 };
    CHECK_FAILS(run_foreach(job_from(&m, EMITS_SIZES("take(t);")), input, true), -ECONNRESET,
                "daemon");
    CHECK(m.probe->scratches_made && m.probe->scratches_destroyed == m.probe->scratches_made);
    model_close(&m);
}
