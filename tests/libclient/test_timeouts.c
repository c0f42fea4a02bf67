/*
 * Time limits hold while the daemon is stopped, and a callback is stopped where it holds no lock.
 */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "tests/support/model.h"
#include "tests/support/visit.h"

static void pause_daemon(const struct daemon *daemon)
{
    CHECK_EQ(kill(daemon->pid, SIGSTOP), 0);
    CHECK_SOON(shell("! grep -q '^State:.[^T]' /proc/%d/task/*/status", daemon->pid) == 0);
}

static void resume_daemon(const struct daemon *daemon)
{
    CHECK_EQ(kill(daemon->pid, SIGCONT), 0);
}

static int give_for_ever(void *state, ws_range *item)
{
    *item = (ws_range){ state, 1, 0 };
    return 1;
}

TEST(calls_with_a_limit_return_while_the_daemon_is_stopped)
{
    struct model m = model_open(2);
    ws_job job = MODEL_JOB(&m, "hog_tree", .ns = 1000);
    ws_future *plain = model_submit(&m, job), *timed;
    job.timeout_ms = 2000;
    timed = model_submit(&m, job);
    ws_job each = WS_JOB(.callback = model_resolve(&m, "leaves_each"), .ranges = &m.probe_range,
                         .range_count = 1, .timeout_ms = 50);
    pause_daemon(&m.fixture.daemon);

    size_t index;
    CHECK_EQ(ws_wait(plain, 10), -ETIMEDOUT);
    CHECK_EQ(ws_wait_any(&plain, 1, 10, &index), -ETIMEDOUT);
    CHECK_FAILS(ws_progress(plain, &(uint64_t){ 0 }, &(uint64_t){ 0 }), -ETIMEDOUT, "stopped");
    for (int i = 0; i < 2000; i++) /* They are more than the socket holds. */
        CHECK_EQ(ws_cancel(plain), 0);
    CHECK_FAILS(ws_wait(timed, -1), -ETIME, "does not answer");
    job.timeout_ms = 50;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -ETIME, "does not answer");
    CHECK_EQ(ws_parallel_foreach(m.client, &each, give_for_ever, &index), -ETIME);
    job.timeout_ms = 0;
    CHECK_FAILS(ws_parallel_for(m.client, &job), -EBUSY, "may still write");
    job.timeout_ms = 50;
    const ws_range unknown = WS_COPY_RANGE((char *)calloc(1, 80 << 20), 80 << 20, WS_COPY_OUT);
    test_defer(free, unknown.data);
    job.ranges = &unknown; /* The daemon has yet to hear of its buffer. */
    CHECK_EQ(ws_parallel_for(m.client, &job), -ETIME);

    resume_daemon(&m.fixture.daemon);
    CHECK_EQ(model_finish(plain), -ECANCELED);
    CHECK_EQ(model_finish(timed), -ETIME);
    CHECK_SOON(daemon_status(m.fixture.daemon.socket)->clients[0]->jobs_active == 0);
    const ws_job again = MODEL_JOB(&m, "leaves", .count = 5);
    CHECK(ws_parallel_for(m.client, &again) == 0 && m.probe->total == 5);
    model_close(&m);
}

TEST(a_limit_holds_for_a_job_that_waits_behind_its_own_clients)
{
    NOT_WIDE();
    struct model m = model_open(1);
    ws_future *hog = model_submit(&m, MODEL_JOB(&m, "hog_tree", .ns = 10000));
    CHECK_SOON(m.probe->total);
    ws_job job = fixture_job(&m.fixture, 0, 1);
    job.timeout_ms = 20;
    ws_future *timed = model_submit(&m, job);
    CHECK_EQ(ws_wait(timed, 30000), -ETIME);
    ws_future_free(timed);
    m.probe->gate = 1;
    CHECK_EQ(model_finish(hog), 0);
    model_close(&m);
}

static void *allocate_much(void *client)
{
    return ws_alloc(client, 100 << 20);
}

static void *resolve_another(void *client)
{
    return ws_resolve(client, UNRULY, "hog_loop", &(ws_callback_id){ 0 }) == 0 ? client : NULL;
}

TEST(a_thread_that_waits_for_a_stopped_daemon_holds_up_neither_other_threads_nor_fork)
{
    struct fixture f = fixture_open(1);
    ws_future *gated = fixture_submit_gated(&f);
    void *large = fixture_alloc(&f, 200 << 20);
    pause_daemon(&f.daemon);
    ws_free(f.client, large);
    pthread_t threads[2];
    CHECK(pthread_create(&threads[0], NULL, allocate_much, f.client) == 0 &&
          pthread_create(&threads[1], NULL, resolve_another, f.client) == 0);
    for (int round = 0; round < 20; round++) {
        CHECK_EQ(ws_wait(gated, 5), -ETIMEDOUT);
        const pid_t child = process_fork();
        if (child == 0)
            _exit(0);
        process_wait(child);
    }
    CHECK_EQ(pthread_tryjoin_np(threads[0], NULL), EBUSY);

    resume_daemon(&f.daemon);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *value;
        CHECK(pthread_join(threads[i], &value) == 0 && value);
    }
    fixture_open_gate(&f);
    CHECK_EQ(model_finish(gated), 0);
    fixture_close(&f);
}

