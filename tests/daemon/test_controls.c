/* Reining in clients that are at work: wsctl set, pause and resume, and users' weights and caps. */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/support/busy.h"
#include "tests/support/model.h"
#include "tests/support/visit.h"
#include "tests/support/wsrun.h"

#define CTL     WSCTL " --socket socket "
#define STEP_NS (50 * MICROSECOND)
#define ALICE   64001
#define BOB     64002

/* This is longer than any thread of the library waits for a seat, unless its client is paused. */
#define STILL_US 130000

static const char *const hogs[] = { "hog_loop", "hog_tree", "hog_follow_ups", "hog_nested" };

static ws_future *start_hog(struct model *m, const char *name)
{
    ws_future *future = model_submit(m, MODEL_JOB(m, name, .count = INT32_MAX, .ns = STEP_NS));
    CHECK_SOON(m->probe->total > 0);
    return future;
}

static void stop_hog(struct model *m, ws_future *future)
{
    m->probe->gate = 1;
    ws_cancel(future);
    const int status = model_finish(future);
    CHECK(status == 0 || status == -ECANCELED);
}

/* Returns the most steps that were under way at once, over the next 30 ms of them. */
static uint32_t most_at_once(struct probe *probe)
{
    const int64_t before = probe->total;
    probe->most_running = 0;
    CHECK_SOON(probe->total > before + (int64_t)(30 * MILLISECOND));
    return probe->most_running;
}

static uint32_t most_threads(struct busy *busy)
{
    const uint64_t before = busy->loops;
    busy->most_running = 0;
    CHECK_SOON(busy->loops > before + 3);
    return busy->most_running;
}

static bool stands_still(const volatile void *counter)
{
    const uint64_t before = *(const _Atomic uint64_t *)counter;
    usleep(STILL_US);
    return *(const _Atomic uint64_t *)counter == before;
}

/* Returns the first one's part, in percent, of the next 400 ms of their time. */
static int64_t share_of(const struct probe *a, const struct probe *b)
{
    const int64_t a_before = a->total, b_before = b->total;
    CHECK_SOON(a->total - a_before + b->total - b_before > (int64_t)(400 * MILLISECOND));
    return 100 * (a->total - a_before) / (a->total - a_before + b->total - b_before);
}

#define CHECK_STATUS(...)                                                                          \
    CHECK_SHELL(0, CTL "status --json | tee status | jq -e '%s' || ! cat status",                  \
                test_format(__VA_ARGS__))

TEST(a_limit_and_a_pause_reach_every_kind_of_job_under_way)
{
    NOT_WIDE();
    struct model m = model_open(4);
    for (size_t i = 0; i < COUNT_OF(hogs); i++) {
        ws_future *future = start_hog(&m, hogs[i]);
        CHECK_SOON(most_at_once(m.probe) > 2);
        for (uint32_t limit = 1; limit <= 2; limit++) {
            CHECK_SHELL(0, CTL "set --pid %d --max-workers %u", getpid(), limit);
            CHECK_SOON(most_at_once(m.probe) == limit);
            /* A local callback that has made way runs for a moment now and then. */
            CHECK(callbacks_are_local() || most_at_once(m.probe) <= limit);
        }
        /* Forks that nobody may steal must not pile up threads that wait for them. */
        CHECK(SHELL_NUMBER("ls /proc/%d/task | wc -l", m.fixture.daemon.pid) < 100);
        CHECK_SHELL(0, CTL "pause --pid %d", getpid());
        CHECK_HAS(shell_output(), "normal       2  paused   test_controls");
        CHECK_SOON(stands_still(&m.probe->total));
        CHECK_SHELL(0, CTL "resume --pid %d && " CTL "set --client 1 --max-workers 1", getpid());
        CHECK_SHELL(0, CTL "set --pid %d --max-workers default", getpid());
        CHECK_SOON(most_at_once(m.probe) > 2);
        stop_hog(&m, future);
    }
    model_close(&m);
}

static void *run_loops(void *model)
{
    struct model *m = model;
    const ws_job job = WS_JOB(.callback = m->fixture.tally_id, .end = 200,
                              .ranges = &m->fixture.tally_range, .range_count = 1);
    while (!m->probe->gate)
        NEED(ws_parallel_for(m->client, &job) == 0);
    return NULL;
}

