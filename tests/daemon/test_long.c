/* The tests that take long, and so are run in one configuration only. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "tests/support/fixture.h"

static _Atomic uint64_t sleeps;

/*
 * Takes the place of the C library's, to strip the time-out from the library's futex waits. With
 * it, a waiter looks up now and then to see if the daemon lives, which would hide a lost wake-up.
 */
__attribute__((visibility("default"))) long syscall(long number, ...)
{
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_futex && (int)a[1] == FUTEX_WAIT_BITSET) {
        a[3] = 0;
        sleeps++;
    }
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

struct submitter {
    struct fixture fixture;
    ws_job job;
    uint64_t seed, jobs, failures;
};

static void *submit_at_random_gaps(void *argument)
{
    struct submitter *s = argument;
    for (uint64_t i = 0; i < s->jobs; i++) {
        ws_future *future = NULL;
        if (i % 8)
            s->failures += ws_parallel_for(s->fixture.client, &s->job) != 0;
        else
            s->failures += ws_submit(s->fixture.client, &s->job, &future) || ws_wait(future, -1);
        ws_future_free(future);
        for (const uint64_t until = now_ns() + test_random(&s->seed, 1U << i % 15);
             now_ns() < until;)
            continue;
    }
    return NULL;
}

static void run_without_spinning(unsigned workers, unsigned clients, uint64_t jobs)
{
    const struct daemon daemon = daemon_start(.workers = workers, .arguments = "--spin-us 0");
    struct submitter submitters[2];
    pthread_t threads[2];
    for (unsigned i = 0; i < clients; i++) {
        struct submitter *s = &submitters[i];
        *s = (struct submitter){ .fixture = fixture_join(&daemon),
                                 .seed = i,
                                 .jobs = jobs / clients };
        s->job = fixture_job(&s->fixture, 0, 2);
        s->job.flags = WS_OFFLOAD;
    }
    for (unsigned i = 0; i < clients; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, submit_at_random_gaps, &submitters[i]), 0);
    for (unsigned i = 0; i < clients; i++)
        pthread_join(threads[i], NULL);
    for (unsigned i = 0; i < clients; i++) {
        CHECK_EQ(submitters[i].failures, 0);
        CHECK_EQ(submitters[i].fixture.tally->indices, 2 * submitters[i].jobs);
        ws_disconnect(submitters[i].fixture.client);
    }
    CHECK(daemon_status(daemon.socket)->workers[0]->sleeps > 0);
    daemon_stop(&daemon);
}

TEST(a_million_jobs_lose_no_wake_up_without_spinning)
{
    const uint64_t tenth = test_is_quick() ? 2000 : 100000;
    run_without_spinning(1, 1, tenth);
    run_without_spinning(2, 1, 3 * tenth);
    run_without_spinning(2, 2, 4 * tenth);
    run_without_spinning(8, 2, tenth);
    test_setenv("WSD_TEST_LOOP", "epoll"); /* Every wake-up goes by the doorbell. */
    run_without_spinning(2, 2, tenth);
    CHECK(sleeps > 0);
}

/* A column of schedstat, summed over the daemon's own threads and not a sanitizer's. */
static int64_t scheduler_count(pid_t pid, int column)
{
    return SHELL_NUMBER(
        "cd /proc/%d/task; for t in *; do if [ $t = %d ] || grep -q work $t/comm; then"
        " echo $(cut -d' ' -f%d $t/schedstat)+; fi; done | { echo $(( $(cat) 0 )); }",
        pid, pid, column);
}

static bool runs_within(pid_t pid, unsigned seconds)
{
    const int64_t ns = scheduler_count(pid, 1), runs = scheduler_count(pid, 3);
    CHECK(ns > 0 && runs > 0);
    sleep(seconds);
    return scheduler_count(pid, 1) != ns || scheduler_count(pid, 3) != runs;
}

TEST(an_idle_daemon_never_runs)
{
    struct fixture f = fixture_open(2);
    ws_job job = fixture_job(&f, 0, 1000);
    job.flags = WS_OFFLOAD;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_SOON(shell("! grep -q '^State:.[^S]' /proc/%d/task/*/status", f.daemon.pid) == 0);

    /* A second after a job that took some milliseconds, it runs once more to give back memory. */
    runs_within(f.daemon.pid, 2);
    CHECK(!runs_within(f.daemon.pid, test_is_quick() ? 1 : 10));
    fixture_close(&f);
}

TEST(too_many_queued_jobs_are_refused_until_some_end)
{
    NOT_WIDE();
    enum {
        BATCH = 1000,
        LIMIT = 262144
    };
    static ws_job jobs[BATCH];
    if (test_is_quick())
        test_skip("too long for a quick run");
    struct fixture f = fixture_open(1);
    ws_future *gate = fixture_submit_gated(&f), *last;
    const ws_callback_id echo = fixture_resolve(&f, "echo");
    for (int i = 0; i < BATCH; i++)
        jobs[i] = WS_JOB(.callback = echo, .end = 1, .flags = WS_OFFLOAD);
    int r, queued = 0;
    while ((r = ws_submit_batch(f.client, jobs, BATCH, NULL)) == 0 && queued < 2 * LIMIT)
        queued += BATCH;
    CHECK_FAILS(r, -EAGAIN, "client-jobs = 262144");
    CHECK(queued >= LIMIT);

    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(gate, -1), 0);
    ws_future_free(gate);
    CHECK_EQ(ws_parallel_for(f.client, jobs), 0);
    CHECK_EQ(ws_submit(f.client, jobs, &last), 0);
    CHECK_EQ(ws_wait(last, -1), 0);
    ws_future_free(last);
    CHECK_SOON(daemon_status(f.daemon.socket)->clients[0]->jobs_done == (uint64_t)queued + 3);
    fixture_close(&f);
}

TEST(wsgzip_compresses_over_four_gibibytes)
{
    if (test_is_quick())
        test_skip("too long for a quick run");
    const struct daemon daemon = daemon_start(0);
    test_setenv("WSD_SOCKET", daemon.socket);
    CHECK_SHELL(0, "echo first >big; truncate -s 4G big; seq 100000 >>big; " BUILT(
                       "examples/wsgzip/wsgzip") " -1 -c big | gzip -d | cmp - big");
    daemon_stop(&daemon);
}
