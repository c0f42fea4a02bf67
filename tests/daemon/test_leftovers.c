/*
 * Modules with threads, thread-local data, keys, leaks and slow constructors harm no other client.
 */
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/model.h"
#include "tests/support/visit.h"

#define MEBIBYTE (UINT64_C(1) << 20)

static unsigned count_in_log(const struct daemon *daemon, const char *words)
{
    return (unsigned)SHELL_NUMBER("grep -c '%s' %s || true", words, daemon->log);
}

/* Its module holds state, so the daemon cannot hide a leak by renewing itself. */
static struct fixture open_with_bystander(void)
{
    struct fixture f = fixture_open(2);
    CHECK_EQ(result_of(f.client, UNTIDY, "use_thread_data"), 1);
    return f;
}

static void close_with_bystander(struct fixture *f)
{
    CHECK_EQ(result_of(f->client, UNTIDY, "use_thread_data"), 2);
    CHECK_EQ(daemon_count_renewals(&f->daemon), 0);
    fixture_close(f);
}

/* With $WSD_TEST_FIGURES set, it prints what it measured. */
TEST(a_thousand_clients_of_a_cxx_module_leave_nothing_behind)
{
    const unsigned clients = test_is_quick() ? 40 : 1100;
    struct fixture f = open_with_bystander();
    const struct daemon *daemon = &f.daemon;
    const unsigned files = count_open_files(daemon->pid);
    const unsigned mappings = count_shared_mappings(daemon->pid);
    const uint64_t resident = count_resident_bytes(daemon->pid), start = now_ns();
    for (unsigned i = 0; i < clients; i++)
        CHECK_EQ(visit(daemon->socket, UNTIDY, "use_thread_data"), 1);
    const uint64_t ns = now_ns() - start;

    CHECK_SOON(count_in_log(daemon, "value destroyed") == clients);
    CHECK_EQ(count_in_log(daemon, "thread_local destroyed"), clients);
    CHECK_SOON(count_open_files(daemon->pid) == files &&
               count_shared_mappings(daemon->pid) == mappings);
    CHECK_SOON(test_has_sanitizer() ||
               count_resident_bytes(daemon->pid) < resident + 16 * MEBIBYTE);
    if (getenv("WSD_TEST_FIGURES"))
        printf("%" PRIu64 " us for each client; resident KiB %" PRIu64 " to %" PRIu64 "\n",
               ns / clients / MICROSECOND, resident >> 10, count_resident_bytes(daemon->pid) >> 10);
    close_with_bystander(&f);
}

TEST(each_client_has_keys_of_its_own)
{
    struct fixture f = fixture_open(1), greedy = fixture_join(&f.daemon);
    CHECK_EQ(result_of(greedy.client, UNTIDY, "take_all_keys"), PTHREAD_KEYS_MAX);
    CHECK_EQ(result_of(f.client, UNTIDY, "use_thread_data"), 1);
    ws_disconnect(greedy.client);
    fixture_close(&f);
}

TEST(threads_that_a_module_leaves_end_with_its_client)
{
    test_needs_own_malloc();
    struct fixture f = open_with_bystander();
    const unsigned mappings = count_shared_mappings(f.daemon.pid);
    CHECK_SOON(count_threads(f.daemon.pid) == 1 + pool_size(2));
    for (int round = 0; round < 10; round++)
        for (enum leftover leftover = 0; leftover < LEFTOVER_HARMLESS_COUNT; leftover++)
            CHECK_EQ(visit_and_leave(f.daemon.socket, leftover), 0);
    CHECK_SOON(count_threads(f.daemon.pid) == 1 + daemon_count_workers(&f.daemon, ".") &&
               count_shared_mappings(f.daemon.pid) == mappings);
    CHECK_EQ(count_in_log(&f.daemon, "crashed"), 0);
    close_with_bystander(&f);
}

/* The team's second thread is the library's, which cannot be stopped, and watches the first's
 * stack. */