/* Such loops never reach the daemon, unless their client is paused. */
TEST(a_pause_holds_a_caller_of_short_loops)
{
    struct model m = model_open(2);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run_loops, &m), 0);
    CHECK_SOON(m.fixture.tally->indices > 100000);
    CHECK_SHELL(0, CTL "pause --client 1");
    CHECK_SOON(stands_still(&m.fixture.tally->indices));
    CHECK_SHELL(0, CTL "resume --client 1");
    CHECK_SOON(!stands_still(&m.fixture.tally->indices));
    m.probe->gate = 1;
    pthread_join(thread, NULL);
    model_close(&m);
}

TEST(a_paused_clients_jobs_can_still_be_cancelled_time_out_and_drain)
{
    NOT_LOCAL();
    struct model m = model_open(2);
    ws_future *running = start_hog(&m, "hog_loop");
    CHECK_SHELL(0, CTL "pause --client 1");
    ws_job job = MODEL_JOB(&m, "hog_loop", .count = INT32_MAX, .ns = STEP_NS);
    ws_future *waiting = model_submit(&m, job);
    CHECK_EQ(ws_cancel(waiting), 0);
    CHECK_EQ(model_finish(waiting), -ECANCELED);
    CHECK_EQ(ws_cancel(running), 0);
    CHECK_EQ(model_finish(running), -ECANCELED);
    job.timeout_ms = 20;
    CHECK_EQ(ws_parallel_for(m.client, &job), -ETIME);

    ws_future *last = model_submit(&m, fixture_job(&m.fixture, 0, 1000));
    CHECK_EQ(ws_wait(last, 50), -ETIMEDOUT);
    daemon_stop(&m.fixture.daemon);
    CHECK_EQ(model_finish(last), 0);
    ws_disconnect(m.client);
}

TEST(a_cancellation_lets_none_of_a_paused_clients_other_jobs_run)
{
    NOT_LOCAL();
    struct model m = model_open(2);
    for (size_t i = 0; i < COUNT_OF(hogs); i++) {
        ws_future *running = start_hog(&m, hogs[i]), *queued[100];
        CHECK_SHELL(0, CTL "pause --client 1");
        CHECK_SOON(stands_still(&m.probe->total));
        const ws_job job = fixture_job(&m.fixture, 0, 10);
        const uint64_t before = m.fixture.tally->indices;
        for (size_t j = 0; j < COUNT_OF(queued); j++)
            queued[j] = model_submit(&m, job);
        stop_hog(&m, running);
        CHECK_EQ(m.fixture.tally->indices, before);
        CHECK_SHELL(0, CTL "resume --client 1");
        for (size_t j = 0; j < COUNT_OF(queued); j++)
            CHECK_EQ(model_finish(queued[j]), 0);
    }
    model_close(&m);
}

/* Compiles a module, and returns a job for its callback `f` with a counter as its range. */
static ws_job job_with_counter(struct fixture *f, const char *source, ws_range *counter)
{
    compile_c("counter.so", "", source);
    *counter = (ws_range){ fixture_alloc(f, sizeof(long)), sizeof(long), 0 };
    ws_job job = WS_JOB(.end = INT32_MAX, .ranges = counter, .range_count = 1);
    CHECK_EQ(ws_resolve(f->client, "./counter.so", "f", &job.callback), 0);
    return job;
}

