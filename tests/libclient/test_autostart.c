/* Finding the user's daemon, and starting one. $XDG_RUNTIME_DIR keeps it in the test's folder. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "proto/wire/paths.h"
#include "tests/support/fixture.h"

#define SOCKET "wsd/socket"

static void be_a_new_user(void)
{
    if (access(SYSTEM_SOCKET_PATH, F_OK) == 0)
        test_skip("this machine has a system daemon, which clients would use");
    test_setenv("XDG_RUNTIME_DIR", test_folder());
    test_setenv("WSD_PROGRAM", WSD);
    test_setenv("WSD_SOCKET", NULL);
    /* So that the daemon becomes a child of this process, which can then wait for it. */
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

static struct daemon find_daemon(void)
{
    const struct daemon daemon = { (pid_t)daemon_status(SOCKET)->pid, SOCKET, SOCKET ".log" };
    process_adopt(daemon.pid);
    return daemon;
}

TEST(sixty_four_clients_that_start_at_once_share_one_daemon)
{
    be_a_new_user();
    pid_t clients[64];
    int gun[2];
    CHECK_EQ(pipe2(gun, O_CLOEXEC), 0);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = process_fork();
        if (clients[i] == 0)
            _exit(close(gun[1]) || read(gun[0], &(char){ 0 }, 1) || !sum_is_right(NULL));
    }
    close(gun[0]);
    close(gun[1]);
    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        failures += process_wait(clients[i]) != 0;

    const struct daemon daemon = find_daemon();
    CHECK_EQ(failures, 0);
    CHECK_HAS(file_read(test_format("/proc/self/task/%d/children", getpid())),
              test_format("%d ", daemon.pid));
    daemon_stop(&daemon);
    CHECK(strcmp(file_read(test_format("/proc/self/task/%d/children", getpid())), "") == 0);
}

/* Piped, locked, pinned, with signals ignored and a secret in its environment; then interrupted. */
static _Noreturn void be_an_awkward_client(int output)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_DFL);
    if (setpgid(0, 0) || sched_setaffinity(0, sizeof one, &one) || setenv("SECRET", "1", true) ||
        dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 ||
        flock(open("lock", O_RDWR | O_CREAT, 0600), LOCK_EX) || !sum_is_right(NULL))
        _exit(1);
    _exit(kill(0, SIGINT));
}

TEST(the_daemon_keeps_nothing_of_the_client_that_started_it)
{
    be_a_new_user();
    int output[2];
    CHECK_EQ(pipe(output), 0);
    const pid_t client = process_fork();
    if (client == 0)
        be_an_awkward_client(output[1]);
    close(output[1]);
    const int status = process_wait(client);
    const struct daemon daemon = find_daemon();
    CHECK_EQ(status, 128 + SIGINT);

    CHECK_EQ(read(output[0], &(char){ 0 }, 1), 0);
    close(output[0]);
    CHECK_SHELL(0, "flock --nonblock lock true");
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    CHECK(daemon_status(SOCKET)->n_workers >= (size_t)CPU_COUNT(&cpus));
    CHECK_SHELL(0, "cd /proc/%d; [ $(readlink cwd) = / ]; ! grep SECRET environ", daemon.pid);
    CHECK(sum_is_right(NULL));
    daemon_stop(&daemon);
}

TEST(inside_a_batch_job_the_daemon_keeps_to_the_cpus_of_the_jobs_tasks)
{
    cpu_set_t all, one;
    if (sched_getaffinity(0, sizeof all, &all) < 0 || !CPU_ISSET(0, &all) || !CPU_ISSET(1, &all))
        test_skip("it needs the CPUs 0 and 1");
    be_a_new_user();
    test_setenv("SLURM_JOB_ID", "7");
    CPU_ZERO(&one);
    CPU_SET(1, &one);
    for (int tasks = 1; tasks <= 2; tasks++) {
        test_setenv("SLURM_CPU_BIND_LIST", tasks == 1 ? NULL : "0x0001,0x0002");
        const pid_t client = process_fork();
        if (client == 0)
            _exit(sched_setaffinity(0, sizeof one, &one) || !sum_is_right(NULL));
        const int status = process_wait(client);
        const struct daemon daemon = find_daemon();
        CHECK(status == 0 && sched_getaffinity(daemon.pid, sizeof all, &all) == 0);
        CHECK(CPU_COUNT(&all) == tasks && CPU_ISSET(1, &all));
        daemon_stop(&daemon);
    }
}