TEST(a_thread_that_is_stopped_in_a_parallel_region_keeps_its_stack)
{
    test_needs_own_malloc();
    compile_c(
        "a.so", "-fopenmp",
        "#include <omp.h>\n#include <string.h>\nstatic _Atomic int is_in;\n"
        "static void *lead(void *unused) {\n"
        "  char mine[2000]; memset(mine, 1, sizeof mine);\n"
        "#pragma omp parallel num_threads(2)\n"
        "  for (;;) if (omp_get_thread_num()) {\n"
        "    if (memchr(mine, 0, sizeof mine)) abort();\n"
        "    is_in = 1; usleep(100); }\n"
        "}\n" RESULT_IS("({ pthread_t id; pthread_create(&id, 0, lead, 0); while (!is_in); 1; })"));
    struct fixture f = open_with_bystander();
    const unsigned files = count_open_files(f.daemon.pid);
    CHECK_EQ(visit(f.daemon.socket, "./a.so", "f"), 1);
    CHECK_SOON(count_open_files(f.daemon.pid) == files);
    CHECK_EQ(result_of(f.client, UNTIDY, "use_thread_data"), 2);
    ws_disconnect(f.client);
    CHECK_SOON(count_in_log(&f.daemon, "retired threads: 0, kept modules: 1"));
    f = fixture_join(&f.daemon);
    fixture_close(&f);
}

/* The callback waits as one would whose wake-up had gone to the thread that is stopped. */
TEST(a_stop_loses_no_wake_up_of_a_locks_other_waiters)
{
    test_needs_own_malloc();
    compile_c("a.so", "",
              "#include <linux/futex.h>\n#include <sys/syscall.h>\n"
              "long syscall(long, ...); static int lock = 2;\n"
              "static int f(ws_task *t)\n"
              "{ while (syscall(SYS_futex, &lock, FUTEX_WAIT_PRIVATE, 2, 0)); return 0; }\n"
              "WS_MODULE({ .name = \"f\", .task = f });");
    struct fixture f = fixture_open(2);
    ws_job job = WS_JOB(.end = 0);
    ws_future *waiter;
    CHECK_EQ(ws_resolve(f.client, "./a.so", "f", &job.callback), 0);
    CHECK_EQ(ws_submit(f.client, &job, &waiter), 0);
    CHECK_SHELL(0, "until grep -q ' 0x80 0x2 0x0 ' /proc/%d/task/*/syscall; do :; done",
                f.daemon.pid);
    CHECK_EQ(visit_and_leave(f.daemon.socket, LEFTOVER_MASKED), 0);
    CHECK_EQ(ws_wait(waiter, 20000), 0);
    ws_future_free(waiter);
    fixture_close(&f);
}

TEST(a_thread_that_crashes_or_exits_fails_only_its_own_clients_jobs)
{
    test_needs_signals_in_waits();
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 50");
    struct model m = model_join(&daemon);
    ws_future *running = model_submit(&m, MODEL_JOB(&m, "hog_tree", .ns = 10000));
    CHECK_FAILS(visit_and_leave(daemon.socket, LEFTOVER_CRASHING), -ECONNRESET,
                "a thread that module " UNTIDY " started crashed with SIGSEGV");
    CHECK_FAILS(visit_and_leave(daemon.socket, LEFTOVER_EXITING), -ECONNRESET, "called exit()");
    m.probe->gate = 1;
    CHECK_EQ(model_finish(running), 0);
    CHECK_SOON(daemon_count_renewals(&daemon) == 1);
    model_close(&m);
}

