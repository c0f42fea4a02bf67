/* Callbacks that crash, exit, won't stop, or leave the thread changed. */
#include <fcntl.h>
#include <fenv.h>

#include "tests/support/model.h"
#include "tests/support/raw.h"
#include "tests/support/visit.h"

static int count_to_1000(void *state, ws_range *item)
{
    *item = (ws_range){ state, 1, 0 };
    return ++*(int *)state <= 1000;
}

/* `place` ends the callback's name. */
static int misbehave(struct model *m, const char *place, enum misdeed misdeed, int64_t timeout_ms)
{
    ws_job job = MODEL_JOB(m, test_format("misbehave_in_%s", place), .count = 1000, .inner = 700,
                           .ns = 5 * MICROSECOND, .value = (int32_t)misdeed);
    job.flags = WS_OFFLOAD | (strcmp(place, "combine") == 0 ? WS_DETERMINISTIC : 0);
    job.timeout_ms = timeout_ms;
    /* ThreadSanitizer delivers no signal to a thread that waits for the combiner's lock. */
    job.max_workers = test_has_sanitizer() && strcmp(place, "combine") == 0;
    return strcmp(place, "each") == 0
               ? ws_parallel_foreach(m->client, &job, count_to_1000, &(int){ 0 })
               : ws_parallel_for(m->client, &job);
}

static const char *const places[] = { "task", "loop", "fork", "follow_up", "each", "combine" };

TEST(a_crash_anywhere_fails_its_own_job_and_is_named)
{
    const struct {
        enum misdeed misdeed;
        const char *words;
    } crashes[] = {
        { MISDEED_SEGFAULT, "SIGSEGV" }, { MISDEED_DIVIDE, "SIGFPE" },
        { MISDEED_OVERFLOW, "SIGSEGV" }, { MISDEED_ABORT, "SIGABRT" },
        { MISDEED_EXIT, "exit()" },      { MISDEED_THREAD_EXIT, "pthread_exit()" },
    };
    for_each_pool_size(workers) {
        /* A crash in a combiner keeps a lock of the job's, and its other threads wait out the
         * grace. */
        const struct daemon daemon = daemon_start(.workers = workers, .arguments = "--grace-ms 50");
        struct model m = model_join(&daemon), other = model_join(&daemon);
        ws_future *running = model_submit(&other, MODEL_JOB(&other, "hog_tree", .ns = 10000));
        for (size_t i = 0; i < COUNT_OF(crashes); i++) {
            for (size_t j = 0; j < COUNT_OF(places); j++) {
                CHECK_FAILS(misbehave(&m, places[j], crashes[i].misdeed, 0), -EFAULT,
                            test_format("'misbehave_in_%s' of module " UNRULY, places[j]));
                CHECK_HAS(ws_last_error(), crashes[i].words);
                CHECK_HAS(file_read(daemon.log), ws_last_error());
                CHECK_HAS(ws_last_error(), ", in ");
            }
        }
        other.probe->gate = 1;
        CHECK_EQ(model_finish(running), 0);
        fixture_run_on_every_worker(&m.fixture);
        ws_disconnect(other.client);
        model_close(&m);
    }
}

TEST(it_renews_itself_when_next_idle_and_nobody_notices)
{
    struct model m = model_open(2), other = model_join(&m.fixture.daemon);
    const struct daemon *daemon = &m.fixture.daemon;
    const unsigned files = count_open_files(daemon->pid);
    for (unsigned round = 0; round < 3; round++) {
        ws_future *gated = fixture_submit_gated(&other.fixture);
        CHECK_EQ(misbehave(&m, "task", MISDEED_SEGFAULT, 0), -EFAULT);
        CHECK(ws_wait(gated, 300) == -ETIMEDOUT && daemon_count_renewals(daemon) == round);
        fixture_open_gate(&other.fixture);
        CHECK_SOON(daemon_count_renewals(daemon) == round + 1);
        CHECK_EQ(model_finish(gated), 0);
        CHECK_EQ(daemon_status(daemon->socket)->pid, daemon->pid);
        CHECK_EQ(SHELL_NUMBER("cat /proc/%d/task/*/comm | grep -c work", daemon->pid),
                 pool_size(2));
        CHECK_SOON(count_open_files(daemon->pid) < files);
    }
    ws_disconnect(other.client);
    model_close(&m);
}

TEST(a_client_that_cannot_reattach_holds_the_reexec_off_until_the_cap)
{
    struct model m = model_open(2);
    struct dial *raw = raw_greet(m.fixture.daemon.socket, 0);
    CHECK_EQ(misbehave(&m, "task", MISDEED_ABORT, 0), -EFAULT);
    CHECK_EQ(wire_wait(raw->socket, now_ns() + 300 * MILLISECOND), -ETIMEDOUT);
    for (int i = 0; i < 256; i++)
        CHECK_EQ(misbehave(&m, "task", MISDEED_ABORT, 0), -EFAULT);
    CHECK_REFUSED(raw_receive(raw), -ESHUTDOWN, "restarting");
    model_close(&m);
}