/* The thread that has to make way holds a lock, for which the one that is left then waits. */
static void check_shared_lock(const char *lock, int changes, int rounds_each)
{
    struct fixture f = fixture_open(2);
    ws_range counter;
    const char *source = test_format(
        "%s\n"
        "static int nothing(ws_task *t, void *a) { return 0; }\n"
        "static int f(ws_task *t, int64_t begin, int64_t end) {\n"
        "    LOCK;\n"
        "    for (int i = 0; i < 20000; i++) ws_join2(t, nothing, 0, nothing, 0);\n"
        "    __atomic_fetch_add((long *)ws_task_range(t, 0).data, 1, __ATOMIC_SEQ_CST);\n"
        "    UNLOCK;\n"
        "    return 0;\n"
        "}\n"
        "WS_MODULE({ .name = \"f\", .loop = f, .range_count = 1, .nested = 1 });\n",
        lock);
    const ws_job job = job_with_counter(&f, source, &counter);
    const _Atomic long *rounds = counter.data;
    ws_future *future;
    CHECK_EQ(ws_submit(f.client, &job, &future), 0);
    for (int i = 0; i < changes; i++) {
        CHECK_SHELL(0, CTL "set --client 1 --max-workers %s", i % 2 ? "default" : "1");
        const long before = *rounds;
        CHECK_SOON(*rounds > before + rounds_each);
    }
    ws_cancel(future);
    CHECK_EQ(model_finish(future), -ECANCELED);
    fixture_close(&f);
}

TEST(a_new_limit_cannot_deadlock_callbacks_that_share_a_lock)
{
    NOT_LOCAL();
    NOT_WIDE();
    check_shared_lock("static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;\n"
                      "#define LOCK pthread_mutex_lock(&lock)\n"
                      "#define UNLOCK pthread_mutex_unlock(&lock)",
                      12, 20);
}

TEST(a_new_limit_cannot_deadlock_callbacks_that_share_a_spin_lock)
{
    NOT_LOCAL();
    NOT_WIDE();
    check_shared_lock("static char lock;\n"
                      "#define LOCK while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE))\n"
                      "#define UNLOCK __atomic_clear(&lock, __ATOMIC_RELEASE)",
                      6, 2);
}

TEST(a_child_that_is_forked_at_the_limit_runs_while_its_parent_blocks)
{
    NOT_LOCAL();
    struct fixture f = fixture_open(2);
    ws_range counter;
    ws_job job = job_with_counter(
        &f,
        "#include <semaphore.h>\n"
        "static int post(ws_task *t, void *done) { return sem_post(done); }\n"
        "static int f(ws_task *t, int64_t begin, int64_t end) {\n"
        "    sem_t done; ws_child child;\n"
        "    sem_init(&done, 0, 0);\n"
        "    ws_fork(t, &child, post, &done);\n"
        "    ws_blocking_begin(t); sem_wait(&done); ws_blocking_end(t);\n"
        "    return ws_join(t, &child);\n"
        "}\n"
        "WS_MODULE({ .name = \"f\", .loop = f, .range_count = 1, .nested = 1 });\n",
        &counter);
    job.end = 1;
    CHECK_SHELL(0, CTL "set --client 1 --max-workers 1");
    ws_future *future;
    CHECK_EQ(ws_submit(f.client, &job, &future), 0);
    CHECK_EQ(model_finish(future), 0);
    fixture_close(&f);
}

/* The urgent callback never forks, so only the monitor can let the paused thread have a seat. */
TEST(a_cancelled_job_unwinds_although_another_one_fills_the_limit)
{
    NOT_LOCAL();
    struct model m = model_open(2);
    ws_range counter;
    ws_job job =
        job_with_counter(&m.fixture,
                         "static int f(ws_task *t, int64_t begin, int64_t end) {\n"
                         "    long *state = ws_task_range(t, 0).data;\n"
                         "    __atomic_store_n(state, 1, __ATOMIC_SEQ_CST);\n"
                         "    while (__atomic_load_n(state, __ATOMIC_SEQ_CST) == 1) continue;\n"
                         "    return 0;\n"
                         "}\n"
                         "WS_MODULE({ .name = \"f\", .loop = f, .range_count = 1 });\n",
                         &counter);
    job.end = 1;
    job.priority = WS_URGENT;
    _Atomic long *state = counter.data;
    CHECK_SHELL(0, CTL "set --client 1 --max-workers 1");
    ws_future *tree = start_hog(&m, "hog_tree"), *urgent = model_submit(&m, job);
    CHECK_SOON(*state == 1);
    stop_hog(&m, tree);
    *state = 2;
    CHECK_EQ(model_finish(urgent), 0);
    CHECK_SHELL(0, CTL "metrics | grep -x 'wsd_faults_total{kind=\"forced_stop\"} 0'");
    model_close(&m);
}