TEST(a_jobs_limit_covers_the_wait_for_a_daemon_to_come_back)
{
    test_setenv("WSD_REATTACH_MS", "3600000");
    struct fixture f = fixture_open(1);
    daemon_stop(&f.daemon);
    ws_job job = fixture_job(&f, 0, 10);
    job.timeout_ms = 50;
    CHECK_FAILS(ws_parallel_for(f.client, &job), -ETIME, "timeout_ms");
    f.daemon = daemon_start(.workers = 1);
    fixture_close(&f);
}

/* Each of these spends nearly all of its time with a lock of the C library's, or of the pool's. */
TEST(a_callback_that_is_stopped_by_force_leaves_no_lock_held)
{
    static const char *const steps[] = {
        "free(blocks[i % 64]); blocks[i % 64] = malloc(2000 + i % 61 * 100)",
        "free(blocks[0]); blocks[0] = calloc(1, 20 << 20)",
        "rand()",
        "fprintf(stdout, \"%.0s\", \"\"); fflush(stdout)",
        "fclose(fopen(\"/dev/null\", \"r\"))",
        "pthread_key_t key; pthread_key_create(&key, 0); pthread_key_delete(key)",
        "pthread_t id; pthread_create(&id, 0, idle, 0); pthread_join(id, 0)",
    };
    test_needs_own_malloc();
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 10");
    struct model m = model_join(&daemon);
    struct model other = model_join(&daemon);
    ws_future *bystander = model_submit(&other, MODEL_JOB(&other, "hog_tree", .ns = 10000));
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        compile_c("a.so", test_format("'-DSTEP=%s'", steps[i]),
                  "static void *idle(void *unused) { return unused; }\n"
                  "static int f(ws_task *t) { void *blocks[64] = { 0 };"
                  " for (unsigned i = 0;; i++) { STEP; } }\n"
                  "WS_MODULE({ .name = \"f\", .task = f });");
        ws_job job = WS_JOB(.timeout_ms = 30);
        CHECK_EQ(ws_resolve(m.client, "./a.so", "f", &job.callback), 0);
        for (int round = 0; round < (test_is_quick() ? 2 : 8); round++)
            CHECK_EQ(ws_parallel_for(m.client, &job), -ETIME);
    }
    other.probe->gate = 1;
    CHECK_EQ(model_finish(bystander), 0);
    ws_disconnect(other.client);
    CHECK_HAS(file_read(daemon.log), "stopped by force");
    CHECK(!strstr(file_read(daemon.log), "wedged"));
    model_close(&m);
}

/* The system's OpenMP library has one lock for the critical sections of all its users. */
#define CRITICAL(statement)                                                                        \
    "static void critical(void) {\n#pragma omp parallel num_threads(1)\n#pragma omp "              \
    "critical\n" statement "\n}\n"

static void time_out(const struct daemon *daemon, const char *module)
{
    struct fixture f = fixture_join(daemon);
    ws_job job = WS_JOB(.timeout_ms = 100, .result = &(int){ 0 }, .result_size = sizeof(int));
    CHECK_EQ(ws_resolve(f.client, module, "f", &job.callback), 0);
    CHECK_EQ(ws_parallel_for(f.client, &job), -ETIME);
    ws_disconnect(f.client);
}

TEST(a_callback_is_not_stopped_while_it_is_in_a_system_library)
{
    test_needs_own_malloc();
    compile_c("counts.so", "-fopenmp", "static int n;" CRITICAL("n++;") RESULT_IS("critical(), n"));
    compile_c("slow.so", "-fopenmp",
              CRITICAL("for (int i = 0; i < 500; i++) usleep(1000);")
                  RESULT_IS("({ critical(); for (;;); 0; })"));
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 10");
    struct fixture f = fixture_join(&daemon);
    CHECK_EQ(result_of(f.client, "./counts.so", "f"), 1);
    time_out(&daemon, "./slow.so");
    CHECK_EQ(result_of(f.client, "./counts.so", "f"), 2);
    fixture_close(&f);
}

