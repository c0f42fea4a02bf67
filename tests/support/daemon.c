#include "tests/support/daemon.h"

#include <seccomp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/wire/dial.h"
#include "proto/wire/paths.h"

/* The same on every architecture, and newer than some versions of libseccomp. */
#define FUTEX_WAITV_NUMBER 449

int64_t daemon_count_workers(const struct daemon *daemon, const char *state)
{
    return SHELL_NUMBER("cat /proc/%d/task/*/stat | grep -c '(wsd-work-.*) %s' || true",
                        daemon->pid, state);
}

unsigned daemon_count_renewals(const struct daemon *daemon)
{
    return count_occurrences(file_read(daemon->log), "listening at") - 1;
}

int notices_open(void)
{
    const char *path = test_format("%s/notices", test_folder());
    unlink(path);
    struct sockaddr_un address;
    CHECK_EQ(paths_address(path, &address, &(struct error){ 0 }), 0);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(chmod(path, 0777), 0);
    test_setenv("NOTIFY_SOCKET", path);
    return fd;
}

void notices_expect(int notices, const char *message)
{
    char received[256] = { 0 };
    const uint64_t deadline = now_ns() + 60 * SECOND;
    do {
        CHECK(now_ns() < deadline && wire_wait(notices, deadline) == 0);
        const ssize_t length = recv(notices, received, sizeof received - 1, 0);
        CHECK(length > 0);
        received[length] = '\0';
    } while (strcmp(received, "WATCHDOG=1") == 0 && strcmp(message, received) != 0);
    CHECK_HAS(received, message);
}

static int refuse(int call, int refusal)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int r = seccomp_rule_add(filter, SCMP_ACT_ERRNO((uint32_t)refusal), call, 0);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

bool daemon_is_wide(void)
{
    return getenv("WSD_TEST_WIDE");
}

static _Noreturn void become_daemon(const struct daemon_options *options, const char *command)
{
    if (daemon_is_wide())
        setenv("HWLOC_SYNTHETIC", "pack:2 [numa] l3:4 core:8 pu:1", true);
    const char *loop = getenv("WSD_TEST_LOOP");
    if (loop && strcmp(loop, "epoll") == 0 &&
        (refuse(SCMP_SYS(io_uring_setup), EPERM) || refuse(FUTEX_WAITV_NUMBER, ENOSYS)))
        _exit(126);
    if (options->refused &&
        refuse(seccomp_syscall_resolve_name(options->refused), options->refusal))
        _exit(126);
    execlp("bash", "bash", "-c", command, NULL);
    _exit(127);
}

struct daemon daemon_start_with(const struct daemon_options *options)
{
    struct daemon daemon = {
        .socket = test_format("%s/socket", test_folder()),
        .log = test_format("%s/log", test_folder()),
    };
    const char *command = test_format(
        "exec %s %s --socket %s %s %s 2>%s", options->launcher ? options->launcher : "",
        options->program ? options->program : WSD, daemon.socket,
        options->workers && !daemon_is_wide() ? test_format("--workers %u", options->workers) : "",
        options->arguments ? options->arguments : "", daemon.log);
    CLEANUP(closep) const int notices = notices_open();
    daemon.pid = process_fork();
    if (daemon.pid == 0)
        become_daemon(options, command);
    notices_expect(notices, "READY=1");
    return daemon;
}

void daemon_stop(const struct daemon *daemon)
{
    CHECK_EQ(kill(daemon->pid, SIGTERM), 0);
    const int status = process_wait(daemon->pid);
    const char *log = file_read(daemon->log);
    if (status != 0 || strstr(log, "still running"))
        test_fail(__FILE__, __LINE__, "the daemon gave %d, and logged:\n%s", status, log);
}

void daemon_kill(const struct daemon *daemon)
{
    CHECK_EQ(kill(daemon->pid, SIGKILL), 0);
    CHECK_EQ(process_wait(daemon->pid), 128 + SIGKILL);
}

void reply_free(void *reply)
{
    wsd__reply__free_unpacked(reply, NULL);
}

const Wsd__Status *daemon_status(const char *socket)
{
    Wsd__GetStatus get = WSD__GET_STATUS__INIT;
    WIRE_SET(&get, jobs, true);
    Wsd__Request *request = REQUEST(GET_STATUS, get_status, &get);
    CLEANUP(dial_close) struct dial dial;
    struct error error;
    Wsd__Reply *reply;
    if (dial_open(&dial, socket, 0, &error) < 0 || dial_call(&dial, request, &reply, &error) < 0)
        test_fail(__FILE__, __LINE__, "%s", error.text);
    test_defer(reply_free, reply);
    return reply->daemon_status;
}