TEST(a_limit_binds_several_callers_of_local_loops)
{
    NOT_LOCAL();
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 4);
    struct busy *busy = busy_start(.callers = 6);
    CHECK_SOON(most_threads(busy) > 2);
    CHECK_SOON(shell(CTL "set --pid %d --max-workers 2", busy->pid) == 0);
    CHECK_SOON(most_threads(busy) <= 2);
    busy_stop(busy);
    daemon_stop(&daemon);
}

TEST(a_new_priority_changes_the_share_of_a_job_under_way)
{
    NOT_WIDE();
    struct model a = model_open(2), b = model_join(&a.fixture.daemon);
    ws_future *first = start_hog(&a, "hog_loop"), *second = start_hog(&b, "hog_loop");
    CHECK_SHELL(0, CTL "set --client 1 --priority batch");
    CHECK_STATUS("[.clients[].priority] == [\"batch\", \"normal\"]");
    const int64_t as_batch = share_of(a.probe, b.probe);
    CHECK(as_batch > 5 && as_batch < 35);
    CHECK_SHELL(0, CTL "set --client 1 --priority Urgent");
    CHECK(share_of(a.probe, b.probe) > 65);
    if (!callbacks_are_local())
        CHECK_SHELL(0, CTL "jobs --json | jq -e '[.jobs[].priority] == [\"urgent\", \"normal\"]'");
    CHECK_SHELL(0, CTL "set --user %u --priority default", getuid());
    CHECK_STATUS("[.clients[].priority] == [\"normal\", \"normal\"]");
    stop_hog(&a, first);
    stop_hog(&b, second);
    ws_disconnect(b.client);
    model_close(&a);
}

TEST(a_borrowers_own_thread_keeps_to_the_limit_and_the_pause)
{
    NOT_LOCAL();
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 4);
    struct busy *busy = busy_start(0);
    CHECK_SOON(most_threads(busy) > 2);
    for (uint32_t limit = 2; limit > 0; limit--) {
        CHECK_SHELL(0, CTL "set --pid %d --max-workers %u", busy->pid, limit);
        CHECK_SOON(most_threads(busy) == limit);
    }
    CHECK_SHELL(0, CTL "set --pid %d --max-workers default", busy->pid);
    CHECK_SOON(most_threads(busy) > 2);
    CHECK_SHELL(0, CTL "pause --pid %d", busy->pid);
    CHECK_SOON(stands_still(&busy->loops) && count_loans(&daemon, busy->pid) == 0);
    CHECK(stands_still(&busy->loops));
    CHECK_SHELL(0, CTL "resume --pid %d", busy->pid);
    busy_check_helped(busy);

    CHECK_SHELL(0, CTL "pause --pid %d", busy->pid);
    daemon_kill(&daemon);
    busy_check_helped(busy);
    busy_stop(busy);
}

/* Returns how many ticks of CPU time the process uses in a while. */
static int64_t count_ticks(pid_t pid)
{
    return SHELL_NUMBER("ticks() { awk '{ print $14 + $15 }' /proc/%d/stat; };"
                        " a=$(ticks); sleep 0.3; echo $(($(ticks) - a))",
                        pid);
}

TEST(an_unchanged_openmp_program_can_be_paused_and_limited)
{
    NOT_LOCAL();
    NOT_WIDE();
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t pid = start_shell(WSRUN CASES " busy >regions");
    CHECK_SOON(access("started", F_OK) == 0 && shell(CTL "pause --pid %d", pid) == 0);
    CHECK_SOON(count_ticks(pid) <= 1);
    CHECK_SHELL(0, CTL "resume --pid %d", pid);
    CHECK_SOON(count_ticks(pid) > 10);
    file_write("stop", "");
    CHECK_EQ(process_wait(pid), 0);

    CHECK_SHELL(0, CTL "set --user %u --max-workers 1", getuid());
    CHECK_EQ(SHELL_NUMBER(WSRUN CASES " overlap"), 1);
    daemon_stop(&daemon);
}

/* A child that keeps the pool busy as `uid`, with a probe in the buffer that it is given. */
struct child_hog {
    pid_t pid;
    struct probe *probe;
};