TEST(a_callback_that_will_not_stop_is_stopped_after_the_grace)
{
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 50");
    struct model m = model_join(&daemon);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        for (enum misdeed misdeed = MISDEED_SPIN; misdeed <= MISDEED_SLEEP; misdeed++) {
            CHECK_EQ(misbehave(&m, places[i], misdeed, 100), -ETIME);
            const int64_t total = m.probe->total;
            fixture_run_on_every_worker(&m.fixture);
            CHECK_EQ(m.probe->total, total);
        }
    }

    ws_future *future = model_submit(&m, MODEL_JOB(&m, "misbehave_in_task", .value = MISDEED_SPIN));
    CHECK_SOON(m.probe->entered);
    const uint64_t start = now_ns();
    CHECK_EQ(ws_cancel(future), 0);
    CHECK_FAILS(model_finish(future), -ECANCELED, "stopped by force, 50 ms after");
    CHECK(now_ns() - start >= 50 * MILLISECOND);

    struct model leaver = model_join(&daemon);
    ws_future_free(model_submit(&leaver, MODEL_JOB(&leaver, "hog_tree", .ns = 1000)));
    CHECK_SOON(leaver.probe->total);
    ws_disconnect(leaver.client);
    CHECK_SOON(strstr(file_read(daemon.log), "'hog_tree'"));
    fixture_run_on_every_worker(&m.fixture);
    model_close(&m);
}

TEST(a_daemon_that_a_dead_thread_has_wedged_restarts)
{
    test_needs_signals_in_waits();
    struct model m = model_open(2);
    const int status = misbehave(&m, "task", MISDEED_WEDGE, 0);
    CHECK(status == -EFAULT || status == -ECONNRESET);
    CHECK_SOON(daemon_count_renewals(&m.fixture.daemon) == 1);
    CHECK_HAS(file_read(m.fixture.daemon.log), "wedged");
    model_close(&m);
}

/* A stack that overflows inside ws_spawn() can do this. */
TEST(a_crash_with_a_lock_of_the_pools_is_noticed_like_any_other)
{
    test_needs_signals_in_waits();
    compile_c("a.so", "-I" SOURCE(""),
              "#include \"common/runtime/strand.h\"\n" RESULT_IS(
                  "pthread_mutex_lock(&strand_of(t)->job->queue->lock), abort(), 0"));
    struct model m = model_open(2);
    CHECK_EQ(result_of(m.client, "./a.so", "f"), -ECONNRESET);
    CHECK_SOON(daemon_count_renewals(&m.fixture.daemon) == 1);
    CHECK_HAS(file_read(m.fixture.daemon.log), "wedged");
    model_close(&m);
}

/* Since glibc 2.41, a thread that was stopped inside the C library's exit() blocks every other. */
TEST(every_way_to_exit_is_contained_again_and_again)
{
    static const char *const ways[] = {
        "exit(1)",    "quick_exit(1)",       "err(1, 0)",
        "errx(1, 0)", "error(1, 0, \"no\")", "error_at_line(1, 0, \"f\", 1, \"no\")"
    };
    struct model m = model_open(2);
    ws_future *gated = fixture_submit_gated(&m.fixture); /* So that it is one process throughout. */
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        compile_c("a.so", test_format("'-DWAY=%s'", ways[i]), RESULT_IS("WAY, 0"));
        for (int round = 0; round < 2; round++)
            CHECK_FAILS(result_of(m.client, "./a.so", "f"), -EFAULT, "exit()");
    }
    fixture_open_gate(&m.fixture);
    CHECK_EQ(model_finish(gated), 0);
    model_close(&m);
}

TEST(a_file_that_shrinks_under_a_job_fails_only_that_job)
{
    enum {
        SIZE = 1 << 20
    };
    struct model m = model_open(2);
    CLEANUP(closep) const int fd = open("file", O_RDWR | O_CREAT, 0600);
    ws_range ranges[] = { { 0 }, { fixture_alloc(&m.fixture, SIZE), SIZE, 0 } };
    CHECK(ftruncate(fd, SIZE) == 0 && ws_map_file(m.client, fd, &ranges[0]) == 0);
    ws_future *gated = fixture_submit_gated(&m.fixture);
    ws_future *copy = model_submit(&m, WS_JOB(.callback = fixture_resolve(&m.fixture, "copy"),
                                              .end = SIZE, .ranges = ranges, .range_count = 2,
                                              .after = &gated, .after_count = 1));
    CHECK_EQ(ftruncate(fd, SIZE / 2), 0);
    fixture_open_gate(&m.fixture);
    CHECK_FAILS(model_finish(copy), -EFAULT, "SIGBUS");
    CHECK_EQ(model_finish(gated), 0);
    model_close(&m);
}

TEST(floating_point_modes_leak_nowhere)
{
    struct model m = model_open(2);
    const ws_job job = MODEL_JOB(&m, "leave_fp_mode", .count = 1000, .ns = 2 * MICROSECOND);
    CHECK_EQ(fegetround(), FE_TONEAREST);
    fesetround(FE_DOWNWARD);
    int failures = 0;
    for (int i = 0; i < 20; i++)
        failures += ws_parallel_for(m.client, &job) != 0 || fegetround() != FE_DOWNWARD;
    fesetround(FE_TONEAREST);
    CHECK(failures == 0 && m.probe->entered > 40);
    CHECK_EQ(m.probe->faults, 0);
    model_close(&m);
}

TEST(libraries_in_callbacks_are_told_to_stay_serial)
{
    test_setenv("OMP_NUM_THREADS", "16");
    struct model m = model_open(1);
    CHECK_EQ(model_finish(model_submit(&m, MODEL_JOB(&m, "count_library_threads", 0))), 0);
    CHECK_EQ(m.probe->total, 3);
    model_close(&m);
}

TEST(a_callback_cannot_wait_for_its_own_daemon)
{
    struct model m = model_open(1);
    const char *socket = m.fixture.daemon.socket;
    CHECK_EQ(ws_parallel_for(m.client, &WS_JOB(.callback = model_resolve(&m, "call_own_daemon"),
                                               .args = socket, .args_size = strlen(socket) + 1)),
             EDEADLK);
    model_close(&m);
}