TEST(a_killed_daemon_is_replaced_by_the_next_client)
{
    be_a_new_user();
    CHECK(sum_is_right(NULL));
    struct daemon daemon = find_daemon();
    kill(daemon.pid, SIGKILL);
    CHECK_EQ(process_wait(daemon.pid), 128 + SIGKILL);
    CHECK(sum_is_right(NULL));
    daemon = find_daemon();
    daemon_stop(&daemon);
}

TEST(a_named_socket_and_wsctl_start_nothing)
{
    be_a_new_user();
    ws_client *client;
    CHECK_FAILS(ws_connect("absent", &client), -ENOENT, "wsd --socket absent");
    CHECK_SHELL(1, WSCTL " status");
    CHECK_HAS(shell_output(), "no daemon is running");
    test_setenv("WSD_SOCKET", "absent");
    CHECK_FAILS(ws_connect(NULL, &client), -ENOENT, "absent");
    CHECK(!client && access("wsd", F_OK) < 0 && access("absent", F_OK) < 0);
}

TEST(a_start_that_fails_says_why)
{
    be_a_new_user();
    ws_client *client;
    CHECK_SHELL(0, "mkdir -m 700 wsd && touch " SOCKET);
    CHECK_FAILS(ws_connect(NULL, &client), -ECONNREFUSED, "a file is there that is not a socket");
    CHECK_SHELL(0, "rm " SOCKET " && chmod 777 wsd");
    CHECK_FAILS(ws_connect(NULL, &client), -EACCES, "only this user can write to");
    CHECK_SHELL(0, "rmdir wsd");
    test_setenv("WSD_PROGRAM", "./absent");
    CHECK_FAILS(ws_connect(NULL, &client), -ENOENT, "cannot run ./absent");
    test_setenv("WSD_MODE", "sockets");
    CHECK_FAILS(ws_connect(NULL, &client), -EINVAL, "WSD_MODE is 'sockets'");
}

TEST(mpi_ranks_that_are_bound_to_one_cpu_start_and_share_a_whole_pool)
{
    if (access(BUILT("examples/mpi/zoom"), F_OK) < 0 || shell("command -v mpirun") != 0)
        test_skip("it was built without Open MPI or OpenMP");
    be_a_new_user();
    CHECK_SHELL(
        0, "cp " BUILT("examples/mpi/.libs/band.so") " " BUILT("examples/mpi/.libs/zoom") " .");
    const char *mpirun =
        test_format("LD_LIBRARY_PATH=%s mpirun --allow-run-as-root -n 2 --oversubscribe "
                    "--bind-to hwthread:overload-allowed --mca btl self,vader </dev/null",
                    BUILT("libclient/.libs"));
    const long long expected =
        SHELL_NUMBER("%s " BUILT("examples/mpi/zoom-openmp") " 3 2>log", mpirun);
    CHECK_HAS(shell_output(), "and 1 threads");
    const long long cpus = SHELL_NUMBER("nproc");
    CHECK_EQ(SHELL_NUMBER("%s ./zoom 3 2>log", mpirun), expected);
    const struct daemon daemon = find_daemon();
    CHECK_HAS(shell_output(), test_format("and %lld threads", cpus));
    const Wsd__Status *status = daemon_status(SOCKET);
    CHECK(cpus == 1 || status->workers[0]->chunks + status->workers[1]->chunks > 0);
    daemon_stop(&daemon);
}