static struct child_hog start_child_hog(struct fixture *owner, uid_t uid, const char *name,
                                        int nice)
{
    struct probe *probe = ws_alloc_flags(owner->client, sizeof *probe, WS_INHERIT);
    CHECK(probe);
    *probe = (struct probe){ .count = INT32_MAX, .ns = STEP_NS };
    const pid_t pid = process_fork();
    if (pid == 0) {
        NEED(uid == getuid() || setuid(uid) == 0);
        NEED(!nice || setpriority(PRIO_PROCESS, 0, nice) == 0);
        ws_job job = WS_JOB(.end = INT32_MAX, .ranges = &(ws_range){ probe, sizeof *probe, 0 },
                            .range_count = 1, .flags = WS_OFFLOAD);
        NEED(ws_resolve(owner->client, "unruly", name, &job.callback) == 0);
        _exit(ws_parallel_for(owner->client, &job));
    }
    CHECK_SOON(probe->total > 0);
    return (struct child_hog){ pid, probe };
}

static void stop_child_hog(struct child_hog hog)
{
    hog.probe->gate = 1;
    kill(hog.pid, SIGKILL);
    CHECK_EQ(process_wait(hog.pid), 128 + SIGKILL);
}

/* All users may connect, and "unruly" is an installed module. */
static struct daemon start_open_daemon(unsigned workers, const char *configuration)
{
    CHECK_SHELL(0, "cp " UNRULY " " WSCTL " . && chmod 777 .");
    test_setenv("WSD_MODULE_DIR", test_folder());
    file_write("conf", configuration);
    const struct daemon daemon = daemon_start(.workers = workers, .arguments = "--config conf");
    CHECK_SHELL(0, "chmod 777 socket");
    return daemon;
}

static void need_root(void)
{
    NOT_LOCAL();
    NOT_WIDE();
    test_need_root();
}

TEST(a_stopped_clients_job_rests_until_it_is_continued)
{
    NOT_LOCAL();
    const struct daemon daemon = start_open_daemon(2, "");
    struct fixture f = fixture_join(&daemon);
    const struct child_hog hog = start_child_hog(&f, getuid(), "hog_loop", 0);
    kill(hog.pid, SIGSTOP);
    CHECK_SOON(stands_still(&hog.probe->total));
    CHECK_STATUS(".clients[1].state == \"stopped\"");
    kill(hog.pid, SIGCONT);
    CHECK_SOON(!stands_still(&hog.probe->total));
    CHECK_STATUS(".clients[1].state == \"running\"");
    kill(hog.pid, SIGSTOP);
    CHECK_SOON(stands_still(&hog.probe->total));
    stop_child_hog(hog);
    CHECK_SOON(daemon_status(daemon.socket)->n_clients == 1);
    fixture_close(&f);
}

TEST(a_nice_client_is_batch_unless_it_says_otherwise)
{
    NOT_LOCAL();
    const struct daemon daemon = start_open_daemon(2, "");
    struct fixture f = fixture_join(&daemon);
    const struct child_hog polite = start_child_hog(&f, getuid(), "hog_loop", 10);
    const struct child_hog other = start_child_hog(&f, getuid(), "hog_loop", 9);
    CHECK_STATUS("[.clients[1, 2].priority] == [\"batch\", \"normal\"]");
    CHECK(share_of(polite.probe, other.probe) < 35);
    CHECK_EQ(setpriority(PRIO_PROCESS, (id_t)other.pid, 19), 0);
    CHECK_SOON(daemon_status(daemon.socket)->clients[2]->priority == WS_BATCH);

    test_setenv("WSD_PRIORITY", "normal");
    struct fixture told = fixture_join(&daemon);
    const struct child_hog insistent = start_child_hog(&told, getuid(), "hog_loop", 19);
    CHECK_STATUS(".clients[-1] | .pid == %d and .priority == \"normal\"", insistent.pid);
    stop_child_hog(polite);
    stop_child_hog(other);
    stop_child_hog(insistent);
    ws_disconnect(told.client);
    fixture_close(&f);
}

