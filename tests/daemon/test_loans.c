/* Lending seats: what the tools show, what limits it, and what happens when either side fails. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "common/base/futex.h"
#include "proto/shm/layout.h"
#include "tests/support/busy.h"
#include "tests/support/model.h"
#include "tests/support/raw.h"

#define CTL WSCTL " --socket socket "

/* A process whose local job takes every seat, and stays in its callbacks. */
static pid_t borrow_every_seat(const struct daemon *daemon, unsigned workers)
{
    struct tally *tally = process_share(sizeof *tally);
    tally->quorum = UINT32_MAX;
    const pid_t pid = process_fork();
    if (pid == 0) {
        ws_client *client;
        const ws_range range = WS_RANGE(tally, 1);
        ws_job job =
            WS_JOB(.end = workers, .ranges = &range, .range_count = 1, .flags = WS_OFFLOAD);
        NEED(ws_connect(daemon->socket, &client) == 0);
        NEED(resolve_locally(client, CALLBACKS, "tally", &job.callback) == 0);
        _exit(ws_parallel_for(client, &job));
    }
    CHECK_SOON(tally->entered == workers);
    CHECK(count_loans(daemon, pid) >= workers);
    return pid;
}

TEST(the_tools_show_loans)
{
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t pid = borrow_every_seat(&daemon, 2);
    CHECK_SHELL(0, CTL "status --json | jq -e '.clients[0].loans == 2 and"
                       " all(.workers[]; .state == \"lent\" and .callback == \"(local)\")'");
    CHECK_SHELL(0, CTL "status");
    CHECK_EQ(count_occurrences(shell_output(), " lent "), 2);
    CHECK_SHELL(0, CTL "jobs");
    CHECK_EQ(count_occurrences(shell_output(), " loan "), 2);
    CHECK_SHELL(0, CTL "top --json --count 1 --interval 0.3 |"
                       " jq -e '.workers[0].busy > 0.5 and .clients[0].pool_cpus > 1'");
    CHECK_SHELL(0, CTL "trace --seconds 0.1 | jq -e '[.traceEvents[] | select(.ph == \"X\")] |"
                       " length == 2 and all(.name == \"(local)\" and .dur >= 100000)'");
    kill(pid, SIGKILL);
    CHECK_SOON(daemon_status(daemon.socket)->n_jobs == 0);
    daemon_stop(&daemon);
}

TEST(cancelling_a_loan_takes_the_seat_back_and_fails_no_job)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    struct busy *busy = busy_start();
    CHECK_SOON(shell(CTL "cancel --pid %d", busy->pid) == 0);
    busy_check_helped(busy);
    busy_stop(busy);
    daemon_stop(&daemon);
}

/* Whether no thread of the process runs for a while. */
static bool stays_asleep(pid_t pid)
{
    return shell(
               "count() { cat /proc/%d/task/*/status | grep -E 'ctxt|^State'; };"
               "before=$(count); sleep 0.5; [[ $(count) == \"$before\" && $before != *running* ]]",
               pid) == 0;
}

TEST(a_program_without_loops_holds_no_seat_and_uses_no_cpu)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    struct busy *busy = busy_start();
    busy_check_helped(busy);
    busy->is_resting = true;
    CHECK_SOON(count_loans(&daemon, busy->pid) == 0);
    if (!test_has_sanitizer()) /* ThreadSanitizer has a thread of its own, which never rests. */
        CHECK_SOON(stays_asleep(busy->pid));
    CHECK_EQ(count_loans(&daemon, busy->pid), 0);
    daemon_stop(&daemon);
}

static void need_two_cpus(void)
{
    if (SHELL_NUMBER("nproc") < 2)
        test_skip("it needs two CPUs");
}

static void check_in_pool(const struct daemon *daemon, const struct busy *busy)
{
    CHECK_SOON(count_loans(daemon, busy->pid) > 0);
    busy_check_helped(busy);
}

TEST(work_goes_on_whatever_becomes_of_the_daemon_and_joins_the_pool_again)
{
    need_two_cpus();
    struct busy *busy = busy_start();
    busy_check_helped(busy);

    struct daemon daemon = daemon_start(.workers = 2);
    check_in_pool(&daemon, busy);
    daemon_kill(&daemon);
    busy_check_helped(busy);

    daemon = daemon_start(.workers = 3);
    check_in_pool(&daemon, busy);
    daemon_stop(&daemon);
    busy_check_helped(busy);

    daemon = daemon_start(.workers = 2);
    check_in_pool(&daemon, busy);
    busy_stop(busy);
    daemon_stop(&daemon);
}

