/* The daemon as a process: its socket, its CPUs, its event loop, and its start and end. */
#include <sched.h>
#include <signal.h>

#include "tests/support/raw.h"

#define TEN "0123456789"

static cpu_set_t allowed_cpus(void)
{
    cpu_set_t set;
    CHECK_EQ(sched_getaffinity(0, sizeof set, &set), 0);
    return set;
}

/* Both what the daemon reports, and what the kernel says of its threads. */
static void check_seats_on(const struct daemon *daemon, const cpu_set_t *cpus)
{
    const Wsd__Status *status = daemon_status(daemon->socket);
    CHECK_EQ(status->n_workers, CPU_COUNT(cpus));
    for (size_t seat = 0, cpu = 0; seat < status->n_workers; seat++, cpu++) {
        while (!CPU_ISSET(cpu, cpus))
            cpu++;
        CHECK(status->workers[seat]->has_cpu && status->workers[seat]->cpu == cpu);
        CHECK_SHELL(0, "cat $(grep -lx 'Name:.wsd-work-%zu' /proc/%d/task/*/status)", seat,
                    daemon->pid);
        CHECK_HAS(shell_output(), test_format("Cpus_allowed_list:\t%zu\n", cpu));
    }
}

TEST(there_is_a_pinned_seat_on_each_allowed_cpu)
{
    NOT_WIDE();
    cpu_set_t cpus = allowed_cpus();
    struct daemon daemon = daemon_start(0);
    check_seats_on(&daemon, &cpus);
    daemon_stop(&daemon);

    /* The highest, and where there are enough, another with a gap between. */
    const cpu_set_t all = cpus;
    const char *list = "";
    CPU_ZERO(&cpus);
    for (int cpu = CPU_SETSIZE - 1, seen = 0; cpu >= 0 && seen < 3; cpu--) {
        if (CPU_ISSET(cpu, &all) && seen++ != 1) {
            CPU_SET(cpu, &cpus);
            list = test_format("%d%s%s", cpu, *list ? "," : "", list);
        }
    }
    daemon = daemon_start(.launcher = test_format("taskset -c %s", list));
    check_seats_on(&daemon, &cpus);
    CHECK(sum_is_right(daemon.socket));
    daemon_stop(&daemon);
}

static void check_unpinned(const struct daemon *daemon)
{
    CHECK(sum_is_right(daemon->socket));
    CHECK(!daemon_status(daemon->socket)->workers[0]->has_cpu);
    CHECK_EQ(count_occurrences(file_read(daemon->log), "not pinned"), 1);
    daemon_stop(daemon);
}

TEST(workers_run_unpinned_when_refused_or_too_many)
{
    struct daemon daemon = daemon_start(.refused = "sched_setaffinity", .refusal = EPERM);
    check_unpinned(&daemon);
    const cpu_set_t cpus = allowed_cpus();
    daemon = daemon_start(.workers = (unsigned)CPU_COUNT(&cpus) + 1);
    check_unpinned(&daemon);
}

TEST(the_event_loop_is_the_one_that_this_run_is_meant_to_test)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    const char *meant = getenv("WSD_TEST_LOOP"), *loop = daemon_status(daemon.socket)->event_loop;
    const bool refused = strstr(file_read(daemon.log), "io_uring is not available");
    daemon_stop(&daemon);
    if (meant && strcmp(meant, "epoll") == 0)
        CHECK_HAS(loop, "epoll");
    else if (refused)
        test_skip("this machine refuses io_uring, so every run is on epoll");
    else
        CHECK_HAS(loop, "io_uring");
}

TEST(epoll_stands_in_however_io_uring_is_refused)
{
    const int refusals[] = { EPERM, ENOSYS, ENOMEM, EINVAL };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const struct daemon daemon =
            daemon_start(.refused = "io_uring_setup", .refusal = refusals[i]);
        CHECK(sum_is_right(daemon.socket));
        CHECK_HAS(daemon_status(daemon.socket)->event_loop, "epoll");
        CHECK_EQ(count_occurrences(file_read(daemon.log), strerror(refusals[i])), 1);
        daemon_stop(&daemon);
    }
}

TEST(a_socket_left_by_a_kill_is_replaced)
{
    struct daemon daemon = daemon_start(.workers = 1);
    for (int i = 0; i < 5; i++) {
        kill(daemon.pid, SIGKILL);
        CHECK_EQ(process_wait(daemon.pid), 128 + SIGKILL);
        CHECK_EQ(access(daemon.socket, F_OK), 0);
        daemon = daemon_start(.workers = 1);
    }
    CHECK(sum_is_right(daemon.socket));
    daemon_stop(&daemon);
    CHECK_SHELL(0, "! ls socket*");
}

