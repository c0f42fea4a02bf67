/* Ending a job early: by ws_fail() in a callback, and by a signal in its caller. */
#include <pthread.h>
#include <signal.h>

#include "tests/modules/shapes.h"
#include "tests/support/model.h"

static ws_job failing_job(const struct model *m, const char *name, const struct failure *failure)
{
    ws_job job = WS_JOB(.args = failure, .args_size = sizeof *failure, .end = 100000);
    CHECK_EQ(resolve_as_configured(m->client, SHAPES, name, &job.callback), 0);
    return job;
}

static int give_one_item(void *count, ws_range *item)
{
    *item = (ws_range){ count, 1, 0 };
    return ++*(int *)count == 1;
}

TEST(a_message_reaches_the_caller_the_future_and_the_jobs_that_follow)
{
    struct model m = model_open(2);
    static const char *const names[] = { "fail_at", "fail_in_fork", "fail_in_follow_up" };
    /* The caller runs a loop's first index, and the pool its last. */
    for (int64_t index = 0; index < 100000; index += 99999) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            const struct failure failure = { index, EDOM, "singular: é" };
            const ws_job job = failing_job(&m, names[i], &failure);
            const char *message = test_format("callback '%s' failed with %d: row %d is singular: é",
                                              names[i], EDOM, (int)index);
            CHECK_EQ(ws_parallel_for(m.client, &job), EDOM);
            CHECK(strcmp(ws_last_error(), message) == 0);
            ws_future *first = model_submit(&m, job);
            ws_future *second = model_submit(&m, WS_JOB(.after = &first, .after_count = 1));
            CHECK_FAILS(model_finish(second), EDOM, message);
            CHECK_FAILS(model_finish(first), EDOM, message);
        }
    }
    const ws_job each = failing_job(&m, "fail_in_each", &(struct failure){ 3, 9, "short" });
    CHECK_FAILS(ws_parallel_foreach(m.client, &each, give_one_item, &(int){ 0 }), 9,
                "'fail_in_each' failed with 9: row 3 is short");
    model_close(&m);
}

TEST(a_message_belongs_to_its_status_and_stays_text)
{
    struct model m = model_open(4);
    struct failure failure = { 5, 0, "fine" };
    const ws_job job = failing_job(&m, "fail_at", &failure);
    const ws_job everywhere = failing_job(&m, "fail_at_every_index", &failure);
    for (int round = 0; round < 200; round++) {
        const int status = ws_parallel_for(m.client, &everywhere);
        CHECK_HAS(ws_last_error(), test_format("with %d: number %d.", status, status));
    }
    CHECK_EQ(ws_parallel_for(m.client, &job), 0);
    failure = (struct failure){ 5, -3, "a\nb\033[2J\xff" };
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EREMOTEIO, "-3: row 5 is a\\x0ab\\x1b[2J\\xff");
    memset(failure.text, '\t', sizeof failure.text - 1);
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EREMOTEIO, "row 5 is \\x09");
    CHECK(strlen(ws_last_error()) < 512);
    failure.index = -1;
    CHECK_EQ(ws_parallel_for(m.client, &job), 0);
    model_close(&m);
}

/* The first release's table of calls ends just before the one for ws_fail(). */
TEST(a_host_of_the_first_release_goes_by_the_value_alone)
{
    const struct ws_runtime_ old = { .struct_size = offsetof(struct ws_runtime_, set_failure) };
    CHECK_EQ(ws_fail(&(ws_task){ .runtime = &old }, 7, "%s", "lost"), 7);
}

static void do_nothing(int number)
{
    (void)number;
}

struct interrupter {
    pthread_t target;
    const struct probe *probe;
    _Atomic bool is_over;
};

/* It presses Ctrl-C over and over, as a person does until the program answers. */
static void *interrupt(void *argument)
{
    struct interrupter *interrupter = argument;
    for (; !interrupter->is_over; usleep(5000))
        if (interrupter->probe->total)
            pthread_kill(interrupter->target, SIGINT);
    return NULL;
}

static int run_under_signals(struct model *m, const ws_job *job)
{
    struct sigaction before;
    sigaction(SIGINT, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART },
              &before);
    struct interrupter interrupter = { .target = pthread_self(), .probe = m->probe };
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, interrupt, &interrupter), 0);
    const int status = ws_parallel_for(m->client, job);
    interrupter.is_over = true;
    pthread_join(thread, NULL);
    sigaction(SIGINT, &before, NULL);
    return status;
}

TEST(a_signal_ends_an_interruptible_loop_and_no_other)
{
    struct model m = model_open(2);
    ws_job job = MODEL_JOB(&m, "hog_loop", .count = 400, .ns = 100 * MICROSECOND);
    CHECK_EQ(run_under_signals(&m, &job), 0);
    job.flags = WS_INTERRUPTIBLE;
    CHECK_EQ(ws_parallel_for(m.client, &job), 0);
    CHECK_FAILS(ws_submit(m.client, &job, NULL), -EINVAL, "is for ws_parallel_for()");
    if (!mode_is_inline()) {
        job = MODEL_JOB(&m, "hog_loop", .count = INT32_MAX, .ns = 100 * MICROSECOND);
        job.flags = WS_INTERRUPTIBLE;
        CHECK_FAILS(run_under_signals(&m, &job), -EINTR, "a signal ended the job");
        CHECK_EQ(m.probe->running, 0);
    }
    model_close(&m);
}
