/*
 * ws_loop() and the other calls that take plain functions. Their client lasts as long as the
 * process, so each test makes its calls in a child.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/support/busy.h"
#include "tests/support/visit.h"

#define COUNT 20000

static struct daemon start(unsigned workers)
{
    const struct daemon daemon = daemon_start(.workers = workers);
    test_setenv("WSD_SOCKET", daemon.socket);
    return daemon;
}

/* Runs the function in a child for each size of pool, then with no daemon, and then inline. */
static void check_everywhere(void (*run)(void))
{
    for_each_pool_size(workers) {
        const struct daemon daemon = start(workers);
        IN_CHILD()
            run();
        daemon_stop(&daemon);
    }
    IN_CHILD()
        run();
    test_setenv("WSD_MODE", "inline");
    IN_CHILD()
        run();
}

static void spin(uint64_t ns)
{
    for (const uint64_t end = now_ns() + ns; now_ns() < end;)
        continue;
}

struct visits {
    int64_t first, least_chunk, end;
    uint8_t counts[COUNT];
};

static int visit_each(int64_t begin, int64_t end, void *argument)
{
    struct visits *visits = argument;
    NEED(begin < end && (end - begin >= visits->least_chunk || end == visits->end));
    for (int64_t i = begin; i < end; i++)
        visits->counts[i - visits->first]++;
    spin((uint64_t)(end - begin) * 20);
    return 0;
}

static void need_each_visited_once(int64_t first, int64_t count, int64_t grain)
{
    struct visits visits = { first, grain, first + count, { 0 } };
    NEED(ws_loop_with(&WS_OPTIONS(.min_grain = grain), first, first + count, visit_each, &visits) ==
         0);
    for (int64_t i = 0; i < COUNT; i++)
        NEED(visits.counts[i] == (i < count));
}

static void run_random_loops(void)
{
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        const int64_t count = (int64_t)test_random(&seed, test_random(&seed, 2) ? COUNT : 40) - 2;
        const int64_t firsts[] = { 0, -count / 2, INT64_MIN + 2, INT64_MAX - MAX(count, 0) };
        need_each_visited_once(firsts[round % 4], count,
                               test_random(&seed, 2) ? 0 : (int64_t)test_random(&seed, 300));
    }
}

TEST(each_index_of_a_random_loop_runs_once)
{
    check_everywhere(run_random_loops);
}

static int fail_at_index_7(int64_t begin, int64_t end, void *value)
{
    return begin <= 7 && 7 < end ? *(int *)value : 0;
}

static int return_value(void *value)
{
    return *(int *)value;
}

static void run_failures(void)
{
    int zero = 0, five = 5, negative = -3;
    NEED(ws_loop(0, 100000, fail_at_index_7, &five) == 5 && strstr(ws_last_error(), "returned 5"));
    NEED(ws_loop(0, 100000, fail_at_index_7, &negative) == -EREMOTEIO);
    NEED(ws_loop(7, 8, fail_at_index_7, &negative) == -EREMOTEIO && strstr(ws_last_error(), "-3"));
    NEED(ws_invoke(NULL, return_value, &zero, return_value, &five) == 5);
    NEED(ws_invoke(NULL, return_value, &negative, return_value, &zero) == -EREMOTEIO);

    NEED(ws_loop(0, 1, NULL, NULL) == -EINVAL && strstr(ws_last_error(), "NULL"));
    NEED(ws_invoke(NULL, return_value, &zero, NULL, NULL) == -EINVAL);
    NEED(ws_reduce(NULL, 0, 1, NULL, NULL, NULL, NULL) == -EINVAL);
    NEED(ws_group_new(NULL, NULL) == -EINVAL && ws_group_wait(NULL) == -EINVAL);
    const ws_options bad[] = { { 0 },
                               WS_OPTIONS(.min_grain = -1),
                               WS_OPTIONS(.priority = 9),
                               WS_OPTIONS(.flags = WS_NOTIFY) };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        NEED(ws_loop_with(&bad[i], 0, 8, fail_at_index_7, &five) == -EINVAL);

    /* A later header may add fields, which this library accepts only while they are zero. */
    struct {
        ws_options options;
        uint64_t added;
    } newer = { { .struct_size = sizeof newer }, 0 };
    NEED(ws_loop_with(&newer.options, 0, 8, fail_at_index_7, &zero) == 0);
    newer.added = 1;
    NEED(ws_loop_with(&newer.options, 0, 8, fail_at_index_7, &zero) == -EINVAL);
    NEED(strstr(ws_last_error(), "upgrade"));
}

TEST(failures_and_bad_arguments_are_reported)
{
    check_everywhere(run_failures);
}

/* A partial result is the interval that it covers. */
struct interval {
    int64_t begin, end;
};

static _Atomic int live_intervals;

static int extend(int64_t begin, int64_t end, void **partial, void *failing_index)
{
    if (!*partial) {
        NEED((*partial = malloc(sizeof(struct interval))));
        *(struct interval *)*partial = (struct interval){ begin, begin };
        live_intervals++;
    }
    struct interval *interval = *partial;
    NEED(failing_index || interval->end == begin);
    interval->end = end;
    spin((uint64_t)(end - begin) * 50);
    return failing_index && *(int64_t *)failing_index < end;
}

