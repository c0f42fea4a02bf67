/* Clients that fork, and clients that die. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "tests/support/model.h"
#include "tests/support/raw.h"

#define ITEMS 4096

struct counter {
    ws_client *client;
    ws_callback_id increment;
    _Atomic bool stop;
    int failures;
};

static int increment(const struct counter *counter, uint32_t *items)
{
    const ws_range range = WS_RANGE(items, ITEMS);
    return ws_parallel_for(counter->client, &WS_JOB(.callback = counter->increment, .end = ITEMS,
                                                    .ranges = &range, .range_count = 1));
}

static bool counts_right(const struct counter *counter)
{
    uint32_t *items = ws_alloc(counter->client, ITEMS * sizeof *items);
    const bool right = items && increment(counter, items) == 0 && increment(counter, items) == 0 &&
                       items[0] == 2 && items[ITEMS - 1] == 2;
    ws_free(counter->client, items);
    return right;
}

static void *keep_counting(void *argument)
{
    struct counter *counter = argument;
    while (!counter->stop)
        counter->failures += !counts_right(counter);
    return NULL;
}

TEST(a_child_has_a_connection_of_its_own_and_only_inherited_buffers)
{
    struct fixture f = fixture_open(2);
    struct counter counter = { .client = f.client, .increment = fixture_resolve(&f, "increment") };
    uint32_t *own = fixture_alloc(&f, ITEMS * sizeof *own),
             *shared = ws_alloc_flags(f.client, ITEMS * sizeof *shared, WS_INHERIT);
    own[0] = 77;
    const ws_job job = fixture_job(&f, 0, 1);
    ws_future *future = model_submit(&(struct model){ .client = f.client }, job);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, keep_counting, &counter), 0);

    enum {
        CHILDREN = 30
    };
    int failures = 0;
    for (int i = 0; i < CHILDREN; i++) {
        const pid_t child = process_fork();
        if (child == 0 && i % 3 == 0)
            _exit(0);
        if (child == 0) {
            const bool right = counts_right(&counter) && increment(&counter, shared) == 0 &&
                               increment(&counter, own) == -EINVAL &&
                               strstr(ws_last_error(), "WS_INHERIT") &&
                               ws_wait(future, -1) == -ECHILD && ws_cancel(future) == -ECHILD;
            ws_future_free(future);
            ws_free(f.client, own);
            ws_free(f.client, shared);
            const bool still_right = counts_right(&counter);
            ws_disconnect(f.client);
            _exit(!right || !still_right);
        }
        failures += process_wait(child) != 0;
    }
    counter.stop = true;
    pthread_join(thread, NULL);
    CHECK(failures == 0 && counter.failures == 0 && model_finish(future) == 0);
    CHECK(own[0] == 77 && shared[0] == 2 * CHILDREN / 3 && shared[ITEMS - 1] == shared[0]);
    CHECK(!ws_alloc_flags(f.client, 1, 4) && errno == EINVAL);
    fixture_close(&f);
}

static _Noreturn void fork_mid_job_and_die(const char *socket, _Atomic pid_t *child)
{
    ws_client *client;
    ws_callback_id id;
    struct tally *tally;
    if (ws_connect(socket, &client) || ws_resolve(client, CALLBACKS, "tally", &id) ||
        !(tally = ws_alloc(client, sizeof *tally)))
        _exit(1);
    tally->ns_per_index = MILLISECOND;
    const ws_range range = WS_RANGE(tally, 1);
    if (ws_submit(client,
                  &WS_JOB(.callback = id, .end = INT32_MAX, .ranges = &range, .range_count = 1),
                  NULL))
        _exit(1);
    const pid_t pid = fork();
    if (pid == 0)
        _exit((int)sleep(300));
    *child = pid;
    _exit(pid < 0);
}

TEST(a_parent_that_dies_is_released_though_its_child_lives)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    const unsigned mappings = count_shared_mappings(daemon.pid);
    _Atomic pid_t *child = process_share(sizeof *child);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t parent = process_fork();
    if (parent == 0)
        fork_mid_job_and_die(daemon.socket, child);
    CHECK_EQ(process_wait(parent), 0);
    process_adopt(*child);

    CHECK_SOON(daemon_status(daemon.socket)->n_clients == 0 &&
               count_shared_mappings(daemon.pid) == mappings);
    CHECK_SHELL(0, "! grep wsd-buffers /proc/%d/maps && ! ls -l /proc/%d/fd | grep wsd-buffers",
                *child, *child);
    CHECK_EQ(kill(*child, 0), 0);
    daemon_stop(&daemon);
}

static void kill_clients(struct fixture *bystander, int count, uint64_t *seed)
{
    while (count--) {
        const pid_t child = process_fork();
        while (child == 0)
            if (!sum_is_right(bystander->daemon.socket))
                _exit(1);
        const ws_job job = fixture_job(bystander, 0, 1000000);
        CHECK(ws_parallel_for(bystander->client, &job) == 0 &&
              bystander->tally->sum == 499999500000);
        usleep((useconds_t)test_random(seed, 10000));
        kill(child, SIGKILL);
        CHECK_EQ(process_wait(child), 128 + SIGKILL);
    }
}

TEST(a_thousand_killed_clients_leave_nothing_behind)
{
    /* Each of malloc's arenas keeps some freed memory, and many workers use many arenas. */
    test_setenv("MALLOC_ARENA_MAX", "1");
    struct fixture f = fixture_open(2);
    const pid_t pid = f.daemon.pid;
    const unsigned files = raw_count_daemon_files(&f.daemon), mappings = count_shared_mappings(pid);
    uint64_t seed = 1;
    /* A worker allocates its signal stack at its first job and keeps it, which is no leak. */
    fixture_run_on_every_worker(&f);
    kill_clients(&f, 50, &seed);
    const uint64_t resident = count_resident_bytes(pid);
    kill_clients(&f, test_is_quick() ? 10 : 950, &seed);
    CHECK_SOON(count_open_files(pid) == files && count_shared_mappings(pid) == mappings);
    CHECK(test_has_sanitizer() || count_resident_bytes(pid) < resident + (1 << 20));
    fixture_close(&f);
}

/* As in a container, where the daemon's files and processes cannot be seen. */
TEST(a_client_in_namespaces_of_its_own_needs_only_the_socket)
{
    if (test_has_sanitizer() || shell("unshare --mount --pid --net --ipc --fork true") != 0)
        test_skip("it needs to make namespaces, and no sanitizer");
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(
        0, "unshare --mount --pid --net --ipc --fork --mount-proc sh -ec 'mount -t tmpfs none "
           "/dev/shm;"
           " mkdir own; mount -t tmpfs none own; cp " BUILT(
               "examples/cg/.libs/*") " own;"
                                      " LD_LIBRARY_PATH=" BUILT(
                                          "libclient/.libs") " WSD_SOCKET=socket own/cg -n 200'");
    const Wsd__Status *status = daemon_status(daemon.socket);
    CHECK(status->workers[0]->chunks + status->workers[1]->chunks > 0);
    daemon_stop(&daemon);
}