/* The bystander's state puts the re-execution off until another client needs the library. */
TEST(a_system_librarys_lock_that_is_lost_with_a_thread_holds_up_no_other_client)
{
    test_needs_own_malloc();
    compile_c("plain.so", "", "static int n;" RESULT_IS("++n"));
    compile_c("uses.so", "-fopenmp", CRITICAL("usleep(1);") RESULT_IS("critical(), 7"));
    compile_c("stuck.so", "-fopenmp",
              CRITICAL("for (fopen(\"in\", \"w\");;) pause();") RESULT_IS("critical(), 0"));
    compile_c("aborts.so", "-fopenmp", CRITICAL("abort();") RESULT_IS("critical(), 0"));
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 10");
    struct fixture bystander = fixture_join(&daemon), user = fixture_join(&daemon);
    CHECK_EQ(result_of(bystander.client, "./plain.so", "f"), 1);
    const pid_t child = process_fork();
    if (child == 0)
        _exit(visit(daemon.socket, "./stuck.so", "f"));
    CHECK_SOON(access("in", F_OK) == 0);
    kill(child, SIGKILL);
    process_wait(child);
    CHECK_SOON(strstr(file_read(daemon.log), "stopped by force"));
    CHECK_EQ(result_of(bystander.client, "./plain.so", "f"), 2);
    CHECK_EQ(result_of(user.client, "./uses.so", "f"), 7);
    CHECK_FAILS(result_of(bystander.client, "./plain.so", "f"), -ESTALE, "globals");

    CHECK_EQ(result_of(bystander.client, "./plain.so", "f"), 1);
    CHECK_EQ(visit(daemon.socket, "./aborts.so", "f"), -EFAULT);
    CHECK_EQ(result_of(user.client, "./uses.so", "f"), 7);
    CHECK_EQ(daemon_count_renewals(&daemon), 2);
    ws_disconnect(bystander.client);
    fixture_close(&user);
}

static void restore_scheduling(void *cpus)
{
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
    sched_setaffinity(0, sizeof(cpu_set_t), cpus);
}

/* Makes the daemon's control thread lose its CPU the moment that it wakes this thread. */
static void preempt_control_thread(const struct daemon *daemon)
{
    static cpu_set_t before;
    CHECK_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    test_defer(restore_scheduling, &before);
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) < 0)
        test_skip("it needs a real-time priority");
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK_EQ(sched_setaffinity(daemon->pid, sizeof one, &one), 0);
}

/*
 * `crash` has one client lose the lock by the task in `source`, and returns as soon as that client
 * hears of it. Another client then submits a job that needs the lock, which must still succeed.
 */
static void check_job_after_lost_lock(const char *source, void (*crash)(ws_client *, ws_job *))
{
    test_needs_own_malloc();
    compile_c("uses.so", "-fopenmp", CRITICAL("usleep(1);") RESULT_IS("critical(), 7"));
    compile_c("aborts.so", "-fopenmp", test_format("%s%s", CRITICAL("abort();"), source));
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 10");
    preempt_control_thread(&daemon);
    struct fixture user = fixture_join(&daemon), culprit = fixture_join(&daemon);
    int result = 0;
    ws_job uses = WS_JOB(.result = &result, .result_size = sizeof result), aborts = uses;
    CHECK_EQ(ws_resolve(user.client, "./uses.so", "f", &uses.callback), 0);
    CHECK_EQ(ws_resolve(culprit.client, "./aborts.so", "f", &aborts.callback), 0);
    /* The daemon now watches the user's ring, so the next job needs no control thread. */
    CHECK_EQ(ws_parallel_for(user.client, &uses), 0);

    crash(culprit.client, &aborts);
    result = 0;
    CHECK_EQ(ws_parallel_for(user.client, &uses), 0);
    CHECK_EQ(result, 7);
    CHECK_EQ(daemon_count_renewals(&daemon), 1);
    ws_disconnect(culprit.client);
    fixture_close(&user);
}

static void crash_in_callback(ws_client *client, ws_job *job)
{
    CHECK_EQ(ws_parallel_for(client, job), -EFAULT);
}

TEST(no_job_starts_once_a_callback_is_known_to_have_lost_a_lock)
{
    check_job_after_lost_lock(RESULT_IS("critical(), 0"), crash_in_callback);
}

/* The client has no future, so its descriptor becomes readable only when it is dropped. */
static void crash_in_thread(ws_client *client, ws_job *job)
{
    struct pollfd dropped = { ws_completion_fd(client), POLLIN, 0 };
    CHECK_EQ(ws_parallel_for(client, job), 0);
    CHECK_EQ(poll(&dropped, 1, 0), 0);
    file_write("go", "");
    CHECK_EQ(poll(&dropped, 1, -1), 1);
}

TEST(no_job_starts_once_a_modules_thread_is_known_to_have_lost_a_lock)
{
    check_job_after_lost_lock(
        "static void *run(void *p) { while (access(\"go\", F_OK)) usleep(1000); critical(); }"
        "static pthread_t thread;" RESULT_IS("pthread_create(&thread, NULL, run, NULL)"),
        crash_in_thread);
}