TEST(a_module_that_cannot_be_unloaded_is_kept_and_then_shed)
{
    /* The environment keeps a pointer into the first, which the second reads through. */
    compile_c("puts.so", "", RESULT_IS("putenv(\"LEFT=7\")"));
    compile_c("gets.so", "", RESULT_IS("!getenv(\"NO_SUCH_VARIABLE\")"));
    struct fixture f = open_with_bystander();
    const unsigned files = count_open_files(f.daemon.pid);
    CHECK_EQ(visit(f.daemon.socket, "./puts.so", "f"), 0);
    CHECK_SOON(count_open_files(f.daemon.pid) == files);
    CHECK_EQ(visit(f.daemon.socket, "./gets.so", "f"), 1);
    CHECK_EQ(result_of(f.client, UNTIDY, "use_thread_data"), 2);
    ws_disconnect(f.client);
    CHECK_SOON(count_in_log(&f.daemon, "kept modules: 1") && daemon_count_renewals(&f.daemon) == 1);
    f = fixture_join(&f.daemon);
    fixture_close(&f);
}

TEST(a_module_that_is_linked_never_to_be_unloaded_is_shed_too)
{
    compile_c("a.so", "-Wl,-z,nodelete", "static int n;" RESULT_IS("++n"));
    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_EQ(visit(daemon.socket, "./a.so", "f"), 1);
    CHECK_SOON(count_in_log(&daemon, "kept modules: 1") && daemon_count_renewals(&daemon) == 1);
    CHECK_EQ(visit(daemon.socket, "./a.so", "f"), 1);
    daemon_stop(&daemon);
}

TEST(memory_and_descriptors_that_modules_leak_are_shed)
{
    compile_c("memory.so", "",
              "#include <string.h>\n" RESULT_IS("!memset(malloc(99 << 20), 1, 99 << 20)"));
    compile_c("files.so", "",
              "int g(void) { for (int i = 0; i < 300; i++) dup(2); return 0; }" RESULT_IS("g()"));
    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_EQ(visit(daemon.socket, "./memory.so", "f"), 0);
    CHECK_SOON(daemon_count_renewals(&daemon) == 1);
    CHECK_EQ(visit(daemon.socket, "./files.so", "f"), 0);
    CHECK_SOON(daemon_count_renewals(&daemon) == 2);
    daemon_stop(&daemon);
}

/* Each client comes before the last has gone, so the loader can reuse none of the room. */
TEST(static_tls_never_runs_out_for_clients_in_turn)
{
    const struct {
        int size, clients;
    } cases[] = { { 64, 60 }, { 60000, 12 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        compile_c("a.so", test_format("-ftls-model=initial-exec -DSIZE=%d", cases[i].size),
                  "static __thread char counts[SIZE];" RESULT_IS("++counts[0]"));
        struct fixture older = fixture_open(1);
        for (int n = 0; n < cases[i].clients; n++) {
            const struct fixture newer = fixture_join(&older.daemon);
            CHECK_EQ(result_of(newer.client, "./a.so", "f"), 1);
            ws_disconnect(older.client);
            older = newer;
        }
        CHECK_EQ(daemon_count_renewals(&older.daemon) > 0, i > 0);
        fixture_close(&older);
    }
}

/* Source for a function that, in the daemon alone, makes the file "in" and then waits for "out". */
#define WAIT_IN_DAEMON                                                                             \
    "(void) { if (getpid() != DAEMON) return; fclose(fopen(\"in\", \"a\"));"                       \
    " while (access(\"out\", F_OK)) usleep(1000); }\n"

TEST(slow_constructors_and_destructors_hold_up_no_other_client)
{
    static const char *const sources[] = {
        "__attribute__((constructor)) static void wait" WAIT_IN_DAEMON RESULT_IS("1"),
        "__attribute__((destructor)) static void wait" WAIT_IN_DAEMON RESULT_IS("1"),
    };
    const struct daemon daemon = daemon_start(.workers = 1);
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        CHECK_SHELL(0, "rm -f in out");
        compile_c("slow.so", test_format("-DDAEMON=%d", daemon.pid), sources[i]);
        const int64_t threads = count_threads(daemon.pid);
        pid_t slow[8];
        for (size_t n = 0; n < COUNT_OF(slow); n++)
            if ((slow[n] = process_fork()) == 0)
                _exit(visit(daemon.socket, "./slow.so", "f") != 1);
        /* Each has a background task, and a thread for its module's code. */
        CHECK_SOON(access("in", F_OK) == 0 &&
                   count_threads(daemon.pid) >= threads + 2 * (int64_t)COUNT_OF(slow));
        CHECK(sum_is_right(daemon.socket));
        file_write("out", "");
        for (size_t n = 0; n < COUNT_OF(slow); n++)
            CHECK_EQ(process_wait(slow[n]), 0);
        CHECK_SOON(count_threads(daemon.pid) <= threads);
    }
    CHECK_EQ(count_in_log(&daemon, "took over"), 0);
    daemon_stop(&daemon);
}