TEST(users_get_the_weights_and_caps_of_the_configuration)
{
    need_root();
    const struct daemon daemon = start_open_daemon(4, "[ User  \"64001\" ]\nWeight = 3\n");
    struct fixture f = fixture_join(&daemon);
    const struct child_hog alice = start_child_hog(&f, ALICE, "hog_loop", 0);
    const struct child_hog bob = start_child_hog(&f, BOB, "hog_loop", 0);
    share_of(alice.probe, bob.probe); /* This uses up the credit of the one who came later. */
    const int64_t share = share_of(alice.probe, bob.probe);
    CHECK(share > 62 && share < 88);
    stop_child_hog(alice);

    /* A user's clients take turns within the cap, whatever their kinds of job. */
    const struct child_hog tree = start_child_hog(&f, BOB, "hog_tree", 0);
    file_write("conf", "user-max-workers = 1\n[user root]\nmax-workers = none\n");
    CHECK_SHELL(0, CTL "reload");
    CHECK_STATUS("[.users[] | [.uid, .max_workers]] == [[0, null], [%d, 1]]", BOB);
    CHECK_SOON(most_at_once(bob.probe) == 1 && most_at_once(tree.probe) == 1);
    const uint64_t start = now_ns();
    const int64_t before = bob.probe->total + tree.probe->total;
    const int64_t part = share_of(bob.probe, tree.probe);
    CHECK(part > 30 && part < 70);
    CHECK((uint64_t)(bob.probe->total + tree.probe->total - before) < (now_ns() - start) * 11 / 10);
    stop_child_hog(bob);
    stop_child_hog(tree);
    fixture_close(&f);
}

TEST(a_users_borrowers_divide_the_cap_among_them)
{
    NOT_LOCAL();
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 8, .arguments = "--user-max-workers 4");
    struct busy *first = busy_start(0);
    CHECK_SOON(most_threads(first) == 4);
    struct busy *second = busy_start(0);
    CHECK_SOON(most_threads(first) == 2 && most_threads(second) == 2);
    busy_stop(second);
    CHECK_SOON(most_threads(first) == 4);
    busy_stop(first);
    daemon_stop(&daemon);
}

#define AS(uid) "setpriv --reuid " #uid " ./wsctl --socket socket "

TEST(users_may_restrain_their_own_work_and_undo_only_that)
{
    need_root();
    const struct daemon daemon = start_open_daemon(4, "[user 64001]\nmax-workers = 3\n");
    struct fixture f = fixture_join(&daemon);
    const struct child_hog hog = start_child_hog(&f, ALICE, "hog_loop", 0);
    const char *const others[] = { test_format("pause --pid %d", hog.pid), "pause --client 2",
                                   "set --user 64001 --priority batch" };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        CHECK_SHELL(1, AS(64002) "%s", others[i]);
        CHECK_HAS(shell_output(), "another user's work");
    }
    CHECK_SHELL(1, AS(64001) "set --client 2 --priority urgent");
    CHECK_HAS(shell_output(), "may raise a priority");
    CHECK_SHELL(1, AS(64001) "set --user 64001 --max-workers 4");
    CHECK_HAS(shell_output(), "a limit of 3 workers");
    CHECK_STATUS(
        ".clients[1] | [.priority, .max_workers, .state] == [\"normal\", null, \"running\"]");

    CHECK_SHELL(0, AS(64001) "set --client 2 --priority batch --max-workers 1");
    CHECK_SHELL(0, AS(64001) "pause --user 64001");
    CHECK_STATUS(".clients[1] | [.priority, .max_workers, .state] == [\"batch\", 1, \"paused\"]");
    CHECK_SHELL(1, AS(64001) "resume --client 2");
    CHECK_HAS(shell_output(), "still paused");
    CHECK_SHELL(0, AS(64001) "resume --user 64001");
    CHECK_SHELL(0, AS(64001) "set --client 2 --priority normal --max-workers 2");

    CHECK_SHELL(0, CTL "set --client 2 --priority batch --max-workers 1; " CTL "pause --client 2");
    CHECK_SHELL(1, AS(64001) "set --client 2 --priority normal");
    CHECK_SHELL(1, AS(64001) "set --client 2 --max-workers 2");
    CHECK_SHELL(1, AS(64001) "resume --client 2");
    CHECK_SHELL(1, AS(64001) "resume --user 64001");
    CHECK_SHELL(0, AS(64001) "set --user 64001 --priority default --max-workers default");
    CHECK_STATUS(".clients[1] | [.priority, .max_workers, .state] == [\"batch\", 1, \"paused\"]");
    CHECK_SHELL(0, AS(64002) "status --json | jq -e '.users == []'");
    stop_child_hog(hog);
    fixture_close(&f);
}