static void join(void *left, void *right, void *failing_index)
{
    struct interval *first = left, *second = right;
    NEED(failing_index || first->end == second->begin);
    first->end = second->end;
    free(second);
    live_intervals--;
}

static int reduce_once(int64_t begin, int64_t end, void *argument)
{
    for (int64_t i = begin; i < end; i++) {
        const int64_t count = i * i * 7;
        const ws_options options = WS_OPTIONS(.flags = i % 3 ? 0 : WS_DETERMINISTIC);
        int64_t *failing_index = i % 5 == 4 ? &(int64_t){ count / 2 } : NULL;
        void *result;
        NEED(ws_reduce(&options, 0, count, extend, join, failing_index, &result) ==
             !!failing_index);
        const struct interval *all = result;
        NEED(count ? failing_index || (all->begin == 0 && all->end == count) : !all);
        live_intervals -= result != NULL;
        free(result);
    }
    return argument != NULL;
}

static void run_reductions(void)
{
    reduce_once(0, 60, NULL);
    NEED(ws_loop(0, 60, reduce_once, NULL) == 0);
    NEED(live_intervals == 0);
}

TEST(a_reduction_merges_in_order_and_loses_no_partial_result)
{
    check_everywhere(run_reductions);
}

struct counter {
    ws_group *group;
    _Atomic int runs, releases, running, most_running;
};

static int count_run(void *argument)
{
    struct counter *counter = argument;
    const int running = ++counter->running;
    if (running > counter->most_running)
        counter->most_running = running;
    spin(20 * MICROSECOND);
    counter->running--;
    return ++counter->runs == 1000 ? 9 : 0;
}

static void count_release(void *argument)
{
    ((struct counter *)argument)->releases++;
}

static void add_tasks(struct counter *counter, int count)
{
    for (int i = 0; i < count; i++)
        NEED(ws_group_run(counter->group, count_run, count_release, counter) == 0);
}

static int add_ten_tasks(void *counter)
{
    add_tasks(counter, 10);
    return 0;
}

static void run_groups(void)
{
    struct counter counter = { 0 };
    NEED(ws_group_new(&WS_OPTIONS(.max_workers = 2), &counter.group) == 0);
    for (int i = 0; i < 30; i++)
        NEED(ws_group_run(counter.group, add_ten_tasks, NULL, &counter) == 0);
    NEED(ws_group_wait(counter.group) == 0 && counter.runs == 300 && counter.releases == 300);
    NEED(counter.most_running <= 2);

    ws_group_cancel(counter.group);
    add_tasks(&counter, 100);
    NEED(ws_group_wait(counter.group) == -ECANCELED);
    NEED(counter.runs == 300 && counter.releases == 400);

    add_tasks(&counter, 2000);
    NEED(ws_group_wait(counter.group) == 9 && counter.runs <= 1001 && counter.releases == 2400);
    NEED(ws_group_wait(counter.group) == 0);
    ws_group_free(counter.group);
}

TEST(a_group_runs_skips_and_releases_its_tasks)
{
    check_everywhere(run_groups);
}

struct helper_call {
    void (*function)(void);
    _Atomic bool has_begun;
};

static int make_call(void *argument)
{
    struct helper_call *call = argument;
    call->has_begun = true;
    call->function();
    return 0;
}

/* Has the function run on a borrowed seat, by not waiting for its task until that has begun. */
static void run_in_helper(void (*function)(void))
{
    struct helper_call call = { function, false };
    ws_group *group;
    NEED(ws_group_new(NULL, &group) == 0 && ws_group_run(group, make_call, NULL, &call) == 0);
    while (!call.has_begun)
        usleep(100);
    NEED(ws_group_wait(group) == 0);
    ws_group_free(group);
}

static void run_one_loop(void)
{
    need_each_visited_once(0, COUNT, 0);
}

static void need_success(pid_t child, int expected)
{
    int status;
    NEED(waitpid(child, &status, 0) == child && WIFEXITED(status));
    NEED(WEXITSTATUS(status) == expected);
}

static void fork_a_child_with_loops(void)
{
    const pid_t child = fork();
    if (child == 0) {
        sigset_t mask;
        cpu_set_t own, parents;
        NEED(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGTERM));
        NEED(sched_getaffinity(0, sizeof own, &own) == 0);
        NEED(sched_getaffinity(getppid(), sizeof parents, &parents) == 0 &&
             CPU_EQUAL(&own, &parents));
        run_one_loop();
        run_in_helper(run_one_loop);
        _exit(0);
    }
    need_success(child, 0);
}

static void fork_a_child_that_returns(void)
{
    const pid_t child = fork();
    if (child != 0)
        need_success(child, WS_FORKED_STATUS);
}

static void *loop_for_ever(void *argument)
{
    for (;;)
        run_one_loop();
    return argument;
}