/* The trial in a child process passes, since that has another process id. */
TEST(a_constructor_or_destructor_that_crashes_only_in_the_daemon_is_contained)
{
    struct fixture f = open_with_bystander();
    const char *flags = test_format("-DDAEMON=%d", f.daemon.pid);
    compile_c(
        "first.so", flags,
        "__attribute__((constructor)) void c(void) { if (getpid() == DAEMON) abort(); }" RESULT_IS(
            "1"));
    compile_c(
        "last.so", flags,
        "__attribute__((destructor)) void d(void) { if (getpid() == DAEMON) exit(1); }" RESULT_IS(
            "1"));
    CHECK_FAILS(visit(f.daemon.socket, "./first.so", "f"), -ENOEXEC,
                "constructors crashed with SIGABRT");
    CHECK_EQ(visit(f.daemon.socket, "./last.so", "f"), 1);
    CHECK_SOON(count_in_log(&f.daemon, "destructors called exit()") == 1);
    close_with_bystander(&f);
}

static void crash(struct model *m)
{
    const ws_job job = MODEL_JOB(m, "misbehave_in_task", .value = MISDEED_ABORT);
    CHECK_EQ(ws_parallel_for(m->client, &job), -EFAULT);
}

TEST(a_modules_globals_outlast_another_clients_crash)
{
    /* The second keeps its state on the heap, behind a pointer that never changes. */
    compile_c("plain.so", "", "static int n;" RESULT_IS("++n"));
    compile_c("heap.so", "",
              "static int *n; __attribute__((constructor)) void c(void) { n = calloc(1, 4); }\n"
              "__attribute__((destructor)) void d(void) { free(n); }" RESULT_IS("++*n"));
    struct model m = model_open(2);
    const struct daemon *daemon = &m.fixture.daemon;
    for (unsigned i = 0; i < 2; i++) {
        const char *module = i ? "./heap.so" : "./plain.so";
        struct fixture keeper = fixture_join(daemon);
        CHECK_EQ(result_of(keeper.client, module, "f"), 1);
        crash(&m);
        usleep(400000); /* The daemon looks for its chance every 100 ms. */
        CHECK_EQ(result_of(keeper.client, module, "f"), 2);
        CHECK_EQ(daemon_count_renewals(daemon), i);
        ws_disconnect(keeper.client);
        CHECK_SOON(daemon_count_renewals(daemon) == i + 1);
    }
    model_close(&m);
}

TEST(a_client_is_told_once_when_the_daemon_cannot_keep_its_globals)
{
    if (test_has_sanitizer())
        test_skip("a thousand stopped threads are too many for a sanitizer");
    compile_c("a.so", "", "static int n;" RESULT_IS("++n"));
    struct model m = model_open(2);
    struct fixture keeper = fixture_join(&m.fixture.daemon);
    CHECK_EQ(result_of(keeper.client, "./a.so", "f"), 1);
    for (int i = 0; i < 1024; i++) {
        CHECK(i != 1023 || result_of(keeper.client, "./a.so", "f") == 2);
        crash(&m);
    }
    CHECK_SOON(daemon_count_renewals(&m.fixture.daemon) == 1);
    CHECK_FAILS(result_of(keeper.client, "./a.so", "f"), -ESTALE, "globals");
    CHECK_EQ(result_of(keeper.client, "./a.so", "f"), 1);
    ws_disconnect(keeper.client);
    model_close(&m);
}