TEST(a_live_socket_and_other_files_are_left_alone)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_SHELL(1, WSD " --socket socket");
    CHECK_HAS(shell_output(), "already listening");
    CHECK_EQ(daemon_status(daemon.socket)->pid, daemon.pid);
    daemon_stop(&daemon);

    file_write("precious", "words");
    CHECK_SHELL(1, WSD " --socket precious");
    CHECK_HAS(shell_output(), "not a socket");
    CHECK_HAS(file_read("precious"), "words");
    CHECK_SHELL(1, WSD " --socket missing/socket");
    CHECK_HAS(shell_output(), "No such file or directory");
}

TEST(a_path_may_have_107_bytes_and_no_more)
{
    const char *too_long = TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN "12345678";
    ws_client *client;
    CHECK_FAILS(ws_connect(too_long, &client), -ENAMETOOLONG, "108 bytes");
    CHECK_SHELL(1, WSD " --socket %s", too_long);
    CHECK_HAS(shell_output(), "too long");

    const struct daemon daemon =
        daemon_start(.arguments = test_format("--socket %s", too_long + 1));
    CHECK(sum_is_right(too_long + 1));
    daemon_stop(&daemon);
}

TEST(bad_options_are_named)
{
    const char *cases[][2] = {
        { "--workers 0", "--workers takes" },
        { "--workers 2x", "not '2x'" },
        { "--workers 99999", "from 1 to 4096" },
        { "--spin-us -1", "--spin-us takes" },
        { "--idle-exit-s ''", "--idle-exit-s takes" },
        { "--client-job-bytes 4X", "such as 512MiB" },
        { "--trusted-group nosuch", "no group 'nosuch'" },
        { "--nonsense", "nonsense" },
        { "stray", "'stray'" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_SHELL(2, WSD " --socket socket %s", cases[i][0]);
        CHECK_HAS(shell_output(), cases[i][1]);
    }
}

TEST(a_daemon_out_of_files_says_so_once_and_recovers)
{
    const struct daemon daemon = daemon_start(.workers = 1, .launcher = "prlimit --nofile=32");
    struct fixture f = fixture_join(&daemon);
    struct dial *crowd[40];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = raw_connect(daemon.socket);
    CHECK_SOON(strstr(file_read(daemon.log), "must wait"));
    ws_job job = fixture_job(&f, 0, 300);
    job.flags = WS_OFFLOAD;
    f.tally->ns_per_index = MILLISECOND; /* Meanwhile it tries to accept again. */
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);

    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        dial_close(crowd[i]);
    CHECK_EQ(daemon_status(daemon.socket)->n_clients, 1);
    CHECK_EQ(count_occurrences(file_read(daemon.log), "must wait"), 1);
    fixture_close(&f);
}

TEST(idle_exit_waits_for_the_last_client)
{
    const struct daemon daemon = daemon_start(.workers = 1, .arguments = "--idle-exit-s 1");
    struct dial *raw = raw_greet(daemon.socket, 0);
    CHECK_EQ(wire_wait(raw->socket, now_ns() + 1200 * MILLISECOND), -ETIMEDOUT);
    const uint64_t left = now_ns();
    dial_close(raw);
    CHECK_EQ(process_wait(daemon.pid), 0);
    CHECK(now_ns() - left >= SECOND && access(daemon.socket, F_OK) < 0);
}

TEST(systemd_can_start_it_on_demand)
{
    CLEANUP(closep) const int notices = notices_open();
    const char *socket = test_format("%s/socket", test_folder());
    const char *command =
        test_format("exec systemd-socket-activate -E NOTIFY_SOCKET -l %s " WSD " 2>log", socket);
    file_write("log", "");
    const pid_t pid = process_fork();
    if (pid == 0)
        _exit(execlp("bash", "bash", "-c", command, NULL));
    CHECK_SOON(strstr(file_read("log"), "Listening on"));

    CHECK(sum_is_right(socket));
    notices_expect(notices, "READY=1");
    daemon_stop(&(struct daemon){ pid, socket, "log" });
    notices_expect(notices, "STOPPING=1");
    CHECK_EQ(access(socket, F_OK), 0); /* It is systemd's. */
}