TEST(controls_outlast_a_reexec_and_wait_for_a_users_next_client)
{
    NOT_LOCAL();
    struct model m = model_open(2);
    CHECK_SHELL(0, CTL "set --client 1 --priority batch");
    CHECK_SHELL(0, CTL "set --user %u --max-workers 1 && " CTL "pause --user %d", getuid(), ALICE);
    const ws_job crash = MODEL_JOB(&m, "misbehave_in_task", .value = MISDEED_SEGFAULT);
    CHECK_EQ(ws_parallel_for(m.client, &crash), -EFAULT);
    CHECK_SOON(daemon_count_renewals(&m.fixture.daemon) == 1);
    ws_future *future = start_hog(&m, "hog_loop");
    CHECK_EQ(most_at_once(m.probe), 1);
    CHECK_STATUS(".clients[0].priority == \"batch\" and"
                 " [.users[] | [.max_workers, .paused]] == [[1, false], [null, true]]");
    CHECK_SHELL(0, CTL "top --count 1 --interval 0.01");
    CHECK_HAS(shell_output(), "  64001      1  -            -  paused   64001\n");
    CHECK_HAS(shell_output(), "batch        -  running  test_controls\n");
    stop_hog(&m, future);
    model_close(&m);
}

TEST(mistakes_are_named)
{
    NOT_LOCAL();
    const struct daemon daemon = daemon_start(.workers = 1);
    static const struct {
        int status;
        const char *words, *message;
    } commands[] = {
        { 2, "set --priority batch", "exactly one of" },
        { 2, "pause --pid 1 --pid 2", "exactly one of" },
        { 2, "set --pid 1", "needs --priority or --max-workers" },
        { 2, "set --pid 1 --priority low", "not 'low'" },
        { 2, "set --pid 1 --max-workers 0", "above 0" },
        { 2, "pause --user no-such-user", "no user 'no-such-user'" },
        { 2, "resume --pid 1 --priority batch", "no option --priority" },
        { 1, "pause --pid 1", "process 1 is no client" },
        { 1, "pause --client 99", "no client 99" },
    }, files[] = {
        { 1, "[user no-such-user]\nweight = 2\n", "conf:2: 'weight' is in the section of" },
        { 1, "[user root]\nweight = 0\n", "conf:2: weight takes a whole number from 1 to 100" },
        { 1, "[user root]\nworkers = 2\n", "takes weight and max-workers, but not 'workers'" },
        { 1, "[users]\nweight = 2\n", "[user NAME]" },
        { 1, "user-max-workers = 0\n", "or none" },
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        CHECK_SHELL(commands[i].status, CTL "%s", commands[i].words);
        CHECK_HAS(shell_output(), commands[i].message);
    }
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        file_write("conf", files[i].words);
        CHECK_SHELL(files[i].status, WSD " --check --config conf");
        CHECK_HAS(shell_output(), files[i].message);
    }
    daemon_stop(&daemon);
}

TEST(the_shell_completes_commands_clients_and_priorities)
{
    NOT_LOCAL();
    struct fixture f = fixture_open(1);
    const char *const cases[][2] = { { "pa", "pause" },
                                     { "set --max", "--max-workers" },
                                     { "set --priority b", "batch" },
                                     { "resume --client ''", "1" },
                                     { "pause --user roo", "root" },
                                     { "metrics --o", "--output" },
                                     { "pause --pid ''", test_format("%d", getpid()) } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_SHELL(
            0,
            "source " SOURCE(
                "wsctl/completion/wsctl") "; COMP_WORDS=(" CTL "%s);"
                                          " COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _wsctl " WSCTL
                                          "; echo \"<${COMPREPLY[*]}>\"",
            cases[i][0]);
        CHECK_HAS(shell_output(), test_format("<%s>", cases[i][1]));
    }
    fixture_close(&f);
}
