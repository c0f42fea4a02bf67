#include "daemon/lifecycle/reexec.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "common/base/memfd.h"
#include "common/base/util.h"
#include "common/sched/scheduler.h"
#include "daemon/faults/fault.h"
#include "daemon/modules/shared_locks.h"
#include "daemon/modules/static_tls.h"

/*
 * The environment variable that passes two descriptors to the new process. The first is the
 * listener's, negated if the daemon must not remove its file. The second is the carryover's.
 */
#define VARIABLE "WSD_RENEWAL"

/*
 * What execve() needs. It is prepared in advance, since a damaged process may be unable to
 * allocate. The control thread writes it, and whichever thread gets SIGALRM reads it.
 */
static struct {
    char **argv, **envp;
    const struct listener *listener;
    int carryover_fd;
    char variable[sizeof VARIABLE + 32];
} successor = { .carryover_fd = -1 };

/* Closes what modules may have left open, which is all but the standard streams and these two. */
static void close_others(unsigned low, unsigned high)
{
    close_range(STDERR_FILENO + 1, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    closefrom((int)high + 1);
}

bool reexec_inherit(struct listener *listener)
{
    char *text = getenv(VARIABLE);
    const int value = text ? (int)strtol(text, &text, 10) : 0;
    const int carryover_fd = value ? (int)strtol(text, NULL, 10) : -1;
    unsetenv(VARIABLE);
    if (!value || listener_adopt(listener, abs(value), value > 0) < 0)
        return false;
    successor.carryover_fd = carryover_fd;
    fcntl(carryover_fd, F_SETFD, FD_CLOEXEC);
    close_others((unsigned)MIN(listener->fd, carryover_fd),
                 (unsigned)MAX(listener->fd, carryover_fd));
    prctl(PR_SET_NAME, "wsd");
    return true;
}

int reexec_map_carryover(struct carryover **out, struct error *error)
{
    const bool is_new = successor.carryover_fd < 0;
    if (is_new && (successor.carryover_fd = memfd_new("wsd-carryover", sizeof **out, error)) < 0)
        return successor.carryover_fd;
    void *memory;
    const int r =
        memfd_map(successor.carryover_fd, sizeof **out, PROT_READ | PROT_WRITE, &memory, error);
    if (r < 0)
        return r;
    struct carryover *carryover = *out = memory;
    if (is_new) {
        carryover->first_start_ns = clock_ns(CLOCK_REALTIME);
    } else {
        carryover->incidents.counts[INCIDENT_REEXEC]++;
        rules_inherit(&carryover->rules);
        totals_inherit(&carryover->totals);
    }
    return 0;
}

void reexec_now(void)
{
    alarm(0);
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    if (gettid() != getpid() && sched_getaffinity(getpid(), sizeof cpus, cpus) == 0)
        /* This may be a pinned worker, whose affinity the new process must not inherit. */
        sched_setaffinity(0, sizeof cpus, cpus);
    if (successor.envp && fcntl(successor.listener->fd, F_SETFD, 0) == 0 &&
        fcntl(successor.carryover_fd, F_SETFD, 0) == 0)
        execve("/proc/self/exe", successor.argv, successor.envp);
    _exit(EXIT_FAILURE);
}

static void on_alarm(int number)
{
    (void)number;
    static const char line[] = "wsd: wedged by a lock that a retired thread held; restarting\n";
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, sizeof line - 1));
    reexec_now();
}

void reexec_prepare(char **argv, const struct listener *listener)
{
    successor.argv = argv;
    successor.listener = listener;
    snprintf(successor.variable, sizeof successor.variable, VARIABLE "=%d %d",
             listener->file.st_ino ? listener->fd : -listener->fd, successor.carryover_fd);
    successor.envp = static_tls_environment(successor.variable);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_NODEFER }, NULL);
}

void reexec_check_locks(void)
{
    alarm(FAULT_ALARM_S);
    shared_locks_await();
    fault_call_off_alarm();
}