/* The job is left to other threads, so it can only end if they get seats. */
static void need_offloaded_job_to_end(ws_client *client)
{
    struct tally tally = { .quorum = 2 };
    const ws_range range = WS_RANGE(&tally, 1);
    ws_job job = WS_JOB(.end = 2, .ranges = &range, .range_count = 1, .flags = WS_OFFLOAD);
    NEED(resolve_locally(client, CALLBACKS, "tally", &job.callback) == 0);
    NEED(ws_parallel_for(client, &job) == 0 && tally.indices == 2);
}

TEST(a_daemon_that_is_stopped_holds_up_no_local_job)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    IN_CHILD() {
        ws_client *client;
        NEED(ws_connect(daemon.socket, &client) == 0);
        need_offloaded_job_to_end(client);
        kill(daemon.pid, SIGSTOP);
        for (int i = 0; i < 20; i++, usleep(5000)) /* The pauses let the seats go back. */
            need_offloaded_job_to_end(client);
        ws_disconnect(client);
    }

    need_two_cpus();
    struct busy *late = busy_start();
    busy_check_helped(late);
    kill(daemon.pid, SIGCONT);
    check_in_pool(&daemon, late);
    busy_stop(late);
    daemon_stop(&daemon);
}

/* A daemon of the first release gives this library no ring either. */
TEST(a_daemon_that_cannot_lend_is_no_failure)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    test_setenv("WSD_MODE", "socket");
    struct busy *busy = busy_start();
    CHECK_SOON(daemon_status(daemon.socket)->n_clients == 1);
    busy_check_helped(busy);
    CHECK_EQ(count_loans(&daemon, busy->pid), 0);
    busy_stop(busy);
    daemon_stop(&daemon);
}

static void run_loop(struct fixture *f, uint64_t flags)
{
    ws_job job = fixture_job(f, 0, 1000);
    job.flags = flags;
    f->tally->ns_per_index = 10 * MICROSECOND;
    CHECK(ws_parallel_for(f->client, &job) == 0 && f->tally->sum == 499500);
}

static void run_in_pool(struct fixture *f)
{
    run_loop(f, WS_OFFLOAD);
}

TEST(a_borrower_that_keeps_every_seat_holds_up_nobody)
{
    static const int signals[] = { 0, SIGSTOP, SIGKILL };
    const unsigned workers = pool_size(2);
    struct fixture f = fixture_open(workers);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        const pid_t pid = borrow_every_seat(&f.daemon, workers);
        kill(pid, signals[i]);
        run_in_pool(&f);
        struct busy *other = busy_start();
        check_in_pool(&f.daemon, other);
        busy_stop(other);
        kill(pid, SIGKILL);
        CHECK_SOON(daemon_status(f.daemon.socket)->n_jobs == 0);
    }
    fixture_close(&f);
}

TEST(many_stopped_borrowers_do_not_hold_up_their_users_other_clients)
{
    NOT_WIDE();
    struct fixture f = fixture_open(1);
    for (int i = 0; i < 20; i++)
        kill(borrow_every_seat(&f.daemon, 1), SIGSTOP);
    run_in_pool(&f);
    CHECK(daemon_count_workers(&f.daemon, ".") < 10);
    /* They make no crowd either, in which a caller would leave its loop to the pool. */
    CHECK_SOON((run_loop(&f, 0), f.tally->chunks_in_caller > 0));
    fixture_close(&f);
}

TEST(a_job_in_the_pool_gets_past_its_own_clients_loans)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    ws_client *client;
    CHECK_EQ(ws_connect(daemon.socket, &client), 0);
    static struct tally tally = { .ns_per_index = 100 * MICROSECOND };
    const ws_range range = WS_RANGE(&tally, 1);
    ws_job endless = WS_JOB(.end = INT32_MAX, .ranges = &range, .range_count = 1);
    CHECK_EQ(resolve_locally(client, CALLBACKS, "tally", &endless.callback), 0);
    CHECK_EQ(ws_submit(client, &endless, NULL), 0);
    CHECK_SOON(tally.indices > 3000); /* By then the daemon's monitor has gone to sleep. */

    ws_job job = WS_JOB(.end = 1, .flags = WS_OFFLOAD, .timeout_ms = 30000);
    CHECK_EQ(ws_resolve(client, CALLBACKS, "echo", &job.callback), 0);
    const int status = ws_parallel_for(client, &job);
    ws_disconnect(client);
    CHECK_EQ(status, 0);
    daemon_stop(&daemon);
}

static uint64_t charged_to_first_client(const struct daemon *daemon)
{
    return daemon_status(daemon->socket)->clients[0]->cpu_ns;
}