static void check_no_seat_is_lost(const struct daemon *daemon)
{
    CHECK_SOON(daemon_status(daemon->socket)->n_jobs == 0);
    struct fixture f = fixture_join(daemon);
    fixture_run_on_every_worker(&f);
    fixture_close(&f);
}

TEST(a_child_of_fork_runs_loops_of_its_own)
{
    if (test_has_sanitizer())
        test_skip("a sanitizer does not survive a fork() beside other threads");
    const struct daemon daemon = start(2);
    IN_CHILD() {
        ws_group *group;
        NEED(ws_group_new(NULL, &group) == 0);
        run_in_helper(fork_a_child_with_loops);
        run_in_helper(fork_a_child_that_returns);
        fork_a_child_with_loops();
        NEED(pthread_create(&(pthread_t){ 0 }, NULL, loop_for_ever, NULL) == 0);
        for (int i = 0; i < 20; i++)
            fork_a_child_with_loops();
        const pid_t child = fork();
        if (child == 0)
            _exit(ws_group_wait(group) != -ECHILD);
        need_success(child, 0);
    }
    check_no_seat_is_lost(&daemon);
}

static void exit_with_3(void)
{
    exit(3);
}

TEST(a_program_may_exit_while_it_has_seats)
{
    const struct daemon daemon = start(2);
    for (int round = 0; round < 10; round++) {
        const pid_t child = process_fork();
        if (child == 0 && round % 2) {
            run_in_helper(exit_with_3);
            _exit(1);
        } else if (child == 0) {
            pthread_t thread;
            NEED(pthread_create(&thread, NULL, loop_for_ever, NULL) == 0);
            pthread_detach(thread);
            run_one_loop();
            exit_with_3();
        }
        CHECK_EQ(process_wait(child), 3);
    }
    check_no_seat_is_lost(&daemon);
}

static int reach_cancellation_point(int64_t begin, int64_t end, void *count)
{
    pthread_testcancel();
    *(_Atomic int64_t *)count += end - begin;
    return 0;
}

static void *loop_while_cancelled(void *count)
{
    pthread_cancel(pthread_self());
    for (int64_t size = 1; size <= 100; size++)
        NEED(ws_loop(0, size, reach_cancellation_point, count) == 0);
    pthread_testcancel();
    return NULL;
}

static void run_cancelled_thread(void)
{
    _Atomic int64_t count = 0;
    pthread_t thread;
    void *value;
    NEED(pthread_create(&thread, NULL, loop_while_cancelled, (void *)&count) == 0);
    NEED(pthread_join(thread, &value) == 0 && value == PTHREAD_CANCELED && count == 5050);
}

TEST(cancelling_a_thread_takes_effect_only_after_its_loop)
{
    check_everywhere(run_cancelled_thread);
}

static void need_signals_blocked(void)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    NEED(sigismember(&mask, SIGINT) && sigismember(&mask, SIGRTMIN) &&
         !sigismember(&mask, SIGSEGV));
}

/* Any thread that did not block the signal would die of it. */
TEST(no_thread_of_the_librarys_takes_a_signal)
{
    const struct daemon daemon = start(4);
    IN_CHILD() {
        run_in_helper(need_signals_blocked);
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGUSR1);
        sigset_t old;
        pthread_sigmask(SIG_BLOCK, &set, &old);
        NEED(!sigismember(&old, SIGINT));
        for (int i = 0; i < 50; i++) {
            kill(getpid(), SIGUSR1);
            run_one_loop();
            NEED(sigwaitinfo(&set, NULL) == SIGUSR1);
        }
    }
    daemon_stop(&daemon);
}

static void crash(void)
{
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

TEST(a_crash_in_a_local_callback_is_the_programs)
{
    const struct daemon daemon = start(2);
    const pid_t child = process_fork();
    if (child == 0) {
        run_in_helper(crash);
        _exit(0);
    }
    CHECK_EQ(process_wait(child), 128 + SIGSEGV);
    check_no_seat_is_lost(&daemon);
}

/* The host does not link the library, so the plugin's dlclose() drops the last reference. */
TEST(a_plugin_that_has_run_loops_may_be_unloaded)
{
    const struct daemon daemon = start(2);
    compile_c(
        "plugin.so", LINK_LIBRARY,
        "#include <ws/client.h>\n"
        "static int add(int64_t begin, int64_t end, void *sum)"
        " { usleep(100); *(_Atomic int64_t *)sum += end - begin; return 0; }\n"
        "int run(void) { _Atomic int64_t sum = 0; ws_loop(0, 99, add, &sum); return sum; }\n");
    file_write("host.c", "#include <dlfcn.h>\n#include <unistd.h>\n"
                         "int main(void) { for (int i = 0; i < 20; i++) {"
                         " void *plugin = dlopen(\"./plugin.so\", RTLD_NOW);"
                         " if (((int (*)(void))dlsym(plugin, \"run\"))() != 99) return 1;"
                         " dlclose(plugin); usleep(i * 100); } }\n");
    CHECK_SHELL(0, TEST_CC " host.c -ldl && ./a.out");
    check_no_seat_is_lost(&daemon);
}