TEST(a_seat_that_is_kept_is_paid_for_and_lent_again_once_it_is_returned)
{
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 2);
    struct busy *busy = busy_start();
    check_in_pool(&daemon, busy);
    busy->is_stuck = true;
    CHECK_SOON(busy->stuck_helpers > 0);
    struct fixture f = fixture_join(&daemon);
    /* One job could end on the other seat, with no recall. These two wait for each other. */
    ws_job job = fixture_job(&f, 0, 1);
    job.flags = WS_OFFLOAD;
    job.priority = WS_URGENT;
    f.tally->quorum = 2;
    CHECK_EQ(ws_submit(f.client, &job, NULL), 0);
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_SHELL(0, CTL "jobs");
    CHECK_HAS(shell_output(), "stopping");
    const uint64_t charged = charged_to_first_client(&daemon);
    CHECK_SOON(charged_to_first_client(&daemon) > charged + 50 * MILLISECOND);

    busy->is_stuck = false;
    busy_check_helped(busy);
    busy_stop(busy);
    fixture_close(&f);
}

/* Mostly writes values that mean something, since those get further than noise does. */
static _Noreturn void scribble(struct channel *channel, unsigned workers)
{
    _Atomic uint32_t *const head = (_Atomic uint32_t *)&channel->loans;
    for (uint64_t seed = 1;;) {
        _Atomic uint32_t *word = test_random(&seed, 2)
                                     ? &channel->loans.words[test_random(&seed, workers)]
                                     : &head[test_random(&seed, CACHE_LINE / sizeof *head)];
        *word = (uint32_t)test_random(&seed, test_random(&seed, 4) ? 4 : UINT32_MAX);
        futex_wake(word);
        futex_wake(&channel->wake_words[test_random(&seed, workers)]);
        usleep((useconds_t)test_random(&seed, 200));
    }
}

TEST(a_borrower_that_scribbles_on_its_loans_harms_only_itself)
{
    const unsigned workers = pool_size(2);
    struct fixture f = fixture_open(workers);
    struct dial *raw = raw_greet(f.daemon.socket, WSD__FEATURE__FEATURE_RING);
    closep(&(int){ wire_take_fd(&raw->reader) });
    CLEANUP(closep) const int channel_fd = wire_take_fd(&raw->reader);
    if (process_fork() == 0)
        scribble(raw_map(channel_fd, sizeof(struct channel)), workers);

    struct busy *busy = busy_start();
    for (int round = 0; round < 100; round++) {
        Wsd__Doorbell doorbell = WSD__DOORBELL__INIT;
        WIRE_SET(&doorbell, priority, round % RANK_COUNT + WS_BATCH);
        raw_send(raw, REQUEST(DOORBELL, doorbell, &doorbell), -1);
        run_in_pool(&f);
    }
    CHECK_SOON(daemon_status(f.daemon.socket)->clients[1]->jobs_done > 0);
    check_in_pool(&f.daemon, busy);
    busy_stop(busy);
    fixture_close(&f);
}

/* The daemon stops cleanly only if it has let go of every client. A new worker is slow to lend. */
TEST(a_client_that_leaves_just_as_it_is_lent_a_seat_is_forgotten)
{
    NOT_WIDE();
    for (uint64_t round = 0; round < 100; round++) {
        const struct daemon daemon = daemon_start(.workers = 2);
        struct dial *raw = raw_greet(daemon.socket, WSD__FEATURE__FEATURE_RING);
        closep(&(int){ wire_take_fd(&raw->reader) });
        CLEANUP(closep) const int channel_fd = wire_take_fd(&raw->reader);
        struct channel *channel = raw_map(channel_fd, sizeof *channel);
        channel->loans.words[0] = channel->loans.words[1] = LOAN_READY;
        channel->loans.wanted[RANK_NORMAL] = 2;
        raw_send(raw, REQUEST(DOORBELL, doorbell, &(Wsd__Doorbell)WSD__DOORBELL__INIT), -1);
        for (const uint64_t until = now_ns() + round * 2 * MICROSECOND; now_ns() < until;)
            continue;
        dial_close(raw);
        daemon_stop(&daemon);
    }
}

/* A client that says that it runs members, and is busy whenever keep_busy() is called. */
struct pretender {
    struct dial *raw;
    struct channel_ring *ring;
    enum rank rank;
};

static struct pretender pretend(const struct daemon *daemon, enum rank rank)
{
    struct dial *raw = raw_greet(daemon->socket, WSD__FEATURE__FEATURE_RING);
    closep(&(int){ wire_take_fd(&raw->reader) });
    CLEANUP(closep) const int channel_fd = wire_take_fd(&raw->reader);
    struct channel *channel = raw_map(channel_fd, sizeof *channel);
    channel->rings[rank].has_members = 1;
    channel->rings[rank].local_calls = 1;
    return (struct pretender){ raw, &channel->rings[rank], rank };
}

/* Returns the first one's fair number of seats. */
static uint32_t keep_busy(const struct pretender *clients, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Wsd__Doorbell doorbell = WSD__DOORBELL__INIT;
        WIRE_SET(&doorbell, priority, (int)clients[i].rank + WS_BATCH);
        clients[i].ring->last_call_ns = now_ns();
        if (!atomic_exchange(&clients[i].ring->watched, 1))
            raw_send(clients[i].raw, REQUEST(DOORBELL, doorbell, &doorbell), -1);
    }
    return clients[0].ring->fair_seats;
}

TEST(a_serial_client_takes_one_seat_and_parallel_ones_divide_the_rest)
{
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 8);
    const struct pretender clients[] = { pretend(&daemon, RANK_NORMAL),
                                         pretend(&daemon, RANK_NORMAL),
                                         pretend(&daemon, RANK_URGENT),
                                         pretend(&daemon, RANK_BATCH) };
    struct busy *busy = busy_start();
    CHECK_SOON(keep_busy(clients, 1) == 4);
    CHECK_SOON(keep_busy(clients, 2) == 3);
    CHECK_SOON(keep_busy(clients, 4) == 3 && clients[2].ring->fair_seats == 0 &&
               clients[3].ring->fair_seats == 2);
    busy_stop(busy);
    CHECK_SOON(keep_busy(clients, 1) == 0);
    daemon_stop(&daemon);
}

TEST(eight_callers_borrow_no_more_seats_than_the_pool_has)
{
    for_each_pool_size(workers) {
        const struct daemon daemon = daemon_start(.workers = workers);
        struct busy *busy = busy_start(.callers = 8);
        CHECK_SOON(count_loans(&daemon, busy->pid) <= workers && busy->loops > 50);
        busy_stop(busy);
        CHECK(busy->most_helpers <= MAX(workers, 1));
        daemon_stop(&daemon);
    }
}

static int last_allowed_cpu(void)
{
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    int cpu = CPU_SETSIZE - 1;
    while (!CPU_ISSET(cpu, &set))
        cpu--;
    return cpu;
}

static void keep_to_one_cpu(void)
{
    cpu_set_t set = { 0 };
    CPU_SET(last_allowed_cpu(), &set);
    NEED(sched_setaffinity(0, sizeof set, &set) == 0);
}

static void write_or_fail(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    NEED(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* Few tests may make a control group, so the child gets a stand-in for the file system. */
static void pretend_quota_of_one_cpu(void)
{
    const uid_t uid = getuid();
    const gid_t gid = getgid();
    NEED(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
    write_or_fail("/proc/self/setgroups", "deny");
    write_or_fail("/proc/self/uid_map", test_format("%u %u 1", uid, uid));
    write_or_fail("/proc/self/gid_map", test_format("%u %u 1", gid, gid));
    NEED(mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL) == 0);
    NEED(mkdir("/sys/fs/cgroup/cpu", 0700) == 0);
    write_or_fail("/sys/fs/cgroup/cpu.max", "100000 100000\n");
    write_or_fail("/sys/fs/cgroup/cpu/cpu.max", "100000 100000\n");
}

/* Runs the program alone and then in a crowd, where it leaves its loops to borrowed seats. */
static const struct busy *run_restricted(void (*prepare)(void))
{
    const struct daemon daemon = daemon_start(0);
    struct busy *busy = busy_start(.prepare = prepare);
    CHECK_SOON(busy->loops > 10);
    struct busy *rivals[] = { busy_start(), busy_start() };
    check_in_pool(&daemon, busy);
    busy_stop(busy);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        busy_stop(rivals[i]);
    daemon_stop(&daemon);
    return busy;
}

TEST(a_borrower_keeps_to_its_affinity)
{
    NOT_WIDE();
    const struct busy *busy = run_restricted(keep_to_one_cpu);
    CHECK_EQ(busy->cpus, UINT64_C(1) << last_allowed_cpu() % 64);
    CHECK_EQ(busy->most_helpers, 1);
}

TEST(a_borrower_keeps_to_its_quota)
{
    NOT_WIDE();
    if (test_has_sanitizer() || shell("unshare -rm mount -t tmpfs none /sys/fs/cgroup") != 0)
        test_skip("it needs to make a mount namespace, in a process with one thread");
    CHECK_EQ(run_restricted(pretend_quota_of_one_cpu)->most_helpers, 1);
}
